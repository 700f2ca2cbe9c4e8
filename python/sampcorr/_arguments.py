"""Validates arguments and converts them to the types of the native module."""

import operator
import os
from collections.abc import Mapping
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Shape: TypeAlias = str | Mapping[Any, float]
NativeShape: TypeAlias = str | list[tuple[float, float]]


def to_unsigned(name: str, value: SupportsIndex, minimum: int = 0, bits: int = 64) -> int:
    """Converts the argument `name` to an integer from `minimum` to `2**bits - 1`."""
    try:
        integer = operator.index(value)
    except TypeError:
        # Counts are often written as floats, such as 1e6.
        if not (isinstance(value, float) and value.is_integer()):
            raise TypeError(f"{name} must be an integer, got {value!r}") from None
        integer = int(value)
    if not minimum <= integer < 1 << bits:
        raise ValueError(f"{name} must be from {minimum} to 2**{bits} - 1, got {integer}")
    return integer


def resolve_seed(seed: SupportsIndex | None) -> int:
    """Validates `seed`, or takes one from the operating system if it is None."""
    return int.from_bytes(os.urandom(8)) if seed is None else to_unsigned("seed", seed)


def to_native_shape(shape: Shape) -> NativeShape:
    """Converts `shape` to a name or a list of (value, probability) pairs."""
    if isinstance(shape, str):
        return shape
    if not hasattr(shape, "items"):
        type_name = type(shape).__name__
        raise TypeError(
            f"a shape is a name or a mapping from value to probability, got {type_name}"
        )
    return [(float(value), float(weight)) for value, weight in shape.items()]


def to_contiguous(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Returns `array` as a contiguous, aligned array of `dtype`, copying it only if necessary."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def to_vector(name: str, values: ArrayLike, dtype_kinds: str, expected: str) -> NDArray[Any]:
    """Converts the argument `name` to a one-dimensional array of one of the `dtype_kinds`.

    `expected` describes those kinds in the error message.
    """
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked entries")
    array = np.asarray(values)
    if array.dtype.kind not in dtype_kinds and array.size:
        raise TypeError(f"{name} must be {expected}, got dtype {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, got {array.ndim}")
    return array


def to_float_array(name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Converts the argument `name` to a contiguous `float64` vector."""
    return to_contiguous(to_vector(name, values, "biufO", "numbers"), np.float64)


def to_item_array(values: ArrayLike, name: str = "samples") -> NDArray[np.uint64]:
    """Converts integers to a `uint64` vector. Negative ones wrap to values beyond every domain."""
    array = to_vector(name, values, "biu", "integers")
    return to_contiguous(array, np.uint64 if array.dtype.kind == "u" else np.int64).view(np.uint64)


def to_native_path(path: str | os.PathLike[str]) -> str:
    """Decodes `path`, and keeps the native module from treating `-` as a standard stream."""
    name = os.fsdecode(path)
    return os.path.join(os.curdir, name) if name == "-" else name
