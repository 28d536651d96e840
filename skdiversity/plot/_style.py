"""Colours, axes and legends that the displays share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

# From Okabe and Ito's palette. Each role also has its own line style or marker.
CHOSEN, POOL, RANDOM, CRITERION = "#0072B2", "#555555", "#D55E00", "#009E73"


def new_figure(figsize: tuple[float, float] | None = None) -> Figure:
    """Return an empty figure that lays itself out."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        message = "Plots need matplotlib. Run: pip install matplotlib"
        raise ImportError(message) from error
    return plt.figure(figsize=figsize, layout="constrained")


def new_axes(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return new_figure(figsize).add_subplot() if ax is None else ax


def keep_literal(texts: Iterable[Text], math: bool = False) -> None:
    """Keep matplotlib and TeX from reading users' names as markup, unless `math`."""
    for text in texts:
        # Other texts are left alone, so that a user can still put math into them.
        if not math and set(text.get_text()) & set("$%&#^~\\{}"):
            text.set(parse_math=False, usetex=False)


def scale_sizes(ax: Axes, largest: int) -> None:
    """Give the x axis whole numbers, on a log scale if they reach far."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    if largest > 50:  # Most of the change is in the first few members.
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if largest < 5000 else (1,)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True))


def legend_above(ax: Axes, handles: Sequence[Artist]) -> None:
    """Put a legend over the axes, where it hides no curve."""
    legend = ax.legend(
        handles=handles,
        ncols=2,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
    )
    keep_literal(legend.get_texts())
