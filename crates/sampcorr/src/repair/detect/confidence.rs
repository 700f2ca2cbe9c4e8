//! Decides whether a departure from the shape shows that values are false.
//!
//! Real columns have true zeros, brackets, round prices and genuine extremes, so a departure alone
//! is no such evidence.

use super::adjustment::Adjustment;
use super::filtered_column::FilteredColumn;
use crate::repair::{
    EmpiricalDistribution, Finding, Heaping, Kind, PredictorEvidence, Reason, Role, Summary,
    WeightedBin,
};
use crate::shape::Shape;

/// A spike is filled in if at least this fraction of its rows is unrelated to the predictors, and
/// is real if at most this fraction is.
const FILLED_FRACTION_THRESHOLD: f64 = 0.5;
/// An isolated spike is this many times the size of all other anomalies, and at most this many
/// times smaller than the most frequent value.
const MIN_SPIKE_DOMINANCE: f64 = 2.0;
/// With fewer distinct values, each may have a meaning of its own, as years of schooling do.
const MIN_DISTINCT_COUNT: usize = 25;
/// The distance from the mean, in standard deviations, of a repeated value that contradicts any
/// shape: beyond a short tail, and beyond a long one.
const MIN_FAR_Z_SCORES: [f64; 2] = [8.0, 50.0];
/// A tail is long if it is this many times as long as the opposite one.
const LONG_TAIL_RATIO: f64 = 3.0;
/// Without a declared shape, a deficit is reported only in a column with at most this many anomalies.
const MAX_ANOMALY_COUNT: usize = 3;
/// It must also have at most this fraction of its expected rows.
const MAX_GAP_FRACTION: f64 = 0.1;

/// Gives a reason to each of `adjustments`, which the fit of the shape to `filtered` has produced,
/// and removes those that only depart from a shape that nobody declared.
pub(super) fn classify_adjustments(
    adjustments: &mut Vec<Adjustment>,
    filtered: &FilteredColumn,
    role: Role,
    inlier_range: (f64, f64),
) {
    let options = filtered.options;
    let findings: Vec<Finding> = adjustments.iter().map(|it| it.finding).collect();
    let is_anomaly = |it: &&Adjustment| matches!(it.finding.kind, Kind::Excess | Kind::Deficit);
    let has_many_values = filtered.column.bins().len() >= MIN_DISTINCT_COUNT;
    let is_smooth =
        has_many_values && adjustments.iter().filter(is_anomaly).count() <= MAX_ANOMALY_COUNT;
    adjustments.retain(|Adjustment { finding, .. }| {
        let is_notable = match finding.kind {
            Kind::Excess => {
                finding.from == finding.to
                    && is_isolated_spike(finding, &findings, &filtered.column)
            }
            Kind::Deficit => is_smooth && finding.observed <= MAX_GAP_FRACTION * finding.expected,
            Kind::Heaping => has_many_values || matches!(options.heaping, Heaping::Bases(_)),
            Kind::Cap => finding.from != 0.0 || options.min.or(options.max).is_some(),
            _ => true,
        };
        is_notable || options.is_shape_declared || options.fix_suspected.contains(&finding.kind)
    });
    let classifier = Classifier { filtered, role, inlier_range };
    for Adjustment { finding, .. } in adjustments {
        *finding = classifier.classify_finding(*finding);
    }
}

struct Classifier<'a> {
    filtered: &'a FilteredColumn<'a>,
    role: Role,
    inlier_range: (f64, f64),
}

