//! Patches a frequency table. Its values stay, its counts change, and it may gain and lose rows.

use foldhash::HashMap;
use rayon::prelude::*;
use sampcorr::repair::Plan;
use sampcorr_io::{Batch, ColumnKind, InsertedRow, PatchColumn, PatchSchema, TablePatch};

use super::action::Action;
use super::changes::{ChangeCounter, ChangeKind, ColumnCounter};
use super::rows::ColumnRepair;
use crate::ColumnIndices;
use crate::table::GroupedColumn;

/// The entry index of a row that lacks a value or a count, and later of one that keeps its count.
const NO_ENTRY: u32 = u32::MAX;

/// Up to this many batches take less time than starting threads.
const MAX_SEQUENTIAL_BATCHES: usize = 4;

/// The changes to all rows of a frequency table.
pub struct FrequencyPatch {
    action: Action,
    /// Sorted by first row.
    batches: Vec<FrequencyBatch>,
    /// In output order.
    new_rows: Vec<NewRow>,
}

/// A row for a value that the table lacks, or with NaN for the blanked counts.
struct NewRow {
    /// The table's index of the adjacent row, which is in the same group.
    reference_row: u64,
    is_after: bool,
    value: f64,
    count: u64,
}

/// Consecutive rows of a frequency table.
pub struct FrequencyBatch {
    first_row: u64,
    entries: Vec<Entry>,
    /// Each row's index in `entries`.
    entry_indices: Vec<u32>,
    counts: Vec<u64>,
}

/// The rows of a batch that have one group and one value.
#[derive(Clone, Copy, Default)]
struct Entry {
    group: u32,
    value: f64,
    count: u64,
    /// The table's indices of the first and the last of the rows.
    row_bounds: (u64, u64),
    allocator: CountAllocator,
}

/// Divides the new count of a value among its rows, in proportion to their old counts.
#[derive(Clone, Copy, Default)]
struct CountAllocator {
    old_total: u64,
    new_total: u64,
    /// The sums of the old and of the new counts of the rows so far.
    old_sum: u64,
    new_sum: u64,
}

impl CountAllocator {
    /// Returns the new count of the next rows, whose old count is `count`.
    #[inline]
    fn allocate_count(&mut self, count: u64) -> u64 {
        self.old_sum += count;
        let product = u128::from(self.old_sum) * u128::from(self.new_total);
        let new_sum = match (u64::try_from(product), self.old_total) {
            (_, 0) => self.new_total,
            (Ok(product), old_total) => product / old_total,
            (_, old_total) => (product / u128::from(old_total)) as u64,
        };
        new_sum - std::mem::replace(&mut self.new_sum, new_sum)
    }
}

impl FrequencyBatch {
    pub fn new(column: &GroupedColumn) -> Self {
        let Batch { first_row, counts, missing_counts, .. } = *column.batch;
        let (mut entries, mut entries_by_key) = (Vec::new(), HashMap::default());
        let add_row = |(index, (&value, &count)): (usize, (&f64, &u64))| {
            if !value.is_finite() || count == 0 && missing_counts.binary_search(&index).is_ok() {
                return NO_ENTRY;
            }
            // Adding 0 turns −0 into 0.
            let (group, value, row) =
                (column.get_group(index), value + 0.0, first_row + index as u64);
            let entry_index =
                *entries_by_key.entry((group, value.to_bits())).or_insert_with(|| {
                    entries.push(Entry {
                        group,
                        value,
                        row_bounds: (row, row),
                        ..Entry::default()
                    });
                    entries.len() as u32 - 1
                });
            let entry = &mut entries[entry_index as usize];
            (entry.count, entry.row_bounds.1) = (entry.count + count, row);
            entry_index
        };
        let entry_indices = column.values.iter().zip(counts).enumerate().map(add_row).collect();
        Self { first_row, entries, entry_indices, counts: counts.to_vec() }
    }

    /// Replaces each row's count with the new one, once the entries have their allocators.
    fn allocate_counts(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        for (index, count) in self.entry_indices.iter_mut().zip(&mut self.counts) {
            let Some(entry) = entries.get_mut(*index as usize) else { continue };
            let old_count = std::mem::replace(count, entry.allocator.allocate_count(*count));
            *index = if old_count == *count { NO_ENTRY } else { *index };
        }
    }

