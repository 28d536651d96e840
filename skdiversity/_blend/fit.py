"""Fit a combiner: several blends, mixed by their held-out outputs, on few members.

Near its optimum each model's loss is quadratic, which gives the cost of a drop, and how
the other coefficients make up for it, without a refit (Hassibi and Stork, 1993).
"""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from sklearn.model_selection import PredefinedSplit

from .._core.predictions.matrix import PredictionMatrix
from .._core.utils.typing import Array, Scoring
from .._validation.splits import N_FOLDS, Split, stratified_folds
from .candidates import (
    BaseBlend,
    BlendProblem,
    BlendRows,
    as_mean,
    as_stack,
    fit_matrices,
    fit_mean,
    fit_mixture,
    fit_product,
    make_problem,
)
from .combiner import Combiner, Stack, fill_blanks
from .metric import BlendMetric, fit_correction, fit_decision, make_metric

_LEAST_PART = 0.01
_MAX_INNER_FOLDS = 10
_MOST_TOGETHER = 100
"""The most members in one fit, whose cost grows faster than their square."""


@dataclass(frozen=True, eq=False)
class _MixtureFit:
    """The mean, the product and some matrices, and their best mixture out of fold."""

    candidates: list[BaseBlend]
    stacks: list[Stack]
    """All but the mean, as fitted to all rows."""
    mixture: Array
    rows: Array
    """Those that some fold holds out."""
    mixed: Array
    loss: float
    row_losses: Array
    """The mixture's weighted loss on every row; zero unless it is held out."""

    @property
    def reliance(self) -> Array:
        """The weight of each model, where the product also underlies the matrices."""
        return np.array([self.mixture[0], self.mixture[1:].sum(), *self.mixture[2:]])


def fit_combiner(
    votes: PredictionMatrix,
    scoring: Scoring | None = None,
    max_members: int | None = None,
    groups: Array | None = None,
) -> Combiner:
    """Fit a combiner to predictions that have no uninformative row.

    `scoring` defaults to the log loss or the squared error. The rows of each of the
    `groups` stay in one fold.
    """
    folds = _default_folds(votes.task.strata(votes.y), groups)
    rows = BlendRows.read(votes, votes.abstains)
    return fit_rows(rows, make_metric(scoring, votes), max_members, folds)


def _default_folds(strata: Array, groups: Array | None = None) -> list[Split]:
    """Return up to five folds that keep groups whole, or else divide each stratum."""
    if groups is None:
        fold_of = stratified_folds(strata, N_FOLDS)
    else:
        fold_of = np.unique(groups, return_inverse=True)[1] % N_FOLDS
    return list(PredefinedSplit(fold_of).split()) if np.ptp(fold_of) else []


def folds_within(
    folds: list[Split], rows: Array, strata: Array, groups: Array | None
) -> list[Split]:
    """Return the folds as they fall on some rows, where they keep groups and order."""
    position = np.full(len(strata), -1)
    position[rows] = np.arange(len(rows))
    if len(folds) <= _MAX_INNER_FOLDS:
        moved = [(position[train], position[test]) for train, test in folds]
        inner = [(train[train >= 0], test[test >= 0]) for train, test in moved]
        inner = [(train, test) for train, test in inner if len(train) and len(test)]
        if len(inner) > 1:
            return inner
    return _default_folds(strata[rows], None if groups is None else groups[rows])


def fit_rows(
    rows: BlendRows, metric: BlendMetric, max_members: int | None, folds: list[Split]
) -> Combiner:
    """Carry out the whole procedure on some rows."""
    corrected, scores = [], []
    for surrogate in metric.surrogates:
        problem = make_problem(rows, surrogate)
        members, trial, kept = _choose_members(problem, rows, max_members, folds)
        combiner = _make_combiner(problem, rows, members, trial, kept)
        y, weight = rows.y[trial.rows], rows.weight[trial.rows]
        if not metric.is_approximate:
            shares = problem.link.leave(trial.mixed.astype(np.float64))
            return replace(combiner, decision=fit_decision(metric, y, weight, shares))
        line, score = fit_correction(metric, problem.link, y, weight, trial.mixed)
        corrected.append(replace(combiner, correction=line))
        scores.append(score)
    return corrected[np.nan_to_num(scores, nan=-np.inf).argmax()]


