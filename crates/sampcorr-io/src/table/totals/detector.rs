//! The test of whether a value is the sum of the values before it.
//!
//! A match can be a coincidence, so it is scored by the inverse of its approximate probability in
//! heavy-tailed data. For a block of `n` values, a value exceeds them all with probability `1 / n`,
//! by a factor `r` with probability `1 / r`, and then matches their sum with a probability equal to
//! the relative error of the match.

use fearless_simd::{Level, dispatch};

use crate::number::Decimal;
use crate::table::total_label::TotalLabel;

/// The score at which a match, or a chain of matches, needs no label.
const MIN_SCORE: f64 = 1e6;

/// The same for an exact sum of similar values at the end of a column, where a total is expected.
const MIN_LAST_VALUE_SCORE: f64 = 1e3;

/// The inverse relative error that a subtotal needs once the table is known to have subtotals.
const MIN_SUBTOTAL_PRECISION: f64 = 20.0;

/// The same for a subtotal of one row, which is otherwise an ordinary duplicate.
const MIN_DUPLICATE_PRECISION: f64 = 1e3;

/// The relative errors that are attributed to floating-point arithmetic, and at most to rounding.
const ARITHMETIC_ERROR: f64 = 1e-9;
const MAX_ROUNDING_ERROR: f64 = 0.01;

/// After this many nonzero values, a total must exceed their maximum by [`LONG_BLOCK_MIN_RATIO`].
/// This lets most chunks be processed from their [`Summary`] alone.
const LONG_BLOCK_COUNT: f64 = 1e4;
const LONG_BLOCK_MIN_RATIO: f64 = 1.5;

/// The number of nested levels of totals.
const LEVEL_COUNT: usize = 4;

/// Statistics of consecutive values, without NaNs.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    sum: f64,
    max_magnitude: f64,
    nonzero_count: f64,
}

impl Summary {
    pub fn from_values(values: &[f64]) -> Self {
        dispatch!(Level::new(), _ => Self::from_values_in_lanes(values))
    }

    /// Separate arrays of accumulators let the compiler vectorize the loop.
    #[inline(always)]
    fn from_values_in_lanes(values: &[f64]) -> Self {
        const LANE_COUNT: usize = 16;
        let (blocks, remainder) = values.as_chunks::<LANE_COUNT>();
        let [mut sums, mut maxima, mut counts] = [[0.0; LANE_COUNT]; 3];
        for block in blocks {
            for lane in 0..LANE_COUNT {
                let (value, magnitude) = (block[lane], block[lane].abs());
                sums[lane] += if magnitude > 0.0 { value } else { 0.0 };
                counts[lane] += if magnitude > 0.0 { 1.0 } else { 0.0 };
                maxima[lane] = if magnitude > maxima[lane] { magnitude } else { maxima[lane] };
            }
        }
        let lanes = (0..LANE_COUNT).map(|lane| Self {
            sum: sums[lane],
            max_magnitude: maxima[lane],
            nonzero_count: counts[lane],
        });
        lanes
            .chain(remainder.iter().map(|&value| Self::from_value(value)))
            .fold(Self::default(), Self::merge)
    }

    #[inline]
    pub fn from_value(value: f64) -> Self {
        if value.abs() > 0.0 {
            Self { sum: value, max_magnitude: value.abs(), nonzero_count: 1.0 }
        } else {
            Self::default()
        }
    }

    #[inline]
    fn merge(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            max_magnitude: self.max_magnitude.max(other.max_magnitude),
            nonzero_count: self.nonzero_count + other.nonzero_count,
        }
    }
}

/// A value that has been identified as a total.
#[derive(Clone, Copy)]
pub struct Total {
    /// 0 for the total of the rows since the previous total, 1 for a total of such totals, etc.
    pub level: usize,
    /// The evidence from the sum alone; 0 if the match needed a label.
    score: f64,
}

/// The running sums of one column.
#[derive(Clone, Default)]
pub struct TotalDetector {
    /// The values since the last total.
    block: Summary,
    /// For each level, the values from the last total of at least that level up to `block`.
    earlier_blocks: [Summary; LEVEL_COUNT],
    /// The highest level that the next total can have.
    max_level: usize,
    /// The median place value of the last nonzero digit of the column's values.
    resolution: f64,
    median_magnitude: f64,
    /// Whether the column is known to have totals, so that a match needs less evidence.
    expects_totals: bool,
}

