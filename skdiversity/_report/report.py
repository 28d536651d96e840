"""Set a pruned model beside its parent on test rows."""

import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from .._pool.members.costs import count_parts
from .._pool.members.inputs import as_rows, take_rows
from .._scores.paired import (
    PairedScores,
    check_confidence,
    check_scoring,
    scoring_name,
)
from .._scores.rows import ScoredRows
from .._utils.typing import Data, Model, Scoring
from .contenders import (
    Contender,
    find_parent,
    find_pruned,
    rows_to_score,
    tolerance_of,
    why_not_fresh,
)
from .table import PruningReport, ReportRow

Scorings = Scoring | Sequence[Scoring] | Mapping[str, Scoring]

_MOST_REPEATS = 7
_SECONDS_OF_REPEATS = 0.5


def pruning_report(
    model: Model,
    X: Data,
    y: ArrayLike,
    *,
    scoring: Scorings | None = None,
    baseline: Model = None,
    sample_weight: ArrayLike | None = None,
    confidence: float = 0.9,
) -> PruningReport:
    """Show what pruning cost and what it saved, on test rows.

    Each score comes with the paired difference between the two models and an interval
    for it. Members, nodes, pickled bytes and the time to predict follow. If the rows
    look like ones that the model or its pool was fitted on, the report says so.

    Parameters
    ----------
    model : DiversityPruningClassifier or DiversityPruningRegressor
        Fitted. It may end a pipeline or be the best of a search.
    X, y : array-like
        Test rows, which had no part in ``fit``.
    scoring : str, callable, list or dict, default=None
        Scikit-learn scorers or their names. By default, accuracy, ROC AUC, log loss and
        Brier loss, or R², root mean squared error and mean absolute error. The scoring
        of the model's :class:`Tolerance`, if it has one, then comes first.
    baseline : estimator, default=None
        The fitted model to compare with; it takes the same X as `model`. By default,
        the pool, if it was given fitted. A pool that ``fit`` trained was not kept, so
        without a baseline only its counts of members and nodes are shown.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights for the scores.
    confidence : float, default=0.9
        The confidence of each two-sided interval.

    Returns
    -------
    PruningReport
        It prints as a table in a terminal and in a notebook, and maps names to figures.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity import DiversityPruningClassifier, pruning_report
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(50, random_state=0).fit(X[::2], y[::2])
    >>> model = DiversityPruningClassifier(forest, n_estimators=10).fit(X[::2], y[::2])
    >>> report = pruning_report(model, X[1::2], y[1::2], scoring="accuracy")
    >>> report
    Pruning report on 89 test rows
    ...
    >>> report["members"].parent, report["members"].pruned
    (50, 10)
    """
    check_confidence("confidence", confidence)
    pruned, X = find_pruned(model), as_rows(X)
    parent = find_parent(pruned, y, baseline)
    rows = rows_to_score(pruned.classes, X, y, sample_weight)
    if scoring is None:
        scoring = _default_scorings(pruned, parent, rows)
    scores = _score(_named(scoring), pruned, parent, X, rows, confidence)
    costs = _measure(pruned, parent, X, is_baseline=baseline is not None)

    notes = []
    if reason := why_not_fresh(pruned, X, y):
        notes.append(
            f"The scores are optimistic and may favour either model, since {reason}. "
            "Pass rows that had no part in fitting."
        )
    if baseline is not None:
        notes.append(f"The parent is the baseline, {type(baseline).__name__}.")
    elif parent is None:
        notes.append(
            "The parent was not kept, since fit trained it or the model was saved "
            "without it. To score it too, pass it fitted as baseline."
        )
    if (judged := pruned.model.tolerance_) is not None and judged.leak is None:
        notes.append(
            f"The size was chosen to lose at most {judged.loss:g} in {judged.scoring}, "
            f"with {100 * judged.confidence:g}% confidence."
        )
    return PruningReport(scores, costs, len(rows), confidence, bool(reason), notes)


