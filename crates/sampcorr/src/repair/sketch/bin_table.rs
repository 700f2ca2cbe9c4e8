//! The hash table behind a tally, with one entry for each prefix of the values' ordered keys.

use std::borrow::Cow;

use super::cardinality::{are_mostly_distinct, find_min_shift, hash};

/// The maximum number of keys for one call of [`BinTable::add_batch`].
pub const BATCH_SIZE: usize = 512;

/// The maximum number of inexact bins. More would not make the finest histogram any finer, and
/// would not fit in a core's cache.
const MAX_BIN_COUNT: usize = 1 << 15;

const SIGN_BIT: u64 = 1 << 63;

/// Returns an integer that sorts as `value` does. It is never 0 for a finite value.
#[inline]
pub fn to_ordered_key(value: f64) -> u64 {
    // Adding zero turns −0 into 0.
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN_BIT)
}

/// The inverse of [`to_ordered_key`].
#[inline]
pub fn from_ordered_key(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | SIGN_BIT))
}

/// The minimum and maximum key with one prefix, and their count. Zeros mark an empty slot.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub low: u64,
    pub high: u64,
    pub count: u64,
}

impl Entry {
    #[inline]
    pub fn from_key(key: u64, count: u64) -> Self {
        Self { low: key, high: key, count }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.low == 0
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
        self.count += other.count;
    }
}

/// Open addressing over a power of two of slots, with a load factor of at most 5/8. A *compact*
/// table instead holds only its sorted entries.
///
/// It may exceed its capacity by a quarter, so that it is seldom rebuilt. `shift` is never larger
/// than the capacity requires.
#[derive(Clone, Debug, Default)]
pub struct BinTable {
    slots: Vec<Entry>,
    len: usize,
    row_count: u64,
    /// The number of trailing bits of a key that are ignored.
    shift: u32,
}

