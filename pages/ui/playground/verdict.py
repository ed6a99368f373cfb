"""One sentence on what happened to an image."""

from dataclasses import dataclass

from core.attacks.threats import THREATS
from core.evaluation.formatting import attack_title
from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentence: str
    attacker_won: bool = False


def verdict(scene: Scene) -> Verdict:
    def named(index: int) -> str:
        return f"“{scene.classifier.classes.name(index)}”"

    label, truth = scene.label, named(scene.label)
    clean, fooled, before, after = (scene.view(name).prediction for name in VIEW_TITLES)
    attack, target = attack_title(scene.case.attack), getattr(scene.case.attack, "target", None)
    defense = " + ".join(settings.title.split(" (")[0] for settings in scene.case.defense)
    if scene.case.is_random:
        defense += " (on this draw)"
    is_defended = scene.case.is_defended
    attacker = (
        f"; the attacker {THREATS[scene.case.threat]}." if scene.case.attack.uses_victim else "."
    )
    spoiled = f"{defense} itself turns the clean {truth} into {named(before)}"
    also_spoiled = f", though {spoiled}" if before != label else ""

    if clean != label:
        mistake = named(clean)
        return Verdict(
            "Already wrong", f"The classifier takes this {truth} for {mistake} unattacked."
        )
    if scene.case.attack.name == "none":
        if before != label:
            return Verdict("The defense harms", f"With no attack, {spoiled}.")
        through = f" through {defense}" if is_defended else ""
        return Verdict("No attack", f"The classifier sees {truth}{through}.")
    if scene.case.is_adaptive and label not in (before, after):
        return Verdict(
            "The defense harms", f"{spoiled}, so {attack} had nothing left to do{attacker}"
        )
    if scene.case.is_adaptive:
        if after == label:
            return Verdict(
                "Attack failed", f"{attack} did not get past {defense}{also_spoiled}{attacker}"
            )
        outcome = f"{attack} got past {defense}, turning {truth} into {named(after)}"
        if target not in (None, after):
            outcome += f" but not into its target {named(target)}"
        return Verdict("Defense broken", f"{outcome}{attacker}", attacker_won=True)

    if fooled == label:
        later = f", but after {defense} it is taken for {named(after)}" if after != label else ""
        return Verdict("Attack failed", f"{attack} left the answer at {truth}{later}{attacker}")
    outcome = f"{attack} turned {truth} into {named(fooled)}"
    if target not in (None, fooled):
        outcome += f" but failed to reach its target {named(target)}"
    if not is_defended:
        headline = "Fooled" if target in (None, fooled) else "Target missed"
        return Verdict(headline, f"{outcome}{attacker}", attacker_won=True)
    if after == label:
        return Verdict(
            "Recovered", f"{outcome}, and {defense} brought it back{also_spoiled}{attacker}"
        )
    still = f"{outcome}, and after {defense} it is taken for {named(after)}"
    return Verdict("Not recovered", f"{still}{also_spoiled}{attacker}", attacker_won=True)
