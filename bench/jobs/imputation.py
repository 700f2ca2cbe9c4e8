"""Benchmarks of conditional imputation, detection included. `accuracy.py` measures its accuracy.

Polars does less work than sampcorr: it counts the values of the column, and then replaces the code
that it is told of with the mode. miceforest is told which cells to impute, and runs one iteration.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import sampcorr
from harness import measure_peak_megabytes, run_sampcorr, time_call, time_writing
from imputation.methods import impute_with_miceforest
from jobs.files import (
    CITIES,
    OUTPUT_PATH,
    ROW_COUNT,
    SENTINEL,
    TableGenerator,
    ensure_csv,
    measure_copy,
)
from jobs.tables import MAX_MEGABYTES, repair_with_polars
from results import Benchmark, Row

DAMAGED_FRACTION = 0.1
MEASUREMENT_COUNT = 400
MICEFOREST_TARGETS = {10**4: 4, 10**5: 4, 10**6: 20}


def insert_codes(values: pl.Series, rng: np.random.Generator) -> pl.Series:
    return values.set(pl.Series(rng.random(len(values)) < DAMAGED_FRACTION), SENTINEL)


def generate_regression(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    """Returns a damaged column, which is a nonlinear function of seven numbers and a label."""
    x, city = rng.normal(size=(7, row_count)), rng.integers(len(CITIES), size=row_count)
    signal = x[0] + 0.5 * x[1] * x[2] + np.sin(2 * x[3]) + 0.3 * x[4:].sum(axis=0) + 0.2 * city
    target = pl.Series((170 + 5 * (signal + rng.normal(size=row_count))).round(1))
    return pl.DataFrame(
        {
            "target": insert_codes(target, rng),
            **{f"x{index}": (50 + 10 * values).round(2) for index, values in enumerate(x)},
            "city": pl.Series(CITIES).gather(city),
        }
    )


def generate_measurements(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    """Returns many damaged columns, each of which loads on one of ten factors."""
    factors = rng.normal(size=(10, row_count))
    columns = (factors[it % 10] + rng.normal(size=row_count) for it in range(MEASUREMENT_COUNT))
    return pl.DataFrame(
        {
            f"m{index}": insert_codes(pl.Series((100 + 10 * values).round(1)), rng)
            for index, values in enumerate(columns)
        }
    )


def benchmark_frame(row_count: int) -> Iterator[Row]:
    frame = generate_regression(np.random.default_rng(0), row_count).to_pandas()
    frame = frame.astype({"city": "category"})
    is_coded = frame["target"] == SENTINEL
    repair_frame = partial(sampcorr.repair, frame, "target")
    imputed = repair_frame().values["target_repaired"][is_coded]
    assert imputed.corr(frame["x0"]) > 0.4, "the imputed values ignore their predictors"
    incomplete = frame.assign(target=frame["target"].mask(is_coded))
    yield Row(
        f"Python: impute from 8 predictors, {row_count:,} rows",
        time_call(repair_frame),
        "miceforest",
        time_call(partial(impute_with_miceforest, incomplete, 1), 2),
        min_ratio=MICEFOREST_TARGETS.get(row_count),
    )


def benchmark_file(name: str, generator: TableGenerator, row_count: int) -> Iterator[Row]:
    path = ensure_csv(generator, row_count)
    names = pl.scan_csv(path).collect_schema().names()
    coded_names = ["target"] if "target" in names else names
    args = ["repair", path, "-o", OUTPUT_PATH]
    yield Row(
        f"command: impute, CSV, {name}",
        time_writing(partial(run_sampcorr, *args), OUTPUT_PATH),
        "Polars",
        time_writing(partial(repair_with_polars, path, coded_names, "streaming"), OUTPUT_PATH),
        measure_copy(path),
        # Fitting hundreds of regressions is a different problem from writing constants.
        is_comparable=len(coded_names) == 1,
        peak_megabytes=measure_peak_megabytes(*args),
        max_megabytes=MAX_MEGABYTES,
    )


def list_benchmarks() -> Iterator[Benchmark]:
    for row_count in MICEFOREST_TARGETS:
        yield partial(benchmark_frame, row_count)
    yield partial(benchmark_file, "10^7 rows, 8 predictors", generate_regression, ROW_COUNT)
    name = f"20,000 rows, {MEASUREMENT_COUNT} damaged columns"
    yield partial(benchmark_file, name, generate_measurements, 20_000)
