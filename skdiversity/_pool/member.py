"""One voter, with what it takes to ask it in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.metaestimators import available_if

from .._predictions.labels import clean_labels, encode_known
from .._predictions.validation import are_probabilities
from .._utils.parallel import is_lost_work
from .._utils.typing import Array
from .inputs import Inputs, Route, count_rows, trained_columns


def is_plain_tree(estimator: Any) -> bool:
    """Tell whether the leaves alone give the answers; a subclass may override them."""
    is_tree = type(estimator) in (DecisionTreeClassifier, ExtraTreeClassifier)
    return is_tree and estimator.n_outputs_ == 1


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Name the culprit in any error, keeping the error's type where it allows that."""
    try:
        yield
    except Exception as error:
        if is_lost_work(error):
            raise
        message = f"{culprit} failed: {error}"
        try:
            named = type(error)(message)
        except Exception:
            named = RuntimeError(message)
        raise named from error


class PoolMember(ClassifierMixin, BaseEstimator):
    """A fitted member that takes the user's X and answers in the user's labels.

    Inside an ensemble, a member may expect transformed or resampled columns and answer
    in codes. This wrapper undoes that. You get these from ``estimators_`` and
    :func:`make_pool`; they are not built by hand, and stay fitted through ``clone``.

    Parameters
    ----------
    estimator : object
        The member as its parent holds it.
    name : str
        Its name in diagnostics and errors.
    route : object
        The preprocessing that it shares with its siblings.
    features : ndarray or None
        The columns that it reads, after preprocessing.
    labels : ndarray or None
        The label of each code, if it answers in codes.
    classes : ndarray
        The pool's classes, including any that it never saw.

    Examples
    --------
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from skdiversity import make_pool
    >>> X, y = [[0], [1]] * 10, ["no", "yes"] * 10
    >>> name, member = make_pool(BaggingClassifier(random_state=0).fit(X, y))[0]
    >>> member.estimator.predict([[1]]).tolist(), member.predict([[1]]).tolist()
    ([1], ['yes'])
    """

    def __init__(
        self,
        estimator: Any,
        name: str,
        route: Route,
        features: Array | None,
        labels: Array | None,
        classes: Array,
    ) -> None:
        self.estimator = estimator
        self.name = name
        self.route = route
        self.features = features
        self.labels = labels
        self.classes = classes

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"PoolMember({self.name!r}, {type(self.estimator).__name__})"

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the probability columns."""
        return self.classes

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Do nothing: the member is fitted already."""
        return self

    def predict(self, X: Any) -> Array:
        """Return the member's label for each row of X."""
        return self.classes[self._codes(self._input(Inputs(X)))]

    @available_if(lambda self: self._has_proba)
    def predict_proba(self, X: Any) -> Array:
        """Return the member's probability of each class, for each row of X."""
        return self._proba(self._input(Inputs(X)))

    def _with(self, **changes: Any) -> "PoolMember":
        names = "estimator", "name", "route", "features", "labels", "classes"
        return PoolMember(**{name: getattr(self, name) for name in names} | changes)

    @cached_property
    def _has_proba(self) -> bool:
        return (
            hasattr(self.estimator, "predict_proba") and self._own_classes is not None
        )

    @property
    def _is_tree(self) -> bool:
        return self.route.form in ("tree", "finite_tree")

    @property
    def _stands_alone(self) -> bool:
        """Whether the bare estimator already behaves as this wrapper does."""
        is_bare = self.labels is None and self.features is None and not self.route.steps
        unnamed = (
            trained_columns(self.estimator) is None and self.route.columns is not None
        )
        has_parent = self.route.form != "given" and unnamed
        return (
            is_bare
            and not has_parent
            and (self._own_classes is None or self._is_aligned)
        )

    @property
    def _votes_likeliest(self) -> bool:
        """Whether its label is its likeliest class, which is how bagging reads it."""
        return self._is_tree or (self.features is not None and self._has_proba)

    @property
    def _own_classes(self) -> Array | None:
        own = getattr(self.estimator, "classes_", None)
        return None if own is None else self._decode(np.asarray(own))

    @cached_property
    def _columns(self) -> Array:
        """The pool's code for each of the member's probability columns."""
        own = self._own_classes
        assert own is not None
        return encode_known(own, self.classes, "It", "the pool")

    @cached_property
    def _is_aligned(self) -> bool:
        return np.array_equal(self._columns, np.arange(len(self.classes)))

    def _decode(self, answers: Array) -> Array:
        answers = clean_labels(answers, "Its answer")
        return answers if self.labels is None else self.labels[answers.astype(np.intp)]

    def _blame(self) -> Any:
        return blaming(f"Member {self.name!r} ({type(self.estimator).__name__})")

    def _input(self, inputs: Inputs) -> Any:
        with self._blame():
            return inputs.along(self.route)

    def _select(self, X: Any) -> Any:
        return X if self.features is None else X[:, self.features]

    def _leaves(self, X: Any) -> Array:
        return self.estimator.tree_.apply(self._select(X))

    def _leaf_codes(self, leaves: Array) -> Array:
        values = self.estimator.tree_.value[:, 0]
        if len(leaves) < len(values):
            return self._columns[values[leaves].argmax(axis=1)]
        return self._columns[values.argmax(axis=1)].take(leaves)

    def _leaf_proba(self, leaves: Array) -> Array:
        return self._align(self.estimator.tree_.value[:, 0].take(leaves, axis=0))

    def _align(self, proba: Array) -> Array:
        if self._is_aligned:
            return proba
        aligned = np.zeros((len(proba), len(self.classes)))
        aligned[:, self._columns] = proba
        return aligned

    def _codes(self, X: Any) -> Array:
        """Return positions in the pool's classes, from the result of `_input`."""
        if self._is_tree:
            return self._leaf_codes(self._leaves(X))
        if self._votes_likeliest:
            return self._proba(X).argmax(axis=1)
        with self._blame():
            answers = np.asarray(self.estimator.predict(self._select(X)))
            if answers.shape not in ((count_rows(X),), (count_rows(X), 1)):
                raise ValueError(
                    f"predict gave shape {answers.shape}, not one label per row."
                )
            labels = self._decode(answers.ravel())
            owner = "the pool (by y and the members' classes_)"
            return encode_known(labels, self.classes, "Its answer", owner)

    def _proba(self, X: Any) -> Array:
        """Return (rows, the pool's classes), from the result of `_input`."""
        if self._is_tree:
            return self._leaf_proba(self._leaves(X))
        with self._blame():
            proba = np.asarray(
                self.estimator.predict_proba(self._select(X)), np.float64
            )
            expected = count_rows(X), len(self._columns)
            if proba.shape != expected:
                raise ValueError(
                    f"predict_proba gave shape {proba.shape}, not {expected}."
                )
            if not are_probabilities(proba):
                raise ValueError(
                    "predict_proba gave NaN, or rows that do not sum to 1. Fix or "
                    "remove this member, or use voting='hard'."
                )
            return self._align(proba)
