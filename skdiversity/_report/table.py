"""The result of `pruning_report`, and how it prints."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import floor, isfinite, isnan, log10
from typing import NamedTuple, TypeAlias

from .._core.text_tables import TextTable, notebook_html
from .._core.utils.typing import Params, Values

Entry: TypeAlias = Values
"""A figure, a user's label or None."""
TableColumns = dict[str, list[Entry]]
Lines = list[list[str]]
Figure = float | None

_WIDTH = 88
_MOST_LINES = 10
_AGREEMENT = {
    "same_decision": "rows with the same decision",
    "mean_change": "mean change of a prediction",
    "largest_change": "largest change of a prediction",
}
_TIMES = {"row_seconds": "time for one row", "batch_seconds": "time for the batch"}


class ReportRow(NamedTuple):
    """One figure for both models. A figure that is not known is None."""

    parent: float | None
    pruned: float | None
    difference: float | None = None
    """For a score, the pruned model's less the parent's."""
    low: float | None = None
    high: float | None = None


class PruningReport(Mapping[str, ReportRow]):
    """A parent and its small model side by side, from :func:`pruning_report`.

    It prints as tables. It also maps the name of each score, and "members", "nodes",
    "bytes", "row_seconds" and "batch_seconds", to a named tuple of ``parent``,
    ``pruned``, ``difference``, ``low`` and ``high``. The last three are for scores:
    the pruned model's less the parent's, and the ends of its interval. The
    attributes hold the rest. Their tables are dicts of columns, ready for
    ``pandas.DataFrame``, and are empty where they do not apply.

    Parameters
    ----------
    scores, costs : mapping of str to tuple
        The figures that it maps names to.
    n_rows : int
        The number of rows scored.
    confidence : float
        The confidence of each interval.
    optimistic : bool, default=False
        Whether the rows seem to have had a part in making either model.
    notes : sequence of str, default=()
        What a reader should know about the figures.

    Attributes
    ----------
    agreement : dict of str to float
        ``same_decision``, a share of the rows, and the ``mean_change`` and
        ``largest_change`` of a prediction. A row counts with the class that moves most.
    decisions : dict of str to list
        For each change from a ``parent`` decision to a ``pruned`` one: its ``rows``,
        their ``share`` with ``low`` and ``high``, and how many of them have the
        ``parent_right`` and the ``pruned_right``.
    threshold : float or None
        Where those decisions were made, if not by ``predict``.
    means : dict of str to list
        For each ``class``, the mean of ``parent``, ``pruned`` and ``truth``. Of two
        classes only the second is listed.
    largest_changes : dict of str to list
        The five rows that move most: the position of the ``row`` in X, ``class``,
        ``parent``, ``pruned``, ``change`` and ``truth``.
    segments : dict of str to list
        Worst first, each group's ``column``, ``segment``, ``rows``, ``parent``,
        ``pruned``, ``difference``, ``low`` and ``high``.
    segment_scoring : str or None
        The name of the score in `segments`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdiversity import DiversityPruningRegressor, pruning_report
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DiversityPruningRegressor(n_estimators=10).fit(X[:300], y[:300])
    >>> report = pruning_report(model, X[300:], y[300:], scoring="r2")
    >>> list(report)
    ['r2', 'members', 'nodes', 'bytes', 'row_seconds', 'batch_seconds']
    """

    def __init__(
        self,
        scores: Mapping[str, ReportRow],
        costs: Mapping[str, ReportRow],
        n_rows: int,
        confidence: float,
        optimistic: bool = False,
        notes: Sequence[str] = (),
    ) -> None:
        self.scores, self.costs = dict(scores), dict(costs)
        self.n_rows, self.confidence = n_rows, confidence
        self.optimistic, self.notes = optimistic, list(notes)
        self.agreement: dict[str, float] = {}
        self.decisions: TableColumns = {}
        self.threshold: float | None = None
        self.means: TableColumns = {}
        self.largest_changes: TableColumns = {}
        self.segments: TableColumns = {}
        self.segment_scoring: str | None = None

    def __setstate__(self, state: Params) -> None:
        """Give an older report the later attributes, empty."""
        vars(self).update(vars(PruningReport({}, {}, 0, 0.0)) | state)

    def __getitem__(self, key: str) -> ReportRow:
        return (self.scores | self.costs)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores | self.costs)

    def __len__(self) -> int:
        return len(self.scores | self.costs)

    def table(self) -> dict[str, list[str | float | None]]:
        """Return the figures by column, ready for ``pandas.DataFrame``."""
        names: list[str | float | None] = list(self)
        return {"name": names} | {
            field: [getattr(row, field) for row in self.values()]
            for field in ReportRow._fields
        }

    def __repr__(self) -> str:
        tables = [table.to_text() for table in self._tables()]
        notes = "\n".join(textwrap.fill(note, _WIDTH) for note in self.notes)
        return "\n\n".join([self._title(), *tables, notes]).rstrip()

    def _repr_html_(self) -> str:
        return notebook_html(self._tables(), self._title(), self.notes)

    def _title(self) -> str:
        kind = "rows, not fresh: optimistic scores" if self.optimistic else "test rows"
        return f"Pruning report on {self.n_rows:,} {kind}"

    def _tables(self) -> list[TextTable]:
        """Return each table's sections, which share their columns."""
        interval = f"{100 * self.confidence:g}% interval"
        tables = [
            [self._score_lines(interval), self._cost_lines()],
            [self._agreement_lines()],
            [self._decision_lines(interval)],
            [self._mean_lines()],
            [self._change_lines()],
            [self._segment_lines(interval)],
        ]
        filled = ([lines for lines in table if len(lines) > 1] for table in tables)
        return [TextTable(sections) for sections in filled if sections]

    def _score_lines(self, interval: str) -> Lines:
        title = "score (higher is better)"
        lines = [[title, "parent", "pruned", "difference", interval]]
        lines += [
            [_text(name), *_score_cells(*row)] for name, row in self.scores.items()
        ]
        is_alone = all(row.parent is None for row in self.scores.values())
        return [cells[:3] for cells in lines] if is_alone else lines

    def _cost_lines(self) -> Lines:
        lines = [["cost", "parent", "pruned", "change"]]
        for name, (parent, pruned, *_) in self.costs.items():
            cells = [_TIMES.get(name, name), _cost(name, parent), _cost(name, pruned)]
            lines.append([*cells, _saving(name, parent, pruned)])
        return lines

    def _agreement_lines(self) -> Lines:
        lines = [["agreement", ""]]
        for name, value in self.agreement.items():
            cell = (
                f"{value:.2%}" if name == "same_decision" else _number(value, [value])
            )
            lines.append([_AGREEMENT[name], cell])
        return lines

    def _decision_lines(self, interval: str) -> Lines:
        at = "" if self.threshold is None else f" at {self.threshold:g}"
        lines = [[f"changed decisions{at}", "rows", "share", interval]]
        for old, new, rows, share, low, high, *right in _records(self.decisions):
            cells = [f"{_text(old)} -> {_text(new)}", f"{rows:,}", f"{share:.2%}"]
            lines.append([*cells, f"{low:.2%} to {high:.2%}"])
            if None not in right:
                lines[0][4:] = "now wrong", "now right"
                lines[-1] += [f"{count:,}" for count in right]
        return _cut(lines, "decisions")

    def _mean_lines(self) -> Lines:
        title = "mean prediction" if self.largest_changes else "share of decisions"
        lines = [[title, "parent", "pruned", "truth"]]
        for label, *figures in _records(self.means):
            name = "target" if label is None else f"class {_text(label)}"
            lines.append([name, *(_number(figure, figures) for figure in figures)])
        return _cut(self._with_any_truth(lines), "means")

    def _change_lines(self) -> Lines:
        lines = [["largest changes", "parent", "pruned", "change", "truth"]]
        records = _records(self.largest_changes)
        shown = [figure for record in records for figure in record[2:4]]
        for row, label, old, new, change, truth in records:
            name = f"row {row}" if label is None else f"row {row}, class {_text(label)}"
            cells = (
                _number(old, shown),
                _number(new, shown),
                _number(change, shown, "+"),
            )
            is_number = label is None or truth is None
            lines.append(
                [name, *cells, _number(truth, shown) if is_number else _text(truth)]
            )
        return self._with_any_truth(lines)

    def _with_any_truth(self, lines: Lines) -> Lines:
        """Drop the last column if there were no targets."""
        has_truth = None not in self.means.get("truth", ())
        return lines if has_truth else [cells[:-1] for cells in lines]

    def _segment_lines(self, interval: str) -> Lines:
        title = f"{_text(self.segment_scoring)}, worst first"
        lines = [[title, "rows", "parent", "pruned", "difference", interval]]
        for column, label, rows, *figures in _records(self.segments):
            name = "(missing)" if label is None else _text(label)
            name = name if column is None else f"{_text(column)}: {name}"
            lines.append([name, f"{rows:,}", *_score_cells(*figures)])
        return _cut(lines, "segments")


