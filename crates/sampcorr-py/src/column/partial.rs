//! The stages of a check or fit whose rows are in other processes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, NullArray};
use pyo3::prelude::*;
use sampcorr_io::TableReader;
use sampcorr_io::arrow::Frame;
use sampcorr_job::{
    BinRefiner, ColumnIndices, DetectionRun, JobColumns, RefinedCounts, SampleCollector,
    SampledColumns, TableHistograms, TableMetadata, TableSample,
};
use serde::{Deserialize, Serialize};

use super::options::Options;
use super::{Column, Model, Report, Table};
use crate::error::{from_job, from_table, to_value_error};
use crate::run;

/// The specification of one pass over all rows. The driver resolves every column in it, so that no
/// executor infers a type or a role from its own rows.
#[derive(Serialize, Deserialize)]
#[pyclass(frozen, module = "sampcorr._native")]
pub struct CountingPass {
    table_name: String,
    column_names: Vec<String>,
    indices: ColumnIndices,
    task: Task,
}

#[derive(Serialize, Deserialize)]
enum Task {
    /// Builds the histograms, and samples the rows of these columns.
    Count(SampledColumns),
    Refine(BinRefiner),
}

/// What one pass has counted in some of the rows.
#[derive(Default, Serialize, Deserialize)]
#[pyclass(module = "sampcorr._native")]
pub struct PartialCounts(Option<Counts>);

#[derive(Serialize, Deserialize)]
enum Counts {
    Histograms(TableHistograms, Option<TableSample>),
    Refined(RefinedCounts),
}

#[pymethods]
impl CountingPass {
    /// Decodes the result of `encode`.
    #[new]
    fn decode(bytes: &[u8]) -> PyResult<Self> {
        decode(bytes)
    }

    /// Returns the pass that builds only the unweighted histograms of the empty `table`'s columns.
    #[staticmethod]
    fn for_histograms(table: &Table) -> Self {
        let indices = ColumnIndices { weights: None, ..table.indices.clone() };
        Self::new(&table.frame, &indices, Task::Count(SampledColumns::default()))
    }

    fn encode(&self) -> PyResult<Vec<u8>> {
        encode(self)
    }

    /// Returns the indices of the columns that must hold numbers or dates.
    fn list_numeric_columns(&self) -> Vec<usize> {
        let request = self.indices.to_request();
        request.columns.into_iter().chain(request.counts).collect()
    }

    /// Returns the indices of the value columns.
    fn list_value_columns(&self) -> &[usize] {
        &self.indices.columns
    }

    /// Returns the index of the counts of a frequency table.
    fn get_count_column(&self) -> Option<usize> {
        self.indices.counts
    }

    /// Returns the indices of the columns that define the groups.
    fn list_group_columns(&self) -> &[usize] {
        &self.indices.by
    }

    /// Returns the indices of the columns whose rows are sampled by their ids.
    fn list_sampled_columns(&self) -> Vec<usize> {
        match &self.task {
            Task::Count(sampled) => sampled.0.iter().map(|column| column.index).collect(),
            Task::Refine(_) => Vec::new(),
        }
    }

    /// Returns the closed intervals outside which the pass ignores the cells of each value column,
    /// by column index, or `None` if it counts every cell.
    fn list_intervals(&self) -> Option<HashMap<usize, Vec<(f64, f64)>>> {
        let Task::Refine(refiner) = &self.task else { return None };
        let columns = self.indices.columns.iter().enumerate();
        Some(columns.map(|(slot, &index)| (index, refiner.list_intervals(slot))).collect())
    }

    /// Whether equal rows may be passed as one row with their count.
    fn accepts_row_counts(&self) -> bool {
        self.indices.counts.or(self.indices.weights).is_none()
            && self.list_sampled_columns().is_empty()
    }
}

impl CountingPass {
    fn new(frame: &Frame, indices: &ColumnIndices, task: Task) -> Self {
        Self {
            table_name: frame.name().into(),
            column_names: frame.column_names().to_vec(),
            indices: indices.clone(),
            task,
        }
    }

    /// Returns the frame of `columns`, by index, followed by `extra_column`. The others are null.
    fn build_frame(
        &self,
        mut columns: HashMap<usize, Vec<ArrayRef>>,
        extra_column: Option<&Column>,
    ) -> sampcorr_io::Result<Frame> {
        let row_count = columns.values().take(1).flatten().map(Array::len).sum();
        let nulls: Vec<ArrayRef> = vec![Arc::new(NullArray::new(row_count))];
        let columns = (self.column_names.iter().enumerate()).map(|(index, name)| {
            (name.clone(), columns.remove(&index).unwrap_or_else(|| nulls.clone()))
        });
        let extra_column = extra_column.map(|column| ("id".into(), column.0.clone()));
        Frame::new(&self.table_name, columns.chain(extra_column).collect())
    }

    /// Runs the pass on the columns of `frame` at `indices`.
    fn count_frame(&self, frame: &Frame, indices: &ColumnIndices) -> sampcorr_job::Result<Counts> {
        match &self.task {
            Task::Count(sampled) => {
                let create_sampler = || SampleCollector::new(sampled, &sampled.list_indices(), 0);
                TableHistograms::count_and_sample(frame, indices, create_sampler, &|_| ())
                    .map(|(histograms, sample)| Counts::Histograms(histograms, sample))
            }
            Task::Refine(refiner) => {
                refiner.count_table(frame, indices, &|_| ()).map(Counts::Refined)
            }
        }
    }
}

