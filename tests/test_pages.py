import json
import re

import pytest

import core
from core.attacks.attacker import Attacker
from core.compute.progress import silent
from core.data.images import to_png
from core.data.pixels import PHOTO
from core.defenses import known_defenses, register_defense
from core.evaluation.plan import Plan
from core.hosting.host import Host
from core.storage.runs import RunStore
from core.studies.audit import plan_audit
from core.studies.axes import swept_axes
from core.teaching.lessons import lessons
from pages.ui.charts import figure, line
from pages.ui.print_figure import print_figure
from pages.ui.run_report import run_report
from pages.ui.runs import summary_of
from pages.ui.text import plain
from pages.ui.tradeoffs import figures, scatter

from .app import MODEL, QUICK, button, finish_runs, ran, verdict, visit
from .test_training import bars
from .toys import SHAPE, photo_crops, saved_run, write_set


def test_a_recovery_names_its_attacker_and_falls_when_they_adapt():
    app = visit(**QUICK)
    assert re.fullmatch(
        r"Recovered\. PGD \(L∞ 4/255\) turned “bottlecap”.*but not the defense\.", verdict(app)
    )
    ran(button(app, "Let the attacker adapt").click().run())
    assert re.match(r"Defense broken.*knows the defense", verdict(app))
    assert "while the attacker adapts" in app.get("plotly_chart")[0].proto.spec


def test_a_defense_slider_never_reruns_the_attack(monkeypatch):
    app = visit(**QUICK)
    error = app.metric[1].value
    monkeypatch.setattr(Attacker, "run", None)
    ran(app.slider("tucker.rank").set_value(3).run())
    assert app.metric[1].value != error
    assert "Tucker itself turns the clean “bottlecap” into" in verdict(app)


def test_a_failed_attack_is_shown_as_failed():
    assert verdict(visit(**QUICK, attack="Random noise")).startswith("Attack failed")


def test_links_keep_values_between_stops_and_ignore_nonsense():
    app = visit(
        **QUICK | {"linf": "5/255", "tucker.rank": "9999", "threat": "pink", "attack": "FGSM"}
    )
    assert "FGSM (L∞ 5/255)" in verdict(app)
    assert (app.slider("tucker.rank").value, app.selectbox("threat").value) == (90, "grey")


def test_a_link_may_use_specs():
    app = visit(
        model=MODEL, attack="fgsm:linf=8/255", defense="jpeg:quality=1 tucker", threat="white"
    )
    assert re.match(
        r"The defense harms. JPEG \+ Tucker itself.*FGSM \(L∞ 8/255\).*knows the defense",
        verdict(app),
    )


def test_presets_move_the_controls():
    app = visit(**QUICK | {"cp.rank": "7"})
    ran(app.menu_button("preset").click("Tensor paper's attack: minimal FGSM").run())
    ran(app.menu_button("preset").click("CP at 40% rank").run())
    assert "FGSM (minimal)" in verdict(app)
    assert app.slider("cp.rank").value == 60
    assert app.query_params["fgsm.budget"] == "Minimal"


def test_uploads_good_and_bad():
    app = visit(**QUICK)
    before = verdict(app)
    ran(app.file_uploader[0].upload("*bad*.png", b"").run())
    assert app.error[0].value == plain("*bad*.png: the file is empty.")
    assert verdict(app) == before

    ran(app.file_uploader[0].upload("dog.png", to_png(photo_crops((3, 224, 224), 1)[0])).run())
    assert "turned “bull mastiff”" in verdict(app)
    ran(next(each for each in app.selectbox if each.label == "True class").set_value(1).run())
    assert verdict(app).startswith(
        "Already wrong. The classifier takes this “goldfish” for “bull mastiff”"
    )


def test_a_mistyped_model_gets_a_message_and_can_be_changed():
    app = visit(**QUICK | {"model": "resnet5O"})
    assert "no pretrained model" in app.error[0].value
    assert verdict(app)
    assert verdict(ran(app.selectbox("model").set_value(MODEL).run()))


@pytest.fixture
def swept(own_data):
    defenses = ("none", "tucker:rank=10", "tucker:rank=50", "jpeg")
    plan = Plan(
        model=MODEL, attacks=("none", "fgsm", "fgsm:linf=8/255"), defenses=defenses, limit=4
    )
    store = RunStore()
    saved_run(store, "<b>mine</b>", plan)


@pytest.mark.usefixtures("swept")
@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("Curves", ["heatmap", "Rank (r)", "no defense"]),
        ("Pareto front", ["Pareto front"]),
        ("Proxy metrics", ["rank correlation"]),
    ],
)
def test_the_views_of_a_sweep(view, expected):
    app = visit(
        "tradeoffs", model=MODEL, view=view, show=["Accuracy", "Defense ratio", "Time per image"]
    )
    charts = " ".join(each.proto.spec for each in app.get("plotly_chart"))
    assert all(text in charts for text in [*expected, f"{MODEL} on 4 images"])