impl TotalDetector {
    /// A detector for a column that starts with `values`, where NaN is a cell without a number.
    /// `get_label` returns the label of the row at an index.
    ///
    /// Small subtotals are significant only as a chain, which is looked for in `values`.
    pub fn new(values: &[f64], get_label: &dyn Fn(usize) -> TotalLabel) -> Self {
        let magnitudes = values.iter().map(|value| value.abs()).filter(|&value| value > 0.0);
        let step = magnitudes.clone().count().div_ceil(63).max(1);
        let sample: Vec<f64> = magnitudes.step_by(step).collect();
        let mut detector = Self {
            resolution: compute_median(sample.iter().map(|&value| get_resolution(value)).collect()),
            median_magnitude: compute_median(sample),
            expects_totals: true,
            ..Self::default()
        };
        let chain = detector.clone().find_totals(values, None, get_label);
        let scores = chain.iter().map(|(_, total)| total.score).filter(|&score| score > 1.0);
        detector.expects_totals = scores.clone().count() > 1 && scores.product::<f64>() > MIN_SCORE;
        detector
    }

    /// Returns the totals among `values` with their indices. `last_index` is that of the column's
    /// last number, if it is known.
    pub fn find_totals(
        mut self,
        values: &[f64],
        last_index: Option<usize>,
        get_label: &dyn Fn(usize) -> TotalLabel,
    ) -> Vec<(usize, Total)> {
        let mut totals = Vec::new();
        for (index, &value) in values.iter().enumerate() {
            match self.test_value(value, last_index == Some(index), &|| get_label(index)) {
                Some(total) => {
                    self.close_block(total.level);
                    totals.push((index, total));
                }
                None => self.add(Summary::from_value(value)),
            }
        }
        totals
    }

    /// Whether one of the first few `values` is the exact sum of some that follow it.
    pub fn has_leading_sum(&self, values: &[f64]) -> bool {
        (0..values.len().min(LEVEL_COUNT)).any(|start| {
            let (total, mut block) = (values[start], Summary::default());
            total.abs() >= MIN_SUBTOTAL_PRECISION * self.resolution
                && values[start + 1..].iter().any(|&value| {
                    block = block.merge(Summary::from_value(value));
                    let tolerance = (ARITHMETIC_ERROR * total.abs()).max(self.resolution / 2.0);
                    total.abs() > block.max_magnitude && (total - block.sum).abs() < tolerance
                })
        })
    }

    /// Whether any of the next values, which `summary` describes, can be a total.
    #[inline]
    pub fn may_find_total(&self, summary: Summary) -> bool {
        let is_long = self.block.nonzero_count > LONG_BLOCK_COUNT;
        let bound = if is_long { LONG_BLOCK_MIN_RATIO * self.block.max_magnitude } else { 0.0 };
        summary.max_magnitude > bound
    }

    /// Adds values that are no totals.
    #[inline]
    pub fn add(&mut self, summary: Summary) {
        self.block = self.block.merge(summary);
    }

    /// Starts a new block after a total of `level`.
    pub fn close_block(&mut self, level: usize) {
        let block = std::mem::take(&mut self.block);
        for (other_level, earlier) in self.earlier_blocks.iter_mut().enumerate() {
            *earlier = if other_level <= level { Summary::default() } else { earlier.merge(block) };
        }
        self.max_level = self.max_level.max(level + 1).min(LEVEL_COUNT - 1);
        self.expects_totals = true;
    }

    /// Tests whether the next `value` is a total. `is_last` says that no number follows it, and
    /// `get_label` returns the label of its row.
    #[inline]
    pub fn test_value(
        &self,
        value: f64,
        is_last: bool,
        get_label: &dyn Fn() -> TotalLabel,
    ) -> Option<Total> {
        if !self.may_find_total(Summary::from_value(value)) {
            return None;
        }
        for level in 0..=self.max_level {
            let block = self.earlier_blocks[level].merge(self.block);
            if (value - block.sum).abs() <= MAX_ROUNDING_ERROR * value.abs()
                && let Some(score) = self.score_match(value, block, is_last, get_label)
            {
                return Some(Total { level, score });
            }
        }
        // A labelled total may omit sentinels or include hidden rows, but is still of its size.
        let Summary { max_magnitude, nonzero_count, .. } = self.block;
        let has_size_of_total = nonzero_count >= 10.0
            && value.abs() >= 0.5 * nonzero_count * self.median_magnitude
            && value.abs() != max_magnitude;
        let is_total = has_size_of_total && get_label() == TotalLabel::Complete
            || self.max_level > 0
                && value.abs() > max_magnitude
                && nonzero_count > 1.0
                && get_label() != TotalLabel::Absent;
        is_total.then_some(Total { level: 0, score: 0.0 })
    }

