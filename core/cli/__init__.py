"""The `defenselab` command. Nothing heavy is imported until a subcommand runs."""

import importlib
import sys
from collections.abc import Sequence

from ..compute.cpu import keep_freed_memory
from ..errors import InputError, describe
from ..settings.user_code import add_to_start_up_list
from .arguments import build_parser, dashboard_parser
lazy from .command_line import program_name


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    is_dashboard = not arguments or (
        arguments[0].startswith("--") and arguments[0] not in ("--help", "--version")
    )
    if is_dashboard:
        options, options_for_streamlit = dashboard_parser().parse_known_args(arguments)
        options.command, options.flags = "dashboard", options_for_streamlit
        if options.flags and not options.flags[0].startswith("-"):
            build_parser().error(
                f"put the command first, as in: {program_name()} {options.flags[0]}"
            )
    else:
        options = build_parser().parse_args(arguments)
    add_to_start_up_list("DEFENSELAB_PLUGINS", vars(options).pop("plugin", None))
    try:
        keep_freed_memory()
        status: int = importlib.import_module(f".{options.command}", __name__).run(options)
    except KeyboardInterrupt:
        print("defenselab: stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    except Exception as error:
        print(f"defenselab: {describe(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    return status
