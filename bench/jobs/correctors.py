"""Benchmarks of histograms, correctors and `stream` against SciPy, NumPy and Polars."""

import math
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats.sampling import DiscreteAliasUrn

from harness import (
    DATA_DIRECTORY,
    MIN_TOTAL_SECONDS,
    Job,
    run_command,
    run_sampcorr,
    time_call,
    time_library,
    time_process_start,
    time_short_call,
    time_writing,
)
from results import Benchmark, Row, Step

Items = NDArray[np.int64]

DOMAIN_SIZES = (100, 1_000_000)
DRAW_COUNT = 1_000_000
SMALL_COUNT = 1_000
LINE_COUNT = 10_000_000
EPS, ALPHA = 1e-5, 0.05

rng = np.random.default_rng(0)


def build_decreasing_pmf(n: int) -> NDArray[np.float64]:
    weights = np.arange(1, n + 1, dtype=np.float64) ** -0.7
    return np.asarray(weights / weights.sum())


def time_corrector(
    job: str, n: int, count: int, data: Items | NDArray[np.float64], *parameters: object
) -> float:
    path = DATA_DIRECTORY / "correctors.bin"
    data.tofile(path)
    return time_library("bench-correctors", job, n, count, path, *parameters)


def compute_greedy_widths(n: int) -> Items:
    """Computes the widths of sampcorr's greedy partition, so that the peer does the same work."""

    def compute_flattening_error(start: int, width: int) -> float:
        argmax = max(1, math.isqrt(start * (start + width)) - start)
        return max(j * (width - j) / (width * (start + j)) for j in (argmax, argmax + 1))

    widths = []
    while n:
        width = 1
        for step in (1 << power for power in reversed(range(n.bit_length()))):
            if (
                width + step <= n
                and compute_flattening_error(n - width - step, width + step) <= ALPHA
            ):
                width += step
        widths.append(width)
        n -= width
    return np.array(widths[::-1])


class MonotonePeer:
    """The `flatten` and `oblivious` correctors on `n` items, in NumPy."""

    def __init__(self, n: int) -> None:
        widths = compute_greedy_widths(n)
        self.starts, self.widths = np.cumsum(widths) - widths, widths.astype(np.float64)
        # A lookup table is several times faster than `searchsorted`, while n fits in memory.
        self.interval_by_item = np.repeat(np.arange(len(widths)), widths)
        density_steps = EPS * (1 / self.widths[:-1] + 1 / self.widths[1:])
        self.cumulative_masses = np.cumsum(np.cumsum(density_steps[::-1])[::-1] * self.widths[:-1])

    def sample_in_intervals(self, intervals: Items) -> Items:
        offsets = rng.random(len(intervals))
        offsets *= self.widths.take(intervals)
        items = offsets.astype(np.int64)
        items += self.starts.take(intervals)
        return items

    def sample_flattened(self, samples: Items) -> Items:
        return self.sample_in_intervals(self.interval_by_item.take(samples))

    def sample_oblivious(self, samples: Items) -> Items:
        intervals = self.interval_by_item.take(samples)
        uniforms = rng.random(len(samples))
        uniforms *= 1 + self.cumulative_masses[-1]
        fixed_indices = np.flatnonzero(uniforms < self.cumulative_masses[-1])
        intervals[fixed_indices] = np.searchsorted(
            self.cumulative_masses, uniforms[fixed_indices], side="right"
        )
        return self.sample_in_intervals(intervals)


def sum_triples(samples: Items, n: int) -> Items:
    """Returns the sum modulo `n` of each three consecutive `samples`."""
    sums = samples[0::3] + samples[1::3]
    sums += samples[2::3]
    sums %= n
    return sums


def build_batch_row(
    job: str, n: int, seconds: float, peer: str, run_peer: Job, samples: Items, count: int
) -> Row:
    """Times `run_peer`, and a step that reads `samples` and writes `count` outputs."""
    peer_seconds, outputs = time_short_call(run_peer, MIN_TOTAL_SECONDS), np.empty(count, np.int64)
    read_seconds = time_short_call(lambda: samples.max(initial=0))
    write_seconds = time_short_call(lambda: outputs.fill(1))
    step = Step("read and write", read_seconds + write_seconds, is_shared=True)
    return Row(f"library: {job} on {n:,} items", seconds, peer, peer_seconds, step)


def benchmark_histogram(n: int, count: int) -> Iterator[Row]:
    pmf = build_decreasing_pmf(n)
    seconds = time_corrector("histogram", n, count, pmf)
    run_peer = partial(DiscreteAliasUrn(pmf, random_state=rng).rvs, count)
    job, no_samples = f"histogram, {count:,} draws", np.empty(0, np.int64)
    yield build_batch_row(job, n, seconds, "SciPy alias urn", run_peer, no_samples, count)


def benchmark_monotone_correctors(n: int) -> Iterator[Row]:
    samples, peer = rng.choice(n, DRAW_COUNT, p=build_decreasing_pmf(n)), MonotonePeer(n)
    for name, correct in (("flatten", peer.sample_flattened), ("oblivious", peer.sample_oblivious)):
        seconds = time_corrector(name, n, DRAW_COUNT, samples, EPS, "-", ALPHA)
        job, run_peer = f"{name}, 10^6 outputs", partial(correct, samples)
        yield build_batch_row(job, n, seconds, "NumPy", run_peer, samples, DRAW_COUNT)


