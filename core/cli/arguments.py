"""The command line's grammar."""

import argparse


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="defenselab",
        description="Attack image classifiers, defend them, and measure the tradeoffs. "
        "With no command it opens the dashboard, and passes any flags on to Streamlit.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    defend = commands.add_parser("defend", help="clean one image file")
    defend.add_argument("input", metavar="IN")
    defend.add_argument("output", metavar="OUT", help="a .png keeps every pixel")
    defend.add_argument("--defense", default="d3", metavar="SPEC", help="default: d3")
    defend.add_argument(
        "--keep-size", action="store_true", help="do not resize and crop to the model's input"
    )
    _add_sources(defend)
    return parser


def _add_sources(command: argparse.ArgumentParser) -> None:
    command.add_argument("--model", metavar="NAME", help="default: resnet50.a1_in1k")
    command.add_argument(
        "--train-data", metavar="PATH", help="images to learn from (default: built-in photos)"
    )
    command.add_argument("--seed", type=int, default=0, metavar="N")
