"""Benchmarks on Stata and SPSS files against pyreadstat.

pyreadstat does less work than sampcorr: it only reads the file and writes it again. It runs in this
process, so its startup is not timed.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

from harness import DATA_DIRECTORY, measure_peak_megabytes, run_sampcorr, time_writing
from jobs.files import SENTINEL, generate_survey, measure_copy
from results import Benchmark, Row

ROW_COUNT = 1_000_000
MAX_MEGABYTES = 128
FORMAT_BY_SUFFIX = {".dta": "Stata", ".sav": "SPSS"}
VALUE_LABELS: dict[str, dict[int | float, str]] = {
    "height": {SENTINEL: "Refused"},
    "pulse": {SENTINEL: "Refused"},
}


def write_file(frame: pl.DataFrame, path: Path) -> None:
    """Writes `frame` in the format of the suffix of `path`, compressed as by SPSS's default."""
    if path.suffix == ".dta":
        pyreadstat.write_dta(frame, path, variable_value_labels=VALUE_LABELS)
    else:
        pyreadstat.write_sav(frame, path, variable_value_labels=VALUE_LABELS, row_compress=True)


def ensure_file(row_count: int, suffix: str) -> Path:
    """Returns the path of a ten-column table, and writes it if it does not exist."""
    path = DATA_DIRECTORY / f"ten-{row_count}{suffix}"
    if not path.exists():
        rng, temp_path = np.random.default_rng(0), path.with_stem("incomplete")
        frame = generate_survey(rng, row_count).with_columns(level=rng.normal(0, 1, row_count))
        write_file(frame, temp_path)
        temp_path.rename(path)
    return path


def copy_with_pyreadstat(path: Path, output_path: Path) -> None:
    read = pyreadstat.read_dta if path.suffix == ".dta" else pyreadstat.read_sav
    write_file(read(path, output_format="polars")[0], output_path)


def benchmark_file(suffix: str, is_whole_table: bool, row_count: int = ROW_COUNT) -> Iterator[Row]:
    """Repairs every column if `is_whole_table`, and otherwise one."""
    path, output_path = ensure_file(row_count, suffix), DATA_DIRECTORY / f"repaired{suffix}"
    args = ["repair", path, "-o", output_path, *([] if is_whole_table else ["-c", "height"])]
    run_repair = partial(run_sampcorr, *args, "--json")
    results = json.loads(run_repair())["results"]
    codes = {finding["from"] for result in results for finding in result["findings"]}
    assert SENTINEL in codes, f"{args} did not find the sentinel {SENTINEL}"
    scope = "every column" if is_whole_table else "one column"
    yield Row(
        f"command: append, {scope} of 10^6 rows of {FORMAT_BY_SUFFIX[suffix]}",
        time_writing(run_repair, output_path),
        "pyreadstat",
        time_writing(partial(copy_with_pyreadstat, path, output_path), output_path),
        measure_copy(path),
        peak_megabytes=measure_peak_megabytes(*args),
        max_megabytes=MAX_MEGABYTES,
    )


def list_benchmarks() -> Iterator[Benchmark]:
    for suffix in FORMAT_BY_SUFFIX:
        yield from (partial(benchmark_file, suffix, is_whole) for is_whole in (False, True))
