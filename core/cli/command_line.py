"""How to call this installation from a terminal, for the commands that DefenseLab prints."""

import functools
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from ..storage.folders import ROOT


@functools.cache
def program_name() -> str:
    """`defenselab` if that finds this installation, and otherwise a path that works anywhere."""
    own = shutil.which("defenselab", path=sysconfig.get_path("scripts"))
    if own is None:
        return shlex.join([sys.executable, str(ROOT)])
    found = shutil.which("defenselab")
    return "defenselab" if found and Path(found).samefile(own) else shlex.quote(own)
