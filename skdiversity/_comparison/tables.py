"""Lay a table out as text, HTML, Markdown or LaTeX."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would become arguments of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class Number:
    """A formatted number, perhaps with its spread, which markup never escapes."""

    value: str
    spread: str | None = None
    is_best: bool = False


Cell = str | Number


@dataclass
class Table:
    """Rows of cells under a header. The first column holds the rows' names."""

    caption: str
    header: list[Cell]
    body: list[list[Cell]]
    footer: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_text(self) -> str:
        """Return the caption, the aligned columns and the notes."""
        rows = ["  ".join(row) for row in _aligned(self._written(_plain))]
        return "\n".join([self.caption, *rows, *self.notes])

    def to_html(self) -> str:
        """Return a table element, followed by the notes."""
        header, *body = self._written(lambda cell: html.escape(_plain(cell)))
        rows = "".join(_html_row(row, "td") for row in body)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return (
            f"<table><caption>{html.escape(self.caption)}</caption>"
            f"<thead>{_html_row(header, 'th')}</thead><tbody>{rows}</tbody></table>"
            + notes
        )

    def to_markdown(self) -> str:
        """Return a pipe table."""
        header, *body = _aligned(self._written(_markdown))
        rule = ["-" * max(len(name) - 1, 1) + ":" for name in header]
        rule[0] = rule[0][::-1]
        return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])

    def to_latex(self) -> str:
        """Return a tabular environment with the rules of the booktabs package."""
        header, *rows = [
            " & ".join(row) + r" \\" for row in _aligned(self._written(_latex))
        ]
        if self.footer:
            rows.insert(len(self.body), r"\midrule")
        return "\n".join(
            [
                "% " + _one_line(self.caption) + r" Needs \usepackage{booktabs}.",
                rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
            ]
        )

    def _written(self, write: Callable[[Cell], str]) -> list[list[str]]:
        rows = [self.header, *self.body, *self.footer]
        return [[write(cell) for cell in row] for row in rows]


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [[row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in rows]


def _html_row(row: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in row) + "</tr>"


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _plain(cell: Cell) -> str:
    if isinstance(cell, str):
        return _one_line(cell)
    return cell.value if cell.spread is None else f"{cell.value} ± {cell.spread}"


def _markdown(cell: Cell) -> str:
    if isinstance(cell, str):
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(cell))
    value = f"**{cell.value}**" if cell.is_best else cell.value
    return _plain(Number(value, cell.spread))


def _latex(cell: Cell) -> str:
    if isinstance(cell, str):
        return _one_line(cell).translate(_LATEX_ESCAPES)
    value = cell.value.replace("-", "$-$")
    value = rf"\textbf{{{value}}}" if cell.is_best else value
    return value if cell.spread is None else rf"{value} $\pm$ {cell.spread}"
