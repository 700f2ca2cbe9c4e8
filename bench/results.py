"""Result rows, the rule that assigns their targets, and their Markdown format."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum

DEFAULT_TARGET = 2
CSV_REPAIR_TARGET = 3
TARGET_BY_PEER = {
    "HiGHS": 1000,
    "CVXPY": 100,
    "randextract": 100,
    "NIST's tool": 10,
    "pyreadstat": 3,
}
MIN_PEER_SECONDS = 0.01
MIN_PEER_TO_STEP_RATIO = 2

# The rows of docs/performance.md, in order.
SUMMARY_JOBS = (
    "command: whole table, CSV, 10,000,000 rows, codes in 3 of 9 columns",
    "command: whole table, CSV, 10,000 rows, codes in 334 of 1,000 columns",
    "command: impute, CSV, 10^7 rows, 8 predictors",
    "Python: impute from 8 predictors, 10,000 rows",
    "Python: impute from 8 predictors, 100,000 rows",
    "Python: impute from 8 predictors, 1,000,000 rows",
    "command: append, every column of 10^6 rows of Stata",
    "command: append, every column of 10^6 rows of SPSS",
    "command: check, CSV, integers",
    "command: append, CSV, integers",
    "command: append, CSV, decimals by 1,000 groups",
    "command: apply, CSV",
    "command: check, CSV, 2·10^6 rows from gzip",
    "command: replace, CSV, 2·10^6 rows to gzip",
    "command: append, CSV, frequency table of 10^6 rows",
    "command: append, CSV, 1,000 rows",
    "command: check, 5·10^6 rows of Parquet (zstd)",
    "command: append, 5·10^6 rows of Parquet (zstd)",
    "command: drop, 5·10^6 rows of Parquet (zstd)",
    "command: append, 5·10^6 rows of CSV to Parquet",
    "command: append, 200,000 rows of xlsx to CSV",
    "Python: repair, NumPy, 100,000 floats",
    "Python: repair, NumPy, 10,000,000 integers",
    "Python: repair, NumPy, 10,000,000 floats",
    "library: apply, 10,000,000 floats",
    "Spark: repair, 10,000,000 integers, 2 executors",
    "library: nearest decreasing distribution, 20,000 bins",
    "library: log-concave fit, 2,000 bins, normal",
    "library: flatten, 10^6 outputs on 1,000,000 items",
    "library: von Neumann, 8 MiB",
    "command: uniform auto, 256 MiB of bits",
    "Python: uniform auto, 16 KiB",
    "command: entropy, 1,000,000 uniform bytes",
    "library: Toeplitz, 256 KiB",
    "command: uniform toeplitz, 256 KiB",
)


class Category(Enum):
    """The kinds of job that the rule for targets distinguishes."""

    DEFAULT = "default"
    CSV_REPAIR = "CSV repair"
    WORKBOOK = "workbook"
    SPARK = "Spark"


@dataclass(frozen=True)
class Step:
    """An elementary operation on the job's data, timed alone in the same run."""

    name: str
    seconds: float
    is_shared: bool = False
    """Whether both sampcorr and the peer must perform it. Only then can it affect the target."""


@dataclass(frozen=True)
class Row:
    """The measurements of one job. `job` is a label that is unique among all areas."""

    job: str
    seconds: float
    peer: str
    peer_seconds: float
    step: Step | None = None
    note: str = ""
    category: Category = Category.DEFAULT
    is_comparable: bool = True
    """False if the peer solves a different or easier problem; true if it only does less work."""
    output_ratio: float = 1
    """For an extractor, the size of sampcorr's output divided by that of the peer's."""
    min_ratio: int | None = None
    """The row's own target, in place of that of its peer or category."""
    peak_megabytes: float = 0
    max_megabytes: float = math.inf

    @property
    def ratio(self) -> float:
        """The peer's time divided by sampcorr's; for an extractor, for each output bit."""
        return self.output_ratio * self.peer_seconds / self.seconds

    @property
    def exemption(self) -> str | None:
        """The reason why the row has no target, or None if it has one."""
        if self.category in (Category.WORKBOOK, Category.SPARK):
            return str(self.category.value)
        if not self.is_comparable:
            return "not comparable"
        if self.peer_seconds <= MIN_PEER_SECONDS:
            return "too short"
        shared_seconds = self.step.seconds if self.step and self.step.is_shared else 0
        if self.peer_seconds <= MIN_PEER_TO_STEP_RATIO * shared_seconds:
            return "shared step"
        return None

    @property
    def target(self) -> int | None:
        """The minimum acceptable `ratio`, or None if the row has an `exemption`."""
        if self.exemption:
            return None
        if self.min_ratio:
            return self.min_ratio
        if self.category is Category.CSV_REPAIR:
            return CSV_REPAIR_TARGET
        return TARGET_BY_PEER.get(self.peer, DEFAULT_TARGET)

    @property
    def misses_target(self) -> bool:
        return self.target is not None and self.ratio < self.target

    @property
    def exceeds_memory_limit(self) -> bool:
        return self.peak_megabytes >= self.max_megabytes

    def merge_round(self, other: "Row") -> "Row":
        """Combines two rounds of one job: the minimum of each time, and the maximum memory."""
        steps = [row.step for row in (self, other) if row.step]
        return replace(
            min(self, other, key=lambda row: row.seconds),
            peer_seconds=min(self.peer_seconds, other.peer_seconds),
            step=min(steps, key=lambda step: step.seconds, default=None),
            peak_megabytes=max(self.peak_megabytes, other.peak_megabytes),
        )


Benchmark = Callable[[], Iterator[Row]]
"""Measures a group of jobs, and yields each row as soon as it is measured."""


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * unit_seconds:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def format_header(has_notes: bool) -> str:
    names = "| job | sampcorr | peer | ratio | target | step |" + " note |" * has_notes
    return f"{names}\n|---|--:|---|--:|---|---|" + "---|" * has_notes


def format_row(row: Row, has_notes: bool) -> str:
    cost = format_duration(row.seconds)
    if row.peak_megabytes:
        cost += f", {row.peak_megabytes:.0f} MB"
    if row.exceeds_memory_limit:
        cost += f" **over {row.max_megabytes:.0f} MB**"
    decimal_places = 0 if row.ratio >= 100 else 2 if row.misses_target or row.ratio < 1 else 1
    target = row.exemption or f"{row.target:,}x" + " **missed**" * row.misses_target
    cells = [
        row.job,
        cost,
        f"{row.peer}: {format_duration(row.peer_seconds)}",
        f"{row.ratio:,.{decimal_places}f}x",
        target,
        f"{row.step.name}: {format_duration(row.step.seconds)}" if row.step else "",
    ]
    return f"| {' | '.join(cells + [row.note] * has_notes)} |"


def format_summary(rows_by_job: dict[str, Row]) -> str:
    """Returns the counts of all rows, and the table of those in `SUMMARY_JOBS`."""
    rows = rows_by_job.values()
    target_count = sum(row.target is not None for row in rows)
    miss_count = sum(row.misses_target for row in rows)
    excess_count = sum(row.exceeds_memory_limit for row in rows)
    counts = (
        f"Rows: {len(rows)}. With a target: {target_count}. Missed: {miss_count}. "
        f"Over a memory limit: {excess_count}."
    )
    lines = [format_row(rows_by_job[job], False) for job in SUMMARY_JOBS if job in rows_by_job]
    return "\n".join([counts, "", format_header(False), *lines])
