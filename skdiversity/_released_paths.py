"""Keep the module paths that released pickles name. Never remove an entry.

Pickles also name the modules of ``criteria``, ``search`` and ``metrics`` that define
public classes, and ``_pool.member`` and ``_pool.inputs``. Those have not moved.
"""

import sys

from . import _comparison, _selection
from ._comparison.result import Comparison
from ._estimator import classifier
from ._selection import weights
from ._selection.result import Selection

sys.modules[f"{__package__}._classifier"] = classifier
sys.modules[f"{__package__}._weights"] = weights
vars(_selection).update(Selection=Selection)
vars(_comparison).update(Comparison=Comparison)
