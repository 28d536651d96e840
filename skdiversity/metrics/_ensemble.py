"""One weighted subset of a pool, with the sums that its metrics share."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._core.predictions.aggregate import (
    aggregate,
    agreements,
    compact,
    has_many_labels,
)
from .._core.predictions.gram import check_pairwise_size
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import winners
from .._core.utils.checks import check_option, check_per_member
from .._core.utils.memory import CACHE_SIZED, blocks
from .._core.utils.typing import Array
from .._tables.read import TableLike
from .._tables.table import Table, position_names
from .._tables.validation import as_matrix
from ._formulas import (
    MOMENT_MEASURES,
    ROW_MEASURES,
    Moments,
    PairTable,
    margins_of,
    ratio,
)

MARGIN_KINDS = ("sum", "max")
_PAIRWISE = ("disagreement", "double_fault", "q_statistic", "correlation", "kappa")


class EnsembleStats:
    """Members with weights, judged on usable entries only: nothing is filled in."""

    def __init__(self, votes: PredictionMatrix, weights: Array | None = None) -> None:
        self.votes = votes
        weights = np.ones(votes.n_members) if weights is None else weights
        self.pool_weights = weights / weights.sum()
        self.members = np.flatnonzero(weights)
        self.weights = self.pool_weights[self.members]
        self.size = len(self.members)
        # None reads all members without copying them.
        self._columns = None if self.size == votes.n_members else self.members

    def measure(self, name: str) -> float:
        """Return a diversity measure by its name."""
        if name in ROW_MEASURES:
            terms, counts = ROW_MEASURES[name](*self._wrong_share_and_voters)
            weight = self.row_weight * counts
            return float(ratio(terms @ weight, weight.sum(), 0.0))
        if name in MOMENT_MEASURES:
            return float(MOMENT_MEASURES[name](self._moments))
        return 1.0 if self.size == 1 else self._mean_over_pairs(name)

    def margins(self, kind: str = "sum") -> Array:
        """Return each row's margin; NaN where no member has a usable entry."""
        check_option("kind", kind, MARGIN_KINDS)
        shares, voted = self._aggregate
        margins = margins_of(shares, compact(self.votes).y, kind).clip(-1, 1)
        return np.where(voted, margins, np.nan)

    def mean(self, values: Array) -> float:
        """Average over the rows that got a vote."""
        return float(values @ self.row_weight / self.row_weight.sum())

    @cached_property
    def row_weight(self) -> Array:
        """Row weights, zero where no member has a usable entry."""
        votes = self.votes
        if not votes.masked:
            return votes.row_weight
        return votes.row_weight * votes.usable(members=self._columns).any(axis=0)

    @property
    def vote_is_right(self) -> Array:
        """Whether the vote is right on each row."""
        return winners(self._aggregate[0]) == compact(self.votes).y

    @property
    def wrong_share(self) -> Array:
        """The weight of the members wrong on each row."""
        return self._wrong_share_and_voters[0]

    @property
    def accuracies(self) -> Array:
        """Each member's accuracy."""
        return self.votes.accuracies[self.members]

    def pair_table(self, first: slice = slice(None)) -> tuple[PairTable, Array]:
        """Pair some members with every member; also mark pairs that share a row."""
        both, wrong_and_usable, usable = self._pair_sums
        if not self.votes.masked:
            total = self.votes.total_weight
            errors = both.diagonal() / total
            table = PairTable(errors[first, None], errors, both[first] / total)
            return table, np.ones(table.both.shape, dtype=bool)
        shared = usable[first] > 0
        common = np.where(shared, usable[first], 1.0)
        sums = wrong_and_usable[first], wrong_and_usable.T[first], both[first]
        return PairTable(*(part / common for part in sums)), shared

    def pairwise(self, measure: str) -> Array:
        """Return a measure for every pair; NaN if the two share no row."""
        check_option("measure", measure, _PAIRWISE)
        if measure == "kappa":
            return self._cohens_kappa()
        table, shared = self.pair_table()
        return np.where(shared, getattr(table, measure)(), np.nan)

    def _cohens_kappa(self) -> Array:
        check_pairwise_size(self.size, "Cohen's kappa")
        votes = self.votes
        count = self._compare_labels if has_many_labels(votes) else self._multiply_codes
        agree, chance = count()
        total = self._pair_sums[2] if votes.masked else votes.total_weight
        agree, chance = ratio(agree, total, np.nan), ratio(chance, total**2, np.nan)
        return np.where(np.isnan(agree), np.nan, ratio(agree - chance, 1 - chance, 1.0))

    def _compare_labels(self) -> tuple[Array, Array]:
        """Sum the agreements, and the products of two members' counts of a class."""
        votes, size = self.votes, self.size
        labels = votes.labels(members=self._columns).astype(np.int32, order="C")
        if not votes.masked:
            counts = np.array(
                [np.bincount(row, votes.row_weight, votes.n_classes) for row in labels]
            )
            return agreements(labels, votes.sample_weight), counts @ counts.T
        usable = votes.usable(members=self._columns)
        members, rows = np.nonzero(usable)
        by_class = labels[members, rows] * np.intp(size) + members
        shape = votes.n_classes * size, votes.n_rows
        said = sparse.csr_array((votes.row_weight[rows], (by_class, rows)), shape)
        seen, chance = usable.T.astype(np.float64, order="C"), np.zeros((size, size))
        for start in range(0, said.shape[0], size):
            said_and_usable = said[start : start + size] @ seen
            chance += said_and_usable * said_and_usable.T
        # Each member hides behind a label of its own, which agrees with no other's.
        hidden = -1 - np.arange(size, dtype=np.int32)[:, None]
        agree = agreements(np.where(usable, labels, hidden), votes.sample_weight)
        np.fill_diagonal(agree, votes.row_weight @ seen)
        return agree, chance

    def _multiply_codes(self) -> tuple[Array, Array]:
        """Return the sums of `_compare_labels`, faster if the classes are few."""
        votes = self.votes
        agree, chance = np.zeros((2, self.size, self.size))
        for code in range(votes.n_classes):
            said_and_usable = np.zeros((self.size, self.size if votes.masked else 1))
            for block in blocks(votes.n_rows, self.size):
                said = votes.labels(block, self._columns) == code
                if votes.masked:
                    usable = votes.usable(block, self._columns)
                    said &= usable
                else:
                    usable = np.ones((1, said.shape[1]), dtype=bool)
                agree += self._product(said, said, block)
                said_and_usable += self._product(said, usable, block)
            chance += said_and_usable * said_and_usable.T
        return agree, chance

    @cached_property
    def _aggregate(self) -> tuple[Array, Array]:
        return aggregate(compact(self.votes), self.pool_weights)

    @cached_property
    def _wrong_share_and_voters(self) -> tuple[Array, Array]:
        votes = self.votes
        wrong, vote_weight = np.empty(votes.n_rows), np.ones(votes.n_rows)
        voters = np.full(votes.n_rows, self.size)
        for block in blocks(votes.n_rows, self.size, CACHE_SIZED):
            wrong[block] = self.weights @ votes.wrong(block, self._columns)
            if votes.masked:
                usable = votes.usable(block, self._columns)
                vote_weight[block] = self.weights @ usable
                voters[block] = usable.sum(axis=0)
        return np.minimum(ratio(wrong, vote_weight, 0.0), 1.0), voters

    @cached_property
    def _moments(self) -> Moments:
        errors = 1 - self.accuracies
        mean = float(self.weights @ errors)
        self_weight = float(self.weights @ self.weights)
        self_error = float(self.weights**2 @ errors)
        if not self.votes.masked:
            mean_square = self.mean(self.wrong_share**2)
        elif self.size == 1:
            mean_square = mean
        else:
            # A row's few usable members would overstate the variance of the whole
            # subset. Pairs estimate it without bias.
            others = 1 - self_weight
            mean_square = mean - self._mean_over_pairs("disagreement") * others / 2
            self_error = mean_square - self._mean_over_pairs("double_fault") * others
        return Moments(self.size, mean, mean_square, self_weight, self_error)

    @cached_property
    def _pair_sums(self) -> tuple[Array, Array, Array]:
        check_pairwise_size(self.size, "A pairwise measure")
        votes = self.votes
        both = np.zeros((self.size, self.size))
        shape = both.shape if votes.masked else 0
        wrong_and_usable, usable = np.zeros(shape), np.zeros(shape)
        for block in blocks(votes.n_rows, min(self.size, 1024)):
            wrong = votes.wrong(block, self._columns)
            both += self._product(wrong, wrong, block)
            if votes.masked:
                seen = votes.usable(block, self._columns)
                wrong_and_usable += self._product(wrong, seen, block)
                usable += self._product(seen, seen, block)
        return both, wrong_and_usable, usable

    def _product(self, first: Array, second: Array, block: slice) -> Array:
        """Return the row weight on which two sets of flags are both True."""
        if self.votes.sample_weight is not None:
            return (first * self.votes.sample_weight[block]) @ second.T
        left = first.astype(np.float32)  # Exact, since a block has under 2**24 rows.
        return left @ (left if second is first else second.astype(np.float32)).T

    def _mean_over_pairs(self, name: str) -> float:
        total = weight = 0.0
        for first in blocks(self.size, self.size):
            table, shared = self.pair_table(first)
            pair_weight = np.outer(self.weights[first], self.weights) * shared
            np.fill_diagonal(pair_weight[:, first], 0.0)
            total += float(np.vdot(getattr(table, name)(), pair_weight))
            weight += pair_weight.sum()
        return float(total / weight) if weight else np.nan


def as_stats(
    y_true: ArrayLike,
    predictions: TableLike | Table,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
) -> EnsembleStats:
    """Check a public metric's arguments."""
    votes = as_matrix(
        y_true,
        predictions,
        voting=voting,
        classes=classes,
        mask=mask,
        sample_weight=sample_weight,
    )
    if weights is None:
        return EnsembleStats(votes)
    names = votes.names or position_names(votes.n_members)
    return EnsembleStats(votes, check_per_member(weights, "weights", names))
