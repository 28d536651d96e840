"""Shared handling of SciPy's linear and integer programs."""

from numbers import Real

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from .typing import Array

MAX_PROGRAM_ENTRIES = 20_000_000
_OPTIMAL, _OUT_OF_TIME, _INFEASIBLE = 0, 1, 2


def check_program_size(n_rows: int, n_members: int, purpose: str) -> None:
    """Refuse a program whose constraints the solver could not even hold."""
    if n_rows * n_members > MAX_PROGRAM_ENTRIES:
        raise ValueError(
            f"{purpose} is limited to {MAX_PROGRAM_ENTRIES:,} rows x members, but this "
            f"problem has {n_rows:,} x {n_members:,}. Use fewer rows, or shrink the "
            "pool with forward search first."
        )


def check_time_limit(seconds: object) -> None:
    """Refuse a time limit that is not a positive number."""
    if not isinstance(seconds, Real) or not float(seconds) > 0:
        raise ValueError(f"time_limit must be a positive number, but is {seconds!r}.")


def solve_integer_program(
    cost: Array,
    constraints: list[LinearConstraint],
    integrality: Array,
    bounds: Bounds,
    time_limit: float,
) -> tuple[Array | None, float]:
    """Minimize; return the best solution found and a proved floor on the cost.

    The floor is infinite if there is provably no solution.
    """
    result = milp(
        cost,
        constraints=constraints,
        integrality=integrality,
        bounds=bounds,
        options={"time_limit": float(time_limit), "mip_rel_gap": 0.0},
    )
    if result.status == _OPTIMAL:
        return result.x, float(result.fun)
    if result.status == _INFEASIBLE:
        return None, np.inf
    if result.status != _OUT_OF_TIME:
        raise RuntimeError(f"The integer program failed: {result.message}")
    floor = result.mip_dual_bound
    return result.x, -np.inf if floor is None else float(floor)
