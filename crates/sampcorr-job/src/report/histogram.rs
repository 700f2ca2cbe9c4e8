//! The histogram that the text and SVG renderers draw.
//!
//! The axis covers only the inlier range. Sentinels and far tails get overflow bins beside it.

use std::ops::Range;

use sampcorr::repair::{EmpiricalDistribution, Finding, FindingStatus, Kind};

use super::Entry;
use super::value_format::ValueFormat;

/// The maximum number of sentinels with a bin of their own on each side of the axis.
const MAX_SENTINEL_BINS: usize = 3;

/// The row counts of a bin before and after the repair.
pub type Counts = [f64; 2];

/// A bin for values beyond one end of the axis.
pub struct OverflowBin {
    pub label: String,
    pub counts: Counts,
    /// The largest finding in the bin.
    pub finding: Option<Finding>,
}

pub struct Histogram {
    pub edges: Vec<f64>,
    pub bins: Vec<Counts>,
    /// The fitted distribution, scaled to the number of inliers before and after the repair. It is
    /// empty if no shape was fitted.
    pub fitted: Vec<Counts>,
    /// The bins below the axis and those above it, in ascending order.
    pub overflow: [Vec<OverflowBin>; 2],
    /// The count above which a bar is clipped.
    pub max_count: f64,
}

impl Histogram {
    /// Bins the observed and `repaired` distributions of `entry` into at most about
    /// 1.4 × `bin_count` bins. Returns `None` for an entry without rows.
    pub fn new(
        entry: &Entry,
        repaired: Option<&EmpiricalDistribution>,
        bin_count: usize,
    ) -> Option<Self> {
        let (fitted, inlier_scale) = entry.source.compute_fitted_distribution();
        let inlier_scale = if entry.is_removal() { 1.0 } else { inlier_scale };
        let (observed, repaired) = (entry.observed(), repaired.unwrap_or(entry.observed()));
        let axis_range = compute_axis_range(entry, &fitted, repaired)?;
        let edges = entry.source.compute_edges(axis_range, bin_count)?;
        let count_rows = |edges: &[f64]| -> Vec<Counts> {
            let counts = observed.compute_histogram(edges).into_iter();
            let counts = counts.zip(repaired.compute_histogram(edges));
            counts.map(|(before, after)| [before, after.max(0.0)]).collect()
        };
        let overflow = [(f64::MIN..edges[0], false), (edges[edges.len() - 1]..f64::INFINITY, true)]
            .map(|(range, is_upper)| {
                build_overflow_bins(entry, range, is_upper, |min, max| count_rows(&[min, max])[0])
            });
        let bins = count_rows(&edges);
        let mut heights: Vec<f64> = bins.iter().map(|[before, after]| before.max(*after)).collect();
        heights.sort_by(|a, b| b.total_cmp(a));
        // A single spike is clipped, so that it does not flatten the other bars.
        let max_count = match heights[..] {
            [first, second, _, _, _, _, ..] if first > 3.0 * second && second > 0.0 => 1.5 * second,
            _ => heights[0].max(1.0),
        };
        let is_fitted = fitted.total_weight() > 0.0;
        let fitted = fitted.compute_histogram(&edges).into_iter().filter(|_| is_fitted);
        let fitted = fitted.map(|count| [count, count * inlier_scale]).collect();
        Some(Self { edges, bins, fitted, overflow, max_count })
    }

    /// Returns the position of `x` on the axis, as a fractional bin index.
    pub fn locate_value(&self, x: f64) -> f64 {
        let index = self.edges.partition_point(|&edge| edge <= x).clamp(1, self.bins.len()) - 1;
        let (start, end) = (self.edges[index], self.edges[index + 1]);
        index as f64 + ((x - start) / (end - start)).clamp(0.0, 1.0)
    }

    /// Returns the indices of the bins that `finding` overlaps, unless it is heaping or off the axis.
    pub fn locate_finding(&self, finding: &Finding) -> Option<Range<usize>> {
        let is_on_axis = finding.to >= self.edges[0] && finding.from < self.edges[self.bins.len()];
        let find_bin = |x: f64| (self.locate_value(x) as usize).min(self.bins.len() - 1);
        (is_on_axis && finding.base.is_none())
            .then(|| find_bin(finding.from)..find_bin(finding.to) + 1)
    }

