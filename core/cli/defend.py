"""`defenselab defend`."""

import argparse
import os

from ..data.images import check_output_path, save_image
from ..defenses import build_defense, parse_defense
from ..errors import InputError
from ..models.inputs import load_image
from .terminal import progress_bar
lazy from ..models.loading import as_classifier


def run(options: argparse.Namespace) -> int:
    parse_defense(options.defense)
    check_output_path(options.output)
    if os.path.realpath(options.input) == os.path.realpath(options.output):
        raise InputError(f"{options.output}: is the input too. Give the output another name.")
    with progress_bar() as progress:
        if options.model:
            as_classifier(options.model, progress)
        image = load_image(options.input, options.model, keep_size=options.keep_size)
        defend = build_defense(
            options.defense,
            model=options.model,
            train_data=options.train_data,
            seed=options.seed or 0,
            progress=progress,
        )
    save_image(defend(image), options.output)
    return 0
