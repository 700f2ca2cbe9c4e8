"""Benchmarks of projections, isotonic regression and shape fits against SciPy and CVXPY.

Each benchmark also asserts that the two results agree.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from harness import DATA_DIRECTORY, time_call, time_library
from results import Benchmark, Row, Step

Floats = NDArray[np.float64]

MEAN_ROWS_PER_BIN = 50
DENSITY_BY_NAME: dict[str, Callable[[Floats], Floats]] = {
    "exponential": lambda x: np.exp(-5 * x),
    "power law": lambda x: (x + 0.02) ** -1.5,
    "normal": lambda x: np.exp(-0.5 * ((x - 0.5) / 0.125) ** 2),
    "gamma": lambda x: x**2 * np.exp(-14 * x),
}


def generate_histograms(distribution: str, bin_count: int, histogram_count: int = 1) -> Floats:
    """Returns `histogram_count` rows of `bin_count` Poisson counts."""
    midpoints = (np.arange(bin_count, dtype=np.float64) + 0.5) / bin_count
    density = DENSITY_BY_NAME[distribution](midpoints)
    means = density * MEAN_ROWS_PER_BIN / density.mean()
    rng = np.random.default_rng(bin_count)
    return rng.poisson(means, (histogram_count, bin_count)).astype(float)


def run_library(job: str, shape: str, inputs: Floats) -> tuple[float, Floats]:
    """Returns the library's mean time for one row of `inputs`, and its result for the first."""
    input_path, output_path = DATA_DIRECTORY / "shapes-in.f64", DATA_DIRECTORY / "shapes-out.f64"
    inputs.astype("<f8").tofile(input_path)
    bin_count = inputs.shape[1]
    seconds = time_library("bench-shapes", job, shape, input_path, output_path, bin_count)
    first_result = np.fromfile(output_path, "<f8", bin_count)
    input_path.unlink()
    output_path.unlink()
    return seconds, first_result


def measure_copy(inputs: Floats) -> Step:
    """Times copying one row of `inputs`."""
    return Step("copy", time_call(inputs.copy) / len(inputs), is_shared=True)


def time_highs(pmf: Floats, projection: Floats) -> float:
    """Times HiGHS' projection of `pmf` onto the decreasing distributions, in total variation.

    Returns the shorter time of the simplex and interior-point methods, and asserts that their
    optimum is the distance from `pmf` to `projection`. The problem is scaled to mean 1.
    """
    n = len(pmf)
    identity = sparse.eye_array(n)
    differences = sparse.eye_array(n - 1, n, k=1) - sparse.eye_array(n - 1, n)
    problem = {
        "c": np.r_[np.zeros(n), np.ones(n)],
        "A_ub": sparse.block_array([[-identity, -identity], [differences, None]], format="csc"),
        "b_ub": np.r_[-n * pmf, np.zeros(n - 1)],
        "A_eq": sparse.csc_array(np.r_[np.ones(n), np.zeros(n)][None, :]),
        "b_eq": [n],
    }
    runs = []
    for method in ("highs-ds", "highs-ipm"):
        start = time.perf_counter()
        result = optimize.linprog(**problem, method=method)
        runs.append((time.perf_counter() - start, result.fun / n))
    seconds, expected_distance = min(runs)
    distance = np.abs(projection - pmf).sum() / 2
    assert abs(distance - expected_distance) < 1e-9, f"{distance=}, {expected_distance=}"
    return seconds


