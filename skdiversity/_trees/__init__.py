"""Cut decision trees to a total number of nodes, and refit their leaves together."""

from .shrink import (
    MIN_NODES,
    check_budget,
    check_trees,
    shrink,
    trees_for_budget,
)
from .teaching import Teaching

__all__ = [
    "MIN_NODES",
    "Teaching",
    "check_budget",
    "check_trees",
    "shrink",
    "trees_for_budget",
]
