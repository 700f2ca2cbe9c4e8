//! Estimation of how many rows were rounded to each heap, and from which values.
//!
//! The model is a smooth true density, of which a fraction around each heap was rounded to each
//! base. The density and the fractions are estimated alternately. The fraction at a heap is bounded
//! by those at its neighbours, so a true mode or a spike on a round value is preserved.

use std::ops::Range;

use super::Bases;
use super::component::{BaseComponent, Multiple, RoundingRule};
use super::lattice::Lattice;
use super::rule::select_rules;
use super::smooth::{convolve_triangular, estimate_density};
use crate::repair::WeightedBin;
use crate::repair::detect::priors::MAX_ZERO_HEAP_VARIATION;
use crate::repair::grid::Grid;
use crate::repair::target::Transport;

const ITERATION_COUNT: usize = 6;
/// The iteration after which the density is accurate enough to select the rounding rules.
const RULE_ITERATION_INDEX: usize = 1;
/// The fraction of the rows that is assumed to escape rounding when the rules are compared.
const MIN_UNROUNDED_FRACTION: f64 = 0.005;
/// The unrounded rows are smoothed with a radius of at least the interquartile range over this.
const BROAD_RADIUS_DIVISOR: usize = 16;
/// Rounding ties to even looks like heaping on twice the base with about a ninth as many rows, and
/// with at most this fraction.
const MAX_TIE_FRACTION: f64 = 0.2;
/// The relative rounding error of a sum of counts.
const COUNT_TOLERANCE: f64 = 1e-9;

/// A count significantly above this multiple of its expected value is not attributed to rounding.
const MAX_COUNT_RATIO: f64 = 1.3;
/// The number of standard deviations that is significant for a heap in that test.
const HEAP_Z_SCORE: f64 = 4.0;
/// The number that is significant for a de-heaped count, which is then left out of the density.
const SPIKE_Z_SCORE: f64 = 5.0;
/// Both neighbours of such a spike have less than this fraction of its count.
const MAX_SPIKE_NEIGHBOUR_RATIO: f64 = 0.8;

/// Zeros are redistributed only if the rounding predicts this many standard deviations of them,
const ZERO_Z_SCORE: f64 = 6.0;
/// and their excess is at least this multiple of the prediction,
const MIN_ZERO_RATIO: f64 = 0.6;
/// and at most this multiple for the largest base,
const MAX_ZERO_RATIO: f64 = 1.5;
/// or this multiple for a smaller one, whose excess includes that of the larger.
const MAX_SHARED_ZERO_RATIO: f64 = 4.0;
/// The minimum number of sites in each of the two blocks that are extrapolated to 0.
const MIN_EXTRAPOLATION_PERIOD: usize = 5;

/// A heap at an end lies outside the true support if its count is within this many standard
/// deviations of the rows that were rounded to it, and twice as many below the count with true rows.
const EMPTY_END_Z_SCORE: f64 = 2.5;
/// The relative error of the predicted number of rounded rows in that test.
const EMPTY_END_RELATIVE_ERROR: f64 = 0.04;
/// The test decides only if those standard deviations are less than this fraction of the count.
const MAX_EMPTY_END_MARGIN: f64 = 0.3;

/// The fitted rounding of the rows of `lattice`.
pub(super) struct RoundingModel {
    pub lattice: Lattice,
    /// One component per base, in ascending order.
    pub components: Vec<BaseComponent>,
    /// The expected count of each site before rounding.
    pub smoothed: Vec<f64>,
    /// The expected count of each site without any rounded rows.
    pub unrounded: Vec<f64>,
    /// The negative log prior of the rounding rules.
    pub penalty: f64,
}

impl RoundingModel {
    pub fn estimate(lattice: Lattice, bases: &Bases) -> Self {
        let components = (0..bases.sizes.len()).map(|i| BaseComponent::new(&lattice, bases, i));
        let mut model = Self {
            components: components.collect(),
            lattice,
            smoothed: Vec::new(),
            unrounded: Vec::new(),
            penalty: 0.0,
        };
        // The input of the smoother: de-heaped counts and their exposures, both 0 at spikes.
        let (mut counts, mut exposures): (Vec<f64>, Vec<f64>) =
            model.lattice.sites.iter().map(|site| (site.count, site.exposure)).unzip();
        for iteration in 0..ITERATION_COUNT {
            if iteration > 0 {
                model.update_deheaped_counts(&mut counts, &mut exposures);
            }
            if let Some(zero_index) = model.lattice.zero_index {
                (counts[zero_index], exposures[zero_index]) = (0.0, 0.0);
            }
            model.smoothed = model.smooth_counts(&counts, &exposures, 0);
            let unrounded_estimates = model.estimate_unrounded_counts(&exposures);
            let mut explained = unrounded_estimates.clone();
            let may_move_zeros = model.compute_max_variation() <= MAX_ZERO_HEAP_VARIATION;
            for component in &mut model.components {
                let counts = [&model.smoothed[..], &unrounded_estimates];
                estimate_rounded_counts(
                    component,
                    &model.lattice,
                    may_move_zeros,
                    counts,
                    &mut explained,
                );
            }
            if iteration == RULE_ITERATION_INDEX {
                model.unrounded = model.smooth_non_heaps(&exposures);
                model.penalty = select_rules(
                    &mut model.components,
                    &model.lattice,
                    &model.unrounded,
                    &unrounded_estimates,
                );
            } else if iteration == RULE_ITERATION_INDEX + 1 && may_move_zeros {
                model.remove_empty_ends();
            }
        }
        model
    }

