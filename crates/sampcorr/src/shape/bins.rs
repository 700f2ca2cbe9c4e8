//! Histogram bins: their validation, and the operations that all fits share.
//!
//! A bin is *observed* unless its entry in `excluded_mask` is set.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::ShapeError;

/// Sums and products of counts up to this limit are finite.
const MAX_COUNT: f64 = 1e100;

/// The product of a few widths in this range neither overflows nor underflows.
const SAFE_WIDTHS: RangeInclusive<f64> = 1e-30..=1e30;

/// A histogram bin: an interval and its count.
///
/// The bins of a histogram are sorted and adjacent, and may differ in width. A value on a grid is
/// the bin that is centred on it and one step wide. Distances are computed from the widths, so
/// large centres cause no loss of precision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    /// The midpoint of the interval.
    pub centre: f64,
    /// The length of the interval, which is positive.
    pub width: f64,
    /// The total weight in the interval, which may be fractional.
    pub count: f64,
}

impl Cell {
    /// Creates a bin of `width` around `centre` that holds `count`.
    ///
    /// # Errors
    ///
    /// [`ShapeError::InvalidBin`] unless `centre` is finite, `width` is finite and positive, and
    /// `count` is from 0 to 10¹⁰⁰.
    pub fn new(centre: f64, width: f64, count: f64) -> Result<Cell, ShapeError> {
        let bin = Cell { centre, width, count };
        if bin.is_valid() { Ok(bin) } else { Err(ShapeError::InvalidBin(bin)) }
    }

    /// Creates one bin of width 1 for each of `counts`, centred on its index.
    ///
    /// # Errors
    ///
    /// [`ShapeError::InvalidBin`] for the first count that is not from 0 to 10¹⁰⁰.
    pub fn from_counts(counts: &[f64]) -> Result<Vec<Cell>, ShapeError> {
        counts.iter().enumerate().map(|(i, &count)| Cell::new(i as f64, 1.0, count)).collect()
    }

    pub(crate) fn density(&self) -> f64 {
        self.count / self.width
    }

    /// The distance to the centre of the adjacent bin `next`.
    pub(super) fn distance_to(&self, next: &Cell) -> f64 {
        0.5 * (self.width + next.width)
    }

    pub(super) fn is_valid(&self) -> bool {
        self.centre.is_finite()
            & (self.width > 0.0)
            & self.width.is_finite()
            & (0.0..=MAX_COUNT).contains(&self.count)
    }
}

/// Calls `estimate` with the valid `bins`, the same bins after [`rescale_widths`], and one mask
/// entry for each. Returns `None` if no count is observed.
pub(super) fn estimate_on_valid_bins<T>(
    bins: &[Cell],
    excluded_mask: &[bool],
    estimate: impl FnOnce(&[Cell], &[Cell], &[bool]) -> T,
) -> Option<T> {
    let estimate_if_nonempty = |unscaled: &[Cell], scaled: &[Cell], excluded_mask: &[bool]| {
        let has_counts = iter_observed(scaled, excluded_mask).any(|(_, bin)| bin.count > 0.0);
        has_counts.then(|| estimate(unscaled, scaled, excluded_mask))
    };
    let is_safe = |bin: &Cell| bin.is_valid() & SAFE_WIDTHS.contains(&bin.width);
    if excluded_mask.len() == bins.len() && bins.iter().all(is_safe) {
        return estimate_if_nonempty(bins, bins, excluded_mask);
    }
    let padded_mask = excluded_mask.iter().copied().chain(std::iter::repeat(false));
    let (valid_bins, excluded_mask): (Vec<Cell>, Vec<bool>) =
        bins.iter().copied().zip(padded_mask).filter(|(bin, _)| bin.is_valid()).unzip();
    estimate_if_nonempty(&valid_bins, &rescale_widths(&valid_bins), &excluded_mask)
}

/// Like [`estimate_on_valid_bins`], for a `fit` that returns one count per bin. Invalid bins get 0.
pub(super) fn fit_valid_bins(
    bins: &[Cell],
    excluded_mask: &[bool],
    fit: impl FnOnce(&[Cell], &[Cell], &[bool]) -> Vec<f64>,
) -> Vec<f64> {
    insert_zeros_for_invalid(
        bins,
        estimate_on_valid_bins(bins, excluded_mask, fit).unwrap_or_default(),
    )
}

