"""Adapters for pandas, whose columns may be backed by NumPy, masked or Arrow arrays."""

from functools import cached_property
from itertools import chain, count
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sampcorr import _native
from sampcorr._containers import base
from sampcorr._containers.for_numpy import Array, decode_labels, fits_float64

_NULLABLE_ARRAYS = (pd.arrays.IntegerArray, pd.arrays.FloatingArray)
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def _take_rows(data: Any, rows: base.RowSelection, reset_index: bool) -> Any:
    selected = data.iloc[rows]
    return selected.reset_index(drop=True) if reset_index else selected


def _to_nullable(dtype: np.dtype[Any]) -> str:
    """Returns the name of the nullable pandas dtype for the NumPy integer `dtype`."""
    return dtype.name.replace("uint", "UInt").replace("int", "Int")


def _has_large_integers(array: Any) -> bool:
    """Whether a categorical or sparse `array` stores integers that `float64` may round."""
    if isinstance(array, pd.Categorical):
        categories = array.categories
        return categories.dtype.kind in "iu" and not fits_float64(categories.to_numpy())
    return isinstance(array, pd.arrays.SparseArray) and not fits_float64(array.sp_values)


def _to_objects(array: Any) -> NDArray[np.object_]:
    """Returns the cells of a categorical or sparse `array` as exact Python objects."""
    if isinstance(array, pd.Categorical):
        codes: NDArray[np.intp] = array.codes
        return np.array([*array.categories.tolist(), None], object)[codes]
    objects = np.full(len(array), array.fill_value, object)
    objects[array.sp_index.indices] = array.sp_values
    return objects


def _to_tuple_labels(old_labels: Any, names: list[str]) -> list[tuple[Any, ...]]:
    """Returns a label that is not in the MultiIndex `old_labels` for each of `names`.

    The suffix of a name such as `('a', 'b')_repaired` moves to the label's last non-empty level.
    """
    labels_by_name, used_labels = {str(label): label for label in old_labels}, set(old_labels)
    new_labels = []
    for name in names:
        stem, parenthesis, suffix = name.rpartition(")")
        source = labels_by_name.get(stem + parenthesis)
        if source is None:
            source, suffix = (name, *[""] * (old_labels.nlevels - 1)), ""
        level = max((level for level, part in enumerate(source) if part != ""), default=0)
        candidates = (
            (*source[:level], f"{source[level]}{suffix}{number}", *source[level + 1 :])
            for number in chain([""], (f"_{number}" for number in count(2)))
        )
        new_labels.append(next(label for label in candidates if label not in used_labels))
        used_labels.add(new_labels[-1])
    return new_labels


