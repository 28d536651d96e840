"""Displays of the chosen members' vote: its error, diversity and margins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from .._core.predictions.aggregate import staged_losses
from .._core.utils.typing import Array
from ..metrics._decompositions import split_error
from ..metrics._ensemble import EnsembleStats
from ._base import (
    CHOSEN,
    CRITERION,
    POOL,
    RANDOM,
    PredictionDisplay,
    keep_literal,
    legend_above,
    new_axes,
    new_figure,
    scale_sizes,
)
from ._data import PlotData, spread_steps

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class SelectionPathDisplay(PredictionDisplay):
    """Error and criterion against the number of members.

    ``ax`` may be a pair of axes, one for each. A single one gets a second y axis.

    Parameters
    ----------
    sizes, errors : ndarray of shape (n_sizes,)
        The vote's error at each size.
    chosen_size : int
        The size that was kept.
    criterion : ndarray of shape (n_sizes,), default=None
        The value that the search maximized, on its own rows.
    random_errors : ndarray, default=None
        The mean error of members in ten random orders.
    pool_error : float, default=None
        The error of the whole pool.
    masked : bool, default=False
        Whether only some members vote on each row, which overstates small sizes' error.
    error_name : str, default="Error rate"
        What the errors are. For regressors they are mean squared errors.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.plot import SelectionPathDisplay
    >>> y, votes = datasets.make_toy_votes()
    >>> selection = select_members(y, votes, n_estimators=3)
    >>> SelectionPathDisplay.from_predictions(y, votes, selection).errors
    array([0.125, 0.125, 0.   ])
    """

    sizes: Array
    errors: Array
    chosen_size: int
    criterion: Array | None = None
    random_errors: Array | None = None
    pool_error: float | None = None
    masked: bool = False
    error_name: str = "Error rate"

    _serves_regression = True

    @classmethod
    def _from_data(cls, data: PlotData) -> Self:
        votes, found = data.votes, data.selection

        def row_errors(shares: Array) -> Array:
            said = votes.task.decide(shares)
            return (said - votes.y) ** 2 if data.is_regression else said != votes.y

        def errors(subsets: Sequence[Array]) -> Array:
            return staged_losses(votes, subsets, found.pool_weights, row_errors)

        display = cls(data.sizes, errors(data.subsets), found.size)
        display.masked = votes.masked
        if "criterion" in found.path:
            display.criterion = np.asarray(found.path["criterion"])
        if data.is_regression:
            display.error_name = "Mean squared error"
        if data.has_pool:
            at_random = [errors(subsets) for subsets in data.random_orders()]
            display.random_errors = np.mean(at_random, axis=0)
            display.pool_error = float(errors([np.flatnonzero(found.pool_weights)])[0])
        return display

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw on one Axes, a pair of them, or a new figure."""
        if ax is None and self.criterion is not None:
            ax = new_figure((6.4, 5.6)).subplots(2, sharex=True, height_ratios=[2, 1])
        axes = [new_axes(None)] if ax is None else list(np.ravel(np.array(ax, object)))
        top, marked = axes[0], len(self.sizes) <= 30
        self._draw_errors(top, marked)
        handles = top.get_legend_handles_labels()[0]
        if self.criterion is not None:
            self.criterion_ax_ = axes[1] if len(axes) > 1 else top.twinx()
            (line,) = self.criterion_ax_.plot(self.sizes, self.criterion, "s-")
            line.set(color=CRITERION, ms=3 if marked else 0, label="Criterion")
            self.criterion_ax_.set_ylabel("Criterion\n(selection rows)")
            if len(axes) > 1:
                self._mark_chosen_size(axes[1])
            else:
                handles.append(line)
        for panel in axes:
            scale_sizes(panel, int(self.sizes[-1]))
        axes[-1].set_xlabel("Number of members")
        # Above the axes, since curves on two scales leave no corner free.
        legend_above(top, handles)
        return self._finish(top)

    def _draw_errors(self, ax: Axes, marked: bool) -> None:
        style = "o-" if marked else "-"
        ax.plot(self.sizes, self.errors, style, color=CHOSEN, ms=4, label="Selection")
        if self.random_errors is not None:
            sizes = self.sizes[: len(self.random_errors)]
            ax.plot(sizes, self.random_errors, "--", color=RANDOM, label="Random order")
        if self.pool_error is not None:
            ax.axhline(self.pool_error, color=POOL, linestyle=":", label="Whole pool")
        self._mark_chosen_size(ax)
        votes = " of the out-of-bag votes" if self.masked else ""
        ax.set_ylabel(self.error_name + votes)

    def _mark_chosen_size(self, ax: Axes) -> None:
        label = f"Chosen size: {self.chosen_size}"
        ax.axvline(self.chosen_size, color="black", ls="-.", lw=1, label=label)


