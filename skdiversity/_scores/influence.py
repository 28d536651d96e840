"""Closed forms for the influence of rows on the common scores."""

from abc import abstractmethod
from math import sqrt

import numpy as np

from .._predictions.rules import PROBABILITY_FLOOR, winners
from .._utils.typing import Array
from .rows import Influence, ScoredRows

TAIL_FACTOR = 2.0
"""By what factor an unseen row of a regression may exceed the worst one seen."""


class MeanLoss(Influence):
    """A score that is `perfect` less the mean of one loss per row."""

    perfect = 0.0

    @abstractmethod
    def losses(self, outputs: Array) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def worst_gap(self, reference: Array, outputs: Array) -> float:
        """Return the most that one row may be expected to add to the loss."""

    def mean_loss(self, outputs: Array) -> float:
        return float(self.losses(outputs) @ self.rows.shares)

    def score(self, outputs: Array) -> float:
        return self.perfect - self.mean_loss(outputs)

    def effects(self, outputs: Array) -> Array:
        losses, shares = self.losses(outputs), self.rows.shares
        return self.rows.by_unit(shares * (losses @ shares - losses))

    def setback(self, reference: Array, outputs: Array) -> float:
        mean_gap = self.mean_loss(outputs) - self.mean_loss(reference)
        excess = self.worst_gap(reference, outputs) - mean_gap
        return excess * self.rows.heaviest_unit()


class Accuracy(MeanLoss):
    """The share of rows whose class wins."""

    perfect = 1.0

    def losses(self, outputs: Array) -> Array:
        return (winners(outputs) != self.rows.y).astype(float)

    def worst_gap(self, reference: Array, outputs: Array) -> float:
        return 1.0


class BrierLoss(MeanLoss):
    """The squared error of the class shares, halved for two classes."""

    def losses(self, outputs: Array) -> Array:
        true_share = outputs[self.rows.y, np.arange(len(self.rows))]
        return ((outputs**2).sum(axis=0) - 2 * true_share + 1) * self._scale

    def worst_gap(self, reference: Array, outputs: Array) -> float:
        return 2 * self._scale

    @property
    def _scale(self) -> float:
        return 0.5 if len(self.rows.classes) == 2 else 1.0


class LogLoss(MeanLoss):
    """The negative logarithm of the true class's share."""

    def losses(self, outputs: Array) -> Array:
        return _surprise(outputs[self.rows.y, np.arange(len(self.rows))])

    def worst_gap(self, reference: Array, outputs: Array) -> float:
        # A model that ever rules a class out may do so where that class is true.
        if outputs.min() <= PROBABILITY_FLOOR:
            return float(-np.log(PROBABILITY_FLOOR))
        # Otherwise, suppose the worst label on any row, or a share of one in n.
        under_any_label = _surprise(outputs) - _surprise(reference)
        return float(max(under_any_label.max(), np.log1p(len(self.rows))))


def _surprise(shares: Array) -> Array:
    return -np.log(np.maximum(shares, PROBABILITY_FLOOR))


class SquaredError(MeanLoss):
    """The squared distance from the target."""

    power = 2

    def losses(self, outputs: Array) -> Array:
        return np.abs(outputs[0] - self.rows.y) ** self.power

    @property
    def mean_prediction(self) -> Array:
        """The outputs of a model that knows only the mean target."""
        return np.full((1, len(self.rows)), self.rows.y @ self.rows.shares)

    def worst_gap(self, reference: Array, outputs: Array) -> float:
        # An error has no limit, so go beyond the largest gap seen in either direction.
        seen = np.abs(self.losses(outputs) - self.losses(reference)).max()
        return float(max(TAIL_FACTOR * seen, self.mean_loss(self.mean_prediction)))


class AbsoluteError(SquaredError):
    """The distance from the target."""

    power = 1


class RootSquaredError(Influence):
    """The root of the mean squared error."""

    def __init__(self, rows: ScoredRows) -> None:
        super().__init__(rows)
        self._error = SquaredError(rows)

    def score(self, outputs: Array) -> float:
        return -sqrt(self._error.mean_loss(outputs))

    def effects(self, outputs: Array) -> Array:
        return self._error.effects(outputs) / (-2 * self.score(outputs) or 1.0)

    def setback(self, reference: Array, outputs: Array) -> float:
        error = self._error.mean_loss(outputs)
        return sqrt(error + self._error.setback(reference, outputs)) - sqrt(error)


