"""Converts the caller's data to a native table, and native results to the caller's container."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sampcorr import _native
from sampcorr._arguments import to_unsigned
from sampcorr._changes import ChangeList
from sampcorr._containers import Column, ColumnList, Frame, wrap_column, wrap_container
from sampcorr._containers.for_numpy import to_numpy_with_mask
from sampcorr._errors import Refused
from sampcorr._imputations import stack_frames
from sampcorr._options import Action, WriteOptions
from sampcorr._report import Report

Data = TypeVar("Data")
# The names of the value columns, the group columns and the count column.
Selection = tuple[list[str], list[str], str | None]
# The names of columns, "none", or None for every usable column.
Predictors = str | Iterable[Hashable] | None

# Stands for the file name in messages.
TABLE_NAME = "the data"


@dataclass(frozen=True, eq=False, repr=False)
class Repaired(Generic[Data]):
    """The result of a repair.

    Attributes:
        values: A container of the input's type. For a single column it holds the repaired values,
            or the weights if `action="weight"`.
        report: The findings and the changes.
        by: If the input was a single column, the group of each row of `values`.
        counts: If the input was a single column, the repaired count of each row of `values`.
        imputations: If `imputations=` was given, that many repaired copies of the input.
    """

    __module__ = "sampcorr"

    values: Data
    report: Report
    by: Any = None
    counts: Any = None
    imputations: list[Data] = field(default_factory=list)
    _change_list: ChangeList | None = None

    @cached_property
    def changes(self) -> Any:
        """The changed cells, as a table with the columns `row`, `column`, `old`, `new` and `kind`.

        `row` is the position in the input, from 0, and `new` is missing if the cell was blanked or
        its row dropped. The table is a data frame of the input's library, or a NumPy record array.

        Raises:
            ValueError: The input was a frequency table.
        """
        if self._change_list is None:
            raise ValueError("a frequency table has no changed cells: its repair moves counts")
        return self._change_list.build_table()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __repr__(self) -> str:
        return repr(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


class Output(NamedTuple):
    """The parts of a table that a native repair has changed.

    Attributes:
        columns: The index of each new column's source, its name if it is appended, and its cells.
        retained_rows: If rows may be dropped and none is inserted, the mask of the others.
        inserted_rows: If rows are inserted, each output row's input row, and the mask of new rows.
    """

    columns: list[tuple[int, str | None, _native.Column]]
    retained_rows: _native.Column | None
    inserted_rows: tuple[_native.Column, _native.Column] | None


def merge_column_arguments(column: Any, columns: Any) -> Any:
    """Returns the label or the list of labels that the arguments `column` and `columns` give."""
    if columns is None:
        return column
    if column is not None:
        raise TypeError("pass either column= or columns=")
    return [columns] if isinstance(columns, str) else list(columns)


def raise_if_refused(native_report: _native.Report) -> Report:
    """Raises `Refused` if `native_report` records a refusal, and otherwise wraps it."""
    if reason := native_report.format_refusal():
        raise Refused(reason, Report(native_report))
    return Report(native_report)


def parse_selection(header: list[tuple[str, bool]], column: Any, by: Any, counts: Any) -> Selection:
    """Converts the data frame labels `column`, `by` and `counts` to column names."""

    def to_name(parameter: str, label: Any) -> str:
        if not isinstance(label, Hashable):
            raise TypeError(f"with a data frame, {parameter}= takes the name of one column")
        # The native module would read a number as a 1-based position, which is unusual in Python.
        if not isinstance(label, str) and all(str(label) != name for name, _ in header):
            raise ValueError(f"{TABLE_NAME} has no column labelled {label!r}; pass a name")
        return str(label)

    def to_names(parameter: str, labels: Any) -> list[str]:
        labels = [] if labels is None else labels if isinstance(labels, list) else [labels]
        return [to_name(parameter, label) for label in labels]

    if isinstance(column, list) and not column:
        raise ValueError("the list of columns is empty")
    counts_name = None if counts is None else to_name("counts", counts)
    return to_names("column", column), to_names("by", by), counts_name


def find_predictor_candidates(
    header: list[tuple[str, bool]], model: _native.Model | None
) -> set[int]:
    """Returns the indices of the columns that `model` may read as predictors, or else of all."""
    if model is None:
        return set(range(len(header)))
    names = {name.strip().lower() for name in model.list_predictors()}
    return {index for index, (name, _) in enumerate(header) if name.strip().lower() in names}


def _parse_predictors(predictors: Predictors) -> list[str] | None:
    if isinstance(predictors, str):
        return [] if predictors.lower() == "none" else [predictors]
    if not isinstance(predictors, Iterable | None):
        raise TypeError(f'predictors takes column names or "none", got {predictors!r}')
    return None if predictors is None else [str(label) for label in predictors]


def build_table(
    data: Any,
    column: Any,
    by: Any,
    counts: Any,
    *,
    weights: Any = None,
    predictors: Predictors = None,
    model: _native.Model | None = None,
    id_index: int | None = None,
) -> "Table | SingleColumnTable":
    """Builds the native table for a job. `data`, `column`, `by`, `counts`, `weights` and
    `predictors` are as in `repair`.

    Args:
        model: Supplies the column names that the caller omitted.
        id_index: The index of the column whose values key each row's random draws.
    """
    container, predictor_names = wrap_container(data), _parse_predictors(predictors)
    if isinstance(container, Column):
        if column is not None:
            raise TypeError(
                f"column={column!r} is for a data frame, but the data is a single column"
            )
        if predictor_names:
            raise TypeError("predictors= names columns, but the data is not a data frame")
        if by is None and model is not None and model.list_group_columns():
            raise TypeError("the model was fitted by groups, so it needs by=")
        if by is None and counts is None and weights is None:
            return SingleColumnTable(container, predictor_names)
        if weights is not None:
            predictor_names = []
    return Table(container, column, by, counts, weights, predictor_names, model, id_index)


class SingleColumnTable:
    """The fast path for one column without groups or counts. It has the interface of `Table`."""

    def __init__(self, column: Column, predictors: list[str] | None) -> None:
        self._column, name = column, column.name or "values"
        self.native = _native.Table.from_column(TABLE_NAME, name, column.cells, predictors)

    def resolve_write_options(self, action: Action, imputations: int | None) -> WriteOptions:
        action = "replace" if action == "append" else action
        return WriteOptions(action, True, _to_imputation_count(imputations))

    def build_result(self, options: WriteOptions, outcome: "_native._Outcome") -> Repaired[Any]:
        column = self._column
        report, output, change_list = _unpack_outcome(outcome, column.data)
        if output.retained_rows is not None:
            values = column.take_rows(_to_mask(output.retained_rows))
            column = wrap_column(values) if output.columns else column
        repairs = output.columns[-(options.imputation_count or 1) :]
        results = [_convert_cells(options.action, column, cells) for _, _, cells in repairs]
        values = results[0] if results else values
        imputations = results if options.imputation_count else []
        return Repaired(values, report, imputations=imputations, _change_list=change_list)


class Table:
    """The caller's data, and a native table of the columns that a job reads."""

    def __init__(
        self,
        data: Column | Frame,
        column: Any,
        by: Any,
        counts: Any,
        weights: Any,
        predictors: list[str] | None,
        model: _native.Model | None,
        id_index: int | None,
    ) -> None:
        if isinstance(data, Frame):
            self._frame, header = data, data.get_header()
            selection = parse_selection(header, column, by, counts)
            if weights is None and counts is None and model is not None:
                weights = next(
                    (name for name, _ in header if name == model.get_weights_name()), None
                )
        else:
            self._frame, selection = _combine_columns(data, by, counts, weights)
            header = self._frame.get_header()
            weights = None if weights is None else header[-1][0]
        weights_index = None if weights is None else _find_weights(header, weights)
        indices = _native.Table.choose(TABLE_NAME, header, selection, model)
        value_indices, self._by_indices, self._counts_index = indices
        self._columns = {
            index: self._frame.get_column(index)
            for index in (*value_indices, self._counts_index, weights_index, id_index)
            if index is not None
        }
        cells = {index: column.cells for index, column in self._columns.items()}
        cells |= {index: self._frame.get_column(index).export_labels() for index in indices[1]}
        if predictors != [] and self._counts_index is None:
            for index in find_predictor_candidates(header, model) - cells.keys():
                # A column of objects that have no text, such as lists, is not a predictor.
                with suppress(TypeError, ValueError):
                    source = self._frame.get_column(index)
                    cells[index] = source.cells if header[index][1] else source.export_labels()
        columns = [(name, cells.get(index)) for index, (name, _) in enumerate(header)]
        weights_name = None if weights_index is None else header[weights_index][0]
        self.native = _native.Table(
            TABLE_NAME, columns, selection, indices, id_index, predictors, weights_name
        )

    def resolve_write_options(self, action: Action, imputations: int | None) -> WriteOptions:
        """Uses `replace` in place of `append` if there is no data frame to append to."""
        action = "replace" if action == "append" and isinstance(self._frame, ColumnList) else action
        return WriteOptions(action, self._counts_index is None, _to_imputation_count(imputations))

    def build_result(self, options: WriteOptions, outcome: "_native._Outcome") -> Repaired[Any]:
        """Merges the `outcome` of a native `repair` or `apply` into a copy of the caller's data."""
        is_data_frame = not isinstance(self._frame, ColumnList)
        data = self._frame.data if is_data_frame else self._frame.data[0]
        report, output, change_list = _unpack_outcome(outcome, data)
        frame, replaced, appended = self._select_rows(output), {}, []
        # The appended columns of each source: one for each imputation.
        copies: dict[int, list[Any]] = {}
        for index, name, cells in output.columns:
            # Without a data frame, weights take the position of the values.
            index = index if is_data_frame or name is None else 0
            source = self._columns[index] if frame is self._frame else frame.get_column(index)
            column = _convert_cells(options.action, source, cells)
            if name is None:
                replaced[index] = column
            else:
                appended.append((name, column))
                copies.setdefault(index, []).append(column)
        imputations = [
            frame.replace_columns({index: it[number] for index, it in copies.items()}).data
            for number in range(options.imputation_count or 0)
        ]
        if not is_data_frame:
            first_copies = {index: it[0] for index, it in copies.items()}
            columns = frame.replace_columns(replaced | first_copies).data
            by = columns[self._by_indices[0]] if self._by_indices else None
            counts = None if self._counts_index is None else columns[self._counts_index]
            imputations = [it[0] for it in imputations]
            return Repaired(columns[0], report, by, counts, imputations, change_list)
        frame = frame.replace_columns(replaced) if replaced or not appended else frame
        if imputations and options.action == "replace":
            values = stack_frames([frame.data, *imputations])
        else:
            values = (frame.append_columns(appended) if appended else frame).data
        return Repaired(values, report, imputations=imputations, _change_list=change_list)

    def _select_rows(self, output: Output) -> Frame:
        """Returns the rows of `output`. A new row has only the group of the row that it copies."""
        if output.retained_rows is not None:
            return self._frame.take_rows(_to_mask(output.retained_rows))
        if output.inserted_rows is None:
            return self._frame
        input_rows = to_numpy_with_mask(output.inserted_rows[0], np.int64)[0]
        frame = self._frame.take_rows(input_rows, reset_index=True)
        filled_indices = {*self._by_indices, *(index for index, _, _ in output.columns)}
        for index in set(range(len(frame.get_header()))) - filled_indices:
            frame = frame.blank_cells(index, _to_mask(output.inserted_rows[1]))
        return frame


