"""The pruning classifier and regressor."""

from collections.abc import Iterator

import joblib
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.predictions.tasks import CLASSIFICATION, REGRESSION
from .._core.utils.docs import shared_docs
from .._core.utils.typing import Array, ClassWeight, Data, Folds, Model, RandomState
from .._validation.tolerance import ToleranceLike
from ..criteria._registry import CriterionLike
from ..metrics._ensemble import EnsembleStats
from ..metrics._regression import correlations_among, report_on_blend
from ..metrics._report import report_on
from ..search import Search
from .base import BasePruner
from .pool.early_exit import Stage, decide_in_stages
from .pool.ensemble import FittedEnsemble
from .prune import Pruned
from .selection.plan import WeightsLike


@shared_docs
class DiversityPruningClassifier(ClassifierMixin, BasePruner):
    """Keep the members of a pool that vote best together.

    Every member predicts once, on rows that it was not trained on. A search then picks
    members by a criterion. The fitted model keeps and calls only those.

    Parameters
    ----------
    pool : ensemble, list, dict or None, default=None
        An ensemble whose members vote, alone or at the end of a pipeline or search; or
        a list of classifiers or ``(name, classifier)`` pairs; or a dict of them by
        name. Fitted or not. None is a random forest.
    $selection
        $blend
    $max_nodes
    early_exit : float or None, default=None
        Lets ``predict`` ask the members in stages, and stop for each row once its
        winner is clear. At most this share of decisions, such as 0.005, differs from
        the kept members' full vote, with 90% confidence. No row stops early unless
        there are 2.3 / `early_exit` rows to show that on. ``predict_proba`` stays the
        full vote. Setting it to None turns it off without a new fit.
    $pool_options
    class_weight : dict, "balanced" or None, default=None
        Multiplies ``sample_weight``, in the pool's training and in selection.
    $running_options

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    $fitted
    early_exit_ : EarlyExit or None
        The stages of ``early_exit``, its expected cost and the share that it changed.
    diversity_, pool_diversity_ : DiversityReport
        Diagnostics of the chosen members and of the whole pool, on the selection rows.
        The first is optimistic, since the members were chosen on those rows.
    margins_ : ndarray
        The vote's margin on each weighted row that has an out-of-sample vote.
    margin_rows_ : ndarray
        The positions of those rows in X.
    min_margin_ : float
        The least of ``margins_``.
    optimal_, optimality_gap_ : bool and float, or None
        For ``search="exact"``, whether the result is proved optimal, and how much
        larger the minimum margin could be.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdiversity import DiversityPruningClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DiversityPruningClassifier(n_estimators=15, random_state=0).fit(X, y)
    >>> len(model.estimators_), model.pool_diversity_["n_members"], model.cv_
    (15, 100, 'oob')
    """

    _task = CLASSIFICATION

    def __init__(
        self,
        pool: Model = None,
        *,
        criterion: CriterionLike = "brier",
        n_estimators: int | float | str | ToleranceLike = "auto",
        max_nodes: int | float | ToleranceLike | None = None,
        early_exit: float | None = None,
        search: str | Search = "forward",
        replace: bool = False,
        voting: str = "auto",
        weights: WeightsLike = "auto",
        prefit: bool | str = "auto",
        cv: Folds = "auto",
        class_weight: ClassWeight = None,
        on_error: str = "raise",
        memory: str | joblib.Memory | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.pool = pool
        self.criterion = criterion
        self.n_estimators = n_estimators
        self.max_nodes = max_nodes
        self.early_exit = early_exit
        self.search = search
        self.replace = replace
        self.voting = voting
        self.weights = weights
        self.prefit = prefit
        self.cv = cv
        self.class_weight = class_weight
        self.on_error = on_error
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Data) -> Array:
        """Return the class with the largest share of the vote; of equals, the first.

        A blend for a metric of labels, such as F1, applies its fitted thresholds. If
        listed members have decision thresholds, ``voting="auto"`` applies their mean.
        With ``early_exit``, a row gets the leading class as soon as its lead is clear.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        cache, ensemble = self._cache_for(X), self._ensemble
        if stages := self._exit_stages():
            return self.classes_[decide_in_stages(stages, ensemble, cache)]
        return self.classes_[ensemble.decide(ensemble.vote(cache))]

    def predict_proba(self, X: Data) -> Array:
        """Return each class's share of the vote.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Mean probabilities, or under hard voting the shares of the votes.
        """
        cache = self._cache_for(X)
        return self._ensemble.vote(cache)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield the prediction of the first 1, 2, ... chosen members.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples,)
            The labels. The last stage equals ``predict`` without early exit.
        """
        for shares in self.staged_predict_proba(X):
            yield self.classes_[self._ensemble.decide(shares)]

    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """Yield the class shares of the first 1, 2, ... chosen members.

        Shrunk trees were refitted to work together, so their early stages are poor.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            The shares. The last stage equals ``predict_proba``.
        """
        cache = self._cache_for(X)
        return self._ensemble.staged_votes(cache)

    def member_predictions(self, X: Data) -> Array:
        """Return what each chosen member predicts, for :mod:`skdiversity.metrics`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray
            In order of selection: labels of shape (n_samples, n_chosen) under hard
            voting, else probabilities of shape (n_samples, n_chosen, n_classes).
        """
        cache = self._cache_for(X)
        members, rule = self._ensemble.members, self._ensemble.rule
        if rule.reads_labels:
            return self.classes_[np.stack(list(cache.codes(members)), axis=1)]
        return np.stack(list(cache.answers(members, rule)), axis=1)

    def _exit_stages(self) -> list[Stage]:
        if self.early_exit is None or self.early_exit_ is None:
            return []
        return self.early_exit_.stages

    def _exportable(self) -> FittedEnsemble:
        ensemble = super()._exportable()
        if self._exit_stages():
            raise ValueError(
                "No other library can stop a vote early, so an export would not answer "
                "as predict does. Pickle this model, or export its full vote after "
                "set_params(early_exit=None), which needs no new fit."
            )
        return ensemble

    def _store_diagnostics(self, pruned: Pruned) -> None:
        pool, votes, found = pruned.predicted.pool, pruned.votes, pruned.selection
        chosen = EnsembleStats(votes, found.weights_by_position)
        voted = chosen.row_weight > 0
        self.classes_, self.early_exit_ = pool.classes.copy(), pruned.early_exit
        self.diversity_ = report_on(chosen, pool.names(found.indices))
        self.pool_diversity_ = report_on(
            EnsembleStats(votes, pool.whole_weights), pool.names()
        )
        self.margins_ = chosen.margins()[voted]
        rows = pruned.predicted.rows[votes.stored_rows[voted]]
        positions = pruned.predicted.data.positions
        self.margin_rows_ = rows if positions is None else positions[rows]
        self.min_margin_ = float(self.margins_.min())


