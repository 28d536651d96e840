"""The pickled form of a pruning estimator: plain values under a format number.

Only dicts, lists, numbers, strings, arrays and the members themselves are stored, so
that the classes which hold them in memory can change. To change the layout, raise
`FORMAT` and add a step to `upgrade`.

A fitted estimator is pickled without its fitted pool, also on its way back from a
worker. So each model of the pool gets a token on the way there. The tokens come back,
and the process that gave them out exchanges them for the models that it still holds.
Anywhere else the pool is missing, as from any saved model.

A token is the model's hash, so that equal estimators pickle alike in every process.
"""

import uuid
import weakref
from contextlib import suppress
from dataclasses import asdict

import joblib
import numpy as np

from .._blend.combiner import Combiner
from .._core.models.inputs import Preprocessing
from .._core.models.member import Member
from .._core.models.structure import models_of, replace_models, stays_as_it_is
from .._core.models.training import unfitted_copy
from .._core.predictions.rules import VoteRule, named_rule
from .._core.predictions.tasks import NO_CLASSES, task_of
from .._core.utils.checks import check_format
from .._core.utils.typing import Array, Model, Params
from .._migrations import upgrade_pruner
from .._validation.tolerance import verdict_from_plain, verdict_to_plain
from ..metrics import DiversityReport, RegressionReport
from ..search import Costs
from .pool.early_exit import EarlyExit, Stage
from .pool.ensemble import FittedEnsemble
from .selection.result import Selection

FORMAT = 5
POOL_NOT_SAVED = "<fitted pool, not saved>"
_FORMAT_KEY = "_skdiversity_format"
_REPORTS = ("diversity_", "pool_diversity_")
_SELECTION_ATTRIBUTES = {
    "indices": "selected_indices_",
    "weights": "estimator_weights_",
    "path": "selection_path_",
    "optimal": "optimal_",
    "gap": "optimality_gap_",
    "tolerance": "tolerance_",
}
"""The fields of a selection that are stored as the estimator's own attributes."""


def to_plain(attributes: Params) -> Params:
    """Return an estimator's attributes in the form that is pickled."""
    state: Params = attributes | {_FORMAT_KEY: FORMAT}
    prefit = state["prefit"] or "auto"  # A pool that is retrained may be fitted too.
    has_fitted_pool = any(stays_as_it_is(m, prefit) for m in models_of(state["pool"]))
    if "_ensemble" not in state:
        if has_fitted_pool:
            state["_issued_tokens"] = issue_tokens(state["pool"])
        return state
    if has_fitted_pool:  # It holds the unchosen members.
        state["_pool_as_tokens"] = as_tokens(state["pool"])
        retrained = state["prefit"] is False
        state["pool"] = unfitted_copy(state["pool"]) if retrained else POOL_NOT_SAVED
    ensemble, found = state.pop("_ensemble"), state["_selection"]
    # Members that share their preprocessing go on sharing it, so that it runs once.
    routes = {id(member.route): dict(vars(member.route)) for member in ensemble.members}
    state["_members"] = [
        member.parts() | {"route": routes[id(member.route)]}
        for member in ensemble.members
    ]
    state["_vote_weights"] = ensemble.weights
    state["_rule"] = _plain_rule(ensemble.rule)
    state["_combiner"] = ensemble.combiner and ensemble.combiner.to_values()
    state["_threshold"] = ensemble.threshold
    own = {k: v for k, v in vars(found).items() if k not in _SELECTION_ATTRIBUTES}
    state["_selection"] = own | {
        "rule": _plain_rule(found.vote_rule),
        "costs": found.costs and asdict(found.costs),
    }
    if state.get("early_exit_") is not None:
        state["early_exit_"] = asdict(state["early_exit_"])
    for name in _REPORTS:
        state[name] = [dict(state[name]), state[name].by_member]
    state["selection_path_"] = found.path | {
        "members": _as_changes(found.path["members"])
    }
    state["tolerance_"] = verdict_to_plain(found.tolerance)
    return state


