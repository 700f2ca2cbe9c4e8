//! Runs detection on the histogram of each group of each column.

mod prediction;
mod screening;

use std::ops::Deref;

use sampcorr::repair::{
    Correction, Diagnosis, InvalidInput, Kind, Model, Options, Screening, TableModel,
    find_ranges_to_refine,
};
use sampcorr_io::TableReader;

use crate::patch::RepairOutcome;
use crate::predict::{SampleCollector, TableImputers, TableSample, TrainingData};
use crate::report::{Entry, FindingSource, Report, SkippedColumn, Stage};
use crate::table::ColumnRequest;
use crate::{
    Action, BinRefiner, ColumnHistograms, ColumnIndices, ColumnRepair, ColumnSelection, Error,
    GroupHistogram, GroupIndex, GroupRepair, JobColumns, ProgressFactory, RefinedCounts, Result,
    TableHistograms, TableMetadata, TableOptions, TableProblem, TableRepair, WeightSums,
};
use screening::{ScreeningResult, screen_columns};

/// The results of detection on some columns of a table.
pub struct DetectionRun {
    pub(crate) metadata: TableMetadata,
    default_options: Options,
    /// The tested columns, by ascending slot. All have the same groups.
    columns: Vec<ColumnDiagnosis>,
    skipped: Vec<SkippedColumn>,
    /// `None` if the job has no sample, or nothing to test or impute.
    training: Option<TrainingData>,
}

/// The results for one column.
struct ColumnDiagnosis {
    slot: usize,
    options: Options,
    groups: Vec<GroupDiagnosis>,
    /// The name and the importance of each column that this one is imputed from.
    predictors: Vec<(String, f64)>,
}

/// The result for one group of a column, or for a column without groups.
struct GroupDiagnosis {
    /// The group's label and non-numeric cells. Its tally has moved to `diagnosis`.
    group: GroupHistogram,
    diagnosis: Diagnosis,
}

impl DetectionRun {
    /// Runs detection on the `histograms` of the `columns` of the table of `metadata`.
    ///
    /// If a bin may hide a repeated value, `recount` must run a [`BinRefiner`] over the same rows.
    ///
    /// # Errors
    ///
    /// A named column holds no numbers, its options or values are invalid, or `recount` fails.
    pub fn new(
        metadata: TableMetadata,
        mut histograms: TableHistograms,
        columns: &JobColumns,
        recount: impl FnOnce(&BinRefiner) -> Result<RefinedCounts>,
    ) -> Result<Self> {
        let mut screenings = screen_columns(&metadata, &histograms, columns);
        let find_ranges =
            |(slot, (column, screening)): (_, (&ColumnHistograms, &ScreeningResult))| {
                let options = divide_delta(columns.get_options(slot), column);
                let groups = column.groups.iter().filter(|_| screening.is_ok());
                metadata
                    .map_parallel_if_large(groups, |it| find_ranges_to_refine(&it.tally, &options))
            };
        let screened = histograms.columns.iter().zip(&screenings).enumerate();
        let ranges = metadata.map_parallel_if_large(screened, find_ranges);
        if let Some(refiner) = BinRefiner::new(&histograms, &ranges) {
            refiner.refine_histograms(&mut histograms, &recount(&refiner)?);
            screenings = screen_columns(&metadata, &histograms, columns);
        }

        let diagnose = |(slot, (column, screening)): (usize, (_, ScreeningResult))| match screening
        {
            Ok(screening) => diagnose_column(&metadata, columns, slot, column, &screening),
            Err(skip_reason) => Ok(Err(skip_reason)),
        };
        let screened = histograms.columns.into_iter().zip(screenings).enumerate();
        let results = metadata.map_parallel_if_large(screened, diagnose);

        let (indices, mut tested) = (&metadata.indices, Vec::new());
        let mut skip_reasons = vec![
            columns.lists_skipped.then_some("it is not mostly numbers");
            metadata.column_names.len()
        ];
        indices.iter_design_columns().for_each(|index| skip_reasons[index] = None);
        columns
            .skipped_dates
            .iter()
            .for_each(|&(index, reason)| skip_reasons[index] = Some(reason));
        for (&index, result) in indices.columns.iter().zip(results) {
            skip_reasons[index] = result?.map(|column| tested.push(column)).err();
        }
        let skipped = (metadata.column_names.iter().zip(skip_reasons))
            .filter_map(|(name, reason)| {
                Some(SkippedColumn { column: name.clone(), reason: reason? })
            })
            .collect();
        Ok(Self {
            metadata,
            default_options: columns.default.clone(),
            columns: tested,
            skipped,
            training: None,
        })
    }

