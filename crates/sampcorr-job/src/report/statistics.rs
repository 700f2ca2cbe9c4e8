//! The summary statistics of entries. They are weighted if the table has survey weights.

use sampcorr::repair::{EmpiricalDistribution, Summary};

use super::{Entry, Stage};
use crate::Action;

/// Summarizes the pooled rows of `entries` before the repair.
pub fn summarize_observed(entries: &[Entry]) -> Option<Summary> {
    summarize_pooled(entries.iter().map(|entry| {
        let weighted = entry.group.weights.as_ref().map(|weights| weights.to_distribution());
        (entry.observed().clone(), weighted)
    }))
}

/// Summarizes the pooled rows of `entries` after their actual or expected repair.
pub fn summarize_repaired(entries: &[Entry]) -> Option<Summary> {
    summarize_pooled(entries.iter().map(|entry| {
        let weighted = entry.group.weights.as_ref().map(|weights| weights.to_distribution());
        match entry.compute_repaired_distribution() {
            Some(rows) => {
                let weighted = weighted.map(|weighted| repair_weighted(entry, weighted));
                (rows, weighted)
            }
            None => (entry.observed().clone(), weighted),
        }
    }))
}

/// Returns the sums of weights by value after the repair of `entry`, given those `before` it.
fn repair_weighted(entry: &Entry, before: EmpiricalDistribution) -> EmpiricalDistribution {
    match (&entry.stage, entry.source.create_plan()) {
        (Stage::Repaired { action: Action::Weight, .. }, Some(plan)) => plan.apply_weights(&before),
        (Stage::Repaired { changes, .. }, _) => {
            let [removed, added] =
                [&changes.removed_weights, &changes.added_weights].map(|it| it.to_distribution());
            let removed = removed.bins().iter().map(|bin| bin.scale_weight(-1.0));
            before.bins().iter().copied().chain(removed).chain(added.bins().to_vec()).collect()
        }
        (_, Some(plan)) => plan.compute_expected_distribution(&before),
        (_, None) => before,
    }
}

/// Summarizes the mixture of `parts`, each a distribution of rows and any sums of their weights.
fn summarize_pooled(
    parts: impl Iterator<Item = (EmpiricalDistribution, Option<EmpiricalDistribution>)>,
) -> Option<Summary> {
    let parts = Vec::from_iter(parts);
    if let [(rows, None)] = &parts[..] {
        return rows.compute_summary();
    }
    let distributions = parts.iter().map(|(rows, weighted)| weighted.as_ref().unwrap_or(rows));
    let row_count: f64 = parts.iter().map(|(rows, _)| rows.total_weight()).sum();
    let total: f64 = distributions.clone().map(EmpiricalDistribution::total_weight).sum();
    // The divisor of the variance assumes that the mean weight is 1.
    let scale = (total > 0.0).then(|| row_count / total)?;
    let bins = distributions.flat_map(|it| it.bins()).map(|bin| bin.scale_weight(scale));
    bins.collect::<EmpiricalDistribution>().compute_summary()
}
