"""An audit's findings on the page."""

from typing import Any

import pandas as pd
import streamlit as st

from core.attacks import parse_attack
from core.evaluation.formatting import attack_title
from core.evaluation.summary import share_text
from core.studies.audit import BUDGET_FACTORS, HEADLINES, Audit
from core.studies.checks import FAILED, INCONCLUSIVE, PASSED, ROLE_TITLES, WITHIN_BUDGET

from . import palette
from .charts import Figure, Trace, error_bars, figure, line, show_figure
from .text import banner, mark, markdown

_MARKS = {PASSED: "✓ Passed", FAILED: "✗ Failed", INCONCLUSIVE: "? Inconclusive"}


def audit_report(audit: Audit, finished: bool) -> None:
    banner(*headline(audit, finished), palette.ADAPTIVE)
    side_by_side, by_budget = st.columns(2)
    with side_by_side:
        show_figure(threat_bars(audit), "accuracy by threat")
    with by_budget:
        show_figure(budget_curve(audit), "accuracy by budget")

    st.markdown(
        "**Is the attack strong enough to believe?** A failed check means that it is "
        "not, so the figures above are too high."
    )
    for pair in zip(audit.checks[::2], audit.checks[1::2], strict=True):
        for column, check in zip(st.columns(2, border=True), pair, strict=True):
            title = t"**{_MARKS[check.status]}: {check.title}**"
            column.markdown(
                markdown(t"{title}  \n{check.sentence}  \n:small[:gray[{check.evidence}]]")
            )
    st.markdown("**The worst case per image**, over every attack within the budget")
    st.dataframe(per_image(audit), height=min(420, 38 + 35 * len(audit.per_image)))


def _attack(audit: Audit) -> str:
    return attack_title(parse_attack(str(audit.accuracies["attack"]["white"])))


def headline(audit: Audit, finished: bool) -> tuple[str, str]:
    count, score = len(audit.per_image), audit.rows["score"].iloc[0]
    clean, worst = (
        share_text(audit.per_image[role].sum(), count) for role in ("clean", "worst_case")
    )
    defense, model = audit.rows[["defense", "model"]].iloc[0]
    failed = sum(check.status == FAILED for check in audit.checks)
    caveat = (
        f"{failed} of the checks failed, so the true figure is likely lower."
        if failed
        else "A stronger attack can only lower this."
    )
    return (
        f"Worst case{'' if finished else ' so far'}: {worst}",
        f"That is the {score} of {model} behind {defense} on {count} images when each meets its "
        f"worst attack within the budget of {_attack(audit)}, white box; clean, it is {clean}. "
        f"{caveat}",
    )


def _chart(
    audit: Audit, title: str, attack: str, trace: Trace, x_title: str, **x_axis: Any
) -> Figure:
    score = audit.rows["score"].iloc[0].capitalize()
    defense, model = audit.rows[["defense", "model"]].iloc[0]
    subtitle = (
        f"{attack} against {defense}\n{model} on {len(audit.per_image)} images, 95% intervals"
    )
    return figure(f"{score} {title}", [trace], x_title, score, subtitle=subtitle, **x_axis)


def threat_bars(audit: Audit) -> Figure:
    titles = {role: title for role, title in HEADLINES.items() if role in audit.per_image} | {
        "worst_case": "Worst case"
    }
    shown = audit.accuracies.loc[list(titles)]
    colours = [
        palette.condition_colour(*case)
        for case in shown[["attack", "threat"]].fillna("white").to_numpy()
    ]
    trace = {
        "type": "bar",
        "x": [
            f"{title}<br>{share:.0%}"
            for title, share in zip(titles.values(), shown["accuracy"], strict=True)
        ],
        "y": list(shown["accuracy"]),
        "marker": {"color": colours},
        "error_y": error_bars(shown["accuracy"], shown["low"], shown["high"], palette.NEUTRAL)
        | {"thickness": 1.5},
    }
    return _chart(audit, "by what the attacker knows", _attack(audit), trace, "")


def budget_curve(audit: Audit) -> Figure:
    shown = audit.accuracies.loc[
        [role for role in ("clean", *BUDGET_FACTORS, "unbounded") if role in audit.per_image]
    ]
    budgets = ["0"]
    for spec in shown["attack"][1:-1]:
        attack = parse_attack(spec)
        assert attack.budget
        declared = attack.parameters()[attack.budget[0]]
        budgets.append(declared.format(attack.budget[1]))
    bars = error_bars(shown["accuracy"], shown["low"], shown["high"], palette.ADAPTIVE)
    trace = line("", [*budgets, "no bound"], shown["accuracy"], palette.ADAPTIVE, error_y=bars)
    return _chart(
        audit, "against budget, white box", attack.title, trace, declared.title, type="category"
    )


def per_image(audit: Audit) -> pd.DataFrame:
    def cell(share: float) -> str:
        return mark(share == 1) if share in (0, 1) else f"{share:.0%}"

    wanted = dict.fromkeys(("worst_case", *HEADLINES, *WITHIN_BUDGET))
    roles = [role for role in wanted if role in audit.per_image]
    return audit.per_image[roles].map(cell).rename(columns=ROLE_TITLES)
