//! The columns that a job needs, and the jobs.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, NullArray, new_empty_array};
use arrow_schema::DataType;
use pyo3::prelude::*;
use sampcorr::repair::Method;
use sampcorr_io::arrow::Frame;
use sampcorr_io::{Rewrite, TableReader};
use sampcorr_job::{
    self as job, Action, ApplyOptions, ChangeLog, ColumnIndices, ColumnSelection, NO_PROGRESS,
    WriteOptions,
};

use super::options::Options;
use super::output::Output;
use super::{Changes, Column, Model, Report};
use crate::error::{from_job, from_table, to_value_error};
use crate::run::{self, ExecutionMode};

/// A job on up to this many cells takes milliseconds, and is no faster on several threads.
const MAX_SHORT_JOB_CELLS: u64 = 1 << 17;
/// The time that a cell of a predictor takes, relative to a cell of a lone column.
const PREDICTOR_COST: usize = 32;

#[pyclass(frozen, module = "sampcorr._native")]
pub struct Table {
    pub(super) frame: Arc<Frame>,
    pub(super) indices: ColumnIndices,
    /// With no columns named, a check leaves out identifiers and constants.
    pub(super) selection: ColumnSelection,
}

/// A report, the output unless the report has a refusal, and the changed cells if they are listed.
type Outcome = (Report, Option<Output>, Option<Changes>);

/// Names of the columns of values, of the groups and of the counts.
type Names = (Vec<String>, Vec<String>, Option<String>);

/// The indices of the same.
type Indices = (Vec<usize>, Vec<usize>, Option<usize>);

/// The fields of `sampcorr._options.WriteOptions`.
struct WriteArguments {
    action: Action,
    lists_changes: bool,
    imputation_count: Option<usize>,
}

#[pymethods]
impl Table {
    /// Finds the columns with the `chosen` names in `header`, which pairs each name with whether its
    /// column is numeric.
    #[staticmethod]
    fn choose(
        name: &str,
        header: Vec<(String, bool)>,
        chosen: Names,
        model: Option<&Model>,
    ) -> PyResult<Indices> {
        let empty_arrays =
            [DataType::Boolean, DataType::Float64].map(|data_type| new_empty_array(&data_type));
        let column = |(name, numeric)| (name, vec![empty_arrays[usize::from(numeric)].clone()]);
        let frame = Frame::new(name, header.into_iter().map(column).collect());
        let (frame, (columns, by, counts)) = (frame.map_err(from_table)?, chosen);
        let selection = ColumnSelection { columns, by, counts, ..ColumnSelection::default() };
        let indices = match model {
            Some(model) => {
                selection.resolve_for_model(&frame, &model.0).map(|(indices, _)| indices)
            }
            None => selection.resolve_all(&frame),
        };
        indices.map(|indices| (indices.columns, indices.by, indices.counts)).map_err(from_job)
    }

    /// Creates a table. `found` is the result of `choose`, and the `columns` that are neither those
    /// nor possible `predictors` are `None`.
    #[new]
    #[pyo3(signature = (name, columns, chosen, found, ids, predictors, weights = None))]
    fn new(
        name: &str,
        columns: Vec<(String, Option<PyRef<Column>>)>,
        chosen: Names,
        found: Indices,
        ids: Option<usize>,
        predictors: Option<Vec<String>>,
        weights: Option<String>,
    ) -> PyResult<Self> {
        let first = columns.iter().find_map(|(_, column)| column.as_ref());
        let row_count = first.map_or(0, |column| column.0.iter().map(Array::len).sum());
        let unused: Vec<ArrayRef> = vec![Arc::new(NullArray::new(row_count))];
        let chunks = |(name, column): (_, Option<PyRef<Column>>)| {
            (name, column.map_or_else(|| unused.clone(), |column| column.0.clone()))
        };
        let frame = Frame::new(name, columns.into_iter().map(chunks).collect());
        let frame = ids.into_iter().fold(frame.map_err(from_table)?, Frame::with_ids);
        let ((columns, by, counts), numeric_columns) = (chosen, Some(found.0.clone()));
        let weights_index = weights.as_ref().map(|name| job::find_column(&frame, name));
        let selection =
            ColumnSelection { columns, by, counts, weights, predictors, numeric_columns };
        let (mut columns, weights) = (found.0, weights_index.transpose().map_err(from_job)?);
        columns.retain(|&column| Some(column) != weights);
        let indices = ColumnIndices { columns, by: found.1, counts: found.2, weights };
        Ok(Self { frame: Arc::new(frame), indices, selection })
    }

