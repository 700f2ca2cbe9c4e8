//! The native part of `sampcorr.Model`.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use rayon::prelude::*;
use sampcorr::repair::TableModel;

use super::write_text;
use crate::error::{from_job, from_table, to_value_error};
use crate::law::SIGNAL_CHECK_CHUNK_SIZE;
use crate::run::{self, SignalPoller};

/// The number of samples that all threads together draw between two signal polls.
const BATCH_SIZE: usize = 256 * SIGNAL_CHECK_CHUNK_SIZE;

#[pyclass(frozen, module = "sampcorr._native")]
pub struct Model(pub Arc<TableModel>);

impl From<TableModel> for Model {
    fn from(model: TableModel) -> Self {
        Self(Arc::new(model))
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, json: &str) -> PyResult<Self> {
        let model = run::run_without_gil(py, || Ok(TableModel::from_json(json.as_bytes())))?;
        model.map(Self::from).map_err(|error| to_value_error(format!("the text {error}")))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        run::run_without_gil(py, || {
            sampcorr_job::read_model(&path).map(Self::from).map_err(from_table)
        })
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        write_text(py, path, &self.0.to_json())
    }

    fn to_json(&self, py: Python) -> PyResult<String> {
        run::run_without_gil(py, || Ok(self.0.to_json()))
    }

    /// Returns the name and any declared shape of each value column.
    fn list_columns(&self) -> Vec<(&str, Option<&str>)> {
        self.0.columns().iter().map(|model| (model.column(), model.shape())).collect()
    }

    /// Returns the names of the columns that define the groups.
    fn list_group_columns(&self) -> &[String] {
        self.0.by()
    }

    /// Returns the names of the columns from which others are imputed, with repetitions.
    fn list_predictors(&self) -> Vec<&str> {
        let conditionals = self.0.columns().iter().filter_map(|model| model.conditional());
        conditionals.flat_map(|it| it.iter_predictors().map(|(name, _)| name)).collect()
    }

    /// Returns the name of the column of survey weights, if the fit had one.
    fn get_weights_name(&self) -> Option<&str> {
        self.0.weights()
    }

    /// Fills `values` with samples of `column` from `group`, or from all groups.
    fn fill_samples(
        &self,
        py: Python,
        mut values: PyReadwriteArray1<f64>,
        column: Option<&str>,
        group: Option<&str>,
        seed: u64,
    ) -> PyResult<()> {
        let values = values.as_slice_mut()?;
        let model = sampcorr_job::select_column_model(&self.0, column);
        let model = model.map_err(|problem| from_job(problem.into_error("the model")))?;
        let group = group.map(|label| sampcorr_job::resolve_group_label(model, label));
        run::run_without_gil(py, || {
            let (sampler, mut signal_poller) =
                (model.sampler(group, seed).map_err(to_value_error)?, SignalPoller::new());
            if values.len() <= SIGNAL_CHECK_CHUNK_SIZE {
                sampler.fill(0, values);
                return Ok(());
            }
            values.chunks_mut(BATCH_SIZE).zip((0..).step_by(BATCH_SIZE)).try_for_each(
                |(batch, start)| {
                    let fill = |(index, chunk)| {
                        sampler.fill(start + (index * SIGNAL_CHECK_CHUNK_SIZE) as u64, chunk)
                    };
                    run::run_in_parallel(|| {
                        batch.par_chunks_mut(SIGNAL_CHECK_CHUNK_SIZE).enumerate().for_each(fill)
                    })?;
                    signal_poller.poll()
                },
            )
        })
    }
}
