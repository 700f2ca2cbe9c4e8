"""Compressed outputs are read in full by other libraries."""

import gzip
import io
import os
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zstandard

REPAIR = ("repair", "in.csv", "-c", "height", "--shape", "unimodal", "--seed", "1")


@pytest.fixture(params=[100, 150_000], ids=["one block", "several blocks"])
def expected(request, command, tmp_path):
    """Writes the input table, and returns the uncompressed output."""
    rng = np.random.default_rng(0)
    heights = rng.binomial(100, 0.5, request.param)
    pl.DataFrame({"height": heights, "x": rng.random(request.param)}).write_csv(tmp_path / "in.csv")
    return command(*REPAIR, "-o", "-").stdout


def assert_table_readers_agree(path, expected):
    row_count = expected.count(b"\n") - 1
    assert len(pd.read_csv(path)) == len(pl.read_csv(path)) == row_count
    assert pa.input_stream(path).read() == expected


def test_zstd_file_is_read_by_one_shot_decompression(command, tmp_path, expected):
    command(*REPAIR, "-o", "out.csv.zst")
    assert zstandard.decompress((tmp_path / "out.csv.zst").read_bytes()) == expected
    assert_table_readers_agree(tmp_path / "out.csv.zst", expected)


def test_gzip_file_is_read_by_single_member_decompression(command, tmp_path, expected):
    command(*REPAIR, "-o", "out.csv.gz")
    compressed = (tmp_path / "out.csv.gz").read_bytes()
    assert gzip.decompress(compressed) == zlib.decompress(compressed, wbits=31) == expected
    assert_table_readers_agree(tmp_path / "out.csv.gz", expected)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_zstd_pipe_is_one_frame(command, tmp_path, expected):
    os.mkfifo(tmp_path / "pipe.zst")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit((tmp_path / "pipe.zst").read_bytes)
        command(*REPAIR, "-o", "pipe.zst")
    frame = reading.result()
    assert zstandard.decompress(frame, max_output_size=1 << 24) == expected
    assert zstandard.ZstdDecompressor().stream_reader(io.BytesIO(frame)).read() == expected