    /// Returns the largest coefficient of variation among the heaps of one base.
    pub fn compute_max_variation(&self) -> f64 {
        self.components.iter().map(|component| component.variation).fold(0.0, f64::max)
    }

    /// Returns `true` if `double` has so few rows that ties to even at half its base may give them.
    pub fn may_imitate_ties(&self, double: &BaseComponent) -> bool {
        self.components.iter().filter(|half| 2 * half.size == double.size).any(|half| {
            self.lattice.has_ties
                && half.period.is_multiple_of(2)
                && double.sum_rounded_counts() < MAX_TIE_FRACTION * half.sum_rounded_counts()
        })
    }

    /// Returns `smoothed`, smoothed again with the bias of `unrounded`, which their ratio cancels.
    pub fn estimate_broad_counts(&self) -> Vec<f64> {
        let exposures: Vec<f64> = self.lattice.sites.iter().map(|site| site.exposure).collect();
        self.smooth_counts(&self.smoothed, &exposures, self.get_broad_radius())
    }

    /// Builds the transport plan that moves the rounded rows back to points of `grid`.
    pub fn build_transport(&self, grid: &Grid) -> Transport {
        let changes = self.sum_changes();
        let mut transport = Transport::default();
        for (site, change) in self.lattice.sites.iter().zip(changes) {
            match site.heap {
                Some(heap) if change < 0.0 => {
                    // Rounding errors must not leave a residue in a heap that is moved entirely.
                    let is_emptied = -change > heap.count * (1.0 - COUNT_TOLERANCE);
                    let weight = if is_emptied { heap.count } else { -change };
                    transport.sources.push(WeightedBin::from_point(heap.value, weight));
                }
                _ if change > 0.0 => {
                    transport.destinations.push(grid.build_bin(site.interval.clone(), change))
                }
                _ => {}
            }
        }
        transport
    }

    /// Lists the heaps outside the true support and, if the zeros stay, the values next to them,
    /// which may lack the rows that were rounded to 0.
    pub fn list_depleted_intervals(&self, bases: &Bases) -> Vec<Range<f64>> {
        let Self { lattice, components, .. } = self;
        let empty_ends = lattice.sites.iter().filter(|site| site.is_outside_support());
        let mut intervals: Vec<_> = empty_ends.map(|site| site.interval.clone()).collect();
        let mut multiples = components.iter().flat_map(|component| &component.multiples);
        let moves_zeros = multiples.any(|it| it.heap.value == 0.0 && it.rounded_count > 0.0);
        if let Some((index, largest)) = lattice.zero_index.zip(components.last())
            && !moves_zeros
        {
            let (zero, base) = (&lattice.sites[index].interval, bases.to_value(largest.size));
            intervals.extend(match largest.rule {
                RoundingRule::Down => vec![zero.end..base - zero.end],
                _ => vec![-0.5 * base..zero.start, zero.end..0.5 * base],
            });
        }
        intervals
    }

    /// Returns the expected count of every site, from the `counts` of those with `exposures`. The
    /// radius of the kernel is half of the largest base, or `min_radius` sites if that is more.
    fn smooth_counts(&self, counts: &[f64], exposures: &[f64], min_radius: usize) -> Vec<f64> {
        let radius = min_radius.max(self.lattice.periods[self.components.len() - 1] / 2);
        let densities = estimate_density(counts, exposures, radius).into_iter();
        densities.zip(&self.lattice.sites).map(|(density, site)| density * site.exposure).collect()
    }

    fn get_broad_radius(&self) -> usize {
        self.lattice.central_site_count / BROAD_RADIUS_DIVISOR
    }

    /// Returns the net change of each site when the rounding is undone.
    fn sum_changes(&self) -> Vec<f64> {
        let mut changes = vec![0.0; self.smoothed.len()];
        for component in &self.components {
            component.redistribute_rows(&self.smoothed, &mut changes);
        }
        changes
    }

