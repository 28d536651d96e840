"""The options of a selection, checked against each other before any work."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import clone

from ..._core.models.unpack import Pool
from ..._core.predictions.rules import HARD, SOFT, VOTE_RULES, VoteRule
from ..._core.predictions.tasks import CLASSIFICATION, Task
from ..._core.utils.checks import (
    check_option,
    check_per_member,
    check_weights,
    is_count,
    is_fraction,
    is_keyed,
    show,
)
from ..._core.utils.solvers import check_program_size
from ..._core.utils.typing import Array, PerMember
from ..._scoring.paired import check_scoring
from ..._validation.tolerance import ToleranceLike, Tolerances
from ...criteria import Criterion, Scorer
from ...criteria._base import for_voting
from ...criteria._registry import CriterionLike, criterion_for, describe
from ...search import SEARCHES, Budget, Costs, Exact, Search
from .weights import (
    ESTIMATED_WEIGHTS,
    FITTED_WEIGHTS,
    SELECTION_WEIGHTS,
    LeastSquares,
    MaxMargin,
    WeightFitter,
)

WeightsLike = str | PerMember | WeightFitter
BLEND = "blend"
"""The weights that stand for a fitted combiner, which only an estimator can hold."""
_NEEDS_PROBA = "it needs probabilities. Use voting='soft'"
_NEEDS_A_LINEAR_VOTE = (
    "it needs a vote that is linear in the weights. Use 'hard' or 'soft'"
)


@dataclass(frozen=True)
class Plan:
    """What to maximize, how, up to which size, and under which vote."""

    task: Task
    criterion: Criterion
    search: Search
    n_estimators: float | str | ToleranceLike
    replace: bool
    voting: str
    weights: str | PerMember
    """A name or an array; these weights take part in selection."""
    weight_fitter: WeightFitter | None
    max_nodes: float | ToleranceLike | None = None
    early_exit: float | None = None

    @cached_property
    def tolerance(self) -> Tolerances | None:
        """The limit on the loss, whether it decides the members or the nodes."""
        of_members = Tolerances.given_as("n_estimators", self.n_estimators)
        return of_members or Tolerances.given_as("max_nodes", self.max_nodes)

    @property
    def measures_costs(self) -> bool:
        """Whether the search needs the final members before it can select."""
        return isinstance(self.search, Budget) and isinstance(self.search.cost, str)

    @property
    def needs_whole_pool(self) -> bool:
        """Whether it needs every final member, with both labels and probabilities."""
        limits_size = self.max_nodes is not None or self.tolerance is not None
        return limits_size or self.measures_costs or self.early_exit is not None

    @property
    def reads_proba(self) -> bool:
        """Whether the criterion needs probabilities even under a hard vote."""
        return self.criterion.reads == "probabilities"

    @property
    def its_criterion(self) -> str:
        """The criterion as a message names it."""
        return f"criterion={describe(self.criterion)!r}"

    @property
    def its_weights(self) -> str:
        """The weights as a message names them."""
        fitter = self.weight_fitter
        return f"weights={self.weights if fitter is None else fitter.name!r}"

    def weighs_by(self, *names: str) -> bool:
        """Tell whether the weights in selection are one of some named kinds."""
        return isinstance(self.weights, str) and self.weights in names

    def n_picks(self, n_members: int) -> int | None:
        """Return the number of picks from a pool, if ``n_estimators`` gives one."""
        size = self.n_estimators
        if is_count(size):
            return int(size)
        return max(1, int(size * n_members + 0.5)) if is_fraction(size) else None

    def check_pool(self, n_members: int) -> None:
        """Refuse options that do not fit a pool of this size."""
        if (self.n_picks(n_members) or 0) > n_members and not self.replace:
            raise ValueError(
                f"n_estimators={self.n_estimators} is larger than the pool, which has "
                f"{n_members} members. Ask for at most {n_members}, or 1.0 for all."
            )
        self.search.check_pool(n_members)
        if not (isinstance(self.weights, str) or is_keyed(self.weights)):
            check_weights(np.asarray(self.weights), "weights", n_members, "member")

    def for_members(
        self, names: Sequence[str], listed: Sequence[str] | None = None
    ) -> "Plan":
        """Return the plan with arrays, in these members' order, for what it gives each.

        `listed` names the user's whole pool, if some of it was skipped.
        """
        listed, plan = listed or names, self
        is_left = np.isin(listed, names)
        if not isinstance(self.weights, str):
            weights = check_per_member(self.weights, "weights", listed)[is_left]
            plan = dataclasses.replace(plan, weights=weights)
        if isinstance(self.search, Budget) and not self.measures_costs:
            costs = self.search.cost
            if not isinstance(costs, Costs):
                costs = Costs.per_member(
                    check_per_member(costs, "cost", listed), listed
                )
            plan = plan.with_costs(costs.for_members(names))
        if is_count(self.n_estimators) and not (is_left.all() or self.replace):
            size = min(self.n_estimators, len(names))
            plan = dataclasses.replace(plan, n_estimators=size)
        return plan

    def with_costs(self, costs: Costs) -> "Plan":
        """Return the plan with the members' costs in its budget."""
        search = clone(self.search).set_params(cost=costs)
        return dataclasses.replace(self, search=search)

    def check_outline(self, n_members: int | None, n_rows: int, classes: Array) -> None:
        """Refuse, before any member is trained or asked, what is sure to fail after.

        `n_members` may be unknown, and `n_rows` is a lower bound.
        """
        if self.tolerance is not None:
            self.tolerance.check_task(classes)
        if isinstance(self.criterion, Scorer) and len(classes) > 1:
            check_scoring(self.criterion.scoring, classes)
        if n_members is None:
            return
        self.check_pool(n_members)
        if isinstance(self.search, Exact):
            check_program_size(n_rows, n_members, "search='exact'")
        size = None if self.replace else self.n_picks(n_members)
        if isinstance(self.weight_fitter, MaxMargin) and size is not None:
            check_program_size(n_rows, size, "weights='max_margin'")

    def rule(self, lacks_proba: str | None, parent_is_hard: bool = False) -> VoteRule:
        """Resolve ``voting``. `lacks_proba` says why no member has probabilities.

        The criterion has no say, or a search over criteria would compare votes.
        """
        if not self.task.has_classes:
            return self.task.averaging
        fitter = self.weight_fitter
        if self.voting != "auto":
            rule, asks = VOTE_RULES[self.voting], f"voting={self.voting!r}"
        elif fitter and HARD.name not in fitter.voting_rules:
            rule, asks = SOFT, self.its_weights
        else:
            is_hard = lacks_proba or (parent_is_hard and not self.weighs_by(BLEND))
            rule, asks = HARD if is_hard else SOFT, "voting='auto'"
        is_served = rule.name in self.criterion.voting_rules
        if lacks_proba and (self.reads_proba or not is_served or rule != HARD):
            asks = asks if is_served and not self.reads_proba else self.its_criterion
            raise ValueError(
                f"{asks} needs probabilities, but {lacks_proba}. Provide them, or use "
                "a criterion that works with voting='hard'."
            )
        if not is_served:
            raise ValueError(
                f"{self.its_criterion} cannot score this pool's {rule.name} vote. Pass "
                f"voting={self.criterion.voting_rules[0]!r}, or another criterion."
            )
        return rule

    def rule_for(self, pool: Pool) -> VoteRule:
        """Return the rule by which some of a pool's members vote under this plan."""
        rule = self.rule(pool.lacks_proba, pool.votes_hard)
        if pool.label_only and not rule.is_linear:
            raise ValueError(
                f"voting={rule.name!r} needs probabilities, but the members "
                f"{show(pool.label_only)} have no predict_proba, and each could veto "
                "a class. Remove them, or use voting='soft'."
            )
        return rule

    def check_labels_optional(self, owner: str) -> None:
        """Refuse to select without labels, unless nothing needs them."""
        if self.criterion.needs_labels:
            raise ValueError(
                f"{owner} requires y to be passed, but the target y is None. "
                f"{self.its_criterion} needs labels; 'fidelity' does not."
            )
        if self.weighs_by(*ESTIMATED_WEIGHTS, BLEND):
            raise ValueError(f"weights={self.weights!r} needs labels, but y is None.")


