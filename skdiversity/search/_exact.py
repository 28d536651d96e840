"""The subset with the largest minimum margin, by integer programming."""

from functools import partial
from time import monotonic

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

from .._core.predictions.rules import beats
from .._core.utils.solvers import (
    Program,
    check_program_size,
    check_time_limit,
    distinct_rows,
    solve_on_hardest_rows,
)
from .._core.utils.typing import Array
from ..criteria import Criterion, MinMargin
from ..criteria._objective import Objective
from ..criteria._registry import describe
from ._base import Search, Trace
from ._greedy import forward


class Exact(Search):
    """Find the subset with the largest minimum margin, by integer programming.

    The problem is NP-complete (Tang, section 4), so the solver stops at a time limit.
    The result says whether it is proved optimal, and is never worse than forward
    search, which also chooses the size under "auto". It needs ``min_margin``, equal
    weights, and at most 20 million rows x members.

    Parameters
    ----------
    time_limit : float, default=60.0
        Seconds for improving on forward search.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> options = {"criterion": "min_margin", "search": "exact", "n_estimators": 3}
    >>> selection = select_members(y, votes, **options)
    >>> selection.optimal, selection.gap
    (True, 0.0)
    """

    allows_repeats = True

    def __init__(self, time_limit: float = 60.0) -> None:
        self.time_limit = time_limit

    def check(self, criterion: Criterion) -> None:
        check_time_limit(self.time_limit)
        if not isinstance(criterion, MinMargin) or criterion.kind != "sum":
            raise ValueError(
                f"search='exact' cannot optimize criterion={describe(criterion)!r}. "
                "Use criterion='min_margin', or search='floating'."
            )

    def trace_sizes(self, objective: Objective, size: int, replace: bool) -> Trace:
        self._check_problem(objective)
        return forward(objective, size, replace)

    def _check_problem(self, objective: Objective) -> None:
        votes = objective.votes
        check_program_size(votes.n_rows, votes.n_members, "search='exact'")
        if not np.isin(objective.weights, (0, 1)).all():
            raise ValueError(
                "search='exact' cannot use the pool's unequal weights. Pass "
                "weights='uniform', or weights='max_margin' to fit weights afterwards."
            )

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        trace = self.trace_sizes(objective, size, replace)
        self.refine(objective, trace, size, replace)
        return trace

    def refine(
        self, objective: Objective, trace: Trace, size: int, replace: bool
    ) -> None:
        start, votes = monotonic(), objective.votes
        support, bound = votes.true_support().T, -np.inf
        # A row is hard if the pool does badly on it, and forward search too.
        greedy = support @ objective.counts_of(trace.subsets[size - 1]) / size
        for solution, floor in solve_on_hardest_rows(
            partial(_program, objective, support, size, replace),
            lambda solution: solution[-1] - support @ np.rint(solution[:-1]) - 1e-6,
            -(support.mean(axis=1) + greedy),
            votes.n_members,
            start,
            self.time_limit,
        ):
            bound = max(bound, floor)
            if solution is not None:
                picks = np.rint(solution[:-1]).astype(np.intp)
                subset = np.repeat(np.arange(votes.n_members), picks)
                trace.offer(subset, objective.value_of(subset))
        ceiling = min(1.0, -2 * bound / size - 1)
        # The solver works to about a millionth.
        proved = not beats(ceiling - 1e-5 / size, trace.values[size - 1])
        trace.gap = 0.0 if proved else ceiling - trace.values[size - 1]


def _program(
    objective: Objective, support: Array, size: int, replace: bool, rows: Array
) -> Program:
    """Maximize the least support on some rows, by picking `size` members."""
    # Variables: the picks of each member, then the least support on any row.
    support = distinct_rows(support[rows])[0]
    is_pick = np.append(np.ones(support.shape[1]), 0.0)
    counts_votes = objective.votes.has_hard_labels
    return Program(
        cost=is_pick - 1,
        constraints=[
            LinearConstraint(np.column_stack([support, -np.ones(len(support))]), lb=0),
            LinearConstraint(is_pick, size, size),
        ],
        integrality=np.ones_like(is_pick) if counts_votes else is_pick,
        bounds=Bounds(0, np.append(objective.weights * (size if replace else 1), size)),
    )