    pub(crate) fn from_table(
        table: &dyn TableReader,
        columns: &JobColumns,
        imputation_count: usize,
        create_progress: ProgressFactory,
    ) -> Result<Self> {
        let (indices, sampled) =
            (&columns.indices, &columns.list_sampled_columns(table, imputation_count)?);
        let create_sampler = || SampleCollector::new(sampled, &sampled.list_indices(), 0);
        let (histograms, sample) = count_table(table, indices, create_sampler, create_progress)?;
        let run = Self::new(TableMetadata::new(table, indices), histograms, columns, |refiner| {
            refiner.count_table(table, indices, &*create_progress("refining", table.size()))
        })?;
        Ok(run.with_sample(columns, sampled, sample))
    }

    pub(crate) fn from_parts<'a, T: Deref<Target = dyn TableReader + 'a>>(
        part_count: usize,
        mut open_part: impl FnMut(usize) -> sampcorr_io::Result<T>,
        selection: &ColumnSelection,
        options: TableOptions,
        create_progress: ProgressFactory,
    ) -> Result<Self> {
        let first = open_part(0)?;
        let columns = JobColumns::for_repair(&*first, selection, options)?;
        let sampled = &columns.list_sampled_columns(&*first, 1)?;
        let create_sampler = || SampleCollector::new(sampled, &sampled.list_indices(), 0);
        let (mut histograms, mut sample) =
            count_table(&*first, &columns.indices, create_sampler, create_progress)?;
        let mut metadata = TableMetadata::new(&*first, &columns.indices);
        if part_count > 1 {
            metadata.notes.iter_mut().for_each(|note| *note = format!("{}: {note}", first.name()));
            metadata.name += &format!(" with {} more", part_count - 1);
        }
        for index in 1..part_count {
            let part = open_part(index)?;
            let indices = metadata.match_columns(&*part)?;
            let values =
                columns.indices.columns.iter().copied().zip(indices.columns.iter().copied());
            let sampled_indices = sampled.match_columns(&*part, values)?;
            let first_record = sample.as_ref().map_or(0, TableSample::table_row_count);
            let create_sampler = || SampleCollector::new(sampled, &sampled_indices, first_record);
            let (part_histograms, part_sample) =
                count_table(&*part, &indices, create_sampler, create_progress)?;
            histograms.merge(part_histograms, &metadata.name)?;
            sample.iter_mut().zip(&part_sample).for_each(|(sample, other)| sample.merge(other));
            metadata.size = metadata.size.zip(part.size()).map(|(a, b)| a + b);
            metadata
                .notes
                .extend(part.notes().iter().map(|note| format!("{}: {note}", part.name())));
        }
        let run = Self::new(metadata.clone(), histograms, &columns, |refiner| {
            let mut counts = RefinedCounts::default();
            for index in 0..part_count {
                let part = open_part(index)?;
                let indices = metadata.match_columns(&*part)?;
                let progress = create_progress("refining", part.size());
                counts.merge(refiner.count_table(&*part, &indices, &*progress)?);
            }
            Ok(counts)
        })?;
        Ok(run.with_sample(&columns, sampled, sample))
    }

    /// Returns the report of a check.
    pub fn check(self) -> Report {
        self.into_report(|_| Stage::Checked)
    }

