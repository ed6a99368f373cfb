"""The `defenselab` command without its script: `python FOLDER`, or `python -m defenselab`."""

import runpy

runpy.run_module(f"{__package__}.core.cli".lstrip("."), run_name="__main__")
