"""Apply a scikit-learn scorer to a vote that is already computed."""

from collections.abc import Callable

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from .._predictions.rules import winners
from .._predictions.tasks import task_of
from .._utils.typing import Array


class _StoredClassifier(ClassifierMixin, BaseEstimator):
    """Presents class shares, passed as X, to a scorer as a classifier's output."""

    def __init__(self, classes: Array) -> None:
        self.classes = classes

    @property
    def classes_(self) -> Array:
        return np.sort(self.classes)  # Scorers assume sorted classes.

    def predict(self, shares: Array) -> Array:
        return self.classes[winners(shares.T)]

    def predict_proba(self, shares: Array) -> Array:
        return shares[:, np.argsort(self.classes)].clip(0, 1)


class _StoredRegressor(RegressorMixin, BaseEstimator):
    """Presents one column of predictions, passed as X, as a regressor's output."""

    def predict(self, outputs: Array) -> Array:
        return outputs[:, 0]


def score_outputs(
    scorer: Callable[..., float],
    y: Array,
    classes: Array,
    outputs: Array,
    sample_weight: Array | None = None,
) -> float:
    """Score a vote of shape (width, rows) against encoded targets."""
    options = {} if sample_weight is None else {"sample_weight": sample_weight}
    with config_context(skip_parameter_validation=True, enable_metadata_routing=False):
        model = _StoredClassifier(classes) if len(classes) else _StoredRegressor()
        targets = task_of(classes).decode(y, classes)
        return float(scorer(model, outputs.T, targets, **options))
