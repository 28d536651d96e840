"""The scales on which members' outputs are added up."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from .._utils.blocks import CACHE_SIZED, blocks
from .._utils.typing import Array

SHARP, GENTLE = 0.0003, 0.02
"""Added to probabilities under a logarithm: for the weights, and for the matrices."""


@dataclass(frozen=True)
class Odds:
    """Probabilities are averaged as they are, and weighted as logarithms.

    Classes are on the second axis from the end. Two classes share one score.
    """

    name: ClassVar[str] = "odds"

    def enter(self, outputs: Array) -> Array:
        """Return the values of which a blend is a weighted mean."""
        return outputs

    def features(self, values: Array, offset: float) -> Array:
        """Return what a linear model adds up to its scores, for each member."""
        n_members, n_classes, n_rows = values.shape
        width = 1 if n_classes == 2 else n_classes
        features = np.empty((n_members, width, n_rows), values.dtype)
        for block in blocks(n_members, n_classes * n_rows, CACHE_SIZED):
            lifted, logs = values[block] + offset, features[block]
            if width == 1:
                np.log(lifted[:, 1:] / lifted[:, :1], out=logs)
            else:
                np.log(lifted, out=logs)
                logs -= logs.mean(axis=1, keepdims=True)
        return features

    def respond(self, scores: Array) -> Array:
        """Turn a linear model's scores into values."""
        if scores.shape[-2] == 1:
            return expit(np.concatenate([-scores, scores], axis=-2))
        return softmax(scores, axis=-2)

    def leave(self, values: Array) -> Array:
        """Undo `enter`."""
        return values / values.sum(axis=-2, keepdims=True)


@dataclass(frozen=True)
class Numbers:
    """Numbers are held to a range, and measured from `centre`.

    With a `lift`, they are added up as ``log(number + lift)``.
    """

    name: ClassVar[str] = "numbers"
    low: float = -np.inf
    high: float = np.inf
    lift: float | None = None
    centre: float = 0.0

    def enter(self, outputs: Array) -> Array:
        values = outputs.clip(self.low, self.high)
        if self.lift is not None:
            values = np.log(values + self.lift)
        return values - self.centre

    def features(self, values: Array, offset: float) -> Array:
        return values

    def respond(self, scores: Array) -> Array:
        return scores

    def leave(self, values: Array) -> Array:
        values = values + self.centre
        if self.lift is not None:
            values = np.exp(values) - self.lift
        return values.clip(self.low, self.high)


Link = Odds | Numbers
LINKS = {kind.name: kind for kind in (Odds, Numbers)}
