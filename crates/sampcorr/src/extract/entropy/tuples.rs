//! The t-tuple and longest-repeated-substring estimates, sections 6.3.5 and 6.3.6.

use super::estimate_from_frequency;
use crate::extract::suffixes::SuffixArray;

/// Tuples of a length belong to the t-tuple estimate if the most common one occurs this often.
const MIN_TUPLE_COUNT: usize = 35;

/// Returns both estimates for `ranks`, which are below `alphabet_size`. An estimate is `None` if no
/// tuple length belongs to it.
pub(super) fn estimate_from_tuples(ranks: &[u16], alphabet_size: usize) -> [Option<f64>; 2] {
    let counts = count_tuples(&SuffixArray::new(ranks, alphabet_size).common_lengths);
    let mut max_probabilities = [None; 2];
    for (tuple_len, counts) in counts.iter().enumerate().skip(1) {
        let tuple_count = (ranks.len() - tuple_len + 1) as f64;
        let (estimator, frequency) = match counts.max_count {
            MIN_TUPLE_COUNT.. => (0, counts.max_count as f64 / tuple_count),
            _ => (1, counts.equal_pairs as f64 / (tuple_count * (tuple_count - 1.0) / 2.0)),
        };
        let max_probability = max_probabilities[estimator].get_or_insert(0.0);
        *max_probability = libm::pow(frequency, 1.0 / tuple_len as f64).max(*max_probability);
    }
    max_probabilities.map(|max| Some(estimate_from_frequency(max?, ranks.len() as f64)))
}

/// The statistics of the tuples of one length.
#[derive(Clone, Copy, Default)]
struct TupleCounts {
    /// The number of occurrences of the most common tuple.
    max_count: usize,
    /// The number of pairs of indices at which equal tuples start.
    equal_pairs: i64,
}

/// Returns the counts for each length up to the longest repeat, from the `common_lengths` of a
/// suffix array.
fn count_tuples(common_lengths: &[u32]) -> Vec<TupleCounts> {
    let max_len = common_lengths.iter().copied().fold(0, u32::max) as usize;
    let mut counts = vec![TupleCounts::default(); max_len + 1];
    // The nested intervals of suffixes that are still open: their common length and first index.
    let mut open: Vec<(usize, usize)> = Vec::new();
    for (index, &next_len) in common_lengths.iter().chain(&[0]).enumerate().skip(1) {
        let (next_len, mut first_index) = (next_len as usize, index - 1);
        while let Some((len, start)) = open.pop_if(|(len, _)| *len > next_len) {
            let parent_len = open.last().map_or(0, |parent| parent.0).max(next_len);
            // The interval is one tuple of each length in `parent_len + 1..=len`.
            let size = index - start;
            let pair_count = size as i64 * (size as i64 - 1) / 2;
            counts[len].max_count = counts[len].max_count.max(size);
            counts[len].equal_pairs += pair_count;
            counts[parent_len].equal_pairs -= pair_count;
            first_index = start;
        }
        if open.last().is_none_or(|last| last.0 < next_len) {
            open.push((next_len, first_index));
        }
    }
    for len in (1..max_len).rev() {
        counts[len].max_count = counts[len].max_count.max(counts[len + 1].max_count);
        counts[len].equal_pairs += counts[len + 1].equal_pairs;
    }
    counts
}