@dataclass(eq=False, repr=False)
class GoodBadDiversityDisplay(PredictionDisplay):
    """Good against bad diversity as the ensemble grows (Brown and Kuncheva, 2010).

    Above the diagonal, the vote beats its average member, by the height above it.

    Parameters
    ----------
    sizes, good, bad : ndarray of shape (n_sizes,)
        The two terms at up to 25 sizes.
    chosen : tuple of float, default=None
        The ``(bad, good)`` of the chosen ensemble.
    pool : tuple of float, default=None
        The ``(bad, good)`` of the whole pool.

    Examples
    --------
    >>> from skdiversity import datasets
    >>> from skdiversity.plot import GoodBadDiversityDisplay
    >>> GoodBadDiversityDisplay.from_predictions(*datasets.make_toy_votes()).chosen
    (0.0, 0.3...)
    """

    sizes: Array
    good: Array
    bad: Array
    chosen: tuple[float, float] | None = None
    pool: tuple[float, float] | None = None

    @classmethod
    def _from_data(cls, data: PlotData) -> Self:
        def point(weights: Array) -> tuple[float, float]:
            terms = split_error(EnsembleStats(data.votes, weights))
            return terms.bad, terms.good

        found, shown = data.selection, spread_steps(len(data.sizes), 25)
        points = [point(data.weights_at(step)) for step in shown]
        bad, good = np.transpose(points)
        pool = point(found.pool_weights) if data.has_pool else None
        return cls(data.sizes[shown], good, bad, point(found.weights_by_position), pool)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax, sizes = new_axes(ax), self.sizes
        ax.plot(self.bad, self.good, color="0.8", linewidth=1, zorder=1)
        dots = ax.scatter(self.bad, self.good, c=sizes, cmap="cividis", norm="log")
        dots.set_zorder(2)
        ticks = np.unique(np.geomspace(sizes[0], sizes[-1], 5).round())
        bar = ax.figure.colorbar(dots, ax=ax, ticks=ticks, format="%d")
        bar.set_label("Number of members")
        bar.minorticks_off()
        for point, marker, color, label in [
            (self.pool, "s", POOL, "Whole pool"),
            (self.chosen, "D", RANDOM, "Chosen members"),
        ]:
            if point is not None:
                ax.plot(*point, marker, ms=11, mfc="none", mew=2, c=color, label=label)
        ax.axline((0, 0), slope=1, color=POOL, ls=":", label="No gain from voting")
        ax.set_xlabel("Bad diversity (adds error)")
        ax.set_ylabel("Good diversity (removes error)")
        ax.legend()
        return self._finish(ax)


@dataclass(eq=False, repr=False)
class MarginDistributionDisplay(PredictionDisplay):
    """The cumulative distribution of margins, before and after pruning.

    A lower curve is better. The option ``kind`` is that of
    :func:`~skdiversity.metrics.margins`; with ``kind="max"``, a curve crosses zero at
    the error rate for any number of classes.

    Parameters
    ----------
    curves : dict of str to (ndarray, ndarray)
        Margins and their row weights, by label. The last is the chosen ensemble.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.plot import MarginDistributionDisplay
    >>> y, votes = datasets.make_toy_votes()
    >>> selection = select_members(y, votes, n_estimators=3)
    >>> list(MarginDistributionDisplay.from_predictions(y, votes, selection).curves)
    ['Whole pool (5)', 'Chosen members (3)']
    """

    curves: dict[str, tuple[Array, Array]]

    @classmethod
    def _from_data(cls, data: PlotData, kind: str = "sum") -> Self:
        weights = {"Whole pool": data.selection.pool_weights} if data.has_pool else {}
        weights["Chosen members"] = data.selection.weights_by_position
        curves = {}
        for label, weight in weights.items():
            ensemble = EnsembleStats(data.votes, weight)
            voted = ensemble.row_weight > 0
            margins = ensemble.margins(kind)[voted]
            curves[f"{label} ({ensemble.size})"] = margins, ensemble.row_weight[voted]
        return cls(curves)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax = new_axes(ax)
        for at, (label, (margins, weights)) in enumerate(self.curves.items(), start=1):
            color, style = (CHOSEN, "-") if at == len(self.curves) else (POOL, "--")
            ax.ecdf(margins, weights=weights, color=color, linestyle=style, label=label)
        ax.axvline(0, color="0.8", linewidth=1, zorder=0)
        ax.set(xlim=(-1.03, 1.03), xlabel="Margin", ylabel="Share of rows at or below")
        keep_literal(ax.legend(loc="upper left").get_texts())
        return self._finish(ax)
