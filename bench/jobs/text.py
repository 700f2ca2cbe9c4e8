"""Benchmarks of the commands on a narrow CSV file, on dates and on JSON Lines, against Polars."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from harness import DATA_DIRECTORY, run_sampcorr, time_call, time_writing
from jobs.files import (
    CITIES,
    OUTPUT_PATH,
    SENTINEL,
    Case,
    ensure_csv,
    generate_pulses,
    measure_copy,
    measure_counting,
    measure_read,
    sample_strings,
)
from results import Benchmark, Row

ROW_COUNT = 4_000_000


def generate_narrow_table(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    towns = [*CITIES, "Washington, DC", "Paris, Texas"]
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            "town": sample_strings(towns, rng, row_count),
            "x": generate_pulses(rng, row_count),
            "y": rng.normal(170, 7, row_count).round(1),
            "z": rng.lognormal(4.3, 0.15, row_count).round(2),
        }
    )


def generate_date_table(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    dates = np.datetime64("1940-01-01") + rng.integers(25_000, size=row_count)
    born = np.where(rng.random(row_count) < 0.05, np.datetime64("1900-01-01"), dates)
    return generate_narrow_table(rng, row_count).select("id", "town", "x", born=born)


def benchmark_narrow_table() -> Iterator[Row]:
    case = Case("narrow, 4·10^6 rows", ensure_csv(generate_narrow_table, ROW_COUNT), "x")
    yield case.measure_check()
    yield case.measure_repair("append")
    args = ["repair", *case.args, "--predictors", "none", "-o", OUTPUT_PATH]
    run_peer = partial(case.repair_with_polars, "append", OUTPUT_PATH)
    yield case.measure_rewrite(
        f"append, CSV, {case.name}, no predictors", args, run_peer, OUTPUT_PATH
    )


def benchmark_dates() -> Iterator[Row]:
    path = ensure_csv(generate_date_table, ROW_COUNT)
    yield measure_counting("4·10^6 dates", ["check", path, "-c", "born"], (("born",),))


def benchmark_json_lines() -> Iterator[Row]:
    path, output_path = DATA_DIRECTORY / "narrow.jsonl", DATA_DIRECTORY / "repaired.jsonl"
    generate_narrow_table(np.random.default_rng(0), ROW_COUNT // 4).write_ndjson(path)
    args = [path, "-c", "x", "--shape", "unimodal"]

    def count_with_polars() -> pl.DataFrame:
        return pl.scan_ndjson(path).group_by("x").len().collect(engine="streaming")

    def repair_with_polars() -> None:
        mode = count_with_polars().filter(pl.col("x") != SENTINEL).top_k(1, by="len")["x"][0]
        frame = pl.scan_ndjson(path).with_columns(x_repaired=pl.col("x").replace(SENTINEL, mode))
        frame.sink_ndjson(output_path, engine="streaming")

    yield Row(
        "command: check, JSON Lines, 10^6 rows",
        time_call(partial(run_sampcorr, "check", *args)),
        "Polars",
        time_call(count_with_polars),
        measure_read(path),
    )
    repair = partial(run_sampcorr, "repair", *args, "--predictors", "none", "-o", output_path)
    yield Row(
        "command: append, JSON Lines, 10^6 rows",
        time_writing(repair, output_path),
        "Polars",
        time_writing(repair_with_polars, output_path),
        measure_copy(path),
    )


def list_benchmarks() -> Iterator[Benchmark]:
    yield benchmark_narrow_table
    yield benchmark_dates
    yield benchmark_json_lines
