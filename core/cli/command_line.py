"""The commands that DefenseLab prints, which must work when they are pasted."""

import functools
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..storage.folders import ROOT
lazy from ..evaluation.plan import SPEC_LISTS, Plan
lazy from ..storage.runs import Run


@functools.cache
def program_name() -> str:
    """`defenselab` if that finds this installation, and otherwise a path that works anywhere."""
    own = shutil.which("defenselab", path=sysconfig.get_path("scripts"))
    if own is None:
        return shlex.join([sys.executable, str(ROOT)])
    found = shutil.which("defenselab")
    return "defenselab" if found and Path(found).samefile(own) else shlex.quote(own)


def command_line(words: Sequence[str], options: Mapping[str, Any], portable: bool = False) -> str:
    """A command with a flag for each option that is set. `portable` is for another machine."""
    words = list(words)
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if key == "plugin":
            words += [*(flag, each) for each in value]
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False and value != []:
            words += [flag, *map(str, value if isinstance(value, list) else [value])]
    return f"{'defenselab' if portable else program_name()} {shlex.join(words)}"


def study_command(
    kind: str,
    plan: Mapping[str, Any],
    options: Mapping[str, Any],
    portable: bool = False,
    **more: Any,
) -> str:
    """The command for a plan as it is saved, which may name plug-ins that this process lacks."""
    always = ("data", "model", "seed", *(("draws", "eot") if kind == "audit" else ()))
    flags = {
        key: plan[key]
        for key, declared in Plan.parameters().items()
        if key in always or plan.get(key, declared.default) != declared.default
    }
    flags |= {name.removesuffix("s"): plan[name] for name in SPEC_LISTS}
    if kind == "audit":
        flags |= {"threat": None, "size": options["size"]}
    elif kind == "search":
        flags["give_up"] = f"{100 * options['give_up']:.12g}%"
        flags["minutes"] = f"{options['seconds'] / 60:.12g}"
    return command_line(["evaluate" if kind == "sweep" else kind], flags | more, portable)


def repeat_command(run: Run, portable: bool = False) -> str:
    more = {"plugin": run.details.get("plugins", []), "timing": True, "out": "rows.csv"}
    return study_command(run.kind, run.plan, run.details["options"], portable, **more)
