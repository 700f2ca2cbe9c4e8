"""Prints a Markdown table for each area, then the summary table of docs/performance.md.

The exit status is 1 if a benchmark fails, misses a target or exceeds a memory limit.
"""

import argparse
import importlib
import multiprocessing
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness import DATA_DIRECTORY
from results import SUMMARY_JOBS, Row, format_header, format_row, format_summary

AREAS = sorted(path.stem for path in Path(__file__).parent.glob("jobs/[a-z]*.py"))


@contextmanager
def record_failure(area: str, failures: list[str]) -> Iterator[None]:
    """Prints an exception from the block and appends it to `failures`, instead of raising it."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A Rust panic is not an `Exception`.
        traceback.print_exc()
        failures.append(f"{area}: {error!r}")


def run_area(area: str, rows_by_job: dict[str, Row]) -> tuple[dict[str, Row], list[str]]:
    """Runs the benchmarks of `area`, and prints each row merged with its earlier rounds.

    Returns the updated `rows_by_job`, and a message for each benchmark that failed.
    """
    failures: list[str] = []
    for benchmark in importlib.import_module(f"jobs.{area}").list_benchmarks():
        with record_failure(area, failures):
            for row in benchmark():
                rows_by_job[row.job] = row.merge_round(rows_by_job.get(row.job, row))
                print(format_row(rows_by_job[row.job], has_notes=True), flush=True)
    return rows_by_job, failures


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of: {', '.join(AREAS)}")
    parser.add_argument("--rounds", type=int, default=1, help="number of times to run each area")
    args = parser.parse_args()
    if unknown_areas := ", ".join(sorted(set(args.areas) - set(AREAS))):
        parser.error(f"unknown area {unknown_areas}; choose from {', '.join(AREAS)}")
    if args.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {args.rounds}")
    return args


def main() -> int:
    args = parse_args()
    DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
    rows_by_job: dict[str, Row] = {}
    failures: list[str] = []
    context = multiprocessing.get_context("spawn")
    for round_number in range(1, args.rounds + 1):
        for area in args.areas or AREAS:
            title = f"{area}, best of {round_number} rounds" if round_number > 1 else area
            print(f"\n### {title}\n\n{format_header(has_notes=True)}", flush=True)
            # Each area has its own process, so that a crash in native code ends only that area.
            with record_failure(area, failures), ProcessPoolExecutor(1, context) as executor:
                rows_by_job, area_failures = executor.submit(run_area, area, rows_by_job).result()
                failures += area_failures

    print(f"\n### Summary\n\n{format_summary(rows_by_job)}\n", flush=True)
    for job in SUMMARY_JOBS:
        if not args.areas and job not in rows_by_job:
            print(f"warning: summary row {job!r} was not measured", file=sys.stderr)
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    has_miss = any(row.misses_target or row.exceeds_memory_limit for row in rows_by_job.values())
    return int(has_miss or bool(failures))


if __name__ == "__main__":
    sys.exit(main())
