"""Searches that choose by the members' joint errors, whatever the criterion."""

from itertools import combinations
from math import comb

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from .._core.predictions.gram import check_pairwise_size, joint_errors
from .._core.predictions.rules import near_best
from .._core.utils.typing import Array
from ..criteria import Objective
from ..metrics._ensemble import EnsembleStats
from ._base import Search, Trace

MAX_ENUMERATED = 20_000
TABU_SWAPS = 500
_ROUNDING = 1e-9  # The running sums drift by far less.


class Cluster(Search):
    """Cluster the members by double fault, and keep one from each cluster.

    This is the method of Giacinto and Roli as Tang describes it (section 4), who names
    neither the linkage nor the member to keep. Here the distance is 1 minus the double
    fault, the linkage is complete, and the most accurate member of a cluster stands
    for it, where Giacinto and Roli keep the one farthest from the other clusters. The
    criterion only values the result. It costs O(members² x rows), for up to 10,000
    members.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, search="cluster", n_estimators=3).indices
    array([0, 2, 3])
    """

    needs_classes = True

    def check_pool(self, n_members: int) -> None:
        check_pairwise_size(n_members, "search='cluster'")

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        pool = EnsembleStats(objective.votes.hard, objective.weights)
        rank = np.argsort(np.argsort(-pool.accuracies.round(12), kind="stable"))
        leaders, absorbed = list(range(pool.size)), []
        if pool.size > 1:
            distances = 1 - pool.pair_table()[0].both.round(12)
            merges = linkage(squareform(distances, checks=False), "complete")
            for clusters in merges[:, :2].astype(np.intp):
                pair = [leaders[cluster] for cluster in clusters]
                leader, other = sorted(pair, key=rank.__getitem__)
                leaders.append(leader)
                absorbed.append(other)
        # Undoing a merge adds the leader that it absorbed, so the subsets are nested.
        order = pool.members[[leaders[-1], *reversed(absorbed)]]
        subsets = [order[:k] for k in range(1, size + 1)]
        return Trace(subsets, [objective.value_of(s) for s in subsets])


class Quadratic(Search):
    """Minimize the quadratic objective of Zhang, Burer and Street (2006).

    It is ``x @ G @ x``, where x marks the members kept. The diagonal of G holds the
    error rates. Another entry is the share of one member's errors that the other makes
    too, averaged over both directions; a member without errors shares none.

    The paper rounds a semidefinite relaxation, which needs a solver that SciPy lacks.
    Here each size starts from the last with the best member added, and swaps members
    while that helps. The size that is kept is then solved by trying every subset, if
    there are at most 20,000, and the result has ``optimal=True``. Otherwise a tabu
    search makes 500 more swaps, and proves nothing. The criterion only values the
    result. It costs O(members² x rows), for up to 10,000 members.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> selection = select_members(y, votes, search="quadratic", n_estimators=3)
    >>> selection.indices, selection.optimal
    (array([0, 2, 3]), True)
    """

    needs_classes = True

    def check_pool(self, n_members: int) -> None:
        check_pairwise_size(n_members, "search='quadratic'")

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        trace = self.trace_sizes(objective, size, replace)
        self.refine(objective, trace, size, replace)
        return trace

    def trace_sizes(self, objective: Objective, size: int, replace: bool) -> Trace:
        program, trace = _Program(objective), Trace()
        for _ in range(size):
            program.add_best()
            program.descend()
            trace.subsets.append(program.subset())
            trace.values.append(objective.value_of(trace.subsets[-1]))
        return trace

    def refine(
        self, objective: Objective, trace: Trace, size: int, replace: bool
    ) -> None:
        program = _Program(objective)
        if comb(len(program.members), size) <= MAX_ENUMERATED:
            program.enumerate(size)
            trace.gap = 0.0
        else:
            program.keep(np.isin(program.members, trace.subsets[size - 1]))
            program.search_with_tabu()
        subset = trace.subsets[size - 1] = program.subset()
        trace.values[size - 1] = objective.value_of(subset)


