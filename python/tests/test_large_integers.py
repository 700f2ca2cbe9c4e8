"""No action changes an integer that `float64` cannot represent, in any container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import generate_damaged_ages

import sampcorr

LARGE = 2**53 + 1
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "list with None": lambda values: [None, *values],
    "int64": np.array,
    "uint64": lambda values: np.array(values, np.uint64),
    "big-endian": lambda values: np.array(values, ">i8"),
    "object": lambda values: np.array(values, object),
    "masked": np.ma.array,
    "Series": pd.Series,
    "unsigned Series": lambda values: pd.Series(values, dtype="uint64"),
    "Index": pd.Index,
    "nullable": lambda values: pd.Series([None, *values], dtype="Int64"),
    "Arrow-backed": lambda values: pd.Series([None, *values], dtype="int64[pyarrow]"),
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "categorical with NaN": lambda values: pd.Series(values[:1] + values, dtype="category").mask(
        np.arange(len(values) + 1) == 0
    ),
    "sparse": lambda values: pd.Series(values, dtype="Sparse[int64]"),
    "Polars": pl.Series,
    "PyArrow": pa.array,
}


def get_cells(container):
    cells = container.to_pylist() if isinstance(container, pa.Array) else list(container)
    cells = [None if cell is np.ma.masked or pd.isna(cell) else cell for cell in cells]
    return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]


@pytest.mark.parametrize("action", ["blank", "replace", "drop"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_unrepaired_integer_is_exact(container, action):
    data = CONTAINERS[container]([*generate_damaged_ages().tolist(), LARGE])
    result = sampcorr.repair(data, shape="unimodal", action=action, keep=float(LARGE))
    cells = get_cells(result.values)
    assert cells[-1] == LARGE
    assert 120 not in cells
    if action == "blank":
        assert cells == [None if cell == 120 else cell for cell in get_cells(data)]


@pytest.mark.parametrize("dtype", ["int64", "uint64", "category", "Sparse[int64]"])
def test_inserted_row_preserves_other_integer_columns(dtype):
    values, counts = np.unique(generate_damaged_ages(), return_counts=True)
    ids = [LARGE + 2 * index for index in range(len(values))]
    table = pd.DataFrame({"x": values, "n": counts, "id": pd.Series(ids, dtype=dtype)})
    result = sampcorr.repair(table, "x", counts="n", shape="unimodal", action="blank")
    assert get_cells(result.values["id"]) == [*ids, None]
