"""Diversity, margins and loss decompositions of a matrix of predictions.

Predictions have samples first: labels of shape (n_samples, n_members) or
probabilities of shape (n_samples, n_members, n_classes). Every metric keeps its
natural sign. "Tang" is Tang, Suganthan and Yao, "An analysis of diversity measures",
Machine Learning, 2006.
"""

from ._decompositions import (
    Decomposition,
    GoodBadDiversity,
    ambiguity_decomposition,
    good_bad_diversity,
    kl_decomposition,
    majority_vote_bounds,
    net_diversity,
)
from ._margins import margins, min_margin, soft_margin
from ._measures import (
    coincident_failure,
    correlation,
    difficulty,
    disagreement,
    double_fault,
    entropy,
    generalized_diversity,
    interrater_agreement,
    kohavi_wolpert,
    pairwise_diversity,
    q_statistic,
)
from ._regression import RegressionReport, regression_report, residual_correlations
from ._report import DiversityReport, diversity_report

__all__ = [
    "Decomposition",
    "DiversityReport",
    "GoodBadDiversity",
    "RegressionReport",
    "ambiguity_decomposition",
    "coincident_failure",
    "correlation",
    "difficulty",
    "disagreement",
    "diversity_report",
    "double_fault",
    "entropy",
    "generalized_diversity",
    "good_bad_diversity",
    "interrater_agreement",
    "kl_decomposition",
    "kohavi_wolpert",
    "majority_vote_bounds",
    "margins",
    "min_margin",
    "net_diversity",
    "pairwise_diversity",
    "q_statistic",
    "regression_report",
    "residual_correlations",
    "soft_margin",
]
