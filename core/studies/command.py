"""The command line for a plan, such as that of a saved run."""

import dataclasses
import shlex

from ..cli.command_line import program_name
from ..data.uploads import shown_source
from ..evaluation.plan import Plan
from ..storage.runs import Json, Run

_LISTS = {"attacks": "attack", "defenses": "defense", "threats": "threat"}
_ALWAYS = ("data", "model", "seed", *_LISTS)


def repeat_command(run: Run) -> str:
    return command(run.kind, run.plan, run.details["options"], "--timing", "--out", "rows.csv")


def command(kind: str, plan: Json, options: Json, *more: str) -> str:
    plan = plan | {"data": shown_source(plan["data"])}
    words = ["evaluate" if kind == "sweep" else kind]
    always: tuple[str, ...] = _ALWAYS
    if kind == "audit":
        del plan["threats"]
        always += ("draws", "eot")
        words += ["--size", options["size"]]
    elif kind == "search":
        words += [
            "--give-up",
            f"{100 * options['give_up']:g}%",
            "--minutes",
            f"{options['seconds'] / 60:g}",
        ]
    defaults = dataclasses.asdict(Plan())
    for key, value in plan.items():
        if key in always or value != defaults[key]:
            values = value if key in _LISTS else [] if value is True else [str(value)]
            words += [f"--{_LISTS.get(key, key).replace('_', '-')}", *values]
    return f"{program_name()} {shlex.join([*words, *more])}"