def by_column(
    fields: Sequence[str], records: Sequence[Sequence[Entry]]
) -> TableColumns:
    """Turn rows into a table."""
    return {name: [row[at] for row in records] for at, name in enumerate(fields)}


def _records(table: TableColumns) -> list[tuple[Entry, ...]]:
    return list(zip(*table.values(), strict=True))


def _cut(lines: Lines, attribute: str) -> Lines:
    if (n_more := len(lines) - 1 - _MOST_LINES) < 2:
        return lines
    return [*lines[: _MOST_LINES + 1], [f"{n_more:,} more in .{attribute}"]]


def _text(label: object) -> str:
    """Write a user's label or name on one line."""
    return " ".join(str(label).split())


def _number(value: Figure, beside: Iterable[Figure], sign: str = "") -> str:
    """Write a figure with four significant digits of the largest one beside it."""
    if value is None or isnan(value):
        return "-"
    size = max((abs(v) for v in beside if v and isfinite(v)), default=0.5)
    if not 1e-5 < size < 1e9:
        return f"{value:{sign}.3e}"
    decimals = max(0, 3 - floor(log10(size * (1 - 1e-9))))
    return f"{value:{sign}z,.{decimals}f}"


def _score_cells(
    parent: Figure, pruned: Figure, difference: Figure, low: Figure, high: Figure
) -> list[str]:
    """Write two scores, their difference and its interval."""
    both, interval = [parent, pruned], "-"
    if low is not None and high is not None and isfinite(high - low):
        interval = f"{_number(low, both, '+')} to {_number(high, both, '+')}"
    scores = [_number(score, both) for score in both]
    return [*scores, _number(difference, both, "+"), interval]


def _cost(name: str, value: Figure) -> str:
    """Write a cost in the unit that suits it."""
    if value is None:
        return "-"
    if name in _TIMES:
        value, units = 1000 * value, ["ms", "s"]
        if value < 1:
            return f"{value:.2f} ms"
    elif name == "bytes":
        value, units = value / 1000, ["kB", "MB", "GB"]
    else:
        return f"{value:,}"
    power = min(len(units) - 1, floor(log10(max(value, 1) * 1.0005) / 3))
    scaled = value / 1000**power
    return f"{scaled:,.{1 if scaled < 100 else 0}f} {units[power]}"


def _saving(name: str, parent: Figure, pruned: Figure) -> str:
    """Write the ratio of two costs."""
    if not parent or not pruned:
        return "-"
    ratio = max(parent / pruned, pruned / parent)
    if ratio < 1.05:
        return "same" if ratio == 1 else "similar"
    better, worse = ("smaller", "larger") if name == "bytes" else ("fewer", "more")
    if name in _TIMES:
        better, worse = "faster", "slower"
    return (
        f"{ratio:,.{1 if ratio < 10 else 0}f}x {better if pruned < parent else worse}"
    )
