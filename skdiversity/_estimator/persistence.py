"""The pickled form of a fitted classifier: plain values under a format number.

Only dicts, lists, numbers, strings, arrays and the members themselves are stored, so
that the classes which hold them in memory can change. To change the layout, raise
`FORMAT` and convert older states in `from_plain`.
"""

import numpy as np
from sklearn.base import clone

from .._pool.adapters import Member
from .._pool.inputs import Route
from .._pool.structure import is_fitted, models_of
from .._predictions.rules import MEAN, VOTE_RULES, summable_weights
from .._predictions.tasks import NO_CLASSES
from .._utils.typing import Array, Params
from ..metrics import DiversityReport, RegressionReport
from .ensemble import FittedEnsemble

FORMAT = 1
POOL_NOT_SAVED = "<fitted pool, not saved>"
_FORMAT_KEY = "_skdiversity_format"
_REPORTS = ("diversity_", "pool_diversity_")


def to_plain(attributes: Params) -> Params:
    """Return an estimator's attributes in the form that is pickled."""
    state: Params = attributes | {_FORMAT_KEY: FORMAT}
    if "_ensemble" not in state:
        return state
    if any(map(is_fitted, models_of(state["pool"]))):  # It holds the unchosen members.
        retrained = state["prefit"] is False
        state["pool"] = (
            clone(state["pool"], safe=False) if retrained else POOL_NOT_SAVED
        )
    ensemble, routes = state.pop("_ensemble"), {}
    for member in ensemble.members:
        routes[id(member.route)] = dict(vars(member.route))
    state["_members"] = [
        member.parts() | {"route": routes[id(member.route)]}
        for member in ensemble.members
    ]
    state["_vote_weights"] = ensemble.weights
    for name in _REPORTS:
        state[name] = [dict(state[name]), state[name].by_member]
    path = state["selection_path_"]
    state["selection_path_"] = path | {"members": _as_changes(path["members"])}
    return state


def from_plain(state: Params) -> Params:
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
    stored, classes = attributes.pop("_members"), state.get("classes_", NO_CLASSES)
    routes = {id(parts["route"]): Route(**parts["route"]) for parts in stored}
    members = [
        Member.of(**parts | {"route": routes[id(parts["route"])], "classes": classes})
        for parts in stored
    ]
    weights, rule = (
        summable_weights(attributes.pop("_vote_weights")),
        VOTE_RULES.get(state["voting_"], MEAN),
    )
    attributes["_ensemble"] = FittedEnsemble(
        members, weights, rule, state["selected_indices_"]
    )
    for name in _REPORTS:
        attributes[name] = (DiversityReport if len(classes) else RegressionReport)(
            *state[name]
        )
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
