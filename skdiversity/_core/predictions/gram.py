"""Inner products between members, on which most criteria are built."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ..utils.memory import CACHE_SIZED, blocks, fits_in_memory
from ..utils.typing import Array
from .aggregate import agreements, compact, has_many_labels, residuals
from .matrix import PredictionMatrix
from .tasks import code_dtype

MAX_PAIRWISE_MEMBERS = 10_000
_SMALL_POOL, _QUICK_POOL = 512, 256  # Up to these, a whole matrix is small, and quick.
_GRAMS_ALIVE = 8  # Choosing a size keeps one matrix for each fold, beside other tables.
_SPARE_ROWS = 15  # So many more rows about double the time of reading the vectors.
_WORDS_PER_SUM = 12_000  # Several such tables fit the cache.
_CACHE_LINE = 64  # In bytes.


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

    One BLAS product gives the whole matrix, which suits a small pool, and a search
    through all of a large one. A search for a few members computes only their rows.
    So does any search in a pool whose matrix would be larger than its predictions.
    """

    def __init__(self, votes: PredictionMatrix, is_part: bool = False) -> None:
        self.votes = votes
        n_members, whole = votes.n_members, votes.parent or votes
        self._may_be_whole = fits_in_memory(8 * _GRAMS_ALIVE * n_members**2) and (
            n_members <= max(_SMALL_POOL, whole.n_rows * votes.width)
        )
        # The parts of a partition serve searches through every size.
        self._lazy = not self._may_be_whole or (n_members > _QUICK_POOL and not is_part)
        self._n_alive = _GRAMS_ALIVE if is_part else 2
        self._rows: dict[int, Array] = {}
        self._asked = np.zeros(n_members)

    def vectors(self, block: slice) -> Array:
        """Return a new array of shape (members, width, rows)."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of entries per member and row."""
        return 1

    def row(self, member: int) -> Array:
        """Return the products of one member with every member."""
        if self.votes.parts:
            return np.sum([part.row(member) for part in self._parts], axis=0)
        if self._may_be_whole and 4 * len(self._rows) > self.votes.n_members:
            self._lazy, self._rows = False, {}
        if not self._lazy:
            return self._matrix[member]
        row = self._rows.get(member)
        if row is None:
            row = self._compute_row(member)
        self._asked += row
        return row

    def among(self, members: Array) -> Array:
        """Return the products among a few members."""
        return np.array([self.row(member)[members] for member in members])

    @cached_property
    def diagonal(self) -> Array:
        """The product of each member with itself."""
        if self.votes.parts:
            return np.sum([part.diagonal for part in self._parts], axis=0)
        return self.squares() if self._lazy else self._matrix.diagonal().copy()

    @cached_property
    def _matrix(self) -> Array:
        return self.products(None)

    def products(self, members: Array | None) -> Array:
        """Compute the products of some members, or of all, with every member."""
        n_members = self.votes.n_members
        sums = np.zeros((n_members if members is None else len(members), n_members))
        for vectors in self._scaled_blocks():
            sums += (vectors if members is None else vectors[members]) @ vectors.T
        return sums

    def squares(self) -> Array:
        """Compute the diagonal alone."""
        return np.sum([np.vecdot(v, v) for v in self._scaled_blocks()], axis=0)

    def _compute_row(self, member: int) -> Array:
        members = self._batch_with(member)
        rows = self.products(members)
        rows[np.arange(len(members)), members] = self.diagonal[members]
        if self._has_room(len(members)):
            self._rows.update(zip(members.tolist(), rows, strict=True))
        return rows[0]

    def _batch_with(self, member: int) -> Array:
        """Add the members that a search is likely to ask for, at little more cost."""
        extra = _SPARE_ROWS * (8 if self._kept_blocks is None else 1)
        if not self._has_room(extra + 1):
            return np.array([member])
        ranking = np.argsort(self.diagonal + 2 * self._asked)
        missing = np.ones(self.votes.n_members, dtype=bool)
        missing[[member, *self._rows]] = False
        return np.append(member, ranking[missing[ranking]][:extra])

    def _has_room(self, n_rows: int) -> bool:
        """Tell whether more rows fit, in no more memory than the vectors would take."""
        if self._may_be_whole:
            return True
        n_rows += len(self._rows)
        is_small = n_rows <= self.votes.n_rows * self.width
        return is_small and fits_in_memory(
            8 * _GRAMS_ALIVE * n_rows * self.votes.n_members
        )

    @cached_property
    def _parts(self) -> list[Gram]:
        return [part.derived(self._of_part) for part in self.votes.parts]

    @classmethod
    def _of_part(cls, part: PredictionMatrix) -> Gram:
        return cls(part, is_part=True)

    def _scaled_blocks(self) -> Iterable[Array]:
        return self._kept_blocks or map(self._scaled, self._blocks)

    @cached_property
    def _kept_blocks(self) -> list[Array] | None:
        """The vectors, if they will be read again and fit in memory."""
        n_entries = self.votes.n_members * self.width * self.votes.n_rows
        if self._lazy and fits_in_memory(8 * self._n_alive * n_entries):
            return list(map(self._scaled, self._blocks))
        return None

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
        votes = compact(self.votes)
        return 1 if votes.n_classes == 2 else votes.width

    def vectors(self, block: slice) -> Array:
        """Return support minus the one-hot truth."""
        return residuals(compact(self.votes), block, None)


