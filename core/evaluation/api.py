"""`evaluate`, the loop as one call."""

import logging
from collections.abc import Sequence
from typing import Any

lazy import pandas as pd

from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..settings.options import DEFAULT_MODEL, Data, Model
from .loop import Evaluation
from .plan import Plan, check_options
from .rows import as_frame
from .summary import label_warning, summarize

_log = logging.getLogger(__name__)


@computing()
def evaluate(
    data: Data = "gallery",
    model: Model = DEFAULT_MODEL,
    attacks: str | Sequence[str] = ("none", "pgd"),
    defenses: str | Sequence[str] = ("none", "d3"),
    threat: str | Sequence[str] = "grey",
    limit: int | None = None,
    seed: int = 0,
    *,
    timing: bool = False,
    cluster: object = None,
    progress: Progress = silent,
    **options: Any,
) -> pd.DataFrame:
    """A row for each image, attack, defense and threat. The same arguments give the same rows.

    `options` are the other fields of `Plan`, such as `train_data`, `draws` and `quick`. `timing`
    adds the column `seconds`. `attrs["left_out"]` says why any image was not tested. `cluster` is a
    Dask scheduler's address, or a client.
    """
    check_options(options)
    plan = Plan(
        data=data,
        model=model,
        attacks=attacks,
        defenses=defenses,
        threats=threat,
        limit=limit,
        seed=seed,
        **options,
    )
    evaluation = Evaluation(plan, progress, cluster=cluster)
    frame = as_frame(row for rows in evaluation.run(plan.cases, progress) for row in rows)
    for message in filter(None, [*evaluation.stream.messages(), label_warning(summarize(frame))]):
        _log.warning("%s", message)
    frame = frame if timing else frame.drop(columns="seconds")
    frame.attrs["left_out"] = dict(evaluation.stream.left_out)
    return frame
