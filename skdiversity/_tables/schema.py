"""What was decided about one table of predictions, applied to another."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import rankdata

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import VoteRule
from .._core.utils.checks import show
from .._core.utils.typing import Array, Params
from .class_columns import ClassColumns, Headers
from .ids import Join, Source, check_have_ids
from .read import Members, TableLike
from .table import Table, are_names
from .validation import as_real_numbers, encode_new_table

ScoreScales = dict[str, tuple[str, float, float]]
"""For each member that gives no probabilities, its kind of score, centre and unit."""


@dataclass(frozen=True, eq=False)
class Schema:
    """The members, the class columns and the ids of a table."""

    members: list[str]
    classes: Array | None
    """Empty for numbers. None if a selection was saved without them."""
    class_headers: Headers
    id_column: str | None
    score_scales: ScoreScales = field(default_factory=dict)

    def read(
        self,
        predictions: TableLike,
        members: Array,
        mask: TableLike | None = None,
        in_order_of: str | None = None,
    ) -> Table:
        """Read some of the members from a new table, in that table's row order.

        It is an error if the member `in_order_of` lists its ids in another order.
        """
        given = Members(predictions, self.id_column, n_members=len(self.members))
        names = [self.members[at] for at in members]
        chosen = _find(given, self.members, names) or members.tolist()
        # The first member sets the order, so that it does not depend on the choice.
        first, sources = given.source(0), given.sources(chosen)
        if self.id_column and any(s.ids is not None for s in [first, *sources]):
            check_have_ids(sources, self.id_column)
            sources = sources if first.ids is None else [first, *sources]
        elif first.index is not None:
            sources = [first, *sources]
        earlier = {
            given.names[at]: self.class_headers[name]
            for at, name in zip(chosen, names, strict=True)
            if name in self.class_headers
        }
        classes = ClassColumns(self.classes, earlier)
        table = given.read(chosen, Join(sources), classes, mask)
        if in_order_of in given.names:
            _check_one_order(first, given.source(given.names.index(in_order_of)))
        return as_probabilities(replace(table, names=names), self.score_scales)

    def with_ids(self, table: Table, said: Array, proba: Array | None) -> Params:
        """Return the columns of a result for what `read` returned."""
        if self.id_column is None or table.ids is None:
            raise ValueError(
                "These predictions have no ids. Pass id_column= when you choose the "
                "members, and frames that hold that column here."
            )
        columns = {self.id_column: table.ids.copy(), "prediction": said}
        if proba is not None and self.classes is not None:
            for label, own in zip(self.classes.tolist(), proba.T, strict=True):
                # Empty rows in a file turn the label 1 into 1.0.
                columns[f"proba_{int(label) if type(label) is float else label}"] = own
        return columns

    def matrix(self, table: Table, rule: VoteRule) -> PredictionMatrix:
        """Check what `read` returned. The targets of the result mean nothing."""
        classes = None if self.classes is None else np.asarray(self.classes)
        return encode_new_table(table, rule, classes)


def _find(
    members: Members, pool_names: list[str], names: list[str]
) -> list[int] | None:
    """Return where the `names` are, or None if the pool's positions apply."""
    given = members.names
    missing = [name for name in names if name not in given]
    if members.has_headers and not missing:
        if repeated := [name for name in names if given.count(name) > 1]:
            raise ValueError(
                f"predictions repeats the names {show(repeated)}. Keep one of each."
            )
        return [given.index(name) for name in names]
    if are_names(given) and are_names(pool_names):
        raise ValueError(
            f"predictions lacks the chosen members {show(missing)}. It has "
            f"{show(given)}, and needs {show(names)}."
        )
    if len(given) != len(pool_names):
        raise ValueError(
            f"predictions has {len(given)} members, but the selection was made from "
            f"{len(pool_names)}. Without names to match, pass every member in the same "
            f"order. A dict or a data frame needs only {show(names)}."
        )
    return None


def _check_one_order(first: Source, other: Source) -> None:
    if first.ids is None or other.ids is None or np.array_equal(first.ids, other.ids):
        return
    raise ValueError(
        f"{first.owner} and {other.owner} list their ids in different orders, and an "
        "array cannot say which it follows. Use predict_with_ids, which returns the "
        "ids too."
    )


def fit_scales(table: Table, y: Array) -> ScoreScales:
    """Return the scales that put ranks and margins between 0 and 1, for a ranking."""
    if table.values.dtype.kind not in "iuf":
        return {}
    scales: ScoreScales = {}
    for at, name in enumerate(table.names):
        own = table.values[_given_rows(table, table.values, at), at]
        if not len(own):
            continue
        if own.ndim == 2:
            if own.min() < 0 or own.max() > 1 or not _sums_to_one(own):
                scales[name] = "margins", 0.0, float(own.std()) or 1.0
        elif own.min() < 0 or own.max() > 1:
            if _are_ranks(own):
                scales[name] = "ranks", 0.0, len(own) + 1.0
            else:
                scales[name] = "margins", float(own.mean()), float(own.std()) or 1.0
    are_labels = table.holds_labels and np.isin(table.values[:1000], y).all()
    return {} if are_labels else scales


def as_probabilities(table: Table, scales: ScoreScales) -> Table:
    """Return a table in which the members that have a scale are put on it."""
    if not scales.keys() & table.names:
        return table
    values = as_real_numbers(table).astype(np.float64)
    for at, name in enumerate(table.names):
        if name not in scales:
            continue
        kind, centre, unit = scales[name]
        rows = _given_rows(table, values, at)
        own = values[rows, at]
        if kind == "ranks":  # Those of another file run up to its own length.
            values[rows, at] = own / (len(own) + 1 if _are_ranks(own) else unit)
        else:
            own = (own - centre) / unit
            values[rows, at] = expit(own) if own.ndim == 1 else softmax(own, axis=1)
    return replace(table, values=values)


def _given_rows(table: Table, values: Array, member: int) -> Array:
    is_finite = np.all(np.isfinite(values[:, member]).reshape(len(values), -1), axis=1)
    return is_finite if table.mask is None else is_finite & table.mask[:, member]


def _sums_to_one(proba: Array) -> bool:
    """Allow for rounding, which the check of probabilities judges more exactly."""
    return bool((np.abs(proba.sum(axis=1) - 1) < 0.25).all())


def _are_ranks(scores: Array) -> bool:
    """Tell whether scores are their own ranks, from 0 or 1, under any rule for ties."""
    least, most = rankdata(scores, "min") - 1, rankdata(scores, "max")
    return bool(((least <= scores) & (scores <= most)).all())
