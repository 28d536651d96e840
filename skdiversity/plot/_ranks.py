"""The critical-difference diagram."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.stats import studentized_range

from .._compare.records import counted
from .._compare.result import Comparison, score_table
from .._compare.significance import average_ranks
from .._core.utils.checks import check_option, check_share
from ._base import CHOSEN, POOL, keep_literal, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADROOM, _LINE = 3.0, 0.7  # In rows of labels.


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
    metric, test : str, default=None
        What ranks the methods, and which test at which level joins them.
    labels : dict of str to str, default=None
        The names to draw for the keys of `ranks`.
    failed : list of str, default=None
        The methods that have no rank, which are named under the diagram.
    math : bool, default=False
        Whether to draw what stands between two dollar signs in a name as math.

    Examples
    --------
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from skdiversity import compare_criteria, datasets
    >>> from skdiversity.plot import CriticalDifferenceDisplay
    >>> suite = datasets.load_classification_suite(["wine", "iris"])
    >>> result = compare_criteria(suite, pool=BaggingClassifier(), criteria=["brier"])
    >>> round(CriticalDifferenceDisplay.from_comparison(result).critical_difference, 2)
    4.31
    """

    ranks: dict[str, float]
    groups: list[tuple[int, int]]
    critical_difference: float | None = None
    note: str | None = None
    metric: str | None = None
    test: str | None = None
    labels: dict[str, str] | None = None
    failed: list[str] | None = None
    math: bool = False

    @classmethod
    def from_comparison(
        cls,
        comparison: Comparison,
        *,
        scoring: str | None = None,
        test: str = "nemenyi",
        alpha: float = 0.05,
        math: bool = False,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the result of :func:`~skdiversity.compare_criteria`.

        Parameters
        ----------
        comparison : Comparison
            Its methods without failures are ranked, and the others are named.
        scoring : str, default=None
            The metric that ranks them. By default, the comparison's first.
        test : {"nemenyi", "wilcoxon"}, default="nemenyi"
            Nemenyi's test on ranks, or Holm-corrected Wilcoxon tests of all pairs. Both
            need independent data sets, so a single one gets corrected resampled t-tests
            of all pairs, with Holm's correction.
        alpha : float, default=0.05
            The significance level.
        math : bool, default=False
            Whether to draw what stands between two dollar signs in a name as math.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        check_option("test", test, ["nemenyi", "wilcoxon"])
        check_share("alpha", alpha)
        table = score_table(comparison, scoring)
        tests, ranks = table.tests, average_ranks(table.scores)
        names, count, gap, note = list(ranks), len(ranks), None, None
        if count < 2:
            raise ValueError("The diagram needs two methods without failures.")
        observed = counted(tests.n_observed, table.unit)
        if test == "nemenyi" and len(table.datasets) > 1:
            test_name = "Nemenyi test"
            error = np.sqrt(count * (count + 1) / (12 * tests.n_observed))
            gap = float(studentized_range.ppf(1 - alpha, count, np.inf) * error)
            pairs = [
                (a, b) for a, b in combinations(names, 2) if ranks[b] - ranks[a] > gap
            ]
            if gap >= count - 1:
                note = f"With {observed}, no two ranks can be that far apart."
        else:
            test_name = f"{tests.name.capitalize()} tests with Holm's correction"
            pairs = [
                (t["first"], t["second"])
                for t in tests.all_pairs()
                if t["holm"] < alpha
            ]
            note = tests.floor_note(tests.n_pairs, alpha)
        return cls(
            ranks,
            _alike_runs(names, pairs),
            gap,
            note,
            metric=table.metric_name,
            test=f"{test_name} at the {alpha:g} level, {observed}",
            labels=table.labels,
            failed=[name for key, name in table.labels.items() if key not in ranks],
            math=math,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        count, notes = len(self.ranks), self._notes()
        first_label = 1 + 0.5 * len(self.groups)
        last_label = first_label + (count - 1) // 2
        depth = last_label + 1 + _LINE * len(notes)
        top = _HEADROOM if self.critical_difference else _HEADROOM / 2
        longest = max(len(self._name(key)) for key in self.ranks)
        width = max(7, 4.5 + 0.16 * longest)
        ax = new_axes(ax, figsize=(width, 0.4 + 0.25 * (top + depth)))
        right = max(count, 1 + (self.critical_difference or 0))
        ax.set(xlim=(1, right), ylim=(depth, -top), yticks=[])
        ax.set_xticks(range(1, count + 1, 1 + count // 16))
        ax.xaxis.tick_top()
        ax.spines[["left", "right", "bottom"]].set_visible(False)
        ax.spines["top"].set_position(("data", 0))
        ax.spines["top"].set_bounds(1, count)
        by_metric = f" by {self.metric}" if self.metric else ""
        ax.xaxis.set_label_position("top")
        heading = ax.set_xlabel(f"Average rank{by_metric} (1 is best)")
        ax.xaxis.set_label_coords(0.5, 1)
        self._draw_methods(ax, first_label)
        self._draw_bars(ax)
        note = ax.text((1 + right) / 2, last_label + 1, "\n".join(notes), ha="center")
        note.set(va="top", fontsize="small")
        keep_literal([heading, note], self.math)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _name(self, key: str) -> str:
        return str((self.labels or {}).get(key, key))

    def _notes(self) -> list[str]:
        sentences = ["Bars join methods that do not differ significantly."]
        sentences += [f"{self.test}."] if self.test else []
        sentences += [self.note] if self.note else []
        lines = [line for text in sentences for line in textwrap.wrap(text, 80)]
        return lines + [f"Failed, so not ranked: {name}" for name in self.failed or []]

    def _draw_methods(self, ax: Axes, first_label: float) -> None:
        count = len(self.ranks)
        for at, (key, rank) in enumerate(self.ranks.items()):
            is_left, name = at < count / 2, self._name(key)
            row = first_label + (at if is_left else count - 1 - at)
            edge = 1 if is_left else count
            ax.plot([rank, rank, edge], [0, row, row], c=POOL, lw=1, clip_on=False)
            text = f"{name}  {rank:.2f} " if is_left else f" {rank:.2f}  {name}"
            side = "right" if is_left else "left"
            keep_literal([ax.text(edge, row, text, ha=side, va="center")], self.math)

    def _draw_bars(self, ax: Axes) -> None:
        """Join the groups, and draw a ruler as long as the critical difference."""
        values = list(self.ranks.values())
        for at, (first, last) in enumerate(self.groups):
            ends = [values[first], values[last]], [0.5 + 0.5 * at] * 2
            ax.plot(*ends, c=CHOSEN, lw=4, solid_capstyle="round", clip_on=False)
        if gap := self.critical_difference:
            height = 1.3 - _HEADROOM
            ax.plot([1, 1 + gap], [height] * 2, "|-", c="black", lw=1, clip_on=False)
            label = f"Critical difference {gap:.2f}"
            ax.text(1, height - 0.25, label, va="bottom", fontsize="small")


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
