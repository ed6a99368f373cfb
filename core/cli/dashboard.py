"""`defenselab` with no command."""

import argparse
import importlib
import os
import runpy
import sys
import threading
from pathlib import Path

from ..errors import InputError
from ..hosting import limits as hosting

_APP = Path(__file__).resolve().parents[2] / "app.py"


def run(options: argparse.Namespace) -> int:
    """The options become variables, so that `streamlit run app.py` can be given them too."""
    hosting.add_to_start_up_list("DEFENSELAB_MODELS", options.model)
    for name in (*hosting.named_at_start("DEFENSELAB_PLUGINS"), *(options.model or ())):
        file = name if name.lower().endswith(".toml") else name.rpartition(":")[0]
        if file.lower().endswith((".toml", ".py")) and not Path(file).expanduser().is_file():
            raise InputError(f"{file}: there is no such file.")
    for name in ("cluster", "limits", "lessons", "shared"):
        if value := getattr(options, name):
            os.environ[f"DEFENSELAB_{name.upper()}"] = str(value)
    flags = options.flags
    if options.address is not None:
        flags += ["--server.address", options.address]
    address = options.address or os.environ.get("STREAMLIT_SERVER_ADDRESS", "127.0.0.1")
    if limits := hosting.limits_for(address):
        # Visitors come by a name that only the host knows, and may narrow this to.
        defaults = {"allowedHosts": "*", "maxUploadSize": str(2 * limits.upload_mb)}
        for key, value in defaults.items():
            if not any(flag.startswith(f"--server.{key}") for flag in flags):
                flags += [f"--server.{key}", value]
    # The slowest import of all goes on while the server and the browser start.
    threading.Thread(target=importlib.import_module, args=("timm",), daemon=True).start()
    sys.argv = ["streamlit", "run", str(_APP), *flags]
    runpy.run_module("streamlit", run_name="__main__")
    return 0
