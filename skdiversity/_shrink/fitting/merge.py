"""Merge the sibling leaves that are missed least once all others have been refitted.

Trees overlap, so a split with a large effect may still be cheap to lose. The inverse
Hessian of the leaves tells, as in Optimal Brain Surgeon (Hassibi and Stork, 1993).
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ..._core.utils.typing import Array
from .student import Node, Student, design_of, values_of

FIRST_SPLIT_COST = 1.5
"""A tree's first split takes three nodes, and every other split two."""
LEAVES_JUDGED_TOGETHER = 800

Harms = dict[Node, float]
"""What merging each split costs per node, and never less than for a split below it."""


def merge(student: Student, budget: int, is_hasty: bool = False) -> float:
    """Merge leaves until the nodes fit a budget, and return the last merge's harm.

    In haste, each tree is judged alone.
    """
    excess, harm = student.n_nodes - budget, 0.0
    n_together = 0 if is_hasty else LEAVES_JUDGED_TOGETHER
    harms: Harms = {}
    for group, loss, scores in student.turns():
        curvature = loss.derivatives(scores)[1]
        for trees in _in_batches(group.trees, n_together):
            if len(trees) == 1:
                harms |= harms_alone(trees[0], curvature, loss.ridge)
            else:
                harms |= harms_together(trees, curvature, loss.ridge, excess // 2 + 1)
    roots = {t: at for at, group in enumerate(student.groups) for t in group.trees}
    n_trees = [len(group.trees) for group in student.groups]
    for split in sorted(harms, key=harms.__getitem__):
        if excess <= 0:
            break
        split.merge()
        harm, excess = harms[split], excess - 2
        if split in roots:
            n_rounds = max(1, *n_trees)
            n_trees[roots[split]] -= 1
            excess -= len(n_trees) * (n_rounds - max(1, *n_trees))
    for group in student.groups:
        group.drop_bare_trees()
    student.add_up()
    return harm


def _in_batches(trees: list[Node], n_leaves: int) -> Iterator[list[Node]]:
    """Divide trees evenly. A large one overlaps the others little, and stays alone."""
    sizes = {tree: len(tree.leaves()) for tree in trees}
    small = [tree for tree in trees if 4 * sizes[tree] <= n_leaves]
    yield from ([tree] for tree in trees if 4 * sizes[tree] > n_leaves)
    if small:
        n_batches = -(-sum(map(sizes.__getitem__, small)) // n_leaves)
        yield from (small[at::n_batches] for at in range(n_batches))


def harms_alone(tree: Node, curvature: Array, ridge: float) -> Harms:
    """Judge one tree's splits, from the bottom up, while no other leaf adapts."""
    leaves = tree.leaves()
    harms: Harms = {}
    bends = design_of(leaves, len(curvature)) @ curvature + ridge
    merged = dict(zip(leaves, zip(values_of(leaves), bends, strict=True), strict=True))
    for split in (node for node in reversed(tree.walk()) if node.children):
        (left, left_bend), (right, right_bend) = map(merged.pop, split.children)
        gap, bend = right - left, left_bend + right_bend
        step = gap * right_bend / bend
        merged[split] = left + step, bend
        cost = FIRST_SPLIT_COST if split is tree else 1
        harm = float(step @ (gap * left_bend)) / cost
        harms[split] = max(harm, *(harms.get(child, 0.0) for child in split.children))
    return harms


def harms_together(
    trees: list[Node], curvature: Array, ridge: float, most: int
) -> Harms:
    """Take out the least harmful split again and again, while all leaves adapt."""
    nodes = [node for tree in trees for node in tree.walk()]
    leaves = [node for node in nodes if not node.children]
    splits = [node for node in nodes if node.children]
    above = {child: at for at, split in enumerate(splits) for child in split.children}
    # A split is gone when the first leaves on its two sides have equal values.
    first = {leaf: at for at, leaf in enumerate(leaves)}
    for split in reversed(splits):
        first[split] = first[split.children[0]]
    left, right = np.array([[first[c] for c in split.children] for split in splits]).T

    hessian = _overlaps(trees, np.einsum("ij->i", curvature))
    inverse = linalg.inv(hessian + ridge * np.eye(len(leaves)), check_finite=False)
    covariance = inverse[left] - inverse[right]
    covariance = covariance[:, left] - covariance[:, right]
    variances, values = covariance.diagonal().copy(), values_of(leaves)
    gaps = (values[left] - values[right]).astype(np.float64)
    # All classes share one Hessian, and each gets its share of the local curvature.
    bends = design_of(leaves, len(curvature)) @ curvature + ridge
    shares = 1 / (1 / bends[left] + 1 / bends[right])
    shares /= shares.sum(axis=1, keepdims=True)
    shares[[split not in above for split in splits]] /= FIRST_SPLIT_COST

    n_below = np.array([sum(bool(c.children) for c in s.children) for s in splits])
    taken, harms, harm = np.empty((min(most, len(splits)), len(splits))), {}, 0.0
    for step in range(len(taken)):
        offers = np.flatnonzero(n_below == 0)
        costs = np.einsum("ij,ij->i", gaps[offers] ** 2, shares[offers])
        costs /= np.maximum(variances[offers], 1e-30)
        at = offers[costs.argmin()]
        harms[splits[at]] = harm = max(harm, float(costs.min()))
        scale = max(variances[at], 1e-30) ** -0.5
        taken[step] = scale * (covariance[at] - taken[:step, at] @ taken[:step])
        gaps -= taken[step, :, None] * (scale * gaps[at])
        variances -= taken[step] ** 2
        n_below[at] = -1
        if splits[at] in above:
            n_below[above[splits[at]]] -= 1
    return harms


def _overlaps(trees: list[Node], weights: Array) -> Array:
    """Return the weight of the rows that each two leaves share."""
    leaves = [tree.leaves() for tree in trees]
    ends = np.cumsum([0, *map(len, leaves)])
    reached = np.empty((len(trees), len(weights)), np.intp)
    for own, found in zip(leaves, reached, strict=True):
        for at, leaf in enumerate(own):
            found[leaf.rows] = at
    weights, overlaps = weights.astype(np.float64), np.zeros((ends[-1], ends[-1]))
    for first, own in enumerate(leaves):
        for second in range(first + 1):
            shape = len(leaves[second]), len(own)
            pairs = reached[second] * len(own) + reached[first]
            shared = np.bincount(pairs, weights, shape[0] * shape[1]).reshape(shape)
            block = slice(*ends[second : second + 2]), slice(*ends[first : first + 2])
            overlaps[block], overlaps[block[::-1]] = shared, shared.T
    return overlaps
