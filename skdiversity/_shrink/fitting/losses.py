"""The losses that leaves are fitted by. Scores and targets are (rows, width)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from ..._core.predictions.rules import RANGES, Link
from ..._core.utils.typing import Array, Rows

ALL = slice(None)
LEAST_RIDGE, RIDGE_ROWS = 1.0, 20
LARGEST_LOGIT = 40
"""Its exponential is far from overflowing single precision."""


class LeafLoss(ABC):
    """A weighted sum over rows of a convex function of each row's scores.

    Scores are kept near one in size. The model's own are ``offset + unit * score``.
    """

    link: Link
    offset, unit = 0.0, 1.0

    def __init__(
        self, targets: Array, weights: Array, ridge: float | None = None
    ) -> None:
        self.targets = np.ascontiguousarray(self.scaled(targets), dtype=np.float32)
        self.weights = weights.astype(np.float32, copy=False)[:, None]
        if ridge is None:  # It weighs as some rows do, so noisy classes get more.
            curvature = self.slope(self.targets).sum(axis=1).mean(dtype=np.float64)
            ridge = LEAST_RIDGE + RIDGE_ROWS * float(curvature)
        self.ridge = ridge

    def scaled(self, targets: Array) -> Array:
        """Return targets in the units of `predict`."""
        return targets

    @abstractmethod
    def by_row(self, scores: Array) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def predict(self, scores: Array) -> Array:
        """Turn scores into outputs that compare with the targets."""

    @abstractmethod
    def slope(self, outputs: Array) -> Array:
        """Return how fast each output changes with its own score."""

    def best_constant(self) -> Array:
        """Return the scores that fit best when all rows get the same ones."""
        return np.zeros(1)

    def derivatives(self, scores: Array, rows: Rows = ALL) -> tuple[Array, Array]:
        """Return the gradient and the diagonal of the Hessian, for some rows."""
        outputs, weights = self.predict(scores), self.weights[rows]
        gradient, diagonal = outputs - self.targets[rows], self.slope(outputs)
        gradient *= weights
        diagonal *= weights
        return gradient, diagonal

    def value(self, scores: Array) -> float:
        """Return the weighted sum of the rows' losses."""
        return float((self.by_row(scores) * self.weights[:, 0]).sum(dtype=np.float64))

    def costs(self, scores: Array, values: Array) -> Iterable[Array]:
        """Return each row's weighted loss with each value added, up to a constant."""
        return (self.by_row(scores + value) * self.weights[:, 0] for value in values)

    def hessian(self, scores: Array) -> Callable[[Array], Array]:
        """Return a function that multiplies changes of the scores by the Hessian."""
        diagonal = self.slope(self.predict(scores)) * self.weights
        return lambda change: diagonal * change

    def mean_target(self) -> Array:
        """Return the weighted mean of the targets."""
        return np.average(
            self.targets, axis=0, weights=self.weights[:, 0].astype(float)
        )


class Squared(LeafLoss):
    """Half the squared error."""

    link = "identity"

    def __init__(self, targets: Array, weights: Array) -> None:
        self.offset = float(np.average(targets[:, 0], weights=weights))
        self.unit = float(np.std(targets - self.offset)) or 1.0
        super().__init__(targets, weights)

    def scaled(self, targets: Array) -> Array:
        return (targets - self.offset) / self.unit

    def by_row(self, scores: Array) -> Array:
        return (scores - self.targets)[:, 0] ** 2 / 2

    def predict(self, scores: Array) -> Array:
        return scores

    def slope(self, outputs: Array) -> Array:
        return np.ones_like(outputs)


