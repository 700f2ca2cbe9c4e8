//! Constant-time lookup of the interval that contains an item.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::partition::Partition;
use super::random_source::map_word_to_range;

/// A lookup table from items to the intervals of a partition.
///
/// Its buckets have equal widths on a logarithmic scale, like the intervals of a geometric
/// partition, so a bucket rarely overlaps more than two intervals. Items beyond those two fall back
/// to binary search.
pub(crate) struct GuideTable {
    buckets: Box<[Bucket]>,
    /// An octave has 2^`precision` buckets.
    precision: u32,
    partition: Partition,
}

/// The first interval that overlaps a bucket, `start..split` at `index`, and the next,
/// `split..end`.
#[derive(Clone, Copy)]
struct Bucket {
    start: u64,
    split: u64,
    end: u64,
    index: usize,
}

impl GuideTable {
    /// The maximum number of items that one call of [`resample_batch`](Self::resample_batch)
    /// replaces.
    pub const MAX_BATCH_SIZE: usize = 128;

    pub fn new(partition: &Partition) -> Self {
        let (count, octave_count) = (partition.count(), partition.domain().ilog2() as usize + 1);
        let precision = (2 * count).div_ceil(octave_count).next_power_of_two().ilog2();
        let mut buckets = Vec::new();
        for (index, Range { start, end: split }) in partition.intervals().enumerate() {
            let end = partition.interval((index + 1).min(count - 1)).end;
            buckets.resize(
                compute_bucket_index(split - 1, precision) + 1,
                Bucket { start, split, end, index },
            );
        }
        Self { buckets: buckets.into(), precision, partition: partition.clone() }
    }

    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Returns the index of the interval that contains `item`, which must be in the domain.
    #[inline(always)]
    pub fn find_interval_index(&self, item: u64) -> usize {
        let Bucket { split, end, index, .. } =
            self.buckets[compute_bucket_index(item, self.precision)];
        if item < end {
            index + usize::from(item >= split)
        } else {
            self.partition.find_interval_index(item)
        }
    }

    #[inline(always)]
    pub fn find_interval(&self, item: u64) -> Range<u64> {
        self.partition.interval(self.find_interval_index(item))
    }

    /// Replaces each of `items` by a uniform item of its interval, using one of `words` for each,
    /// and returns the number replaced. Stops at the first item that needs a binary search or whose
    /// word may be rejected.
    #[inline(always)]
    pub fn resample_batch(&self, items: &mut [u64], words: impl Iterator<Item = u64>) -> usize {
        // A separate pass vectorizes, and shortens the chain of dependent loads in the next loop.
        let (mut indices, table, precision) =
            ([0; Self::MAX_BATCH_SIZE], &*self.buckets, self.precision);
        indices.iter_mut().zip(&*items).for_each(|(bucket_index, &item)| {
            *bucket_index = compute_bucket_index(item, precision)
        });
        let mut count = 0;
        for ((item, &bucket_index), word) in items.iter_mut().zip(&indices).zip(words) {
            let Bucket { start, split, end, .. } = table[bucket_index];
            let interval_start = select_unpredictable(*item < split, start, split);
            let (offset, is_accepted) = map_word_to_range(
                word,
                select_unpredictable(*item < split, split, end) - interval_start,
            );
            if *item >= end || !is_accepted {
                break;
            }
            *item = interval_start + offset;
            count += 1;
        }
        count
    }
}

/// Returns the exponent and the `precision` leading mantissa bits of `item + 1` as a float, which
/// is non-decreasing in `item`.
#[inline(always)]
fn compute_bucket_index(item: u64, precision: u32) -> usize {
    (((item as f64 + 1.0).to_bits() - 1_f64.to_bits()) >> (52 - precision)) as usize
}
