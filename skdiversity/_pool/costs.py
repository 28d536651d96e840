"""What each member costs to keep."""

from time import perf_counter

import numpy as np
from sklearn.compose import TransformedTargetRegressor

from .._predictions.rules import VoteRule
from .._utils.typing import Array, Data, Model
from .adapters import Member
from .inputs import Inputs, take_rows
from .structure import unwrap

_REPEATS = 7


def measure_costs(kind: str, members: list[Member], X: Data, rule: VoteRule) -> Array:
    """Return each member's "nodes" or "latency"."""
    if kind == "latency":
        inputs = Inputs(take_rows(X, np.arange(1)))
        return np.array([_latency(member, inputs, rule) for member in members])
    costs = []
    for member in members:
        with member.blame():
            costs.append(_count_nodes(member.estimator))
    return np.array(costs)


def _latency(member: Member, inputs: Inputs, rule: VoteRule) -> float:
    """Time one row, leaving out the preprocessing that members share."""
    X = member.read(inputs)
    predict = member.codes if rule.reads_labels else member.outputs
    seconds = []
    for _ in range(_REPEATS):
        start = perf_counter()
        predict(X)
        seconds.append(perf_counter() - start)
    return float(np.median(seconds))


def count_parts(model: Model) -> tuple[int, int | None]:
    """Return a fitted model's members, and its nodes if it is made of trees."""
    core = unwrap(model).core
    if hasattr(core, "n_nodes_"):
        return core.n_estimators_, core.n_nodes_
    n_members = len(getattr(core, "estimators_", [core]))
    try:
        return n_members, _count_nodes(core)
    except ValueError:  # It is not made of scikit-learn trees.
        return n_members, None


def _count_nodes(model: Model) -> int:
    core = unwrap(model).core
    if isinstance(core, TransformedTargetRegressor):
        return _count_nodes(core.regressor_)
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
