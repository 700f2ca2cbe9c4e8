//! A mergeable histogram of a column's values.
//!
//! A value is a finite `f64`, and stands for its shortest round-trip decimal. So decimals of up
//! to 15 digits and integers up to 2^53 are exact. −0 is 0.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::WeightedBin;
use super::bin_table::{BATCH_SIZE, BinTable, Entry, from_ordered_key, to_ordered_key};
use super::cardinality::are_mostly_distinct;
use super::dense_counter::DenseIntegerCounter;
use crate::cpu::vectorized;

const FINITE_RANGE: RangeInclusive<f64> = f64::MIN..=f64::MAX;

/// Space for the keys of one batch, and for one more vector.
type KeyBuffer = [u64; BATCH_SIZE + 8];

/// The values counted in one interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    /// The minimum value seen.
    pub low: f64,
    /// The maximum value seen; equal to `low` in a bin that holds one exact value.
    pub high: f64,
    /// The number of rows.
    pub count: u64,
}

/// Counts values: exactly up to a capacity, and in bins past it.
///
/// The bins are the finest level of a fixed, nested binning that fits the capacity and has at most
/// 32,768: values share a bin when their floats share their leading bits. So the result depends
/// only on the multiset of values, however it was split, ordered and merged. Adding takes
/// amortised constant time.
///
/// ```
/// use sampcorr::repair::tally::{Bin, Tally};
///
/// let mut tally: Tally = [1.5, 2.0].into_iter().collect();
/// tally.add(1.5);
/// assert_eq!(tally.bins()[0], Bin { low: 1.5, high: 1.5, count: 2 });
/// ```
#[derive(Clone, Debug)]
pub struct Tally {
    table: BinTable,
    capacity: usize,
    /// The bins after [`Tally::refine`], and the row count at that time.
    refinement: Option<(Vec<Entry>, u64)>,
}

impl Tally {
    /// The number of distinct values that a new tally counts exactly.
    pub const CAPACITY: usize = 1 << 17;

    /// Creates an empty tally.
    pub fn new() -> Self {
        Self { table: BinTable::default(), capacity: Self::CAPACITY, refinement: None }
    }

