"""Honest predictions of every member, for a fitted or an unfitted pool."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import HARD, SOFT, VoteRule
from .._predictions.validation import relative_row_weights
from .._selection.plan import Plan
from .._utils.checks import is_fraction, warn
from .._utils.typing import Array, Folds
from ..exceptions import LeakageWarning
from .adapters import Member
from .inputs import Dataset, Inputs, take_rows
from .leakage import training_evidence
from .out_of_bag import Bags
from .predict import Answers
from .splits import Split, make_splits
from .structure import BAGGED
from .train import Trainer
from .unpack import Pool


@dataclass
class PoolPredictions:
    """A pool, and its predictions on the rows that may judge it."""

    pool: Pool
    data: Dataset
    source: str
    """One of "oob", "out_of_fold", "holdout", "train" or "given"."""
    answers: Answers
    rows: Array
    mask: Array | None = None
    refit: Trainer | None = None
    """Set if `pool` is one fold's, so that the chosen members need refitting."""
    leak: str | None = None
    """The evidence, if there is any, that members were trained on these rows."""
    _votes: dict[VoteRule, PredictionMatrix] = field(default_factory=dict, init=False)

    def matrix(self, rule: VoteRule) -> PredictionMatrix:
        """Pair the predictions with the targets and weights given to ``fit``."""
        answers, data, classes = self.answers, self.data, self.pool.classes
        has_labels = rule.reads_labels or answers.labels_are_likeliest
        return PredictionMatrix(
            y=data.task.encode(data.y, classes, "y", "the pool")[self.rows],
            classes=classes,
            rule=rule,
            stored_labels=answers.labels if has_labels else None,
            stored_proba=None if rule.reads_labels else answers.proba,
            stored_mask=self.mask,
            sample_weight=relative_row_weights(
                take_rows(data.sample_weight, self.rows)
            ),
            task=data.task,
        )

    def votes(self, rule: VoteRule) -> PredictionMatrix:
        """Return the informative rows of `matrix`, whose sums all selections share."""
        if rule not in self._votes:
            self._votes[rule] = self.matrix(rule).informative()
        return self._votes[rule]

    def final_members(self, chosen: Array) -> list[Member]:
        """Return some members as they will predict, refitting them if need be."""
        members = [self.pool.members[at] for at in chosen]
        if self.refit is None:
            return members
        refitted = {
            member.name: member for member in self.refit.fit(only=chosen).members
        }
        return [refitted[member.name] for member in members]


def new_answers(pool: Pool, n_rows: int, plan: Plan | None) -> Answers:
    """Make room for the labels or probabilities that a plan, or any plan, needs."""
    if plan is None or plan.needs_whole_pool:
        return Answers(pool.members, n_rows, True, proba=pool.lacks_proba is None)
    labels = pool.rule(plan).reads_labels
    return Answers(pool.members, n_rows, labels, proba=not labels)


