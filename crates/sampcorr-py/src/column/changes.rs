//! The native part of `Repaired.changes`, which is converted on demand.

use numpy::PyArray1;
use pyo3::prelude::*;
use sampcorr_job::{Change, ChangeLog};

use crate::error::from_table;
use crate::run;

#[pyclass(frozen, module = "sampcorr._native")]
pub struct Changes(pub ChangeLog);

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// Distinct labels, and each change's index among them.
type Labels<'py> = (Vec<String>, Array<'py, usize>);

/// The rows, the column names, the old and the new values, and the kinds.
type Fields<'py> = (Array<'py, i64>, Labels<'py>, Array<'py, f64>, Array<'py, f64>, Labels<'py>);

#[pymethods]
impl Changes {
    fn to_arrays<'py>(&self, py: Python<'py>) -> PyResult<Fields<'py>> {
        let batches: Vec<Vec<Change>> = run::run_without_gil(py, || {
            self.0.iter_batches().collect::<Result<_, _>>().map_err(from_table)
        })?;
        let iter_changes = || batches.iter().flatten();
        let mut kinds = Vec::new();
        let index_kind = |change: &Change| {
            kinds.iter().position(|&kind| kind == change.kind).unwrap_or_else(|| {
                kinds.push(change.kind);
                kinds.len() - 1
            })
        };
        let kind_indices = PyArray1::from_iter(py, iter_changes().map(index_kind));
        let names = self.0.list_columns().into_iter().map(|column| column.name).collect();
        Ok((
            PyArray1::from_iter(py, iter_changes().map(|change| change.row)),
            (names, PyArray1::from_iter(py, iter_changes().map(|it| it.slot))),
            PyArray1::from_iter(py, iter_changes().map(|change| change.old)),
            PyArray1::from_iter(py, iter_changes().map(|change| change.new)),
            (kinds.iter().map(ToString::to_string).collect(), kind_indices),
        ))
    }
}
