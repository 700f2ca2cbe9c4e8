"""Applies a model to a DataFrame, lazily."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from sampcorr import _native
from sampcorr._model import Model
from sampcorr._options import Action, WriteOptions
from sampcorr._table import Output, build_table, find_predictor_candidates
from sampcorr.spark._frames import (
    buffer_batches,
    can_be_predictor,
    generate_unused_name,
    quote_column,
    require_numeric_columns,
)


@dataclass(frozen=True)
class _ColumnNames:
    """The names of the value columns, the group columns and the count column."""

    values: list[str]
    by: list[str]
    counts: str | None


@dataclass(frozen=True)
class TableRepair:
    """The arguments of `apply` that executors need."""

    model: Model
    action: Action
    seed: int
    predictors: Literal["none"] | None

    def transform_frame(self, df: DataFrame, table: _native.Table, id_column: Column) -> DataFrame:
        """Returns the repair of `df`, whose columns are selected in the empty `table`."""
        selected, all_names = _native.CountingPass.for_histograms(table), df.columns
        require_numeric_columns(df, selected.list_numeric_columns())
        # The columns of the output depend on the model and the action, and not on the rows.
        output = self._apply_forced(table)
        value_indices, counts_index = selected.list_value_columns(), selected.get_count_column()
        if len(value_indices) > 1:
            # `blank` edits exactly the columns in which any action may change a cell.
            blanked = replace(self, action="blank")._apply_forced(table)
            value_indices = [index for index, _, _ in blanked.columns]
        if not value_indices or not (output.columns or output.retained_rows):
            return df
        names = _ColumnNames(
            [all_names[index] for index in value_indices],
            [all_names[index] for index in selected.list_group_columns()],
            None if counts_index is None else all_names[counts_index],
        )
        if names.counts is not None and self.action != "weight":
            return self._transform_frequency_table(df, names, output)
        # A lone column gets the marginal draw, but an executor's table also has the ids.
        is_lone = len({*all_names} - {*names.by, self.model._model.get_weights_name()}) == 1
        table_repair = replace(self, predictors="none") if is_lone else self
        return table_repair._transform_rows(df, names, output, id_column)

    def _transform_rows(
        self, df: DataFrame, names: _ColumnNames, output: Output, id_column: Column
    ) -> DataFrame:
        """Computes the columns of `output` in one UDF, which gets only the columns it reads."""
        result_types = [
            types.DoubleType() if self.action == "weight" else df.schema[index].dataType
            for index, _, _ in output.columns
        ]
        result_types += [] if output.retained_rows is None else [types.BooleanType()]
        fields = [types.StructField(f"c{index}", it) for index, it in enumerate(result_types)]
        id_name = generate_unused_name([*df.columns, *(it or "" for _, it, _ in output.columns)])
        used_names = [*names.values, *names.by, names.counts, *self._list_predictors(df), id_name]
        input_names = [name for name in dict.fromkeys(used_names) if name is not None]
        repair_batches = partial(self._repair_batches, names)

        def sampcorr_apply(arguments: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
            return repair_batches(pa.record_batch(list(it), input_names) for it in arguments)

        # A struct is slow in the JVM, so it is used only for several results.
        is_struct = len(fields) > 1
        result_type = types.StructType(fields) if is_struct else result_types[0]
        function = sql.arrow_udf(sampcorr_apply, result_type)  # type: ignore[attr-defined]
        # In a UDF's arguments, row indices would restart in each partition that `coalesce` merges.
        repaired = df.withColumn(id_name, id_column)
        repaired = repaired.withColumn(id_name, function(*map(quote_column, input_names)))
        result = sql.col(id_name)
        results = [result[field.name] for field in fields] if is_struct else [result]
        if output.retained_rows is not None:
            repaired = repaired.filter(results.pop())
        new_columns = {}
        for (index, name, _), result in zip(output.columns, results, strict=True):
            source = df.schema[index]
            alias = result.alias(source.name, metadata=source.metadata)
            new_columns[name or source.name] = result if name else alias
        return repaired.withColumns(new_columns).drop(id_name)

    def _list_predictors(self, df: DataFrame) -> list[str]:
        """Returns the names of the columns of `df` that inform the draws."""
        if self.predictors is not None or self.action not in ("append", "replace"):
            return []
        header = [(field.name, False) for field in df.schema]
        indices = sorted(find_predictor_candidates(header, self.model._model))
        fields = (df.schema[index] for index in indices)
        return [field.name for field in fields if can_be_predictor(field.dataType)]

    def _repair_batches(self, names: _ColumnNames, batches: Iterable[Any]) -> Iterator[Any]:
        """Yields each row's new cells and any retention flag. The last input column is the id."""
        for rows in buffer_batches(batches):
            table = build_table(
                rows,
                names.values,
                names.by,
                names.counts,
                predictors=self.predictors,
                model=self.model._model,
                id_index=rows.num_columns - 1,
            )
            output = self._apply_forced(table.native)
            arrays = [pa.table(cells).column(0) for _, _, cells in output.columns]
            if output.retained_rows is not None:
                # A UDF returns every row, so a dropped row gets null cells.
                is_retained = pa.table(output.retained_rows).column(0)
                mask = is_retained.to_numpy()
                indices = pa.array(mask.cumsum() - 1, mask=~mask)
                arrays = [*(array.take(indices) for array in arrays), is_retained]
            results = pa.table(arrays, [f"c{index}" for index in range(len(arrays))])
            yield from (results.to_struct_array() if len(arrays) > 1 else arrays[0]).chunks

    def _apply_forced(self, table: _native.Table) -> Output:
        """Applies the model to `table` on one thread, whether or not the rows contradict it."""
        options = (self.seed, 0.01, True)
        _, output, _ = table.apply(self.model._model, options, WriteOptions(self.action), 1)
        assert output is not None, "a forced repair is never refused"
        return Output(*output)

    def _transform_frequency_table(
        self, df: DataFrame, names: _ColumnNames, output: Output
    ) -> DataFrame:
        """Repairs `df`, which is short, as one partition, since counts move between its rows."""
        fields = [types.StructField(it.name, it.dataType, True, it.metadata) for it in df.schema]
        fields += [
            types.StructField(name, df.schema[index].dataType)
            for index, name, _ in output.columns
            if name is not None
        ]
        # `mapInArrow` fails on names with dots or backticks.
        renamed = df.coalesce(1).toDF(*map(str, range(len(df.columns))))
        repair_table = partial(self._repair_frequency_table, names, df.columns)
        return renamed.mapInArrow(repair_table, types.StructType(fields))

    def _repair_frequency_table(
        self, names: _ColumnNames, all_names: list[str], batches: Iterable[Any]
    ) -> Iterator[Any]:
        if batches := list(batches):
            result = self.model.apply(
                pa.Table.from_batches(batches).rename_columns(all_names),
                names.values,
                by=names.by,
                counts=names.counts,
                action=self.action,
                seed=self.seed,
                force=True,
                threads=1,
            )
            yield from result.values.to_batches()
