"""A view as one HTML file that opens offline and prints cleanly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from html import escape

import pandas as pd
import streamlit as st

from core import __version__
from core.attacks.threats import THREAT_TITLES, THREATS
from core.cpu import release_cores
from core.storage.folders import ASSETS

from .charts import Figure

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
        from plotly.offline import get_plotlyjs

        threats = [f"{THREAT_TITLES[each]}: the attacker {THREATS[each]}." for each in self.threats]
        if "white" not in self.threats:
            threats.append("An attacker who knows the defense was not measured.")
        threats.append("An attack gives only an upper bound on accuracy.")
        settings = "".join(
            f"<dt>{escape(name)}</dt><dd>{escape(str(value)).replace(',', ',<wbr>')}</dd>"
            for name, value in self.settings.items()
        )
        pictures = "".join(
            f'<figure><img src="{url}" alt="{escape(caption)}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
            for caption, url in self.pictures.items()
        )
        sections = {
            self.pictures_title: pictures and f'<div class="pictures">{pictures}</div>',
            "Threat model": _paragraphs([" ".join(threats)]),
            "Charts": "".join(map(_chart, self.charts)),
            **{name: table.to_html(index=False, border=0) for name, table in self.tables.items()},
            "Settings": f"<dl>{settings}</dl>",
            "To repeat it": f"<pre>{escape(self.command)}</pre>",
        }
        body = "".join(f"<h2>{escape(name)}</h2>{part}" for name, part in sections.items() if part)
        script = f"<script>{get_plotlyjs()}</script>" if self.charts else ""
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
            f"<title>{escape(self.title)}</title>"
            f"<style>{(ASSETS / 'report.css').read_text('utf-8')}</style>{script}"
            f"<h1>{escape(self.title)}</h1>{_paragraphs(self.findings)}{body}"
            f"<footer>Made with DefenseLab {__version__} on {date.today()}.</footer></html>"
        )


def _paragraphs(texts: Sequence[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def _chart(chart: Figure) -> str:
    from plotly.io import to_html

    sized = chart | {"layout": chart["layout"] | {"width": _CHART_WIDTH}}
    drawn = to_html(
        sized, {"displayModeBar": False}, include_plotlyjs=False, full_html=False, validate=False
    )
    title = escape(chart["layout"]["title"]["text"])
    return f'<div class="chart" role="figure" aria-label="{title}">{drawn}</div>'


def report_button(make: Callable[[], Report], name: str) -> None:
    """`make` runs on a click, outside the page's run, so it must not call Streamlit."""

    def html() -> str:
        try:
            return make().html()
        finally:
            release_cores()

    st.download_button(
        "Report as HTML",
        html,
        f"{name}.html",
        "text/html",
        help="One file with the pictures, charts and settings. It opens offline, and prints.",
        on_click="ignore",
        icon=":material/description:",
    )
