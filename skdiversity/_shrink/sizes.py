"""What ``max_nodes`` and ``max_bytes`` ask for, and the models that meet them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._core.models.trees import count_tree_nodes
from .._core.utils.checks import check_option, is_count, is_fraction
from .._core.utils.typing import Array, Model
from .._scoring.answers import Answers
from .._trees.columns import Columns
from .._trees.export.native import FORMATS, saved_size
from .._trees.small_model import SmallModel
from .._validation.size_search import Candidate, size_grid, smallest_passing
from .._validation.tolerance import Tolerances, Verdict
from .._validation.validation_set import ValidationSet
from .distill import Shrinker, check_budget, fewest_nodes
from .parent import Parent

DEFAULT_NODES, MOST_NODES = 1000, 100_000
FIRST_TOLERATED = 500, 4000
"""A `Tolerance` starts at a quarter of the parent's nodes, but within these limits."""
_BYTES_PER_NODE = {"lightgbm": 45, "onnx": 11, "xgboost": 70}
"""A first guess, from which the measured size of the file takes over."""
_FULL_ENOUGH, _MOST_TRIES = 0.95, 8


class SizeLimits:
    """The checked ``max_nodes`` and ``max_bytes``. All their limits hold."""

    def __init__(self, max_nodes: object, max_bytes: object) -> None:
        self.n_bytes = _checked_bytes(max_bytes)
        self.tolerances = Tolerances.given_as("max_nodes", max_nodes)
        self.nodes: float = MOST_NODES if self.n_bytes else DEFAULT_NODES
        if is_count(max_nodes):
            self.nodes = _checked_count(max_nodes)
        elif is_fraction(max_nodes):
            self.nodes = max_nodes
        elif max_nodes is not None and self.tolerances is None:
            raise ValueError(
                "max_nodes must be a number of nodes, a fraction of the parent's in "
                f"(0, 1], a Tolerance or a list of them, but is {max_nodes!r}."
            )

    def most_nodes(self, parent: Model, n_scores: int) -> int:
        """Return the largest size that needs to be tried."""
        if self.tolerances is not None:
            least, most = (n + n_scores for n in FIRST_TOLERATED)
            return min(max((count_tree_nodes(parent) or 4 * most) // 4, least), most)
        if is_count(self.nodes):
            return _checked_count(self.nodes, n_scores)
        if (n_nodes := count_tree_nodes(parent)) is None:
            raise ValueError(
                f"max_nodes={self.nodes:.3g} is a fraction of the parent's nodes, but "
                f"{type(parent).__name__} is not made of trees alone, so they cannot "
                "be counted. Give a number of nodes, such as 1000."
            )
        return _checked_count(int(self.nodes * n_nodes), n_scores)

    def first_guess(self, most: int, n_scores: int) -> int:
        """Return the number of nodes to start with."""
        guesses = [n // _BYTES_PER_NODE[name] for name, n in self.n_bytes.items()]
        return max(min([most, *guesses]), fewest_nodes(n_scores))


@dataclass(frozen=True)
class SmallModels:
    """The models that one shrinker can give, of at most `most` nodes."""

    shrinker: Shrinker
    limits: SizeLimits
    most: int
    columns: Columns
    classes: Array
    threshold: float | None

    def largest(self) -> SmallModel:
        """Return the largest model within all the limits."""
        limits, n_scores = self.limits.n_bytes, self.shrinker.n_scores
        n_nodes = self.limits.first_guess(self.most, n_scores)
        if not limits:
            return self._fit_to(n_nodes)
        fewest, best, n_tries = fewest_nodes(n_scores), None, 0
        while best is None or n_tries < _MOST_TRIES:
            model, n_tries = self._fit_to(n_nodes), n_tries + 1
            sizes = {name: saved_size(model, name) for name in limits}
            full = max(sizes[name] / limits[name] for name in limits)
            used = model.trees.n_nodes
            filling = int(0.98 * used / full)
            if full <= 1:
                if best is None or used > best.trees.n_nodes:
                    best = model
                stopped_short = used <= 0.9 * n_nodes - 2 * n_scores
                if full >= _FULL_ENOUGH or n_nodes >= self.most or stopped_short:
                    break
                n_nodes = min(max(filling, n_nodes + 2), self.most)
            elif n_nodes > fewest:
                n_nodes = max(min(filling, used - 1), fewest)
            else:
                raise ValueError(
                    f"max_bytes={limits} is too small: with these columns and labels, "
                    f"the smallest model takes {sizes}. Raise max_bytes."
                )
        assert best is not None
        return best

    def smallest_within(
        self, validation: ValidationSet, parent: Parent
    ) -> tuple[SmallModel, Verdict]:
        """Go down ever smaller models, and keep the last that passes the tolerances."""
        X, classes = validation.data.X, parent.classes
        if hasattr(parent.model, "classes_"):
            whole = Answers.of_model(parent.model, X, classes)
        else:
            whole = Answers.of_vote(parent.outputs(X).T, classes)

        def as_candidate(model: SmallModel) -> Candidate[SmallModel]:
            answers = Answers.of_vote(model.outputs(X).T, classes)
            if model.threshold is not None:
                decisions = np.searchsorted(classes, model.predict(X))
                answers = replace(answers, decisions=decisions)
            return Candidate(model, model.trees.n_nodes, answers)

        candidates = map(as_candidate, self._descending())
        return smallest_passing(
            validation, classes, whole, {"shrunk trees": candidates}
        )

    def _descending(self) -> Iterator[SmallModel]:
        """Yield ever smaller models, each within the limits on bytes."""
        yield (model := self.largest())
        fewest = fewest_nodes(self.shrinker.n_scores)
        for n_nodes in size_grid(model.trees.n_nodes, fewest):
            if n_nodes < model.trees.n_nodes:
                yield (model := self._fit_to(n_nodes))

    def _fit_to(self, n_nodes: int) -> SmallModel:
        trees = self.shrinker.fit_to(n_nodes)
        return SmallModel(trees, self.columns, self.classes, self.threshold)


def _checked_count(n_nodes: int, n_scores: int = 1) -> int:
    check_budget(n_nodes, n_scores)
    if n_nodes > MOST_NODES:
        raise ValueError(
            f"max_nodes allows {n_nodes:,} nodes, but at most {MOST_NODES:,} can be "
            "fitted together. Lower it."
        )
    return int(n_nodes)


def _checked_bytes(max_bytes: object) -> dict[str, int]:
    if max_bytes is None:
        return {}
    limits = dict(max_bytes) if isinstance(max_bytes, Mapping) else {}
    if not (limits and all(is_count(n) and n > 0 for n in limits.values())):
        raise ValueError(
            "max_bytes must give a whole number of bytes for a format, such as "
            f"{{'onnx': 32_000}}, but is {max_bytes!r}."
        )
    for name in limits:
        check_option("format in max_bytes", name, FORMATS)
    return limits
