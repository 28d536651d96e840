"""What every search takes and gives."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from .._predictions.rules import beats
from .._utils.typing import Array
from ..criteria import Criterion
from ..criteria._objective import Objective


@dataclass
class Trace:
    """The subset that a search found for each size from 1 up, and its value."""

    subsets: list[Array] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    gap: float | None = None
    """For an exact search, how much better the refined subset could at most be."""

    def offer(self, subset: Array, value: float) -> bool:
        """Keep a subset if it is the first of its size, or better than the last."""
        at = len(subset) - 1
        if at < len(self.subsets) and not beats(value, self.values[at]):
            return False
        self.subsets[at : at + 1], self.values[at : at + 1] = [subset], [value]
        return True

    def merge(self, other: "Trace") -> None:
        """Keep the better subset of each size."""
        for subset, value in zip(other.subsets, other.values, strict=True):
            self.offer(subset, value)


class Search(BaseEstimator):
    """The base class of the searches.

    Examples
    --------
    >>> from skdiversity.search import Forward, Search
    >>> isinstance(Forward(), Search)
    True
    """

    allows_repeats: ClassVar[bool] = False
    compares_subsets: ClassVar[bool] = True
    """Whether it needs a criterion that gives every subset a value."""

    def _check(self, criterion: Criterion) -> None:
        """Refuse bad parameters, and criteria that this search cannot serve."""

    def _check_pool(self, n_members: int) -> None:
        """Refuse a pool that this search cannot serve."""

    def _run(self, objective: Objective, size: int, replace: bool) -> Trace:
        """Find subsets of every size up to `size`."""
        raise NotImplementedError

    def _survey(self, objective: Objective, size: int, replace: bool) -> Trace:
        """Find subsets for choosing a size: the trace may stop short of `size`."""
        return self._run(objective, size, replace)

    def _refine(
        self, objective: Objective, trace: Trace, size: int, replace: bool
    ) -> None:
        """Improve the subset of one size in a survey's trace."""


def counts_of(subset: Array, objective: Objective) -> Array:
    """Return how often a subset holds each member of the pool."""
    return np.bincount(subset, minlength=objective.votes.n_members)
