"""What the parent and the labels say about the user's own rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from .._core.models.member import Member
from .._core.predictions.rules import through_link
from .._core.utils.typing import Array, Data
from .._trees.small_model import TreeSum

ENTRIES_TO_CALIBRATE = 2**20
EXTRA_POWER = 1.3
"""Mixing rows and cutting trees both blur the parent's answers, which this offsets."""
MEAN_SLACK = 0.01
"""A mean this close stays. Confident scores would have to move far to match exactly."""


@dataclass(frozen=True)
class Forest:
    """The trees of a parent that is their vote.

    Attributes
    ----------
    members : sequence of Member
        All of them.
    trees : sequence of Member
        Those whose splits the small trees may start from.
    """

    members: Sequence[Member]
    trees: Sequence[Member]

    @property
    def n_trained(self) -> int:
        """A lower bound on the number of rows that the forest learned from."""
        return max(int(member.nodes.counts[0]) for member in self.members)

    @property
    def class_shares(self) -> Array:
        """The classes' shares at the roots, which show class weights and resampling."""
        shares = np.zeros(self.members[0].width)
        for member in self.members:
            shares[member.columns] += member.nodes.values[0]
        return shares / shares.sum()


@dataclass(frozen=True)
class Teacher:
    """The parent, with its outputs on real rows, in the terms of the small trees.

    Attributes
    ----------
    predict : callable
        Gives the parent's outputs for rows like X, as (rows, width). The width is the
        number of classes, or 1 for regression.
    n_classes : int
        The number of classes, or 0 for regression.
    n_categories : array of int, shape (features,)
        The number of categories in each column, which is 0 for numbers.
    X : array or CSR matrix of float32, shape (rows, features)
        Rows as the small trees read them.
    outputs : array of shape (rows, width)
        The parent's outputs on X.
    y : array of shape (rows,) or None
        Class codes or numeric targets, if they are known.
    sample_weight : array of shape (rows,) or None
        Row weights.
    out_of_sample : array of shape (rows, width) or None
        The outputs of members that did not train on the row, or NaN if there are none.
    forest : Forest or None
        The parent's own trees, if it is a forest.
    """

    predict: Callable[[Data], Array]
    n_classes: int
    n_categories: Array
    X: Data
    outputs: Array
    y: Array | None = None
    sample_weight: Array | None = None
    out_of_sample: Array | None = None
    forest: Forest | None = None

    @property
    def n_scores(self) -> int:
        """How many scores the trees add up. Two classes need only one."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def row_size(self) -> int:
        """About how many numbers a row and its outputs take."""
        X = self.X
        stored = X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
        return int(stored + self.outputs.shape[1])

    @property
    def weights(self) -> Array:
        """The row weights, with a mean of one."""
        if self.sample_weight is None:
            return np.ones(len(self.outputs))
        return self.sample_weight / self.sample_weight.mean(dtype=np.float64)

    def labels(self) -> Array:
        """Return the outputs of a model that is always right."""
        assert self.y is not None
        if self.n_classes:
            return (self.y[:, None] == np.arange(self.n_classes)).astype(np.float64)
        return self.y[:, None].astype(np.float64)

    def take(self, rows: Array) -> "Teacher":
        """Return what there is to learn from some of the rows."""
        by_row = "X", "y", "sample_weight", "outputs", "out_of_sample"
        given = {name: getattr(self, name) for name in by_row}
        return replace(self, **{k: v[rows] for k, v in given.items() if v is not None})

    def without_weightless_rows(self) -> "Teacher":
        """Leave out the rows whose weight is zero."""
        if self.sample_weight is None or self.sample_weight.all():
            return self
        if not self.sample_weight.any():
            raise ValueError("No leaf can be fitted: every row's weight is zero.")
        return self.take(np.flatnonzero(self.sample_weight))


def is_within(values: Array, limits: tuple[float, float]) -> Array:
    """Tell which values lie in a closed range."""
    return (limits[0] <= values) & (values <= limits[1])


@dataclass(frozen=True)
class SoftTargets:
    """The rows' targets and weights, and the power for the parent's answers."""

    targets: Array
    weights: Array
    power: float = 1.0


def soft_targets(teacher: Teacher) -> SoftTargets:
    """Give each row a target between its label and the parent's output.

    The less of the labels' variance out-of-sample outputs explain, the more of it is
    noise, and the less the label counts. Without such outputs it counts for nothing: a
    parent has drawn from its training labels all but their noise.
    """
    y, unseen, weights = teacher.y, teacher.out_of_sample, teacher.weights
    outputs = teacher.outputs.astype(np.float64)
    if y is None or unseen is None or not (known := np.isfinite(unseen[:, 0])).any():
        return SoftTargets(outputs, weights)
    if teacher.n_classes and teacher.forest:
        # Heavy class weights can put all rows of a rare class in every tree's bag.
        if not np.isin(np.flatnonzero(np.bincount(y) > 1), y[known]).all():
            return SoftTargets(outputs, weights)
        weights = weights * _class_weights(teacher.forest, y, unseen, weights)[y]
    weights, targets = weights / weights.mean(), teacher.labels()
    unseen, labels, counted = unseen[known], targets[known], weights[known]
    if not teacher.n_classes and not aims_at_mean(labels - unseen, counted):
        return SoftTargets(outputs, weights)
    power = _fit_power(unseen, y[known], counted) if teacher.n_classes else 1.0
    errors = sharpen(unseen, power) - labels
    unexplained = counted @ (errors**2).sum(axis=1)
    spread = labels - np.average(labels, axis=0, weights=counted)
    total = counted @ (spread**2).sum(axis=1)
    targets[known] += errors * (unexplained / total if unexplained < total else 1)
    return SoftTargets(
        targets, weights, EXTRA_POWER * power if teacher.n_classes else 1.0
    )


def aims_at_mean(errors: Array, weights: Array) -> bool:
    """Tell whether a parent's errors cancel out.

    Those of a quantile or of weighted classes do not, and labels would undo either.
    """
    bias = np.average(errors, axis=0, weights=weights)
    spread = np.sqrt(np.average((errors - bias) ** 2, axis=0, weights=weights))
    allowed = spread * max(0.08, 2 / len(errors) ** 0.5)
    if len(bias) == 1:  # A long tail inflates the spread, and would hide a median.
        typical = np.average(np.abs(errors), axis=0, weights=weights)
        allowed = np.clip(2 * spread / len(errors) ** 0.5, 0.1 * typical, 0.4 * typical)
    return bool((np.abs(bias) <= allowed).all())


def sharpen(shares: Array, power: float) -> Array:
    """Raise class shares to a power, and make them add up to one again."""
    if power == 1:
        return shares
    raised = (shares + 0.002 / shares.shape[1]) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def _class_weights(forest: Forest, y: Array, unseen: Array, weights: Array) -> Array:
    """Return factors under which the labels favour each class as the parent does.

    Labels alone would undo a parent's class weights. But deep trees show only a part of
    theirs, so the full weights would overshoot. The factors are the power of those
    weights at which the parent's outputs and the labels have the same mean.
    """
    trained, known = forest.class_shares, np.isfinite(unseen[:, 0])
    counts = np.bincount(y, minlength=len(trained))
    ratios = np.where(trained > 0, trained * len(y) / np.maximum(counts, 1), 1)
    codes, weights = y[known], weights[known]
    mass = np.bincount(codes, weights, len(trained))
    errors = -np.diag(mass)
    np.add.at(errors, codes, unseen[known] * weights[:, None])
    factors = ratios ** np.linspace(0, 1, 21)[:, None]
    mismatch = np.abs(factors @ errors).sum(axis=1) / (factors @ mass)
    return factors[mismatch.argmin()]


def _fit_power(shares: Array, codes: Array, weights: Array) -> float:
    """Return the power with the least log loss. With few rows it stays near one."""
    some = slice(None, None, -(-shares.size // ENTRIES_TO_CALIBRATE))
    shares, codes, weights = shares[some], codes[some], weights[some]

    def penalized_loss(log_power: float) -> float:
        right = sharpen(shares, np.exp(log_power))[np.arange(len(codes)), codes]
        return log_power**2 - weights @ np.log(right + 1e-12)

    found = minimize_scalar(penalized_loss, bounds=(-1.2, 1.8), options={"xatol": 0.01})
    return float(np.exp(found.x))


def with_teachers_mean(trees: TreeSum, teacher: Teacher) -> TreeSum:
    """Return the trees with a base at which they have the right mean on the real rows.

    Made-up rows blur a rare class into its surroundings, which overstates it.
    """
    weights, scores = teacher.weights / len(teacher.weights), trees.scores(teacher.X)
    means = [weights @ teacher.outputs]
    if teacher.y is not None and aims_at_mean(
        teacher.labels() - teacher.outputs, weights
    ):
        means.append(weights @ teacher.labels())
    mean = weights @ through_link(trees.link, scores)
    means = [own[-len(mean) :] for own in means]
    wanted = min(means, key=lambda own: np.abs(own - mean).sum())
    slack = MEAN_SLACK * np.abs(wanted)
    if teacher.n_classes == 2:  # The first class may be the rare one.
        slack = np.minimum(slack, MEAN_SLACK * (1 - wanted))
    shift = np.zeros(len(mean))
    for _ in range(30):
        outputs = through_link(trees.link, scores + shift)
        miss = np.where(wanted != 0, wanted - weights @ outputs, 0)
        if (np.abs(miss) <= 1.3 * slack).all():
            break
        miss -= np.clip(miss, -slack, slack)
        if trees.link == "identity":
            shift += miss
        else:
            slope = outputs if trees.link == "log" else outputs * (1 - outputs)
            shift += np.clip(0.5 * miss / (weights @ slope + 1e-300), -1, 1)
    return replace(trees, base=trees.base + shift)
