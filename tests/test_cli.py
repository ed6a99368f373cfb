import subprocess
import sys

import pandas as pd
import pytest
import torch

import core
from core.cli import main
from core.data.pixels import round_to_8_bits

from .dashboard import ROOT, arguments
from .toys import noise


def test_defend_writes_what_python_gives(tmp_path):
    source, result = tmp_path / "in.png", tmp_path / "out.png"
    core.save_image(noise(3, 250, 301), source)
    for flags in ([], ["--keep-size"]):
        assert main(["defend", str(source), str(result), "--defense", "tucker:rank=9", *flags]) == 0
        expected = core.build_defense("tucker:rank=9")(
            core.load_image(source, keep_size=bool(flags))
        )
        assert torch.equal(core.load_image(result, keep_size=True), round_to_8_bits(expected))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("defend in.png out.png --defense d3:sparsity=99", "from 1 to 10"),
        ("defend missing.png out.png --defense cp", "missing.png: cannot be opened"),
        ("defend in.png in.png --defense cp", "is the input too"),
        ("defend in.png out.xyz --defense cp", ".png"),
        ("defend in.png nowhere/out.png --defense cp", "cannot be written"),
        ("evaluate --data nowhere --out old.csv", "no such folder"),
        ("evaluate --out nowhere/rows.csv", "cannot be written"),
        ("search --defense d3:sparsity=2", "takes names"),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    core.save_image(noise(3, 8, 8), "in.png")
    (tmp_path / "old.csv").write_text("earlier rows")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.usefixtures("store")
def test_evaluate_writes_pythons_rows_and_a_summary(folder, tmp_path, capsys):
    words = (
        "evaluate --model toy --attack none fgsm --defense none --defense jpeg --limit 9 --seed 2"
    )
    assert main([*words.split(), "--data", str(folder), "--out", str(tmp_path / "rows.csv")]) == 0
    expected = core.evaluate(folder, "toy", ["none", "fgsm"], ["none", "jpeg"], limit=9, seed=2)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "rows.csv"), expected, check_dtype=False)
    printed = capsys.readouterr().out
    assert "100% (70–100%)" in printed
    assert "Not yet measured" in printed


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize(("budget", "status"), [("1/255", 0), ("32/255", 1)])
def test_an_audit_can_fail_a_build(budget, status, folder):
    words = f"audit --model toy --defense none --attack pgd:linf={budget} --limit 6 --fail-under 50"
    assert main([*words.split(), "--data", str(folder)]) == status


def test_an_ambiguous_threshold_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["audit", "--defense", "d3", "--fail-under", "0.3"])
    assert "write 30% or 0.3%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import core.cli; core.cli.build_parser()", "torch"),
        ("from core import *", "streamlit plotly"),
        ("import core.cli.defend; core.build_defense('cp')", "timm pandas scipy skimage tensorly"),
        ("import core.cli.evaluate", "pandas scipy foolbox optuna distributed"),
    ],
)
def test_imports_stay_light(code, unwanted):
    check = f"import sys; {code}; sys.exit(len(sys.modules.keys() & {unwanted.split()}))"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=False).returncode == 0


def test_an_option_before_the_command_is_explained(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--model", "toy", "evaluate", "--limit", "2"])
    assert "put the command first" in capsys.readouterr().err


@pytest.mark.usefixtures("store")
def test_a_search_suggests_the_white_box_on_its_own_model_and_images(folder, capsys):
    words = ["--model", "toy", "--data", str(folder), "--seed", "3", "--attack", "fgsm:linf=16/255"]
    assert main(["search", *words, "--defense", "bit_depth", "--give-up", "100"]) == 0
    suggested = arguments(capsys.readouterr().out.rpartition("Run ")[2])
    assert set(words) <= set(suggested)
    assert main(suggested) == 0
    assert "white" in capsys.readouterr().out
