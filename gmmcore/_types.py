"""Type aliases that the whole package uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Precision: TypeAlias = Literal["float32", "float64"]
# Arrays, lists, data frames and large-data sources: `gmmcore.data` sorts them out at run time.
Data: TypeAlias = Any
if TYPE_CHECKING:
    Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
else:
    Seed = Any  # naming them would import numpy.random
Callback: TypeAlias = Callable[[int, Array], object]  # of a clustering: (iteration, centres)
