"""Builds the tables that describe a job, in the library of its data."""

from importlib import import_module
from typing import Any

from numpy.typing import NDArray


def find_library(data: Any) -> str:
    """Returns the name of the library that defines the type of `data`, or a base type."""
    modules = {base.__module__.partition(".")[0] for base in type(data).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow") if name in modules), "numpy")


def build_table(columns: dict[str, NDArray[Any]], library_name: str) -> Any:
    """Returns `columns` as a data frame, or for NumPy as a record array.

    A column of objects holds strings. NaN and None become the library's missing value.
    """
    library = import_module(library_name)
    text_names = [name for name, column in columns.items() if column.dtype == object]
    if library_name == "pandas":
        return library.DataFrame(columns)
    if library_name == "polars":
        texts = {name: columns[name].tolist() for name in text_names}
        types = dict.fromkeys(texts, library.String)
        return library.DataFrame(columns | texts, schema_overrides=types, nan_to_null=True)
    if library_name == "pyarrow":
        arrays = [
            library.array(
                column, library.string() if name in text_names else None, from_pandas=True
            )
            for name, column in columns.items()
        ]
        return library.table(arrays, list(columns))
    return library.rec.fromarrays(list(columns.values()), names=list(columns))
