"""The display of two models' predictions and calibration."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.models.inputs import spread_rows
from .._core.utils.checks import is_count, show
from .._core.utils.typing import Array, Data, Model
from .._report.sample import Sample
from ._base import CHOSEN, POOL, RANDOM, keep_literal, legend_above, new_figure
from ._data import OPTIMISTIC

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5000
_LINES = {"Parent": ("s--", POOL), "Small model": ("o-", CHOSEN)}


@dataclass(eq=False, repr=False)
class AgreementDisplay:
    """A small model's predictions against its parent's, and the calibration of both.

    On the left, each row is a point, and those whose decision changes are marked; of
    either kind, at most 5,000 are drawn. On the right, each model's rows are sorted
    into bins by its prediction, and the mean truth is set against the mean prediction.

    Parameters
    ----------
    parent, pruned : ndarray of shape (n_samples,)
        Each model's prediction, or its probability of one class.
    changed : ndarray of shape (n_samples,)
        Whether the row's decision changes.
    quantity : str
        What those predictions are.
    calibration : dict of str to (ndarray, ndarray)
        For "Parent" and "Small model", each bin's mean prediction and mean truth.
        Empty without targets.
    calibrated : str
        What was sorted into the bins.
    threshold : float, default=None
        Where the decisions were made, to draw.
    optimistic : bool, default=False
        Whether the rows seem to have had a part in making either model.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity import DiversityPruningClassifier
    >>> from skdiversity.plot import AgreementDisplay
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> forest = RandomForestClassifier(30, random_state=0).fit(X[::2], y[::2])
    >>> small = DiversityPruningClassifier(forest, n_estimators=9).fit(X[::2], y[::2])
    >>> display = AgreementDisplay.from_estimator(small, X[1::2], y[1::2])
    >>> display.quantity, list(display.calibration)
    ('probability of class 1', ['Parent', 'Small model'])
    """

    parent: Array
    pruned: Array
    changed: Array
    quantity: str
    calibration: dict[str, tuple[Array, Array]]
    calibrated: str
    threshold: float | None = None
    optimistic: bool = False

    @classmethod
    def from_estimator(
        cls,
        estimator: Model,
        X: Data,
        y: ArrayLike | None = None,
        *,
        baseline: Model = None,
        threshold: float | None = None,
        pos_label: Hashable = None,
        n_bins: int = 10,
        sample_weight: ArrayLike | None = None,
        ax: Sequence[Axes] | None = None,
    ) -> Self:
        """Draw any model that :func:`~skdiversity.pruning_report` takes, on test rows.

        Parameters
        ----------
        estimator, X, y, baseline, threshold, sample_weight
            As in :func:`~skdiversity.pruning_report`. Without `y`, only the
            predictions are drawn.
        pos_label : label, default=None
            The class to draw. By default, the second of two. Of more, it is the class
            that the parent predicts for each row, and for calibration each model's own.
        n_bins : int, default=10
            The number of bins, of about equal weight. Equal predictions share a bin.
        ax : sequence of matplotlib Axes, default=None
            Two axes to draw on, or one without `y`. By default, a new figure.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        if not is_count(n_bins) or n_bins < 1:
            raise ValueError(f"n_bins must be a positive integer, but is {n_bins!r}.")
        sample = Sample.of(estimator, baseline, X, y, sample_weight)
        sample.require_parent()
        if not sample.has_proba:
            raise ValueError(
                "AgreementDisplay draws probabilities, but one of the models has no "
                "predict_proba. Compare their decisions with pruning_report."
            )
        decisions, rows = sample.decided_at(threshold), np.arange(len(sample))
        codes, quantity, calibrated = _classes_to_draw(sample, pos_label)
        parent, pruned = (answers.shares[codes[0], rows] for answers in sample.answers)
        changed = np.not_equal(*decisions) if decisions else np.zeros(len(rows), bool)
        calibration = {}
        if sample.y is not None:
            truth = sample.task.ideal(sample.y, sample.classes)
            for name, answers, own in zip(_LINES, sample.answers, codes, strict=True):
                pairs = answers.shares[own, rows], truth[own, rows]
                calibration[name] = _binned(*pairs, sample.weight, n_bins)
        if threshold is not None and len(sample.classes) and not codes[0].any():
            threshold = 1 - threshold  # It is set on the other class.
        display = cls(parent, pruned, changed, quantity, calibration, calibrated)
        display.threshold, display.optimistic = threshold, bool(sample.why_not_fresh())
        return display.plot(ax)

    def plot(self, ax: Sequence[Axes] | None = None) -> Self:
        """Draw on two Axes, or one if there are no targets, or on a new figure."""
        count = 2 if self.calibration else 1
        given = new_figure((4.8 * count, 4.8)).subplots(1, count) if ax is None else ax
        self.ax_ = np.ravel(np.array(given, dtype=object))
        if len(self.ax_) < count:
            raise ValueError("ax must hold two Axes, as plt.subplots(1, 2) gives them.")
        self._draw_predictions(self.ax_[0])
        if self.calibration:
            self._draw_calibration(self.ax_[1])
        self.figure_ = self.ax_[0].figure
        if self.optimistic:
            self.figure_.supxlabel(OPTIMISTIC, color=RANDOM, fontsize="small")
        return self

    def _draw_predictions(self, ax: Axes) -> None:
        others = "Other rows" if self.changed.any() else "Rows"
        kinds = [
            (~self.changed, others, ".", CHOSEN),
            (self.changed, "Decision changes", "x", RANDOM),
        ]
        for marked, name, marker, color in kinds:
            if len(rows := np.flatnonzero(marked)):
                label = f"{name}: {len(rows):,}"
                rows = rows[spread_rows(len(rows), _MOST_POINTS)]
                points = self.parent[rows], self.pruned[rows]
                ax.plot(*points, marker, c=color, ms=4, alpha=0.5, label=label)
        if self.threshold is not None:
            ax.axvline(self.threshold, color=POOL, linestyle="--", lw=0.8)
            ax.axhline(self.threshold, color=POOL, linestyle="--", lw=0.8)
        _finish(ax, f"Parent: {self.quantity}", f"Small model: {self.quantity}")

    def _draw_calibration(self, ax: Axes) -> None:
        for name, (style, color) in _LINES.items():
            ax.plot(*self.calibration[name], style, c=color, ms=4, label=name)
        _finish(ax, f"Mean {self.calibrated}", "Mean truth")


