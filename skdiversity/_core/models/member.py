"""One fitted model in the terms of its pool, and the wrappers that users get."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import tree
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from ..predictions.tasks import NO_CLASSES, Task, code_dtype, encode_known, task_of
from ..utils.parallel import is_lost_work
from ..utils.typing import Array, Data, Model
from .adapter import Adapter, adapt
from .inputs import Inputs, Preprocessing, trained_columns
from .trees import TreeView

_PLAIN_TREES = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)
PARENT = "the parent"
"""The name of a model that is asked alone, and belongs to no pool."""
_ROUNDING = 1e-6
_RARE = 0.01


class DecisionRuleError(ValueError):
    """A model's labels cannot be told from its probabilities."""


def is_plain_tree(estimator: Model) -> bool:
    """Tell whether the leaves alone give the answers; a subclass may override them."""
    return (
        type(estimator) in _PLAIN_TREES
        and estimator.n_outputs_ == 1
        and not encodes_categories(estimator)
    )


def encodes_categories(estimator: Model) -> bool:
    """Tell whether a tree or forest recodes some columns before it splits on them."""
    return getattr(estimator, "is_categorical_", None) is not None


class blaming:
    """Name the culprit in any error, keeping the error's type where it allows that."""

    def __init__(self, culprit: str) -> None:
        self._culprit = culprit

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, trace: object
    ) -> None:
        if not isinstance(error, Exception) or is_lost_work(error):
            return
        message = f"{self._culprit} failed: {error}"
        try:
            named = type(error)(message)
        except Exception:
            named = RuntimeError(message)
        raise named from error


