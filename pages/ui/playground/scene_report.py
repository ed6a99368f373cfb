"""The playground's view as a report."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import pandas as pd

from core.cli.command_line import study_command
from core.compute.device import device_name
from core.data.images import to_png
from core.data.pictures import data_url
from core.defenses import full_spec, plugin_references
from core.evaluation.plan import Plan
from core.models.classifier import Classifier
from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene

from ..charts import Figure
from ..report import Report
from ..text import judged
from .closeups import noise_pictures
from .verdict import verdict


def scene_report(
    scene: Scene, figures: Mapping[str, tuple[str, str]], charts: Sequence[Figure], portable: bool
) -> Report:
    """The scene must have been computed already."""
    result, classes, picture = verdict(scene), scene.classifier.classes, scene.picture
    images = {}
    for name, title in VIEW_TITLES.items():
        view, right = scene.view(name), judged(scene.is_right(name))
        answer = f"{classes.name(view.prediction)}, {float(view.probabilities.max()):.0%} ({right})"
        images[f"{title}: {answer}"] = view.image
    images |= {f"{name}. {note}": image for name, note, image in noise_pictures(scene)}
    settings = {
        "Image": picture.gallery_file or picture.name,
        "True class": classes.title(scene.label),
        "Classifier": scene.classifier.name,
        "Attack": scene.case.attack.spec,
        "Defense": full_spec(scene.case.defense),
        "Seed": scene.setup.seed,
        **({"Draw": scene.setup.first_draw} if scene.case.is_random else {}),
        "Device": device_name(),
    }
    rows = [(name, *details) for name, details in figures.items()]
    return Report(
        f"{result.headline}: {'gallery image ' if picture.gallery_file else ''}{picture.name}",
        [result.sentence, "This is one image, so it is an example and not a measure of accuracy."],
        settings,
        [scene.case.threat],
        _command(scene, portable),
        {caption: data_url(to_png(image), "png") for caption, image in images.items()},
        charts=charts,
        tables={"Measurements": pd.DataFrame(rows, columns=["Measure", "Value", "Meaning"])},
    )


def _command(scene: Scene, portable: bool) -> str:
    setup, case, picture = scene.setup, scene.case, scene.picture
    options = setup.setup_options()
    options |= {
        key: each.unrestricted.name for key, each in options.items() if isinstance(each, Classifier)
    }
    defense = full_spec(case.defense)
    plan = Plan(
        attacks=case.attack.spec, defenses=defense, threats=case.threat, **options
    ).as_json()
    if picture.gallery_file:
        notes = [f"See the row of {picture.gallery_file}."]
    else:
        plan["data"], notes = (
            f"./{PurePath(picture.name).name}",
            ["Run it in the folder that holds the image."],
        )
    if not picture.gallery_file and not scene.is_right("clean"):
        notes.append(
            f"Give --data a folder whose labels.csv puts this image in class {scene.label}."
        )
    command = study_command(
        "sweep", plan, {}, portable, plugin=plugin_references([defense]), out="rows.csv"
    )
    return "\n# ".join([command, *notes])
