//! The fully specified shapes: the uniform distribution, and a table of probabilities.

use super::ShapeError;
use super::bins::Cell;

/// A probability mass function, as a table of values and their probabilities.
#[derive(Clone, Debug, PartialEq)]
pub struct PmfTable {
    entries: Vec<(f64, f64)>,
}

impl PmfTable {
    /// Creates a table from `(value, weight)` `entries` in any order. The weights of equal values
    /// are summed, and all are normalized to sum to 1.
    ///
    /// # Errors
    ///
    /// [`ShapeError::InvalidEntry`] if a value or weight is not finite or a weight is negative, and
    /// [`ShapeError::NoWeight`] if no weight is positive.
    pub fn new(entries: impl IntoIterator<Item = (f64, f64)>) -> Result<PmfTable, ShapeError> {
        let mut entries: Vec<(f64, f64)> = entries.into_iter().collect();
        let mut max_weight = 0.0_f64;
        for &(value, weight) in &entries {
            if !(value.is_finite() && weight.is_finite() && weight >= 0.0) {
                return Err(ShapeError::InvalidEntry { value, weight });
            }
            max_weight = max_weight.max(weight);
        }
        if max_weight == 0.0 {
            return Err(ShapeError::NoWeight);
        }
        // Dividing by `max_weight` first keeps the total finite.
        let total: f64 = entries.iter().map(|entry| entry.1 / max_weight).sum();
        entries.sort_by(|a, b| a.0.total_cmp(&b.0));
        let merge_run = |run: &[(f64, f64)]| {
            (run[0].0, run.iter().map(|entry| entry.1 / max_weight).sum::<f64>() / total)
        };
        Ok(PmfTable { entries: entries.chunk_by(|a, b| a.0 == b.0).map(merge_run).collect() })
    }

    /// The `(value, probability)` pairs, in ascending order of value.
    pub fn entries(&self) -> &[(f64, f64)] {
        &self.entries
    }

    /// Sums the probabilities in each of `bins`. A value on an edge belongs to the bin above it.
    pub(super) fn sum_per_bin(&self, bins: &[Cell]) -> Vec<f64> {
        let count_below = |edge: f64| self.entries.partition_point(|entry| entry.0 < edge);
        let mut start = count_below(bins[0].centre - 0.5 * bins[0].width);
        let sum_bin = |(i, bin): (usize, &Cell)| {
            // The narrower of two adjacent bins gives their common edge with less rounding error.
            let upper_edge = match bins.get(i + 1) {
                Some(next) if next.width < bin.width => next.centre - 0.5 * next.width,
                _ => bin.centre + 0.5 * bin.width,
            };
            let entry_range = start..count_below(upper_edge).max(start);
            start = entry_range.end;
            self.entries[entry_range].iter().fold(0.0, |sum, entry| sum + entry.1)
        };
        bins.iter().enumerate().map(sum_bin).collect()
    }
}

/// Returns the widths of `bins`, which are the weights of the uniform distribution.
pub(super) fn collect_widths(bins: &[Cell]) -> Vec<f64> {
    bins.iter().map(|bin| bin.width).collect()
}
