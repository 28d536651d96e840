"""Blend a table of out-of-fold predictions, and cross-validate the whole procedure."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.tasks import CLASSIFICATION, REGRESSION, Task, encode
from .._core.utils.checks import is_count
from .._core.utils.docs import shared_docs
from .._core.utils.parallel import Progress
from .._core.utils.typing import Array, Data, Folds, Model, Scoring
from .._scoring.answers import Answers
from .._scoring.areas import AreaMetric
from .._scoring.confusion import ConfusionMetric
from .._scoring.influence import Influence, MeanLoss, ScoredRows, closed_form
from .._scoring.known_scorers import recognise
from .._scoring.paired import Jackknife, check_scoring, scoring_name
from .._tables.labelled import LabelledTable
from .._tables.read import TableLike
from .._tables.schema import Schema, as_probabilities, fit_scales
from .._tables.table import Table
from .._tables.validation import guess_task
from .._validation.splits import N_FOLDS, Split, group_codes, table_splits
from ..criteria._registry import scores_numbers
from .candidates import BlendRows, check_size
from .combiner import Combiner, Decision, Numbers
from .fit import fit_rows, folds_within
from .metric import MAX_LEVELS, BlendMetric, make_metric
from .result import Blend, Leaderboard


@shared_docs
def blend_predictions(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    scoring: Scoring | None = None,
    max_members: int | None = None,
    cv: Folds | ArrayLike = 5,
    groups: ArrayLike | None = None,
    id_column: str | None = None,
    classes: ArrayLike | None = None,
    mask: TableLike | None = None,
    sample_weight: ArrayLike | None = None,
    verbose: int = 0,
) -> Blend:
    """Fit a blend of few members to a metric, and estimate its score.

    A weighted mean and several linear stacks are cross-validated, and mixed by their
    held-out predictions. Members that add about nothing are dropped, and a threshold,
    class scales or cut points are fitted if the metric judges labels. All of this is
    repeated within each fold of ``cv`` for the score. The result is deterministic.

    The predictions must come from rows that the members were not trained on.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels, of any type, or numbers.
    $table
        For a numeric target, or for grades that regressors predict, pass one column of
        numbers per member. AUC and average precision also take ranks and margins.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. By default, "neg_log_loss" for classes and
        "neg_mean_squared_error" for numbers.
    max_members : int, default=None
        The most members to keep.
    cv : int, splitter, column of folds or list of (train, test), default=5
        The folds, for the score and within the fit. For rows in order of time, pass
        ``TimeSeriesSplit()``.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay in one fold, and count as one for the standard error.
    id_column : str, default=None
        The column by which the rows of ``y_true`` and of the frames are matched.
    $classes
    mask : array-like of bool of shape (n_samples, n_members), default=None
        False where a member gives no answer. The mean of the other members' answers
        stands in for it, as it does in :meth:`Blend.predict`.
    $sample_weight
    verbose : int, default=0
        If positive, print the progress.

    Returns
    -------
    Blend
        With the kept ``names``, the ``cv_score`` and a ``leaderboard``. Its ``predict``
        and ``predict_proba`` apply it to new predictions.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity import blend_predictions
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=500)
    >>> noise = {"gbm": 0.3, "mlp": 0.4, "knn": 5.0}
    >>> table = {name: y + rng.normal(0, size, 500) for name, size in noise.items()}
    >>> blend = blend_predictions(y, table, scoring="r2")
    >>> blend.names, round(blend.cv_score, 2)
    (['gbm', 'mlp'], 0.95)
    """
    if y_true is None:
        raise ValueError("y_true is None, but a blend is fitted to the true targets.")
    if max_members is not None and not (is_count(max_members) and max_members > 0):
        raise ValueError(
            f"max_members must be None or a count of at least 1, not {max_members!r}."
        )
    if scoring is not None:
        check_scoring(scoring)
    given = LabelledTable(
        y_true,
        predictions,
        id_column=id_column,
        classes=classes,
        mask=mask,
        sample_weight=sample_weight,
        groups=groups,
        check_size=check_size,
    )
    assert given.y is not None
    scales = fit_scales(given.table, given.y) if _only_ranks(scoring) else {}
    given.table = table = as_probabilities(given.table, scales)
    votes = given.encode(_choose_task(scoring, classes, given.y, table))
    metric = make_metric(scoring, votes)
    folds = table_splits(
        votes, given.folds(N_FOLDS if cv is None else cv), given.groups
    )
    assert folds is not None
    strata, codes = votes.task.strata(votes.y), group_codes(votes, given.groups)

    rows, everything = BlendRows.read(votes, abstains=True), np.arange(votes.n_rows)
    progress, combiners = Progress("fitting blends", len(folds) + 1, verbose), []
    for train in [*(train for train, _ in folds), everything]:
        inner = folds_within(folds, train, strata, codes)
        part = rows if train is everything else rows.take(train)
        combiners.append(fit_rows(part, metric, max_members, inner))
        progress.advance()
    combiner = combiners.pop()
    leaderboard = _leaderboard(votes, rows, metric, folds, codes, combiners)
    schema = Schema(table.names, votes.classes, table.headers, given.id_column, scales)
    return Blend(combiner, schema, scoring_name(metric.scoring), leaderboard)


def _only_ranks(scoring: Scoring | None) -> bool:
    known = None if scoring is None else recognise(scoring)
    return known is not None and known.reads_shares


def _choose_task(
    scoring: Scoring | None, classes: ArrayLike | None, y: Array, table: Table
) -> Task:
    """Tell classes from numbers by the scorer if it can, or else by the table."""
    are_numbers = {y.dtype.kind, table.values.dtype.kind} <= set("biuf")
    if classes is not None or (table.values.ndim == 3 and table.values.shape[2] > 1):
        return CLASSIFICATION
    if are_numbers and scoring is not None and scores_numbers(get_scorer(scoring)):
        return REGRESSION
    if are_numbers and (n_values := len(np.unique(y))) > MAX_LEVELS:
        if scoring is not None:
            reads_classes = isinstance(scoring, str) or recognise(scoring) is not None
            return guess_task(y, table) if reads_classes else REGRESSION
        if table.holds_labels and guess_task(y, table) == CLASSIFICATION:
            raise ValueError(
                f"The target has {n_values} different whole numbers, and the "
                "predictions are whole too, so they could be labels or amounts. Pass "
                "scoring=, such as 'neg_mean_squared_error' or 'accuracy'."
            )
    return guess_task(y, table)


def _leaderboard(
    votes: PredictionMatrix,
    rows: BlendRows,
    metric: BlendMetric,
    folds: list[Split],
    groups: Array | None,
    combiners: list[Combiner],
) -> Leaderboard:
    """Pool the answers on each fold's test rows; its combiner saw only the others."""
    everyone, like = np.arange(votes.n_members), combiners[0]
    best = _best_members(votes, rows, metric, like, folds)
    methods = {
        "blend": combiners,
        "best single member": [_plain_mean(like, metric, everyone[[m]]) for m in best],
        "mean of all": [_plain_mean(like, metric, everyone)] * len(folds),
    }
    tests = [test for _, test in folds]
    tested, parts = np.concatenate(tests), [rows.take(test) for test in tests]
    # A row that several folds test counts once, and so does a group.
    units = tested if groups is None else groups[tested]
    by_unit = _influence(metric.scoring, votes, tested, units)
    fold_of = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
    by_fold = _influence(metric.scoring, votes, tested, fold_of)
    scores, errors = np.empty((2, len(methods)))
    for at, method in enumerate(methods.values()):
        said = [_answer(*pair) for pair in zip(method, parts, strict=True)]
        answers = Answers(
            np.hstack([part.shares for part in said]),
            np.hstack([part.decisions for part in said]),
        )
        scores[at] = by_unit.score(answers)
        # Folds differ by more than their rows explain if the data drifts in time.
        errors[at] = np.fmax(_error(by_unit, answers), _error(by_fold, answers))
    return {"method": list(methods), "score": scores, "standard_error": errors}


