"""The critical-difference diagram."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.stats import studentized_range

from .._comparison.records import observation_unit
from .._comparison.result import Comparison
from .._comparison.significance import counted, floor_note, wilcoxon_tests
from .._utils.checks import check_option, check_share
from .._utils.typing import Params
from ._style import CHOSEN, POOL, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class CriticalDifferenceDisplay:
    """Average ranks, with bars joining the methods that a test cannot tell apart.

    Parameters
    ----------
    ranks : dict of str to float
        Each method's average rank, the best first.
    groups : list of (int, int)
        The first and last position in `ranks` of each bar.
    critical_difference : float, default=None
        The least significant gap in rank, if the test has one.
    note : str, default=None
        A further line under the diagram. It says when there are too few data sets for
        the test to tell any methods apart.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from skdiversity import compare_criteria
    >>> from skdiversity.plot import CriticalDifferenceDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> result = compare_criteria(X, y, pool=BaggingClassifier(), criteria=["brier"])
    >>> round(CriticalDifferenceDisplay.from_comparison(result).critical_difference, 2)
    2.73
    """

    ranks: dict[str, float]
    groups: list[tuple[int, int]]
    critical_difference: float | None = None
    note: str | None = None

    @classmethod
    def from_comparison(
        cls,
        comparison: Comparison,
        *,
        scoring: str | None = None,
        test: str = "nemenyi",
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the result of :func:`~skdiversity.compare_criteria`.

        Parameters
        ----------
        comparison : Comparison
            Its methods without failures are drawn.
        scoring : str, default=None
            The metric that ranks them. By default, the comparison's first.
        test : {"nemenyi", "wilcoxon"}, default="nemenyi"
            Nemenyi's test on ranks, or Holm-corrected Wilcoxon tests of all pairs.
        alpha : float, default=0.05
            The significance level.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        check_option("test", test, ("nemenyi", "wilcoxon"))
        check_share("alpha", alpha)
        scores, ranks = comparison.scores(scoring), comparison.ranks(scoring)
        names, count, gap, note = list(ranks), len(ranks), None, None
        if count < 2:
            raise ValueError("The diagram needs two methods without failures.")
        unit, n_observed = observation_unit(comparison.records), len(scores[names[0]])
        if test == "nemenyi":
            error = np.sqrt(count * (count + 1) / (12 * n_observed))
            gap = float(studentized_range.ppf(1 - alpha, count, np.inf) * error)
            pairs = [
                (a, b) for a, b in combinations(names, 2) if ranks[b] - ranks[a] > gap
            ]
            if gap >= count - 1:
                note = (
                    f"With {counted(n_observed, unit)}, no two ranks can be that far "
                    "apart."
                )
        else:
            tests = wilcoxon_tests(scores, None)
            pairs = [(t["first"], t["second"]) for t in tests if t["holm"] < alpha]
            note = floor_note(scores, len(tests), unit, alpha)
        return cls(ranks, _alike_runs(names, pairs), gap, note).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        count, values = len(self.ranks), list(self.ranks.values())
        on_left, first_label = (count + 1) // 2, 1 + 0.5 * len(self.groups)
        depth = first_label + on_left + (0.8 if self.note is None else 1.6)
        ax = new_axes(ax, figsize=(9, 1 + 0.27 * depth))
        ax.set(xlim=(1, count), ylim=(depth, 0), yticks=[], xticks=range(1, count + 1))
        ax.xaxis.tick_top()
        ax.set_xlabel("Average rank (lower is better)")
        ax.xaxis.set_label_position("top")
        ax.spines[["left", "right", "bottom"]].set_visible(False)
        for at, (name, rank) in enumerate(self.ranks.items()):
            is_left = at < on_left
            row, edge = (
                first_label + (at if is_left else count - 1 - at),
                1 if is_left else count,
            )
            ax.plot(
                [rank, rank, edge],
                [0, row, row],
                color=POOL,
                linewidth=1,
                clip_on=False,
            )
            text = f"{name}  {rank:.2f} " if is_left else f" {rank:.2f}  {name}"
            side = "right" if is_left else "left"
            ax.text(edge, row, text, ha=side, va="center", parse_math=False)
        for at, (first, last) in enumerate(self.groups):
            bar: Params = {
                "color": CHOSEN,
                "linewidth": 4,
                "solid_capstyle": "round",
                "clip_on": False,
            }
            ax.plot([values[first], values[last]], [0.5 + 0.5 * at] * 2, **bar)
        note = "Bars join methods that do not differ significantly"
        if self.critical_difference is not None:
            note += f" (critical difference {self.critical_difference:.2f})"
        if self.note is not None:
            note += f"\n{self.note}"
        ax.text(
            (1 + count) / 2, depth, note, ha="center", va="bottom", fontsize="small"
        )
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _alike_runs(
    names: list[str], differing: list[tuple[str, str]]
) -> list[tuple[int, int]]:
    """Return the ends of the longest runs of names in which no two differ."""
    differ = set(map(frozenset, differing))
    runs: list[tuple[int, int]] = []
    for first in range(len(names)):
        last = first
        while last + 1 < len(names) and not any(
            {name, names[last + 1]} in differ for name in names[first : last + 1]
        ):
            last += 1
        if last > max(first, runs[-1][1] if runs else 0):
            runs.append((first, last))
    return runs
