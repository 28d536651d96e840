"""All that a scorer may ask about some rows, and a model that answers from it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import NoReturn, Self

import joblib
import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._core.models.adapter import Adapter, adapt
from .._core.models.inputs import take_rows
from .._core.predictions.rules import level_ties
from .._core.predictions.tasks import task_of
from .._core.utils.typing import Array, Data, Model, Rows
from .areas import DECIMALS


class _NoFeatures:
    """Rows that can be counted, picked and predicted, but not read."""

    def __init__(self, positions: Array) -> None:
        self.positions, self.shape = positions, positions.shape

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, key: Rows | tuple[Rows, ...]) -> Self:
        rows, *columns = key if isinstance(key, tuple) else (key,)
        is_rows = isinstance(rows, slice) or np.asarray(rows).dtype.kind in "biu"
        is_whole = all(isinstance(c, slice) and c == slice(None) for c in columns)
        if np.isscalar(rows) or not (is_rows and is_whole):
            self._refuse()
        return type(self)(self.positions[rows])

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "The scorer reads X, but only stored predictions are scored here, and they "
            "come without features. Use a scorer that only passes X to the model's "
            "predict or predict_proba. Features reach the scorer of pruning_report, "
            "and that of a Tolerance in an estimator."
        )

    __array__ = __add__ = __sub__ = __mul__ = _refuse
    __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse


class Features:
    """The features of the scored rows, which are at `positions` in the user's X."""

    def __init__(self, X: Data, positions: Array) -> None:
        self._X, self._positions = X, positions
        self._digest: str | None = None
        self._keys: dict[int, bytes | str] = {}
        """The rows' `_row_keys` by position. They are slow, so all parts share them."""

    def take(self, rows: Array) -> Self:
        """Return the features of some of the rows."""
        part = type(self)(self._X, self._positions[rows])
        part._keys = self._keys
        return part

    def read(self) -> Data:
        """Return a copy of the rows, which a scorer may change."""
        X = take_rows(self._X, self._positions)
        self._digest = self._digest or joblib.hash(X)
        return X

    def locate(self, asked: Data) -> Rows:
        """Return where the rows that a scorer asks about stand in what was `read`."""
        if joblib.hash(asked) == self._digest:  # Identity would hide a change in place.
            return slice(None)
        positions, places = self._positions.tolist(), defaultdict(list)
        if new := [at for at in positions if at not in self._keys]:
            keys = _row_keys(take_rows(self._X, np.array(new)))
            self._keys.update(zip(new, keys, strict=True))
        for place, at in enumerate(positions):
            places[self._keys[at]].append(place)
        # Equal rows may have different answers, as out of bag, so they take turns.
        turns = {key: cycle(equal) for key, equal in places.items()}
        try:
            return np.array([next(turns[key]) for key in _row_keys(asked)], np.intp)
        except KeyError:
            raise TypeError(
                "The scorer asks the model about changed rows, but only its answers on "
                "X are stored. Use a scorer that predicts X, or some rows of X."
            ) from None


def _row_keys(X: Data) -> list[bytes | str]:
    """Return a value per row that equal rows share, even if they hold NaN."""
    if sparse.issparse(X):
        X = X.tocsr().sorted_indices()
        spans = (slice(*ends) for ends in pairwise(X.indptr))
        return [X.indices[at].tobytes() + X.data[at].tobytes() for at in spans]
    if isinstance(X, list | tuple):
        return list(map(repr, X))
    table = np.asarray(X)
    if table.dtype == object:
        return list(map(repr, table.tolist()))
    return [row.tobytes() for row in table]


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's answers, unrounded and in the precision that it gave them."""

    shares: Array
    """Class shares, or a regressor's predictions as one row, of shape (width, rows)."""
    decisions: Array
    """What ``predict`` says, encoded. A label need not be the likeliest class."""
    margins: Array | None = None
    """What ``decision_function`` says, which scorers of a ranking prefer."""
    has_proba: bool = True
    """False if the shares only stand in for probabilities that the model lacks."""

    @classmethod
    def of_vote(cls, vote: Array, classes: Array) -> Self:
        """Return the answers of a model that predicts the winner of its vote."""
        vote = np.asarray(vote, np.float64)
        shares = vote.clip(0, 1) if len(classes) else vote
        return cls(shares, task_of(classes).decide(shares))

    @classmethod
    def of_model(cls, model: Model, X: Data, classes: Array) -> Self:
        """Ask a fitted model, whose labels must be among the classes."""
        return cls.of_adapter(adapt(model), X, classes)

    @classmethod
    def of_adapter(cls, adapter: Adapter, X: Data, classes: Array) -> Self:
        """Ask a model of any kind, whose labels must be among the classes."""
        if not len(classes):
            numbers = adapter.predict_numbers(X)
            return cls(numbers[None], numbers)
        task, name, said = task_of(classes), adapter.name, adapter.predict_labels(X)
        decisions = task.encode(said, classes, f"{name}'s prediction", "the model")
        shares = 1.0 * task.ideal(decisions, classes)
        own = classes if adapter.classes is None else adapter.classes
        columns = task.encode(own, classes, name, "the model")
        has_all = np.array_equal(own, np.sort(classes))
        margins = adapter.predict_margins(X) if has_all else None
        if adapter.has_proba:
            given = adapter.predict_proba(X, as_given=True)
            shares = np.zeros_like(shares, np.result_type(given, np.float32))
            shares[columns] = given.T
        elif margins is not None and margins.ndim == 1:
            shares[columns] = softmax([np.zeros_like(margins), margins], axis=0)
        return cls(shares, decisions, margins, adapter.has_proba)

    def __len__(self) -> int:
        return len(self.decisions)

    def probabilities(self) -> Array:
        """Return the shares, unless they only stand in for probabilities."""
        if not self.has_proba:
            raise ValueError(
                "The scoring needs probabilities, but one of the models has no "
                "predict_proba. Use a scoring of labels, such as 'accuracy'."
            )
        return self.shares

    def take(self, rows: Rows) -> Self:
        """Return the answers on some rows."""
        margins = None if self.margins is None else self.margins[rows]
        shares, decisions = self.shares[:, rows], self.decisions[rows]
        return type(self)(shares, decisions, margins, self.has_proba)

    def followed_by(self, row: "Answers") -> Self:
        """Add one row, which may be another model's, or made up.

        Margins have no common scale, so it gets those of the row that is most like it.
        """
        shares = np.hstack([self.shares, row.shares], dtype=self.shares.dtype)
        margins = self.margins
        if margins is not None:
            nearest = np.abs(self.shares - row.shares).sum(axis=0).argmin()
            margins = np.concatenate([margins, margins[[nearest]]])
        decisions = np.append(self.decisions, row.decisions)
        return type(self)(shares, decisions, margins, self.has_proba)