def _answer(combiner: Combiner, rows: BlendRows) -> Answers:
    own = rows.of(combiner.members)
    shares = combiner.combine(own.outputs, own.usable)
    return Answers(shares, combiner.decide(shares))


def _plain_mean(like: Combiner, metric: BlendMetric, members: Array) -> Combiner:
    """Return the mean of some members, altered only as far as the scorer needs."""
    link, decision = like.link, None
    if isinstance(link, Numbers):
        link = Numbers(link.for_zero or link.low)
        if (labels := metric.labels) is not None:
            decision = Decision(labels, np.ones(1), (labels[1:] + labels[:-1]) / 2)
    mean = np.full(len(members), 1 / len(members))
    return Combiner(members, link, mean, [], np.empty(0), like.blank, decision=decision)


def _best_members(
    votes: PredictionMatrix,
    rows: BlendRows,
    metric: BlendMetric,
    like: Combiner,
    folds: list[Split],
) -> Array:
    """Return the member that scores best on each fold's training rows."""
    trains = [train for train, _ in folds]
    everywhere = _influence(metric.scoring, votes, np.arange(votes.n_rows))
    members = (_plain_mean(like, metric, np.array([m])) for m in range(votes.n_members))
    answers = (_answer(member, rows) for member in members)
    if isinstance(everywhere, MeanLoss):  # One pass over the rows serves every fold.
        weights = np.zeros((len(folds), votes.n_rows))
        for weight, train in zip(weights, trains, strict=True):
            weight[train] = votes.row_weight[train]
        return np.argmin([weights @ everywhere.losses(own) for own in answers], axis=0)
    scorers = [_scorer_on(metric.scoring, votes, train) for train in trains]
    scores = [
        [score(own.take(train)) for score, train in zip(scorers, trains, strict=True)]
        for own in answers
    ]
    return np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)