def benchmark_projections() -> Iterator[Row]:
    label = "library: nearest decreasing distribution, {:,} bins"
    for bin_count in (200, 20_000):
        histograms = generate_histograms("exponential", bin_count, max(1, 20_000 // bin_count))
        seconds, projection = run_library("nearest", "decreasing", histograms)
        peer_seconds = time_highs(histograms[0] / histograms[0].sum(), projection)
        yield Row(label.format(bin_count), seconds, "HiGHS", peer_seconds, measure_copy(histograms))
    scale, peer = seconds / (bin_count * math.log(bin_count)), f"n log n from {bin_count:,} bins"
    for bin_count in (10**6, 10**7):
        histograms = generate_histograms("exponential", bin_count)
        seconds, _ = run_library("nearest", "decreasing", histograms)
        extrapolated_seconds = scale * bin_count * math.log(bin_count)
        yield Row(label.format(bin_count), seconds, peer, extrapolated_seconds, is_comparable=False)


def benchmark_isotonic(size: int) -> Iterator[Row]:
    def fit_with_scipy(inputs: Floats) -> Floats:
        """Fits every row of `inputs`, and returns the fit of the first."""
        for values in inputs[::-1]:
            fitted: Floats = optimize.isotonic_regression(values, increasing=False).x
        return fitted

    rng, input_count = np.random.default_rng(0), max(1, 10**5 // size)
    for kind, noise_scale in (("noisy", 0.3), ("nearly sorted", 1 / size), ("sorted", 0)):
        inputs = np.linspace(1, 0, size) + noise_scale * rng.standard_normal((input_count, size))
        seconds, fitted = run_library("isotonic", "decreasing", inputs)
        assert np.allclose(fitted, fit_with_scipy(inputs), rtol=0, atol=1e-9), "the fits differ"
        job = f"library: isotonic regression, {size:,} values, {kind}"
        peer_seconds = time_call(partial(fit_with_scipy, inputs)) / input_count
        yield Row(job, seconds, "SciPy", peer_seconds, measure_copy(inputs))


def fit_with_cvxpy(shape: str, counts: Floats) -> Floats:
    """Returns the maximum-likelihood expected counts. The problem is scaled to mean 1."""
    scaled_counts, nonzero_indices = counts / counts.mean(), np.flatnonzero(counts)
    expected = np.zeros_like(counts)
    if shape == "convex":
        means = cp.Variable(len(counts))
        objective = scaled_counts[nonzero_indices] @ cp.log(means[nonzero_indices]) - cp.sum(means)
        constraints = [cp.diff(means, 2) >= 0, means[-2] >= means[-1], means[-1] >= 0]
        cp.Problem(cp.Maximize(objective), constraints).solve(solver=cp.CLARABEL)
        expected[:] = np.maximum(np.asarray(means.value, float), 0) * counts.mean()
        return expected
    support = slice(nonzero_indices[0], nonzero_indices[-1] + 1)
    log_means = cp.Variable(len(counts[support]))
    objective = scaled_counts[support] @ log_means - cp.sum(cp.exp(log_means))
    cp.Problem(cp.Maximize(objective), [cp.diff(log_means, 2) <= 0]).solve(solver=cp.CLARABEL)
    expected[support] = np.exp(np.asarray(log_means.value, float)) * counts.mean()
    return expected


def compute_mean_log_likelihood(counts: Floats, expected: Floats) -> float:
    return float(special.xlogy(counts, expected / expected.sum()).sum() / counts.sum())


def benchmark_fit(shape: str, distribution: str) -> Iterator[Row]:
    # At 2,000 bins the solver violates its constraints slightly, and may warn about it.
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    for bin_count, tolerance in ((100, 1e-6), (2000, 1e-3)):
        histograms = generate_histograms(distribution, bin_count, 20)
        seconds, expected = run_library("fit", shape, histograms)
        run_peer = partial(fit_with_cvxpy, shape, histograms[0])
        difference = compute_mean_log_likelihood(histograms[0], expected)
        difference -= compute_mean_log_likelihood(histograms[0], run_peer())
        note = f"mean log-likelihood minus the peer's: {difference:.0e}"
        assert abs(difference) < tolerance, note
        job = f"library: {shape} fit, {bin_count:,} bins, {distribution}"
        yield Row(job, seconds, "CVXPY", time_call(run_peer), measure_copy(histograms), note)


def list_benchmarks() -> Iterator[Benchmark]:
    yield benchmark_projections
    yield from (partial(benchmark_isotonic, size) for size in (100, 10**4, 10**7))
    yield partial(benchmark_fit, "log-concave", "normal")
    yield partial(benchmark_fit, "log-concave", "gamma")
    yield partial(benchmark_fit, "convex", "exponential")
    yield partial(benchmark_fit, "convex", "power law")
