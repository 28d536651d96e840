"""The rows that compare two models, and their influence on the common scores."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import sqrt

import numpy as np

from .._core.utils.typing import Array
from .answers import Answers, Features, Outputs


class ScoredRows:
    """Targets with their weights, divided into units that are independent.

    A unit is a group if there are groups, and otherwise a row. Rows without weight are
    dropped, since they are no evidence.

    Parameters
    ----------
    y : ndarray of shape (n_rows,)
        Positions in `classes`, or numeric targets.
    classes : ndarray
        The class labels; empty for regression.
    sample_weight, groups : ndarray of shape (n_rows,), default=None
        Each row's weight and group.
    features : Features, default=None
        The rows' X. Without it, a scorer may not read X.
    """

    def __init__(
        self,
        y: Array,
        classes: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
        features: Features | None = None,
    ) -> None:
        weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        self._counted = weight > 0
        self.classes = classes
        self.y = np.asarray(y, np.intp if len(classes) else float)[self._counted]
        self.sample_weight: Array | None = weight[self._counted]
        if (self.sample_weight == 1).all():  # A user's scorer may take no weights.
            self.sample_weight = None
        self.features = None if features is None else features.take(self._counted)
        self.shares = weight[self._counted] / weight.sum(dtype=float)
        self.units = np.arange(len(self.y))
        if groups is not None:
            named = np.asarray(groups)[self._counted]
            self.units = np.unique(named, return_inverse=True)[1]
        self.n_units = int(self.units.max(initial=-1)) + 1

    def __len__(self) -> int:
        return len(self.y)

    def align(self, outputs: Outputs) -> Answers:
        """Return a model's answers on the rows that count."""
        if not isinstance(outputs, Answers):
            outputs = Answers.of_vote(outputs, self.classes)
        answers = outputs.take(self._counted)
        if not np.isfinite(answers.shares).all():
            raise ValueError(
                "A model's predictions hold NaN or infinity, so it cannot be scored."
            )
        return answers

    def by_unit(self, values: Array) -> Array:
        """Add up one value per row within each unit."""
        return np.bincount(self.units, values, self.n_units)

    def heaviest_unit(self, among: Array | bool = True) -> float:
        """Return the largest share of the weight that one unit has in some rows."""
        return float(self.by_unit(self.shares * among).max())


class Influence(ABC):
    """A score, and how much each independent part of the rows moves it."""

    def __init__(self, rows: ScoredRows) -> None:
        self.rows = rows

    @abstractmethod
    def score(self, answers: Answers) -> float:
        """Return the score, larger for better, or NaN if these rows define none."""

    @abstractmethod
    def effects(self, answers: Answers) -> Array:
        """Return how much each part raises the score. The effects add up to zero."""

    @abstractmethod
    def worst_effect(self, reference: Answers, answers: Answers) -> float:
        """Return how much one more unit, a very bad one, would add to the score lost.

        It stands for the rare rows that a sample is likely to have missed.
        """


TAIL_FACTOR = 2.0
"""By what factor an unseen row of a regression may exceed the worst one seen."""


class MeanLoss(Influence):
    """A score that falls with the mean of one loss per row."""

    perfect = 0.0
    """The score without any loss."""

    @abstractmethod
    def losses(self, answers: Answers) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def worst_gap(self, reference: Answers, answers: Answers) -> float:
        """Return the most that one row may be expected to add to the loss."""

    def mean_loss(self, answers: Answers) -> float:
        return float(self.losses(answers) @ self.rows.shares)

    def score(self, answers: Answers) -> float:
        return self.perfect - self.mean_loss(answers)

    def effects(self, answers: Answers) -> Array:
        losses, shares = self.losses(answers), self.rows.shares
        return self.rows.by_unit(shares * (losses @ shares - losses))

    def worst_effect(self, reference: Answers, answers: Answers) -> float:
        mean_gap = self.mean_loss(answers) - self.mean_loss(reference)
        excess = self.worst_gap(reference, answers) - mean_gap
        return excess * self.rows.heaviest_unit()


