"""Which rows each member of a bagged pool never saw."""

import numpy as np
from scipy import sparse
from scipy.stats import binom, poisson

from ..predictions.matrix import PredictionMatrix
from ..utils.checks import is_count, show
from ..utils.memory import blocks
from ..utils.typing import Array
from .inputs import Inputs
from .member import Member
from .structure import BAGGED
from .unpack import Pool

_LEAST_SHARE = 0.05
_MOST_IMPURE = 0.15


def probes(n_members: int, count: int = 8) -> list[int]:
    """Return a few positions, the first and the last among them."""
    return np.unique(np.linspace(0, n_members - 1, count).astype(int)).tolist()


class Bags:
    """The rows that a pool says its members drew. They may be stale or resampled."""

    def __init__(
        self, pool: Pool, n_rows: int, drawn: list[Array] | None = None
    ) -> None:
        self.pool = pool
        if drawn is None:
            drawn = drawn_rows(pool) if pool.parent else _own_bags(pool, n_rows)
        self._n_trained = max((rows.max(initial=0) + 1 for rows in drawn), default=0)
        width = max(n_rows, self._n_trained)
        self._drew = np.zeros((len(drawn), width), dtype=bool)
        for flags, rows in zip(self._drew, drawn, strict=True):
            flags[rows] = True
        # Warm-started bagging remembers only its last members.
        self.in_bag, fits = self._drew[:, :n_rows], width == n_rows
        resampled = pool.parent is not None and pool.parent.resampled
        self._are_known = len(drawn) == len(pool.members) and not resampled
        self.complete = fits and self._are_known
        """Whether every member has a bag, and the bags could index these rows."""

    @property
    def leaves_count_rows(self) -> bool:
        """Whether each leaf counted exactly the distinct rows of its bag."""
        parent = self.pool.parent
        resamples = parent is not None and hasattr(parent.core, "sampling_strategy")
        return all(member.is_tree for member in self.pool.members) and not resamples

    def fit_rows(
        self, inputs: Inputs, sample_weight: Array | None, votes: PredictionMatrix
    ) -> bool:
        """Tell whether the bags were drawn from these rows, in this order."""
        if not (self.complete and self.leaves_count_rows):
            return self.complete and self.favour_their_rows(votes)
        # Without sampling, small trees could match other rows of the same number.
        return not self.in_bag.all() and self.match_leaves(inputs, sample_weight, votes)

    def evidence(self, votes: PredictionMatrix) -> str | None:
        """Say so if the bags show in predictions, though they do not fit exactly."""
        if self.favour_their_rows(votes):
            return "its members do better on the rows that they drew"
        if self.explain_errors(votes):
            return "its members miss a row only when their bags lack it"
        return None

    def match_leaves(
        self,
        inputs: Inputs,
        sample_weight: Array | None,
        votes: PredictionMatrix | None = None,
    ) -> bool:
        """Tell whether these are the training rows, in order, by the leaves' counts."""
        members = self.pool.members
        grown_on = [member.nodes.counts[0] for member in members]
        X = members[0].read(inputs)
        # Old scikit-learn draws rows of zero weight, then grows the tree without them.
        for counted in [True] if sample_weight is None else [True, sample_weight > 0]:
            bags = self.in_bag & counted
            if np.array_equal(np.count_nonzero(bags, axis=1), grown_on):
                miss = max(
                    _mismatch(members[at], X, bags[at]) for at in probes(len(bags))
                )
                if miss == 0 or sparse.issparse(X) or not np.isnan(X).any():
                    return miss == 0
                # It also sends some rows with NaN another way than it did in training.
                return miss < 0.02 or (
                    votes is not None and self.favour_their_rows(votes)
                )
        return False

    def favour_their_rows(self, votes: PredictionMatrix) -> bool:
        """Tell whether members do better on the rows in their bag than chance allows.

        Each row compares the members that drew it with those that did not. On other
        rows than the training rows, the bags are unrelated to the predictions.
        """
        if not len(self.in_bag):
            return False
        members = np.arange(votes.n_members - len(self.in_bag), votes.n_members)
        gains = []
        for block in blocks(min(votes.n_rows, 5000), len(members)):
            support = _closeness(votes, block, members)
            drew = self.in_bag[:, block]
            support -= support.mean(axis=0)
            gains.append(((drew - drew.mean(axis=0)) * support).sum(axis=0))
        gain = np.concatenate(gains)
        return bool(gain.sum() > 5 * np.sqrt(gain @ gain) + 1e-9)

    def explain_errors(self, votes: PredictionMatrix) -> bool:
        """Tell whether hard rows are missed only by members that left one row out.

        A deep tree errs on a training row only out of bag. So the trees that miss such
        a row, wherever it now stands, all lack one and the same training row. For a
        fresh row, that gets unlikely fast as more trees miss it.
        """
        if len(self._drew) != votes.n_members or not votes.task.has_classes:
            return False
        left_out = 1 - self._drew.mean(axis=0)
        # A row that was never drawn would explain anything.
        ordinary = np.flatnonzero(left_out < 0.6)
        shares, counts = np.unique(left_out[ordinary], return_counts=True)
        wrong = votes.wrong(slice(0, 20_000)).T
        chance = shares ** wrong.sum(axis=1, keepdims=True) @ counts
        telling = np.flatnonzero(chance < 0.1)[:200]
        missed_by = wrong[telling].astype(np.float32)
        explained = np.zeros(len(telling), dtype=bool)
        for block in blocks(len(ordinary), votes.n_members):
            clashes = missed_by @ self._drew[:, ordinary[block]].astype(np.float32)
            explained |= (clashes == 0).any(axis=1)
        # Fresh data repeats a few training rows, so most hard rows must be explained.
        found, expected = explained.sum(), chance[telling].sum()
        return bool(found > len(telling) / 2 and poisson.sf(found - 1, expected) < 1e-5)

    def inferred_from(self, votes: PredictionMatrix, seed: int) -> "Bags | None":
        """Return bags for training rows in an unknown order, if the trees tell them.

        A tree with pure leaves is right on every row that it drew. So a tree that
        misses a row did not draw it, and a tree that is right did with a chance that
        follows from how many miss it. The bags are drawn with those chances, which
        gives out-of-bag votes the distribution that the true ones have.
        """
        members = self.pool.members
        if not (self._are_known and self.leaves_count_rows):
            return None
        grown_on = [member.nodes.counts[0] for member in members]
        if not np.array_equal(np.count_nonzero(self._drew, axis=1), grown_on):
            return None  # The bags are stale, as after a warm start on other rows.
        left_out = 1 - self._drew[:, : self._n_trained].mean(axis=0)
        share, size = left_out.mean(), len(members)
        # Weighted bags draw some rows more often than others.
        is_even = left_out.var() < 1.3 * share * (1 - share) / size
        # Equal rows with different targets share a leaf even in a fully grown tree.
        impure = np.mean([_impure_share(members[at]) for at in probes(size)])
        if not (is_even and impure < _MOST_IMPURE and votes.n_rows <= self._n_trained):
            return None
        missed = _misses(votes)
        n_missed = missed.sum(axis=0)
        n_odd = np.count_nonzero(n_missed > binom.isf(0.001, size, share))
        if n_odd > binom.isf(0.001, votes.n_rows, 0.002 + 2 * impure):
            return None  # Some of the rows are fresh.
        rng = np.random.default_rng(seed)
        error = _draw_error_rates(n_missed, size, share, rng)
        chance = share * (1 - error) / (1 - share * error)
        drawn = [np.flatnonzero(~m & (rng.random(len(m)) >= chance)) for m in missed]
        return Bags(self.pool, votes.n_rows, drawn)

    def shortage(self, y: Array, sample_weight: Array | None) -> str | None:
        """Say why the out-of-bag rows are too few to judge by, if they are."""
        counted = slice(None) if sample_weight is None else sample_weight > 0
        unseen, y = ~self.in_bag[:, counted], y[counted]
        if not unseen.any():
            return "its members each saw every row"
        if not unseen.any(axis=1).all():
            return "some of its members saw every row"
        if not self.pool.task.has_classes:
            return (
                "its members saw nearly every row"
                if unseen.mean() < _LEAST_SHARE
                else None
            )
        classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        share = np.bincount(codes, unseen.mean(axis=0)) / counts
        short = classes[(share < _LEAST_SHARE) & (counts > 1)]
        if len(short):
            return f"its members saw nearly every row of the classes {show(short)}"
        return None


