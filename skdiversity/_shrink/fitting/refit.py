"""Fit the leaves of all trees together, with a ridge and under any constraints.

A sum of trees is monotone if each tree is. A tree is monotone in a column if its value
never steps the wrong way where a row crosses one of that column's thresholds, which
orders certain pairs of its leaves.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._core.utils.typing import Array
from ..monotone import MonotoneColumns
from .bins import Rule
from .losses import LeafLoss
from .student import Node, Student, design_of, values_of

TRIAL_STEP = 0.1
"""The part of its own step by which a leaf is tried against its neighbours."""
Extent = tuple[float, float, bool] | Array
"""What a column may hold: the least and the largest number and whether it may be
missing, or else whether it may be each category and, last, missing."""
Region = dict[int, Extent]
ANY_NUMBER = -math.inf, math.inf, True
LARGEST_NUMBER = float(np.finfo(np.float32).max)


def refit(student: Student, n_iterations: int = 6) -> None:
    """Improve the values of all leaves, by a Newton step from their present ones."""
    for group, loss, scores in student.turns():
        if leaves := group.leaves():
            design, values = design_of(leaves, len(scores)), values_of(leaves)
            order = LeafOrder(group.trees, student.monotone)
            newton_step(design, loss, values, scores, n_iterations, order)
            for leaf, value in zip(leaves, values, strict=True):
                leaf.value = value


def newton_step(
    design: sparse.csr_array,
    loss: LeafLoss,
    values: Array,
    scores: Array,
    iterations: int,
    order: "LeafOrder | None" = None,
) -> None:
    """Improve `values` and the rows' `scores` in place.

    The design is (leaves, rows). The step comes from a few iterations of conjugate
    gradients, written out because they also yield the change in the scores, which
    SciPy's solver would need one more pass over the design for.

    The values end in their `order`. Leaves that the gradient presses against each other
    move as one block, and the step is then projected back.
    """
    ridge = loss.ridge
    gradient, diagonal = loss.derivatives(scores)
    bends = design @ diagonal + ridge
    if order and ((pooled := order.pool(values, bends)[0]) != values).any():
        scores += design.T @ (pooled - values)
        values[:] = pooled
        gradient = loss.derivatives(scores)[0]
    times_hessian = loss.hessian(scores)
    residual = -(design @ gradient) - ridge * values
    blocks = (
        order.pool(values + TRIAL_STEP * residual / bends, bends)[1] if order else None
    )
    step, change = np.zeros_like(values), np.zeros_like(scores)
    direction = _precondition(residual, bends, blocks)
    size = _dot(residual, direction)
    for left in reversed(range(iterations)):
        if size < 1e-12:
            break
        moved = design.T @ direction
        bent = times_hessian(moved)
        length = size / (_dot(moved, bent) + ridge * _dot(direction, direction))
        step += length * direction
        change += length * moved
        if left:
            residual -= length * (design @ bent + ridge * direction)
            scaled = _precondition(residual, bends, blocks)
            size, before = _dot(residual, scaled), size
            direction = scaled + size / before * direction

    # Far from the optimum, a full step can overshoot.
    start = _objective(loss, values, scores)
    for _ in range(10):
        ahead, moved = values + step, change
        if order:
            ahead = order.pool(ahead, bends)[0]
            moved = design.T @ (ahead - values)
        slope = _dot(gradient, moved) + ridge * _dot(values, ahead - values)
        if _objective(loss, ahead, scores + moved) <= start + min(slope, 0) / 4:
            values[:] = ahead
            scores += moved
            return
        step /= 2
        change /= 2


def _precondition(residual: Array, bends: Array, blocks: Array | None) -> Array:
    """Return the step that each leaf, or each block of leaves, would take alone."""
    if blocks is None:
        return residual / bends
    pull, bend = (np.bincount(blocks, own[:, 0])[blocks] for own in (residual, bends))
    return (pull / bend).astype(np.float32)[:, None]


def _objective(loss: LeafLoss, values: Array, scores: Array) -> float:
    return loss.value(scores) + loss.ridge * _dot(values, values) / 2


def _dot(first: Array, second: Array) -> float:
    # Unlike BLAS, this gives the same sum with any number of threads.
    return float(np.einsum("ij,ij->", first, second))


class LeafOrder:
    """The pairs of leaves of which the first must not exceed the second."""

    def __init__(self, trees: list[Node], monotone: MonotoneColumns) -> None:
        self._pairs: list[tuple[slice, Array]] = []
        walks, start = [tree.walk() for tree in trees], 0
        monotone.settle(n.rule.column for nodes in walks for n in nodes if n.rule)
        for nodes in walks:
            leaves = [node for node in nodes if not node.children]
            place = {leaf: at for at, leaf in enumerate(leaves)}
            pairs = [
                (place[low], place[high])
                for node in nodes
                for low, high in _ordered_pairs(node, monotone)
            ]
            if pairs:
                span = slice(start, start + len(leaves))
                self._pairs.append((span, np.transpose(pairs)))
            start += len(leaves)

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def pool(self, values: Array, weights: Array) -> tuple[Array, Array]:
        """Return near values that keep the order, and each leaf's block of equal ones.

        This pools adjacent violators, the worst first. Arrays are (leaves, 1).
        """
        pooled, blocks = values.copy(), np.arange(len(values))
        for span, (low, high) in self._pairs:
            own, weight, block = pooled[span, 0], weights[span, 0], blocks[span]
            while (excess := own[low] - own[high]).max() > 0:
                worst = excess.argmax()
                joined = (block == block[low[worst]]) | (block == block[high[worst]])
                block[joined] = block[low[worst]]
                own[joined] = own[joined] @ weight[joined] / weight[joined].sum()
        return pooled, blocks


def _ordered_pairs(
    split: Node, monotone: MonotoneColumns
) -> Iterator[tuple[Node, Node]]:
    """Yield the leaves that meet at a split's threshold, the one to be lower first."""
    if (rule := split.rule) is None:
        return
    rises, falls = monotone.never_falls[rule.column], monotone.never_rises[rule.column]
    # A threshold beyond all numbers only sets the missing values apart.
    if not (rises or falls) or abs(rule.threshold) >= LARGEST_NUMBER:
        return
    below, above = rule.threshold, math.nextafter(rule.threshold, math.inf)
    left, right = split.children
    for first, region in _leaves_in(left, {rule.column: (below, below, False)}):
        across = region | {rule.column: (above, above, False)}
        for second, _ in _leaves_in(right, across):
            if rises:
                yield first, second
            if falls:
                yield second, first


def _leaves_in(tree: Node, region: Region) -> Iterator[tuple[Node, Region]]:
    """Yield each leaf that reaches into a region, with the part that it has of it."""
    waiting = [(tree, region)]
    while waiting:
        node, region = waiting.pop()
        if node.rule is None:
            yield node, region
            continue
        for child, part in zip(node.children, _sides(node.rule, region), strict=True):
            if _is_inhabited(part):
                waiting.append((child, region | {node.rule.column: part}))


def _is_inhabited(part: Extent) -> bool:
    if isinstance(part, np.ndarray):
        return bool(part.any())
    low, high, missing = part
    return low <= high or missing


def _sides(rule: Rule, region: Region) -> list[Extent]:
    """Divide what a region allows in a rule's column."""
    if rule.left_categories is not None:
        goes_left = np.append(rule.left_categories, rule.missing_left)
        return [
            side & region.get(rule.column, True) for side in (goes_left, ~goes_left)
        ]
    low, high, missing = region.get(rule.column, ANY_NUMBER)
    above = math.nextafter(rule.threshold, math.inf)
    return [
        (low, min(high, rule.threshold), missing and rule.missing_left),
        (max(low, above), high, missing and not rule.missing_left),
    ]
