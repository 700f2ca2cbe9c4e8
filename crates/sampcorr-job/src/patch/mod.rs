//! The last pass, which turns plans into the patches of a table.

mod action;
mod audit;
mod audit_file;
mod changes;
mod frequency;
mod imputation;
mod rows;

use std::cell::RefCell;
use std::ops::Range;

use sampcorr::repair::BatchChanges;
use sampcorr_io::{
    Batch, ColumnBuffer, PatchColumn, PatchSchema, Patcher, Progress, ReadRequest, Rewrite,
    ScanOutcome, TablePatch, TableReader,
};
use thread_local::ThreadLocal;

use crate::predict::TableImputers;
use crate::sketch::HistogramCounter;
use crate::table::{GroupedBatch, GroupedColumn, WeightColumn};
use crate::{ColumnIndices, GroupHistogram, GroupIndex, Result, TableProblem};
pub use action::Action;
use action::ColumnNamer;
pub use audit::{Change, ChangeLog, LoggedColumn};
use changes::ChangeCounter;
pub use changes::GroupChanges;
use frequency::{FrequencyBatch, FrequencyPatch};
use imputation::Imputation;
pub use imputation::MAX_IMPUTATION_COUNT;
pub use rows::{ColumnRepair, GroupRepair};

/// Receives each column of each batch before it is written, with the indices of its values that the
/// plans never saw. An error ends the pass.
pub type BatchMonitor<'a> =
    &'a (dyn Fn(&GroupedColumn, &[usize]) -> sampcorr_io::Result<()> + Sync);

/// How a repair is written.
#[derive(Clone, Copy, Default)]
pub struct WriteOptions<'a> {
    /// By default a bare list is replaced, and any other table gains columns.
    pub action: Option<Action>,
    /// The number of imputations, for multiple imputation. [`Action::Append`] writes a column for
    /// each, and [`Action::Replace`] the [long form](PatchSchema::stacked_copy_count). The report
    /// and `change_log` describe the first.
    pub imputation_count: Option<usize>,
    /// Receives every changed cell.
    pub change_log: Option<&'a ChangeLog>,
}

impl From<Option<Action>> for WriteOptions<'_> {
    fn from(action: Option<Action>) -> Self {
        Self { action, ..Self::default() }
    }
}

impl WriteOptions<'_> {
    /// Returns the action for the columns at `indices` of `table`.
    ///
    /// # Errors
    ///
    /// The options contradict each other, or do not apply to a frequency table.
    pub(crate) fn resolve_action(
        &self,
        table: &dyn TableReader,
        indices: &ColumnIndices,
    ) -> Result<Action> {
        let action = self.action.unwrap_or_else(|| Action::default_for(table));
        let is_frequency_table = indices.counts.is_some();
        let problem = match self.imputation_count {
            Some(count) if !(1..=MAX_IMPUTATION_COUNT).contains(&count) => {
                TableProblem::ImputationCount(count)
            }
            Some(_) if is_frequency_table => TableProblem::ImputationsOfFrequencyTable,
            Some(_) if !action.draws_values() => TableProblem::ImputationsWithoutDraws,
            _ if is_frequency_table && self.change_log.is_some() => {
                TableProblem::ChangesOfFrequencyTable
            }
            _ => return Ok(action),
        };
        Err(problem.into_error(table.name()))
    }
}

/// The repair of some columns of a table, in one pass.
pub struct TableRepair<'a> {
    columns: Vec<ColumnRepair>,
    group_index: GroupIndex,
    action: Action,
    imputation_count: Option<usize>,
    imputers: TableImputers,
    /// Whether the pass also counts the rows, which no earlier pass has seen.
    counts_rows: bool,
    counter: Option<HistogramCounter>,
    monitor: Option<BatchMonitor<'a>>,
    change_log: Option<&'a ChangeLog>,
    weight_column: WeightColumn,
    changes: ChangeCounter,
    /// For each of `columns`, the name of its appended column once the table has been written.
    added_names: Vec<Option<String>>,
}

/// What a [`TableRepair`] did in one column.
pub struct RepairOutcome {
    /// The column's index in [`ColumnIndices::columns`].
    pub slot: usize,
    /// The changes of each group, in the order of the [`GroupIndex`].
    pub changes: Vec<GroupChanges>,
    /// The rows of each group in the same order, if the repair is that of [`apply`](crate::apply).
    pub histograms: Vec<GroupHistogram>,
    /// The name of the appended column, or those of the first and the last one, if the table has a
    /// header.
    pub added: Option<String>,
}

/// One thread's buffers.
#[derive(Default)]
struct PatchBuffers {
    groups: Vec<u32>,
    column: ColumnBuffer,
    selected: BatchChanges,
    survey_weights: ColumnBuffer,
    weights: Vec<f64>,
    /// For each column, its changes in the current imputation, which later columns are imputed from.
    edits: Vec<Vec<(usize, f64)>>,
}