def _default_scorings(
    pruned: Contender, parent: Contender | None, rows: ScoredRows
) -> list[Scoring]:
    n_classes = len(rows.classes)
    usual: list[Scoring] = ["accuracy"]
    if not n_classes:
        usual = ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    elif len(np.unique(rows.y)) == n_classes:
        usual += ["roc_auc" if n_classes == 2 else "roc_auc_ovr"]
    if n_classes:
        usual += ["neg_log_loss", "neg_brier_score"]
    if (tolerance := tolerance_of(pruned.model)) is not None:
        usual.insert(0, tolerance.scoring_for(rows.classes))
    if parent is None or parent.has_proba:
        return usual
    return [one for one in usual if one == "accuracy" or not n_classes]


def _named(scorings: Scorings) -> dict[str, Scoring]:
    if isinstance(scorings, Mapping):
        return dict(scorings)
    if isinstance(scorings, str) or not isinstance(scorings, Collection):
        scorings = [scorings]
    named: dict[str, Scoring] = {}
    for scoring in scorings:
        name = scoring_name(scoring)
        if named.setdefault(name, scoring) != scoring:
            raise ValueError(
                f"Two scorers are called {name!r}. Pass a dict of names to scorers."
            )
    return named


def _score(
    scorings: Mapping[str, Scoring],
    pruned: Contender,
    parent: Contender | None,
    X: Data,
    rows: ScoredRows,
    confidence: float,
) -> dict[str, ReportRow]:
    for scoring in scorings.values():
        check_scoring(scoring, rows.classes)
    models = [pruned] if parent is None else [parent, pruned]
    first, *others = [model.answers(X, rows.classes) for model in models]
    scores = {}
    for name, scoring in scorings.items():
        paired = PairedScores(scoring, rows, first)
        if others:
            difference = paired.difference(others[0], confidence)
            own = paired.score(others[0])
            scores[name] = ReportRow(paired.reference_score, own, *difference)
        else:
            scores[name] = ReportRow(None, paired.reference_score)
    return scores


def _measure(
    pruned: Contender, parent: Contender | None, X: Data, is_baseline: bool
) -> dict[str, ReportRow]:
    pruner = pruned.model
    members, nodes = pruner.pool_diversity_["n_members"], pruner.pool_n_nodes_
    if is_baseline and parent is not None:
        members, nodes = count_parts(parent.model)
    costs = {"members": ReportRow(members, pruner.n_estimators_)}
    if nodes is not None or pruner.n_nodes_ is not None:
        costs["nodes"] = ReportRow(nodes, pruner.n_nodes_)
    measures: dict[str, Callable[[Contender], float | None]] = {
        "bytes": _pickled_size,
        "row_seconds": partial(_time, take_rows(X, np.arange(1))),
        "batch_seconds": partial(_time, X),
    }
    for name, measure in measures.items():
        before = None if parent is None else measure(parent)
        costs[name] = ReportRow(before, measure(pruned))
    return costs


class _ByteCounter:
    """A file that keeps nothing, so that a large forest is not held twice."""

    n_bytes = 0

    def write(self, data: bytes) -> None:
        self.n_bytes += memoryview(data).nbytes


def _pickled_size(contender: Contender) -> int | None:
    counter, model = _ByteCounter(), contender.model
    try:
        pickle.dump([*contender.steps, model] if contender.steps else model, counter, 5)
    except (AttributeError, TypeError, pickle.PicklingError):
        return None
    return counter.n_bytes


def _time(X: Data, contender: Contender) -> float:
    """Return the best of a few timings of ``predict``."""
    seconds: list[float] = []
    while len(seconds) < _MOST_REPEATS and sum(seconds) < _SECONDS_OF_REPEATS:
        start = perf_counter()
        contender.predict(X)
        seconds.append(perf_counter() - start)
    return min(seconds)
