"""The command line's grammar."""

import argparse
from collections.abc import Sequence
from typing import Any

from .. import __version__
from ..evaluation.plan import Plan

_SPECS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "SPEC"}
_ONLY_EVALUATE = ("quick", "held_out")
_THREAT = "black, grey (default), white_once or white"


def dashboard_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="defenselab", add_help=False, allow_abbrev=False)
    group = parser.add_argument_group("dashboard options")
    group.add_argument("--model", action="append", metavar="NAME", help="offer this model first")
    _add_plugin(group)
    _add_cluster(group)
    group.add_argument("--lessons", metavar="FOLDER", help="add your own lessons")
    group.add_argument("--shared", action="store_true", help="limit visitors, as behind a proxy")
    group.add_argument("--limits", metavar="TOML", help="the limits of a shared server")
    group.add_argument("--server.address", dest="address", help=argparse.SUPPRESS)
    return parser


def _add_plugin(command: Any) -> None:
    command.add_argument(
        "--plugin", action="append", metavar="MODULE:FUNCTION", help="add your own defense"
    )


def _add_cluster(command: Any) -> None:
    command.add_argument("--cluster", metavar="ADDRESS", help="run on this Dask scheduler")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="defenselab",
        description="Attack image classifiers, defend them, and measure the tradeoffs.\n"
        "With no command it opens the dashboard, and passes other flags on to Streamlit.",
        epilog=dashboard_parser().format_help().partition("\n\n")[2],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        usage="%(prog)s [dashboard options] | COMMAND ...",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", prog="defenselab"
    )

    defend = commands.add_parser("defend", help="clean one image file")
    defend.add_argument("input", metavar="IN")
    defend.add_argument("output", metavar="OUT", help="a .png keeps every pixel")
    defend.add_argument("--defense", default="d3", metavar="SPEC", help="default: d3")
    defend.add_argument(
        "--keep-size", action="store_true", help="do not resize and crop to the model's input"
    )
    _add_options(defend, "model", "train_data", "seed")
    _add_plugin(defend)

    evaluate = commands.add_parser("evaluate", help="measure attacks against defenses on a set")
    evaluate.add_argument("--attack", **_SPECS, help="default: none pgd")
    evaluate.add_argument("--defense", **_SPECS, help="default: none d3")
    evaluate.add_argument("--threat", nargs="+", action="extend", metavar="T", help=_THREAT)
    _add_options(evaluate, *_ONLY_EVALUATE)
    _add_run(evaluate)
    _add_cluster(evaluate)

    search = commands.add_parser("search", help="find the best defense setting for a set")
    search.add_argument("--attack", default="pgd", metavar="SPEC", help="default: pgd")
    search.add_argument(
        "--defense", nargs="+", action="extend", metavar="NAME", help="default: all"
    )
    search.add_argument("--threat", default="grey", metavar="T", help=_THREAT)
    search.add_argument(
        "--give-up",
        type=_points,
        default=5,
        metavar="POINTS",
        help="of clean accuracy (default: 5)",
    )
    search.add_argument("--minutes", type=float, default=5, metavar="M", help="default: 5")
    _add_run(search)

    audit = commands.add_parser("audit", help="test one defense against an attacker who knows it")
    audit.add_argument("--attack", default="pgd", metavar="SPEC", help="pgd (default) or bim")
    audit.add_argument("--defense", required=True, metavar="SPEC")
    audit.add_argument("--size", choices=("quick", "thorough"), default="quick")
    audit.add_argument(
        "--fail-under",
        type=_points,
        metavar="PERCENT",
        help="exit with 1 if the worst-case accuracy is lower, or a check fails",
    )
    _add_run(audit, own_default=("draws", "eot"))
    _add_cluster(audit)

    train = commands.add_parser("train", help="train a classifier for MNIST or CIFAR-10")
    train.add_argument("recipe", choices=("mnist", "mnist-pgd", "cifar10"))
    train.add_argument("--data", metavar="PATH", help="a labelled set (default: the download)")
    _add_training(train)

    finetune = commands.add_parser("finetune", help="adapt a classifier to a defense")
    finetune.add_argument("--data", required=True, metavar="PATH", help="with or without labels")
    finetune.add_argument("--defense", metavar="SPEC", help="default: d3")
    finetune.add_argument("--limit", type=int, metavar="N", help="use a seeded sample of N images")
    finetune.add_argument("--ignore-labels", action="store_true")
    _add_options(finetune, "model", "labels_as")
    _add_training(finetune)
    _add_plugin(finetune)

    reproduce = commands.add_parser("reproduce", help="measure one of the papers' tables")
    reproduce.add_argument("table", nargs="?", help="such as d3-2; without it, they are listed")
    reproduce.add_argument("--row", dest="rows", nargs="+", metavar="N", help="default: all")
    reproduce.add_argument("--column", dest="columns", nargs="+", metavar="TITLE")
    reproduce.add_argument("--data", metavar="PATH", help="to test on (default: a download)")
    reproduce.add_argument("--train-data", metavar="PATH", help="to train or fine-tune on")
    reproduce.add_argument("--model", metavar="NAME", help="in place of the paper's")
    reproduce.add_argument("--limit", type=int, metavar="N", help="default: 100")
    reproduce.add_argument("--seed", type=int, default=0, metavar="N")
    reproduce.add_argument("--out", metavar="JSON", help="add the summaries to this file")

    prepare = commands.add_parser("prepare", help="compute ahead for a talk or a class")
    prepare.add_argument(
        "parts", nargs="*", metavar="PART", help="demo, lessons, sliders (default: all)"
    )
    _add_options(prepare, "model")
    prepare.add_argument("--lessons", metavar="FOLDER", help="your own lessons too")
    prepare.add_argument("--defense", nargs="+", metavar="SPEC", help="learn or train these too")
    _add_plugin(prepare)
    return parser


