"""The rows that a blend is fitted to, and the simple blends that a combiner mixes.

A mean cannot correct a bias that the members share, and a stack overfits few rows. The
"product" is a stack with one weight per member, which multiplies probabilities. The
ridges were chosen on the development sets of benchmarks/blending_tables.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._core.predictions.matrix import PredictionMatrix
from .._core.utils.memory import CACHE_SIZED, blocks
from .._core.utils.typing import Array
from .combiner import GENTLE, Link, Numbers, Odds, Stack, fill_blanks
from .metric import SurrogateLoss
from .solver import (
    ClassMatrices,
    LinearModel,
    MemberWeights,
    MixtureLogLoss,
    PinballLoss,
    SmoothLoss,
    SoftmaxLoss,
    SquaredLoss,
    TweedieLoss,
    descend,
    fit_all_rows,
    hessian_at,
)

MAX_ENTRIES, MAX_MEMBERS, MAX_CLASSES = 1_000_000_000, 20_000, 2_000
_BYTES_PER_ENTRY, _BYTES_PER_OUTPUT = 50, 750
"""Upper bounds on the memory of a fit: for each member, and for the blend itself."""


def check_size(n_rows: int, n_members: int, width: int) -> None:
    """Refuse a table past the limits, or one whose fit the system has no memory for."""
    shape = f"{n_rows:,} x {n_members:,} x {width:,}"
    fix = "Pass fewer rows or members, or use select_members."
    is_too_wide = n_members > MAX_MEMBERS or width > MAX_CLASSES
    if is_too_wide or n_rows * n_members * width > MAX_ENTRIES:
        raise ValueError(
            f"A blend is limited to {MAX_MEMBERS:,} members, {MAX_CLASSES:,} classes "
            f"and {MAX_ENTRIES:,} rows x members x classes, but this one has {shape}. "
            + fix
        )
    needed = n_rows * width * (n_members * _BYTES_PER_ENTRY + _BYTES_PER_OUTPUT)
    needed //= 2 if width > 1 else 1  # Classes are held in single precision.
    try:
        np.empty(needed, np.uint8)  # Memory that is never touched costs nothing.
    except MemoryError:
        raise ValueError(
            f"A blend of {shape} rows x members x classes needs about "
            f"{needed / 1e9:.1f} GB, but is limited by this system's memory. {fix}"
        ) from None


@dataclass(frozen=True, eq=False)
class BlendRows:
    """Encoded targets, and the outputs of shape (members, width, rows)."""

    y: Array
    outputs: Array
    weight: Array
    """Adds up to the number of observations."""
    usable: Array | None
    """False where a member abstains, (members, rows)."""
    are_labels: bool

    @classmethod
    def read(cls, votes: PredictionMatrix, abstains: bool) -> "BlendRows":
        """Read a prediction matrix; classes in single precision, for speed."""
        check_size(votes.n_rows, votes.n_members, votes.width)
        dtype = np.float32 if votes.n_classes else np.float64
        outputs = np.empty((votes.n_members, votes.width, votes.n_rows), dtype)
        for block in blocks(votes.n_rows, votes.n_members * votes.width, CACHE_SIZED):
            if votes.rule.reads_labels:
                outputs[..., block] = votes.usable_support(block)
            else:
                outputs[..., block] = votes.proba(block)
        if votes.n_classes:
            outputs.clip(0, 1, out=outputs)
        usable = votes.usable() if votes.masked else None
        if usable is not None and not abstains:
            outputs, usable = _borrow_answers(outputs, usable), None
        weight = votes.row_weight * (votes.n_observations / votes.total_weight)
        return cls(votes.y, outputs, weight, usable, votes.rule.reads_labels)

    def take(self, rows: Array) -> "BlendRows":
        """Return some of the rows."""
        usable = None if self.usable is None else self.usable[:, rows]
        outputs = self.outputs.take(rows, axis=2, mode="clip")  # Faster than checking.
        return BlendRows(
            self.y[rows], outputs, self.weight[rows], usable, self.are_labels
        )

    def of(self, members: Array) -> "BlendRows":
        """Return some of the members, given in ascending order."""
        if len(members) == len(self.outputs):
            return self
        usable = None if self.usable is None else self.usable[members]
        return replace(self, outputs=self.outputs[members], usable=usable)

    def distinct_members(self) -> Array:
        """Return the members that are no exact copy of an earlier one."""
        first: dict[bytes, int] = {}
        is_copy = np.zeros(len(self.outputs), dtype=bool)
        for member, own in enumerate(self.outputs if self.usable is None else ()):
            alike = first.setdefault(own[:, :256].tobytes(), member)
            is_copy[member] = alike < member and (own == self.outputs[alike]).all()
        return np.flatnonzero(~is_copy)

    def shows_skill(self) -> Array:
        """Mark the members that, alone, correlate with the target beyond chance."""
        outputs = fill_blanks(self.outputs, self.usable, self.blank)
        _, width, n_rows = outputs.shape
        ideal = self.y == np.arange(width)[:, None] if width > 1 else self.y[None]
        pull = ((ideal - self.blank) * self.weight).astype(outputs.dtype)
        if width == 2:  # The first class only mirrors the second.
            outputs, pull = outputs[:, 1:], pull[1:]
        centred = (own - own.mean(axis=1)[:, None] for own in outputs)
        found, spread = np.array([(np.vdot(c, pull), np.vdot(c, c)) for c in centred]).T
        by_chance = np.sqrt(spread * np.vdot(pull, pull) / n_rows / max(width - 1, 1))
        evidence = np.abs(found) / np.where(by_chance > 0, by_chance, np.inf)
        # With few rows of a class, even the best member shows little.
        return evidence > min(3, evidence.max() / 2)

    @property
    def blank(self) -> Array:
        """The output that knows nothing about a row, (width, 1)."""
        width = self.outputs.shape[1]
        if width > 1:
            return np.bincount(self.y, self.weight, width)[:, None] / self.weight.sum()
        return np.full((1, 1), np.average(self.y, weights=self.weight))


def _borrow_answers(outputs: Array, usable: Array) -> Array:
    """Give each unknown entry the answer of a random member that is known on that row.

    A mean would be smoother than any real answer, and the blend too bold in use.
    """
    known_first = np.argsort(~usable, axis=0, kind="stable")
    picks = np.random.default_rng(0).integers(usable.sum(axis=0), size=usable.shape)
    lenders = np.take_along_axis(known_first, picks, axis=0)
    sources = np.where(usable, np.arange(len(usable))[:, None], lenders)
    return np.take_along_axis(outputs, sources[:, None], axis=0)


@dataclass(frozen=True, eq=False)
class BlendProblem:
    """A loss on the scale of a link, with row weights that make it a log-likelihood."""

    link: Link
    loss: SmoothLoss
    weight: Array
    n_observations: float
    constants: Array
    """Outputs whose means make up any sensible constant, (constants, width, 1)."""
    codes: Array | None = None
    """The true classes, if there are any."""

    def losses_of_mean(self, mean: Array) -> Array:
        """Return each row's loss for a mean of values, (width, rows)."""
        if self.codes is None:
            return self.loss(mean[None])[0][0]
        true = mean[self.codes, np.arange(len(self.codes))]
        return MixtureLogLoss()(true[None, None])[0][0]

    def of_mean(self, values: Array) -> tuple[Array, Array | float, SmoothLoss]:
        """Return the features, base and loss of a mean of `constants` and `values`."""
        constants, (n_members, _, n_rows) = self.constants, values.shape
        features = np.empty((len(constants) + n_members, 1, n_rows), values.dtype)
        fixed, own = np.split(features, [len(constants)])
        if self.codes is None:
            # Members are much alike, so their differences are better conditioned.
            base = values[self.loss(values)[0].dot(self.weight).argmin()]
            fixed[:], own[:] = constants - base, values - base
            return features, base, self.loss
        fixed[:, 0] = constants[:, self.codes, 0]
        true = self.codes.astype(np.intp) * n_rows + np.arange(n_rows)
        values.reshape(n_members, 1, -1).take(true, axis=2, out=own, mode="clip")
        return features, 0.0, MixtureLogLoss()


