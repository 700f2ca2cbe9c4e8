"""The default repair in NumPy and SciPy, used as a peer, and the damaged columns that it repairs.

`fit_plan` counts every distinct value, as sampcorr does. `fit_simplified_plan` solves an easier
problem: integers must lie in a small range with step 1, and it resamples the whole bin of a
repeated value. Neither detects caps, deficits or a converted grid, or builds a report.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize, special
from scipy.stats.sampling import DiscreteAliasUrn

Column = NDArray[Any]
Floats = NDArray[np.float64]
BinIndices = NDArray[np.intp]

PEER_NAME = "NumPy and SciPy"
HEAPING_PERIODS = (2, 5, 10, 12)
DELTA = 0.01


def generate_damaged_column(kind: str, row_count: int) -> Column:
    """Returns "integers" with heaping and a sentinel, or "floats" with a sentinel and a spike."""
    rng = np.random.default_rng(row_count)
    values, uniforms = rng.normal(170, 9, row_count), rng.random(row_count)
    if kind == "floats":
        return np.select([uniforms < 0.03, uniforms < 0.06], [-999, 184.567], values)
    conditions, heaped_values = [uniforms < 0.05, uniforms < 0.35], 5 * np.rint(values / 5)
    return np.select(conditions, [999, heaped_values], np.rint(values)).astype(int)


@dataclass(frozen=True)
class Binning:
    """`bin_count` bins of equal `width`, from `low` upward."""

    low: float
    width: float
    bin_count: int
    is_clipped: bool = True
    """Whether integers can lie outside the bins, and must be assigned to the first or last."""

    @classmethod
    def from_counts(cls, distinct_values: Column, counts: Column) -> "Binning":
        """Covers eight interquartile ranges beyond each quartile."""
        cumulative_counts = np.cumsum(counts)
        row_count = cumulative_counts[-1]
        q1, q3 = distinct_values[cumulative_counts.searchsorted([row_count / 4, row_count * 0.75])]
        if distinct_values.dtype.kind == "i":
            width = np.gcd.reduce(np.diff(distinct_values))
        else:
            width = (q3 - q1) / row_count ** (1 / 3)
        return cls(q1 - 8 * (q3 - q1), width, int(17 * (q3 - q1) / width))

    @classmethod
    def from_values(cls, values: Column) -> "Binning":
        """Uses one bin for each integer, or the quartiles of a subsample of floats."""
        if values.dtype.kind == "i":
            low = values.min()
            return cls(low, 1, values.max() - low + 1, is_clipped=False)
        q1, q3 = np.quantile(values[:: max(1, len(values) // 10_000)], [0.25, 0.75])
        width = (q3 - q1) / len(values) ** (1 / 3)
        return cls(q1 - 8 * (q3 - q1), width, int(17 * (q3 - q1) / width))

    def assign_bins(self, values: Column) -> BinIndices:
        if values.dtype.kind == "i":
            bins = np.subtract(values, int(self.low))
            if self.width != 1:
                bins //= int(self.width)
            return np.clip(bins, 0, self.bin_count - 1, out=bins) if self.is_clipped else bins
        offsets = np.subtract(values, self.low)
        offsets *= 1 / self.width
        return np.clip(offsets, 0, self.bin_count - 1, out=offsets).astype(np.intp)

    def sample_in_bins(self, bins: BinIndices, rng: np.random.Generator) -> Column:
        if self.width == 1:
            return bins + int(self.low)
        return (bins + rng.random(len(bins))) * self.width + self.low


@dataclass(frozen=True)
class Plan:
    """A fitted repair. The arrays have one entry for each bin, except `repeated_values`."""

    binning: Binning
    target_counts: Floats
    resample_probabilities: Floats
    heaping_periods: NDArray[np.int64]
    """For a heaped bin, the width of the interval within which its rows move; otherwise 0."""
    repeated_values: Column | None = None
    """Repeated values of a continuous column, all of whose rows are resampled."""

    def repair_values(self, values: Column, bins: BinIndices | None = None) -> Column:
        """Returns a repaired copy of `values`. `bins` are their bin indices, if already known."""
        rng, repaired = np.random.default_rng(0), values.copy()
        if self.resample_probabilities.any():
            bins = self.binning.assign_bins(values) if bins is None else bins
            self.resample_excess(repaired, bins, rng)
        if self.repeated_values is not None:
            rows = np.flatnonzero(np.isin(values, self.repeated_values))
            repaired[rows] = self.binning.sample_in_bins(self.sample_bins(len(rows), rng), rng)
        return repaired

    def resample_excess(self, values: Column, bins: BinIndices, rng: np.random.Generator) -> None:
        """Resamples each of `values` in place, with the probability of its bin."""
        probabilities = self.resample_probabilities
        rows = np.flatnonzero((probabilities > 0).take(bins, mode="clip"))
        row_bins = bins.take(rows)
        selected = np.flatnonzero(rng.random(len(rows)) < probabilities.take(row_bins, mode="clip"))
        rows, row_bins = rows.take(selected), row_bins.take(selected)
        periods = self.heaping_periods.take(row_bins, mode="clip")
        offsets = (rng.random(len(rows)) * (periods - 1)).astype(np.intp) - periods // 2
        row_bins += offsets + (offsets >= 0)
        unheaped = np.flatnonzero(periods == 0)
        row_bins[unheaped] = self.sample_bins(len(unheaped), rng)
        values[rows] = self.binning.sample_in_bins(row_bins, rng)

    def sample_values(self, count: int) -> Column:
        rng = np.random.default_rng(0)
        return self.binning.sample_in_bins(self.sample_bins(count, rng), rng)

    def sample_bins(self, count: int, rng: np.random.Generator) -> Any:
        if count > 5000:
            return DiscreteAliasUrn(self.target_counts, random_state=rng).rvs(count)
        cumulative_counts = np.cumsum(self.target_counts)
        return cumulative_counts.searchsorted(rng.random(count) * cumulative_counts[-1])


def fit_unimodal(counts: Floats, is_inlier: NDArray[np.bool_]) -> Floats:
    weights = is_inlier + 1e-9
    mode = int(ndimage.median_filter(counts * is_inlier, 5).argmax())
    left = optimize.isotonic_regression(counts[:mode], weights=weights[:mode]).x if mode else []
    right = optimize.isotonic_regression(counts[mode:], weights=weights[mode:], increasing=False)
    return np.concatenate([left, right.x])


def score_excess(observed: Any, expected: Any) -> Any:
    """Returns the Poisson log-likelihood ratio where `observed` exceeds `expected`, else 0."""
    return special.kl_div(observed, expected + 1e-9) * (observed > expected)


def build_plan(counts: Floats, binning: Binning) -> Plan:
    """Detects heaping, spikes and excess intervals in `counts`, and returns their repair."""
    cumulative_counts = np.cumsum(counts)
    row_count = cumulative_counts[-1]
    q1, q3 = cumulative_counts.searchsorted([row_count / 4, row_count * 0.75])
    inlier_range = slice(max(0, q1 - 5 * (q3 - q1)), q3 + 5 * (q3 - q1) + 1)
    observed, penalty = counts[inlier_range].copy(), np.log(8 * len(counts) / DELTA)
    heaping_periods = np.zeros(len(counts), np.int64)
    if binning.width == 1:
        low = int(binning.low + inlier_range.start)
        multiples = {period: slice(-low % period, None, period) for period in HEAPING_PERIODS}
        scores = {
            period: score_excess(observed[bins].sum(), observed.sum() / period)
            for period, bins in multiples.items()
        }
        period = max(scores, key=scores.__getitem__)
        if scores[period] > penalty:
            heaping_periods[inlier_range][multiples[period]] = period
            observed = ndimage.uniform_filter1d(observed, period)

    is_inlier = score_excess(observed, ndimage.median_filter(observed, 5) + 1) < penalty
    while True:
        expected = fit_unimodal(observed, is_inlier)
        prefix_sums = np.zeros((2, len(observed) + 1))
        np.cumsum([observed * is_inlier, expected * is_inlier], axis=1, out=prefix_sums[:, 1:])
        gain, start, length = 0.0, 0, 0
        for width in 1 << np.arange(len(observed).bit_length() - 1):
            window_sums = prefix_sums[:, width:] - prefix_sums[:, :-width]
            gains = score_excess(*window_sums) - penalty + np.log(width)
            gain, start, length = max((gain, start, length), (gains.max(), gains.argmax(), width))
        if gain <= 0:
            break
        is_inlier[start : start + length] = False

    target_counts = np.zeros(len(counts))
    target_counts[inlier_range] = np.where(is_inlier, observed, expected)
    is_suspect = np.ones(len(counts), bool)
    is_suspect[inlier_range] = ~is_inlier | (heaping_periods[inlier_range] > 0)
    probabilities = is_suspect * np.clip((counts - target_counts) / (counts + 1e-9), 0, 1)
    return Plan(binning, target_counts, probabilities, heaping_periods)


Fitter = Callable[[Column], tuple[Plan, BinIndices | None]]
"""Returns the plan for a column, and the column's bin indices if it computed them."""


def fit_plan(values: Column) -> tuple[Plan, None]:
    distinct_values, counts = np.unique(values, return_counts=True)
    repeated_values = None
    if values.dtype.kind == "f":
        repeated_indices = np.flatnonzero(counts > 3)
        repeated_values, counts[repeated_indices] = distinct_values[repeated_indices], 0
    binning = Binning.from_counts(distinct_values, counts)
    bin_counts = np.bincount(binning.assign_bins(distinct_values), counts, binning.bin_count)
    plan = build_plan(bin_counts.astype(float), binning)
    return replace(plan, repeated_values=repeated_values), None


def fit_simplified_plan(values: Column) -> tuple[Plan, BinIndices]:
    binning = Binning.from_values(values)
    bins = binning.assign_bins(values)
    return build_plan(np.bincount(bins, minlength=binning.bin_count).astype(float), binning), bins


def repair_column(values: Column, fitter: Fitter = fit_plan) -> Column:
    plan, bins = fitter(values)
    return plan.repair_values(values, bins)
