"""What a forest gives away besides its answers: its splits, and out-of-bag outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._core.models.inputs import Dataset, column_names
from .._core.models.member import Member
from .._core.models.out_of_bag import Bags
from .._core.models.structure import BAGGED, unwrap
from .._core.models.unpack import Pool, unpack
from .._core.utils.typing import Array, Data, Model
from .._validation.leaks.evidence import training_evidence

FEWEST_OFFERED = 100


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

    def leaves(self, X: Data) -> Array:
        """Return the leaf that each row reaches in the `trees`, as (trees, rows)."""
        leaves = np.empty((len(self.trees), X.shape[0]), dtype=np.int32)
        for at, tree in enumerate(self.trees):
            leaves[at] = tree.leaves(X)
        return leaves

    def order_by_leaves(self, X: Data) -> Array:
        """Return an order in which successive rows take the same branches."""
        return np.lexsort([member.leaves(X) for member in self.members[:3]])


def most_trees(whole_trees: float) -> int:
    """Limit the trees in use, given how many whole trees the budget would hold.

    More trees are a little more accurate, but each adds to the time of a prediction.
    """
    return int(max(5, 14 * whole_trees**0.5, 2 * whole_trees))


def trees_to_offer(members: Sequence[Member], budget: int) -> int:
    """Return how many trees to choose splits from, for a budget of nodes."""
    n_nodes = sum(len(member.nodes.counts) for member in members)
    needed = most_trees(budget * len(members) / n_nodes)
    return min(len(members), max(FEWEST_OFFERED, needed))


def read_forest(
    model: Model, data: Dataset, encoded: Data | None, budget: int
) -> tuple[Forest | None, Array | None]:
    """Return a parent's trees and its out-of-sample outputs, as far as it has them.

    `encoded` holds the rows as the small trees read them, if those are all numbers.
    """
    core = unwrap(model).core
    if not isinstance(core, BAGGED):
        return None, None
    pool = unpack(model, task=data.task)
    given, trained = column_names(data.X), pool.members[0].route.columns
    is_reordered = given and trained and list(given) != list(trained)
    if is_reordered or not all(member.is_tree for member in pool.members):
        return None, None
    members, X = pool.members, pool.members[0].read(data.inputs)
    # A threshold means nothing in the user's columns after a step such as a scaler.
    is_plain = encoded is not None and _are_equal(X, encoded)
    n_offered = trees_to_offer(members, budget) if is_plain else 0
    outputs = _out_of_sample(model, pool, data) if data.has_labels else None
    return Forest(members, members[:n_offered]), outputs


def _are_equal(first: Data, second: Data) -> bool:
    if first.shape != second.shape or sparse.issparse(first) != sparse.issparse(second):
        return False
    if sparse.issparse(first):
        return (first != second).nnz == 0
    return np.array_equal(first, second, equal_nan=True)


def _out_of_sample(model: Model, pool: Pool, data: Dataset) -> Array | None:
    """Return each row's mean over the trees that never saw it, if that can be told."""
    bags = Bags(pool, len(data.y))
    if (
        bags.complete
        and bags.leaves_count_rows
        and bags.match_leaves(data.inputs, data.sample_weight)
    ):
        unseen = ~bags.in_bag
    elif training_evidence(model, data):
        return None
    else:
        unseen = np.broadcast_to(True, (len(pool.members), len(data.y)))
    if not unseen.any():
        return None
    X = pool.members[0].read(data.inputs)
    totals = np.zeros((len(data.y), pool.members[0].width))
    for member, is_unseen in zip(pool.members, unseen, strict=True):
        rows = np.flatnonzero(is_unseen)
        totals[rows] += member.outputs(X[rows])
    with np.errstate(invalid="ignore"):
        return totals / unseen.sum(axis=0)[:, None]
