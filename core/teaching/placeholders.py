"""What a lesson's `$placeholders` stand for: facts about the scenes that were just computed."""

from collections.abc import Sequence

from ..data.pixels import l2_norms
from ..evaluation.formatting import attack_title
from ..evaluation.summary import share_text
from ..pipeline.outcome import VIEW_TITLES
from ..pipeline.scene import Scene

FACTS = {"truth", "attack", "count", "levels", "survived", "error"} | {
    view + ending for view in VIEW_TITLES for ending in ("", "_confidence", "_right", "_accuracy")
}


def facts(scenes: Sequence[Scene]) -> dict[str, str]:
    """Classes and confidences are the first photo's. Counts and means are over all."""
    first, count = scenes[0], len(scenes)
    classes = first.classifier.classes
    clean, attacked, before, after = (first.view(name).image for name in VIEW_TITLES)
    noise, surviving = attacked - clean, after - before
    along = float((noise * surviving).sum() / l2_norms(noise[None]).square().clamp_min(1e-12))
    found = {
        "truth": classes.name(first.label),
        "attack": attack_title(first.case.attack),
        "count": str(count),
        "levels": f"{float(noise.abs().max()) * 255:.0f}",
        "survived": f"{max(0.0, along):.0%}",
        "error": f"{sum(scene.figures.reconstruction_error for scene in scenes) / count:.0%}",
    }
    for name in VIEW_TITLES:
        view, right = first.view(name), sum(scene.is_right(name) for scene in scenes)
        found |= {
            name: first.class_name(name),
            f"{name}_confidence": f"{float(view.probabilities.max()):.0%}",
            f"{name}_right": str(right),
            f"{name}_accuracy": share_text(right, count),
        }
    return found
