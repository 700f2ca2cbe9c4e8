//! The `shape` argument, and `project`.

use numpy::PyArray1;
use pyo3::prelude::*;
use sampcorr::shape::{self, Norm, PmfTable};

use crate::error::to_value_error;
use crate::numpy_buffer::NumpyBuffer;
use crate::run::{self, ExecutionMode};

/// A shape, extracted from a name or from (value, weight) pairs.
pub struct Shape(pub shape::Shape);

impl FromPyObject<'_, '_> for Shape {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let shape = match object.extract::<&str>() {
            Ok(name) => name.parse(),
            Err(_) => PmfTable::new(object.extract::<Vec<(f64, f64)>>()?).map(shape::Shape::Pmf),
        };
        shape.map(Self).map_err(to_value_error)
    }
}

/// Returns the distribution with `shape` that is nearest to the normalized `weights` in `norm`.
#[pyfunction]
pub fn project<'py>(
    py: Python<'py>,
    weights: NumpyBuffer<f64>,
    shape: Shape,
    norm: &str,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let norm = norm.parse().map_err(to_value_error)?;
    let is_short = weights.0.len() <= if norm == Norm::L2 { 1 << 17 } else { 1 << 10 };
    let project = move |_: &_| shape.0.nearest_pmf(&weights.0, norm).map_err(to_value_error);
    Ok(PyArray1::from_vec(py, run::run_interruptibly(py, ExecutionMode::new(is_short), project)?))
}
