"""Look inside the defense and the classifier, on the playground's image and settings."""

import streamlit as st

from core.defenses.d3 import D3
from core.defenses.low_rank import LowRank
from pages.ui import router
from pages.ui.controls import LINKED
from pages.ui.inside import classifier, components, dictionary, pursuit
from pages.ui.playground.choices import choose_scene
from pages.ui.text import plain


def render() -> None:
    scene = choose_scene()
    first, views = scene.case.defense[0], {}
    if isinstance(first, D3):
        views = {
            "One patch": pursuit.one_patch,
            "Atoms": dictionary.atoms,
            "Their origin": dictionary.origin,
            "Their diversity": dictionary.diversity,
        }
    elif isinstance(first, LowRank):
        views = {
            "Building up": components.build_up,
            "Factors": components.factors,
            "What each rank keeps": components.ranks,
        }
    views |= {"Where it looks": classifier.attention_maps, "Decision regions": classifier.regions}
    tabs = st.tabs(list(views), key="look", on_change="rerun", **LINKED)
    for tab, view in zip(tabs, views.values(), strict=True):
        if tab.open:
            with tab:
                view(scene)
    if len(views) == 2:
        st.caption(
            plain(f"Choose D3, CP or Tucker in place of {first.title} to see inside it too.")
        )


if __name__ == "__main__":
    router.run()
