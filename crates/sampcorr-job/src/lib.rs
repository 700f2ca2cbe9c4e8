//! The jobs on a table, for the command and for Python.
//!
//! [`check`], [`repair`], [`fit`] and [`apply`] take any [`TableReader`] and return a [`Report`].
//! Data flows one way, through these directories:
//!
//! 1. `table` resolves the user's column names and options, which may come from [`Rules`].
//! 2. `sketch` counts the rows into [`TableHistograms`].
//! 3. `detect` derives findings and plans from them, in a [`DetectionRun`]. `apply` takes the plans
//!    from a stored model instead.
//! 4. `patch` runs the plans on each batch, in a [`TableRepair`], which produces the
//!    [`TablePatch`](sampcorr_io::TablePatch)es that a writer applies.
//! 5. `report` describes the result.
//!
//! `predict` lets steps 2 to 4 use the other columns of a row.
//!
//! [`uniform`] and [`comparison`] hold the jobs of `sampcorr uniform` and `sampcorr plan`.

mod apply;
pub mod comparison;
mod detect;
mod error;
mod patch;
mod predict;
mod report;
mod rules;
mod sketch;
mod table;
pub mod text;
pub mod uniform;

use std::ops::Deref;

use sampcorr::repair::TableModel;
use sampcorr_io::{Rewrite, TableReader};

pub use apply::{ApplyOptions, apply, resolve_group_label, test_histograms};
pub use detect::DetectionRun;
pub use error::{Error, Result, TableProblem};
pub use patch::{
    Action, Change, ChangeLog, ColumnRepair, GroupChanges, GroupRepair, LoggedColumn,
    RepairOutcome, TableRepair, WriteOptions,
};
pub use predict::{SampleCollector, SampledColumns, TableSample};
pub use report::Report;
pub use rules::{RuleError, Rules, Setting};
pub use sketch::{
    BinRefiner, ColumnHistograms, GroupHistogram, RefinedCounts, TableHistograms, WeightSums,
};
pub use table::{
    ColumnIndices, ColumnSelection, GroupIndex, JobColumns, TableMetadata, TableOptions,
    find_column, read_model, select_column_model,
};

/// Called with the name and size of each pass as it starts. Returns the pass's progress callback.
pub type ProgressFactory<'a> = &'a dyn Fn(&'static str, Option<u64>) -> Box<dyn Fn(u64) + Sync>;

/// Ignores all progress.
pub const NO_PROGRESS: ProgressFactory = &|_, _| Box::new(|_| ());

/// Tests the columns of `table` in `selection` with `options`. If it names none, every numeric
/// column is tested, except constants and identifiers.
///
/// # Errors
///
/// The table cannot be read, a column is absent or holds no numbers, or `options` are invalid.
pub fn check<'a>(
    table: &dyn TableReader,
    selection: &ColumnSelection,
    options: impl Into<TableOptions<'a>>,
    create_progress: ProgressFactory,
) -> Result<Report> {
    let columns = JobColumns::for_check(table, selection, options.into())?;
    Ok(DetectionRun::from_table(table, &columns, 1, create_progress)?.check())
}

/// Tests the columns of `table` as [`check`] does, and passes their repair by `write_options` to
/// `write` unless the report has a refusal. Only a column with a declared shape can cause one.
///
/// # Errors
///
/// [`check`] or [`JobColumns::for_repair`] would fail, or `write` fails.
pub fn repair<'a>(
    table: &dyn TableReader,
    selection: &ColumnSelection,
    options: impl Into<TableOptions<'a>>,
    write_options: impl Into<WriteOptions<'a>>,
    create_progress: ProgressFactory,
    write: impl FnOnce(&Rewrite) -> sampcorr_io::Result<()>,
) -> Result<Report> {
    let (columns, write_options) =
        (JobColumns::for_repair(table, selection, options.into())?, write_options.into());
    let action = write_options.resolve_action(table, &columns.indices)?;
    let imputation_count = write_options.imputation_count.unwrap_or(1);
    let mut run = DetectionRun::from_table(table, &columns, imputation_count, create_progress)?;
    if run.is_refused() {
        return Ok(run.report_refusal());
    }
    let mut repair =
        run.create_repair(table, action, imputation_count)?.with_write_options(write_options);
    let progress = create_progress("writing", table.size());
    repair.rewrite_table(table, &columns.indices, &*progress, write)?;
    // Writing may add notes.
    run.metadata.notes = table.notes();
    run.report_repair(action, repair.finish()?)
}

/// Fits a model to the columns that [`repair`] would test with `selection` and `options`. The table
/// has `part_count` parts, and `open_part` returns the one at an index, once for each pass. There is
/// no model if the report has a refusal.
///
/// # Errors
///
/// [`check`] or [`JobColumns::for_repair`] would fail on a part, every column is skipped, or
/// `open_part` fails.
pub fn fit<'a, 'b, T: Deref<Target = dyn TableReader + 'a>>(
    part_count: usize,
    open_part: impl FnMut(usize) -> sampcorr_io::Result<T>,
    selection: &ColumnSelection,
    options: impl Into<TableOptions<'b>>,
    create_progress: ProgressFactory,
) -> Result<(Report, Option<TableModel>)> {
    DetectionRun::from_parts(part_count, open_part, selection, options.into(), create_progress)?
        .fit()
}
