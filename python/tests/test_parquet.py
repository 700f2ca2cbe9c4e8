"""Parquet rewrites and conversions, checked with PyArrow, pandas and Polars as the readers."""

import csv
import datetime as dt
import json
import subprocess
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import generate_damaged_ages
from polars.testing import assert_frame_equal

ACTIONS = ["append", "replace", "blank", "drop", "weight"]
CODE = 120
SIZES = ["small", "unused", "medium", "large"]
ROW_COUNT = 2000


@pytest.fixture
def repair(command, tmp_path):
    """Repairs column `x` of the file `source`, and returns the path of the output."""

    def run(action, *options, source="in.parquet", output="out.parquet"):
        arguments = ["-c", "x", "--shape", "unimodal", "--action", action, *options]
        assert command("repair", source, *arguments, "-o", output).returncode == 0
        return tmp_path / output

    return run


def create_base_columns(has_counts):
    """Returns `x`, a row number and, for a frequency table that lacks the value 41, the counts."""
    if not has_counts:
        return {"x": generate_damaged_ages(ROW_COUNT), "row": np.arange(ROW_COUNT)}
    values, counts = np.unique(generate_damaged_ages(50_000), return_counts=True)
    is_present = values != 41
    return {"x": values[is_present], "row": np.arange(is_present.sum()), "n": counts[is_present]}


def get_count_options(has_counts):
    return ["--counts", "n", "--fix", "all"] if has_counts else []


def repeat_values(values, row_count, data_type=None):
    return pa.array(values, data_type).take(np.arange(row_count) % len(values))


def create_typed_columns(row_count):
    def repeat(values, data_type=None):
        return repeat_values(values, row_count, data_type)

    pair = pa.struct([("a", pa.int32()), ("b", pa.list_(pa.string()))])
    instant = dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)
    return {
        "uuid": repeat([uuid.UUID(int=2**127 + 5).bytes, None], pa.binary(16)).cast(pa.uuid()),
        "json": repeat(['{"a": 1}', "[]"]).cast(pa.json_()),
        "duration": repeat([dt.timedelta(days=1, seconds=1)], pa.duration("ms")),
        "zoned": repeat([instant], pa.timestamp("us", "Europe/Oslo")),
        "time": repeat([dt.time(1, 2, 3, 4)], pa.time64("us")),
        "decimal": repeat([Decimal("1234567890123456789012345678.90")], pa.decimal128(30, 2)),
        "half": repeat(np.array([1.7, -2], np.float16)),
        "binary": repeat([b"\xff\x00", b"", None]),
        "text": repeat(['a,"b"', "", None]),
        "list": repeat([["a, b", None], [], None, [""]]),
        "struct": repeat([{"a": None, "b": ["c"]}, None, {"a": 1, "b": []}], pair),
        "map": repeat([[(1, 2.5)], []], pa.map_(pa.int8(), pa.float32())),
        "fixed": repeat([[1, 2]], pa.list_(pa.uint64(), 2)),
        "zoned_list": repeat([[instant]], pa.list_(pa.timestamp("ms", "Asia/Tokyo"))),
    }


def read_csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_logical_types(path):
    columns = list(pq.ParquetFile(path).schema)
    return {column.path: (column.physical_type, str(column.logical_type)) for column in columns}


