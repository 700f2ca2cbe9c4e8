//! Unimodal densities, and monotone ones, whose mode is the first or last bin.
//!
//! The maximum-likelihood monotone density is Grenander's estimator, an isotonic regression. A
//! unimodal fit joins a non-decreasing and a non-increasing fit at the best split.

use std::iter::successors;
use std::ops::Range;

use super::bins::{Cell, collect_observed};
use super::interpolate::{ModePosition, interpolate_counts};
use super::isotonic;
use super::projection::Projection;
use super::quantile_isotonic::{compute_prefix_losses, project_with_split};

/// Splits whose distances differ by less than this are treated as tied.
const TIE_TOLERANCE: f64 = 1e-12;

/// Returns the maximum-likelihood expected counts under a non-increasing density.
pub(super) fn fit_decreasing(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let observed = collect_observed(bins, excluded_mask);
    let densities = isotonic::fit_densities(observed.len(), |range| {
        observed[range].iter().map(|bin| (bin.count, bin.width))
    });
    interpolate_counts(densities, bins, excluded_mask, ModePosition::First)
}

/// Returns the maximum-likelihood expected counts under a non-decreasing density.
pub(super) fn fit_increasing(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let observed = collect_observed(bins, excluded_mask);
    let mut densities = isotonic::fit_densities(observed.len(), |range| {
        observed[range].iter().map(|bin| (-bin.count, bin.width))
    });
    densities.iter_mut().for_each(|density| *density = density.abs());
    interpolate_counts(densities, bins, excluded_mask, ModePosition::Last)
}

/// Returns the maximum-likelihood expected counts under a unimodal density.
///
/// The optimal mode is a bin that neither the non-decreasing fit up to it nor the non-increasing
/// fit from it pools with a neighbour. The likelihood is computed only for those few bins.
pub(super) fn fit_counts(bins: &[Cell], excluded_mask: &[bool]) -> Vec<f64> {
    let observed = collect_observed(bins, excluded_mask);
    let n = observed.len();
    let mut left = PrefixFits::new(observed.iter());
    let mut right = PrefixFits::new(observed.iter().rev());
    let mut modes: Vec<usize> = (0..n)
        .filter(|&i| left.is_unpooled(i + 1, &observed[i]) & right.is_unpooled(n - i, &observed[i]))
        .collect();
    if modes.len() > 1 {
        let losses =
            modes.iter().map(|&i| -left.get_log_likelihood(i) - right.get_log_likelihood(n - i));
        modes[0] = modes[find_minimum(losses).0];
    }
    let mode = modes.first().copied().unwrap_or(0);
    let mut densities = vec![0.0; n];
    left.iter_blocks(mode).for_each(|(range, density)| densities[range].fill(density));
    right
        .iter_blocks(n - mode)
        .for_each(|(range, density)| densities[n - range.end..n - range.start].fill(density));
    interpolate_counts(densities, bins, excluded_mask, ModePosition::Anywhere)
}

/// The non-decreasing fit to every prefix of some bins, indexed by prefix length. Each fit is the
/// fit to a shorter prefix followed by one block.
struct PrefixFits(Vec<LastBlock>);

#[derive(Clone, Copy)]
struct LastBlock {
    count: f64,
    width: f64,
    start: usize,
    /// The log-likelihood of the entire prefix, or NaN until it is computed.
    log_likelihood: f64,
}

impl PrefixFits {
    fn new<'a>(bins: impl ExactSizeIterator<Item = &'a Cell>) -> PrefixFits {
        // The empty prefix has a negative density, so that no block is pooled with it.
        let empty = LastBlock { count: -1.0, width: 0.0, start: 0, log_likelihood: 0.0 };
        let mut blocks = vec![empty; bins.len() + 1];
        for (i, bin) in bins.enumerate() {
            let (mut count, mut width, mut start) = (bin.count, bin.width, i);
            while blocks[start].count * width >= count * blocks[start].width {
                let last = blocks[start];
                (count, width, start) = (count + last.count, width + last.width, last.start);
            }
            blocks[i + 1] = LastBlock { count, width, start, log_likelihood: f64::NAN };
        }
        PrefixFits(blocks)
    }

    /// Returns `true` if the fit to the prefix of `length` ends at the density of its `last_bin`,
    /// up to rounding error.
    fn is_unpooled(&self, length: usize, last_bin: &Cell) -> bool {
        self.0[length].count * last_bin.width
            <= last_bin.count * self.0[length].width * (1.0 + 1e-9)
    }

    /// Yields the bin range and density of each block in the prefix of `length`, last block first.
    fn iter_blocks(&self, length: usize) -> impl Iterator<Item = (Range<usize>, f64)> {
        let ends = successors(Some(length), |&end| Some(self.0[end].start));
        ends.take_while(|&end| end > 0)
            .map(|end| (self.0[end].start..end, self.0[end].count / self.0[end].width))
    }

    /// Returns the log-likelihood of the prefix of `length`, and caches it.
    fn get_log_likelihood(&mut self, length: usize) -> f64 {
        let uncached = self
            .iter_blocks(length)
            .take_while(|(range, _)| self.0[range.end].log_likelihood.is_nan());
        for (range, density) in uncached.collect::<Vec<_>>().into_iter().rev() {
            let block_term = self.0[range.end].count * libm::log(density.max(f64::MIN_POSITIVE));
            self.0[range.end].log_likelihood = self.0[range.start].log_likelihood + block_term;
        }
        self.0[length].log_likelihood
    }
}

/// Projects the normalized `bins` onto the unimodal densities, by branch and bound over the split.
///
/// For any Lagrange multiplier, two passes give a lower bound on the distance at every split. No
/// single multiplier need be tight for all splits, so the split with the lowest bound is solved,
/// and its multiplier is used next.
pub(super) fn project_bins(bins: &[Cell]) -> Projection {
    let mut lower_bounds = vec![0.0; bins.len() + 1];
    let mut solve_next_split = |multiplier: f64, best_distance: f64| {
        let left_losses = compute_prefix_losses(bins.iter(), multiplier);
        let right_losses = compute_prefix_losses(bins.iter().rev(), multiplier);
        for ((bound, left), right) in
            lower_bounds.iter_mut().zip(left_losses).zip(right_losses.iter().rev())
        {
            *bound = f64::max(*bound, left + right);
        }
        let (split, bound) = find_minimum(lower_bounds.iter().copied());
        lower_bounds[split] = f64::INFINITY;
        (bound < best_distance - TIE_TOLERANCE).then(|| project_with_split(bins, split))
    };
    let (mut best, mut multiplier) =
        solve_next_split(0.5, f64::INFINITY).unwrap_or_else(|| project_with_split(bins, 0));
    while let Some((candidate, next_multiplier)) = solve_next_split(multiplier, best.distance) {
        multiplier = next_multiplier;
        best = best.min_by_distance(candidate);
    }
    best
}

/// Returns the index and value of the first minimum of `values`.
fn find_minimum(values: impl Iterator<Item = f64>) -> (usize, f64) {
    values
        .enumerate()
        .fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
}