def _classes_to_draw(sample: Sample, label: Hashable) -> tuple[list[Array], str, str]:
    """Return each model's class for each row, and the names of both plots' values."""
    labels = sample.classes.tolist()
    if label is not None and label not in labels:
        raise ValueError(f"pos_label={label!r} is none of the classes {show(labels)}.")
    if label is None and len(labels) > 2:
        codes = [answers.decisions for answers in sample.answers]
        quantity = "probability of the parent's class"
        return codes, quantity, "probability of its own class"
    code = max(0, len(labels) - 1) if label is None else labels.index(label)
    name = f"probability of class {labels[code]}" if labels else "prediction"
    return [np.full(len(sample), code)] * 2, name, name


def _binned(
    predicted: Array, truth: Array, weight: Array, n_bins: int
) -> tuple[Array, Array]:
    """Return the mean prediction and the mean truth in bins of about equal weight."""
    level = np.unique(predicted, return_inverse=True)[1]
    mass = np.bincount(level, weight)
    middle = (mass.cumsum() - mass / 2) / mass.sum()
    bins = np.unique(np.floor(n_bins * middle), return_inverse=True)[1][level]
    x, y = (np.bincount(bins, weight * values) for values in (predicted, truth))
    return x / np.bincount(bins, weight), y / np.bincount(bins, weight)


def _finish(ax: Axes, xlabel: str, ylabel: str) -> None:
    """Give both axes one range, and draw the diagonal."""
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    limits = min(ends), max(ends)
    ax.plot(limits, limits, ":", color=POOL, lw=1, zorder=1)
    ax.set(xlim=limits, ylim=limits, xlabel=xlabel, ylabel=ylabel)
    keep_literal([ax.xaxis.label, ax.yaxis.label])
    legend_above(ax)
