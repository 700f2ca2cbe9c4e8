//! Sums survey weights by value, with a result that does not depend on the order of the rows.
//!
//! Floating-point sums do depend on it. So each weight is rounded to an integer multiple of a power
//! of two, and the weights with the same power are counted like the rows of a frequency table.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use sampcorr::repair::{EmpiricalDistribution, SurveyWeights, Tally};
use serde::{Deserialize, Serialize};

use super::TallyPool;

/// The weights other than 0 that are accepted. The limit bounds the number of units.
pub const WEIGHT_RANGE: RangeInclusive<f64> = 1e-15..=1e15;

/// A weight is at least 2 to this power times its unit, which is its precision.
const PRECISION_BITS: i32 = 22;

/// The exponents of the units are this far apart. A `u64` then holds the sum of 2^34 weights.
const EXPONENT_STEP: i32 = 8;

/// The weights of some rows, by value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WeightSums {
    /// For each exponent of a unit, the multiples of it at each value, and the sum of their squares.
    sums_by_exponent: BTreeMap<i32, (Tally, u128)>,
}

/// Sums weights for many indices, in a fixed amount of memory for each unit.
#[derive(Default)]
pub struct WeightPool {
    pools_by_exponent: BTreeMap<i32, (TallyPool, Vec<u128>)>,
}

impl WeightSums {
    /// Adds `other`, which has the weights of other rows.
    pub(crate) fn merge(&mut self, other: Self) {
        for (exponent, (tally, square_sum)) in other.sums_by_exponent {
            let sums = self.sums_by_exponent.entry(exponent).or_default();
            sums.0.merge(tally);
            sums.1 += square_sum;
        }
    }

    /// Returns the sum of the weights at each value.
    pub(crate) fn to_distribution(&self) -> EmpiricalDistribution {
        let scale_bins = |(&exponent, (tally, _)): (_, &(Tally, _))| {
            let bins = EmpiricalDistribution::from(tally).bins().to_vec();
            bins.into_iter().map(move |bin| bin.scale_weight(2_f64.powi(exponent)))
        };
        self.sums_by_exponent.iter().flat_map(scale_bins).collect()
    }

    pub(crate) fn to_survey_weights(&self) -> SurveyWeights {
        let sums = self.sums_by_exponent.iter();
        let square_sum = sums.map(|(exponent, it)| it.1 as f64 * 2_f64.powi(2 * exponent)).sum();
        SurveyWeights { distribution: self.to_distribution(), square_sum }
    }
}

impl WeightPool {
    /// Adds a row with `value` to the sums at `index`. Its `weight` is 0 or in [`WEIGHT_RANGE`].
    #[inline]
    pub fn add_row(&mut self, index: usize, value: f64, weight: f64) {
        if weight == 0.0 || !value.is_finite() {
            return;
        }
        let magnitude =
            (weight.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as i32 - (f64::MAX_EXP - 1);
        let exponent = magnitude - magnitude.rem_euclid(EXPONENT_STEP) - PRECISION_BITS;
        let multiple = (weight * 2_f64.powi(-exponent) + 0.5) as u64;
        let (pool, square_sums) = self.pools_by_exponent.entry(exponent).or_default();
        pool.add_many(index, value, multiple);
        square_sums.resize(square_sums.len().max(index + 1), 0);
        square_sums[index] += u128::from(multiple * multiple);
    }

    pub fn merge(&mut self, other: Self) {
        for (exponent, (other_pool, other_sums)) in other.pools_by_exponent {
            let (pool, square_sums) = self.pools_by_exponent.entry(exponent).or_default();
            pool.merge(other_pool);
            square_sums.resize(square_sums.len().max(other_sums.len()), 0);
            square_sums.iter_mut().zip(other_sums).for_each(|(sum, other)| *sum += other);
        }
    }

    /// Returns the sums at the indices below `len`.
    pub fn finish(self, len: usize) -> Vec<WeightSums> {
        let mut all_sums = vec![WeightSums::default(); len];
        for (exponent, (pool, square_sums)) in self.pools_by_exponent {
            let entries = pool.finish(square_sums.len()).into_iter().zip(square_sums);
            for (sums, entry) in all_sums.iter_mut().zip(entries).filter(|(_, entry)| entry.1 > 0) {
                sums.sums_by_exponent.insert(exponent, entry);
            }
        }
        all_sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_accurate_at_every_scale_and_independent_of_order() {
        for scale in [1e-12, 1e-3, 1.0, 1e9] {
            let rows = Vec::from_iter(
                (1..2000).map(|it| (f64::from(it % 3), scale * f64::from(it) / 7.0)),
            );
            let sum_rows = |parts: [Vec<&(f64, f64)>; 2]| {
                let mut pools = [WeightPool::default(), WeightPool::default()];
                for (pool, rows) in pools.iter_mut().zip(parts) {
                    rows.into_iter().for_each(|&(value, weight)| pool.add_row(1, value, weight));
                }
                let [mut merged, other] = pools;
                merged.merge(other);
                merged.finish(2)[1].to_survey_weights()
            };
            let weights = sum_rows([rows.iter().collect(), Vec::new()]);
            let reversed =
                sum_rows(rows.iter().rev().partition::<Vec<_>, _>(|row| row.1 > scale).into());
            assert_eq!(weights.distribution.bins(), reversed.distribution.bins());
            for bin in weights.distribution.bins() {
                let expected: f64 =
                    rows.iter().filter(|row| row.0 == bin.low).map(|row| row.1).sum();
                assert!((bin.weight / expected - 1.0).abs() < 1e-7);
            }
            let expected: f64 = rows.iter().map(|row| row.1 * row.1).sum();
            assert!((weights.square_sum / expected - 1.0).abs() < 1e-7);
        }
    }
}
