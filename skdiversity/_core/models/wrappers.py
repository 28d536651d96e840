"""The public wrappers of one member."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from ..utils.typing import Array, Data, Model
from .inputs import Inputs, Preprocessing, trained_columns
from .member import Member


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
