"""Any scikit-learn scorer as a criterion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import winners
from .._predictions.tally import staged_tallies
from .._utils.typing import Array
from ._base import SLOW_AUTO_LIMIT, Criterion
from ._objective import Objective, VoteObjective


class Scorer(Criterion):
    """Maximize a scikit-learn scorer on the vote.

    Passing a scorer or its name as ``criterion`` does this. A scorer that needs scores,
    such as "roc_auc", gets the vote's class shares. "auto" sizes by the scorer too. It
    is called once per candidate and step, so "auto" tries at most 50 members.

    Parameters
    ----------
    scoring : str or callable
        A scorer's name, or ``scorer(estimator, X, y)``. Its `X` holds the vote's class
        shares, not features.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="f1", n_estimators=3).indices
    array([0, 1, 2])
    """

    on_votes = False

    def __init__(self, scoring: Any) -> None:
        self.scoring = scoring

    def _check(self) -> None:
        get_scorer(self.scoring)

    def _auto_limit(self) -> int:
        return SLOW_AUTO_LIMIT

    def _bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        scorer = get_scorer(self.scoring)

        def evaluate(shares: Array) -> Array:
            scores = np.array([score_vote(scorer, votes, vote) for vote in shares])
            if np.isnan(scores).any():
                raise ValueError(
                    f"The scorer {self.scoring!r} returned NaN. Check that it is "
                    "defined for these rows; most scorers need every class to occur."
                )
            return scores

        return VoteObjective(votes, weights, evaluate)

    def _losses(
        self, votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
    ) -> Array:
        scorer, n_present = get_scorer(self.scoring), len(np.unique(votes.y))
        scores = np.full(len(subsets), np.nan)
        for stage, (shares, voted) in enumerate(
            staged_tallies(votes, subsets, weights)
        ):
            if len(np.unique(votes.y[voted])) == n_present:
                rows = np.flatnonzero(voted)
                scores[stage] = score_vote(scorer, votes.take(rows), shares[:, rows])
        # A score is short of 1 by its loss, unless it is a negated loss itself.
        perfect = score_vote(scorer, votes, np.eye(votes.n_classes)[:, votes.y])
        return (perfect if np.isfinite(perfect) else 0.0) - scores


class _Vote(ClassifierMixin, BaseEstimator):
    """Presents class shares, passed as X, to a scorer as a classifier's output."""

    def __init__(self, classes: Array) -> None:
        self.classes = classes

    @property
    def classes_(self) -> Array:
        return np.sort(self.classes)  # Scorers assume sorted classes.

    def predict(self, shares: Array) -> Array:
        return self.classes[winners(shares.T)]

    def predict_proba(self, shares: Array) -> Array:
        # Rounding must not split tied rows, which would change a ranking score.
        return shares[:, np.argsort(self.classes)].round(12).clip(0, 1)


def score_vote(scorer: Any, votes: PredictionMatrix, shares: Array) -> float:
    """Apply a scorer to class shares of shape (classes, rows)."""
    weight = votes.sample_weight
    options = {} if weight is None else {"sample_weight": weight}
    with config_context(skip_parameter_validation=True, enable_metadata_routing=False):
        vote, y = _Vote(votes.classes), votes.classes[votes.y]
        return float(scorer(vote, shares.T, y, **options))
