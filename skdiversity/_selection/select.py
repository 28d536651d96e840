"""Choose members from a matrix of predictions."""

from dataclasses import replace as changed

import numpy as np
from numpy.typing import ArrayLike

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import HARD, MEAN
from .._predictions.tally import against_pool_vote
from .._predictions.tasks import CLASSIFICATION, REGRESSION, Task
from .._tables.read import Table, TableLike, read_table
from .._tables.validation import as_matrix, guess_task
from .._utils.checks import draw_seed
from .._utils.docs import shared_docs
from .._utils.typing import RandomState
from ..criteria._registry import CriterionLike, scores_numbers, tasks_of
from ..search import Search
from .abstention import looks_like_abstention
from .apply import as_unlabelled_matrix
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
    if plan.weight_fitter is not None:
        votes = votes.under(plan.weight_fitter.rule_for_search(votes.rule))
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
        pool_names=votes.names,
        classes=votes.classes,
    )


def label_by_pool_vote(votes: PredictionMatrix, plan: Plan) -> PredictionMatrix:
    """Stand the whole pool's vote in for labels that were not given."""
    return against_pool_vote(votes, selection_weights(plan.weights, votes))


@shared_docs
def select_members(
    y_true: ArrayLike | None,
    predictions: TableLike,
    *,
    criterion: CriterionLike = "brier",
    n_estimators: int | float | str | Tolerance = "auto",
    search: str | Search = "forward",
    replace: bool = False,
    voting: str = "auto",
    weights: WeightsLike = "auto",
    classes: ArrayLike | None = None,
    mask: TableLike | None = None,
    abstains: bool | str = "auto",
    sample_weight: ArrayLike | None = None,
    random_state: RandomState = None,
) -> Selection:
    """Choose members from their predictions, without the models.

    The predictions should come from rows that the members were not trained on. They
    may be a memory map, which is read in blocks.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels, of any type, or numbers. None is allowed with
        ``criterion="fidelity"``.
    $table
        For regression, pass ``criterion="squared_error"`` and one column per member.
    $selection
    $classes
    $mask
    abstains : bool or "auto", default="auto"
        What ``mask`` hides. True: the member declines to answer, here and in use, so
        the others vote, and a row that none answers counts as wrong. False: the answer
        is only unknown, as out of bag, so the search takes the mean of the row's usable
        ones. "auto" is True if members answer clearly unequal numbers of rows.
    $sample_weight
    random_state : int, RandomState or None, default=None
        Seeds ``criterion="random"``, and the half of the rows that a
        :class:`Tolerance` sets aside to judge sizes.

    Returns
    -------
    Selection
        With the chosen ``names``, ``indices`` and ``weights``. Its ``predict`` and
        ``predict_proba`` apply the blend to new predictions.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> y = ["a", "a", "b"]
    >>> votes = [["a", "a", "b", "a"], ["a", "a", "a", "b"], ["a", "a", "b", "b"]]
    >>> select_members(y, votes, criterion="double_fault", n_estimators=3).indices
    array([0, 2, 3])
    """
    table = read_table(y_true, predictions, classes, mask)
    task = _infer_task(criterion, voting, y_true, table, classes)
    plan = make_plan(criterion, n_estimators, search, replace, voting, weights, task)
    plan.check_pool(table.n_members)
    y = y_true
    if y is None:
        plan.check_labels_optional("select_members")
        y = np.zeros(len(table.values))
        if task == CLASSIFICATION:
            classes = as_unlabelled_matrix(table, HARD, classes).classes
            y = np.repeat(classes[:1], len(y))
    # Mistakes in the table come first: percentages, say, would pass for labels.
    reading = MEAN if task == REGRESSION else HARD
    votes = as_matrix(
        y, table, voting=reading.name, classes=classes, sample_weight=sample_weight
    )
    lacks_proba = "predictions holds labels" if table.holds_labels else None
    votes = changed(
        votes, rule=plan.rule(lacks_proba), abstains=_abstains(abstains, table)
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


def _abstains(option: bool | str, table: Table) -> bool:
    if option not in (True, False, "auto"):
        raise ValueError(f"abstains must be True, False or 'auto', but is {option!r}.")
    if table.mask is None or table.mask.all():
        return False
    return looks_like_abstention(table.mask) if option == "auto" else bool(option)


def _infer_task(
    criterion: CriterionLike,
    voting: str,
    y: ArrayLike | None,
    table: Table,
    classes: ArrayLike | None,
) -> Task:
    """Let the criterion or the vote decide, or else the numbers that were given."""
    tasks = tasks_of(criterion)
    if voting == MEAN.name or tasks == {REGRESSION}:
        return REGRESSION
    if REGRESSION not in tasks or classes is not None or voting != "auto":
        return CLASSIFICATION
    return guess_task(y, table, expects_numbers=scores_numbers(criterion))