@dataclass(eq=False)
class Member:
    """Any model, in a pool's classes. `PoolMember` describes the fields."""

    estimator: Model
    name: str
    route: Preprocessing
    features: Array | None = None
    labels: Array | None = None
    classes: Array = field(default_factory=lambda: NO_CLASSES)
    """Empty for a regressor, whose one output is the number that it predicts."""
    bag: Array | None = None
    """One bit per training row: whether it was drawn, if the parent is gone."""

    def parts(self) -> dict[str, Model]:
        """Return the fields by name."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def changed(self, **changes: Model) -> "Member":
        """Return a copy with other values in some fields."""
        return replace(self, **changes)

    @property
    def task(self) -> Task:
        """The kind of target that it predicts."""
        return task_of(self.classes)

    @property
    def width(self) -> int:
        """The number of outputs per row."""
        return max(len(self.classes), 1)

    @cached_property
    def is_tree(self) -> bool:
        """Whether it is a plain tree, whose leaves are read without any checks."""
        return self.route.form in ("tree", "finite_tree")

    @property
    def nodes(self) -> TreeView:
        """Its nodes, if it `is_tree`."""
        return TreeView(self.estimator)

    @cached_property
    def adapter(self) -> Adapter:
        """The way to ask its model."""
        return adapt(self.estimator, self.labels)

    @cached_property
    def has_outputs(self) -> bool:
        """Whether it gives numbers, or probabilities of classes that it names."""
        if self.is_tree or not len(self.classes):
            return True
        return self.adapter.has_proba and self.own_classes is not None

    @cached_property
    def votes_likeliest(self) -> bool:
        """Whether its label is its likeliest class, which is how bagging reads it."""
        is_bagged = self.features is not None and self.has_outputs
        return self.is_tree or is_bagged or not len(self.classes)

    @property
    def own_classes(self) -> Array | None:
        """The classes that it was trained on, in the user's labels."""
        return self.adapter.classes

    @cached_property
    def columns(self) -> Array:
        """The pool's code for each of the member's probability columns."""
        if not self.task.has_classes:
            return np.zeros(1, np.uint8)
        own = self.own_classes
        assert own is not None
        return encode_known(own, self.classes, "It", "the pool")

    @cached_property
    def is_aligned(self) -> bool:
        """Whether its probability columns are the pool's, in the same order."""
        return np.array_equal(self.columns, np.arange(self.width))

    def blame(self) -> blaming:
        """Name this member in any error."""
        return self._blaming

    @cached_property
    def _blaming(self) -> blaming:
        who = self.name.capitalize() if self.name == PARENT else f"Member {self.name!r}"
        return blaming(f"{who} ({type(self.estimator).__name__})")

    def read(self, inputs: Inputs) -> Data:
        """Return X in the form that the methods below take."""
        with self.blame():
            return inputs.along(self.route)

    def reading(self, X: Data) -> "Member":
        """Return the member as it finds its columns, by name, in frames like X."""
        route = self.route.reading(X)
        return self if route is self.route else self.changed(route=route)

    def select(self, X: Data) -> Data:
        """Return the columns that it was trained on."""
        return X if self.features is None else X[:, self.features]

    def leaves(self, X: Data) -> Array:
        """Return the node that each row ends in, if it `is_tree`."""
        return self.nodes.leaves(self.select(X))

    def codes(self, X: Data) -> Array:
        """Return its labels, as positions in the pool's classes."""
        if self.is_tree:
            return self._leaf_codes(self.leaves(X))
        if self.votes_likeliest:
            return self.outputs(X).argmax(axis=1)
        with self.blame():
            labels = self.adapter.predict_labels(self.select(X))
            # For one row, a search with NumPy would take longer than a small model.
            if len(labels) == 1 and labels.item() in self._code_of:
                return self._code_of[labels.item()].copy()
            owner = "the pool (by y and the members' classes_)"
            return encode_known(labels, self.classes, "Its answer", owner)

    def outputs(self, X: Data) -> Array:
        """Return its probabilities or its numbers, of shape (rows, width).

        A label alone counts as certain.
        """
        if self.is_tree:
            return self._leaf_outputs(self.leaves(X))
        if not self.has_outputs:
            return 1.0 * (self.codes(X)[:, None] == np.arange(self.width))
        with self.blame():
            if not len(self.classes):
                return self.adapter.predict_numbers(self.select(X))[:, None]
            return self._align(self.adapter.predict_proba(self.select(X)))

    def codes_and_outputs(self, X: Data, own_labels: bool) -> tuple[Array, Array]:
        """Return both. Unless `own_labels`, the codes are the likeliest classes."""
        if self.is_tree:
            leaves = self.leaves(X)
            return self._leaf_codes(leaves), self._leaf_outputs(leaves)
        outputs = self.outputs(X)
        differs = own_labels and self.has_outputs and not self.votes_likeliest
        return self.codes(X) if differs else outputs.argmax(axis=1), outputs

    def threshold(self, X: Data, outputs: Array | None = None) -> float | None:
        """Return the probability from which it predicts the second of two classes.

        None stands for the likeliest class. Any other decision rule is an error.
        `outputs` may hold its probabilities for X.
        """
        if self.votes_likeliest or not self.has_outputs:
            return None
        if self.width < 2 or not self.adapter.may_overrule_proba:
            return None
        outputs = self.outputs(X) if outputs is None else outputs
        try:
            if self.answers_positions(X, outputs):
                return None
            codes = self.codes(X)
        except Exception:  # It takes no decisions, so it has no rule for them.
            return None
        chosen = outputs[np.arange(len(codes)), codes]
        is_odd = chosen < outputs.max(axis=1) - _ROUNDING
        if self.width == 2:
            low = outputs[codes == 0, 1].max(initial=0)
            high = outputs[codes == 1, 1].min(initial=1)
            # With a rare class, a threshold may matter on none of these rows.
            if (stated := self.adapter.stated_threshold) is not None:
                stated = stated if self.is_aligned else 1 - stated
                if low - _ROUNDING <= stated <= high + _ROUNDING:
                    return None if stated == 0.5 else stated
            if is_odd.any() and low < high:
                return float(low + high) / 2
        if is_odd.mean() > _RARE:
            raise DecisionRuleError(
                f"On {is_odd.mean():.0%} of the rows, the predict of {self.name!r} is "
                "not the likeliest class of its predict_proba, and no threshold "
                "between two classes explains its decision rule."
            )
        return None

    def answers_positions(self, X: Data, outputs: Array) -> bool:
        """Tell whether its ``predict`` gives positions in its own ``classes_``."""
        own, adapter = self.own_classes, self.adapter
        if self.labels is not None or not adapter.answers_as_it_is or own is None:
            return False
        if np.array_equal(own, np.arange(len(own))):
            return False
        said = adapter.predict_labels(self.select(X))
        likeliest = outputs[:, self.columns].argmax(axis=1)
        return np.array_equal(said, likeliest) and not np.array_equal(
            said, own[likeliest]
        )

    @cached_property
    def _code_of(self) -> dict[object, Array]:
        """The `codes` of a single row, by its label."""
        codes = np.arange(len(self.classes), dtype=code_dtype(len(self.classes)))
        return dict(zip(self.classes.tolist(), codes[:, None], strict=True))

    def _align(self, proba: Array) -> Array:
        if self.is_aligned:
            return proba
        aligned = np.zeros((len(proba), len(self.classes)))
        aligned[:, self.columns] = proba
        return aligned

    def _leaf_codes(self, leaves: Array) -> Array:
        values = self.nodes.values
        if len(leaves) < len(values):
            return self.columns[values[leaves].argmax(axis=1)]
        return self.columns[values.argmax(axis=1)].take(leaves)

    def _leaf_outputs(self, leaves: Array) -> Array:
        values = self.nodes.values
        if len(values) == 1 and np.isnan(values).any():
            with self.blame():
                raise ValueError(
                    "It predicts NaN, because every row that it was trained on has a "
                    "weight of zero. Give a weight to more rows and classes, or drop "
                    "the rows without one before training."
                )
        return self._align(values.take(leaves, axis=0))