class Column(base.Column):
    @property
    def name(self) -> str | None:
        return None if self.data.name is None else str(self.data.name)

    @cached_property
    def _backing_column(self) -> base.Column:
        """The adapter for the array that backs the series."""
        array, dtype = self.data.array, self.data.dtype
        if isinstance(dtype, np.dtype):
            return Array(self.data.to_numpy())
        if isinstance(dtype, pd.DatetimeTZDtype):
            return Array(array.tz_convert(None).to_numpy())
        if isinstance(array, _NULLABLE_ARRAYS):
            values = array.to_numpy(dtype.numpy_dtype, na_value=0)
            return Array(np.ma.MaskedArray(values, array.isna()))
        if isinstance(array, pd.arrays.ArrowExtensionArray):
            from sampcorr._containers import for_arrow

            return for_arrow.Column(array.__arrow_array__())
        return Array(_to_objects(array) if _has_large_integers(array) else np.asarray(array))

    def _export_cells(self) -> _native.Column:
        return self._backing_column.cells

    def export_labels(self) -> _native.Column:
        array = self.data.array
        is_typed_extension = isinstance(array, (*_NULLABLE_ARRAYS, pd.arrays.ArrowExtensionArray))
        if is_typed_extension or (
            isinstance(self.data.dtype, np.dtype) and self.data.dtype.kind != "O"
        ):
            return self.cells
        # Integer codes avoid creating a string for each row.
        is_categorical = isinstance(array, pd.Categorical)
        codes, labels = (array.codes, array.categories) if is_categorical else pd.factorize(array)
        return decode_labels(codes, np.asarray(labels))

    def with_cells(self, cells: _native.Column) -> Any:
        new_values = self._backing_column.with_cells(cells)
        array, dtype = self.data.array, self.data.dtype
        if isinstance(dtype, np.dtype):
            if dtype.kind in "iu" and new_values.dtype.kind == "O":
                new_values = pd.array(new_values, _to_nullable(dtype))
            return self._build_series(new_values)
        if isinstance(dtype, pd.DatetimeTZDtype):
            return self._build_series(new_values).dt.tz_localize("UTC").dt.tz_convert(dtype.tz)
        if isinstance(array, _NULLABLE_ARRAYS):
            return self._build_series(type(array)(new_values.data, np.ma.getmaskarray(new_values)))
        if isinstance(array, pd.arrays.ArrowExtensionArray):
            return self._build_series(dtype.__from_arrow__(new_values))
        if isinstance(dtype, pd.CategoricalDtype):
            new_categories = (
                pd.Index(new_values).dropna().infer_objects().difference(dtype.categories)
            )
            if len(new_categories):
                dtype = pd.CategoricalDtype(dtype.categories.union(new_categories), dtype.ordered)
        if isinstance(dtype, pd.SparseDtype):
            dtype = pd.SparseDtype(new_values.dtype, dtype.fill_value)
        return self._build_series(new_values).astype(dtype)

    def with_weights(self, weights: NDArray[np.float64]) -> Any:
        return self._build_series(weights)

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Any:
        return _take_rows(self.data, rows, reset_index)

    def _build_series(self, values: Any) -> Any:
        index, name = self.data.index, self.data.name
        return pd.Series(values, index, values.dtype, name, copy=False)


class Index(Column):
    def __init__(self, data: Any) -> None:
        super().__init__(pd.Series(data))

    def with_cells(self, cells: _native.Column) -> Any:
        return pd.Index(super().with_cells(cells))

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Any:
        return pd.Index(super().take_rows(rows))


class Frame(base.Frame):
    def get_header(self) -> list[tuple[str, bool]]:
        def holds_values(dtype: Any) -> bool:
            return dtype.kind in "iufM" or str(dtype).startswith("decimal")

        return [(str(name), holds_values(dtype)) for name, dtype in self.data.dtypes.items()]

    def get_column(self, index: int) -> Column:
        return Column(self.data.iloc[:, index])

    def take_rows(self, rows: base.RowSelection, reset_index: bool = False) -> Self:
        return type(self)(_take_rows(self.data, rows, reset_index))

    def replace_columns(self, columns: dict[int, Any]) -> Self:
        copy = self.data.copy(deep=not _COPIES_ON_WRITE)
        for index, column in columns.items():
            copy.isetitem(index, column)
        return type(self)(copy)

    def append_columns(self, columns: list[tuple[str, Any]]) -> Self:
        old_labels, names = self.data.columns, [name for name, _ in columns]
        is_multi_index = isinstance(old_labels, pd.MultiIndex)
        new_labels = _to_tuple_labels(old_labels, names) if is_multi_index else names
        # Inserting by label would warn about a fragmented frame or an unsorted MultiIndex.
        frame = pd.concat([self.data, *(column for _, column in columns)], axis=1, sort=False)
        frame.columns = pd.Index([*old_labels, *new_labels], tupleize_cols=is_multi_index)
        frame.columns.names = old_labels.names
        frame.attrs = self.data.attrs
        return type(self)(frame)

    def blank_cells(self, index: int, rows: NDArray[np.bool_]) -> Self:
        column = self.data.iloc[:, index]
        if isinstance(column.dtype, np.dtype) and not fits_float64(column.to_numpy()):
            column = column.astype(_to_nullable(column.dtype))
        elif isinstance(column.dtype, pd.SparseDtype) and _has_large_integers(column.array):
            objects = np.where(rows, np.nan, _to_objects(column.array))
            sparse = pd.arrays.SparseArray(objects, fill_value=column.dtype.fill_value)
            return self.replace_column(index, pd.Series(sparse, column.index))
        return self.replace_column(index, column.mask(rows))
