//! The grid of a column: the values that it can take.
//!
//! Each grid point has a *rounding interval* of the values that round to it, and an *edge* is the
//! boundary between two such intervals. In a continuous column every `f64` is a grid point. The
//! *latent scale* is that of the quantity before rounding.

mod conversion;
pub(crate) mod decimal;
mod irregular;
pub(crate) mod precision_change;

use std::ops::Range;

use super::{EmpiricalDistribution, WeightedBin};
use crate::repair::sketch::ClippedCounts;
use decimal::{DecimalGrid, MAX_OFF_GRID_FRACTION};

/// The fraction of the rows that may lie off the grid of a column that is declared to be heaped.
const MAX_HEAPED_OFF_GRID_FRACTION: f64 = 0.002;
/// A value within this fraction of a step from a grid point is that point.
const POINT_TOLERANCE: f64 = 1e-6;

/// A grid `point` and the interval [`lower`, `upper`) of the values that round to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundingInterval {
    pub lower: f64,
    pub point: f64,
    pub upper: f64,
}

impl RoundingInterval {
    /// Returns `true` if `x` is `point`, up to rounding error.
    pub fn is_point(&self, x: f64) -> bool {
        (self.point - x).abs() <= POINT_TOLERANCE * (self.upper - self.lower)
    }
}

/// A decimal grid, optionally overridden by explicit points within their range.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grid {
    pub decimal: DecimalGrid,
    pub explicit: Option<ExplicitGrid>,
    /// The period of the pattern that a unit conversion left in the counts, if one was detected.
    pub conversion_period: Option<f64>,
}

/// A list of grid points, whose widths on the latent scale may differ from their spacing.
#[derive(Clone, Debug)]
pub(crate) struct ExplicitGrid {
    pub points: Vec<f64>,
    /// The edges of the rounding intervals; one more than `points`.
    pub edges: Vec<f64>,
    /// The position of each edge on the latent scale.
    pub positions: Vec<f64>,
}

impl ExplicitGrid {
    /// Creates a grid of at least two sorted `points`, with edges at their midpoints.
    fn new(points: Vec<f64>) -> Self {
        let (first, last) = (&points[..2], &points[points.len() - 2..]);
        let mut edges = vec![first[0] - 0.5 * (first[1] - first[0])];
        edges.extend(points.array_windows().map(|&[a, b]| a.midpoint(b).max(a.next_up())));
        edges.push((last[1] + 0.5 * (last[1] - last[0])).max(last[1].next_up()));
        Self { points, positions: edges.clone(), edges }
    }

    /// Returns the index of the rounding interval that contains `x`, if any does.
    fn find_index(&self, x: f64) -> Option<usize> {
        let i = self.edges.partition_point(|&edge| edge <= x);
        (1..self.edges.len()).contains(&i).then(|| i - 1)
    }
}

impl Grid {
    /// Infers the decimal grid of `clipped`, or uses the multiples of `step` if they refine it.
    pub fn infer(clipped: &ClippedCounts, step: Option<f64>) -> Self {
        Self {
            decimal: DecimalGrid::infer(clipped, step, MAX_OFF_GRID_FRACTION),
            ..Self::default()
        }
    }

    /// Like [`infer`](Self::infer), for a column that is declared to be heaped. Its few unrounded
    /// rows then determine the grid.
    pub fn infer_beneath_heaping(clipped: &ClippedCounts, step: Option<f64>) -> Self {
        let decimal = DecimalGrid::infer(clipped, step, MAX_HEAPED_OFF_GRID_FRACTION);
        Self { decimal, ..Self::default() }
    }

    /// Creates a grid of exactly `points`, which must be sorted and distinct.
    pub fn from_points(points: Vec<f64>) -> Self {
        let column = points.iter().map(|&point| WeightedBin::from_point(point, 1.0)).collect();
        let explicit = (points.len() > 1).then(|| ExplicitGrid::new(points));
        Self { explicit, ..Self::infer(&ClippedCounts::from_distribution(&column), None) }
    }

    /// Returns the grid within `range` of a column that was converted from another unit and rounded
    /// again, if the counts of `clipped` have such a pattern.
    pub fn propose_unit_conversion(
        &self,
        clipped: &ClippedCounts,
        range: (f64, f64),
    ) -> Option<Self> {
        let (explicit, period) = conversion::propose_grid(clipped, &self.decimal, range)?;
        Some(Self { explicit: Some(explicit), conversion_period: Some(period), ..self.clone() })
    }

    /// Returns the values of `column` as a grid, if they may form an irregular one. `clipped` holds
    /// its clipped counts.
    pub fn propose_irregular_points(
        &self,
        column: &EmpiricalDistribution,
        clipped: &ClippedCounts,
    ) -> Option<Self> {
        let explicit = irregular::propose_grid(column, clipped, &self.decimal)?;
        Some(Self { explicit: Some(explicit), ..self.clone() })
    }

