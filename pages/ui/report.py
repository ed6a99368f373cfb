"""A view as one HTML file that opens offline and prints cleanly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from string.templatelib import Template

import pandas as pd
import streamlit as st
lazy from plotly.io import to_html
lazy from plotly.offline import get_plotlyjs

from core import __version__
from core.attacks.threats import THREAT_TITLES, THREATS
from core.compute.cpu import release_cores
from core.storage.folders import ASSETS

from .charts import Figure
from .text import html

_CHART_WIDTH = 680  # Fits A4 and Letter.


@dataclass(frozen=True)
class Report:
    """Everything is plain text, but for the pictures' data URLs, which are keyed by caption."""

    title: str
    findings: Sequence[str]
    settings: Mapping[str, object]
    threats: Sequence[str]
    command: str
    pictures: Mapping[str, str]
    pictures_title: str = "Pictures"
    charts: Sequence[Figure] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def html(self) -> str:

        threats = [f"{THREAT_TITLES[each]}: the attacker {THREATS[each]}." for each in self.threats]
        if "white" not in self.threats:
            threats.append("An attacker who knows the defense was not measured.")
        threats.append("An attack gives only an upper bound on accuracy.")
        settings = [t"<dt>{name}</dt><dd>{value}</dd>" for name, value in self.settings.items()]
        pictures = [
            t'<figure><img src="{url}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
            for caption, url in self.pictures.items()
        ]
        tables = {
            name: Template(table.to_html(index=False, border=0))
            for name, table in self.tables.items()
        }
        sections = {
            self.pictures_title: pictures and t'<div class="pictures">{pictures}</div>',
            "Threat model": t"<p>{' '.join(threats)}</p>",
            "Charts": [_chart(chart) for chart in self.charts],
            **tables,
            "Settings": t"<dl>{settings}</dl>",
            "To repeat it": t"<pre>{self.command}</pre>",
        }
        body = [t"<h2>{name}</h2>{part}" for name, part in sections.items() if part]
        findings = [t"<p>{text}</p>" for text in self.findings]
        style = Template((ASSETS / "report.css").read_text())
        script = Template(f"<script>{get_plotlyjs()}</script>") if self.charts else None
        return html(
            t'<!doctype html><html lang="en"><meta charset="utf-8">'
            t'<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
            t"<title>{self.title}</title><style>{style}</style>{script}"
            t"<h1>{self.title}</h1>{findings}{body}"
            t"<footer>Made with DefenseLab {__version__} on {date.today()}.</footer></html>"
        )


def _chart(chart: Figure) -> Template:
    sized = chart | {"layout": chart["layout"] | {"width": _CHART_WIDTH}}
    drawn = to_html(
        sized, {"displayModeBar": False}, include_plotlyjs=False, full_html=False, validate=False
    )
    title = chart["layout"]["title"]["text"]
    return t'<div class="chart" role="figure" aria-label="{title}">{Template(drawn)}</div>'


def report_button(make: Callable[[], Report], name: str) -> None:
    """`make` runs on a click, outside the page's run, so it must not call Streamlit."""

    def content() -> str:
        try:
            return make().html()
        finally:
            release_cores()

    st.download_button(
        "Report as HTML",
        content,
        f"{name}.html",
        "text/html",
        help="One file with the pictures, charts and settings. It opens offline, and prints.",
        on_click="ignore",
        icon=":material/description:",
    )
