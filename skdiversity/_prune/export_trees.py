"""The small model that a pruning estimator's trees amount to.

The scalers, selectors and imputers of a pipeline are folded into the trees' splits.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from .._core.frames import Frame, as_numbers
from .._core.models.inputs import ColumnSelector, Inputs
from .._core.predictions.rules import HARD, Link, LinkedMean, RefinedVote
from .._core.utils.checks import is_missing, show
from .._core.utils.typing import Array, Data, Model, Params
from .._trees.columns import Columns
from .._trees.export.check import agreeing_outputs, check_agreement, no_export, quietly
from .._trees.export.layout import shortest_decimal, widened
from .._trees.forest import from_forest, read_trees
from .._trees.small_model import SmallModel, TreeSum
from .pool.ensemble import FittedEnsemble

_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_LARGEST = np.finfo(np.float32).max


def describe_rows(fitted: FittedEnsemble, X: Data) -> Params:
    """Return, as plain values, what a file of trees must know of the rows of ``fit``.

    That is which columns are categorical, whether values were missing and, for a
    scaler, their precision. A key is left out where it is unknown or of no use.
    """
    if not all(member.is_tree for member in fitted.members):
        return {}
    found: Params = {}
    if (frame := Frame.of(X)) is not None and frame.numbers(mixed=True) is None:
        found["categorical"] = [own.kind == "category" for own in frame]
    try:
        rows = as_numbers(X)
    except (TypeError, ValueError):  # Steps read its text, and will be refused.
        return found
    stored = rows.data if sparse.issparse(rows) else rows
    found["has_nan"] = bool(np.isnan(stored).any())
    if not fitted.members[0].route.steps:
        return found
    if rows.dtype == np.float32:
        return found | {"is_single": True, "fragile": []}
    if sparse.issparse(rows):  # To look at each of its columns would take too long.
        return found | {"fragile": None if needs_float64(rows.data) else []}
    fragile = [at for at, column in enumerate(rows.T) if needs_float64(column)]
    return found | {"fragile": fragile}


def needs_float64(values: Array) -> bool:
    """Tell whether rounding a column to float32 may move it across scaled thresholds.

    Float32 thresholds split numbers of up to seven digits exactly. Longer ones are at
    risk if they repeat or are evenly spaced, since a threshold halfway between two is
    then often a third, or if float32 is coarse beside their range.
    """
    values = values.astype(np.float64)
    levels, counts = np.unique(values[np.abs(values) <= _LARGEST], return_counts=True)
    if len(levels) < 2:
        return False
    largest = float(np.abs(levels).max())
    at_risk = counts > 1
    at_risk[1:-1] |= np.abs(np.diff(levels, 2)) <= 4 * np.spacing(largest)
    at_risk |= np.spacing(np.float32(largest)) > 1e-5 * np.ptp(levels)
    # A sum such as 0.1 + 0.2 still counts as the short number beside it.
    return not np.allclose(shortest_decimal(levels[at_risk]), levels[at_risk], 1e-13, 0)


def as_small_model(
    fitted: FittedEnsemble,
    names: Sequence[Hashable] | None,
    is_sparse: bool | None,
    described: Params,
) -> SmallModel:
    """Return the trees as one sum, which reads rows like those that ``fit`` got.

    `names`, `is_sparse` and the result of `describe_rows` describe those rows.
    """
    members, route = fitted.members, fitted.members[0].route
    if others := [member for member in members if not member.is_tree]:
        kind = type(others[0].estimator).__name__
        raise _no_export(f"member {others[0].name!r} is a {kind}, not a plain tree")
    if len({(m.route.steps_key, m.route.n_features) for m in members}) > 1:
        raise _no_export("the trees have different preprocessing")
    trees = _summed(fitted)
    columns = Columns(trees.n_features, route.columns)
    if route.steps:
        trees, columns = _before_steps(trees, fitted, described)
    categorical = np.flatnonzero(described.get("categorical", []))
    coded = np.intersect1d(trees.feature, categorical).tolist()
    if names and coded:
        raise no_export(
            "native",
            f"the trees read the categories of {show([names[at] for at in coded])} as "
            "numbers, whereas a booster would read their codes. Convert those columns "
            "to numbers before fitting, or use to_sklearn().",
        )
    names = names or columns.names
    columns = replace(columns, names=names, is_sparse=False if names else is_sparse)
    if described.get("has_nan"):
        columns = replace(columns, has_nan=True)
    return SmallModel(trees, columns, members[0].classes, fitted.threshold)


def _before_steps(
    summed: TreeSum, fitted: FittedEnsemble, described: Params
) -> tuple[TreeSum, Columns]:
    """Return trees that read the input of the members' steps, and describe that."""
    route = fitted.members[0].route
    folded = _Folding(summed, described.get("is_single", False))
    for step in reversed(route.steps):
        folded.fold(step, np.flatnonzero(summed.is_split))
    widths = (s.n_features_in_ for s in route.steps if hasattr(s, "n_features_in_"))
    width = len(route.columns) if route.columns else next(widths, summed.n_features)
    trees = replace(
        summed,
        feature=folded.feature,
        threshold=folded.threshold,
        missing_left=folded.missing_left,
        n_features=width,
    )
    if (rows := fitted.sample_rows) is not None:
        expected = summed.predict(fitted.members[0].read(Inputs(rows)))
        outputs = trees.predict(as_numbers(rows))
        agrees = agreeing_outputs(outputs, expected, 1e-9 * np.ptp(expected))
        check_agreement("native", agrees, "Use to_sklearn().")
    fragile = set(folded.feature[folded.is_scaled].tolist())
    if described.get("fragile") is not None:  # Without a record, any column may be.
        fragile &= set(described["fragile"])
    # The thresholds are float64 already, so an offset of zero only keeps them so.
    offsets = dict.fromkeys(fragile, 0.0)
    columns = Columns(width, route.columns, offsets=offsets, has_nan=folded.are_imputed)
    return trees, columns


