//! The evenly spaced lattice on which a column is de-heaped.

use std::ops::Range;

use super::Bases;
use crate::repair::detect::inliers::Inliers;
use crate::repair::grid::decimal::gcd;
use crate::shape::Shape;

const MAX_SITE_COUNT: i64 = 1 << 17;

/// If the smallest base has more grid steps than this, the sites are intervals between points,
const MAX_POINTS_PER_PERIOD: i64 = 25;
/// whose spacing divides each base by the first of these that gives an integer,
const PERIOD_DIVISORS: [i64; 3] = [4, 5, 2];
/// or by 2 first if a central period has fewer rows than this, which cannot show a slope.
const MIN_RESOLVED_ROW_COUNT: f64 = 200.0;

/// A lattice point or, if the grid is much finer than the bases, the interval between two points.
pub(super) struct Site {
    pub interval: Range<f64>,
    pub count: f64,
    /// The length of `interval` in lattice spacings, or 0 if no true value is in it.
    pub exposure: f64,
    /// Set if the site is a multiple of a base.
    pub heap: Option<Heap>,
}

impl Site {
    /// Returns `true` for a heap that holds only rows that were rounded to it.
    pub fn is_outside_support(&self) -> bool {
        self.exposure == 0.0 && self.heap.is_some_and(|heap| heap.count > 0.0)
    }
}

/// A value that is a multiple of at least one base.
#[derive(Clone, Copy)]
pub(super) struct Heap {
    pub value: f64,
    pub units: i64,
    /// The number of rows with exactly this value. Only these can be redistributed.
    pub count: f64,
    /// The index of the largest base that divides the value.
    pub base_index: usize,
}

pub(super) struct Lattice {
    pub sites: Vec<Site>,
    /// The number of sites between consecutive multiples of each base.
    pub periods: Vec<usize>,
    /// The number of sites in the interquartile range.
    pub central_site_count: usize,
    /// Whether the sites are grid points, so that a value can lie halfway between two heaps.
    pub has_ties: bool,
    /// Whether the first and the last site are the minimum and the maximum of the column.
    is_column_end: [bool; 2],
    /// The index of the site at 0, if 0 is an end at which the shape allows a point mass.
    pub zero_index: Option<usize>,
}

impl Lattice {
    pub fn new(inliers: &Inliers, bases: &Bases) -> Self {
        let Inliers { column, grid, options, excluded_values, .. } = inliers;
        let divisor = bases.sizes.iter().fold(0, |divisor, &size| gcd(divisor, size));
        let step = grid.step().and_then(|step| bases.to_units(step));
        let step = step.filter(|&step| {
            step > 0 && divisor % step == 0 && bases.sizes[0] / step <= MAX_POINTS_PER_PERIOD
        });
        let central_period_count =
            (column.quantile(0.75) - column.quantile(0.25)) / bases.to_value(divisor);
        let is_sparse = 0.5 * column.total_weight() < MIN_RESOLVED_ROW_COUNT * central_period_count;
        let mut part_counts = is_sparse.then_some(2).into_iter().chain(PERIOD_DIVISORS);
        let (spacing, sites_per_point) = match step {
            Some(step) => (step, 1),
            None => (divisor / part_counts.find(|n| divisor % n == 0).unwrap_or(1), 2),
        };
        let (low, high) = column.range().unwrap_or_default();
        let point_indices = bases.find_multiples(spacing, (low, high));
        let median_index = *bases.find_multiples(spacing, (low, column.quantile(0.5))).end();
        let first = (*point_indices.start()).max(median_index - MAX_SITE_COUNT / 4);
        let last = (*point_indices.end()).min(first + MAX_SITE_COUNT / sites_per_point);

        let build_site = |interval: Range<f64>, heap| Site {
            count: column.weight_in(interval.clone()),
            exposure: (interval.end - interval.start).max(0.0) / bases.to_value(spacing),
            interval,
            heap,
        };
        let allows_mass_at_zero = match options.shape {
            Shape::Decreasing | Shape::Convex => low == 0.0,
            Shape::Increasing => high == 0.0,
            Shape::Unimodal => low == 0.0 || high == 0.0,
            _ => false,
        };
        let (mut sites, mut zero_index) = (Vec::new(), None);
        for units in (first..=last).map(|index| index * spacing) {
            let value = bases.to_value(units);
            let base_index = bases.sizes.iter().rposition(|size| units % size == 0);
            let heap = base_index.zip(column.weight_at(value));
            let heap = heap.map(|(base_index, count)| Heap { value, units, count, base_index });
            let site = build_site(grid.edge_before(value)..grid.edge_after(value), heap);
            let end = site.interval.end;
            let is_excluded = excluded_values.contains(&value);
            if value == 0.0 && allows_mass_at_zero {
                zero_index = Some(sites.len());
            }
            sites.push(if is_excluded {
                Site { count: 0.0, exposure: 0.0, heap: None, ..site }
            } else {
                site
            });
            if sites_per_point == 2 && units < last * spacing {
                sites
                    .push(build_site(end..grid.edge_before(bases.to_value(units + spacing)), None));
            }
        }
        let periods =
            bases.sizes.iter().map(|size| (size / spacing * sites_per_point) as usize).collect();
        let is_column_end =
            [bases.to_value(first * spacing) == low, bases.to_value(last * spacing) == high];
        let site_count_per_period = (divisor / spacing * sites_per_point) as f64;
        let central_site_count =
            sites.len().min((central_period_count * site_count_per_period) as usize);
        Self {
            sites,
            periods,
            central_site_count,
            has_ties: sites_per_point == 1,
            is_column_end,
            zero_index,
        }
    }

    /// Returns `true` if the site at `site_index` is the minimum or the maximum of the column.
    pub fn is_at_column_end(&self, site_index: usize) -> bool {
        (self.is_column_end[0] && site_index == 0)
            || (self.is_column_end[1] && site_index + 1 == self.sites.len())
    }

    /// The lower edge of the first site and the upper edge of the last.
    pub fn range(&self) -> (f64, f64) {
        let ends = self.sites.first().zip(self.sites.last());
        ends.map_or((0.0, 0.0), |(first, last)| (first.interval.start, last.interval.end))
    }
}
