"""The playground's view as a report."""

import shlex
from collections.abc import Mapping, Sequence

import pandas as pd

from core.cli.command_line import program_name
from core.compute.device import device_name
from core.data.images import to_png
from core.data.pictures import data_url
from core.pipeline.scene import VIEW_TITLES, Scene

from ..charts import Figure
from ..report import Report
from ..text import judged
from .closeups import noise_pictures
from .verdict import verdict


def scene_report(
    scene: Scene, figures: Mapping[str, tuple[str, str]], charts: Sequence[Figure]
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
        "Attack": scene.attack.spec,
        "Defense": "+".join(each.spec for each in scene.chain),
        "Seed": scene.seed,
        **({"Draw": scene.draw} if scene.is_random else {}),
        "Device": device_name(),
    }
    rows = [(name, *details) for name, details in figures.items()]
    return Report(
        f"{result.headline}: {'gallery image ' * bool(picture.gallery_file)}{picture.name}",
        [result.sentence, "This is one image, so it is an example and not a measure of accuracy."],
        settings,
        [scene.threat],
        _command(scene),
        {caption: data_url(to_png(image), "png") for caption, image in images.items()},
        charts=charts,
        tables={"Measurements": pd.DataFrame(rows, columns=["Measure", "Value", "Meaning"])},
    )


def _command(scene: Scene) -> str:
    picture, classifier = scene.picture, scene.classifier
    flags = {
        "data": "gallery" if picture.gallery_file else f"./{picture.name}",
        "model": classifier.unrestricted.name,
        "attack": scene.attack.spec,
        "defense": "+".join(each.spec for each in scene.chain),
        "threat": scene.threat,
        "seed": scene.seed,
        "tolerance": f"{round(scene.tolerance * 255)}/255",
        "train-data": picture.train_data,
        "draws": scene.draw + 1 if scene.is_random else None,
        "out": "rows.csv",
    }
    words = [
        word
        for key, value in flags.items()
        if value is not None
        for word in (f"--{key}", str(value))
    ]
    notes = [f"See the row of {picture.gallery_file}."] * bool(picture.gallery_file)
    if not picture.gallery_file and scene.label != scene.clean.view.prediction:
        notes.append(
            f"Give --data a folder whose labels.csv puts this image in class {scene.label}."
        )
    if classifier.restricted_to:
        notes.append(
            f"Give its whole set as --data, with --classes {len(classifier.restricted_to)}."
        )
    return "\n# ".join([f"{program_name()} evaluate {shlex.join(words)}", *notes])
