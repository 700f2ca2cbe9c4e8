//! The native classes of a designed corrector and of an attached one.

use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use sampcorr::corrector::{
    self as core, Corrector, Error, Group, Guarantee, Kind, LearnThenCorrect, Sampler, Variant,
};
use sampcorr::law::Coins;

use super::Goal;
use super::learner::Learner;
use super::oracle::{PythonCdf, Samples};
use super::property::Property;
use crate::error::{from_corrector, to_value_error};
use crate::law::{Histogram, Partition, SIGNAL_CHECK_CHUNK_SIZE};
use crate::run::SignalPoller;
use crate::{run, to_json};

/// A corrector designed for a goal.
#[pyclass(frozen, module = "sampcorr._native")]
pub struct Design(AnyCorrector);

/// A corrector, with one variant for each type of access to its input.
enum AnyCorrector {
    Samples(Box<dyn Corrector>),
    GlobalCdf(core::GlobalCdf),
    LocalCdf(core::LocalCdf),
}

// SAFETY: the library's correctors and learners are plain immutable data, and `Property` and
// `PythonLearner` are `Send` and `Sync`; only their trait objects lack those bounds.
unsafe impl Send for AnyCorrector {}
// SAFETY: as above.
unsafe impl Sync for AnyCorrector {}

impl Design {
    fn build(
        py: Python,
        design: impl FnOnce() -> Result<AnyCorrector, Error> + Send,
    ) -> PyResult<Self> {
        run::run_without_gil(py, || design().map(Self).map_err(from_corrector))
    }

    fn get_guarantee(&self) -> &Guarantee {
        match &self.0 {
            AnyCorrector::Samples(corrector) => corrector.guarantee(),
            AnyCorrector::GlobalCdf(corrector) => corrector.guarantee(),
            AnyCorrector::LocalCdf(corrector) => corrector.guarantee(),
        }
    }

    fn get_sampling_corrector(&self) -> PyResult<&dyn Corrector> {
        match &self.0 {
            AnyCorrector::Samples(corrector) => Ok(&**corrector),
            _ => Err(to_value_error(
                "expected a corrector with sample access, got one with CDF access",
            )),
        }
    }
}

#[pymethods]
impl Design {
    /// Designs the corrector `name`. It adds in the product of cyclic groups of the given `orders`,
    /// and `is_flat` promises that the input is constant on each interval of the goal's partition.
    #[new]
    #[pyo3(signature = (name, goal, orders=None, is_flat=false))]
    fn new(
        py: Python,
        name: &str,
        goal: Goal,
        orders: Option<Vec<u64>>,
        is_flat: bool,
    ) -> PyResult<Self> {
        let Some(kind) = Kind::named(name) else {
            let goal = &goal.into_goal()?;
            return Self::build(py, || match name {
                "cdf-global" => core::GlobalCdf::new(goal).map(AnyCorrector::GlobalCdf),
                "cdf-local" => core::LocalCdf::new(goal).map(AnyCorrector::LocalCdf),
                _ => Err(Error::Mismatch(format!("unknown corrector {name:?}"))),
            });
        };
        let group = orders.as_deref().map(Group::product).transpose().map_err(to_value_error)?;
        let (goal, variant) = goal.into_goal_and_variant()?;
        let variant = Variant { group, is_flat, ..variant };
        Self::build(py, || kind.design_variant(&goal, &variant).map(AnyCorrector::Samples))
    }

    #[staticmethod]
    fn for_property(
        py: Python,
        property: Property,
        goal: Goal,
        learner: Option<Learner>,
    ) -> PyResult<Self> {
        let goal = &goal.into_goal()?;
        Self::build(py, || {
            let corrector = match learner {
                None => LearnThenCorrect::new(property, goal),
                Some(Learner::Kind(kind)) => {
                    LearnThenCorrect::with_learner_kind(property, kind, goal)
                }
                Some(Learner::Custom(custom)) => {
                    LearnThenCorrect::with_learner(property, custom.into_learner(goal.n), goal)
                }
            };
            Ok(AnyCorrector::Samples(Box::new(corrector?)))
        })
    }

    fn partition(&self) -> Option<Partition> {
        self.get_guarantee().parameters.partition.clone().map(Partition)
    }

    fn guarantee(&self) -> PyResult<String> {
        to_json(self.get_guarantee())
    }

    fn attach(&self, source: Bound<PyAny>, seed: u64) -> PyResult<Corrected> {
        let (py, n, random_bits) = (source.py(), self.get_guarantee().n, Coins::seeded(seed));
        match &self.0 {
            AnyCorrector::Samples(_) => {
                let samples: Samples = source.extract()?;
                run::run_without_gil(py, || {
                    Corrected::new(
                        self.get_sampling_corrector()?
                            .attach_boxed(samples.into_source(n, seed), random_bits),
                    )
                })
            }
            AnyCorrector::GlobalCdf(corrector) => {
                let cdf = PythonCdf::new(n, source);
                run::run_without_gil(py, || Corrected::new(corrector.attach(cdf, random_bits)))
            }
            AnyCorrector::LocalCdf(corrector) => {
                let cdf = PythonCdf::new(n, source);
                run::run_without_gil(py, || Corrected::new(corrector.attach(cdf, random_bits)))
            }
        }
    }

