//! The native part of `sampcorr.pool`.

use pyo3::prelude::*;
use sampcorr::repair::{self, PooledEstimate};

use crate::error::to_value_error;

/// Returns the fields of `sampcorr.Pooled` for one parameter, with the interval as two numbers.
#[pyfunction]
pub fn pool_estimates(
    estimates: Vec<f64>,
    variances: Vec<f64>,
    confidence: f64,
    complete_degrees: f64,
) -> PyResult<[f64; 6]> {
    let analyses = Vec::from_iter(estimates.into_iter().zip(variances));
    let pooled = repair::pool_estimates(&analyses, confidence, complete_degrees);
    let PooledEstimate {
        estimate,
        standard_error,
        interval,
        degrees_of_freedom,
        missing_information,
    } = pooled.map_err(to_value_error)?;
    Ok([estimate, standard_error, interval.0, interval.1, degrees_of_freedom, missing_information])
}
