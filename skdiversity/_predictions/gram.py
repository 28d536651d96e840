"""Inner products between members, on which most criteria are built."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._utils.blocks import CACHE_SIZED, blocks, fits_in_memory
from .._utils.typing import Array
from .matrix import PredictionMatrix

MAX_PAIRWISE_MEMBERS = 10_000
_GRAMS_ALIVE = 8  # Choosing a size keeps one matrix for each fold, and their sums.


def check_pairwise_size(n_members: int, purpose: str) -> None:
    """Refuse work that is quadratic in a very large number of members."""
    if n_members > MAX_PAIRWISE_MEMBERS:
        raise ValueError(
            f"{purpose} compares every pair of members, which is limited to "
            f"{MAX_PAIRWISE_MEMBERS:,} members, but there are {n_members:,}. Shrink "
            "the pool first; forward search in select_members has no such limit."
        )


class Gram:
    """Row-weighted sums of products of per-member vectors.

    One BLAS product gives the whole matrix. When that would not fit in memory, each
    row is computed on demand instead.
    """

    def __init__(self, votes: PredictionMatrix) -> None:
        self.votes = votes
        self._lazy = not fits_in_memory(8 * _GRAMS_ALIVE * votes.n_members**2)

    def vectors(self, block: slice) -> Array:
        """Return a new array of shape (members, width, rows)."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of entries per member and row."""
        return 1

    def row(self, member: int) -> Array:
        """Return the products of one member with every member."""
        if not self._lazy:
            return self.matrix[member]
        scaled = map(self._scaled, self._blocks)
        row = np.sum([vectors @ vectors[member] for vectors in scaled], axis=0)
        row[member] = self.diagonal[member]
        return row

    def among(self, members: Array) -> Array:
        """Return the products among a few members."""
        return np.array([self.row(member)[members] for member in members])

    @cached_property
    def diagonal(self) -> Array:
        """The product of each member with itself."""
        if not self._lazy:
            return self.matrix.diagonal().copy()
        scaled = map(self._scaled, self._blocks)
        return np.sum([np.vecdot(vectors, vectors) for vectors in scaled], axis=0)

    @cached_property
    def matrix(self) -> Array:
        """All products."""
        matrix = np.zeros((self.votes.n_members,) * 2)
        if self.votes.parts:
            for part in self.votes.parts:
                matrix += part.derived(type(self)).matrix
            return matrix
        for vectors in map(self._scaled, self._blocks):
            matrix += vectors @ vectors.T
        return matrix

    @property
    def _blocks(self) -> list[slice]:
        # Short blocks would spend their time adding up matrices.
        n_members = min(self.votes.n_members, 2048)
        return blocks(self.votes.n_rows, n_members * self.width)

    def _scaled(self, block: slice) -> Array:
        vectors = self.vectors(block)
        if self.votes.sample_weight is not None:
            vectors *= np.sqrt(self.votes.sample_weight[block])
        return vectors.reshape(len(vectors), -1)


class ResidualGram(Gram):
    """Products of the members' residuals. Brier loss is its quadratic form."""

    @property
    def width(self) -> int:
        """One column is enough for two classes, whose residuals mirror each other."""
        return 1 if self.votes.n_classes == 2 else self.votes.width

    def vectors(self, block: slice) -> Array:
        """Return support minus the one-hot truth."""
        votes = self.votes
        if votes.n_classes == 2:
            return ((1 - votes.true_support(block)) * np.sqrt(2))[:, None]
        residuals = votes.support(block)
        residuals -= votes.ideal(block)
        return residuals


class ErrorGram(Gram):
    """The weight of the rows on which both of two members are wrong."""

    def vectors(self, block: slice) -> Array:
        """Return the error indicators."""
        return self.votes.errors(block)[:, None]

    def row(self, member: int) -> Array:
        """Return the joint errors of one member with every member."""
        row = super().row(member).copy()
        row[member] = self.diagonal[member]
        return row

    @cached_property
    def diagonal(self) -> Array:
        """Each member's errors. A filled-in chance of error must not be squared."""
        votes = self.votes
        if votes.parts:
            return np.sum([p.derived(ErrorGram).diagonal for p in votes.parts], axis=0)
        sums = [votes.errors(block) @ votes.row_weight[block] for block in self._blocks]
        return np.sum(sums, axis=0)


class PackedErrors:
    """`ErrorGram` for unweighted, unmasked rows: one bit per entry, and popcounts."""

    def __init__(self, votes: PredictionMatrix) -> None:
        n_words = -(-votes.n_rows // 64)
        self.bits = np.empty((votes.n_members, n_words), np.uint64)
        for words in blocks(n_words, 64 * votes.n_members, 2**20):
            wrong = votes.wrong(slice(64 * words.start, 64 * words.stop))
            self.bits[:, words] = _pack(wrong)
        self.diagonal = self._count(np.full(n_words, 2**64 - 1, np.uint64))

    def row(self, member: int) -> Array:
        """Return the joint errors of one member with every member."""
        return self._count(self.bits[member])

    def among(self, rows: Array, members: Array) -> Array:
        """Count some members' errors among the rows marked True."""
        words = _pack(rows[None])[0]
        used = np.flatnonzero(words)
        if 4 * len(used) * len(members) > self.bits.size:
            return self._count(words)[members]
        joint = self.bits[np.ix_(members, used)] & words[used]
        return np.bitwise_count(joint).sum(axis=1).astype(np.float64)

    def _count(self, words: Array) -> Array:
        counts = np.empty(len(self.bits))
        for block in blocks(*self.bits.shape, CACHE_SIZED):
            ones = np.bitwise_count(self.bits[block] & words)
            counts[block] = ones.sum(axis=1, dtype=np.uint32)
        return counts


def joint_errors(votes: PredictionMatrix) -> PackedErrors | ErrorGram:
    """Return the fastest source of joint error weights for these votes."""
    if votes.masked or votes.sample_weight is not None:
        return votes.derived(ErrorGram)
    return votes.derived(PackedErrors)


def _pack(flags: Array) -> Array:
    """Pack (members, rows) booleans into (members, words), padded with zeros."""
    n_members, n_rows = flags.shape
    if n_rows % 64:
        padded = np.zeros_like(flags, shape=(n_members, n_rows + -n_rows % 64))
        padded[:, :n_rows] = flags
        flags = padded
    if flags.flags.c_contiguous:
        return np.packbits(flags, axis=1, bitorder="little").view(np.uint64)
    # packbits is slow across strides, so add up eight whole rows at a time.
    eights = flags.T.view(np.uint8).reshape(-1, 8, n_members)
    packed = np.einsum("rbm,b->rm", eights, 2 ** np.arange(8, dtype=np.uint8))
    return np.ascontiguousarray(packed.T).view(np.uint64)