impl BinTable {
    /// Creates a compact table from the result of [`to_sorted_entries`](Self::to_sorted_entries).
    pub fn from_sorted_entries(entries: Vec<Entry>, shift: u32) -> Self {
        let row_count = entries.iter().fold(0, |sum: u64, entry| sum.saturating_add(entry.count));
        Self { len: entries.len(), row_count, slots: entries, shift }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_exact(&self) -> bool {
        self.shift == 0
    }

    /// Whether it is exact, with at most two rows for each entry on average.
    pub fn is_mostly_singletons(&self) -> bool {
        self.is_exact() && 2 * self.len as u64 >= self.row_count
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// Returns the sorted entries at the smallest shift that fits `capacity`, and that shift.
    pub fn to_sorted_entries(&self, capacity: usize) -> (Cow<'_, [Entry]>, u32) {
        if self.is_compact() && self.len <= self.get_max_len(capacity) {
            return (Cow::Borrowed(&self.slots), self.shift);
        }
        let mut entries = self.collect_entries();
        match self.is_exact() {
            true => entries.sort_unstable_by_key(|entry| entry.low),
            // Inexact bins lie in a few long sorted runs, which the stable sort exploits.
            false => entries.sort_by_key(|entry| entry.low),
        }
        let mut shift = self.shift;
        if entries.len() > self.get_max_len(capacity) {
            // Neighbours stay separate while the highest bit in which they differ is kept.
            let mut split_counts = [0; 64];
            for [a, b] in entries.array_windows() {
                split_counts[(a.low ^ b.low).ilog2() as usize] += 1;
            }
            let mut len = entries.len();
            while len > capacity.min(MAX_BIN_COUNT) {
                (len, shift) = (len - split_counts[shift as usize], shift + 1);
            }
            merge_equal_prefixes(&mut entries, shift);
        }
        (entries.into(), shift)
    }

    #[inline]
    pub fn add(&mut self, entry: Entry, capacity: usize) {
        if self.len * 8 >= self.slots.len() * 5 || self.is_over_capacity(capacity) {
            self.grow_or_coarsen(capacity);
        }
        self.row_count += entry.count;
        self.insert(entry);
    }

    /// Prepares for `key_count` keys. A small table is made sparse, so that nearly every key is in
    /// its first slot. A large one is read into the cache sequentially if most of it will be used.
    pub fn prepare_for_batches(&mut self, key_count: usize) {
        if !self.is_exact() {
            return;
        }
        let slot_count = (16 * self.len).min(1 << 13);
        if self.slots.len() < slot_count && slot_count <= key_count && 2 * self.len <= slot_count {
            let mut entries = self.collect_entries();
            entries.sort_unstable_by_key(|entry| !entry.count);
            self.rebuild(entries, slot_count);
        } else if 8 * key_count >= self.slots.len() && self.slots.len() > 1 << 13 {
            std::hint::black_box(
                self.slots.iter().step_by(2).fold(0, |bits, slot| bits | slot.low),
            );
        }
    }

    /// Adds up to [`BATCH_SIZE`] `keys`, each with the count that `get_count` gives for its index.
    #[inline(always)]
    pub fn add_batch(
        &mut self,
        keys: &[u64],
        get_count: impl Fn(usize) -> u64 + Copy,
        capacity: usize,
    ) {
        let get_entry = move |index: usize| Entry::from_key(keys[index], get_count(index));
        // A compact table cannot be probed. Past the mantissa, a key can match an empty slot.
        if keys.len() < 8 || self.is_compact() || self.shift >= f64::MANTISSA_DIGITS {
            return (0..keys.len()).for_each(|index| self.add(get_entry(index), capacity));
        }
        let (shift, mask) = (self.shift, self.slots.len() - 1);
        let (is_dense, slots) = (8 * self.len > mask, &mut self.slots[..=mask]);
        let mut slot_indices = [0_u32; BATCH_SIZE];
        for (slot_index, &key) in slot_indices.iter_mut().zip(keys) {
            *slot_index = get_first_slot(key, shift, mask);
        }
        if shift == 0 && is_dense {
            // The second slot is chosen without a branch, so the cache misses overlap.
            for (slot_index, &key) in slot_indices.iter_mut().zip(keys) {
                *slot_index += u32::from(slots[*slot_index as usize & mask].low != key);
            }
        }
        let misses = match shift {
            0 => update_slots(slots, &slot_indices, keys, move |slot, key, index| {
                (slot.low == key).then(|| slot.count += get_count(index))
            }),
            _ => update_slots(slots, &slot_indices, keys, move |slot, key, index| {
                (slot.low ^ key < 1 << shift)
                    .then(|| slot.merge(Entry::from_key(key, get_count(index))))
            }),
        };
        self.row_count += (0..keys.len()).map(get_count).sum::<u64>();
        self.row_count -= misses.iter().copied().map(get_count).sum::<u64>();
        misses.into_iter().for_each(|index| self.add(get_entry(index), capacity));
    }

    /// Adds one row for each of many `keys` to an exact table, without growing it step by step.
    /// Distinct keys either show which shift is needed, or are sorted.
    #[inline(always)]
    pub fn add_run(&mut self, mut keys: Vec<u64>, capacity: usize) {
        if are_mostly_distinct(&keys) {
            self.shift = find_min_shift(&keys, capacity, capacity.min(MAX_BIN_COUNT));
            if self.is_exact() {
                keys.sort_unstable();
                let mut entries = Vec::with_capacity(keys.len());
                entries.extend(
                    keys.chunk_by(u64::eq).map(|run| Entry::from_key(run[0], run.len() as u64)),
                );
                self.compact(capacity);
                return self.merge(Self::from_sorted_entries(entries, 0), capacity);
            }
            self.rebuild(self.collect_entries(), 2 * self.len.max(self.get_max_len(capacity)));
        }
        keys.chunks(BATCH_SIZE).for_each(|keys| self.add_batch(keys, |_| 1, capacity));
    }

    pub fn merge(&mut self, mut other: Self, capacity: usize) {
        // The finer table is added to the coarser; at equal shifts, the smaller to the larger.
        if (other.shift, other.len) > (self.shift, self.len) {
            std::mem::swap(self, &mut other);
        }
        if other.len > 0 && self.is_compact() && other.is_compact() {
            self.slots.extend(other.slots);
            self.slots.sort_by_key(|entry| entry.low);
            merge_equal_prefixes(&mut self.slots, self.shift);
            (self.len, self.row_count) = (self.slots.len(), self.row_count + other.row_count);
        } else {
            other.collect_entries().into_iter().for_each(|entry| self.add(entry, capacity));
        }
        self.shrink_to(capacity);
    }

    /// Keeps only the sorted entries. The table is then full, so the next addition rebuilds it.
    pub fn compact(&mut self, capacity: usize) {
        if let (Cow::Owned(entries), shift) = self.to_sorted_entries(capacity) {
            (self.len, self.slots, self.shift) = (entries.len(), entries, shift);
            self.slots.shrink_to_fit();
        }
    }

    /// Frees the memory that a smaller `capacity` does not need.
    pub fn shrink_to(&mut self, capacity: usize) {
        if self.is_over_capacity(capacity) {
            self.grow_or_coarsen(capacity);
        }
    }

    #[inline]
    fn is_compact(&self) -> bool {
        self.len == self.slots.len()
    }

    /// The maximum final number of entries for a tally of this `capacity`.
    #[inline]
    fn get_max_len(&self, capacity: usize) -> usize {
        if self.is_exact() { capacity } else { capacity.min(MAX_BIN_COUNT) }
    }

    #[inline]
    fn is_over_capacity(&self, capacity: usize) -> bool {
        4 * self.len > 5 * self.get_max_len(capacity)
    }

    #[inline(never)]
    fn grow_or_coarsen(&mut self, capacity: usize) {
        let capacity = self.get_max_len(capacity);
        if self.len <= capacity {
            return self.rebuild(self.collect_entries(), 2 * self.slots.len());
        }
        // Once the table is inexact, one more bit usually halves it, without sorting.
        let is_full_size = self.slots.len() == (2 * capacity).next_power_of_two();
        if self.shift > 0 && is_full_size && !self.is_compact() {
            self.shift += 1;
            self.rebuild(self.collect_entries(), self.slots.len());
        }
        if self.len > capacity {
            self.compact(capacity);
            self.rebuild(self.collect_entries(), 2 * self.get_max_len(capacity));
        }
    }

    fn rebuild(&mut self, entries: Vec<Entry>, slot_count: usize) {
        self.slots.clear();
        self.slots.resize(slot_count.max(8).next_power_of_two(), Entry::default());
        self.slots.shrink_to_fit();
        self.len = 0;
        entries.into_iter().for_each(|entry| self.insert(entry));
    }

    #[inline]
    fn insert(&mut self, entry: Entry) {
        let (shift, mask) = (self.shift, self.slots.len() - 1);
        let mut index = get_first_slot(entry.low, shift, mask) as usize;
        // Inexact bins fill long runs of slots, which linear probing would have to traverse.
        let stride =
            if shift == 0 { 1 } else { hash(entry.low >> shift).swap_bytes() as usize | 1 };
        loop {
            let slot = &mut self.slots[index & mask];
            if slot.is_empty() {
                (*slot, self.len) = (entry, self.len + 1);
                return;
            } else if (slot.low ^ entry.low) >> shift == 0 {
                return slot.merge(entry);
            }
            index = index.wrapping_add(stride);
        }
    }

    /// Returns the entries in slot order, without a branch on each slot.
    fn collect_entries(&self) -> Vec<Entry> {
        let (mut entries, mut len) = (vec![Entry::default(); self.len + 1], 0);
        for &slot in &self.slots {
            (entries[len], len) = (slot, len + usize::from(!slot.is_empty()));
        }
        entries.truncate(len);
        entries
    }
}

/// Calls `update` with each key, its index and its slot, and returns the indices where it fails.
#[inline(never)]
fn update_slots(
    slots: &mut [Entry],
    slot_indices: &[u32],
    keys: &[u64],
    update: impl Fn(&mut Entry, u64, usize) -> Option<()>,
) -> Vec<usize> {
    let mut misses = Vec::new();
    let Some(mask) = slots.len().checked_sub(1) else { return misses };
    let slot_indices = &slot_indices[..keys.len()];
    let mut update_slot = |index: usize| {
        if update(&mut slots[slot_indices[index] as usize & mask], keys[index], index).is_none() {
            misses.push(index);
        }
    };
    // The compiler does not unroll a loop that contains a call.
    let mut index = 0;
    while index + 4 <= keys.len() {
        (index..index + 4).for_each(&mut update_slot);
        index += 4;
    }
    (index..keys.len()).for_each(update_slot);
    misses
}

fn merge_equal_prefixes(sorted_entries: &mut Vec<Entry>, shift: u32) {
    sorted_entries.dedup_by(|entry, retained| {
        ((entry.low ^ retained.low) >> shift == 0).then(|| retained.merge(*entry)).is_some()
    });
}

/// The first slot to probe. Inexact bins are ordered by magnitude, half a table apart for the two
/// signs, so that a column's frequent bins seldom collide and share cache lines.
#[inline(always)]
fn get_first_slot(key: u64, shift: u32, mask: usize) -> u32 {
    if shift == 0 {
        return hash(key) >> (mask as u32).leading_zeros();
    }
    let positive_mask = (key as i64 >> 63) as u64;
    ((key ^ positive_mask) >> shift ^ positive_mask & (mask as u64).div_ceil(2)) as u32
}