@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("action", ACTIONS)
def test_rewrite_preserves_other_columns(repair, tmp_path, action, has_counts):
    base = create_base_columns(has_counts)
    typed = create_typed_columns(len(base["x"]))
    table = pa.table(base | typed)
    fields = [field.with_nullable(table[field.name].null_count > 0) for field in table.schema]
    table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
    source = tmp_path / "in.parquet"
    pq.write_table(table, source, row_group_size=len(table) // 3, write_page_index=True)

    path = repair(action, *get_count_options(has_counts))
    output = pq.read_table(path)
    assert get_logical_types(source).items() <= get_logical_types(path).items()
    assert (output["row"].null_count > 0) == (has_counts and action not in ("drop", "weight"))
    is_dropped = (base["x"] == CODE) & (action == "drop")
    assert output["row"].drop_null().to_pylist() == base["row"][~is_dropped].tolist()
    expected = pq.read_table(source).take(output["row"])
    for name in typed:
        assert output[name].type == expected[name].type, name
        assert output[name].to_pylist() == expected[name].to_pylist(), name


@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("action", ACTIONS)
def test_rewrite_preserves_polars_types(repair, tmp_path, action, has_counts):
    row = pl.col("row")
    size = pl.when(row % 2 == 0).then(pl.lit("large")).otherwise(pl.lit("small"))
    frame = pl.DataFrame(create_base_columns(has_counts)).with_columns(
        big=row.cast(pl.Int128) - pl.lit(2**100, pl.Int128),
        unsigned=pl.concat_list((row + 7).cast(pl.UInt128)),
        enum=size.cast(pl.Enum(SIZES)),
        category=size.cast(pl.Categorical),
        zoned=row.cast(pl.Datetime("us", "Europe/Oslo")),
        duration=row.cast(pl.Duration("ms")),
    )
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=len(frame) // 3)
    output = pl.read_parquet(repair(action, *get_count_options(has_counts)))
    names = ["big", "unsigned", "enum", "category", "zoned", "duration"]
    assert_frame_equal(output.select(names), frame.select(pl.col(names).gather(output["row"])))

    rows = read_csv_rows(repair(action, *get_count_options(has_counts), output="out.csv"))
    assert [rows[0][name] for name in names[:3]] == [str(-(2**100)), '["7"]', "large"]


@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("action", ACTIONS)
def test_rewrite_preserves_pandas_types(repair, tmp_path, action, has_counts):
    frame = pd.DataFrame(create_base_columns(has_counts))
    # The row groups use different categories, and none in their declared order.
    codes = np.where(frame.row < len(frame) // 2, 3, 2 * (1 - frame.row % 2))
    frame["size"] = pd.Categorical.from_codes(codes, SIZES, ordered=True)
    frame["month"] = pd.period_range("2024-01", periods=len(frame), freq="M")
    frame["range"] = pd.interval_range(0.0, periods=len(frame))
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=len(frame) // 3, compression="gzip")
    output = pd.read_parquet(repair(action, *get_count_options(has_counts))).dropna(subset="row")
    names = ["size", "month", "range"]
    expected = frame.iloc[output.row.astype(int)][names].set_axis(output.index)
    pd.testing.assert_frame_equal(output[names], expected)
    assert list(output["size"].cat.categories) == SIZES


@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("action", ["append", "drop"])
def test_int96_beyond_nanosecond_range_is_preserved(repair, tmp_path, action, has_counts):
    base = create_base_columns(has_counts)
    times = [dt.datetime(9999, 12, 31, 23, 59, 59, 999999), dt.datetime(1, 1, 1)]
    columns = {
        "far": repeat_values(times, len(base["x"])),
        "fine": repeat_values([1], len(base["x"]), pa.timestamp("ns")),
        "nested": repeat_values([times], len(base["x"])),
    }
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table(base | columns), tmp_path / "in.parquet", **options)
    path = repair(action, *get_count_options(has_counts))
    assert get_logical_types(path)["far"][0] == "INT96"
    assert pq.read_table(path, coerce_int96_timestamp_unit="us")["far"].to_pylist()[:2] == times

    row = read_csv_rows(repair(action, *get_count_options(has_counts), output="out.csv"))[0]
    assert row["far"] == times[0].isoformat()
    assert row["fine"] == "1970-01-01T00:00:00.000000001"
    assert json.loads(row["nested"]) == [time.isoformat() for time in times]


def test_text_output_states_logical_values(repair, tmp_path):
    table = pa.table(create_base_columns(False) | create_typed_columns(ROW_COUNT))
    pq.write_table(table, tmp_path / "in.parquet")
    path = repair("replace", output="out.csv")
    rows = read_csv_rows(path)
    expected = {
        "uuid": str(uuid.UUID(int=2**127 + 5)),
        "json": '{"a": 1}',
        "duration": "PT86401S",
        "zoned": "2024-06-01T12:00:00Z",
        "time": "01:02:03.000004",
        "decimal": "1234567890123456789012345678.90",
        "half": "1.7",
        "binary": "ff00",
        "map": '[{"key": 1, "value": 2.5}]',
        "zoned_list": '["2024-06-01T12:00:00Z"]',
    }
    assert {name: rows[0][name] for name in expected} == expected
    for name in ["list", "struct", "fixed"]:
        assert [json.loads(row[name] or "null") for row in rows] == table[name].to_pylist()
    assert pl.read_csv(path)["text"].to_list() == table["text"].to_pylist()


def test_text_output_formats_periods_and_intervals_like_pandas(repair, tmp_path):
    frame = pd.DataFrame(create_base_columns(False))
    for frequency in ["Y", "Q", "M", "D", "h", "min", "s"]:
        frame[frequency] = pd.period_range("1969-12-31", periods=ROW_COUNT, freq=frequency)
    for closed in ["left", "right", "both", "neither"]:
        frame[closed] = pd.interval_range(0.5, periods=ROW_COUNT, closed=closed)
    frame.to_parquet(tmp_path / "in.parquet")
    rows = read_csv_rows(repair("replace", output="out.csv"))
    for name in frame.columns[2:]:
        assert [row[name] for row in rows] == [str(cell) for cell in frame[name]], name


@pytest.mark.parametrize("kind", ["period", "tensor", "duration", "timestamp"])
def test_value_without_text_form_is_an_error_naming_the_column(repair, tmp_path, kind):
    if kind == "period":
        column = pa.array(pd.period_range("2024-01", periods=ROW_COUNT, freq="Q-MAR").array)
    elif kind == "tensor":
        column = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((ROW_COUNT, 2, 2)))
    else:
        data_type = pa.duration("s") if kind == "duration" else pa.timestamp("ms")
        column = pa.array([2**62] * ROW_COUNT, data_type)
    table = pa.table(create_base_columns(False) | {"special": column})
    pq.write_table(table, tmp_path / "in.parquet")
    arguments = "sampcorr repair in.parquet -c x --shape unimodal -o out.csv".split()
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert 'column "special"' in result.stderr
    assert not (tmp_path / "out.csv").exists()
    assert pq.read_table(repair("drop"))["special"].type == column.type


