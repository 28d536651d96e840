"""Displays of every pair of members."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._utils.typing import Array
from ..metrics import pairwise_diversity
from ._base import CHOSEN, RANDOM, PredictionDisplay, Scene, new_axes

_MOST_NAMES = 35


@dataclass(eq=False, repr=False)
class PairwiseDiversityDisplay(PredictionDisplay):
    """A heat map of a pairwise measure, with the chosen members first.

    The option ``measure`` is that of :func:`~skdiversity.metrics.pairwise_diversity`.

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

    @classmethod
    def _from_scene(cls, scene: Scene, measure: str = "disagreement") -> Self:
        chosen = scene.selection.indices
        others = np.argsort(-scene.votes.accuracies, kind="stable")
        order = np.concatenate([chosen, others[~np.isin(others, chosen)]])
        matrix = pairwise_diversity(**scene.arrays, measure=measure)[
            np.ix_(order, order)
        ]
        names = [scene.names[at] for at in order]
        return cls(matrix, names, measure, len(chosen) * scene.has_pool)

    def plot(self, ax: Any = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax, size = new_axes(ax, figsize=(6.8, 5.8)), len(self.names)
        # The diagonal compares a member with itself, and would flatten the colours.
        image = ax.imshow(
            np.ma.masked_where(np.eye(size, dtype=bool), self.matrix), cmap="cividis"
        )
        ax.figure.colorbar(
            image, ax=ax, label=self.measure.replace("_", " ").capitalize()
        )
        if size <= _MOST_NAMES:
            names = [
                name if len(name) <= 28 else f"{name[:10]}…{name[-17:]}"
                for name in self.names
            ]
            font = "small" if size <= 20 else "x-small"
            ax.set_xticks(range(size), names, rotation=90, fontsize=font)
            ax.set_yticks(range(size), names, fontsize=font)
        order = ": the chosen (outlined), then by accuracy" if self.n_chosen else ""
        ax.set(xlabel=f"Members{order}", ylabel="Members")
        if self.n_chosen:
            corners = np.array([[0, 1, 1, 0, 0], [0, 0, 1, 1, 0]]) * self.n_chosen - 0.5
            ax.plot(
                *corners,
                color="white",
                linewidth=4,
                clip_on=False,
                scalex=False,
                scaley=False,
            )
            ax.plot(
                *corners,
                color=RANDOM,
                linewidth=2,
                clip_on=False,
                scalex=False,
                scaley=False,
            )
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
    def _from_scene(cls, scene: Scene) -> Self:
        first, second = np.triu_indices(scene.votes.n_members, k=1)
        kappa = pairwise_diversity(**scene.arrays, measure="kappa")[first, second]
        errors = 1 - scene.votes.accuracies
        chosen = scene.selection.weights_by_position > 0
        return cls(
            kappa, (errors[first] + errors[second]) / 2, chosen[first] & chosen[second]
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax = new_axes(ax)
        for pairs, color, marker, label in [
            (~self.chosen, "0.68", "o", "Other pairs"),
            (self.chosen, CHOSEN, "^", "Pairs of chosen members"),
        ]:
            if count := np.count_nonzero(pairs):
                size = float(np.clip(150 / np.sqrt(count), 2, 40))
                style = {"s": size, "c": color, "marker": marker, "linewidths": 0}
                style |= {"label": f"{label} ({count:,})", "rasterized": count > 5000}
                ax.scatter(self.kappa[pairs], self.error[pairs], **style)
        ax.set(
            xlabel="Cohen's kappa (lower is more diverse)",
            ylabel="Mean error rate of the pair",
        )
        if len(self.chosen):
            for handle in ax.legend(loc="upper right").legend_handles:
                handle.set_sizes([30])
        return self._finish(ax)
