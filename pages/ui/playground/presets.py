"""The papers' settings, one click away."""

import streamlit as st

from core.attacks import parse_attack
from core.defenses import Chain, chain_spec, parse_defense
from core.models.classifier import Classifier

from ..control_updates import attack_change, defense_change, request_change
from ..text import plain

_DEFENSES = {
    "D3, most defensive: κ 4, η 10,000": "d3:sparsity=4,atoms=10000,patch=16",
    "D3, balanced: κ 5, η 10,000": "d3:sparsity=5,atoms=10000,patch=16",
    "D3, most accurate: κ 5, η 40,000": "d3:sparsity=5,atoms=40000,patch=16",
    "D3, randomised for the white box": "d3:sparsity=4,atoms=10000,patch=16,randomized=true",
    "CP at 40% rank": "cp",
    "CP, then the autoencoder": "cp+autoencoder",
    "Tucker at 40% rank": "tucker",
}
_ATTACKS = {
    "D3 paper's attack: DeepFool at relative 0.06": "deepfool:relative=0.06",
    "D3 paper's attack: FGSM at relative 0.06": "fgsm:relative=0.06",
    "Tensor paper's attack: minimal DeepFool": "deepfool:norm=linf",
    "Tensor paper's attack: minimal FGSM": "fgsm:minimal=true",
}


def preset_menu(classifier: Classifier) -> None:
    shape = classifier.framing.shape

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


def tuned_defense_button(classifier: Classifier, chain: Chain) -> None:
    """Offer the defense that the classifier was fine-tuned on, if it is not the one in use."""
    if classifier.history.defense and (tuned := parse_defense(classifier.history.defense)) != chain:
        st.button(
            "Use the defense it was tuned on",
            help=plain(chain_spec(tuned, classifier.framing.shape)),
            on_click=request_change,
            args=(defense_change(tuned),),
            width="stretch",
        )