class RowAccuracy(MeanLoss):
    """The share of rows that are predicted rightly."""

    perfect = 1.0

    def losses(self, answers: Answers) -> Array:
        return (answers.decisions != self.rows.y).astype(float)

    def worst_gap(self, reference: Answers, answers: Answers) -> float:
        return 1.0


class RowBrierLoss(MeanLoss):
    """The squared error of the class shares, halved for two classes."""

    def losses(self, answers: Answers) -> Array:
        shares = answers.probabilities().astype(np.float64)
        true_share = shares[self.rows.y, np.arange(len(self.rows))]
        return ((shares**2).sum(axis=0) - 2 * true_share + 1) * self._scale

    def worst_gap(self, reference: Answers, answers: Answers) -> float:
        return 2 * self._scale

    @property
    def _scale(self) -> float:
        return 0.5 if len(self.rows.classes) == 2 else 1.0


class RowLogLoss(MeanLoss):
    """The negative logarithm of the true class's share."""

    def losses(self, answers: Answers) -> Array:
        return self._log_losses(answers)[self.rows.y, np.arange(len(self.rows))]

    def worst_gap(self, reference: Answers, answers: Answers) -> float:
        # A model that ever rules a class out may do so where that class is true.
        if answers.shares.min() <= _floor(answers):
            return float(-np.log(_floor(answers)))
        # Otherwise, suppose the worst label on any row, or a share of one in n.
        under_any_label = self._log_losses(answers) - self._log_losses(reference)
        return float(max(under_any_label.max(), np.log1p(len(self.rows))))

    def _log_losses(self, answers: Answers) -> Array:
        shares = answers.probabilities().copy()
        if len(shares) == 2:  # scikit-learn reads the greater label's share alone.
            lesser, greater = np.argsort(self.rows.classes)
            shares[lesser] = 1 - shares[greater]
        return -np.log(shares.clip(_floor(answers), 1 - _floor(answers)), dtype=float)


def _floor(answers: Answers) -> float:
    """Return what scikit-learn puts for a probability of zero, in this precision."""
    return float(np.finfo(answers.shares.dtype).eps)


class RowSquaredError(MeanLoss):
    """The squared distance from the target."""

    power = 2

    def losses(self, answers: Answers) -> Array:
        return np.abs(answers.decisions - self.rows.y) ** self.power

    @property
    def mean_prediction(self) -> Answers:
        """The answers of a model that knows only the mean target."""
        mean = np.full(len(self.rows), self.rows.y @ self.rows.shares)
        return Answers(mean[None], mean)

    def worst_gap(self, reference: Answers, answers: Answers) -> float:
        # An error has no limit, so go beyond the largest gap seen in either direction.
        seen = np.abs(self.losses(answers) - self.losses(reference)).max()
        return float(max(TAIL_FACTOR * seen, self.mean_loss(self.mean_prediction)))


class RowAbsoluteError(RowSquaredError):
    """The distance from the target."""

    power = 1


class RootSquaredError(RowSquaredError):
    """The root of the mean squared error."""

    def score(self, answers: Answers) -> float:
        return -sqrt(self.mean_loss(answers))

    def effects(self, answers: Answers) -> Array:
        return super().effects(answers) / (-2 * self.score(answers) or 1.0)

    def worst_effect(self, reference: Answers, answers: Answers) -> float:
        error = self.mean_loss(answers)
        return sqrt(error + super().worst_effect(reference, answers)) - sqrt(error)