impl Classifier<'_> {
    fn classify_finding(&self, finding: Finding) -> Finding {
        let options = self.filtered.options;
        // These shapes fix the probability of every level.
        let is_exact_shape = matches!(options.shape, Shape::Uniform | Shape::Pmf(_));
        let is_discrete = self.role != Role::Measurement
            || self.filtered.column.bins().len() < MIN_DISTINCT_COUNT;
        let reason = match finding.kind {
            Kind::Sentinel => return self.classify_extreme(finding),
            Kind::Heaping if matches!(options.heaping, Heaping::Bases(_)) => Reason::DeclaredBase,
            Kind::Cap | Kind::Deficit => finding.reason,
            Kind::Excess
                if finding.covers(0.0) && finding.from == finding.to && !is_exact_shape =>
            {
                Reason::PossibleTrueZero
            }
            _ if !options.is_shape_declared => Reason::NoDeclaredShape,
            _ if is_discrete && !is_exact_shape => Reason::DiscreteValues,
            _ => Reason::ContradictsShape,
        };
        finding.with_reason(reason)
    }

    /// Classifies a value beyond the tail of the others.
    fn classify_extreme(&self, finding: Finding) -> Finding {
        let (options, (min, max)) = (self.filtered.options, self.inlier_range);
        let is_repeated = finding.observed > 1.0;
        let has_light_tail = match options.shape {
            Shape::Normal | Shape::Uniform | Shape::Pmf(_) => true,
            Shape::Decreasing | Shape::Convex => finding.from < min,
            Shape::Increasing => finding.from > max,
            Shape::LogConcave => is_repeated,
            _ => false,
        };
        let is_far = || {
            let column = &self.filtered.column;
            let inliers = column.slice(column.find_bins_centred_in(min..max.next_up()));
            let summary = inliers.compute_summary();
            summary.is_some_and(|Summary { mean, median, sd, .. }| {
                let (near, far) = if finding.from > max { (max, min) } else { (min, max) };
                let is_long = (near - median).abs() > LONG_TAIL_RATIO * (far - median).abs();
                (finding.from - mean).abs() > MIN_FAR_Z_SCORES[usize::from(is_long)] * sd
            })
        };
        let reason = match options.is_shape_declared {
            true if has_light_tail && (finding.from != 0.0 || !is_repeated) => {
                Reason::BeyondDeclaredTail
            }
            true if finding.observed > 2.0 && self.role == Role::Measurement && is_far() => {
                Reason::FarRepeatedValue
            }
            _ if finding.from == 0.0 && is_repeated => Reason::PossibleTrueZero,
            _ if is_repeated => Reason::SeparatedValue,
            _ => Reason::PossibleExtreme,
        };
        let kind = if is_repeated { Kind::Sentinel } else { Kind::Outlier };
        Finding { kind, ..finding }.with_reason(reason)
    }
}

/// Returns the reason that `evidence` gives to an excess at one value, if it is conclusive.
pub(super) fn judge_spike(evidence: &PredictorEvidence) -> Option<Reason> {
    match evidence.filled_fraction {
        (low, _) if low > FILLED_FRACTION_THRESHOLD => Some(Reason::UnrelatedToPredictors),
        (_, high) if high < FILLED_FRACTION_THRESHOLD => Some(Reason::RelatedToPredictors),
        _ => None,
    }
}

/// Whether the excess `spike` stands alone among the `findings` of `column`, as a filled-in value
/// does. In a column with many spikes, each is usually the shared value of a group of rows, such as
/// a town's tax rate, which no predictor need explain.
pub(super) fn is_isolated_spike(
    spike: &Finding,
    findings: &[Finding],
    column: &EmpiricalDistribution,
) -> bool {
    let anomalies = findings.iter().filter(|it| matches!(it.kind, Kind::Excess | Kind::Deficit));
    let other_size = anomalies.map(Finding::size).sum::<f64>() - spike.size();
    let is_data = |bin: &&WeightedBin| {
        bin.is_point()
            && bin.low != 0.0
            && !findings.iter().any(|it| it.kind == Kind::Sentinel && it.covers(bin.low))
    };
    let max_count = column.bins().iter().filter(is_data).fold(0.0, |max, bin| bin.weight.max(max));
    column.bins().len() >= MIN_DISTINCT_COUNT
        && spike.size() >= MIN_SPIKE_DOMINANCE * other_size
        && MIN_SPIKE_DOMINANCE * spike.observed >= max_count
}
