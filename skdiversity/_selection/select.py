"""Choose members from a matrix of predictions."""

from dataclasses import replace as changed

import numpy as np
from numpy.typing import ArrayLike

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import MEAN
from .._predictions.tally import against_pool_vote
from .._predictions.tasks import CLASSIFICATION, REGRESSION, Task
from .._predictions.validation import as_matrix, as_prediction_array
from .._utils.checks import draw_seed
from .._utils.docs import shared_docs
from .._utils.typing import Array, RandomState
from ..criteria._registry import CriterionLike, tasks_of
from ..search import Search
from .judge import Judge, divide_rows
from .plan import Plan, WeightsLike, make_plan
from .result import Selection, describe_path
from .sizing import Problem, Sized
from .tolerance import JudgedOn, Tolerance
from .weights import selection_weights


def select(
    votes: PredictionMatrix, plan: Plan, seed: int, judge: Judge | None = None
) -> Selection:
    """Carry out a plan on predictions that have no uninformative row."""
    problem = pose(votes, plan, seed, judge)
    return conclude(problem, plan.sizing.solve(problem))


def pose(
    votes: PredictionMatrix, plan: Plan, seed: int, judge: Judge | None
) -> Problem:
    """Apply a plan to predictions, up to the choice of a size."""
    plan.check_pool(votes.n_members)
    weights = selection_weights(plan.weights, votes)
    search = plan.criterion, plan.search, plan.replace
    return Problem(votes, *search, weights, seed, plan.weight_fitter, judge)


def conclude(problem: Problem, sized: Sized) -> Selection:
    """Describe the outcome of a search."""
    votes, trace = problem.votes, sized.trace
    path = describe_path(votes, trace.subsets, trace.values, problem.weights)
    return Selection(
        indices=sized.blend.indices,
        weights=sized.blend.weights,
        path=path | sized.columns,
        voting=sized.blend.rule.name,
        size=sized.size,
        pool_weights=problem.weights,
        optimal=None if trace.gap is None else trace.gap == 0,
        gap=trace.gap,
        tolerance=sized.tolerance,
        rule=sized.blend.rule,
        classes=votes.classes,
    )


def label_by_pool_vote(votes: PredictionMatrix, plan: Plan) -> PredictionMatrix:
    """Stand the whole pool's vote in for labels that were not given."""
    return against_pool_vote(votes, selection_weights(plan.weights, votes))


@shared_docs
def select_members(
    y_true: ArrayLike | None,
    predictions: ArrayLike,
    *,
    criterion: CriterionLike = "brier",
    n_estimators: int | float | str | Tolerance = "auto",
    search: str | Search = "forward",
    replace: bool = False,
    voting: str = "auto",
    weights: WeightsLike = "auto",
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: RandomState = None,
) -> Selection:
    """Choose members from their predictions, without the models.

    The predictions should come from rows that the members were not trained on. They
    may be a memory map, which is read in blocks.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels, of any type. None is allowed with ``criterion="fidelity"``.
    predictions : array-like
        Labels of shape (n_samples, n_members), or probabilities of shape
        (n_samples, n_members, n_classes).
    $selection
    $classes
    mask : array-like of bool of shape (n_samples, n_members), default=None
        True where a prediction may be used, such as out of bag. The search sees each
        other entry as the mean of its row's usable ones; reported losses skip it.
    $sample_weight
    random_state : int, RandomState or None, default=None
        Seeds ``criterion="random"``, and the half of the rows that a
        :class:`Tolerance` sets aside to judge sizes.

    Returns
    -------
    Selection
        With ``indices``, ``weights`` and ``path``.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> y = ["a", "a", "b"]
    >>> votes = [["a", "a", "b", "a"], ["a", "a", "a", "b"], ["a", "a", "b", "b"]]
    >>> select_members(y, votes, criterion="double_fault", n_estimators=3).indices
    array([0, 2, 3])
    """
    task = _infer_task(criterion, voting, y_true)
    plan = make_plan(criterion, n_estimators, search, replace, voting, weights, task)
    array = as_prediction_array(predictions)
    plan.check_pool(array.shape[1])
    lacks_proba = "predictions holds labels" if array.ndim == 2 else None
    rule = plan.rule(lacks_proba)
    y = y_true
    if y is None:
        plan.check_labels_optional("select_members")
        y = np.zeros(len(array))
        if task == CLASSIFICATION:
            y, classes = _placeholder_labels(array, classes, mask)
    votes = as_matrix(
        y,
        array,
        voting=rule.name,
        classes=classes,
        mask=mask,
        sample_weight=sample_weight,
    ).informative()
    if y_true is None:
        votes = label_by_pool_vote(votes, plan)
    seed, judge = draw_seed(random_state), None
    if plan.tolerance is not None:
        plan.tolerance.check_task(votes.classes)
        selecting, judging = divide_rows(
            votes, None, 0 if random_state is None else seed
        )
        held, votes = votes.take(judging), votes.take(selecting)
        whole = changed(held, rule=plan.for_whole_pool().rule(lacks_proba))
        given = "uniform" if isinstance(plan.weights, str) else plan.weights
        origin: JudgedOn = "oob" if votes.masked else "holdout"
        judge = Judge(
            held, whole, selection_weights(given, votes), origin, held.sample_weight
        )
    return select(votes, plan, seed, judge)


def _infer_task(criterion: CriterionLike, voting: str, y: ArrayLike | None) -> Task:
    """Let the criterion decide, or else the vote, or else whether y has fractions."""
    tasks, target = tasks_of(criterion), np.asarray(y)
    if voting == MEAN.name or tasks == {REGRESSION}:
        return REGRESSION
    is_continuous = target.dtype.kind == "f" and (target % 1 > 0).any()
    return REGRESSION if REGRESSION in tasks and is_continuous else CLASSIFICATION


def _placeholder_labels(
    array: Array, classes: ArrayLike | None, mask: ArrayLike | None
) -> tuple[Array, ArrayLike]:
    if classes is None and array.ndim == 3:
        classes = np.arange(array.shape[2])
    elif classes is None:
        classes = np.unique(
            array if mask is None else array[np.asarray(mask, dtype=bool)]
        )
    return np.repeat(np.asarray(classes)[:1], len(array)), classes