    /// Validates a deserialized grid.
    ///
    /// # Errors
    ///
    /// Returns a message if a decimal parameter is out of range, or if the explicit points, edges
    /// and positions are inconsistent.
    pub fn validate(&self) -> Result<(), &'static str> {
        let is_valid = |ExplicitGrid { points, edges, positions }: &ExplicitGrid| {
            let contains_point =
                |(edges, point): (&[f64], &f64)| (edges[0]..edges[1]).contains(point);
            [edges.len(), positions.len()] == [points.len() + 1; 2]
                && edges.windows(2).zip(points).all(contains_point)
        };
        match self.decimal.is_valid() && self.explicit.as_ref().is_none_or(is_valid) {
            true => Ok(()),
            false => Err("the grid's steps, digits or points are out of range"),
        }
    }

    /// The grid without its explicit points, and with `digit_limit` if it has no limit of its own.
    /// Unless `keeps_step`, its step becomes one unit of the last decimal place.
    pub fn to_decimal_grid(&self, digit_limit: Option<i32>, keeps_step: bool) -> Self {
        Self { decimal: self.decimal.generalize(digit_limit, keeps_step), ..Self::default() }
    }

    /// The decimal step, or `None` for a continuous column.
    pub fn step(&self) -> Option<f64> {
        self.decimal.step()
    }

    /// The decimal step at `x`, or 0 for a continuous column.
    pub fn step_at(&self, x: f64) -> f64 {
        self.decimal.step_at(x)
    }

    /// The decimal step or, if there is none, the width of the rounding interval at `x`.
    pub fn spacing_at(&self, x: f64) -> f64 {
        let interval = self.interval_at(x);
        self.step().unwrap_or(interval.upper - interval.lower)
    }

    /// The number of explicit points, if there are any.
    pub fn explicit_point_count(&self) -> Option<usize> {
        self.explicit.as_ref().map(|explicit| explicit.points.len())
    }

    /// Returns the first explicit point at or above `edge`, or infinity.
    pub fn find_next_explicit_point(&self, edge: f64) -> f64 {
        let points = self.explicit.as_ref().map_or(&[][..], |explicit| &explicit.points);
        points.get(points.partition_point(|&point| point < edge)).copied().unwrap_or(f64::INFINITY)
    }

    /// The rounding interval that contains `x`.
    pub fn interval_at(&self, x: f64) -> RoundingInterval {
        match self.explicit.as_ref().and_then(|explicit| Some((explicit, explicit.find_index(x)?)))
        {
            Some((ExplicitGrid { points, edges, .. }, i)) => {
                RoundingInterval { lower: edges[i], point: points[i], upper: edges[i + 1] }
            }
            None => self.decimal.interval_at(x),
        }
    }

    /// Returns `true` if every `f64` is a grid point.
    #[inline]
    pub fn is_continuous(&self) -> bool {
        self.explicit.is_none() && self.decimal.is_continuous()
    }

    /// The grid point to which `x` rounds.
    #[inline]
    pub fn point_at(&self, x: f64) -> f64 {
        if self.is_continuous() { x } else { self.interval_at(x).point }
    }

    /// Yields every edge between `low` and `high`. Returns `None` unless the step is constant.
    pub fn iter_edges_between(&self, low: f64, high: f64) -> Option<impl Iterator<Item = f64>> {
        self.decimal.iter_edges_between(low, high).filter(|_| self.explicit.is_none())
    }

    /// The rounding interval that starts at `edge`.
    pub fn interval_after(&self, edge: f64) -> RoundingInterval {
        let is_explicit =
            self.explicit.as_ref().is_some_and(|grid| grid.find_index(edge).is_some());
        let interval =
            self.interval_at(if is_explicit { edge } else { edge + 0.25 * self.step_at(edge) });
        RoundingInterval { upper: interval.upper.max(edge.next_up()), ..interval }
    }

    /// The rounding interval that ends at `edge`.
    pub fn interval_before(&self, edge: f64) -> RoundingInterval {
        self.interval_at((edge - 0.25 * self.step_at(edge)).min(edge.next_down()))
    }

    /// The lower edge of the first grid point at or above `x`.
    pub fn edge_before(&self, x: f64) -> f64 {
        let RoundingInterval { lower, point, upper } = self.interval_at(x);
        if point >= x - POINT_TOLERANCE * (upper - lower) { lower } else { upper }
    }

    /// The upper edge of the last grid point at or below `x`.
    pub fn edge_after(&self, x: f64) -> f64 {
        let RoundingInterval { lower, point, upper } = self.interval_at(x);
        if point <= x + POINT_TOLERANCE * (upper - lower) { upper } else { lower }
    }

    /// Returns the first and the last grid point in `interval`, whose endpoints are edges.
    pub fn find_end_points(&self, interval: Range<f64>) -> (f64, f64) {
        let first = self.interval_after(interval.start).point;
        (first, self.interval_before(interval.end).point.max(first))
    }

    /// Builds a bin of `weight` over `interval`, or on its grid point if it contains only one.
    pub fn build_bin(&self, interval: Range<f64>, weight: f64) -> WeightedBin {
        match self.find_end_points(interval.clone()) {
            (first, last) if first == last => WeightedBin::from_point(first, weight),
            _ => WeightedBin { low: interval.start, high: interval.end, weight },
        }
    }

    /// Returns the first explicit point in `interval`, and the latent width of all that are in it. If
    /// there are none, returns its start and 0, or `None` outside the explicit points' intervals.
    pub fn measure_explicit_points(&self, interval: Range<f64>) -> Option<(f64, f64)> {
        let explicit = self.explicit.as_ref()?;
        let [first, end] =
            [interval.start, interval.end].map(|x| explicit.points.partition_point(|&it| it < x));
        if first == end {
            return explicit.find_index(interval.start).map(|_| (interval.start, 0.0));
        }
        Some((explicit.points[first], explicit.positions[end] - explicit.positions[first]))
    }

    /// Returns the position of `edge` on the latent scale.
    pub fn to_latent_scale(&self, edge: f64) -> f64 {
        let Some(ExplicitGrid { edges, positions, .. }) = &self.explicit else { return edge };
        let i = edges.partition_point(|&other| other <= edge).saturating_sub(1);
        positions[i] + (edge - edges[i])
    }
}
