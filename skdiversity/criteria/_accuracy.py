"""Criteria built on whether the vote is right."""

from collections.abc import Sequence

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import winners
from .._predictions.tally import staged_losses, tally
from .._utils.typing import Array
from ._accuracy_objective import AccuracyObjective
from ._base import Criterion
from ._objective import Objective


class Accuracy(Criterion):
    """Maximize the accuracy of the vote.

    This is reduced-error pruning (Margineantu and Dietterich, 1997), whose backfitting
    is left to ``search="floating"``. It lies between 0 and 1, and "auto" sizes by it.
    A step reads only the rows that one more vote can flip.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="accuracy", n_estimators=3).indices
    array([0, 1, 2])
    """

    on_votes = False

    def _row_weight(self, votes: PredictionMatrix) -> Array | None:
        return votes.sample_weight

    def _bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return AccuracyObjective(votes, weights, self._row_weight(votes))

    def _losses(
        self, votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
    ) -> Array:
        def is_wrong(shares: Array) -> Array:
            return winners(shares) != votes.y

        return staged_losses(votes, subsets, weights, is_wrong, self._row_weight(votes))


class BalancedAccuracy(Accuracy):
    """Maximize the vote's mean recall over the classes that occur.

    This is scikit-learn's ``balanced_accuracy_score``, between 0 and 1, and "auto"
    sizes by it. It costs the same as :class:`Accuracy`.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="balanced_accuracy", n_estimators=3).indices
    array([0, 1, 2])
    """

    def _row_weight(self, votes: PredictionMatrix) -> Array:
        return votes.row_weight / np.bincount(votes.y, votes.row_weight)[votes.y]


class Fidelity(Accuracy):
    """Maximize agreement with the whole pool's vote, which needs no labels.

    The share of rows on which the two votes agree, between 0 and 1. "auto" takes the
    fewest members that come within one point of the best held-out agreement. It costs
    the same as :class:`Accuracy`.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> _, votes = datasets.make_toy_votes()
    >>> select_members(None, votes, criterion="fidelity", n_estimators=3).indices
    array([0, 1, 2])
    """

    needs_labels = False

    def _bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return super()._bind(against_pool_vote(votes, weights), weights, seed)

    def _losses(
        self, votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
    ) -> Array:
        return super()._losses(against_pool_vote(votes, weights), subsets, weights)

    def _slack(self, best_loss: float) -> float:
        return 0.01  # The best loss is zero, so a share of it would keep everyone.


def against_pool_vote(votes: PredictionMatrix, weights: Array) -> PredictionMatrix:
    """Return the votes with the whole pool's vote in place of the labels."""
    return votes.against(winners(tally(votes, weights)[0]).astype(votes.y.dtype))


class NetDiversity(Criterion):
    """Maximize good minus bad diversity.

    By Brown and Kuncheva's (2010) identity, this is the members' mean error minus the
    vote's error, between -1 and 1. It rewards weak members that are outvoted. It starts
    from the most accurate member and costs the same as :class:`Accuracy`.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="net_diversity", n_estimators=3).indices
    array([0, 3, 2])
    """

    def _bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _NetDiversity(votes, weights, votes.sample_weight)


class _NetDiversity(AccuracyObjective):
    first_pick = "accuracy"

    def _score(self, candidates: Array, step: int) -> Array:
        accuracies, amounts = self.votes.accuracies, self._amounts(candidates, step)
        right = (self.counts * self.weights) @ accuracies + amounts * accuracies[
            candidates
        ]
        return super()._score(candidates, step) - right / (self.vote_weight + amounts)
