"""`defenselab evaluate`."""

import argparse

from ..evaluation.formatting import readable, white_box_gap
from ..evaluation.plan import Plan
from .runs import carry_out, plan_options


def run(options: argparse.Namespace) -> int:
    plan = Plan(
        attacks=options.attack or ("none", "pgd"),
        defenses=options.defense or ("none", "d3"),
        threats=options.threat or ("grey",),
        quick=options.quick,
        held_out=options.held_out,
        **plan_options(options),
    )
    table = carry_out(options, "sweep", plan, {})[0].table()
    print(readable(table).to_string(index=False))
    print(f"Model: {table['model'][0]}. In brackets: 95% intervals.")
    if white_box_gap(table):
        print("Not yet measured: an attacker who knows the defense. Add --threat grey white.")
    return 0
