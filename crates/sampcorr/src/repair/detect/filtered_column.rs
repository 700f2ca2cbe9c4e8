//! Filtering of a column by the declared values and range, and by its screening.

use std::borrow::Cow;

use crate::repair::grid::Grid;
use crate::repair::{EmpiricalDistribution, Finding, InvalidInput, Options, Tally, WeightedBin};
use crate::shape::Shape;

/// The rows that are tested against the shape: those that `options` neither rejects nor keeps.
pub(super) struct FilteredColumn<'a> {
    pub column: EmpiricalDistribution,
    /// The minimum and maximum value that passes the filter, including values with a count of 0.
    pub value_range: (f64, f64),
    /// The codes and the values in `options.keep`, whose counts are excluded from fits.
    pub excluded_values: Vec<f64>,
    pub options: &'a Options,
}

impl<'a> FilteredColumn<'a> {
    /// Returns the filtered and the unfiltered distribution of `tally`. The values of the `screened`
    /// findings are filtered out too.
    pub fn new(
        tally: &Tally,
        options: &'a Options,
        screened: &[Finding],
    ) -> (Self, EmpiricalDistribution) {
        let passes_filter = |bin: &&WeightedBin| {
            let is_kept = bin.is_point() && options.keep.contains(&bin.low);
            let is_screened = screened.iter().any(|finding| finding.covers(bin.midpoint()));
            !is_kept && !is_screened && !options.excludes_value(bin.midpoint())
        };
        // The distribution omits values with a count of 0, which still extend the range.
        let unfiltered = EmpiricalDistribution::from(tally);
        let has_all_values = tally.distinct_count() == Some(unfiltered.bins().len());
        let bins: Cow<[WeightedBin]> =
            if has_all_values { unfiltered.bins().into() } else { tally.to_weighted_bins().into() };
        let iter_filtered = || bins.iter().filter(passes_filter);
        let end_bins = iter_filtered().next().zip(iter_filtered().next_back());
        let listed_range = end_bins.map_or((0.0, 0.0), |(first, last)| (first.low, last.high));
        let screened_codes = screened.iter().filter(|it| it.from == it.to).map(|it| it.from);
        let excluded_values: Vec<f64> = options
            .iter_codes()
            .chain(options.keep.iter().copied())
            .chain(screened_codes)
            .collect();
        let has_no_filter = excluded_values.is_empty()
            && screened.is_empty()
            && options.min.or(options.max).is_none();
        let column =
            if has_no_filter { unfiltered.clone() } else { iter_filtered().copied().collect() };
        (Self { column, value_range: listed_range, excluded_values, options }, unfiltered)
    }

    /// Returns the support of the true distribution: `inlier_range` extended to the values of a
    /// [`Shape::Pmf`] table, with `options.min` and `options.max` rounded inwards to `grid`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput::Precision`] if the support is too narrow for `f64` to resolve at its
    /// magnitude, and [`InvalidInput::Span`] if it is wider than 1e150.
    pub fn compute_support(
        &self,
        inlier_range: (f64, f64),
        grid: &Grid,
    ) -> Result<(f64, f64), InvalidInput> {
        let (mut low, mut high) = inlier_range;
        if let Shape::Pmf(table) = &self.options.shape {
            let values = table.entries().iter().map(|entry| entry.0);
            let allowed = values.filter(|&value| !self.options.excludes_value(value));
            (low, high) = (allowed.clone().fold(low, f64::min), allowed.fold(high, f64::max));
        }
        let round_up = |min: f64| grid.interval_after(grid.edge_before(min)).point;
        let round_down = |max: f64| grid.interval_before(grid.edge_after(max)).point;
        let low = self.options.min.map_or(low, |min| round_up(min).min(high));
        let high = self.options.max.map_or(high, |max| round_down(max).max(low));
        let max_magnitude = low.abs().max(high.abs());
        let lacks_precision = max_magnitude > 9e15 && high - low < 1e-13 * max_magnitude;
        if lacks_precision {
            Err(InvalidInput::Precision)
        } else if high - low > 1e150 {
            Err(InvalidInput::Span)
        } else {
            Ok((low, high))
        }
    }

    /// Builds a grid with one point for each value of `column` and of the [`Shape::Pmf`] table.
    /// Returns `None` for other shapes, or if `options.step` is set.
    pub fn build_table_grid(&self, column: &EmpiricalDistribution) -> Option<Grid> {
        let Shape::Pmf(table) = &self.options.shape else { return None };
        let table_values =
            table.entries().iter().map(|entry| WeightedBin::from_point(entry.0, 1.0));
        let column_values =
            column.bins().iter().map(|bin| WeightedBin::from_point(bin.midpoint(), 1.0));
        let union: EmpiricalDistribution = table_values.chain(column_values).collect();
        let points = union.bins().iter().map(|bin| bin.low).collect();
        self.options.step.is_none().then(|| Grid::from_points(points))
    }
}