    /// Estimates the unrounded count of every site from the sites that are neither heaps nor
    /// spikes, which have no `inlier_exposures`.
    fn smooth_non_heaps(&self, inlier_exposures: &[f64]) -> Vec<f64> {
        let sites = self.lattice.sites.iter().zip(inlier_exposures);
        let (counts, exposures): (Vec<f64>, Vec<f64>) = sites
            .map(|(site, &exposure)| match site.heap.is_none() && exposure > 0.0 {
                true => (site.count, exposure),
                false => (0.0, 0.0),
            })
            .unzip();
        let unrounded = self
            .smooth_counts(&counts, &exposures, self.get_broad_radius())
            .into_iter()
            .zip(&self.smoothed);
        unrounded.map(|(count, total)| count.max(MIN_UNROUNDED_FRACTION * total)).collect()
    }

    /// Sets `counts` and `exposures` to those of the sites with the rounding undone. Both are 0 at
    /// the spikes that rounding does not explain, which would bias the density.
    fn update_deheaped_counts(&self, counts: &mut [f64], exposures: &mut [f64]) {
        let (sites, changes) = (&self.lattice.sites, self.sum_changes());
        for (i, (site, &expected)) in sites.iter().zip(&self.smoothed).enumerate() {
            let count = site.count + changes[i];
            let exceeds_neighbour = |j: usize| {
                let limit = MAX_SPIKE_NEIGHBOUR_RATIO * count;
                sites.get(j).is_none_or(|other| other.count + changes[j] < limit)
            };
            let is_spike = is_above_expected(count, expected, SPIKE_Z_SCORE)
                && exceeds_neighbour(i.wrapping_sub(1))
                && exceeds_neighbour(i + 1);
            let is_excluded = is_spike || site.exposure == 0.0;
            (counts[i], exposures[i]) =
                if is_excluded { (0.0, 0.0) } else { (count, site.exposure) };
        }
    }

    /// Estimates the count of each site without the rows that were rounded to it: its smoothed
    /// count, times the ratio of observed to smoothed counts at the nearby sites that are not heaps.
    fn estimate_unrounded_counts(&self, inlier_exposures: &[f64]) -> Vec<f64> {
        let Self { lattice, smoothed, .. } = self;
        let convolve_non_heaps = |value_at: &dyn Fn(usize) -> f64| {
            let is_used = |i: usize| lattice.sites[i].heap.is_none() && inlier_exposures[i] > 0.0;
            let values = (0..smoothed.len()).map(|i| if is_used(i) { value_at(i) } else { 0.0 });
            convolve_triangular(&values.collect::<Vec<_>>(), (lattice.periods[0] / 2).max(2))
        };
        let observed = convolve_non_heaps(&|i| lattice.sites[i].count);
        let expected = convolve_non_heaps(&|i| smoothed[i]);
        let estimate_count = |i: usize| {
            if expected[i] > 0.0 {
                smoothed[i] * observed[i] / expected[i]
            } else {
                lattice.sites[i].count
            }
        };
        let mut counts: Vec<f64> = (0..smoothed.len()).map(estimate_count).collect();
        if let Some(zero_index) = lattice.zero_index {
            counts[zero_index] = extrapolate_count(lattice, zero_index).unwrap_or(0.0);
        }
        counts
    }

    /// Removes from the true support each end that holds only rounded rows, such as 0 if the true
    /// values start at 1.
    fn remove_empty_ends(&mut self) {
        for site_index in [0, self.lattice.sites.len().saturating_sub(1)] {
            if self.lattice.is_at_column_end(site_index) && self.is_empty_end(site_index) {
                self.lattice.sites[site_index].exposure = 0.0;
                self.lattice.zero_index.take_if(|index| *index == site_index);
            }
        }
    }

    fn is_empty_end(&self, site_index: usize) -> bool {
        // The rounded fraction of each base, and the unrounded rows that it applies to.
        let measure_window = |component: &BaseComponent| {
            let index = component.multiples.iter().position(|it| it.site_index == site_index)?;
            let window_count =
                component.sum_window(&component.multiples[index], component.rule, &self.unrounded);
            let fraction = component.iter_neighbour_fractions(index).next()?;
            Some((fraction, window_count - self.unrounded[site_index]))
        };
        let windows = self.components.iter().filter_map(measure_window);
        let (fraction, product) =
            windows.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.0 * it.1));
        let (count, rounded) = (self.lattice.sites[site_index].count, product / (1.0 - fraction));
        let variance = count / (1.0 - fraction) + (EMPTY_END_RELATIVE_ERROR * rounded).powi(2);
        let margin = EMPTY_END_Z_SCORE * variance.sqrt();
        (count - rounded).abs() < margin
            && margin < MAX_EMPTY_END_MARGIN * count
            && rounded + self.smoothed[site_index] - count > 2.0 * margin
    }
}