@pytest.mark.usefixtures("swept")
def test_the_white_box_is_one_click_away():
    app = visit("tradeoffs", model=MODEL, view="Table")
    ran(button(app, "Measure the white box").click().run())
    assert finish_runs()[0].plan["threats"] == ["grey", "white"]
    assert "white" in set(ran(app.run()).dataframe[0].value.threat)
    assert not any(each.label == "Measure the white box" for each in app.button)


@pytest.mark.usefixtures("swept")
def test_the_form_starts_the_sweep_that_it_shows():
    app = visit(
        "tradeoffs",
        model=MODEL,
        limit="2",
        defenses="bit_depth",
        attacks="noise",
        along="Bits per channel",
        quick="true",
    )
    ran(app.multiselect("values.bits").set_value(["2", "3"]).run())
    ran(button(app, "Run the sweep").click().run())
    run = finish_runs()[0]
    assert (run.status, run.plan["defenses"]) == (
        "done",
        ["none", "bit_depth:bits=2", "bit_depth:bits=3"],
    )
    assert len(ran(app.run()).get("plotly_chart")) == 2


@pytest.mark.usefixtures("swept")
def test_a_search_on_a_small_set_offers_imagenette():
    app = visit(
        "tradeoffs",
        model=MODEL,
        limit="4",
        task="Find the best setting",
        attack="FGSM",
        search_among="Bit depth",
    )
    ran(button(app, "Search").click().run())
    finish_runs()
    assert "too few" in ran(app.run()).warning[0].value
    assert button(app, "Search on Imagenette")


@pytest.mark.usefixtures("swept")
def test_a_wrong_path_gets_a_message_and_no_run():
    app = visit(
        "tradeoffs", model=MODEL, data="Folder or zip on this computer", **{"data.path": "nowhere"}
    )
    assert "no such folder" in ran(button(app, "Run the sweep").click().run()).error[0].value
    assert len(RunStore().all()) == 1


@pytest.mark.usefixtures("own_data")
def test_the_audit_page():
    plan = plan_audit(
        "jpeg", "pgd:steps=5", "quick", MODEL, silent, limit=2, surrogate="resnet18.tv_in1k"
    )
    saved_run(RunStore(), "jpeg", plan)
    app = visit("audit", model=MODEL)
    assert verdict(app).startswith("Worst case: 0% (0–66%)")
    assert (
        sum(
            bool(re.match(r"\*\*. (Passed|Failed|Inconclusive)", each.value))
            for each in app.markdown
        )
        == 6
    )
    assert len(app.dataframe[0].value) == 2
    html = run_report(RunStore(), RunStore().all()[0], Host()).html()
    assert all(text in html for text in ("Worst case: 0%", "against budget", " audit --"))


def test_names_stay_text_in_charts_and_figure_files():
    chart = figure("Title", [line("_<b>$\\oops$", [1, 2], [0.1, 0.2], "#000000")], "x", "y")
    assert chart["data"][0]["name"] == "_&lt;b&gt;&#36;\\oops&#36;"
    assert b"oops" in print_figure(chart, "svg")
    assert print_figure(chart, "png").startswith(b"\x89PNG")


@pytest.mark.usefixtures("swept")
def test_every_kind_of_figure_exports_and_heat_maps_share_a_scale():
    table = summary_of(RunStore().all()[0])
    axes = swept_axes(table, PHOTO)
    cases = scatter.described(table[table.attack == "fgsm"])
    maps = figures.heat_maps(table, axes, "Accuracy", PHOTO)
    curves = [figures.curves(table, *axis, "Accuracy", PHOTO) for axis in axes.items()]
    assert {(each["data"][0]["zmin"], each["data"][0]["zmax"]) for each in maps} == {(0, 1)}
    for chart in (*maps, *curves, scatter.pareto(cases), *scatter.proxy_fits(cases).values()):
        assert MODEL.encode() in print_figure(chart, "svg")


def test_a_defense_has_one_dash_in_every_colour(model, folder):
    defenses = [f"{name}:rank={rank}" for name in ("cp", "tucker") for rank in (2, 4)]
    table = core.summarize(core.evaluate(folder, model, ["none", "fgsm"], defenses, limit=2))
    for seed in range(5):
        shuffled = table.assign(run="").sample(frac=1, random_state=seed)
        (chart,) = figures.curve_charts(shuffled, ["Accuracy"], SHAPE).values()
        dashes = {(each["name"].split()[0], each["line"]["dash"]) for each in chart["data"]}
        assert dashes == {("cp", "solid"), ("tucker", "dash")}


@pytest.mark.parametrize(
    "defense", ["d3:atoms=100,sparsity=2", "cp:rank=5", "tucker:rank=1", "jpeg"]
)
def test_every_view_of_the_inside_page(defense, store):
    app = visit("inside", model="toy", defense=defense)
    names = [tab.label for tab in app.tabs]
    assert len(names) == {"d3": 6, "jp": 2}.get(defense[:2], 5)
    for name in names:
        app = visit("inside", model="toy", defense=defense, look=name)
        assert not app.error
        assert app.get("plotly_chart") or app.get("imgs") or app.get("image")


