//! The small histogram in a row of the overview.

use sampcorr::repair::{Confidence, EmpiricalDistribution, Finding, Kind, WeightedBin};

use super::Entry;

/// The fraction of the rows in each tail that a column with many values omits.
const TAIL_FRACTION: f64 = 0.005;

/// Bar heights from 0 to 1.
pub struct Sparkline {
    /// Equal bins over the values that are not codes, outliers or on another scale.
    pub heights: Vec<f64>,
    /// Such values below and above those bins, with their highest confidence.
    pub overflow: [Option<(f64, Confidence)>; 2],
}

impl Sparkline {
    /// Bins the observed values of `entries`, which are one column's, into at most
    /// `max_bin_count` bins.
    pub fn new(entries: &[Entry], max_bin_count: usize) -> Self {
        let (mut inliers, mut separated) = (Vec::new(), Vec::new());
        for entry in entries {
            let is_separated =
                |it: &&Finding| matches!(it.kind, Kind::Sentinel | Kind::Outlier | Kind::Scale);
            let findings: Vec<&Finding> = entry.findings.iter().filter(is_separated).collect();
            for &bin in entry.observed().bins() {
                match findings.iter().find(|finding| finding.covers(bin.low.midpoint(bin.high))) {
                    Some(finding) => separated.push((bin, finding.confidence)),
                    None => inliers.push(bin),
                }
            }
        }
        let inliers = EmpiricalDistribution::from(inliers);
        let step = entries.iter().map(|entry| entry.detection.step).filter(|&step| step > 0.0);
        let edges = compute_edges(&inliers, step.reduce(f64::min).unwrap_or(0.0), max_bin_count);
        let mut counts = inliers.compute_histogram(&edges);
        let mut overflow = [None, None];
        for (bin @ WeightedBin { weight, .. }, confidence) in separated {
            let edge_count = edges.partition_point(|&edge| edge <= bin.low.midpoint(bin.high));
            if (1..edges.len()).contains(&edge_count) {
                counts[edge_count - 1] += weight;
                continue;
            }
            let total = overflow[usize::from(edge_count > 0)].get_or_insert((0.0, confidence));
            total.0 += weight;
            if confidence == Confidence::Confirmed {
                total.1 = confidence;
            }
        }
        let max_count = counts.iter().copied().fold(1.0, f64::max);
        let scale = |count: f64| (count / max_count).min(1.0);
        Self {
            heights: counts.into_iter().map(scale).collect(),
            overflow: overflow.map(|bar| bar.map(|(count, confidence)| (scale(count), confidence))),
        }
    }
}

/// Returns the edges of up to `max_bin_count` bins over `values`, each with the same number of
/// multiples of `step`.
fn compute_edges(values: &EmpiricalDistribution, step: f64, max_bin_count: usize) -> Vec<f64> {
    if values.total_weight() == 0.0 {
        return Vec::new();
    }
    let (max_count, mut min, mut max) =
        (max_bin_count as f64, values.quantile(0.0), values.quantile(1.0));
    let (lower, upper) = (values.quantile(0.05), values.quantile(0.95));
    if max - min >= max_count * step && lower < upper {
        // A far cluster must not compress the other values.
        let padding = upper - lower;
        let select_end = |tail: f64, inner: f64| {
            let end = values.quantile(tail);
            if (end - inner).abs() > 2.0 * padding { inner } else { end }
        };
        (min, max) = (select_end(TAIL_FRACTION, lower), select_end(1.0 - TAIL_FRACTION, upper));
    }
    if min == max {
        return vec![min, max.next_up()];
    }
    let step = if step > 0.0 && step <= max - min { step } else { (max - min) / (max_count - 1.0) };
    let point_count = ((max - min) / step).round() + 1.0;
    let points_per_bin = (point_count / max_count).ceil();
    let bin_count = ((point_count / points_per_bin).ceil() as usize).min(max_bin_count);
    (0..=bin_count).map(|index| min + (index as f64 * points_per_bin - 0.5) * step).collect()
}