impl<'a> TableRepair<'a> {
    /// Creates a repair that writes by `action`. Each of `columns` has the groups of `group_index`.
    pub fn new(columns: Vec<ColumnRepair>, group_index: GroupIndex, action: Action) -> Self {
        Self {
            changes: ChangeCounter::new(columns.len()),
            added_names: vec![None; columns.len()],
            columns,
            group_index,
            action,
            imputation_count: None,
            imputers: TableImputers::default(),
            counts_rows: false,
            counter: None,
            monitor: None,
            change_log: None,
            weight_column: WeightColumn::default(),
        }
    }

    /// Also counts the rows into the histograms that [`finish`](Self::finish) returns, and passes
    /// them to any `monitor`. The repair must have a column for every slot. A frequency table is
    /// monitored only when it is weighted.
    pub(crate) fn with_counting(self, monitor: Option<BatchMonitor<'a>>) -> Self {
        Self { counts_rows: true, monitor, ..self }
    }

    /// Uses the number of imputations and the change log of `options`.
    pub(crate) fn with_write_options(self, options: WriteOptions<'a>) -> Self {
        Self { imputation_count: options.imputation_count, change_log: options.change_log, ..self }
    }

    /// Draws the values of the columns that have a model in `imputers` given their predictors.
    pub(crate) fn with_imputers(self, imputers: TableImputers) -> Self {
        Self { imputers, ..self }
    }

    /// Calls `write` with the rewrite that repairs the columns of `table` at `indices` and reports
    /// to `progress`. A frequency table is scanned first, unless it is weighted.
    ///
    /// # Errors
    ///
    /// The scan or `write` fails.
    pub fn rewrite_table(
        &mut self,
        table: &dyn TableReader,
        indices: &ColumnIndices,
        progress: Progress,
        write: impl FnOnce(&Rewrite) -> sampcorr_io::Result<()>,
    ) -> Result<()> {
        let action = self.action;
        let (mut schema, output_ranges) = self.create_schema(table, indices);
        self.weight_column = WeightColumn::new(table, indices);
        self.change_log.iter().for_each(|log| log.set_columns(table, &indices.columns));

        let is_redistributed = indices.counts.is_some() && action != Action::Weight;
        let mut frequency_patch = None;
        if is_redistributed && !self.columns.is_empty() {
            let batches = self.scan_frequency_table(table, indices)?;
            let patch = FrequencyPatch::new(batches, &self.columns[0], action, &self.changes);
            if self.columns[0].is_written {
                schema = patch.create_schema(schema.columns.pop(), indices, self.columns[0].slot);
                frequency_patch = Some(patch);
            }
        } else {
            self.reset_counter(table, indices);
        }
        let buffers = ThreadLocal::<RefCell<PatchBuffers>>::new();
        let patcher: Patcher = &|batch, patch| {
            frequency_patch.iter().for_each(|it| it.fill_patch(batch, patch));
            if is_redistributed {
                return Ok(());
            }
            self.fill_patch(
                batch,
                &output_ranges,
                &mut buffers.get_or_default().borrow_mut(),
                patch,
            )
        };
        let auxiliary_columns = self.imputers.auxiliary_columns.clone();
        let request = &ReadRequest { auxiliary_columns, ..indices.to_request() };
        let labels = self.group_index.column_labels();
        Ok(write(&Rewrite { request, labels, schema: &schema, patcher, progress })?)
    }

    /// Returns the outcome for each column.
    ///
    /// # Errors
    ///
    /// The table has too many groups or observations.
    pub fn finish(self) -> Result<Vec<RepairOutcome>> {
        let histograms =
            self.counter.map(|counter| counter.finish(&self.group_index)).transpose()?;
        let mut histograms = histograms.into_iter().flat_map(|table| table.columns);
        let changes = self.changes.finish(self.group_index.count_groups());
        let create_outcome = |((column, changes), added): ((&ColumnRepair, _), _)| {
            let histograms = histograms.next().map(|column| column.groups).unwrap_or_default();
            RepairOutcome { slot: column.slot, changes, histograms, added }
        };
        Ok(self.columns.iter().zip(changes).zip(self.added_names).map(create_outcome).collect())
    }

    /// Returns the schema for the columns at `indices` of `table`, and the range of its columns that
    /// belongs to each of the repair's. Records the names of the appended ones.
    fn create_schema(
        &mut self,
        table: &dyn TableReader,
        indices: &ColumnIndices,
    ) -> (PatchSchema, Vec<Range<usize>>) {
        let (action, names) = (self.action, table.column_names());
        let mut namer = ColumnNamer::new(names);
        let stacked_copy_count =
            self.imputation_count.filter(|_| action == Action::Replace).unwrap_or(0);
        let mut schema = PatchSchema { stacked_copy_count, ..PatchSchema::default() };
        let mut output_ranges = Vec::new();
        for (column, added_name) in self.columns.iter().zip(&mut self.added_names) {
            let source = indices.get_target(column.slot);
            let outputs = match self.imputation_count {
                Some(count) => column.create_imputed_outputs(action, count, source, &mut namer),
                None => Vec::from_iter(column.create_output(action, source, &mut namer)),
            };
            let get_name = |output: &PatchColumn| Some(names[source].clone() + output.suffix()?);
            *added_name = match &outputs[..] {
                _ if !table.has_header() => None,
                [] => None,
                [output] => get_name(output),
                [first, .., last] => {
                    get_name(first).zip(get_name(last)).map(|(a, b)| a + " to " + &b)
                }
            };
            output_ranges.push(schema.columns.len()..schema.columns.len() + outputs.len());
            schema.columns.extend(outputs);
            schema.drops_rows |= action == Action::Drop && column.is_written;
        }
        (schema, output_ranges)
    }

