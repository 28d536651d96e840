"""One metric of a comparison, arranged by method and data set."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .._utils.checks import is_count
from .._utils.typing import Array
from .records import MEASURES, Record, is_number, label_of, observation_unit, score_keys
from .significance import (
    average_ranks,
    counted,
    floor_note,
    friedman_test,
    wilcoxon_tests,
    without_rounding_error,
)
from .tables import Cell, Number, Table

_MISSING = "-"
_STYLES = {
    "n_members": ".1f",
    "n_nodes": ".0f",
    "seconds": ".3f",
    "rank": ".2f",
    "failed": "d",
}


class ScoreSheet:
    """The scores under one metric. Methods and data sets keep the records' order."""

    def __init__(
        self, records: list[Record], metrics: Sequence[str], metric: str
    ) -> None:
        self.records, self.metric = records, metric
        self.methods = list(dict.fromkeys(map(label_of, records)))
        self.datasets = list(dict.fromkeys(record["dataset"] for record in records))
        self.unit = observation_unit(records)
        self._key, self._is_only_metric = score_keys(metrics)[metric], len(metrics) == 1
        self._cells: dict[tuple[str, str], list[Record]] = {}
        for record in sorted(records, key=lambda record: record["split"]):
            place = label_of(record), record["dataset"]
            self._cells.setdefault(place, []).append(record)

    def by_data_set(self, statistic: Callable[[Array], float]) -> Array:
        """Return a statistic over splits, of shape (data sets, methods).

        It is NaN where a split failed, since the rest would not pair with the others'.
        """
        return np.array(
            [
                [statistic(self._split_scores(method, name)) for method in self.methods]
                for name in self.datasets
            ]
        )

    @cached_property
    def scores(self) -> dict[str, Array]:
        """The observations of each method that never failed, by data set name."""
        if len(self.datasets) == 1:
            rows = [self._split_scores(m, self.datasets[0]) for m in self.methods]
            table = np.array(rows)
        else:
            order = sorted(range(len(self.datasets)), key=self.datasets.__getitem__)
            table = self.by_data_set(np.mean)[order].T
        table = without_rounding_error(table, np.nan_to_num(table))
        pairs = zip(self.methods, table, strict=True)
        return {method: row for method, row in pairs if not np.isnan(row).any()}

    def summary(self) -> list[Record]:
        """Return one row per method, the best rank first."""
        ranks = average_ranks(self.scores)
        tests = wilcoxon_tests(self.scores, next(iter(ranks))) if ranks else []
        p_values = {test["second"]: test["holm"] for test in tests}
        measures = [name for name in MEASURES if any(name in r for r in self.records)]
        rows = [
            {
                "method": method,
                "voting": self._voting(method),
                "score": self._average(method, self._key),
                "std": self._average(method, self._key, _spread),
                **{name: self._average(method, name) for name in measures},
                "rank": ranks.get(method, np.nan),
                "p_vs_best": p_values.get(method, np.nan),
                "failed": sum(map(self._has_failed, self._records_of(method))),
            }
            for method in self.methods
        ]
        return sorted(rows, key=lambda row: ranks.get(row["method"], np.inf))

    def summary_table(self) -> Table:
        """Return the summary for printing, without the columns that say nothing."""
        rows, caption = self.summary(), self._caption()
        columns = {
            name: [_cell(row[name], _STYLES.get(name)) for row in rows]
            for name in rows[0]
            if name != "failed" or any(row[name] for row in rows)
        }
        columns = {n: cells for n, cells in columns.items() if set(cells) != {_MISSING}}
        if len(self.scores) >= 3:
            caption += f"; Friedman p = {friedman_test(self.scores)[1]:.3g}"
        note = floor_note(self.scores, max(len(self.scores) - 1, 0), self.unit)
        body = [list(row) for row in zip(*columns.values(), strict=True)]
        return Table(caption, list(columns), body, notes=[note] if note else [])

    def paper_table(self, digits: int, spread: bool) -> Table:
        """Return data sets by methods, above the methods' ranks and sizes."""
        if not is_count(digits) or digits < 0:
            raise ValueError(f"digits must be a count of decimals, but is {digits!r}.")
        means, spreads = self.by_data_set(np.mean), self.by_data_set(_spread)
        body = [
            [str(name), *_marked(mean, digits, max, deviation if spread else None)]
            for name, mean, deviation in zip(self.datasets, means, spreads, strict=True)
        ]
        ranks = average_ranks(self.scores)
        in_order = np.array([ranks.get(method, np.nan) for method in self.methods])
        footer = [["Average rank", *_marked(in_order, 2, min)]]
        for title, name in {"Members": "n_members", "Nodes": "n_nodes"}.items():
            sizes = [_cell(self._average(m, name), _STYLES[name]) for m in self.methods]
            if set(sizes) != {_MISSING}:
                footer.append([title, *sizes])
        votes = [self._voting(method) for method in self.methods]
        if len(set(votes) - {None}) > 1:
            footer.append(["Vote", *map(_cell, votes)])
        legend = ": mean and standard deviation over splits." if spread else ": mean."
        return Table(
            self._caption() + legend, ["Data set", *self.methods], body, footer
        )

    def _caption(self) -> str:
        n_splits = len(self._records_of(self.methods[0]))
        return (
            f"Test {self.metric} on {counted(n_splits, 'split')} of "
            f"{counted(len(self.datasets), 'data set')}"
        )

    def _has_failed(self, record: Record) -> bool:
        # Where there are several metrics, an error may concern only one of the others.
        if self._is_only_metric:
            return record["error"] is not None
        return not is_number(record[self._key])

    def _split_scores(self, method: str, dataset: str) -> Array:
        records = self._cells[method, dataset]
        return np.array(
            [np.nan if self._has_failed(r) else r[self._key] for r in records], float
        )

    def _records_of(self, method: str) -> list[Record]:
        return [r for name in self.datasets for r in self._cells[method, name]]

    def _voting(self, method: str) -> str | None:
        votes = {record.get("voting") for record in self._records_of(method)}
        return "/".join(sorted(str(vote) for vote in votes if vote)) or None

    def _average(
        self, method: str, name: str, statistic: Callable[[Array], float] = np.mean
    ) -> float:
        """Average over data sets a statistic of the splits that worked."""
        results = []
        for dataset in self.datasets:
            worked = [
                r for r in self._cells[method, dataset] if not self._has_failed(r)
            ]
            if not worked:  # Without one data set, the mean could not be compared.
                return np.nan
            results.append(statistic(np.array([r.get(name) for r in worked], float)))
        return float(np.mean(results))


def _spread(values: Array) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


def _cell(value: str | float | None, style: str | None = None) -> Cell:
    if isinstance(value, str):
        return value
    if value is None or np.isnan(value):
        return _MISSING
    is_moderate = value == 0 or 1e-4 <= abs(value) < 1e6
    return Number(format(value, style or (".4f" if is_moderate else ".3e")))


def _marked(
    values: Array,
    digits: int,
    best_of: Callable[[list[float]], float],
    spreads: Array | None = None,
) -> list[Cell]:
    """Format a row, and mark every value that prints the same as the best."""

    def written(value: float) -> str | None:
        return None if np.isnan(value) else f"{value:z.{digits}f}"

    known = [value for value in values.tolist() if not np.isnan(value)]
    best = written(best_of(known)) if known else None
    spreads = np.full(len(values), np.nan) if spreads is None else spreads
    return [
        _MISSING if text is None else Number(text, written(spread), text == best)
        for text, spread in zip(map(written, values), spreads, strict=True)
    ]
