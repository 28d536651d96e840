"""Blend a table of out-of-fold predictions."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer

from .._core.predictions.tasks import CLASSIFICATION, REGRESSION, Task
from .._core.utils.docs import shared_docs
from .._core.utils.parallel import Progress
from .._core.utils.typing import Array, Folds, Scoring
from .._scoring.known_scorers import recognise
from .._scoring.paired import check_scoring, scoring_name
from .._tables.labelled import LabelledTable
from .._tables.read import TableLike
from .._tables.schema import Schema, as_probabilities, fit_scales
from .._tables.table import Table
from .._tables.validation import guess_task
from .._validation.splits import N_FOLDS, group_codes, table_splits
from ..criteria._registry import scores_numbers
from .candidates import BlendRows, check_size
from .fit import check_max_members, fit_rows, folds_within
from .leaderboard import score_methods
from .result import Blend
from .surrogate import MAX_LEVELS, make_metric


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
    check_max_members(max_members)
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
    leaderboard = score_methods(votes, rows, metric, folds, codes, combiners)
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
