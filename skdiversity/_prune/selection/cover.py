"""The matrix cover problem."""

from fractions import Fraction
from functools import partial
from math import ceil, floor
from numbers import Real
from time import monotonic

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint

from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import HARD
from ..._core.predictions.tasks import CLASSIFICATION
from ..._core.utils.docs import shared_docs
from ..._core.utils.solvers import (
    Program,
    check_program_size,
    check_time_limit,
    distinct_rows,
    solve_on_hardest_rows,
)
from ..._core.utils.typing import Array
from ..._tables.labelled import LabelledTable
from ..._tables.read import TableLike
from ...criteria import Criterion, MinMargin, SoftMargin
from ...exceptions import InfeasibleError
from ...search._greedy import forward_steps
from .result import Selection, describe_path


@shared_docs
def matrix_cover(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    margin: float = 0.0,
    excuse: float = 0.0,
    time_limit: float = 60.0,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Selection:
    """Find the fewest members whose majority vote exceeds a margin on every row.

    The problem is NP-complete (Tang, section 4), so the integer program stops at a time
    limit. It starts from greedy search, and never returns a larger cover. Tang's
    threshold is on the sum of the ±1 outputs; this one is on their mean, the margin of
    his eq. 14. The two agree at 0. It handles up to 20 million rows x members.

    Parameters
    ----------
    $predictions
    margin : float, default=0.0
        The margin to exceed, from -1 up to but not including 1.
    excuse : float, default=0.0
        The share of the row weight that may fall short.
    time_limit : float, default=60.0
        Seconds for the whole search. The greedy start may take half of them, or one
        second if that is more.
    $classes
    $sample_weight

    Returns
    -------
    Selection
        ``optimal`` tells whether no smaller cover exists, and ``gap`` how many members
        smaller one could be. The path's one entry has the share of rows covered.

    Raises
    ------
    InfeasibleError
        If there is no cover, or none was found in time. The message says which.

    Examples
    --------
    >>> from skdiversity import matrix_cover
    >>> votes = [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1]]
    >>> cover = matrix_cover([1, 1, 1], votes)
    >>> sorted(cover.indices.tolist()), cover.optimal
    ([0, 1, 2], True)
    """
    if not isinstance(margin, Real) or not -1 <= margin < 1:
        raise ValueError(f"margin must be at least -1 and below 1, but is {margin!r}.")
    if not isinstance(excuse, Real) or not 0 <= excuse < 1:
        raise ValueError(f"excuse must be at least 0 and below 1, but is {excuse!r}.")
    check_time_limit(time_limit)
    start = monotonic()
    given = LabelledTable(
        y_true, predictions, classes=classes, sample_weight=sample_weight
    )
    votes = given.encode(CLASSIFICATION).under(HARD)
    if y_true is None or votes.masked:
        raise ValueError(
            "matrix_cover needs y_true, and every member's vote on each row."
        )
    check_program_size(votes.n_rows, votes.n_members, "matrix_cover")
    problem = _Cover(votes, margin, excuse)
    problem.check_hopeless_rows()

    subset = problem.greedy(monotonic() + max(time_limit / 2, 1.0))
    subset, least = problem.improve(subset, start, time_limit)
    if subset is None:
        verdict = "was found within the time limit. Raise time_limit, lower"
        if least == np.inf:
            verdict = "exists: members that fix some rows spoil others. Lower"
        raise InfeasibleError(
            f"No subset with a margin above {margin:g} on {1 - excuse:.1%} of the rows "
            f"{verdict} margin, or raise excuse."
        )
    size, equal = len(subset), np.ones(votes.n_members)
    gap = size - ceil(np.clip(least, 1, size) - 1e-6)
    path = describe_path(problem.votes, [subset], [problem.covered(subset)], equal)
    return Selection(
        indices=subset,
        weights=np.full(size, 1 / size),
        path=path,
        voting=HARD.name,
        size=size,
        pool_weights=equal,
        optimal=gap == 0,
        gap=float(gap),
        pool_names=votes.names,
        classes=votes.classes,
        class_headers=given.table.headers,
    )


class _Cover:
    """A subset covers a row if the sum of its members' gains is positive."""

    def __init__(self, votes: PredictionMatrix, margin: float, excuse: float) -> None:
        self.votes, self.excuse = votes, excuse
        self.wrong, rows = distinct_rows(votes.wrong().T)
        self.mass = np.bincount(rows, votes.row_weight) / votes.total_weight
        # Margins are fractions of the size, so the nearest such fraction below is an
        # equivalent threshold. It turns "exceeds" into a bound on small integers.
        sizes = range(1, votes.n_members + 1)
        threshold = max(Fraction(floor(margin * size + 1e-9), size) for size in sizes)
        self.right_gain = threshold.denominator - threshold.numerator
        self.error_cost = 2 * threshold.denominator

    def gains(self, subset: Array) -> Array:
        """Return the summed gain of a subset on each distinct row."""
        errors = self.wrong[:, subset].sum(axis=1)
        return len(subset) * self.right_gain - errors * self.error_cost

    def covered(self, subset: Array) -> float:
        return float(self.mass[self.gains(subset) > 0].sum())

    def check_hopeless_rows(self) -> None:
        share = self.mass[self.wrong.all(axis=1)].sum()
        if share > self.excuse + 1e-12:
            rows = np.flatnonzero(self.votes.wrong().all(axis=0))
            first = self.votes.stored_rows[rows[0]]
            raise InfeasibleError(
                f"Every member is wrong on {len(rows)} of {self.votes.n_rows} rows "
                f"(the first is row {first}), so no subset covers them. Pass an excuse "
                f"of at least {ceil(share * 1e4) / 1e4:g}, or add members."
            )

    def greedy(self, deadline: float) -> Array | None:
        """Return the smallest cover that a forward search reaches in time."""
        criteria: list[Criterion] = [MinMargin()]
        if self.excuse:
            criteria.append(SoftMargin(min(1.0, 2 * self.excuse)))
        equal, best = np.ones(self.votes.n_members), None
        for criterion in criteria:
            longest = len(equal) if best is None else len(best) - 1
            objective, gains = criterion.bind(self.votes, equal, 0), 0 * self.mass
            for subset, _ in forward_steps(objective, longest, False):
                gains += self.gains(subset[-1:])
                if self._suffice(gains):
                    best = subset
                if best is subset or monotonic() > deadline:
                    break
        return best

    def improve(
        self, best: Array | None, start: float, time_limit: float
    ) -> tuple[Array | None, float]:
        """Return the smallest cover found, and a proved floor on any cover's size."""
        n_members, least = self.votes.n_members, -np.inf

        def subset_in(solution: Array) -> Array:
            return np.flatnonzero(solution[:n_members] > 0.5)

        def shortfalls(solution: Array) -> Array:
            gains = self.gains(subset_in(solution))
            return 0 * gains if self._suffice(gains) else 1 - gains

        for solution, proved in solve_on_hardest_rows(
            partial(self._program, n_members if best is None else len(best)),
            shortfalls,
            self.wrong.sum(axis=1),
            n_members,
            start,
            time_limit,
        ):
            least = max(least, proved)
            if solution is not None:
                subset = subset_in(solution)
                is_smaller = best is None or len(subset) < len(best)
                if is_smaller and self._suffice(self.gains(subset)):
                    best = subset
            if best is not None and least > len(best) - 1 + 1e-6:
                break
        return best, least

    def _suffice(self, gains: Array) -> bool:
        return bool(self.mass[gains > 0].sum() >= 1 - self.excuse - 1e-12)

    def _program(self, largest: int, rows: Array) -> Program:
        """Minimize the size of a cover of some distinct rows."""
        gain = self.right_gain - self.error_cost * self.wrong[rows]
        # Variables: whether each member is picked, then whether each row is excused.
        is_member = np.append(np.ones(gain.shape[1]), np.zeros(len(rows)))
        deficit = 1 - np.sort(gain.clip(max=0), axis=1)[:, :largest].sum(axis=1)
        # Scaled so that the solver's tolerance cannot excuse one more row.
        mass = np.append(np.zeros(gain.shape[1]), self.mass[rows]) * self.votes.n_rows
        return Program(
            cost=is_member,
            constraints=[
                LinearConstraint(
                    sparse.hstack([gain, sparse.diags(deficit * 1.0)]), lb=1
                ),
                LinearConstraint(is_member, 1, largest),
                LinearConstraint(mass, ub=self.excuse * self.votes.n_rows + 1e-9),
            ],
            integrality=np.ones_like(is_member),
            bounds=Bounds(0, 1 if self.excuse else is_member),
        )
