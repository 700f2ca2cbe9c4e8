"""Adapters for NumPy arrays, lists and tuples."""

import contextlib
from datetime import date
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sampcorr import _native
from sampcorr._arguments import to_contiguous
from sampcorr._containers.base import Column, Frame, RowSelection

Mask = NDArray[np.bool_] | None

_ARROW_TYPE_NAMES: dict[np.dtype[Any], str] = {np.dtype(np.bool_): "Boolean"} | {
    np.dtype(f"{name.lower()}{bits}"): f"{name}{bits}"
    for name in ("Int", "UInt", "Float")
    for bits in (8, 16, 32, 64)
    if (name, bits) != ("Float", 8)
}
# The types of None, pandas' NA and NaT, and NumPy's `masked`, by name to avoid importing pandas.
_MISSING_TYPE_NAMES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}


def to_numpy_with_mask(cells: _native.Column, dtype: DTypeLike) -> tuple[NDArray[Any], Mask]:
    """Returns the fixed-width `cells` as `dtype`, and the mask of missing cells, if any."""
    values, missing = cells.to_numpy()
    return values.view(dtype), None if missing is None else missing.view(np.bool_)


def fits_float64(values: NDArray[Any]) -> bool:
    """Whether `values` has no integer beyond ±2^53, which a conversion to `float64` may round."""
    if values.dtype.kind not in "iu" or values.size == 0:
        return True
    return -(2**53) <= int(values.min()) and int(values.max()) <= 2**53


class Array(Column):
    """A NumPy array of any type and layout, with or without a mask."""

    def __init__(self, data: NDArray[Any]) -> None:
        if data.ndim != 1:
            raise ValueError(f"a column must have one dimension, and not {data.ndim}")
        super().__init__(data)
        self._is_masked = type(data) is not np.ndarray and np.ma.isMaskedArray(data)
        if type(data) is np.ndarray and data.dtype in _ARROW_TYPE_NAMES and data.flags.carray:
            self._values = data

    @cached_property
    def _values(self) -> NDArray[Any]:
        """The values in a dtype that Arrow supports, or otherwise as strings."""
        array = np.asarray(self.data)
        kind, width = array.dtype.kind, array.dtype.itemsize
        if kind in "biuf":
            return to_contiguous(array, f"{kind}{min(width, 8)}")
        if kind == "M":
            return array.astype("M8[us]")
        if kind in "OSUT":
            return _objects_to_array((array.astype(str) if kind == "S" else array).tolist())
        raise TypeError(f"a column of type {array.dtype} holds neither real numbers nor labels")

    def _export_cells(self) -> _native.Column:
        values = self._values
        missing = np.ma.getmaskarray(self.data) if self._is_masked else None
        kind = values.dtype.kind
        if kind == "O":
            texts = values if missing is None else np.where(missing, np.array(None), values)
            return _native.Column.from_texts(texts.tolist())
        if kind == "M":
            name, missing = "Timestamp(us)", np.isnat(values) | (missing is not None and missing)
        else:
            name = _ARROW_TYPE_NAMES[values.dtype]
        mask_bytes = None if missing is None else to_contiguous(missing, np.bool_).view(np.uint8)
        return _native.Column.from_numpy(values.view(np.uint8), name, mask_bytes)

    def export_labels(self) -> _native.Column:
        return (
            _export_object_labels(self.data.tolist())
            if self.data.dtype.kind in "OUT"
            else self.cells
        )

    def with_cells(self, cells: _native.Column) -> Any:
        old_values, dtype = self._values, self.data.dtype
        if dtype.kind == "M":
            return self._patch_dates(cells)
        if dtype.kind not in "iuf" or dtype.itemsize > 8:
            return self._patch_cells(cells)
        new_values, missing = to_numpy_with_mask(cells, old_values.dtype)
        # A blanked column shares its value buffer with the input, so it must be copied.
        if new_values.dtype != dtype or np.may_share_memory(new_values, old_values):
            new_values = new_values.astype(dtype)
        if self._is_masked:
            mask = np.ma.nomask if missing is None else missing
            return np.ma.MaskedArray(new_values, mask, fill_value=self.data.fill_value)
        if missing is None:
            return new_values
        if fits_float64(new_values[~missing] if dtype.kind in "iu" else new_values):
            return np.where(missing, np.nan, new_values)
        return np.where(missing, np.array(None), new_values.astype(object))

    def find_changes(self, cells: _native.Column) -> tuple[NDArray[np.intp], list[Any]]:
        """Returns the indices at which `cells` differ from this column, and the new values."""
        old_values = self._values
        if old_values.dtype.kind == "O":
            new_values = np.array(cells.to_texts(), object)
        else:
            new_values, missing = to_numpy_with_mask(cells, old_values.dtype)
            new_values = new_values if missing is None else np.where(missing, np.nan, new_values)
        has_value = (old_values == old_values) | (new_values == new_values)
        indices = np.flatnonzero((new_values != old_values) & has_value)
        return indices, [None if cell != cell else cell for cell in new_values[indices].tolist()]

    def _patch_dates(self, cells: _native.Column) -> Any:
        """Assigns only the changed cells, which preserves the nanoseconds of the others."""
        new_values, missing = to_numpy_with_mask(cells, self._values.dtype)
        if missing is not None:
            new_values = np.where(missing, np.datetime64("NaT", "us"), new_values)
        is_changed = new_values.view(np.int64) != self._values.view(np.int64)
        patched = self.data.copy()
        patched[is_changed] = new_values[is_changed]
        if self._is_masked and missing is not None:
            patched[missing] = np.ma.masked
        return patched

    def _patch_cells(self, cells: _native.Column) -> Any:
        """Assigns only the changed cells, which preserves others that `float64` cannot hold."""
        patched = self.data.astype(self.data.dtype if self.data.dtype.kind == "f" else object)
        indices, new_values = self.find_changes(cells)
        if patched.dtype.kind == "O":
            new_values = list(map(_cast_like, new_values, patched[indices]))
        patched[indices] = new_values
        if self._is_masked:
            patched[indices[[cell is None for cell in new_values]]] = np.ma.masked
        return patched

    def with_weights(self, weights: NDArray[np.float64]) -> Any:
        return weights

    def take_rows(self, rows: RowSelection, reset_index: bool = False) -> Any:
        return self.data[rows]


