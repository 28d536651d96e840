"""Turn a cut into a sum of trees, which holds only the nodes kept."""

import numpy as np

from .._utils.typing import Array
from .cut import Cut
from .lesson import Lesson
from .tree_sum import LEAF, TreeSum


def build_sum(cut: Cut, whole: TreeSum, lesson: Lesson) -> tuple[TreeSum, Array]:
    """Return the trees in use, or one root, and their positions in `whole`."""
    table, chosen = cut.table, cut.in_use
    if not chosen.any():
        chosen[0] = True
    leaves = cut.leaves[chosen]
    kept, nodes = np.unique(table.tree[leaves]), table.with_ancestors(leaves)
    is_leaf, original = np.isin(nodes, leaves), table.original[nodes]
    value = np.zeros((len(nodes), len(cut.bias)))
    value[is_leaf] = cut.values[chosen]
    trees = TreeSum(
        roots=np.searchsorted(nodes, table.roots[kept]),
        left=np.where(is_leaf, LEAF, np.arange(1, len(nodes) + 1)),
        right=np.where(is_leaf, LEAF, np.searchsorted(nodes, table.right[nodes])),
        feature=np.where(is_leaf, LEAF, whole.feature[original]),
        threshold=whole.threshold[original],
        category_set=whole.category_set[original],
        left_categories=whole.left_categories,
        missing_left=whole.missing_left[original],
        value=lesson.unit * value,
        count=whole.count[original],
        base=lesson.offset + lesson.unit * cut.bias.astype(np.float64),
        link=lesson.loss.link,
        n_features=whole.n_features,
    )
    return trees, kept
