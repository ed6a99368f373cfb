"""An audit: which attacks are run against one defense, and the report made from their rows."""

from copy import replace
from dataclasses import dataclass
from typing import Any

lazy import pandas as pd

from ..attacks import parse_attack
from ..attacks.base import AttackSettings
from ..attacks.gradient import BIM, FGSM, PGD
from ..attacks.noise import Noise
from ..attacks.square import Square
from ..attacks.threats import FIXED_DRAW
from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..data.pixels import Shape, is_photo_sized
from ..defenses import parse_defense
from ..errors import InputError
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan, check_options
from ..evaluation.rows import CASE, as_frame
from ..evaluation.summary import wilson
from ..models.loading import as_classifier, default_surrogate
from ..settings.options import DEFAULT_MODEL, Data, Model
from ..storage.runs import Json
from .checks import Check, Scores, run_checks, worst_case
from .study import Study


@dataclass(frozen=True)
class Size:
    images: int
    images_if_random: int  # EOT and repeated draws make a random defense several times dearer.
    queries: int
    draws: int
    eot: int


SIZES = {
    "quick": Size(images=8, images_if_random=4, queries=30, draws=4, eot=2),
    "thorough": Size(images=100, images_if_random=48, queries=1000, draws=10, eot=4),
}
BUDGET_FACTORS = {"quarter": 0.25, "half": 0.5, "white": 1, "double": 2}
HEADLINES = {"clean": "Clean", "black": "Black box", "grey": "Grey box", "white": "White box"}


def plan_audit(
    defense: str, attack: str, size: str, model: Model, progress: Progress, **options: Any
) -> Study:
    """An audit, whose options name the case that plays each role in the checks."""
    if size not in SIZES:
        raise InputError(f"size must be {' or '.join(SIZES)}, not '{size}'.")
    chosen, is_random = SIZES[size], any(each.is_random for each in parse_defense(defense))
    classifier = as_classifier(model, progress)
    shape = classifier.framing.shape
    roles = _roles(parse_attack(attack, shape), chosen.queries, shape)
    if not is_random:
        del roles["fixed"]
    if not (options.get("surrogate") or default_surrogate(classifier)):
        del roles["black"]
    images = (chosen.images_if_random if is_random else chosen.images) * (
        1 if is_photo_sized(shape) else 8
    )
    defaults: dict[str, Any] = {"limit": images, "draws": chosen.draws, "eot": chosen.eot}
    given = {key: value for key, value in options.items() if value is not None}
    plan = Plan(
        model=model, attacks=(attack,), defenses=(defense,), threats=("white",), **defaults | given
    )
    if plan.draws < 2:
        raise InputError("An audit needs at least 2 draws.")
    return Study("audit", plan, {"size": size, "roles": roles})


def _roles(main: AttackSettings, queries: int, shape: Shape) -> dict[str, list[str]]:
    if not isinstance(main, PGD | BIM) or main.target is not None or not (main.budget or [0, 0])[1]:
        raise InputError("An audit's attack is pgd or bim, with a budget and no target.")
    assert main.budget
    key, size = main.budget
    budget = {key: size}
    attacks: dict[str, AttackSettings] = {
        "noise": Noise.create(shape, **budget),
        "one_step": FGSM.create(shape, **budget),
        "more_steps": replace(main, steps=min(10_000, 2 * main.steps)),
        "gradient_free": Square.create(shape, queries=queries, **budget),
        # Not PGD: with no bound its random start alone destroys the image, whatever the gradient.
        "unbounded": BIM.create(shape, linf=1.0, steps=max(10, main.steps)),
    }
    for role, factor in BUDGET_FACTORS.items():
        scaled = min(size * factor, main.parameters()[key].high)
        if key == "linf" and factor != 1:
            scaled = max(1, round(scaled * 255)) / 255
        if factor == 1 or (scaled - size) * (factor - 1) > 0:
            attacks[role] = replace(main, **{key: scaled})
    spec = main.short_spec(shape)
    roles = {"clean": ["none", "white"], "black": [spec, "black"], "grey": [spec, "grey"]}
    roles |= {
        "white": [spec, "white"],
        "white_once": [spec, "white_once"],
    }
    roles |= {role: [each.short_spec(shape), "white"] for role, each in attacks.items()}
    return roles | {"fixed": [spec, FIXED_DRAW]}


@dataclass(frozen=True)
class Audit:
    """What an audit found, on the images that every attack has been through.

    `accuracies` has a row for each role and for `worst_case`. `per_image` has a column for each.
    """

    accuracies: pd.DataFrame
    per_image: pd.DataFrame
    checks: list[Check]
    rows: pd.DataFrame

    @property
    def worst_case(self) -> float:
        """Accuracy when each image meets its worst attack: an upper bound on the true figure."""
        return float(self.accuracies["accuracy"]["worst_case"])


def report(rows: pd.DataFrame, roles: Json) -> Audit | None:
    """None until one image has been through every attack."""
    by_case = {key: group.set_index("image") for key, group in rows.groupby([CASE[0], CASE[2]])}
    if any(tuple(case) not in by_case for case in roles.values()):
        return None
    found = {role: by_case[tuple(case)] for role, case in roles.items()}
    outcomes = pd.DataFrame({role: group["outcomes"] for role, group in found.items()}).dropna()
    per_image = pd.DataFrame({role: group["correct"] for role, group in found.items()}).loc[
        outcomes.index
    ]
    per_image["worst_case"] = worst_case(outcomes)
    count = len(per_image)
    low, high = wilson(per_image.sum(), count)
    accuracies = pd.DataFrame(roles, index=["attack", "threat"]).T.reindex(per_image.columns)
    accuracies = accuracies.assign(images=count, accuracy=per_image.mean(), low=low, high=high)
    queries = parse_attack(roles["gradient_free"][0])
    assert isinstance(queries, Square)
    return Audit(accuracies, per_image, run_checks(Scores(per_image, queries.queries)), rows)


@computing()
def audit(
    defense: str,
    data: Data = "gallery",
    model: Model = DEFAULT_MODEL,
    attack: str = "pgd",
    size: str = "quick",
    *,
    cluster: object = None,
    progress: Progress = silent,
    **options: Any,
) -> Audit:
    """Attack one defense in every way that the six checks need.

    `options` are `limit`, `seed`, `train_data`, `surrogate`, `draws`, `eot` and `ignore_labels`.
    """
    check_options(options)
    study = plan_audit(defense, attack, size, model, progress, data=data, **options)
    evaluation = Evaluation(study.plan, progress, cluster=cluster)
    rows = [*rows for rows in evaluation.run(study.cases, progress)]
    result = report(as_frame(rows), study.options["roles"])
    assert result
    return result