    /// Iterates over the table's index and the new count of each row whose count has changed.
    fn iter_changes(&self) -> impl Iterator<Item = (u64, u64)> {
        let rows = (self.first_row..).zip(&self.counts).zip(&self.entry_indices);
        rows.filter(|row| *row.1 != NO_ENTRY).map(|((row, &count), _)| (row, count))
    }
}

impl FrequencyPatch {
    /// Repairs the table that `batches` cover by `repair` and `action`, and counts the changes in `counter`.
    pub fn new(
        mut batches: Vec<FrequencyBatch>,
        repair: &ColumnRepair,
        action: Action,
        counter: &ChangeCounter,
    ) -> Self {
        batches.retain(|batch| !batch.counts.is_empty());
        batches.sort_by_key(|batch| batch.first_row);
        let is_large = batches.len() > MAX_SEQUENTIAL_BATCHES;
        let mut entries: Vec<&mut Entry> =
            batches.iter_mut().flat_map(|it| &mut it.entries).collect();
        let compare = |a: &&mut Entry, b: &&mut Entry| {
            a.group.cmp(&b.group).then(a.value.total_cmp(&b.value))
        };
        if is_large {
            entries.par_sort_by(compare)
        } else {
            entries.sort_by(compare)
        }
        let mut new_rows = Vec::new();
        for entries in entries.chunk_by_mut(|a, b| a.group == b.group) {
            redistribute_group(entries, repair, action, counter.select_column(0), &mut new_rows);
        }
        new_rows.sort_by_key(|row| (row.reference_row, row.is_after));
        if is_large {
            batches.par_iter_mut().for_each(FrequencyBatch::allocate_counts);
        } else {
            batches.iter_mut().for_each(FrequencyBatch::allocate_counts);
        }
        Self { action, batches, new_rows }
    }

    /// Returns the schema of the patches, for the values at `slot` of `indices`. Its columns are the
    /// new counts, which are `output` if that is appended; the old counts in that case; and the
    /// values, if rows are inserted.
    pub fn create_schema(
        &self,
        output: Option<PatchColumn>,
        indices: &ColumnIndices,
        slot: usize,
    ) -> PatchSchema {
        let edit = |source, may_blank| PatchColumn { source, kind: ColumnKind::Edited, may_blank };
        let appended = output.filter(|column| column.suffix().is_some());
        let mut columns = Vec::from_iter(appended.map(|it| PatchColumn { may_blank: false, ..it }));
        columns.push(edit(indices.get_target(slot), false));
        let inserts_rows = !self.new_rows.is_empty();
        let has_blank_row = self.new_rows.iter().any(|row| row.value.is_nan());
        columns.extend(inserts_rows.then(|| edit(indices.columns[slot], has_blank_row)));
        PatchSchema {
            columns,
            drops_rows: self.action == Action::Drop,
            inserts_rows,
            stacked_copy_count: 0,
        }
    }

    /// Writes the changes to the rows of `batch` to `patch`.
    pub fn fill_patch(&self, batch: &Batch, patch: &mut TablePatch) {
        let rows = batch.first_row..batch.first_row + batch.row_count as u64;
        let first = self.batches.partition_point(|it| it.first_row <= rows.start).saturating_sub(1);
        let batches = self.batches[first..].iter().take_while(|it| it.first_row < rows.end);
        let changes = batches.flat_map(FrequencyBatch::iter_changes);
        for (row, count) in changes.filter(|(row, _)| rows.contains(row)) {
            let index = (row - rows.start) as usize;
            if count == 0 && self.action == Action::Drop {
                patch.dropped_rows.push(index);
            } else {
                patch.columns[0].edits.push((index, count as f64));
            }
        }
        let [start, end] = [rows.start, rows.end]
            .map(|bound| self.new_rows.partition_point(|row| row.reference_row < bound));
        patch.inserted_rows.extend(self.new_rows[start..end].iter().map(|row| {
            let old_count = (self.action == Action::Append).then_some(0.0);
            InsertedRow {
                reference_row: (row.reference_row - rows.start) as usize,
                is_after: row.is_after,
                values: [row.count as f64]
                    .into_iter()
                    .chain(old_count)
                    .chain([row.value])
                    .collect(),
            }
        }));
    }
}

