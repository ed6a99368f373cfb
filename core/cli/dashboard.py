"""`defenselab` with no command."""

import argparse
import importlib
import os
import runpy
import sys
import threading

from ..errors import InputError
from ..hosting.limits import limits_for
from ..settings.user_code import add_to_start_up_list, named_at_start, referenced_file
from ..storage.folders import ROOT


def run(options: argparse.Namespace) -> int:
    """The options become variables, so that `streamlit run app.py` can be given them too."""
    add_to_start_up_list("DEFENSELAB_MODELS", options.model)
    for name in (*named_at_start("DEFENSELAB_PLUGINS"), *(options.model or ())):
        if (file := referenced_file(name)) and not file.is_file():
            raise InputError(f"{file}: there is no such file.")
    for name in ("cluster", "limits", "lessons", "shared"):
        if value := getattr(options, name):
            os.environ[f"DEFENSELAB_{name.upper()}"] = str(value)
    flags = options.flags
    if options.address is not None:
        flags += ["--server.address", options.address]
    address = options.address or os.environ.get("STREAMLIT_SERVER_ADDRESS", "127.0.0.1")
    if limits := limits_for(address):
        # Visitors come by a name that only the host knows, and may narrow this to.
        defaults = {"allowedHosts": "*", "maxUploadSize": str(2 * limits.upload_mb)}
        for key, value in defaults.items():
            if not any(flag.startswith(f"--server.{key}") for flag in flags):
                flags += [f"--server.{key}", value]
    # The slowest import of all goes on while the server and the browser start.
    threading.Thread(target=importlib.import_module, args=("timm",), daemon=True).start()
    sys.argv = ["streamlit", "run", str(ROOT / "app.py"), *flags]
    runpy.run_module("streamlit", run_name="__main__")
    return 0
