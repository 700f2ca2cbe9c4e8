"""Adapters for Polars."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sampcorr import _native
from sampcorr._containers import base


def _take_rows(data: Any, rows: base.RowSelection) -> Any:
    return data.filter(pl.Series(rows)) if rows.dtype == np.bool_ else data[rows]


def _export_series(series: Any) -> _native.Column:
    return _native.Column.from_stream(series.__arrow_c_stream__())


class Column(base.Column):
    @property
    def name(self) -> str | None:
        return self.data.name or None

    @property
    def _is_128_bit_integer(self) -> bool:
        """Whether the type is one of the integers that Arrow lacks."""
        return str(self.data.dtype) in ("Int128", "UInt128")

    def _export_cells(self) -> _native.Column:
        if self.data.dtype == pl.Object:
            raise TypeError(f"cast the column {self.data.name!r} from Object first")
        return _export_series(self.data.cast(pl.Float64) if self._is_128_bit_integer else self.data)

    def export_labels(self) -> _native.Column:
        return _export_series(self.data.cast(pl.String)) if self._is_128_bit_integer else self.cells

    def with_cells(self, cells: _native.Column) -> Any:
        new_values, dtype = pl.DataFrame(cells).to_series().alias(self.data.name), self.data.dtype
        if self._is_128_bit_integer:
            return self._patch_integers(new_values)
        if isinstance(dtype, pl.Enum):
            new_values = new_values.cast(pl.String)
            categories = pl.concat([dtype.categories, new_values.drop_nulls().unique().sort()])
            return new_values.cast(pl.Enum(categories.unique(maintain_order=True)))
        return new_values.cast(dtype) if isinstance(dtype, pl.Categorical) else new_values

    def _patch_integers(self, floats: Any) -> Any:
        """Assigns only the cells that `floats` changes, since `Float64` may round the others."""
        indices = floats.ne_missing(self.data.cast(pl.Float64)).arg_true()
        new_floats = floats.gather(indices)
        new_integers = new_floats.cast(self.data.dtype, strict=False)
        invalid = new_floats.filter(new_integers.cast(pl.Float64).ne_missing(new_floats))
        if len(invalid):
            raise ValueError(
                f"the column {self.data.name!r} of type {self.data.dtype} cannot hold {invalid[0]}"
            )
        return self.data.clone().scatter(indices, new_integers)

    def with_weights(self, weights: NDArray[np.float64]) -> Any:
        return pl.Series(self.data.name, weights)

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Any:
        return _take_rows(self.data, rows)


class Frame(base.Frame):
    """A `DataFrame`, or a `LazyFrame`, whose query runs once."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._is_lazy = isinstance(data, pl.LazyFrame)
        self._table = data.collect() if self._is_lazy else data

    def get_header(self) -> list[tuple[str, bool]]:
        return [
            (name, dtype.is_numeric() or dtype in (pl.Date, pl.Datetime))
            for name, dtype in self._table.schema.items()
        ]

    def get_column(self, index: int) -> Column:
        return Column(self._table.to_series(index))

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Self:
        return self._build_frame(_take_rows(self._table, rows))

    def replace_columns(self, columns: dict[int, Any]) -> Self:
        table = self._table.clone()
        for index, column in columns.items():
            table.replace_column(index, column)
        return self._build_frame(table)

    def append_columns(self, columns: list[tuple[str, Any]]) -> Self:
        return self._build_frame(self._table.hstack([cells.alias(name) for name, cells in columns]))

    def blank_cells(self, index: int, rows: NDArray[np.bool_]) -> Self:
        indices = pl.Series(np.arange(len(rows))).set(pl.Series(rows), None)
        return self.replace_column(index, self._table.to_series(index).gather(indices))

    def _build_frame(self, table: Any) -> Self:
        return type(self)(table.lazy() if self._is_lazy else table)
