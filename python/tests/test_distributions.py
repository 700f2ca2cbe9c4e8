"""Tests of `project` and `Histogram` against SciPy."""

import pickle

import numpy as np
import pytest
from scipy import optimize, stats

from sampcorr import Histogram, project


@pytest.mark.parametrize("size", [1, 2, 17, 1500, 200_000])
@pytest.mark.parametrize("shape", ["decreasing", "increasing"])
@pytest.mark.parametrize("norm", ["l2", "kl"])
def test_l2_and_kl_projections_match_isotonic_regression(size, shape, norm):
    weights = np.random.default_rng(size).random(size) + np.sin(np.linspace(0, 3, size))
    fitted = optimize.isotonic_regression(weights, increasing=shape == "increasing").x
    np.testing.assert_allclose(project(weights, shape, norm), fitted / fitted.sum(), rtol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_total_variation_projection_matches_linear_program(seed):
    n = 30
    distribution = np.random.default_rng(seed).dirichlet(np.linspace(3, 1, n))
    eye, differences = np.eye(n), np.diff(np.eye(n), axis=0)
    solution = optimize.linprog(
        np.r_[np.zeros(n), np.ones(n)],
        np.block([[-eye, -eye], [differences, 0 * differences]]),
        np.r_[-distribution, np.zeros(n - 1)],
        [np.r_[np.ones(n), np.zeros(n)]],
        [1],
    )
    pmf = project(7 * distribution, "decreasing")
    assert np.diff(pmf).max() <= 1e-15 and pmf.sum() == pytest.approx(1)
    assert np.abs(pmf - distribution).sum() / 2 == pytest.approx(solution.fun, abs=1e-9)


@pytest.mark.parametrize("scale", [5e-324, 1e-305, 3e307])
@pytest.mark.parametrize("norm", ["tv", "l2", "kl"])
def test_projection_is_scale_invariant(scale, norm):
    assert project(scale * np.array([5, 3, 2]), "decreasing", norm) == pytest.approx(
        [0.5, 0.3, 0.2]
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, -1], "decreasing"), ValueError, "index 1 is -1"),
        (([1] * 20 + [np.nan], "decreasing", "l2"), ValueError, "index 20 is NaN"),
        (([np.inf], "decreasing"), ValueError, "index 0 is inf"),
        (([], "decreasing"), ValueError, "no weight"),
        (([[1]], "decreasing"), ValueError, "one dimension"),
        ((["a"], "decreasing"), TypeError, "numbers"),
        (([1], "round"), ValueError, "no shape"),
        (([1], 3), TypeError, "a shape is"),
        (([1], {5: 1.0}), ValueError, "no value from 0 to 0"),
        (([1], "unimodal", "l2"), ValueError, "l2 is for"),
        (([1], "unimodal", "l1"), ValueError, "no norm"),
    ],
)
def test_invalid_projection_arguments_raise(arguments, error, message):
    with pytest.raises(error, match=message):
        project(*arguments)


def test_samples_fit_distribution_and_are_reproducible():
    weights = np.array([5, 0, 3, 2], np.int8)
    distribution = Histogram(weights)
    samples = distribution.sample(200_000, seed=0)
    counts = np.bincount(samples)
    assert counts[1] == 0 and stats.chisquare(counts[weights > 0], [1e5, 6e4, 4e4]).pvalue > 1e-6
    assert np.array_equal(
        samples[:1000], pickle.loads(pickle.dumps(distribution)).sample(1e3, seed=0)
    )
    assert not np.array_equal(distribution.sample(100), distribution.sample(100))


def test_histogram_on_large_domain():
    distribution = Histogram([1, 3], widths=[2, 2**62])
    assert (distribution.n, distribution.pmf(1), distribution.cdf(1)) == (2**62 + 2, 0.125, 0.25)
    assert (distribution.pmf(-1), distribution.cdf(-1), distribution.cdf(2**70)) == (0, 0, 1)
    assert distribution.distance(Histogram.uniform(distribution.n)) == pytest.approx(0.25)
    with pytest.raises(ValueError, match="a dense pmf requires"):
        np.asarray(distribution)
    with pytest.raises(ValueError, match="count must be from 0"):
        distribution.sample(-1)
    with pytest.raises(MemoryError):
        distribution.sample(10**17)
