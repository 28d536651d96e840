"""The links, which turn a sum of leaves into a prediction."""

from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from .._utils.typing import Array

Link = Literal["identity", "log", "logit", "softmax"]


def through_link(link: Link, scores: Array) -> Array:
    """Turn scores of shape (rows, scores) into outputs of the same shape."""
    match link:
        case "identity":
            return scores
        case "log":
            return np.exp(scores)
        case "logit":
            return expit(scores)
        case "softmax":
            return softmax(scores, axis=1)
