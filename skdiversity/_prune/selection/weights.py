"""Voting weights: given or estimated before selection, or fitted after it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, linprog, minimize, nnls

from ..._core.predictions.gram import residual_gram
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import PROBABILITY_FLOOR, ProductVote, VoteRule
from ..._core.utils.checks import Parameterized, check_share, warn
from ..._core.utils.memory import BLAS_SIZED, BlockStream
from ..._core.utils.solvers import check_program_size, distinct_rows
from ..._core.utils.typing import Array, PerMember

FittedVote = tuple[Array, VoteRule]
"""A weight per member, on any scale, and the rule with any fitted parameters."""
_DIRECT_ROWS = 1000


class WeightFitter(Parameterized, ABC):
    """Fits the weights of the members that a search chose."""

    name: ClassVar[str]
    voting_rules: ClassVar[tuple[str, ...]] = ("hard", "soft")

    def check(self) -> None:
        """Refuse bad parameters before any work is done."""

    def rule_for_search(self, rule: VoteRule) -> VoteRule:
        """Return the rule under which the members should be chosen."""
        return rule

    @abstractmethod
    def fit_vote(self, votes: PredictionMatrix, members: Array) -> FittedVote:
        """Fit the vote of some members."""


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

    name = "max_margin"

    def __init__(self, quantile: float | None = None) -> None:
        self.quantile = quantile

    def check(self) -> None:
        if self.quantile is not None:
            check_share("quantile", self.quantile)

    def fit_vote(self, votes: PredictionMatrix, members: Array) -> FittedVote:
        check_program_size(votes.n_rows, len(members), "weights='max_margin'")
        support = votes.true_support(members=members).T
        return max_margin_weights(support, votes.row_weight, self.quantile), votes.rule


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

    name = "least_squares"

    def fit_vote(self, votes: PredictionMatrix, members: Array) -> FittedVote:
        gram = residual_gram(votes).among(members)
        gram = gram / (gram.diagonal().min() or gram.max() or 1.0)  # For any unit of y.
        values, vectors = np.linalg.eigh(gram)
        root = np.sqrt(values.clip(min=0))[:, None] * vectors.T
        # The loss is homogeneous, so a penalty on the sum only rescales the optimum.
        system = np.vstack([root, np.ones(len(members))])
        target = np.append(np.zeros(len(members)), 1.0)
        return nnls(system, target, maxiter=100 * len(members))[0], votes.rule


class MaxLikelihood(WeightFitter):
    """Weight the chosen members to minimize the log loss: ``weights="log_loss"``.

    The weights are not negative, and members left with none are dropped. Under
    ``voting="product"`` the vote becomes ``softmax(scale * sum(w * log(p + offset)))``.
    The scale is fitted too, which calibrates the blend, and the offset is the best of
    0.001, 0.005 and 0.025. The selection's ``rule`` holds both. It needs probabilities.

    Parameters
    ----------
    alpha : float, default=10.0
        Adds ``alpha / 2`` times the squared distance from equal weights to the log loss
        summed over the rows, so that it matters less the more rows there are.

    Examples
    --------
    >>> from skdiversity import MaxLikelihood, select_members
    >>> table = {"svm": [0.1, 0.9, 0.1, 0.9], "knn": [0.5, 0.5, 0.5, 0.5]}
    >>> options = {"n_estimators": 2, "weights": MaxLikelihood(alpha=0)}
    >>> select_members([0, 1, 0, 0], table, **options).weights.round(3)
    array([0.625, 0.375])
    """

    name = "log_loss"
    voting_rules = ("soft", "product")
    _OFFSETS = (0.001, 0.005, 0.025)

    def __init__(self, alpha: float = 10.0) -> None:
        self.alpha = alpha

    def check(self) -> None:
        if not isinstance(self.alpha, Real) or not 0 <= float(self.alpha) < np.inf:
            raise ValueError(f"alpha must be at least 0, but is {self.alpha!r}.")

    def rule_for_search(self, rule: VoteRule) -> VoteRule:
        return rule if rule.is_linear else ProductVote(self._OFFSETS[1])

    def fit_vote(self, votes: PredictionMatrix, members: Array) -> FittedVote:
        if votes.rule.is_linear:
            return soft_vote_weights(votes, members, self.alpha), votes.rule
        fits = {
            offset: product_vote_weights(
                votes.under(ProductVote(offset)), members, self.alpha
            )
            for offset in self._OFFSETS
        }
        offset = min(fits, key=lambda offset: fits[offset][1])
        weights = fits[offset][0]
        rule = ProductVote(offset, float(weights.sum()))
        if not weights.any():
            warn(
                "weights='log_loss' leaves every member without weight, because none "
                "beats chance. The vote gives every class the same probability."
            )
            return np.ones(len(members)), rule
        return weights, rule


FITTED_WEIGHTS: dict[str, type[WeightFitter]] = {
    kind.name: kind for kind in (MaxMargin, LeastSquares, MaxLikelihood)
}
ESTIMATED_WEIGHTS = ("accuracy", "log_odds")
SELECTION_WEIGHTS = ("auto", "uniform", *ESTIMATED_WEIGHTS)


def selection_weights(weights: str | PerMember, votes: PredictionMatrix) -> Array:
    """Return the weights that take part in selection, the largest being 1."""
    if not isinstance(weights, str):
        values = np.asarray(weights, np.float64)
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
        raise ValueError(
            f"weights={weights!r} leaves every member without weight, because none "
            "beats chance. Check the targets, or use weights='uniform'."
        )
    return values.clip(min=0) / values.max()


def soft_vote_weights(votes: PredictionMatrix, members: Array, alpha: float) -> Array:
    """Return the weights of the mean probability."""
    ridge, row_share = (
        alpha / votes.n_observations,
        votes.row_weight / votes.total_weight,
    )
    read = partial(votes.true_support, members=members)
    stream = BlockStream(read, votes.n_rows, len(members), BLAS_SIZED)

    def loss(weights: Array) -> tuple[float, Array]:
        # Adding the weights' sum makes it 1 at the optimum, without a constraint.
        total = max(weights.sum(), PROBABILITY_FLOOR)
        shares = weights / total
        value = total + ridge * (shares @ shares) / 2
        gradient = 1 + ridge * (shares - shares @ shares) / total
        for rows, true in stream:
            mixed = weights @ true
            mixed += PROBABILITY_FLOOR * total
            value -= row_share[rows] @ np.log(mixed)
            pull = row_share[rows] / mixed
            gradient -= true @ pull + PROBABILITY_FLOOR * pull.sum()
        return float(value), gradient

    # A bound of exactly zero would let a step reach an all but infinite loss.
    weights = _minimize(loss, len(members), lowest=1e-9)[0]
    return np.where(weights > 1e-6, weights, 0.0)


def product_vote_weights(
    votes: PredictionMatrix, members: Array, alpha: float
) -> tuple[Array, float]:
    """Return the weights of the log-probabilities, with a free sum, and their loss."""
    ridge, row_share = (
        alpha / votes.n_observations,
        votes.row_weight / votes.total_weight,
    )

    def against_true_class(rows: slice) -> Array:
        logs, y = votes.support(rows, members), votes.y[rows]
        return logs - logs[:, y, np.arange(len(y))][:, None]

    width = len(members) * votes.n_classes
    stream = BlockStream(against_true_class, votes.n_rows, width, BLAS_SIZED)

    def loss(weights: Array) -> tuple[float, Array]:
        spread = weights - 1 / len(weights)
        value, gradient = ridge * (spread @ spread) / 2, ridge * spread
        for rows, logs in stream:
            scores = np.tensordot(weights, logs, 1)
            top = scores.max(axis=0)
            odds = np.exp(scores - top)
            total = odds.sum(axis=0)
            value += row_share[rows] @ (top + np.log(total))
            gradient += np.tensordot(logs, odds * (row_share[rows] / total), 2)
        return float(value), gradient

    return _minimize(loss, len(members), lowest=0.0)


def _minimize(
    loss: Callable[[Array], tuple[float, Array]], n_members: int, lowest: float
) -> tuple[Array, float]:
    """Start from equal weights. `loss` gives the value and the gradient."""
    result = minimize(
        loss,
        np.full(n_members, 1 / n_members),
        jac=True,
        method="L-BFGS-B",
        bounds=[(lowest, None)] * n_members,
        options={"ftol": 1e-13, "gtol": 1e-7, "maxls": 100, "maxiter": 1000},
    )
    return result.x, float(result.fun)


def max_margin_weights(
    support: Array, row_weight: Array, quantile: float | None
) -> Array:
    """Maximize the least weighted support, or the mean of its lowest `quantile`.

    `support` is what each member gives to the true class, (rows, members).
    """
    support, rows = distinct_rows(support)
    mass = np.bincount(rows, row_weight) / row_weight.sum()
    movable = np.ptp(support, axis=1) > 0
    if not movable.any():
        return np.ones(support.shape[1])
    if quantile is None:
        return _raise_least(support[movable])
    return _raise_mean_of_worst(support, mass / quantile)


def _raise_least(support: Array) -> Array:
    """Solve for the worst rows alone, and add others until none falls below them."""
    n_rows, n_members = support.shape
    batch = max(_DIRECT_ROWS, 2 * n_members)
    held, levels = np.zeros(n_rows, dtype=bool), support.mean(axis=1)
    short = np.arange(n_rows)
    while len(short):
        held[short[np.argsort(levels[short])[:batch]]] = True
        # Variables: the weights, then the least support.
        is_weight = np.append(np.ones(n_members), 0.0)
        solve = partial(
            linprog,
            is_weight - 1,
            A_ub=np.column_stack([-support[held], np.ones(held.sum())]),
            b_ub=np.zeros(held.sum()),
            A_eq=[is_weight],
            b_eq=[1.0],
            bounds=(0, 1),
        )
        if not (result := solve()).success:  # Tiny supports can mislead the presolver.
            result = solve(options={"presolve": False})
        weights = _solved(result).x[:-1]
        levels = support @ weights
        short = np.flatnonzero(levels < levels[held].min() - 1e-9)
    return weights


def _raise_mean_of_worst(support: Array, caps: Array) -> Array:
    """Solve the dual program, which has a constraint per member and not per row.

    It spreads a mass of 1 over the rows, within their caps, so that the best member
    does as badly as possible. The members' weights are its shadow prices.
    """
    n_rows, n_members = support.shape
    # Variables: each row's mass, scaled up clear of the solver's tolerance, and then
    # the best member's support.
    is_row = np.append(np.ones(n_rows), 0.0)
    result = linprog(
        1 - is_row,
        A_ub=sparse.hstack([sparse.csc_array(support.T), -np.ones((n_members, 1))]),
        b_ub=np.zeros(n_members),
        A_eq=[is_row],
        b_eq=[n_rows],
        bounds=np.column_stack([0 * is_row, np.append(caps * n_rows, np.inf)]),
        method="highs-ipm",  # The simplex method takes time quadratic in the rows.
        options={"presolve": False},
    )
    if _solved(result).fun < 1e-9 * n_rows:  # No member supports the worst rows.
        return np.ones(n_members)
    return (-result.ineqlin.marginals).clip(min=0)


def _solved(result: OptimizeResult) -> OptimizeResult:
    if not result.success:
        raise RuntimeError(f"weights='max_margin' failed: {result.message}")
    return result