    /// Returns the learned distribution, its distance bound, and the failure probability.
    fn learn(
        &self,
        py: Python,
        source: Samples,
        learner: Learner,
        goal: Goal,
        seed: u64,
    ) -> PyResult<(Histogram, f64, f64)> {
        let goal = goal.into_goal()?;
        run::run_without_gil(py, || {
            let learner = match learner {
                Learner::Kind(kind) => kind.design(&goal).map_err(from_corrector)?,
                Learner::Custom(custom) => Box::new(custom.into_learner(goal.n)),
            };
            let (source, random_bits) =
                (source.into_source(self.get_guarantee().n, seed), Coins::seeded(seed));
            let learned = core::learn_agnostically(
                self.get_sampling_corrector()?,
                &*learner,
                source,
                random_bits,
            )
            .map_err(from_corrector)?;
            Ok((learned.law.into(), learned.distance, learned.delta))
        })
    }

    fn test(
        &self,
        py: Python,
        source: Samples,
        shape: Property,
        far: f64,
        delta: f64,
        seed: u64,
    ) -> PyResult<bool> {
        run::run_without_gil(py, || {
            let source = source.into_source(self.get_guarantee().n, seed);
            core::TolerantTester::new(self.get_sampling_corrector()?, far, delta)
                .and_then(|tester| tester.test(&shape, source, Coins::seeded(seed)))
                .map_err(from_corrector)
        })
    }
}

/// A corrector attached to a source. Holds `None` after `then` moves it into a chain.
#[pyclass(module = "sampcorr._native")]
pub struct Corrected(Option<core::Corrected<'static>>);

// SAFETY: every oracle of this crate is `Send`, and a chain owns all the clones of its `Rc`s, so
// they move together.
unsafe impl Send for Corrected {}
// SAFETY: every method takes `&mut self`, which PyO3 grants to one caller at a time.
unsafe impl Sync for Corrected {}

impl Corrected {
    fn new(result: Result<core::Corrected<'static>, Error>) -> PyResult<Self> {
        result.map(|corrected| Self(Some(corrected))).map_err(from_corrector)
    }

    fn get_sampler(&mut self) -> PyResult<&mut core::Corrected<'static>> {
        self.0.as_mut().ok_or_else(|| {
            to_value_error("this sampler belongs to a chain; use the result of `then`")
        })
    }
}

#[pymethods]
impl Corrected {
    fn guarantee(&mut self) -> PyResult<String> {
        to_json(self.get_sampler()?.guarantee())
    }

    fn partition(&mut self) -> PyResult<Option<Partition>> {
        Ok(self.get_sampler()?.guarantee().parameters.partition.clone().map(Partition))
    }

    fn spent(&mut self) -> PyResult<String> {
        to_json(&self.get_sampler()?.spent())
    }

    /// Returns one output, or `None` at the end of the source.
    fn draw(&mut self) -> PyResult<Option<u64>> {
        run::catch_panic(|| match self.get_sampler()?.draw() {
            Err(Error::Ended) => Ok(None),
            item => item.map(Some).map_err(from_corrector),
        })
    }

    /// Fills `items` until the source ends, and returns the number written.
    fn read(&mut self, py: Python, mut items: PyReadwriteArray1<i64>) -> PyResult<usize> {
        let items = bytemuck::cast_slice_mut(items.as_slice_mut()?);
        run::run_without_gil(py, || {
            let (corrected, mut signal_poller, mut filled) =
                (self.get_sampler()?, SignalPoller::new(), 0);
            loop {
                let end = items.len().min(filled + SIGNAL_CHECK_CHUNK_SIZE);
                match corrected.read(&mut items[filled..end]).map_err(from_corrector)? {
                    0 => return Ok(filled),
                    count => filled += count,
                }
                signal_poller.poll()?;
            }
        })
    }

    fn law(&mut self, py: Python, input: &Histogram) -> PyResult<Histogram> {
        run::run_without_gil(py, || {
            self.get_sampler()?.law(&input.0).map(Histogram::from).map_err(from_corrector)
        })
    }

    fn fixed_law(&mut self) -> PyResult<Option<Histogram>> {
        Ok(self.get_sampler()?.fixed_law().cloned().map(Histogram::from))
    }

    fn then(
        &mut self,
        py: Python,
        next: &Design,
        distance: Option<f64>,
        seed: u64,
    ) -> PyResult<Self> {
        run::run_without_gil(py, || {
            let (next, random_bits) = (next.get_sampling_corrector()?, Coins::seeded(seed));
            // Validate first, so that an invalid chain leaves this sampler usable.
            self.get_sampler()?
                .guarantee()
                .then(next.guarantee(), distance)
                .map_err(from_corrector)?;
            let first = self.0.take().expect("get_sampler checked that it is present");
            Self::new(match distance {
                Some(distance) => first.then_other(next, distance, random_bits),
                None => first.then(next, random_bits),
            })
        })
    }
}
