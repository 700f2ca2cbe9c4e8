//! What a plan does with one value, and a constant-time index from values to rules.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::counter_rng::Threshold;
use super::coupling::Transition;
use crate::cpu::vectorized;
use crate::repair::sketch::EmpiricalDistribution;

const MAX_BUCKET_COUNT: usize = 1 << 12;

/// The number of rows that one bit mask covers.
pub const TILE_SIZE: usize = u64::BITS as usize;

/// Each stage of a plan has its own random word for a row.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Local,
    Global,
}

/// How a [`Plan`](super::Plan) treats one value.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// The first stage that may select a row, with its probability and posterior.
    pub(super) first_stage: Stage,
    pub(super) first_threshold: Threshold,
    pub(super) first_posterior_index: usize,
    /// The global stage's probability if it comes second, and otherwise 0.
    pub(super) second_threshold: Threshold,
    contamination_probability: f64,
    weight: f64,
    is_unseen: bool,
}

impl Rule {
    /// Combines the two stages. `weight_scale` is `None` if no row can carry a weight.
    pub(super) fn new(local: &Transition, global: &Transition, weight_scale: Option<f64>) -> Self {
        let global = if local.is_unseen { local } else { global };
        let weight_scale = weight_scale.filter(|_| !local.is_unseen);
        let (first_stage, first, second_probability) = match local.resample_probability > 0.0 {
            true => (Stage::Local, local, global.resample_probability),
            false => (Stage::Global, global, 0.0),
        };
        Self {
            first_stage,
            first_threshold: Threshold::from_probability(first.resample_probability),
            first_posterior_index: first.posterior_index,
            second_threshold: Threshold::from_probability(second_probability),
            contamination_probability: (local.contamination_probability)
                .max(global.contamination_probability),
            weight: weight_scale.map_or(1.0, |scale| local.weight * global.weight * scale),
            is_unseen: local.is_unseen,
        }
    }

    /// Whether rows with this value are never imputed, blanked or dropped.
    #[inline]
    pub fn is_fixed(&self) -> bool {
        self.first_threshold.is_zero() && self.contamination_probability == 0.0
    }

    /// Whether the plan's [`Model`](crate::repair::Model) never saw this value. It is then fixed.
    #[inline]
    pub fn is_unseen(&self) -> bool {
        self.is_unseen
    }

    /// The fraction of the rows with this value that are blanked or dropped.
    #[inline]
    pub fn contamination_probability(&self) -> f64 {
        self.contamination_probability
    }

    /// The row weight that corrects the column without changing a value. Its mean is 1.
    #[inline]
    pub fn weight(&self) -> f64 {
        self.weight
    }
}

/// Equal-width buckets over the central values of a column. The first bucket is for NaN, and the
/// second and the last extend to infinity.
#[derive(Clone, Debug)]
pub(super) struct RuleIndex {
    start: f64,
    buckets_per_unit: f64,
    last_bucket: f64,
    /// For each bucket, 1 + the index of an active rule that overlaps it, or 0 if none does. The
    /// length is a power of two.
    buckets: Box<[u32]>,
    /// The rules that are unseen or not fixed, with their intervals.
    active_rules: Vec<(Range<f64>, Rule)>,
}

impl RuleIndex {
    /// Indexes the `rules` of disjoint intervals, for values distributed like `column`.
    pub fn new(
        column: &EmpiricalDistribution,
        rules: impl Iterator<Item = (Range<f64>, Rule)>,
    ) -> Self {
        let is_active = |(interval, rule): &(Range<f64>, Rule)| {
            !interval.is_empty() && (rule.is_unseen || !rule.is_fixed())
        };
        let mut active_rules: Vec<_> = rules.filter(is_active).collect();
        // Rules that share a bucket overwrite each other, so the most frequent one comes last.
        active_rules.sort_by_cached_key(|(interval, _)| {
            column.weight_of_bins(column.find_bins_centred_in(interval.clone())).to_bits()
        });
        let bins = column.bins();
        let get_quartile = |k: usize| bins.get(k * bins.len() / 4).map_or(0.0, |bin| bin.low);
        let (lower_quartile, spread) = (get_quartile(1), get_quartile(3) - get_quartile(1));
        // Each of thousands of groups has an index, so one with few active rules stays small.
        let count = (8 * bins.len()).min(128 * active_rules.len()).clamp(8, MAX_BUCKET_COUNT);
        let count = count.next_power_of_two();
        let mut index = Self {
            start: (lower_quartile - 1.5 * spread).max(f64::MIN),
            buckets_per_unit: (count as f64 / (4.0 * spread)).clamp(f64::MIN_POSITIVE, f64::MAX),
            last_bucket: (count - 1) as f64,
            buckets: vec![0; count].into(),
            active_rules: Vec::new(),
        };
        for (number, (interval, _)) in (1..).zip(&active_rules) {
            let buckets =
                index.get_bucket(interval.start)..=index.get_bucket(interval.end.next_down());
            index.buckets[buckets].fill(number);
        }
        Self { active_rules, ..index }
    }

    /// Returns `false` only if `value` is NaN, or has a fixed rule that is not unseen.
    #[inline(always)]
    pub fn may_be_active(&self, value: f64) -> bool {
        self.buckets[self.get_bucket(value)] != 0
    }

    /// Returns [`may_be_active`](Self::may_be_active) of up to [`TILE_SIZE`] `values`, as bits.
    pub fn compute_active_mask(&self, values: &[f64]) -> u64 {
        vectorized!(simd => {
            let (mut positions, mut flags) = ([0_u16; TILE_SIZE], [0_u8; TILE_SIZE]);
            positions.iter_mut().zip(values).for_each(|(position, &value)| *position = self.get_position(value));
            let mask = self.buckets.len() - 1;
            let buckets = &self.buckets[..=mask];
            for (flag, position) in flags.iter_mut().zip(positions) {
                *flag = u8::from(buckets[usize::from(position) & mask] != 0);
            }
            u8x64::from_slice(simd, &flags).simd_eq(1).to_bitmask()
        })
    }

    /// Returns the rule of `value` if it is the active one that its bucket refers to.
    #[inline(always)]
    pub fn find_rule(&self, value: f64) -> Option<&Rule> {
        let number = self.buckets[self.get_bucket(value)] as usize;
        let (interval, rule) = self.active_rules.get(number.wrapping_sub(1))?;
        interval.contains(&value).then_some(rule)
    }

    #[inline(always)]
    fn get_bucket(&self, value: f64) -> usize {
        usize::from(self.get_position(value)) & (self.buckets.len() - 1)
    }

    /// A non-decreasing function of `value`.
    #[inline(always)]
    fn get_position(&self, value: f64) -> u16 {
        /// Adding this leaves the nearest integer in the low bits, and 0 there for the usual NaN.
        const ROUNDING_BIAS: f64 = (1_u64 << 52) as f64;
        let position = (value - self.start) * self.buckets_per_unit;
        let position = if position < 1.0 { 1.0 } else { position };
        let position = if position > self.last_bucket { self.last_bucket } else { position };
        (position + ROUNDING_BIAS).to_bits() as u16
    }
}
