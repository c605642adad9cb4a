"""Names for the kinds of array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Index = NDArray[np.integer[Any]]  # positions of rows
Scores = NDArray[Any]  # (rows, outputs): one value for regression, one log-odds for two classes, else one per class

NO_ROWS: Index = np.empty(0, dtype=np.int64)
