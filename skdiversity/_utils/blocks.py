"""Work in blocks, so that memory stays bounded and memory maps stay on disk."""

from collections.abc import Callable, Iterator

from sklearn import get_config

from .typing import Array

CACHE_SIZED = 2**17
"""Entries per block for element-wise work, which is fastest inside the CPU cache."""

BLAS_SIZED = LARGEST_BLOCK = 2**21
"""Entries per block for matrix products, which need long rows."""


def blocks(length: int, width: int, entries: int = BLAS_SIZED) -> list[slice]:
    """Cut ``range(length)`` so that a block times `width` holds about `entries`."""
    step = max(1, min(entries, LARGEST_BLOCK) // max(1, width))
    return [slice(at, min(at + step, length)) for at in range(0, length, step)]


def fits_in_memory(n_bytes: float) -> bool:
    """Tell whether scikit-learn's ``working_memory`` setting allows an array."""
    return bool(n_bytes <= get_config()["working_memory"] * 2**20)


class BlockStream:
    """Row blocks of a derived array: kept if they fit, else recomputed per pass."""

    def __init__(
        self, compute: Callable[[slice], Array], n_rows: int, width: int, entries: int
    ) -> None:
        self._compute = compute
        self._blocks = blocks(n_rows, width, entries)
        self._kept: list[tuple[slice, Array]] | None = None
        if fits_in_memory(8 * n_rows * width):
            self._kept = list(self)

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        if self._kept is not None:
            return iter(self._kept)
        return ((block, self._compute(block)) for block in self._blocks)