def _impure_share(tree: Member) -> float:
    """Return the share of its training rows that are in a leaf with other targets."""
    nodes = tree.nodes
    is_pure = nodes.is_leaf & (nodes.impurities <= 1e-6 * nodes.impurities[0])
    return float(1 - nodes.counts[is_pure].sum() / nodes.counts[0])


def _misses(votes: PredictionMatrix) -> Array:
    """Mark where a member is not exactly right, (members, rows)."""
    missed = np.empty((votes.n_members, votes.n_rows), dtype=bool)
    for rows in blocks(votes.n_rows, votes.n_members):
        if votes.task.has_classes:
            missed[:, rows] = votes.wrong(rows)
        else:
            residuals = votes.usable_residuals(rows)[:, 0]
            missed[:, rows] = np.abs(residuals) > 1e-9 * votes.y.std()
    return missed


def _draw_error_rates(
    n_missed: Array, n_trees: int, share: float, rng: np.random.Generator
) -> Array:
    """Draw each row's out-of-bag error rate, given how many of all trees miss it.

    `share` of the trees leave a row out. The prior is fitted to all rows by EM.
    """
    rates, counts = np.linspace(0, 1, 21), np.arange(n_trees + 1)
    likelihood = binom.pmf(counts[:, None], n_trees, share * rates) + 1e-300
    frequency, prior = np.bincount(n_missed, minlength=len(counts)), np.ones(len(rates))
    for _ in range(500):
        posterior = likelihood * prior
        posterior /= posterior.sum(axis=1, keepdims=True)
        prior = frequency @ posterior + 1e-9
    passed = posterior.cumsum(axis=1)[n_missed, :-1] < rng.random((len(n_missed), 1))
    return rates[passed.sum(axis=1)]


