"""Keep the module paths that released pickles name. Never remove an entry.

Pickles also name the modules that define the other public classes, and
``_predictions.rules``. Those have not moved.
"""

import sys

from . import _comparison, _selection
from ._comparison.result import Comparison
from ._estimator import classifier
from ._pool.members import inputs, member
from ._report import table
from ._selection import weights
from ._selection.result import Selection

_MOVED = {
    "_classifier": classifier,
    "_estimator.report_table": table,
    "_pool.inputs": inputs,
    "_pool.member": member,
    "_weights": weights,
}

sys.modules.update({f"{__package__}.{old}": new for old, new in _MOVED.items()})
vars(_selection).update(Selection=Selection)
vars(_comparison).update(Comparison=Comparison)
