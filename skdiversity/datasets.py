"""Data that needs no download: suites for comparisons, and simulated votes.

A suite is ready for :func:`~skdiversity.compare_criteria`. The generators of votes
return ``(y_true, predictions)``, ready for :mod:`skdiversity.metrics`.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.utils import check_random_state

from ._core.utils.checks import check_option, is_count
from ._core.utils.typing import Array, RandomState
from .metrics import majority_vote_bounds

__all__ = [
    "load_classification_suite",
    "load_regression_suite",
    "make_oracle_votes",
    "make_pattern_of_failure",
    "make_pattern_of_success",
    "make_ringnorm",
    "make_toy_votes",
    "make_twonorm",
    "make_waveform",
]

Seed = RandomState | np.random.Generator
_OFFSET = 2 / np.sqrt(20)


def make_twonorm(
    n_samples: int = 1000, *, random_state: Seed = None
) -> tuple[Array, Array]:
    """Draw two overlapping Gaussians, which a linear model separates best.

    Both have unit variance. Their means are plus and minus ``2 / sqrt(20)`` on every
    axis, so no classifier can expect less than 2.3% error.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, 20)
        The rows.
    y : ndarray of shape (n_samples,)
        The classes, 0 or 1.

    Examples
    --------
    >>> from skdiversity.datasets import make_twonorm
    >>> X, y = make_twonorm(10_000, random_state=0)
    >>> round(float(((X.sum(axis=1) > 0) != y).mean()), 2)
    0.02
    """
    rng, y = _draw_classes(n_samples, 2, random_state)
    return rng.normal(size=(n_samples, 20)) + (2 * y[:, None] - 1) * _OFFSET, y


def make_ringnorm(
    n_samples: int = 1000, *, random_state: Seed = None
) -> tuple[Array, Array]:
    """Draw a wide Gaussian around a narrow one, which a sphere separates best.

    Class 1 has mean 0 and variance 4. Class 0 has unit variance, and the mean
    ``2 / sqrt(20)`` on every axis.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, 20)
        The rows.
    y : ndarray of shape (n_samples,)
        The classes, 0 or 1.

    Examples
    --------
    >>> from skdiversity.datasets import make_ringnorm
    >>> X, y = make_ringnorm(random_state=0)
    >>> round(X[y == 0].var()), round(X[y == 1].var())
    (1, 4)
    """
    rng, y = _draw_classes(n_samples, 2, random_state)
    noise = rng.normal(size=(n_samples, 20))
    return np.where(y[:, None] == 1, 2 * noise, noise + _OFFSET), y


def make_waveform(
    n_samples: int = 1000, *, random_state: Seed = None
) -> tuple[Array, Array]:
    """Draw noisy mixtures of two out of three triangular waves.

    The class tells which two were mixed. The noise is Gaussian, with unit variance.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, 21)
        The rows.
    y : ndarray of shape (n_samples,)
        The classes, 0, 1 or 2.

    Examples
    --------
    >>> from skdiversity.datasets import make_waveform
    >>> X, y = make_waveform(300, random_state=0)
    >>> X.shape, set(y.tolist())
    ((300, 21), {0, 1, 2})
    """
    rng, y = _draw_classes(n_samples, 3, random_state)
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.c_[[7, 15, 11]]), 0)
    first, second = waves[np.array([[0, 1], [0, 2], [1, 2]])[y].T]
    share = rng.random((n_samples, 1))
    return share * first + (1 - share) * second + rng.normal(size=(n_samples, 21)), y


def _draw_classes(
    n_samples: int, n_classes: int, random_state: Seed
) -> tuple[np.random.RandomState | np.random.Generator, Array]:
    """Return the source of random numbers, and equally likely classes drawn from it."""
    if not is_count(n_samples) or n_samples < 1:
        raise ValueError(f"n_samples must be a positive integer, but is {n_samples!r}.")
    rng = random_state
    if not isinstance(rng, np.random.Generator):
        rng = check_random_state(rng)
    return rng, rng.choice(n_classes, n_samples)


Suite = dict[str, tuple[Array, Array]]
Sources = dict[str, Callable[..., tuple[Array, Array]]]


def load_classification_suite(
    names: Sequence[str] | None = None,
    *,
    n_samples: int = 1000,
    random_state: RandomState = 0,
) -> Suite:
    """Return seven small classification data sets, without any download.

    Four come with scikit-learn: "breast_cancer", "digits", "iris" and "wine". Three are
    generated: "ringnorm", "twonorm" and "waveform".

    Parameters
    ----------
    names : sequence of str, default=None
        The data sets to return, in this order. By default, all.
    n_samples : int, default=1000
        The number of rows of each generated data set.
    random_state : int, RandomState or None, default=0
        Seeds the generated data sets.

    Returns
    -------
    dict
        ``{name: (X, y)}``, ready for :func:`~skdiversity.compare_criteria`.

    Examples
    --------
    >>> from skdiversity.datasets import load_classification_suite
    >>> list(load_classification_suite())
    ['breast_cancer', 'digits', 'iris', 'wine', 'ringnorm', 'twonorm', 'waveform']
    """
    bundled = {
        "breast_cancer": datasets.load_breast_cancer,
        "digits": datasets.load_digits,
        "iris": datasets.load_iris,
        "wine": datasets.load_wine,
    }
    generated: Sources = {
        "ringnorm": make_ringnorm,
        "twonorm": make_twonorm,
        "waveform": make_waveform,
    }
    return _load(bundled, generated, names, n_samples, random_state)


def load_regression_suite(
    names: Sequence[str] | None = None,
    *,
    n_samples: int = 1000,
    random_state: RandomState = 0,
) -> Suite:
    """Return four small regression data sets, without any download.

    "diabetes" comes with scikit-learn. "friedman1", "friedman2" and "friedman3" are
    drawn by its generators, with noise of standard deviation 1, 125 and 0.1.

    Parameters
    ----------
    names : sequence of str, default=None
        The data sets to return, in this order. By default, all.
    n_samples : int, default=1000
        The number of rows of each generated data set.
    random_state : int, RandomState or None, default=0
        Seeds the generated data sets.

    Returns
    -------
    dict
        ``{name: (X, y)}``, ready for :func:`~skdiversity.compare_criteria`.

    Examples
    --------
    >>> from skdiversity.datasets import load_regression_suite
    >>> X, y = load_regression_suite(n_samples=200)["friedman1"]
    >>> X.shape
    (200, 10)
    """
    bundled = {"diabetes": datasets.load_diabetes}
    generated: Sources = {
        "friedman1": partial(datasets.make_friedman1, noise=1.0),
        "friedman2": partial(datasets.make_friedman2, noise=125.0),
        "friedman3": partial(datasets.make_friedman3, noise=0.1),
    }
    return _load(bundled, generated, names, n_samples, random_state)


def _load(
    bundled: Sources,
    generated: Sources,
    names: Sequence[str] | None,
    n_samples: int,
    random_state: RandomState,
) -> Suite:
    known = [*bundled, *generated]
    # One seed each, so that the data sets are independent observations, and that a data
    # set is the same whichever others are asked for.
    seeds = check_random_state(random_state).randint(2**31 - 1, size=len(known))
    names = [names] if isinstance(names, str) else names
    suite = {}
    for name in known if names is None else names:
        check_option("data set", name, known)
        if name in bundled:
            suite[name] = bundled[name](return_X_y=True)
        else:
            seed = seeds[known.index(name)]
            suite[name] = generated[name](n_samples, random_state=seed)
    return suite


def make_toy_votes() -> tuple[Array, Array]:
    """Return five members' votes on eight rows: small enough to check by hand.

    Returns
    -------
    y_true : ndarray of shape (8,)
        The labels, 0 or 1.
    predictions : ndarray of shape (8, 5)
        Member 0 is the most accurate, member 1 nearly copies it, and member 4 is a
        coin toss.

    Examples
    --------
    >>> from skdiversity.datasets import make_toy_votes
    >>> y, votes = make_toy_votes()
    >>> (votes != y[:, None]).sum(axis=0)
    array([1, 2, 2, 3, 4])
    """
    y = np.array([0, 0, 0, 0, 0, 1, 1, 1])
    votes = np.repeat(y[:, None], 5, axis=1)
    for member, wrong in enumerate([[0], [0, 1], [2, 5], [1, 3, 6], [2, 4, 6, 7]]):
        votes[wrong, member] = 1 - y[wrong]
    return y, votes


def make_oracle_votes(
    n_samples: int = 100,
    n_members: int = 15,
    *,
    accuracy: float = 0.7,
    spread: float = 0.0,
    random_state: RandomState = None,
) -> tuple[Array, Array]:
    """Draw one of Tang's pseudo oracle matrices (section 3.2).

    Parameters
    ----------
    n_samples : int, default=100
        The number of rows.
    n_members : int, default=15
        The number of members.
    accuracy : float, default=0.7
        The members' mean accuracy, met to the nearest entry.
    spread : float, default=0.0
        How much the rows differ in difficulty: the correlation between two members'
        errors, from 0 up to but not including 1. At 0, errors fall anywhere alike.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    y_true : ndarray of shape (n_samples,)
        All ones.
    predictions : ndarray of shape (n_samples, n_members)
        1 where a member is right and -1 where it is wrong.

    Examples
    --------
    >>> from skdiversity.datasets import make_oracle_votes
    >>> y, oracle = make_oracle_votes(accuracy=0.8, random_state=0)
    >>> float((oracle == 1).mean())
    0.8
    """
    n_wrong = _count_errors(n_samples, n_members, 1 - accuracy)
    if not 0 <= spread < 1:
        raise ValueError(f"spread must be at least 0 and below 1, but is {spread!r}.")
    rng = check_random_state(random_state)
    luck = rng.logistic(size=(n_samples, n_members))
    if spread and 0 < accuracy < 1:
        strength = 1 / spread - 1
        hard = rng.beta((1 - accuracy) * strength, accuracy * strength, (n_samples, 1))
        hard = hard.clip(1e-12, 1 - 1e-12)
        luck -= np.log(hard / (1 - hard))
    oracle = np.ones(luck.size, np.int8)
    if n_wrong:
        oracle[np.argpartition(luck.ravel(), n_wrong - 1)[:n_wrong]] = -1
    return np.ones(n_samples, np.int8), oracle.reshape(luck.shape)


def make_pattern_of_success(
    n_samples: int, n_members: int, *, individual_error: float
) -> tuple[Array, Array]:
    """Place errors so that the majority vote errs as little as it can.

    The vote is right by one vote, or else everyone is wrong (Brown and Kuncheva, 2010).
    This attains the lower of :func:`~skdiversity.metrics.majority_vote_bounds`, rounded
    up to a whole row.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_members : int
        An odd number of members.
    individual_error : float
        Every member's error rate, met to the nearest row.

    Returns
    -------
    y_true : ndarray of shape (n_samples,)
        All ones.
    predictions : ndarray of shape (n_samples, n_members)
        1 where a member is right and -1 where it is wrong.

    Examples
    --------
    >>> from skdiversity.datasets import make_pattern_of_success
    >>> from skdiversity.metrics import good_bad_diversity
    >>> y, votes = make_pattern_of_success(12, 3, individual_error=0.5)
    >>> good_bad_diversity(y, votes).ensemble_error
    0.25
    """
    majority_vote_bounds(individual_error, n_members)  # Checks both.
    n_wrong = _count_errors(n_samples, n_members, individual_error)
    return _deal_errors(_fill(n_wrong, n_samples, n_members // 2, n_members), n_members)


def make_pattern_of_failure(
    n_samples: int, n_members: int, *, individual_error: float
) -> tuple[Array, Array]:
    """Place errors so that the majority vote errs as much as it can.

    The vote is wrong by one vote, or else everyone is right (Brown and Kuncheva, 2010).
    This attains the upper of :func:`~skdiversity.metrics.majority_vote_bounds`, rounded
    down to a whole row.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_members : int
        An odd number of members.
    individual_error : float
        Every member's error rate, met to the nearest row.

    Returns
    -------
    y_true : ndarray of shape (n_samples,)
        All ones.
    predictions : ndarray of shape (n_samples, n_members)
        1 where a member is right and -1 where it is wrong.

    Examples
    --------
    >>> from skdiversity.datasets import make_pattern_of_failure
    >>> from skdiversity.metrics import good_bad_diversity
    >>> y, votes = make_pattern_of_failure(12, 3, individual_error=0.5)
    >>> good_bad_diversity(y, votes).ensemble_error
    0.75
    """
    # The mirror image of success: swap right and wrong.
    majority_vote_bounds(individual_error, n_members)
    y, votes = make_pattern_of_success(
        n_samples, n_members, individual_error=1 - individual_error
    )
    return y, -votes


def _count_errors(n_samples: int, n_members: int, error: float) -> int:
    if not all(is_count(count) and count > 0 for count in (n_samples, n_members)):
        raise ValueError("n_samples and n_members must be positive integers.")
    if not 0 <= error <= 1:
        raise ValueError("An accuracy or an error rate must be between 0 and 1.")
    return round(error * n_samples * n_members)


def _fill(n_wrong: int, n_samples: int, harmless: int, n_members: int) -> Array:
    """Give each row its harmless errors first, then ruin as few rows as possible."""
    rows = np.arange(n_samples)
    first = np.clip(n_wrong - rows * harmless, 0, harmless)
    room = n_members - harmless
    return first + np.clip(n_wrong - first.sum() - rows * room, 0, room)


def _deal_errors(per_row: Array, n_members: int) -> tuple[Array, Array]:
    """Hand each row's errors to the members in turn, so that all err equally often."""
    oracle = np.ones((len(per_row), n_members), np.int8)
    rows = np.repeat(np.arange(len(per_row)), per_row)
    oracle[rows, np.arange(len(rows)) % n_members] = -1
    return np.ones(len(per_row), np.int8), oracle
