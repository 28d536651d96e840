"""``n_estimators="auto"``: choose the size on rows that selection did not see."""

from math import isqrt

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import TOLERANCE
from .._utils.typing import Array
from .plan import Plan

N_FOLDS = 5
MIN_PICKS_WITH_REPLACEMENT = 50


def stratified_folds(y: Array, n_folds: int) -> Array:
    """Deal each class's rows to the folds in turn. Any class size works."""
    folds = np.empty(len(y), np.intp)
    folds[np.argsort(y, kind="stable")] = np.arange(len(y)) % n_folds
    return folds


def cross_validate_sizes(
    votes: PredictionMatrix, plan: Plan, weights: Array, seed: int
) -> Array:
    """Return the held-out loss of each size from 1 up, by selecting on folds."""
    largest = int(np.count_nonzero(weights))
    if plan.replace:
        largest = max(largest, MIN_PICKS_WITH_REPLACEMENT)
    largest = min(largest, plan.criterion._auto_limit())
    curves, fold_weights = [], []
    for train, test in votes.derived(_folds):
        objective = plan.criterion._bind(train, weights, seed)
        trace = plan.search._survey(objective, largest, plan.replace)
        curves.append(plan.criterion._losses(test, trace.subsets, weights))
        fold_weights.append(test.total_weight)
    n_sizes = min(map(len, curves))
    losses = np.ma.masked_invalid([curve[:n_sizes] for curve in curves])
    return np.ma.filled(np.ma.average(losses, axis=0, weights=fold_weights), np.inf)


def choose_size(losses: Array, plan: Plan, masked: bool) -> int:
    """Return the smallest size whose loss is close to the best."""
    # Out of bag, only about a third of a subset votes on each row. That makes the
    # losses of tiny subsets too noisy to trust, and overstates what pruning costs.
    smallest, lenience = (isqrt(len(losses)), 2) if masked else (1, 1)
    losses = losses[smallest - 1 :]
    limit = losses.min() + lenience * plan.criterion._slack(losses.min()) + TOLERANCE
    return smallest + int((losses <= limit).argmax())


def _folds(votes: PredictionMatrix) -> list[tuple[PredictionMatrix, PredictionMatrix]]:
    # Every fold should see every class, which scorers such as roc_auc need.
    counts = np.bincount(votes.y)
    n_folds = min(
        N_FOLDS, votes.n_rows, max(2, counts[counts > 1].min(initial=N_FOLDS))
    )
    if n_folds < 2:
        return [(votes, votes)]
    fold_of = stratified_folds(votes.y, n_folds)
    tests = [votes.take(np.flatnonzero(fold_of == fold)) for fold in range(n_folds)]
    votes.parts = tests
    pairs = []
    for fold, test in enumerate(tests):
        train = votes.take(np.flatnonzero(fold_of != fold))
        train.parts = [part for part in tests if part is not test]
        pairs.append((train, test))
    return pairs
