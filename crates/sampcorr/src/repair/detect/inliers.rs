//! The rows that every explanation must account for: the column without its far extremes.

use super::adjustment::Adjustment;
use super::filtered_column::FilteredColumn;
use super::histogram::Binning;
use super::priors::SENTINEL_DELTA_FRACTION;
use super::sentinel::find_inlier_bins;
use crate::repair::grid::Grid;
use crate::repair::sketch::ClippedCounts;
use crate::repair::{EmpiricalDistribution, Heaping, InvalidInput, Options};
use crate::shape::Shape;

/// The length of each empty tail that a normal fit includes, in interquartile ranges.
const NORMAL_TAIL_LENGTH: f64 = 4.0;

pub(super) struct Inliers<'a> {
    pub options: &'a Options,
    /// The values whose counts are excluded from fits.
    pub excluded_values: &'a [f64],
    pub column: EmpiricalDistribution,
    pub clipped: ClippedCounts,
    /// The decimal grid of `column`.
    pub grid: Grid,
    /// The grid of a [`Shape::Pmf`] table.
    table_grid: Option<Grid>,
    /// The minimum and maximum inlier.
    pub range: (f64, f64),
    /// The range in which the shape must hold.
    pub support: (f64, f64),
}

impl<'a> Inliers<'a> {
    /// Splits `filtered` into its inliers and one adjustment per value beyond the shape's tails.
    ///
    /// # Errors
    ///
    /// Those of [`FilteredColumn::compute_support`].
    pub fn split_sentinels(
        filtered: &'a FilteredColumn,
    ) -> Result<(Self, Vec<Adjustment>), InvalidInput> {
        let FilteredColumn { column, value_range, excluded_values, options } = filtered;
        let summarize = |column: &EmpiricalDistribution| {
            let clipped = ClippedCounts::from_distribution(column);
            let grid = match options.heaping {
                Heaping::Bases(_) => Grid::infer_beneath_heaping(&clipped, options.step),
                _ => Grid::infer(&clipped, options.step),
            };
            (clipped, grid)
        };
        let (clipped, grid) = summarize(column);
        let delta = SENTINEL_DELTA_FRACTION * options.delta;
        let mut bin_range = find_inlier_bins(column, &clipped, &grid, &options.shape, delta);
        if let Shape::Pmf(table) = &options.shape {
            let (first, last) =
                (table.entries()[0].0, table.entries()[table.entries().len() - 1].0);
            bin_range.start = bin_range.start.min(column.find_bin_index(first));
            bin_range.end = bin_range.end.max(column.find_bin_index(last.next_up()));
        }
        let (bins, start, end) = (column.bins(), bin_range.start, bin_range.end);
        let sentinels = bins[..start].chunks(1).chain(bins[end..].chunks(1));
        let adjustments: Vec<Adjustment> = sentinels.map(Adjustment::from_sentinel).collect();
        let range = (
            if start == 0 { value_range.0 } else { bins[start].low },
            if end == bins.len() { value_range.1 } else { bins[end - 1].high },
        );

        let column = column.slice(bin_range);
        let (clipped, grid) =
            if adjustments.is_empty() { (clipped, grid) } else { summarize(&column) };
        let mut support = filtered.compute_support(range, &grid)?;
        if options.shape == Shape::Normal {
            // A Gaussian is unbounded, so without `min` or `max` its empty tails are in the fit.
            let length = NORMAL_TAIL_LENGTH * (clipped.quantile(0.75) - clipped.quantile(0.25));
            support.0 -= if options.min.is_none() { length } else { 0.0 };
            support.1 += if options.max.is_none() { length } else { 0.0 };
        }
        let table_grid = filtered.build_table_grid(&column);
        let inliers =
            Self { options, excluded_values, column, clipped, grid, table_grid, range, support };
        Ok((inliers, adjustments))
    }

    /// The grid of the shape's table if there is one, and otherwise the decimal grid.
    pub fn get_visible_grid(&self) -> &Grid {
        self.table_grid.as_ref().unwrap_or(&self.grid)
    }

    /// Returns the grids other than the decimal one that the values may lie on. There are none if
    /// the options declare the grid, by a step or a table.
    pub fn propose_hidden_grids(&self) -> Vec<Grid> {
        if self.options.step.is_some() || self.table_grid.is_some() {
            return Vec::new();
        }
        let converted = self.grid.propose_unit_conversion(&self.clipped, self.support);
        let irregular = self.grid.propose_irregular_points(&self.column, &self.clipped);
        converted.into_iter().chain(irregular).collect()
    }

    /// Returns the binning of `range` on `grid`.
    pub fn create_binning<'g>(&self, grid: &'g Grid, range: (f64, f64)) -> Binning<'g> {
        let is_table = matches!(self.options.shape, Shape::Pmf(_));
        let point_limit = if is_table { f64::INFINITY } else { 0.0 };
        Binning::new(&self.clipped, grid, range, self.options.step, point_limit)
    }
}
