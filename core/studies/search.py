"""The best defense setting for the clean accuracy that the user will give up.

Optuna proposes settings on one half of the images, and poor ones are dropped after a few. The
winner is reported on the other half, which the search never saw.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

lazy import optuna

from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..data.pixels import Shape
from ..defenses import known_defenses, leading_defenses
from ..errors import InputError, RefusedError
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan, check_options
from ..evaluation.rows import Row, as_frame
from ..evaluation.summary import summarize
from ..pipeline.batch import Batch
from ..pipeline.case import CaseSpec
from ..settings.options import DEFAULT_MODEL, Data, Model
from ..storage.runs import Json
from .study import Study

ENOUGH_IMAGES = 50  # With fewer, a 95% interval is wider than ±14 points.
_MOST_IMAGES = 400
_LOOK_EVERY = 8
_PREPARING, _SEARCHING, _ONE_TRIAL = 0.2, 0.65, 0.15  # Shares of the time budget.


class _OutOfTimeError(Exception):
    pass


@dataclass
class _Clock:
    seconds: float
    progress: Progress
    start: float

    @property
    def used(self) -> float:
        return (time.monotonic() - self.start) / self.seconds

    def reporter(self, task: str, until: float = float("inf")) -> Progress:
        def report(_: float, message: str) -> None:
            self.progress(min(self.used, 0.99), f"{task}: {message}")
            if self.used > until:
                raise _OutOfTimeError

        return report


def plan_search(
    attack: str,
    defenses: Sequence[str] | None,
    threat: str,
    give_up: float,
    seconds: float,
    **options: Any,
) -> Study:
    known = [name for name in leading_defenses() if name != "none"]
    if unknown := [name for name in defenses or () if name not in known]:
        raise InputError(f"A search takes names from {', '.join(known)}, not '{unknown[0]}'.")
    if not (0 <= give_up <= 1 and 0 < seconds <= 7 * 24 * 3600):
        raise InputError("A search gives up a share from 0 to 1, and takes up to a week.")
    plan = Plan(attacks=(attack,), defenses=tuple(defenses or known), threats=(threat,), **options)
    return Study("search", plan, {"give_up": give_up, "seconds": seconds})


@computing()
def search(
    data: Data = "gallery",
    model: Model = DEFAULT_MODEL,
    attack: str = "pgd",
    defenses: Sequence[str] | None = None,
    threat: str = "grey",
    *,
    give_up: float = 0.05,
    seconds: float = 300,
    progress: Progress = silent,
    **options: Any,
) -> Json:
    """The `winner`, its `held_out` accuracies, the `trials`, and whether images were `too_few`."""
    check_options(options)
    study = plan_search(
        attack, defenses, threat, give_up, seconds, data=data, model=model, **options
    )
    return run_search(Evaluation(study.plan, progress), progress, **study.options)


def search_batches(evaluation: Evaluation, split: str) -> Iterator[Batch]:
    return evaluation.stream.batches(min(_MOST_IMAGES, evaluation.image_count // 2), split)


def run_search(
    evaluation: Evaluation, progress: Progress, *, give_up: float, seconds: float
) -> Json:
    """Search the plan's defenses against its attack. `give_up` is a share, such as 0.05."""
    if evaluation.image_count < 4:
        raise InputError(
            "A search needs at least 4 images: half to search on, and half to report on."
        )
    clock = _Clock(seconds, progress, time.monotonic())
    batches, undefended = [], []
    for batch in search_batches(evaluation, "searched"):
        rows = _rows(evaluation, batch, "none", clock.reporter("Attacking the images to search on"))
        undefended += rows[-len(batch) :]
        batches.append(batch)
        if clock.used > _PREPARING:
            break
    trials = _search(evaluation, batches, _score("none", undefended), give_up, clock)
    searched_on = [name for batch in batches for name in batch.names]
    finished = [trial for trial in trials if trial["images"] == len(searched_on)]
    baseline = trials[0]
    allowed = [
        t for t in finished if t["loss"] <= give_up + 1e-9 and t["attacked"] > baseline["attacked"]
    ]
    winner = max(
        allowed,
        key=lambda trial: (trial["attacked"], -trial["loss"], trial["confidence"]),
        default=baseline,
    )

    held_out: list[Row] = []
    for batch in search_batches(evaluation, "held_out"):
        for spec in dict.fromkeys((winner["defense"], "none")):
            held_out += _rows(
                evaluation, batch, spec, clock.reporter("Testing the winner on new images")
            )
        if clock.used > 1:
            break
    table = summarize(as_frame(held_out))
    kept = ["defense", "attack_settings", "threat", "score", "images", "accuracy", "clean_accuracy"]
    reported = table[table["attack"] == evaluation.plan.attacks[0]]
    return {
        "winner": winner["defense"],
        "model": held_out[0]["model"],
        "held_out": reported[kept].to_dict("records"),
        "held_out_images": list(dict.fromkeys(row["image"] for row in held_out)),
        "searched_images": searched_on,
        "trials": trials,
        "too_few": int(table["images"].min()) < ENOUGH_IMAGES or len(searched_on) < ENOUGH_IMAGES,
    }