class R2(Influence):
    """One less the ratio of the squared error to that of the mean target."""

    def __init__(self, rows: ScoredRows) -> None:
        super().__init__(rows)
        self._error = SquaredError(rows)
        self._variance = np.nan
        if np.ptp(rows.y) > 0:
            self._variance = self._error.mean_loss(self._error.mean_prediction)

    def score(self, outputs: Array) -> float:
        return 1 - self._error.mean_loss(outputs) / self._variance

    def effects(self, outputs: Array) -> Array:
        on_variance = self._error.effects(self._error.mean_prediction)
        unexplained = 1 - self.score(outputs)
        on_ratio = self._error.effects(outputs) - unexplained * on_variance
        return on_ratio / self._variance

    def setback(self, reference: Array, outputs: Array) -> float:
        return self._error.setback(reference, outputs) / self._variance


class AreaUnderCurve(Influence):
    """The ROC AUC of each class against the rest, averaged, with DeLong's effects."""

    def __init__(self, rows: ScoredRows) -> None:
        super().__init__(rows)
        n_classes = len(rows.classes)
        self._codes = [1] if n_classes == 2 else list(range(n_classes))
        self._defined = len(np.unique(rows.y)) == n_classes > 1

    def _sides(self, code: int) -> tuple[Array, Array]:
        """Return each row's share of the class, and its share of the other classes."""
        inside = self.rows.shares * (self.rows.y == code)
        outside = self.rows.shares - inside
        return inside / inside.sum(), outside / outside.sum()

    def _placements(self, outputs: Array, code: int) -> tuple[Array, Array]:
        """Return the AUC of each row, were it inside the class and were it outside."""
        level = np.unique(outputs[code], return_inverse=True)[1]

        def share_below(shares: Array) -> Array:
            at_level = np.bincount(level, shares)
            return (at_level.cumsum() - at_level / 2)[level]

        inside, outside = self._sides(code)
        return share_below(outside), 1 - share_below(inside)

    def score(self, outputs: Array) -> float:
        if not self._defined:
            return np.nan
        areas = [
            self._placements(outputs, code)[0] @ self._sides(code)[0]
            for code in self._codes
        ]
        return float(np.mean(areas))

    def effects(self, outputs: Array) -> Array:
        effects = np.zeros(len(self.rows))
        for code in self._codes:
            placements = self._placements(outputs, code)
            for shares, placed in zip(self._sides(code), placements, strict=True):
                effects += shares * (placed - placed @ shares)
        return self.rows.by_unit(effects) / len(self._codes)

    def setback(self, reference: Array, outputs: Array) -> float:
        setbacks = []
        for code in self._codes:
            gaps = np.subtract(
                self._placements(reference, code), self._placements(outputs, code)
            )
            for shares, gap in zip(self._sides(code), gaps, strict=True):
                # The worst row under either label, or one that falls to chance.
                excess = max(gap.max(), 0.5) - min(gap @ shares, 0.0)
                setbacks.append(excess * self.rows.by_unit(shares).max())
        return float(max(setbacks)) / len(self._codes)


_FOR_CLASSES: dict[str, type[Influence]] = {
    "accuracy": Accuracy,
    "neg_brier_score": BrierLoss,
    "neg_log_loss": LogLoss,
    "roc_auc_ovr": AreaUnderCurve,
}
_FOR_NUMBERS: dict[str, type[Influence]] = {
    "neg_mean_absolute_error": AbsoluteError,
    "neg_mean_squared_error": SquaredError,
    "neg_root_mean_squared_error": RootSquaredError,
    "r2": R2,
}


def closed_form(name: str, rows: ScoredRows) -> Influence | None:
    """Return the closed form of a named score, if it has one."""
    if name == "roc_auc" and len(rows.classes) == 2:
        return AreaUnderCurve(rows)
    form = (_FOR_CLASSES if len(rows.classes) else _FOR_NUMBERS).get(name)
    return None if form is None else form(rows)
