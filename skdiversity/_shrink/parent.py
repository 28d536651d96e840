"""Ask the model to be shrunk for its answers and, if it is a forest, for its trees."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from .._core.frames import as_table
from .._core.models.adapter import ColumnSettings
from .._core.models.inputs import (
    ColumnSelector,
    Dataset,
    Inputs,
    column_names,
    spread_rows,
    take_rows,
)
from .._core.models.member import PARENT, DecisionRuleError
from .._core.models.out_of_bag import Bags
from .._core.models.parts import is_stock
from .._core.models.structure import (
    BAGGED,
    declared_task,
    may_have,
    refuse_other_task,
    stays_as_it_is,
    unwrap,
)
from .._core.models.training import Seeder, fit_model, unfitted_copy, weight_keyword
from .._core.models.unpack import Pool, lone_member, unpack
from .._core.predictions.tasks import Task
from .._core.utils.checks import show
from .._core.utils.typing import Array, Data, Model
from .._trees.columns import Columns, gather
from .._validation.leaks.evidence import training_evidence
from .fitting.cut import trees_to_offer
from .monotone import monotone_columns
from .teacher import Forest, Teacher

_ROWS_FOR_DECISIONS = 20_000


def check_parent(model: Model, task: Task, prefit: bool | str) -> None:
    """Refuse a model that no small sum of trees can stand in for, before any work."""
    is_one = not isinstance(model, type | list | tuple | Mapping)
    if not is_one or not may_have(model, "predict"):
        raise TypeError(
            f"estimator must be one model with a predict method, but is {model!r}."
        )
    kind = type(core := unwrap(model).core).__name__
    remedy = f". Use Shrunk{'Regressor' if task.has_classes else 'Classifier'} for it"
    refuse_other_task("The estimator", kind, declared_task(core), task, remedy)
    if prefit is True and not stays_as_it_is(model, prefit):
        raise NotFittedError(
            f"prefit=True needs a fitted estimator, but this {kind} is not fitted. In "
            "a parameter grid, wrap it in FrozenEstimator, or clone unfits it."
        )


def train_parent(model: Model, data: Dataset, seed: int) -> Model:
    """Return a fitted copy of an unfitted model."""
    model, params = Seeder(seed).seed(unfitted_copy(model)), {}
    if data.sample_weight is not None and (keyword := weight_keyword("parent", model)):
        params[keyword] = data.sample_weight
    fit_model(model, data.X, data.y, params)
    return model


class Parent:
    """Asks a fitted model for outputs of shape (rows, width), in sorted classes.

    Attributes
    ----------
    settings : ColumnSettings
        What the model knows of the columns, by their positions in the user's X.
    """

    def __init__(self, model: Model, data: Dataset) -> None:
        y = data.y if data.has_labels else None
        self._member = lone_member(PARENT, model, data.X, y, data.task)
        self.model, self.classes = model, self._member.classes
        self.settings = self._column_settings(data.X)

    def _column_settings(self, X: Data) -> ColumnSettings:
        settings = self._member.adapter.column_settings()
        match self._member.route.steps:
            case [ColumnSelector(positions), *_]:
                names = column_names(X) or []
                # The small trees would split on further columns. An AutoML model may
                # list only those that it found useful.
                if len(positions) < len(names) and is_stock(self._member.adapter.core):
                    others = [n for at, n in enumerate(names) if at not in positions]
                    raise ValueError(
                        f"X has the columns {show(others)}, which the parent was not "
                        "trained on. Drop them."
                    )
                categorical = sorted(positions[at] for at in settings.categorical)
                return replace(settings, categorical=tuple(categorical))
            case [_, *_]:
                return ColumnSettings(is_constrained=settings.is_constrained)
        return settings

    def outputs(self, X: Data) -> Array:
        """Return probabilities or numbers. A label alone counts as certain."""
        return self._member.outputs(self._member.read(Inputs(X)))

    def columns(self, data: Dataset, signs: Array | None, seed: int) -> Columns:
        """Describe the columns with the parent's categories and its marker for blanks.

        `signs` are the user's monotonic constraints, or None to keep the parent's.
        """
        categorical, missing = self.settings.categorical, self.settings.missing
        columns = Columns.of(
            data.X, categorical=categorical, missing=missing, predict=self.outputs
        )
        if missing is None:
            return columns
        if signs is not None:
            return columns.unordered_marker_in(np.flatnonzero(signs))
        # The marker must not hide a column's direction while that is probed.
        teacher = self.teacher(data, columns.unordered_marker_in(range(columns.count)))
        monotone = monotone_columns(teacher, np.random.default_rng(seed))
        return columns.unordered_marker_in(monotone)

    def teacher(self, data: Dataset, columns: Columns) -> Teacher:
        """Ask about the user's rows, and encode them for the small trees."""
        X, y = columns.encode(data.X), None
        if data.has_labels:
            y = data.task.encode(data.y, self.classes, "y", "the parent")
        return Teacher(
            predict=_EncodedParent(self, data.X, X).predict,
            n_classes=len(self.classes),
            n_categories=columns.n_categories,
            X=X,
            outputs=self.outputs(data.X),
            y=y,
            sample_weight=data.sample_weight,
        )

    def threshold(self, X: Data, outputs: Array) -> float | None:
        """Return the probability from which the parent predicts the second class.

        None stands for the likeliest class. Any other decision rule is refused.
        """
        rows = spread_rows(len(outputs), _ROWS_FOR_DECISIONS)
        sample = self._member.read(Inputs(take_rows(X, rows)))
        try:
            return self._member.threshold(sample, outputs[rows])
        except DecisionRuleError as error:
            raise ValueError(
                f"{error} The small model cannot keep that rule. Shrink the model that "
                "gives the probabilities, and apply the rule to the small one."
            ) from None