def write_with_pyarrow(names, x, path, *, is_dictionary=False, **options):
    column = pa.array(names).dictionary_encode() if is_dictionary else pa.array(names)
    table = pa.table({"x": x, "name": column, "names": [[name] for name in names]})
    options |= {"compression": "none", "row_group_size": 500, "write_page_index": True}
    pq.write_table(table, path, **options)


def write_with_polars(names, x, path, dtype):
    frame = pl.DataFrame({"x": x, "name": pl.Series(names, dtype=dtype)})
    frame.write_parquet(path, compression="uncompressed", row_group_size=500)


WRITERS = {
    "strings": write_with_pyarrow,
    "plain": lambda *arguments: write_with_pyarrow(*arguments, use_dictionary=False),
    "categorical": lambda *arguments: write_with_pyarrow(*arguments, is_dictionary=True),
    "shared dictionary": lambda *arguments: write_with_pyarrow(
        *arguments, is_dictionary=True, store_schema=False
    ),
    "Polars Categorical": lambda *arguments: write_with_polars(*arguments, pl.Categorical),
    "Polars Enum": lambda names, *arguments: write_with_polars(names, *arguments, pl.Enum(names)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_dropped_rows_leave_no_bytes(repair, tmp_path, writer):
    # Only the last row group loses rows, and their names sort last.
    x = np.sort(generate_damaged_ages(ROW_COUNT))
    names = [f"{'zsecret' if age == CODE else 'person'}{row}" for row, age in enumerate(x)]
    WRITERS[writer](names, x, tmp_path / "in.parquet")
    path = repair("drop")
    assert b"zsecret" in (tmp_path / "in.parquet").read_bytes()
    assert b"zsecret" not in path.read_bytes()
    assert "zsecret" not in repr(pl.read_parquet_schema(path))
    expected = [name for name in names if name.startswith("person")]
    assert pq.read_table(path)["name"].to_pylist() == expected
    assert pl.read_parquet(path)["name"].to_list() == expected


def test_drop_removes_only_categories_of_dropped_rows(repair, tmp_path):
    frame = pd.DataFrame(create_base_columns(False))
    codes = np.where(frame.x == CODE, 2, 3 * (1 - frame.row % 2))
    frame["size"] = pd.Categorical.from_codes(codes, SIZES, ordered=True)
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=300)
    expected = ["small", "unused", "large"]
    assert pd.read_parquet(repair("drop"))["size"].dtype == pd.CategoricalDtype(expected, True)
    enum = pl.Series(frame["size"].tolist(), dtype=pl.Enum(SIZES))
    pl.DataFrame({"x": frame.x.to_numpy(), "size": enum}).write_parquet(tmp_path / "in.parquet")
    assert pl.read_parquet(repair("drop"))["size"].dtype == pl.Enum(expected)


def test_dictionary_of_several_pages_keeps_its_order(repair, tmp_path):
    rng, row_count = np.random.default_rng(0), 80_000
    categories = [f"category with a long name {index}" for index in rng.permutation(row_count)]
    labels = pd.Categorical.from_codes(rng.permutation(row_count), categories, ordered=True)
    frame = pd.DataFrame({"x": generate_damaged_ages(row_count), "label": labels})
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=50_000)
    expected = frame.label[frame.x != CODE].cat.remove_unused_categories().reset_index(drop=True)
    pd.testing.assert_series_equal(pd.read_parquet(repair("drop")).label, expected)