def make_problem(rows: BlendRows, kind: SurrogateLoss) -> BlendProblem:
    """Choose the link and the loss for some rows."""
    count = float(rows.weight.sum())
    if (width := rows.outputs.shape[1]) > 1:
        single, certain = rows.weight.astype(np.float32), np.eye(width)[..., None]
        return BlendProblem(Odds(), SoftmaxLoss(rows.y), single, count, certain, rows.y)
    y, link = rows.y, _link(rows.y, kind)
    values = link.enter(fill_blanks(rows.outputs, rows.usable, rows.blank))
    target = link.enter(y)
    loss: SmoothLoss = SquaredLoss(target)
    if kind.power is None:  # A member's bias is no noise, since an intercept mends it.
        values += (target - values).mean(axis=2, keepdims=True)
    else:
        loss = TweedieLoss(y / np.exp(link.centre), kind.power)
    if kind.quantile is not None:
        loss = PinballLoss(target, kind.quantile, _corner_width(target, values[:, 0]))
    weight = rows.weight / np.abs(y) if kind.is_relative else rows.weight
    noise = _noise(loss, values, weight / weight.sum(), kind)
    weight = weight * (count / weight.sum() / noise)
    return BlendProblem(
        link, loss, weight, count, np.reshape([target.min(), target.max()], (2, 1, 1))
    )