def from_plain(stored: Params) -> Params:
    """Undo `to_plain`."""
    state = dict(stored)
    version = state.pop(_FORMAT_KEY)
    check_format(version, FORMAT)
    if "_issued_tokens" in state:
        receive_tokens(state["pool"], state.pop("_issued_tokens"))
    if (pool := from_tokens(state.pop("_pool_as_tokens", None))) is not None:
        state["pool"] = pool
    if "_members" not in state:
        return state
    upgrade_pruner(state, version)
    plain, classes = state.pop("_members"), state.get("classes_", NO_CLASSES)
    routes = {id(parts["route"]): Preprocessing(**parts["route"]) for parts in plain}
    members = [
        Member(**parts | {"route": routes[id(parts["route"])], "classes": classes})
        for parts in plain
    ]
    weights, rule = state.pop("_vote_weights"), named_rule(**state.pop("_rule"))
    ensemble = FittedEnsemble(members, weights, rule, state["selected_indices_"])
    if (combiner := state.pop("_combiner")) is not None:
        ensemble.combiner = Combiner.from_values(combiner)
    state["_ensemble"], ensemble.threshold = ensemble, state.pop("_threshold")
    report = DiversityReport if task_of(classes).has_classes else RegressionReport
    for name in _REPORTS:
        state[name] = report(*state[name])
    path = state["selection_path_"]
    state["selection_path_"] = path | {"members": _from_changes(path["members"])}
    state["tolerance_"] = verdict_from_plain(state["tolerance_"])
    fields = {field: state[name] for field, name in _SELECTION_ATTRIBUTES.items()}
    fields |= state["_selection"] | {"rule": named_rule(**state["_selection"]["rule"])}
    if fields.get("costs") is not None:
        fields["costs"] = Costs(**fields["costs"])
    state["_selection"] = Selection(**fields)
    if (exits := state.get("early_exit_")) is not None:
        stages = [Stage(**stage) for stage in exits["stages"]]
        state["early_exit_"] = EarlyExit(**exits | {"stages": stages})
    return state


def _plain_rule(rule: VoteRule) -> Params:
    return {"name": rule.name, **asdict(rule)}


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


_sent: weakref.WeakValueDictionary[bytes, Model] = weakref.WeakValueDictionary()
"""The living model that was last sent under each token."""
_received: dict[int, bytes] = {}
"""The token with which each living model arrived, by the model's ``id``."""


def issue_tokens(pool: Model) -> list[bytes]:
    """Return a token for each model of a pool that is being sent away."""
    tokens = []
    for position, model in enumerate(models_of(pool)):
        try:  # The position tells equal members apart.
            tokens.append(f"{position}:{joblib.hash(model)}".encode())
        except Exception:  # Workers take more than joblib can hash, such as lambdas.
            tokens.append(uuid.uuid4().bytes)
        with suppress(TypeError):  # Its class has slots, so its end cannot be noticed.
            _sent[tokens[-1]] = model
    return tokens


def receive_tokens(pool: Model, tokens: list[bytes]) -> None:
    """Remember the tokens with which a pool has arrived."""
    for model, token in zip(models_of(pool), tokens, strict=True):
        with suppress(TypeError):
            weakref.finalize(model, _received.pop, id(model), None)
            _received[id(model)] = token


def as_tokens(pool: Model) -> Model:
    """Return the pool with tokens for models, or None unless it arrived with them."""
    if not all(id(model) in _received for model in models_of(pool)):
        return None
    return replace_models(pool, lambda model: _received[id(model)])


def from_tokens(outline: Model) -> Model:
    """Undo `as_tokens`, or return None unless this process sent the pool and has it."""
    try:
        return replace_models(outline, _sent.__getitem__)
    except KeyError:
        return None
