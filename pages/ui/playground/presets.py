"""The papers' settings, one click away."""

import streamlit as st

from core.attacks import parse_attack
from core.defenses import parse_defense
from core.pixels import Shape

from ..changes import attack_change, defense_change, request_change

_DEFENSES = {
    "D3, most defensive: κ 4, η 10,000": "d3:sparsity=4,atoms=10000,patch=16",
    "D3, balanced: κ 5, η 10,000": "d3:sparsity=5,atoms=10000,patch=16",
    "D3, most accurate: κ 5, η 40,000": "d3:sparsity=5,atoms=40000,patch=16",
    "D3, randomised for the white box": "d3:sparsity=4,atoms=10000,patch=16,randomized=true",
    "CP at 40% rank": "cp",
    "Tucker at 40% rank": "tucker",
}
_ATTACKS = {
    "D3 paper's attack: DeepFool at relative 0.06": "deepfool:relative=0.06",
    "D3 paper's attack: FGSM at relative 0.06": "fgsm:relative=0.06",
    "Tensor paper's attack: minimal DeepFool": "deepfool:norm=linf",
    "Tensor paper's attack: minimal FGSM": "fgsm:minimal=true",
}


def preset_menu(shape: Shape) -> None:
    def apply() -> None:
        chosen = st.session_state["preset"]
        if chosen in _DEFENSES:
            request_change(defense_change(parse_defense(_DEFENSES[chosen], shape)))
        else:
            request_change(attack_change(parse_attack(_ATTACKS[chosen], shape)))

    st.menu_button(
        "The papers' settings",
        [*_DEFENSES, *_ATTACKS],
        key="preset",
        on_click=apply,
        icon=":material/article:",
        width="stretch",
    )
