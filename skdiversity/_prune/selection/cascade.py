"""Order a subset's members in stages, and estimate their full vote after each.

Ordering unlike members by their cost follows "Quit When You Can" (Wang, Gupta and You).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls
from scipy.stats import norm

from ..._core.predictions.matrix import PredictionMatrix
from ..._core.utils.memory import blocks
from ..._core.utils.typing import Array
from ...search import Costs

FIRST_STAGE = 8
"""The trees of a first stage. Up to so many members always answer one at a time."""
_ROUNDING = 1e-6
"""A member's answer to a row may vary this much with the batch that holds the row."""


@dataclass(frozen=True, eq=False)
class Stage:
    """Some members, and the rule by which a row stops after they have answered."""

    members: Array
    """Positions among the kept members."""
    coefficients: Array
    """For each stage so far, the factor of its weighted answers in the partial vote."""
    offset: Array
    """What to take from each class's partial vote, so that the largest wins."""
    clear_lead: float = np.inf
    """A row stops if its leader is further than this ahead of the next class."""

    def leaders(self, sums: Array) -> tuple[Array, Array]:
        """Return each row's leader and lead, from `sums` of (stages, rows, classes)."""
        _, n_rows, n_classes = sums.shape
        flat = sums[: len(self.coefficients)].reshape(-1, n_rows * n_classes)
        partial = (self.coefficients @ flat).reshape(n_rows, n_classes)
        partial -= self.offset
        if n_classes == 2:
            gap = partial[:, 1] - partial[:, 0]
            return gap > 0, np.abs(gap)
        leader = partial.argmax(axis=1)
        partial.sort(axis=1)
        return leader, partial[:, -1] - partial[:, -2]


class Cascade:
    """A subset's stages, fitted to some rows, and each row's leader after each stage.

    A stage's partial vote is the non-negative least-squares fit of the full vote, and
    its spread is that fit's root mean square error. A row stops at the first stage
    whose lead, counted in spreads, is above a bar.

    `members` are pool positions, and `groups` divides their own positions into stages.
    `sums` is what `stage_sums` gives for those groups.
    """

    def __init__(
        self,
        members: Array,
        weights: Array,
        groups: list[Array],
        sums: Array,
        costs: Costs,
        threshold: float | None = None,
    ) -> None:
        self._members, self._costs = members, costs
        center = np.zeros(sums.shape[2])
        if threshold is not None:
            center = np.array([1 - threshold, threshold])
        shares = np.array([weights[group].sum() for group in groups])
        root = _root_of_gram(sums / shares[:, None, None] - center)
        order, mixes, errors = self._order(groups, root, shares / shares.sum())
        self._stages = [
            Stage(groups[at], mix / shares[order[: len(mix)]], mix.sum() * center)
            for at, mix in zip(order, mixes, strict=True)
        ]
        self._spreads, sums = np.maximum(errors, _ROUNDING), sums[order]
        leaders, leads = zip(*(s.leaders(sums) for s in self._stages), strict=True)
        self._leaders, self._leads = np.array(leaders), np.array(leads)

    def stages(self, bar: float) -> list[Stage]:
        """Return the stages with the lead at which each lets a row stop."""
        pairs = zip(self._stages, self._clear_leads(bar).tolist(), strict=True)
        return [replace(stage, clear_lead=lead) for stage, lead in pairs]

    def least_safe_bars(self, winners: Array) -> Array:
        """Return for each row the bar from which it stops only with its winner."""
        is_wrong = self._leaders != winners
        bars = np.where(is_wrong, self._leads / self._spreads[:, None], 0)
        return bars[:-1].max(axis=0)

    def stopped(self, bar: float) -> Array:
        """Return the share of rows that stops at each stage."""
        last = self._last_stages(bar)
        return np.bincount(last, minlength=len(self._stages)) / len(last)

    def changed(self, bar: float, winners: Array) -> float:
        """Return the share of rows that stops early with another class."""
        last = self._last_stages(bar)
        is_other = self._leaders[last, np.arange(len(last))] != winners
        return float(np.mean(is_other & (last < len(self._stages) - 1)))

    def cost(self, bar: float) -> float:
        """Return the mean cost of the decisions."""
        asked = [self._members[stage.members] for stage in self._stages]
        return self._costs.in_stages(asked, self.stopped(bar)[::-1].cumsum()[::-1])

    def _clear_leads(self, bar: float) -> Array:
        return np.append(bar * self._spreads[:-1] + _ROUNDING, -np.inf)

    def _last_stages(self, bar: float) -> Array:
        return (self._leads > self._clear_leads(bar)[:, None]).argmax(axis=0)

    def _order(
        self, groups: list[Array], root: Array, shares: Array
    ) -> tuple[list[int], list[Array], list[float]]:
        """Return the groups' order, and the fit of the vote and its error after each.

        Of single members, next comes the one that improves the fit most for its cost.
        """
        target, are_single = root @ shares, len(groups) == len(self._members)
        order: list[int] = []
        mixes, errors = [], [float(np.linalg.norm(target))]
        asked = np.zeros(len(self._costs.own))
        while left := [at for at in range(len(groups)) if at not in order]:
            tried = left if are_single else left[:1]
            fits = [nnls(root[:, [*order, at]], target) for at in tried]
            gains = errors[-1] ** 2 - np.array([error for _, error in fits]) ** 2
            added = self._costs.added(asked)[self._members[tried]]
            best = int(np.argmax(gains / np.maximum(added, 1e-100)))
            order.append(tried[best])
            mixes.append(fits[best][0])
            errors.append(fits[best][1])
            asked[self._members[groups[tried[best]]]] = 1
        return order, mixes, errors[1:]


