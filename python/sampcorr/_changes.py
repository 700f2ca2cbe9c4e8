"""The table of the cells that a repair has changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampcorr import _native
from sampcorr._containers.tables import build_table, find_library


class ChangeList:
    """Holds the native list of changes in `data`, until it is converted to that library's table."""

    def __init__(self, changes: _native.Changes, data: Any) -> None:
        self._changes: _native.Changes | dict[str, NDArray[Any]] = changes
        self._library = find_library(data)

    def build_table(self) -> Any:
        """Returns a data frame, or a NumPy record array if the library has no data frames."""
        return build_table(self._load_columns(), self._library)

    def _load_columns(self) -> dict[str, NDArray[Any]]:
        if isinstance(self._changes, dict):
            return self._changes
        rows, (names, slots), old, new, (kinds, kind_indices) = self._changes.to_arrays()
        return {
            "row": rows,
            "column": np.array(names, object)[slots],
            "old": old,
            "new": new,
            "kind": np.array(kinds, object)[kind_indices],
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"_changes": self._load_columns(), "_library": self._library}
