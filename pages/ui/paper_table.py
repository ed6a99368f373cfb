"""A published table with measured figures beside its own."""

from collections.abc import Mapping, Sequence
from string.templatelib import Template

import streamlit as st

from core.attacks import parse_attack
from core.attacks.threats import THREAT_TITLES
from core.evaluation.formatting import attack_title
from core.papers.measured import Measurement, figure_text, measured_text
from core.papers.published import Cell, Table

from .text import plain


def comparison(
    table: Table, shipped: Sequence[Measurement], own: Sequence[Measurement], as_ratio: bool
) -> Template:
    """HTML, with a line for each source of figures in each row."""
    bodies = []
    for title, cells in table.rows.items():
        lines = {"Published": [_published(table, cell, as_ratio) for cell in cells]}
        if cells[0].defense:
            lines["Recorded"] = [_measured(cell, shipped, as_ratio) for cell in cells]
        if any(each.row == title for each in own):
            lines["Yours"] = [_measured(cell, own, as_ratio) for cell in cells]
        heading = t'<th scope="rowgroup" rowspan="{len(lines)}">{_row_heading(cells[0])}</th>'
        rows = [
            t'<tr class="{source.lower()}">{heading if source == "Published" else None}'
            t'<td class="source">{source}</td>{line}</tr>'
            for source, line in lines.items()
        ]
        bodies.append(t"<tbody>{rows}</tbody>")
    head = [_column_heading(cell) for cell in next(iter(table.rows.values()))]
    return (
        t'<div class="scrolls"><table class="paper">'
        t"<thead><tr><th>Method</th><th>Source</th>{head}</tr></thead>{bodies}</table></div>"
    )


def _row_heading(cell: Cell) -> Template:
    if not cell.defense:
        return t"{cell.row}<small>A method that DefenseLab does not run</small>"
    notes = [] if cell.measure == "seconds" else [THREAT_TITLES[cell.threat]]
    if cell.finetune:
        notes.append("fine-tuned")
    if cell.classes:
        notes.append(f"{cell.classes} classes")
    return t"{cell.row}<small>{', '.join(notes)}</small>"


def _column_heading(cell: Cell) -> Template:
    budget = attack_title(parse_attack(cell.attack)).partition("(")[2].removesuffix(")")
    return t'<th scope="col">{cell.column}<small>{budget}</small></th>'


def _published(table: Table, cell: Cell, as_ratio: bool) -> Template:
    text = (
        figure_text(table.published_ratio(cell), "defense_ratio")
        if as_ratio
        else figure_text(cell.published, cell.measure)
    )
    return t"<td>{text}{t'<small>uncertain</small>' if cell.uncertain else None}</td>"


def _measured(cell: Cell, found: Sequence[Measurement], as_ratio: bool) -> Template:
    for each in found:
        if (each.row, each.column) == (cell.row, cell.column):
            figure, interval = measured_text(cell, each, as_ratio)
            return t"<td><b>{figure}</b><small>{interval}<br>{each.images} images</small></td>"
    return t"<td><small>not run</small></td>"


def provenance(title: str, found: Sequence[Measurement], about_data: Mapping[str, str]) -> None:
    if not found:
        return
    st.subheader(title, anchor=False)
    setups = dict.fromkeys(f"{each.model} on {each.data} ({each.device})" for each in found)
    st.markdown(plain(f"With 95% intervals. Measured with {'; '.join(setups)}."))
    for name in dict.fromkeys(each.data for each in found if each.data in about_data):
        st.markdown(plain(f"{name}: {about_data[name]}"))
    st.code("\n".join(dict.fromkeys(each.command for each in found)), "bash", wrap_lines=True)
