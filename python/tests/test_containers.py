"""Every container type gives the same repair, and the result has the type of the input."""

import copy
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import generate_damaged_ages, generate_damaged_lengths

import sampcorr


def make_read_only(array):
    array.flags.writeable = False
    return array


def make_misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)


def build_series(values, dtype=None):
    return pd.Series(values, index=np.arange(len(values))[::-1] // 2, name="age", dtype=dtype)


def to_nullable_list(values):
    return [None if value != value else int(value) for value in values.tolist()]


COMPLETE_CONTAINERS = {
    **{
        dtype: lambda x, dtype=dtype: x.astype(dtype)
        for dtype in "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 g >i4 >f8 O".split()
    },
    "strided": lambda x: np.stack([x, x], axis=1)[:, 1],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": make_read_only,
    "misaligned": make_misaligned,
    "tuple": lambda x: tuple(x.tolist()),
    "pandas": build_series,
    "pandas index": lambda x: pd.Index(x, name="age"),
    "pandas sparse": lambda x: build_series(x, pd.SparseDtype(int, 120)),
}

NULLABLE_CONTAINERS = {
    "NaN": lambda x: x,
    "masked": lambda x: np.ma.masked_array(np.nan_to_num(x, nan=-1).astype("i2"), np.isnan(x)),
    "list": to_nullable_list,
    "list of floats": lambda x: x.tolist(),
    "list of decimals": lambda x: [
        None if value is None else Decimal(value) for value in to_nullable_list(x)
    ],
    "list of text": lambda x: [
        "NA" if value is None else str(value) for value in to_nullable_list(x)
    ],
    "pandas": build_series,
    "pandas nullable": lambda x: build_series(to_nullable_list(x), "UInt8"),
    "pandas nullable floats": lambda x: build_series(to_nullable_list(x), "Float32"),
    "pandas arrow": lambda x: build_series(to_nullable_list(x), "int16[pyarrow]"),
    "pandas objects": lambda x: build_series(
        [pd.NA if value is None else value for value in to_nullable_list(x)], object
    ),
    "pandas text": lambda x: build_series(to_nullable_list(x), "Int64").astype("str"),
    "pandas python text": lambda x: build_series(to_nullable_list(x), "Int64").astype(
        "string[python]"
    ),
    "polars": lambda x: pl.Series("age", to_nullable_list(x), pl.Int16),
    "polars chunks": lambda x: pl.Series(to_nullable_list(x[:7])).append(
        pl.Series(to_nullable_list(x[7:]))
    ),
    "polars decimals": lambda x: pl.Series(to_nullable_list(x)).cast(pl.Decimal(6, 2)),
    "polars text": lambda x: pl.Series(to_nullable_list(x)).cast(pl.String),
    "arrow": lambda x: pa.array([0, None, 0, *to_nullable_list(x)], pa.int32())[3:],
    "arrow chunks": lambda x: pa.chunked_array(
        [to_nullable_list(x[:7]), [], to_nullable_list(x[7:])], pa.uint8()
    ),
    "arrow dictionary": lambda x: pa.array(to_nullable_list(x)).dictionary_encode(),
}


def to_floats(column):
    if isinstance(column, pa.Array | pa.ChunkedArray):
        column = column.to_pylist()
    cells = column.tolist() if isinstance(column, np.ndarray) else list(column)
    return np.array([np.nan if pd.isna(cell) or cell == "NA" else float(cell) for cell in cells])


def get_dtype(column):
    return getattr(column, "dtype", None) or getattr(column, "type", None)


def assert_same_repair(build_container, values, action):
    column = build_container(values.copy())
    original = copy.deepcopy(column)
    expected = sampcorr.repair(values.astype(float), shape="unimodal", action=action, seed=3)
    result = sampcorr.repair(column, shape="unimodal", action=action, seed=3)

    np.testing.assert_array_equal(to_floats(result.values), expected.values)
    np.testing.assert_array_equal(to_floats(column), to_floats(original))
    assert result.report.missing == np.isnan(values).sum()
    assert not np.array_equal(expected.values, values, equal_nan=True)
    if action != "weight":
        assert type(result.values) is type(column)
    if action in ("append", "drop"):
        assert get_dtype(result.values) == get_dtype(column)
    if isinstance(column, pd.Series | pl.Series):
        assert result.values.name == column.name
    if isinstance(column, pd.Series) and action != "drop":
        assert result.values.index.equals(column.index)


ACTIONS = ["append", "blank", "drop", "weight"]


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("container_name", COMPLETE_CONTAINERS)
def test_repair_is_independent_of_dtype_and_layout(container_name, action, ages):
    assert_same_repair(COMPLETE_CONTAINERS[container_name], ages, action)


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("container_name", NULLABLE_CONTAINERS)
def test_repair_is_independent_of_missing_value_representation(container_name, action, ages):
    assert_same_repair(
        NULLABLE_CONTAINERS[container_name],
        np.where(np.arange(len(ages)) % 50, ages, np.nan),
        action,
    )


def test_categorical_dtype_is_preserved(ages):
    repaired = sampcorr.repair(build_series(ages, "category"), shape="unimodal").values
    assert repaired.dtype == "category"
    assert repaired.tolist() == sampcorr.repair(ages, shape="unimodal").values.tolist()


def test_unchanged_list_cells_keep_their_identity():
    cells = [*generate_damaged_ages().tolist(), 2**70 + 1, "unknown", None, 40.0]
    result = sampcorr.repair(cells, shape="unimodal", keep=2**70)
    assert all(new is old for new, old in zip(result.values[-4:-1], cells[-4:-1], strict=True))
    assert {type(cell) for cell in result.values[:-4]} == {int}
    assert result.report.unreadable_cells[0].text == "unknown"


def test_output_does_not_share_memory_with_input():
    undamaged = np.random.default_rng(0).poisson(5, 1000)
    for column in (undamaged, pd.Series(undamaged, copy=False), np.ma.masked_array(undamaged)):
        repaired = np.asarray(sampcorr.repair(column, shape="unimodal").values)
        assert np.array_equal(repaired, undamaged) and not np.shares_memory(repaired, undamaged)


@pytest.mark.parametrize(
    "values",
    [
        generate_damaged_ages(),
        generate_damaged_lengths(150_000),
        generate_damaged_lengths().round(2).astype(np.float32),
    ],
    ids=["integer", "continuous", "float32"],
)
def test_files_models_and_containers_agree(values, command):
    directory, arguments = command.directory, "-c x --shape unimodal --seed 7".split()
    frame = pl.DataFrame({"x": values})
    frame.write_csv(directory / "in.csv")
    pq.write_table(frame.to_arrow(), directory / "in.parquet", row_group_size=2500)
    command_report = command.run_json("repair", "in.csv", *arguments, "-o", "out.csv")
    command("repair", "in.parquet", *arguments, "-o", "out.parquet")
    command("fit", "in.csv", *arguments, "-o", "model.json")
    command("apply", "model.json", "in.csv", "-o", "applied.csv", "--seed", 7)

    result = sampcorr.repair(frame, shape="unimodal", seed=7)
    model = sampcorr.fit(frame, shape="unimodal", seed=7)
    assert result.report.to_dict() == command_report and result.report.rows_changed > 0
    assert model.to_json() == (directory / "model.json").read_text()
    schema = result.values.schema
    for repaired in (
        pl.read_csv(directory / "out.csv", schema=schema)["x_repaired"],
        pl.read_csv(directory / "applied.csv", schema=schema)["x_repaired"],
        pl.read_parquet(directory / "out.parquet")["x_repaired"],
        sampcorr.load(directory / "model.json").apply(values, seed=7).values,
        model.apply(pd.Series(values), seed=7).values,
        sampcorr.repair(values, shape="unimodal", seed=7, threads=3).values,
        sampcorr.repair(pa.array(values), shape="unimodal", seed=7).values,
    ):
        np.testing.assert_array_equal(np.asarray(repaired), result.values["x_repaired"].to_numpy())


def test_numpy_is_the_only_required_dependency():
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "polars", "scipy", "pyspark"]))
        import sampcorr
        values = [1, 2, 2, 3, 3, 3, 4, 4, 5, 999] * 50
        assert max(sampcorr.repair(values, shape="unimodal").values) == 5
        assert "pandas" not in sys.modules
        import pandas as pd
        frame = pd.DataFrame({"x": pd.array(values, "Int16"), "site": ["a"] * 250 + ["b"] * 250})
        assert sampcorr.repair(frame, shape="unimodal", by="site").values.x_repaired.max() == 5
    """
    subprocess.run([sys.executable, "-c", script], check=True)
