"""The Workshop's sidebar: what to learn or train."""

from collections.abc import Callable

import streamlit as st

from core import InputError
from core.compute.progress import Progress
from core.data.downloads import DOWNLOADS
from core.defenses import build_defense, chain_spec
from core.training.finetuning import finetune
from core.training.tasks import RECIPES, train

from ..controls import defense_controls, model_control, option_control
from ..data_controls import source_control
from ..jobs import start_job
from ..set_preview import set_preview
from ..text import errors_shown

JOB = "workshop"
_TASKS = ("Prepare a defense", "Fine-tune on a defense", "Train a small classifier")
_EXPLANATIONS = (
    "Learn D3's dictionaries, or train the autoencoder that follows CP or Tucker, ahead "
    "of their use.",
    "Adapt a classifier to defended images, which wins back clean accuracy. Labels are optional.",
    "MNIST or CIFAR-10, in a few minutes. Choose it as the classifier on any page afterwards.",
)
_DOWNLOADS = {f"{title}, training part": f"{name}-train" for name, title in DOWNLOADS.items()}

type Request = Callable[[], None]


def sidebar() -> None:
    task = st.radio("What to make", _TASKS, captions=_EXPLANATIONS, key="make", bind="query-params")
    go = st.button("Start", type="primary", width="stretch")
    with errors_shown(st.container()):
        start = (_defense_form, _finetune_form, _classifier_form)[_TASKS.index(task)]()
        if go:
            start()


def _start(title: str, settings: object, work: Callable[[Progress], str]) -> None:
    start_job(JOB, (title, settings), title, work)


def _name_control(placeholder: str) -> str | None:
    return st.text_input("Name of the new model", placeholder=placeholder).strip() or None


def _defense_form() -> Request:
    classifier = model_control()
    chain = defense_controls(classifier.framing.shape)
    spec = chain_spec(chain, classifier.framing.shape)
    images = source_control(
        "Learn from", "train", {"Built-in images": None}, "Labels are not needed."
    )

    def start() -> None:
        if not any(settings.learns for settings in chain):
            raise InputError(
                f"{spec} learns nothing. Choose D3, or follow it with the autoencoder."
            )
        source = images.resolve()

        def work(progress: Progress) -> str:
            build_defense(spec, model=classifier, train_data=source, progress=progress)
            return f"{spec} is ready."

        _start(f"{spec} for {classifier.name}", source, work)

    return start


def _finetune_form() -> Request:
    classifier = model_control()
    spec = chain_spec(defense_controls(classifier.framing.shape), classifier.framing.shape)
    help = "A few hundred photos are enough. They are kept out of this model's tests."
    images = source_control("Training images", "tune_on", {}, help, later=_DOWNLOADS)
    epochs = st.slider("Passes over the images", 1, 20, 3, key="epochs", bind="query-params")
    ignore = st.toggle("Ignore the labels", key="ignore_labels", bind="query-params")
    labels_as = option_control("labels_as")
    name = _name_control("Made up from the settings")
    set_preview(images, classifier, labels_as, ignore, for_training=True)

    def start() -> None:
        source = images.resolve() or ""

        def work(progress: Progress) -> str:
            made = finetune(
                source,
                classifier.name,
                spec,
                name=name,
                epochs=epochs,
                ignore_labels=ignore,
                labels_as=labels_as,
                progress=progress,
            )
            return f"Choose the classifier {made} on any page."

        _start(
            f"Fine-tuning {classifier.name} on {spec}",
            (source, epochs, ignore, labels_as, name),
            work,
        )

    return start


def _classifier_form() -> Request:
    recipe = st.selectbox(
        "Classifier",
        list(RECIPES),
        format_func=lambda key: RECIPES[key].title,
        key="recipe",
        bind="query-params",
    )
    images = source_control("Training images", "train_on", {"Download": None}, "They need labels.")
    name = _name_control(recipe)

    def start() -> None:
        source = images.resolve()

        def work(progress: Progress) -> str:
            return (
                f"Choose the classifier {train(recipe, source, name=name, progress=progress)} "
                "on any page."
            )

        _start(RECIPES[recipe].title, (source, name), work)

    return start
