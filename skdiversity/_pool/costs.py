"""What each member costs to keep."""

from time import perf_counter
from typing import Any

import numpy as np

from .._utils.typing import Array
from .inputs import Inputs, take_rows
from .member import PoolMember
from .structure import unwrap

_REPEATS = 7


def measure_costs(kind: str, members: list[PoolMember], X: Any, voting: str) -> Array:
    """Return each member's "nodes" or "latency"."""
    if kind == "latency":
        inputs = Inputs(take_rows(X, np.arange(1)))
        return np.array([_latency(member, inputs, voting) for member in members])
    costs = []
    for member in members:
        with member._blame():
            costs.append(_count_nodes(member.estimator))
    return np.array(costs)


def _latency(member: PoolMember, inputs: Inputs, voting: str) -> float:
    """Time one row, leaving out the preprocessing that members share."""
    X, predict = (
        member._input(inputs),
        member._codes if voting == "hard" else member._proba,
    )
    seconds = []
    for _ in range(_REPEATS):
        start = perf_counter()
        predict(X)
        seconds.append(perf_counter() - start)
    return float(np.median(seconds))


def _count_nodes(model: Any) -> int:
    core = unwrap(model).core
    if hasattr(core, "tree_"):
        return int(core.tree_.node_count)
    if not hasattr(core, "estimators_"):
        raise ValueError(
            "cost='nodes' counts the nodes of scikit-learn trees, and it has none. Use "
            "cost='latency', or one number per member."
        )
    parts = core.estimators_
    return sum(
        map(_count_nodes, parts.flat if isinstance(parts, np.ndarray) else parts)
    )