class Deviance(LeafLoss):
    """Half the Poisson deviance under the log link, or the binomial under the logit.

    It is written around the mean target and in units of the targets' spread, so that
    it equals `Squared` nearby, however small or narrow the targets are.
    """

    def __init__(self, targets: Array, weights: Array, link: Link) -> None:
        self.link, targets = link, targets.clip(*RANGES[link])
        self._mean = float(np.average(targets[:, 0], weights=weights)) or 1e-30
        # The Poisson deviance is the binomial one of a vanishing share.
        self._share = min(self._mean, 1 - 1e-7) if link == "logit" else 0.0
        self._slope = self._mean * (1 - self._share)
        self.offset = float(np.log(self._mean / (1 - self._share)))
        self.unit = min(1.0, float(np.std(targets / self._slope))) or 1.0
        super().__init__(targets, weights)

    def scaled(self, targets: Array) -> Array:
        return (targets.clip(*RANGES[self.link]) - self._mean) / self._slope / self.unit

    def by_row(self, scores: Array) -> Array:
        if self.unit < 1e-3:  # The exact form would be lost in rounding.
            return (scores - self.targets)[:, 0] ** 2 / 2
        rise = self._rise(scores)
        if self._share:
            rise = np.log1p(self._share * rise) / self._share
        excess = (rise / self.unit - scores) / (self.unit * (1 - self._share))
        return (excess - self.targets * scores)[:, 0]

    def predict(self, scores: Array) -> Array:
        rise = self._rise(scores)
        return rise / (1 + self._share * rise) / self.unit

    def slope(self, outputs: Array) -> Array:
        change = self.unit * outputs
        return np.maximum(
            (1 + (1 - self._share) * change) * (1 - self._share * change), 0
        )

    def _rise(self, scores: Array) -> Array:
        return np.expm1(np.minimum(self.unit * scores, LARGEST_LOGIT))


class Logistic(LeafLoss):
    """Cross-entropy of two classes, with one score: the second class's log odds."""

    link: Link = "logit"

    def scaled(self, targets: Array) -> Array:
        return targets[:, -1:]

    def by_row(self, scores: Array) -> Array:
        softplus = np.maximum(scores, 0) + np.log(1 + np.exp(-np.abs(scores)))
        return (softplus - self.targets * scores)[:, 0]

    def predict(self, scores: Array) -> Array:
        return 0.5 + 0.5 * np.tanh(0.5 * scores)

    def slope(self, outputs: Array) -> Array:
        slope = 1 - outputs
        slope *= outputs
        return slope

    def best_constant(self) -> Array:
        share = self.mean_target()
        return np.log((share + 1e-6) / (1 - share + 1e-6))

    def costs(self, scores: Array, values: Array) -> Iterable[Array]:
        costs = _exponentials(values) * _exponentials(scores).T
        costs += 1
        np.log(costs, out=costs)
        costs -= values * self.targets.T
        costs *= self.weights.T
        return costs


class Softmax(Logistic):
    """Cross-entropy with one score for each class."""

    link = "softmax"

    def scaled(self, targets: Array) -> Array:
        return targets

    def by_row(self, scores: Array) -> Array:
        scores = np.clip(scores, -LARGEST_LOGIT, LARGEST_LOGIT)
        true = np.einsum("ij,ij->i", self.targets, scores)
        return np.log(np.einsum("ij->i", np.exp(scores, out=scores))) - true

    def predict(self, scores: Array) -> Array:
        outputs = _exponentials(scores)
        outputs /= np.einsum("ij->i", outputs)[:, None]
        return outputs

    def best_constant(self) -> Array:
        logits = np.log(self.mean_target() + 1e-6)
        return logits - logits.mean()

    def costs(self, scores: Array, values: Array) -> Iterable[Array]:
        costs = np.log(_exponentials(values) @ _exponentials(scores).T)
        costs -= values @ self.targets.T
        costs *= self.weights.T
        return costs

    def hessian(self, scores: Array) -> Callable[[Array], Array]:
        shares = self.predict(scores)
        weighted = shares * self.weights
        return lambda change: (
            weighted * (change - np.einsum("ij,ij->i", shares, change)[:, None])
        )


def _exponentials(scores: Array) -> Array:
    clipped = np.clip(scores, -LARGEST_LOGIT, LARGEST_LOGIT)
    return np.exp(clipped, out=clipped)


def loss_for(link: Link, targets: Array, weights: Array) -> LeafLoss:
    """Return the loss whose optimum under a link keeps the targets' mean."""
    if link == "identity":
        return Squared(targets, weights)
    if link == "softmax":
        return Softmax(targets, weights)
    if targets.shape[1] == 2:
        return Logistic(targets, weights)
    return Deviance(targets, weights, link)