def predict_rows(
    pool: Pool,
    data: Dataset,
    inputs: Inputs,
    plan: Plan | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> PoolPredictions:
    """Collect predictions on all rows, taking them as they are."""
    answers = new_answers(pool, len(data.y), plan)
    answers.collect(pool.members, inputs, slice(None), n_jobs, verbose)
    return PoolPredictions(pool, data, "given", answers, np.arange(len(data.y)))


def gather_from_fitted(
    predicted: PoolPredictions, inputs: Inputs, cv: str
) -> PoolPredictions:
    """Keep only the out-of-bag part of training rows, and warn if there is none."""
    if cv == "train":
        return replace(predicted, source="train")
    pool = predicted.pool
    y = predicted.data.y
    sample_weight = predicted.data.sample_weight
    unweighted = replace(predicted, data=replace(predicted.data, sample_weight=None))
    votes = unweighted.matrix(HARD if predicted.answers.proba is None else SOFT)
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
        return replace(predicted, source="oob", mask=~bags.in_bag)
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
        warn(
            f"The pool seems to have been trained on these rows ({evidence}), and no "
            "out-of-bag rows can stand in. Selection will favour members that overfit. "
            "Pass rows that the pool never saw, or an unfitted pool; cv='train' "
            "accepts the bias.",
            LeakageWarning,
        )
    return replace(predicted, leak=evidence)


@dataclass
class PredictionSource:
    """Where an unfitted pool's predictions will come from."""

    trainer: Trainer
    cv: Folds
    seed: int

    def __post_init__(self) -> None:
        # Splitters may be random or single-use, so they are read once, up front.
        self.splits = None if isinstance(self.cv, str) else self._split()

    def gather(self, plan: Plan | None) -> PoolPredictions:
        """Train the pool, and predict rows that each member did not see.

        Without a plan, the result serves any: it holds the final members.
        """
        trainer, cv = self.trainer, self.cv if self.splits is None else None
        if cv == "train":
            predicted = self._predict_own_rows(
                trainer.fit(), Inputs(trainer.data.X), plan
            )
            return replace(predicted, source="train")
        if cv is not None:
            found = self._out_of_bag(plan)
            if isinstance(found, PoolPredictions):
                return found
            if cv == "oob":
                raise ValueError(
                    f"cv='oob' finds no out-of-bag rows for this pool: {found}. Use "
                    "cv='auto', which holds rows out instead."
                )
        predicted = self._held_out(self.splits or self._split(), plan)
        if predicted.refit and (plan is None or plan.needs_whole_pool):
            return replace(predicted, pool=trainer.fit(), refit=None)
        return predicted

    @property
    def has_folds(self) -> bool:
        return self.trainer.template.entries is not None and not is_fraction(self.cv)

    def _split(self) -> list[Split]:
        return make_splits(self.cv, self.trainer.data, self.has_folds, self.seed)

    def _predict_own_rows(
        self, pool: Pool, inputs: Inputs, plan: Plan | None
    ) -> PoolPredictions:
        trainer = self.trainer
        return predict_rows(
            pool, trainer.data, inputs, plan, trainer.n_jobs, trainer.verbose
        )

    def _out_of_bag(self, plan: Plan | None) -> PoolPredictions | str:
        """Return out-of-bag predictions, or the reason that there are none."""
        trainer, inner = self.trainer, self.trainer.template.inner
        if inner is None or not isinstance(inner.core, BAGGED):
            return "it is not a forest or a bagging ensemble"
        if inner.resampled:
            return "its pipeline resamples the rows before they are bagged"
        if trainer.data.groups is not None:
            return "its bags would split the groups"
        core = inner.core
        samples_rows = core.bootstrap or hasattr(core, "sampling_strategy")
        if not (samples_rows or core.max_samples not in (None, 1.0) or inner.searched):
            return "it does not sample rows (bootstrap=False)"
        pool, inputs = trainer.fit(), Inputs(trainer.data.X)
        bags = Bags(pool, len(trainer.data.y))
        if shortage := bags.shortage(trainer.data.y, trainer.data.sample_weight):
            return shortage
        # A target encoder, for one, leaks the labels when it transforms its own rows.
        checkable = inner.steps and bags.leaves_count_rows
        if not bags.complete or (
            checkable and not bags.match_leaves(inputs, trainer.data.sample_weight)
        ):
            return "its preprocessing treats the training rows differently in fit"
        return replace(
            self._predict_own_rows(pool, inputs, plan), source="oob", mask=~bags.in_bag
        )

    def _held_out(self, splits: list[Split], plan: Plan | None) -> PoolPredictions:
        trainer, start, answers = self.trainer, 0, None
        rows = np.concatenate([test for _, test in splits])
        for train, test in splits:
            pool = trainer.fit(train)
            answers = answers or new_answers(pool, len(rows), plan)
            inputs = Inputs(take_rows(trainer.data.X, test))
            part = slice(start, start + len(test))
            answers.collect(pool.members, inputs, part, trainer.n_jobs, trainer.verbose)
            start = part.stop
        assert answers is not None
        source = "out_of_fold" if self.has_folds else "holdout"
        refit = trainer if self.has_folds else None
        return PoolPredictions(pool, trainer.data, source, answers, rows, refit=refit)
