"""The command line's grammar."""

import argparse
from fractions import Fraction
from typing import Any

from .. import __version__

_SPECS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "SPEC"}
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
    _add_sources(defend)

    evaluate = commands.add_parser("evaluate", help="measure attacks against defenses on a set")
    evaluate.add_argument("--attack", **_SPECS, help="default: none pgd")
    evaluate.add_argument("--defense", **_SPECS, help="default: none d3")
    evaluate.add_argument("--threat", nargs="+", action="extend", metavar="T", help=_THREAT)
    evaluate.add_argument(
        "--quick", action="store_true", help="only the proxy metrics, no accuracy"
    )
    evaluate.add_argument(
        "--held-out", action="store_true", help="only the images that a search reports on"
    )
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
    _add_run(audit)
    _add_cluster(audit)

    train = commands.add_parser("train", help="train a classifier for MNIST or CIFAR-10")
    train.add_argument("recipe", choices=("mnist", "mnist-pgd", "cifar10"))
    train.add_argument("--data", metavar="PATH", help="a labelled set (default: the download)")
    _add_training(train)

    finetune = commands.add_parser("finetune", help="adapt a classifier to a defense")
    finetune.add_argument("--data", required=True, metavar="PATH", help="with or without labels")
    finetune.add_argument("--model", metavar="NAME", help="default: resnet50.a1_in1k")
    finetune.add_argument("--defense", metavar="SPEC", help="default: d3")
    finetune.add_argument("--limit", type=int, metavar="N", help="use a seeded sample of N images")
    finetune.add_argument("--ignore-labels", action="store_true")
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
    prepare.add_argument("--model", metavar="NAME", help="default: resnet50.a1_in1k")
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


def fraction(text: str) -> float:
    try:
        return float(Fraction(text))
    except ZeroDivisionError:
        raise ValueError(text) from None


def _add_run(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--data",
        default="gallery",
        metavar="PATH",
        help="a folder or zip, or gallery (default), imagenette, mnist or cifar10",
    )
    command.add_argument("--limit", type=int, metavar="N", help="test a seeded sample of N images")
    command.add_argument("--classes", type=int, metavar="N", help="only N of the set's classes")
    command.add_argument("--out", metavar="CSV", help="write a row for each image and case")
    command.add_argument(
        "--save", metavar="NAME", help="keep it as a run that the dashboard can open"
    )
    command.add_argument(
        "--timing", action="store_true", help="add the defense's seconds per image"
    )
    _add_sources(command)
    command.add_argument("--surrogate", metavar="NAME", help="the network that a black box attacks")
    command.add_argument("--draws", type=int, metavar="N", help="draws that score a random defense")
    command.add_argument(
        "--eot", type=int, metavar="N", help="draws that a white box averages a step"
    )
    command.add_argument(
        "--tolerance", type=fraction, metavar="X", help="for matching (default: 8/255)"
    )
    command.add_argument(
        "--ignore-labels", action="store_true", help="score agreement with the clean prediction"
    )


def _add_sources(command: argparse.ArgumentParser) -> None:
    command.add_argument("--model", metavar="NAME", help="default: resnet50.a1_in1k")
    command.add_argument(
        "--train-data", metavar="PATH", help="images to learn from (default: built-in photos)"
    )
    _add_plugin(command)
    command.add_argument("--seed", type=int, default=0, metavar="N")