class LabelGram(Gram):
    """`ResidualGram` of unmasked labels, at a cost that no number of classes raises."""

    def products(self, members: Array | None) -> Array:
        """Count where two members agree, plus 1, less 1 for each that is right."""
        votes, wrong = self.votes, self.squares() / 2
        sums = (wrong if members is None else wrong[members])[:, None] + wrong
        for block in blocks(votes.n_rows, min(votes.n_members, 256), 4 * CACHE_SIZED):
            labels = votes.labels(block).astype(code_dtype(votes.n_classes), order="C")
            weight = None if votes.sample_weight is None else votes.row_weight[block]
            sums += agreements(labels, weight, members)
        return sums - votes.total_weight

    def squares(self) -> Array:
        """Count 2 for each mistake."""
        return 2 * (1 - self.votes.accuracies) * self.votes.total_weight

    @cached_property
    def _kept_blocks(self) -> None:
        return None


def residual_gram(votes: PredictionMatrix) -> Gram:
    """Return the fastest source of the products of the members' residuals."""
    is_faster = votes.has_hard_labels and has_many_labels(votes)
    return votes.derived(LabelGram if is_faster else ResidualGram)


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
        return self.votes.weigh_errors(self.votes.row_weight)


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
        for block in blocks(len(self.bits), len(words), CACHE_SIZED):
            ones = np.bitwise_count(self.bits[block] & words)
            counts[block] = ones.sum(axis=1, dtype=np.uint32)
        return counts


