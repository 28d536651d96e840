"""Criteria that give each member one merit, whoever else is chosen."""

from collections.abc import Iterator
from numbers import Real

import numpy as np

from .._core.predictions.aggregate import aggregate, compact
from .._core.predictions.gram import check_pairwise_size, residual_gram
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import TOLERANCE, near_best
from .._core.utils.memory import blocks
from .._core.utils.typing import Array
from ..metrics._formulas import margins_of, ratio
from ._base import Criterion
from ._objective import Objective


class _Ranking(Criterion):
    """The value of a subset is its members' mean merit."""

    allows_repeats = False

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        raise NotImplementedError

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _MeanMerit(votes, weights, self._merits(votes, weights, seed))


class _MeanMerit(Objective):
    """The mean of one fixed merit per member."""

    def __init__(self, votes: PredictionMatrix, weights: Array, merits: Array) -> None:
        super().__init__(votes, weights)
        self._merits = merits

    def score_steps(self, candidates: Array, step: int) -> Array:
        total = self.counts @ self._merits + step * self._merits[candidates]
        return total / (self.size + step)


class IndividualAccuracy(_Ranking):
    """Take the most accurate members, ignoring diversity.

    The value is their mean accuracy, between 0 and 1. It costs one pass.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> criterion = "individual_accuracy"
    >>> select_members(y, votes, criterion=criterion, n_estimators=3).indices
    array([0, 1, 2])
    """

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        return votes.accuracies


class IndividualError(_Ranking):
    """Take the members with the least squared error, ignoring diversity.

    The value is their mean error. It costs one pass.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> y, table = [1, 2], [[1.5, 0.4, 1.4], [2.5, 1.4, 2.4]]
    >>> select_members(y, table, criterion="individual_error", n_estimators=2).indices
    array([2, 0])
    """

    sign = -1

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        return votes.merits


class IndividualContribution(_Ranking):
    """Take the members that contribute most to the whole pool's vote.

    With v the pool's vote shares on a row, a member earns ``2 max(v) - v[own]`` if it
    is right in the minority, the second largest share if right in the majority, and
    ``v[true] - v[own] - max(v)`` if wrong (Lu, Wu, Zhu and Bongard, 2010). The value is
    the mean over rows and members, between -2 and 2; the paper's sums of counts give
    the same order. It costs two passes.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> criterion = "individual_contribution"
    >>> select_members(y, votes, criterion=criterion, n_estimators=3).indices
    array([0, 2, 1])
    """

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        votes = compact(votes.hard)
        shares, _ = aggregate(votes, weights)
        truth = votes.y, np.arange(votes.n_rows)
        second, top = np.sort(np.pad(shares, ((1, 0), (0, 0))), axis=0)[-2:]
        true = shares[truth]
        earned = true - shares - top
        earned[truth] = np.where(true >= top - TOLERANCE, second, 2 * top - true)
        earned *= votes.row_weight / votes.total_weight
        parts = blocks(votes.n_rows, votes.n_members * votes.n_classes)
        return np.sum(
            [np.tensordot(votes.support(p), earned[:, p]) for p in parts], axis=0
        )


class Orientation(_Ranking):
    """Take the members that point most towards the rows that the pool finds hard.

    A member's signature is +1 on the rows where it is right and -1 elsewhere. The
    reference is the all-ones vector minus its projection on the pool's mean signature,
    and the merit is the cosine between the two (Martínez-Muñoz and Suárez, 2006). The
    paper keeps every member with a positive cosine; here ``n_estimators`` decides. If
    all rows are equally hard, the reference is all ones. It costs two passes.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="orientation", n_estimators=3).indices
    array([2, 0, 4])
    """

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        votes, parts = votes.hard, blocks(votes.n_rows, votes.n_members)
        weight = votes.row_weight / votes.total_weight
        wrong = np.concatenate([weights @ votes.errors(part) for part in parts])
        mean = 1 - 2 * wrong / weights.sum()
        reference = np.ones(votes.n_rows)
        if np.ptp(mean) > TOLERANCE:
            reference -= mean * (weight @ mean) / (weight @ mean**2)
        direction = weight * reference / np.sqrt(weight @ reference**2)
        return direction.sum() - 2 * votes.weigh_errors(direction)