    /// Returns the score of `value`, which is close to the sum of `block`, if it is a total.
    #[cold]
    fn score_match(
        &self,
        value: f64,
        block: Summary,
        is_last: bool,
        get_label: &dyn Fn() -> TotalLabel,
    ) -> Option<f64> {
        let (magnitude, error, count) =
            (value.abs(), (value - block.sum).abs(), block.nonzero_count);
        let is_exact = error <= ARITHMETIC_ERROR * magnitude;
        // About 3.6 standard deviations of the error in a sum of rounded values.
        let is_within_rounding = is_exact || error < 1.03 * self.resolution * count.sqrt();
        // A round value such as 1000 is likely to occur for other reasons.
        let resolution = self.resolution.max(get_resolution(magnitude) / 10.0);
        let precision = magnitude / resolution.max(2.0 * error).max(ARITHMETIC_ERROR * magnitude);
        let ratio = magnitude / block.max_magnitude;
        // In a sequence of powers of two, every value is close to the sum of those before it.
        let is_doubling = (ratio - 2.0).abs() < 2.0 * MAX_ROUNDING_ERROR;
        // In sorted data every value is a new maximum, so `count` is evidence only with `ratio`.
        let rarity = count.min(10.0 * ratio) * (ratio - 1.0);
        let score = if is_doubling { 0.0 } else { rarity * precision };

        let is_expected = self.expects_totals || is_last;
        let is_significant = if count < 2.0 {
            self.expects_totals && is_exact && precision >= MIN_DUPLICATE_PRECISION
        } else {
            score >= MIN_SCORE
                || is_last && is_exact && 3.0 * ratio >= count && score >= MIN_LAST_VALUE_SCORE
                || self.expects_totals
                    && ratio > 1.0
                    && magnitude >= MIN_SUBTOTAL_PRECISION * self.resolution.max(2.0 * error)
        };
        if is_within_rounding && is_significant && (is_exact && is_expected || !is_sentinel(value))
        {
            return Some(score);
        }
        let is_labelled = match get_label() {
            TotalLabel::Absent => false,
            TotalLabel::Partial => is_exact && (count > 1.0 || self.max_level > 0),
            TotalLabel::Complete => is_exact || count > 1.0,
        };
        is_labelled.then_some(0.0)
    }
}

/// Counts the first `values` that exceed the sum of all the others and are no sentinels. If `values`
/// is a long prefix of a column, they can only be its total and its first subtotals.
pub fn count_oversized_values(values: &[f64]) -> usize {
    let (first_values, rest) = values.split_at(values.len().min(LEVEL_COUNT));
    let Summary { sum, max_magnitude, nonzero_count } = Summary::from_values(rest);
    let is_oversized = |&&value: &&f64| {
        let magnitude = value.abs();
        value / sum > 1.0
            && nonzero_count >= 100.0
            && (max_magnitude * nonzero_count.sqrt()..1e15).contains(&magnitude)
            && magnitude > 100.0 * get_resolution(magnitude)
            && !is_sentinel(value)
    };
    first_values.iter().take_while(is_oversized).count()
}

/// Whether `value` has the form of a sentinel: 997, 8888, 999.9, 65535.
fn is_sentinel(value: f64) -> bool {
    let digits = Decimal::from_magnitude(value.abs()).digits;
    let text = digits.to_string();
    let is_repeated = |digit| text.trim_start_matches(digit).is_empty();
    digits > 9 && (matches!(text.trim_start_matches('9'), "5" | "6" | "7" | "8"))
        || digits > 9 && ['7', '8', '9'].into_iter().any(is_repeated)
        || digits >= 255 && (digits + 1).is_power_of_two()
}

/// Returns the place value of the last nonzero digit of `magnitude`.
fn get_resolution(magnitude: f64) -> f64 {
    10_f64.powi(Decimal::from_magnitude(magnitude).power)
}

/// Returns the lower median of `values`, or 0 if there are none.
fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}