def expected_cost(
    votes: PredictionMatrix,
    members: Array,
    weights: Array,
    costs: Costs,
    allowed: float,
) -> float:
    """Estimate what a few members will cost if they answer singly, with early exit.

    The bar is that for normal errors, and a lead errs by up to two spreads. The real
    bar rests on a few rows, so choosing members by it would seek out lucky ones, and
    break the promise.
    """
    groups = list(np.arange(len(members))[:, None])
    sums = stage_sums(votes, members, weights, groups, seed=0)
    return Cascade(members, weights, groups, sums, costs).cost(2 * norm.isf(allowed))


def stage_sums(
    votes: PredictionMatrix,
    members: Array,
    weights: Array,
    groups: list[Array],
    seed: int,
) -> Array:
    """Return each group's weighted sum of answers, of shape (groups, rows, classes).

    Out of bag, each member's answer is drawn from the row's out-of-bag answers.
    """
    rng = np.random.default_rng([seed, 2])
    factors = np.zeros((len(groups), len(members)))
    for at, group in enumerate(groups):
        factors[at, group] = weights[group]
    sums = np.empty((len(groups), votes.n_rows, votes.width))
    for block in blocks(votes.n_rows, len(members) * votes.width):
        answers = votes.usable_support(block, members).transpose(0, 2, 1)
        if votes.masked:
            usable = votes.usable(block, members)
            ranks = (rng.random(usable.shape) * usable.sum(axis=0)).astype(np.intp)
            usable_first = np.argsort(~usable, axis=0, kind="stable")
            rows = np.arange(usable.shape[1])
            answers = answers[usable_first[ranks, rows], rows]
        sums[:, block] = np.tensordot(factors, answers, 1)
    return sums


def _root_of_gram(answers: Array) -> Array:
    """Return R such that |R c| is the root mean square of a mix c of the `answers`.

    Only differences between classes decide, so each row's mean is taken out.
    """
    flat = (answers - answers.mean(axis=2, keepdims=True)).reshape(len(answers), -1)
    values, vectors = np.linalg.eigh(flat @ flat.T / flat.shape[1])
    return np.sqrt(np.maximum(values, 1e-12))[:, None] * vectors.T
