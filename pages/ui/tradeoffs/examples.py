"""The images behind one point of a sweep, each a click away from the playground."""

from copy import replace

import pandas as pd
import streamlit as st

from core import InputError
from core.data.builtin import for_task
from core.data.pictures import Picture, make_picture
from core.data.sets import Sample
from core.evaluation.plan import Plan
from core.pipeline.batch import Batch, Images
from core.pipeline.case import CaseSpec
from core.storage.lru import LRUCache
from core.storage.runs import Run
from core.studies.saved_runs import saved_rows

from .. import router
from ..control_updates import (
    case_change,
    option_change,
    request_change,
)
from ..controls import load_model
from ..playground.picker import picture_change
from ..text import plain, thumbnail
from ..visitor import host, run_store

_PER_PAGE = 12
_sets = LRUCache[dict[str, Sample]](limit=2)
_pictures = LRUCache[Picture](limit=100 * 2**20, size_of=lambda picture: len(picture.content))


def outcomes(rows: pd.DataFrame) -> dict[str, tuple[str, pd.DataFrame]]:
    """A random defense counts as right on an image if it is on at least half of its draws."""
    was_right = rows["undefended_correct"] > 0
    clean, attacked = rows["clean_correct"] >= 0.5, rows["correct"] >= 0.5
    threatened = rows["fooled"] | (rows["threat"] != "grey")
    return {
        "Saved": ("Right despite the attack.", rows[was_right & clean & attacked & threatened]),
        "Lost": ("The attack got through.", rows[was_right & clean & ~attacked]),
        "Broke": ("Right until the defense changed the clean image.", rows[was_right & ~clean]),
    }


def examples(run: Run, case: pd.Series) -> None:
    rows = saved_rows(
        run_store(), run, attack=case["attack"], defense=case["defense"], threat=case["threat"]
    )
    samples = _sets.get((run_store().path, run.id, run.created), lambda: _samples(run))
    st.caption("Click an image to open it in the playground with these settings.")
    for title, (meaning, group) in outcomes(rows).items():
        st.markdown(f"**{title}: {len(group)}** &nbsp; :gray[{meaning}]")
        pages = -(-len(group) // _PER_PAGE)
        page = st.pagination(pages, key=f"page.{title}.{run.id}.{case.name}") if pages > 1 else 1
        with st.container(horizontal=True, gap="xsmall", key=f"examples-{title}"):
            for _, row in group[(page - 1) * _PER_PAGE : page * _PER_PAGE].iterrows():
                _example(run, row, samples.get(row["image"]))


def _samples(run: Run) -> dict[str, Sample]:
    images = for_task(host().open_set(run.plan["data"]), run.details.get("task", ""))
    return {each.name: each for each in images.samples}


def _example(run: Run, row: pd.Series, sample: Sample | None) -> None:
    try:
        if sample is None:
            raise InputError(f"{row['image']}: is no longer in the set.")
        picture = _pictures.get(
            (run_store().path, run.id, run.created, sample.name),
            lambda: make_picture(sample.name, sample.read()),
        )
    except InputError as error:
        st.caption(plain(str(error)))
        return
    name = plain(picture.name)
    if st.button(thumbnail(picture), key=f"open.{row['image']}", type="tertiary", help=name):
        open_in_playground(run, row, picture)


def open_in_playground(run: Run, row: pd.Series, picture: Picture) -> None:
    """Open the playground with every option of the run's Setup, so that it shows this row."""
    plan = Plan(**run.plan)
    classifier = load_model(run.plan["model"])
    options = plan.setup_options()
    options |= {
        "model": classifier.name,
        "restricted_to": ",".join(map(str, run.details.get("among", ()))) or None,
        "first_draw": plan.first_draw + typical_draw(row),
    }
    if run.details.get("learns_from_data"):
        options["train_data"] = plan.data
    del options["draws"], options["quick"]  # The playground shows one draw, and classifies it.
    label = int(row["label"]) if row["score"] == "accuracy" else None
    image = Images(classifier.framing.load(picture.name, picture.content)[None])
    current = {
        "model": classifier.restricted(run.details.get("among", ())).key,
        "image": Batch([picture.name], image, None if label is None else [label]).digests[0],
    }
    for name, key in current.items():
        if pd.notna(then := row[f"{name}_digest"]) and not key.startswith(then):
            st.toast(
                f"The {name} has changed since that run, so this may differ from its row.",
                duration="long",
            )
    spec = CaseSpec(row["attack_settings"], row["defense_settings"], row["threat"])
    request_change(
        case_change(spec.parse(classifier.framing.shape), classifier.classes)
        | picture_change(
            replace(picture, label=label, task=classifier.name), classifier.classes.task
        )
        | option_change(**options)
    )
    st.switch_page(router.page("playground"))


def typical_draw(row: pd.Series) -> int:
    """The first of a row's draws that goes as most of them do, clean and attacked."""
    attacked, clean = (
        row["outcomes"],
        row.fillna({"clean_outcomes": row["outcomes"]})["clean_outcomes"],
    )
    usual_attacked, usual_clean = (
        "y" if row[key] >= 0.5 else "n" for key in ("correct", "clean_correct")
    )
    return max(
        range(len(attacked)), key=lambda n: (attacked[n] == usual_attacked, clean[n] == usual_clean)
    )