    /// Counts one row with `value`. NaN and infinities are ignored.
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.add_many(value, 1);
    }

    /// Counts `count` rows with `value`. A count of 0 still records it, as a frequency table does.
    #[inline]
    pub fn add_many(&mut self, value: f64, count: u64) {
        if value.is_finite() {
            self.table.add(Entry::from_key(to_ordered_key(value), count), self.capacity);
        }
    }

    /// Counts a frequency table of `values` and their `counts`, faster than [`Tally::add_many`].
    pub fn add_table(&mut self, values: &[f64], counts: &[u64]) {
        self.table.prepare_for_batches(values.len());
        let buffer = &mut [0; _];
        vectorized!(simd => for (values, counts) in values.chunks(BATCH_SIZE).zip(counts.chunks(BATCH_SIZE)) {
            match filter_keys(simd, values, &FINITE_RANGE, buffer) {
                keys if keys.len() == values.len() && keys.len() == counts.len() => {
                    self.table.add_batch(keys, |index| counts[index], self.capacity)
                }
                _ => values.iter().zip(counts).for_each(|(&value, &count)| self.add_many(value, count)),
            }
        })
    }

    /// Whether so few values repeat, so far and at the start of `next_values`, that
    /// [`Tally::add_all`] is faster on one long slice than on many short ones.
    pub fn prefers_long_runs(&self, next_values: &[f64]) -> bool {
        self.expects_distinct_keys(next_values, &FINITE_RANGE)
    }

    /// Counts one row for each of `values`, faster than [`Tally::add`].
    pub fn add_all(&mut self, values: &[f64]) {
        self.add_within(values, &FINITE_RANGE);
    }

    /// Counts one row for each of `values` that lies in `range`.
    pub fn add_within(&mut self, mut values: &[f64], range: &RangeInclusive<f64>) {
        let range = &(range.start().max(f64::MIN)..=range.end().min(f64::MAX));
        let is_run =
            values.len() >= self.table.len().max(64) && self.expects_distinct_keys(values, range);
        let (table, capacity) = (&mut self.table, self.capacity);
        let (key_buffer, value_buffer) = (&mut [0; _], &mut [0.0; BATCH_SIZE]);
        if is_run {
            let run;
            (run, values) = values.split_at(values.len().min(capacity + capacity / 4));
            let mut keys = Vec::with_capacity(run.len());
            vectorized!(simd => for values in run.chunks(BATCH_SIZE) {
                keys.extend_from_slice(filter_keys(simd, values, range, key_buffer));
            });
            table.add_run(keys, capacity);
        }
        vectorized!(simd => for values in values.chunks(1 << 15) {
            let mut dense_counter = DenseIntegerCounter::from_sample(values);
            if dense_counter.is_none() {
                table.prepare_for_batches(values.len());
            }
            for values in values.chunks(BATCH_SIZE) {
                let uncounted = match &mut dense_counter {
                    Some(counter) => counter.count_values(simd, values, value_buffer),
                    None => values,
                };
                table.add_batch(filter_keys(simd, uncounted, range, key_buffer), |_| 1, capacity);
            }
            for (value, count) in dense_counter.iter().flat_map(DenseIntegerCounter::iter_counts) {
                if range.contains(&value) {
                    table.add(Entry::from_key(to_ordered_key(value), count), capacity);
                }
            }
        })
    }

    /// Adds the rows of `other`. The result has the smaller of the two capacities.
    pub fn merge(&mut self, other: Self) {
        self.shrink_to(other.capacity);
        self.table.merge(other.table, self.capacity);
    }

    /// Lowers the capacity to `capacity`, but not below 2, as if it had been so from the start.
    pub fn shrink_to(&mut self, capacity: usize) {
        self.capacity = self.capacity.min(capacity.max(2));
        self.table.shrink_to(self.capacity);
    }

    /// Frees the memory reserved for more rows, and makes [`Tally::bins`] fast.
    pub fn compact(&mut self) {
        self.table.compact(self.capacity);
    }

    /// The number of distinct values that are counted exactly.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The number of rows counted.
    pub fn row_count(&self) -> u64 {
        self.table.row_count()
    }

    /// The number of distinct values, or `None` once it exceeds the capacity.
    pub fn distinct_count(&self) -> Option<usize> {
        Some(self.table.len()).filter(|&len| self.table.is_exact() && len <= self.capacity)
    }

    /// The bins, sorted and disjoint.
    pub fn bins(&self) -> Vec<Bin> {
        self.get_sorted_entries().iter().map(to_bin).collect()
    }

    /// Replaces each bin that the sorted `finer_bins` partition. They must come from counting some
    /// of the same rows again. The refinement lasts until more rows are added.
    pub fn refine(&mut self, finer_bins: &[Bin]) {
        let to_entry = |&Bin { low, high, count }: &Bin| Entry {
            low: to_ordered_key(low),
            high: to_ordered_key(high),
            count,
        };
        let finer: Vec<Entry> = finer_bins.iter().map(to_entry).collect();
        let (mut entries, mut finer) = (Vec::new(), &finer[..]);
        for &coarse in self.get_sorted_entries().iter() {
            finer = &finer[finer.iter().take_while(|part| part.low < coarse.low).count()..];
            let parts = &finer[..finer.iter().take_while(|part| part.high <= coarse.high).count()];
            let ends = parts.first().zip(parts.last()).map(|(first, last)| (first.low, last.high));
            let count: u64 = parts.iter().map(|part| part.count).sum();
            if ends == Some((coarse.low, coarse.high)) && count == coarse.count {
                entries.extend_from_slice(parts);
            } else {
                entries.push(coarse);
            }
        }
        self.refinement = Some((entries, self.row_count()));
    }

    /// Returns the bins, including those with a count of 0.
    pub(crate) fn to_weighted_bins(&self) -> Vec<WeightedBin> {
        let convert = |Bin { low, high, count }| WeightedBin { low, high, weight: count as f64 };
        self.get_sorted_entries().iter().map(to_bin).map(convert).collect()
    }

    fn expects_distinct_keys(&self, values: &[f64], range: &RangeInclusive<f64>) -> bool {
        let sample = &values[..values.len().min(BATCH_SIZE)];
        self.table.is_mostly_singletons()
            && vectorized!(simd => are_mostly_distinct(filter_keys(simd, sample, range, &mut [0; _])))
    }

    fn get_sorted_entries(&self) -> Cow<'_, [Entry]> {
        match &self.refinement {
            Some((entries, row_count)) if *row_count == self.row_count() => entries.into(),
            _ => self.table.to_sorted_entries(self.capacity).0,
        }
    }
}

