"""The diversity measures of Tang et al. (2006) and Kuncheva and Whitaker (2003)."""

from numpy.typing import ArrayLike

from .._core.utils.docs import shared_docs
from .._core.utils.typing import Array
from .._tables.read import TableLike
from ._ensemble import as_stats


@shared_docs
def disagreement(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return how often exactly one member of a pair is right.

    The mean over pairs (Tang, eq. 6); a pair weighs the product of its members'
    weights. Larger is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 1; 0 for one member.

    Examples
    --------
    >>> from skdiversity.metrics import disagreement
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(disagreement([0, 1, 1, 1], votes), 3)
    0.5
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("disagreement")


@shared_docs
def double_fault(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return how often both members of a pair are wrong.

    The mean over pairs (Tang, eq. 8); a pair weighs the product of its members'
    weights. Smaller is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 1; for one member, its error rate.

    Examples
    --------
    >>> from skdiversity.metrics import double_fault
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(double_fault([0, 1, 1, 1], votes), 3)
    0.083
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("double_fault")


@shared_docs
def kohavi_wolpert(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return the Kohavi-Wolpert variance.

    The mean over rows of ``l (L - l) / L**2`` (Tang, eq. 10), where l of L members
    are wrong. Larger is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 0.25; 0 for one member.

    Examples
    --------
    >>> from skdiversity.metrics import kohavi_wolpert
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(kohavi_wolpert([0, 1, 1, 1], votes), 3)
    0.167
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("kohavi_wolpert")


@shared_docs
def interrater_agreement(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return the members' agreement on being right, corrected for chance.

    ``1 - mean(l (L - l)) / (L (L - 1) P (1 - P))`` (Tang, eq. 11), where l of L
    members are wrong and P is their mean accuracy. Smaller is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        At most 1; 1 for one member, and when all are always right or always wrong.

    Examples
    --------
    >>> from skdiversity.metrics import interrater_agreement
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(interrater_agreement([0, 1, 1, 1], votes), 3)
    -0.125
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("interrater_agreement")


@shared_docs
def generalized_diversity(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return the chance that a member is right, given that another is wrong.

    ``1 - mean(l (l - 1)) / ((L - 1) mean(l))`` (Tang, eq. 12), where l of L members
    are wrong. Larger is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 1 for equal weights; 0 for one member, and without errors.

    Examples
    --------
    >>> from skdiversity.metrics import generalized_diversity
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(generalized_diversity([0, 1, 1, 1], votes), 3)
    0.75
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("generalized_diversity")


@shared_docs
def difficulty(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return the variance over rows of the share of members that are right.

    The population variance (Tang, eq. 13). Smaller is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 0.25.

    Examples
    --------
    >>> from skdiversity.metrics import difficulty
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(difficulty([0, 1, 1, 1], votes), 3)
    0.056
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("difficulty")


@shared_docs
def entropy(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return how evenly the members split into right and wrong.

    The mean over rows of ``min(l, L - l) / floor(L / 2)`` (Kuncheva and Whitaker,
    2003), where l of L members are wrong. Larger is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 1 for equal weights; 0 for one member.

    Examples
    --------
    >>> from skdiversity.metrics import entropy
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(entropy([0, 1, 1, 1], votes), 3)
    0.75
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("entropy")


@shared_docs
def coincident_failure(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return how rarely failures coincide, on the rows where any member fails.

    The mean over those rows of ``(L - l) / (L - 1)`` (Partridge and Krzanowski,
    1997), where l of L members are wrong. Larger is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between 0 and 1 for equal weights; 0 for one member, and without errors.

    Examples
    --------
    >>> from skdiversity.metrics import coincident_failure
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(coincident_failure([0, 1, 1, 1], votes), 3)
    0.833
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("coincident_failure")


@shared_docs
def q_statistic(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return Yule's Q between the members' errors, averaged over pairs.

    ``(ad - bc) / (ad + bc)`` (Kuncheva and Whitaker, 2003), where both are right on
    a rows, both wrong on d, and one alone on b and c. Smaller is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between -1 and 1; 1 for one member. A pair with a member that is always
        right or always wrong scores 0, or 1 if the other is just the same.

    Examples
    --------
    >>> from skdiversity.metrics import q_statistic
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(q_statistic([0, 1, 1, 1], votes), 3)
    -0.333
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("q_statistic")


@shared_docs
def correlation(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> float:
    """Return the correlation between the members' errors, averaged over pairs.

    Pearson's coefficient of the error indicators (Kuncheva and Whitaker, 2003).
    Smaller is more diverse.

    Parameters
    ----------
    $measure

    Returns
    -------
    float
        Between -1 and 1; 1 for one member. A pair with a member that is always
        right or always wrong scores 0, or 1 if the other is just the same.

    Examples
    --------
    >>> from skdiversity.metrics import correlation
    >>> votes = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]]
    >>> round(correlation([0, 1, 1, 1], votes), 3)
    -0.111
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask)
    return stats.measure("correlation")


@shared_docs
def pairwise_diversity(
    y_true: ArrayLike,
    predictions: TableLike,
    measure: str = "disagreement",
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Array:
    """Return a measure for every pair of up to 10,000 members.

    Parameters
    ----------
    $predictions
    measure : str, default="disagreement"
        "disagreement", "double_fault", "q_statistic" or "correlation", which look at
        right and wrong alone; or "kappa", Cohen's kappa between the two members'
        labels, which is 1 if both always give the same label.
    $sample_weight
    $classes
    $mask

    Returns
    -------
    ndarray of shape (n_members, n_members)
        Symmetric. NaN for a pair that the mask leaves no common row.

    Examples
    --------
    >>> from skdiversity.metrics import pairwise_diversity
    >>> pairwise_diversity([0, 1, 1, 1], [[0, 0], [1, 0], [0, 1], [1, 1]])
    array([[0. , 0.5],
           [0.5, 0. ]])
    """
    stats = as_stats(y_true, predictions, None, sample_weight, classes, mask)
    return stats.pairwise(measure)
