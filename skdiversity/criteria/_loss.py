"""Criteria that minimize a loss of the vote, for classes or for numbers."""

from functools import partial

import numpy as np

from .._core.predictions.aggregate import against_pool_vote
from .._core.predictions.gram import residual_gram
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import PROBABILITY_FLOOR, log_floored
from .._core.utils.memory import BLAS_SIZED, BlockStream, blocks
from .._core.utils.typing import Array
from ._base import Criterion
from ._objective import Objective, QuadraticForm, VoteObjective


class Brier(Criterion):
    """Minimize the squared loss of the vote. This is the default.

    ``mean(sum((share - truth)**2))`` over rows and classes, between 0 and 2. It equals
    the members' mean loss minus their ambiguity (Brown and Kuncheva, 2010), so it pays
    for diversity exactly as far as diversity helps. It works from the Gram matrix of
    the residuals, with which a step costs O(members).

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="brier", n_estimators=3).indices
    array([0, 2, 3])
    """

    sign = -1

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        if votes.rule.is_linear:
            return _SquaredResiduals(votes, weights)
        truth, weight = votes.ideal(), votes.row_weight / votes.total_weight
        return VoteObjective(
            votes, weights, lambda s: -((s - truth) ** 2).sum(1) @ weight
        )


class LogLoss(Criterion):
    """Minimize the log loss of the vote.

    ``-mean(log(share of the true class))``, at least 0. With ``replace=True`` this is
    the ensemble selection of Caruana and others (2004), without their bagging and
    sorted start. It needs probabilities; a zero counts as machine epsilon. "auto" sizes
    by log loss. A step costs O(rows x members), for any number of classes.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> proba = [[[0.6, 0.4], [0.9, 0.1]], [[0.3, 0.7], [0.2, 0.8]]]
    >>> select_members([0, 1], proba, criterion="log_loss", n_estimators=1).indices
    array([1])
    """

    sign = -1
    voting_rules = ("soft", "product")
    sized_by = "log_loss"

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        if votes.rule.is_linear:
            return _LinearLogLoss(votes, weights)
        weight = votes.row_weight / votes.total_weight
        true = ..., votes.y, np.arange(votes.n_rows)
        return VoteObjective(votes, weights, lambda s: log_floored(s[true]) @ weight)


class SquaredError(Criterion):
    """Minimize the mean squared error of the blend. This is the default for regression.

    It equals the members' mean error minus their ambiguity, so it pays for diversity
    exactly as far as diversity helps. One Gram matrix of the residuals is computed, and
    then a step costs O(members).

    Examples
    --------
    >>> from skdiversity import select_members
    >>> table = [[1.5, 0.5, 1.4], [2.5, 1.5, 2.4]]  # Too high, too low, too high.
    >>> select_members([1, 2], table, criterion="squared_error", n_estimators=2).indices
    array([2, 1])
    """

    sign = -1

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _SquaredResiduals(votes, weights)


class AbsoluteError(Criterion):
    """Minimize the mean absolute error of the blend, which outliers sway less.

    "auto" sizes by it too. A step costs O(rows x members).

    Examples
    --------
    >>> from skdiversity import select_members
    >>> y, table = [0, 0, 0], [[2, 0], [2, 0], [2, 5]]
    >>> select_members(y, table, criterion="absolute_error", n_estimators=1).indices
    array([1])
    """

    sign = -1
    sized_by = "neg_mean_absolute_error"

    def evaluate_all(self, shares: Array, votes: PredictionMatrix) -> Array:
        gaps = shares[:, 0] - votes.y
        return -(np.abs(gaps, out=gaps) @ votes.row_weight) / votes.total_weight


class SquaredFidelity(Criterion):
    """Minimize the squared distance from the whole pool's blend. It needs no targets.

    This is what "fidelity" means for regression. "auto" takes the fewest members that
    leave at most 1% of the variance of the whole pool's predictions unexplained. It
    costs the same as :class:`SquaredError`.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> options = {"criterion": "fidelity", "voting": "mean", "n_estimators": 1}
    >>> select_members(None, [[1.0, 2.1, 3.0], [4.0, 5.1, 6.0]], **options).indices
    array([1])
    """

    sign = -1
    needs_labels = False
    sized_by = "fidelity"

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _SquaredResiduals(against_pool_vote(votes, weights), weights)