fn to_bin(&Entry { low, high, count }: &Entry) -> Bin {
    Bin { low: from_ordered_key(low), high: from_ordered_key(high), count }
}

/// Returns the keys of the `values` that lie in `range`, at the start of `buffer`.
#[inline(always)]
fn filter_keys<'a, S: Simd>(
    simd: S,
    values: &[f64],
    range: &RangeInclusive<f64>,
    buffer: &'a mut KeyBuffer,
) -> &'a [u64] {
    let (vectors, mut len) = (values.chunks_exact(S::f64s::LEN), 0);
    let remainder = vectors.remainder();
    for vector in vectors.map(|lanes| S::f64s::from_slice(simd, lanes)) {
        let is_in_range = vector.simd_ge(*range.start()) & vector.simd_le(*range.end());
        let bits: S::u64s = vector.compress(is_in_range).bitcast();
        bits.store_slice(&mut buffer[len..len + S::f64s::LEN]);
        len += is_in_range.to_bitmask().count_ones() as usize;
    }
    for value in remainder {
        (buffer[len], len) = (value.to_bits(), len + usize::from(range.contains(value)));
    }
    buffer[..len].iter_mut().for_each(|key| *key = to_ordered_key(f64::from_bits(*key)));
    &buffer[..len]
}

impl Default for Tally {
    fn default() -> Self {
        Self::new()
    }
}

impl Extend<f64> for Tally {
    #[inline]
    fn extend<I: IntoIterator<Item = f64>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.add(value));
    }
}

impl FromIterator<f64> for Tally {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut tally = Self::new();
        tally.extend(values);
        tally
    }
}

/// Keys are delta-encoded, so that formats with variable-length integers store them in few bytes.
#[derive(Serialize, Deserialize)]
struct SerializedTally {
    capacity: usize,
    shift: u32,
    /// The distance from the previous entry, the entry's width, and its count.
    entries: Vec<(u64, u64, u64)>,
}

/// For passing tallies between processes of one release. A [refinement](Tally::refine) is lost.
impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (entries, shift) = self.table.to_sorted_entries(self.capacity);
        let encode = |previous: &mut u64, &Entry { low, high, count }| {
            Some((low - std::mem::replace(previous, high), high - low, count))
        };
        let entries = entries.iter().scan(0, encode).collect();
        SerializedTally { capacity: self.capacity, shift, entries }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tally {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SerializedTally { capacity, shift, entries } = Deserialize::deserialize(deserializer)?;
        let mut high = 0_u64;
        let decode = |(distance, width, count): (u64, u64, u64)| {
            let low = high.checked_add(distance).filter(|_| distance > 0)?;
            high = low.checked_add(width)?;
            Some(Entry { low, high, count })
        };
        let entries = (entries.into_iter().map(decode).collect::<Option<Vec<Entry>>>())
            .filter(|entries| shift < u64::BITS && entries.len().max(2) <= capacity)
            .ok_or_else(|| D::Error::custom("the serialized tally is invalid"))?;
        Ok(Self {
            table: BinTable::from_sorted_entries(entries, shift),
            capacity,
            refinement: None,
        })
    }
}
