"""Keep a fitted model safe from later changes to the pool that it came from."""

import copy
from dataclasses import replace

from .._pool.structure import GROWN
from .._pool.unpack import Pool
from .._utils.typing import Model
from .ensemble import FittedEnsemble


def detached(fitted: FittedEnsemble, pool: Pool) -> FittedEnsemble:
    """Return the ensemble with its own copy of all that a refit changes in place.

    Those are the parent's transformers, and any model that the user may still hold.
    Refitting a forest grows new trees, so its old ones can be shared.
    """
    is_grown = pool.parent is not None and isinstance(pool.parent.core, GROWN)
    copies: dict[int, Model] = {}  # As deepcopy's memo, it keeps shared steps shared.
    members = []
    for member in fitted.members:
        if not member.is_tree:
            estimator = _own_copy(member.estimator, copies)
        else:  # Refitting a tree replaces its nodes, and leaves the old ones alone.
            estimator = member.estimator if is_grown else copy.copy(member.estimator)
        route = member.route
        if id(route) not in copies:
            steps = tuple(_own_copy(step, copies) for step in route.steps)
            copies[id(route)] = replace(route, steps=steps)
        members.append(member.changed(estimator=estimator, route=copies[id(route)]))
    return replace(fitted, members=members)


def _own_copy(model: Model, copies: dict[int, Model]) -> Model:
    if not hasattr(model, "fit"):
        return model
    before = dict(copies)
    try:
        return copy.deepcopy(model, copies)
    except Exception:  # It holds a lock, a session or the like, which must be shared.
        copies.clear()
        copies.update(before)
        return copies.setdefault(id(model), copy.copy(model))