#[pymethods]
impl PartialCounts {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Runs `counting_pass` on some rows, whose `columns` are given by index. A row has either an id
    /// in `ids`, or its number of occurrences in `row_counts`, or neither.
    #[pyo3(signature = (counting_pass, columns, *, ids = None, row_counts = None))]
    fn add_rows(
        &mut self,
        py: Python,
        counting_pass: &CountingPass,
        columns: HashMap<usize, PyRef<Column>>,
        ids: Option<&Column>,
        row_counts: Option<&Column>,
    ) -> PyResult<()> {
        let columns = columns.iter().map(|(&index, column)| (index, column.0.clone())).collect();
        run::run_without_gil(py, || {
            let (mut indices, extra_index) =
                (counting_pass.indices.clone(), counting_pass.column_names.len());
            let frame = counting_pass.build_frame(columns, row_counts.or(ids));
            let mut frame = frame.map_err(from_table)?;
            if row_counts.is_some() {
                indices.counts = Some(extra_index);
            } else if ids.is_some() {
                frame = frame.with_ids(extra_index);
            }
            let counts = counting_pass.count_frame(&frame, &indices).map_err(from_job)?;
            self.add_counts(counts, frame.name())
        })
    }

    /// Adds `other`, the result of `encode` for the same pass. An error calls the table `name`.
    fn merge(&mut self, py: Python, other: &[u8], name: &str) -> PyResult<()> {
        run::run_without_gil(py, || {
            decode::<Self>(other)?.0.map_or(Ok(()), |it| self.add_counts(it, name))
        })
    }

    /// Tests the counted rows, whose columns are those of the empty `table`, against `model`.
    /// Returns the report of a refusal if they contradict it.
    fn test_model(
        &mut self,
        py: Python,
        table: &Table,
        model: &Model,
        delta: f64,
    ) -> PyResult<Option<Report>> {
        let Some(Counts::Histograms(histograms, _)) = self.0.take() else { return Ok(None) };
        let resolved = table.selection.resolve_for_model(&*table.frame, &model.0);
        let (indices, models) = resolved.map_err(from_job)?;
        let metadata = TableMetadata::new(&*table.frame, &indices);
        run::run_without_gil(py, || {
            let report = sampcorr_job::test_histograms(metadata, histograms, &models, delta);
            Ok(report.map_err(from_job)?.map(Report))
        })
    }

    fn encode(&self) -> PyResult<Vec<u8>> {
        encode(self)
    }
}

impl PartialCounts {
    fn add_counts(&mut self, counts: Counts, name: &str) -> PyResult<()> {
        match (&mut self.0, counts) {
            (None, counts) => self.0 = Some(counts),
            (Some(Counts::Histograms(merged, sample)), Counts::Histograms(other, other_sample)) => {
                merged.merge(other, name).map_err(from_job)?;
                sample.iter_mut().zip(&other_sample).for_each(|(it, other)| it.merge(other));
            }
            (Some(Counts::Refined(merged)), Counts::Refined(other)) => merged.merge(other),
            _ => return Err(to_value_error("the counts come from different passes")),
        }
        Ok(())
    }
}

/// Checks, or `fits`, a table whose columns are those of the empty `table`. `run_pass` takes a
/// [`CountingPass`], and returns the [`PartialCounts`] of all rows.
#[pyfunction]
pub fn run_detection(
    py: Python,
    table: &Table,
    options: Options,
    run_pass: Py<PyAny>,
    fits: bool,
) -> PyResult<(Report, Option<Model>)> {
    run::run_without_gil(py, || {
        let Table { frame, selection, .. } = table;
        let resolve_columns = if fits { JobColumns::for_repair } else { JobColumns::for_check };
        let columns = resolve_columns(&**frame, selection, (&options.0).into())
            .map_err(|error| from_job(options.0.locate_error(error)))?;
        let indices = &columns.indices;
        let sampled = columns.list_sampled_columns(&**frame, 1).map_err(from_job)?;
        let run_task = |indices: &ColumnIndices, task| -> PyResult<Option<Counts>> {
            Python::attach(|py| {
                let counts = run_pass.call1(py, (CountingPass::new(frame, indices, task),))?;
                Ok(counts.extract::<PyRefMut<PartialCounts>>(py)?.0.take())
            })
        };
        let (histograms, sample) = match run_task(indices, Task::Count(sampled.clone()))? {
            Some(Counts::Histograms(histograms, sample)) => (histograms, sample),
            _ => (TableHistograms::from_table(&**frame, indices, &|_| ()).map_err(from_job)?, None),
        };
        let mut exception: Option<PyErr> = None;
        let unweighted = &ColumnIndices { weights: None, ..indices.clone() };
        let recount =
            |refiner: &BinRefiner| match run_task(unweighted, Task::Refine(refiner.clone())) {
                Ok(Some(Counts::Refined(counts))) => Ok(counts),
                result => {
                    exception = result.err();
                    Err(sampcorr_io::Error::changed(frame.name()).into())
                }
            };
        let metadata = TableMetadata::new(&**frame, indices);
        let run = DetectionRun::new(metadata, histograms, &columns, recount);
        let run = run.map_err(|error| exception.unwrap_or_else(|| from_job(error)))?;
        let run = run.with_sample(&columns, &sampled, sample);
        let (report, model) = if fits { run.fit().map_err(from_job)? } else { (run.check(), None) };
        Ok((Report(report), model.map(Model::from)))
    })
}

fn encode(value: &impl Serialize) -> PyResult<Vec<u8>> {
    postcard::to_extend(value, Vec::new()).map_err(to_value_error)
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> PyResult<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| to_value_error("every machine must run the same version of sampcorr"))
}
