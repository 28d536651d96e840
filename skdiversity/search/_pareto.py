"""An evolutionary search for the subsets that are both good and small."""

from collections.abc import Iterator
from math import ceil, log

import numpy as np
from sklearn.utils import check_random_state

from .._core.predictions.rules import beats
from .._core.utils.checks import is_count
from .._core.utils.typing import Array, RandomState
from ..criteria import Accuracy, Criterion, Objective, PredictionMatrix, SquaredError
from ._base import Search, Trace
from ._greedy import forward


class Pareto(Search):
    """Evolve the subsets that no other beats in both value and size.

    Pareto ensemble pruning (Qian, Yu and Zhou, 2015), which is their method under
    ``criterion="accuracy"``, and takes any other criterion too. It starts from a random
    subset. Each round draws one from the front, and flips each of the n members with a
    chance of 1/n. If the result joins the front, a variable-depth search follows: it
    makes the best flip of a member that it has not flipped yet, again and again, and
    offers each subset on its way to the front.

    The paper takes one subset from the final front. Here ``n_estimators`` decides, so
    the best subset seen of each size is kept, or that of forward search where it is no
    worse, and no subset grows beyond the size asked for. The paper's n² ln n rounds
    are cut short by `max_steps`.

    Some criteria, such as "uwa", only rank the next member, with the aim of an accurate
    vote. Such a criterion chooses which member forward search and the variable-depth
    search add, and the value of a subset is the accuracy of its vote.

    Parameters
    ----------
    max_steps : int or None, default=5000
        Start no more rounds after so many steps, each of which values one subset or
        tries every flip. None makes all the paper's rounds: 46,000 for 100 members.
    random_state : int, RandomState or None, default=0
        Seeds the first subset and the flips.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> options = {"criterion": "accuracy", "search": "pareto", "n_estimators": 3}
    >>> select_members(y, votes, **options).indices
    array([0, 2, 3])
    """

    compares_subsets = False  # It values them itself if the criterion cannot.

    def __init__(
        self, max_steps: int | None = 5000, random_state: RandomState = 0
    ) -> None:
        self.max_steps = max_steps
        self.random_state = random_state

    def check(self, criterion: Criterion) -> None:
        steps = self.max_steps
        if not (steps is None or (is_count(steps) and steps >= 1)):
            raise ValueError(
                f"max_steps must be a count of at least 1, or None, but is {steps!r}."
            )
        check_random_state(self.random_state)

    def bind(
        self, criterion: Criterion, votes: PredictionMatrix, weights: Array, seed: int
    ) -> Objective:
        objective = criterion.bind(votes, weights, seed)
        if criterion.scores_subsets:
            return objective
        aim = Accuracy() if votes.task.has_classes else SquaredError()
        return _Guided(aim.bind(votes, weights, seed), guide=objective)

    def run(self, objective: Objective, size: int, replace: bool) -> Trace:
        trace = forward(objective, size, replace)
        for subset, value in self._evolve(objective, size):
            if len(subset) > 1:  # Many criteria choose a lone member by its accuracy.
                trace.offer(subset, value)
        return trace

    def _evolve(self, objective: Objective, size: int) -> Iterator[tuple[Array, float]]:
        """Yield every subset that is valued, with its value."""
        rng = check_random_state(self.random_state)
        members = np.flatnonzero(objective.weights)
        n = len(members)
        n_first = np.clip(rng.binomial(n, 0.5), 1, size)
        first = np.sort(rng.permutation(members)[:n_first])
        front, searched, steps = _Front(objective.votes.task.unit), set(), 0
        front.admit(first, value := objective.value_of(first))
        yield first, value
        for _ in range(ceil(n**2 * log(n))):
            if self.max_steps is not None and steps >= self.max_steps:
                return
            parent = front.draw(rng)
            child = np.setxor1d(parent, members[rng.random_sample(n) < 1 / n])
            # From the same start, the variable-depth search would only repeat itself.
            if not 1 <= len(child) <= size or child.tobytes() in searched:
                steps += 1
                continue
            found = [(child, objective.value_of(child))]
            if front.admit(*found[0]):
                searched.add(child.tobytes())
                found += _variable_depth_search(objective, child, size)
                for subset, value in found[1:]:
                    front.admit(subset, value)
            steps += len(found)
            yield from found


class _Guided(Objective):
    """Values subsets by one objective, and adds the members that another prefers."""

    def __init__(self, aim: Objective, guide: Objective) -> None:
        super().__init__(aim.votes, aim.weights)
        self._aim, self._guide = aim, guide

    def score_steps(self, candidates: Array, step: int) -> Array:
        return self._aim.score(self.counts, candidates, step)

    def best(self, counts: Array, candidates: Array, step: int) -> tuple[int, float]:
        if step > 0:
            candidates = np.array([self._guide.best(counts, candidates, step)[0]])
        return self._aim.best(counts, candidates, step)


class _Front:
    """The subsets that no other beats in value or size while matching it in both."""

    def __init__(self, unit: float) -> None:
        self._unit = unit
        self._by_size: dict[int, tuple[Array, float]] = {}

    def draw(self, rng: np.random.RandomState) -> Array:
        """Return one of the subsets, each with the same chance."""
        sizes = sorted(self._by_size)
        return self._by_size[sizes[rng.randint(len(sizes))]][0]

    def admit(self, subset: Array, value: float) -> bool:
        """Add a subset unless it is dominated, and drop those that it matches."""
        size, unit = len(subset), self._unit
        # Values rise with size along the front, so only the nearest can dominate.
        if nearest := max((k for k in self._by_size if k <= size), default=0):
            rival = self._by_size[nearest][1]
            if beats(rival, value, unit):
                return False
            if nearest < size and not beats(value, rival, unit):
                return False
        for larger in sorted(k for k in self._by_size if k > size):
            if beats(self._by_size[larger][1], value, unit):
                break
            del self._by_size[larger]
        self._by_size[size] = subset, value
        return True


def _variable_depth_search(
    objective: Objective, start: Array, size: int
) -> Iterator[tuple[Array, float]]:
    """Make the best flip, each member's at most once; of equal ones, a removal."""
    counts, unflipped = objective.counts_of(start), objective.weights > 0
    while True:
        best = None
        for step in (-1, 1):
            candidates = np.flatnonzero(unflipped & (counts == (step < 0)))
            if len(candidates) and 1 <= counts.sum() + step <= size:
                flip = objective.best(counts, candidates, step)
                if best is None or beats(flip[1], best[1], objective.votes.task.unit):
                    best = flip
        if best is None:
            return
        member, value = best
        counts[member], unflipped[member] = 1 - counts[member], False
        yield np.flatnonzero(counts), value
