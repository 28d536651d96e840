"""The voting rules, and the one rule for ties."""

from fractions import Fraction
from math import lcm

import numpy as np
from scipy.special import softmax

from .._utils.typing import Array

VOTING_RULES = ("hard", "soft", "product")

TOLERANCE = 1e-12
"""Values this close count as tied, so that rounding never decides a tie."""

PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)
"""Stands in for zero under a logarithm, as in scikit-learn's ``log_loss``."""


def log_floored(proba: Array) -> Array:
    """Return the logarithms that the product rule adds up."""
    return np.log(np.maximum(proba, PROBABILITY_FLOOR, dtype=np.float64))


def vote_shares(totals: Array, weight: Array | float, voting: str, axis: int) -> Array:
    """Turn the summed support of members of total `weight` into class shares."""
    mean = totals / weight
    return softmax(mean, axis=axis) if voting == "product" else mean


def winners(shares: Array) -> Array:
    """Return the class that wins each column. A tie goes to the first class."""
    return (shares >= shares.max(axis=0) - TOLERANCE).argmax(axis=0)


def near_best(scores: Array) -> Array:
    """Mark the scores that tie for the largest."""
    best = float(scores.max())
    if abs(best) == np.inf:
        return scores == best
    return scores >= best - TOLERANCE * max(1.0, abs(best))


def beats(value: float, other: float) -> bool:
    """Tell whether `value` is larger than `other` by more than rounding."""
    return not near_best(np.array([other, value]))[0]


def summable_weights(weights: Array) -> Array:
    """Rescale weights to whole numbers, whose sums are exact in any order.

    Otherwise 0.1 + 0.2 would outvote 0.3. Weights in no simple ratio are rounded
    in the twelfth digit.
    """
    relative = weights / weights.max()
    scale = 1
    for value in np.unique(relative):
        ratio = Fraction(value).limit_denominator(10**6)
        scale = lcm(scale, ratio.denominator)
        if abs(ratio - value) > 1e-14 * value or scale > 2**40:
            scale = 2**40
            break
    return np.maximum(np.rint(relative * scale), 1.0)