/// Sets the allocators of one group's `entries`, which are sorted by value and then by row, and
/// appends the group's `new_rows`.
fn redistribute_group(
    entries: &mut [&mut Entry],
    repair: &ColumnRepair,
    action: Action,
    counter: ColumnCounter,
    new_rows: &mut Vec<NewRow>,
) {
    let group = entries[0].group;
    let plan = repair.get_plan(group);
    let summarize = |entries: &[&mut Entry]| {
        let row_bounds = (entries[0].row_bounds.0, entries[entries.len() - 1].row_bounds.1);
        ((entries[0].value, entries.iter().map(|entry| entry.count).sum::<u64>()), row_bounds)
    };
    let (old_table, row_bounds): (Vec<_>, Vec<_>) =
        entries.chunk_by(|a, b| a.value == b.value).map(summarize).unzip();
    let new_table = match action {
        Action::Blank | Action::Drop => reject_counts(plan, &old_table),
        _ => plan.redistribute(&old_table),
    };

    for (entries, &(value, old_total)) in
        entries.chunk_by_mut(|a, b| a.value == b.value).zip(&old_table)
    {
        let new_total = find_count(&new_table, value).unwrap_or(0);
        if new_total < old_total {
            counter.add_count(group, ChangeKind::Removed, value, old_total - new_total);
            let is_blanked = plan.replace_value(value).map_or(action == Action::Blank, f64::is_nan);
            if is_blanked && action != Action::Drop {
                counter.add_count(group, ChangeKind::Blanked, value, old_total - new_total);
            }
        } else if new_total > old_total {
            counter.add_count(group, ChangeKind::Added, value, new_total - old_total);
        }
        if plan.get_rule(value).is_unseen() {
            counter.add_count(group, ChangeKind::Unseen, value, old_total);
        }
        let mut allocator = CountAllocator { old_total, new_total, old_sum: 0, new_sum: 0 };
        for entry in entries {
            entry.allocator = allocator;
            allocator.allocate_count(entry.count);
        }
    }

    // A new value is inserted beside its neighbour, so that a sorted table stays sorted.
    let is_descending = row_bounds[0].0 > row_bounds[row_bounds.len() - 1].1;
    let is_new =
        |&&(value, count): &&(f64, u64)| count > 0 && find_count(&old_table, value).is_none();
    let mut new_values: Vec<_> = new_table.iter().filter(is_new).collect();
    if is_descending {
        new_values.reverse();
    }
    for &(value, count) in new_values {
        counter.add_count(group, ChangeKind::Added, value, count);
        let index = old_table.partition_point(|entry| entry.0 < value);
        let (lower, upper) = (row_bounds.get(index.wrapping_sub(1)), row_bounds.get(index));
        let (previous, next) = if is_descending { (upper, lower) } else { (lower, upper) };
        let position = previous.map(|rows| (rows.1, true)).or(next.map(|rows| (rows.0, false)));
        new_rows.extend(position.map(|(reference_row, is_after)| NewRow {
            reference_row,
            is_after,
            value,
            count,
        }));
    }
    let [old_total, new_total] =
        [&old_table, &new_table].map(|table| table.iter().map(|entry| entry.1).sum::<u64>());
    if action != Action::Drop && new_total < old_total {
        let reference_row = row_bounds.iter().map(|rows| rows.1).fold(0, u64::max);
        new_rows.push(NewRow {
            reference_row,
            is_after: true,
            value: f64::NAN,
            count: old_total - new_total,
        });
    }
}

/// Returns the count of `value` in `table`, which is sorted by value.
fn find_count(table: &[(f64, u64)], value: f64) -> Option<u64> {
    let entry = table.get(table.partition_point(|entry| entry.0 < value));
    entry.filter(|entry| entry.0 == value).map(|entry| entry.1)
}

/// Returns the sorted `table` without the observations that are contaminated under `plan`, but with
/// those that it converts to another value.
fn reject_counts(plan: &Plan, table: &[(f64, u64)]) -> Vec<(f64, u64)> {
    let mut entries = Vec::new();
    for &(value, count) in table {
        let rejected = (plan.get_rule(value).contamination_probability() * count as f64).round();
        entries.push((value, count - rejected as u64));
        let converted = plan.replace_value(value).filter(|value| !value.is_nan());
        entries.extend(converted.map(|value| (value + 0.0, rejected as u64)));
    }
    entries.sort_by(|a, b| a.0.total_cmp(&b.0));
    entries.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
    entries
}
