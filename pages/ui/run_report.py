"""A saved sweep, search or audit as a report."""

import contextlib
import itertools
from typing import Any

import pandas as pd

from core import InputError
from core.attacks.threats import THREATS
from core.cli.command_line import repeat_command
from core.data.builtin import for_task
from core.data.pictures import make_picture
from core.evaluation.formatting import readable
from core.evaluation.plan import Plan
from core.evaluation.summary import Summary
from core.hosting.host import Host
from core.storage.runs import Run, RunStore
from core.studies.audit import report
from core.studies.saved_runs import saved_frames, saved_rows
from core.studies.search_findings import search_findings

from . import audit_report
from .report import Report
from .tradeoffs import figures, scatter

_PICTURES = 12
_SETTING_NAMES = {key: each.label for key, each in Plan.parameters().items()} | {
    "defenselab": "DefenseLab"
}


def run_report(store: RunStore, run: Run, host: Host) -> Report:
    run, summary = store.get(run.id), Summary()
    held_out = (run.details.get("result") or {}).get("held_out_images")
    for rows in saved_frames(store, run):
        if held_out:  # The rows of a search from 0.3.0 do not say which half they are in.
            rows["split"] = rows["image"].isin(held_out).map({False: "searched", True: "held_out"})
        summary.add(rows)
    table = summary.table().assign(run=run.name)
    notes = [] if run.status == "done" else ["This run had not finished."]
    notes += run.details.get("notes", [])
    if left_out := run.details.get("left_out"):
        notes.append(f"Images left out of the count: {len(left_out)}.")
    parts = {} if table.empty else _PARTS[run.kind](store, run, table)
    measured = {*run.plan["threats"], *table.get("threat", ())}
    threats = [each for each in THREATS if each in measured]
    shown = {"threats": threats, "tolerance": f"{run.plan['tolerance'] * 255:g}/255"}
    settings = {
        _SETTING_NAMES.get(key, key.capitalize()): "; ".join(value)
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
        repeat_command(run, portable=bool(host.limits)),
        _pictures(store, run, host),
        "The first of the images tested",
        **parts,
    )


def _sweep(store: RunStore, run: Run, table: pd.DataFrame) -> dict[str, Any]:
    findings, charts = [f"{figures.sample_note(table)}."], []
    if figures.can_plot(table):
        shape = tuple(run.details["shape"])
        charts = list(figures.curve_charts(table, list(figures.METRICS), shape).values())
        charts += map(scatter.pareto, scatter.attacked_cases(table).values())
    return {"findings": findings, "charts": charts, "tables": {"Every case": readable(table)}}


def _search(store: RunStore, run: Run, table: pd.DataFrame) -> dict[str, Any]:
    result = run.details.get("result")
    is_held_out = table["split"] == "held_out"
    tables = {
        "On the held-out images, which the search never saw": table[is_held_out],
        "On the searched images, which chose the winner and so flatter it": table[~is_held_out],
    }
    return {
        "findings": search_findings(result, run.details["options"]["give_up"]) if result else [],
        "tables": {title: readable(part) for title, part in tables.items() if len(part)},
    }


def _audit(store: RunStore, run: Run, table: pd.DataFrame) -> dict[str, Any]:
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


_PARTS = {"sweep": _sweep, "search": _search, "audit": _audit}


def _pictures(store: RunStore, run: Run, host: Host) -> dict[str, str]:
    pictures = {}
    with contextlib.suppress(InputError):  # The images may have been moved since.
        images = for_task(host.open_set(run.plan["data"]), run.details.get("task", ""))
        names = set(itertools.islice(store.images(run.id), _PICTURES))
        for sample in images.samples:
            if sample.name in names:
                pictures[sample.name] = make_picture(sample.name, sample.read()).thumbnail
    return pictures