    /// A table of one column.
    #[staticmethod]
    fn from_column(
        name: &str,
        column: String,
        cells: &Column,
        predictors: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let frame = Frame::new(name, vec![(column, cells.0.clone())]).map_err(from_table)?;
        let indices = ColumnIndices { columns: vec![0], ..ColumnIndices::default() };
        let selection = ColumnSelection {
            columns: frame.column_names().to_vec(),
            predictors,
            ..ColumnSelection::default()
        };
        Ok(Self { frame: Arc::new(frame), indices, selection })
    }

    fn check(&self, py: Python, options: Options, threads: Threads) -> PyResult<Report> {
        self.run_job(py, options.0.default_options().method, threads, move |frame, selection| {
            job::check(frame, selection, &options.0, NO_PROGRESS)
                .map(Report)
                .map_err(|error| options.0.locate_error(error))
        })
    }

    fn fit(
        &self,
        py: Python,
        options: Options,
        threads: Threads,
    ) -> PyResult<(Report, Option<Model>)> {
        self.run_job(py, options.0.default_options().method, threads, move |frame, selection| {
            let open = |_| Ok(frame as &dyn TableReader);
            let (report, model) = job::fit(1, open, selection, &options.0, NO_PROGRESS)
                .map_err(|error| options.0.locate_error(error))?;
            Ok((Report(report), model.map(Model::from)))
        })
    }

    fn repair(
        &self,
        py: Python,
        options: Options,
        arguments: WriteArguments,
        threads: Threads,
    ) -> PyResult<Outcome> {
        self.run_job(py, options.0.default_options().method, threads, move |frame, selection| {
            arguments.run_repair(frame, |write_options, write| {
                job::repair(frame, selection, &options.0, write_options, NO_PROGRESS, write)
                    .map_err(|error| options.0.locate_error(error))
            })
        })
    }

    fn apply(
        &self,
        py: Python,
        model: &Model,
        options: (u64, f64, bool),
        arguments: WriteArguments,
        threads: Threads,
    ) -> PyResult<Outcome> {
        let (model, (seed, delta, force)) = (Arc::clone(&model.0), options);
        let options = ApplyOptions { seed, delta, force, is_streaming: false };
        self.run_job(py, Method::Robust, threads, move |frame, selection| {
            arguments.run_repair(frame, |write_options, write| {
                job::apply(frame, selection, &model, options, write_options, NO_PROGRESS, write)
            })
        })
    }
}

type Threads = Option<NonZeroUsize>;

impl Table {
    fn run_job<T: Send + 'static>(
        &self,
        py: Python,
        method: Method,
        threads: Threads,
        job: impl FnOnce(&Frame, &ColumnSelection) -> job::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (row_count, column_count) =
            (self.frame.row_count() as u64, self.frame.column_names().len());
        let has_predictors = column_count > 1 && self.selection.predictors != Some(Vec::new());
        let cost =
            if has_predictors { PREDICTOR_COST * column_count } else { self.indices.columns.len() };
        let cells = row_count * cost as u64;
        // A projection, or a fit for each of many groups, can be slow even on few rows.
        let is_linear = self.indices.by.is_empty() && method == Method::Robust;
        let mode = ExecutionMode { is_short: is_linear && cells <= MAX_SHORT_JOB_CELLS, threads };
        let (frame, selection) = (Arc::clone(&self.frame), self.selection.clone());
        run::run_interruptibly(py, mode, move |_| job(&frame, &selection).map_err(from_job))
    }
}

/// Receives the rewrite of a repair.
type Writer<'a> = &'a mut dyn FnMut(&Rewrite) -> sampcorr_io::Result<()>;

impl WriteArguments {
    /// Calls `repair` with a writer that applies its rewrite to `frame`.
    fn run_repair(
        &self,
        frame: &Frame,
        repair: impl FnOnce(WriteOptions, Writer) -> job::Result<job::Report>,
    ) -> job::Result<Outcome> {
        let (change_log, mut output) = (self.lists_changes.then(ChangeLog::for_frame), None);
        let options = WriteOptions {
            action: Some(self.action),
            imputation_count: self.imputation_count,
            change_log: change_log.as_ref(),
        };
        let write: Writer = &mut |rewrite| Output::new(frame, rewrite).map(|it| output = Some(it));
        let report = repair(options, write)?;
        Ok((Report(report), output, change_log.map(Changes)))
    }
}

impl FromPyObject<'_, '_> for WriteArguments {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (action, lists_changes, imputation_count): (String, _, _) = object.extract()?;
        Ok(Self {
            action: action.parse().map_err(to_value_error)?,
            lists_changes,
            imputation_count,
        })
    }
}
