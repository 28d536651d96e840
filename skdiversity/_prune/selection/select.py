"""Choose members from a matrix of predictions."""

from dataclasses import replace as changed

import numpy as np
from numpy.typing import ArrayLike

from ..._core.models.inputs import Dataset
from ..._core.predictions.aggregate import against_pool_vote
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import MEAN, VoteRule
from ..._core.predictions.tasks import CLASSIFICATION, REGRESSION, Task
from ..._core.utils.checks import draw_seed, is_count, show
from ..._core.utils.docs import shared_docs
from ..._core.utils.typing import Array, Folds, RandomState
from ..._tables.labelled import LabelledTable
from ..._tables.read import TableLike
from ..._tables.table import are_names, position_names
from ..._tables.validation import guess_task
from ..._validation.size_search import ValidationVotes
from ..._validation.splits import Split, group_codes, table_splits
from ..._validation.tolerance import ToleranceLike
from ..._validation.validation_set import ValidationSet, halve
from ...criteria import Criterion, Scorer
from ...criteria._registry import CriterionLike, scores_numbers, tasks_of
from ...search import Search
from .plan import BLEND, Plan, WeightsLike, make_plan
from .problem import SelectionProblem
from .result import Selection
from .sizing import choose_size, smallest_tolerated
from .weights import selection_weights


class OutOfBagMask(np.ndarray):
    """A mask from ``pool_predictions``, whose hidden answers are only unknown."""


def select(
    votes: PredictionMatrix,
    plan: Plan,
    seed: int,
    held_out: ValidationVotes | None = None,
    splits: list[Split] | None = None,
) -> Selection:
    """Carry out a plan on predictions that have no uninformative row.

    A `Tolerance` judges sizes on `held_out`, and "auto" on any `splits`.
    """
    problem = SelectionProblem(votes, plan, seed)
    try:
        if held_out is None:
            return problem.selection(choose_size(problem, splits))
        return smallest_tolerated(problem, held_out)[0]
    except ValueError as error:
        _blame_unscorable_members(problem, error)
        raise


def label_by_pool_vote(votes: PredictionMatrix, plan: Plan) -> PredictionMatrix:
    """Stand the whole pool's vote in for labels that were not given."""
    return against_pool_vote(votes, selection_weights(plan.weights, votes))


def _blame_unscorable_members(problem: SelectionProblem, error: ValueError) -> None:
    """Name the members that a scorer fails on, if it can score the truth."""
    votes, criterion = problem.votes, problem.criterion
    if not isinstance(criterion, Scorer):
        return
    names = (
        votes.names
        if votes.names and are_names(votes.names)
        else range(votes.n_members)
    )
    failing = [name for at, name in enumerate(names) if _fails(votes, criterion, at)]
    ideal = votes.ideal()[None].astype(np.float64)
    truth = PredictionMatrix(
        votes.y, votes.classes, votes.rule, None, ideal, task=votes.task
    )
    if failing and not _fails(truth, criterion, 0):
        raise ValueError(
            f"{problem.plan.its_criterion} can score the target, but not the "
            f"predictions of the members {show(failing)}. Clip them to the metric's "
            f"range, or remove those members. It says: {error}"
        ) from error


def _fails(votes: PredictionMatrix, criterion: Criterion, member: int) -> bool:
    try:
        objective = criterion.bind(votes, np.ones(votes.n_members), 0)
        objective.value_of(np.array([member]))
    except ValueError:
        return True
    return False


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
    given = LabelledTable(
        y_true,
        predictions,
        id_column=id_column,
        classes=classes,
        mask=mask,
        sample_weight=sample_weight,
        groups=groups,
    )
    task = _infer_task(given, criterion, voting, classes)
    votes = given.encode(task)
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
    seed, folds, groups = draw_seed(random_state), given.folds(cv), given.groups
    if plan.tolerance is None:
        found = select(votes, plan, seed, splits=table_splits(votes, folds, groups))
    else:
        split_seed = 0 if random_state is None else seed
        votes, held_out = _hold_out(votes, plan, folds, groups, split_seed)
        found = select(votes, plan, seed, held_out)
    return changed(found, class_headers=given.table.headers, id_column=given.id_column)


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
    given: LabelledTable,
    criterion: CriterionLike,
    voting: str,
    classes: ArrayLike | None,
) -> Task:
    """Let the criterion or the vote decide, or else the numbers that were given."""
    tasks = tasks_of(criterion)
    if voting == MEAN.name or tasks == {REGRESSION}:
        return REGRESSION
    if REGRESSION not in tasks or classes is not None or voting != "auto":
        return CLASSIFICATION
    return guess_task(given.y, given.table, expects_numbers=scores_numbers(criterion))
