"""Searches that add or remove one member at a time."""

from collections.abc import Iterator

import numpy as np

from .._core.utils.typing import Array
from ..criteria._objective import Objective
from ._base import Search, Trace


def forward_steps(
    objective: Objective, size: int, replace: bool
) -> Iterator[tuple[Array, float]]:
    """Add the best member until `size`, and yield each subset with its value."""
    counts = np.zeros(objective.votes.n_members, np.intp)
    order = np.empty(size, np.intp)
    available = objective.weights > 0
    for step in range(size):
        if not len(candidates := available.nonzero()[0]):
            return
        member, value = objective.best(counts, candidates, 1)
        counts[member] += 1
        available[member] = replace
        order[step] = member
        yield order[: step + 1], value


def forward(objective: Objective, size: int, replace: bool) -> Trace:
    """Return the trace of `forward_steps`."""
    trace = Trace(unit=objective.votes.task.unit)
    for subset, value in forward_steps(objective, size, replace):
        trace.offer(subset, value)
    return trace


class Forward(Search):
    """Add the best member, one at a time (Tang, section 3.2). This is the default.

    It takes one step per member kept. Ties go to the lowest pool position.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, search="forward", n_estimators=3).indices
    array([0, 2, 3])
    """

    allows_repeats = True
    compares_subsets = False

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        return forward(objective, size, replace)


class Backward(Search):
    """Start from the whole pool and remove the member that is missed least.

    It takes one step per member of the pool, and ranks the members by how long they
    last. In a tie the lowest pool position is removed.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, search="backward", n_estimators=3).indices
    array([0, 2, 3])
    """

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        counts = (objective.weights > 0).astype(np.intp)
        removed, values = [], [objective.value_of(np.flatnonzero(counts))]
        for _ in range(counts.sum() - 1):
            member, value = objective.best(counts, np.flatnonzero(counts), -1)
            counts[member] = 0
            removed.append(member)
            values.append(value)
        order = np.array([counts.argmax(), *reversed(removed)], np.intp)
        return Trace([order[:k] for k in range(1, size + 1)], values[::-1][:size])


class Floating(Search):
    """Add a member, then remove members while that beats the best smaller subset.

    This is the sequential floating forward search that Tang suggests (section 4). It
    takes a few times the steps of forward search. One departure: where plain forward
    search does better, its subset is kept.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, search="floating", n_estimators=3).indices
    array([0, 2, 3])
    """

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        trace, subset = Trace(unit=objective.votes.task.unit), np.empty(0, np.intp)
        while len(subset) < size:
            counts = objective.counts_of(subset)
            candidates = np.flatnonzero((objective.weights > 0) & (counts == 0))
            member, value = objective.best(counts, candidates, 1)
            subset = np.append(subset, member)
            trace.offer(subset, value)
            while len(subset) > 2:
                counts = objective.counts_of(subset)
                member, value = objective.best(counts, np.sort(subset), -1)
                smaller = subset[subset != member]
                if not trace.offer(smaller, value):
                    break
                subset = smaller
        trace.merge(forward(objective, size, replace))
        return trace
