"""Benchmarks of the repair of a whole table, against Polars.

Polars does less work than sampcorr: it counts the values of every numeric column, and then replaces
the codes that it is told of with each column's mode. Its startup is not timed.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness import measure_peak_megabytes, run_sampcorr, time_writing
from jobs.files import (
    CITIES,
    OUTPUT_PATH,
    ROW_COUNT,
    SENTINEL,
    TableGenerator,
    ensure_csv,
    generate_pulses,
    insert_sentinels,
    measure_copy,
    sample_strings,
)
from results import Benchmark, Category, Row

Engine = Literal["in-memory", "streaming"]

MAX_MEGABYTES = 256
QUESTION_COUNT = 1000


def generate_patients(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    """Returns nine columns, three of which have `SENTINEL`."""
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            "site": sample_strings([f"site{index}" for index in range(1000)], rng, row_count),
            "city": sample_strings(CITIES, rng, row_count),
            "pulse": generate_pulses(rng, row_count),
            "height": insert_sentinels(rng.normal(170, 7, row_count).round(1), rng),
            "weight": rng.lognormal(4.3, 0.15, row_count).round(2),
            "visits": insert_sentinels(rng.geometric(0.2, row_count) - 1, rng),
            "age": rng.binomial(90, 0.5, row_count),
            "rating": rng.integers(1, 6, row_count),
        }
    )


def generate_questionnaire(rng: np.random.Generator, row_count: int) -> pl.DataFrame:
    """Returns ratings, counts and measurements, with `SENTINEL` in a third of the columns."""
    generators: list[Callable[[], NDArray[Any]]] = [
        lambda: rng.integers(1, 6, row_count),
        lambda: rng.integers(1, 3, row_count),
        lambda: rng.poisson(4, row_count),
        lambda: rng.normal(100, 15, row_count).round(1),
    ]
    columns = (generators[index % len(generators)]() for index in range(QUESTION_COUNT))
    return pl.DataFrame(
        {
            f"q{index}": insert_sentinels(values, rng) if index % 3 == 0 else values
            for index, values in enumerate(columns)
        }
    )


def repair_with_polars(path: Path, coded_names: list[str], engine: Engine) -> None:
    frame = pl.scan_csv(path) if engine == "streaming" else pl.read_csv(path).lazy()
    names = [name for name, dtype in frame.collect_schema().items() if dtype.is_numeric()]
    queries = [frame.group_by(name).len() for name in names]
    counts = dict(zip(names, pl.collect_all(queries, engine=engine), strict=True))

    def replace_code(name: str) -> pl.Expr:
        valid_counts = counts[name].filter(pl.col(name) != SENTINEL)
        mode = valid_counts.top_k(1, by="len")[name][0]
        return pl.col(name).replace(SENTINEL, mode).alias(f"{name}_repaired")

    frame.with_columns(map(replace_code, coded_names)).sink_csv(OUTPUT_PATH)


def benchmark_table(
    generator: TableGenerator, row_count: int, coded_names: list[str], category: Category
) -> Iterator[Row]:
    path = ensure_csv(generator, row_count)
    args = ["repair", path, "-o", OUTPUT_PATH]
    results = json.loads(run_sampcorr(*args, "--json"))["results"]
    changed_names = [result["column"] for result in results if result["rows_changed"]]
    assert changed_names == coded_names, f"changed {changed_names}, expected {coded_names}"
    column_count = len(pl.scan_csv(path).collect_schema())
    # The streaming engine is far slower on a wide table.
    engines: list[Engine] = ["in-memory"] if column_count > 100 else ["in-memory", "streaming"]
    peer_jobs = (partial(repair_with_polars, path, coded_names, engine) for engine in engines)
    yield Row(
        f"command: whole table, CSV, {row_count:,} rows, codes in {len(coded_names)} of "
        f"{column_count:,} columns",
        time_writing(partial(run_sampcorr, *args), OUTPUT_PATH),
        "Polars",
        min(time_writing(job, OUTPUT_PATH) for job in peer_jobs),
        measure_copy(path),
        category=category,
        peak_megabytes=measure_peak_megabytes(*args),
        max_megabytes=MAX_MEGABYTES,
    )
    OUTPUT_PATH.unlink()


def list_benchmarks() -> Iterator[Benchmark]:
    coded_names = ["pulse", "height", "visits"]
    yield partial(benchmark_table, generate_patients, ROW_COUNT, coded_names, Category.CSV_REPAIR)
    coded_questions = [f"q{index}" for index in range(0, QUESTION_COUNT, 3)]
    yield partial(
        benchmark_table, generate_questionnaire, 10_000, coded_questions, Category.DEFAULT
    )
