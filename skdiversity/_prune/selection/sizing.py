"""How many members to keep: a given number, "auto", or the fewest for a `Tolerance`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import isqrt
from typing import Any, TypeVar

import numpy as np

from ..._core.predictions.aggregate import (
    staged_brier,
)
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import SOFT, TOLERANCE
from ..._core.predictions.tasks import CLASSIFICATION, REGRESSION
from ..._core.utils.checks import warn
from ..._core.utils.typing import Array
from ..._validation.size_search import (
    GRID_RATIO,
    Candidate,
    ValidationVotes,
    size_grid,
    smallest_passing,
)
from ..._validation.splits import N_FOLDS, Split, stratified_folds
from ..._validation.tolerance import Kept, Verdict
from ...criteria import Objective
from ...search import Budget, Forward, Trace
from .cost_curve import CostCurve
from .losses import (
    QUICK_LOSSES,
    BrierBeyondChance,
    Folds,
    StagedLoss,
    get_loss,
    log_losses,
    mean_over_folds,
    needs_every_class,
)
from .problem import (
    SCORE_THE_VOTE,
    SearchResult,
    SelectionProblem,
    WeightedSubset,
)
from .result import Selection

RELATIVE_SLACK = {CLASSIFICATION: (0.01, 0.02), REGRESSION: (0.0025, 0.03)}
"""How far above the best loss "auto" may stay: on a full table, and out of bag."""
FIDELITY_SLACK = 0.01, 0.02
"""The best infidelity is zero, so a share of it would keep every member."""
FEW_MEMBERS, LOG_LOSS_SLACK = 10, 0.1
LARGE_POOL, LARGE_SEARCH = 100, 4e7
"""Past both, in members and in members² times rows, "auto" takes short cuts."""
SINGLE_STEPS, GROWTH = 10, 0.2


Shrunk = TypeVar("Shrunk")


def choose_size(
    problem: SelectionProblem, splits: list[Split] | None = None
) -> SearchResult:
    """Search for the size given, or for the least whose held-out loss is near the best.

    `splits` are the user's own folds, if there are any.
    """
    if (size := problem.plan.n_picks(problem.votes.n_members)) is not None:
        size = size if problem.replace else min(size, problem.n_voters)
        trace = problem.search.run(problem.objective(), size, problem.replace)
        return SearchResult(trace, size, problem.weighted(trace.subsets[size - 1]))
    if problem.votes.n_rows < 2 and problem.n_voters > 1:
        raise ValueError(
            "n_estimators='auto' compares sizes on folds of the rows, but there is "
            "only 1 sample. Pass more rows."
        )
    folds = _usable_folds(problem, splits)
    if isinstance(problem.search, Budget):
        return _cheapest_good(problem, problem.search, folds)
    return _smallest_good(problem, folds)


def _smallest_good(problem: SelectionProblem, folds: Folds) -> SearchResult:
    losses = _held_out_losses(problem, folds)
    size = _good_size(problem, losses)
    # The path shows the sizes that were passed over, too.
    shown = min(size + FEW_MEMBERS, len(losses)) if _is_costly(problem) else len(losses)
    objective = problem.objective()
    trace = problem.search.trace_sizes(objective, shown, problem.replace)
    if size <= FEW_MEMBERS:
        unfit = _overconfident(problem, trace.subsets[:FEW_MEMBERS])
        if unfit[size - 1]:
            size = _good_size(problem, np.where(unfit, np.inf, losses[: len(unfit)]))
    problem.search.refine(objective, trace, size, problem.replace)
    is_capped = len(losses) == problem.auto_limit < problem.n_voters
    if is_capped and losses.argmin() >= 0.8 * len(losses):
        warn(
            f"n_estimators='auto' tries at most {len(losses)} members with this "
            "criterion, and the loss was still falling there. Pass a larger "
            "n_estimators to go further."
        )
    subset = problem.weighted(trace.subsets[size - 1])
    return SearchResult(trace, size, subset, {"cv_loss": losses[: len(trace.subsets)]})


def _cheapest_good(
    problem: SelectionProblem, budget: Budget, folds: Folds
) -> SearchResult:
    loss = get_loss(problem.criterion.sized_by)
    curve = CostCurve.measure(problem, budget, folds, loss)
    usable = curve.sizes >= _smallest_trusted(problem.votes, curve.sizes.max())
    few = np.flatnonzero(curve.sizes <= FEW_MEMBERS)
    usable[few] &= ~_overconfident(problem, [curve.subsets[at].picks for at in few])
    frontier = curve.frontier(usable)
    chosen = frontier[_first_good(problem, curve.losses[frontier])]
    if not _prices_exits(problem):
        return curve.result(chosen)
    found = [curve.subsets[at].picks for at in frontier]
    return curve.result_with_exits(chosen, _exchange_limits(problem, loss, found))


def _exchange_limits(
    problem: SelectionProblem, loss: StagedLoss, found: list[Array]
) -> dict[StagedLoss, float]:
    """Return how high each loss may be for a subset to count as about the best."""
    votes, weights = problem.votes, problem.weights
    losses = loss(votes, found, weights)
    if not _guards_log_loss(problem):
        return {loss: _good_limit(problem, losses)}
    return {
        BrierBeyondChance(found[losses.argmin()]): _good_limit(problem, losses),
        log_losses: (1 + LOG_LOSS_SLACK) * log_losses(votes, found, weights).min(),
    }


def _prices_exits(problem: SelectionProblem) -> bool:
    """Tell whether members may be exchanged for what they cost with early exit.

    The exchange judges by loss, so it would overrule a criterion such as diversity.
    """
    plan, votes = problem.plan, problem.votes
    may_exit = plan.early_exit is not None and votes.n_classes > 1
    is_plain_vote = plan.weight_fitter is None and not votes.masked
    return may_exit and is_plain_vote and type(problem.criterion) in SCORE_THE_VOTE


def _good_size(problem: SelectionProblem, losses: Array) -> int:
    smallest = _smallest_trusted(problem.votes, len(losses))
    return smallest + _first_good(problem, losses[smallest - 1 :])


def _first_good(problem: SelectionProblem, losses: Array) -> int:
    """Return the position of the first loss that is close to the best."""
    return int(np.argmax(losses <= _good_limit(problem, losses)))


def _good_limit(problem: SelectionProblem, losses: Array) -> float:
    votes = problem.votes
    is_out_of_bag = votes.masked and not votes.abstains
    if problem.criterion.sized_by == "fidelity":
        slack = FIDELITY_SLACK[is_out_of_bag]
    else:
        slack = RELATIVE_SLACK[votes.task][is_out_of_bag] * abs(losses.min())
    return float(losses.min() + slack + TOLERANCE * votes.task.unit)


def _smallest_trusted(votes: PredictionMatrix, largest: int) -> int:
    # Out of bag, only about a third of a subset votes on each row. That makes the
    # losses of tiny subsets too noisy to trust, and overstates what pruning costs.
    return isqrt(largest) if votes.masked and not votes.abstains else 1


def _overconfident(problem: SelectionProblem, subsets: list[Array]) -> Array:
    """Mark the subsets whose log loss is far above that of the best among them.

    A few members can all give a row's true class no chance. The Brier loss charges
    little for that, but whoever uses the probabilities pays dearly.
    """
    if not _guards_log_loss(problem):
        return np.zeros(len(subsets), dtype=bool)
    losses = log_losses(problem.votes, subsets, problem.weights)
    return losses > (1 + LOG_LOSS_SLACK) * losses.min() + TOLERANCE


def _guards_log_loss(problem: SelectionProblem) -> bool:
    is_soft = problem.votes.rule == SOFT and not problem.votes.masked
    return is_soft and problem.criterion.sized_by == "brier"


def _held_out_losses(problem: SelectionProblem, folds: Folds) -> Array:
    """Select on some rows and measure every size on the others, for each fold."""
    loss, curves = get_loss(problem.criterion.sized_by), []
    for train, test in folds:
        curves.append(loss(test, _subsets_by_size(problem, train), problem.weights))
    n_sizes = min(map(len, curves))
    return mean_over_folds([curve[:n_sizes] for curve in curves], folds)


def _subsets_by_size(problem: SelectionProblem, train: PredictionMatrix) -> list[Array]:
    """Return a subset of each size that "auto" tries, chosen on some of the rows."""
    objective, largest = problem.objective(train), problem.largest_size
    if _is_costly(problem):
        if not problem.replace:
            return _forward_in_batches(objective, largest)
        largest = LARGE_POOL  # Further picks would only refine the weights.
    return problem.search.trace_sizes(objective, largest, problem.replace).subsets


def _is_costly(problem: SelectionProblem) -> bool:
    """Tell whether a forward search through the whole pool would take too long.

    Most metrics read every row for each candidate at each step, so that the time
    would grow with the square of the members.
    """
    size = min(problem.n_voters, problem.auto_limit)
    is_large = size > LARGE_POOL and size**2 * problem.votes.n_rows > LARGE_SEARCH
    is_quick = problem.criterion.sized_by in QUICK_LOSSES
    return is_large and not is_quick and type(problem.search) is Forward


def _forward_in_batches(objective: Objective, size: int) -> list[Array]:
    """Return subsets of each size. After the first steps, each adds a fifth at once.

    One more member changes a large subset little, so a ranking stays good for a while.
    """
    order = np.empty(0, np.intp)
    while len(order) < size:
        counts = objective.counts_of(order)
        candidates = np.flatnonzero((objective.weights > 0) & (counts == 0))
        if len(order) < SINGLE_STEPS:
            order = np.append(order, objective.best(counts, candidates, 1)[0])
        else:
            ranks = np.argsort(-objective.score(counts, candidates, 1), kind="stable")
            order = np.append(order, candidates[ranks[: int(GROWTH * len(order))]])
    return [order[:count] for count in range(1, size + 1)]


def _usable_folds(problem: SelectionProblem, splits: list[Split] | None) -> Folds:
    votes = problem.votes
    if splits is None:
        folds = votes.derived(_folds)
    else:
        folds = [(votes.take(train), votes.take(test)) for train, test in splits]
    if not needs_every_class(problem.criterion.sized_by):
        return folds
    folds = _share_lone_rows(votes, folds)
    return folds if splits is None else _with_every_class(votes, folds)


def _folds(votes: PredictionMatrix) -> Folds:
    # Every fold should see every class, which scorers such as roc_auc need.
    strata = votes.task.strata(votes.y)
    counts = np.bincount(strata)
    rarest = int(counts[counts > 1].min(initial=N_FOLDS))
    n_folds = min(rarest, votes.n_rows)
    if n_folds < 2:  # One member alone has no sizes to compare.
        return [(votes, votes)]
    return votes.split(stratified_folds(strata, n_folds))


def _with_every_class(votes: PredictionMatrix, folds: Folds) -> Folds:
    """Pass over the folds on which a score such as the AUC is undefined."""
    n_classes = len(votes.task.classes_in(votes.y))
    whole = [
        fold
        for fold in folds
        if all(len(votes.task.classes_in(part.y)) == n_classes for part in fold)
    ]
    if not whole:
        raise ValueError(
            "No split of cv has every class on both sides, which this criterion needs "
            "to compare sizes. Pass fewer folds, a number as n_estimators, or a "
            "criterion such as 'log_loss'."
        )
    return whole


def _share_lone_rows(votes: PredictionMatrix, folds: Folds) -> Folds:
    """Put the only row of a class on both sides of every fold."""
    strata = votes.task.strata(votes.y)
    is_lone = np.bincount(strata)[strata] == 1
    if not is_lone.any():
        return folds

    def completed(part: PredictionMatrix) -> PredictionMatrix:
        is_own = np.isin(votes.stored_rows, part.stored_rows)
        return votes.take(np.flatnonzero(is_own | is_lone))

    return [(completed(train), completed(test)) for train, test in folds]


def smallest_tolerated(
    problem: SelectionProblem,
    held_out: ValidationVotes,
    shrunk: Iterable[Candidate[Shrunk]] | None = None,
) -> tuple[Shrunk | Selection, Verdict]:
    """Try any `shrunk` models, then ever fewer whole members, then the whole pool."""
    votes, search, curve = problem.votes, problem.search, None
    voters = np.flatnonzero(held_out.whole_weights)
    may_keep_all = held_out.parent is None  # Or they would not answer as it does.
    if isinstance(search, Budget):
        curve = CostCurve.measure(problem, search, votes.derived(_folds), staged_brier)
        may_keep_all &= search.costs.of(voters) <= search.limit
    subsets = (
        _ever_smaller(problem, held_out) if curve is None else _ever_cheaper(curve)
    )
    candidates: dict[Kept, Iterable[Candidate[Any]]] = {}
    if shrunk is not None:
        candidates["shrunk trees"] = shrunk
    candidates["members"] = (
        Candidate(found, found.size, held_out.vote(*found.subset)) for found in subsets
    )
    parent = held_out.parent or held_out.whole()
    whole = Candidate(None, len(voters), parent) if may_keep_all else None
    kept, verdict = smallest_passing(
        held_out.validation, votes.classes, parent, candidates, whole
    )
    if kept is None:
        kept = _whole_pool(curve.trace if curve else problem.every_size, held_out)
    if isinstance(kept, SearchResult):
        return replace(problem.selection(kept), tolerance=verdict), verdict
    return kept, verdict


def _ever_smaller(
    problem: SelectionProblem, held_out: ValidationVotes
) -> Iterator[SearchResult]:
    trace = problem.every_size
    largest = len(trace.subsets)
    if held_out.parent is not None and not problem.plan.weight_fitter:
        # A stack can ignore the poor members that spoil the larger votes.
        losses = staged_brier(problem.votes, trace.subsets, problem.weights)
        largest = 1 + int(losses.argmin())
    for size in size_grid(largest):
        if size < problem.votes.n_members or held_out.parent is not None:
            yield SearchResult(trace, size, problem.weighted(trace.subsets[size - 1]))


def _ever_cheaper(curve: CostCurve) -> Iterator[SearchResult]:
    last_size = np.inf
    for at in curve.frontier()[::-1]:
        size = len(curve.subsets[at].picks)
        # Subsets of many members differ little, so a grid of their sizes will do.
        if size <= FEW_MEMBERS or not GRID_RATIO * last_size < size <= last_size:
            last_size = size
            yield curve.result(at)


def _whole_pool(trace: Trace, held_out: ValidationVotes) -> SearchResult:
    """Return the pool with its own vote, in order of selection."""
    weights, rule = held_out.whole_weights, held_out.whole_votes.rule
    order = dict.fromkeys([*trace.subsets[-1], *range(len(weights))])
    voters = np.array([member for member in order if weights[member] > 0])
    subset = WeightedSubset(voters, weights[voters] / weights.sum(), rule)
    return SearchResult(trace, len(voters), subset)
