//! Detection of sentinels: extreme values that are improbable under any tail of the shape.
//!
//! On the scale where a tail is exponential, m times the gap below the m outermost rows is an
//! exponential variable, whose mean is estimated from the rows further in (Rényi's
//! representation). Each shape is tested on the scale of the heaviest tail that it allows.

use std::ops::Range;

use libm::{log, log1p};

use crate::repair::grid::Grid;
use crate::repair::sketch::ClippedCounts;
use crate::repair::statistics::weighted_quantile;
use crate::repair::{EmpiricalDistribution, WeightedBin};
use crate::shape::Shape;

/// The maximum number of distinct sentinels beyond one gap. More values are a cluster of data.
const MAX_GROUP_SIZE: usize = 5;
/// A column with at most this many distinct values may be an ordinal scale with uneven levels.
const MAX_ORDINAL_LEVEL_COUNT: usize = 8;
/// The maximum number of sentinel groups, over both ends.
const MAX_GROUP_COUNT: usize = 16;
/// The maximum number of inner rows from which the scale of a tail is estimated.
const MAX_TAIL_ROW_COUNT: f64 = 60.0;

/// The minimum number of those rows, and the fraction of all rows that is used in between.
const MIN_TAIL_ROW_COUNT: f64 = 8.0;
const TAIL_ROW_FRACTION: f64 = 0.25;
/// Values that hold over this fraction of the rows are the data, unless they are conventional codes.
const MAX_SENTINEL_FRACTION: f64 = 0.9;

/// The gap, in interquartile ranges, that separates a conventional code or a zero from the data,
const CODE_GAP: f64 = 0.25;
/// a single row,
const SINGLETON_GAP: f64 = 0.5;
/// and a group of other values. One other repeated value needs a gap of 1,
const GROUP_GAP: f64 = 2.0;
/// which must also be this many times the spacing of the inner values.
const MIN_GAP_SPACING_RATIO: f64 = 2.5;
/// A level of an ordinal scale lies within this multiple of the range of the other levels.
const MAX_ORDINAL_GAP_RATIO: f64 = 10.0;
/// A series of codes has at most this many values, with this many rows each on average.
const MAX_SERIES_LENGTH: usize = 3;
const MIN_SERIES_ROW_COUNT: f64 = 3.0;
/// A larger group of sentinels has less than this fraction of the rows.
const MAX_GROUP_FRACTION: f64 = 0.1;
/// The further evidence, in nats, that shows a point mass, and a code that is not separated.
const POINT_MASS_PENALTY: f64 = 2.0;
const UNSEPARATED_PENALTY: f64 = 8.0;
/// A point mass is a sentinel if this many rows would be expected in the gap before it.
const MIN_EXPECTED_GAP_COUNT: f64 = 5.0;

/// The distance from the centre, in interquartile ranges, within which rows are not in the tail.
const CENTRE_RADIUS: f64 = 0.2;
/// A Gaussian's hazard is about z + 0.8, and 0.8 σ is this many interquartile ranges.
const GAUSSIAN_HAZARD_OFFSET: f64 = 0.6;
/// The minimum scale of a power law's logarithm, even if the data ends abruptly.
const MIN_POWER_LAW_SCALE: f64 = 0.15;
/// The number of inner values from which their spacing is estimated.
const SPACING_VALUE_COUNT: usize = 12;
/// If this many of them repeat, the column is discrete, and their median gap is the spacing.
const MIN_DISCRETE_VALUE_COUNT: usize = 10;
/// The fraction of their largest count from which one of them is frequent.
const MIN_FREQUENT_RATIO: f64 = 0.25;
/// A gap that exceeds the spacing by at most this fraction of it is rounding error.
const GAP_TOLERANCE: f64 = 1e-6;
/// A magnitude at which the resolution of `f64` is still a normal number.
const MIN_MAGNITUDE: f64 = 1e-280;

