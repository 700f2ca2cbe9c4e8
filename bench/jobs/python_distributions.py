"""Benchmarks of `project`, `Histogram`, the correctors and `uniform` from Python."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat, starmap
from typing import Any

import numpy as np
from scipy import fft, optimize
from scipy.stats.sampling import DiscreteAliasUrn

import sampcorr
from extract_peers import CHUNK_SIZE, extract_by_table
from harness import Job, time_short_call
from jobs.correctors import ALPHA, DOMAIN_SIZES, MonotonePeer, build_decreasing_pmf, sum_triples
from jobs.shapes import generate_histograms, time_highs
from results import Benchmark, Row, Step
from sampcorr import correctors

rng = np.random.default_rng(0)


def measure_copy(data: Any, is_shared: bool = True) -> Step:
    return Step("copy", time_short_call(data.copy), is_shared)


def measure_row(job: str, run_sampcorr: Job, peer: str, run_peer: Job, step: Step) -> Row:
    seconds, peer_seconds = time_short_call(run_sampcorr), time_short_call(run_peer)
    return Row(f"Python: {job}", seconds, peer, peer_seconds, step)


def benchmark_total_variation(bin_count: int) -> Iterator[Row]:
    [counts] = generate_histograms("exponential", bin_count)
    run_sampcorr = partial(sampcorr.project, counts, "decreasing")
    peer_seconds = time_highs(counts / counts.sum(), run_sampcorr())
    job = f"Python: project, total variation, {bin_count:,} bins"
    yield Row(job, time_short_call(run_sampcorr), "HiGHS", peer_seconds, measure_copy(counts))


def benchmark_least_squares(size: int) -> Iterator[Row]:
    def project_with_scipy(pmfs: Any) -> Any:
        return [optimize.isotonic_regression(pmf, increasing=False).x for pmf in pmfs]

    def project_with_sampcorr(pmfs: Any) -> Any:
        return [sampcorr.project(pmf, "decreasing", "l2") for pmf in pmfs]

    # Use many short inputs, because the branch predictor would memorize a single one.
    input_count = max(1, 10**5 // size)
    for kind, noise_scale in (("noisy", 1.0), ("nearly sorted", 3 / size)):
        pmfs = np.linspace(1, 0, size) + noise_scale * rng.random((input_count, size))
        pmfs /= pmfs.sum(axis=1, keepdims=True)
        run_sampcorr = partial(project_with_sampcorr, pmfs)
        run_peer = partial(project_with_scipy, pmfs)
        assert np.allclose(run_sampcorr(), run_peer(), rtol=1e-9, atol=0), "the projections differ"
        job = f"project, least squares, {input_count:,} × {size:,} values, {kind}"
        yield measure_row(job, run_sampcorr, "SciPy", run_peer, measure_copy(pmfs))


def benchmark_histogram(n: int, count: int) -> Iterator[Row]:
    pmf = build_decreasing_pmf(n)
    run_sampcorr = partial(sampcorr.Histogram(pmf).sample, count, 0)
    run_peer = partial(DiscreteAliasUrn(pmf, random_state=rng).rvs, count)
    job = f"Histogram.sample, {count:,} draws on {n:,} items"
    copy = measure_copy(run_sampcorr(), is_shared=False)
    yield measure_row(job, run_sampcorr, "SciPy alias urn", run_peer, copy)


def benchmark_batches(n: int, count: int) -> Iterator[Row]:
    samples = rng.choice(n, 3 * count, p=build_decreasing_pmf(n))
    copy = measure_copy(samples[:count])
    sample_flattened = partial(MonotonePeer(n).sample_flattened, samples[:count])

    def sample_mixture() -> Any:
        outputs, replaced_indices = samples[:count].copy(), np.flatnonzero(rng.random(count) < 0.5)
        outputs[replaced_indices] = rng.integers(n, size=len(replaced_indices))
        return outputs

    for corrector, run_peer in (
        (correctors.Flatten(n, alpha=ALPHA), sample_flattened),
        (correctors.Convolution(n, 0.25, eps2=0.0625), partial(sum_triples, samples, n)),
        (correctors.Mixture(n, 0.2, eps2=0.1), sample_mixture),
    ):
        corrected = corrector.attach(repeat(samples), seed=0)
        job = f"{type(corrector).__name__}, {count:,} outputs on {n:,} items"
        yield measure_row(job, partial(corrected.sample, count), "NumPy", run_peer, copy)


def benchmark_function_source() -> Iterator[Row]:
    count, n = 100_000, 256
    draw_sample = partial(random.getrandbits, 8)
    corrected = correctors.Convolution(n, 0.25, eps2=0.0625).attach(draw_sample)

    def run_peer() -> Any:
        return sum_triples(np.fromiter(starmap(draw_sample, repeat(())), np.int64, 3 * count), n)

    call_seconds = time_short_call(lambda: deque(starmap(draw_sample, repeat((), 3 * count)), 0))
    step = Step("function calls", call_seconds, is_shared=True)
    job = f"Convolution, {count:,} outputs from a function"
    yield measure_row(job, partial(corrected.sample, count), "NumPy", run_peer, step)


def benchmark_uniform(byte_count: int) -> Iterator[Row]:
    data = np.packbits(rng.integers(0, 256, 8 * byte_count, np.uint8) < 154)
    chunks = np.split(data, max(1, byte_count // CHUNK_SIZE))
    if len(chunks) == 1:
        transform = partial(fft.rfft, np.unpackbits(data).astype(np.float32))
        step = Step("one FFT", time_short_call(transform))
    else:
        step = measure_copy(data, is_shared=False)

    def run_peer() -> bytes:
        return b"".join(map(bytes, map(extract_by_table, chunks)))

    methods: tuple[Any, ...] = ("auto", "von-neumann")
    for method in methods:
        run_sampcorr = partial(sampcorr.uniform, data, "bits", method=method)
        output_ratio = len(run_sampcorr()) / len(run_peer())
        job = f"uniform {method}, {byte_count // 1024:,} KiB"
        row = measure_row(job, run_sampcorr, "NumPy von Neumann", run_peer, step)
        note = f"{output_ratio:.1f} times the peer's output"
        yield replace(row, output_ratio=output_ratio, note=note)


def list_benchmarks() -> Iterator[Benchmark]:
    yield from (partial(benchmark_total_variation, bin_count) for bin_count in (200, 20_000))
    yield from (partial(benchmark_least_squares, size) for size in (100, 10**4, 10**6, 10**7))
    for n in DOMAIN_SIZES:
        for count in (1000, 10**6):
            yield partial(benchmark_histogram, n, count)
            yield partial(benchmark_batches, n, count)
    yield benchmark_function_source
    yield from (partial(benchmark_uniform, byte_count) for byte_count in (1 << 14, 1 << 25))
