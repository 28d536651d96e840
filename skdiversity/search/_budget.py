"""Selection by cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from .._core.predictions.rules import beats
from .._core.utils.checks import (
    check_option,
    check_share,
    check_weights,
    is_count,
    is_keyed,
    show,
)
from .._core.utils.typing import Array, PerMember
from ..criteria import Criterion
from ..criteria._objective import Objective
from ..exceptions import InfeasibleError
from ._base import Search, Trace

MEASURED_COSTS = ("nodes", "latency")
LARGEST_BATCH = 1_000_000
_LEAST_SAVING = 1.1
"""A worse subset is followed only if it is cheaper by this factor."""
_BEAM_TIMES_MEMBERS, _NARROWEST_BEAM = 400, 4
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True, eq=False)
class Costs:
    """What any subset of a pool costs. ``selection_.costs`` holds one after a fit.

    Attributes
    ----------
    names : list of str
        The members.
    own : ndarray of shape (n_members,)
        What each adds by itself.
    group : ndarray of shape (n_members,)
        Which of the `shared` steps each needs.
    shared : ndarray of shape (n_groups,)
        The cost of preprocessing that only some members share. It is paid once.
    overhead : float
        What every subset pays: the checks, the vote, and preprocessing that all share.
    batch_size : int
        The rows per call.
    call_share : ndarray of shape (n_members,) or None
        The share of `own` that a call costs even for one row, if that was measured.
    unit : str
        "seconds" or "nodes", or empty for your own numbers.

    Examples
    --------
    >>> from skdiversity.search import Costs
    >>> Costs.per_member([9, 1, 2], ["svm", "tree", "bayes"]).of([1, 2])
    3.0
    """

    names: list[str]
    own: Array
    group: Array
    shared: Array
    overhead: float = 0.0
    batch_size: int = 1
    call_share: Array | None = None
    unit: str = ""

    @classmethod
    def per_member(cls, own: Array, names: Sequence[str], unit: str = "") -> Self:
        """Return costs of which the members share none."""
        group = np.zeros(len(names), np.intp)
        return cls(
            list(names), np.array(own, np.float64), group, np.zeros(1), unit=unit
        )

    def of(self, members: Array | None = None) -> float:
        """Return the cost of the members at some positions, or of all."""
        return self.overhead + self.beyond_overhead(members)

    def beyond_overhead(self, members: Array | None = None) -> float:
        """Return the part of that cost which depends on the members."""
        kept = slice(None) if members is None else np.unique(members)
        steps = np.unique(self.group[kept])
        return float(self.own[kept].sum() + self.shared[steps].sum())

    def added(self, counts: Array) -> Array:
        """Return what each member would add to a subset, given as picks per member."""
        is_paid = np.bincount(self.group, counts) > 0
        return np.where(counts > 0, 0, self.own + (self.shared * ~is_paid)[self.group])

    def for_members(self, names: Sequence[str]) -> Self:
        """Return the costs of the named members, in their order."""
        position = {name: at for at, name in enumerate(self.names)}
        if missing := [name for name in names if name not in position]:
            raise ValueError(
                f"cost has no value for the members {show(missing)}. Measure again."
            )
        kept = [position[name] for name in names]
        own, group = self.own[kept], self.group[kept]
        calls = None if self.call_share is None else self.call_share[kept]
        return replace(self, names=list(names), own=own, group=group, call_share=calls)

    def in_stages(self, stages: list[Array], reached: Array) -> float:
        """Return the mean cost if only a share of the rows reaches each stage."""
        calls = np.zeros_like(self.own) if self.call_share is None else self.call_share
        total, counts = self.overhead, np.zeros_like(self.own)
        for members, share in zip(stages, reached, strict=True):
            is_called = 1 - (1 - min(share, 1.0)) ** self.batch_size
            # Shared preprocessing runs on the whole batch.
            paid = np.bincount(self.group, counts) > 0
            steps = np.unique(self.group[members])
            total += is_called * self.shared[steps] @ ~paid[steps]
            used = is_called * calls[members] + share * (1 - calls[members])
            total += self.own[members] @ used
            counts[members] = 1
        return float(total)

    def times(self, factor: float) -> Self:
        """Return the costs on a machine that is slower by some factor."""
        own, shared = factor * self.own, factor * self.shared
        return replace(self, own=own, shared=shared, overhead=factor * self.overhead)


class PricedSubset(NamedTuple):
    """Pool positions, the criterion's value, and the cost beyond the overhead."""

    picks: Array
    value: float
    cost: float


