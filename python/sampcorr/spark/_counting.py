"""Runs a counting pass over a DataFrame.

Passing a row to Python costs more than aggregating it in the JVM, unless most rows are distinct. So
Spark filters and aggregates where it can, and the native module counts what remains.
"""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from sampcorr import _native
from sampcorr._containers import wrap_column
from sampcorr._table import TABLE_NAME
from sampcorr.spark._frames import buffer_batches, can_be_predictor, require_numeric_columns

# The number of leading rows from which the number of distinct rows is estimated.
_PROBE_ROW_COUNT = 1 << 10
# Spark aggregates up to this estimate, at which the rows still fit its fast hash table.
_MAX_ESTIMATED_ROW_COUNT = 1 << 15
# The maximum number of aggregated rows that the driver collects.
_MAX_COLLECTED_ROW_COUNT = 1 << 18
# The maximum number of intervals that a filter tests for each row.
_MAX_INTERVAL_COUNT = 32
# The maximum number of sketches that the driver collects.
_MAX_COLLECTED_SKETCHES = 32
_SKETCH_SCHEMA = "sketch binary"


def run_pass(
    df: DataFrame, id_column: Column, counting_pass: _native.CountingPass
) -> _native.PartialCounts:
    """Runs `counting_pass` on all rows of `df`, and samples them by `id_column`."""
    numeric_indices = counting_pass.list_numeric_columns()
    require_numeric_columns(df, numeric_indices)
    column_types, sampled = [it.dataType for it in df.schema], counting_pass.list_sampled_columns()
    indices = {*numeric_indices, *counting_pass.list_group_columns()}
    indices.update(index for index in sampled if can_be_predictor(column_types[index]))
    # Positional names avoid duplicates, and the dots and backticks on which `mapInArrow` fails.
    rows = df.select("*", id_column).toDF(*map(str, range(len(column_types))), "id")
    columns = {index: _read_column(index, column_types[index]) for index in sorted(indices)}

    intervals = counting_pass.list_intervals()
    conditions = None if intervals is None else _build_conditions(intervals, column_types)
    if intervals is not None:
        columns = {index: it for index, it in columns.items() if intervals.get(index) != []}
    if conditions:
        rows = rows.filter(reduce(operator.or_, conditions.values()))
        # Without the cells that the pass ignores, more rows are equal.
        columns |= {index: sql.when(it, columns[index]) for index, it in conditions.items()}
    named_columns = [column.alias(str(index)) for index, column in columns.items()]
    rows = rows.select(*named_columns, *(["id"] if sampled else []))

    if counting_pass.accepts_row_counts() and (conditions or _has_few_distinct_rows(rows)):
        aggregated = rows.groupBy(*rows.columns).count()
        table = aggregated.limit(_MAX_COLLECTED_ROW_COUNT + 1).toArrow()
        if len(table) <= _MAX_COLLECTED_ROW_COUNT:
            return _count_tables(counting_pass, [table] if len(table) else [])
    sketches = rows.mapInArrow(partial(_sketch_partition, counting_pass.encode()), _SKETCH_SCHEMA)
    sketches = sketches.repartition(sql.spark_partition_id() % _MAX_COLLECTED_SKETCHES)
    merged = sketches.mapInArrow(_merge_partition, _SKETCH_SCHEMA)
    return _merge_sketches(row.sketch for row in merged.collect())


def _read_column(index: int, data_type: types.DataType) -> Column:
    """Returns the column named `index`, without a collation that would merge different labels."""
    column = sql.col(str(index))
    return column.cast(types.StringType()) if isinstance(data_type, types.StringType) else column


def _build_conditions(
    intervals: dict[int, list[tuple[float, float]]], column_types: list[types.DataType]
) -> dict[int, Column] | None:
    """Returns, by column index, a condition that holds for at least the cells in its `intervals`.

    Returns None if there are too many intervals, or a column that has some holds dates.
    """

    def build_condition(index: int, low: float, high: float) -> Column:
        # The native module reads a float32 or a decimal as its decimal text, and Spark does not.
        margin = 2**-22 * max(abs(low), abs(high), 2**-126)
        margin *= isinstance(column_types[index], types.FloatType | types.DecimalType)
        return sql.col(str(index)).cast("double").between(low - margin, high + margin)

    intervals = {index: bounds for index, bounds in intervals.items() if bounds}
    has_dates = not all(isinstance(column_types[it], types.NumericType) for it in intervals)
    if has_dates or sum(map(len, intervals.values())) > _MAX_INTERVAL_COUNT:
        return None
    return {
        index: reduce(operator.or_, (build_condition(index, *it) for it in bounds))
        for index, bounds in intervals.items()
    }


def _has_few_distinct_rows(rows: DataFrame) -> bool:
    """Applies Chao's estimator of the number of distinct rows to the first `rows`."""
    hashes = rows.select(sql.xxhash64(*rows.columns)).take(_PROBE_ROW_COUNT)
    frequencies = Counter(Counter(hashes).values())
    unseen_count = frequencies[1] * (frequencies[1] - 1) / (2 * (frequencies[2] + 1))
    return frequencies.total() + unseen_count <= _MAX_ESTIMATED_ROW_COUNT


def _count_tables(
    counting_pass: _native.CountingPass, tables: Iterable[Any]
) -> _native.PartialCounts:
    """Counts Arrow `tables`. A column's name is its index in the DataFrame, `id` or `count`."""
    totals = _native.PartialCounts()
    for table in tables:
        cells = {name: wrap_column(table[name]).cells for name in table.column_names}
        ids, row_counts = cells.pop("id", None), cells.pop("count", None)
        columns = {int(name): column for name, column in cells.items()}
        totals.add_rows(counting_pass, columns, ids=ids, row_counts=row_counts)
    return totals


def _sketch_partition(encoded_pass: bytes, batches: Iterable[Any]) -> Iterator[Any]:
    """Yields the encoded counts of `batches` for the pass `encoded_pass`."""
    totals = _count_tables(_native.CountingPass(encoded_pass), buffer_batches(batches))
    yield pa.record_batch({"sketch": [totals.encode()]})


def _merge_partition(batches: Iterable[Any]) -> Iterator[Any]:
    totals = _merge_sketches(cell.as_py() for batch in batches for cell in batch.column(0))
    yield pa.record_batch({"sketch": [totals.encode()]})


def _merge_sketches(sketches: Iterable[bytes]) -> _native.PartialCounts:
    totals = _native.PartialCounts()
    for sketch in sketches:
        totals.merge(bytes(sketch), TABLE_NAME)
    return totals
