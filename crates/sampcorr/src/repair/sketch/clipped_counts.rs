//! A column with its two largest counts clipped, whose quantiles are robust to two spikes.

use std::ops::Range;

use super::{EmpiricalDistribution, WeightedBin};

/// The bins of a column, with each count clipped to the third largest count, or to 1 if larger.
pub(crate) struct ClippedCounts {
    column: EmpiricalDistribution,
    max_count: f64,
    /// The index and the removed count of each clipped bin, sorted by index.
    clipped_bins: Vec<(usize, f64)>,
}

impl ClippedCounts {
    pub fn from_distribution(column: &EmpiricalDistribution) -> Self {
        let mut largest = [(0, 1.0); 3];
        for (index, bin) in column.iter_repeated_bins() {
            if bin.weight > largest[2].1 {
                largest[2] = (index, bin.weight);
                largest.sort_by(|a, b| b.1.total_cmp(&a.1));
            }
        }
        let max_count = largest[2].1;
        largest.sort_by_key(|bin| bin.0);
        let above_max = largest.iter().filter(|bin| bin.1 > max_count);
        let clipped_bins = above_max.map(|&(index, count)| (index, count - max_count)).collect();
        Self { column: column.clone(), max_count, clipped_bins }
    }

    pub fn iter_bins(&self) -> impl ExactSizeIterator<Item = WeightedBin> + DoubleEndedIterator {
        self.column
            .bins()
            .iter()
            .map(|&bin| WeightedBin { weight: bin.weight.min(self.max_count), ..bin })
    }

    /// Returns `true` if every bin holds a single value.
    pub fn is_exact(&self) -> bool {
        self.column.is_exact()
    }

    /// The sum of the clipped counts.
    pub fn total_count(&self) -> f64 {
        self.sum_counts_before(self.column.bins().len())
    }

    pub fn quantile(&self, probability: f64) -> f64 {
        self.quantile_within(0..self.column.bins().len(), probability)
    }

    /// The quantile at `probability` of the bins in `bin_range`.
    pub fn quantile_within(&self, bin_range: Range<usize>, probability: f64) -> f64 {
        let [start, end] = [bin_range.start, bin_range.end].map(|i| self.sum_counts_before(i));
        self.column
            .find_value_at_rank(self.unclip_rank(start + probability * (end - start)), bin_range)
    }

    /// Finds the first bin at which the counts from index `start` sum to at least `min_count`, or
    /// `None` if they never do. Returns its index, and the bin with that sum as its count.
    pub fn find_cumulative_bin(
        &self,
        start: usize,
        min_count: f64,
    ) -> Option<(usize, WeightedBin)> {
        // Every count is at least 1, so at most `max_len` bins are needed.
        let (bins, max_len) = (self.column.bins(), (min_count.ceil() as usize).max(1));
        if let Some(&bin) = bins.get(start + max_len - 1)
            && self.column.weight_of_bins(start..start + max_len) == max_len as f64
        {
            return Some((start + max_len - 1, WeightedBin { weight: max_len as f64, ..bin }));
        }
        let count_before = self.sum_counts_before(start);
        let search_range = start..bins.len().min(start + min_count as usize + 1);
        let index =
            self.column.find_bin_at_rank(self.unclip_rank(count_before + min_count), search_range);
        let bin = *bins.get(index)?;
        Some((
            index,
            WeightedBin { weight: self.sum_counts_before(index + 1) - count_before, ..bin },
        ))
    }

    fn sum_counts_before(&self, bin_index: usize) -> f64 {
        let clipped_before = self.clipped_bins.iter().filter(|clipped| clipped.0 < bin_index);
        clipped_before.fold(self.column.weight_before(bin_index), |sum, clipped| sum - clipped.1)
    }

    /// Converts a `rank` in the clipped counts to the rank of the same point in `column`.
    fn unclip_rank(&self, rank: f64) -> f64 {
        let count_removed_below = |&(index, removed_count): &(usize, f64)| {
            removed_count
                * ((rank - self.sum_counts_before(index)) / self.max_count).clamp(0.0, 1.0)
        };
        rank + self.clipped_bins.iter().map(count_removed_below).sum::<f64>()
    }
}

#[test]
fn clipped_counts_match_reference_quantiles() {
    for counts in [[1.0, 900.0, 3.0, 2.0, 70.0, 1.0], [50.0, 1.0, 1.0, 1.0, 1.0, 1.0], [4.0; 6]] {
        let to_bin = |(x, rows): (i32, f64)| WeightedBin {
            low: x.into(),
            high: f64::from(x) + 0.5,
            weight: rows,
        };
        let clipped = ClippedCounts::from_distribution(&(0..).zip(counts).map(to_bin).collect());
        let mut sorted = counts;
        sorted.sort_by(f64::total_cmp);
        let expected: EmpiricalDistribution =
            (0..).zip(counts.map(|count| count.min(sorted[3]))).map(to_bin).collect();
        assert!(clipped.iter_bins().eq(expected.bins().iter().copied()));
        assert_eq!(clipped.total_count(), expected.total_weight());
        for probability in (0..=64).map(|step| f64::from(step) / 64.0) {
            let error = clipped.quantile(probability) - expected.quantile(probability);
            assert!(error.abs() < 1e-12, "{counts:?} {probability}");
        }
    }
}