/// The heaviest tail that a shape allows at one end.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    PowerLaw,
    Exponential,
    Gaussian,
    /// The support ends here, at the maximum of the density.
    Bounded,
}

impl Tail {
    fn from_shape(shape: &Shape, is_upper: bool) -> Tail {
        match (shape, is_upper) {
            (Shape::Uniform, _) | (Shape::Increasing, true) => Tail::Bounded,
            (Shape::Decreasing | Shape::Convex, false) => Tail::Bounded,
            (Shape::Normal, _) => Tail::Gaussian,
            (Shape::LogConcave, _) => Tail::Exponential,
            _ => Tail::PowerLaw,
        }
    }
}

/// Returns the index range of the bins of `column` that remain after the sentinels are removed
/// from both ends, at the false-positive rate `delta`.
pub(super) fn find_inlier_bins(
    column: &EmpiricalDistribution,
    clipped: &ClippedCounts,
    grid: &Grid,
    shape: &Shape,
    delta: f64,
) -> Range<usize> {
    let mut inliers = 0..column.bins().len();
    for _ in 0..MAX_GROUP_COUNT {
        let count_sentinels = |is_upper: bool, bin_range: Range<usize>| {
            let tail = Tail::from_shape(shape, is_upper);
            let test = TailTest { column, clipped, grid, bin_range, is_upper, tail };
            (1..=MAX_GROUP_SIZE).find(|&group_size| test.is_sentinel_group(group_size, 0.5 * delta))
        };
        match (count_sentinels(true, inliers.clone()), count_sentinels(false, inliers.clone())) {
            (Some(group_size), _) => inliers.end -= group_size,
            (None, Some(group_size)) => inliers.start += group_size,
            (None, None) => break,
        }
    }
    // In a binary column with a few imputed means, 0 and 1 are the data.
    let sentinels = column.bins()[..inliers.start].iter().chain(&column.bins()[inliers.end..]);
    let unconventional = sentinels.filter(|bin| bin.low >= 0.0 && !is_all_nines(bin.low));
    let unconventional_count: f64 = unconventional.map(|bin| bin.weight).sum();
    if unconventional_count > MAX_SENTINEL_FRACTION * column.total_weight() {
        0..column.bins().len()
    } else {
        inliers
    }
}

/// Returns `true` if every significant digit of `value` is 9, as in 9, 99.9 or −999.
fn is_all_nines(value: f64) -> bool {
    format!("{:e}", value.abs())
        .bytes()
        .take_while(|&byte| byte != b'e')
        .all(|byte| b"9.".contains(&byte))
}

/// The spacing test at one end of `bin_range`. The lower end is negated and tested as an upper one.
struct TailTest<'a> {
    column: &'a EmpiricalDistribution,
    clipped: &'a ClippedCounts,
    grid: &'a Grid,
    bin_range: Range<usize>,
    is_upper: bool,
    tail: Tail,
}

/// The gap between a group of outermost values and the inner rows.
struct Gap {
    /// The length of the gap minus `spacing`.
    excess_length: f64,
    /// The typical distance between adjacent inner values.
    spacing: f64,
    /// The interquartile range of the inner rows.
    iqr: f64,
    /// The expected row count in the gap, if the group were the tail of the inner rows.
    expected_count: f64,
    /// −ln p, where p is the probability of a gap at least this long.
    neg_log_p_value: f64,
}

