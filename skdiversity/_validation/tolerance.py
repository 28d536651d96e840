"""``Tolerance``: the smallest model that is shown to lose no more than allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Literal, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._core.predictions.tasks import task_of
from .._core.utils.typing import Array, Params, Scoring
from .._scoring.paired import check_confidence, check_scoring, default_scoring
from ..criteria._registry import scores_numbers

Kept = Literal["shrunk trees", "members", "whole pool"]
Origin = Literal["check", "holdout", "oob"]

_ROWS = {"check": "check", "holdout": "held-out", "oob": "out-of-bag"}


class Tolerance(BaseEstimator):
    """Ask for the smallest model that loses at most `loss` against the whole pool.

    Pass it as ``n_estimators`` or as ``max_nodes``. Sizes are tried from the largest
    down, on rows that had no part in making the models, until one fails. A size passes
    if an upper confidence bound on the score that it loses is at most `loss`. Given a
    list of tolerances, a size must pass all. With a
    :class:`~skdiversity.search.Budget` as the search, they are tried by falling cost.

    If no size passes, pruning keeps the whole pool, which loses nothing. Where that is
    no choice, as for a stack, a shrunk estimator or a pool beyond the budget, ``fit``
    raises an error.

    Few rows give a large model. As a guide, a loss of 0.01 in accuracy cannot be shown
    with fewer than 230 rows, and it takes a few thousand to get a small model.

    Parameters
    ----------
    loss : float
        How much score may be lost, in the score's own units. With accuracy, 0.01 is one
        percentage point.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. By default, accuracy for a classifier and R²
        for a regressor. Accuracy hides a rare class, so by default a size also fails
        if it finds a third fewer rows of some class than the whole pool does, or loses
        half of its AUC above chance. A scorer gets the validation rows as X, except in
        :func:`select_members`, which has no X to give it.
    confidence : float, default=0.9
        The least chance that the model kept is within `loss` on new rows like those
        that judged it. At least 0.5, and below 1.

    Examples
    --------
    >>> from skdiversity import Tolerance
    >>> Tolerance(0.01, scoring="roc_auc")
    Tolerance(loss=0.01, scoring='roc_auc')
    """

    def __init__(
        self, loss: float, scoring: Scoring | None = None, confidence: float = 0.9
    ) -> None:
        self.loss = loss
        self.scoring = scoring
        self.confidence = confidence

    def check(self) -> None:
        """Refuse bad parameters before any work is done."""
        is_number = isinstance(self.loss, Real) and not isinstance(self.loss, bool)
        if not (is_number and 0 <= self.loss < inf):
            raise ValueError(
                "Tolerance's loss must be a finite number that is not negative, such "
                f"as 0.01 for one point of accuracy, but is {self.loss!r}."
            )
        check_confidence("Tolerance's confidence", self.confidence)
        if self.scoring is not None:
            check_scoring(self.scoring)

    def check_task(self, classes: Array) -> None:
        """Refuse a scoring that does not suit these classes; regression has none."""
        self.check()
        scoring = self.scoring_for(classes)
        is_numeric = isinstance(scoring, str) and scores_numbers(scoring)
        if is_numeric and task_of(classes).has_classes:
            raise ValueError(
                f"scoring={scoring!r} cannot score classes: it is for regression. Use "
                "one such as 'accuracy', or make_scorer if the labels are quantities."
            )
        check_scoring(scoring, classes)

    def scoring_for(self, classes: Array) -> Scoring:
        """Return the scoring, or the default for these classes."""
        return default_scoring(classes) if self.scoring is None else self.scoring


ToleranceLike = Tolerance | Sequence[Tolerance]


@dataclass(frozen=True)
class Tolerances:
    """One tolerance or several, all of which must hold."""

    each: tuple[Tolerance, ...]
    is_list: bool
    """Whether they came as a list, so that their results go back as one."""

    @classmethod
    def given_as(cls, name: str, value: object) -> Self | None:
        """Return the checked tolerances in an option, or None if it holds none."""
        each = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not any(isinstance(item, Tolerance) for item in each):
            return None
        for item in each:
            if not isinstance(item, Tolerance):
                raise ValueError(
                    f"A list as {name} may hold only tolerances, but has {item!r}."
                )
            item.check()
        return cls(each, is_list=not isinstance(value, Tolerance))

    def check_task(self, classes: Array) -> None:
        """Refuse a scoring that does not suit these classes; regression has none."""
        for tolerance in self.each:
            tolerance.check_task(classes)


@dataclass(frozen=True, eq=False)
class ToleranceResult:
    """What a :class:`Tolerance` kept, and the evidence for it.

    Attributes
    ----------
    estimate : float
        The score that the model kept lost against the whole pool on the validation
        rows; negative for a gain. It is a little optimistic, since they chose the size.
    bound : float
        The upper confidence bound on that loss. Both are zero if the whole pool was
        kept.
    loss, confidence : float
        What was asked for.
    scoring : str
        The name of the score.
    rows : {"check", "holdout", "oob"}
        Which rows judged: ``X_check``, rows that were set aside, or out-of-bag rows.
    n_rows : int
        How many rows judged.
    kept : {"shrunk trees", "members", "whole pool"}
        The kind of model that was kept.
    size : int
        Its size: nodes for shrunk trees, and otherwise members.
    path : dict of str to ndarray
        One entry per size tried, ready for ``pandas.DataFrame``: ``kept``, ``size``,
        ``estimate``, ``bound`` and whether it ``passed`` this tolerance.
    pool_score : float
        The whole pool's score on the validation rows.
    leak : str or None
        None, since ``fit`` refuses rows that are not fresh. A stored result may hold
        the evidence that its rows were not.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity import DiversityPruningClassifier, Tolerance
    >>> X, y = make_classification(1500, random_state=0)
    >>> forest = RandomForestClassifier(30, random_state=0)
    >>> model = DiversityPruningClassifier(forest, n_estimators=Tolerance(0.03))
    >>> model = model.fit(X[:500], y[:500], X_check=X[500:], y_check=y[500:])
    >>> model.tolerance_
    ToleranceResult
      Allowed: a loss of 0.03 in accuracy, with 90% confidence
      Judged on: 1,000 check rows
      Kept: ...
    """

    estimate: float
    bound: float
    loss: float
    confidence: float
    scoring: str
    rows: Origin
    n_rows: int
    kept: Kept
    size: int
    path: dict[str, Array]
    pool_score: float
    leak: str | None = None

    @property
    def shown(self) -> bool:
        """Whether the bound is within `loss`, as it is for all that ``fit`` returns."""
        return bool(self.bound <= self.loss)

    def __repr__(self) -> str:
        lines = [
            f"Allowed: a loss of {self.loss:g} in {self.scoring}, with "
            f"{100 * self.confidence:g}% confidence",
            f"Judged on: {self.n_rows:,} {_ROWS[self.rows]} rows",
        ]
        if self.leak is not None:
            lines += [f"Optimistic, and no promise: {self.leak}"]
        if self.kept == "whole pool":
            lines += [f"Kept: the whole pool of {self.size:,}, since no less passed"]
        elif self.shown:
            lines += [
                f"Kept: {describe_size(self.kept, self.size)}, with a loss of at most "
                f"{self.bound:.3g} ({self.estimate:.3g} on the rows that chose it)"
            ]
        else:
            lines += [
                f"Kept: {describe_size(self.kept, self.size)}, the largest size tried",
                f"Not shown, and no promise: {why_not(self.bound, self.loss)} "
                f"({self.estimate:.3g} on these rows)",
            ]
        for at in np.flatnonzero(~self.path["passed"] & self.shown):
            kept, size, bound = (self.path[k][at] for k in ("kept", "size", "bound"))
            reason = why_not(bound, self.loss)
            lines += [f"Refused: {describe_size(kept, size)}, since {reason}"]
        return "\n  ".join(["ToleranceResult", *lines])


Verdict = ToleranceResult | list[ToleranceResult]
"""A result for each tolerance, in a list if they came in one."""


def results_in(verdict: Verdict | None) -> list[ToleranceResult]:
    """Return the results as a list. They agree on the rows, and on what was kept."""
    if verdict is None:
        return []
    return verdict if isinstance(verdict, list) else [verdict]


def verdict_to_plain(verdict: Verdict | None) -> Params | list[Params] | None:
    """Return results as the plain values that a pickle holds."""
    if isinstance(verdict, list):
        return [dict(vars(result)) for result in verdict]
    return None if verdict is None else dict(vars(verdict))


def verdict_from_plain(plain: Params | list[Params] | None) -> Verdict | None:
    """Undo `verdict_to_plain`."""
    if isinstance(plain, list):
        return [ToleranceResult(**fields) for fields in plain]
    return None if plain is None else ToleranceResult(**plain)


def why_not(bound: float, loss: float) -> str:
    """Say why a size did not pass a tolerance."""
    if bound <= loss:
        return "it gives up a class, or half of the AUC"
    if bound == inf:
        return "these rows are too few, or lack a class"
    return f"the loss may be {bound:.3g}"


def describe_size(kept: str, size: int) -> str:
    """Name a model by its kind and size."""
    if kept == "shrunk trees":
        return f"shrunk trees of {size:,} nodes"
    return "1 member" if size == 1 else f"{size:,} members"