def _add_training(command: argparse.ArgumentParser) -> None:
    command.add_argument("--name", help="for the new model, which is printed last")
    command.add_argument("--epochs", type=int, metavar="N")
    command.add_argument("--seed", type=int, default=0, metavar="N")


def _points(text: str) -> float:
    """A percentage. A bare 0.3 could mean 30%, so it needs its sign."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError(f"'{text}' is not a percentage from 0 to 100")
    if 0 < value < 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(
            f"'{text}' is ambiguous: write {100 * value:g}% or {text}%"
        )
    return value


def _add_options(
    command: argparse.ArgumentParser, *keys: str, own_default: Sequence[str] = ()
) -> None:
    """Flags for these of a plan's options, which checks their values."""
    for key in keys:
        declared, flag = Plan.parameters()[key], f"--{key.replace('_', '-')}"
        if declared.kind is bool:
            command.add_argument(flag, action="store_true", help=declared.help)
            continue
        help = declared.help
        if declared.default is not None and key not in own_default and declared.kind is not float:
            help += f" Default: {declared.default}."
        metavar = declared.metavar or "|".join(declared.choices) or "N"
        command.add_argument(flag, type=declared.parse, metavar=metavar, help=help)


def _add_run(command: argparse.ArgumentParser, own_default: Sequence[str] = ()) -> None:
    shared = [key for key in Plan.parameters() if key not in _ONLY_EVALUATE]
    _add_options(command, *sorted(shared, key=lambda key: key != "data"), own_default=own_default)
    _add_plugin(command)
    command.add_argument("--out", metavar="CSV", help="write a row for each image and case")
    command.add_argument(
        "--save", metavar="NAME", help="keep it as a run that the dashboard can open"
    )
    command.add_argument(
        "--timing", action="store_true", help="add the defense's seconds per image"
    )


def given(options: argparse.Namespace, but: Sequence[str] = ()) -> dict[str, Any]:
    """The options that the user gave, as keywords for a function that has its own defaults."""
    chosen = vars(options).items()
    return {k: value for k, value in chosen if value is not None and k not in ("command", *but)}