class ErrorsByRow:
    """`PackedErrors` for a tall, wide table. It reads only the rows that matter.

    Those are the rows on which a member is wrong or, if they are fewer, right.
    """

    MIN_ROWS, MIN_MEMBERS = 100_000, 256  # Below either, `PackedErrors` is as fast.

    def __init__(self, votes: PredictionMatrix) -> None:
        self._n_members, n_words = votes.n_members, -(-votes.n_members // 64)
        self._words = _aligned_words(votes.n_rows, n_words)
        # A second copy gives the errors of 32 members in one piece of memory.
        self._columns = np.empty((2 * n_words, votes.n_rows), "<u4")
        parts = blocks(votes.n_rows, votes.n_members, 2 * CACHE_SIZED)
        # Padded rows can be packed as one run, which is much faster than one by one.
        padded = np.zeros((parts[0].stop, 64 * n_words), bool)
        for block in parts:
            wrong = padded[: block.stop - block.start]
            labels, y = votes.labels(block).T, votes.y[block, None]
            np.not_equal(labels, y, out=wrong[:, : votes.n_members])
            packed = np.packbits(wrong, bitorder="little").reshape(len(wrong), -1)
            self._words[block] = packed.view(np.uint64)
            self._columns[:, block] = packed.view("<u4").T
        self._chunk = blocks(votes.n_rows, n_words, _WORDS_PER_SUM)[0].stop
        n_tables = 2 * (votes.n_rows // self._chunk).bit_length() + 1
        self._tables = [_aligned_words(self._chunk, n_words) for _ in range(n_tables)]
        self.diagonal = self._count(np.arange(votes.n_rows))

    def row(self, member: int) -> Array:
        """Return the joint errors of one member with every member."""
        bits = self._columns[member // 32] & (1 << member % 32)
        n_rows, n_wrong = len(bits), int(self.diagonal[member])
        # NumPy lists the flags twice as fast if over a tenth are set, so some more are.
        flags = np.ones(n_rows + n_rows // 8, dtype=bool)
        if 2 * n_wrong <= n_rows:
            np.not_equal(bits, 0, out=flags[:n_rows])
            return self._count(np.flatnonzero(flags)[:n_wrong])
        np.equal(bits, 0, out=flags[:n_rows])
        return self.diagonal - self._count(np.flatnonzero(flags)[: n_rows - n_wrong])

    def _count(self, rows: Array) -> Array:
        """Count each member's errors on some rows, with adders that work on bits.

        Three tables of one place value add up to one of that value and one of the next.
        """
        n_chunks, spare = len(rows) // self._chunk, self._tables.copy()
        chunks, rest = np.split(rows, [n_chunks * self._chunk])
        places: list[list[Array]] = [[] for _ in range(n_chunks.bit_length())]
        for chunk in chunks.reshape(n_chunks, self._chunk):
            carry = self._words.take(chunk, axis=0, out=spare.pop(), mode="clip")
            for tables in places:
                if len(tables) < 2:
                    tables.append(carry)
                    break
                # The carry is the opposite of the sum, unless all three are equal.
                other, total = tables.pop(), tables[0]
                carry ^= other
                other ^= total
                total ^= carry
                carry |= other
                carry ^= total
                spare.append(other)
        counts = _count_bits(self._words[rest])
        for place, tables in enumerate(places):
            counts += 2.0**place * sum(map(_count_bits, tables))
        return counts[: self._n_members]


def _count_bits(words: Array) -> Array:
    """Count the ones in each column of bits, for fewer than 2**16 rows."""
    groups = np.zeros((15, -(-len(words) // 15), words.shape[1]), np.uint64)
    groups.reshape(-1, words.shape[1])[: len(words)] = words
    # Every fourth bit of 15 rows adds up in half a byte, so a word holds 16 counts.
    bits = groups >> np.arange(4, dtype=np.uint64).reshape(4, 1, 1, 1)
    bits &= 0x1111_1111_1111_1111
    pairs = bits.sum(axis=1).view(np.uint8)
    counts = np.concatenate([pairs & 15, pairs >> 4]).sum(axis=1, dtype=np.uint16)
    return counts.T.ravel().astype(np.float64)


def joint_errors(votes: PredictionMatrix) -> PackedErrors | ErrorsByRow | ErrorGram:
    """Return the fastest source of joint error weights for these votes."""
    if votes.masked or votes.sample_weight is not None:
        return votes.derived(ErrorGram)
    is_tall = votes.n_rows >= ErrorsByRow.MIN_ROWS
    if is_tall and votes.n_members >= ErrorsByRow.MIN_MEMBERS:
        return votes.derived(ErrorsByRow)
    return votes.derived(PackedErrors)


def _aligned_words(n_rows: int, n_words: int) -> Array:
    """Return an empty table that starts on a cache line, so its rows span fewer."""
    memory = np.empty(8 * n_rows * n_words + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start - _CACHE_LINE].view(np.uint64).reshape(n_rows, n_words)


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
