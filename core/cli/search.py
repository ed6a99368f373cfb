"""`defenselab search`."""

import argparse

from ..defenses import plugin_references
from ..studies.search import plan_search
from ..studies.search_findings import search_findings, white_box_plan
from .command_line import study_command
from .runs import plan_options, run_study


def run(options: argparse.Namespace) -> int:
    study = plan_search(
        options.attack,
        options.defense,
        options.threat,
        options.give_up / 100,
        options.minutes * 60,
        **plan_options(options),
    )
    result = run_study(options, study)[1]
    print(*search_findings(result, study.options["give_up"]), sep="\n")
    if study.plan.threats != ("white",) and result["winner"] != "none":
        white = white_box_plan(study.plan, result)
        command = study_command(
            "sweep", white.as_json(), {}, plugin=plugin_references(white.defenses)
        )
        print(f"Not yet measured: the white box. Run {command}")
    return 0
