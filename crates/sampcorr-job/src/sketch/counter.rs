//! Counts batches into [`TableHistograms`], from any number of threads.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use fearless_simd::{Level, dispatch};
use sampcorr::repair::CensoredTally;
use sampcorr_io::{Batch, ColumnBuffer, TableReader, UnreadableCell};
use thread_local::ThreadLocal;

use super::collector::GroupCollector;
use super::histograms::{
    ColumnHistograms, GroupHistogram, MAX_EXAMPLE_COUNT, TableHistograms, check_limits,
    insert_example,
};
use super::pool::TallyPool;
use super::weights::WeightPool;
use crate::table::{GroupedBatch, GroupedColumn, WeightColumn};
use crate::{ColumnIndices, GroupIndex, Result};

/// The histogram of a group in a column has the index `group * column_count + slot`.
pub struct HistogramCounter {
    name: String,
    column_count: usize,
    is_grouped: bool,
    weight_column: WeightColumn,
    buffers: ThreadLocal<RefCell<(Vec<u32>, [ColumnBuffer; 2])>>,
    states: ThreadLocal<RefCell<ThreadCounts>>,
    /// With groups, a pool for each thread would take too much memory.
    shared_pool: Mutex<TallyPool>,
}

/// What one thread has counted.
#[derive(Default)]
struct ThreadCounts {
    pool: TallyPool,
    collectors: Vec<GroupCollector>,
    weights: WeightPool,
    /// By histogram index, up to the last one that has any.
    non_numbers: Vec<NonNumbers>,
    total_count: u64,
}

/// The cells of one histogram that hold no number.
#[derive(Clone, Default)]
struct NonNumbers {
    missing: u64,
    unreadable: u64,
    censored: CensoredTally,
    examples: Vec<UnreadableCell>,
    /// The highest record that has been a candidate for `examples`. No later one can be.
    last_example_record: u64,
}

impl HistogramCounter {
    /// Creates a counter for the columns at `indices` of `table`.
    pub fn new(table: &dyn TableReader, indices: &ColumnIndices) -> Self {
        Self {
            name: table.name().into(),
            weight_column: WeightColumn::new(table, indices),
            column_count: indices.columns.len(),
            is_grouped: !indices.by.is_empty(),
            buffers: ThreadLocal::new(),
            states: ThreadLocal::new(),
            shared_pool: Mutex::default(),
        }
    }

    /// Counts all value columns of `batch`, one at a time, by the groups of `group_index`.
    pub fn add_batch(&self, batch: &Batch, group_index: &GroupIndex) -> Result<()> {
        let (groups, [buffer, weight_buffer]) = &mut *self.buffers.get_or_default().borrow_mut();
        let weights = self.weight_column.read_weights(batch, weight_buffer)?;
        let rows = GroupedBatch { weights, ..GroupedBatch::new(batch, group_index, groups) };
        (0..self.column_count).try_for_each(|slot| {
            self.add_column(&rows.read_column(slot, buffer)?, rows.group_count)
        })
    }

    /// Counts `column`, whose table has `group_count` groups so far.
    pub fn add_column(&self, column: &GroupedColumn, group_count: usize) -> Result<()> {
        let GroupedColumn { slot, values, groups, .. } = *column;
        let (column_count, counts) = (self.column_count, column.batch.counts);
        let state =
            &mut *self.states.get_or(|| ThreadCounts::new(column_count).into()).borrow_mut();
        if slot == 0 {
            state.total_count = counts.iter().copied().fold(state.total_count, u64::saturating_add);
        }
        check_limits(&self.name, group_count * column_count, column_count, state.total_count)?;
        match (self.is_grouped, counts) {
            (false, []) => state.pool.add_all(slot, values),
            (false, _) => state.pool.update(slot, values.len(), |it| it.add_table(values, counts)),
            (true, []) => state.collectors[slot].add_rows(values, groups, &self.shared_pool),
            (true, _) => {
                for ((&value, &count), &group) in values.iter().zip(counts).zip(groups) {
                    state.pool.add_many(group as usize * column_count + slot, value, count);
                }
            }
        }
        for (row, (&weight, &value)) in column.weights.iter().zip(values).enumerate() {
            state.weights.add_row(
                column.get_group(row) as usize * column_count + slot,
                value,
                weight,
            );
        }
        state.count_non_numbers(column, column_count);
        Ok(())
    }