def _unpack_outcome(
    outcome: "_native._Outcome", data: Any
) -> tuple[Report, Output, ChangeList | None]:
    """Wraps the parts of the `outcome` of a native repair of `data`, or raises `Refused`."""
    native_report, output, changes = outcome
    report = raise_if_refused(native_report)
    assert output is not None, "only a refused repair has no output"
    return report, Output(*output), None if changes is None else ChangeList(changes, data)


def _to_imputation_count(imputations: int | None) -> int | None:
    return None if imputations is None else to_unsigned("imputations", imputations, bits=32)


def _to_mask(cells: _native.Column) -> NDArray[np.bool_]:
    return to_numpy_with_mask(cells, np.bool_)[0]


def _convert_cells(action: Action, source: Column, cells: _native.Column) -> Any:
    """Returns the `cells` that `action` has written for `source`, in a container like its own."""
    if action == "weight":
        return source.with_weights(to_numpy_with_mask(cells, np.float64)[0])
    return source.with_cells(cells)


def _find_weights(header: list[tuple[str, bool]], label: Any) -> int:
    if not isinstance(label, Hashable):
        raise TypeError("with a data frame, weights= takes the name of one column")
    selection = parse_selection(header, label, None, None)
    return _native.Table.choose(TABLE_NAME, header, selection, None)[0][0]


def _combine_columns(values: Column, by: Any, counts: Any, weights: Any) -> tuple[Frame, Selection]:
    """Combines the separately passed columns `values`, `by`, `counts` and `weights`, in order."""
    columns, names = [values], {"values": values.name or "values"}
    for role, data in (("groups", by), ("counts", counts), ("weights", weights)):
        if isinstance(data, str):
            raise TypeError(f"{data!r} is a column name, but the data is not a data frame")
        if data is not None:
            columns.append(wrap_column(data))
            name = columns[-1].name or role
            names[role] = f"{name} ({role})" if name in names.values() else name
    # Rows are matched by position, whereas pandas users expect them to be matched by label.
    indices = [column.data.index for column in columns if hasattr(column.data, "iloc")]
    if not all(indices[0].equals(index) for index in indices[1:] if index.size == indices[0].size):
        raise ValueError("the columns have different indices; align them first")
    selection = [names["values"]], [] if by is None else [names["groups"]], names.get("counts")
    return ColumnList(columns, list(names.values())), selection
