"""`defenselab search`."""

import argparse

from ..studies.search import plan_search
from ..studies.search_findings import search_findings
from .session import carry_out, plan_options


def run(options: argparse.Namespace) -> int:
    plan, settings = plan_search(
        options.attack,
        options.defense,
        options.threat,
        options.give_up / 100,
        options.minutes * 60,
        **plan_options(options),
    )
    result = carry_out(options, "search", plan, settings)[1]
    print(*search_findings(result, settings["give_up"]), sep="\n")
    if plan.threats != ("white",) and result["winner"] != "none":
        print(f"Not yet measured: the white box. Run defenselab audit --defense {result['winner']}")
    return 0
