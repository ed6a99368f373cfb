"""`defenselab train`."""

import argparse

from ..training.tasks import train
from .arguments import given
from .terminal import progress_bar


def run(options: argparse.Namespace) -> int:
    with progress_bar() as progress:
        name = train(**given(options), progress=progress)
    print(name)
    return 0
