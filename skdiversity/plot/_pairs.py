"""Displays of every pair of members."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from .._core.utils.checks import check_option
from .._core.utils.typing import Array
from ..metrics._ensemble import EnsembleStats
from ..metrics._regression import correlations_among
from ._base import CHOSEN, RANDOM, PredictionDisplay, keep_literal, new_axes
from ._data import PlotData

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

_MOST_NAMES = 35


@dataclass(eq=False, repr=False)
class PairwiseDiversityDisplay(PredictionDisplay):
    """A heat map of a pairwise measure, with the chosen members first.

    The option ``measure`` is that of :func:`~skdiversity.metrics.pairwise_diversity`.
    Its default is "disagreement". Regressors have only "residual_correlation". The
    option ``math`` is described below.

    Parameters
    ----------
    matrix : ndarray of shape (n_members, n_members)
        The measure, in the order drawn.
    names : list of str
        The members, in that order. More than 35 are numbered instead.
    measure : str
        The measure's name.
    n_chosen : int, default=0
        How many of the first members to outline.
    math : bool, default=False
        Whether to draw what stands between two dollar signs in a name as math.

    Examples
    --------
    >>> from skdiversity import datasets
    >>> from skdiversity.plot import PairwiseDiversityDisplay
    >>> y, votes = datasets.make_toy_votes()
    >>> display = PairwiseDiversityDisplay.from_predictions(y, votes)
    >>> display.matrix[0]
    array([0.   , 0.125, 0.375, 0.5  , 0.625])
    """

    matrix: Array
    names: list[str]
    measure: str
    n_chosen: int = 0
    math: bool = False

    _serves_regression = True

    @classmethod
    def _from_data(
        cls, data: PlotData, measure: str | None = None, math: bool = False
    ) -> Self:
        chosen = data.selection.indices
        others = np.argsort(-data.votes.merits, kind="stable")
        order = np.concatenate([chosen, others[~np.isin(others, chosen)]])
        if data.is_regression:
            measure = measure or "residual_correlation"
            check_option("measure for regressors", measure, ["residual_correlation"])
            matrix = correlations_among(data.votes, order)
        else:
            measure = measure or "disagreement"
            matrix = EnsembleStats(data.votes).pairwise(measure)[np.ix_(order, order)]
        names = [data.names[at] for at in order]
        return cls(matrix, names, measure, len(chosen) if data.has_pool else 0, math)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax, size = new_axes(ax, figsize=(6.8, 5.8)), len(self.names)
        # The diagonal compares a member with itself, and would flatten the colours.
        pairs = np.ma.masked_where(np.eye(size, dtype=bool), self.matrix)
        label = self.measure.replace("_", " ").capitalize()
        ax.figure.colorbar(ax.imshow(pairs, cmap="cividis"), ax=ax, label=label)
        if size <= _MOST_NAMES:
            names = [
                name if self.math or len(name) <= 28 else f"{name[:10]}…{name[-17:]}"
                for name in self.names
            ]
            font = "small" if size <= 20 else "x-small"
            ax.set_xticks(range(size), names, rotation=90, fontsize=font)
            ax.set_yticks(range(size), names, fontsize=font)
            keep_literal(ax.get_xticklabels() + ax.get_yticklabels(), self.math)
        ax.set(xlabel="Members", ylabel="Members")
        if self.n_chosen:
            from matplotlib.patches import Rectangle

            ax.set_xlabel("Members: the chosen (outlined), then from best to worst")
            corner, side = (-0.5, -0.5), self.n_chosen
            for color, width in [("white", 4), (RANDOM, 2)]:
                outline = Rectangle(corner, side, side, fill=False, clip_on=False)
                outline.set(edgecolor=color, linewidth=width, zorder=3)
                ax.add_artist(outline)
        return self._finish(ax)


@dataclass(eq=False, repr=False)
class KappaErrorDisplay(PredictionDisplay):
    """Each pair's mean error against its agreement (Margineantu and Dietterich, 1997).

    Pairs towards the lower left are both accurate and diverse.

    Parameters
    ----------
    kappa, error : ndarray of shape (n_pairs,)
        Cohen's kappa and the mean error rate of each pair.
    chosen : ndarray of bool of shape (n_pairs,)
        Whether both members were chosen.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.plot import KappaErrorDisplay
    >>> y, votes = datasets.make_toy_votes()
    >>> selection = select_members(y, votes, n_estimators=2)
    >>> display = KappaErrorDisplay.from_predictions(y, votes, selection)
    >>> display.error[display.chosen]
    array([0.1875])
    """

    kappa: Array
    error: Array
    chosen: Array

    @classmethod
    def _from_data(cls, data: PlotData) -> Self:
        first, second = np.triu_indices(data.votes.n_members, k=1)
        kappa = EnsembleStats(data.votes).pairwise("kappa")[first, second]
        errors = 1 - data.votes.accuracies
        chosen = data.selection.weights_by_position > 0
        pair_errors = (errors[first] + errors[second]) / 2
        return cls(kappa, pair_errors, chosen[first] & chosen[second])

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax = new_axes(ax)
        for pairs, color, marker, label in [
            (~self.chosen, "0.68", "o", "Other pairs"),
            (self.chosen, CHOSEN, "^", "Pairs of chosen members"),
        ]:
            if count := np.count_nonzero(pairs):
                size = float(np.clip(150 / np.sqrt(count), 2, 40))
                dots = ax.scatter(
                    self.kappa[pairs], self.error[pairs], size, color, marker=marker
                )
                dots.set(linewidth=0, label=f"{label} ({count:,})")
                dots.set_rasterized(bool(count > 5000))
        ax.set_xlabel("Cohen's kappa (lower is more diverse)")
        ax.set_ylabel("Mean error rate of the pair")
        if len(self.chosen):
            for handle in ax.legend(loc="upper right").legend_handles:
                cast("PathCollection", handle).set_sizes([30])
        return self._finish(ax)
