//! Densities whose logarithm is concave at the bin centres.

use std::ops::Range;

use super::bins::{
    Cell, compute_edges, iter_observed, locate_rank, replace_counts, scale_to_observed,
    sum_observed,
};
use super::interpolate::consume_width;
use super::projection::{Optimality, Projection};
use super::spline::{Constraint, Knot, MIN_COUNT_FRACTION, Spline};
use super::{normal, unimodal};

/// The relative width of the band to which [`search_locally`] clamps counts in its first iteration.
const INITIAL_BAND_WIDTH: f64 = 0.8;
/// The factor by which the band narrows in each iteration.
const BAND_SHRINK_FACTOR: f64 = 0.88;
const SEARCH_ITERATION_COUNT: i32 = 60;

/// A spline of the log-density. Outside `support` the maximum-likelihood density is 0.
struct LogConcaveFit {
    /// The bins from the first to the last observed one with a non-zero count.
    support: Range<usize>,
    edges: Vec<f64>,
    /// `None` if the support is a single bin.
    spline: Option<Spline>,
}

impl LogConcaveFit {
    /// Creates the initial estimate for the observed `bins`, which have the given `edges`.
    fn new(bins: &[Cell], excluded_mask: &[bool], edges: Vec<f64>) -> Self {
        let total = sum_observed(bins, excluded_mask);
        let mut nonempty = iter_observed(bins, excluded_mask)
            .filter(|(_, bin)| bin.count / total >= MIN_COUNT_FRACTION);
        let first = nonempty.next().map_or(0, |(i, _)| i);
        let support = first..nonempty.next_back().map_or(first, |(i, _)| i) + 1;
        let spline = (support.len() > 1).then(|| {
            let mut spline = Spline::new(
                Constraint::LogConcave,
                bins,
                excluded_mask,
                &edges,
                support.clone(),
                total,
            );
            spline.knots = build_initial_knots(&spline);
            spline
        });
        Self { support, edges, spline }
    }

    /// Computes the unnormalized mass of each of `bins`.
    fn compute_weights(&self, bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
        let Range { start, end } = self.support;
        let centres = self.edges.array_windows().map(|[low, high]| 0.5 * (low + high));
        let mut log_densities = match &self.spline {
            Some(spline) => spline.iter_values(centres).collect(),
            None => vec![0.0; bins.len()],
        };
        let mut weights = vec![0.0; bins.len()];
        for i in start..end {
            weights[i] = libm::exp(log_densities[i]) * bins[i].width;
        }
        // Excluded bins next to the support get the extrapolated spline, but at most its end value.
        // This stops at the first observed bin, or after the length of the support.
        let mut extrapolate = |end_index: usize, indices: &mut dyn Iterator<Item = usize>| {
            let mut remaining_width = self.edges[end] - self.edges[start];
            for i in indices.take_while(|&i| excluded_mask[i]) {
                log_densities[i] = log_densities[i].min(log_densities[end_index]);
                weights[i] = libm::exp(log_densities[i])
                    * bins[i].width
                    * consume_width(&bins[i], &mut remaining_width);
            }
        };
        extrapolate(start, &mut (0..start).rev());
        extrapolate(end - 1, &mut (end..bins.len()));
        weights
    }
}

/// Returns the maximum-likelihood expected counts under a log-concave density.
pub(super) fn fit_counts(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let mut fit =
        LogConcaveFit::new(bins, excluded_mask, compute_centred_edges(bins, excluded_mask));
    if let Some(spline) = &mut fit.spline {
        spline.optimize_knots(spline.compute_tolerance());
    }
    scale_to_observed(fit.compute_weights(bins, excluded_mask), bins, excluded_mask)
}

/// Computes the edges of `bins` relative to the median's bin, where precision matters most.
fn compute_centred_edges(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    compute_edges(bins, locate_rank(bins, excluded_mask, 0.5 * sum_observed(bins, excluded_mask)).0)
}

/// Builds a few knots on a hyperbola, located at the mean of the data and scaled by its mean
/// absolute deviation. This log-density is quadratic near the mode and linear in the tails.
fn build_initial_knots(spline: &Spline) -> Vec<Knot> {
    let points = spline.x.iter().zip(&spline.counts);
    let mean: f64 = points.clone().map(|(x, count)| x * count).sum();
    let last = spline.x.len() - 1;
    let deviation = points.map(|(x, count)| (x - mean).abs() * count).sum::<f64>();
    let mut indices: Vec<usize> = [-3.0, -1.5, -0.5, 0.5, 1.5, 3.0]
        .map(|z| spline.x[..last].partition_point(|&x| x < mean + z * deviation))
        .into_iter()
        .chain([0, last])
        .collect();
    indices.sort_unstable();
    indices.dedup();
    let to_knot = |index: usize| {
        let z = (spline.x[index] - mean) / deviation;
        Knot::new_active(index, spline.x[index], -1.5 * (2.0 + z * z).sqrt())
    };
    let mut knots: Vec<Knot> = indices.into_iter().map(to_knot).collect();
    let max_value = knots.iter().fold(f64::MIN, |max_value, knot| knot.value.max(max_value));
    knots.iter_mut().for_each(|knot| knot.value -= max_value);
    knots
}

