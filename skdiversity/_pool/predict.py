"""Ask members for their predictions: once each."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from threadpoolctl import threadpool_limits

from .._predictions.labels import code_dtype
from .._predictions.rules import log_floored
from .._utils.blocks import blocks, fits_in_memory
from .._utils.parallel import Progress, run_tasks
from .._utils.typing import Array
from .inputs import Inputs, count_rows
from .member import PoolMember

_LARGEST_IN_DOUBLES = 2**25
_FEWEST_ROWS_FOR_WORKERS = 1000


class Answers:
    """Storage for every member's predictions, members first and rows last."""

    def __init__(
        self, members: Sequence[PoolMember], n_rows: int, labels: bool, proba: bool
    ) -> None:
        n_members, n_classes = len(members), len(members[0].classes)
        self.asks_labels = labels
        self.labels_are_likeliest = not labels or all(
            m._votes_likeliest for m in members
        )
        self.labels = np.empty((n_members, n_rows), code_dtype(n_classes))
        self.proba = _allocate((n_members, n_classes, n_rows)) if proba else None

    def collect(
        self,
        members: Sequence[PoolMember],
        inputs: Inputs,
        rows: slice,
        n_jobs: int | None,
        verbose: int = 0,
    ) -> None:
        """Fill some rows with the members' answers to one X."""
        progress = Progress("predicting", len(members), verbose)
        wants = self.asks_labels, self.proba is not None
        for at, (codes, proba) in enumerate(_ask(members, inputs, wants, n_jobs)):
            self.labels[at, rows] = codes
            if self.proba is not None:
                self.proba[at, :, rows] = proba.T
            progress.advance()


def supports(
    members: Sequence[PoolMember], X: Any, voting: str, n_jobs: int | None
) -> Iterator[Array]:
    """Yield what each member adds to the class totals, (rows, classes)."""
    inputs, is_hard = Inputs(X), voting == "hard"
    one_hot = np.eye(len(members[0].classes)) if is_hard else np.empty(0)
    wants = is_hard, not is_hard
    if count_rows(X) < _FEWEST_ROWS_FOR_WORKERS:
        answers = (
            _answer(m, m._input(inputs), *wants, likeliest=False) for m in members
        )
    else:
        answers = _ask(members, inputs, wants, n_jobs, likeliest=False)
    for codes, proba in answers:
        if is_hard:
            yield one_hot.take(codes, axis=0)
        else:
            yield log_floored(proba) if voting == "product" else proba


def _allocate(shape: tuple[int, int, int]) -> Array:
    """Large arrays use single precision, and a temporary file if memory is short."""
    size = shape[0] * shape[1] * shape[2]
    dtype = np.dtype(np.float64 if size <= _LARGEST_IN_DOUBLES else np.float32)
    if fits_in_memory(size * dtype.itemsize):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:  # The mapping keeps the space until freed.
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def _ask(
    members: Sequence[PoolMember],
    inputs: Inputs,
    wants: tuple[bool, bool],
    n_jobs: int | None,
    likeliest: bool = True,
) -> Any:
    ready = [member._input(inputs) for member in members]
    n_workers = effective_n_jobs(n_jobs)
    if n_workers == 1:
        for member, X in zip(members, ready, strict=True):
            yield _answer(member, X, *wants, likeliest)
        return
    width = count_rows(inputs.X) * len(members[0].classes)
    per_task = max(1, len(members) // (4 * n_workers))
    tasks = []
    for part in blocks(len(members), width, per_task * width):
        # Each distinct X is a direct argument, which Dask sends once.
        distinct = {id(X): X for X in ready[part]}
        slots = [list(distinct).index(id(X)) for X in ready[part]]
        tasks.append((members[part], slots, wants, likeliest, *distinct.values()))
    uses_blas = not all(member._is_tree for member in members)
    with threadpool_limits(1, "blas") if uses_blas else nullcontext():
        for answers in run_tasks(_answer_all, tasks, n_jobs, prefer="threads"):
            yield from answers


def _answer_all(
    members: Sequence[PoolMember],
    slots: list[int],
    wants: tuple[bool, bool],
    likeliest: bool,
    *inputs: Any,
) -> list[tuple[Any, Any]]:
    pairs = zip(members, slots, strict=True)
    return [_answer(member, inputs[slot], *wants, likeliest) for member, slot in pairs]


def _answer(
    member: PoolMember, X: Any, labels: bool, proba: bool, likeliest: bool
) -> tuple[Any, Any]:
    """Return codes and probabilities. `likeliest` derives codes that were not asked."""
    if not proba:
        return member._codes(X), None
    if not (labels or likeliest):
        return None, member._proba(X)
    if member._is_tree:
        leaves = member._leaves(X)
        return member._leaf_codes(leaves), member._leaf_proba(leaves)
    shares = member._proba(X)
    differs = labels and not member._votes_likeliest
    return member._codes(X) if differs else shares.argmax(axis=1), shares
