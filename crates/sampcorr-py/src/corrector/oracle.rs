//! Adapters from Python arrays, iterators and functions to oracles.

use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyIterator};
use sampcorr::corrector::{CdfOracle, Error, Sampler, Source, source};

use crate::error::{to_value_error, wrap_exception};
use crate::law::{Histogram, create_source_bits};
use crate::numpy_buffer::NumpyBuffer;
use crate::run::SignalPoller;

/// The Python objects that are accepted as a source of samples.
#[derive(FromPyObject)]
pub enum Samples {
    Histogram(Py<Histogram>),
    Array(NumpyBuffer<u64>),
    /// Yields integers or batches of integers.
    Iterator(Py<PyIterator>),
    /// Returns an integer or a batch of integers on each call.
    Function(Py<PyAny>),
}

impl Samples {
    pub fn into_source(self, n: u64, seed: u64) -> Source<'static> {
        let create_sampler = |batch, producer| {
            Box::new(PythonSampler {
                n,
                batch,
                position: 0,
                producer,
                pending_error: None,
                signal_poller: SignalPoller::new(),
            })
        };
        let empty = || Vec::new().into();
        match self {
            Self::Histogram(histogram) => {
                let mut draws =
                    source::from_law(Arc::clone(&histogram.get().0), create_source_bits(seed));
                let mut signal_poller = SignalPoller::new();
                Box::new(source::from_batches(draws.domain(), move |items| {
                    signal_poller.poll()?;
                    draws.read(items).map_err(to_value_error)
                }))
            }
            Self::Array(samples) => create_sampler(samples.0, Producer::Exhausted),
            Self::Iterator(iterator) => create_sampler(empty(), Producer::Iterator(iterator)),
            Self::Function(function) => create_sampler(empty(), Producer::Function(function)),
        }
    }
}

enum Producer {
    Iterator(Py<PyIterator>),
    Function(Py<PyAny>),
    Exhausted,
}

/// A sampler that returns the rest of `batch`, and then the samples of `producer`.
struct PythonSampler {
    n: u64,
    batch: ScalarBuffer<u64>,
    position: usize,
    producer: Producer,
    /// An exception that is deferred until the samples before it have been consumed.
    pending_error: Option<PyErr>,
    signal_poller: SignalPoller,
}

impl PythonSampler {
    /// Writes single samples to `items` and increments `count`, until `items` is full, the producer
    /// returns a batch, or it is exhausted.
    fn poll_producer(&mut self, py: Python, items: &mut [u64], count: &mut usize) -> PyResult<()> {
        while *count < items.len() {
            let next = match &self.producer {
                Producer::Iterator(iterator) => iterator.bind(py).clone().next().transpose()?,
                Producer::Function(function) => Some(function.bind(py).call0()?),
                Producer::Exhausted => None,
            };
            let Some(next) = next else {
                self.producer = Producer::Exhausted;
                break;
            };
            if next.is_instance_of::<PyInt>() || !next.hasattr(intern!(py, "__len__"))? {
                items[*count] = extract_item(&next, self.n)?;
                *count += 1;
                continue;
            }
            (self.batch, self.position) = (extract_batch(&next)?, 0);
            if !self.batch.is_empty() {
                break;
            }
            py.check_signals()?;
        }
        Ok(())
    }
}

fn extract_batch(object: &Bound<PyAny>) -> PyResult<ScalarBuffer<u64>> {
    // Skip the conversion for `int64` arrays, because it would dominate the time of a short batch.
    if object.is_exact_instance_of::<PyUntypedArray>()
        && let Ok(NumpyBuffer::<i64>(items)) = object.extract()
    {
        return Ok(items.into_inner().into());
    }
    let convert = object.py().import("sampcorr._arguments")?.getattr("to_item_array")?;
    Ok(convert.call1((object,))?.extract::<NumpyBuffer<u64>>()?.0)
}

fn extract_item(object: &Bound<PyAny>, n: u64) -> PyResult<u64> {
    object.extract().map_err(|error: PyErr| {
        if error.is_instance_of::<PyOverflowError>(object.py()) {
            to_value_error(format!("the item {object} is outside the domain 0..{n}"))
        } else {
            PyTypeError::new_err(format!("a sample must be an integer, got {object:?}"))
        }
    })
}

impl Sampler for PythonSampler {
    fn domain(&self) -> u64 {
        self.n
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        self.signal_poller.poll().map_err(wrap_exception)?;
        let mut count = 0;
        if self.buffered().is_empty() && self.pending_error.is_none() {
            self.pending_error =
                Python::attach(|py| self.poll_producer(py, items, &mut count)).err();
        }
        if count > 0 {
            return Ok(count);
        }
        if let Some(pending_error) = self.pending_error.take() {
            return Err(wrap_exception(pending_error));
        }
        count = items.len().min(self.buffered().len());
        items[..count].copy_from_slice(&self.buffered()[..count]);
        self.consume(count);
        Ok(count)
    }

    fn buffered(&self) -> &[u64] {
        &self.batch[self.position..]
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

/// A CDF oracle backed by a histogram or by a Python function of the item.
pub struct PythonCdf {
    n: u64,
    oracle: Py<PyAny>,
    histogram: Option<Arc<sampcorr::law::Histogram>>,
}

impl PythonCdf {
    pub fn new(n: u64, oracle: Bound<PyAny>) -> Self {
        let histogram =
            oracle.cast::<Histogram>().ok().map(|histogram| Arc::clone(&histogram.get().0));
        Self {
            n: histogram.as_ref().map_or(n, |histogram| histogram.domain()),
            oracle: oracle.unbind(),
            histogram,
        }
    }
}

impl CdfOracle for PythonCdf {
    fn domain(&self) -> u64 {
        self.n
    }

    fn query_cdf(&mut self, item: u64) -> Result<f64, Error> {
        match &self.histogram {
            Some(histogram) => Ok(histogram.cdf(item)),
            None => Python::attach(|py| self.oracle.call1(py, (item,))?.extract(py))
                .map_err(wrap_exception),
        }
    }
}
