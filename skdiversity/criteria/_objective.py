"""A criterion bound to predictions: what searches talk to."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import near_best
from .._core.utils.memory import CACHE_SIZED, blocks, fits_in_memory
from .._core.utils.typing import Array, Values


class Objective:
    """A criterion bound to predictions. It scores subsets that are one step apart.

    A subset is a count of picks per member, and larger scores are better. A subclass
    defines :meth:`score_steps`. To make a step cost the same at any size, it can set
    up running sums in :meth:`start` and maintain them in :meth:`update`.

    Parameters
    ----------
    votes : PredictionMatrix
        The pool's predictions.
    weights : ndarray of shape (n_members,)
        The voting weight of one pick of each member.

    Attributes
    ----------
    counts : ndarray of shape (n_members,)
        The current subset.
    size, vote_weight : int and float
        Its number of picks, and their total weight.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.criteria import Criterion, Objective
    >>> class RightAnswers(Objective):
    ...     def score_steps(self, candidates, step):
    ...         accuracy = self.votes.accuracies
    ...         return self.counts @ accuracy + step * accuracy[candidates]
    >>> class MostRight(Criterion):
    ...     def bind(self, votes, weights, seed):
    ...         return RightAnswers(votes, weights)
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion=MostRight(), n_estimators=2).indices
    array([0, 1])
    """

    first_pick: Literal[
        "score", "accuracy", "score_then_accuracy", "score_or_accuracy"
    ] = "score"
    """How to choose a single member, which has no diversity to score.

    Accuracy decides any tie under "score_then_accuracy", but under "score_or_accuracy"
    only one of all the members.
    """

    def __init__(self, votes: PredictionMatrix, weights: Array) -> None:
        self.votes = votes
        self.weights = weights
        self.uniform = bool((weights == 1).all())
        self.counts = np.zeros(votes.n_members, np.intp)
        self.size = 0
        self.vote_weight = 0.0
        self.start()

    def start(self) -> None:
        """Set up the running sums for the empty subset."""

    def score(self, counts: Array, candidates: Array, step: int) -> Array:
        """Move to a subset, and return its :meth:`score_steps`."""
        self.move_to(counts)
        scores = self.score_steps(candidates, step)
        if np.isnan(scores).any():
            raise self._undefined(scores, candidates)
        return scores

    def best(self, counts: Array, candidates: Array, step: int) -> tuple[int, float]:
        """Return the best candidate and its value; of equals, the first."""
        self.move_to(counts)
        alone = self.size + step == 1
        if alone and self.first_pick == "accuracy":
            candidates = self._most_accurate(candidates, step)
        scores = self.score_contenders(candidates, step)
        tied = near_best(scores, self.votes.task.unit)
        if not tied[first := tied.argmax()]:  # Only NaN leaves no score the best.
            raise self._undefined(scores, candidates)
        if alone and (
            self.first_pick == "score_then_accuracy"
            or (self.first_pick == "score_or_accuracy" and tied.all())
        ):
            member = self._most_accurate(candidates[tied], step)[0]
        else:
            member = self.break_tie(candidates[tied], step)
        return int(member), float(scores[first])

    def counts_of(self, subset: Array) -> Array:
        """Return how often a list of pool positions holds each member."""
        return np.bincount(subset, minlength=self.votes.n_members)

    def value_of(self, subset: Array) -> float:
        """Return the value of a list of pool positions."""
        others, last = self.counts_of(subset), np.max(subset, keepdims=True)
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
            self.update(member, amount)

    def update(self, member: int, amount: float) -> None:
        """Add a member's signed weight to the running sums."""

    def score_steps(self, candidates: Array, step: int) -> Array:
        """Return the value after adding (+1) or removing (-1) one of each candidate."""
        raise NotImplementedError

    def score_contenders(self, candidates: Array, step: int) -> Array:
        """Return :meth:`score_steps`, or ``-inf`` for those that cannot be best."""
        return self.score_steps(candidates, step)

    def break_tie(self, tied: Array, step: int) -> int:
        """Choose among candidates whose scores tie."""
        return int(tied[0])

    def amounts(self, candidates: Array, step: int) -> Values:
        """Return each candidate's signed weight; one number if all are equal."""
        return float(step) if self.uniform else step * self.weights[candidates]

    def _undefined(self, scores: Array, candidates: Array) -> ValueError:
        return ValueError(
            f"The criterion gave NaN for member {candidates[np.isnan(scores)][0]}, "
            f"from a subset of {self.size}. Make it return a number, larger for "
            "better, or -inf for a subset that it cannot judge."
        )

    def _most_accurate(self, candidates: Array, step: int) -> Array:
        left = candidates
        if step < 0:  # Removing one of two leaves the other.
            left = self.counts @ np.arange(len(self.counts)) - candidates
        return candidates[near_best(self.accuracies()[left], self.votes.task.unit)][:1]

    def accuracies(self) -> Array:
        """Return the merit by which a first member is chosen."""
        return self.votes.merits


class QuadraticForm:
    """The running value of ``a @ matrix @ a`` for the subset's weights ``a``.

    Of the symmetric matrix it needs the diagonal, and the rows of the members picked.
    """

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal
        self._cross = np.zeros(len(diagonal))
        self._total = 0.0

    def update(self, member: int, amount: float, row: Array) -> None:
        """Add signed weight to one member, whose row of the matrix is given."""
        self._total = self.after(member, amount)
        self._cross += amount * row

    def after(self, candidates: int | Array, amounts: Values) -> Values:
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
        self.totals = np.zeros((votes.width, votes.n_rows))

    def update(self, member: int, amount: float) -> None:
        self.totals += amount * self.support(np.array([member]))[0]

    def support(self, members: Array) -> Array:
        """Return a new array of some members' support, (members, classes, rows)."""
        if self._kept is None:
            return self.votes.support(members=members)
        return self._kept.take(members, axis=0)

    def shares(self, candidates: Array, step: int) -> Array:
        """Return the vote after each step, (candidates, classes, rows)."""
        amounts = step * self.weights[candidates, None, None]
        totals = self.support(candidates)
        if step < 0 or not self.uniform:
            totals *= amounts
        totals += self.totals
        return self.votes.rule.shares(totals, self.vote_weight + amounts, axis=1)

    def score_steps(self, candidates: Array, step: int) -> Array:
        parts = blocks(len(candidates), self.totals.size, CACHE_SIZED)
        shares = (self.shares(candidates[part], step) for part in parts)
        return np.concatenate([self._evaluate(part) for part in shares])

    @cached_property
    def _kept(self) -> Array | None:
        """Every member's support, each in one piece of memory, if that fits."""
        votes = self.votes
        if not fits_in_memory(votes.n_members * self.totals.nbytes):
            return None
        kept = np.empty((votes.n_members, *self.totals.shape))
        for block in blocks(votes.n_rows, kept[..., 0].size, CACHE_SIZED):
            kept[..., block] = votes.support(block)
        return kept
