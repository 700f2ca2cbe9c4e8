//! Buffers one thread's grouped values for a pool that all threads share.
//!
//! Adding each row to its group's tally would miss the CPU cache every time. While a column has few
//! distinct values, they are indexed and each group counts them in a small array. After that, each
//! group has a list of pending values, which are added together.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;
use sampcorr::repair::Tally;

use super::pool::TallyPool;

/// The limits on the counters and on the pending values of one thread's collectors together.
const MAX_COUNTER_COUNT: usize = 1 << 21;
const MAX_PENDING_COUNT: usize = 1 << 19;

/// More distinct values than this indicate a continuous column.
const MAX_DISTINCT_COUNT: usize = 1 << 14;

/// The number of values that are indexed before they are counted.
const TILE_LEN: usize = 256;

/// Collects for the tallies at the pool indices `group * stride + slot`.
pub struct GroupCollector {
    slot: usize,
    stride: usize,
    /// Maps the bits of each of `distinct_values` to its index, until there are too many.
    value_indices: Option<HashMap<u64, u32>>,
    distinct_values: Vec<f64>,
    groups: Vec<GroupBuffer>,
    counter_count: usize,
    /// The number of rows in `groups`.
    row_count: usize,
}

#[derive(Default)]
struct GroupBuffer {
    counts: Vec<u32>,
    pending: Vec<f64>,
}

impl GroupCollector {
    pub fn new(slot: usize, stride: usize) -> Self {
        Self {
            slot,
            stride,
            value_indices: Some(HashMap::default()),
            distinct_values: Vec::new(),
            groups: Vec::new(),
            counter_count: 0,
            row_count: 0,
        }
    }

    /// Adds each of `values` to the corresponding one of `groups`. Full buffers go to `pool`.
    pub fn add_rows(&mut self, values: &[f64], groups: &[u32], pool: &Mutex<TallyPool>) {
        let group_count = groups.iter().max().map_or(0, |&last| last as usize + 1);
        self.groups.resize_with(group_count.max(self.groups.len()), GroupBuffer::default);
        let counted_len = self.count_prefix(values, groups);
        for (&value, &group) in values.iter().zip(groups).skip(counted_len) {
            self.groups[group as usize].pending.push(value);
        }
        self.row_count += values.len();
        if counted_len < values.len()
            && (self.value_indices.take().is_some()
                || self.row_count > MAX_PENDING_COUNT / self.stride)
        {
            let mut pool = pool.lock().unwrap_or_else(PoisonError::into_inner);
            (0..self.groups.len()).for_each(|group| self.flush_group(group, &mut pool));
            self.row_count = 0;
        }
    }

    /// Moves the contents of all threads' `collectors` for one slot to `pool`.
    pub fn finish(collectors: Vec<Self>, pool: &mut TallyPool) {
        let Some(largest) = collectors.iter().max_by_key(|it| it.groups.len()) else { return };
        // Only some groups at a time are outside the pool, so that its budget holds throughout.
        for groups in Vec::from_iter(0..largest.groups.len()).chunks(256) {
            let empty = pool.create_tally();
            let build_tally = |&group: &usize| {
                let mut tally = empty.clone();
                collectors.iter().for_each(|collector| collector.add_group_to(group, &mut tally));
                tally.compact();
                tally
            };
            // A table that one thread has read is too small to start threads for.
            let tallies: Vec<Tally> = match collectors.len() {
                1 => groups.iter().map(build_tally).collect(),
                _ => groups.par_iter().map(build_tally).collect(),
            };
            for (&group, tally) in groups.iter().zip(tallies) {
                pool.merge_tally(group * largest.stride + largest.slot, tally);
            }
        }
    }

    /// Counts as many leading `values` as the limits allow, and returns their number.
    fn count_prefix(&mut self, values: &[f64], groups: &[u32]) -> usize {
        let may_overflow = self.row_count + values.len() > i32::MAX as usize;
        let Some(value_indices) = self.value_indices.as_mut().filter(|_| !may_overflow) else {
            return 0;
        };
        let mut indices = [0; TILE_LEN];
        let tiles = values.chunks(TILE_LEN).zip(groups.chunks(TILE_LEN));
        for (start, (values, groups)) in (0..).step_by(TILE_LEN).zip(tiles) {
            if self.distinct_values.len() > MAX_DISTINCT_COUNT
                || self.counter_count > MAX_COUNTER_COUNT / self.stride
            {
                return start;
            }
            for (index, &value) in indices.iter_mut().zip(values) {
                *index = value_indices.get(&value.to_bits()).copied().unwrap_or_else(|| {
                    value_indices.insert(value.to_bits(), self.distinct_values.len() as u32);
                    self.distinct_values.push(value);
                    self.distinct_values.len() as u32 - 1
                });
            }
            for (&index, &group) in indices.iter().zip(groups) {
                let counts = &mut self.groups[group as usize].counts;
                if index as usize >= counts.len() {
                    self.counter_count += self.distinct_values.len() - counts.len();
                    counts.resize(self.distinct_values.len(), 0);
                }
                counts[index as usize] += 1;
            }
        }
        values.len()
    }

    fn add_group_to(&self, group: usize, tally: &mut Tally) {
        let Some(GroupBuffer { counts, pending }) = self.groups.get(group) else { return };
        for (&count, &value) in counts.iter().zip(&self.distinct_values).filter(|it| *it.0 > 0) {
            tally.add_many(value, count.into());
        }
        if !pending.is_empty() {
            tally.add_all(pending);
        }
    }

    fn flush_group(&mut self, group: usize, pool: &mut TallyPool) {
        let GroupBuffer { counts, pending } = &self.groups[group];
        let (index, value_count) = (group * self.stride + self.slot, counts.len() + pending.len());
        pool.update(index, value_count, |tally| self.add_group_to(group, tally));
        let GroupBuffer { counts, pending } = &mut self.groups[group];
        *counts = Vec::new();
        // In a table sorted by group, every list would otherwise keep its largest capacity.
        pending.shrink_to(3 * pending.len());
        pending.clear();
    }
}
