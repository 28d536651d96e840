"""The losses by which subsets are compared, whatever criterion chose them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import get_scorer

from ..._core.predictions.aggregate import (
    against_pool_winners,
    compact,
    original_codes,
    staged_brier,
    staged_errors,
    staged_losses,
    staged_votes,
)
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import log_floored, shared_wins
from ..._core.utils.typing import Array, Scoring
from ..._scoring.confusion import ConfusionMetric
from ..._scoring.known_scorers import KnownScorer, recognise
from ...criteria._scorer import score_vote

QUICK_LOSSES = "brier", "accuracy", "balanced_accuracy", "fidelity"
_STANDARD_ERRORS, _MOST_BY_CHANCE = 2, 0.1
"""A loss within both, the second as a share, is not told from the best."""

Folds = list[tuple[PredictionMatrix, PredictionMatrix]]
Subsets = Sequence[Array]
StagedLoss = Callable[[PredictionMatrix, Subsets, Array], Array]
"""Gives the loss of each subset's vote, from the subsets and the pool's weights."""


def mean_over_folds(losses: list[Array], folds: Folds) -> Array:
    """Average the folds' losses of each subset. One without any gets infinity."""
    weights = [test.total_weight for _, test in folds]
    mean = np.ma.average(np.ma.masked_invalid(losses), axis=0, weights=weights)
    return np.ma.filled(mean, np.inf)


def needs_every_class(sized_by: Scoring) -> bool:
    """Tell whether a loss may be undefined on rows that lack one of the classes."""
    if sized_by in (*QUICK_LOSSES, "log_loss"):
        return False
    known = recognise(sized_by)
    return known is None or known.reads_shares


def get_loss(sized_by: Scoring) -> StagedLoss:
    """Return the loss that a criterion's ``sized_by`` names."""
    if sized_by in ("accuracy", "balanced_accuracy"):
        return partial(staged_errors, balanced=sized_by != "accuracy")
    if sized_by == "brier":
        return staged_brier
    if sized_by == "log_loss":
        return log_losses
    return _infidelities if sized_by == "fidelity" else partial(_shortfalls, sized_by)


def log_losses(votes: PredictionMatrix, subsets: Subsets, weights: Array) -> Array:
    true = votes.y, np.arange(votes.n_rows)
    return staged_losses(votes, subsets, weights, lambda s: -log_floored(s[true]))


def _infidelities(votes: PredictionMatrix, subsets: Subsets, weights: Array) -> Array:
    judged = against_pool_winners(votes, weights)
    if votes.task.has_classes:
        return staged_errors(judged, subsets, weights)
    variance = np.cov(judged.y, aweights=judged.row_weight, bias=True)
    return staged_brier(judged, subsets, weights) / (variance or 1.0)


def _shortfalls(
    scoring: Scoring, votes: PredictionMatrix, subsets: Subsets, weights: Array
) -> Array:
    """Return how far each subset scores below a perfect vote."""
    known = recognise(scoring)
    if known and known.bind(votes.y, votes.classes, votes.sample_weight):
        return 1 - _known_scores(known, votes, subsets, weights)
    scorer, scores = get_scorer(scoring), np.full(len(subsets), np.nan)
    for stage, rows, shares in _judged_stages(votes, votes, subsets, weights):
        scores[stage] = score_vote(scorer, votes.take(rows), shares)
    perfect = score_vote(scorer, votes, 1.0 * votes.ideal())
    return (perfect if np.isfinite(perfect) else 0.0) - scores


def _known_scores(
    known: KnownScorer, votes: PredictionMatrix, subsets: Subsets, weights: Array
) -> Array:
    """Score each subset's vote without calling the scorer."""
    scores, bound_rows = np.full(len(subsets), np.nan), np.arange(votes.n_rows)
    metric = known.bind(votes.y, votes.classes, votes.sample_weight)
    counted = compact(votes) if isinstance(metric, ConfusionMetric) else votes
    for stage, rows, shares in _judged_stages(votes, counted, subsets, weights):
        if not np.array_equal(rows, bound_rows):
            judged, bound_rows = votes.take(rows), rows
            metric = known.bind(judged.y, judged.classes, judged.sample_weight)
        if isinstance(metric, ConfusionMetric):
            at, codes, parts = shared_wins(shares)
            codes = original_codes(votes, codes, rows[at])
            scores[stage] = metric.score_wins(at, codes, parts)
        elif metric is not None:
            scores[stage] = metric(shares[None])[0]
    return scores


def _judged_stages(
    votes: PredictionMatrix, counted: PredictionMatrix, subsets: Subsets, weights: Array
) -> Iterator[tuple[int, Array, Array]]:
    """Yield the stages at which every class got a vote, those rows, and the vote."""
    strata = votes.task.strata(votes.y)
    for stage, (shares, voted) in enumerate(staged_votes(counted, subsets, weights)):
        rows = np.flatnonzero(voted)
        if len(rows) == len(voted):
            yield stage, rows, shares
        elif len(np.unique(strata[rows])) > strata.max():
            yield stage, rows, shares[:, rows]


@dataclass(frozen=True, eq=False)
class BrierBeyondChance:
    """Each subset's Brier loss, or that of `best` if the rows cannot tell them apart.

    Where nearly every row is right, a share of the loss is far below its noise, and
    would keep costly members for nothing.
    """

    best: Array

    def __call__(
        self, votes: PredictionMatrix, subsets: Subsets, weights: Array
    ) -> Array:
        truth, row_share = votes.ideal(), votes.row_weight / votes.total_weight
        by_row = (
            np.square(shares - truth).sum(axis=0)
            for shares, _ in staged_votes(votes, [self.best, *subsets], weights)
        )
        best_by_row, losses = next(by_row), []
        least = best_by_row @ row_share
        for own in by_row:
            excess = own @ row_share - least
            error = np.linalg.norm((own - best_by_row - excess) * row_share)
            chance = min(_STANDARD_ERRORS * error, _MOST_BY_CHANCE * least)
            losses.append(least if excess <= chance else least + excess)
        return np.array(losses)