/// Projects the normalized `bins` onto the log-concave densities, as the best of four local
/// searches. Every log-concave density is unimodal, so the unimodal projection gives a lower bound.
pub(super) fn project_bins(bins: &[Cell]) -> Projection {
    let lower_bound = unimodal::project_bins(bins).distance;
    let fit_window = |window: Range<usize>| {
        fit_counts(bins, &(0..bins.len()).map(|i| !window.contains(&i)).collect::<Vec<_>>())
    };
    let mle = Projection::new(bins, fit_window(0..bins.len()), Optimality::Local)
        .with_lower_bound(lower_bound);
    if mle.optimality == Optimality::Exact {
        return mle;
    }
    // On unequal bins a Gaussian need not be log-concave at the centres, so it is refitted.
    let gaussian_bins = replace_counts(bins, normal::project_bins(bins).mass);
    let initial_weights = [
        mle.mass.clone(),
        fit_window(find_shortest_interval(bins, 0.85)),
        fit_window(find_shortest_interval(bins, 0.5)),
        fit_counts(&gaussian_bins, &vec![false; bins.len()]),
    ];
    let best =
        initial_weights.into_iter().fold(mle, |best, weights| search_locally(bins, weights, best));
    best.with_lower_bound(lower_bound)
}

/// Finds the shortest range of the normalized `bins` whose mass is at least `min_mass`.
fn find_shortest_interval(bins: &[Cell], min_mass: f64) -> Range<usize> {
    let edges = compute_centred_edges(bins, &vec![false; bins.len()]);
    let length = |range: &Range<usize>| edges[range.end] - edges[range.start];
    let (mut best, mut start, mut mass) = (0..bins.len(), 0, 0.0);
    for (end, bin) in bins.iter().enumerate() {
        mass += bin.count;
        while start < end && mass - bins[start].count >= min_mass {
            mass -= bins[start].count;
            start += 1;
        }
        if mass >= min_mass && length(&(start..end + 1)) < length(&best) {
            best = start..end + 1;
        }
    }
    best
}

/// Starting from `initial_weights`, repeatedly fits the counts of `bins` clamped to a narrowing
/// band around the previous fit. Only the sign of a large residual then matters, as in total
/// variation. Returns the nearest of all iterates and `best`.
fn search_locally(bins: &[Cell], initial_weights: Vec<f64>, mut best: Projection) -> Projection {
    let empty_mask = vec![false; bins.len()];
    let initial = Projection::new(bins, initial_weights, Optimality::Local);
    let mut masses = initial.mass.clone();
    best = best.min_by_distance(initial);
    let edges = compute_centred_edges(bins, &empty_mask);
    let mut fit =
        LogConcaveFit::new(&replace_counts(bins, masses.iter().copied()), &empty_mask, edges);
    for iteration in 0..SEARCH_ITERATION_COUNT {
        let Some(spline) = &mut fit.spline else { break };
        let band_width = INITIAL_BAND_WIDTH * BAND_SHRINK_FACTOR.powi(iteration);
        let support = fit.support.clone();
        clamp_to_band(&bins[support.clone()], &masses[support], band_width, &mut spline.counts);
        spline.optimize_knots(1e-4 * band_width * band_width);
        let next = Projection::new(bins, fit.compute_weights(bins, &empty_mask), Optimality::Local);
        masses.clone_from(&next.mass);
        best = best.min_by_distance(next);
    }
    best
}

/// Writes to `output` the counts of `bins`, each clamped to between c and c + `band_width` times
/// its entry of `masses`. Bisection finds the c for which `output` sums to 1.
fn clamp_to_band(bins: &[Cell], masses: &[f64], band_width: f64, output: &mut [f64]) {
    let (mut min_ratio, mut step) = (1.0 - 0.5 * band_width, 0.25 * band_width);
    for _ in 0..12 {
        for ((clamped, bin), mass) in output.iter_mut().zip(bins).zip(masses) {
            *clamped = bin.count.max(mass * min_ratio).min(mass * (min_ratio + band_width));
        }
        min_ratio += if output.iter().sum::<f64>() < 1.0 { step } else { -step };
        step *= 0.5;
    }
}
