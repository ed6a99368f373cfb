"""Local and shared mode. Servers here listen on loopback only."""

import functools
import io
import sys
import threading
import zipfile
from concurrent.futures import wait
from copy import replace

import pytest
import torch
from websockets.exceptions import InvalidStatus

import core
from core.cli import dashboard, main
from core.compute.job import Priority
from core.compute.progress import silent
from core.compute.scheduler import Scheduler, scheduler
from core.data.images import to_png
from core.evaluation.plan import Plan
from core.hosting.host import Host
from core.hosting.limits import limits_for, read_limits
from core.storage import cache
from core.storage.runs import PrivateRunStore
from core.studies.saved_runs import execute, saved_rows

from .app import MODEL, QUICK, ran, verdict, visit
from .dashboard import server
from .toys import begin_run, photo_crops
from .visitor import Visitor


@pytest.fixture
def shared(tmp_path, monkeypatch):
    def start(limits=""):
        (tmp_path / "limits.toml").write_text(f'models = ["{MODEL}"]\n{limits}')
        read_limits.cache_clear()
        monkeypatch.setenv("DEFENSELAB_LIMITS", str(tmp_path / "limits.toml"))
        return Host(limits_for("127.0.0.1"))

    return start


@pytest.mark.parametrize(
    ("address", "is_shared"),
    [
        *((each, False) for each in ("127.0.0.1", "localhost", "::1")),
        *((each, True) for each in ("0.0.0.0", "::", "", None, "192.0.2.7", "lab.example")),
    ],
)
def test_any_address_beyond_loopback_is_shared(address, is_shared):
    assert bool(limits_for(address)) == is_shared


def test_the_command_passes_a_shared_server_its_limits(monkeypatch):
    monkeypatch.setattr(dashboard.runpy, "run_module", lambda *_, **__: None)
    monkeypatch.setattr(sys, "argv", [])
    assert main(["--server.address=0.0.0.0", "--server.allowedHosts", "lab.example"]) == 0
    assert " ".join(sys.argv[3:]) == (
        "--server.allowedHosts lab.example --server.address 0.0.0.0 --server.maxUploadSize 50"
    )


def test_only_a_shared_server_answers_to_other_host_names():
    with server() as (address, _):
        Visitor(address, "localhost").socket.close()
        with pytest.raises(InvalidStatus, match="403"):
            Visitor(address, "elsewhere.example")
    with server([sys.executable, "-m", "core.cli", "--shared"]) as (address, _):
        Visitor(address, "elsewhere.example").socket.close()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("imagse = 3", "not understood"),
        ('images = "3"', "such as 50"),
        ("seeds = 0", "such as"),
        ("images = -5", "such as 50"),
        ('[sets]\na = "."\nlearn = false', "sets must be"),
        ('sets.a = "nowhere"', "no set at"),
    ],
)
def test_a_mistake_in_the_limits_stops_the_server(limits, message, shared):
    with pytest.raises(core.InputError, match=message):
        shared(limits)


def test_what_only_the_host_may_do(shared, model, folder, empty_cache):
    empty_cache()
    host = shared(f"learn = false\ndictionary_mb = 1\nsets.Ours = {str(folder)!r}")

    def rows(**changes):
        plan = replace(Plan(data=str(folder), model=model, defenses="cp"), **changes)
        return [*each for each in host.evaluation(plan, silent).run(plan.cases)]

    attempts = [
        *({"data": each} for each in (str(folder.parent), "mnist")),
        *({"defenses": each} for each in ("cp+autoencoder", "d3:atoms=123")),
        {"attacks": "uap"},
    ]
    for changes in attempts:
        with pytest.raises(core.InputError, match="shared server"):
            rows(**changes)
    with pytest.raises(core.InputError, match="the limit here is 1"):
        rows(defenses="d3")
    core.build_defense("d3:atoms=123", model=model)  # The host has prepared it.
    assert len(rows(defenses="d3:atoms=123")) == len(rows()) == 20


