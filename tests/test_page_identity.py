"""What a page shows, links to and prints belongs to its inputs."""

import contextlib
import copy
import functools
import sqlite3
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import core
from core.cli import main
from core.compute.progress import silent
from core.data.pixels import to_bytes
from core.evaluation.plan import Plan
from core.hosting.host import Host
from core.models import loading
from core.storage import trained
from core.storage.runs import RunStore
from core.studies.saved_runs import execute, saved_rows
from core.studies.search import plan_search
from pages import playground
from pages.ui.inside import classifier as classifier_views
from pages.ui.playground.scene_report import scene_report
from pages.ui.run_report import run_report

from .app import button, finish_runs, ran, visit
from .dashboard import arguments
from .test_run_identity import FACTORY, bright_images, write_factory
from .test_training import bars
from .toys import saved_run, write_set

pytestmark = pytest.mark.usefixtures("own_data", "no_plugins")


@pytest.mark.parametrize("edited", ["model", "labels", "plug-in", "helper"])
def test_run_gives_new_figures_after_an_edit(edited, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.delitem(sys.modules, "my_helper", raising=False)
    data, plugin = write_set(tmp_path / "set", bright_images(4), [0] * 4), tmp_path / "mine.py"
    (tmp_path / "my_helper.py").write_text("def same(images): return images")
    plugin.write_text("from my_helper import same\ndef mine(images): return same(images)")
    monkeypatch.setenv("DEFENSELAB_MODELS", write_factory(tmp_path / "net.py", 1))
    monkeypatch.setenv("DEFENSELAB_PLUGINS", f"{plugin}:mine")
    form = {"data": "Folder or zip on this computer", "data.path": str(data)}
    app = visit("tradeoffs", defenses="mine", attacks="noise", **form)

    def press_run():
        ran(button(app, "Run the sweep").click().run())
        run = finish_runs()[0]
        return run.id, saved_rows(RunStore(), run, attack="none", defense="mine").correct.mean()

    assert [press_run(), press_run()] == [(1, 1), (1, 1)]
    {
        "model": lambda: write_factory(tmp_path / "net.py", -1),
        "labels": lambda: write_set(data, bright_images(4), [1] * 4),
        "plug-in": lambda: plugin.write_text("def mine(images): return 1 - images"),
        "helper": lambda: (tmp_path / "my_helper.py").write_text("same = lambda x: 1 - x"),
    }[edited]()
    assert press_run() == (2, 0)
    assert [run.status for run in RunStore().all()] == ["done", "done"]


def test_run_gives_new_figures_for_a_model_that_is_trained_again(tmp_path):
    images, labels = bars(128, 0)
    form = {
        "data": "Folder or zip on this computer",
        "data.path": str(write_set(tmp_path / "set", *bars(20, 1))),
    }
    accuracies = []
    for shift in (0, 1):
        trained.delete("mnist")
        core.train(
            "mnist",
            write_set(tmp_path / "train", images, [(n + shift) % 10 for n in labels]),
            epochs=10,
        )
        app = visit("tradeoffs", model="mnist", defenses="jpeg", attacks="noise", **form)
        ran(button(app, "Run the sweep").click().run())
        accuracies.append(saved_rows(RunStore(), finish_runs()[0]).undefended_correct.mean())
    assert accuracies[0] > 0.8 > 0.2 > accuracies[1]


@pytest.fixture
def shown(monkeypatch):
    """The scenes that the playground has drawn."""
    scenes, panels = [], playground.panels
    monkeypatch.setattr(playground, "panels", lambda scene: (scenes.append(scene), panels(scene)))
    return scenes


@pytest.fixture
def networks(model, monkeypatch):
    """The names `toy` and `mirrored`, of which only a run's own options lead to the second."""
    mirrored = copy.deepcopy(model.network)
    mirrored[0].weight.data = mirrored[0].weight.flip(3)
    known = {
        "toy": copy.copy(model),
        "mirrored": core.wrap_classifier(mirrored, model.framing.shape),
    }
    for name, each in known.items():
        each.name = name
    monkeypatch.setattr(loading, "load_classifier", lambda name, progress: known[name])
    monkeypatch.setenv("DEFENSELAB_MODELS", "toy")
    loading._shared.clear()
    yield
    loading._shared.clear()


@pytest.mark.usefixtures("networks")
@pytest.mark.parametrize(
    "options",
    [
        {"threats": "black", "surrogate": "mirrored", "defenses": "jpeg", "tolerance": 0.1},
        {"threats": "white", "eot": 1, "defenses": "random_crop:size=0.6", "first_draw": 3},
        {"defenses": "d3:atoms=100", "classes": 3, "train_data": True},
    ],
)
def test_a_sweeps_image_opens_as_its_row(options, folder, images, tmp_path, shown, monkeypatch):
    if options.get("train_data"):
        options = options | {"train_data": write_set(tmp_path / "train", images[:4].flip(2))}
    plan = Plan(data=folder, model="toy", attacks="pgd:linf=8/255", seed=2, limit=6, **options)
    run = saved_run(RunStore(), "mine", plan)
    for _, row in saved_rows(RunStore(), run).iterrows():
        app = visit("tradeoffs", view="Pareto front")
        ran(app.selectbox("point").set_value(row.defense).run())
        if not (buttons := [each for each in app.button if each.key == f"open.{row.image}"]):
            continue
        ran(buttons[0].click().run())
        figures = shown[-1].figures
        assert not app.toast
        assert figures.correct == (row.correct >= 0.5)
        assert figures.outcomes == row.outcomes[shown[-1].setup.first_draw - plan.first_draw]
        assert figures.l2 == pytest.approx(row.l2, rel=1e-6)
        if len(row.outcomes) == 1:
            assert (figures.confidence, figures.matching_rate) == pytest.approx(
                (row.confidence, row.matching_rate), abs=1e-3
            )
    assert len({scene.picture.name for scene in shown}) >= 4


@pytest.mark.usefixtures("networks")
def test_another_draw_is_in_the_link_the_report_and_the_regions(
    shown, tmp_path, monkeypatch, count_calls
):
    app = visit(defense="random_crop")
    ran(button(app, "Draw again").click().run())
    link = dict(app.query_params)
    visit(**link)
    first, again, linked = (shown[0], *shown[-2:])
    assert first.figures.confidence != again.figures.confidence == linked.figures.confidence

    monkeypatch.chdir(tmp_path)
    assert main(arguments(scene_report(again, {}, [], portable=False).command)) == 0
    row = pd.read_csv("rows.csv").set_index("image").loc[again.picture.gallery_file]
    assert row.confidence == pytest.approx(again.figures.confidence, abs=1e-3)

    planes = count_calls(classifier_views, "decision_plane")
    visit("inside", look="Decision regions", **link)
    _, defense, clean, *_, draw, _ = planes[-1]
    assert torch.equal(
        to_bytes(defense(clean, draw=draw)).cpu(), again.view("defended_clean").levels
    )


@pytest.mark.usefixtures("networks")
def test_a_searchs_report_tells_its_halves_apart(folder):
    study = plan_search("fgsm", ["bit_depth"], "grey", 1, 60, data=folder, model="toy")
    run = saved_run(RunStore(), "mine", study)
    held_out, searched = run_report(RunStore(), run, Host()).tables.values()
    assert (
        set(held_out.defense) == {"none", run.details["result"]["winner"]} < set(searched.defense)
    )
    assert (set(held_out.images), searched.images.max()) == ({10}, 10)
    assert core.summarize(saved_rows(RunStore(), run)).images.max() == 10


@pytest.mark.usefixtures("networks")
def test_runs_in_format_1_open_on_their_pages_and_as_reports(own_data):
    own_data.mkdir()
    with contextlib.closing(sqlite3.connect(own_data / "runs.sqlite")) as database:
        database.executescript((Path(__file__).parent / "samples/runs-1.sql").read_text())
    runs = RunStore().all()
    for run in runs:
        page, key = ("audit", "audit") if run.kind == "audit" else ("tradeoffs", "run")
        app = visit(page, **{key: str(run.id)})
        assert (len(app.error), len(app.dataframe)) == (0, 1)
    search, audit, sweep = (run_report(RunStore(), run, Host()).tables for run in runs)
    assert [set(table.images) for table in search.values()] == [{2}, {2}]
    assert (len(audit), len(sweep["Every case"]), RunStore().all()) == (2, 4, runs)


@pytest.mark.parametrize("place", ["beside", "elsewhere"])
def test_the_playground_follows_a_factorys_weights(place, tmp_path, shown, monkeypatch):
    """Weights that lie elsewhere are noticed with the next run."""
    (tmp_path / "code").mkdir()
    weights = tmp_path / ("code" if place == "beside" else "") / "sign.pt"
    (tmp_path / "code/net.py").write_text(f"{FACTORY}SIGN = torch.load({str(weights)!r})")
    name = f"{tmp_path}/code/net.py:build"
    monkeypatch.setenv("DEFENSELAB_MODELS", name)
    for sign in (1, -1):
        torch.save(sign, weights)
        if place == "elsewhere":
            Host().evaluation(Plan(model=name), silent)
        visit(attack="none", defense="none")
    assert shown[0].label == 1 - shown[-1].label


def test_a_run_does_not_resume_with_a_plugin_that_was_edited_meanwhile(
    store, folder, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text("def mine(images): return images * 0.9")
    monkeypatch.setenv("DEFENSELAB_PLUGINS", f"{tmp_path}/mine.py:mine")
    plan = Plan(data=folder, model="toy", defenses="mine")
    run = saved_run(store, "mine", plan)
    store.update(run.id, status="unfinished")
    (tmp_path / "mine.py").write_text("def mine(images): return images * 0.3")
    with pytest.raises(core.InputError, match="your own defense"):
        execute(store, run, functools.partial(Host().evaluation, plan))
