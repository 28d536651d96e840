"""A criterion bound to predictions: what searches talk to."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import near_best, vote_shares
from .._utils.blocks import blocks
from .._utils.typing import Array


class Objective:
    """Scores subsets one step away from a given one. Larger is better.

    A subset is a count of picks per member. Subclasses keep running sums for the
    last subset that they saw, so that a step costs the same at any size.
    """

    first_pick: Literal["score", "accuracy", "score_then_accuracy"] = "score"
    """How to choose a single member, which has no diversity to score."""

    def __init__(self, votes: PredictionMatrix, weights: Array) -> None:
        self.votes = votes
        self.weights = weights
        self.uniform = bool((weights == 1).all())
        self.counts = np.zeros(votes.n_members, np.intp)
        self.size = 0
        self.vote_weight = 0.0

    def score(self, counts: Array, candidates: Array, step: int) -> Array:
        """Return the value after adding (+1) or removing (-1) each candidate."""
        self.move_to(counts)
        return self._score(candidates, step)

    def best(self, counts: Array, candidates: Array, step: int) -> tuple[int, float]:
        """Return the best candidate and its value; of equals, the first."""
        self.move_to(counts)
        alone = self.size + step == 1
        if alone and self.first_pick == "accuracy":
            candidates = self._most_accurate(candidates, step)
        scores = self._score(candidates, step)
        tied = near_best(scores)
        if alone and self.first_pick == "score_then_accuracy":
            member = self._most_accurate(candidates[tied], step)[0]
        else:
            member = self._break_tie(candidates[tied], step)
        return int(member), float(scores[tied.argmax()])

    def value(self, counts: Array) -> float:
        """Return the value of a subset."""
        last = np.flatnonzero(counts)[-1:]
        others = counts.copy()
        others[last] -= 1
        return float(self.score(others, last, 1)[0])

    def move_to(self, counts: Array) -> None:
        """Bring the running sums to a subset."""
        for member in (counts != self.counts).nonzero()[0].tolist():
            picks = int(counts[member] - self.counts[member])
            amount = picks * float(self.weights[member])
            self.counts[member] += picks
            self.size += picks
            self.vote_weight = self.vote_weight + amount if self.size else 0.0
            self._update(member, amount)

    def _update(self, member: int, amount: float) -> None:
        """Add a member's signed weight to the running sums."""

    def _score(self, candidates: Array, step: int) -> Array:
        raise NotImplementedError

    def _break_tie(self, tied: Array, step: int) -> int:
        return int(tied[0])

    def _amounts(self, candidates: Array, step: int) -> Any:
        """Return each candidate's signed weight; one number if all are equal."""
        return float(step) if self.uniform else step * self.weights[candidates]

    def _most_accurate(self, candidates: Array, step: int) -> Array:
        left = candidates
        if step < 0:  # Removing one of two leaves the other.
            left = self.counts @ np.arange(len(self.counts)) - candidates
        return candidates[near_best(self._accuracies()[left])][:1]

    def _accuracies(self) -> Array:
        return self.votes.accuracies


class PairMatrix(Protocol):
    """A symmetric matrix over members that gives one row at a time."""

    @property
    def diagonal(self) -> Array:
        """Each member with itself."""

    def row(self, member: int) -> Array:
        """Return one member with every member."""


class QuadraticForm:
    """The running value of ``a @ matrix @ a`` for the subset's weights ``a``."""

    def __init__(self, matrix: PairMatrix) -> None:
        self._matrix = matrix
        self.diagonal = matrix.diagonal
        self._cross = np.zeros(len(self.diagonal))
        self._total = 0.0

    def update(self, member: int, amount: float) -> None:
        """Add signed weight to one member."""
        self._total = self.after(member, amount)
        self._cross += amount * self._matrix.row(member)

    def after(self, candidates: Any, amounts: Any) -> Any:
        """Return the value if each candidate alone gained its amount."""
        change = 2 * self._cross[candidates] + amounts * self.diagonal[candidates]
        return self._total + amounts * change


class VoteObjective(Objective):
    """Scores any function of the vote's class shares, in O(rows x classes) each."""

    def __init__(
        self,
        votes: PredictionMatrix,
        weights: Array,
        evaluate: Callable[[Array], Array],
    ) -> None:
        super().__init__(votes, weights)
        self._evaluate = evaluate
        self.totals = np.zeros((votes.n_classes, votes.n_rows))

    def _update(self, member: int, amount: float) -> None:
        self.totals += amount * self.votes.support(members=np.array([member]))[0]

    def shares(self, candidates: Array, step: int) -> Array:
        """Return the vote after each step, (candidates, classes, rows)."""
        amounts = step * self.weights[candidates, None, None]
        totals = self.totals + amounts * self.votes.support(members=candidates)
        return vote_shares(
            totals, self.vote_weight + amounts, self.votes.voting, axis=1
        )

    def _score(self, candidates: Array, step: int) -> Array:
        parts = blocks(len(candidates), self.totals.size)
        shares = (self.shares(candidates[part], step) for part in parts)
        return np.concatenate([self._evaluate(part) for part in shares])