class _Program:
    """The matrix G over the members that have a weight, and a subset of them."""

    def __init__(self, objective: Objective) -> None:
        votes = objective.votes.hard
        self.members = np.flatnonzero(objective.weights)
        joint = joint_errors(votes)
        shared = np.array([joint.row(at)[self.members] for at in self.members.tolist()])
        errors = shared.diagonal().copy()
        shared /= np.where(errors > 0, 2 * errors, 1.0)
        self._errors = errors / votes.total_weight
        self._pairs = shared + shared.T
        np.fill_diagonal(self._pairs, 0.0)
        self.keep(np.zeros(len(errors), dtype=bool))

    def keep(self, kept: Array) -> None:
        """Move to the subset that some flags mark."""
        self._kept = kept
        # What each member adds to the objective beside the others that are kept.
        self._costs = self._errors + 2 * self._pairs @ kept

    def subset(self) -> Array:
        """Return the pool positions that are kept, the most accurate first."""
        errors = self._errors[self._kept].round(12)
        return self.members[self._kept][errors.argsort(kind="stable")]

    def add_best(self) -> None:
        """Add the member that raises the objective least."""
        others = np.flatnonzero(~self._kept)
        self._flip(int(others[near_best(-self._costs[others]).argmax()]))

    def descend(self) -> None:
        """Make the best swap for as long as it lowers the objective."""
        while not self._kept.all():
            leaving, entering, change = self._best_swap(np.ones_like(self._kept))
            if change > -_ROUNDING:
                return
            self._flip(leaving, entering)

    def search_with_tabu(self) -> None:
        """Make the best swap even if it is for the worse, and keep the best subset.

        A member that has moved must stay for some swaps, or the next would undo it.
        """
        rng = np.random.default_rng(0)  # Stays of one length would go round in circles.
        sides = np.array([self._kept.sum(), (~self._kept).sum()])
        longest_stay = np.clip(sides // 2, 0, 15)
        free_from = np.zeros(len(self._kept), np.intp)
        best, value, best_value = self._kept.copy(), 0.0, 0.0
        for swap in range(TABU_SWAPS):
            leaving, entering, change = self._best_swap(free_from <= swap)
            self._flip(leaving, entering)
            stays = rng.integers(longest_stay // 2, longest_stay + 1)
            free_from[[entering, leaving]] = swap + 1 + stays
            value += change
            if value < best_value - _ROUNDING:
                best, best_value = self._kept.copy(), value
        self.keep(best)
        self.descend()

    def enumerate(self, size: int) -> None:
        """Try every subset, by listing its members or, if they are fewer, the rest."""
        n_members = len(self.members)
        lists_rest = 2 * size > n_members
        listed = combinations(range(n_members), min(size, n_members - size))
        lists = np.array(list(listed), np.intp)
        own = self._errors
        if lists_rest:
            own = -(own + 2 * self._pairs.sum(axis=1))
        pairs = self._pairs[lists[:, :, None], lists[:, None]].sum(axis=(1, 2))
        best = lists[near_best(-own[lists].sum(axis=1) - pairs).argmax()]
        self.keep(np.isin(np.arange(n_members), best, invert=lists_rest))

    def _best_swap(self, movable: Array) -> tuple[int, int, float]:
        """Return who would leave, who would enter, and the change of the objective."""
        inside = np.flatnonzero(self._kept & movable)
        outside = np.flatnonzero(~self._kept & movable)
        gains = 2 * self._pairs[inside][:, outside]
        gains += self._costs[inside, None] - self._costs[outside]
        leaving, entering = divmod(int(near_best(gains).argmax()), len(outside))
        return int(inside[leaving]), int(outside[entering]), -gains[leaving, entering]

    def _flip(self, *members: int) -> None:
        for member in members:
            self._costs += (-2 if self._kept[member] else 2) * self._pairs[member]
            self._kept[member] ^= True