impl TailTest<'_> {
    /// Returns the bin at `index`, counted from the outside, and negated at the lower end.
    fn get_bin(&self, index: usize) -> WeightedBin {
        if self.is_upper {
            return self.column.bins()[self.bin_range.end - 1 - index];
        }
        let bin = self.column.bins()[self.bin_range.start + index];
        WeightedBin { low: -bin.high, high: -bin.low, ..bin }
    }

    /// Tests whether the outermost `group_size` values are sentinels, at significance `delta`.
    fn is_sentinel_group(&self, group_size: usize, delta: f64) -> bool {
        if self.bin_range.len() <= 2 * group_size
            || !(0..group_size).all(|i| self.get_bin(i).is_point())
        {
            return false;
        }
        let row_count: f64 = (0..group_size).map(|i| self.get_bin(i).weight).sum();
        let Some(gap) = self.measure_gap(group_size, row_count) else { return false };
        let threshold = -log(delta / (group_size * (group_size + 1)) as f64);
        let is_significant = gap.neg_log_p_value > threshold;
        let value = if self.is_upper { self.get_bin(0).low } else { -self.get_bin(0).low };
        // Conventional codes are all nines, or negative values below non-negative data.
        let is_conventional = match self.is_upper {
            true => is_all_nines(value),
            false => {
                self.get_bin(group_size - 1).low > 0.0
                    && (is_all_nines(value) || self.get_bin(group_size).high <= 0.0)
            }
        };
        if group_size > 1 {
            let is_small = group_size <= MAX_SERIES_LENGTH
                || row_count < MAX_GROUP_FRACTION * self.column.total_weight();
            let is_code_series = is_conventional
                && group_size <= MAX_SERIES_LENGTH
                && row_count >= MIN_SERIES_ROW_COUNT * group_size as f64;
            let min_iqr_multiple = if is_code_series { CODE_GAP } else { GROUP_GAP };
            return is_small && gap.excess_length > min_iqr_multiple * gap.iqr && is_significant;
        }
        if row_count <= 1.0 {
            return gap.excess_length > SINGLETON_GAP * gap.iqr && is_significant;
        }
        // A point mass may also be a cap or a level of an ordinal scale, which are valid data. It
        // must therefore be separated from the inner rows, by more if it is no conventional code.
        let inner_range = self.get_bin(1).high - self.get_bin(self.bin_range.len() - 1).low;
        let is_ordinal = self.bin_range.len() <= MAX_ORDINAL_LEVEL_COUNT
            && gap.excess_length < MAX_ORDINAL_GAP_RATIO * inner_range;
        let is_separated = match value {
            _ if is_conventional => gap.excess_length > CODE_GAP * gap.iqr,
            _ if is_ordinal => return false,
            0.0 => gap.excess_length > CODE_GAP * gap.iqr,
            _ => gap.excess_length > gap.iqr.max(MIN_GAP_SPACING_RATIO * gap.spacing),
        };
        let is_point_mass = (row_count - 1.0) * log1p(gap.excess_length / gap.spacing)
            > threshold + POINT_MASS_PENALTY;
        if is_separated {
            is_significant || (is_point_mass && gap.expected_count > MIN_EXPECTED_GAP_COUNT)
        } else {
            is_point_mass
                && is_conventional
                && (value < 0.0 || gap.neg_log_p_value > threshold + UNSEPARATED_PENALTY)
        }
    }

    /// Measures the gap below the outermost `group_size` values, which hold `group_row_count` rows.
    /// Returns `None` if it is too short to separate sentinels.
    fn measure_gap(&self, group_size: usize, group_row_count: f64) -> Option<Gap> {
        let Range { start, end } = self.bin_range;
        let inner_bins =
            if self.is_upper { start..end - group_size } else { start + group_size..end };
        let quantile = |probability| self.clipped.quantile_within(inner_bins.clone(), probability);
        let (outer, inner) = (self.get_bin(group_size - 1).low, self.get_bin(group_size).high);
        let spacing = self.estimate_spacing(group_size);
        let excess_length = outer - inner - spacing;
        if excess_length <= GAP_TOLERANCE * spacing {
            return None;
        }
        let iqr = (quantile(0.75) - quantile(0.25)).max(spacing);
        // This close to the inner rows, only a single repeated value can be a sentinel.
        if (group_size > 1 || group_row_count <= 1.0) && excess_length <= CODE_GAP * iqr {
            return None;
        }
        let median = if self.is_upper { quantile(0.5) } else { -quantile(0.5) };
        let centre = median.min(inner - 2.0 * spacing);
        // Maps `x` to the scale on which the tail is exponential.
        let transform = |x: f64| match self.tail {
            Tail::PowerLaw => log(x - centre + CENTRE_RADIUS * iqr),
            Tail::Gaussian => ((x - centre) / iqr + GAUSSIAN_HAZARD_OFFSET).powi(2),
            Tail::Exponential | Tail::Bounded => (x - centre) / iqr,
        };

        let inner_row_count =
            self.column.weight_before(inner_bins.end) - self.column.weight_before(inner_bins.start);
        let tail_row_count =
            (TAIL_ROW_FRACTION * inner_row_count).clamp(MIN_TAIL_ROW_COUNT, MAX_TAIL_ROW_COUNT);
        let (mut event_count, mut exposure) = (0.0, 0.0);
        let mut edge = transform(inner + 0.5 * spacing);
        for bin in (group_size..self.bin_range.len()).map(|i| self.get_bin(i)) {
            let is_central = event_count > 0.0 && bin.low - centre < CENTRE_RADIUS * iqr;
            if event_count >= tail_row_count || is_central {
                break;
            }
            let upper = transform(bin.high + 0.5 * spacing).min(edge);
            let lower = transform(bin.low - 0.5 * spacing).min(edge);
            let outer_count = group_row_count + event_count;
            exposure +=
                outer_count * (edge - upper) + (outer_count + 0.5 * bin.weight) * (upper - lower);
            (event_count, edge) = (event_count + bin.weight, lower);
        }
        // The first inner row only marks the start of the exposure.
        let event_count = (event_count - 1.0).max(1.0);
        let min_tail_scale = if self.tail == Tail::PowerLaw { MIN_POWER_LAW_SCALE } else { 0.0 };
        let tail_scale = (exposure / event_count).max(min_tail_scale);
        let length = transform(outer - 0.5 * spacing) - transform(inner + 0.5 * spacing);
        let expected_count = group_row_count * length / tail_scale;
        let event_count = event_count.min(MAX_TAIL_ROW_COUNT);
        let neg_log_p_value = event_count * log1p(expected_count / event_count);
        Some(Gap { excess_length, spacing, iqr, expected_count, neg_log_p_value })
    }

    /// Estimates the typical distance between the values inside the outermost `group_size`. Heaping
    /// or a unit conversion makes it larger than the grid step.
    fn estimate_spacing(&self, group_size: usize) -> f64 {
        let iter_nearest = || {
            (group_size..self.bin_range.len()).take(SPACING_VALUE_COUNT).map(|i| self.get_bin(i))
        };
        let iter_single_values = || iter_nearest().filter(WeightedBin::is_point);
        let step = self.grid.step_at(self.get_bin(group_size).high);
        let max_count = iter_single_values().map(|bin| bin.weight).fold(0.0, f64::max);
        let frequent = iter_single_values()
            .filter(|bin| bin.weight >= (MIN_FREQUENT_RATIO * max_count).max(2.0));
        let frequent_values: Vec<f64> = frequent.map(|bin| bin.low).collect();
        let min_distance = frequent_values.array_windows().map(|[a, b]| a - b).reduce(f64::min);
        let min_distance = min_distance.filter(|_| frequent_values.len() > 2).unwrap_or(0.0);
        let float_resolution =
            self.get_bin(group_size).high.abs().max(MIN_MAGNITUDE) * 4.0 * f64::EPSILON;
        let repeated_count = iter_single_values().filter(|bin| bin.weight >= 2.0).count();
        let mut gaps: Vec<(f64, f64)> = iter_nearest()
            .zip(iter_nearest().skip(1))
            .map(|(a, b)| (a.low - b.high, 1.0))
            .collect();
        let median_gap = if repeated_count >= MIN_DISCRETE_VALUE_COUNT {
            weighted_quantile(&mut gaps, 0.5)
        } else {
            0.0
        };
        min_distance.max(median_gap).max(step).max(float_resolution)
    }
}
