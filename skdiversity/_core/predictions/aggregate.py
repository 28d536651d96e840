"""Add up the vote of a subset, at a cost that many classes do not raise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..utils.memory import CACHE_SIZED, blocks
from ..utils.typing import Array
from .matrix import ALL, PredictionMatrix
from .rules import SOFT, shared_wins, win_shares
from .tasks import code_dtype

MANY_CLASSES = 12
"""Above this, comparing labels is faster than multiplying their one-hot codes."""


def has_many_labels(votes: PredictionMatrix) -> bool:
    """Tell whether the members vote with labels, of many classes."""
    if votes.abstains:  # Silence is a vote for every class, so none can be dropped.
        return False
    return votes.rule.reads_labels and votes.n_classes > MANY_CLASSES


def compact(votes: PredictionMatrix) -> PredictionMatrix:
    """Renumber many classes on each row, counting only the labels that it holds.

    That leaves at most one class more than there are members. The order is kept, so
    whatever treats all classes alike gives the same result, ties included.
    """
    return votes.derived(_renumber)[0] if has_many_labels(votes) else votes


def original_codes(votes: PredictionMatrix, codes: Array, rows: Array) -> Array:
    """Translate one code of ``compact(votes)`` for each of some rows."""
    return votes.derived(_renumber)[1][rows, codes] if has_many_labels(votes) else codes


def _renumber(votes: PredictionMatrix) -> tuple[PredictionMatrix, Array]:
    most = min(votes.n_members + 1, votes.n_classes)
    ranks = np.empty((votes.n_members + 1, votes.n_rows), code_dtype(most))
    originals = np.zeros((votes.n_rows, most), code_dtype(votes.n_classes))
    for block in blocks(votes.n_rows, len(ranks), CACHE_SIZED):
        y, labels = votes.y[block], votes.labels(block)
        if votes.masked:
            labels = np.where(votes.usable(block), labels, y)
        held = np.vstack([y, labels]).T.astype(originals.dtype, order="C")
        order = held.argsort(axis=1, kind="stable")
        ascending = np.take_along_axis(held, order, axis=1)
        rank: Array = np.zeros(held.shape, ranks.dtype)
        is_new = ascending[:, 1:] != ascending[:, :-1]
        is_new.cumsum(axis=1, dtype=rank.dtype, out=rank[:, 1:])
        np.put_along_axis(ranks[:, block].T, order, rank, axis=1)
        np.put_along_axis(originals[block], rank, ascending, axis=1)
    renumbered = replace(
        votes,
        y=ranks[0],
        classes=np.arange(max(2, int(ranks.max()) + 1)),
        stored_labels=ranks[1:],
        stored_proba=None,
        stored_mask=votes.usable() if votes.masked else None,
        label_offset=0,
        rows=None,
        parent=None,
    )
    return renumbered, originals


def agreements(
    labels: Array, row_weight: Array | None, members: Array | None = None
) -> Array:
    """Return the row weight on which some members agree with each member.

    `labels` has shape (members, rows). None stands for all members.
    """
    firsts = range(len(labels)) if members is None else members
    agreed = np.zeros((len(firsts), len(labels)))
    for at, member in enumerate(firsts):
        start = at if members is None else 0  # The other half mirrors this one.
        same = labels[start:] == labels[member]
        if row_weight is None:
            agreed[at, start:] = np.bitwise_count(np.packbits(same, axis=1)).sum(axis=1)
        else:
            agreed[at, start:] = np.einsum("mr,r->m", same, row_weight)
    return agreed + np.triu(agreed, 1).T if members is None else agreed


_FEW_PICKS = 255  # So many votes can be counted in a byte.
_FEW_CLASSES = 24  # Beyond, looking up each vote's class is faster than trying all.

Change = list[tuple[int, float]]
"""The members that enter or leave, each with its signed change of weight."""


def aggregate(votes: PredictionMatrix, weights: Array) -> tuple[Array, Array]:
    """Return class shares, (classes, rows), and which rows got any vote."""
    members = np.flatnonzero(weights)
    amounts = weights[members]
    totals = np.empty((votes.width, votes.n_rows))
    vote_weight = np.full(votes.n_rows, amounts.sum())
    width = 1 if has_many_labels(votes) else votes.width
    for block in blocks(votes.n_rows, len(members) * width):
        totals[:, block] = _block_totals(votes, block, members, amounts)
        if votes.masked:
            vote_weight[block] = amounts @ votes.usable(block, members)
    return _shares(votes, totals, vote_weight, vote_weight > 0)


def add_member(
    totals: Array, votes: PredictionMatrix, member: int, amount: float
) -> None:
    """Add one member's weighted support to contiguous totals, (classes, rows)."""
    if votes.has_hard_labels:
        totals.reshape(-1)[_cells(votes, ALL, np.array([member]))[0]] += amount
    else:
        totals += amount * votes.support(members=np.array([member]))[0]