def _closeness(votes: PredictionMatrix, rows: slice, members: Array) -> Array:
    """Return how near each member comes to each row's target, (members, rows)."""
    if votes.task.has_classes:
        return votes.true_support(rows, members)
    return -np.abs(votes.usable_residuals(rows, members)[:, 0]) / (votes.y.std() or 1.0)


def drawn_rows(pool: Pool) -> list[Array]:
    """Return the bags that the members' parent records, if it records any."""
    core = None if pool.parent is None else pool.parent.core
    if core is None or not isinstance(core, BAGGED):
        return []
    if hasattr(core, "samplers_"):  # A balanced forest; a superset if it bootstraps.
        return [sampler.sample_indices_ for sampler in core.samplers_]
    drawn = list(getattr(core, "estimators_samples_", ()))  # An export has none.
    if hasattr(core, "sampling_strategy") and len(drawn) == len(core.estimators_):
        for at, pipeline in enumerate(core.estimators_):
            kept = getattr(pipeline.steps[0][1], "sample_indices_", None)
            drawn[at] = drawn[at] if kept is None else drawn[at][kept]
    return drawn


def packed_bags(pool: Pool) -> list[Array | None]:
    """Return each member's bag as one bit per row, to keep without its parent."""
    drawn = drawn_rows(pool)
    if len(drawn) != len(pool.members):
        return [None] * len(pool.members)
    return [np.packbits(np.bincount(rows) > 0) for rows in drawn]


def _own_bags(pool: Pool, n_rows: int) -> list[Array]:
    """Return the bags of listed members, if all were taken out of one ensemble."""
    bags, steps = [], pool.members[0].route.steps_key
    for member in pool.members:
        bag = own_bag(member, n_rows) if member.route.steps_key == steps else None
        if bag is None:
            return []
        bags.append(bag)
    return bags


def own_bag(member: Member, n_rows: int) -> Array | None:
    """Return the rows that a member drew, as far as it shows without its parent."""
    if member.bag is not None:
        return np.flatnonzero(np.unpackbits(member.bag))
    seed = member.estimator.random_state if member.is_tree else None
    if not is_count(seed):
        return None
    # A forest draws a tree's bag from the tree's seed. The root's count confirms it.
    total, distinct = round(member.nodes.weights[0]), member.nodes.counts[0]
    if total == distinct:
        return None
    for population, size in (total, total), (n_rows, total), (n_rows, n_rows):
        if distinct <= size <= 20 * distinct:
            rows = np.random.RandomState(seed).randint(0, population, size)
            if np.count_nonzero(np.bincount(rows)) == distinct:
                return rows
    return None


def _mismatch(member: Member, X: Array, bag: Array) -> float:
    """Return the share of a bag that would have to move to refill the leaves."""
    then = np.where(member.nodes.is_leaf, member.nodes.counts, 0)
    now = np.bincount(member.leaves(X)[bag], minlength=len(then))
    return float(np.abs(now - then).sum() / (2 * then.sum()))
