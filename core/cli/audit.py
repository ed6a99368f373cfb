"""`defenselab audit`."""

import argparse

from ..errors import printable
from ..evaluation.rows import Row, as_frame
from ..evaluation.summary import share_text
from ..settings.options import DEFAULT_MODEL
from ..studies.audit import plan_audit, report
from ..studies.checks import FAILED, ROLE_TITLES
from .runs import plan_options, run_study
from .terminal import progress_bar


def run(options: argparse.Namespace) -> int:
    values = {"model": DEFAULT_MODEL} | plan_options(options)
    with progress_bar() as progress:
        study = plan_audit(
            options.defense, options.attack, options.size, progress=progress, **values
        )
    run_study(options, study, rows := list[Row]())
    audit = report(as_frame(rows), study.options["roles"])
    assert audit
    count, score = len(audit.per_image), audit.rows["score"][0]
    model = printable(audit.rows["model"][0])
    print(f"{options.defense} on {model}: {score} on {count} images (95% interval)\n")
    for role, attack in audit.accuracies["attack"].fillna("").items():
        share = share_text(audit.per_image[role].sum(), count)
        print(f"  {ROLE_TITLES[str(role)]:<25}{share:<16}{attack}")
    print()
    for number, check in enumerate(audit.checks, start=1):
        print(
            f"{number}. {check.status.upper()}: {check.title}. {check.sentence}\n   "
            f"{check.evidence}"
        )
    print(f"\nWorst case: {audit.worst_case:.1%}. A stronger attack can only lower it.")
    if options.fail_under is None:
        return 0
    if 100 * audit.worst_case < options.fail_under - 1e-9:
        print(f"That is under {options.fail_under:g}%.")
        return 1
    if options.fail_under and any(check.status == FAILED for check in audit.checks):
        print(f"A check failed, so this does not show that it reaches {options.fail_under:g}%.")
        return 1
    return 0