def make_plan(
    criterion: CriterionLike | None = None,
    n_estimators: float | str | ToleranceLike = "auto",
    search: str | Search = "forward",
    replace: bool = False,
    voting: str = "auto",
    weights: WeightsLike = "auto",
    task: Task = CLASSIFICATION,
    max_nodes: float | ToleranceLike | None = None,
    early_exit: float | None = None,
) -> Plan:
    """Check each option, and refuse the combinations that make no sense."""
    criterion = task.default_criterion if criterion is None else criterion
    criterion = criterion_for(task, criterion)
    _check_sizes(n_estimators, max_nodes, early_exit)
    if replace not in (True, False):
        raise ValueError(f"replace must be True or False, but is {replace!r}.")
    check_option("voting", voting, ("auto", *task.rule_names))
    if not isinstance(search, Search):
        check_option("search", search, SEARCHES, ", or a search object")
        search = SEARCHES[search]()
    search.check(criterion)
    if isinstance(weights, str) or weights is None:
        names = (*SELECTION_WEIGHTS, *FITTED_WEIGHTS, BLEND)
        check_option("weights", weights, names, ", or one number per member")
        weights = FITTED_WEIGHTS[weights]() if weights in FITTED_WEIGHTS else weights
    fitter = None
    if isinstance(weights, WeightFitter):
        fitter, weights = weights, "uniform"
        fitter.check()
    plan = Plan(
        task=task,
        criterion=for_voting(criterion, voting),
        search=search,
        n_estimators=n_estimators,
        replace=bool(replace),
        voting=voting,
        weights=weights,
        weight_fitter=fitter,
        max_nodes=max_nodes,
        early_exit=early_exit,
    )
    if plan.weighs_by(BLEND):
        _check_blend(plan)
    _check_search(plan)
    _check_vote(plan)
    return plan


