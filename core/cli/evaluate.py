"""`defenselab evaluate`."""

import argparse

from ..evaluation.formatting import readable, white_box_gap
from ..evaluation.plan import Plan
from ..studies.study import Study
from .runs import plan_options, run_study


def run(options: argparse.Namespace) -> int:
    plan = Plan(
        attacks=options.attack or ("none", "pgd"),
        defenses=options.defense or ("none", "d3"),
        threats=options.threat or ("grey",),
        **plan_options(options),
    )
    table = run_study(options, Study("sweep", plan))[0]
    print(readable(table).to_string(index=False))
    print(f"Model: {table['model'][0]}. In brackets: 95% intervals.")
    if white_box_gap(table):
        print("Not yet measured: an attacker who knows the defense. Add --threat grey white.")
    return 0
