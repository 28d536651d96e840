"""The scikit-learn estimator."""

from typing import Any, Self

import joblib
import numpy as np
from sklearn.model_selection import GroupKFold
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted, validate_data

from .._pool.inputs import column_names
from .._pool.routing import make_router
from .._pool.splits import check_cv_option
from .._pool.structure import default_pool, is_kept
from .._predictions.matrix import PredictionMatrix
from .._selection.plan import Plan, make_plan
from .._selection.select import (
    Selection,
    check_labels_optional,
    label_by_pool_vote,
    select,
)
from .._utils.checks import draw_seed
from .._utils.docs import shared_docs
from .._utils.parallel import Progress
from ..metrics._ensemble import EnsembleStats
from ..metrics._report import report_on
from .base import PoolParameters
from .ensemble import ChosenVote
from .persistence import POOL_NOT_SAVED, WholeCopies, from_plain, to_plain
from .prune import Collected, as_rows, collect, fit_to_pool, rule_for, vote_weights

_PRIVATE_STATE = (
    "_members",
    "_vote_weights",
    "_columns",
    "_seed",
    "_size",
    "_pool_weights",
    "_labels_hash",
)


@shared_docs
class DiversityPruningClassifier(ChosenVote, WholeCopies, PoolParameters):
    """Keep the members of a pool that vote best together.

    Every member predicts once, on rows that it was not trained on. A search then picks
    members by a criterion. The fitted model keeps and calls only those.

    Parameters
    ----------
    pool : ensemble, list or None, default=None
        An ensemble whose members vote, alone or at the end of a pipeline or search; or
        a list of classifiers or ``(name, classifier)`` pairs. Fitted or not. None is a
        random forest.
    $selection
    prefit : "auto" or bool, default="auto"
        "auto" uses a fitted or frozen pool as it is, also after ``clone``, and trains a
        copy of an unfitted one. True and False force either.
    cv : str, float, int or splitter, default="auto"
        Where the predictions for selection come from: "oob" (out of bag), "train"
        (the training rows, which is biased), a held-out fraction, or folds, after
        which the chosen members are refitted on all rows. Forests, bagging and boosting
        make new members in each fit, so they use only the first fold, held out. "auto"
        takes the first of out-of-bag, folds and a 25% hold-out that applies. A fitted
        pool uses the rows given, or their out-of-bag part if it was trained on them.
    class_weight : dict, "balanced" or None, default=None
        Multiplies ``sample_weight``, in the pool's training and in selection.
    memory : str, joblib.Memory or None, default=None
        Caches the trained pool and its predictions, for searches over other parameters.
    n_jobs : int or None, default=None
        Workers for training and predicting. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the hold-out, ``criterion="random"``, and each unseeded part of the pool.
    verbose : int, default=0
        Above 0, print progress with a time estimate.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of X, if it has any.
    feature_names_in_ : ndarray of str
        Their names, if X has any.
    selected_indices_ : ndarray of shape (n_chosen,)
        Distinct pool positions, in order of selection. Dropped members have none.
    selected_names_ : list of str
        Their names.
    estimator_weights_ : ndarray of shape (n_chosen,)
        Their voting weights, which sum to 1.
    n_estimators_ : int
        The number of members kept.
    voting_ : str
        The voting rule in use.
    cv_ : str
        Where the predictions came from: "oob", "out_of_fold", "holdout", "train", or
        "given" for the rows passed with a fitted pool.
    diversity_, pool_diversity_ : DiversityReport
        Diagnostics of the chosen members and of the whole pool, on the selection rows.
        The first is optimistic, since the members were chosen on those rows.
    margins_ : ndarray
        The vote's margin on each selection row that has weight and an honest vote.
    margin_rows_ : ndarray
        The positions of those rows in X.
    min_margin_ : float
        The least of ``margins_``.
    selection_path_ : dict
        The members, criterion and losses at each size: see :class:`Selection`.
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

    def __init__(
        self,
        pool: Any = None,
        *,
        criterion: Any = "brier",
        n_estimators: int | float | str = "auto",
        search: Any = "forward",
        replace: bool = False,
        voting: str = "auto",
        weights: Any = "auto",
        prefit: bool | str = "auto",
        cv: Any = "auto",
        class_weight: Any = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.pool = pool
        self.criterion = criterion
        self.n_estimators = n_estimators
        self.search = search
        self.replace = replace
        self.voting = voting
        self.weights = weights
        self.prefit = prefit
        self.cv = cv
        self.class_weight = class_weight
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Train the pool if it is unfitted, and choose its members.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            Anything that the members accept.
        y : array-like of shape (n_samples,)
            The labels. A fitted pool with ``criterion="fidelity"`` needs none; the
            diagnostics then treat the whole pool's vote as the truth.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for the pool's training and for selection.
        **params : dict
            ``groups`` keeps related rows in one fold. The rest go to the pool's
            ``fit``.

        Returns
        -------
        self
            The fitted estimator. After an error it is unfitted.
        """
        self._forget_fit()
        try:
            self._fit(X, y, sample_weight, params)
        except BaseException:
            self._forget_fit()
            raise
        return self

    @property
    def selection_(self) -> Selection:
        """The result of the search, as :func:`select_members` gives it."""
        check_is_fitted(self)
        found = self.selected_indices_, self.estimator_weights_, self.selection_path_
        proof = self.optimal_, self.optimality_gap_
        return Selection(*found, self.voting_, self._size, self._pool_weights, *proof)

    def pool_predictions(
        self, X: Any, y: Any, sample_weight: Any = None, **params: Any
    ) -> Bunch:
        """Return honest predictions of the whole pool, as selection would see them.

        A pool that was given fitted predicts any rows. One that ``fit`` trained was not
        kept, so it is trained again, or loaded from ``memory``: pass what ``fit`` got.

        Parameters
        ----------
        X, y, sample_weight, **params
            As in ``fit``.

        Returns
        -------
        Bunch
            ``y_true``, ``predictions``, ``classes``, ``mask`` and ``sample_weight``:
            keyword arguments for :func:`select_members` and the metrics.
        """
        X = self._check_input(X)
        plan = self._plan()
        if not self._can_predict_pool(y):
            raise ValueError(
                "The pool was trained in fit and only the chosen members were kept. "
                "Pass the rows that fit got, or fit the pool yourself to use any rows."
            )
        collected = collect(self, plan, X, y, sample_weight, params, self._seed)
        votes = collected.gathered.votes(
            collected.y, collected.sample_weight, self.voting_
        )
        before = list(self.pool_diversity_.member_accuracies.values())
        if collected.trainer and not np.allclose(votes.accuracies, before):
            raise ValueError(
                "Training the pool again gave other members than in fit. Pass the "
                "same X, weights and groups, and seed any splitter."
            )
        is_hard = self.voting_ == "hard"
        return Bunch(
            y_true=votes.classes[votes.y],
            predictions=votes.classes[votes.labels().T]
            if is_hard
            else votes.proba().transpose(2, 0, 1),
            classes=votes.classes,
            mask=votes.usable().T if votes.masked else None,
            sample_weight=votes.sample_weight,
        )

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe the metadata that ``fit`` passes to the pool and the splitter.

        Returns
        -------
        MetadataRouter
            The routing.
        """
        pool = (
            default_pool()
            if self.pool is None or isinstance(self.pool, str)
            else self.pool
        )
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        return make_router(self, pool, self.cv if is_splitter else GroupKFold())

    def __sklearn_is_fitted__(self) -> bool:
        return "_members" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_plain(state))

    def _plan(self) -> Plan:
        if isinstance(self.pool, str) and self.pool == POOL_NOT_SAVED:
            raise ValueError(
                "This model was saved without its fitted pool, to keep the file small. "
                "Give it back with set_params(pool=...)."
            )
        if not (isinstance(self.prefit, bool) or self.prefit == "auto"):
            raise ValueError(
                f"prefit must be 'auto', True or False, but is {self.prefit!r}."
            )
        check_cv_option(self.cv)
        self._check_member_names()
        options = (
            self.n_estimators,
            self.search,
            self.replace,
            self.voting,
            self.weights,
        )
        return make_plan(self.criterion, *options)

    def _fit(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> None:
        plan = self._plan()
        if y is None:
            check_labels_optional(plan, type(self).__name__)
        X = as_rows(X)
        validate_data(self, X, skip_check_array=True)
        self._columns = column_names(X)
        self._seed = draw_seed(self.random_state)
        collected = collect(self, plan, X, y, sample_weight, params, self._seed)
        self._labels_hash = None if collected.trainer is None else _hash_labels(y)

        gathered, pool = collected.gathered, collected.gathered.pool
        plan = fit_to_pool(plan, pool, X)
        votes = gathered.votes(
            collected.y, collected.sample_weight, rule_for(plan, pool)
        )
        votes = label_by_pool_vote(votes, plan) if y is None else votes
        votes = votes.informative()
        progress = Progress("selecting", 1, self.verbose)
        selection = select(votes, plan, self._seed)
        progress.advance()
        self._describe(collected, votes, selection)
        self._vote_weights = vote_weights(
            plan, pool, selection.indices, selection.weights
        )
        if gathered.pool_is_final:
            self._members = [pool.members[at] for at in selection.indices]
        else:
            assert collected.trainer is not None
            refitted = {
                m.name: m for m in collected.trainer.fit(only=selection.indices).members
            }
            self._members = [refitted[name] for name in self.selected_names_]

    def _describe(
        self, collected: Collected, votes: PredictionMatrix, selection: Selection
    ) -> None:
        pool = collected.gathered.pool
        names = dict(enumerate(member.name for member in pool.members))
        chosen_names = {at: names[at] for at in selection.indices.tolist()}
        chosen = EnsembleStats(votes, selection._weights_by_position)
        whole = EnsembleStats(votes, pool.whole_weights)
        voted = chosen.row_weight > 0

        self.classes_ = pool.classes.copy()
        self.voting_, self.cv_ = selection.voting, collected.gathered.source
        self.selected_indices_ = selection.indices
        self.selected_names_ = list(chosen_names.values())
        self.estimator_weights_ = selection.weights
        self.n_estimators_ = len(chosen_names)
        self.selection_path_ = selection.path
        self._size, self._pool_weights = selection.size, selection.pool_weights
        self.optimal_, self.optimality_gap_ = selection.optimal, selection.gap
        self.diversity_ = report_on(chosen, chosen_names)
        self.pool_diversity_ = report_on(whole, names)
        self.margins_ = chosen.margins()[voted]
        self.margin_rows_ = collected.gathered.rows[votes._stored_rows[voted]]
        self.min_margin_ = float(self.margins_.min())

    def _forget_fit(self) -> None:
        for name in list(vars(self)):
            if name in _PRIVATE_STATE or (
                name.endswith("_") and not name.startswith("_")
            ):
                delattr(self, name)

    def _can_predict_pool(self, y: Any) -> bool:
        if self._labels_hash is not None:
            return bool(self._labels_hash == _hash_labels(y))
        return not isinstance(self.pool, str) and is_kept(self.pool, self.prefit)


def _hash_labels(y: Any) -> str:
    return str(joblib.hash(np.unique(np.ravel(np.asarray(y)), return_inverse=True)[1]))
