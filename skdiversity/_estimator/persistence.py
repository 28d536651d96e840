"""The pickled form of a fitted classifier: plain values under a format number.

Only dicts, lists, numbers, strings, arrays and the members themselves are stored, so
that the classes which hold them in memory can change. To change the layout, raise
`FORMAT` and convert older states in `from_plain`.
"""

import copy
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import clone

from .._pool.inputs import Route
from .._pool.member import PoolMember
from .._pool.structure import is_fitted, models_of
from .._utils.typing import Array
from ..metrics import DiversityReport

FORMAT = 1
POOL_NOT_SAVED = "<fitted pool, not saved>"
_FORMAT_KEY = "_skdiversity_format"
_REPORTS = ("diversity_", "pool_diversity_")


class WholeCopies:
    """Lets ``copy`` keep what pickling leaves out."""

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def to_plain(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes in the form that is pickled."""
    state: dict[str, Any] = attributes | {_FORMAT_KEY: FORMAT}
    if "_members" not in state:
        return state
    if any(map(is_fitted, models_of(state["pool"]))):  # It holds the unchosen members.
        retrained = state["prefit"] is False
        state["pool"] = (
            clone(state["pool"], safe=False) if retrained else POOL_NOT_SAVED
        )
    routes: dict[int, dict[str, Any]] = {}
    for member in state["_members"]:
        route = {item.name: getattr(member.route, item.name) for item in fields(Route)}
        routes.setdefault(id(member.route), route)
    state["_members"] = [
        {
            "estimator": member.estimator,
            "name": member.name,
            "route": routes[id(member.route)],
            "features": member.features,
            "labels": member.labels,
        }
        for member in state["_members"]
    ]
    for name in _REPORTS:
        state[name] = [dict(state[name]), state[name].member_accuracies]
    path = state["selection_path_"]
    state["selection_path_"] = path | {"members": _as_changes(path["members"])}
    return state


def from_plain(state: dict[str, Any]) -> dict[str, Any]:
    """Undo `to_plain`."""
    attributes = dict(state)
    found = attributes.pop(_FORMAT_KEY)
    if found > FORMAT:
        raise ValueError(
            f"This model was saved in format {found}, but this skdiversity reads up to "
            f"format {FORMAT}. Upgrade skdiversity."
        )
    if "_members" not in state:
        return attributes
    routes = {
        id(member["route"]): Route(**member["route"]) for member in state["_members"]
    }
    attributes["_members"] = [
        PoolMember(
            **member | {"route": routes[id(member["route"])]}, classes=state["classes_"]
        )
        for member in state["_members"]
    ]
    for name in _REPORTS:
        attributes[name] = DiversityReport(*state[name])
    path = state["selection_path_"]
    attributes["selection_path_"] = path | {"members": _from_changes(path["members"])}
    return attributes


def _as_changes(subsets: list[Array]) -> list[list[int]]:
    """Store each subset as how much of the last it keeps, then what it adds."""
    changes, last = [], np.empty(0, np.intp)
    for subset in subsets:
        keeps = len(last) if np.array_equal(subset[: len(last)], last) else 0
        changes.append([keeps, *subset[keeps:].tolist()])
        last = subset
    return changes


def _from_changes(changes: list[list[int]]) -> list[Array]:
    subsets = [np.empty(0, np.intp)]
    for keeps, *added in changes:
        subsets.append(np.concatenate([subsets[-1][:keeps], np.array(added, np.intp)]))
    return subsets[1:]
