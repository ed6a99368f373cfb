"""Local and shared mode. Servers here listen on loopback only."""

import io
import sys
import threading
import time
import zipfile
from copy import replace

import pytest
from websockets.exceptions import InvalidStatus

import core
from core.cli import dashboard, main
from core.compute.progress import silent
from core.compute.scheduler import Workers
from core.data.images import to_png
from core.data.uploads import store_upload
from core.evaluation.plan import Plan
from core.hosting.host import allowed_plan
from core.hosting.limits import limits as hosting
from core.models.trained import import_model
from core.storage import cache
from core.storage.runs import PrivateRunStore
from core.studies.jobs import jobs
from core.studies.saved_runs import execute, open_run, saved_rows

from .dashboard import server
from .test_pages import MODEL, QUICK, ran, verdict, visit
from .toys import photo_crops
from .visitor import Visitor


@pytest.fixture
def shared(tmp_path, monkeypatch):
    def start(limits=""):
        (tmp_path / "limits.toml").write_text(f'models = ["{MODEL}"]\n{limits}')
        hosting.read_limits.cache_clear()
        monkeypatch.setenv("DEFENSELAB_LIMITS", str(tmp_path / "limits.toml"))
        hosting.start_serving("127.0.0.1")

    return start


@pytest.mark.parametrize(
    ("address", "is_shared"),
    [
        *((each, False) for each in ("127.0.0.1", "localhost", "::1")),
        *((each, True) for each in ("0.0.0.0", "::", "", None, "192.0.2.7", "lab.example")),
    ],
)
def test_any_address_beyond_loopback_is_shared(address, is_shared):
    assert bool(hosting.limits_for(address)) == is_shared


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
    shared(f"learn = false\ndictionary_mb = 1\nsets.Ours = {str(folder)!r}")
    attempts = [
        lambda: core.evaluate(folder.parent, model, "none", "none"),
        lambda: core.evaluate("mnist", model, "none", "none"),
        lambda: core.train("mnist", str(folder)),
        lambda: core.finetune(str(folder), MODEL),
        lambda: import_model("a.safetensors", b""),
        lambda: core.build_defense("cp+autoencoder", model=model),
        lambda: core.build_defense("d3:atoms=123", model=model),
        lambda: core.build_defense("d3", model=model),
    ]
    for attempt in attempts:
        with pytest.raises(core.InputError, match="shared server"):
            attempt()
    assert len(core.evaluate(str(folder), model, "none", "cp")) == 20


@pytest.mark.parametrize(
    "changes",
    [
        {"attacks": "pgd:steps=9999"},
        {"defenses": "d3:atoms=777"},
        {"defenses": [f"cp:rank={rank}" for rank in range(1, 30)]},
        {"model": "resnet101.a1_in1k"},
        {"train_data": "gallery"},
        {"seed": 5},
    ],
)
def test_a_run_must_keep_to_the_limits(changes, shared):
    shared("cases = 20\nimages = 7")
    plan = Plan(model=MODEL, attacks="pgd:steps=20", defenses="cp:rank=9")
    assert allowed_plan(PrivateRunStore(), plan).limit == 7
    with pytest.raises(core.InputError, match="shared server"):
        allowed_plan(PrivateRunStore(), replace(plan, **changes))


def test_an_uploaded_set_leaves_nothing_on_disk(shared, store, own_data, images, empty_cache):
    empty_cache()
    shared()
    mine, theirs = PrivateRunStore(), PrivateRunStore()
    source = store_upload([(f"{index}.png", to_png(image)) for index, image in enumerate(images)])
    run = open_run(mine, "mine", "sweep", Plan(source, MODEL, ("fgsm",), ("cp",)))
    execute(mine, run, silent)
    assert (len(saved_rows(mine, run)), theirs.all()) == (20, [])
    assert (cache.entries(), own_data.exists()) == ([], False)

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("large.png", bytes(26 * 2**20))
    with pytest.raises(core.InputError, match="limit of 25 MB"):
        core.evaluate(store_upload([("a.zip", file.getvalue())]), MODEL, "none", "none")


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
    while jobs.are_busy:
        time.sleep(0.05)
    assert not own_data.exists()


def test_work_is_capped(shared, store, folder, monkeypatch):
    shared("seconds = 1")

    def endless(progress):
        while True:
            progress(0, "Going on")
            threading.Event().wait(0.02)

    with pytest.raises(core.InputError, match="over the 1 s"):
        Workers().result("me", "endless", endless, silent)
    hosting.server.limits = hosting.Limits(run_seconds=1)
    jobs.start("endless", "Endless", endless)
    while jobs.active("endless"):
        time.sleep(0.05)
    assert "had its turn" in jobs.all.pop("endless").error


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
