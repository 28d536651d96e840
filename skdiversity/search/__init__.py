"""How subsets are explored. ``SEARCHES`` maps each name to its class."""

from types import MappingProxyType

from ._base import Search, Trace
from ._budget import Budget, Costs
from ._exact import Exact
from ._greedy import Backward, Floating, Forward
from ._joint_errors import Cluster, Quadratic
from ._pareto import Pareto

SEARCHES: MappingProxyType[str, type[Search]] = MappingProxyType(
    {
        "forward": Forward,
        "backward": Backward,
        "floating": Floating,
        "cluster": Cluster,
        "exact": Exact,
        "quadratic": Quadratic,
        "pareto": Pareto,
    }
)

__all__ = [
    "SEARCHES",
    "Backward",
    "Budget",
    "Cluster",
    "Costs",
    "Exact",
    "Floating",
    "Forward",
    "Pareto",
    "Quadratic",
    "Search",
    "Trace",
]
