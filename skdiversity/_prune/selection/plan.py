"""The options of a selection, checked against each other before any work."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import clone

from ..._core.models.unpack import Pool
from ..._core.predictions.rules import HARD, MEAN, SOFT, VOTE_RULES, VoteRule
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
from .sizing import FixedSize, Sizing, ToleratedSize, get_sizing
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


@dataclass(frozen=True)
class Plan:
    """What to maximize, how, up to which size, and under which vote."""

    task: Task
    criterion: Criterion
    search: Search
    sizing: Sizing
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
        if isinstance(self.sizing, ToleratedSize):
            return self.sizing.tolerance
        return Tolerances.given_as("max_nodes", self.max_nodes)

    @property
    def is_auto_sized(self) -> bool:
        """Whether ``n_estimators`` is "auto"."""
        return not isinstance(self.sizing, FixedSize | ToleratedSize)

    def with_size(self, size: float) -> "Plan":
        """Return the plan with another ``n_estimators``."""
        return dataclasses.replace(self, sizing=FixedSize(size))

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

    def weighs_by(self, *names: str) -> bool:
        """Tell whether the weights in selection are one of some named kinds."""
        return isinstance(self.weights, str) and self.weights in names

    def check_pool(self, n_members: int) -> None:
        """Refuse options that do not fit a pool of this size."""
        self.sizing.count(n_members, self.replace)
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
        if not (is_left.all() or self.replace) and isinstance(self.sizing, FixedSize):
            size = self.sizing.size  # A fraction is never the larger.
            plan = dataclasses.replace(plan, sizing=FixedSize(min(size, len(names))))
        return plan

    def with_costs(self, costs: Costs) -> "Plan":
        """Return the plan with the members' costs in its budget."""
        search = clone(self.search).set_params(cost=costs)
        return dataclasses.replace(self, search=search)

    def check_classes(self, classes: Array) -> None:
        """Refuse a scorer that cannot score these classes; regression has none."""
        if self.tolerance is not None:
            self.tolerance.check_task(classes)
        if isinstance(self.criterion, Scorer) and len(classes) > 1:
            check_scoring(self.criterion.scoring, classes)

    def check_rows(self, n_rows: int, n_members: int) -> None:
        """Refuse a program that is already known to be too large to solve."""
        if isinstance(self.search, Exact):
            check_program_size(n_rows, n_members, "search='exact'")
        size = None if self.replace else self.sizing.count(n_members, False)
        if isinstance(self.weight_fitter, MaxMargin) and size is not None:
            check_program_size(n_rows, size, "weights='max_margin'")

    def rule(self, lacks_proba: str | None, parent_is_hard: bool = False) -> VoteRule:
        """Resolve ``voting``. `lacks_proba` says why no member has probabilities.

        The criterion has no say, or a search over criteria would compare votes.
        """
        if not self.task.has_classes:
            return self.task.averaging
        its_criterion = f"criterion={describe(self.criterion)!r}"
        asks = f"voting={self.voting!r}"
        if self.voting != "auto":
            rule = VOTE_RULES[self.voting]
        elif self.weight_fitter and HARD.name not in self.weight_fitter.voting_rules:
            rule, asks = SOFT, _name_weights(self)
        elif lacks_proba or (parent_is_hard and not self.weighs_by(BLEND)):
            rule = HARD
        else:
            rule = SOFT
        is_served = rule.name in self.criterion.voting_rules
        if self.reads_proba or not is_served:
            asks = its_criterion
        if lacks_proba and (self.reads_proba or not is_served or rule != HARD):
            raise ValueError(
                f"{asks} needs probabilities, but {lacks_proba}. Provide them, or use "
                "a criterion that works with voting='hard'."
            )
        if not is_served:
            raise ValueError(
                f"{its_criterion} cannot score this pool's {rule.name} vote. Pass "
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
                f"{owner} requires y to be passed, but the target y is None. criterion="
                f"{describe(self.criterion)!r} needs labels; 'fidelity' does not."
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
    found = criterion_for(
        task, task.default_criterion if criterion is None else criterion
    )
    sizing = get_sizing(n_estimators, found)
    if replace not in (True, False):
        raise ValueError(f"replace must be True or False, but is {replace!r}.")
    check_option("voting", voting, ("auto", *task.rule_names))
    if not isinstance(search, Search):
        check_option("search", search, SEARCHES, ", or a search object")
        search = SEARCHES[search]()
    if isinstance(weights, str) or weights is None:
        names = (*SELECTION_WEIGHTS, *FITTED_WEIGHTS, BLEND)
        check_option("weights", weights, names, ", or one number per member")
        weights = FITTED_WEIGHTS[weights]() if weights in FITTED_WEIGHTS else weights
    fitter = None
    if isinstance(weights, WeightFitter):
        fitter, weights = weights, "uniform"
        fitter.check()
    plan = Plan(
        task,
        for_voting(found, voting),
        search,
        sizing,
        bool(replace),
        voting,
        weights,
        fitter,
        max_nodes,
        early_exit,
    )
    if not (early_exit is None or (is_fraction(early_exit) and early_exit < 1)):
        raise ValueError(
            "early_exit is the share of decisions that may change. It must be above 0 "
            f"and below 1, such as 0.005, or None, but is {early_exit!r}."
        )
    is_budget = is_count(max_nodes) or is_fraction(max_nodes)
    if not (is_budget or max_nodes is None or plan.tolerance):
        raise ValueError(
            "max_nodes must be a count, a fraction in (0, 1] of the pool's nodes, a "
            f"Tolerance, a list of them or None, but is {max_nodes!r}."
        )
    search.check(found)
    _check_combinations(plan)
    return plan


def _name_weights(plan: Plan) -> str:
    names = {kind: name for name, kind in FITTED_WEIGHTS.items()}
    fitter = plan.weight_fitter
    return f"weights={plan.weights if fitter is None else names.get(type(fitter))!r}"


def _check_combinations(plan: Plan) -> None:
    criterion, search = plan.criterion, plan.search
    its_criterion = f"criterion={describe(criterion)!r}"
    its_search = f"search={type(search).__name__.lower()!r}"
    its_voting = f"voting={plan.voting!r}"
    its_weights = _name_weights(plan)
    fitted_rules = plan.weight_fitter.voting_rules if plan.weight_fitter else VOTE_RULES
    is_exact = isinstance(search, Exact)
    is_product = not VOTE_RULES.get(plan.voting, SOFT).is_linear
    not_linear = "it needs a vote that is linear in the weights. Use 'hard' or 'soft'"
    is_regression = not plan.task.has_classes
    weighs_by_class = plan.weighs_by(*ESTIMATED_WEIGHTS) or not isinstance(
        plan.weight_fitter, LeastSquares | None
    )
    blends = plan.weighs_by(BLEND)
    for clash, first, second, reason in [
        (
            isinstance(plan.sizing, ToleratedSize) and plan.max_nodes is not None,
            "n_estimators=Tolerance(...)",
            "max_nodes",
            "shrinking would void its promise. Pass the Tolerance as max_nodes",
        ),
        (
            plan.tolerance and is_exact,
            "A Tolerance",
            its_search,
            "it must be free to try every size. Use search='forward'",
        ),
        (
            plan.max_nodes is not None and isinstance(search, Budget),
            "max_nodes",
            its_search,
            "both limit the size. Use search='forward'",
        ),
        (
            blends and (plan.tolerance or plan.max_nodes is not None),
            its_weights,
            "a Tolerance" if plan.tolerance else "max_nodes",
            "it is no vote of whole or cut members. Pass the blend to "
            f"Shrunk{plan.task.estimator_type.title()}, or a count as n_estimators",
        ),
        (
            plan.early_exit and plan.max_nodes is not None,
            "early_exit",
            "max_nodes",
            "shrunk trees are refitted to answer only together. Use one of the two",
        ),
        (
            plan.early_exit and blends,
            "early_exit",
            its_weights,
            "a blend is no sum to stop part of the way. Use 'least_squares'",
        ),
        (
            blends and criterion.sized_by == "fidelity",
            its_weights,
            its_criterion,
            "a blend is fitted to the targets, and not to the pool's vote",
        ),
        (
            blends and is_product,
            its_weights,
            its_voting,
            "a blend fits a product of its own. Use voting='auto'",
        ),
        (
            is_regression and weighs_by_class,
            its_weights,
            "regression",
            "it needs classes. Use 'uniform' or 'least_squares'",
        ),
        (
            is_regression and search.needs_classes,
            its_search,
            "regression",
            "it needs classes. Use search='forward'",
        ),
        (
            plan.voting not in ("auto", MEAN.name, *criterion.voting_rules),
            its_criterion,
            its_voting,
            "it needs probabilities. Use voting='soft'",
        ),
        (
            search.compares_subsets and not criterion.scores_subsets,
            its_criterion,
            its_search,
            "it only ranks the next member to add. Use search='forward'",
        ),
        (
            plan.replace and not criterion.allows_repeats,
            its_criterion,
            "replace=True",
            "it would pick one member every time. Use replace=False",
        ),
        (
            plan.replace and not search.allows_repeats,
            its_search,
            "replace=True",
            "it holds each member at most once. Use search='forward'",
        ),
        (
            is_exact and plan.weighs_by(*ESTIMATED_WEIGHTS),
            its_search,
            its_weights,
            "it needs equal weights. Use 'uniform' or 'max_margin'",
        ),
        (is_exact and is_product, its_search, its_voting, not_linear),
        (
            plan.voting not in ("auto", MEAN.name, *fitted_rules),
            its_weights,
            its_voting,
            not_linear if is_product else "it needs probabilities. Use voting='soft'",
        ),
    ]:
        if clash:
            raise ValueError(f"{first} cannot be used with {second}: {reason}.")
