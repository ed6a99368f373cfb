"""Whether a shared server lets a visitor start a run."""

from copy import replace

from ..errors import RefusedError
from ..evaluation.plan import Plan
from ..models.loading import as_classifier, offered_models
from ..storage.runs import RunStore
from ..studies.axes import methods
from ..studies.saved_runs import run_job
from . import limits as hosting

_MOST_UNDER_WAY = 2


def allowed_plan(store: RunStore, plan: Plan) -> Plan:
    """The plan, on no more images than the host allows; or an error that names the limit."""
    limits = hosting.limits()
    if limits is None:
        return plan
    if plan.model not in offered_models() or plan.train_data or plan.seed >= limits.seeds:
        hosting.refuse_if_shared("choose other models, training images or seeds")
    if len(plan.cases) > limits.cases:
        raise RefusedError(
            f"That is {len(plan.cases)} combinations, and this shared server allows {limits.cases}."
        )
    if len(store.all()) >= limits.runs:
        raise RefusedError(f"This shared server keeps {limits.runs} runs for you. Delete one.")
    check_turn(store)
    shape = as_classifier(plan.model).framing.shape
    for side, specs in (("attack", plan.attacks), ("defense", plan.defenses)):
        for spec in specs:
            for settings in methods(side, spec, shape):
                settings.check_stops(shape)
    return replace(plan, limit=min(plan.limit or limits.images, limits.images))


def check_turn(store: RunStore) -> None:
    if (
        hosting.limits()
        and sum(bool(run_job(store, run)) for run in store.all()) >= _MOST_UNDER_WAY
    ):
        raise RefusedError(
            f"You have {_MOST_UNDER_WAY} runs under way. Wait for one, or cancel it."
        )
