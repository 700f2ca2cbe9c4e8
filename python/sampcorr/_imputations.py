"""The long form of multiply imputed data frames, as R's mice reads it."""

from importlib import import_module
from typing import Any

import numpy as np

from sampcorr._containers.tables import find_library


def stack_frames(frames: list[Any]) -> Any:
    """Concatenates `frames`, with each row's frame index as `.imp` and row number as `.id`."""
    name = find_library(frames[0])
    library = import_module(name)
    if name == "polars":
        row_ids = library.int_range(1, library.len() + 1, dtype=library.Int64).alias(".id")
        imputations = (library.lit(it, library.Int64).alias(".imp") for it in range(len(frames)))
        parts = [f.select(it, row_ids, "*") for f, it in zip(frames, imputations, strict=True)]
        return library.concat(parts, how="vertical_relaxed")
    indices, row_indices = np.indices((len(frames), len(frames[0]))).reshape(2, -1)
    if name == "pandas":
        stacked = library.concat(frames, ignore_index=True).copy()
        stacked.insert(0, ".id", row_indices + 1)
        stacked.insert(0, ".imp", indices)
        return stacked
    stacked = library.concat_tables(map(library.table, frames), promote_options="default")
    return stacked.add_column(0, ".id", [row_indices + 1]).add_column(0, ".imp", [indices])
