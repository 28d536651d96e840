"""Choose members from a matrix of predictions."""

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
from .plan import Plan, WeightsLike, make_plan
from .result import Selection, describe_path
from .sizing import Problem
from .weights import selection_weights


def select(votes: PredictionMatrix, plan: Plan, seed: int) -> Selection:
    """Carry out a plan on predictions that have no uninformative row."""
    plan.check_pool(votes.n_members)
    weights = selection_weights(plan.weights, votes)
    problem = Problem(votes, plan.criterion, plan.search, plan.replace, weights, seed)
    sized = plan.sizing.solve(problem)
    trace, size = sized.trace, sized.size
    path = describe_path(votes, trace.subsets, trace.values, weights) | sized.columns

    picks = trace.subsets[size - 1]
    indices = np.array(list(dict.fromkeys(picks.tolist())), np.intp)
    shares: Array = np.bincount(picks)[indices] * weights[indices]
    if plan.weight_fitter is not None:
        shares = plan.weight_fitter.fit_weights(votes, indices)
        kept = shares > 1e-7 * shares.sum()  # The solvers' own precision.
        indices, shares = indices[kept], shares[kept]
    proof = None if trace.gap is None else trace.gap == 0, trace.gap
    shares = shares / shares.sum()
    return Selection(indices, shares, path, votes.rule.name, size, weights, *proof)


def label_by_pool_vote(votes: PredictionMatrix, plan: Plan) -> PredictionMatrix:
    """Stand the whole pool's vote in for labels that were not given."""
    return against_pool_vote(votes, selection_weights(plan.weights, votes))


@shared_docs
def select_members(
    y_true: ArrayLike | None,
    predictions: ArrayLike,
    *,
    criterion: CriterionLike = "brier",
    n_estimators: int | float | str = "auto",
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
        Only ``criterion="random"`` uses it.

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
    rule = plan.rule("predictions holds labels" if array.ndim == 2 else None)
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
    return select(votes, plan, draw_seed(random_state))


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