Outputs = Answers | Array
"""A model's answers, or a vote of shape (width, rows) whose winner is predicted."""


_TIE_BREAK = 10.0 ** -(DECIMALS + 2)  # Rounding takes it off the probabilities.

Ask = Callable[[Data], Answers]


class _Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, ask: Ask) -> None:
        self.ask = ask

    def predict(self, X: Data) -> Array:
        return self.ask(X).decisions


class _Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, ask: Ask, classes: Array, like: Answers) -> None:
        self.ask, self.classes, self.like = ask, classes, like

    @property
    def classes_(self) -> Array:
        return np.sort(self.classes)  # Scorers assume sorted classes.

    def predict(self, X: Data) -> Array:
        return self.classes[self.ask(X).decisions]

    @available_if(lambda self: self.like.has_proba)
    def predict_proba(self, X: Data) -> Array:
        return self.ask(X).shares[np.argsort(self.classes)].T

    @available_if(lambda self: self.like.margins is not None)
    def decision_function(self, X: Data) -> Array | None:
        return self.ask(X).margins


def precomputed_model(ask: Ask, classes: Array, like: Answers) -> Model:
    """Return an estimator that answers by `ask`, with the methods that `like` shows."""
    return _Classifier(ask, classes, like) if len(classes) else _Regressor(ask)


def score_answers(
    scorer: Callable[..., float],
    y: Array,
    classes: Array,
    answers: Answers,
    sample_weight: Array | None = None,
    features: Features | None = None,
) -> float:
    """Score answers against encoded targets. Without `features`, X cannot be read."""
    X = _NoFeatures(np.arange(len(y))) if features is None else features.read()

    def ask(asked: Data) -> Answers:
        if features is not None:
            return answers.take(features.locate(asked))
        return answers if asked is X else answers.take(asked.positions)

    model = precomputed_model(ask, classes, like=answers)
    return _call(scorer, model, X, task_of(classes).decode(y, classes), sample_weight)


def score_shares(
    scorer: Callable[..., float],
    y: Array,
    classes: Array,
    vote: Array,
    sample_weight: Array | None = None,
    tie_winners: Array | None = None,
) -> float:
    """Score a vote of shape (width, rows), which the scorer gets as X and may alter.

    `tie_winners` names the class that is to win each row, among those that tie.
    """
    task = task_of(classes)
    if tie_winners is not None:
        # The scorer may reorder or subset X, so X itself must tell who wins.
        vote = level_ties(vote.T.copy()).T
        vote[tie_winners, np.arange(len(y))] += _TIE_BREAK

    def ask(X: Data) -> Answers:
        if not len(classes):
            return Answers(X.T, task.decide(X.T))
        # Shares that a scorer has scaled beyond 1 still decide by their size.
        return Answers(X.T.round(DECIMALS).clip(0, 1), X.argmax(axis=1))

    model = precomputed_model(ask, classes, like=ask(vote.T[:1]))
    return _call(scorer, model, vote.T, task.decode(y, classes), sample_weight)


def _call(
    scorer: Callable[..., float],
    model: Model,
    X: Data,
    y: Array,
    sample_weight: Array | None,
) -> float:
    options = {} if sample_weight is None else {"sample_weight": sample_weight}
    with config_context(skip_parameter_validation=True, enable_metadata_routing=False):
        return float(scorer(model, X, y, **options))
