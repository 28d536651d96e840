"""Diagnostics of members that predict numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._core.predictions.gram import check_pairwise_size
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import MEAN
from .._core.utils.docs import shared_docs
from .._core.utils.memory import blocks
from .._core.utils.typing import Array, Values
from .._tables.read import TableLike
from ._decompositions import split_squared_loss
from ._ensemble import EnsembleStats, as_stats
from ._report import Report, named_positions

_CONSTANT = 1e-12  # A variance this far below the mean square is only rounding.


class RegressionReport(Report):
    """Diagnostics of a blend of regressors, read by key or by attribute.

    Errors are mean squared errors, and ``ensemble_error = mean_error - ambiguity``.
    Ambiguity is the members' mean squared distance from their blend. The other keys are
    ``n_members``, the members' ``best_error`` and ``worst_error``, and
    ``residual_correlation``, which is averaged over pairs.

    Parameters
    ----------
    values : mapping of str to float
        The diagnostics.
    member_errors : mapping of str to float
        Each member's error, by its name.

    Examples
    --------
    >>> from skdiversity.metrics import regression_report
    >>> report = regression_report([0.0], [[1.0, -3.0]], names=["high", "low"])
    >>> report.ensemble_error, report.mean_error, report.ambiguity
    (1.0, 5.0, 4.0)
    >>> report.member_errors
    {'high': 1.0, 'low': 9.0}
    """

    per_member, number_format = "member_errors", "10.4g"

    def __init__(
        self, values: Mapping[str, float], member_errors: Mapping[str, float]
    ) -> None:
        super().__init__(values)
        self.member_errors = dict(member_errors)


def mean_residuals(votes: PredictionMatrix) -> Array:
    """Return each member's mean residual, as a search sees it."""
    parts = blocks(votes.n_rows, votes.n_members)
    sums = [(votes.support(p)[:, 0] - votes.y[p]) @ votes.row_weight[p] for p in parts]
    return np.sum(sums, axis=0) / votes.total_weight


def correlation_of(
    products: Array, first: tuple[Values, Values], second: tuple[Values, Values]
) -> Array:
    """Return Pearson's coefficient from mean products, and means and mean squares.

    A constant residual scores 1 with another constant one, and otherwise 0.
    """
    spreads = []
    for mean, square in (first, second):
        variance = square - mean**2
        spreads.append(np.sqrt(np.where(variance > _CONSTANT * square, variance, 0.0)))
    scale = spreads[0] * spreads[1]
    value = (products - first[0] * second[0]) / np.where(scale > 0, scale, 1.0)
    return np.where(scale > 0, value.clip(-1, 1), spreads[0] == spreads[1])


def correlations_among(votes: PredictionMatrix, members: Array) -> Array:
    """Correlate the residuals of each pair, on the rows where both are usable."""
    check_pairwise_size(len(members), "The correlation between residuals")
    products, sums, squares, shared = np.zeros((4, len(members), len(members)))
    for block in blocks(votes.n_rows, min(len(members), 1024)):
        residuals = votes.usable_residuals(block, members)[:, 0]
        weight = votes.row_weight[block]
        seen = weight * votes.usable(block, members) if votes.masked else weight[None]
        products += (residuals * weight) @ residuals.T
        sums += residuals @ seen.T
        squares += residuals**2 @ seen.T
        shared += 1.0 * (seen > 0) @ seen.T
    shared[shared == 0] = np.nan
    mean, square = sums / shared, squares / shared
    found = correlation_of(products / shared, (mean, square), (mean.T, square.T))
    return np.where(np.isnan(shared), np.nan, found)


def report_on_blend(stats: EnsembleStats, names: Mapping[int, str]) -> RegressionReport:
    """Report on a blend; `names` gives the members' names and their order."""
    terms, errors = split_squared_loss(stats), stats.votes.member_losses
    values = {
        "n_members": stats.size,
        "ensemble_error": terms.ensemble_loss,
        "mean_error": terms.individual_loss,
        "ambiguity": terms.ambiguity,
        "best_error": float(errors[stats.members].min()),
        "worst_error": float(errors[stats.members].max()),
        "residual_correlation": 1.0 if stats.size == 1 else _mean_correlation(stats),
    }
    by_name = {name: float(errors[at]) for at, name in names.items()}
    return RegressionReport(values, by_name)


def _mean_correlation(stats: EnsembleStats) -> float:
    """Average over the pairs that share a row."""
    correlations = correlations_among(stats.votes, stats.members)
    pairs = ~np.isnan(correlations) & ~np.eye(stats.size, dtype=bool)
    if not pairs.any():
        return np.nan
    weights = np.outer(stats.weights, stats.weights)[pairs]
    return float(np.average(correlations[pairs], weights=weights))


@shared_docs
def regression_report(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> RegressionReport:
    """Split the squared error of a blend into the members' error and their ambiguity.

    Parameters
    ----------
    $numbers
    $weights
    $sample_weight
    $mask
    names : sequence of str, default=None
        The members' names. By default, their positions.

    Returns
    -------
    RegressionReport
        A mapping that prints as a table.

    Examples
    --------
    >>> from skdiversity.metrics import regression_report
    >>> regression_report([1.0, 2.0], [[1.5, 0.5], [2.0, 3.0]])
    RegressionReport of 2 members
      ensemble_error            0.125
      mean_error                0.375
      ambiguity                  0.25
    ...
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, None, mask, MEAN.name)
    return report_on_blend(stats, named_positions(stats.votes, names))


@shared_docs
def residual_correlations(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Array:
    """Return Pearson's correlation between the residuals of every two members.

    Parameters
    ----------
    $numbers
    $sample_weight
    $mask

    Returns
    -------
    ndarray of shape (n_members, n_members)
        Between -1 and 1. NaN for a pair that the mask leaves no common row.

    Examples
    --------
    >>> from skdiversity.metrics import residual_correlations
    >>> residual_correlations([0, 0, 0], [[1, -2], [0, 0], [-1, 2]]).round(6)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    stats = as_stats(y_true, predictions, None, sample_weight, None, mask, MEAN.name)
    return correlations_among(stats.votes, stats.members)
