"""Displays of what happens as the ensemble grows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._predictions.rules import winners
from .._predictions.tally import staged_losses
from .._utils.typing import Array
from ..metrics._decompositions import split_error
from ..metrics._ensemble import EnsembleStats
from ._base import CHOSEN, CRITERION, POOL, RANDOM, PredictionDisplay, Scene, new_axes


@dataclass(eq=False, repr=False)
class SelectionPathDisplay(PredictionDisplay):
    """Error and criterion against the number of members.

    ``ax`` may be a pair of axes, one for each. A single one gets a second y axis.

    Parameters
    ----------
    sizes, errors : ndarray of shape (n_sizes,)
        The vote's error rate at each size.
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

    @classmethod
    def _from_scene(cls, scene: Scene) -> Self:
        votes, found = scene.votes, scene.selection

        def errors(subsets: list[Array]) -> Array:
            weights = found.pool_weights
            return staged_losses(
                votes, subsets, weights, lambda s: winners(s) != votes.y
            )

        display = cls(found.path["size"], errors(found.path["members"]), found.size)
        display.criterion, display.masked = found.path.get("criterion"), votes.masked
        if scene.has_pool:
            display.random_errors = np.mean(
                list(map(errors, scene.random_orders())), axis=0
            )
            display.pool_error = split_error(
                EnsembleStats(votes, found.pool_weights)
            ).ensemble_error
        return display

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes, a pair of them, or a new figure."""
        panels = {
            "nrows": 2,
            "sharex": True,
            "height_ratios": [2, 1],
            "figsize": (6.4, 5.6),
        }
        axes = list(
            np.ravel(new_axes(ax, **({} if self.criterion is None else panels)))
        )
        top, marker = axes[0], "o" if len(self.sizes) <= 30 else None
        top.plot(
            self.sizes,
            self.errors,
            color=CHOSEN,
            marker=marker,
            ms=4,
            label="Selection",
        )
        if self.random_errors is not None:
            sizes = self.sizes[: len(self.random_errors)]
            top.plot(
                sizes, self.random_errors, "--", color=RANDOM, label="Random order"
            )
        if self.pool_error is not None:
            top.axhline(self.pool_error, color=POOL, linestyle=":", label="Whole pool")
        chosen = {"color": "black", "linestyle": "-.", "linewidth": 1}
        top.axvline(
            self.chosen_size, label=f"Chosen size: {self.chosen_size}", **chosen
        )
        top.set_ylabel(
            "Error rate of the out-of-bag votes" if self.masked else "Error rate"
        )
        handles = top.get_legend_handles_labels()[0]
        if self.criterion is not None:
            self.criterion_ax_ = axes[1] if len(axes) > 1 else top.twinx()
            style = {
                "color": CRITERION,
                "marker": marker and "s",
                "ms": 3,
                "label": "Criterion",
            }
            line = self.criterion_ax_.plot(self.sizes, self.criterion, **style)
            self.criterion_ax_.set_ylabel("Criterion (maximized)")
            if len(axes) > 1:
                axes[1].axvline(self.chosen_size, **chosen)
            else:
                handles += line
        for panel in axes:
            _scale_sizes(panel, int(self.sizes[-1]))
        axes[-1].set_xlabel("Number of members")
        # Above the axes, since curves on two scales leave no corner free.
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
        top.legend(handles=handles, ncols=2 + (len(handles) > 4), **place)
        return self._finish(top)


def _scale_sizes(ax: Any, largest: int) -> None:
    if largest > 50:  # Most of the change is in the first few members.
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)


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
    def _from_scene(cls, scene: Scene) -> Self:
        def point(weights: Array) -> tuple[float, float]:
            terms = split_error(EnsembleStats(scene.votes, weights))
            return terms.bad, terms.good

        found, n_members = scene.selection, scene.votes.n_members
        shown = (
            np.unique(np.geomspace(1, len(found.path["size"]), 25).round().astype(int))
            - 1
        )
        counts = [
            np.bincount(found.path["members"][at], minlength=n_members) for at in shown
        ]
        bad, good = np.transpose(
            [point(count * found.pool_weights) for count in counts]
        )
        pool = point(found.pool_weights) if scene.has_pool else None
        return cls(
            found.path["size"][shown],
            good,
            bad,
            point(scene.selection.weights_by_position),
            pool,
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax = new_axes(ax)
        ax.plot(self.bad, self.good, color="0.8", linewidth=1, zorder=1)
        dots = ax.scatter(
            self.bad, self.good, c=self.sizes, cmap="cividis", norm="log", zorder=2
        )
        ticks = np.unique(np.geomspace(self.sizes[0], self.sizes[-1], 5).round())
        bar = ax.figure.colorbar(
            dots, ax=ax, label="Number of members", ticks=ticks, format="%d"
        )
        bar.minorticks_off()
        for point, marker, color, label in [
            (self.pool, "s", POOL, "Whole pool"),
            (self.chosen, "D", RANDOM, "Chosen members"),
        ]:
            if point is not None:
                ax.plot(
                    *point, marker, ms=11, mfc="none", mew=2, color=color, label=label
                )
        ax.axline(
            (0, 0), slope=1, color=POOL, linestyle=":", label="No gain from voting"
        )
        ax.set(
            xlabel="Bad diversity (adds error)", ylabel="Good diversity (removes error)"
        )
        ax.legend()
        return self._finish(ax)