class MDEP(_Ranking):
    """Take the members that are right where the pool is divided, or few are right.

    Margin and diversity based ordering (Guo and others, 2018). With v the pool's vote
    shares on a row, a member that is right earns ``-alpha log |margin| - (1 - alpha)
    log v[true]``, where the margin is ``v[true]`` less the largest other share. The
    value is the mean over rows and members, at least 0. It costs two passes.

    Two points could not be checked against the paper's text. The formula is usually
    quoted without the minus signs; here they make a right answer count in a member's
    favour, which is the method's aim. And a margin or share below one vote counts as
    one vote, so that a tie has a logarithm.

    Parameters
    ----------
    alpha : float, default=0.2
        The weight of the margin, from 0 to 1. The default is the paper's.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="mdep", n_estimators=3).indices
    array([0, 2, 1])
    """

    def __init__(self, alpha: float = 0.2) -> None:
        self.alpha = alpha

    def check(self) -> None:
        super().check()
        if not (isinstance(self.alpha, Real) and 0 <= self.alpha <= 1):
            raise ValueError(f"alpha must be from 0 to 1, but is {self.alpha!r}.")

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        votes = compact(votes.hard)
        shares, _ = aggregate(votes, weights)
        margins = np.abs(margins_of(shares, votes.y, "max"))
        true = shares[votes.y, np.arange(votes.n_rows)]
        logs = np.log(np.maximum([margins, true], 1 / np.count_nonzero(weights)))
        earned = -self.alpha * logs[0] - (1 - self.alpha) * logs[1]
        earned *= votes.row_weight / votes.total_weight
        return earned.sum() - votes.weigh_errors(earned)


class Kappa(Criterion):
    """Take the pairs of members whose labels agree least, beyond chance.

    Kappa pruning (Margineantu and Dietterich, 1997) sorts all pairs by Cohen's kappa
    of their labels, and takes the members of one pair after another, in the order of
    the pool. Unlike :class:`InterraterAgreement`, it never asks who is right, and it
    does not compare a pair with those already taken. The value is the members' mean
    kappa with their least similar partner, between -1 and 1. Two members that always
    give one and the same label have a kappa of 1. It costs O(members² x rows), for up
    to 10,000 members.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="kappa", n_estimators=3).indices
    array([1, 4, 0])
    """

    sign = -1
    allows_repeats = False

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        check_pairwise_size(votes.n_members, "criterion='kappa'")
        return _LeastAlikePairs(votes.hard, weights)


class _LeastAlikePairs(_MeanMerit):
    """Ranking the members by their least kappa is to take the pairs in turn."""

    def __init__(self, votes: PredictionMatrix, weights: Array) -> None:
        members = np.arange(votes.n_members)
        least, partners = np.ones(len(members)), members.copy()
        for member, kappas in enumerate(_cohen_kappas(votes)):
            others = np.flatnonzero((weights > 0) & (members != member))
            if len(others):
                partners[member] = others[near_best(-kappas[others]).argmax()]
                least[member] = kappas[partners[member]]
        super().__init__(votes, weights, -least)
        first, second = np.sort([members, partners], axis=0)
        self._places = np.lexsort((members, second, first)).argsort()

    def break_tie(self, tied: Array, step: int) -> int:
        return int(tied[(step * self._places[tied]).argmin()])


def _cohen_kappas(votes: PredictionMatrix) -> Iterator[Array]:
    """Yield the kappa of each member's labels with those of every member."""
    weight = votes.row_weight / votes.total_weight
    frequencies = np.empty((votes.n_members, votes.n_classes))
    for one in np.arange(votes.n_members)[:, None]:
        if votes.masked:
            frequencies[one] = votes.support(members=one) @ weight
        else:
            labels = votes.labels(members=one)[0].astype(np.intp)
            frequencies[one] = np.bincount(labels, weight, votes.n_classes)
    wrong, residuals = votes.weigh_errors(weight), residual_gram(votes)
    for member, own in enumerate(frequencies):
        # Two residuals multiply to (labels agree) + (one wrong) + (other wrong) - 1.
        agreement = residuals.row(member) / votes.total_weight + 1
        agreement -= wrong + wrong[member]
        by_chance = frequencies @ own
        yield ratio(agreement - by_chance, 1 - by_chance, 1.0)


class Random(_Ranking):
    """Take members at random: the baseline that every other criterion should beat.

    Each member draws a merit between 0 and 1 from ``random_state``. It reads no data.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> len(select_members(y, votes, criterion="random", n_estimators=3).indices)
    3
    """

    def _merits(self, votes: PredictionMatrix, weights: Array, seed: int) -> Array:
        return np.random.default_rng(seed).random(votes.n_members)