@dataclass(eq=False, repr=False)
class MemberWrapper(BaseEstimator):
    """A fitted member that takes the user's X, and stays fitted through ``clone``."""

    estimator: Model
    name: str
    route: Preprocessing
    features: Array | None
    labels: Array | None
    classes: Array
    bag: Array | None = None

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}({self.name!r}, {type(self.estimator).__name__})"

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Data, y: ArrayLike, **params: object) -> Self:
        """Do nothing: the member is fitted already."""
        return self

    def as_member(self) -> Member:
        """Return the internal object that asks the member."""
        return Member(**self.get_params(deep=False))


class PoolMember(ClassifierMixin, MemberWrapper):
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
    bag : ndarray or None, default=None
        The training rows that it drew, one bit each, if it came from :func:`make_pool`.

    Examples
    --------
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from skdiversity import make_pool
    >>> X, y = [[0], [1]] * 10, ["no", "yes"] * 10
    >>> name, member = make_pool(BaggingClassifier(random_state=0).fit(X, y))[0]
    >>> member.estimator.predict([[1]]).tolist(), member.predict([[1]]).tolist()
    ([1], ['yes'])
    """

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the probability columns."""
        return self.classes

    def predict(self, X: Data) -> Array:
        """Return the member's label for each row of X."""
        member = self.as_member()
        return self.classes[member.codes(member.read(Inputs(X)))]

    @available_if(lambda self: self.as_member().has_outputs)
    def predict_proba(self, X: Data) -> Array:
        """Return the member's probability of each class, for each row of X."""
        member = self.as_member()
        return member.outputs(member.read(Inputs(X)))


class PoolRegressor(RegressorMixin, MemberWrapper):
    """A fitted member of a regression pool that takes the user's X.

    It is the counterpart of :class:`PoolMember`, and is not built by hand either.

    Examples
    --------
    >>> from sklearn.ensemble import BaggingRegressor
    >>> from skdiversity import make_pool
    >>> X, y = [[0], [1]] * 10, [0.5, 2.5] * 10
    >>> name, member = make_pool(BaggingRegressor(random_state=0).fit(X, y))[0]
    >>> member.predict([[1]])
    array([2.5])
    """

    def predict(self, X: Data) -> Array:
        """Return the member's prediction for each row of X."""
        member = self.as_member()
        return member.outputs(member.read(Inputs(X)))[:, 0]


def wrap(member: Member) -> MemberWrapper:
    """Return the public wrapper of a member."""
    return (PoolMember if member.task.has_classes else PoolRegressor)(**member.parts())


def as_estimator(member: Member) -> Model:
    """Return a member's own model if it behaves as the wrapper would, else wrap it."""
    route = member.route
    is_bare = member.labels is None and member.features is None and not route.steps
    unnamed = trained_columns(member.estimator) is None and route.columns is not None
    parent_checks_names = route.form != "given" and unnamed
    if (
        is_bare
        and (member.is_tree or member.adapter.answers_as_it_is)
        and not parent_checks_names
        and (member.own_classes is None or member.is_aligned)
    ):
        return member.estimator
    return wrap(member)
