"""`defenselab prepare`."""

import argparse
import os

from ..settings.options import DEFAULT_MODEL
from ..storage.files import check_writable
from ..storage.folders import cache_folder
from ..teaching.prepare import prepare
from .terminal import progress_bar


def run(options: argparse.Namespace) -> int:
    if options.lessons:
        os.environ["DEFENSELAB_LESSONS"] = options.lessons
    check_writable(cache_folder())
    with progress_bar() as progress:
        count = prepare(
            options.model or DEFAULT_MODEL, options.parts, options.defense or (), progress
        )
    print(f"{count} views are ready in {cache_folder()}. They need no network.")
    return 0