def _corner_width(target: Array, values: Array) -> float:
    errors = min((target - member for member in values), key=lambda e: np.abs(e).sum())
    usual = max(
        np.median(np.abs(errors - np.median(errors))), np.abs(errors).mean() / 10
    )
    return float(max(usual, 1e-9 * target.std()) or 1.0) / len(target) ** (1 / 3)


def _noise(
    loss: SmoothLoss, values: Array, row_shares: Array, kind: SurrogateLoss
) -> float:
    """Return the unit in which the best member's loss is a log-likelihood."""
    losses = loss(values)[0]
    least = losses[(losses @ row_shares).argmin()]
    noise = max(least @ row_shares, 1e-10 * loss(0 * values[:1])[0][0] @ row_shares)
    if kind.quantile is None:
        # Weights are learned where members differ. If those rows are the noisiest, as
        # under heavy tails, they are worth less than the mean loss suggests.
        gaps = np.abs(values[:, 0] - np.median(values[:, 0], axis=0))
        leverage = np.median(gaps, axis=0) ** 2 * row_shares
        noise = 2 * max(noise, least @ leverage / (leverage.sum() or 1.0))
    return float(noise) or 1.0


def _link(y: Array, kind: SurrogateLoss) -> Numbers:
    link = Numbers()
    if kind.in_logs:
        link = Numbers(low=float(min(y.min(), 0)), lift=1.0)
    elif kind.power is not None:
        least = min(y[y > 0].min(initial=np.inf) / 2, y.mean() / 100)
        link = Numbers(lift=0.0, for_zero=float(least) or 1e-12)
    return replace(link, centre=float(link.enter(y.mean(keepdims=True))[0]))


_MATRIX_RIDGES = (1000.0, 100.0, 10.0)
_WEIGHT_RIDGE, _INTERCEPT_RIDGE, _MIXTURE_RIDGE = 20.0, 2.0, 5.0
_MAX_CROSSED = 400  # A matrix has this many features at most.
_MAX_CROSSED_CLASSES = 100


@dataclass(frozen=True, eq=False)
class BaseBlend:
    """A model fitted under several vectors of row weights; the first is all rows."""

    model: LinearModel
    ridge: float
    coef: Array
    hessian: Array
    scores: Array
    members: Array
    """Those to which the last coefficients belong, equally many to each."""
    n_shared: int = 0
    """The number of coefficients before them."""

    def start_for(self, kept: Array) -> Array:
        """Return the coefficients of a mean or a product with fewer members."""
        shared, own = np.split(self.coef[0], [self.n_shared])
        return np.vstack([shared, own[kept] * own.sum() / (own[kept].sum() or 1.0)])


def fit_mean(
    problem: BlendProblem,
    values: Array,
    weights: Array,
    start: Array | None = None,
    ridge: float = _WEIGHT_RIDGE,
) -> BaseBlend:
    """Fit a weighted mean of the members and of a constant.

    Without the constant, a useless member would be kept just to temper the others.
    """
    n_constants = len(problem.constants)
    is_member = np.arange(n_constants + len(values)) >= n_constants
    # The second term holds the sum at 1.
    penalty = np.diag(np.where(is_member, ridge, 0.01)) + 1e3 * problem.n_observations
    even = is_member[:, None] / len(values)
    # The ridge must favour the constants, or a constant member could take their place.
    prior = ~is_member[:, None] / n_constants if n_constants else even
    features, base, loss = problem.of_mean(values)
    model = MemberWeights(features, base, loss, penalty, prior, n_free=0)
    start = even if start is None else (start + 1e-3 * even) / (start.sum() + 1e-3)
    return _fit_weighted(model, start, ridge, weights, n_constants)


