//! The priors and thresholds that decide between explanations of a column.
//!
//! A penalty is a negative log prior, in nats: the log-likelihood that a component must gain to
//! enter the model. The tuning constants of a proposal step are at the top of its own file.

use libm::log;

// The false-positive rate `Options::delta` is split among the proposal steps.

/// The fraction for the spacing test of the extreme values.
pub(super) const SENTINEL_DELTA_FRACTION: f64 = 0.5;
/// The fraction for the scan of intervals and point masses.
pub(super) const SCAN_DELTA_FRACTION: f64 = 0.4;
/// The fraction for the test of heaping bases.
pub(super) const HEAPING_DELTA_FRACTION: f64 = 0.05;
/// The fraction for repeated values that share a bin with other values.
pub(super) const SPIKE_DELTA_FRACTION: f64 = 0.05;

// Point masses, intervals and caps.

/// The effective number of tests per bin in a scan of all lengths and both directions.
const SCAN_TESTS_PER_BIN: f64 = 8.0;

/// The penalty of an excess or a deficit in one of `bin_count` bins, for a false-positive rate of
/// about `delta`. An interval of k bins has k times fewer distinct positions, and costs ln k less.
pub(super) fn compute_single_bin_penalty(bin_count: usize, delta: f64) -> f64 {
    log(SCAN_TESTS_PER_BIN * bin_count as f64 / delta)
}

/// A mode at the minimum or maximum has at most this multiple of the count that the adjacent values
/// predict. A larger point mass is a cap, unless it lies at the origin of a count.
pub(super) const MAX_END_MODE_RATIO: f64 = 3.0;

/// An empty interval next to a cap is censored too, if at least this many rows are expected in it:
/// laboratories report a value under a detection limit as a fraction of the limit.
pub(super) const MIN_CENSORED_GAP_COUNT: f64 = 7.0;

// Hidden grids.

/// The penalty of a unit conversion, apart from the logarithm of the number of possible periods.
pub(super) const CONVERSION_PENALTY: f64 = 6.0;
/// The further penalty per period of a conversion, whose position is one of two adjacent steps.
pub(super) const CONVERSION_CYCLE_PENALTY: f64 = std::f64::consts::LN_2;

// Heaping.

/// The penalty of the first base. It is small, since a base is proposed only after a test at level δ.
pub(super) const FIRST_BASE_PENALTY: f64 = 2.0;
/// The penalty of each further base.
pub(super) const FURTHER_BASE_PENALTY: f64 = 5.0;
/// The further penalty of a base whose few rows are what ties to even at half that base would give.
pub(super) const TIE_IMITATION_PENALTY: f64 = 20.0;
/// The penalty, for each base, of rounding down in place of rounding to the nearest multiple.
pub(super) const ROUNDING_DOWN_PENALTY: f64 = 5.0;
/// The penalty of rounding ties up or to even, in place of splitting them evenly.
pub(super) const TIE_RULE_PENALTY: f64 = 1.0;
/// The penalty of a rounded fraction that increases with the value, which is common.
pub(super) const INCREASING_TREND_PENALTY: f64 = 3.0;
/// The penalty of a rounded fraction that decreases with the value. It is rare, and under a normal
/// density it gives the same counts as rounding down, so this penalty decides between the two.
pub(super) const DECREASING_TREND_PENALTY: f64 = 12.0;
/// The penalty of a heap whose size is unrelated to that of the others, such as true zeros.
pub(super) const OUTLYING_HEAP_PENALTY: f64 = 4.0;
/// The further penalty of true zeros, if the rounded fraction does not vary among the other heaps.
pub(super) const LONE_ZERO_HEAP_PENALTY: f64 = 4.0;
/// The penalty of a heap at an end whose own step lies outside the true support, wholly or by half.
pub(super) const PARTIAL_END_PENALTY: f64 = 2.0;
/// The penalty of a rounded fraction that varies at random among the heaps of one base,
pub(super) const HEAP_VARIATION_PENALTY: f64 = 1.5;
/// and its possible coefficients of variation, in ascending order.
pub(super) const HEAP_VARIATION_COEFFICIENTS: [f64; 4] = [0.06, 0.15, 0.4, 1.0];

/// If the heaps vary by more than this coefficient, they cannot predict how many zeros are rounded
/// rows, so all zeros are taken as true.
pub(super) const MAX_ZERO_HEAP_VARIATION: f64 = 0.1;

// Precision: rounding that is part of how the column was recorded, and so is no damage.

/// Rounding is a mixture of decimal precisions if powers of ten, the smallest of which is below 1,
/// account for this fraction of the rounded rows. People also round to halves; formats do not.
pub(super) const MIN_DECIMAL_PLACE_FRACTION: f64 = 0.8;
/// Dropping a decimal place with ties to even moves a tenth of the rows to even digits. Up to this
/// fraction, a preference for an even last decimal is attributed to that.
pub(super) const MAX_DOUBLE_ROUNDING_FRACTION: f64 = 0.15;
