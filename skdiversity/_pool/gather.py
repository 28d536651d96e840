"""Honest predictions of every member, for a fitted or an unfitted pool."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._predictions.labels import encode_known
from .._predictions.matrix import PredictionMatrix
from .._predictions.validation import relative_row_weights
from .._utils.checks import is_fraction
from .._utils.typing import Array
from ..exceptions import LeakageWarning
from .inputs import Inputs, take_rows
from .leakage import training_evidence
from .out_of_bag import Bags
from .predict import Answers
from .splits import Split, make_splits
from .structure import BAGGED
from .train import Trainer
from .unpack import Pool

Rule = Callable[[Pool], str] | None
"""Gives the voting rule to collect for. None collects for every rule."""


@dataclass
class PoolPredictions:
    """A pool, and its predictions on the rows that may judge it."""

    pool: Pool
    source: str
    """One of "oob", "out_of_fold", "holdout", "train" or "given"."""
    answers: Answers
    rows: Array
    mask: Array | None = None
    pool_is_final: bool = True
    """False if `pool` is one fold's, so that the chosen members need refitting."""

    def votes(
        self, y: Array, sample_weight: Array | None, voting: str
    ) -> PredictionMatrix:
        """Pair the predictions with the labels and weights given to ``fit``."""
        answers, is_hard = self.answers, voting == "hard"
        return PredictionMatrix(
            y=encode_known(y, self.pool.classes, "y", "the pool")[self.rows],
            classes=self.pool.classes,
            voting=voting,
            stored_labels=answers.labels
            if is_hard or answers.labels_are_likeliest
            else None,
            stored_proba=None if is_hard else answers.proba,
            stored_mask=self.mask,
            sample_weight=relative_row_weights(take_rows(sample_weight, self.rows)),
        )


def new_answers(pool: Pool, n_rows: int, rule: Rule) -> Answers:
    """Make room for the labels or probabilities that the rule needs."""
    if rule is None:
        return Answers(
            pool.members, n_rows, labels=True, proba=pool.lacks_proba is None
        )
    is_hard = rule(pool) == "hard"
    return Answers(pool.members, n_rows, labels=is_hard, proba=not is_hard)


def predict_rows(
    pool: Pool,
    inputs: Inputs,
    n_rows: int,
    rule: Rule,
    n_jobs: int | None,
    verbose: int = 0,
) -> PoolPredictions:
    """Collect predictions on all rows, taking them as they are."""
    answers = new_answers(pool, n_rows, rule)
    answers.collect(pool.members, inputs, slice(None), n_jobs, verbose)
    return PoolPredictions(pool, "given", answers, np.arange(n_rows))


def gather_from_fitted(
    gathered: PoolPredictions,
    inputs: Inputs,
    y: Array,
    sample_weight: Array | None,
    cv: Any,
) -> PoolPredictions:
    """Keep only the out-of-bag part of training rows, and warn if there is none."""
    if cv == "train":
        return replace(gathered, source="train")
    pool = gathered.pool
    votes = gathered.votes(
        y, None, "hard" if gathered.answers.proba is None else "soft"
    )
    bags = Bags(pool, len(y))
    if bags.complete and bags.leaves_count_rows:
        # Without sampling, small trees could match other rows of the same number.
        recognised = not bags.in_bag.all() and bags.match_leaves(
            inputs, sample_weight, votes
        )
    else:
        recognised = bags.complete and bags.favour_their_rows(votes)
    shortage = bags.shortage(y, sample_weight) if recognised else None
    if recognised and shortage is None:
        return replace(gathered, source="oob", mask=~bags.in_bag)
    if cv == "oob":
        reason = (
            shortage or "these are not recognisably its bagged training rows, in order"
        )
        raise ValueError(
            f"cv='oob' finds no out-of-bag rows for this pool: {reason}. Pass rows "
            "that it never saw, with cv='auto'."
        )
    evidence = shortage or training_evidence(pool, inputs, votes)
    if evidence is None and bags.favour_their_rows(votes):
        evidence = "its members do better on the rows that they drew"
    if evidence is None and bags.explain_errors(votes):
        evidence = "its members miss a row only when their bags lack it"
    if evidence is not None:
        warnings.warn(
            f"The pool seems to have been trained on these rows ({evidence}), and no "
            "out-of-bag rows can stand in. Selection will favour members that overfit. "
            "Pass rows that the pool never saw, or an unfitted pool; cv='train' "
            "accepts the bias.",
            LeakageWarning,
            stacklevel=6,  # The caller of fit.
        )
    return gathered