def _rows(evaluation: Evaluation, batch: Batch, spec: str, progress: Progress) -> list[Row]:
    plan = evaluation.plan
    cases = [
        CaseSpec(attack, spec, plan.threats[0])
        for attack in dict.fromkeys(("none", plan.attacks[0]))
    ]
    return [row for rows in evaluation.rows(batch, cases, progress) for row in rows]


def _search(
    evaluation: Evaluation, batches: Sequence[Batch], baseline: Json, give_up: float, clock: _Clock
) -> list[Json]:

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # It would announce the study.
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=evaluation.plan.seed % 2**32, n_startup_trials=8),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    optuna.logging.set_verbosity(verbosity)
    names = evaluation.plan.defenses
    for name in names:
        study.enqueue_trial(_defaults(name, evaluation.setup.shape))
    tried, repeats = {"none": baseline}, 0
    while clock.used < _SEARCHING and repeats < 50:
        trial = study.ask()
        spec = _propose(trial, names, evaluation.setup.shape)
        repeats = repeats + 1 if spec in tried else 0
        if spec not in tried:
            tried[spec] = {"defense": spec, "images": 0}
            until = min(_SEARCHING, clock.used + _ONE_TRIAL)
            try:
                for score in _try(
                    evaluation, batches, spec, clock.reporter(f"Trying {spec}", until)
                ):
                    tried[spec] = score
                    trial.report(_value(score, give_up), score["images"])
                    hopeless = score["loss"] > give_up + 0.6 / score["images"] ** 0.5
                    if hopeless or trial.should_prune():
                        break
            except _OutOfTimeError, RefusedError:
                pass
        if tried[spec]["images"] == baseline["images"]:
            study.tell(trial, _value(tried[spec], give_up))
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return list(tried.values())


def _try(
    evaluation: Evaluation, batches: Sequence[Batch], spec: str, progress: Progress
) -> Iterator[Json]:
    """The setting's score so far, after every few images."""
    rows: list[Row] = []
    looked = 0
    for batch in batches:
        rows += _rows(evaluation, batch, spec, progress)[-len(batch) :]
        if len(rows) - looked >= _LOOK_EVERY or batch is batches[-1]:
            looked = len(rows)
            yield _score(spec, rows)


def _score(spec: str, attacked: list[Row]) -> Json:
    means = as_frame(attacked).mean(numeric_only=True)
    return {
        "defense": spec,
        "images": len(attacked),
        "clean": means["clean_correct"],
        "attacked": means["correct"],
        "loss": means["undefended_correct"] - means["clean_correct"],
        "confidence": means["confidence"],
    }


def _value(score: Json, give_up: float) -> float:
    """Confidence smooths the steps of an accuracy on few images."""
    return float(
        score["attacked"] + 0.1 * score["confidence"] - 3 * max(0, score["loss"] - give_up)
    )


def _dimensions(name: str, shape: Shape) -> dict[str, Any]:
    declared = known_defenses()[name].parameters(shape)
    return {key: each for key, each in declared.items() if each.stops and not each.advanced}


def _defaults(name: str, shape: Shape) -> Json:
    positions = {
        f"{name}.{key}": each.stops.index(each.default)
        for key, each in _dimensions(name, shape).items()
        if each.default in each.stops
    }
    return {"defense": name, **positions}


def _propose(trial: optuna.Trial, names: Sequence[str], shape: Shape) -> str:
    name = trial.suggest_categorical("defense", names)
    values = {
        key: each.stops[trial.suggest_int(f"{name}.{key}", 0, len(each.stops) - 1)]
        for key, each in _dimensions(name, shape).items()
    }
    return known_defenses()[name].create(shape, **values).short_spec(shape, keep=values)