@pytest.mark.parametrize("data_type", [pa.int64(), pa.binary(8)], ids=str)
def test_dropped_rows_leave_no_fixed_width_categories(repair, tmp_path, data_type):
    x, secret = np.sort(generate_damaged_ages(ROW_COUNT)), 0x1122334455667788
    ids = pa.array(np.where(x == CODE, secret, 1)).view(data_type).dictionary_encode()
    source = tmp_path / "in.parquet"
    pq.write_table(pa.table({"x": x, "id": ids}), source, compression="none", row_group_size=500)
    assert secret.to_bytes(8, "little") in source.read_bytes()
    assert secret.to_bytes(8, "little") not in repair("drop").read_bytes()


@pytest.mark.parametrize("action", ["replace", "blank", "drop"])
@pytest.mark.parametrize("storage", ["integers", "strings", "categorical", "enum"])
def test_overwritten_value_leaves_no_bytes(repair, tmp_path, storage, action):
    code = 987654321
    x = pa.array(
        [code if age == CODE else age for age in generate_damaged_ages(ROW_COUNT).tolist()]
    )
    pattern = code.to_bytes(8, "little") if storage == "integers" else str(code).encode()
    x = x if storage == "integers" else x.cast(pa.string())
    source = tmp_path / "in.parquet"
    if storage == "enum":
        enum = pl.Series("x", x).cast(pl.Enum(x.unique().to_pylist()))
        enum.to_frame().write_parquet(source, compression="uncompressed")
    else:
        table = pa.table({"x": x.dictionary_encode() if storage == "categorical" else x})
        pq.write_table(table, source, compression="none", row_group_size=500, write_page_index=True)
    path = repair(action, "--sentinel", code)
    assert pattern in source.read_bytes()
    assert pattern not in path.read_bytes()
    output = pl.read_parquet(path)
    assert str(code) not in repr(output.schema)
    assert output["x"].cast(pl.String).cast(pl.Int64).max() < CODE


LOSSY_COLUMNS = [
    ["250.1", "250.10"],
    ["1", "1.0"],
    ["10E1", "11E2"],
    ["1E1", "2E2"],
    ["(1)", "(2)"],
    ["1-", "2"],
    ["+47", "+1"],
    ["1.", "2."],
    ["-007", "8"],
    ["12345678901234.5678", "1.5"],
    ["0.12345678901234567890123", "1.5"],
    ["9007199254740993", "1"],
    ["1e-400", "1.5"],
    ["NA", "-", "3"],
    ["none", "missing", "true"],
    ["2016-12-31 23:59:60", "2017-01-01 00:00:00"],
]
NUMERIC_COLUMNS = [
    ["19.90", "5.00", "-0.25"],
    ["1", "2.5", "1e-04", "1e+05"],
    ["1.0", "2.55", "1e-05", "1.5e+16", "0.30000000000000004", "-0.0"],
    ["0.10000000000000001", "1.5"],
    ["1.000000000000000056e-01", "2.500000000000000000e+00"],
    ["1.0E-5", "1.25E10", "3.0"],
    [".5", "-.25", "1"],
]


def test_text_becomes_numeric_only_without_loss(repair, tmp_path):
    columns = [np.resize(cells, 300).tolist() for cells in LOSSY_COLUMNS + NUMERIC_COLUMNS]
    frame = pd.DataFrame({f"c{index}": cells for index, cells in enumerate(columns)})
    frame["x"] = generate_damaged_ages(300)
    frame["random"] = np.random.default_rng(0).lognormal(0, 20, 300)
    frame.to_csv(tmp_path / "in.csv", index=False)
    output = pq.read_table(repair("replace", source="in.csv"))
    for index, cells in enumerate(columns):
        expected = cells if index < len(LOSSY_COLUMNS) else [float(cell) for cell in cells]
        assert output[f"c{index}"].to_pylist() == expected, cells[:3]
    assert output["random"].to_pylist() == frame["random"].tolist()
