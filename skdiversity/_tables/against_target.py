"""Refuse a table that reads well, but that its target shows to be misread.

These checks change nothing, and look at a sample of the rows wherever that will do.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri
from scipy.stats import rankdata

from .._core.predictions.matrix import PredictionMatrix
from .._core.utils.checks import show, warn
from .._core.utils.memory import CACHE_SIZED, blocks
from .._core.utils.typing import Array
from .table import FEW_ROWS, Table, spread

_FALSE_ALARMS = 1e-3
_MOST_CLASSES = 1024  # Reordering them costs their square.
_TARGET_NAMES = {"y", "y_true", "target", "label", "actual", "truth"}


def check_all(table: Table, votes: PredictionMatrix, target_name: str) -> None:
    """Check a table that members are to be chosen from."""
    check_no_target_column(table, votes, target_name)
    _check_no_id_column(table, votes)
    _check_no_unfilled_rows(table, votes)
    check_class_order(table, votes)
    _warn_of_no_skill(votes)


def check_no_target_column(
    table: Table, votes: PredictionMatrix, target_name: str = "target"
) -> None:
    """Refuse the target among the members, and report a member that never errs."""
    if votes.n_rows < 2 * FEW_ROWS or votes.y.min() == votes.y.max():
        return
    perfect = np.arange(votes.n_members)
    slack = 1.001e-3 * (1 if votes.n_classes else votes.y[:10_000].std())
    for rows in [slice(0, 32), *blocks(votes.n_rows, 1, 2**12)]:
        perfect = perfect[~(_misses(votes, rows, perfect) > slack).any(axis=1)]
        if not len(perfect):
            return
    names = {*_TARGET_NAMES, target_name.strip().casefold()}
    found = [
        at for at in perfect.tolist() if table.names[at].strip().casefold() in names
    ]
    if found:
        raise ValueError(
            f"The columns {table.show(found)} are the target. Drop them from the table."
        )
    others = np.setdiff1d(np.arange(votes.n_members), perfect)
    if len(others) >= len(perfect):
        misses = _misses(votes, spread(votes.n_rows, 1000), others[:30]) > slack
        if np.median(misses.sum(axis=1)) >= FEW_ROWS:
            warn(
                f"The members {table.show(perfect)} equal the target, so nothing can "
                "beat them. Check that they are predictions, made on rows that they "
                "were not trained on."
            )


def _misses(votes: PredictionMatrix, rows: slice, members: Array) -> Array:
    """Return how far each usable entry is from the target, (members, rows)."""
    if votes.stored_proba is None:
        return votes.wrong(rows, members)
    y, given = votes.y[rows], votes.proba(rows, members)
    gaps = 1 - given[:, y, np.arange(len(y))] if votes.n_classes else given[:, 0] - y
    return np.abs(gaps) * votes.usable(rows, members) if votes.masked else np.abs(gaps)


def _check_no_id_column(table: Table, votes: PredictionMatrix) -> None:
    """Refuse distinct whole numbers, among fractions, far from the target."""
    if votes.n_classes or votes.n_rows < 2 * FEW_ROWS:
        return
    rows = spread(votes.n_rows, 500)
    y, numbers = votes.y[rows], votes.proba(rows)[:, 0]
    whole = np.flatnonzero((numbers == np.floor(numbers)).all(axis=1))
    found = [
        at
        for at in (whole.tolist() if 2 * len(whole) <= votes.n_members else ())
        if len(np.unique(numbers[at])) == len(y)
        and np.mean((numbers[at] - y) ** 2) > 2 * y.var()
    ]
    if found:
        raise ValueError(
            f"The columns {table.show(found)} hold distinct whole numbers far from the "
            "target, as an id does. Drop them, or name the id in id_column=."
        )


def _check_no_unfilled_rows(table: Table, votes: PredictionMatrix) -> None:
    """Refuse rows where all members say 0, if the target is as large as elsewhere."""
    find = _unfilled_labels if votes.stored_proba is None else _unfilled_numbers
    if not 3 <= len(zeros := find(votes)) < votes.n_rows:
        return
    sizes = np.abs(votes.y)
    if votes.stored_proba is None:
        sizes = votes.classes[votes.y] != 0
    if sizes[zeros].mean() > np.delete(sizes, zeros).mean() / 2:
        first = table.show_row(int(votes.stored_rows[zeros[0]]))
        raise ValueError(
            f"Every member predicts exactly zero on {len(zeros)} rows, from {first} "
            "on, though the target is no smaller there. Set rows that no fold "
            "predicted to NaN, or drop them."
        )


def _unfilled_numbers(votes: PredictionMatrix) -> Array:
    """Return the rows of zeros, unless the members may agree on them by chance."""
    assert votes.stored_proba is not None
    stored, rows = votes.stored_proba[:, -1], votes.stored_rows
    zeros = np.arange(votes.n_rows if votes.n_classes <= 2 else 0)
    for own in stored:
        if not len(zeros := zeros[own[rows[zeros]] == 0]):
            return zeros
    if votes.masked:
        zeros = zeros[votes.usable(zeros).all(axis=0)]
    # Models that count votes also agree on 0, but each of them says it elsewhere too.
    is_block = len(zeros) >= FEW_ROWS and zeros[-1] - zeros[0] == len(zeros) - 1
    if is_block or any(np.sum(own[rows] == 0) == len(zeros) for own in stored[1:]):
        return zeros
    return zeros[:0]


def _unfilled_labels(votes: PredictionMatrix) -> Array:
    """Return the first rows, if all say the label 0 for longer than by chance."""
    is_zero = votes.classes == 0

    def are_zero(rows: slice) -> Array:
        return is_zero[votes.labels(rows)].all(axis=0)

    if votes.masked or not are_zero(slice(0, 2 * FEW_ROWS)).all():
        return np.arange(0)
    length = 0
    for rows in blocks(votes.n_rows, votes.n_members):
        if not (found := are_zero(rows)).all():
            length = rows.start + int(found.argmin())
            break
    usual = are_zero(slice(length, None, max(1, votes.n_rows // 2000))).mean()
    return np.arange(length if usual**length < 1e-9 else 0)


def check_class_order(table: Table, votes: PredictionMatrix) -> None:
    """Refuse members that do far better with their classes in another order."""
    if not 2 <= votes.n_classes <= _MOST_CLASSES or votes.n_rows < 2 * FEW_ROWS:
        return
    orders, most_mended = {}, 0.0
    for member, counts, excess in _odd_confusions(votes):
        if (better := _better_order(counts, excess, votes.n_members)) is not None:
            orders[member], mended = better
            most_mended = max(most_mended, mended)
    # Selection passes over a minority that is merely worse than chance. With two labels
    # there is no telling that from a swap: leave-one-out makes a guess always wrong.
    has_two_labels = votes.stored_proba is None and votes.n_classes == 2
    if 2 * len(orders) < votes.n_members and (most_mended < 0.6 or has_two_labels):
        return
    found, classes = list(orders), votes.classes
    if votes.stored_proba is not None and table.values.ndim == 2:
        first, second = classes.tolist()
        raise ValueError(
            f"Each column is read as one model's probability of {second!r}, but "
            f"{table.show(found)} are lower on the rows of that class. If all are the "
            f"probability of {first!r}, pass classes={[second, first]}: the last class "
            "is the positive one. If only some are, subtract those from 1, or drop "
            "them if their model has another column."
        )
    fix = "Pass the order of the columns as classes=, or name them after the labels."
    if votes.stored_proba is None:
        fix = (
            "Decode any labels that are codes (a forest's trees predict positions in "
            "its classes_)."
        )
    raise ValueError(
        f"The members {table.show(found)} do far better with their classes reordered: "
        f"what {table.called(found[0])!r} gives as {show(classes)} fits "
        f"{show(classes[np.argsort(orders[found[0]])])}. {fix}"
    )


def _odd_confusions(votes: PredictionMatrix) -> Iterator[tuple[int, Array, Array]]:
    """Yield the members that another order of their classes might improve.

    With each come its counts of true classes by those that it favours, and their
    excess over chance.
    """
    size, everyone = votes.n_classes, np.arange(votes.n_members)
    rows = _some_of_each_class(votes, max(500, 20 * size))
    y = votes.y[rows].astype(np.intp)
    for block in blocks(votes.n_members, len(rows) * size, CACHE_SIZED):
        members = everyone[block]
        if votes.stored_proba is None:
            picks = votes.labels(rows, members)
        else:  # A rare class is favoured where it gets more than it usually does.
            given = votes.support(rows, members)
            picks = (given - given.mean(axis=2, keepdims=True)).argmax(axis=1)
        cells = (np.arange(len(members))[:, None] * size + y) * size + picks.astype(int)
        seen = cells[votes.usable(rows, members)] if votes.masked else cells.ravel()
        counts = np.bincount(seen, None, len(members) * size**2).reshape(-1, size, size)
        true, said = counts.sum(axis=2, keepdims=True), counts.sum(1, keepdims=True)
        excess = counts - true * said / np.maximum(true.sum(axis=1, keepdims=True), 1)
        most_gained = excess.max(axis=2).sum(axis=1) - excess.trace(axis1=1, axis2=2)
        for at in np.flatnonzero(most_gained > FEW_ROWS):
            yield int(members[at]), counts[at], excess[at]


def _better_order(
    counts: Array, excess: Array, n_tried: int
) -> tuple[Array, float] | None:
    """Return the column that fits each class, if luck cannot explain the gain.

    With it comes the share of the moved classes' errors that this order mends.
    """
    codes, order = linear_sum_assignment(excess, maximize=True)
    moved = codes[order != codes]
    before, after = excess[moved, moved].sum(), excess[moved, order[moved]].sum()
    n_before, n_after = counts[moved, moved].sum(), counts[moved, order[moved]].sum()
    # Hoeffding's bound, over all the orders that move so many classes.
    log_odds = len(moved) * np.log(len(codes)) + np.log(n_tried / _FALSE_ALARMS)
    is_sure = (after - before) ** 2 > 2 * (n_before + n_after) * log_odds
    if not is_sure or after <= 2 * before:
        return None
    return order, (n_after - n_before) / max(counts[moved].sum() - n_before, 1)


def _warn_of_no_skill(votes: PredictionMatrix) -> None:
    """Warn unless some member follows the target more than luck would."""
    if votes.n_rows < 100 or votes.y.min() == votes.y.max():
        return
    members, bar = np.arange(votes.n_members), -ndtri(0.01 / votes.n_members)
    # A few rows nearly always do. Faint skill needs more, and is sought in few members.
    for count, tried in (500, members), (20_000, members[spread(len(members), 30)]):
        rows = _some_of_each_class(votes, count)
        if any(_skill(votes, rows, member) > bar for member in tried.tolist()):
            return
    warn(
        "No member predicts y_true clearly better than chance. Check that the rows are "
        "in the order of y_true, or join them by id_column=, and that the predictions "
        "are of this target, on its scale."
    )


def _skill(votes: PredictionMatrix, rows: Array, member: int) -> float:
    """Return by how many standard errors a member beats its own shuffled rows."""
    members = np.array([member])
    rows = rows[votes.usable(rows, members)[0]] if votes.masked else rows
    rows = rows[spread(len(rows), max(200, 2**20 // votes.width))]
    if len(rows) < 2:
        return 0.0
    y, given = votes.y[rows], votes.usable_support(rows, members)[0]
    if votes.n_classes:
        given -= given.mean(axis=1, keepdims=True)
        prior = np.bincount(y, minlength=votes.n_classes) / len(y)
        variance = (prior @ given**2 - (prior @ given) ** 2).sum()
        return float(given[y, np.arange(len(y))].sum() / np.sqrt(max(variance, 1e-20)))
    # Predictions on another scale, such as logarithms, would still correlate.
    if given.max() < y.min() or given.min() > y.max():
        return 0.0
    ranks = rankdata([given[0], y], axis=1) - (len(y) + 1) / 2
    noise = np.sqrt((ranks**2).sum(axis=1).prod() / len(y))
    return float(ranks[0] @ ranks[1] / (noise or 1))


def _some_of_each_class(votes: PredictionMatrix, count: int) -> Array:
    """Return about `count` spaced rows, in which rare classes are not lost."""
    rows = np.arange(votes.n_rows)
    if votes.n_rows <= count or not 0 < votes.n_classes <= count / 4:
        return rows[spread(votes.n_rows, count)]
    order, share = np.argsort(votes.y, kind="stable"), count // votes.n_classes
    parts = np.split(order, np.bincount(votes.y).cumsum()[:-1])
    return np.sort(np.concatenate([own[spread(len(own), share)] for own in parts]))
