"""The command line that repeats a saved run."""

import dataclasses
import shlex

from ..evaluation.plan import Plan
from ..storage.runs import Run

_LISTS = {"attacks": "attack", "defenses": "defense", "threats": "threat"}
_ALWAYS = ("data", "model", "seed", *_LISTS)


def repeat_command(run: Run) -> str:
    plan, options = dict(run.plan), run.details["options"]
    words = ["defenselab", "evaluate" if run.kind == "sweep" else run.kind]
    always: tuple[str, ...] = _ALWAYS
    if run.kind == "audit":
        del plan["threats"]
        always += ("draws", "eot")
        words += ["--size", options["size"]]
    elif run.kind == "search":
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
    return shlex.join([*words, "--timing", "--out", "rows.csv"])