    /// Returns up to `max_ticks` round values on the axis, at least one bin apart.
    pub fn compute_axis_ticks(&self, format: ValueFormat, max_ticks: usize) -> Vec<f64> {
        let max_width =
            self.edges.array_windows().map(|[start, end]| end - start).fold(0.0, f64::max);
        format.compute_ticks((self.edges[0], self.edges[self.bins.len()]), max_ticks, max_width)
    }
}

/// Bins the values in `range`, which lies above the axis if `is_upper`: one bin for each of the
/// largest sentinels, and one for the rest. `count_rows` counts a half-open interval.
fn build_overflow_bins(
    entry: &Entry,
    range: Range<f64>,
    is_upper: bool,
    count_rows: impl Fn(f64, f64) -> Counts,
) -> Vec<OverflowBin> {
    let is_in_range = |finding: &&Finding| finding.base.is_none() && range.contains(&finding.from);
    let mut findings = entry.findings.iter().filter(is_in_range);
    let is_code = |finding: &&Finding| finding.kind == Kind::Sentinel && finding.from == finding.to;
    let mut codes: Vec<&Finding> =
        findings.clone().filter(is_code).take(MAX_SENTINEL_BINS).collect();
    codes.sort_by(|a, b| a.from.total_cmp(&b.from));
    let build_bin = |code: &&Finding| OverflowBin {
        label: entry.format.format_value(code.from),
        counts: count_rows(code.from, code.from.next_up()),
        finding: Some(**code),
    };
    let mut bins: Vec<OverflowBin> = codes.iter().map(build_bin).collect();
    let total = count_rows(range.start, range.end);
    let counts = [0, 1].map(|i| total[i] - bins.iter().map(|bin| bin.counts[i]).sum::<f64>());
    if counts[0].max(counts[1]) >= 0.5 {
        let finding = findings.find(|finding| !codes.contains(finding)).copied();
        let (label, index) = if is_upper { ("higher", 0) } else { ("lower", bins.len()) };
        let label = if bins.is_empty() { label } else { "other" };
        bins.insert(index, OverflowBin { label: label.into(), counts, finding });
    }
    bins
}

/// Returns the inlier range, extended to spread caps and deficits, and with long tails truncated.
fn compute_axis_range(
    entry: &Entry,
    fitted: &EmpiricalDistribution,
    repaired: &EmpiricalDistribution,
) -> Option<(f64, f64)> {
    let (mut min, mut max) = entry.detection.inlier_range.filter(|_| entry.row_count() > 0)?;
    let reference = if fitted.total_weight() > 0.0 { fitted } else { entry.observed() };
    let is_spread_cap =
        |status: &&FindingStatus| status.finding.kind == Kind::Cap && entry.is_repaired(status);
    for cap in entry.detection.findings.iter().filter(is_spread_cap) {
        if cap.finding.from == min {
            min = repaired.quantile(0.0005).min(min);
        } else {
            max = repaired.quantile(0.9995).max(max);
        }
    }
    for deficit in entry.findings.iter().filter(|finding| finding.kind == Kind::Deficit) {
        min = min.min(deficit.from.max(reference.quantile(0.0005)));
        max = max.max(deficit.to.min(reference.quantile(0.9995)));
    }
    let (lower, upper) = (reference.quantile(0.05), reference.quantile(0.95));
    let padding = 0.8 * (upper - lower);
    let (mut start, mut end) = (lower - padding, upper + padding);
    for finding in &entry.findings {
        let is_near = finding.from > lower - 5.0 * padding && finding.to < upper + 5.0 * padding;
        if is_near
            && !matches!(finding.kind, Kind::Sentinel | Kind::Outlier | Kind::Scale)
            && finding.base.is_none()
        {
            (start, end) = (start.min(finding.from), end.max(finding.to));
        }
    }
    // A tail is truncated only if it is longer than `margin`.
    let margin = 0.3 * (end - start);
    let is_point_mass = padding == 0.0;
    let start = if is_point_mass || start - margin < min { min } else { start.min(max) };
    Some((start, if is_point_mass || end + margin > max { max } else { end.max(start) }))
}