def as_mean(problem: BlendProblem, mean: BaseBlend) -> tuple[Array, Array]:
    """Return each fit's weights of the members, and the constant that it adds."""
    shares = mean.coef[..., 0].clip(min=0)
    shares /= shares.sum(axis=1, keepdims=True)
    of_constants, of_members = np.hsplit(shares, [mean.n_shared])
    return of_members, np.tensordot(of_constants, problem.constants, 1)


def fit_mixture(problem: BlendProblem, outputs: Array, weight: Array) -> Array:
    """Return the weights of the best mean of some blends' held-out outputs."""
    problem = replace(problem, constants=problem.constants[:0])
    mean = fit_mean(problem, outputs, weight[None], ridge=_MIXTURE_RIDGE)
    return as_mean(problem, mean)[0][0]


def fit_product(
    problem: BlendProblem, values: Array, weights: Array, start: Array | None = None
) -> BaseBlend:
    """Fit weights that are not negative, with any sum, and intercepts."""
    features = problem.link.features(values, problem.link.offsets(values))
    size, width, _ = features.shape
    prior = np.append(np.zeros(width), np.full(size, 1 / size))[:, None]
    # The intercept of numbers has the target's unit, so no ridge would suit it.
    on_intercept = 0.0 if problem.codes is None else _INTERCEPT_RIDGE
    penalty = np.diag([on_intercept] * width + [_WEIGHT_RIDGE] * size)
    model = MemberWeights(features, 0.0, problem.loss, penalty, prior, width)
    start = prior if start is None else start
    return _fit_weighted(model, start, _WEIGHT_RIDGE, weights, width)


def _fit_weighted(
    model: MemberWeights, start: Array, ridge: float, weights: Array, n_shared: int
) -> BaseBlend:
    coef, hessian = fit_all_rows(model, weights[0], start)
    coef = np.repeat(coef[None], len(weights), axis=0)
    if len(weights) > 1:
        coef[1:] = descend(model, weights[1:], coef[1:], hessian)[0]
    members = np.arange(coef.shape[1] - n_shared)
    return BaseBlend(model, ridge, coef, hessian, model.scores(coef), members, n_shared)


def fit_matrices(
    problem: BlendProblem, values: Array, weights: Array, product: BaseBlend
) -> Iterator[tuple[BaseBlend, Stack]]:
    """Add to the product a class-to-class matrix per member, under each ridge."""
    plain = as_stack(product)
    if (width := len(plain.intercept)) > _MAX_CROSSED_CLASSES:
        return
    by_weight = np.argsort(-plain.weights, kind="stable")
    members = np.sort(by_weight[: _MAX_CROSSED // width])
    heaviest = values if len(members) == len(values) else values[members]
    features = problem.link.features(heaviest, GENTLE).reshape(len(members) * width, -1)
    centre = (features @ weights[0] / weights[0].sum())[:, None]
    features = features - centre
    identity, zero = np.eye(len(features)), np.zeros((len(features), width))
    model = ClassMatrices(
        features, product.scores, problem.loss, identity, zero, len(zero)
    )
    # Each fold starts from nothing, so that stopping early cannot leak its test rows.
    coef = np.zeros((len(weights), *zero.shape))
    hessian = hessian_at(model, coef, weights[0])
    for ridge in _MATRIX_RIDGES:
        model = replace(model, penalty=ridge * identity)
        coef = descend(model, weights, coef, hessian)[0]
        matrix = np.zeros((len(values), width, width))
        matrix[members] = coef[0].reshape(-1, width, width)
        stack = Stack(plain.weights, plain.intercept - coef[0].T @ centre, matrix)
        yield BaseBlend(model, ridge, coef, hessian, model.scores(coef), members), stack


def as_stack(product: BaseBlend) -> Stack:
    """Return a product as a stack without matrices."""
    intercept, weights = np.split(product.coef[0], [product.n_shared])
    return Stack(weights[:, 0], intercept)
