"""How subsets are explored. ``SEARCHES`` maps each name to its class."""

from types import MappingProxyType

from ._base import Search, Trace
from ._budget import Budget
from ._cluster import Cluster
from ._exact import Exact
from ._greedy import Backward, Floating, Forward

SEARCHES: MappingProxyType[str, type[Search]] = MappingProxyType(
    {
        "forward": Forward,
        "backward": Backward,
        "floating": Floating,
        "cluster": Cluster,
        "exact": Exact,
    }
)

__all__ = [
    "SEARCHES",
    "Backward",
    "Budget",
    "Cluster",
    "Exact",
    "Floating",
    "Forward",
    "Search",
    "Trace",
]
