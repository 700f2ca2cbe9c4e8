//! Applies a model to new data, and tests the data against it in the same pass.

mod monitor;

use sampcorr::repair::{ConformanceTest, Correction, EmpiricalDistribution, Model, TableModel};
use sampcorr::shape::Shape;
use sampcorr_io::{Rewrite, TableReader};

use crate::detect::require_numbers;
use crate::patch::{BatchMonitor, RepairOutcome};
use crate::predict::TableImputers;
use crate::report::{Entry, FindingSource, Report, Stage};
use crate::{
    Action, ColumnRepair, ColumnSelection, GroupHistogram, GroupIndex, GroupRepair,
    ProgressFactory, Result, TableHistograms, TableMetadata, TableProblem, TableRepair,
    WriteOptions,
};
use monitor::StreamMonitor;

/// The fractions of `delta` for the tests of the model's groups, of new groups, and of a stream.
const KNOWN_GROUP_DELTA_FRACTION: f64 = 0.8;
const NEW_GROUP_DELTA_FRACTION: f64 = 0.1;
const STREAM_DELTA_FRACTION: f64 = 0.1;

/// How a model is applied.
#[derive(Clone, Copy, Debug)]
pub struct ApplyOptions {
    /// Selects the draws.
    pub seed: u64,
    /// The probability of refusing data from the distribution that was fitted, in any column.
    pub delta: f64,
    /// Whether to repair data that contradicts the model.
    pub force: bool,
    /// Whether the input or the output is a pipe, so that a contradiction must stop the pass.
    pub is_streaming: bool,
}

/// Passes the repair of `table` by `model`, `options` and `write_options` to `write`, with no earlier
/// pass. The model supplies the column names that `selection` omits.
///
/// If the report has a [refusal](Report::format_refusal), the caller must discard what was written.
///
/// # Errors
///
/// Fails if a column is absent or holds no numbers, or if reading or `write` fails.
pub fn apply(
    table: &dyn TableReader,
    selection: &ColumnSelection,
    model: &TableModel,
    options: ApplyOptions,
    write_options: WriteOptions,
    create_progress: ProgressFactory,
    write: impl FnOnce(&Rewrite) -> sampcorr_io::Result<()>,
) -> Result<Report> {
    let (indices, models) = selection.resolve_for_model(table, model)?;
    let action = write_options.resolve_action(table, &indices)?;
    // A lone column, with any groups and weights, gets the marginal draw, as it does in `repair`.
    let lone_width = 1 + indices.iter_design_columns().count();
    let is_lone_column = table.column_names().len() <= lone_width;
    let uses_predictors = match selection.predictors.as_deref() {
        None => action.draws_values() && indices.counts.is_none() && !is_lone_column,
        Some([]) => false,
        Some(_) => return Err(TableProblem::PredictorsOfModel.into_error(table.name())),
    };
    let conditionals =
        models.iter().map(|it| it.conditional().filter(|_| uses_predictors).cloned());
    let imputers = TableImputers::new(table, indices.columns.iter().copied().zip(conditionals))?;
    let mut metadata = TableMetadata::new(table, &indices);
    let columns = metadata.map_parallel_if_large(models.iter().enumerate(), |(slot, model)| {
        let create_repair = |group| GroupRepair::from_model(model, group, options.seed);
        let is_written = model.changes_values()
            || action.writes_unchanged(models.len(), model.shape().is_some());
        ColumnRepair {
            slot,
            groups: model.groups().iter().map(create_repair).collect(),
            is_written,
        }
    });
    let delta = options.delta / models.len() as f64;
    let monitors: Vec<StreamMonitor> = (models.iter())
        .filter(|_| options.is_streaming && !options.force)
        .map(|model| StreamMonitor::new(model, STREAM_DELTA_FRACTION * delta))
        .collect();
    let test_batch: BatchMonitor =
        &|column, unseen| monitors[column.slot].test_batch(column, unseen);
    let mut repair = TableRepair::new(columns, index_groups(models[0]), action)
        .with_counting((!monitors.is_empty()).then_some(test_batch))
        .with_imputers(imputers)
        .with_write_options(write_options);
    let write_result =
        repair.rewrite_table(table, &indices, &*create_progress("writing", table.size()), write);
    let is_stopped = monitors.iter().any(|monitor| monitor.get_contradiction().is_some());
    if !is_stopped {
        write_result?;
    }
    metadata.notes = table.notes();

    let test_column = |RepairOutcome { slot, changes, histograms, added }| {
        let mut groups: Vec<_> = histograms.into_iter().zip(changes).collect();
        groups.retain(|(group, _)| !is_absent(group));
        groups.sort_by(|a, b| a.0.compare_labels(&b.0));
        let (groups, changes): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        let mut entries = test_groups(&metadata, slot, models[slot], groups, delta)?;
        // The rows before a stop may be a sorted prefix, on which the other tests mean nothing.
        for entry in entries.iter_mut().filter(|_| is_stopped) {
            let found = monitors[slot].get_contradiction();
            entry.contradiction = found.filter(|it| it.0 == entry.label()).map(|it| it.1);
        }
        let create_stage =
            |changes| Stage::Repaired { changes: Box::new(changes), action, added: added.clone() };
        let stages = changes.into_iter().map(create_stage);
        Ok(Vec::from_iter(entries.into_iter().zip(stages).map(|it| (models[slot], it))))
    };
    let columns = metadata.map_parallel_if_large(repair.finish()?, test_column);
    let staged: Vec<_> =
        columns.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let is_accepted = options.force || staged.iter().all(|(_, it)| it.0.contradiction.is_none());
    let complete_entry = |(model, (mut entry, stage)): (&Model, (Entry, _))| {
        if is_accepted {
            entry.stage = stage;
            let conditional = model.conditional().filter(|_| uses_predictors);
            entry.predictors = conditional.map(|it| it.list_importances()).unwrap_or_default();
            if action == Action::Weight {
                entry.source.apply_weights(model);
            }
        }
        entry
    };
    let entries = staged.into_iter().map(complete_entry).collect();
    Ok(create_report(metadata, models[0], entries).with_seed(options.seed))
}