def _choose_members(
    problem: BlendProblem, rows: BlendRows, max_members: int | None, folds: list[Split]
) -> tuple[Array, _MixtureFit, Array]:
    """Return the members, the last trial, and their positions in that trial."""
    members = _shortlist(problem, rows, rows.distinct_members())
    limit = max_members or len(rows.outputs)
    while True:
        chosen = rows.of(members)
        trial = _cross_validate(problem, _values(problem, chosen), folds)
        # The costs of drops are only good near a fit, so a tight limit takes rounds.
        allowed = max(limit, len(members) // 2)
        kept = _needed_members(
            trial.candidates, trial.reliance, chosen.shows_skill(), trial.loss, allowed
        )
        members = members[kept]
        if rows.usable is not None:
            members, trial = _restore(problem, rows, members, trial, folds, allowed)
            kept = np.arange(len(members))
        if len(members) <= limit:
            return members, trial, kept


def _shortlist(problem: BlendProblem, rows: BlendRows, members: Array) -> Array:
    """Fit very many members in heats, of which each passes on its weightiest."""
    weights = problem.weight[None]
    while len(members) > _MOST_TOGETHER:
        n_heats = -(-2 * len(members) // _MOST_TOGETHER)
        shares = np.empty(len(members))
        for at in range(n_heats):  # Neighbours in a table are often alike.
            values = _values(problem, rows.of(members[at::n_heats]))
            in_mean = as_mean(problem, fit_mean(problem, values, weights))[0][0]
            in_product = as_stack(fit_product(problem, values, weights)).weights
            shares[at::n_heats] = in_mean + in_product / (in_product.sum() or 1.0)
        count = max(_MOST_TOGETHER, len(members) // 4)
        members = members[np.sort(np.argsort(-shares, kind="stable")[:count])]
    return members


def _restore(
    problem: BlendProblem,
    rows: BlendRows,
    members: Array,
    before: _MixtureFit,
    folds: list[Split],
    limit: int,
) -> tuple[Array, _MixtureFit]:
    """Take back members that abstain, if the rows that they answer miss them.

    The cost of a drop overlooks that a member also stands in for the others' blanks.
    """
    usable = rows.usable
    assert usable is not None
    limit = min(limit, len(usable))
    while len(members) < limit:
        unanswered = ~usable[members].any(axis=0)
        if not (n_answers := usable[:, unanswered].sum(axis=1)).any():
            break
        members = np.union1d(members, n_answers.argmax())
    while True:
        trial = _cross_validate(problem, _values(problem, rows.of(members)), folds)
        rise = trial.row_losses - before.row_losses
        by_chance = 2 * rise.std() * np.sqrt(len(rise))
        is_close = rise.sum() <= max(by_chance, 0.01 * before.row_losses.sum())
        if is_close or len(members) >= limit:
            return members, trial
        missed = np.array([rise[own].sum() / np.sqrt(own.sum() + 1) for own in usable])
        missed[members] = -np.inf
        members = np.union1d(members, missed.argmax())


def _make_combiner(
    problem: BlendProblem,
    rows: BlendRows,
    members: Array,
    trial: _MixtureFit,
    kept: Array,
) -> Combiner:
    values = _values(problem, rows.of(members))
    mean, stacks = _refit(problem, values, trial, kept)
    of_members, constant = as_mean(problem, mean)
    return Combiner(
        members,
        problem.link,
        trial.mixture[0] * of_members[0],
        stacks,
        mixture=trial.mixture[1 : 1 + len(stacks)],
        blank=rows.blank,
        reads_labels=rows.are_labels,
        constant=trial.mixture[0] * constant[0],
        offsets=problem.link.offsets(values),
        keeps_sign=problem.codes is None and bool(rows.y.min() >= 0),
    )


def _values(problem: BlendProblem, rows: BlendRows) -> Array:
    return problem.link.enter(fill_blanks(rows.outputs, rows.usable, rows.blank))


def _cross_validate(
    problem: BlendProblem, values: Array, folds: list[Split]
) -> _MixtureFit:
    n_rows = values.shape[2]
    weights = np.zeros((1 + len(folds), n_rows), problem.weight.dtype)
    weights[0], judged_by = problem.weight, np.zeros(n_rows, np.intp)
    for fit, (train, test) in enumerate(folds, start=1):
        weights[fit, train], judged_by[test] = problem.weight[train], fit
    is_held = judged_by > 0 if folds else np.ones(n_rows, dtype=bool)
    held_weight = problem.weight * is_held

    def held_out(by_fit: Array) -> Array:
        return np.take_along_axis(by_fit, judged_by[None, None], axis=0)

    def loss_of(candidate: BaseBlend) -> float:
        return float(problem.loss(held_out(candidate.scores))[0][0] @ held_weight)

    mean = fit_mean(problem, values, weights)
    fitted = [mean, fit_product(problem, values, weights)]
    stacks, losses = [as_stack(fitted[1])], [loss_of(fitted[1])]
    matrices = fit_matrices(problem, values, weights, fitted[1]) if folds else ()
    for matrix, stack in matrices:
        fitted.append(matrix)
        stacks.append(stack)
        losses.append(loss_of(matrix))
        if losses[-1] >= 0.9997 * losses[-2]:  # A weaker ridge would only overfit.
            break
    of_members, constant = as_mean(problem, mean)
    means = np.tensordot(of_members.astype(values.dtype), values, 1)
    means += constant
    stacked = [problem.link.respond(held_out(each.scores)) for each in fitted[1:]]
    outputs = np.concatenate([held_out(means), *stacked])
    mixture = fit_mixture(problem, outputs, held_weight)
    mixture[mixture < _LEAST_PART] = 0
    mixture[1] += _LEAST_PART  # The mean alone could rule a class out.
    mixture /= mixture.sum()
    rows = np.flatnonzero(is_held)
    mixed = np.tensordot(mixture, outputs, 1)
    row_losses = problem.losses_of_mean(mixed) * held_weight
    loss = min(losses) / is_held.mean()
    return _MixtureFit(fitted, stacks, mixture, rows, mixed[:, rows], loss, row_losses)


def _refit(
    problem: BlendProblem, values: Array, trial: _MixtureFit, kept: Array
) -> tuple[BaseBlend, list[Stack]]:
    """Return a trial's mean and the stacks in use, fitted to the `kept` members."""
    mean, product = trial.candidates[:2]
    n_matrices = int(np.flatnonzero(trial.mixture)[-1]) - 1
    if len(kept) == len(mean.members):
        return mean, trial.stacks[: 1 + n_matrices]
    weights = problem.weight[None]
    mean = fit_mean(problem, values, weights, mean.start_for(kept))
    product = fit_product(problem, values, weights, product.start_for(kept))
    matrices = islice(fit_matrices(problem, values, weights, product), n_matrices)
    return mean, [as_stack(product), *(stack for _, stack in matrices)]


_FREE_IF_SKILLED, _FREE_IF_NOT = 0.07, 2.0
"""The loss per fitted coefficient that a drop may cost, since noise is fitted too.

A member that shows no skill alone must prove more, as one does that cancels an error.
"""
_SLACK = 0.0025
"""The share of the loss that all further drops may cost together."""


class _Quadratic:
    """One model's coefficients, (members, own, columns), and their covariance."""

    def __init__(self, candidate: BaseBlend, n_members: int) -> None:
        model, coef, n_shared = candidate.model, candidate.coef[0], candidate.n_shared
        # A coefficient at its bound of zero stays there, so its member costs nothing.
        is_active = (np.arange(len(coef)) < model.n_free) | (coef[:, 0] > 0)
        active = np.ix_(is_active, is_active)
        covariance = np.linalg.inv((candidate.hessian + model.penalty)[active])
        freedom = (covariance * candidate.hessian[active]).sum(axis=1) * coef.shape[1]
        # From here on, only the members' own coefficients count, `size` to each.
        own, is_active = slice(is_active[:n_shared].sum(), None), is_active[n_shared:]
        size = len(is_active) // len(candidate.members)
        self._members, self._n_members = candidate.members[is_active[::size]], n_members
        self._coef = coef[n_shared:][is_active].reshape(-1, size, coef.shape[1])
        shape = len(self._coef), size, is_active.sum()
        self._covariance = covariance[own, own].reshape(shape).copy()
        self._ridge, self._inverse = candidate.ridge, self._invert()
        self.freedom = self._spread(freedom[own].reshape(-1, size).sum(axis=1))
        """Each member's effective number of fitted coefficients."""

    def costs(self) -> Array:
        """Return how much the penalized loss would rise without each member."""
        pull = self._inverse @ self._coef
        rise = (self._coef * pull).sum(axis=(1, 2))
        # The ridge likes weight to be spread, so it would keep even a mere copy.
        squares = self._covariance @ self._covariance.transpose(0, 2, 1)
        on_outputs = rise - self._ridge * (pull * (squares @ pull)).sum(axis=(1, 2))
        return self._spread(np.minimum(rise, 5 * on_outputs) / 2)

    def drop(self, member: int) -> None:
        """Hold a member's coefficients at zero, and move the others to their best."""
        for at in np.flatnonzero(self._members == member):
            gain = self._covariance[at].T @ self._inverse[at]
            for array in self._coef, self._covariance:
                array -= gain.dot(array[at]).reshape(array.shape)
                array[at] = 0
            self._inverse = self._invert()

    def _invert(self) -> Array:
        """Invert the covariance of each member's own coefficients."""
        count, size, _ = self._coef.shape
        whole = self._covariance.reshape(count, size, count, size)
        own = np.einsum("mimj->mij", whole) + 1e-30 * np.eye(size)
        return 1 / own if size == 1 else np.linalg.inv(own)

    def _spread(self, values: Array) -> Array:
        return np.bincount(self._members, values, self._n_members)


def _needed_members(
    candidates: list[BaseBlend],
    mixture: Array,
    has_skill: Array,
    total_loss: float,
    limit: int,
) -> Array:
    """Return at most `limit` members, without those that add about nothing."""
    size = len(candidates[0].members)
    parts = [
        (weight, _Quadratic(candidate, size))
        for candidate, weight in zip(candidates, mixture, strict=True)
        if weight > 0
    ]
    freedom = np.sum([weight * part.freedom for weight, part in parts], axis=0)
    by_chance = np.where(
        has_skill, _FREE_IF_SKILLED * freedom, _FREE_IF_NOT * (1 + freedom)
    )
    kept, slack = np.ones(size, dtype=bool), _SLACK * total_loss + 0.01
    for n_kept in range(size, 1, -1):
        costs = sum((weight * part.costs() for weight, part in parts), -by_chance)
        member = int(np.where(kept, costs, np.inf).argmin())
        slack -= max(costs[member], 0.0)
        if slack < 0 and n_kept <= limit:
            break
        kept[member] = False
        for _, part in parts:
            part.drop(member)
    return np.flatnonzero(kept)