@dataclass
class PredictionSource:
    """Where an unfitted pool's predictions will come from."""

    trainer: Trainer
    cv: Any
    groups: Any
    seed: int

    def __post_init__(self) -> None:
        # Splitters may be random or single-use, so they are read once, up front.
        self.splits = None if isinstance(self.cv, str) else self._split()

    def gather(self, rule: Rule, refit_all: bool) -> PoolPredictions:
        """Train the pool, and predict rows that each member did not see."""
        trainer, cv = self.trainer, self.cv if self.splits is None else None
        if cv == "train":
            gathered = self._predict_own_rows(trainer.fit(), Inputs(trainer.X), rule)
            return replace(gathered, source="train")
        if cv is not None:
            found = self._out_of_bag(rule)
            if isinstance(found, PoolPredictions):
                return found
            if cv == "oob":
                raise ValueError(
                    f"cv='oob' finds no out-of-bag rows for this pool: {found}. Use "
                    "cv='auto', which holds rows out instead."
                )
        gathered = self._held_out(self.splits or self._split(), rule)
        if refit_all and not gathered.pool_is_final:
            return replace(gathered, pool=trainer.fit(), pool_is_final=True)
        return gathered

    @property
    def _has_folds(self) -> bool:
        return self.trainer.template.entries is not None and not is_fraction(self.cv)

    def _split(self) -> list[Split]:
        X, y = self.trainer.X, self.trainer.y
        return make_splits(self.cv, X, y, self.groups, self._has_folds, self.seed)

    def _predict_own_rows(
        self, pool: Pool, inputs: Inputs, rule: Rule
    ) -> PoolPredictions:
        trainer = self.trainer
        return predict_rows(
            pool, inputs, len(trainer.y), rule, trainer.n_jobs, trainer.verbose
        )

    def _out_of_bag(self, rule: Rule) -> PoolPredictions | str:
        """Return out-of-bag predictions, or the reason that there are none."""
        trainer, inner = self.trainer, self.trainer.template.inner
        if inner is None or not isinstance(inner.core, BAGGED):
            return "it is not a forest or a bagging ensemble"
        if inner.resampled:
            return "its pipeline resamples the rows before they are bagged"
        if self.groups is not None:
            return "its bags would split the groups"
        core = inner.core
        samples_rows = core.bootstrap or hasattr(core, "sampling_strategy")
        if not (samples_rows or core.max_samples not in (None, 1.0) or inner.searched):
            return "it does not sample rows (bootstrap=False)"
        pool, inputs = trainer.fit(), Inputs(trainer.X)
        bags = Bags(pool, len(trainer.y))
        if shortage := bags.shortage(trainer.y, trainer.sample_weight):
            return shortage
        # A target encoder, for one, leaks the labels when it transforms its own rows.
        checkable = inner.steps and bags.leaves_count_rows
        if not bags.complete or (
            checkable and not bags.match_leaves(inputs, trainer.sample_weight)
        ):
            return "its preprocessing treats the training rows differently in fit"
        return replace(
            self._predict_own_rows(pool, inputs, rule), source="oob", mask=~bags.in_bag
        )

    def _held_out(self, splits: list[Split], rule: Rule) -> PoolPredictions:
        trainer, start, answers = self.trainer, 0, None
        rows = np.concatenate([test for _, test in splits])
        for train, test in splits:
            pool = trainer.fit(train)
            answers = answers or new_answers(pool, len(rows), rule)
            inputs = Inputs(take_rows(trainer.X, test))
            part = slice(start, start + len(test))
            answers.collect(pool.members, inputs, part, trainer.n_jobs, trainer.verbose)
            start = part.stop
        assert answers is not None
        source = "out_of_fold" if self._has_folds else "holdout"
        return PoolPredictions(
            pool, source, answers, rows, pool_is_final=not self._has_folds
        )
