//! Decides whether the zeros of a column are a code. They are usually true.

use std::ops::RangeInclusive;

use super::name::NameWords;
use crate::repair::{EmpiricalDistribution, Reason};

/// With fewer distinct positive values, zero is a level of a scale.
const MIN_DISTINCT_COUNT: usize = 15;
/// The maximum fraction of zeros that is a small minority.
const MAX_MINORITY_FRACTION: f64 = 0.05;
/// The distance of an impossible zero below the mean, in standard deviations: in any column, and in
/// one with a declared shape or with the name of a positive quantity.
const MIN_Z_SCORES: [f64; 2] = [5.0, 3.8];
/// The same for a suspected zero. Nearer zeros belong to the distribution.
const MIN_SUSPECTED_Z_SCORE: f64 = 2.0;
/// The minimum ratio of the lowest positive value to the mean, in the same two cases.
const MIN_LOWEST_RATIOS: [f64; 2] = [0.55, 0.3];
/// A column that ends in one of these ranges may be a score that starts at zero.
const SCORE_MAXIMA: [RangeInclusive<f64>; 5] =
    [0.81..=1.0, 4.0..=4.0, 5.0..=5.0, 8.1..=10.0, 81.0..=100.0];
/// The gap above an isolated zero, in units of the distance between the lowest positive values.
const MIN_GAP_RATIO: f64 = 5.0;
/// The same for a zero whose only evidence is that other columns use it as a code.
const MIN_SHARED_GAP_RATIO: f64 = 10.0;
/// The number of lowest positive values from which that distance is estimated.
const SPACING_SAMPLE_SIZE: usize = 10;
/// An age column with no other value below this has no newborn rows.
const MIN_ADULT_AGE: f64 = 12.0;
/// Quantities that are never zero in a living person or at an inhabited site.
const POSITIVE_QUANTITY_PREFIXES: &str = "age height weight bmi glucose pressure bp systolic \
    diastolic pulse heart chol waist latitude longitude";
/// Quantities that are either zero or far from it. A logarithm is often set to zero for none.
const OPTIONAL_QUANTITY_PREFIXES: &str = "log ln hour hrs week wks day month min dur time pay \
    wage salar earn inc rent price cost fee amount tax dose speed power rate score grade mark \
    point exam test count num area";

/// What the rest of the table says about zeros.
#[derive(Clone, Copy, Default)]
pub(super) struct ZeroEvidence {
    /// Whether the column has a confirmed conventional code, and so marks unknown values in band.
    pub has_other_code: bool,
    /// Whether the user has declared a shape, which separate true zeros would contradict.
    pub has_shape: bool,
    /// Whether another column has zero among several confirmed codes.
    pub is_code_elsewhere: bool,
}

/// Returns the reason to report the zeros of `column`, which is called `name`, if they are its
/// minimum and lie apart from the other values.
pub(super) fn judge_zeros(
    column: &EmpiricalDistribution,
    name: &NameWords,
    evidence: ZeroEvidence,
) -> Option<Reason> {
    let [zeros, lowest, ..] = *column.bins() else { return None };
    let positive = column.slice(1..column.bins().len());
    if (zeros.low, zeros.high) != (0.0, 0.0) || positive.bins().len() < MIN_DISTINCT_COUNT {
        return None;
    }
    let spacing =
        (positive.bins()[SPACING_SAMPLE_SIZE].low - lowest.low) / SPACING_SAMPLE_SIZE as f64;
    let gap_ratio = lowest.low / spacing;
    if gap_ratio < MIN_GAP_RATIO {
        return None;
    }
    let summary = positive.compute_summary()?;
    let is_positive_quantity = name.has_prefix(POSITIVE_QUANTITY_PREFIXES);
    let case = usize::from((is_positive_quantity || evidence.has_shape) && zeros.weight > 1.0);
    let is_far = summary.mean / summary.sd >= MIN_Z_SCORES[case]
        && lowest.low / summary.mean >= MIN_LOWEST_RATIOS[case]
        // A value that holds most rows makes the standard deviation meaningless.
        && positive.bins().iter().all(|bin| bin.weight < 0.5 * positive.total_weight())
        && (is_positive_quantity || !SCORE_MAXIMA.iter().any(|it| it.contains(&positive.quantile(1.0))))
        && !is_logarithm_of_integers(&positive);
    let is_minority = zeros.weight <= MAX_MINORITY_FRACTION * column.total_weight();
    let is_adult_age =
        name.has_prefix("age") && lowest.low >= MIN_ADULT_AGE && summary.median < 100.0;
    let is_optional = name.has_prefix(OPTIONAL_QUANTITY_PREFIXES) && !is_adult_age;
    let has_abrupt_start = lowest.weight >= 5.0 && gap_ratio >= MIN_SHARED_GAP_RATIO;
    Some(if is_minority && (is_adult_age || (is_far && !is_optional)) {
        Reason::ImpossibleZero
    } else if (evidence.has_other_code && is_far && is_adult_age)
        || (evidence.is_code_elsewhere && has_abrupt_start)
    {
        Reason::SharedCode
    } else if zeros.weight > 1.0 && summary.mean / summary.sd >= MIN_SUSPECTED_Z_SCORE {
        Reason::PossibleTrueZero
    } else {
        return None;
    })
}

/// Whether the lowest values of `column` are logarithms of integers, so that zero stands for 1.
fn is_logarithm_of_integers(column: &EmpiricalDistribution) -> bool {
    let powers = column.bins()[..SPACING_SAMPLE_SIZE].iter().map(|bin| libm::exp(bin.low));
    powers.into_iter().all(|power| power < 1e5 && (power / power.round() - 1.0).abs() < 1e-5)
}