def _floored_true(votes: PredictionMatrix, rows: slice, members: Array | None) -> Array:
    """Return floored true-class probabilities, (rows, members)."""
    true = votes.true_support(rows, members).T
    return np.maximum(true, PROBABILITY_FLOOR, order="C")


class _SquaredResiduals(Objective):
    """The squared loss of a linear vote, as a quadratic form in the weights."""

    def start(self) -> None:
        self._gram = residual_gram(self.votes)
        self._squares = QuadraticForm(self._gram.diagonal)

    def update(self, member: int, amount: float) -> None:
        self._squares.update(member, amount, self._gram.row(member))

    def score_steps(self, candidates: Array, step: int) -> Array:
        amounts = self.amounts(candidates, step)
        scale = (self.vote_weight + amounts) ** 2 * self.votes.total_weight
        return -self._squares.after(candidates, amounts) / scale


class _LinearLogLoss(Objective):
    _FACTORS = 16  # So many floored probabilities multiply without underflow.

    def start(self) -> None:
        self._totals = np.zeros(self.votes.n_rows)
        self._stale = self._removes = False
        self._hold(np.ones(self.votes.n_members, dtype=bool))

    def _hold(self, held: Array) -> None:
        """Keep the probabilities of some members at hand."""
        self._held = held
        members = None if held.all() else np.flatnonzero(held)
        read = partial(_floored_true, self.votes, members=members)
        self._proba = BlockStream(read, self.votes.n_rows, held.sum(), BLAS_SIZED // 8)

    def update(self, member: int, amount: float) -> None:
        # Subtracting would wipe out the tiny terms that dominate a logarithm.
        self._stale |= amount < 0
        if not self._stale:
            self._totals += (
                amount
                * _floored_true(self.votes, slice(None), np.array([member]))[:, 0]
            )

    def score_steps(self, candidates: Array, step: int) -> Array:
        self._removes |= self._stale or step < 0
        if self._removes or not self._held[candidates].all():
            if not self._held.all():
                self._hold(np.ones_like(self._held))
        elif len(candidates) < 0.7 * self._held.sum():  # Forward search has moved on.
            self._hold(np.isin(np.arange(len(self._held)), candidates))
        logs = np.zeros(self.votes.n_members)
        for block, proba in self._proba:
            if self._stale:
                self._totals[block] = proba @ (self.counts * self.weights)
            if step > 0:
                logs[self._held] += self._logs_after_adding(block, proba)
            else:
                logs[self.counts > 0] += self._logs_after_removing(block, proba)
        self._stale = False
        vote_weight = self.vote_weight + self.amounts(candidates, step)
        return logs[candidates] / self.votes.total_weight - np.log(vote_weight)

    def _logs_after_adding(self, block: slice, proba: Array) -> Array:
        totals = self._totals[block, None]
        if not self.uniform or self.votes.sample_weight is not None:
            after = totals + proba * self.weights[self._held]
            return self.votes.row_weight[block] @ np.log(
                after.clip(min=np.finfo(float).tiny)
            )
        # Logarithms are the main cost, and one of a product stands for many.
        first, *others = blocks(len(proba), 1, -(-len(proba) // self._FACTORS))
        product = proba[first] + totals[first]
        for part in others:
            product[: part.stop - part.start] *= proba[part] + totals[part]
        return np.log(product).sum(axis=0)

    def _logs_after_removing(self, block: slice, proba: Array) -> Array:
        chosen = self.counts > 0
        once = proba[:, chosen] * self.weights[chosen]
        terms = once * self.counts[chosen]
        left = once * (self.counts[chosen] - 1)
        left[:, 1:] += terms.cumsum(axis=1)[:, :-1]
        left[:, :-1] += terms[:, ::-1].cumsum(axis=1)[:, -2::-1]
        return self.votes.row_weight[block] @ np.log(left)