def against_pool_vote(votes: PredictionMatrix, weights: Array) -> PredictionMatrix:
    """Return the predictions with the whole pool's vote in place of the targets.

    A tie goes to the class that wins most often, whatever its name.
    """
    if not votes.task.has_classes:
        return votes.against(aggregate(votes, weights)[0][0].astype(votes.y.dtype))
    rows, codes, parts = _pool_wins(votes, weights)
    wins = np.bincount(codes, parts * votes.row_weight[rows])
    order = np.lexsort((-wins[codes], rows))
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    return votes.against(codes[order[firsts]])


def against_pool_winners(votes: PredictionMatrix, weights: Array) -> PredictionMatrix:
    """Like `against_pool_vote`, but divide a tied row into one for each tied class."""
    if not votes.task.has_classes:
        return against_pool_vote(votes, weights)
    rows, codes, parts = _pool_wins(votes, weights)
    if len(rows) == votes.n_rows:
        return votes.against(codes)
    divided = votes.take(rows)
    return replace(divided, y=codes, sample_weight=parts * divided.row_weight)


def _pool_wins(votes: PredictionMatrix, weights: Array) -> tuple[Array, Array, Array]:
    votes = votes.with_neutral_ties()
    rows, codes, parts = shared_wins(aggregate(compact(votes), weights)[0])
    return rows, original_codes(votes, codes, rows).astype(votes.y.dtype), parts