def test_curves_learn_no_levels_that_were_asked_for_with_other_dictionaries(store):
    def reach(app):
        return max(json.loads(app.get("plotly_chart")[0].proto.spec)["data"][0]["x"])

    app = visit(model=MODEL, **{"d3.atoms": "100", "d3.sparsity": "5"})
    assert reach(ran(app.slider("d3.sparsity").set_value(2).run())) == 5
    assert reach(ran(app.select_slider("d3.atoms").set_value(300).run())) == 2


def test_every_lesson_reaches_its_takeaway(store):
    for slug, lesson in lessons()[0].items():
        guess = {f"{slug}.guess": lesson.answers["right"]} if lesson.question else {}
        app = visit("learn", model="toy", lesson=slug, **guess)
        assert len(app.segmented_control) == len(lesson.controls)
        assert not app.error
        assert not any("$" in each.value for each in app.markdown)


@pytest.mark.parametrize("page", ["playground", "inside", "learn", "present", "papers", "workshop"])
def test_nonsense_in_a_link_falls_back_to_defaults(page, store):
    keys = "attack defense threat photo seed tolerance linf d3.atoms d3.sparsity look level step"
    keys += " lesson table ratio limit make then1 target closeup patch.row cleaning pgd.steps"
    for nonsense in ("<b>\x00", "-1e999", "٣²"):
        app = visit(page, model="toy", **dict.fromkeys(keys.split(), nonsense))
        assert not app.error


def test_the_papers_page_says_what_was_not_run(own_data):
    (table,) = (each.value for each in visit("papers").html if 'class="paper"' in each.value)
    assert all(text in table for text in ("62.3%", "100 images", "not run", "does not run"))


def test_the_workshop_trains_in_the_background_and_lists_the_result(store, empty_cache):
    empty_cache()
    app = visit("workshop", model=MODEL, defense="CP (low rank)", then1="Autoencoder")
    ran(app.select_slider("then1.autoencoder.steps").set_value(200).run())
    ran(button(app, "Start").click().run())
    finish_runs()
    ran(app.run())
    assert "Training loss" in app.get("plotly_chart")[0].proto.spec
    assert any("Autoencoder after cp" in each.value for each in app.markdown)
    ran(button(app, "Delete for good").click().run())
    assert not any("Autoencoder after cp" in each.value for each in app.markdown)
    ran(button(app, "Dismiss").click().run())


@pytest.mark.usefixtures("swept")
def test_a_sweeps_report_has_its_charts_and_keeps_its_name_as_text():
    html = run_report(RunStore(), RunStore().all()[0], Host()).html()
    assert "<h1>&lt;b&gt;mine&lt;/b&gt;</h1>" in html
    assert "<b>mine" not in html
    assert all(text in html for text in ("Pareto front", "was not measured", " evaluate --"))
    assert html.count("<figure>") == 4


@pytest.mark.usefixtures("own_data")
def test_a_run_opens_without_the_plugin_that_it_used():
    register_defense(lambda images: images / 2, "gone")
    plan = Plan(model=MODEL, attacks=("none", "fgsm"), defenses=("gone",), limit=2)
    saved_run(RunStore(), "old", plan)
    known_defenses.cache_clear()
    assert set(visit("tradeoffs", model=MODEL).dataframe[0].value.defense) == {"gone"}


def test_defaults_follow_the_image_size_in_links_and_on_a_change_of_model(own_data, tmp_path):
    core.train("mnist", write_set(tmp_path / "bars", *bars(64, 0)), epochs=1)
    assert visit(model="mnist", defense="tucker").slider("tucker.rank").value == 11
    app = visit(**QUICK)
    ran(app.selectbox("model").set_value("mnist").run())
    assert (app.slider("tucker.rank").value, app.select_slider("linf").value) == (11, 26 / 255)


def test_the_first_challenge_can_be_won_but_not_at_the_start():
    texts = [
        " ".join(
            each.value for each in visit("learn", lesson="challenge-defend", **choice).markdown
        )
        for choice in ({}, {"lessons.defense": "JPEG 20"})
    ]
    assert ["Done:" in text for text in texts] == [False, True]


def test_a_set_is_previewed_before_a_run(store, folder, tmp_path, images):
    def shown(path):
        app = visit("tradeoffs", data="Folder or zip on this computer", **{"data.path": str(path)})
        (pictures,) = (each.value for each in app.html if '"set-preview"' in each.value)
        return app, pictures

    app, pictures = shown(folder)
    assert any("20 images in 4 classes" in each.value for each in app.caption)
    assert len(re.findall("<figcaption>(ant|bee|cat|dog)<", pictures)) == 6
    app, _ = shown(write_set(tmp_path / "from 1", images, [1 + i % 4 for i in range(20)]))
    assert "How labels are numbered" in app.warning[0].value
    assert not store.all()
