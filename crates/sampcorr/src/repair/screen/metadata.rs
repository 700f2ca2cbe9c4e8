//! The codes and caps that a file's value labels and missing-value definitions declare.

use super::name::NameWords;
use super::{ColumnDescription, ScreenedFinding};
use crate::repair::{EmpiricalDistribution, Kind, Reason, Treatment};

/// Phrases in the label of an answer that exists, but was not given.
const NONRESPONSE_PHRASES: &str = "don t know, dont know, do not know, does not know, doesn t know, \
    dk, refused, refusal, no answer, not answered, no response, nonresponse, non response, \
    not ascertained, not stated, not reported, prefer not to, declined to, \
    weiß nicht, weiss nicht, keine angabe, verweigert, ne sait pas, refus, no sabe, no contesta";
/// Whole labels of the same kind, whose words also occur in the labels of true answers.
const NONRESPONSE_LABELS: &str =
    "missing, missing value, missing data, unknown, not known, na, n a";
/// Phrases in the label of a question that has no answer.
const INAPPLICABLE_PHRASES: &str = "not applicable, inapplicable, inap, iap, does not apply, \
    not in universe, niu, not asked, valid skip, legitimate skip, skipped, \
    trifft nicht zu, sans objet, no aplica";
/// Phrases in the label of a value that includes all values beyond it.
const CAP_PHRASES: &str = "or more, or older, or over, or above, or higher, or greater, and over, \
    and older, and above, and up, or less, or fewer, or younger, or under, or below, and under, \
    top coded, topcoded";

/// Returns the values of `column` that `description` declares to be no answers. They are blanked
/// if the question did not apply.
pub(super) fn find_labelled_codes(
    column: &EmpiricalDistribution,
    description: &ColumnDescription,
) -> Vec<ScreenedFinding> {
    let ColumnDescription { value_labels, missing_ranges, .. } = description;
    let mut findings: Vec<ScreenedFinding> = Vec::new();
    for (value, label) in value_labels {
        let words = NameWords::new(label);
        let treatment = if words.has_phrase(INAPPLICABLE_PHRASES) {
            Treatment::Blank
        } else if words.has_phrase(NONRESPONSE_PHRASES) || words.is_phrase(NONRESPONSE_LABELS) {
            Treatment::Impute
        } else {
            continue;
        };
        if findings.iter().all(|it| it.finding.from != *value) {
            let finding =
                ScreenedFinding::new(column, Kind::Sentinel, *value..=*value, Reason::Labelled);
            findings.push(ScreenedFinding { treatment, ..finding });
        }
    }
    for range in missing_ranges {
        for bin in column.get_overlapping_bins(*range.start()..range.end().next_up()) {
            if findings.iter().all(|it| it.finding.from != bin.low) {
                let values = bin.low..=bin.high;
                findings.push(ScreenedFinding::new(
                    column,
                    Kind::Sentinel,
                    values,
                    Reason::DeclaredInFile,
                ));
            }
        }
    }
    findings.retain(|it| it.finding.observed > 0.0);
    findings
}

/// Returns the ends of `inliers` whose labels say that they include all values beyond them.
pub(super) fn find_labelled_caps(
    inliers: &EmpiricalDistribution,
    description: &ColumnDescription,
) -> Vec<f64> {
    let (min, max) = inliers.range().unwrap_or_default();
    let is_cap = |(value, label): &&(f64, String)| {
        [min, max].contains(value)
            && (label.trim_end().ends_with('+') || NameWords::new(label).has_phrase(CAP_PHRASES))
    };
    description.value_labels.iter().filter(is_cap).map(|(value, _)| *value).collect()
}

/// Whether `description` has a label for `value`.
pub(super) fn has_label(description: &ColumnDescription, value: f64) -> bool {
    description.value_labels.iter().any(|(labelled, _)| *labelled == value)
}
