"""The held-out losses by which ``n_estimators="auto"`` compares sizes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.metrics import get_scorer

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import log_floored, winners
from .._predictions.tally import (
    against_pool_vote,
    staged_brier,
    staged_losses,
    staged_tallies,
)
from .._utils.typing import Array, Scoring
from ..criteria._scorer import score_vote

Subsets = Sequence[Array]
Loss = Callable[[PredictionMatrix, Subsets, Array], Array]
"""Gives the loss of each subset's vote, from the subsets and the pool's weights."""


def staged_errors(
    votes: PredictionMatrix, subsets: Subsets, weights: Array, balanced: bool = False
) -> Array:
    """Return the error rate of each subset's vote."""
    weight = votes.balanced_row_weight() if balanced else None
    return staged_losses(
        votes, subsets, weights, lambda s: winners(s) != votes.y, weight
    )


def _log_losses(votes: PredictionMatrix, subsets: Subsets, weights: Array) -> Array:
    true = votes.y, np.arange(votes.n_rows)
    return staged_losses(votes, subsets, weights, lambda s: -log_floored(s[true]))


def _infidelities(votes: PredictionMatrix, subsets: Subsets, weights: Array) -> Array:
    judged = against_pool_vote(votes, weights)
    if votes.n_classes:
        return staged_errors(judged, subsets, weights)
    variance = np.cov(judged.y, aweights=judged.row_weight, bias=True)
    return staged_brier(judged, subsets, weights) / (variance or 1.0)


def _shortfalls(
    scoring: Scoring, votes: PredictionMatrix, subsets: Subsets, weights: Array
) -> Array:
    """Return how far each subset scores below a perfect vote."""
    scorer, strata = get_scorer(scoring), votes.task.strata(votes.y)
    scores = np.full(len(subsets), np.nan)
    for stage, (shares, voted) in enumerate(staged_tallies(votes, subsets, weights)):
        if len(np.unique(strata[voted])) > strata.max():  # Every class got a vote.
            rows = np.flatnonzero(voted)
            scores[stage] = score_vote(scorer, votes.take(rows), shares[:, rows])
    perfect = score_vote(scorer, votes, 1.0 * votes.ideal())
    return (perfect if np.isfinite(perfect) else 0.0) - scores


_LOSSES: dict[Scoring, Loss] = {
    "brier": staged_brier,
    "log_loss": _log_losses,
    "accuracy": staged_errors,
    "balanced_accuracy": partial(staged_errors, balanced=True),
    "fidelity": _infidelities,
}


def get_loss(sized_by: Scoring) -> Loss:
    """Return the loss that a criterion's ``sized_by`` names."""
    if isinstance(sized_by, str) and sized_by in _LOSSES:
        return _LOSSES[sized_by]
    return partial(_shortfalls, sized_by)
