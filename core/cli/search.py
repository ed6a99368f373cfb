"""`defenselab search`."""

import argparse

from ..hosting import limits as hosting
from ..studies.command import command
from ..studies.saved_runs import plan_as_json
from ..studies.search import plan_search
from ..studies.search_findings import search_findings, white_box_plan
from .runs import carry_out, plan_options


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
        plugins = [f"--plugin={each}" for each in hosting.named_at_start("DEFENSELAB_PLUGINS")]
        white = plan_as_json(white_box_plan(plan, result))
        print(f"Not yet measured: the white box. Run {command('sweep', white, {}, *plugins)}")
    return 0
