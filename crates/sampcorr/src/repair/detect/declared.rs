//! The findings that follow from the declared codes and range.

use std::cmp::Ordering;

use crate::repair::screen::ScreenedFinding;
use crate::repair::{
    EmpiricalDistribution, Finding, Kind, Options, Reason, Treatment, WeightedBin,
};

/// More values than this beyond one declared bound are reported as one finding.
const MAX_LISTED_VALUE_COUNT: usize = 5;

/// Returns the values of `column` that `options` exclude, with their treatments.
pub(super) fn list_declared_findings(
    column: &EmpiricalDistribution,
    options: &Options,
) -> Vec<ScreenedFinding> {
    if options.min.or(options.max).or(options.iter_codes().next()).is_none() {
        return Vec::new();
    }
    let is_code = |bin: &WeightedBin| options.iter_codes().any(|code| code == bin.midpoint());
    let compare_with_range = |bin: &WeightedBin| match bin.midpoint() {
        _ if is_code(bin) => Ordering::Equal,
        value if options.min.is_some_and(|min| value < min) => Ordering::Less,
        value if options.max.is_some_and(|max| value > max) => Ordering::Greater,
        _ => Ordering::Equal,
    };
    let create_finding = |bins: &[WeightedBin]| {
        let range = (bins[0].low, bins[bins.len() - 1].high);
        let row_count: f64 = bins.iter().map(|bin| bin.weight).sum();
        let (kind, reason) = match is_code(&bins[0]) {
            true => (Kind::Sentinel, Reason::Declared),
            false if range.0 == range.1 && row_count > 1.0 => (Kind::Sentinel, Reason::OutOfRange),
            false => (Kind::Outlier, Reason::OutOfRange),
        };
        let treatment = match options.recode.iter().find(|(code, _)| *code == range.0) {
            Some(&(_, value)) => Treatment::Recode(value),
            None if options.not_applicable.contains(&range.0) => Treatment::Blank,
            None => Treatment::Impute,
        };
        let finding = Finding::new(kind, range, row_count, 0.0).with_reason(reason);
        ScreenedFinding { finding, treatment }
    };
    (column.bins())
        .chunk_by(|a, b| {
            compare_with_range(a).is_ne() && compare_with_range(a) == compare_with_range(b)
        })
        .filter(|run| options.excludes_value(run[0].midpoint()))
        .flat_map(|run| run.chunks(if run.len() > MAX_LISTED_VALUE_COUNT { run.len() } else { 1 }))
        .map(create_finding)
        .collect()
}
