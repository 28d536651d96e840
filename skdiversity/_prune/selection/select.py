"""Choose members from a matrix of predictions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace as changed
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..._core.models.inputs import Dataset
from ..._core.predictions.aggregate import against_pool_vote, staged_brier
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import MEAN, VoteRule
from ..._core.predictions.tasks import CLASSIFICATION, REGRESSION, Task
from ..._core.utils.checks import draw_seed, is_count, show
from ..._core.utils.docs import shared_docs
from ..._core.utils.typing import Array, Folds, RandomState
from ..._tables.labelled import read_labelled
from ..._tables.read import TableLike
from ..._tables.table import Table, are_names, position_names
from ..._tables.validation import guess_task
from ..._validation.size_search import Candidate, ValidationVotes
from ..._validation.splits import group_codes, table_splits
from ..._validation.tolerance import ToleranceLike, Verdict
from ..._validation.validation_set import ValidationSet, halve
from ...criteria import Criterion, Scorer
from ...criteria._registry import CriterionLike, describe, scores_numbers, tasks_of
from ...search import Budget, Costs, Search
from .plan import BLEND, Plan, WeightsLike, make_plan
from .problem import OutOfBagMask, SearchResult, SelectionProblem
from .result import Path, Selection, describe_path
from .sizing import CrossValidatedSize, Shrunk, smallest_tolerated
from .weights import selection_weights


def select(
    votes: PredictionMatrix,
    plan: Plan,
    seed: int,
    held_out: ValidationVotes | None = None,
) -> Selection:
    """Carry out a plan on predictions that have no uninformative row."""
    problem = make_problem(votes, plan, seed, held_out)
    with _naming_unscorable(problem.votes, plan.criterion):
        sized = plan.sizing.solve(problem)
    return make_selection(problem, sized)


def select_tolerated(
    votes: PredictionMatrix,
    plan: Plan,
    seed: int,
    held_out: ValidationVotes,
    shrunk: Iterable[Candidate[Shrunk]],
) -> tuple[Shrunk | Selection, Verdict]:
    """Return the smallest `shrunk` model that passes, or else whole members."""
    problem = make_problem(votes, plan, seed, held_out)
    kept, verdict = smallest_tolerated(problem, shrunk)
    if isinstance(kept, SearchResult):
        return make_selection(problem, changed(kept, tolerance=verdict)), verdict
    return kept, verdict


def make_problem(
    votes: PredictionMatrix, plan: Plan, seed: int, held_out: ValidationVotes | None
) -> SelectionProblem:
    """Apply a plan to predictions, up to the choice of a size."""
    plan.check_pool(votes.n_members)
    votes = votes.with_neutral_ties()
    weights = selection_weights(plan.weights, votes)
    if plan.weight_fitter is not None:
        votes = votes.under(plan.weight_fitter.rule_for_search(votes.rule))
    search = plan.criterion, plan.search, plan.replace
    return SelectionProblem(votes, *search, weights, seed, plan.weight_fitter, held_out)


def make_selection(problem: SelectionProblem, sized: SearchResult) -> Selection:
    """Describe the outcome of a search."""
    votes, trace = problem.votes, sized.trace
    path = describe_path(votes, trace.subsets, trace.values, problem.weights)
    costs = problem.search.costs if isinstance(problem.search, Budget) else None
    frontier = sized.frontier or trace.subsets
    return Selection(
        indices=sized.subset.indices,
        weights=sized.subset.weights,
        path=path | sized.columns,
        voting=sized.subset.rule.name,
        size=sized.size,
        pool_weights=problem.weights,
        optimal=None if trace.gap is None else trace.gap == 0,
        gap=trace.gap,
        tolerance=sized.tolerance,
        rule=sized.subset.rule,
        pool_names=votes.names,
        classes=votes.classes,
        costs=costs,
        cost_path=_cost_path(problem, frontier, costs) if costs else None,
    )


def _cost_path(problem: SelectionProblem, subsets: list[Array], costs: Costs) -> Path:
    subsets = [*subsets, np.flatnonzero(problem.weights)]
    return {
        "members": subsets,
        "cost": np.array([costs.of(subset) for subset in subsets]),
        "validation_loss": staged_brier(problem.votes, subsets, problem.weights),
    }


def label_by_pool_vote(votes: PredictionMatrix, plan: Plan) -> PredictionMatrix:
    """Stand the whole pool's vote in for labels that were not given."""
    return against_pool_vote(votes, selection_weights(plan.weights, votes))


@contextmanager
def _naming_unscorable(votes: PredictionMatrix, criterion: Criterion) -> Iterator[None]:
    """Name the members that a scorer fails on, if it works for others or the truth."""
    try:
        yield
    except ValueError as error:
        if not isinstance(criterion, Scorer):
            raise
        everyone = range(votes.n_members)
        failing = [member for member in everyone if _fails(votes, criterion, member)]
        if not failing or _fails(_perfect(votes), criterion, 0):
            raise
        names = votes.names if votes.names and are_names(votes.names) else everyone
        raise ValueError(
            f"criterion={describe(criterion)!r} can score the target, but not the "
            f"predictions of the members {show(names[at] for at in failing)}. Clip "
            f"them to the metric's range, or remove those members. It says: {error}"
        ) from error


def _fails(votes: PredictionMatrix, criterion: Criterion, member: int) -> bool:
    try:
        objective = criterion.bind(votes, np.ones(votes.n_members), 0)
        objective.value_of(np.array([member]))
    except ValueError:
        return True
    return False


