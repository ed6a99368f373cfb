import json
import math
import shlex

import pytest
import torch

import core
from core.attacks import parse_attack
from core.cli import main
from core.cli.arguments import build_parser
from core.defenses import parse_defense
from core.evaluation.plan import Plan
from core.papers.measured import recorded, recorded_sets
from core.papers.published import tables
from core.storage import trained

from .test_training import bars
from .toys import write_set


def cells():
    return [cell for table in tables().values() for row in table.rows.values() for cell in row]


def test_every_cell_of_a_method_that_we_have_is_a_valid_plan():
    runnable = [cell for cell in cells() if cell.defense]
    for cell in runnable:
        Plan(attacks=cell.attack, defenses=cell.defense, threats=cell.threat, classes=cell.classes)
    assert {f"d3-{n}" for n in range(1, 8)} | {f"tensor-{n}" for n in range(2, 6)} < set(tables())
    assert all(math.isnan(cell.published) or 0 <= cell.published < 1.2 for cell in cells())


def test_each_paper_keeps_its_own_protocol():
    grey = tables()["d3-2"]
    deepfool = grey.rows["D3, η 10,000, κ 5"][1]
    assert (deepfool.published, deepfool.finetune) == (0.623, True)
    assert grey.published_ratio(deepfool) == pytest.approx(0.88, abs=0.001)
    assert parse_attack(deepfool.attack).budget == ("relative", 0.06)
    for cell in tables()["d3-3"].rows["D3, η 10,000, κ 4"]:
        assert (cell.threat, parse_defense(cell.defense)[0].is_random) == ("white_once", True)
    for cell in tables()["tensor-4"].rows["CP"][1:]:
        assert (parse_attack(cell.attack).is_minimal, cell.finetune) == (True, False)


def test_recorded_figures_belong_to_cells_and_to_the_commands_that_make_them():
    assert recorded()
    for found in recorded():
        table, options = (
            tables()[found.table],
            build_parser().parse_args(shlex.split(found.command)[1:]),
        )
        assert (options.table, list(table.rows)[int(options.rows[0]) - 1]) == (
            found.table,
            found.row,
        )
        assert found.column in (options.columns or table.columns)
        assert found.figure[1] <= found.figure[0] <= found.figure[2]
        assert 24 <= found.images <= options.limit
        assert found.data in recorded_sets()


def test_a_row_is_reproduced_from_nothing_but_images(own_data, tmp_path, capsys, monkeypatch):
    from core.training import tasks

    monkeypatch.setitem(tasks.RECIPES, "mnist", tasks.Recipe("Short", "mnist", 4000, 2e-3))
    train, test = (write_set(tmp_path / name, *bars(n, n)) for name, n in (("a", 256), ("b", 30)))
    words = f"reproduce tensor-2 --row 1 2 --column clean FGSM --out {tmp_path}/out.json"
    assert main([*words.split(), "--data", str(test), "--train-data", str(train)]) == 0
    assert "71.6%" in capsys.readouterr().out
    found = {(e["row"], e["column"]): e for e in json.loads((tmp_path / "out.json").read_text())}
    direct = core.evaluate(test, "mnist", "fgsm:minimal=true", "cp").correct.mean()
    assert found["CP", "FGSM"]["figure"][0] == pytest.approx(direct, abs=1e-4)
    assert (len(found), found["Original", "FGSM"]["figure"][0], trained.names()) == (
        4,
        0,
        ["mnist"],
    )
    assert str(tmp_path) not in (tmp_path / "out.json").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "d3-9"}, "Unknown table"),
        ({"table": "d3-2", "rows": ["Ensemble training"]}, "cannot run"),
        ({"table": "d3-2", "columns": ["BIM"]}, "no column"),
        ({"table": "tensor-5", "data": "x"}, "one row at a time"),
        ({"table": "d3-2", "data": "nowhere"}, "no such folder"),
        ({"table": "tensor-2", "model": "resnet18.a1_in1k"}, "another task"),
    ],
)
def test_mistakes_are_named_before_any_training(options, message, own_data):
    with pytest.raises(core.InputError, match=message):
        core.reproduce(**options)


def test_a_class_subset_restricts_the_images_the_answers_and_the_attack(model, folder, images):
    rows = core.evaluate(folder, model, ["none", "pgd:linf=64/255"], "none", classes=2)
    chosen = set(rows.label)
    assert (len(chosen), len(rows), set(rows.prediction)) == (2, 20, chosen)
    assert set(rows.model) == {"Sequential (2 classes)"}
    assert rows.groupby("attack").correct.mean().tolist() == [1, 0]
    kept = sorted(chosen)
    assert torch.equal(model.restricted(chosen)(images)[:, kept], model(images)[:, kept])
    whole, subset = (
        core.build_defense("d3:atoms=100", model=m) for m in (model, model.restricted(chosen))
    )
    assert whole.key == subset.key
    with pytest.raises(core.InputError, match="has 4 classes"):
        core.evaluate(folder, model, classes=5)
