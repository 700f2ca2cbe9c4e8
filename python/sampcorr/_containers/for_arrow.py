"""Adapters for PyArrow, and for other libraries that implement the Arrow PyCapsule interface."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sampcorr import _native
from sampcorr._containers import base


def _replace_view_types(data_type: Any) -> Any:
    """Returns `data_type` with each string or binary view in it replaced by the large type."""

    def convert_field(field: Any) -> Any:
        return field.with_type(_replace_view_types(field.type))

    if pa.types.is_string_view(data_type):
        return pa.large_string()
    if pa.types.is_binary_view(data_type):
        return pa.large_binary()
    if pa.types.is_struct(data_type):
        return pa.struct(map(convert_field, data_type))
    if pa.types.is_map(data_type):
        fields = map(convert_field, (data_type.key_field, data_type.item_field))
        return pa.map_(*fields, data_type.keys_sorted)
    if pa.types.is_large_list(data_type):
        return pa.large_list(convert_field(data_type.value_field))
    if pa.types.is_list(data_type) or pa.types.is_fixed_size_list(data_type):
        return pa.list_(convert_field(data_type.value_field), getattr(data_type, "list_size", -1))
    return data_type


def take_cells(column: Any, rows: Any) -> Any:
    """Returns the cells of the array `column` at `rows`, a NumPy mask or an array of indices."""
    # PyArrow has no selection kernel for views.
    selectable_type = _replace_view_types(column.type)
    if selectable_type != column.type:
        return take_cells(column.cast(selectable_type), rows).cast(column.type)
    is_mask = isinstance(rows, np.ndarray) and rows.dtype == np.bool_
    return column.filter(rows) if is_mask else column.take(rows)


def holds_values(data_type: Any) -> bool:
    return bool(
        pa.types.is_integer(data_type)
        or pa.types.is_floating(data_type)
        or pa.types.is_decimal(data_type)
        or pa.types.is_date(data_type)
        or pa.types.is_timestamp(data_type)
    )


class Column(base.Column):
    """An `Array` or a `ChunkedArray`."""

    def _export_cells(self) -> _native.Column:
        chunks = pa.chunked_array([self.data]) if isinstance(self.data, pa.Array) else self.data
        return _native.Column.from_stream(chunks.__arrow_c_stream__())

    def with_cells(self, cells: _native.Column) -> Any:
        new_column = pa.table(cells).column(0)
        return self._to_input_type(
            new_column if new_column.type == self.data.type else new_column.cast(self.data.type)
        )

    def with_weights(self, weights: NDArray[np.float64]) -> Any:
        return self._to_input_type(pa.chunked_array([weights]))

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Any:
        return take_cells(self.data, rows)

    def _to_input_type(self, chunks: Any) -> Any:
        return chunks.chunk(0) if isinstance(self.data, pa.Array) else chunks


class Frame(base.Frame):
    """A `Table` or a `RecordBatch`."""

    def get_header(self) -> list[tuple[str, bool]]:
        return [(field.name, holds_values(field.type)) for field in self.data.schema]

    def get_column(self, index: int) -> Column:
        return Column(self.data.column(index))

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Self:
        arrays = [take_cells(array, rows) for array in self.data.columns]
        return self._build_frame(list(self.data.schema), arrays)

    def replace_columns(self, columns: dict[int, Any]) -> Self:
        fields, arrays = list(self.data.schema), self.data.columns
        for index, column in columns.items():
            is_nullable = fields[index].nullable or column.null_count > 0
            fields[index], arrays[index] = fields[index].with_nullable(is_nullable), column
        return self._build_frame(fields, arrays)

    def append_columns(self, columns: list[tuple[str, Any]]) -> Self:
        fields = [*self.data.schema, *(pa.field(name, column.type) for name, column in columns)]
        return self._build_frame(fields, [*self.data.columns, *(column for _, column in columns)])

    def blank_cells(self, index: int, rows: NDArray[np.bool_]) -> Self:
        indices = pa.array(np.arange(len(rows)), mask=rows)
        return self.replace_column(index, take_cells(self.data.column(index), indices))

    def _build_frame(self, fields: list[Any], arrays: list[Any]) -> Self:
        schema = pa.schema(fields, self.data.schema.metadata)
        return type(self)(type(self.data).from_arrays(arrays, schema=schema))


def wrap_container(data: Any) -> Column | Frame:
    """Returns the adapter for `data`. A struct array of another library becomes a table."""
    if not isinstance(data, pa.Array | pa.ChunkedArray | pa.Table | pa.RecordBatch):
        data = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
        data = pa.Table.from_struct_array(data) if pa.types.is_struct(data.type) else data
    return Frame(data) if isinstance(data, pa.Table | pa.RecordBatch) else Column(data)