    /// Writes the changes to the rows of `batch` to `patch`. `output_ranges` has the indices in
    /// `patch` of each column's outputs.
    fn fill_patch(
        &self,
        batch: &Batch,
        output_ranges: &[Range<usize>],
        buffers: &mut PatchBuffers,
        patch: &mut TablePatch,
    ) -> sampcorr_io::Result<()> {
        let PatchBuffers {
            groups,
            column: column_buffer,
            survey_weights,
            selected,
            weights,
            edits,
        } = buffers;
        edits.resize(self.columns.len(), Vec::new());
        let rows = GroupedBatch {
            weights: self.weight_column.read_weights(batch, survey_weights)?,
            ..GroupedBatch::new(batch, &self.group_index, groups)
        };
        let mut log_block = self.change_log.map(ChangeLog::start_block);
        let imputation_count = self.imputation_count.unwrap_or(1);
        for imputation in (0..imputation_count).map(|index| Imputation { index }) {
            for (position, (repair, range)) in self.columns.iter().zip(output_ranges).enumerate() {
                if imputation.index > 0 && !repair.is_written {
                    continue;
                }
                let column = &rows.read_column(repair.slot, column_buffer)?;
                let counter = self.changes.select_column(position);
                let predictors = self.imputers.get_predictors(position, batch, edits);
                match self.action {
                    Action::Weight => repair.compute_weights(column, selected, counter, weights),
                    action => {
                        repair.select_changes(action, imputation, column, predictors, selected)
                    }
                }
                if !self.imputers.auxiliary_columns.is_empty() {
                    edits[position].clone_from(&selected.changed);
                }
                if imputation.index == 0 {
                    self.count_rows(column, rows.group_count)?;
                    counter.add_changes(self.action, column, selected);
                    self.monitor
                        .iter()
                        .try_for_each(|monitor| monitor(column, &selected.unseen))?;
                    log_block
                        .iter_mut()
                        .for_each(|it| it.add_changes(repair, column, &selected.changed));
                }
                if self.action == Action::Drop {
                    let rejected = selected.changed.extract_if(.., |(_, value)| value.is_nan());
                    patch.dropped_rows.extend(rejected.map(|(index, _)| index));
                }
                let outputs = &mut patch.columns[range.clone()];
                let (incomplete, copies) =
                    outputs.split_at_mut(range.len().saturating_sub(imputation_count));
                if let [incomplete] = incomplete {
                    repair.merge_incomplete_edits(column, &selected.changed, &mut incomplete.edits);
                }
                if let Some(output) = copies.get_mut(imputation.index) {
                    std::mem::swap(&mut output.edits, &mut selected.changed);
                    std::mem::swap(&mut output.values, weights);
                }
            }
        }
        if self.columns.len() > 1 {
            patch.dropped_rows.sort();
            patch.dropped_rows.dedup();
        }
        log_block.map_or(Ok(()), |block| block.finish(batch.first_row))
    }

    fn reset_counter(&mut self, table: &dyn TableReader, indices: &ColumnIndices) {
        self.counter = self.counts_rows.then(|| HistogramCounter::new(table, indices));
    }

    fn count_rows(&self, column: &GroupedColumn, group_count: usize) -> Result<()> {
        self.counter.iter().try_for_each(|counter| counter.add_column(column, group_count))
    }

    fn scan_frequency_table(
        &mut self,
        table: &dyn TableReader,
        indices: &ColumnIndices,
    ) -> Result<Vec<FrequencyBatch>> {
        loop {
            self.reset_counter(table, indices);
            let states = ThreadLocal::<RefCell<(PatchBuffers, Vec<FrequencyBatch>)>>::new();
            let sink = |batch: &Batch| {
                let (buffers, batches) = &mut *states.get_or_default().borrow_mut();
                let rows = GroupedBatch::new(batch, &self.group_index, &mut buffers.groups);
                let column = rows.read_column(self.columns[0].slot, &mut buffers.column)?;
                self.count_rows(&column, rows.group_count)?;
                batches.push(FrequencyBatch::new(&column));
                Ok(())
            };
            let labels = self.group_index.column_labels();
            if table.scan(&indices.to_request(), labels, &sink, &|_| ())? == ScanOutcome::Complete {
                return Ok(states.into_iter().flat_map(|state| state.into_inner().1).collect());
            }
        }
    }
}
