"""What the two models of a report cost in members, nodes, bytes and time."""

import pickle
from contextlib import suppress
from time import perf_counter

import numpy as np

from .._core.models.inputs import FEW_ROWS, ColumnSelector, spread_rows, transformed
from .._core.models.parts import comes_from, copy_rows, is_onnx
from .._core.models.trees import count_tree_nodes
from .._core.utils.typing import Data, Model
from .._prune.base import BasePruner
from .._prune.pool.costs import count_parts
from .._shrink.base import BaseShrunk
from .._trees.export.native import file_size
from .sample import ReportedModel, Sample
from .table import ReportRow

_MOST_REPEATS = 7
_SECONDS_OF_REPEATS = 0.5


def measure_costs(
    sample: Sample, is_baseline: bool
) -> tuple[dict[str, ReportRow], str]:
    """Return the costs, and a note on what was measured."""
    model, parent, costs = sample.pruned.model, sample.parent, {}
    nodes = None if parent is None else count_tree_nodes(parent.model)
    if isinstance(model, BasePruner):
        members = model.pool_diversity_["n_members"]
        if is_baseline and parent is not None:
            members = count_parts(parent.model)[0]
        else:
            nodes = model.pool_n_nodes_
        costs["members"] = ReportRow(members, model.n_estimators_)
    own_nodes = count_tree_nodes(model)
    if nodes is not None or own_nodes is not None:
        costs["nodes"] = ReportRow(nodes, own_nodes)

    shipped, what = _as_shipped(sample)
    note = f"Bytes and times are those of {what} ({_describe(shipped)})"
    before, after = {}, _bytes_and_seconds(shipped, sample)
    if parent is not None:
        before = _bytes_and_seconds(parent, sample)
        note += f" and of the parent ({_describe(parent)})"
    costs |= {name: ReportRow(before.get(name), after[name]) for name in after}
    return costs, f"{note}."


def _as_shipped(sample: Sample) -> tuple[ReportedModel, str]:
    """Return the model, or the export that it is meant for, and what to call that."""
    pruned, X = sample.pruned, sample.features(spread_rows(len(sample), FEW_ROWS))
    if isinstance(pruned.model, BasePruner):
        # The estimator itself also holds diagnostics, which grow with its rows.
        with suppress(TypeError, ValueError):  # Some votes have no plain form.
            export = pruned.model.to_sklearn(pruned.transform(X))
            return pruned.beside(export, X), "the to_sklearn() export"
    elif isinstance(pruned.model, BaseShrunk) and pruned.model.max_bytes:
        method = f"to_{next(iter(pruned.model.max_bytes))}"
        export = getattr(pruned.model, method)()
        return pruned.beside(export, X), f"the {method}() export"
    return pruned, "the model itself"


def _bytes_and_seconds(one: ReportedModel, sample: Sample) -> dict[str, float | None]:
    return {
        "bytes": _saved_size(one),
        "row_seconds": _best_time(one, sample.features(np.arange(1))),
        "batch_seconds": _best_time(one, sample.features()),
    }


def _best_time(one: ReportedModel, X: Data) -> float:
    """Time an estimator on the user's X, and a booster on input prepared for it."""
    if one.adapter.answers_as_it_is:
        X, steps = copy_rows(X), one.route.steps
    else:
        X, steps = one.adapter.prepare(one.read(X)), ()
    seconds: list[float] = []
    while len(seconds) < _MOST_REPEATS and sum(seconds) < _SECONDS_OF_REPEATS:
        start = perf_counter()
        one.adapter.run(transformed(X, steps))
        seconds.append(perf_counter() - start)
    return min(seconds)


class _ByteCounter:
    """A file that keeps nothing, so that a large forest is not held twice."""

    n_bytes = 0

    def write(self, data: bytes) -> None:
        self.n_bytes += memoryview(data).nbytes


def _saved_size(one: ReportedModel) -> int | None:
    """Return the bytes of the saved model, if it can be saved."""
    if (size := file_size(one.model)) is not None:
        return size
    counter, steps = _ByteCounter(), _users_steps(one)
    with suppress(AttributeError, TypeError, pickle.PicklingError):
        pickle.dump([*steps, one.model] if steps else one.model, counter, protocol=5)
        return counter.n_bytes
    return None


def _describe(one: ReportedModel) -> str:
    """Say what its bytes and times are measured on."""
    if comes_from(one.model, "onnxruntime"):
        return "onnxruntime session, which does not tell the size of its file"
    if file_size(one.model) is None:
        return f"{one.name}{' with its steps' if _users_steps(one) else ''}, pickled"
    steps = ", without the steps before it" if _users_steps(one) else ""
    runtime = ", run by onnxruntime" if is_onnx(one.model) else ""
    return f"{one.name}, saved as a file{steps}{runtime}"


def _users_steps(one: ReportedModel) -> list[Model]:
    return [step for step in one.steps if not isinstance(step, ColumnSelector)]