class Sequence(Column):
    """A list or a tuple, in which None is a missing value."""

    @cached_property
    def _array(self) -> Array:
        return Array(_objects_to_array(self.data))

    @cached_property
    def _numbers(self) -> _native.Column | None:
        """The cells, if `_native.read_list` supports all their types."""
        return _native.read_list(self.data if isinstance(self.data, list) else list(self.data))

    def _export_cells(self) -> _native.Column:
        return self._numbers or self._array.cells

    def export_labels(self) -> _native.Column:
        return _export_object_labels(self.data)

    def with_cells(self, cells: _native.Column) -> Any:
        patched = list(self.data)
        if self._numbers:
            _native.patch_list(patched, self._numbers, cells)
        else:
            for index, cell in zip(*self._array.find_changes(cells), strict=True):
                patched[index] = _cast_like(cell, patched[index])
        return self._to_input_type(patched)

    def with_weights(self, weights: NDArray[np.float64]) -> Any:
        return self._to_input_type(weights.tolist())

    def take_rows(self, rows: RowSelection, reset_index: bool = False) -> Any:
        return self._to_input_type(np.fromiter(self.data, object, len(self.data))[rows].tolist())

    def _to_input_type(self, items: list[Any]) -> Any:
        return tuple(items) if isinstance(self.data, tuple) else items


class Matrix(Frame):
    """A two-dimensional array of floats, whose columns have `names`."""

    def __init__(self, data: NDArray[Any], names: list[str]) -> None:
        super().__init__(data)
        self._names = names

    def get_header(self) -> list[tuple[str, bool]]:
        return [(name, True) for name in self._names]

    def get_column(self, index: int) -> Column:
        return Array(self.data[:, index])

    def take_rows(self, rows: RowSelection, reset_index: bool = False) -> Self:
        return type(self)(self.data[rows], self._names)

    def replace_columns(self, columns: dict[int, Any]) -> Self:
        data = self.data.copy(order="K")
        for index, column in columns.items():
            data[:, index] = column
        return type(self)(data, self._names)

    def append_columns(self, columns: list[tuple[str, Any]]) -> Self:
        data = np.column_stack([self.data, *(column for _, column in columns)])
        return type(self)(data, [*self._names, *(name for name, _ in columns)])

    def blank_cells(self, index: int, rows: NDArray[np.bool_]) -> Self:
        return self.replace_column(index, np.where(rows, np.nan, self.data[:, index]))


def _objects_to_array(objects: list[Any]) -> NDArray[Any]:
    """Returns a numeric array if all `objects` are numbers, else strings with None for missing."""
    cell_types = set(map(type, objects))
    present_types = {
        cell_type for cell_type in cell_types if cell_type.__name__ not in _MISSING_TYPE_NAMES
    }
    if any(issubclass(cell_type, list | tuple | np.ndarray | dict) for cell_type in present_types):
        raise ValueError("a column must have one dimension, but its cells hold several values")
    if cell_types and cell_types <= {bool, np.bool_}:
        return np.array(objects)
    if all(issubclass(cell_type, Real | Decimal) for cell_type in present_types):
        if cell_types - present_types - {type(None)}:
            objects = [cell if type(cell) in present_types else None for cell in objects]
        is_integer = all(issubclass(cell_type, Integral) for cell_type in cell_types)
        # A float32 is read as its shortest decimal, which widening to float64 would change.
        preferred_dtype = (
            np.int64 if is_integer else np.float32 if present_types == {np.float32} else np.float64
        )
        for dtype in (preferred_dtype, np.float64):
            with contextlib.suppress(OverflowError):
                return np.array(objects, dtype)
    texts = (
        str(cell) if type(cell) in present_types and cell == cell else None for cell in objects
    )
    return np.fromiter(texts, object, len(objects))


def decode_labels(codes: NDArray[Any], labels: NDArray[Any]) -> _native.Column:
    """Returns a native column of `labels[code]` for each of `codes`; -1 denotes a missing label."""
    return _native.Column.from_codes(to_contiguous(codes, np.int64), Array(labels).cells)


def _export_object_labels(objects: list[Any]) -> _native.Column:
    codes = dict.fromkeys(objects, -1)
    labels = [
        label
        for label in codes
        if type(label).__name__ not in _MISSING_TYPE_NAMES and label == label
    ]
    codes.update((label, code) for code, label in enumerate(labels))
    row_codes = np.fromiter(map(codes.__getitem__, objects), np.int64, len(objects))
    return decode_labels(row_codes, _objects_to_array(labels))


def _cast_like(new_cell: Any, old_cell: Any) -> Any:
    """Converts `new_cell` to the type of `old_cell`, if that type can represent it."""
    if new_cell is None or type(new_cell) is type(old_cell):
        return new_cell
    if isinstance(old_cell, date):
        return type(old_cell).fromisoformat(new_cell)
    if isinstance(old_cell, Decimal):
        return Decimal(str(new_cell))
    if isinstance(old_cell, Real):
        number = float(new_cell)
        return int(number) if isinstance(old_cell, Integral) and number.is_integer() else number
    return new_cell
