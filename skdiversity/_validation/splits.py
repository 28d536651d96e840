"""The meaning of ``cv``: which rows train, and which validate."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupShuffleSplit, StratifiedGroupKFold, check_cv

from .._core.models.inputs import Dataset
from .._core.models.training import seeded_splitter
from .._core.predictions.matrix import PredictionMatrix
from .._core.utils.checks import check_option, is_count, is_fraction, show, warn
from .._core.utils.typing import Array, Folds

Split = tuple[Array, Array]
N_FOLDS = 5
HELD_OUT_SHARE = 0.25
_GROUP_DRAWS = 20
_FEWEST_JUDGES = 20


def stratified_folds(strata: Array, n_folds: int) -> Array:
    """Deal each stratum's rows to the folds in turn. Strata of any size work."""
    folds = np.empty(len(strata), np.intp)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % n_folds
    return folds


def hold_out(share: float, strata: Array, groups: Array | None, seed: int) -> Split:
    """Return the rows kept, and a share of each stratum or of the groups."""
    if groups is not None:
        count_groups(groups)
        splitter = GroupShuffleSplit(1, test_size=share, random_state=seed)
        return next(splitter.split(strata, strata, groups))
    # scikit-learn's stratified split refuses a class with one row.
    rng, held = np.random.RandomState(seed), np.zeros(len(strata), dtype=bool)
    for label in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == label))
        held[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def group_folds(strata: Array, groups: Array, n_folds: int | None) -> list[Split]:
    """Return folds that keep each group whole: by default five, or one per group."""
    n_groups = count_groups(groups)
    splitter = StratifiedGroupKFold(n_folds or min(N_FOLDS, n_groups))
    return list(splitter.split(strata, strata, groups))


def as_positions(rows: ArrayLike) -> Array:
    """Return one side of a user's split as positions, also if it is a mask."""
    array = np.asarray(rows)
    return np.flatnonzero(array) if array.dtype == bool else array


def overlap(splits: list[Split], n_rows: int) -> str | None:
    """Describe the first split that tests on its own training rows, if one does."""
    for train, test in splits:
        trains = np.zeros(n_rows, dtype=bool)
        trains[train] = True
        if shared := np.count_nonzero(trains[test]):
            return f"a split of cv trains on {shared} of its {len(test)} test rows"
    return None


def count_groups(groups: Array) -> int:
    """Return the number of groups, and refuse one alone, which cannot be divided."""
    if (n_groups := len(np.unique(groups))) < 2:
        raise ValueError(
            "The rows to divide are all in one group, so none can be held out. Pass "
            "rows of more groups, or leave groups out."
        )
    return n_groups


def table_splits(
    votes: PredictionMatrix, cv: Folds | None, groups: ArrayLike | None
) -> list[Split] | None:
    """Return the splits that ``cv`` and ``groups`` ask for, or None without either.

    Both speak of the user's whole table. The splits are ascending positions in `votes`,
    which may lack its uninformative rows.
    """
    if cv is None and groups is None:
        return None
    strata, codes = votes.task.strata(votes.y), group_codes(votes, groups)
    if cv is not None and not (is_count(cv) and cv > 1):
        splits = _own_splits(votes, cv, groups)
    elif codes is not None:
        splits = group_folds(strata, codes, cv if is_count(cv) else None)
    else:
        assert is_count(cv)
        splits = _leave_each_out(stratified_folds(strata, cv))
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not splits:
        raise ValueError(
            "No split of cv has usable rows on both sides. Pass more rows, or another "
            "cv. A generator of splits serves only one call."
        )
    if problem := overlap(splits, votes.n_rows):
        raise ValueError(f"Scores would be optimistic, since {problem}. Mend cv.")
    return splits


def group_codes(votes: PredictionMatrix, groups: ArrayLike | None) -> Array | None:
    """Return a number for the group of each row of `votes`, from one per table row."""
    if groups is None:
        return None
    try:
        return np.unique(np.asarray(groups)[votes.stored_rows], return_inverse=True)[1]
    except TypeError as error:
        raise ValueError(
            "groups mixes text and numbers. Name all groups by one type."
        ) from error


def _own_splits(
    votes: PredictionMatrix, cv: Folds, groups: ArrayLike | None
) -> list[Split]:
    if isinstance(cv, str) or not (isinstance(cv, Iterable) or hasattr(cv, "split")):
        raise ValueError(
            "cv must be a number of folds above 1, a splitter such as "
            "TimeSeriesSplit(), a column of folds, or a list of (train, test) rows, "
            f"but is {cv!r}."
        )
    table = votes.parent or votes

    def in_votes(rows: ArrayLike) -> Array:
        marked = np.zeros(table.n_rows, dtype=bool)
        try:
            marked[as_positions(rows)] = True
        except IndexError as error:
            raise ValueError(
                f"cv must list positions among the table's {table.n_rows} rows: {error}"
            ) from error
        return np.flatnonzero(marked[votes.stored_rows])

    targets = table.task.decode(table.y, table.classes)
    splits = check_cv(cv).split(np.zeros((table.n_rows, 1)), targets, groups)
    return [(in_votes(train), in_votes(test)) for train, test in splits]


def check_cv_option(cv: Folds) -> None:
    """Refuse a ``cv`` that has no meaning."""
    is_share = is_fraction(cv) and cv < 1
    is_folds = (
        (is_count(cv) and cv > 1) or isinstance(cv, Iterable) or hasattr(cv, "split")
    )
    if isinstance(cv, str) or not (is_share or is_folds):
        others = "; a fraction below 1; a number of folds above 1; or a splitter"
        check_option("cv", cv, ("auto", "oob", "train", "fresh"), others)


def make_splits(cv: Folds, data: Dataset, folds: bool, seed: int) -> list[Split]:
    """Return the splits for ``cv``: all `folds`, or the one that trains on most.

    Splits on which members cannot be judged fairly are refused.
    """
    is_automatic = isinstance(cv, str)
    y, groups, strata = data.y, data.groups, data.task.strata(data.y)
    if isinstance(cv, str) and not folds:
        cv = HELD_OUT_SHARE
    if is_fraction(cv):
        splits: Iterable[Split] = [_fair_hold_out(cv, data, seed)]
    elif isinstance(cv, str) or is_count(cv):
        splits = _folds(cv, strata, groups)
    else:
        splitter = check_cv(seeded_splitter(cv, seed), y, classifier=True)
        given = splitter.split(data.X, y, groups)
        splits = ((as_positions(a), as_positions(b)) for a, b in given)
    chosen = [(train, test) for train, test in splits if len(test)]
    if not chosen:
        raise ValueError(
            f"Too few rows ({len(y)} samples) to hold any out for selection. Pass more "
            "rows per class, or cv='train'."
        )
    if not folds:
        merits = [_merit(split, strata) for split in chosen]
        chosen = [chosen[merits.index(max(merits))]]
    _check_weighted_rows(chosen, data)
    if problem := overlap(chosen, len(y)):
        raise ValueError(
            f"Members would be judged on rows that they were trained on: {problem}. "
            "Pass splits whose parts share no row; cv='train' accepts the bias."
        )
    _check_classes(chosen, data, is_final=not folds)
    n_judges = sum(len(test) for _, test in chosen)
    if not is_automatic and n_judges < np.clip(len(y) / 20, 2, _FEWEST_JUDGES):
        raise ValueError(
            f"This cv leaves only {n_judges} of {len(y)} rows to choose the members "
            "on. A pool that makes new members in each fit uses one split alone. Pass "
            "a cv that holds out more, such as cv=0.25."
        )
    return chosen


def _merit(split: Split, strata: Array) -> tuple[int, int, int]:
    """Rank a split by the classes and rows that it trains on, and the classes left."""
    train, test = (strata[rows] for rows in split)
    return len(np.unique(train)), len(train), len(np.unique(test))


def _check_classes(splits: list[Split], data: Dataset, is_final: bool) -> None:
    """Refuse splits that keep classes from training, or test on one class alone.

    Folds may lack a rare class, since the members that are kept are trained again.
    """
    if not data.task.has_classes:
        return
    y, counts = data.y, counted_rows(data)
    counted = [
        (y[train[counts[train]]], y[test[counts[test]]]) for train, test in splits
    ]
    judged = np.concatenate([test for _, test in counted])
    unknown = np.concatenate([test[~np.isin(test, train)] for train, test in counted])
    classes, sizes = np.unique(y[counts], return_counts=True)
    missing = np.setdiff1d(classes, counted[0][0]) if is_final else np.unique(unknown)
    if len(missing) and (is_final or 2 * len(unknown) > len(judged)):
        problem = f"trains members that never see the classes {show(missing)}"
    elif len(np.unique(judged)) == 1 < np.count_nonzero(sizes > 1):
        problem = f"would choose the members on the class {show(judged[:1])} alone"
    else:
        return
    raise ValueError(
        f"The split of the rows by cv and any groups {problem}. Pass a cv or groups "
        "that leave rows of each class on both sides, or fit the pool yourself and "
        "pass other rows."
    )


def _check_weighted_rows(chosen: list[Split], data: Dataset) -> None:
    counts = counted_rows(data)
    judges = any(counts[test].any() for _, test in chosen)
    if not (judges and all(counts[train].any() for train, _ in chosen)):
        raise ValueError(
            f"Only {counts.sum()} of {len(counts)} rows have a weight, and a split "
            f"leaves none of them to {'train' if judges else 'judge'} the members. "
            "Give a weight to more rows and classes, or drop the rows without one."
        )


def warn_if_starved(train: Array, data: Dataset) -> None:
    """Warn if the one split that trains the final members gives them few rows."""
    if problem := _starvation(train, data):
        warn(
            f"The final members {problem}. This cv trains the pool once, on one split, "
            "and does not refit it. Pass a cv with a split that trains on most rows, "
            "or fit the pool yourself and pass other rows."
        )


def counted_rows(data: Dataset) -> Array:
    """Mark the rows that have some weight."""
    weight = data.sample_weight
    return np.ones(len(data.y), dtype=bool) if weight is None else weight > 0


def _starvation(train: Array, data: Dataset) -> str | None:
    """Say so if members are trained on fewer than half of the rows."""
    counts = counted_rows(data)
    n_rows, n_seen = counts.sum(), len(np.unique(train[counts[train]]))
    n_classes = max(len(data.task.classes_in(data.y[counts])), 1)
    if 2 * n_seen + n_classes >= n_rows:  # Halving may round each class down.
        return None
    return f"were trained on only {n_seen} of {n_rows} rows"


def _fair_hold_out(share: float, data: Dataset, seed: int) -> Split:
    """Draw groups again if they take most rows, or a class from either side."""
    strata = data.task.strata(data.y)
    if data.groups is None:
        return hold_out(share, strata, None, seed)
    draws = [
        hold_out(share, strata, data.groups, seed + at) for at in range(_GROUP_DRAWS)
    ]
    merits = [
        (
            len(np.unique(strata[train])),
            _starvation(train, data) is None,
            len(np.unique(strata[test])),
            len(test) >= min(_FEWEST_JUDGES, len(strata) / 20),
        )
        for train, test in draws
    ]
    return draws[merits.index(max(merits))]


def _folds(cv: Folds, y: Array, groups: Array | None) -> list[Split]:
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if groups is not None:
        return group_folds(codes, groups, cv if is_count(cv) else None)
    if isinstance(cv, str):
        fold_of = stratified_folds(codes, N_FOLDS)
    else:
        fold_of = np.empty(len(y), np.intp)
        splitter = check_cv(cv, codes, classifier=True)
        for fold, (_, test) in enumerate(splitter.split(codes, codes)):
            fold_of[test] = fold
    # A class's only row always trains, or a fold might be left with a single class.
    fold_of[counts[codes] == 1] = -1
    return _leave_each_out(fold_of)


def _leave_each_out(fold_of: Array) -> list[Split]:
    tests = (fold_of == fold for fold in range(fold_of.max() + 1))
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