class _EncodedParent:
    """Asks a parent about encoded rows whose values all occur in the user's rows.

    Each entry is taken from those as it stands, which keeps every type, category and
    kind of blank without knowing any of them.
    """

    def __init__(self, parent: Parent, X: Data, encoded: Data) -> None:
        self._parent, self._X, self._levels = parent, as_table(X), []
        if not sparse.issparse(encoded):
            self._levels = [np.unique(own, return_index=True) for own in encoded.T]

    def predict(self, encoded: Data) -> Array:
        X = self._decode(encoded)
        try:
            return self._parent.outputs(X)
        except Exception as error:
            raise ValueError(
                "The parent answers the rows given, but fails on made-up rows, which "
                "mix the values of several real ones. It must answer every such row. "
                "If a step needs related columns, such as a start and an end, apply it "
                f"first and shrink only what follows. {error}"
            ) from error

    def _decode(self, encoded: Data) -> Data:
        if sparse.issparse(self._X):
            rows = sparse.csr_array(encoded)
            parts = rows.data.astype(self._X.dtype), rows.indices, rows.indptr
            return sparse.csr_matrix(parts, shape=rows.shape)
        sources = [
            rows[np.searchsorted(levels, column)]
            for (levels, rows), column in zip(self._levels, encoded.T, strict=True)
        ]
        return gather(self._X, np.array(sources))


def with_forest(teacher: Teacher, model: Model, data: Dataset, budget: int) -> Teacher:
    """Add a parent's trees and its out-of-sample outputs, as far as it has them."""
    if not isinstance(unwrap(model).core, BAGGED):
        return teacher
    pool = unpack(model, task=data.task)
    members = pool.members
    given, trained = column_names(data.X), members[0].route.columns
    is_reordered = given and trained and list(given) != list(trained)
    if is_reordered or not all(member.is_tree for member in members):
        return teacher
    # A threshold means nothing in the user's columns after a step such as a scaler.
    is_plain = _are_equal(members[0].read(data.inputs), teacher.X)
    has_categories = teacher.n_categories.any()
    n_offered = (
        trees_to_offer(members, budget) if is_plain and not has_categories else 0
    )
    unseen = _out_of_sample(model, pool, data) if data.has_labels else None
    forest = Forest(members, members[:n_offered])
    return replace(teacher, forest=forest, out_of_sample=unseen)


def _are_equal(first: Data, second: Data) -> bool:
    if first.shape != second.shape or sparse.issparse(first) != sparse.issparse(second):
        return False
    if sparse.issparse(first):
        return (first != second).nnz == 0
    return np.array_equal(first, second, equal_nan=True)


def _out_of_sample(model: Model, pool: Pool, data: Dataset) -> Array | None:
    """Return each row's mean over the trees that never saw it, if that can be told."""
    bags = Bags(pool, len(data.y))
    if (
        bags.complete
        and bags.leaves_count_rows
        and bags.match_leaves(data.inputs, data.sample_weight)
    ):
        unseen = ~bags.in_bag
    elif training_evidence(model, data):
        return None
    else:
        unseen = np.broadcast_to(True, (len(pool.members), len(data.y)))
    if not unseen.any():
        return None
    X = pool.members[0].read(data.inputs)
    totals = np.zeros((len(data.y), pool.members[0].width))
    for member, is_unseen in zip(pool.members, unseen, strict=True):
        rows = np.flatnonzero(is_unseen)
        totals[rows] += member.outputs(X[rows])
    with np.errstate(invalid="ignore"):
        return totals / unseen.sum(axis=0)[:, None]
