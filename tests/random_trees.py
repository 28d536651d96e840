"""Random sums of trees, and the literal way to evaluate them."""

import numpy as np

from skdiversity._trees.small_model import LEAF, NUMERIC, TreeSum

LEVELS = np.float32([-1e30, -2.5, -1, 0, 0.1, 1 / 3, 1, 7, 1e30])
"""Both thresholds and values, so that many rows lie exactly on a threshold."""


def random_sum(rng, n_categories, link="identity", n_scores=1, width=1, rounds=3):
    """`n_categories` has one entry per column, which is 0 for a numeric one."""
    nodes, sets, roots = [], [], []

    def grow(depth):
        node = {"left": LEAF, "right": LEAF, "feature": LEAF, "threshold": 0}
        node |= {"category_set": NUMERIC, "missing_left": False}
        at = len(nodes)
        nodes.append(node)
        if depth == 0 or rng.random() < 0.2:
            node |= {"value": rng.normal(0, 0.5, width), "count": rng.integers(1, 50)}
            return at
        node["feature"] = feature = rng.integers(len(n_categories))
        node["missing_left"] = rng.random() < 0.5
        if n_categories[feature]:
            node["category_set"] = len(sets)
            is_known = np.arange(max(n_categories)) < n_categories[feature]
            sets.append(is_known & (rng.random(len(is_known)) < 0.5))
        else:
            node["threshold"] = rng.choice([*LEVELS, np.inf])
        node["left"], node["right"] = grow(depth - 1), grow(depth - 1)
        node["count"] = nodes[node["left"]]["count"] + nodes[node["right"]]["count"]
        node["value"] = np.zeros(width)
        return at

    roots = [grow(4) for _ in range(rounds * n_scores // width)]
    arrays = {key: np.array([node[key] for node in nodes]) for key in nodes[0]}
    arrays["threshold"] = arrays["threshold"].astype(np.float32)
    return TreeSum(
        roots=np.array(roots),
        left_categories=np.array(sets, bool).reshape(len(sets), max(n_categories)),
        base=rng.normal(size=n_scores),
        link=link,
        n_features=len(n_categories),
        **arrays,
    )


def random_rows(rng, n_categories, n_rows=200):
    above = np.nextafter(LEVELS, np.float32(np.inf))
    numbers = [*LEVELS, *above, np.nan, np.inf, -np.inf]
    choices = [[*range(n), np.nan] if n else numbers for n in n_categories]
    return np.float32([rng.choice(values, n_rows) for values in choices]).T


def literal_scores(trees, X):
    scores, width = np.tile(trees.base, (len(X), 1)), trees.value.shape[1]
    for row, own in zip(X, scores, strict=True):
        for position, at in enumerate(trees.roots):
            while trees.left[at] != LEAF:
                value = row[trees.feature[at]]
                if np.isnan(value):
                    goes_left = trees.missing_left[at]
                elif trees.category_set[at] == NUMERIC:
                    goes_left = value <= trees.threshold[at]
                else:
                    goes_left = trees.left_categories[
                        trees.category_set[at], int(value)
                    ]
                at = trees.left[at] if goes_left else trees.right[at]
            first = position * width % len(trees.base)
            own[first : first + width] += trees.value[at]
    return scores
