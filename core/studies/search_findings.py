"""A search's result in words."""

from copy import replace

from ..attacks import parse_attack
from ..attacks.threats import THREAT_TITLES
from ..evaluation.formatting import attack_title
from ..evaluation.plan import Plan
from ..evaluation.summary import share_text
from ..storage.runs import Json
from .search import ENOUGH_IMAGES


def search_findings(result: Json, give_up: float) -> list[str]:
    winner, undefended = result["held_out"][0], result["held_out"][-1]
    count, attack = winner["images"], attack_title(parse_attack(winner["attack_settings"]))

    def figures(case: Json) -> str:
        clean, attacked = (
            share_text(case[key] * count, count) for key in ("clean_accuracy", "accuracy")
        )
        return f"{clean} clean and {attacked} attacked"

    tried = (
        f"of {len(result['trials']) - 1} settings tried on up to "
        f"{len(result['searched_images'])} images"
    )
    best = (
        f"Best {tried}: {result['winner']}."
        if winner is not undefended
        else f"None {tried} beat no defense within the allowed loss."
    )
    findings = [
        best,
        f"With {result['model']} on {count} images that the search did not see, under {attack}, "
        f"{THREAT_TITLES[winner['threat']].lower()}, its {winner['score']} is {figures(winner)} "
        f"(95% intervals). With no defense it is {figures(undefended)}.",
    ]
    if undefended["clean_accuracy"] - winner["clean_accuracy"] > give_up + 1e-9:
        findings.append(
            f"On these images it gives up more than the {100 * give_up:g} points allowed."
        )
    if result["too_few"]:
        findings.append(
            f"These images are too few to tell settings apart: that takes {2 * ENOUGH_IMAGES}. "
            "Use a larger set, such as Imagenette, or allow more time."
        )
    return findings


def white_box_plan(plan: Plan, result: Json) -> Plan:
    """The winner against an attacker who knows it, on the images that it was reported on."""
    return replace(
        plan,
        attacks=("none", *plan.attacks),
        defenses=("none", result["winner"]),
        threats=(*plan.threats, "white"),
        limit=len(result["held_out_images"]),
        held_out=True,
    )
