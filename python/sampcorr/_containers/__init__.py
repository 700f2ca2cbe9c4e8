"""A common interface to the supported containers. Each library is imported on first use."""

import sys
from collections.abc import Sized
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sampcorr._containers import for_numpy
from sampcorr._containers.base import Column, Frame, RowSelection

__all__ = ["Column", "ColumnList", "Frame", "wrap_column", "wrap_container"]


def wrap_container(data: Any) -> Column | Frame:
    """Returns the adapter for the type of `data`, or raises `TypeError` if there is none."""
    if isinstance(data, Frame):
        return data
    if isinstance(data, np.ndarray):
        return for_numpy.Array(data)
    if isinstance(data, list | tuple):
        return for_numpy.Sequence(data)
    if (pd := sys.modules.get("pandas")) and isinstance(data, pd.Series | pd.Index | pd.DataFrame):
        from sampcorr._containers import for_pandas

        if isinstance(data, pd.DataFrame):
            return for_pandas.Frame(data)
        return for_pandas.Index(data) if isinstance(data, pd.Index) else for_pandas.Column(data)
    if (pl := sys.modules.get("polars")) and isinstance(
        data, pl.Series | pl.DataFrame | pl.LazyFrame
    ):
        from sampcorr._containers import for_polars

        return for_polars.Column(data) if isinstance(data, pl.Series) else for_polars.Frame(data)
    if type(data).__module__.startswith("pyspark"):
        raise TypeError("use sampcorr.spark for a Spark DataFrame")
    if hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "__arrow_c_array__"):
        from sampcorr._containers import for_arrow

        return for_arrow.wrap_container(data)
    if isinstance(data, Sized) and (array := np.asarray(data)).ndim:
        return for_numpy.Array(array)
    raise TypeError(
        "the data must be a list, or a column or a data frame of NumPy, pandas, Polars or Arrow, "
        f"and not of type {type(data).__name__}"
    )


def wrap_column(data: Any) -> Column:
    """Returns the adapter for `data`, or raises `TypeError` if it is not a single column."""
    if isinstance(column := wrap_container(data), Frame):
        raise TypeError("if the data is a single column, by= and counts= must be columns too")
    return column


class ColumnList(Frame):
    """A table of separately passed columns. `data` is the list of their containers."""

    def __init__(self, columns: list[Column], names: list[str]) -> None:
        super().__init__([column.data for column in columns])
        self._columns, self._names = columns, names

    def get_header(self) -> list[tuple[str, bool]]:
        return [(name, True) for name in self._names]

    def get_column(self, index: int) -> Column:
        return self._columns[index]

    def take_rows(self, rows: RowSelection, reset_index: bool = False) -> Self:
        return self._with_columns([column.take_rows(rows, reset_index) for column in self._columns])

    def replace_columns(self, columns: dict[int, Any]) -> Self:
        return self._with_columns([columns.get(index, old) for index, old in enumerate(self.data)])

    def append_columns(self, columns: list[tuple[str, Any]]) -> Self:
        return self._with_columns([*self.data, *(column for _, column in columns)])

    def blank_cells(self, index: int, rows: NDArray[np.bool_]) -> Self:
        raise AssertionError(
            "values, by and counts all have a cell in a new row, so none is blanked"
        )

    def _with_columns(self, data: list[Any]) -> Self:
        column_list = type(self)([wrap_column(column) for column in data], self._names)
        column_list.data = data
        return column_list