    /// Returns the report and the model of the tested columns. A refusal has no model.
    ///
    /// # Errors
    ///
    /// No column was tested.
    pub fn fit(mut self) -> Result<(Report, Option<TableModel>)> {
        if self.is_refused() {
            return Ok((self.report_refusal(), None));
        }
        let Self { metadata, columns, .. } = &self;
        let create_model = |ColumnDiagnosis { slot, options, groups, .. }: &ColumnDiagnosis| {
            let corrections = metadata.map_parallel_if_large(groups, |it| {
                let (label, diagnosis) = (it.group.label.as_deref(), &it.diagnosis);
                Correction::new(label, diagnosis)
                    .unwrap_or_else(|_| Correction::without_repair(label, diagnosis))
            });
            Model::new(metadata.get_column_name(*slot), None, options, corrections)
        };
        let models = metadata.map_parallel_if_large(columns, create_model);
        let models = self.add_conditional_models(models);
        let Self { metadata, default_options, .. } = &self;
        let get_name = |index: &usize| metadata.column_names[*index].clone();
        let ColumnIndices { by, counts, weights, .. } = &metadata.indices;
        let (by, counts) = (by.iter().map(get_name).collect(), counts.as_ref().map(get_name));
        let model = TableModel::new(models, by, counts, default_options.seed)
            .ok_or_else(|| TableProblem::NoColumnToFit.into_error(&metadata.name))?
            .with_weights(weights.as_ref().map(get_name));
        Ok((self.into_report(|_| Stage::Fitted), Some(model)))
    }

    /// Whether a column with a declared shape cannot be repaired. Any other such column is left.
    pub(crate) fn is_refused(&self) -> bool {
        let declared = self.columns.iter().filter(|column| column.options.is_shape_declared);
        let groups = declared.flat_map(|column| &column.groups);
        let errors =
            self.metadata.map_parallel_if_large(groups, |it| it.diagnosis.find_repair_error());
        errors.iter().any(Option::is_some)
    }

    /// Returns the repair of the tested columns of `table` by `action`, for `imputation_count`
    /// imputations.
    pub(crate) fn create_repair(
        &mut self,
        table: &dyn TableReader,
        action: Action,
        imputation_count: usize,
    ) -> Result<TableRepair<'static>> {
        let create_column_repair = |column: &ColumnDiagnosis| {
            let changes_values = column.groups.iter().any(|it| {
                let fills_cells =
                    it.group.missing > 0 && column.options.fix.contains(&Kind::Missing);
                (fills_cells || it.diagnosis.changes_values())
                    && it.diagnosis.find_repair_error().is_none()
            });
            let is_shape_declared = column.options.is_shape_declared;
            let column_count = self.metadata.indices.columns.len();
            (changes_values || action.writes_unchanged(column_count, is_shape_declared)).then(
                || {
                    let groups = self.metadata.map_parallel_if_large(&column.groups, |it| {
                        GroupRepair::from_diagnosis(&it.diagnosis)
                    });
                    ColumnRepair { slot: column.slot, groups, is_written: true }
                },
            )
        };
        let repairs = self.metadata.map_parallel_if_large(&self.columns, create_column_repair);
        let repairs = Vec::from_iter(repairs.into_iter().flatten());
        let imputed = if action.draws_values() { &repairs[..] } else { &[] };
        let conditionals = self.fit_conditional_models(imputed, imputation_count);
        let indices = imputed.iter().map(|repair| self.metadata.indices.columns[repair.slot]);
        let imputers = TableImputers::new(table, indices.zip(conditionals))?;
        let groups = self.columns.first().into_iter().flat_map(|column| &column.groups);
        let labels = groups.map(|it| it.group.label.as_deref());
        let group_index = GroupIndex::new(self.metadata.indices.by.len(), labels);
        Ok(TableRepair::new(repairs, group_index, action).with_imputers(imputers))
    }

    pub(crate) fn report_refusal(self) -> Report {
        self.into_report(|_| Stage::Refused)
    }

    /// Returns the report of the repair by `action`, which had these `outcomes`.
    pub(crate) fn report_repair(
        self,
        action: Action,
        outcomes: Vec<RepairOutcome>,
    ) -> Result<Report> {
        if outcomes.first().is_some_and(|it| it.changes.len() != self.columns[0].groups.len()) {
            return Err(sampcorr_io::Error::changed(&self.metadata.name).into());
        }
        let mut outcomes_by_slot: Vec<_> =
            self.metadata.indices.columns.iter().map(|_| None).collect();
        for RepairOutcome { slot, changes, added, .. } in outcomes {
            outcomes_by_slot[slot] = Some((changes.into_iter(), added));
        }
        let seed = self.default_options.seed;
        let report = self.into_report(|slot| {
            let outcome = outcomes_by_slot[slot].as_mut();
            let (changes, added) =
                outcome.map(|it| (it.0.next(), it.1.clone())).unwrap_or_default();
            Stage::Repaired { changes: changes.unwrap_or_default().into(), action, added }
        });
        Ok(report.with_seed(seed))
    }

    /// Returns the report. `get_stage` is called with a column's slot for each of its groups.
    fn into_report(self, mut get_stage: impl FnMut(usize) -> Stage) -> Report {
        let Self { metadata, default_options, columns, skipped, .. } = self;
        let groups =
            columns.into_iter().flat_map(|ColumnDiagnosis { slot, groups, predictors, .. }| {
                groups.into_iter().map(move |group| (slot, group, predictors.clone()))
            });
        let staged =
            groups.map(|(slot, group, predictors)| (slot, group, predictors, get_stage(slot)));
        let create_entry = |(slot, GroupDiagnosis { group, diagnosis }, predictors, stage)| {
            let source = FindingSource::Diagnosed(diagnosis);
            let mut entry = Entry::new(&metadata, slot, group, source, stage);
            entry.predictors = predictors;
            entry
        };
        let entries = metadata.map_parallel_if_large(staged, create_entry);
        let shape = default_options.shape.to_string();
        Report::new(metadata, &shape, default_options.method, entries, skipped)
    }
}

