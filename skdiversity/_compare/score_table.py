"""One metric of a comparison by method and data set, as numbers and as printed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil, log10

import numpy as np

from .._core.text_tables import BETTER, WORSE, Cell, Number, TextTable
from .._core.utils.checks import warn
from .._core.utils.typing import Array
from .records import (
    MEASURES,
    Record,
    counted,
    is_number,
    label_of,
    says_loss,
    score_keys,
    shown_labels,
    shown_metric,
)
from .significance import (
    PairedTests,
    RankTests,
    ResampledTTests,
    average_ranks,
    without_rounding_error,
)

Row = list[Cell]

_MISSING = "-"
_STYLES = {
    "n_members": ".1f",
    "n_nodes": ".0f",
    "seconds": ".3f",
    "rank": ".2f",
    "failed": "d",
}
_SMALLEST, _LARGEST = 1e-3, 1e6  # Beyond these, a number is written with an exponent.


class ScoreTable:
    """The scores under one metric. Methods and data sets keep the records' order."""

    def __init__(
        self,
        records: list[Record],
        metrics: Sequence[str],
        metric: str,
        losses: Sequence[str],
        test_ratios: Mapping[str, float],
    ) -> None:
        self.records, self.metric, self.test_ratios = records, metric, test_ratios
        self.labels = shown_labels(records)
        self.methods = list(self.labels)
        self.datasets = list(dict.fromkeys(record["dataset"] for record in records))
        self.unit = "split" if len(self.datasets) == 1 else "data set"
        self._key, self._is_only_metric = score_keys(metrics)[metric], len(metrics) == 1
        self._cells: dict[tuple[str, str], list[Record]] = {}
        for record in sorted(records, key=lambda record: record["split"]):
            place = label_of(record), record["dataset"]
            self._cells.setdefault(place, []).append(record)
        # A user's "neg_recall" may well be the recall of the negative class.
        self.is_loss = metric in losses or (
            says_loss(metric) and not (self.by_data_set(np.max) > 0).any()
        )
        self.sign = -1 if self.is_loss else 1
        self.metric_name = shown_metric(metric, self.is_loss)
        self.title = f"Test {self.metric_name}"
        if self.is_loss:
            self.title += " (lower is better)"
        splits = counted(len(records) // len(self.methods), "split")
        datasets = counted(len(self.datasets), "data set")
        self.caption = f"{self.title} on {splits} of {datasets}"

    def key_of(self, control: str) -> str:
        """Return the key of the one method that others are tested against."""
        keys = {self.labels[key]: key for key in self.scores}
        if control not in keys and control not in self.scores:
            raise ValueError(
                f"control must be one of {list(keys)}, the methods that never failed, "
                f"but is {control!r}."
            )
        return keys.get(control, control)

    def by_data_set(
        self, statistic: Callable[[Array], float] = np.mean, field: str | None = None
    ) -> Array:
        """Return a statistic over splits of the score or a field, (data sets, methods).

        It is NaN where a split failed, since the rest would not pair with the others'.
        """
        by_split = (self._by_split(name, field or self._key) for name in self.datasets)
        return np.array([list(map(statistic, table)) for table in by_split])

    def _by_split(self, dataset: str, field: str) -> Array:
        """Return a field of one data set's records, (methods, splits)."""
        cells = [self._cells[method, dataset] for method in self.methods]
        rows = [[None if self._failed(r) else r.get(field) for r in c] for c in cells]
        return np.array(rows, float)

    def _failed(self, record: Record) -> bool:
        # Where there are several metrics, an error may concern only one of the others.
        if self._is_only_metric:
            return record["error"] is not None
        return not is_number(record[self._key])

    @cached_property
    def scores(self) -> dict[str, Array]:
        """The observations of each method that never failed, by data set name."""
        if len(self.datasets) == 1:
            return dict(self.tests_on(self.datasets[0]).scores)
        order = sorted(range(len(self.datasets)), key=self.datasets.__getitem__)
        return self._complete(self.by_data_set()[order].T)

    @cached_property
    def tests(self) -> PairedTests:
        """The tests that keep their level on these observations."""
        if len(self.datasets) > 1:
            return RankTests(self.scores)
        return self.tests_on(self.datasets[0])

    def tests_on(self, dataset: str) -> ResampledTTests:
        """Return tests over one data set's splits, of the methods that worked there."""
        table = self._by_split(dataset, self._key)
        return ResampledTTests(self._complete(table), self.test_ratios.get(dataset))

    def _complete(self, table: Array) -> dict[str, Array]:
        """Name the rows of methods by observations, without those that have a gap."""
        table = without_rounding_error(table, np.nan_to_num(table))
        pairs = zip(self.methods, table, strict=True)
        return {method: row for method, row in pairs if not np.isnan(row).any()}

    def _records_of(self, method: str) -> list[Record]:
        return [r for name in self.datasets for r in self._cells[method, name]]

    def votes(self) -> list[str | None]:
        """Return the votes that each method used."""
        used = [{r.get("voting") for r in self._records_of(m)} for m in self.methods]
        return ["/".join(sorted(map(str, filter(None, own)))) or None for own in used]

    def summary(self) -> list[Record]:
        """Return one row per method, the best rank first."""
        ranks = average_ranks(self.scores)
        tests = self.tests.against(next(iter(ranks)), is_winner=True) if ranks else []
        p_values = {test["second"]: test["holm"] for test in tests}
        tables = {"score": self.by_data_set(), "std": self.by_data_set(_spread)}
        for name in MEASURES:
            if any(name in record for record in self.records):
                tables[name] = self.by_data_set(field=name)
        rows, votes = [], self.votes()
        for at, method in enumerate(self.methods):
            row: Record = {"method": method, "voting": votes[at]}
            row |= {name: float(table[:, at].mean()) for name, table in tables.items()}
            row["rank"] = ranks.get(method, np.nan)
            row["p_vs_best"] = p_values.get(method, np.nan)
            row["failed"] = sum(map(self._failed, self._records_of(method)))
            rows.append(row)
        return sorted(rows, key=lambda row: ranks.get(row["method"], np.inf))


def _spread(values: Array) -> float:
    """Return the standard deviation of a sample."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


def summary_table(table: ScoreTable) -> TextTable:
    """Return one row per method, without the columns that say nothing."""
    rows, caption, tests = table.summary(), table.caption, table.tests
    columns = {
        name: [_as_cell(row[name], _STYLES.get(name)) for row in rows]
        for name in rows[0]
        if name != "failed" or any(row[name] for row in rows)
    }
    columns["method"] = [table.labels[row["method"]] for row in rows]
    best = float(np.fmax.reduce([row["score"] for row in rows]))
    for name, sign in [("score", table.sign), ("std", 1)]:
        columns[name] = [_written(sign * row[name], best, extra=1) for row in rows]
    columns = {n: cells for n, cells in columns.items() if set(cells) != {_MISSING}}
    if len(table.scores) >= 3:
        caption += f"; {tests.omnibus_name} p = {tests.omnibus()[1]:.3g}"
    note = tests.floor_note(tests.n_pairs)
    header = ["loss" if name == "score" and table.is_loss else name for name in columns]
    body = zip(*columns.values(), strict=True)
    return TextTable([[header, *body]], caption, notes=[note] if note else [])


def paper_table(
    table: ScoreTable,
    digits: int | None,
    spread: bool,
    control: str | None,
    alpha: float,
) -> TextTable:
    """Return data sets by methods, above the methods' ranks and sizes."""
    means, spreads = table.by_data_set(), table.by_data_set(_spread)
    if not spread:
        spreads[:] = np.nan
    body = [
        [str(name), *_scores(mean, deviation, table.sign, digits)]
        for name, mean, deviation in zip(table.datasets, means, spreads, strict=True)
    ]
    ranks = average_ranks(table.scores)
    negated = -np.array([ranks.get(method, np.nan) for method in table.methods])
    footer: list[Row] = [["Average rank", *_scores(negated, np.nan * negated, -1, 2)]]
    notes = []
    if control is not None:
        body = [
            _marked(row, table, name, control, alpha)
            for row, name in zip(body, table.datasets, strict=True)
        ]
        footer += _against(table, control, alpha)
        name = table.labels[control]
        notes = [
            f"{BETTER} better, {WORSE} worse than {name} at the {alpha:g} level, "
            "by the corrected resampled t-test over splits.",
            f"Wins, ties and losses count the {table.unit}s on which a method scores "
            f"better than {name}, the same, and worse.",
        ]
    legend = ": mean and standard deviation over splits." if spread else ": mean."
    header: Row = ["Data set", *table.labels.values()]
    footer += _sizes(table)
    return TextTable(
        [[header, *body]], table.caption + legend, footer, notes, table.title
    )


def _scores(means: Array, spreads: Array, sign: int, digits: int | None) -> Row:
    """Write rival scores, and mark each that reads the same as the best.

    Without `digits`, the best gets three or four significant digits, and up to three
    more if that is what it takes to tell any of the scores apart.
    """
    values, best, extra = sign * means, sign * float(np.fmax.reduce(means)), 0
    if digits is None:
        for more in range(4):
            if len({_written(value, best, more) for value in values} - {_MISSING}) > 1:
                extra = more
                break
    pairs = zip(values, spreads, strict=True)
    return [_written(value, best, extra, digits, spread) for value, spread in pairs]


def _sizes(table: ScoreTable) -> list[Row]:
    rows: list[Row] = []
    for title, name in {"Members": "n_members", "Nodes": "n_nodes"}.items():
        sizes = table.by_data_set(field=name).mean(axis=0)
        if not np.isnan(sizes).all():
            rows.append([title, *(_as_cell(size, _STYLES[name]) for size in sizes)])
    votes = table.votes()
    if len(set(votes) - {None}) > 1:
        rows.append(["Vote", *map(_as_cell, votes)])
    return rows


def _marked(
    row: Row, table: ScoreTable, dataset: str, control: str, alpha: float
) -> Row:
    """Mark the scores on one data set that differ significantly from the control's."""
    marked, tests = row[:1], table.tests_on(dataset)
    if tests.n_observed < 2:
        warn(f"{dataset!r} has only one split, so no score on it can be marked.")
        return row
    theirs = tests.scores[control]
    for cell, method in zip(row[1:], table.methods, strict=True):
        if isinstance(cell, Number):
            own = tests.scores[method]
            mark = BETTER if own.mean() > theirs.mean() else WORSE
            cell = replace(cell, mark=mark if tests.pvalue(own, theirs) < alpha else "")
        marked.append(cell)
    return marked


def _against(table: ScoreTable, control: str, alpha: float) -> list[Row]:
    """Return each method's wins against the control, and its corrected p-value."""
    tests = table.tests.against(control)
    counts: dict[str, Cell] = {}
    pvalues: dict[str, Cell] = {}
    for test in tests:
        method, pvalue = test["second"], test["holm"]
        signs = np.sign(table.scores[method] - table.scores[control])
        counts[method] = "/".join(str(np.sum(signs == sign)) for sign in (1, 0, -1))
        pvalues[method] = "<0.001" if pvalue < 0.001 else Number(f"{pvalue:.3f}")
    if note := table.tests.floor_note(len(tests), alpha):
        warn(note)
    rows = {"Wins/ties/losses": counts, f"p ({table.tests.name}, Holm)": pvalues}
    return [
        [title, *(cells.get(method, _MISSING) for method in table.methods)]
        for title, cells in rows.items()
    ]


def _as_cell(value: str | float | None, style: str | None = None) -> Cell:
    """Return a text as it is, a number in some style, or the sign for neither."""
    if isinstance(value, str):
        return value
    if value is None or np.isnan(value):
        return _MISSING
    is_moderate = value == 0 or 1e-4 <= abs(value) < 1e6
    return Number(format(value, style or (".4f" if is_moderate else ".3e")))


def _written(
    value: float,
    best: float,
    extra: int,
    digits: int | None = None,
    spread: float = np.nan,
) -> Cell:
    """Write a value and its spread on the scale of the best value among its rivals."""
    if np.isnan(value):
        return _MISSING
    is_apart = abs(best) < _SMALLEST or abs(value) >= _LARGEST
    size = abs(value if is_apart else best) or 1.0
    exponent = 0 if _SMALLEST <= size < _LARGEST else int(f"{size:.5e}".split("e")[1])
    if digits is None:
        significant = 3 if size <= 1 else 4
        digits = 2 if exponent else max(significant - ceil(log10(size)), 0)

    def text(number: float) -> str:
        return f"{number / 10.0**exponent:z.{digits + extra}f}"

    deviation = None if np.isnan(spread) else text(spread)
    return Number(text(value), deviation, text(value) == text(best), exponent)