/// If any width is outside [`SAFE_WIDTHS`], divides all by their median and clamps them to it.
pub(super) fn rescale_widths(bins: &[Cell]) -> Cow<'_, [Cell]> {
    if bins.iter().all(|bin| SAFE_WIDTHS.contains(&bin.width)) {
        return bins.into();
    }
    let mut widths: Vec<f64> = bins.iter().map(|bin| bin.width).collect();
    let median = *widths.select_nth_unstable_by((bins.len() - 1) / 2, f64::total_cmp).1;
    let rescale = |width: f64| (width / median).clamp(*SAFE_WIDTHS.start(), *SAFE_WIDTHS.end());
    bins.iter().map(|bin| Cell { width: rescale(bin.width), ..*bin }).collect()
}

/// Expands `values`, which correspond to the valid `bins`, to one per bin. Missing values are 0.
pub(super) fn insert_zeros_for_invalid(bins: &[Cell], values: Vec<f64>) -> Vec<f64> {
    if values.len() == bins.len() {
        return values;
    }
    let mut values = values.into_iter();
    bins.iter().map(|bin| if bin.is_valid() { values.next().unwrap_or(0.0) } else { 0.0 }).collect()
}

/// Yields the observed bins with their indices.
pub(super) fn iter_observed<'a>(
    bins: &'a [Cell],
    excluded_mask: &'a [bool],
) -> impl DoubleEndedIterator<Item = (usize, &'a Cell)> + Clone {
    bins.iter().enumerate().filter(|&(i, _)| !excluded_mask[i])
}

/// Returns the observed bins as a contiguous slice.
pub(super) fn collect_observed<'a>(bins: &'a [Cell], excluded_mask: &[bool]) -> Cow<'a, [Cell]> {
    if !excluded_mask.contains(&true) {
        return bins.into();
    }
    let mut observed = Vec::with_capacity(bins.len());
    observed.extend(iter_observed(bins, excluded_mask).map(|(_, bin)| *bin));
    observed.into()
}

pub(super) fn sum_observed(bins: &[Cell], excluded_mask: &[bool]) -> f64 {
    iter_observed(bins, excluded_mask).map(|(_, bin)| bin.count).sum()
}

/// Scales `weights` so that they sum to the total count over the observed bins. Returns zeros if
/// the observed bins have no weight.
pub(super) fn scale_to_observed(
    mut weights: Vec<f64>,
    bins: &[Cell],
    excluded_mask: &[bool],
) -> Vec<f64> {
    let (count, weight) = iter_observed(bins, excluded_mask)
        .fold((0.0, 0.0), |(count, weight), (i, bin)| (count + bin.count, weight + weights[i]));
    let scale = if weight > 0.0 { count / weight } else { 0.0 };
    weights.iter_mut().for_each(|weight| *weight *= scale);
    weights
}

/// Returns the index of the bin in which the cumulative observed count reaches `rank`, and the
/// fraction of that bin's count that lies below `rank`.
pub(super) fn locate_rank(bins: &[Cell], excluded_mask: &[bool], mut rank: f64) -> (usize, f64) {
    let mut last = 0;
    for (i, bin) in iter_observed(bins, excluded_mask).filter(|(_, bin)| bin.count > 0.0) {
        if bin.count >= rank {
            return (i, rank / bin.count);
        }
        (last, rank) = (i, rank - bin.count);
    }
    (last, 1.0)
}

/// Computes the edges of `bins` relative to the lower edge of `bins[origin_index]`.
///
/// Each bin is at least 10⁻¹⁴ times as wide as its distance from the origin, so that the edges are
/// distinct in floating point.
pub(super) fn compute_edges(bins: &[Cell], origin_index: usize) -> Vec<f64> {
    let add_width =
        |distance: f64, bin: &Cell| (distance + bin.width).max(distance * (1.0 + 1e-14));
    let mut edges = vec![0.0; bins.len() + 1];
    for i in (0..origin_index).rev() {
        edges[i] = -add_width(-edges[i + 1], &bins[i]);
    }
    for i in origin_index..bins.len() {
        edges[i + 1] = add_width(edges[i], &bins[i]);
    }
    edges
}

/// Returns a copy of `bins` with the given `counts`.
pub(super) fn replace_counts(bins: &[Cell], counts: impl IntoIterator<Item = f64>) -> Vec<Cell> {
    bins.iter().zip(counts).map(|(bin, count)| Cell { count, ..*bin }).collect()
}
