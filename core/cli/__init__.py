"""The `defenselab` command. Nothing heavy is imported until a subcommand runs."""

import argparse
import importlib
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from .arguments import build_parser

_APP = Path(__file__).resolve().parents[2] / "app.py"


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or (
        arguments[0].startswith("--") and arguments[0] not in ("--help", "--version")
    ):
        return _dashboard(arguments)
    options: argparse.Namespace = build_parser().parse_args(arguments)
    try:
        status: int = importlib.import_module(f".{options.command}", __name__).run(options)
    except InputError as error:
        print(f"defenselab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("defenselab: stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    return status


def _dashboard(flags: list[str]) -> int:
    sys.argv = ["streamlit", "run", str(_APP), *flags]
    runpy.run_module("streamlit", run_name="__main__")
    return 0
