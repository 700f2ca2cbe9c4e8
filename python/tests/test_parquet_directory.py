"""Directories of Parquet files with Hive partition keys, as PyArrow and Polars write them."""

import datetime as dt
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import generate_damaged_ages

KEYS = ["year", "site", "zip", "day"]
OPTIONS = ["-c", "x", "--shape", "unimodal", "--sentinel", "120"]


@pytest.fixture
def table():
    rows = np.arange(3000)
    return pa.table(
        {
            "row": rows,
            "x": generate_damaged_ages(len(rows)),
            "seen": pa.array(rows, pa.timestamp("ns")),
            "year": 2020 + rows % 2,
            "site": [["a/b = c", "Zürich", None][row % 3] for row in rows],
            "zip": ["01"] * len(rows),
            "day": [dt.date(2024, 2, 29)] * len(rows),
        }
    )


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "pandas", "int96"])
def test_partition_keys_are_columns(command, tmp_path, table, writer):
    path = tmp_path / "data"
    if writer == "polars":
        pl.DataFrame(table).write_parquet(path, partition_by=KEYS)
    elif writer == "pandas":
        table.to_pandas().to_parquet(path, partition_cols=KEYS)
    else:
        pq.write_to_dataset(table, path, KEYS, use_deprecated_int96_timestamps=writer == "int96")
    (path / "_SUCCESS").touch()
    (path / ".part.crc").touch()
    command("repair", "data", *OPTIONS, "--by", "year", "-o", "out.parquet")
    output = pq.read_table(tmp_path / "out.parquet").sort_by("row")
    assert output.drop_columns("x_repaired").cast(table.schema).equals(table)
    assert output.schema.field("year").type == pa.int64()
    assert output["x_repaired"].to_numpy().max() < 100
    assert pd.read_parquet(tmp_path / "out.parquet").shape == output.shape
    assert pl.read_parquet(tmp_path / "out.parquet").shape == output.shape

    command("repair", "data", *OPTIONS, "--by", "year", "-o", "out.csv")
    frame = pd.read_csv(tmp_path / "out.csv").sort_values("row")
    assert list(frame["x_repaired"]) == output["x_repaired"].to_pylist()


def run_refused(tmp_path, output="out.parquet"):
    arguments = ["sampcorr", "repair", "data", *OPTIONS, "-o", output]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2 and not (tmp_path / "out.parquet").exists()
    return process.stderr


def test_inconsistent_directories_are_refused(tmp_path, table):
    path = tmp_path / "data"
    (path / "k=1").mkdir(parents=True)
    assert "no files" in run_refused(tmp_path)
    pq.write_table(table, path / "k=1" / "a.parquet")
    assert "would overwrite the input" in run_refused(tmp_path, "data/k=1/a.parquet")
    pq.write_table(table.drop_columns("seen"), path / "k=1" / "b.parquet")
    assert 'column "seen"' in run_refused(tmp_path)
    (path / "k=1" / "b.parquet").write_text("x\n1\n")
    assert "b.parquet is not a Parquet file" in run_refused(tmp_path)
    pq.write_table(table, path / "c.parquet")
    assert "different partition keys" in run_refused(tmp_path)
    (path / "_delta_log").mkdir()
    assert "Delta Lake" in run_refused(tmp_path)
