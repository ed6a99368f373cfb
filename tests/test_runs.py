import shutil
import sqlite3
import time
from copy import replace
from pathlib import Path

import pandas as pd
import pytest

import core
from core.cli import main
from core.cli.command_line import program_name, repeat_command
from core.compute.progress import silent
from core.data.uploads import store_upload
from core.evaluation import work_unit
from core.evaluation.plan import Plan
from core.storage.runs import RunStore
from core.studies import axes
from core.studies.audit import plan_audit, report
from core.studies.saved_runs import (
    delete_run,
    execute_in_background,
    run_job,
    saved_rows,
)
from core.studies.search import plan_search
from core.studies.search_findings import search_findings
from core.studies.study import Study

from .dashboard import arguments
from .toys import SHAPE, begin_run, finish_run, noise, opener, saved_run, write_set


@pytest.fixture
def plan(tmp_path):
    data = write_set(tmp_path / "my set", noise(150, *SHAPE), [0, 1, 2] * 50)
    return Plan(
        data=str(data),
        model="toy",
        attacks=("none", "fgsm"),
        defenses=("none", "jpeg:quality=30"),
        seed=3,
    )


def stop_at(share):
    def progress(done, message):
        if done >= share:
            raise KeyboardInterrupt

    return progress


def test_an_interrupted_run_resumes_to_the_same_rows(store, plan, empty_cache, count_calls):
    expected = core.evaluate(plan.data, "toy", plan.attacks, plan.defenses, seed=3)
    run = begin_run(store, "first", plan)
    with pytest.raises(KeyboardInterrupt):
        finish_run(store, run, stop_at(0.5))
    kept = len(saved_rows(store, run))
    assert 0 < kept < len(expected)
    assert store.get(run.id).status == "unfinished"

    empty_cache()
    measured = count_calls(work_unit, "measure")
    saved_run(store, "first", plan)
    pd.testing.assert_frame_equal(saved_rows(store, run).drop(columns="seconds"), expected)
    assert sum(len(batch) for _, batch, *_ in measured) == len(expected) - kept
    assert store.get(run.id).status == "done"
    assert {"data_digest", "versions", "setup_digest"} <= store.get(run.id).details.keys()


def test_a_run_does_not_resume_on_changed_images(store, plan):
    run = begin_run(store, "first", plan)
    with pytest.raises(KeyboardInterrupt):
        finish_run(store, run, stop_at(0.5))
    tested = list(store.images(run.id))
    shutil.copy(Path(plan.data, tested[1]), Path(plan.data, tested[0]))
    with pytest.raises(core.InputError, match="images or their labels have changed"):
        finish_run(store, run)


@pytest.mark.parametrize("kind", ["sweep", "audit", "search"])
def test_the_exported_command_is_the_same_run(kind, store, plan, tmp_path, monkeypatch):
    shared = {"data": plan.data, "limit": 6, "tolerance": 3 / 255}
    run = begin_run(
        store,
        "mine",
        {
            "sweep": lambda: replace(plan, quick=True, **shared),
            "audit": lambda: plan_audit("jpeg", "pgd:steps=2", "quick", "toy", silent, **shared),
            "search": lambda: plan_search(
                "fgsm", ["bit_depth"], "grey", 0.07, 30, model="toy", **shared
            ),
        }[kind](),
    )
    monkeypatch.chdir(tmp_path)
    assert main([*arguments(repeat_command(run)), "--save", "mine"]) == 0
    assert [(each.id, each.status) for each in store.all()] == [(run.id, "done")]
    assert len(pd.read_csv("rows.csv")) == len(saved_rows(store, run))