def _check_sizes(n_estimators: object, max_nodes: object, early_exit: object) -> None:
    is_tolerated = Tolerances.given_as("n_estimators", n_estimators) is not None
    is_auto = isinstance(n_estimators, str) and n_estimators == "auto"
    is_fixed = is_fraction(n_estimators) or (
        is_count(n_estimators) and n_estimators > 0
    )
    if not (is_fixed or is_auto or is_tolerated):
        raise ValueError(
            "n_estimators must be a count of at least 1, a fraction in (0, 1], "
            f"'auto', a Tolerance or a list of them, but is {n_estimators!r}."
        )
    if not (early_exit is None or (is_fraction(early_exit) and early_exit < 1)):
        raise ValueError(
            "early_exit is the share of decisions that may change. It must be above 0 "
            f"and below 1, such as 0.005, or None, but is {early_exit!r}."
        )
    if max_nodes is None:
        return
    is_fixed = is_count(max_nodes) or is_fraction(max_nodes)
    if not (is_fixed or Tolerances.given_as("max_nodes", max_nodes)):
        raise ValueError(
            "max_nodes must be a count, a fraction in (0, 1] of the pool's nodes, a "
            f"Tolerance, a list of them or None, but is {max_nodes!r}."
        )
    if is_tolerated:
        reason = "shrinking would void its promise. Pass the Tolerance as max_nodes"
        raise _clash("n_estimators=Tolerance(...)", "max_nodes", reason)
    if early_exit:
        reason = "shrunk trees are refitted to answer only together. Use one of the two"
        raise _clash("early_exit", "max_nodes", reason)


def _check_blend(plan: Plan) -> None:
    if plan.tolerance or plan.max_nodes is not None:
        raise _clash(
            plan.its_weights,
            "a Tolerance" if plan.tolerance else "max_nodes",
            "it is no vote of whole or cut members. Pass the blend to "
            f"Shrunk{plan.task.estimator_type.title()}, or a count as n_estimators",
        )
    if plan.early_exit:
        reason = "a blend is no sum to stop part of the way. Use 'least_squares'"
        raise _clash("early_exit", plan.its_weights, reason)
    if plan.criterion.sized_by == "fidelity":
        reason = "a blend is fitted to the targets, and not to the pool's vote"
        raise _clash(plan.its_weights, plan.its_criterion, reason)
    if plan.voting == "product":
        reason = "a blend fits a product of its own. Use voting='auto'"
        raise _clash(plan.its_weights, "voting='product'", reason)


def _check_search(plan: Plan) -> None:
    criterion, search = plan.criterion, plan.search
    its_search = f"search={type(search).__name__.lower()!r}"
    if isinstance(search, Budget) and plan.max_nodes is not None:
        reason = "both limit the size. Use search='forward'"
        raise _clash("max_nodes", its_search, reason)
    if search.needs_classes and not plan.task.has_classes:
        raise _clash(its_search, "regression", "it needs classes. Use search='forward'")
    if search.compares_subsets and not criterion.scores_subsets:
        reason = "it only ranks the next member to add. Use search='forward'"
        raise _clash(plan.its_criterion, its_search, reason)
    if plan.replace and not criterion.allows_repeats:
        reason = "it would pick one member every time. Use replace=False"
        raise _clash(plan.its_criterion, "replace=True", reason)
    if plan.replace and not search.allows_repeats:
        reason = "it holds each member at most once. Use search='forward'"
        raise _clash(its_search, "replace=True", reason)
    if not isinstance(search, Exact):
        return
    if plan.tolerance:
        reason = "it must be free to try every size. Use search='forward'"
        raise _clash("A Tolerance", its_search, reason)
    if plan.weighs_by(*ESTIMATED_WEIGHTS):
        reason = "it needs equal weights. Use 'uniform' or 'max_margin'"
        raise _clash(its_search, plan.its_weights, reason)
    if plan.voting == "product":
        raise _clash(its_search, "voting='product'", _NEEDS_A_LINEAR_VOTE)


def _check_vote(plan: Plan) -> None:
    fitter, its_voting = plan.weight_fitter, f"voting={plan.voting!r}"
    if not plan.task.has_classes:
        fits_numbers = fitter is None or isinstance(fitter, LeastSquares)
        if plan.weighs_by(*ESTIMATED_WEIGHTS) or not fits_numbers:
            reason = "it needs classes. Use 'uniform' or 'least_squares'"
            raise _clash(plan.its_weights, "regression", reason)
    elif plan.voting not in ("auto", *plan.criterion.voting_rules):
        raise _clash(plan.its_criterion, its_voting, _NEEDS_PROBA)
    elif fitter and plan.voting not in ("auto", *fitter.voting_rules):
        reason = _NEEDS_A_LINEAR_VOTE if plan.voting == "product" else _NEEDS_PROBA
        raise _clash(plan.its_weights, its_voting, reason)


def _clash(first: str, second: str, reason: str) -> ValueError:
    return ValueError(f"{first} cannot be used with {second}: {reason}.")
