"""Tell a model that has memorised some rows from one that is simply good.

This needs only predictions, so it serves any library. A real pattern can be learned
again: from the rows themselves, or from the model's answers on made-up rows. Memorised
noise cannot, so the model stays far ahead of every such learner.
"""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

import numpy as np
from scipy import sparse
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

from ..._core.frames import Frame
from ..._core.models.inputs import take_rows
from ..._core.utils.typing import Array, Data
from .parts import Part

# A loss of 0 is perfect, and 1 is that of the best constant.
_FLAWLESS = 0.002
_NEAR_PERFECT = 0.1
_LEAST_GAP = 0.05
_FAR = 0.15
_VERY_FAR = 0.4
_LEAST_RATIO = 5

_FEWEST_ROWS, _MOST_ROWS = 50, 500
_FEWEST_MISSES = 12
_MADE_UP_ROWS = 5000
_MOST_KERNEL_ROWS = 2000
_MOST_COLUMNS = 150
_MOST_CLASSES = 12


def too_good(parts: list[Part]) -> str | None:
    """Describe a model that is near perfect on rows where that cannot be learned."""
    samples = []
    for part in filter(_can_be_tried, parts):
        with suppress(Exception):  # A wrapper may give its models other input.
            samples.append(_Sample(part))
    suspects = [sample for sample in samples if sample.loss <= _NEAR_PERFECT]
    others = [sample.loss for sample in samples if sample.loss > _NEAR_PERFECT]
    stands_out = len(samples) == 1 or max(others, default=0) >= _FAR
    for suspect in sorted(suspects, key=attrgetter("loss"))[:2]:
        is_telling = stands_out or suspect.loss <= _FLAWLESS
        if is_telling and suspect.is_unlearnable(min(others, default=0.0)):
            return (
                f"member {suspect.part.name!r} is near perfect on them, which no other "
                "model gets close to, even when that member teaches it"
            )
    return None


def _can_be_tried(part: Part) -> bool:
    y, classes = part.rows.y, part.member.classes
    if part.member.is_tree and part.family is not None:
        return False  # The trees of an ensemble show better evidence together.
    return y is not None and len(y) >= max(_FEWEST_ROWS, 10 * len(classes))