@pytest.mark.parametrize(
    "changes",
    [
        {"attacks": "pgd:steps=9999"},
        {"defenses": "d3:atoms=777"},
        {"defenses": [f"cp:rank={rank}" for rank in range(1, 30)]},
        {"model": "resnet101.a1_in1k"},
        {"train_data": "gallery"},
        {"surrogate": "resnet101.a1_in1k"},
        {"seed": 5},
    ],
)
def test_a_run_must_keep_to_the_limits(changes, shared):
    host = shared("cases = 20\nimages = 7")
    plan = Plan(model=MODEL, attacks="pgd:steps=20", defenses="cp:rank=9")
    assert host.allowed_plan(PrivateRunStore(), plan).limit == 7
    with pytest.raises(core.InputError, match="shared server"):
        host.allowed_plan(PrivateRunStore(), replace(plan, **changes))


def test_an_uploaded_set_leaves_nothing_on_disk(shared, store, own_data, images, empty_cache):
    empty_cache()
    host, mine, theirs = shared(), PrivateRunStore(), PrivateRunStore()
    source = host.keep_upload([(f"{n}.png", to_png(image)) for n, image in enumerate(images)])
    plan = Plan(data=source, model=MODEL, attacks="fgsm", defenses="cp")
    run = begin_run(mine, "mine", plan)
    execute(mine, run, functools.partial(host.evaluation, plan))
    assert (len(saved_rows(mine, run)), theirs.all()) == (20, [])
    assert (cache.entries(), own_data.exists()) == ([], False)

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("large.png", bytes(26 * 2**20))
    with pytest.raises(core.InputError, match="limit of 25 MB"):
        host.open_set(host.keep_upload([("a.zip", file.getvalue())])).samples[0].read()
    wide = to_png(torch.zeros(1, 1000, 1001))
    with pytest.raises(core.InputError, match="limit of 1 megapixels"):
        shared("megapixels = 1").open_set(host.keep_upload([("a.png", wide)])).samples[0].read()


def test_an_uploaded_photo_leaves_nothing_on_disk(shared, empty_cache):
    empty_cache()
    shared()
    app = visit(**QUICK | {"model": "resnet101.a1_in1k", "linf": "5/255"})
    assert (app.selectbox("model").options, "4/255" in verdict(app)) == ([MODEL], True)
    before = {path for path, _ in cache.entries()}
    ran(
        app.file_uploader[0]
        .upload("dog.png", to_png(photo_crops((3, 224, 224), 1)[0].flip(2)))
        .run()
    )
    assert "turned “bull mastiff”" in verdict(app)
    assert {path for path, _ in cache.entries()} == before


def test_visitors_see_only_their_own_runs(shared, own_data):
    shared()
    query = {"limit": "2", "defenses": "jpeg", "attacks": "noise"}
    first = visit("tradeoffs", **query)
    second = visit("tradeoffs", **query, task="Find the best setting", run="1")
    assert [len(app.session_state["_store"].all()) for app in (first, second)] == [1, 0]
    assert first.selectbox("data").options == ["Gallery (20 images)", "Upload"]
    assert not visit("workshop").button
    assert not visit("papers").button
    wait([job.future for job in scheduler.active(Priority.BACKGROUND)])
    assert not own_data.exists()


def test_work_is_capped(shared, store, folder, monkeypatch):
    shared("seconds = 1\nrun_seconds = 1").configure(limited := Scheduler())

    def endless(progress):
        while True:
            progress(0, "Going on")
            threading.Event().wait(0.02)

    with pytest.raises(core.InputError, match="over the 1 s"):
        limited.result("me", "endless", endless, silent)
    job = limited.start("endless job", "Endless", endless)
    wait([job.future], 10)
    assert "had its turn" in job.error


def test_nothing_is_shown_before_a_sign_in_that_the_host_has_set_up(monkeypatch):
    monkeypatch.setattr("streamlit.user_info.get_secrets_auth_section", lambda: {"client_id": "x"})
    app = visit("papers")
    assert ([each.label for each in app.button], len(app.selectbox)) == (["Sign in"], 0)


def test_runs_follow_the_person_who_has_signed_in_and_not_the_browser(shared, monkeypatch):
    shared()
    monkeypatch.setattr("pages.ui.visitor._token", lambda: "0" * 32)
    stores = []
    for person in ("first", "second", "first"):
        monkeypatch.setattr("streamlit.user", {"is_logged_in": True, "iss": "x", "sub": person})
        app = visit("papers")
        assert app.button("sign-out").label == "Sign out"
        stores.append(app.session_state["_store"])
    assert stores[0] is stores[2] is not stores[1]