def _summed(fitted: FittedEnsemble) -> TreeSum:
    members, rule = fitted.members, fitted.rule
    classes, width = members[0].classes, members[0].route.n_features
    forest = [member.estimator for member in members]
    if isinstance(rule, RefinedVote):
        link: Link = "logit" if len(classes) == 2 else "softmax"
        return from_forest(forest, rule.scale, link)
    if isinstance(rule, LinkedMean):
        return from_forest(forest, 1.0, rule.link)
    if not rule.is_linear:
        raise _no_export(f"these trees take a {rule.name} vote")
    assert width is not None
    values, shares = [], fitted.weights / fitted.weights.sum()
    for member, share in zip(members, shares, strict=True):
        own = member.nodes.values
        if rule == HARD:
            own = np.eye(own.shape[1])[own.argmax(axis=1)]
        values.append(share * own @ np.eye(member.width)[member.columns])
    return read_trees(forest, [member.features for member in members], width, values)


def _no_export(problem: str) -> ValueError:
    return no_export(
        "native",
        f"{problem}. Use to_sklearn(), or ShrunkClassifier or ShrunkRegressor, which "
        "turn any model into trees that export.",
    )


class _Folding:
    """Carries numeric splits back through the steps before their trees.

    Scalers compute in float32 if their input `is_single`.

    Attributes
    ----------
    feature, threshold, missing_left : array of shape (nodes,)
        As in a `TreeSum`, for the input of the earliest step so far.
    is_scaled : array of bool, shape (nodes,)
        Whether a scaler has moved the threshold.
    are_imputed : bool
        Whether any split reads a column whose missing values were filled in.
    """

    def __init__(self, trees: TreeSum, is_single: bool) -> None:
        self.feature = trees.feature.copy()
        self.missing_left = trees.missing_left.copy()
        threshold = trees.threshold.copy()
        self.threshold = threshold if is_single else widened(threshold)
        self.is_scaled = np.zeros(trees.n_nodes, dtype=bool)
        self.are_imputed = False

    def fold(self, step: Model, at: Array) -> None:
        """Let the splits `at` some nodes read the input of a step."""
        kind = type(step)
        if not len(at) or step is None or isinstance(step, str):
            return
        if kind is FrozenEstimator:
            self.fold(step.estimator, at)
        elif isinstance(step, Pipeline):
            for _, inner in reversed(step.steps):
                self.fold(inner, at)
        elif kind is ColumnTransformer and not step.transformer_weights:
            self._fold_parts(step, at)
        elif isinstance(step, SelectorMixin):
            self.feature[at] = step.get_support(indices=True)[self.feature[at]]
        elif kind is ColumnSelector:
            self.feature[at] = np.take(step.positions, self.feature[at])
        elif kind in _SCALERS:
            self._fold_scaler(step, at)
        elif (
            kind is SimpleImputer
            and is_missing(step.missing_values)
            and not step.add_indicator
        ):
            self.are_imputed = True
            fills = step.statistics_.astype(self.threshold.dtype)
            self.feature[at] = np.flatnonzero(~np.isnan(fills))[self.feature[at]]
            self.missing_left[at] = fills[self.feature[at]] <= self.threshold[at]
        elif kind is not preprocessing.FunctionTransformer or step.func is not None:
            raise no_export(
                "native",
                f"the file holds only trees, and their {kind.__name__} cannot become "
                "part of them, as scalers, selectors and plain imputers can. Use "
                "to_sklearn(), prune the pipeline's last step on transformed rows, "
                "or pass the model to ShrunkClassifier or ShrunkRegressor and export "
                "that.",
            )

    def _fold_parts(self, step: ColumnTransformer, at: Array) -> None:
        positions, outputs = np.arange(step.n_features_in_), self.feature[at]
        names = list(getattr(step, "feature_names_in_", ()))
        for name, part, chosen in step.transformers_:
            span = step.output_indices_[name]
            own = at[(span.start <= outputs) & (outputs < span.stop)]
            if not len(own):
                continue
            self.feature[own] -= span.start
            self.fold(part, own)
            if isinstance(chosen, slice):
                start, stop = chosen.start, chosen.stop
                start = names.index(start) if isinstance(start, str) else start
                stop = names.index(stop) + 1 if isinstance(stop, str) else stop
                inputs = positions[start : stop : chosen.step]
            else:
                keys = [names.index(k) if isinstance(k, str) else k for k in chosen]
                inputs = positions[keys]
            self.feature[own] = inputs[self.feature[own]]

    def _fold_scaler(self, step: Model, at: Array) -> None:
        """Find by bisection the last number that the scaler itself sends left.

        Inverting its formula would misplace the many values that lie on a threshold.
        """
        dtype, width = self.threshold.dtype, step.n_features_in_
        pairs = np.column_stack([self.feature[at], self.threshold[at]])
        pairs, which = np.unique(pairs, axis=0, return_inverse=True)
        column, limit = pairs[:, 0].astype(np.intp), pairs[:, 1]
        row = np.arange(len(column)) - column.searchsorted(column)
        table = np.zeros((row.max() + 1, width), dtype)

        ends = _in_order(np.array([-_LARGEST, _LARGEST], dtype))
        low, high = (np.full(len(column), end) for end in (ends[0] - 1, ends[1] + 1))
        with quietly():
            while (is_open := low + 1 < high).any():
                halfway = (low >> 1) + (high >> 1) + (low & high & 1)  # No overflow.
                middle = np.where(is_open, halfway, ends[0])
                table[row, column] = _in_order(middle).view(dtype)
                goes_left = (
                    np.asarray(step.transform(table.copy()))[row, column] <= limit
                )
                low = np.where(is_open & goes_left, middle, low)
                high = np.where(is_open & ~goes_left, middle, high)
        found = np.where(low == ends[1], np.inf, _in_order(low).view(dtype))
        self.threshold[at], self.is_scaled[at] = found[which.ravel()], True


def _in_order(values: Array) -> Array:
    """Turn the bits of floats into integers that sort as they do, or back again."""
    bits = values.view(f"i{values.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
