"""The two public estimators."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.predictions.rules import RANGES, Link
from .._core.predictions.tasks import CLASSIFICATION, REGRESSION
from .._core.utils.checks import check_option
from .._core.utils.docs import shared_docs
from .._core.utils.typing import Array, Data, Model, RandomState
from .._trees.small_model import SmallModel
from .._validation.tolerance import ToleranceLike
from .base import BaseShrunk
from .monotone import MonotonicCst
from .sizes import SizeLimits
from .teacher import Teacher, is_within


@shared_docs
class ShrunkClassifier(ClassifierMixin, BaseShrunk):
    """A small sum of trees that stands in for any classifier.

    The parent answers your rows, and made-up rows like them. New trees are grown side
    by side on those answers, and their leaves and splits are fitted together. A
    forest's own splits serve as the start. The parent's class weights, calibration,
    decision threshold and monotonic constraints carry over.

    Parameters
    ----------
    estimator : classifier, default=None
        The parent: any model, fitted or not, that takes X as it is. It is never
        changed. None trains a random forest.
    $shrunk_budgets
    monotonic_cst : "auto", None, array-like or dict, default="auto"
        The columns in which the second class's probability may only rise (1) or only
        fall (-1), and 0 for the others. A dict names columns. "auto" keeps each
        direction that the parent is found to keep, and None leaves all columns free.
        More than two classes allow no constraint.
    $shrunk_options

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The parent's labels, sorted.
    threshold_ : float or None
        The probability from which the second of two classes is predicted, if the
        parent has such a threshold. Otherwise the likeliest class is predicted.
    $shrunk_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> from skdiversity import ShrunkClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> parent = HistGradientBoostingClassifier().fit(X[::2], y[::2])
    >>> small = ShrunkClassifier(parent, max_nodes=40, random_state=0)
    >>> small = small.fit(X[::2], y[::2])
    >>> small.n_nodes_ <= 40, small.score(X[1::2], y[1::2]) > 0.9
    (True, True)
    """

    _task = CLASSIFICATION

    def __init__(
        self,
        estimator: Model = None,
        *,
        max_nodes: float | ToleranceLike | None = None,
        max_bytes: Mapping[str, int] | None = None,
        monotonic_cst: MonotonicCst = "auto",
        prefit: bool | str = "auto",
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_nodes = max_nodes
        self.max_bytes = max_bytes
        self.monotonic_cst = monotonic_cst
        self.prefit = prefit
        self.random_state = random_state
        self.verbose = verbose

    def predict_proba(self, X: Data) -> Array:
        """Return each row's probabilities, in the order of ``classes_``."""
        return self._small_model().outputs(self._rows(X))

    def _describe(self, small: SmallModel) -> None:
        self.classes_, self.threshold_ = small.classes, small.threshold


@shared_docs
class ShrunkRegressor(RegressorMixin, BaseShrunk):
    """A small sum of trees that stands in for any regressor.

    The parent answers your rows, and made-up rows like them. New trees are grown side
    by side on those answers, and their leaves and splits are fitted together. A
    forest's own splits serve as the start. A parent that predicts a quantile gives a
    model of the same quantile, and monotonic constraints carry over.

    Parameters
    ----------
    estimator : regressor, default=None
        The parent: any model of one target, fitted or not, that takes X as it is. It
        is never changed. None trains a random forest.
    $shrunk_budgets
    link : {"auto", "identity", "log", "logit"}, default="auto"
        What the sum of the leaves is of the prediction. Under "log" no prediction is
        negative, and under "logit" all lie between 0 and 1. "auto" takes the narrowest
        range that holds all of the parent's answers.
    monotonic_cst : "auto", None, array-like or dict, default="auto"
        The columns in which the prediction may only rise (1) or only fall (-1), and 0
        for the others. A dict names columns. "auto" keeps each direction that the
        parent is found to keep, and None leaves all columns free.
    $shrunk_options

    Attributes
    ----------
    link_ : {"identity", "log", "logit"}
        The link in use.
    $shrunk_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> from skdiversity import ShrunkRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> parent = GradientBoostingRegressor(random_state=0).fit(X[::2], y[::2])
    >>> small = ShrunkRegressor(parent, max_nodes=1 / 30, random_state=0)
    >>> small = small.fit(X[::2], y[::2])
    >>> small.link_, small.score(X[1::2], y[1::2]) > 0.3
    ('log', True)
    """

    _task = REGRESSION

    def __init__(
        self,
        estimator: Model = None,
        *,
        max_nodes: float | ToleranceLike | None = None,
        max_bytes: Mapping[str, int] | None = None,
        link: str = "auto",
        monotonic_cst: MonotonicCst = "auto",
        prefit: bool | str = "auto",
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_nodes = max_nodes
        self.max_bytes = max_bytes
        self.link = link
        self.monotonic_cst = monotonic_cst
        self.prefit = prefit
        self.random_state = random_state
        self.verbose = verbose

    def _checked_limits(self) -> SizeLimits:
        check_option("link", self.link, ("auto", "identity", "log", "logit"))
        return super()._checked_limits()

    def _given_link(self, teacher: Teacher) -> Link | None:
        if self.link == "auto":
            return None
        link = cast(Link, self.link)
        outside = np.mean(~is_within(teacher.outputs, RANGES[link]))
        if outside > 0.25:
            low, high = RANGES[link]
            raise ValueError(
                f"link={link!r} predicts between {low} and {high}, but {outside:.0%} "
                "of the parent's answers lie outside. Use link='auto'."
            )
        return link

    def _describe(self, small: SmallModel) -> None:
        self.link_ = small.trees.link
