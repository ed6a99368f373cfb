"""A saved sweep, search or audit as a report."""

import contextlib
import itertools
from typing import Any

import pandas as pd

from core import InputError
from core.attacks.threats import THREATS
from core.data.builtin import for_task
from core.data.opening import open_set
from core.data.pictures import make_picture
from core.data.uploads import shown_source
from core.evaluation.formatting import readable
from core.evaluation.summary import Summary
from core.storage.runs import Run, RunStore
from core.studies.audit import report
from core.studies.command import repeat_command
from core.studies.saved_runs import saved_frames, saved_rows
from core.studies.search_findings import search_findings

from . import audit_report
from .report import Report
from .tradeoffs import figures, scatter

_PICTURES = 12
_SETTING_NAMES = {
    "defenselab": "DefenseLab",
    "limit": "Most images",
    "draws": "Draws that score a random defense",
    "eot": "Draws that a white box averages",
    "tolerance": "Matching tolerance",
}


def run_report(store: RunStore, run: Run) -> Report:
    run, summary = store.get(run.id), Summary()
    for rows in saved_frames(store, run):
        summary.add(rows)
    table = summary.table().assign(run=run.name)
    notes = ["This run had not finished."] * (run.status != "done") + run.details.get("notes", [])
    if left_out := run.details.get("left_out"):
        notes.append(f"Images left out of the count: {len(left_out)}.")
    parts = {} if table.empty else _audit(store, run) if run.kind == "audit" else _sweep(run, table)
    threats = [
        each
        for each in THREATS
        if each in {*run.plan["threats"], *([] if table.empty else table["threat"])}
    ]
    shown = {"threats": threats, "tolerance": f"{run.plan['tolerance'] * 255:g}/255"}
    shown["data"] = shown_source(run.plan["data"])
    settings = {
        _SETTING_NAMES.get(key, key.replace("_", " ").capitalize()): "; ".join(value)
        if isinstance(value, list)
        else value
        for key, value in (run.plan | shown | run.details["versions"]).items()
        if value is not None and value is not False
    }
    return Report(
        run.name,
        [*parts.pop("findings", ()), *notes],
        settings,
        threats,
        repeat_command(run),
        _pictures(store, run),
        "The first of the images tested",
        **parts,
    )


def _sweep(run: Run, table: pd.DataFrame) -> dict[str, Any]:
    findings, charts = [f"{figures.sample_note(table)}."], []
    if result := run.details.get("result"):
        findings = search_findings(result, run.details["options"]["give_up"])
    elif figures.can_plot(table):
        shape = tuple(run.details["shape"])
        charts = list(figures.curve_charts(table, list(figures.METRICS), shape).values())
        charts += map(scatter.pareto, scatter.attacked_cases(table).values())
    return {"findings": findings, "charts": charts, "tables": {"Every case": readable(table)}}


def _audit(store: RunStore, run: Run) -> dict[str, Any]:
    audit = report(saved_rows(store, run), run.details["options"]["roles"])
    if audit is None:
        return {}
    checks = [
        {"Check": each.title, "Result": each.status, "Evidence": f"{each.sentence} {each.evidence}"}
        for each in audit.checks
    ]
    return {
        "findings": [". ".join(audit_report.headline(audit, run.status == "done"))],
        "charts": [audit_report.threat_bars(audit), audit_report.budget_curve(audit)],
        "tables": {
            "Is the attack strong enough to believe?": pd.DataFrame(checks),
            "The worst case per image": audit_report.per_image(audit).reset_index(),
        },
    }


def _pictures(store: RunStore, run: Run) -> dict[str, str]:
    pictures = {}
    with contextlib.suppress(InputError):  # The images may have been moved since.
        images = for_task(open_set(run.plan["data"]), run.details.get("task", ""))
        names = set(itertools.islice(store.images(run.id), _PICTURES))
        for sample in images.samples:
            if sample.name in names:
                pictures[sample.name] = make_picture(sample.name, sample.read()).thumbnail
    return pictures
