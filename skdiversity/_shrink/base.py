"""From any model to a small sum of trees, whatever kind of target it predicts."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, assert_all_finite, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.frames import as_table
from .._core.models.holder import ModelHolder, input_tags
from .._core.models.inputs import (
    Dataset,
    as_rows,
    check_lengths,
    column_names,
    count_rows,
)
from .._core.models.parts import parts_of
from .._core.models.structure import default_pool, stays_as_it_is
from .._core.models.training import routing_is_on, unfitted_copy
from .._core.predictions.rules import Link
from .._core.predictions.tasks import Task
from .._core.sketch import sketch_rows
from .._core.utils.checks import check_format, check_weights, draw_seed
from .._core.utils.typing import Array, Data, Model, Params
from .._trees.columns import Columns
from .._trees.export.native import NativeExports
from .._trees.export.scikit_learn import small_to_sklearn
from .._trees.small_model import SmallModel
from .._validation.tolerance import verdict_from_plain, verdict_to_plain
from .._validation.validation_set import split_validation
from .distill import distill
from .monotone import MonotonicCst, check_signs, given_signs
from .parent import Parent, check_parent, train_parent, with_forest
from .sizes import SizeLimits, SmallModels
from .teacher import Teacher

FORMAT = 2
PARENT_NOT_SAVED = "<fitted estimator, not saved>"
MOST_CLASSES, MOST_COLUMNS = 500, 100_000
_FORMAT_KEY = "_skdiversity_format"


class BaseShrunk(NativeExports, ModelHolder):
    """Fits, stores and exports a small model. Subclasses add their kind of target."""

    _task: ClassVar[Task]
    _held = "estimator"
    _private_state: ClassVar[set[str]] = {"_small", "_sketches", "_refuses_nan"}
    estimator: Model
    monotonic_cst: MonotonicCst

    def fit(
        self,
        X: Data,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: Data = None,
        X_check: Data = None,
        y_check: ArrayLike | None = None,
    ) -> Self:
        """Train the estimator if it is unfitted, and fit small trees to its answers.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            The rows that the estimator was trained on, or others like them. Columns
            may hold numbers, categories and missing values.
        y : array-like of shape (n_samples,), default=None
            The targets. A fitted estimator needs none, but they calibrate a forest.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for the estimator's training and for the small trees.
        X_unlabeled : like X, default=None
            More rows, without targets, for the estimator to answer.
        X_check, y_check : array-like, default=None
            Rows on which a :class:`Tolerance` judges sizes, and which the estimator
            has not seen. Without them, a quarter of the rows is set aside before an
            unfitted estimator is trained, and half with a fitted one.

        Returns
        -------
        self
            The fitted estimator. After an error it is unfitted.
        """
        with self._fitting_afresh():
            limits, seed = self._checked_limits(), draw_seed(self.random_state)
            fitted = self.estimator if self._has_fitted_parent() else None
            data, columns = self._read(X, y, sample_weight, X_unlabeled, X_check)
            cv = "auto" if fitted is None else None
            data, validation = split_validation(
                data,
                limits.tolerances,
                X_check,
                y_check,
                fitted=fitted,
                seed=seed,
                cv=cv,
            )
            if validation is not None:
                X_unlabeled = validation.other_rows(X_unlabeled)

            parent = self._parent(data, columns, limits, seed)
            models = self._distill(parent, data, X_unlabeled, columns, limits, seed)
            if validation is None:
                small, self.tolerance_ = models.largest(), None
            else:
                small, self.tolerance_ = models.smallest_within(validation, parent)
            self._small, self.n_nodes_ = small, small.trees.n_nodes
            self.feature_importances_ = small.trees.feature_importances()
            self._describe(small)
        return self

    def _parent(
        self, data: Dataset, columns: Columns, limits: SizeLimits, seed: int
    ) -> Parent:
        """Return the fitted model to stand in for, and train it first if need be."""
        model = self.estimator
        if not self._has_fitted_parent():
            model = train_parent(self._untrained_parent(columns), data, seed)
        parent = Parent(model, data)
        _check_size("classes", len(parent.classes), MOST_CLASSES)
        if limits.tolerances is not None:
            limits.tolerances.check_task(parent.classes)
        return parent

    def _distill(
        self,
        parent: Parent,
        data: Dataset,
        X_unlabeled: Data,
        columns: Columns,
        limits: SizeLimits,
        seed: int,
    ) -> SmallModels:
        """Ask the parent about real and made-up rows, for models of any size."""
        signs = given_signs(self.monotonic_cst, columns)
        columns = parent.columns(data, signs, seed)
        check_signs(signs, columns, len(parent.classes), parent.settings.is_constrained)
        teacher, unlabeled = parent.teacher(data, columns), None
        if X_unlabeled is not None:
            unlabeled = parent.teacher(self._without_labels(X_unlabeled), columns)
        if (threshold := parent.threshold(data.X, teacher.outputs)) is not None:
            teacher = replace(teacher, y=None)  # Labels would change its scale.
        values = teacher.X.data if sparse.issparse(teacher.X) else teacher.X
        allows_nan = get_tags(self).input_tags.allow_nan
        self._refuses_nan = not allows_nan and bool(np.isfinite(values).all())

        most = limits.most_nodes(parent.model, teacher.n_scores)
        n_nodes = limits.first_guess(most, teacher.n_scores)
        teacher = with_forest(teacher, parent.model, data, n_nodes)
        shrinker = distill(
            teacher,
            [n_nodes],
            seed,
            self.verbose,
            link=self._given_link(teacher),
            signs=signs,
            unlabeled=unlabeled,
            # A file holds a value for each class of such a leaf, or a copy of its tree.
            shares_trees=not limits.n_bytes,
        )
        return SmallModels(shrinker, limits, most, columns, parent.classes, threshold)

    def _given_link(self, teacher: Teacher) -> Link | None:
        return None

    @abstractmethod
    def _describe(self, small: SmallModel) -> None:
        """Set the attributes that belong to one kind of target."""

    def _checked_limits(self) -> SizeLimits:
        if isinstance(self.estimator, str) and self.estimator == PARENT_NOT_SAVED:
            raise ValueError(
                "This model was saved without its fitted parent, to keep the file "
                "small. Give it back with set_params(estimator=...)."
            )
        self._check_prefit()
        given = default_pool(self._task) if self.estimator is None else self.estimator
        check_parent(given, self._task, self.prefit)
        return SizeLimits(self.max_nodes, self.max_bytes)

    def _has_fitted_parent(self) -> bool:
        return stays_as_it_is(self.estimator, self.prefit)

    def _untrained_parent(self, columns: Columns) -> Model:
        if self.estimator is not None:
            return self.estimator
        forest = default_pool(self._task)
        if routing_is_on():
            forest.set_fit_request(sample_weight=True)
        return make_pipeline(
            FunctionTransformer(_as_plain_rows, kw_args={"columns": columns}), forest
        )

    def _read(
        self,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        *others: Data,
    ) -> tuple[Dataset, Columns]:
        """Check the rows of ``fit``, and that any `others` have the same columns."""
        if y is None and not self._has_fitted_parent():
            raise ValueError(
                f"This {type(self).__name__} requires y to be passed, but the target y "
                "is None. Only a fitted estimator can be shrunk without labels."
            )
        data = self._without_labels(X)
        _check_size("columns", as_table(data.X).shape[1], MOST_COLUMNS)
        columns = Columns.of(data.X)
        validate_data(self, data.X, skip_check_array=True)
        if y is not None:
            data = replace(data, y=self._task.clean(y), has_labels=True)
            check_lengths(data.X, data.y)
            _check_size("classes", len(self._task.classes_in(data.y)), MOST_CLASSES)
        if sample_weight is not None:
            weights = check_weights(sample_weight, "sample_weight", len(data.y), "row")
            data = replace(data, sample_weight=weights, score_weight=weights)
        given = [self._checked(as_rows(X), columns) for X in others if X is not None]
        self._sketches = [sketch_rows(own) for own in (data.X, *given)]
        given_signs(self.monotonic_cst, columns)  # Refuse it before any training.
        return data, columns

    def _without_labels(self, X: Data) -> Dataset:
        X = as_rows(X)
        return Dataset(self._task, X, np.zeros(count_rows(X)), has_labels=False)

    def _checked(self, X: Data, columns: Columns) -> Data:
        """Refuse other columns than those of ``fit``. The usual case must be quick."""
        shape = getattr(X, "shape", None) or ()
        if column_names(X) != columns.names or shape[1:] != (columns.count,):
            as_table(X)  # It names what is wrong with an X that is no table.
            self._check_names(X, columns.names)
        return X

    def _rows(self, X: Data) -> Data:
        columns = self._small_model().columns
        X = self._checked(X, columns)
        if self._refuses_nan and not columns.categories:
            assert_all_finite(columns.encode(X), input_name="X")
        return X

    def _small_model(self) -> SmallModel:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._small

    def predict(self, X: Data) -> Array:
        """Return a label or a number for each row of X."""
        return self._small_model().predict(self._rows(X))

    def to_sklearn(self) -> Model:
        """Return a plain scikit-learn model that predicts the same.

        It loads without skdiversity. Refitting it would discard the shrinking.

        Returns
        -------
        estimator
            A forest, inside whatever applies the link.

        Raises
        ------
        ValueError
            If a tree splits on categories, or if the result fails its check.
        """
        return small_to_sklearn(self._small_model())

    def __sklearn_is_fitted__(self) -> bool:
        return "_small" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_given = self.estimator is not None and not self._has_fitted_parent()
        inputs = input_tags([self.estimator] if is_given else [])
        tags.input_tags.sparse = all(given.sparse for given in inputs)
        tags.input_tags.allow_nan = all(given.allow_nan for given in inputs)
        return tags

    def __getstate__(self) -> Params:
        state = super().__getstate__() | {_FORMAT_KEY: FORMAT}
        if not self.__sklearn_is_fitted__():
            return state
        if self._has_fitted_parent() or any(
            isinstance(part, FrozenEstimator) for part in parts_of(self.estimator)
        ):
            state["estimator"] = PARENT_NOT_SAVED
        else:
            state["estimator"] = unfitted_copy(self.estimator)
        state["_small"] = self._small.to_plain()
        return state | {"tolerance_": verdict_to_plain(self.tolerance_)}

    def __setstate__(self, state: Params) -> None:
        state = dict(state)
        check_format(state.pop(_FORMAT_KEY), FORMAT)
        if "_small" in state:
            state["_small"] = SmallModel.from_plain(state["_small"])
            state["tolerance_"] = verdict_from_plain(state["tolerance_"])
        super().__setstate__(state)


def _as_plain_rows(X: Data, columns: Columns) -> Data:
    """Return rows that a forest takes: codes for categories, and narrow indices."""
    X = columns.encode(X)
    if sparse.issparse(X):
        return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
    return X


def _check_size(what: str, count: int, most: int) -> None:
    if count > most:
        raise ValueError(
            f"There are {count:,} {what}, but a model with at most {most:,} can be "
            f"shrunk. Merge or drop some {what} first."
        )
