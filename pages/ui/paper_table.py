"""A published table with measured figures beside its own."""

from collections.abc import Mapping, Sequence
from html import escape

import streamlit as st

from core.attacks import parse_attack
from core.attacks.threats import THREAT_TITLES
from core.evaluation.readable import attack_title
from core.papers.measured import Measurement, figure_text, measured_text
from core.papers.published import Cell, Table

from .text import plain


def comparison(
    table: Table, shipped: Sequence[Measurement], own: Sequence[Measurement], as_ratio: bool
) -> str:
    """HTML, with a line for each source of figures in each row."""
    sources = {"Recorded": shipped} | ({"Yours": own} if own else {})
    bodies = []
    for title, cells in table.rows.items():
        lines = {"Published": "".join(_published(table, cell, as_ratio) for cell in cells)}
        if cells[0].defense:
            lines |= {
                source: "".join(_measured(cell, found, as_ratio) for cell in cells)
                for source, found in sources.items()
                if source == "Recorded" or any(each.row == title for each in found)
            }
        heading = (
            f'<th scope="rowgroup" rowspan="{len(lines)}">{_row_heading(title, cells[0])}</th>'
        )
        rows = [
            f'<tr class="{source.lower()}">{heading * (source == "Published")}'
            f'<td class="source">{source}</td>{line}</tr>'
            for source, line in lines.items()
        ]
        bodies.append(f"<tbody>{''.join(rows)}</tbody>")
    head = "".join(map(_column_heading, next(iter(table.rows.values()))))
    return (
        '<div class="scrolls"><table class="paper">'
        f"<thead><tr><th>Method</th><th>Source</th>{head}</tr></thead>"
        f"{''.join(bodies)}</table></div>"
    )


def _row_heading(title: str, cell: Cell) -> str:
    if not cell.defense:
        return f"{escape(title)}<small>A method that DefenseLab does not run</small>"
    notes = [THREAT_TITLES[cell.threat]] * (cell.measure != "seconds")
    notes += ["fine-tuned"] * cell.finetune + [f"{cell.classes} classes"] * bool(cell.classes)
    return f"{escape(title)}<small>{', '.join(notes)}</small>"


def _column_heading(cell: Cell) -> str:
    budget = attack_title(parse_attack(cell.attack)).partition("(")[2].removesuffix(")")
    return f'<th scope="col">{escape(cell.column)}<small>{escape(budget)}</small></th>'


def _published(table: Table, cell: Cell, as_ratio: bool) -> str:
    text = (
        figure_text(table.published_ratio(cell), "defense_ratio")
        if as_ratio
        else figure_text(cell.published, cell.measure)
    )
    return f"<td>{text}{'<small>uncertain</small>' * cell.uncertain}</td>"


def _measured(cell: Cell, found: Sequence[Measurement], as_ratio: bool) -> str:
    for each in found:
        if (each.row, each.column) == (cell.row, cell.column):
            figure, details = measured_text(cell, each, as_ratio)
            return f"<td><b>{figure}</b><small>{details.replace(', ', '<br>')}</small></td>"
    return "<td><small>not run</small></td>"


def provenance(title: str, found: Sequence[Measurement], about_data: Mapping[str, str]) -> None:
    if not found:
        return
    st.subheader(title, anchor=False)
    setups = dict.fromkeys(f"{each.model} on {each.data} ({each.device})" for each in found)
    st.markdown(plain(f"With 95% intervals. Measured with {'; '.join(setups)}."))
    for name in dict.fromkeys(each.data for each in found if each.data in about_data):
        st.markdown(plain(f"{name}: {about_data[name]}"))
    st.code("\n".join(dict.fromkeys(each.command for each in found)), "bash", wrap_lines=True)