def _perfect(votes: PredictionMatrix) -> PredictionMatrix:
    ideal = votes.ideal()[None].astype(np.float64)
    return PredictionMatrix(
        votes.y, votes.classes, votes.rule, stored_proba=ideal, task=votes.task
    )


@shared_docs
def select_members(
    y_true: ArrayLike | None,
    predictions: TableLike,
    *,
    criterion: CriterionLike = "brier",
    n_estimators: int | float | str | ToleranceLike = "auto",
    search: str | Search = "forward",
    replace: bool = False,
    voting: str = "auto",
    weights: WeightsLike = "auto",
    classes: ArrayLike | None = None,
    mask: TableLike | None = None,
    abstains: bool | str = "auto",
    sample_weight: ArrayLike | None = None,
    id_column: str | None = None,
    cv: Folds | ArrayLike | None = None,
    groups: ArrayLike | None = None,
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
        ones. "auto" serves only the mask of ``pool_predictions``; any other needs True
        or False.
    $sample_weight
    id_column : str, default=None
        The column that identifies the rows, in the table or in each member's frame.
        Members are joined by it, and so is ``y_true`` if it is a frame of the id and
        the target, or a series indexed by id. The result joins new tables by it too.
    $table_folds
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
    given = read_labelled(
        y_true,
        predictions,
        partial(_infer_task, criterion, voting, classes),
        id_column=id_column,
        classes=classes,
        mask=mask,
        sample_weight=sample_weight,
        groups=groups,
    )
    votes, task = given.votes, given.votes.task
    plan = make_plan(criterion, n_estimators, search, replace, voting, weights, task)
    if plan.weighs_by(BLEND):
        raise ValueError(
            "weights='blend' is for the pruning estimators. For a table of "
            "predictions, call blend_predictions."
        )
    if y_true is None:
        plan.check_labels_optional("select_members")
    plan = plan.for_members(votes.names or position_names(votes.n_members))
    plan.check_pool(votes.n_members)
    lacks_proba = "predictions holds labels" if votes.stored_proba is None else None
    votes = _voting(votes, plan.rule(lacks_proba), _abstains(abstains, votes, mask))
    if y_true is None:
        votes = label_by_pool_vote(votes, plan)
    seed, folds = draw_seed(random_state), given.stored_cv(cv)
    if plan.tolerance is None:
        splits, held_out = table_splits(votes, folds, given.stored_groups), None
        if isinstance(plan.sizing, CrossValidatedSize):
            plan = changed(plan, sizing=changed(plan.sizing, splits=splits))
    else:
        split_seed = 0 if random_state is None else seed
        votes, held_out = _hold_out(votes, plan, folds, given.stored_groups, split_seed)
    found = select(votes, plan, seed, held_out)
    return changed(
        found,
        class_headers=given.schema.class_headers,
        id_column=given.schema.id_column,
    )


def _hold_out(
    votes: PredictionMatrix,
    plan: Plan,
    cv: Folds | None,
    groups: Array | None,
    seed: int,
) -> tuple[PredictionMatrix, ValidationVotes]:
    """Divide a table into rows that select members, and rows that judge sizes."""
    assert plan.tolerance is not None
    plan.tolerance.check_task(votes.classes)
    task, codes = votes.task, group_codes(votes, groups)
    splits = table_splits(votes, cv, groups)
    if splits is None or cv is None or is_count(cv):
        kept, held = halve(task.strata(votes.y), codes, seed)
    else:  # A splitter is obeyed, since it may know about time.
        kept, held = max(splits, key=lambda split: len(split[0]))
    y = task.decode(votes.y, votes.classes)
    data = Dataset(task, None, y, groups=codes, score_weight=votes.sample_weight)
    validation = ValidationSet(
        plan.tolerance, data.take(held), "oob" if votes.masked else "holdout"
    )
    given = "uniform" if isinstance(plan.weights, str) else plan.weights
    judged, weights = votes.take(held), selection_weights(given, votes)
    return votes.take(kept), ValidationVotes(validation, judged, judged, weights)


def _voting(
    votes: PredictionMatrix, rule: VoteRule, abstains: bool
) -> PredictionMatrix:
    parent = votes.parent and _voting(votes.parent, rule, abstains)
    return changed(votes, rule=rule, abstains=abstains, parent=parent)


def _abstains(option: bool | str, votes: PredictionMatrix, mask: object) -> bool:
    if option not in (True, False, "auto"):
        raise ValueError(f"abstains must be True, False or 'auto', but is {option!r}.")
    if votes.stored_mask is None:
        return False
    if option == "auto" and not isinstance(mask, OutOfBagMask):
        raise ValueError(
            "Some predictions are hidden, so say what that means. Pass abstains=True "
            "if those members will not answer such rows in use either, or "
            "abstains=False if their answers are only unknown here, as out of bag or "
            "for a missing fold."
        )
    return option != "auto" and bool(option)


def _infer_task(
    criterion: CriterionLike,
    voting: str,
    classes: ArrayLike | None,
    y: Array | None,
    table: Table,
) -> Task:
    """Let the criterion or the vote decide, or else the numbers that were given."""
    tasks = tasks_of(criterion)
    if voting == MEAN.name or tasks == {REGRESSION}:
        return REGRESSION
    if REGRESSION not in tasks or classes is not None or voting != "auto":
        return CLASSIFICATION
    return guess_task(y, table, expects_numbers=scores_numbers(criterion))
