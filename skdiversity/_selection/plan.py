"""The options of a selection, checked against each other before any work."""

from dataclasses import dataclass
from typing import Any

from .._predictions.rules import VOTING_RULES
from .._utils.checks import check_option, check_weights, is_count, is_fraction
from ..criteria import Criterion, get_criterion
from ..criteria._registry import describe
from ..search import SEARCHES, Exact, Search
from .weights import FITTED_WEIGHTS, SELECTION_WEIGHTS, LeastSquares, MaxMargin


@dataclass(frozen=True)
class Plan:
    """What to maximize, how, up to which size, and under which vote."""

    criterion: Criterion
    search: Search
    n_estimators: Any
    replace: bool
    voting: str
    weights: Any
    """A name or an array; these weights take part in selection."""
    weight_fitter: MaxMargin | LeastSquares | None

    @property
    def estimates_weights(self) -> bool:
        """Whether the weights are estimated from the labels."""
        return isinstance(self.weights, str) and self.weights in (
            "accuracy",
            "log_odds",
        )

    def size(self, n_members: int) -> int | None:
        """Return the number of picks, or None for "auto"."""
        if isinstance(self.n_estimators, str):
            return None
        if not is_count(self.n_estimators):
            return max(1, int(self.n_estimators * n_members + 0.5))
        if self.n_estimators > n_members and not self.replace:
            raise ValueError(
                f"n_estimators={self.n_estimators} is larger than the pool, which has "
                f"{n_members} members. Ask for at most {n_members}, or 1.0 for all."
            )
        return int(self.n_estimators)

    def check_pool(self, n_members: int) -> None:
        """Refuse options that do not fit a pool of this size."""
        self.size(n_members)
        self.search._check_pool(n_members)
        if not isinstance(self.weights, str):
            check_weights(self.weights, "weights", n_members, "member")

    def voting_rule(self, lacks_proba: str | None, parent_is_hard: bool = False) -> str:
        """Resolve "auto". `lacks_proba` says why there are no probabilities."""
        rule, criterion = self.voting, self.criterion
        if rule == "auto":
            hard = criterion.on_votes or parent_is_hard or lacks_proba is not None
            rule = "hard" if hard and "hard" in criterion.voting_rules else "soft"
        if rule != "hard" and lacks_proba is not None:
            asks = f"voting={rule!r}"
            if self.voting == "auto":
                asks = f"criterion={describe(criterion)!r}"
            raise ValueError(
                f"{asks} needs probabilities, but {lacks_proba}. Provide them, or use "
                "a criterion that works with voting='hard'."
            )
        return rule


def make_plan(
    criterion: Any = "brier",
    n_estimators: Any = "auto",
    search: Any = "forward",
    replace: Any = False,
    voting: Any = "auto",
    weights: Any = "auto",
) -> Plan:
    """Check each option, and refuse the combinations that make no sense."""
    is_auto = isinstance(n_estimators, str) and n_estimators == "auto"
    is_positive = is_count(n_estimators) and n_estimators >= 1
    if not (is_auto or is_positive or is_fraction(n_estimators)):
        raise ValueError(
            "n_estimators must be a count of at least 1, a fraction in (0, 1] or "
            f"'auto', but is {n_estimators!r}."
        )
    if replace not in (True, False):
        raise ValueError(f"replace must be True or False, but is {replace!r}.")
    check_option("voting", voting, ("auto", *VOTING_RULES))
    if not isinstance(search, Search):
        check_option("search", search, SEARCHES, ", or a search object")
        search = SEARCHES[search]()
    if isinstance(weights, str) or weights is None:
        names = (*SELECTION_WEIGHTS, *FITTED_WEIGHTS)
        check_option("weights", weights, names, ", or one number per member")
        weights = FITTED_WEIGHTS[weights]() if weights in FITTED_WEIGHTS else weights
    fitter = None
    if isinstance(weights, MaxMargin | LeastSquares):
        fitter, weights = weights, "uniform"
        fitter._check()
    found = get_criterion(criterion)
    plan = Plan(found, search, n_estimators, bool(replace), voting, weights, fitter)
    search._check(found)
    _check_combinations(plan)
    return plan


def _check_combinations(plan: Plan) -> None:
    criterion, search = plan.criterion, plan.search
    its_criterion = f"criterion={describe(criterion)!r}"
    its_search = f"search={type(search).__name__.lower()!r}"
    its_voting = f"voting={plan.voting!r}"
    its_weights = f"weights={plan.weights!r}"
    if plan.weight_fitter is not None:
        names = {kind: name for name, kind in FITTED_WEIGHTS.items()}
        its_weights = f"weights={names.get(type(plan.weight_fitter))!r}"
    is_exact, is_product = isinstance(search, Exact), plan.voting == "product"
    not_linear = "it needs a vote that is linear in the weights. Use 'hard' or 'soft'"
    for clash, first, second, reason in [
        (
            plan.voting not in ("auto", *criterion.voting_rules),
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
            is_exact and plan.estimates_weights,
            its_search,
            its_weights,
            "it needs equal weights. Use 'uniform' or 'max_margin'",
        ),
        (is_exact and is_product, its_search, its_voting, not_linear),
        (plan.weight_fitter and is_product, its_weights, its_voting, not_linear),
    ]:
        if clash:
            raise ValueError(f"{first} cannot be used with {second}: {reason}.")
