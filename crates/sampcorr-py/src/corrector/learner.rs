//! The adapter for a learner: a built-in one, or one defined in Python.

use numpy::PyArray1;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use sampcorr::corrector::{self, Accuracy, Counted, Error, LearnerKind, Property as _, Sampler};
use sampcorr::law;

use super::Property;
use crate::error::{from_corrector, wrap_exception};
use crate::law::Histogram;

pub enum Learner {
    Kind(LearnerKind),
    Custom(CustomLearner),
}

impl FromPyObject<'_, '_> for Learner {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<&str>() {
            Ok(name) => name.parse().map(Self::Kind).map_err(from_corrector),
            Err(_) => object.extract().map(Self::Custom),
        }
    }
}

/// The attributes of the Python `Learner`, which has validated them.
#[derive(FromPyObject)]
pub struct CustomLearner {
    #[pyo3(attribute("_learn"))]
    learn: Py<PyAny>,
    samples: u64,
    error: f64,
    delta: f64,
    #[pyo3(attribute("_native_shape"))]
    class: Option<Property>,
    eps: f64,
}

impl CustomLearner {
    /// Returns the learner for distributions on `n` items.
    pub fn into_learner(self, n: u64) -> PythonLearner {
        let Self { learn, samples, error, delta, class, eps } = self;
        let class = class.map(|property| (property.name(), eps));
        PythonLearner {
            learn,
            accuracy: Accuracy { n, class, bias: 0.0, eta: error, delta, samples },
        }
    }
}

/// A learner that passes all of its samples to the function `learn`, as one array.
pub struct PythonLearner {
    learn: Py<PyAny>,
    accuracy: Accuracy,
}

impl corrector::Learner for PythonLearner {
    fn accuracy(&self) -> &Accuracy {
        &self.accuracy
    }

    fn learn(&self, source: &mut dyn Sampler) -> Result<law::Histogram, Error> {
        let (sample_count, mut samples) = (self.accuracy.samples as usize, Vec::<i64>::new());
        samples.try_reserve_exact(sample_count).map_err(|_| {
            wrap_exception(PyMemoryError::new_err(format!("cannot store {sample_count} samples")))
        })?;
        samples.resize(sample_count, 0);
        Counted::new(source).fill(bytemuck::cast_slice_mut(&mut samples))?;
        let hypothesis = Python::attach(|py| {
            let hypothesis = self.learn.bind(py).call1((PyArray1::from_vec(py, samples),))?;
            Ok(law::Histogram::clone(&hypothesis.cast::<Histogram>()?.get().0))
        });
        let (hypothesis, n) = (hypothesis.map_err(wrap_exception)?, self.accuracy.n);
        match hypothesis.domain() {
            domain if domain == n => Ok(hypothesis),
            domain => Err(Error::Mismatch(format!(
                "the learner returned a distribution on {domain} items, but n is {n}"
            ))),
        }
    }
}
