"""Open what earlier releases stored: their module paths, and their older formats."""

import sys
from importlib import import_module
from types import ModuleType

from ._core.models.trees import count_tree_nodes
from ._core.predictions.rules import summable_weights
from ._core.utils.typing import Params

_MOVED_MODULES = {
    "_classifier": "_prune.estimators",
    "_compare": "_compare.run",
    "_comparison": "_compare.result",
    "_comparison.result": "_compare.result",
    "_comparison.run": "_compare.run",
    "_cover": "_prune.selection.cover",
    "_estimator.classifier": "_prune.estimators",
    "_estimator.regressor": "_prune.estimators",
    "_estimator.report": "_report.report",
    "_estimator.report_table": "_report.table",
    "_estimator.shrunk.estimators": "_shrink.estimators",
    "_pool.inputs": "_core.models.inputs",
    "_pool.make": "_prune.pool.make",
    "_pool.member": "_core.models.member",
    "_pool.members.inputs": "_core.models.inputs",
    "_pool.members.make": "_prune.pool.make",
    "_pool.members.member": "_core.models.member",
    "_predictions.matrix": "_core.predictions.matrix",
    "_predictions.rules": "_core.predictions.rules",
    "_selection": "_prune.selection.select",
    "_selection.cover": "_prune.selection.cover",
    "_selection.result": "_prune.selection.result",
    "_selection.select": "_prune.selection.select",
    "_selection.tolerance": "_validation.tolerance",
    "_selection.weights": "_prune.selection.weights",
    "_weights": "_prune.selection.weights",
    "criteria._regression": "criteria",
    "datasets._problems": "datasets",
    "datasets._suites": "datasets",
    "datasets._votes": "datasets",
    "metrics._further_measures": "metrics._measures",
    "metrics._pairwise": "metrics._measures",
    "plot._margins": "plot._path",
    "search._cluster": "search",
}
"""A pickle names the module that defined each class or function when it was written."""
_RENAMED_CLASSES = {"Route": "Preprocessing"}


def register_moved_modules() -> None:
    """Let pickle find each class under the module and the name that it had."""
    for old, new in _MOVED_MODULES.items():
        defined = vars(import_module(f"{__package__}.{new}"))
        public = {k: v for k, v in defined.items() if not k.startswith("__")}
        renamed = {k: defined[v] for k, v in _RENAMED_CLASSES.items() if v in defined}
        vars(_module_at(f"{__package__}.{old}")).update(public | renamed)


def _module_at(path: str) -> ModuleType:
    """Return the module at a path, making it and its parents if they are gone."""
    if path not in sys.modules:
        _module_at(path.rpartition(".")[0])
        sys.modules[path] = ModuleType(path)
    return sys.modules[path]


def upgrade_comparison(stored: Params) -> Params:
    """Add the attributes that a stored comparison may lack, in a file or a pickle.

    Its records need no conversion, since a field that is absent counts as unknown.
    """
    return {"losses": [], "test_ratios": {}} | stored


def upgrade_pruner(state: Params, version: int) -> None:
    """Convert a fitted estimator's state in place."""
    if version < 2:
        _upgrade_format_1(state)
    if version < 4:
        state.setdefault("_combiner", None)
        state.setdefault("_had_sparse_rows", None)
        state["_threshold"] = None
        state.update(cost_=None, pool_cost_=None, _described_rows={})
        if "classes_" in state:
            state["early_exit_"] = None


def _upgrade_format_1(state: Params) -> None:
    """Add what format 1 lacks. Its ``member_report_`` cannot be recovered."""
    state["_rule"] = {"name": state["voting_"]}
    state["_vote_weights"] = summable_weights(state["_vote_weights"])
    state["_selection"] = {
        "voting": state["voting_"],
        "size": state.pop("_size"),
        "pool_weights": state.pop("_pool_weights"),
        "rule": state["_rule"],
        "pool_names": list(state["pool_diversity_"][1]),
        "classes": state["classes_"],
    }
    state.update(tolerance_=None, shrunk_=False, pool_n_nodes_=None, _sketches=[])
    state["failed_members_"] = {}
    sizes = [count_tree_nodes(parts["estimator"]) for parts in state["_members"]]
    state.setdefault("n_nodes_", None if None in sizes else sum(filter(None, sizes)))
