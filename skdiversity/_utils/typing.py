"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = slice | Array
"""A block of rows, or row positions in ascending order."""
RandomState = int | np.random.RandomState | None

# These two are whatever the user's libraries accept, which no static type describes.
Data: TypeAlias = Any
"""An X: an array, a data frame, a sparse matrix, or a list of texts or records."""
Model: TypeAlias = Any
"""A user's estimator, from any library; it may have nothing but ``predict``."""
