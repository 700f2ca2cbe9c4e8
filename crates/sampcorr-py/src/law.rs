//! The bindings of `Histogram` and `Partition`.

use std::sync::Arc;

use numpy::{PyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use sampcorr::corrector::PartitionKind;
use sampcorr::law::{self, Coins};

use crate::corrector::Property;
use crate::error::{from_corrector, to_value_error};
use crate::numpy_buffer::NumpyBuffer;
use crate::run::{self, SignalPoller};

/// The number of draws between two checks for signals.
pub const SIGNAL_CHECK_CHUNK_SIZE: usize = 1 << 16;

/// Creates the random bits for sampling a histogram. Complementing `seed` keeps them independent of
/// the bits of a corrector that has the same seed.
pub fn create_source_bits(seed: u64) -> Coins {
    Coins::seeded(!seed)
}

#[pyclass(frozen, module = "sampcorr._native")]
pub struct Partition(pub law::Partition);

#[pymethods]
impl Partition {
    #[new]
    fn new(widths: NumpyBuffer<u64>) -> PyResult<Self> {
        law::Partition::from_widths(&widths.0).map(Self).map_err(to_value_error)
    }

    /// Creates the partition of the construction `kind`, with a flattening error of at most `alpha`.
    #[staticmethod]
    fn from_kind(py: Python, kind: &str, n: u64, alpha: f64) -> PyResult<Self> {
        let kind: PartitionKind = kind.parse().map_err(from_corrector)?;
        run::run_without_gil(py, || {
            kind.build_partition(n, alpha).map(Self).map_err(to_value_error)
        })
    }

    fn domain(&self) -> u64 {
        self.0.domain()
    }

    fn count(&self) -> usize {
        self.0.count()
    }

    fn widths<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u64>> {
        PyArray1::from_iter(py, self.0.widths())
    }

    fn flattening_error(&self) -> f64 {
        self.0.flattening_error()
    }
}

#[pyclass(frozen, module = "sampcorr._native")]
pub struct Histogram(pub Arc<law::Histogram>);

impl From<law::Histogram> for Histogram {
    fn from(histogram: law::Histogram) -> Self {
        Self(Arc::new(histogram))
    }
}

#[pymethods]
impl Histogram {
    #[new]
    fn new(
        py: Python,
        weights: NumpyBuffer<f64>,
        widths: Option<NumpyBuffer<u64>>,
    ) -> PyResult<Self> {
        run::run_without_gil(py, || {
            let histogram = match widths {
                Some(widths) => law::Partition::from_widths(&widths.0)
                    .and_then(|partition| law::Histogram::on(partition, &weights.0)),
                None => law::Histogram::new(&weights.0),
            };
            histogram.map(Self::from).map_err(to_value_error)
        })
    }

    fn domain(&self) -> u64 {
        self.0.domain()
    }

    fn masses<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.masses())
    }

    fn widths<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u64>> {
        PyArray1::from_iter(py, self.0.partition().widths())
    }

    fn listed<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, self.0.to_vec().map_err(to_value_error)?))
    }

    fn pmf(&self, item: u64) -> f64 {
        self.0.pmf(item)
    }

    fn cdf(&self, item: u64) -> f64 {
        self.0.cdf(item)
    }

    fn distance(&self, py: Python, other: &Self) -> PyResult<f64> {
        run::run_without_gil(py, || self.0.distance(&other.0).map_err(to_value_error))
    }

    fn flatten(&self, py: Python, partition: &Partition) -> PyResult<Self> {
        run::run_without_gil(py, || {
            self.0.flatten(&partition.0).map(Self::from).map_err(to_value_error)
        })
    }

    /// Returns the closest member of `property` found, its distance, and a lower bound on any
    /// member's distance.
    fn project(&self, py: Python, property: Property) -> PyResult<(Self, f64, f64)> {
        run::run_without_gil(py, || {
            let (member, bounds) = self.0.project_onto(&property).map_err(from_corrector)?;
            Ok((member.into(), *bounds.end(), *bounds.start()))
        })
    }

    fn fill(&self, py: Python, mut items: PyReadwriteArray1<i64>, seed: u64) -> PyResult<()> {
        let items = bytemuck::cast_slice_mut(items.as_slice_mut()?);
        run::run_without_gil(py, || {
            let (mut random_bits, mut signal_poller) =
                (create_source_bits(seed), SignalPoller::new());
            items.chunks_mut(SIGNAL_CHECK_CHUNK_SIZE).try_for_each(|chunk| {
                self.0.fill(chunk, &mut random_bits);
                signal_poller.poll()
            })
        })
    }
}
