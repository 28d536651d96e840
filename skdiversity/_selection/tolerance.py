"""``Tolerance``: the smallest model that is shown to lose no more than allowed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil, inf
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._scores.paired import (
    PairedScores,
    check_confidence,
    check_scoring,
    default_scoring,
    scoring_name,
)
from .._scores.rows import ScoredRows
from .._utils.typing import Array, Scoring
from ..criteria._registry import scores_numbers

Kept = Literal["shrunk trees", "members", "whole pool"]
JudgedOn = Literal["check", "holdout", "oob"]

LADDER_RATIO = 0.8
FALLBACK_RISK = 0.25
"""The part of the risk that a ladder leaves to those that may follow it."""

_ROWS = {"check": "check", "holdout": "held-out", "oob": "out-of-bag"}


class Tolerance(BaseEstimator):
    """Ask for the smallest model that loses at most `loss` against the whole pool.

    Pass it as ``n_estimators`` or as ``max_nodes``. Sizes are tried from the largest
    down, on rows that had no part in making the models, until one fails. A size passes
    if an upper confidence bound on the score that it loses is at most `loss`. If none
    passes, the whole pool is kept.

    Few rows give a large model. As a guide, a loss of 0.01 in accuracy cannot be shown
    with fewer than 230 rows, and it takes a few thousand to get a small model.

    Parameters
    ----------
    loss : float
        How much score may be lost, in the score's own units. With accuracy, 0.01 is one
        percentage point.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. By default, accuracy for a classifier and R²
        for a regressor. A scorer sees the model's predictions, not the features.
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
        if len(classes) and isinstance(scoring, str) and scores_numbers(scoring):
            raise ValueError(
                f"scoring={scoring!r} cannot score classes: it is for regression. Use "
                "one such as 'accuracy', or make_scorer if the labels are quantities."
            )
        check_scoring(scoring, classes)

    def scoring_for(self, classes: Array) -> Scoring:
        """Return the scoring, or the default for these classes."""
        return default_scoring(classes) if self.scoring is None else self.scoring


@dataclass(frozen=True, eq=False)
class ToleranceResult:
    """What a :class:`Tolerance` kept, and the evidence for it.

    Attributes
    ----------
    estimate : float
        The score that the model kept lost against the whole pool on the judging rows;
        negative for a gain. It is a little optimistic, since these rows chose the size.
    bound : float
        The upper confidence bound on that loss, which is at most `loss`. Both are zero
        if the whole pool was kept.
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
        ``estimate``, ``bound`` and ``passed``.
    pool_score : float
        The whole pool's score on the judging rows.
    leak : str or None
        The evidence, if there is any, that the judging rows were not fresh.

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
    rows: JudgedOn
    n_rows: int
    kept: Kept
    size: int
    path: dict[str, Array]
    pool_score: float
    leak: str | None = None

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
        else:
            lines += [
                f"Kept: {_describe(self.kept, self.size)}, with a loss of at most "
                f"{self.bound:.3g} ({self.estimate:.3g} on the rows that chose it)"
            ]
        for at in np.flatnonzero(~self.path["passed"]):
            kept, size, bound = (self.path[k][at] for k in ("kept", "size", "bound"))
            why = f"the loss may be {bound:.3g}"
            if bound == inf:
                why = "these rows are too few, or lack a class"
            lines += [f"Refused: {_describe(kept, size)}, since {why}"]
        return "\n  ".join(["ToleranceResult", *lines])


def _describe(kept: str, size: int) -> str:
    if kept == "shrunk trees":
        return f"shrunk trees of {size:,} nodes"
    return f"{size:,} member{'s' * (int(size) != 1)}"


class _Trial(NamedTuple):
    kept: Kept
    size: int
    estimate: float
    bound: float
    passed: bool


def size_ladder(largest: int, smallest: int = 1) -> list[int]:
    """Return sizes from `largest` down to `smallest`, each a fifth below the last."""
    sizes, size = [], largest
    while size > smallest:
        sizes.append(size)
        size = min(size - 1, ceil(size * LADDER_RATIO))
    return [*sizes, smallest] if largest >= smallest else []


def smallest_passing(
    tolerance: Tolerance,
    rows: ScoredRows,
    whole: Array,
    ladders: Mapping[Kept, Iterable[tuple[int, Array]]],
    *,
    whole_size: int,
    judged_on: JudgedOn,
    leak: str | None = None,
) -> ToleranceResult:
    """Go down a ladder of models until one fails, and keep the one before it.

    A false promise needs the first model that truly loses too much to pass. That is one
    test, so a ladder needs no correction for its length. Each further ladder is one
    more such test, so the ladders share the risk.

    Parameters
    ----------
    tolerance : Tolerance
        What may be lost.
    rows : ScoredRows
        Rows that had no part in making the models or in fixing their sizes.
    whole : ndarray of shape (width, n_rows)
        The whole pool's outputs on those rows.
    ladders : mapping of str to iterable of (int, ndarray)
        For each kind of model, sizes and outputs from the largest down. A ladder is
        only read if the first model of each earlier ladder failed.
    whole_size : int
        The number of members in the whole pool.
    judged_on : {"check", "holdout", "oob"}
        Where the rows came from.
    leak : str, default=None
        Any evidence that the rows had a part in the models after all.
    """
    scoring = tolerance.scoring_for(rows.classes)
    paired = PairedScores(scoring, rows, whole)
    best, trials = _Trial("whole pool", whole_size, 0.0, 0.0, True), []
    risk_left = 1 - tolerance.confidence
    for position, (kept, ladder) in enumerate(ladders.items(), start=1):
        risk = risk_left * (1 if position == len(ladders) else 1 - FALLBACK_RISK)
        risk_left -= risk
        for size, outputs in ladder:
            estimate, bound = paired.loss(outputs, 1 - risk)
            trials.append(_Trial(kept, size, estimate, bound, bound <= tolerance.loss))
            if not trials[-1].passed:
                break
            best = trials[-1]
        if best.kept == kept:
            break
    types = str, int, float, float, bool
    path: dict[str, Array] = {
        field: np.array([getattr(trial, field) for trial in trials], dtype)
        for field, dtype in zip(_Trial._fields, types, strict=True)
    }
    return ToleranceResult(
        estimate=best.estimate,
        bound=best.bound,
        loss=tolerance.loss,
        confidence=tolerance.confidence,
        scoring=scoring_name(scoring),
        rows=judged_on,
        n_rows=len(rows),
        kept=best.kept,
        size=int(best.size),
        path=path,
        pool_score=paired.reference_score,
        leak=leak,
    )
