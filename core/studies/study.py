"""A sweep, a search or an audit: a plan, and what to do with it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..compute.progress import Progress
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan
from ..evaluation.stream import SPLITS
from ..pipeline.batch import Batch
from ..pipeline.case import CaseSpec
from ..storage.runs import Json, Run
lazy from .search import run_search, search_batches


@dataclass(frozen=True)
class Study:
    kind: str
    plan: Plan
    options: Json = field(default_factory=dict)  # A search's budgets, or an audit's size and roles.

    @classmethod
    def of(cls, run: Run) -> Study:
        return cls(run.kind, Plan(**run.plan), run.details["options"])

    @property
    def cases(self) -> list[CaseSpec]:
        """The cases that it measures, or for a search, those that it starts from."""
        if self.kind != "audit":
            return self.plan.cases
        (defense,), roles = self.plan.defenses, self.options["roles"].values()
        return list(dict.fromkeys(CaseSpec(attack, defense, threat) for attack, threat in roles))

    def batches(self, evaluation: Evaluation) -> Iterator[Batch]:
        """The images that it tests. A search may run out of time for the last of each half."""
        if self.kind != "search":
            return evaluation.batches()
        return itertools.chain(*(search_batches(evaluation, split) for split in SPLITS))

    def run(self, evaluation: Evaluation, progress: Progress) -> Json | None:
        """Send all rows to the evaluation's listener and recorder. A search returns its result."""
        if self.kind == "search":
            return run_search(evaluation, progress, **self.options)
        for _ in evaluation.run(self.cases, progress):
            pass
        return None