/// Tests the `histograms` of new data against `models`, one for each column, at the false-positive
/// rate `delta`, and returns the report of the refusal if the data contradicts any.
///
/// # Errors
///
/// Fails if a column holds text but no numbers.
pub fn test_histograms(
    metadata: TableMetadata,
    histograms: TableHistograms,
    models: &[&Model],
    delta: f64,
) -> Result<Option<Report>> {
    let (mut entries, delta) = (Vec::new(), delta / models.len() as f64);
    for (slot, (column, model)) in histograms.columns.into_iter().zip(models).enumerate() {
        entries.extend(test_groups(&metadata, slot, model, column.groups, delta)?);
    }
    let is_refused = entries.iter().any(|entry| entry.contradiction.is_some());
    Ok(is_refused.then(|| create_report(metadata, models[0], entries)))
}

/// The label under which `model` stores the group that `label` names, or else `label` itself.
pub fn resolve_group_label<'a>(model: &'a Model, label: &'a str) -> &'a str {
    let index = index_groups(model).find_index(label);
    index.and_then(|index| model.groups()[index as usize].label()).unwrap_or(label)
}

fn create_report(metadata: TableMetadata, model: &Model, entries: Vec<Entry>) -> Report {
    let shape = model.shape().map_or_else(|| Shape::Unimodal.to_string(), Into::into);
    Report::new(metadata, &shape, model.method(), entries, Vec::new())
}

fn index_groups(model: &Model) -> GroupIndex {
    GroupIndex::new(model.by().len(), model.groups().iter().map(Correction::label))
}

/// Whether `group` is one of the model's that the new data lacks.
fn is_absent(group: &GroupHistogram) -> bool {
    group.label.is_some()
        && group.tally.row_count() + group.censored.row_count() + group.missing + group.unreadable
            == 0
}

/// Returns an entry for each of the `groups` of the column at `slot`, at [`Stage::Refused`], with any
/// contradiction of its `model`.
fn test_groups(
    metadata: &TableMetadata,
    slot: usize,
    model: &Model,
    groups: Vec<GroupHistogram>,
    delta: f64,
) -> Result<Vec<Entry>> {
    // An empty batch is valid, but one with only text is the wrong column.
    if groups.iter().any(|group| group.unreadable > 0) {
        require_numbers(metadata, slot, &groups)?;
    }
    let (test, group_index) = (ConformanceTest::new(model), index_groups(model));
    let total_row_count: f64 = groups.iter().map(|group| group.tally.row_count() as f64).sum();
    let known_group_delta = KNOWN_GROUP_DELTA_FRACTION * delta / groups.len() as f64;
    let new_group_delta =
        NEW_GROUP_DELTA_FRACTION * delta / (groups.len() + model.groups().len()) as f64;
    Ok(metadata.map_parallel_if_large(groups, |mut group| {
        let mut column = EmpiricalDistribution::from(&std::mem::take(&mut group.tally));
        let index = group_index.find_index(group.label.as_deref().unwrap_or_default());
        let correction = index.map(|index| &model.groups()[index as usize]);
        if let Some(correction) = correction {
            column = correction.complete_column(column, &group.censored);
        }
        let contradiction = match correction {
            Some(correction) => test.test_column(correction, &column, known_group_delta),
            None => test.test_new_group(column.total_weight(), total_row_count, new_group_delta),
        };
        let source =
            FindingSource::Modelled { column, correction: correction.cloned(), weighted: None };
        let mut entry = Entry::new(metadata, slot, group, source, Stage::Refused);
        entry.contradiction = contradiction;
        entry
    }))
}
