"""Lay a table out as text, HTML, Markdown or LaTeX."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

BETTER, WORSE = "\N{WHITE CIRCLE}", "\N{BLACK CIRCLE}"

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
    "sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon "
    "Phi Psi Omega"
)
# Characters that pdfLaTeX has only in math.
_SYMBOLS = {
    unicodedata.lookup(
        f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER "
        + name.upper().replace("LAMBDA", "LAMDA")
    ): name
    for name in _GREEK.split()
} | {BETTER: "circ", WORSE: "bullet", "≤": "leq", "≥": "geq", "≈": "approx"}
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would become arguments of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"$\\{name}$" for character, name in _SYMBOLS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
    }
)


@dataclass(frozen=True)
class Number:
    """A formatted number, perhaps with its spread, which markup never escapes."""

    value: str
    spread: str | None = None
    is_best: bool = False
    exponent: int = 0
    """The power of ten by which both are multiplied."""
    mark: str = ""


Cell = str | Number
Rows = Sequence[Sequence[Cell]]


@dataclass
class TextTable:
    """Rows of cells, each of which starts with its name. A row may end early."""

    sections: Sequence[Rows]
    """Runs of rows that share the columns. The first row of each is its header."""
    caption: str = ""
    footer: Rows = ()
    notes: Sequence[str] = ()
    title: str = ""
    """What the numbers are, for the formats that show no caption."""

    @property
    def _rows(self) -> Rows:
        return [*chain(*self.sections), *self.footer]

    def to_text(self) -> str:
        """Return the caption, the aligned columns and the notes."""
        rows = _aligned([[_plain(cell) for cell in row] for row in self._rows])
        lines = ["  ".join(row).rstrip() for row in rows]
        start = 0
        for section in self.sections[:-1]:
            start += len(section)
            lines[start] = "\n" + lines[start]
        caption = [_one_line(self.caption)] if self.caption else []
        return "\n".join([*caption, *lines, *self.notes])

    def to_html(self) -> str:
        """Return a table element, followed by the notes. See `notebook_html`."""
        rows = [
            _html_row(row, "td" if at else "th")
            for section in self.sections
            for at, row in enumerate(section)
        ]
        rows += [_html_row(row, "td") for row in self.footer]
        caption = self.caption and f"<caption>{html.escape(self.caption)}</caption>"
        body = f"<tbody>{''.join(rows)}</tbody>"
        return f"<table>{caption}{body}</table>{_paragraphs(self.notes)}"

    def to_markdown(self, math: bool) -> str:
        """Return a pipe table with the title in its corner, followed by the notes."""
        cells = [[_markdown(cell, math) for cell in row] for row in self._rows]
        cells[0][0] += f" / {_markdown(self.title, math)}"
        header, *body = _aligned(cells)
        rule = ["-" * max(len(name) - 1, 1) + ":" for name in header]
        rule[0] = rule[0][::-1]
        table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
        return "\n\n".join([table, *(_markdown(note, math) for note in self.notes)])

    def to_latex(self, math: bool) -> str:
        """Return a tabular environment with the rules of the booktabs package."""
        cells = _aligned([[_latex(cell, math) for cell in row] for row in self._rows])
        header, *rows = [" & ".join(row) + r" \\" for row in cells]
        if self.footer:
            rows.insert(-len(self.footer), r"\midrule")
        n_columns = len(cells[0])
        span = rf"\multicolumn{{{n_columns}}}"
        # Notes, in their smaller type, must not stretch the table.
        plain = _aligned([[_plain(cell) for cell in row] for row in self._rows])
        width = len("  ".join(plain[0])) * 5 // 4
        notes = [
            rf"{span}{{l}}{{\footnotesize {_latex(line, math)}}} \\"
            for note in self.notes
            for line in _wrapped(note, width)
        ]
        return "\n".join(
            [
                "% " + _one_line(self.caption) + r" Needs \usepackage{booktabs}.",
                rf"\begin{{tabular}}{{l{'r' * (n_columns - 1)}}}",
                r"\toprule",
                rf"{span}{{c}}{{{_latex(self.title, math)}}} \\",
                *(header, r"\midrule", *rows, r"\bottomrule", *notes),
                r"\end{tabular}",
            ]
        )


def notebook_html(
    tables: Iterable[TextTable], heading: str = "", notes: Sequence[str] = ()
) -> str:
    """Return tables as a notebook shows them, under a heading and above notes."""
    heading = heading and f"<p><strong>{html.escape(heading)}</strong></p>"
    body = "".join(table.to_html() for table in tables) + _paragraphs(notes)
    # The classes keep a notebook from setting labels such as "$5 to $9" as math.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{body}</div>'


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    columns = zip_longest(*rows, fillvalue="")
    first, *others = (max(map(len, column)) for column in columns)
    return [[row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in rows]


def _html_row(row: Sequence[Cell], tag: str) -> str:
    cells = (
        f'<{tag} style="text-align: {"right" if at else "left"}">'
        f"{html.escape(_plain(cell))}</{tag}>"
        for at, cell in enumerate(row)
    )
    return f"<tr>{''.join(cells)}</tr>"


def _paragraphs(notes: Sequence[str]) -> str:
    return "".join(f"<p>{html.escape(note)}</p>" for note in notes)


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _wrapped(text: str, width: int) -> list[str]:
    """Break a text into lines, but never between two dollar signs."""
    glued = re.sub(r"\$[^$]+\$", lambda span: span[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _text_and_math(text: str, math: bool) -> list[str]:
    """Split a name into pieces, of which every second one is math."""
    return re.split(r"(\$[^$]+\$)", _one_line(text)) if math else [_one_line(text)]


def _plain(cell: Cell, bold: str = "") -> str:
    if isinstance(cell, str):
        return _one_line(cell)
    power = f"e{cell.exponent:+03}" if cell.exponent else ""
    text = cell.value + power
    if cell.is_best:
        text = f"{bold}{text}{bold}"
    if cell.spread is not None:
        text += f" ± {cell.spread}{power}"
    return f"{text} {cell.mark}".rstrip()


def _markdown(cell: Cell, math: bool) -> str:
    if isinstance(cell, Number):
        return _plain(cell, bold="**")
    return "".join(
        re.sub(r"(\|)" if at % 2 else r"([\\`*_\[\]<>|&~$])", r"\\\1", piece)
        for at, piece in enumerate(_text_and_math(cell, math))
    )


def _latex(cell: Cell, math: bool) -> str:
    if isinstance(cell, str):
        return "".join(
            # Two hyphens would become one dash.
            piece
            if at % 2
            else re.sub("-(?=-)", "-{}", piece.translate(_LATEX_ESCAPES))
            for at, piece in enumerate(_text_and_math(cell, math))
        )
    text = cell.value.replace("-", "$-$")
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    if cell.spread is not None:
        text = rf"{text} $\pm$ {cell.spread}"
        text = f"({text})" if cell.exponent else text
    if cell.exponent:
        text += rf"$\times 10^{{{cell.exponent}}}$"
    # A mark takes no width, so that the numbers of a column stay aligned.
    return text + (rf"\rlap{{{_latex(cell.mark, math)}}}" if cell.mark else "")
