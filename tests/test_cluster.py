import socket

import pandas as pd
import pytest

import core
from core.cli import main
from core.defenses import known_defenses
from core.settings.user_code import import_function
from core.storage import inventory

from .cluster import cluster
from .toys import noise, photo_crops, write_set

DEFENSES = ["none", "d3:atoms=100,sparsity=2", "cp:randomized=true", "dim"]


def same_rows(remote, local):
    """A defended pixel may round the other way on one thread, which the looser figures allow."""
    pd.testing.assert_frame_equal(remote, local, atol=0.02, rtol=0.01)
    assert not remote.duplicated(["image", "attack", "defense", "threat"]).any()


@pytest.fixture(scope="module")
def two_workers():
    with cluster(2) as started:
        yield started


def test_a_saved_run_and_an_audit_on_the_cluster(two_workers, store, folder, model, tmp_path):
    address = two_workers[0].scheduler.address
    words = f"evaluate --model toy --attack fgsm --defense jpeg --classes 3 --data {folder} --out"
    assert main([*words.split(), f"{tmp_path}/a.csv", "--cluster", address, "--save", "mine"]) == 0
    assert main([*words.split(), f"{tmp_path}/b.csv"]) == 0
    same_rows(pd.read_csv(tmp_path / "a.csv"), pd.read_csv(tmp_path / "b.csv"))
    assert [(run.status, len(store.images(run.id))) for run in store.all()] == [("done", 15)]
    audits = [core.audit("jpeg", folder, model, limit=4, cluster=each) for each in (address, None)]
    assert audits[0].worst_case == audits[1].worst_case


def test_workers_get_the_current_version_of_a_loose_file(two_workers, model, folder, tmp_path):
    for factor in (0.9, 0.5):
        (tmp_path / "mine.py").write_text(f"def dim(images): return images * {factor}")
        core.register_defense(import_function(f"{tmp_path}/mine.py:dim"))
        rows = core.evaluate(folder, model, "none", "dim", cluster=two_workers[0])
        known_defenses.cache_clear()
        assert rows.reconstruction_error.mean() == pytest.approx(1 - factor, abs=0.005)


def test_a_killed_worker_loses_and_doubles_no_row(
    two_workers, model, folder, tmp_path, monkeypatch
):
    client, workers = two_workers
    crops = photo_crops()
    many = write_set(tmp_path / "many", [crops[i % 20].roll(i, 2) for i in range(1, 500)])
    core.register_defense(lambda images: images * 0.9, "dim")
    options = {"train_data": write_set(tmp_path / "train", noise(4, 3, 32, 32)), "draws": 2}

    def kill_one_at_work(done, message):
        (process, cache), _ = workers
        if len(list(cache.glob("dictionaries/*.safetensors"))) == 2 and process.poll() is None:
            process.kill()

    try:
        remote = core.evaluate(
            many, model, "fgsm", DEFENSES, cluster=client, progress=kill_one_at_work, **options
        )
        same_rows(remote, core.evaluate(many, model, "fgsm", DEFENSES, **options))
    finally:
        known_defenses.cache_clear()
    assert workers[0][0].poll() is not None
    assert not list(workers[1][1].glob("saliency/*"))  # It was sent the dictionaries.
    monkeypatch.setenv("DEFENSELAB_CACHE", str(workers[1][1]))
    assert [each.about.split(",")[0] for each in inventory.learned()] == [
        "D3 dictionary with η 100"
    ]


def test_an_unreachable_scheduler_gets_a_message(model, folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(core.InputError, match="No Dask scheduler answers"):
            core.evaluate(folder, model, "none", "none", cluster=address)