def _scorer_on(
    scoring: Scoring, votes: PredictionMatrix, rows: Array
) -> Callable[[Answers], float]:
    part, known = votes.take(rows), recognise(scoring)
    fast = known.bind(part.y, part.classes, part.sample_weight) if known else None
    if fast is None:
        return _influence(scoring, votes, rows).score
    if isinstance(fast, AreaMetric):
        return lambda answers: float(fast(answers.shares[None])[0])
    return lambda answers: fast.score(answers.decisions)


def _influence(
    scoring: Scoring, votes: PredictionMatrix, rows: Array, units: Array | None = None
) -> Influence:
    scored = ScoredRows(votes.y[rows], votes.classes, votes.row_weight[rows], units)
    exact = closed_form(scoring, scored) if isinstance(scoring, str) else None
    return exact or Jackknife(scored, _fast_scorer(scoring, votes.classes))


def _fast_scorer(scoring: Scoring, classes: Array) -> Scoring:
    """Return a scorer of labels without scikit-learn's checks, which take most time."""
    known, scorer = recognise(scoring), get_scorer(scoring)
    if known is None or known.reads_shares or not len(classes):
        return scoring

    def score(
        model: Model, X: Data, y: Array, sample_weight: Array | None = None
    ) -> float:
        fast = known.bind(encode(y, classes), classes, sample_weight)
        if isinstance(fast, ConfusionMetric):
            return fast.score(encode(model.predict(X), classes))
        return float(scorer(model, X, y, sample_weight=sample_weight))

    return score


def _error(influence: Influence, answers: Answers) -> float:
    """Return the standard error, or NaN if the rows define none."""
    if influence.rows.n_units < 2 or not np.isfinite(influence.score(answers)):
        return np.nan
    effects = influence.effects(answers)
    if isinstance(influence, Jackknife):  # Its effects allow for being few.
        return float(np.linalg.norm(effects))
    return float(np.sqrt(len(effects)) * effects.std(ddof=1))