/// Returns `true` if `count` is `z_score` standard deviations above what `expected` allows.
fn is_above_expected(count: f64, expected: f64, z_score: f64) -> bool {
    count > MAX_COUNT_RATIO * expected + z_score * (expected + 1.0).sqrt()
}

/// Extrapolates the counts of the sites that are not heaps log-linearly to the site at `end_index`.
/// Smoothing alone would flatten the slope at that boundary.
fn extrapolate_count(lattice: &Lattice, end_index: usize) -> Option<f64> {
    let period = lattice.periods[0].max(MIN_EXTRAPOLATION_PERIOD);
    // Returns the mean density and the mean distance of the sites at `distances`.
    let average_sites = |distances: Range<usize>| {
        let (mut count, mut exposure, mut moment) = (0.0, 0.0, 0.0);
        for distance in distances {
            let index = if end_index == 0 { distance } else { end_index.checked_sub(distance)? };
            let site = lattice.sites.get(index)?;
            if site.heap.is_none() {
                (count, exposure) = (count + site.count, exposure + site.exposure);
                moment += site.exposure * distance as f64;
            }
        }
        (count > 0.0).then(|| (count / exposure, moment / exposure))
    };
    let (near_density, near_distance) = average_sites(1..period)?;
    let (far_density, far_distance) = average_sites(period..2 * period)?;
    let exponent = near_distance / (far_distance - near_distance);
    Some(
        lattice.sites[end_index].exposure
            * near_density
            * libm::pow(near_density / far_density, exponent),
    )
}

/// Estimates how many rows at each multiple of `component` were rounded to its base, beyond the
/// counts already `explained`, and adds them to `explained`. `smoothed` and `unrounded` are the
/// expected counts of each site before rounding, and without any rounded rows.
fn estimate_rounded_counts(
    component: &mut BaseComponent,
    lattice: &Lattice,
    may_move_zeros: bool,
    [smoothed, unrounded]: [&[f64]; 2],
    explained: &mut [f64],
) {
    for i in 0..component.multiples.len() {
        let window_count = component.sum_window(&component.multiples[i], component.rule, smoothed);
        let multiple = &mut component.multiples[i];
        multiple.window_count = window_count;
        multiple.baseline_count = explained[multiple.site_index];
        let unexplained = lattice.sites[multiple.site_index].count - multiple.baseline_count;
        multiple.rounded_count = unexplained.min(multiple.heap.count);
    }
    let bound_rounded_count = |(i, multiple): (usize, &Multiple)| {
        let Multiple { site_index, heap, window_count, baseline_count, rounded_count, .. } =
            *multiple;
        let (site, is_owned) = (&lattice.sites[site_index], component.owns(multiple));
        if lattice.zero_index == Some(site_index) {
            // Zeros are true values, unless their excess is significant and close to `predicted`.
            // `smoothed` is too low next to them while they stay, so it cannot predict them.
            let predicted = component.predict_end_count(i, unrounded).unwrap_or(0.0);
            let max_ratio = if is_owned { MAX_ZERO_RATIO } else { MAX_SHARED_ZERO_RATIO };
            let is_heap = may_move_zeros
                && predicted > ZERO_Z_SCORE * heap.count.sqrt()
                && (MIN_ZERO_RATIO..max_ratio).contains(&(rounded_count / predicted));
            return if is_heap { predicted.min(rounded_count) } else { 0.0 };
        }
        let (sum, max, side_count) = component
            .iter_neighbour_fractions(i)
            .fold((0.0, 0.0, 0.0), |(sum, max, n), x| (sum + x, x.max(max), n + 1.0));
        let predicted = max * window_count;
        let is_too_large = !site.is_outside_support()
            && is_above_expected(site.count, baseline_count + predicted, HEAP_Z_SCORE);
        let count = match (is_owned, is_too_large) {
            // A multiple of a larger base also receives rows that were rounded to this one.
            (false, _) => window_count * sum / f64::max(side_count, 1.0),
            // An unexplained point mass at an end of the column is a cap, and stays whole.
            (true, true) if lattice.is_at_column_end(site_index) => 0.0,
            (true, true) => predicted,
            (true, false) => rounded_count,
        };
        if window_count > 0.0 { count.min(rounded_count).max(0.0) } else { 0.0 }
    };
    let counts: Vec<f64> =
        component.multiples.iter().enumerate().map(bound_rounded_count).collect();
    for (multiple, count) in component.multiples.iter_mut().zip(counts) {
        multiple.rounded_count = count;
        explained[multiple.site_index] += count;
    }
}
