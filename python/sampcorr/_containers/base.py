"""The interfaces that the adapters for each library's columns and data frames implement."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sampcorr import _native

RowSelection = NDArray[np.bool_] | NDArray[np.int64]
"""A Boolean mask of the rows to select, or their indices."""


class Column(ABC):
    """An adapter for the column `data`. Methods that build a column return the same type."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @property
    def name(self) -> str | None:
        return None

    @cached_property
    def cells(self) -> _native.Column:
        """The cells as a native column."""
        return self._export_cells()

    def export_labels(self) -> _native.Column:
        """Returns the cells as a native column of group labels."""
        return self.cells

    @abstractmethod
    def _export_cells(self) -> _native.Column:
        """Converts `data` to a native column."""

    @abstractmethod
    def with_cells(self, cells: _native.Column) -> Any:
        """Returns a copy that holds `cells`, which have this column's type and length."""

    @abstractmethod
    def with_weights(self, weights: NDArray[np.float64]) -> Any:
        """Returns `weights` in a container of the same library as `data`."""

    @abstractmethod
    def take_rows(self, rows: RowSelection, reset_index: bool = False) -> Any:
        """Returns the selected `rows`. `reset_index` replaces a pandas index with a range."""


class Frame(ABC):
    """An adapter for the data frame `data`. No method modifies `data`."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @abstractmethod
    def get_header(self) -> list[tuple[str, bool]]:
        """Returns each column's name, and whether its type is a number, date or timestamp."""

    @abstractmethod
    def get_column(self, index: int) -> Column:
        """Returns the adapter for the column at `index`."""

    @abstractmethod
    def take_rows(self, rows: RowSelection, reset_index: bool = False) -> Self:
        """Returns the selected `rows`. `reset_index` replaces a pandas index with a range."""

    @abstractmethod
    def replace_columns(self, columns: dict[int, Any]) -> Self:
        """Returns a copy with each container of `columns` at its index."""

    @abstractmethod
    def append_columns(self, columns: list[tuple[str, Any]]) -> Self:
        """Returns a copy with `columns`, each a name and a container, appended."""

    def replace_column(self, index: int, column: Any) -> Self:
        """Returns a copy with the container `column` at `index`."""
        return self.replace_columns({index: column})

    @abstractmethod
    def blank_cells(self, index: int, rows: NDArray[np.bool_]) -> Self:
        """Returns a copy whose column at `index` is missing where the mask `rows` is true."""
