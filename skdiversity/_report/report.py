"""Set a small model beside its parent on test rows."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer

from .._core.frames import Frame
from .._core.models.inputs import column_names, count_rows, take_rows
from .._core.utils.checks import is_missing, show
from .._core.utils.typing import Array, Data, Model, Scoring
from .._scoring.known_scorers import is_made_of_a_metric
from .._scoring.paired import (
    PairedScores,
    check_confidence,
    check_scoring,
    scoring_name,
)
from .._validation.tolerance import results_in
from . import changes
from .costs import measure_costs
from .sample import Sample, is_ours, tolerances_of
from .table import PruningReport, ReportRow, by_column

Scorings = Scoring | Sequence[Scoring] | Mapping[str, Scoring]
_MOST_SEGMENTS = 1000
_ALWAYS_FEW = 50

Segments = dict[tuple[Hashable, Hashable], Array]
"""The rows of each group, under the name of its column and its label."""


def pruning_report(
    model: Model,
    X: Data,
    y: ArrayLike | None = None,
    *,
    scoring: Scorings | None = None,
    baseline: Model = None,
    sample_weight: ArrayLike | None = None,
    confidence: float = 0.9,
    threshold: float | None = None,
    segments: Data = None,
) -> PruningReport:
    """Show what a small model loses and what it saves against its parent, on test rows.

    Each score comes with the paired difference between the two models and an interval
    for it. Nodes, bytes and the time to predict follow, then the decisions that change,
    the mean predictions and the rows that change most. If the rows look like ones that
    either model was fitted on, the report says so.

    Parameters
    ----------
    model : estimator, Booster or ONNX model
        A fitted pruning or shrinking estimator, alone or in a pipeline or search. With
        a `baseline`, any fitted estimator, a bare model of LightGBM, XGBoost or
        CatBoost, an ``onnx.ModelProto`` or an onnxruntime session.
    X : array-like, data frame or sparse matrix
        Test rows, which had no part in ``fit``.
    y : array-like, default=None
        Their targets. Without them there are no scores, only how the models agree.
    scoring : str, callable, list or dict, default=None
        Scikit-learn scorers or their names. By default, accuracy, ROC AUC, log loss and
        Brier loss, or R², root mean squared error and mean absolute error. The scoring
        of any :class:`Tolerance` of the model then comes first.
    baseline : estimator, Booster or ONNX model, default=None
        The fitted model to compare with; it takes the same X as `model`. By default,
        the model's parent, if that was given fitted. One that ``fit`` trained was not
        kept, so without a baseline the model is scored alone.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights for the scores, shares and means.
    confidence : float, default=0.9
        The confidence of each two-sided interval.
    threshold : float, default=None
        Compare the decisions at this probability of the second of two classes, or at
        this prediction of a regressor. By default, those of ``predict``. The scores
        always judge the models as they are.
    segments : str, list, array-like, dict or data frame, default=None
        Groups of rows in which to compare the first score, or without `y` the
        agreement: one label per row, one or several names of columns of X, or a table
        of such labels. Each column may have up to 1,000 groups.

    Returns
    -------
    PruningReport
        It prints as tables in a terminal and in a notebook, and holds their figures.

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
    sample = Sample.of(model, baseline, X, y, sample_weight)
    if y is None or threshold is not None or segments is not None:
        sample.require_parent()
    scorings = _named_scorings(scoring, sample)
    groups = {} if segments is None else _read_segments(segments, sample)
    agreement = {} if sample.parent is None else changes.agreement(sample, threshold)

    scores = {name: _score(one, sample, confidence) for name, one in scorings.items()}
    costs, what_was_measured = measure_costs(sample, is_baseline=baseline is not None)
    leak = sample.why_not_fresh()
    notes = [*_notes(sample, scores, leak), what_was_measured]
    report = PruningReport(scores, costs, len(sample), confidence, bool(leak), notes)
    if agreement:
        report.agreement, report.threshold = agreement, threshold
        report.decisions = changes.changed_decisions(sample, threshold, confidence)
        report.means = changes.mean_predictions(sample)
        report.largest_changes = changes.largest_changes(sample)
    if groups:
        _add_segments(report, groups, sample, scorings)
    return report


def _notes(sample: Sample, scores: dict[str, ReportRow], leak: str | None) -> list[str]:
    notes, model = [], sample.pruned.model
    if leak:
        notes.append(
            f"The figures are optimistic and may favour either model, since {leak}. "
            "Pass rows that had no part in fitting."
        )
    if sample.parent is None:
        notes.append(
            "The parent was not kept, since fit trained it or the model was saved "
            "without it. To score it too, pass it fitted as baseline."
        )
    notes += [
        f"{name} has no interval, since the answers on X do not reproduce it."
        for name, row in scores.items()
        if sample.parent is not None and row.low is None
    ]
    for judged in results_in(model.tolerance_ if is_ours(model) else None):
        promise = f"at most {judged.loss:g} in {judged.scoring}"
        if not judged.shown:
            notes.append(f"No size was shown to lose {promise}, as was asked.")
        elif judged.leak is None:
            notes.append(
                f"The size was chosen to lose {promise}, with "
                f"{100 * judged.confidence:g}% confidence."
            )
    return notes


def _named_scorings(given: Scorings | None, sample: Sample) -> dict[str, Scoring]:
    """Return the scorings that were asked for, or the usual ones, checked."""
    if sample.y is None:
        if given is not None:
            raise ValueError("scoring needs the targets. Pass y, or leave scoring out.")
        return {}
    if given is None:
        tolerances = tolerances_of(sample.pruned.model)
        asked = [tolerance.scoring_for(sample.classes) for tolerance in tolerances]
        given = {scoring_name(one): one for one in [*asked, *_usual_scorings(sample)]}
    named = _named(given)
    for scoring in named.values():
        check_scoring(scoring, sample.classes)
    return named


