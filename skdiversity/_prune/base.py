"""The estimator's path from ``fit`` to a model, whatever kind of target it predicts."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold
from sklearn.utils import Bunch, Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metadata_routing import MetadataRouter

from .._core.models.holder import (
    input_tags,
    member_params,
    named_members,
    takes_square_input,
)
from .._core.models.inputs import Dataset, as_rows, check_lengths, count_rows
from .._core.models.structure import check_task, default_pool, models_of
from .._core.models.training import Routed, make_router, route, routed_for_rows
from .._core.utils.checks import check_option, check_weights, draw_seed, is_count, show
from .._core.utils.typing import Array, Data, Params
from .._validation.splits import check_cv_option
from .._validation.tolerance import results_in
from .fitted import PrunedModel
from .out_of_sample.predict import predict_out_of_sample
from .out_of_sample.train import OutOfSampleSettings
from .persistence import POOL_NOT_SAVED
from .prune import prune
from .selection.plan import Plan, make_plan
from .shrinking import check_shrinkable
from .validation import split_for_plan, split_for_pool

_PLAN_OPTIONS = {
    "criterion",
    "n_estimators",
    "max_nodes",
    "search",
    "replace",
    "voting",
    "weights",
    "early_exit",
}


class BasePruner(PrunedModel):
    """Fits a pruned pool. Subclasses add their kind of target."""

    def fit(
        self,
        X: Data,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_check: Data = None,
        y_check: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Train the pool if it is unfitted, and choose its members.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            Anything that the members accept.
        y : array-like of shape (n_samples,)
            The targets. A fitted pool with ``criterion="fidelity"`` needs none; the
            diagnostics then treat the whole pool's vote as the truth.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for the pool's training and for selection.
        X_check, y_check : array-like, default=None
            Rows on which a :class:`Tolerance` judges sizes, and on which
            ``early_exit``, which needs no labels, sets its rule. The pool never gets
            them, and must not have seen them. Without them, a tolerance sets aside a
            quarter of the rows before an unfitted pool is trained, and half with a
            fitted pool. At the end of a pipeline, name X_check in its
            ``transform_input``.
        **params : dict
            ``groups`` keeps related rows in one fold. The rest go to the pool's
            ``fit``.

        Returns
        -------
        self
            The fitted estimator. After an error it is unfitted.
        """
        with self._fitting_afresh():
            plan, X = self._make_plan(y), as_rows(X)
            self._remember_rows(X, X_check)
            self._seed = draw_seed(self.random_state)
            settings = self._settings(plan)
            data, routed = self._check_data(X, y, sample_weight, params)
            train, validation = split_for_plan(
                self.pool, data, settings, plan, X_check, y_check
            )
            routed = routed_for_rows(routed, train.positions, len(data.y))
            predicted = predict_out_of_sample(self.pool, train, settings, routed)
            pruned = prune(predicted, plan, self._seed, validation, self._check_columns)
            self._store(pruned, X, y)
        return self

    def _make_plan(self, y: ArrayLike | None) -> Plan:
        if isinstance(self.pool, str) and self.pool == POOL_NOT_SAVED:
            raise ValueError(
                "This model was saved without its fitted pool, to keep the file small. "
                "Give it back with set_params(pool=...)."
            )
        self._check_prefit()
        check_cv_option(self.cv)
        check_option("on_error", self.on_error, ("raise", "skip"))
        own = self.get_params(deep=False)
        if bad := [n for n in named_members(self.pool) if n in own or "__" in n]:
            raise ValueError(
                f"The member names {show(bad)} contain '__' or are parameters of "
                f"{type(self).__name__}. Rename them."
            )
        options = {name: own[name] for name in _PLAN_OPTIONS if name in own}
        plan = make_plan(**options, task=self._task)
        check_shrinkable(self.pool, plan)
        if y is None:
            plan.check_labels_optional(type(self).__name__)
        return plan

    def _settings(self, plan: Plan) -> OutOfSampleSettings:
        return OutOfSampleSettings(
            prefit=self.prefit,
            cv=self.cv,
            seed=self._seed,
            # Without a seed the split is fixed, so that the cache can serve it.
            split_seed=0 if self.random_state is None else self._seed,
            is_seeded=is_count(self.random_state),
            on_error=self.on_error,
            memory=self.memory,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            voting=plan.voting,
            plan=plan,
        )

    def _check_data(
        self,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        params: Params,
    ) -> tuple[Dataset, Routed]:
        """Return the checked rows, and the other arguments of each model's ``fit``."""
        routed, groups = route(self, self.pool, params)
        check_task(self.pool, self._task)
        target = np.zeros(count_rows(X), np.intp) if y is None else self._clean(y)
        check_lengths(X, target)
        given, n_rows = None, len(target)
        if sample_weight is not None:
            given = check_weights(sample_weight, "sample_weight", n_rows, "row")
        weight = given
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            if y is None:
                raise ValueError("class_weight needs labels, but y is None.")
            weight = compute_sample_weight(class_weight, target)
            weight = weight if given is None else given * weight
            check_weights(weight, "class_weight times sample_weight", n_rows, "row")
        groups = None if groups is None else np.asarray(groups)
        data = Dataset(self._task, X, target, weight, groups, has_labels=y is not None)
        return replace(data, score_weight=given), routed

    def _clean(self, y: ArrayLike) -> Array:
        """Check the targets. An error shows the pool's own classes, if it has any."""
        for model in models_of(self.pool):
            if isinstance(known := getattr(model, "classes_", None), np.ndarray | list):
                return self._task.clean(y, known=np.asarray(known))
        return self._task.clean(y)

    def pool_predictions(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> Bunch:
        """Return out-of-sample predictions of the whole pool, as selection saw them.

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
            keyword arguments for :func:`select_members` and the metrics. Any
            ``failed_members_`` are left out.
        """
        X = self._check_input(X)
        plan = self._make_plan(y)
        if not self.can_predict_pool(y):
            raise ValueError(
                "The pool was trained in fit and only the chosen members were kept. "
                "Pass the rows that fit got, or fit the pool yourself to use any rows."
            )
        had_check = all(each.rows == "check" for each in results_in(self.tolerance_))
        tolerance = None if had_check else plan.tolerance
        settings = self._settings(plan)
        data, routed = self._check_data(X, y, sample_weight, params)
        train, _ = split_for_pool(self.pool, data, settings, tolerance)
        routed = routed_for_rows(routed, train.positions, len(data.y))
        predicted = predict_out_of_sample(self.pool, train, settings, routed)
        return self._as_table(predicted, X)

    def get_params(self, deep: bool = True) -> Params:
        """Get the parameters; `deep` adds each named member and its own."""
        return (member_params(self.pool) if deep else {}) | super().get_params(deep)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe the metadata that ``fit`` passes to the pool and the splitter."""
        pool = (
            default_pool(self._task) if isinstance(self.pool, str | None) else self.pool
        )
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        return make_router(self, pool, self.cv if is_splitter else GroupKFold())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = input_tags(
            [default_pool(self._task)] if self.pool is None else models_of(self.pool)
        )
        tags.input_tags.sparse = all(given.sparse for given in inputs)
        tags.input_tags.allow_nan = all(given.allow_nan for given in inputs)
        tags.input_tags.pairwise = takes_square_input(self.pool, self.prefit)
        return tags
