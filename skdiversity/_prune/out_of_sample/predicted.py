"""A pool together with its predictions."""

import copy
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from ..._core.models.inputs import Dataset, Inputs, take_rows
from ..._core.models.member import Member
from ..._core.models.unpack import Pool, attempt
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import VoteRule
from ..._core.utils.typing import Array
from ..._tables.validation import relative_row_weights, repeats_per_weight
from ..pool.ensemble import MemberPredictions
from .train import OutOfSampleSettings, Trainer

Source = Literal["given", "oob", "inferred_oob", "out_of_fold", "holdout", "train"]


@dataclass
class PoolPredictions:
    """A pool, and its predictions on the rows that may judge it."""

    pool: Pool
    """Without the members that were skipped. Its `failures` has their positions."""
    data: Dataset
    settings: OutOfSampleSettings
    answers: MemberPredictions
    rows: Array
    """The position in `data` of each prediction."""
    source: Source = "given"
    mask: Array | None = None
    refit: Trainer | None = None
    """Set if `pool` is one fold's, so that the chosen members need refitting."""
    _votes: dict[VoteRule, PredictionMatrix] = field(default_factory=dict, init=False)

    @classmethod
    def empty(
        cls, pool: Pool, data: Dataset, settings: OutOfSampleSettings, rows: Array
    ) -> Self:
        """Make room for the labels and probabilities that the plan will read."""
        plan, labels, proba = settings.plan, True, pool.lacks_proba is None
        if plan is not None and not plan.needs_whole_pool:
            proba &= plan.reads_proba or plan.voting != "hard"
            labels = settings.rule(pool).reads_labels or not proba
        answers = MemberPredictions(pool.members, len(rows), labels, proba)
        return cls(pool, data, settings, answers, rows)

    @property
    def is_out_of_sample(self) -> bool:
        """Whether no answer is on a row that its model was trained on."""
        return self.source != "train"

    @property
    def can_validate(self) -> bool:
        """Whether the answers are the final members' own, on rows they never saw."""
        return self.source in ("given", "oob", "holdout")

    def matrix(self, rule: VoteRule) -> PredictionMatrix:
        """Pair the predictions with the targets and weights given to ``fit``."""
        answers, data, classes = self.answers, self.data, self.pool.classes
        has_labels = rule.reads_labels or answers.labels_serve_any_vote
        weights = take_rows(data.sample_weight, self.rows)
        return PredictionMatrix(
            y=data.task.encode(data.y, classes, "y", "the pool")[self.rows],
            classes=classes,
            rule=rule,
            stored_labels=answers.labels if has_labels else None,
            stored_proba=answers.proba,
            stored_mask=self.mask,
            sample_weight=relative_row_weights(weights),
            repeats_per_weight=repeats_per_weight(weights),
            task=data.task,
        )

    def votes(self, rule: VoteRule) -> PredictionMatrix:
        """Return the informative rows of `matrix`, whose sums all selections share."""
        if rule not in self._votes:
            self._votes[rule] = self.matrix(rule).informative()
        return self._votes[rule]

    def filled(self, inputs: Inputs, rows: slice = slice(None)) -> "PoolPredictions":
        """Ask the members for some of the answers. Any that may be skipped drop out."""
        failures = self.pool.failures
        if failures is None:
            self._collect(inputs, rows)
        elif attempt(self._collect, inputs, rows):  # It does not say who else fails.
            labels, proba = self.answers.asks_labels, self.answers.proba is not None
            failures.try_out(self.pool.members, inputs, labels, proba)
            working = self.without(failures.reasons)
            working._collect(inputs, rows)
            return working
        return self

    def _collect(self, inputs: Inputs, rows: slice) -> None:
        n_jobs, verbose = self.settings.n_jobs, self.settings.verbose
        self.answers.collect(self.pool.members, inputs, rows, n_jobs, verbose)

    def on(self, data: Dataset) -> "PoolPredictions":
        """Return the members' labels and any probabilities for other rows."""
        if not data.has_labels:  # Any label of the pool holds the place.
            data = replace(data, y=self.data.y[:1].repeat(len(data.y)))
        return predict_all_rows(self.pool, data, replace(self.settings, plan=None))

    def without(self, names: Container[str]) -> "PoolPredictions":
        """Return the predictions of the other members."""
        kept = np.array([member.name not in names for member in self.pool.members])
        if kept.all():
            return self
        answers = copy.copy(self.answers)
        answers.labels = answers.labels[kept]
        answers.proba = None if answers.proba is None else answers.proba[kept]
        return replace(self, pool=self.pool.without(names), answers=answers)

    def without_members_failing_on(self, data: Dataset) -> "PoolPredictions":
        """Drop the members that may be skipped, if they cannot answer other rows."""
        if (failures := self.pool.failures) is None:
            return self
        has_proba = self.pool.lacks_proba is None
        failures.try_out(self.pool.members, data.inputs, True, has_proba)
        return self.without(failures.reasons)

    def with_pool(self, pool: Pool) -> "PoolPredictions":
        """Put another fit of the members in their place, and drop any that failed."""
        failed = () if pool.failures is None else pool.failures.reasons
        return replace(self.without(failed), pool=pool.without(failed))

    def final_members(self, chosen: Array) -> list[Member]:
        """Return some members as they will predict, refitting them if need be."""
        members = [self.pool.members[at] for at in chosen]
        if self.refit is None:
            return members
        pool = self.refit.fit(only=[member.name for member in members])
        refitted = {member.name: member for member in pool.members}
        return [refitted[member.name] for member in members]


def predict_all_rows(
    pool: Pool, data: Dataset, settings: OutOfSampleSettings
) -> PoolPredictions:
    """Collect predictions on all rows, taking them as they are."""
    rows = np.arange(len(data.y))
    return PoolPredictions.empty(pool, data, settings, rows).filled(data.inputs)
