"""The result of `pruning_report`, and how it prints."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from math import floor, isfinite, log10
from typing import NamedTuple

_WIDTH = 88


class ReportRow(NamedTuple):
    """One figure for both models. A figure that is not known is None."""

    parent: float | None
    pruned: float | None
    difference: float | None = None
    """For a score, the pruned model's less the parent's."""
    low: float | None = None
    high: float | None = None


class PruningReport(Mapping[str, ReportRow]):
    """A parent and its pruned model side by side, from :func:`pruning_report`.

    It prints as a table. It also maps the name of each score, and "members", "nodes",
    "bytes", "row_seconds" and "batch_seconds", to a named tuple of ``parent``,
    ``pruned``, ``difference``, ``low`` and ``high``. The last three are for scores:
    the pruned model's less the parent's, and the ends of its interval.

    Parameters
    ----------
    scores, costs : mapping of str to tuple
        The two parts of the table.
    n_rows : int
        The number of rows scored.
    confidence : float
        The confidence of each interval.
    optimistic : bool, default=False
        Whether the rows seem to have had a part in making either model.
    notes : sequence of str, default=()
        What a reader should know about the figures.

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
        sections = self._sections()
        columns = zip(*(line for lines in sections for line in lines), strict=True)
        widths = [max(map(len, column)) for column in columns]

        def aligned(cells: list[str]) -> str:
            figures = map(str.rjust, cells[1:], widths[1:])
            return "  ".join([cells[0].ljust(widths[0]), *figures]).rstrip()

        tables = ["\n".join(map(aligned, lines)) for lines in sections]
        notes = "\n".join(textwrap.fill(note, _WIDTH) for note in self.notes)
        return "\n\n".join([self._title(), *tables, notes]).rstrip()

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            sides = ["left", *["right"] * (len(cells) - 1)]
            return "".join(
                f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )

        body = "".join(
            f"<tr>{line(cells, 'td' if at else 'th')}</tr>"
            for lines in self._sections()
            for at, cells in enumerate(lines)
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        title = f"<p><strong>{escape(self._title())}</strong></p>"
        return f"<div>{title}<table><tbody>{body}</tbody></table>{notes}</div>"

    def _title(self) -> str:
        if self.optimistic:
            return (
                f"Pruning report on {self.n_rows:,} rows, not fresh: optimistic scores"
            )
        return f"Pruning report on {self.n_rows:,} test rows"

    def _sections(self) -> list[list[list[str]]]:
        interval = f"{100 * self.confidence:g}% interval"
        scores = [
            ["score (higher is better)", "parent", "pruned", "difference", interval]
        ]
        scores += [[name, *_score_cells(row)] for name, row in self.scores.items()]
        costs = [["cost", "parent", "pruned", "change", ""]]
        for name, row in self.costs.items():
            label, write, words = _COSTS[name]
            cells = ["-" if value is None else write(value) for value in row[:2]]
            costs.append([label, *cells, _ratio(row, *words), ""])
        if all(row.parent is None for row in self.scores.values()):
            scores = [[*cells[:3], "", ""] for cells in scores]
        return [scores, costs]


def _score_cells(row: ReportRow) -> list[str]:
    """Write a row with four significant digits of its larger score."""
    size = max((abs(v) for v in row[:2] if v and isfinite(v)), default=0.5)
    decimals = max(0, 3 - floor(log10(size * (1 - 1e-9))))

    def write(value: float | None, sign: str = "") -> str:
        if value is None or value != value:
            return "-"
        if not 1e-5 < size < 1e9:
            return f"{value:{sign}.3e}"
        return f"{value:{sign}z,.{decimals}f}"

    interval = f"{write(row.low, '+')} to {write(row.high, '+')}"
    if row.low is None or row.high is None or not isfinite(row.high - row.low):
        interval = "-"
    return [write(row.parent), write(row.pruned), write(row.difference, "+"), interval]


def _ratio(row: ReportRow, better: str, worse: str) -> str:
    if not row.parent or not row.pruned:
        return "-"
    ratio = max(row.parent / row.pruned, row.pruned / row.parent)
    if ratio < 1.05:
        return "same" if ratio == 1 else "similar"
    return (
        f"{ratio:,.{int(ratio < 10)}f}x {better if row.pruned < row.parent else worse}"
    )


def _in_units(value: float, units: Sequence[str]) -> str:
    power = min(len(units) - 1, max(0, floor(log10(max(value, 1) * 1.0005) / 3)))
    scaled = value / 1000**power
    return f"{scaled:,.{int(scaled < 100)}f} {units[power]}"


def _bytes(value: float) -> str:
    return _in_units(value / 1000, ["kB", "MB", "GB"])


def _seconds(value: float) -> str:
    return (
        f"{value * 1000:.2f} ms"
        if value < 1e-3
        else _in_units(value * 1000, ["ms", "s"])
    )


_COSTS: dict[str, tuple[str, Callable[[float], str], tuple[str, str]]] = {
    "members": ("members", "{:,}".format, ("fewer", "more")),
    "nodes": ("nodes", "{:,}".format, ("fewer", "more")),
    "bytes": ("bytes, pickled", _bytes, ("smaller", "larger")),
    "row_seconds": ("time for one row", _seconds, ("faster", "slower")),
    "batch_seconds": ("time for the batch", _seconds, ("faster", "slower")),
}
