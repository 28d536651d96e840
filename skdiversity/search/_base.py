"""What every search takes and gives."""

from dataclasses import dataclass, field
from typing import ClassVar

from .._core.predictions.rules import beats
from .._core.utils.checks import Parameterized
from .._core.utils.typing import Array
from ..criteria import Criterion, Objective, PredictionMatrix


@dataclass
class Trace:
    """What a search found for each size from 1 up.

    Parameters
    ----------
    subsets : list of ndarray
        The pool positions that each size picks.
    values : list of float
        The criterion's value for each.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity.search import Trace
    >>> trace = Trace()
    >>> trace.offer(np.array([3]), 0.7), trace.offer(np.array([1]), 0.6)
    (True, False)
    """

    subsets: list[Array] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    gap: float | None = None
    """For an exact search, how much better the refined subset could at most be."""
    unit: float = 1.0
    """The natural size of a value, for telling ties; 0 if there is none."""

    def offer(self, subset: Array, value: float) -> bool:
        """Keep a subset if it is the first of its size, or better than the last."""
        at = len(subset) - 1
        if at < len(self.subsets) and not beats(value, self.values[at], self.unit):
            return False
        self.subsets[at : at + 1], self.values[at : at + 1] = [subset], [value]
        return True

    def merge(self, other: "Trace") -> None:
        """Keep the better subset of each size."""
        for subset, value in zip(other.subsets, other.values, strict=True):
            self.offer(subset, value)


class Search(Parameterized):
    """How subsets are explored. To write one, subclass this and define :meth:`run`.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.search import Search, Trace
    >>> class FirstOnes(Search):
    ...     def run(self, objective, size, replace):
    ...         subsets = [np.arange(k + 1) for k in range(size)]
    ...         return Trace(subsets, [objective.value_of(s) for s in subsets])
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, search=FirstOnes(), n_estimators=2).indices
    array([0, 1])
    """

    allows_repeats: ClassVar[bool] = False
    compares_subsets: ClassVar[bool] = True
    """Whether it needs a criterion that gives every subset a value."""
    needs_classes: ClassVar[bool] = False
    """Whether it reads the members' labels, and so cannot serve regression."""

    def check(self, criterion: Criterion) -> None:
        """Refuse bad parameters, and criteria that this search cannot serve."""

    def check_pool(self, n_members: int) -> None:
        """Refuse a pool that this search cannot serve."""

    def bind(
        self, criterion: Criterion, votes: PredictionMatrix, weights: Array, seed: int
    ) -> Objective:
        """Return the objective that this search follows for a criterion."""
        return criterion.bind(votes, weights, seed)

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        """Find subsets of every size up to `size`."""
        raise NotImplementedError

    def trace_sizes(self, objective: Objective, size: int, replace: bool) -> Trace:
        """Find subsets for choosing a size: the trace may stop short of `size`."""
        return self.run(objective, size, replace)

    def refine(
        self, objective: Objective, trace: Trace, size: int, replace: bool
    ) -> None:
        """Improve the subset of one size in a trace from :meth:`trace_sizes`."""
