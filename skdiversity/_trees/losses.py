"""The losses that leaves are fitted by. Scores and targets are (rows, width)."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._utils.typing import Array, Rows
from .links import Link

ALL = slice(None)
LEAST_RIDGE, RIDGE_ROWS = 1.0, 20
LARGEST_LOGIT = 40
"""Its exponential is far from overflowing single precision."""


class Loss(ABC):
    """A weighted sum over rows of a convex function of each row's scores."""

    link: Link

    def __init__(self, targets: Array, weights: Array) -> None:
        self.targets = np.ascontiguousarray(targets, dtype=np.float32)
        self.weights = weights.astype(np.float32)[:, None]
        # The ridge weighs as much as some rows do, so noisy classes get more of it.
        curvature = self.slope(self.targets).sum(axis=1).mean(dtype=np.float64)
        self.ridge = LEAST_RIDGE + RIDGE_ROWS * float(curvature)

    @abstractmethod
    def by_row(self, scores: Array) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def predict(self, scores: Array) -> Array:
        """Turn scores into outputs that compare with the targets."""

    @abstractmethod
    def slope(self, outputs: Array) -> Array:
        """Return how fast each output changes with its own score."""

    @abstractmethod
    def best_constant(self) -> Array:
        """Return the scores that fit best when all rows get the same ones."""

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

    def hessian(self, scores: Array) -> Callable[[Array], Array]:
        """Return a function that multiplies changes of the scores by the Hessian."""
        diagonal = self.slope(self.predict(scores)) * self.weights
        return lambda change: diagonal * change

    def mean_target(self) -> Array:
        """Return the weighted mean of the targets."""
        return np.average(
            self.targets, axis=0, weights=self.weights[:, 0].astype(float)
        )


class Squared(Loss):
    """Half the squared error."""

    link = "identity"

    def by_row(self, scores: Array) -> Array:
        return (scores - self.targets)[:, 0] ** 2 / 2

    def predict(self, scores: Array) -> Array:
        return scores

    def slope(self, outputs: Array) -> Array:
        return np.ones_like(outputs)

    def best_constant(self) -> Array:
        return self.mean_target()


class Logistic(Loss):
    """Cross-entropy of two classes, with one score: the second class's log odds."""

    link: Link = "logit"

    def by_row(self, scores: Array) -> Array:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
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


class Softmax(Logistic):
    """Cross-entropy with one score for each class."""

    link = "softmax"

    def by_row(self, scores: Array) -> Array:
        scores = np.clip(scores, -LARGEST_LOGIT, LARGEST_LOGIT)
        true = np.einsum("ij,ij->i", self.targets, scores)
        return np.log(np.einsum("ij->i", np.exp(scores, out=scores))) - true

    def predict(self, scores: Array) -> Array:
        outputs = np.clip(scores, -LARGEST_LOGIT, LARGEST_LOGIT)
        np.exp(outputs, out=outputs)
        outputs /= np.einsum("ij->i", outputs)[:, None]
        return outputs

    def best_constant(self) -> Array:
        logits = np.log(self.mean_target() + 1e-6)
        return logits - logits.mean()

    def hessian(self, scores: Array) -> Callable[[Array], Array]:
        shares = self.predict(scores)
        weighted = shares * self.weights
        return lambda change: (
            weighted * (change - np.einsum("ij,ij->i", shares, change)[:, None])
        )
