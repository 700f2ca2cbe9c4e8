"""The columns of a DataFrame, and its batches on an executor."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from sampcorr import _native
from sampcorr._table import TABLE_NAME, parse_selection

# The limits on the rows that an executor buffers for one native call.
_MAX_BUFFER_ROW_COUNT = 1 << 19
_MAX_BUFFER_BYTE_COUNT = 1 << 26


def build_empty_table(df: DataFrame) -> Any:
    """Returns an Arrow table with no rows, and with the names and the kinds of `df`'s columns."""
    arrays = [pa.array([], _to_value_type(field.dataType) or pa.null()) for field in df.schema]
    return pa.table(arrays, df.columns)


def _to_value_type(data_type: types.DataType) -> Any:
    """Returns the Arrow type that stands for `data_type`, if it holds numbers or dates."""
    match data_type:
        case types.NumericType():
            return pa.float64()
        case types.DateType():
            return pa.date32()
        case types.TimestampType() | types.TimestampNTZType():
            return pa.timestamp("us")
    return None


def require_numeric_columns(df: DataFrame, indices: Iterable[int]) -> None:
    """Raises `TypeError` unless the columns of `df` at `indices` hold numbers or dates."""
    for field in (df.schema[index] for index in indices):
        if _to_value_type(field.dataType) is None:
            type_name = field.dataType.simpleString()
            raise TypeError(f"column {field.name!r} has type {type_name}; cast it to a number")


def can_be_predictor(data_type: types.DataType) -> bool:
    """Returns whether the cells of `data_type` are numbers, dates or labels."""
    is_label = isinstance(
        data_type,
        types.StringType
        | types.BooleanType
        | types.BinaryType
        | types.TimeType
        | types.DayTimeIntervalType,
    )
    return is_label or _to_value_type(data_type) is not None


def quote_column(name: str) -> Column:
    """Returns the column `name`, with dots and backticks taken literally."""
    return sql.col("`" + name.replace("`", "``") + "`")


def generate_unused_name(names: Iterable[str]) -> str:
    """Returns an identifier that is longer than any of `names`."""
    return "sampcorr_id".ljust(max(map(len, names)) + 1, "_")


def resolve_id_column(df: DataFrame, id: str | None) -> Column:
    """Returns the column `id` of `df`, or else each row's partition and index."""
    if id is None:
        return sql.monotonically_increasing_id()
    header = [(name, False) for name in df.columns]
    selection = parse_selection(header, id, None, None)
    [index] = _native.Table.choose(TABLE_NAME, header, selection, None)[0]
    field = df.schema[index]
    if not isinstance(field.dataType, types.IntegralType | types.StringType | types.BinaryType):
        raise TypeError(f"ids must be integers, strings or bytes, got {field.simpleString()}")
    return quote_column(field.name)


def buffer_batches(batches: Iterable[Any]) -> Iterator[Any]:
    """Concatenates `batches` into tables that just exceed one of the buffer's limits."""
    buffer, row_count, byte_count = [], 0, 0
    for batch in batches:
        buffer.append(batch)
        row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
        if row_count >= _MAX_BUFFER_ROW_COUNT or byte_count >= _MAX_BUFFER_BYTE_COUNT:
            yield pa.Table.from_batches(buffer)
            buffer, row_count, byte_count = [], 0, 0
    if row_count:
        yield pa.Table.from_batches(buffer)
