"""Write a report's figures as text."""

from collections.abc import Callable, Iterable, Sequence
from math import floor, isfinite, log10

Figure = float | None


def text(label: object) -> str:
    """Write a user's label or name on one line."""
    return " ".join(str(label).split())


def writer(figures: Iterable[Figure]) -> Callable[..., str]:
    """Return a function that writes with four significant digits of the largest."""
    size = max((abs(v) for v in figures if v and isfinite(v)), default=0.5)
    decimals = max(0, 3 - floor(log10(size * (1 - 1e-9))))

    def write(value: Figure, sign: str = "") -> str:
        if value is None or value != value:
            return "-"
        if not 1e-5 < size < 1e9:
            return f"{value:{sign}.3e}"
        return f"{value:{sign}z,.{decimals}f}"

    return write


def score_cells(
    parent: Figure, pruned: Figure, difference: Figure, low: Figure, high: Figure
) -> list[str]:
    """Write two scores, their difference and its interval."""
    write, interval = writer([parent, pruned]), "-"
    if low is not None and high is not None and isfinite(high - low):
        interval = f"{write(low, '+')} to {write(high, '+')}"
    return [write(parent), write(pruned), write(difference, "+"), interval]


def cost_cells(name: str, parent: Figure, pruned: Figure) -> list[str]:
    """Write the name of a cost, both models' figures and their ratio."""
    label, write, words = _COSTS[name]
    cells = ["-" if value is None else write(value) for value in (parent, pruned)]
    return [label, *cells, _ratio(parent, pruned, *words)]


def _ratio(parent: Figure, pruned: Figure, better: str, worse: str) -> str:
    if not parent or not pruned:
        return "-"
    ratio = max(parent / pruned, pruned / parent)
    if ratio < 1.05:
        return "same" if ratio == 1 else "similar"
    return f"{ratio:,.{int(ratio < 10)}f}x {better if pruned < parent else worse}"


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
    "bytes": ("bytes", _bytes, ("smaller", "larger")),
    "row_seconds": ("time for one row", _seconds, ("faster", "slower")),
    "batch_seconds": ("time for the batch", _seconds, ("faster", "slower")),
}