@shared_docs
class DiversityPruningRegressor(RegressorMixin, BasePruner):
    """Keep the members of a pool whose weighted mean predicts a number best.

    Every member predicts once, on rows that it was not trained on. A search then picks
    members by a criterion. The fitted model keeps and calls only those.

    Parameters
    ----------
    pool : ensemble, list, dict or None, default=None
        A forest, bagging, voting or stacking regressor, alone or at the end of a
        pipeline or search; a list of regressors, or of ``(name, regressor)`` pairs; or
        a dict of them by name. Fitted or not. None is a random forest.
    criterion : str, Criterion, scorer or callable, default="squared_error"
        What to optimize: a name in ``skdiversity.criteria.REGRESSION_CRITERIA``, a
        criterion object, a scikit-learn scorer or its name, or a function of
        ``(y_true, predictions)`` that is larger for better subsets.
    $n_estimators
    search : str or Search, default="forward"
        "forward", "backward", "floating", or an object from :mod:`skdiversity.search`.
    $replace
    weights : str, array-like, dict or Series, default="auto"
        "auto" (the parent ensemble's own, else uniform), "uniform", one number per
        member, in order or by name, or "least_squares", which is fitted on the chosen
        members, and dropped if it clearly harms the metric given as `criterion`.
        $blend
    $max_nodes
    $pool_options
    $running_options

    Attributes
    ----------
    $fitted
    diversity_, pool_diversity_ : RegressionReport
        The ambiguity decomposition of the chosen members and of the whole pool, on the
        selection rows. The first is optimistic, since those rows chose the members.
    residual_correlations_ : ndarray of shape (n_chosen, n_chosen)
        The correlations between the chosen members' residuals, in order of selection.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdiversity import DiversityPruningRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DiversityPruningRegressor(n_estimators=15, random_state=0).fit(X, y)
    >>> len(model.estimators_), model.pool_diversity_["n_members"], model.cv_
    (15, 100, 'oob')
    """

    _task = REGRESSION

    def __init__(
        self,
        pool: Model = None,
        *,
        criterion: CriterionLike = "squared_error",
        n_estimators: int | float | str | ToleranceLike = "auto",
        max_nodes: int | float | ToleranceLike | None = None,
        search: str | Search = "forward",
        replace: bool = False,
        weights: WeightsLike = "auto",
        prefit: bool | str = "auto",
        cv: Folds = "auto",
        on_error: str = "raise",
        memory: str | joblib.Memory | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.pool = pool
        self.criterion = criterion
        self.n_estimators = n_estimators
        self.max_nodes = max_nodes
        self.search = search
        self.replace = replace
        self.weights = weights
        self.prefit = prefit
        self.cv = cv
        self.on_error = on_error
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Data) -> Array:
        """Return the weighted mean, or the blend, of the chosen members' predictions.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        cache = self._cache_for(X)
        return self._ensemble.decide(self._ensemble.vote(cache))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield the prediction of the first 1, 2, ... chosen members.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples,)
            The predictions. The last stage equals ``predict``.
        """
        cache = self._cache_for(X)
        return map(self._ensemble.decide, self._ensemble.staged_votes(cache))

    def member_predictions(self, X: Data) -> Array:
        """Return what each chosen member predicts, for :mod:`skdiversity.metrics`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_chosen)
            The members are in order of selection.
        """
        cache = self._cache_for(X)
        return np.hstack(
            list(cache.answers(self._ensemble.members, self._ensemble.rule))
        )

    def _store_diagnostics(self, pruned: Pruned) -> None:
        pool, votes, found = pruned.predicted.pool, pruned.votes, pruned.selection
        chosen = EnsembleStats(votes, found.weights_by_position)
        whole = EnsembleStats(votes, pool.whole_weights)
        self.diversity_ = report_on_blend(chosen, pool.names(found.indices))
        self.pool_diversity_ = report_on_blend(whole, pool.names())
        self.residual_correlations_ = correlations_among(votes, found.indices)