class Budget(Search):
    """Choose members by what they cost as well as by how they vote.

    ``n_estimators="auto"`` then keeps the cheapest subset whose loss is about the best,
    a :class:`~skdiversity.Tolerance` the cheapest that is shown to pass, and a count
    the best of that size. Any limit applies to all three. With ``early_exit``, "auto"
    goes by what a decision is expected to cost, and a limit still by the full vote.

    The search goes forward, and at each size follows the best subset together with
    those that are worse but cheaper. A member picked twice is paid for once.

    Parameters
    ----------
    total : float, default=None
        The most that the model may cost. If nothing fits, ``fit`` raises an error.
    cost : {"nodes", "latency"}, array-like, dict, Series or Costs, default="nodes"
        "nodes" counts tree nodes. "latency" measures the seconds to predict one batch,
        with shared preprocessing and the estimator's own work, so it varies between
        runs. Only the estimators accept those two. Or pass one number per member, in
        order or by name, or an earlier fit's ``selection_.costs`` to repeat that fit.
    share : float, default=None
        The most that the model may cost, as a share of what the whole pool costs.
    batch_size : int, default=1
        The rows per call at which "latency" is measured, up to a million.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.search import Budget
    >>> y, votes = datasets.make_toy_votes()
    >>> search = Budget(4, cost=[9, 1, 1, 2, 1])
    >>> select_members(y, votes, search=search, n_estimators=3).indices
    array([1, 2, 3])
    """

    allows_repeats = True

    def __init__(
        self,
        total: float | None = None,
        cost: str | PerMember | Costs = "nodes",
        *,
        share: float | None = None,
        batch_size: int = 1,
    ) -> None:
        self.total = total
        self.cost = cost
        self.share = share
        self.batch_size = batch_size

    def check(self, criterion: Criterion) -> None:
        total, size = self.total, self.batch_size
        if not (total is None or (isinstance(total, Real) and total > 0)):
            raise ValueError(
                f"The budget's total must be positive or None, but is {total!r}."
            )
        if self.share is not None:
            check_share("The budget's share", self.share)
        if not (is_count(size) and 1 <= size <= LARGEST_BATCH):
            raise ValueError(
                f"batch_size must be a count from 1 to {LARGEST_BATCH:,}, but is "
                f"{size!r}."
            )
        if isinstance(self.cost, str):
            check_option(
                "cost", self.cost, MEASURED_COSTS, ", or one number per member"
            )

    def check_pool(self, n_members: int) -> None:
        if not (isinstance(self.cost, str | Costs) or is_keyed(self.cost)):
            check_weights(np.asarray(self.cost), "cost", n_members, "member")

    @property
    def costs(self) -> Costs:
        """The costs, once they are measured or matched to the members."""
        if isinstance(self.cost, Costs):
            return self.cost
        if isinstance(self.cost, str):
            raise ValueError(
                f"cost={self.cost!r} is measured on fitted members, which "
                "select_members never sees. Pass one number per member."
            )
        own = np.asarray(self.cost)
        return Costs.per_member(own, list(map(str, range(len(own)))))

    @property
    def limit(self) -> float:
        """The most that a subset may cost, with room for rounding."""
        of_pool = np.inf if self.share is None else self.share * self.costs.of()
        return min(of_pool, self.total or np.inf) * _ROUNDING

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        beams = self.beams(objective, size, replace, must_fill=not replace)
        if len(beams) < size:
            raise InfeasibleError(
                f"n_estimators={size} does not fit the budget of {self.limit:g}, which "
                f"pays for at most {min(self._most_members(objective), size - 1)} "
                "members. Raise the budget, or use n_estimators='auto'."
            )
        return best_of_each(beams, objective)

    def trace_sizes(self, objective: Objective, size: int, replace: bool) -> Trace:
        return best_of_each(self.beams(objective, size, replace), objective)

    def beams(
        self, objective: Objective, size: int, replace: bool, must_fill: bool = False
    ) -> list[list[PricedSubset]]:
        """Return for each size up to `size` the best subset, and ever cheaper ones.

        It stops where no more members fit. `must_fill` leaves room for all `size`.
        """
        costs, is_voter = self.costs, objective.weights > 0
        alone = costs.overhead + costs.added(np.zeros(len(is_voter)))[is_voter].min()
        if alone > self.limit:
            shared = f", with {costs.overhead:g} for checks and shared preprocessing"
            raise InfeasibleError(
                f"The cheapest member costs {alone:g}{shared * (costs.overhead > 0)}, "
                f"more than the budget of {self.limit:g}. Raise the budget."
            )
        beams = [[PricedSubset(np.empty(0, np.intp), 0.0, 0.0)]]
        for n_left in reversed(range(size)):
            grown = [
                larger
                for subset in beams[-1]
                for larger in self._grow(objective, subset, replace, n_left * must_fill)
            ]
            if not grown:
                break
            beams.append(_worth_following(grown, objective))
        return beams[1:]

    def _grow(
        self, objective: Objective, subset: PricedSubset, replace: bool, n_left: int
    ) -> Iterator[PricedSubset]:
        """Yield the best addition, then the best that is clearly cheaper, and so on."""
        costs, counts = self.costs, objective.counts_of(subset.picks)
        after = subset.cost + costs.added(counts)
        is_free = (objective.weights > 0) & (replace | (counts == 0))
        # The cheapest others must still fit. One of them gives way to the next.
        others = np.sort(costs.own[is_free])[: n_left + 1]
        reserve = others.sum() - np.minimum(costs.own, others.max(initial=0))
        fits = costs.overhead + after + (reserve if n_left else 0) <= self.limit
        candidates = np.flatnonzero(is_free & fits)
        while len(candidates):
            member, value = objective.best(counts, candidates, 1)
            yield PricedSubset(np.append(subset.picks, member), value, after[member])
            candidates = candidates[after[candidates] * _LEAST_SAVING < after[member]]

    def _most_members(self, objective: Objective) -> int:
        cheapest = np.sort(self.costs.own[objective.weights > 0])
        return int(np.sum(self.costs.overhead + cheapest.cumsum() <= self.limit))


def best_of_each(beams: list[list[PricedSubset]], objective: Objective) -> Trace:
    """Return the best subset of each size."""
    subsets, values = [b[0].picks for b in beams], [b[0].value for b in beams]
    return Trace(subsets, values, unit=objective.votes.task.unit)


def _worth_following(
    subsets: list[PricedSubset], objective: Objective
) -> list[PricedSubset]:
    """Keep the best of some subsets of one size, and each that is clearly cheaper."""
    votes = objective.votes
    width = max(_NARROWEST_BEAM, _BEAM_TIMES_MEMBERS // votes.n_members)
    paid = [subset.cost for subset in subsets if subset.cost > 0] or [1.0]
    saving = max(_LEAST_SAVING, (max(paid) / min(paid)) ** (1 / width))
    kept = []
    while subsets:
        best = subsets[0]
        for subset in subsets[1:]:
            best = subset if beats(subset.value, best.value, votes.task.unit) else best
        kept.append(best)
        subsets = [subset for subset in subsets if subset.cost * saving < best.cost]
    return kept