def staged_votes(
    votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield `aggregate` for each subset, reading only the members that changed."""
    totals = np.zeros((votes.width, votes.n_rows))
    vote_weight, voters = np.zeros((2, votes.n_rows))
    for change in _changes(subsets, votes.n_members):
        for member, picks in change:
            one = np.array([member])
            usable = votes.usable(members=one)[0] if votes.masked else 1.0
            amount = picks * weights[member]
            support = votes.usable_support(members=one)[0]
            totals += support if amount == 1 else amount * support
            vote_weight += amount * usable
            voters += picks * usable
        shares, voted = _shares(votes, totals, vote_weight, voters > 0)
        if votes.abstains:  # Skipping such rows would favour subsets that say little.
            shares, voted = np.where(voted, shares, votes.forfeit), voted | True
        yield shares, voted


def staged_losses(
    votes: PredictionMatrix,
    subsets: Sequence[Array],
    weights: Array,
    row_loss: Callable[[Array], Array],
    row_weight: Array | None = None,
) -> Array:
    """Average a loss of the class shares for each subset; NaN if no row got a vote."""
    row_weight = votes.row_weight if row_weight is None else row_weight
    losses = np.full(len(subsets), np.nan)
    for stage, (shares, voted) in enumerate(staged_votes(votes, subsets, weights)):
        if voted.any():
            weight = row_weight * voted
            losses[stage] = np.einsum("r,r", row_loss(shares), weight) / weight.sum()
    return losses


def staged_errors(
    votes: PredictionMatrix,
    subsets: Sequence[Array],
    weights: Array,
    balanced: bool = False,
) -> Array:
    """Return the error rate of each subset's vote, in which a tie is partly right."""
    row_weight = votes.balanced_row_weight() if balanced else None
    votes = compact(votes)
    true = votes.y, np.arange(votes.n_rows)

    def missed(shares: Array) -> Array:
        return 1 - win_shares(shares)[true]

    return staged_losses(votes, subsets, weights, missed, row_weight)


def staged_brier(
    votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
) -> Array:
    """Return the Brier loss of each subset's vote; NaN if no row got a vote."""
    votes = compact(votes)
    if votes.has_hard_labels:
        changes = list(_changes(subsets, votes.n_members))
        order = [change[0][0] for change in changes if len(change) == 1]
        is_chain = len(order) == len(changes) and all(c[0][1] == 1 for c in changes)
        is_plain = votes.sample_weight is None and (weights[order] == 1).all()
        is_small = 0 < len(order) <= _FEW_PICKS and votes.n_classes <= _FEW_CLASSES
        if is_chain and is_plain and is_small:
            return _prefix_label_brier(votes, np.array(order))
        return _staged_label_brier(votes, changes, weights)
    if votes.rule.is_linear and not votes.masked:
        return _staged_linear_brier(votes, subsets, weights)
    truth = 1.0 * votes.ideal()

    def squared_residual(shares: Array) -> Array:
        shares -= truth
        return np.einsum("kr,kr->r", shares, shares)

    return staged_losses(votes, subsets, weights, squared_residual)


def _staged_linear_brier(
    votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
) -> Array:
    """Keep the weighted sum of the members' residuals, whose mean is the vote's."""
    losses, totals, vote_weight = np.empty(len(subsets)), 0.0, 0.0
    for stage, change in enumerate(_changes(subsets, votes.n_members)):
        for member, picks in change:
            amount = picks * weights[member]
            totals += amount * residuals(votes, ALL, np.array([member]))[0]
            vote_weight += amount
        weighted = totals if votes.sample_weight is None else totals * votes.row_weight
        losses[stage] = np.vdot(weighted, totals) / vote_weight**2
    return losses / votes.total_weight


def residuals(votes: PredictionMatrix, rows: slice, members: Array | None) -> Array:
    """Return support minus the ideal vote, as a new array (members, classes, rows).

    Two classes' residuals mirror each other, so one, times √2, stands for both.
    """
    if votes.n_classes != 2:
        gaps = votes.support(rows, members)
        gaps -= votes.ideal(rows)
    elif votes.rule == SOFT and not votes.masked:
        second = votes.proba(rows, members)[:, 1:]
        gaps = np.subtract(second, votes.y[rows], dtype=np.float64, order="C")
        gaps *= np.sqrt(2)
    else:
        gaps = np.sqrt(2) * (1 - votes.true_support(rows, members))[:, None]
    return gaps


def _prefix_label_brier(votes: PredictionMatrix, order: Array) -> Array:
    """Return the Brier loss of the first 1, 2, ... equal votes, counted in bytes."""
    right, reached = np.zeros((2, len(order)))
    codes = np.arange(votes.n_classes, dtype=np.uint8)[:, None]
    for block in blocks(votes.n_rows, votes.n_classes, 2 * CACHE_SIZED):
        y = votes.y[block].astype(np.uint8)
        labels = np.empty((len(order), len(y)), np.uint8)
        for part in blocks(len(y), len(order), CACHE_SIZED // 4):
            rows = slice(block.start + part.start, block.start + part.stop)
            labels[:, part] = votes.labels(rows, order)
        counts = np.zeros((votes.n_classes, len(y)), np.uint8)
        for stage, said in enumerate(labels):
            given = (said == codes).view(np.uint8)
            counts += given
            given *= counts
            reached[stage] += given.sum(axis=0, dtype=np.uint8).sum(dtype=np.uint32)
            right[stage] += np.count_nonzero(said == y)
    # A vote that raises a count to c adds 2c - 1 to its square.
    sizes = np.arange(1, len(order) + 1)
    squares = (2 * reached.cumsum() / votes.n_rows - sizes) / sizes**2
    return np.maximum(squares - 2 * right.cumsum() / (sizes * votes.n_rows) + 1, 0.0)


def _staged_label_brier(
    votes: PredictionMatrix, changes: list[Change], weights: Array
) -> Array:
    """Update the squared residual from the one class that each member votes for."""
    members = np.unique([member for change in changes for member, _ in change])
    column = {member: at for at, member in enumerate(members.tolist())}
    losses = np.zeros(len(changes))
    for block in blocks(votes.n_rows, 1, 2**13):
        y, weight = votes.y[block], votes.row_weight[block]
        labels = np.ascontiguousarray(votes.labels(block, members))
        right = (labels == y) @ weight
        first_cell = np.arange(len(y)) * votes.n_classes
        totals = np.zeros(len(y) * votes.n_classes)
        block_weight, squares, true, vote_weight = weight.sum(), 0.0, 0.0, 0.0
        for stage, change in enumerate(changes):
            for member, picks in change:
                amount = picks * weights[member]
                cells = first_cell + labels[column[member]].astype(np.intp)
                before = totals.take(cells)
                squares += amount * (2 * (before @ weight) + amount * block_weight)
                totals[cells] = before + amount
                true += amount * right[column[member]]
                vote_weight += amount
            losses[stage] += (
                squares / vote_weight**2 - 2 * true / vote_weight + block_weight
            )
    return np.maximum(losses / votes.total_weight, 0.0)


def _block_totals(
    votes: PredictionMatrix, block: slice, members: Array, amounts: Array
) -> Array:
    """Return some members' weighted usable support, (classes, rows)."""
    if not has_many_labels(votes):
        return np.tensordot(amounts, votes.usable_support(block, members), 1)
    cells = _cells(votes, block, members)
    given = np.broadcast_to(amounts[:, None], cells.shape)
    if votes.masked:
        given = given * votes.usable(block, members)
    totals = np.bincount(cells.ravel(), given.ravel(), votes.n_classes * cells.shape[1])
    return totals.reshape(votes.n_classes, -1)


def _cells(votes: PredictionMatrix, block: slice, members: Array) -> Array:
    """Return where each label falls in a flat table of classes by a block's rows."""
    labels = votes.labels(block, members).astype(np.intp)
    return labels * labels.shape[1] + np.arange(labels.shape[1])


def _shares(
    votes: PredictionMatrix, totals: Array, vote_weight: Array, voted: Array
) -> tuple[Array, Array]:
    return votes.rule.shares(totals, np.where(voted, vote_weight, 1.0), 0), voted


def _changes(subsets: Sequence[Array], n_members: int) -> Iterator[Change]:
    before = np.zeros(n_members, np.intp)
    for subset in subsets:
        counts = np.bincount(subset, minlength=n_members)
        changed = (counts != before).nonzero()[0].tolist()
        yield [(member, float(counts[member] - before[member])) for member in changed]
        before = counts
