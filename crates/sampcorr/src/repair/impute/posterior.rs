//! The distribution from which an imputed value is drawn.

use std::sync::Arc;

use super::counter_rng::{mix_word, to_unit_interval};
use crate::law::AliasTable;
use crate::repair::grid::Grid;
use crate::repair::grid::decimal::{decimal_exponent, scale_by_power_of_ten};
use crate::repair::sketch::{EmpiricalDistribution, WeightedBin};

/// The maximum number of values that a frequency table gains in one bin.
const MAX_NEW_VALUE_COUNT: u64 = 4096;

/// A mixture of uniform distributions on intervals, rounded to the column's precision.
#[derive(Clone, Debug)]
pub struct Posterior {
    /// The weights sum to 1.
    bins: Box<[WeightedBin]>,
    alias_table: AliasTable,
    precision: Arc<Precision>,
}

impl Posterior {
    /// Normalizes the positive weights of `bins`. The result is empty if there are none.
    pub(crate) fn new(mut bins: Vec<WeightedBin>, precision: &Arc<Precision>) -> Self {
        bins.retain(|bin| bin.weight > 0.0);
        let total: f64 = bins.iter().map(|bin| bin.weight).sum();
        bins.retain(|_| total.is_finite());
        bins.iter_mut().for_each(|bin| bin.weight /= total);
        let masses: Vec<f64> = bins.iter().map(|bin| bin.weight).collect();
        let alias_table =
            if bins.is_empty() { AliasTable::default() } else { AliasTable::new(&masses) };
        Self { bins: bins.into(), alias_table, precision: precision.clone() }
    }

    /// The intervals, whose weights are their probabilities.
    pub fn bins(&self) -> &[WeightedBin] {
        &self.bins
    }

    /// Returns the value that the uniform `random_word` selects.
    #[inline(always)]
    pub fn sample(&self, random_word: u64) -> f64 {
        let bin = &self.bins[self.alias_table.sample_from_word(random_word)];
        self.interpolate(bin, || to_unit_interval(mix_word(random_word)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bins.is_empty()
    }

    /// Distributes exactly `row_count` rows over values, each to within one row of its expectation.
    pub(super) fn apportion_rows(&self, row_count: u64) -> Vec<(f64, u64)> {
        let (mut table, mut expected_total, mut assigned_total) = (Vec::new(), 0.0, 0);
        for (index, bin) in self.bins.iter().enumerate() {
            expected_total += bin.weight * row_count as f64;
            let is_last = index + 1 == self.bins.len();
            let total =
                if is_last { row_count } else { (expected_total.round() as u64).min(row_count) };
            let count = total - std::mem::replace(&mut assigned_total, total);
            let point_count = ((bin.high - bin.low) / self.precision.grid.step_at(bin.low)).round();
            let value_count = (point_count as u64).clamp(1, MAX_NEW_VALUE_COUNT).min(count);
            table.extend((0..value_count).map(|k| {
                let value = self.interpolate(bin, || (k as f64 + 0.5) / value_count as f64);
                (value, count / value_count + u64::from(k < count % value_count))
            }));
        }
        table
    }

    /// The value at `get_fraction()` of the way through `bin`, which is never one of its ends.
    #[inline(always)]
    pub(super) fn interpolate(&self, bin: &WeightedBin, get_fraction: impl Fn() -> f64) -> f64 {
        if bin.is_point() {
            return bin.low;
        }
        let value = bin.low + (1e-9 + get_fraction() * (1.0 - 2e-9)) * (bin.high - bin.low);
        self.precision.round_value(value)
    }
}

/// The column's grid or, where that is too fine to infer, its number of significant digits.
/// Imputed values are then no more precise than the others, in any output format.
#[derive(Clone, Debug, Default)]
pub(crate) struct Precision {
    grid: Grid,
    pub digit_limit: Option<i32>,
}

impl Precision {
    #[inline(always)]
    pub fn round_value(&self, value: f64) -> f64 {
        let point = self.grid.point_at(value);
        self.digit_limit.map_or(point, |digits| round_to_digits(point, digits))
    }

    pub fn infer(grid: &Grid, column: &EmpiricalDistribution) -> Self {
        const SAMPLE_SIZE: usize = 32;
        let bins = column.bins();
        let sample = bins.iter().step_by(bins.len().div_ceil(SAMPLE_SIZE).max(1));
        let off_grid: Vec<f64> =
            sample.map(|bin| bin.low).filter(|&value| grid.step_at(value) == 0.0).collect();
        // A tenth of the values may have more digits.
        let is_sufficient = |&digits: &i32| {
            let exact = off_grid.iter().filter(|&&value| round_to_digits(value, digits) == value);
            exact.count() > off_grid.len() * 9 / 10
        };
        let min_digits = (8..=15).rev().take_while(is_sufficient).last();
        Self { grid: grid.clone(), digit_limit: min_digits.filter(|&digits| digits > 8) }
    }
}

/// Rounds `value` to at most 15 significant `digits`.
fn round_to_digits(value: f64, digits: i32) -> f64 {
    match digits - 1 - decimal_exponent(value) {
        exponent @ -22..=22 => {
            scale_by_power_of_ten(libm::round(scale_by_power_of_ten(value, exponent)), -exponent)
        }
        _ => format!("{value:.*e}", digits as usize - 1).parse().unwrap_or(value),
    }
}
