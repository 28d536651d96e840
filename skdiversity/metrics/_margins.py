"""How decisively the vote is right or wrong."""

from numpy.typing import ArrayLike

from .._core.utils.checks import check_share
from .._core.utils.docs import shared_docs
from .._core.utils.typing import Array
from .._tables.read import TableLike
from ._ensemble import as_stats
from ._formulas import mean_of_worst


@shared_docs
def margins(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
    kind: str = "sum",
) -> Array:
    """Return the margin of the vote on each row.

    Row weights are checked but change no row's margin.

    Parameters
    ----------
    $measure
    $voting
    $kind

    Returns
    -------
    ndarray of shape (n_samples,)
        Between -1 and 1. NaN where the mask hides every member.

    Examples
    --------
    >>> from skdiversity.metrics import margins
    >>> margins(["a"], [["a", "a", "b", "c"]])
    array([0.])
    >>> margins(["a"], [["a", "a", "b", "c"]], kind="max")
    array([0.25])
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask, voting)
    return stats.margins(kind)


@shared_docs
def min_margin(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
    kind: str = "sum",
) -> float:
    """Return the least margin on any row that has weight. Larger is better.

    Parameters
    ----------
    $measure
    $voting
    $kind

    Returns
    -------
    float
        Between -1 and 1.

    Examples
    --------
    >>> from skdiversity.metrics import min_margin
    >>> min_margin([0, 1], [[0, 0, 0, 0], [1, 1, 1, 0]])
    0.5
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask, voting)
    return float(stats.margins(kind)[stats.row_weight > 0].min())


@shared_docs
def soft_margin(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
    kind: str = "sum",
    quantile: float = 0.25,
) -> float:
    """Return the mean of the worst share of margins. Larger is better.

    Parameters
    ----------
    $measure
    $voting
    $kind
    quantile : float, default=0.25
        The share of the row weight to average. A row on the edge counts in part.

    Returns
    -------
    float
        Between the least margin and the mean margin.

    Examples
    --------
    >>> from skdiversity.metrics import soft_margin
    >>> soft_margin([0, 0, 0, 0], [[0, 0], [0, 0], [0, 1], [1, 1]], quantile=0.5)
    -0.5
    """
    share = check_share("quantile", quantile)
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask, voting)
    counted = stats.row_weight > 0
    values = stats.margins(kind)[counted]
    return float(mean_of_worst(values, stats.row_weight[counted], share))