/// Diagnoses each group of `column`, which is at `slot` of `columns`. The inner error is the reason
/// to skip a column that the user has not named.
fn diagnose_column(
    metadata: &TableMetadata,
    columns: &JobColumns,
    slot: usize,
    column: ColumnHistograms,
    screening: &Screening,
) -> Result<std::result::Result<ColumnDiagnosis, &'static str>> {
    require_numbers(metadata, slot, &column.groups)?;
    let mut options = columns.get_options(slot).clone();
    options.seed = columns.default.seed;
    let group_options = divide_delta(&options, &column);
    let groups = metadata.map_parallel_if_large(column.groups, |mut group| {
        let (tally, mut group_options) = (std::mem::take(&mut group.tally), group_options.clone());
        group_options.weights = group.weights.as_ref().map(WeightSums::to_survey_weights);
        let diagnosis =
            Diagnosis::with_censored(&tally, &group.censored, &group_options, screening)?;
        Ok(GroupDiagnosis { group, diagnosis })
    });
    match (groups.into_iter().collect(), columns.requests[slot]) {
        (Ok(groups), _) => {
            Ok(Ok(ColumnDiagnosis { slot, options, groups, predictors: Vec::new() }))
        }
        (Err(InvalidInput::Precision), ColumnRequest::Optional) => {
            Ok(Err("its values differ only past 15 significant digits"))
        }
        (Err(InvalidInput::Span), ColumnRequest::Optional) => {
            Ok(Err("its values span more than 1e150"))
        }
        (Err(problem), _) => Err(Error::Invalid {
            file: metadata.name.clone(),
            column: metadata.get_column_name(slot).into(),
            problem,
        }),
    }
}

/// Returns `options` with the false-positive rate divided among the groups of `column`.
fn divide_delta(options: &Options, column: &ColumnHistograms) -> Options {
    let mut options = options.clone();
    options.delta /= column.groups.len().max(1) as f64;
    options
}

fn count_table(
    table: &dyn TableReader,
    indices: &ColumnIndices,
    create_sampler: impl Fn() -> Option<SampleCollector>,
    create_progress: ProgressFactory,
) -> Result<(TableHistograms, Option<TableSample>)> {
    let progress = create_progress("reading", table.size());
    TableHistograms::count_and_sample(table, indices, create_sampler, &*progress)
}

/// Fails if none of the `groups` of the column at `slot` contains a number.
pub fn require_numbers(
    metadata: &TableMetadata,
    slot: usize,
    groups: &[GroupHistogram],
) -> Result<()> {
    if groups.iter().any(|group| group.tally.row_count() > 0) {
        return Ok(());
    }
    let example = groups.iter().flat_map(|group| &group.examples).min();
    let example = example.map(|cell| (cell.clone(), metadata.row_noun));
    let column = metadata.get_column_name(slot).into();
    Err(TableProblem::NoNumbers { column, example }.into_error(&metadata.name))
}
