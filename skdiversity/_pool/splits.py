"""The meaning of ``cv``: which rows train the pool, and which judge it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from .._selection.rows import N_FOLDS, Split, hold_out, stratified_folds
from .._utils.checks import check_option, is_count, is_fraction
from .._utils.typing import Array, Folds
from .inputs import Dataset

HELD_OUT_SHARE = 0.25


def check_cv_option(cv: Folds) -> None:
    """Refuse a ``cv`` that has no meaning."""
    is_share = is_fraction(cv) and cv < 1
    is_folds = (
        (is_count(cv) and cv > 1) or isinstance(cv, Iterable) or hasattr(cv, "split")
    )
    if isinstance(cv, str) or not (is_share or is_folds):
        others = "; a fraction below 1; a number of folds above 1; or a splitter"
        check_option("cv", cv, ("auto", "oob", "train"), others)


def make_splits(cv: Folds, data: Dataset, folds: bool, seed: int) -> list[Split]:
    """Return the splits for ``cv``: all folds, or a single one if not `folds`."""
    y, groups, strata = data.y, data.groups, data.task.strata(data.y)
    if isinstance(cv, str) and not folds:
        cv = HELD_OUT_SHARE
    if is_fraction(cv):
        splits = [hold_out(cv, strata, groups, seed)]
    elif isinstance(cv, str) or is_count(cv):
        splits = _folds(cv, strata, groups)
    else:
        splitter = check_cv(cv, y, classifier=True)
        splits = [
            (_positions(a), _positions(b)) for a, b in splitter.split(data.X, y, groups)
        ]
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits:
        raise ValueError(
            f"Too few rows ({len(y)} samples) to hold any out for selection. Pass more "
            "rows per class, or cv='train'."
        )
    return splits if folds else splits[:1]


def _positions(rows: ArrayLike) -> Array:
    array = np.asarray(rows)
    return np.flatnonzero(array) if array.dtype == bool else array


def _folds(cv: Folds, y: Array, groups: Array | None) -> list[Split]:
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if groups is not None:
        n_folds = min(N_FOLDS, len(np.unique(groups))) if isinstance(cv, str) else cv
        return list(StratifiedGroupKFold(n_folds).split(codes, codes, groups))
    if isinstance(cv, str):
        fold_of = stratified_folds(codes, N_FOLDS)
    else:
        fold_of = np.empty(len(y), np.intp)
        for fold, (_, test) in enumerate(
            check_cv(cv, codes, classifier=True).split(codes, codes)
        ):
            fold_of[test] = fold
    # A class's only row always trains, or a fold might be left with a single class.
    fold_of[counts[codes] == 1] = -1
    numbers = range(fold_of.max() + 1)
    return [
        (np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in numbers
    ]
