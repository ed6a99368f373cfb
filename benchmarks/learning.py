"""Learning the four default dictionaries against Algorithm 2 one candidate at a time."""

import itertools

import numpy as np

from core.defenses import parse_defense
from core.defenses.d3.dictionary import Learner
from core.pipeline.setup import Setup
from tests.oracles import algorithm_2_level

from .timing import report, timed


def run(data):
    # A seed of its own, so that no other benchmark has left these dictionaries behind.
    (settings,) = parse_defense("d3")
    learner = Learner(settings.recipe, Setup(seed=1))
    assert learner.sampler  # Saliency is computed before either clock starts.
    ours, levels = timed(learner.levels, settings.sparsity)

    def one_at_a_time():
        learned = []
        for number in range(settings.sparsity):
            patches = itertools.chain.from_iterable(
                each.cpu().numpy() for each in learner.patches(number)
            )
            learned.append(
                algorithm_2_level(learned, patches, settings.atoms, settings.diversity, np.float32)
            )
        return learned

    theirs, expected = timed(one_at_a_time)
    same = [
        int(
            (
                np.abs(level.atoms.cpu().numpy()[: len(atoms)] - atoms[: len(level.atoms)]).max(1)
                < 1e-3
            ).sum()
        )
        for level, atoms in zip(levels, expected, strict=True)
    ]
    report(
        "4 × 10,000 atoms",
        ours,
        "one at a time in float32",
        theirs,
        f"Same atoms, by level: {same}",
    )
