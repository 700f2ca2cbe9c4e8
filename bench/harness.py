"""Paths, timers and process launchers shared by the modules in `jobs`."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import Timer

ROOT_DIRECTORY = Path(__file__).resolve().parent.parent
BINARY_DIRECTORY = ROOT_DIRECTORY / "target" / "release"
DATA_DIRECTORY = ROOT_DIRECTORY / "target" / "bench-data"
SAMPCORR = BINARY_DIRECTORY / "sampcorr"

MIN_TOTAL_SECONDS = 0.3

Job = Callable[[], object]

# A child process inherits its parent's peak memory, so a small process must launch the command.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
"""


def time_call(
    job: Job,
    min_call_count: int = 3,
    min_total_seconds: float = MIN_TOTAL_SECONDS,
    clean_up: Job = lambda: None,
) -> float:
    """Returns the minimum time of one call of `job`, in seconds.

    It calls `job` at least `min_call_count` times, and for at least `min_total_seconds`.
    `clean_up` runs after each call, and is not timed.
    """
    times: list[float] = []
    deadline = time.perf_counter() + min_total_seconds
    while len(times) < min_call_count or time.perf_counter() < deadline:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
        clean_up()
    return min(times)


def time_short_call(job: Job, min_total_seconds: float = 0.1) -> float:
    """As `time_call`, but averages batches of 1 ms, so `job` may take less than a microsecond."""
    timer = Timer(job)
    batch_size = max(1, int(1e-3 / min(timer.repeat(2, 1))))
    return time_call(partial(timer.timeit, batch_size), 3, min_total_seconds) / batch_size


def time_writing(job: Job, output_path: Path, min_call_count: int = 2) -> float:
    """Times a `job` that creates `output_path`. Deleting that file after each call is not timed."""
    delete_output = partial(output_path.unlink, missing_ok=True)
    delete_output()
    return time_call(job, min_call_count, 2 * MIN_TOTAL_SECONDS, delete_output)


def time_library(program: str, *args: object) -> float:
    """Runs `program`, one of those in `src/bin`, and returns the seconds that it prints."""
    return float(run_command(BINARY_DIRECTORY / program, *args))


def run_command(*command: object, expected_status: int = 0) -> bytes:
    """Returns the standard output of `command`, or raises if its exit status is unexpected."""
    args = list(map(str, command))
    process = subprocess.run(args, capture_output=True, check=False)
    if process.returncode != expected_status:
        raise RuntimeError(
            f"{args} exited with status {process.returncode}, expected {expected_status}\n"
            + process.stderr.decode(errors="replace")
        )
    return process.stdout


def run_sampcorr(*args: object, launcher: tuple[str, ...] = ()) -> bytes:
    """Runs `sampcorr` with `args`. `check` must exit with 1, because its inputs are damaged."""
    return run_command(*launcher, SAMPCORR, *args, expected_status=int(args[0] == "check"))


def measure_peak_megabytes(*args: object) -> float:
    """Returns the peak resident memory of `sampcorr` with `args`."""
    return int(run_sampcorr(*args, launcher=(sys.executable, "-S", "-c", PEAK_MEMORY_SCRIPT))) / 1e6


def time_process_start() -> float:
    return time_call(partial(run_sampcorr, "--version"))
