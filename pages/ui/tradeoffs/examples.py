"""The images behind one point of a sweep, each a click away from the playground."""

from copy import replace

import pandas as pd
import streamlit as st

from core import InputError
from core.attacks import parse_attack
from core.data.builtin import for_task
from core.data.opening import open_set
from core.data.pictures import Picture, make_picture
from core.data.sets import Sample
from core.defenses import parse_defense
from core.models.loading import as_classifier
from core.storage.lru import LRUCache
from core.storage.runs import Run
from core.studies.saved_runs import saved_rows

from .. import router
from ..control_updates import attack_change, defense_change, request_change, threat_change
from ..playground.picker import picture_change
from ..text import plain, thumbnail
from ..visitor import run_store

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
    samples = _sets.get(
        (run_store().path, run.id, run.created),
        lambda: {
            each.name: each
            for each in for_task(open_set(run.plan["data"]), run.details.get("task", "")).samples
        },
    )
    st.caption("Click an image to open it in the playground with these settings.")
    for title, (meaning, group) in outcomes(rows).items():
        st.markdown(f"**{title}: {len(group)}** &nbsp; :gray[{meaning}]")
        pages = -(-len(group) // _PER_PAGE)
        page = st.pagination(pages, key=f"page.{title}.{run.id}.{case.name}") if pages > 1 else 1
        with st.container(horizontal=True, gap="xsmall", key=f"examples-{title}"):
            for _, row in group[(page - 1) * _PER_PAGE : page * _PER_PAGE].iterrows():
                _example(run, row, samples.get(row["image"]))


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
    plan = run.plan
    label = int(row["label"]) if row["score"] == "accuracy" else None
    picture = replace(
        picture,
        label=label,
        task=plan["model"],
        train_data=plan["train_data"],
        restricted_to=tuple(run.details.get("among", ())),
    )

    classes = as_classifier(plan["model"]).classes
    tolerance = min(32, max(1, round(255 * plan["tolerance"])))
    plain_values = {"model": plan["model"], "seed": plan["seed"], "tolerance": tolerance}
    request_change(
        attack_change(parse_attack(row["attack_settings"]), classes)
        | defense_change(parse_defense(row["defense_settings"]))
        | picture_change(picture, classes.task)
        | threat_change(row["threat"])
        | {key: (value, str(value)) for key, value in plain_values.items()}
    )
    st.switch_page(router.page("playground"))
