"""`defenselab finetune`."""

import argparse

from ..training.finetuning import finetune
from .arguments import given
from .terminal import progress_bar


def run(options: argparse.Namespace) -> int:
    with progress_bar() as progress:
        name = finetune(**given(options), progress=progress)
    print(name)
    return 0