class R2(RowSquaredError):
    """One less the ratio of the squared error to that of the mean target."""

    @cached_property
    def _variance(self) -> float:
        return self.mean_loss(self.mean_prediction) if np.ptp(self.rows.y) else np.nan

    def score(self, answers: Answers) -> float:
        error = self.mean_loss(answers)
        if np.isnan(self._variance) and len(self.rows) > 1:
            return float(error == 0)  # As scikit-learn scores a constant target.
        return 1 - error / self._variance

    def effects(self, answers: Answers) -> Array:
        on_variance = super().effects(self.mean_prediction)
        unexplained = 1 - self.score(answers)
        return (super().effects(answers) - unexplained * on_variance) / self._variance

    def worst_effect(self, reference: Answers, answers: Answers) -> float:
        return super().worst_effect(reference, answers) / self._variance


class AreaUnderCurve(Influence):
    """The ROC AUC of each class against the rest, averaged, with DeLong's effects."""

    def __init__(self, rows: ScoredRows, reads_margins: bool = False) -> None:
        super().__init__(rows)
        n_classes, self._reads_margins = len(rows.classes), reads_margins
        self._codes = np.argsort(rows.classes)[1 if n_classes == 2 else 0 :].tolist()
        self._defined = len(np.unique(rows.y)) == n_classes > 1

    def _sides(self, code: int) -> tuple[Array, Array]:
        """Return each row's share of the class, and its share of the other classes."""
        inside = self.rows.shares * (self.rows.y == code)
        outside = self.rows.shares - inside
        return inside / inside.sum(), outside / outside.sum()

    def _placements(self, answers: Answers, code: int) -> tuple[Array, Array]:
        """Return the AUC of each row, were it inside the class and were it outside."""
        ranking = answers.margins
        if ranking is None or not self._reads_margins:
            ranking = answers.probabilities()[code]
        level = np.unique(ranking, return_inverse=True)[1]

        def share_below(shares: Array) -> Array:
            at_level = np.bincount(level, shares)
            return (at_level.cumsum() - at_level / 2)[level]

        inside, outside = self._sides(code)
        return share_below(outside), 1 - share_below(inside)

    def score(self, answers: Answers) -> float:
        if not self._defined:
            return np.nan
        areas = [
            self._placements(answers, code)[0] @ self._sides(code)[0]
            for code in self._codes
        ]
        return float(np.mean(areas))

    def effects(self, answers: Answers) -> Array:
        effects = np.zeros(len(self.rows))
        for code in self._codes:
            placements = self._placements(answers, code)
            for shares, placed in zip(self._sides(code), placements, strict=True):
                effects += shares * (placed - placed @ shares)
        return self.rows.by_unit(effects) / len(self._codes)

    def worst_effect(self, reference: Answers, answers: Answers) -> float:
        effects = []
        for code in self._codes:
            gaps = np.subtract(
                self._placements(reference, code), self._placements(answers, code)
            )
            for shares, gap in zip(self._sides(code), gaps, strict=True):
                # The worst row under either label, or one that falls to chance.
                excess = max(gap.max(), 0.5) - min(gap @ shares, 0.0)
                effects.append(excess * self.rows.by_unit(shares).max())
        return float(max(effects)) / len(self._codes)


_FOR_CLASSES: dict[str, type[Influence]] = {
    "accuracy": RowAccuracy,
    "neg_brier_score": RowBrierLoss,
    "neg_log_loss": RowLogLoss,
    "roc_auc_ovr": AreaUnderCurve,
}
_FOR_NUMBERS: dict[str, type[Influence]] = {
    "neg_mean_absolute_error": RowAbsoluteError,
    "neg_mean_squared_error": RowSquaredError,
    "neg_root_mean_squared_error": RootSquaredError,
    "r2": R2,
}


def closed_form(name: str, rows: ScoredRows) -> Influence | None:
    """Return the closed form of a named score, if it has one."""
    if name == "roc_auc" and len(rows.classes) == 2:
        return AreaUnderCurve(rows, reads_margins=True)
    form = (_FOR_CLASSES if len(rows.classes) else _FOR_NUMBERS).get(name)
    return None if form is None else form(rows)