def test_background_jobs_finish_fail_and_cancel(store, plan):
    plans = {
        "endless": replace(plan, attacks=("pgd:steps=10000",)),
        "good": plan,
        "bad": replace(plan, data="nowhere"),
    }
    runs = [begin_run(store, name, each) for name, each in plans.items()]
    for run in runs:
        execute_in_background(store, run, opener(Study.of(run)))
    run_job(store, runs[0]).cancel()
    for _ in range(600):
        time.sleep(0.1 * any(run_job(store, run) for run in runs))
    assert [store.get(run.id).status for run in runs] == ["unfinished", "done", "failed"]
    assert "no such folder" in store.get(runs[2].id).details["error"]


def test_deleting_the_last_run_of_an_upload_deletes_it_and_nothing_else(store, plan):
    upload = store_upload([("a.png", Path(plan.data, "000.png").read_bytes())])
    first, second = (begin_run(store, name, replace(plan, data=upload)) for name in "ab")
    own = begin_run(store, "c", plan)
    finish_run(store, first)
    delete_run(store, first)
    assert Path(upload).exists()
    assert saved_rows(store, first).empty
    delete_run(store, second)
    delete_run(store, own)
    assert not Path(upload).exists()
    assert Path(plan.data).exists()


def test_runs_in_format_1_open_whole(tmp_path):
    with sqlite3.connect(tmp_path / "runs.sqlite") as database:
        database.executescript(
            (Path(__file__).parent / "samples/runs-1.sql").read_text(encoding="utf-8")
        )
    store = RunStore(tmp_path / "runs.sqlite")
    search, audit, sweep = store.all()
    assert Plan(**sweep.plan).defenses == ("none", "jpeg:quality=30")
    assert core.summarize(saved_rows(store, sweep)).accuracy.tolist() == [1, 0, 1, 0]
    assert report(saved_rows(store, audit), audit.details["options"]["roles"]).worst_case == 0
    assert "no defense" in search_findings(search.details["result"], 0.05)[1]
    assert all(repeat_command(run).startswith(program_name()) for run in store.all())


def test_a_newer_format_is_refused_untouched(tmp_path):
    with sqlite3.connect(tmp_path / "runs.sqlite") as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "runs.sqlite").read_bytes()
    with pytest.raises(core.InputError, match="newer DefenseLab"):
        RunStore(tmp_path / "runs.sqlite").create("x", "sweep", {}, {})
    assert (tmp_path / "runs.sqlite").read_bytes() == before


def test_axes_expand_specs_and_are_found_again():
    photo = (3, 224, 224)
    known = {axis.key: axis for axis in axes.axes_of("defense", ["d3", "cp"], photo)}
    sweep = {known["sparsity"]: [2, 4], known["patch"]: [8, 16], known["rank"]: [5, 9]}
    in_turn, crossed = (
        axes.expand("defense", ["d3", "cp+jpeg"], sweep, each, photo) for each in (False, True)
    )
    assert in_turn == [
        "d3:sparsity=2",
        "d3:sparsity=4",
        "d3:patch=8",
        "cp:rank=5+jpeg",
        "cp:rank=9+jpeg",
    ]
    for specs, cells in ((in_turn, 0), (crossed, 4)):
        table = pd.DataFrame(
            {"defense_settings": specs, "attack_settings": "pgd", "threat": "grey", "run": ""}
        )
        assert set(axes.swept_axes(table, photo)) == set(sweep)
        assert len(axes.along(table, [known["sparsity"], known["patch"]], photo)) == cells
    assert axes.along(table, [known["rank"]], photo)[["x", "defense_family"]].values.tolist() == [
        [5, "cp+jpeg:quality=75"],
        [9, "cp+jpeg:quality=75"],
    ]


def test_a_budget_axis_replaces_any_other_budget():
    (l2,) = (axis for axis in axes.axes_of("attack", ["pgd"], SHAPE) if axis.key == "l2")
    specs = axes.expand("attack", ["pgd:linf=0.1", "fgsm:minimal=true"], {l2: [1]}, False, SHAPE)
    assert specs == ["pgd:l2=1", "fgsm:l2=1"]