    /// Returns the histograms, with their groups in the order of `group_index`.
    pub fn finish(self, group_index: &GroupIndex) -> Result<TableHistograms> {
        let column_count = self.column_count;
        let mut states: Vec<_> = self.states.into_iter().map(RefCell::into_inner).collect();
        let mut pool = self.shared_pool.into_inner().unwrap_or_else(PoisonError::into_inner);
        for _ in 0..column_count {
            let collectors = states.iter_mut().filter_map(|state| state.collectors.pop());
            GroupCollector::finish(collectors.collect(), &mut pool);
        }
        let mut merged = ThreadCounts { pool, ..ThreadCounts::default() };
        states.into_iter().for_each(|state| merged.merge(state));

        let labels = group_index.list_labels();
        check_limits(&self.name, labels.len() * column_count, column_count, merged.total_count)?;
        let mut tallies = merged.pool.finish(labels.len() * column_count);
        let weighted_count = if self.weight_column.is_present() { tallies.len() } else { 0 };
        let mut weights = merged.weights.finish(weighted_count);
        let build_column = |slot: usize| {
            let build_group = |(group, label): (usize, &Option<String>)| {
                let index = group * column_count + slot;
                let NonNumbers { missing, unreadable, censored, examples, .. } =
                    merged.non_numbers.get(index).cloned().unwrap_or_default();
                let tally = std::mem::take(&mut tallies[index]);
                let weights = weights.get_mut(index).map(std::mem::take);
                GroupHistogram {
                    label: label.clone(),
                    tally,
                    missing,
                    unreadable,
                    censored,
                    weights,
                    examples,
                }
            };
            ColumnHistograms { groups: labels.iter().enumerate().map(build_group).collect() }
        };
        let columns = (0..column_count).map(build_column).collect();
        Ok(TableHistograms { columns, total_count: merged.total_count })
    }
}

impl ThreadCounts {
    fn new(column_count: usize) -> Self {
        let collectors = (0..column_count).map(|slot| GroupCollector::new(slot, column_count));
        Self { collectors: collectors.collect(), ..Self::default() }
    }

    fn count_non_numbers(&mut self, column: &GroupedColumn, column_count: usize) {
        const BLOCK_LEN: usize = u64::BITS as usize;
        let has_non_number =
            |values: &[f64]| !values.iter().fold(true, |all, value| all & value.is_finite());
        if !dispatch!(Level::new(), _ => has_non_number(column.values)) {
            return;
        }
        let mut unreadable = column.unreadable.iter().peekable();
        let mut censored = column.censored.iter().peekable();
        for (start, block) in (0..).step_by(BLOCK_LEN).zip(column.values.chunks(BLOCK_LEN)) {
            let push_bit = |mask: u64, value: &f64| mask << 1 | u64::from(!value.is_finite());
            let mut mask =
                if has_non_number(block) { block.iter().rev().fold(0, push_bit) } else { 0 };
            while mask != 0 {
                let row = start + mask.trailing_zeros() as usize;
                mask &= mask - 1;
                let index = column.get_group(row) as usize * column_count + column.slot;
                if index >= self.non_numbers.len() {
                    self.non_numbers.resize(index + 1, NonNumbers::default());
                }
                let is_unreadable = unreadable.next_if_eq(&&row).is_some();
                if let Some(cell) = censored.next_if(|cell| cell.index == row) {
                    let count = column.batch.get_count(row);
                    self.non_numbers[index].censored.add_many(cell.limit, cell.is_below, count);
                } else if is_unreadable || column.values[row].is_infinite() {
                    self.non_numbers[index].add_unreadable(column, row);
                } else {
                    self.non_numbers[index].missing += column.batch.get_count(row);
                }
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.pool.merge(other.pool);
        self.weights.merge(other.weights);
        self.total_count = self.total_count.saturating_add(other.total_count);
        let len = other.non_numbers.len().max(self.non_numbers.len());
        self.non_numbers.resize(len, NonNumbers::default());
        for (merged, other) in self.non_numbers.iter_mut().zip(other.non_numbers) {
            merged.missing += other.missing;
            merged.unreadable += other.unreadable;
            merged.censored.merge(other.censored);
            other.examples.into_iter().for_each(|it| insert_example(&mut merged.examples, it));
        }
    }
}

impl NonNumbers {
    fn add_unreadable(&mut self, column: &GroupedColumn, row: usize) {
        self.unreadable += column.batch.get_count(row);
        let (record, value) = (column.batch.get_record(row), column.values[row]);
        if self.examples.len() < MAX_EXAMPLE_COUNT || record < self.last_example_record {
            self.last_example_record = self.last_example_record.max(record);
            let example = match value.is_nan() {
                true => column.batch.describe_cell(column.slot, row),
                false => UnreadableCell { line: record.wrapping_add(1), text: value.to_string() },
            };
            insert_example(&mut self.examples, example);
        }
    }
}