def benchmark_convolution(n: int, count: int) -> Iterator[Row]:
    samples = rng.integers(n, size=3 * count)
    seconds = time_corrector("convolution", n, count, samples, 0.25, 0.0625)
    job, run_peer = f"convolution, {count:,} sums of 3", partial(sum_triples, samples, n)
    yield build_batch_row(job, n, seconds, "NumPy", run_peer, samples, count)


def benchmark_improvers(n: int) -> Iterator[Row]:
    count, samples = DRAW_COUNT // 10, rng.integers(n, size=3 * DRAW_COUNT)

    def sample_von_neumann() -> Items:
        width = (n - 1).bit_length()
        pairs = samples[: 2 * math.ceil(count * width * (1 << width) / (n - 1))].reshape(-1, 2)
        bits = np.compress(pairs[:, 0] != pairs[:, 1], pairs[:, 0] > pairs[:, 1])
        words = np.packbits(bits[: len(bits) // width * width].reshape(-1, width), 1, "little")
        return np.compress(words.ravel() < n, words).astype(np.int64)

    def sample_mixture() -> Items:
        return np.where(rng.random(count) < 0.3, samples[:count], rng.integers(n, size=count))

    for name, run_peer, read_count in (
        ("von-neumann", sample_von_neumann, 18 * count),
        ("mixture", sample_mixture, count),
    ):
        seconds = time_corrector(name, n, count, samples, 0.1, 0.03 if name == "mixture" else "-")
        job = f"{name}, 10^5 outputs"
        yield build_batch_row(job, n, seconds, "NumPy", run_peer, samples[:read_count], count)


def benchmark_streams(n: int) -> Iterator[Row]:
    input_path, output_path = DATA_DIRECTORY / "stream-in.txt", DATA_DIRECTORY / "stream-out.txt"
    lines = pl.DataFrame({"item": rng.choice(n, LINE_COUNT, p=build_decreasing_pmf(n)) + 1})
    lines.write_csv(input_path, include_header=False)
    time_job = partial(time_writing, output_path=output_path, min_call_count=5)

    def copy_eagerly() -> None:
        frame = pl.read_csv(input_path, has_header=False, schema=lines.schema)
        frame.write_csv(output_path, include_header=False)

    def copy_lazily() -> None:
        frame = pl.scan_csv(input_path, has_header=False, schema=lines.schema)
        frame.sink_csv(output_path, include_header=False)

    peer_seconds = min(time_job(copy_eagerly), time_job(copy_lazily))
    copy = Step("cp", time_job(partial(run_command, "cp", input_path, output_path)), is_shared=True)
    for name, parameters in (
        ("flatten", f"--eps {EPS} --alpha {ALPHA}"),
        ("oblivious", f"--eps {EPS}"),
        ("learn", "--eps 0.05"),
    ):
        options = f"--corrector {name} --n {n} {parameters}".split()
        seconds = time_job(partial(run_sampcorr, "stream", input_path, "-o", output_path, *options))
        job = f"command: stream {name}, 10^7 lines on {n:,} items"
        note = "Polars only reads and writes"
        yield Row(job, seconds, "Polars", peer_seconds, copy, note, is_comparable=False)


def benchmark_small_commands() -> Iterator[Row]:
    input_path = DATA_DIRECTORY / "stream-small.txt"
    np.savetxt(input_path, rng.integers(1, 7, 3 * SMALL_COUNT), "%d")
    startup = Step("startup", time_process_start())
    run_python = partial(run_command, sys.executable, "-S", "-c")
    script = (
        "import sys; rolls = list(map(int, open(sys.argv[1]))); "
        "print(*((sum(triple) - 3) % 6 + 1 for triple in zip(*[iter(rolls)] * 3)), sep='\\n')"
    )
    options = "--corrector convolution --n 6 --eps 0.25 --eps2 0.0625".split()
    yield Row(
        "command: stream convolution, 3,000 lines",
        time_call(partial(run_sampcorr, "stream", input_path, *options)),
        "a Python script",
        time_call(partial(run_python, script, input_path)),
        startup,
    )

    options = "--property monotone --n 1000000 --eps 0.01".split()
    yield Row(
        "command: plan, monotone on 10^6 items",
        time_call(partial(run_sampcorr, "plan", *options)),
        "Python startup",
        time_call(partial(run_python, "")),
        startup,
        is_comparable=False,
    )


def list_benchmarks() -> Iterator[Benchmark]:
    yield partial(benchmark_histogram, DOMAIN_SIZES[0], SMALL_COUNT)
    for count in (SMALL_COUNT, DRAW_COUNT // 10, DRAW_COUNT):
        yield partial(benchmark_convolution, DOMAIN_SIZES[0], count)
    yield partial(benchmark_improvers, DOMAIN_SIZES[0])
    for n in DOMAIN_SIZES:
        yield partial(benchmark_histogram, n, DRAW_COUNT)
        yield partial(benchmark_monotone_correctors, n)
        yield partial(benchmark_streams, n)
    yield benchmark_small_commands
