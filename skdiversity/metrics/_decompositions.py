"""Brown and Kuncheva's (2010) splits of ensemble loss, and their bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from .._core.predictions.aggregate import compact
from .._core.utils.checks import is_count
from .._core.utils.docs import shared_docs
from .._core.utils.memory import blocks
from .._tables.read import TableLike, read_table
from ._ensemble import EnsembleStats, as_stats


class GoodBadDiversity(NamedTuple):
    """The terms of ``ensemble_error = individual_error - good + bad``.

    Examples
    --------
    >>> from skdiversity.metrics import good_bad_diversity
    >>> good_bad_diversity([0], [[0, 0, 0, 1]])
    GoodBadDiversity(ensemble_error=0.0, individual_error=0.25, good=0.25, bad=0.0)
    """

    ensemble_error: float
    individual_error: float
    good: float
    bad: float


class Decomposition(NamedTuple):
    """The terms of ``ensemble_loss = individual_loss - ambiguity``.

    Examples
    --------
    >>> from skdiversity.metrics import ambiguity_decomposition
    >>> ambiguity_decomposition([0], [[0, 1]])
    Decomposition(ensemble_loss=0.5, individual_loss=1.0, ambiguity=0.5)
    """

    ensemble_loss: float
    individual_loss: float
    ambiguity: float


def split_error(stats: EnsembleStats) -> GoodBadDiversity:
    """Split the error of an ensemble's vote."""
    right, wrong_share = stats.vote_is_right, stats.wrong_share
    terms = ~right, wrong_share, right * wrong_share, ~right * (1 - wrong_share)
    return GoodBadDiversity(*map(stats.mean, terms))


def split_squared_loss(stats: EnsembleStats) -> Decomposition:
    """Split the squared loss of the mean of the members that are usable on each row."""
    votes, members = compact(stats.votes), stats.members
    terms = np.empty((3, votes.n_rows))
    for block in blocks(votes.n_rows, len(members) * votes.width):
        residuals = votes.usable_residuals(block, members)
        shares = stats.weights[:, None, None]
        if votes.masked:
            shares = shares * votes.usable(block, members)[:, None]
            shares /= np.maximum(shares.sum(axis=0), np.finfo(float).tiny)
        of_mean = (shares * residuals).sum(axis=0)
        terms[0, block] = (of_mean**2).sum(axis=0)
        terms[1, block] = (shares * residuals**2).sum(axis=(0, 1))
        terms[2, block] = (shares * (residuals - of_mean) ** 2).sum(axis=(0, 1))
    return Decomposition(*map(stats.mean, terms))


@shared_docs
def good_bad_diversity(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
) -> GoodBadDiversity:
    """Split the vote's error into individual error, good and bad diversity.

    Good diversity is the share of members wrong where the vote is right, and bad
    diversity the share right where the vote is wrong, each averaged over all rows.
    For two classes these are Brown and Kuncheva's terms. The identity is exact for
    any number of classes, any weights and ties.

    Parameters
    ----------
    $measure
    $voting

    Returns
    -------
    GoodBadDiversity
        With ``ensemble_error``, ``individual_error``, ``good`` and ``bad``.

    Examples
    --------
    >>> from skdiversity.metrics import good_bad_diversity
    >>> terms = good_bad_diversity([0, 1], [[0, 0, 0, 1], [0, 0, 0, 1]])
    >>> terms.good, terms.bad
    (0.125, 0.125)
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask, voting)
    return split_error(stats)


@shared_docs
def net_diversity(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
) -> float:
    """Return good minus bad diversity: the error that voting saves.

    Parameters
    ----------
    $measure
    $voting

    Returns
    -------
    float
        Between -1 and 1; 0 for one member. Larger is better.

    Examples
    --------
    >>> from skdiversity.metrics import net_diversity
    >>> net_diversity([0], [[0, 0, 0, 1]])
    0.25
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask, voting)
    terms = split_error(stats)
    return terms.good - terms.bad


@shared_docs
def ambiguity_decomposition(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> Decomposition:
    """Split the squared (Brier) loss of the averaged prediction.

    Ambiguity is the members' mean squared distance from their average. Squares are
    summed over all classes, and a label counts as a probability of 1.

    Parameters
    ----------
    $predictions
    $weights
    $sample_weight
    $classes

    Returns
    -------
    Decomposition
        With ``ensemble_loss``, ``individual_loss`` and ``ambiguity``.

    Examples
    --------
    >>> from skdiversity.metrics import ambiguity_decomposition
    >>> ambiguity_decomposition([0], [[[1.0, 0.0], [0.5, 0.5]]]).ambiguity
    0.125
    """
    table = read_table(y_true, predictions, classes)
    voting = "hard" if table.holds_labels else "soft"
    stats = as_stats(y_true, table, weights, sample_weight, classes, voting=voting)
    return split_squared_loss(stats)


@shared_docs
def kl_decomposition(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> Decomposition:
    """Split the log loss of the product rule, ``voting="product"``.

    Ambiguity is the mean Kullback-Leibler divergence from the vote to each member.
    It needs probabilities; a zero counts as machine epsilon.

    Parameters
    ----------
    $predictions
    $weights
    $sample_weight
    $classes

    Returns
    -------
    Decomposition
        With ``ensemble_loss``, ``individual_loss`` and ``ambiguity``, in nats.

    Examples
    --------
    >>> from skdiversity.metrics import kl_decomposition
    >>> round(kl_decomposition([0], [[[0.8, 0.2], [0.2, 0.8]]]).ambiguity, 3)
    0.223
    """
    stats = as_stats(
        y_true, predictions, weights, sample_weight, classes, voting="product"
    )
    votes = stats.votes
    terms = np.empty((3, votes.n_rows))
    for block in blocks(votes.n_rows, votes.n_members * votes.n_classes):
        mean_log = np.tensordot(stats.pool_weights, votes.support(block), 1)
        log_vote = mean_log - logsumexp(mean_log, axis=0)
        truth = votes.y[block], np.arange(mean_log.shape[1])
        terms[0, block] = -log_vote[truth]
        terms[1, block] = -mean_log[truth]
        terms[2, block] = (np.exp(log_vote) * (log_vote - mean_log)).sum(axis=0)
    return Decomposition(*map(stats.mean, terms))


def majority_vote_bounds(
    individual_error: float, n_members: int
) -> tuple[float, float]:
    """Return the least and the greatest error of a two-class majority vote.

    With mean error e and T members, they are ``max(0, e - (1 - e)(T - 1)/(T + 1))``
    and ``min(1, 2 T e / (T + 1))``. Brown and Kuncheva's slides print the accuracy
    in the upper bound, where the error belongs.

    Parameters
    ----------
    individual_error : float
        The members' mean error rate.
    n_members : int
        An odd number, so that the vote cannot tie.

    Returns
    -------
    lower, upper : float
        The patterns of success and failure in :mod:`skdiversity.datasets` attain them.

    Examples
    --------
    >>> from skdiversity.metrics import majority_vote_bounds
    >>> majority_vote_bounds(0.5, 3)
    (0.25, 0.75)
    """
    if not is_count(n_members) or n_members < 1 or n_members % 2 == 0:
        raise ValueError(f"n_members must be positive and odd, but is {n_members!r}.")
    if not 0 <= individual_error <= 1:
        raise ValueError(
            f"individual_error must be between 0 and 1, but is {individual_error!r}."
        )
    spare = (n_members - 1) / (n_members + 1)
    return (
        max(0.0, individual_error - (1 - individual_error) * spare),
        min(1.0, individual_error * (1 + spare)),
    )
