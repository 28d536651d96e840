"""What every member said about every row: the input of all array-level work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..utils.memory import CACHE_SIZED, blocks
from ..utils.typing import Array, Rows
from .rules import HARD, SOFT, VoteRule
from .tasks import CLASSIFICATION, Task, code_dtype

Derived = TypeVar("Derived")
ALL = slice(None)


@dataclass(eq=False)
class PredictionMatrix:
    """The checked predictions of a pool, as criteria read them.

    Members are on the first axis and rows on the last. ``y`` holds each row's position
    in ``classes``, and ``row_weight`` its weight. The stored arrays may be the caller's
    own or memory maps, so read them only through the methods, which take a block of
    ``rows`` and an array of ``members`` and default to all. Where a mask hides an
    entry, they answer with the mean of the row's usable entries, or, if the member
    ``abstains``, with a vote that favours no class.

    For regression, ``y`` holds the targets, ``classes`` is empty, and the axis of the
    classes has one entry: the predicted number. ``width`` is that axis's length.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.criteria import Brier
    >>> class Peek(Brier):
    ...     def bind(self, votes, weights, seed):
    ...         print(votes.support().shape)  # Members, classes, rows.
    ...         return super().bind(votes, weights, seed)
    >>> _ = select_members(*datasets.make_toy_votes(), criterion=Peek(), n_estimators=1)
    (5, 2, 8)
    """

    y: Array
    classes: Array
    rule: VoteRule
    stored_labels: Array | None = None
    """Codes plus `label_offset`, (members, rows). None: the likeliest classes."""
    stored_proba: Array | None = None
    """(members, classes, rows). Of two classes, it may hold only the second."""
    stored_mask: Array | None = None
    sample_weight: Array | None = None
    label_offset: int = 0
    rows: Array | None = None
    """The stored rows in use, ascending; `y` and `sample_weight` cover only these."""
    parent: PredictionMatrix | None = field(default=None, repr=False)
    """The same votes on every stored row, which computes row means for all subsets."""
    parts: list[PredictionMatrix] = field(default_factory=list, init=False, repr=False)
    """A partition of the rows, if one exists, whose sums can be reused."""
    _derived: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    task: Task = CLASSIFICATION
    names: list[str] | None = field(default=None, repr=False)
    """The members' names, if the predictions came with any."""
    is_rounded: bool = False
    """Whether stored probabilities must be divided by their sum."""
    abstains: bool = False
    """Whether hidden entries will be missing in use too, unlike out-of-bag ones."""
    repeats_per_weight: float | None = None
    """How many rows a `row_weight` of 1 stands for, if the weights were counts."""
    has_neutral_ties: bool = False
    """Whether labels are read as :meth:`with_neutral_ties` describes."""

    def __post_init__(self) -> None:
        stored = self.stored_proba if self.stored_labels is None else self.stored_labels
        assert stored is not None
        self.n_members = len(stored)
        self.n_rows = len(self.y)
        self.n_classes = len(self.classes)
        self.width = max(self.n_classes, 1)
        self.masked = self.stored_mask is not None
        weight = self.sample_weight
        self.row_weight = np.ones(self.n_rows) if weight is None else weight
        self.total_weight = float(self.row_weight.sum())

    def derived(self, compute: Callable[[PredictionMatrix], Derived]) -> Derived:
        """Return ``compute(self)``, computed once for all criteria and metrics."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return self._derived[compute]

    @property
    def has_hard_labels(self) -> bool:
        """Whether each entry is one whole vote for one class."""
        return self.rule.reads_labels and not self.masked

    @property
    def n_observations(self) -> float:
        """The number of rows, where whole-number weights count as repeats."""
        repeats = self.repeats_per_weight
        return self.n_rows if repeats is None else repeats * self.total_weight

    @property
    def hard(self) -> PredictionMatrix:
        """The same predictions under majority voting."""
        if self.rule.reads_labels:
            return self
        hard = self.derived(_as_hard)
        # `split` may have run since, and each part refers back to its parent.
        hard.parts = [part.derived(_as_hard) for part in self.parts]
        return hard

    def with_neutral_ties(self) -> PredictionMatrix:
        """Return the same predictions, with labels that no class's name decides.

        Where a member's largest probabilities are equal, its label is not the first of
        those classes, but the one to which the pool gives most probability in all.
        """
        if self.has_neutral_ties or self.stored_proba is None or not self.n_classes:
            return self
        return self.derived(_with_neutral_ties)

    def take(self, rows: Array) -> PredictionMatrix:
        """Return the votes on some rows, given in ascending order, without copying."""
        weight = self.sample_weight
        return replace(
            self,
            y=self.y[rows],
            sample_weight=None if weight is None else weight[rows],
            rows=rows if self.rows is None else self.rows[rows],
            parent=self.parent or self,
        )

    def of_members(self, members: Array) -> PredictionMatrix:
        """Return a copy of the votes of some members."""
        labels, proba, mask = (
            None if stored is None else stored[members]
            for stored in (self.stored_labels, self.stored_proba, self.stored_mask)
        )
        return replace(
            self,
            stored_labels=labels,
            stored_proba=proba,
            stored_mask=mask,
            names=self.names and [self.names[at] for at in members],
            parent=None,
        )

    def split(self, fold_of: Array) -> list[tuple[PredictionMatrix, PredictionMatrix]]:
        """Return each fold's training and test rows, which share their sums."""
        folds = range(fold_of.max() + 1)
        self.parts = [self.take(np.flatnonzero(fold_of == fold)) for fold in folds]
        trains = [self.take(np.flatnonzero(fold_of != fold)) for fold in folds]
        for fold, train in enumerate(trains):
            train.parts = self.parts[:fold] + self.parts[fold + 1 :]
        return list(zip(trains, self.parts, strict=True))

    def informative(self) -> PredictionMatrix:
        """Drop the rows that have no weight or no usable entry."""
        keep = self.row_weight > 0
        if self.masked:
            keep &= self.usable().any(axis=0)
        if not keep.any():
            raise ValueError("No row has both a usable prediction and a weight.")
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def under(self, rule: VoteRule) -> PredictionMatrix:
        """Return the same predictions under another rule that can read them."""
        if rule == self.rule:
            return self
        return replace(self, rule=rule, parent=self.parent and self.parent.under(rule))

    def against(self, y: Array) -> PredictionMatrix:
        """Return the same predictions, judged against other codes."""
        return replace(self, y=y)

    def as_arguments(self) -> dict[str, Array | None]:
        """Return everything, samples first, as ``select_members`` takes it."""
        if self.rule.reads_labels:
            predictions = self.classes[self.labels().T]
        else:
            predictions = self.task.samples_first(self.proba())
        return {
            "y_true": self.task.decode(self.y, self.classes),
            "predictions": predictions,
            "classes": self.classes if self.task.has_classes else None,
            "mask": self.usable().T if self.masked else None,
            "sample_weight": self.sample_weight,
        }

    def ideal(self, rows: Rows = ALL) -> Array:
        """Return the perfect vote, (classes, rows): 1 for the true class, else 0."""
        return self.task.ideal(self.y[rows], self.classes)

    def balanced_row_weight(self) -> Array:
        """Return row weights under which every class that occurs weighs 1."""
        return self.row_weight / np.bincount(self.y, self.row_weight)[self.y]

    def usable(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return the mask, (members, rows)."""
        assert self.stored_mask is not None
        return self._read(self.stored_mask, rows, members)

    def labels(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return predicted codes, (members, rows). Hidden entries are arbitrary."""
        labels = self._read(_label_table(self), rows, members)
        return labels - self.label_offset if self.label_offset else labels

    def proba(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return probabilities, (members, classes, rows)."""
        assert self.stored_proba is not None
        stored = self._read(self.stored_proba, rows, members)
        return complete_proba(stored, self.n_classes, self.is_rounded)

    def proba_at(self, members: Array, codes: Array, rows: Array) -> Array:
        """Return single probabilities, for three arrays that broadcast."""
        stored = self.stored_proba
        assert stored is not None
        rows = rows if self.rows is None else self.rows[rows]
        if stored.shape[1] == self.width and not self.is_rounded:
            return stored[members, codes, rows]
        members, codes, rows = np.broadcast_arrays(members, codes, rows)
        entries = stored[members.ravel(), :, rows.ravel()]
        proba = complete_proba(entries, self.width, self.is_rounded)
        return proba[np.arange(len(proba)), codes.ravel()].reshape(codes.shape)

    def wrong(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Mark the wrong predictions, (members, rows). Hidden entries are False."""
        wrong = self.labels(rows, members) != self.y[rows]
        return wrong & self.usable(rows, members) if self.masked else wrong

    def errors(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return 1.0 for wrong and 0.0 for right, (members, rows)."""
        errors = self.wrong(rows, members).astype(np.float64)
        if self.masked:
            errors += ~self.usable(rows, members) * self._mean_errors[rows]
        return errors

    def weigh_errors(self, row_weight: Array) -> Array:
        """Return each member's sum of `errors`, under some weights of the rows."""
        parts = blocks(self.n_rows, self.n_members, CACHE_SIZED)
        return np.sum([self.errors(part) @ row_weight[part] for part in parts], axis=0)

    def usable_support(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return `support` with zeros for the hidden entries."""
        if self.rule.reads_labels:
            codes = np.arange(self.n_classes, dtype=code_dtype(self.n_classes))
            given = self.labels(rows, members)[:, None] == codes[:, None]
        else:
            given = self.proba(rows, members)
        given = self.rule.support(given)
        if self.masked:
            usable = self.usable(rows, members)[:, None]
            return np.multiply(given, usable, dtype=np.float64, order="C")
        stored = self.stored_proba
        is_view = stored is not None and np.may_share_memory(given, stored)
        return given.astype(np.float64, order="C", copy=is_view)

    def support(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return what members add to each class's total, (members, classes, rows).

        That is a vote of 1, a probability or its logarithm, by the voting rule.
        """
        support = self.usable_support(rows, members)
        if self.masked:
            hidden = ~self.usable(rows, members)
            for code, mean in enumerate(self._mean_support[:, rows]):
                support[:, code] += hidden * mean
        return support

    def usable_residuals(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return each member's own vote minus the ideal; zero for hidden entries."""
        own = self.usable_support(rows, members)
        residuals = own if self.rule.is_linear else self.rule.shares(own, 1.0, axis=1)
        residuals -= self.ideal(rows)
        return (
            residuals * self.usable(rows, members)[:, None]
            if self.masked
            else residuals
        )

    def support_by_row(self, rows: Rows = ALL) -> Array:
        """Return `support` as a new contiguous array, (rows, classes, members)."""
        plain = self.rule == SOFT and not self.masked
        support = self.proba(rows) if plain else self.support(rows)
        return support.T.astype(np.float64, order="C")

    def true_support(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """Return the vote or probability given to the true class, (members, rows)."""
        if self.rule.reads_labels:
            return 1.0 - self.errors(rows, members)
        y = self.y[rows]
        columns = np.arange(len(y))
        true = self.proba(rows, members)[:, y, columns].astype(np.float64, order="C")
        if self.masked:
            mean = self._mean_support[:, rows][y, columns]
            return np.where(self.usable(rows, members), true, mean)
        return true

    @cached_property
    def accuracies(self) -> Array:
        """Each member's accuracy on its usable rows."""
        return self._mean_per_member(self.wrong, complement=True)

    @cached_property
    def member_losses(self) -> Array:
        """Each member's squared error, or Brier loss, on its usable rows."""

        def squares(block: slice) -> Array:
            if self.rule.reads_labels:
                return 2 * self.wrong(block)
            if self.rule != SOFT:
                residuals = self.usable_residuals(block)
                return np.einsum("mkr,mkr->mr", residuals, residuals)
            # Expanding the square spares a copy of the probabilities.
            proba, y = self.proba(block), self.y[block]
            losses = np.einsum("mkr,mkr->mr", proba, proba)
            losses += 1 - 2 * proba[:, y, np.arange(len(y))]
            return losses * self.usable(block) if self.masked else losses

        return self._mean_per_member(squares)

    @property
    def merits(self) -> Array:
        """How good each member is alone: its accuracy, or its negated squared error."""
        has_classes = self.task.has_classes
        merits = self.accuracies if has_classes else -self.member_losses
        if not self.abstains:
            return merits
        answered = self.usable() @ self.row_weight / self.total_weight
        lost = 0.0 if has_classes else np.mean((self.forfeit - self.y) ** 2)
        return answered * merits - (1 - answered) * lost

    @cached_property
    def forfeit(self) -> Array:
        """A vote that is worse than any answer, (classes, rows)."""
        if self.parent is not None:
            return self.parent.forfeit.take(self.stored_rows, axis=1)
        if self.task.has_classes:
            return ~self.ideal() / max(self.n_classes - 1, 1)
        parts = blocks(self.n_rows, self.n_members)
        worst = [np.abs(self.usable_residuals(part)).max(axis=0) for part in parts]
        return self.y + self.y.std() + np.concatenate(worst, axis=1)

    def _mean_per_member(
        self, values: Callable[[slice], Array], complement: bool = False
    ) -> Array:
        total, seen = np.zeros((2, self.n_members))
        for block in blocks(self.n_rows, self.n_members, CACHE_SIZED):
            weight = self.row_weight[block]
            total += values(block) @ weight
            seen += self.usable(block) @ weight if self.masked else weight.sum()
        total = seen - total if complement else total
        return np.divide(total, seen, out=np.zeros_like(seen), where=seen > 0)

    @cached_property
    def _mean_support(self) -> Array:
        if self.parent is not None:
            return self.parent._mean_support.take(self.stored_rows, axis=1)
        mean = np.empty((self.width, self.n_rows))
        if self.abstains and self.task.has_classes:
            return self.rule.support(np.full_like(mean, 1 / self.n_classes))
        if self.abstains:
            return np.full_like(mean, np.average(self.y, weights=self.row_weight))
        for block in blocks(self.n_rows, self.n_members * self.width):
            count = np.maximum(self.usable(block).sum(axis=0), 1)
            mean[:, block] = self.usable_support(block).sum(axis=0) / count
        return mean

    @cached_property
    def _mean_errors(self) -> Array:
        if self.abstains:
            return np.full(self.n_rows, 1 - 1 / self.n_classes)
        mean = np.empty(self.n_rows)
        for block in blocks(self.n_rows, self.n_members):
            count = np.maximum(self.usable(block).sum(axis=0), 1)
            mean[block] = self.wrong(block).sum(axis=0) / count
        return mean

    @property
    def stored_rows(self) -> Array:
        """The position of each row among those that were stored."""
        return np.arange(self.n_rows) if self.rows is None else self.rows

    def _read(self, stored: Array, rows: Rows, members: Array | None) -> Array:
        if self.rows is not None:
            rows = self.rows[rows]
        if isinstance(rows, slice):
            if members is None:
                return stored[..., rows]
            if stored.ndim == 2 and stored.flags.f_contiguous and len(members) > 8:
                return stored.T[rows].take(members, axis=1).T  # Rows first in memory.
            return stored[members, ..., rows]
        if not stored.flags.c_contiguous:  # Rows first in memory: copy whole rows.
            if members is None:
                return stored[..., rows]
            if 8 * len(members) > len(stored):
                return stored[..., rows][members]
            return np.stack([stored[member][..., rows] for member in members])
        if members is None:
            return stored.take(rows, axis=-1, mode="clip")  # Faster than checking.
        if len(members) == 1:
            return stored[members[0]].take(rows, axis=-1, mode="clip")[None]
        return np.stack([stored[member].take(rows, axis=-1) for member in members])


def complete_proba(stored: Array, n_classes: int, is_rounded: bool) -> Array:
    """Add the first of two classes if axis 1 lacks it, or make that axis sum to 1."""
    if stored.shape[1] < n_classes:
        proba = np.empty((len(stored), 2, *stored.shape[2:]), stored.dtype)
        first, second = proba[:, :1], proba[:, 1:]
        second[:] = stored  # Reordering alone is much faster than while computing.
        np.subtract(1, second.clip(0, 1, out=second), out=first)
        return proba
    if is_rounded:
        return stored / stored.sum(axis=1, keepdims=True, dtype=np.float64)
    return stored


def _as_hard(votes: PredictionMatrix) -> PredictionMatrix:
    return replace(
        votes,
        rule=HARD,
        stored_labels=_label_table(votes),
        parent=votes.parent and votes.parent.derived(_as_hard),
        has_neutral_ties=False,  # The stored labels are neutral already.
    )


def _with_neutral_ties(votes: PredictionMatrix) -> PredictionMatrix:
    parent = votes.parent and votes.parent.with_neutral_ties()
    return replace(votes, has_neutral_ties=True, parent=parent)


def _label_table(votes: PredictionMatrix) -> Array:
    """Return the labels on every stored row, as `stored_labels` would hold them."""
    is_derived = votes.has_neutral_ties and votes.stored_proba is not None
    if votes.stored_labels is not None and not is_derived:
        return votes.stored_labels
    return (votes.parent or votes).derived(_labels_from_proba)


def _labels_from_proba(votes: PredictionMatrix) -> Array:
    stored, given, offset = votes.stored_proba, votes.stored_labels, votes.label_offset
    assert stored is not None
    n_members, width, n_rows = stored.shape
    dtype = code_dtype(votes.width) if given is None else given.dtype
    labels = np.empty((n_members, n_rows), dtype)
    for block in blocks(n_rows, n_members * width, 4 * CACHE_SIZED):
        proba = complete_proba(stored[..., block], votes.n_classes, False)
        own = proba.argmax(axis=1) if given is None else given[:, block] - offset
        if votes.has_neutral_ties:
            own = _break_ties(own, proba, votes)
        labels[:, block] = own + offset
    return labels


def _break_ties(labels: Array, proba: Array, votes: PredictionMatrix) -> Array:
    """Give the labels that tie for the largest probability to the favourite class."""
    is_top = np.equal(proba, proba.max(axis=1, keepdims=True), order="C")
    members, rows = np.nonzero(is_top.sum(axis=1, dtype=np.uint32) > 1)
    if len(rows):
        favourites = votes.derived(_classes_by_probability)
        tied, own = is_top[members, :, rows], labels[members, rows]
        best = favourites[tied[:, favourites].argmax(axis=1)]
        # A member with a threshold of its own may have said another class.
        is_tied = (tied & (own[:, None] == np.arange(votes.n_classes))).any(axis=1)
        labels[members, rows] = np.where(is_tied, best, own)
    return labels


def _classes_by_probability(votes: PredictionMatrix) -> Array:
    """Return the class codes, from the one with most probability in the whole pool."""
    soft, total = votes.under(SOFT), np.zeros(votes.n_classes)
    for block in blocks(votes.n_rows, votes.n_members * votes.n_classes):
        total += soft.usable_support(block).sum(axis=0) @ votes.row_weight[block]
    return np.argsort(-total, kind="stable")
