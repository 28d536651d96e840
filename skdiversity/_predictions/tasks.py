"""What kind of target is predicted. Shared code asks its task about classes."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from .._utils.typing import Array
from .labels import clean_target, encode_known
from .rules import winners


class Task(ABC):
    """Converts between the user's targets and the arrays that members add up."""

    @abstractmethod
    def clean(self, y: ArrayLike, name: str = "y", known: Array | None = None) -> Array:
        """Return one checked target per row."""

    @abstractmethod
    def classes_in(self, y: Array) -> Array:
        """Return the sorted classes of clean targets."""

    @abstractmethod
    def encode(self, y: Array, classes: Array, name: str, owner: str) -> Array:
        """Return clean targets as a prediction matrix holds them."""

    @abstractmethod
    def decode(self, y: Array, classes: Array) -> Array:
        """Undo `encode`."""

    @abstractmethod
    def ideal(self, y: Array, classes: Array) -> Array:
        """Return the perfect vote for encoded targets, of shape (width, rows)."""

    @abstractmethod
    def decide(self, shares: Array) -> Array:
        """Return the encoded prediction of a vote of shape (width, rows)."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """Return a code per row, such that every fold should get some of each."""


class Classification(Task):
    """Targets are labels, encoded as positions in the classes."""

    def clean(self, y: ArrayLike, name: str = "y", known: Array | None = None) -> Array:
        return clean_target(y, name, known)

    def classes_in(self, y: Array) -> Array:
        return np.unique(y)

    def encode(self, y: Array, classes: Array, name: str, owner: str) -> Array:
        return encode_known(y, classes, name, owner)

    def decode(self, y: Array, classes: Array) -> Array:
        return classes[y]

    def ideal(self, y: Array, classes: Array) -> Array:
        return y == np.arange(len(classes))[:, None]

    def decide(self, shares: Array) -> Array:
        return winners(shares)

    def strata(self, y: Array) -> Array:
        return np.unique(y, return_inverse=True)[1]


CLASSIFICATION = Classification()