class _Sample:
    """One model on a sample of the rows, and its loss there."""

    def __init__(self, part: Part) -> None:
        self.part, self.task, y = part, part.member.task, part.rows.y
        assert y is not None
        size = min(len(y), _MOST_ROWS)
        self.rows = np.random.default_rng(0).choice(len(y), size, replace=False)
        self.y = y[self.rows]
        if part.errors is None:
            self.loss = self._loss(self._ask(self._sample()))
        else:
            self.loss = self._relative(part.errors[self.rows])

    def is_unlearnable(self, best_other: float) -> bool:
        """Tell whether every attempt to match the model's loss falls far short."""
        # The nearer to perfect a model is, the less of a gap is telling.
        loss, least = self.loss, _LEAST_GAP
        if self.task.has_classes:
            least = max(2 * least, _FEWEST_MISSES / self._misses_of_constant())
        bar = max(least, min(_FAR, least + 20 * loss), _LEAST_RATIO * loss)
        X, best = self._sample(), np.inf
        with suppress(TypeError, ValueError):  # Not every X is a table.
            table = _as_numbers(X)
            for answers in self._learned_from_rows(table):
                if (best := min(best, self._loss(answers))) < bar:
                    return False
            n_classes = len(self.part.member.classes)
            if table.shape[1] <= _MOST_COLUMNS and n_classes <= _MOST_CLASSES:
                with suppress(Exception):  # The model may refuse made-up rows.
                    return all(self._loss(a) >= bar for a in self._taught(X, table))
        # Without a pupil, a good model is harder to clear, so more is asked.
        return loss <= _FLAWLESS and min(best, best_other) >= max(bar, _VERY_FAR)

    def _sample(self) -> Data:
        return take_rows(self.part.given(), self.rows)

    def _ask(self, X: Data) -> Array:
        member = self.part.member
        return member.codes(X) if self.task.has_classes else member.outputs(X)[:, 0]

    def _misses_of_constant(self) -> int:
        return len(self.y) - int(np.unique(self.y, return_counts=True)[1].max())

    def _loss(self, answers: Array) -> float:
        return self._relative(self.task.errors(answers, self.y))

    def _relative(self, errors: Array) -> float:
        if self.task.has_classes:
            return int(np.count_nonzero(errors)) / self._misses_of_constant()
        # Like 1 - R², but a few huge targets do not decide it.
        spread = float(np.abs(self.y - np.median(self.y)).sum())
        return (float(np.abs(errors).sum()) / spread) ** 2

    def _learned_from_rows(self, table: Array) -> Iterator[Array]:
        """Yield the cross-validated answers of quick learners, the quickest first."""
        near = KNeighborsRegressor(3, weights="distance")
        target = self._centred(self.y)
        for learner in KernelRidge(), near, _smooth_learner(table):
            yield self._answers(self.y, cross_val_predict(learner, table, target))

    def _taught(self, X: Data, table: Array) -> Iterator[Array]:
        """Yield the answers of pupils that the model taught on shuffled columns."""
        rng = np.random.default_rng(0)
        picks = rng.integers(len(table), size=(_MADE_UP_ROWS, table.shape[1]))
        made_up, told = np.take_along_axis(table, picks, 0), self._ask(_mixed(X, picks))
        options = {"max_bins": 64, "max_leaf_nodes": 16, "early_stopping": False}
        if self.task.has_classes:
            linear = LogisticRegression()
            trees = HistGradientBoostingClassifier(learning_rate=0.3, max_iter=60)
        else:
            linear = Ridge()
            trees = HistGradientBoostingRegressor(learning_rate=0.2, max_iter=120)
        for pupil in linear, trees.set_params(**options):
            yield pupil.fit(made_up, told).predict(table)
        smooth, some = _smooth_learner(table), slice(_MOST_KERNEL_ROWS)
        smooth.fit(made_up[some], self._centred(told[some]))
        yield self._answers(told[some], smooth.predict(table))

    def _encoded(self, y: Array) -> Array:
        return 1.0 * (y[:, None] == np.unique(y)) if self.task.has_classes else y

    def _centred(self, y: Array) -> Array:
        """Return numbers or classes as a regressor without an intercept learns them."""
        return self._encoded(y) - self._encoded(y).mean(axis=0)

    def _answers(self, y: Array, learned: Array) -> Array:
        """Undo `_centred` in what a regressor has learned."""
        learned = learned + self._encoded(y).mean(axis=0)
        return (
            np.unique(y)[learned.argmax(axis=1)] if self.task.has_classes else learned
        )


def _smooth_learner(table: Array) -> KernelRidge:
    return KernelRidge(alpha=0.03, kernel="rbf", gamma=0.5 / table.shape[1])


def _as_numbers(X: Data) -> Array:
    """Return one standardized column for each of a table's. Text becomes codes."""
    if sparse.issparse(X):
        X = sparse.csr_matrix(X)
        X = (X[:, np.unique(X.indices)] if X.shape[1] > _MOST_COLUMNS else X).toarray()
    columns = []
    if np.ndim(X) != 2:
        raise ValueError("X is not a table.")
    for column in np.asarray(X).T:
        try:
            columns.append(column.astype(np.float64))
        except (TypeError, ValueError):
            columns.append(np.unique(column.astype(str), return_inverse=True)[1])
    table = np.column_stack(columns)
    return np.nan_to_num(scale(np.where(np.isfinite(table), table, np.nan)))


def _mixed(X: Data, picks: Array) -> Data:
    """Return a table of X's kind that takes each column from rows of its own."""
    if sparse.issparse(X):
        return type(X)(np.take_along_axis(X.toarray(), picks, 0))
    if (frame := Frame.of(X)) is not None:
        return frame.gather(picks.T)
    return np.take_along_axis(np.asarray(X), picks, 0)
