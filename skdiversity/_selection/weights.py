"""Voting weights: given or estimated before selection, or fitted after it."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from .._predictions.gram import residual_gram
from .._predictions.matrix import PredictionMatrix
from .._utils.checks import check_share, check_weights, warn
from .._utils.parameters import Parameterized
from .._utils.solvers import check_program_size
from .._utils.typing import Array
from .max_margin import max_margin_weights


class WeightFitter(Parameterized, ABC):
    """Fits the weights of the members that a search chose."""

    def check(self) -> None:
        """Refuse bad parameters before any work is done."""

    @abstractmethod
    def fit_weights(self, votes: PredictionMatrix, members: Array) -> Array:
        """Return one weight per chosen member, on any scale."""


class MaxMargin(WeightFitter):
    """Weight the chosen members to maximize the least margin, by linear programming.

    Rows on which all chosen members agree are left out: no weights change them, and one
    such wrong row would make all weights equally good. Members left with no weight are
    dropped. It handles up to 20 million rows x chosen members.

    Parameters
    ----------
    quantile : float, default=None
        The soft option: maximize the mean of this worst share of the margins instead,
        so that a few noisy rows do not decide.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> votes = [[0, 1, 1], [1, 0, 1]]
    >>> selection = select_members([0, 0], votes, n_estimators=3, weights="max_margin")
    >>> selection.indices, selection.weights
    (array([0, 1]), array([0.5, 0.5]))
    """

    def __init__(self, quantile: float | None = None) -> None:
        self.quantile = quantile

    def check(self) -> None:
        if self.quantile is not None:
            check_share("quantile", self.quantile)

    def fit_weights(self, votes: PredictionMatrix, members: Array) -> Array:
        check_program_size(votes.n_rows, len(members), "weights='max_margin'")
        support = votes.true_support(members=members).T
        return max_margin_weights(support, votes.row_weight, self.quantile)


class LeastSquares(WeightFitter):
    """Weight the chosen members to minimize the Brier loss or the squared error.

    The weights are not negative and sum to 1. Members left with no weight are dropped.
    It costs one Gram matrix of the chosen members.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> votes = [[0, 1], [0, 1], [0, 1], [1, 0]]
    >>> options = {"n_estimators": 2, "weights": "least_squares", "classes": [0, 1]}
    >>> select_members([0, 0, 0, 0], votes, **options).weights
    array([0.75, 0.25])
    """

    def fit_weights(self, votes: PredictionMatrix, members: Array) -> Array:
        gram = residual_gram(votes).among(members)
        gram = gram / (gram.diagonal().min() or gram.max() or 1.0)  # For any unit of y.
        values, vectors = np.linalg.eigh(gram)
        root = np.sqrt(values.clip(min=0))[:, None] * vectors.T
        # The loss is homogeneous, so a penalty on the sum only rescales the optimum.
        system = np.vstack([root, np.ones(len(members))])
        target = np.append(np.zeros(len(members)), 1.0)
        return nnls(system, target, maxiter=100 * len(members))[0]


FITTED_WEIGHTS: dict[str, type[WeightFitter]] = {
    "max_margin": MaxMargin,
    "least_squares": LeastSquares,
}
ESTIMATED_WEIGHTS = ("accuracy", "log_odds")
SELECTION_WEIGHTS = ("auto", "uniform", *ESTIMATED_WEIGHTS)


def selection_weights(weights: str | ArrayLike, votes: PredictionMatrix) -> Array:
    """Return the weights that take part in selection, the largest being 1."""
    if not isinstance(weights, str):
        values = check_weights(weights, "weights", votes.n_members, "member")
    elif weights == "accuracy":
        values = votes.accuracies
    elif weights == "log_odds":
        # Half a row of doubt keeps a perfect member's weight finite.
        doubt = 0.5 / max(votes.n_observations, 2)
        accuracy = votes.accuracies.clip(doubt, 1 - doubt)
        odds = accuracy / (1 - accuracy) * max(votes.n_classes - 1, 1)
        values = np.log(odds) * (votes.accuracies > 1 / votes.n_classes + 1e-12)
    else:
        return np.ones(votes.n_members)
    if values.max() <= 0:
        warn(
            f"weights={weights!r} leaves every member without weight, because none "
            "beats chance. Equal weights are used instead."
        )
        return np.ones(votes.n_members)
    return values.clip(min=0) / values.max()