def _usual_scorings(sample: Sample) -> list[str]:
    if not (n_classes := len(sample.classes)):
        return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    if not sample.has_proba:
        return ["accuracy"]
    if len(np.unique(sample.rows.y)) < n_classes:
        return ["accuracy", "neg_log_loss", "neg_brier_score"]
    area = "roc_auc" if n_classes == 2 else "roc_auc_ovr"
    return ["accuracy", area, "neg_log_loss", "neg_brier_score"]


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


def _score(scoring: Scoring, sample: Sample, confidence: float) -> ReportRow:
    """Return the scores, with an interval if the answers on the rows explain them."""
    if is_made_of_a_metric(scoring):
        return _from_answers(scoring, sample, confidence)
    # A user's own scorer may ask for anything, so it gets the models themselves.
    weight = sample.rows.sample_weight
    options = {} if weight is None else {"sample_weight": weight}
    y, scores = take_rows(sample.given_y, sample.positions), []
    for one, answers in zip(sample.models, sample.answers, strict=True):
        model, X = one.as_estimator(sample.classes, answers), sample.features()
        scores.append(float(get_scorer(scoring)(model, X, y, **options)))
    if sample.parent is None:
        return ReportRow(None, scores[0])
    own = ReportRow(scores[0], scores[1], scores[1] - scores[0])
    with suppress(AttributeError, TypeError):
        stored = _from_answers(scoring, sample, confidence)
        if np.allclose(np.array(stored[:2], float), scores, rtol=1e-6, atol=0):
            return own._replace(low=stored.low, high=stored.high)
    return own


def _from_answers(scoring: Scoring, sample: Sample, confidence: float) -> ReportRow:
    paired = PairedScores(scoring, sample.rows, sample.answers[0])
    if sample.parent is None:
        return ReportRow(None, paired.reference_score)
    difference = paired.difference(sample.answers[1], confidence)
    return ReportRow(
        paired.reference_score, paired.score(sample.answers[1]), *difference
    )


def _read_segments(given: Data, sample: Sample) -> Segments:
    """Return the groups of one or several columns. Missing labels make one group."""
    found: Segments = {}
    for name, column in _columns(given, sample.X).items():
        title = "segments" if name is None else f"segments {name!r}"
        if isinstance(column, np.ndarray) and column.dtype.kind in "mM":
            # Finer units would become integers.
            column = column.astype(f"{column.dtype.kind}8[us]")
        labels = np.asarray(column, dtype=object)
        if labels.shape != (count_rows(sample.X),):
            raise ValueError(
                f"{title} has the shape {labels.shape}, but X has "
                f"{count_rows(sample.X)} rows. Pass one label per row, the names of "
                "columns of X, or a dict of names to labels."
            )
        groups = defaultdict(list)
        for row, label in enumerate(labels[sample.positions]):
            groups[None if is_missing(label) else label].append(row)
        most = min(_MOST_SEGMENTS, max(_ALWAYS_FEW, len(sample) // 2))
        if len(groups) > most:
            raise ValueError(
                f"{title} has {len(groups):,} different values in {len(sample):,} "
                f"rows, and at most {most:,} can be compared. Put them into bins."
            )
        found |= {(name, label): np.array(rows) for label, rows in groups.items()}
    return found


def _columns(given: Data, X: Data) -> Mapping[Hashable, Data]:
    if isinstance(given, Mapping):
        return given
    if (names := column_names(given)) is not None:
        return {name: _column(given, name) for name in names}
    is_list = isinstance(given, list | tuple)
    if np.isscalar(given) or (is_list and _are_names(given, X)):
        return {name: _column(X, name) for name in (given if is_list else [given])}
    return {getattr(given, "name", None) or None: given}


def _are_names(given: list[Hashable], X: Data) -> bool:
    names = column_names(X) or []
    return len(given) != count_rows(X) and 0 < len(given) <= len(names)


def _column(table: Data, name: Hashable) -> Data:
    frame = Frame.of(table)
    if frame is None or name not in frame.names:
        names = column_names(table)
        found = f"has the columns {show(names)}" if names else "has no column names"
        raise ValueError(
            f"segments names the column {name!r}, but X {found}. Pass one of its "
            "columns' names, or one label per row."
        )
    return frame.get(name).entries()


def _add_segments(
    report: PruningReport, groups: Segments, whole: Sample, scorings: dict[str, Scoring]
) -> None:
    """Compare the models in each group, by the first score or else by agreement."""
    agreement = "same_decision" if report.decisions else "neg_mean_change"
    name, records = next(iter(scorings), agreement), []
    for (column, label), rows in groups.items():
        part, row = whole.take(rows), ReportRow(None, None)
        if not scorings:
            row = changes.closeness(part, report.threshold, report.confidence)
        else:  # A group may lack a class that the scorer needs.
            with warnings.catch_warnings(action="ignore"), suppress(ValueError):
                row = _score(scorings[name], part, report.confidence)
        records.append((column, label, len(rows), *row))
    table = by_column(["column", "segment", "rows", *ReportRow._fields], records)
    # The largest loss comes first, and an undefined one last.
    order = np.argsort(np.array(table["difference"], float), kind="stable")
    report.segments = {key: [cells[at] for at in order] for key, cells in table.items()}
    report.segment_scoring = name
