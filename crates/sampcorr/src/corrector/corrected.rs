//! The corrector trait, the sampler that it returns, and chains of correctors.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use super::{Cost, Error, Guarantee, Sampler, Source, Spent};
use crate::law::{Coins, Histogram, check_same_domain};

/// A corrector or improver with sample access to its input. It is immutable and holds no source, so
/// it can be attached any number of times.
pub trait Corrector {
    /// The corrector's distance bounds and costs.
    fn guarantee(&self) -> &Guarantee;

    /// Runs the setup, if any, on `source` and returns the corrected sampler, which takes its
    /// randomness from `random_bits`.
    ///
    /// # Errors
    ///
    /// Fails if the domain size of `source` is not the goal's `n`, if `source` ends, fails or
    /// leaves the domain during the setup, or with [`Error::BrokenPromise`] if the setup shows that
    /// the input is further than ε from the property.
    fn attach<'a>(
        &self,
        source: impl Sampler + 'a,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error>
    where
        Self: Sized,
    {
        self.attach_boxed(Box::new(source), random_bits)
    }

    /// The dyn-compatible form of [`attach`](Self::attach).
    ///
    /// # Errors
    ///
    /// As for [`attach`](Self::attach).
    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error>;
}

/// The output of a corrector that has been attached to a source: a [`Sampler`] with a guarantee.
///
/// [`draw`](Sampler::draw) uses the fewest random bits. [`fill`](Sampler::fill) and
/// [`sample`](Sampler::sample) are the fastest. None of them reads more samples than its outputs
/// need.
pub struct Corrected<'a> {
    guarantee: Guarantee,
    sampler: Box<dyn OutputSampler + 'a>,
}

/// The implementation behind a [`Corrected`].
pub(super) trait OutputSampler {
    fn draw(&mut self) -> Result<u64, Error>;
    /// `items` is not empty.
    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error>;
    fn spent(&self) -> Spent;
    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error>;
    fn fixed_distribution(&self) -> Option<&Histogram> {
        None
    }
}

impl<'a> Corrected<'a> {
    pub(super) fn new(guarantee: Guarantee, sampler: impl OutputSampler + 'a) -> Self {
        Self { guarantee, sampler: Box::new(sampler) }
    }

    /// Creates a sampler of `distribution`, which a setup of `queries` queries has determined.
    pub(super) fn from_distribution(
        guarantee: Guarantee,
        distribution: Histogram,
        queries: u64,
        random_bits: Coins,
    ) -> Self {
        let cost = Cost::from_histogram_draw(distribution.partition()).with_setup(queries);
        Self::new(
            Guarantee { cost, ..guarantee },
            FixedSampler { distribution, queries, random_bits },
        )
    }

    /// The corrector's guarantee, updated with the results of its setup.
    pub fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    /// Returns the queries and random bits used so far. A chain counts the queries to its first
    /// source and the bits of all its stages.
    pub fn spent(&self) -> Spent {
        self.sampler.spent()
    }

    /// Returns the exact output distribution, conditional on the setup, for a source with
    /// distribution `input`.
    ///
    /// # Errors
    ///
    /// Fails if the domain size of `input` differs, if the result needs a dense pmf on too large a
    /// domain, or with [`Error::GaveUp`] if `input` can never produce an output.
    pub fn law(&self, input: &Histogram) -> Result<Histogram, Error> {
        check_same_domain(self.guarantee.n, input.domain())?;
        self.sampler.compute_distribution(input)
    }

    /// Returns the output distribution if the setup alone determines it. This provides pmf and CDF
    /// access without further queries.
    pub fn fixed_law(&self) -> Option<&Histogram> {
        self.sampler.fixed_distribution()
    }

    /// Attaches `next`, a corrector for the same property that uses `random_bits`, to this sampler.
    ///
    /// # Errors
    ///
    /// As for [`Guarantee::then`] and [`Corrector::attach`].
    pub fn then(self, next: &dyn Corrector, random_bits: Coins) -> Result<Self, Error> {
        self.build_chain(next, None, random_bits)
    }

    /// Attaches `next`, a corrector for a different property that uses `random_bits`, to this
    /// sampler. `distance` bounds the distance from the first source to that property.
    ///
    /// # Errors
    ///
    /// As for [`Guarantee::then`] and [`Corrector::attach`].
    pub fn then_other(
        self,
        next: &dyn Corrector,
        distance: f64,
        random_bits: Coins,
    ) -> Result<Self, Error> {
        self.build_chain(next, Some(distance), random_bits)
    }

    fn build_chain(
        self,
        next: &dyn Corrector,
        distance: Option<f64>,
        random_bits: Coins,
    ) -> Result<Self, Error> {
        // Reject an invalid chain before the setup of `next` consumes samples.
        self.guarantee.then(next.guarantee(), distance)?;
        let first = SharedStage(Rc::new(RefCell::new(self)));
        let second = next.attach_boxed(Box::new(first.clone()), random_bits)?;
        let guarantee = first.0.borrow().guarantee.then(&second.guarantee, distance)?;
        Ok(Self::new(guarantee, ChainSampler { first, second }))
    }
}

impl Sampler for Corrected<'_> {
    fn domain(&self) -> u64 {
        self.guarantee.n
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        if items.is_empty() {
            return Ok(0);
        }
        match self.sampler.read(items) {
            Err(Error::Ended) => Ok(0),
            result => result,
        }
    }

    fn draw(&mut self) -> Result<u64, Error> {
        self.sampler.draw()
    }
}

impl fmt::Debug for Corrected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Corrected");
        fields.field("guarantee", &self.guarantee).field("spent", &self.spent()).finish()
    }
}

struct FixedSampler {
    distribution: Histogram,
    queries: u64,
    random_bits: Coins,
}

impl OutputSampler for FixedSampler {
    fn draw(&mut self) -> Result<u64, Error> {
        Ok(self.distribution.draw(&mut self.random_bits))
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        self.distribution.fill(items, &mut self.random_bits);
        Ok(items.len())
    }

    fn spent(&self) -> Spent {
        Spent { queries: self.queries, bits: self.random_bits.spent() }
    }

    fn compute_distribution(&self, _: &Histogram) -> Result<Histogram, Error> {
        Ok(self.distribution.clone())
    }

    fn fixed_distribution(&self) -> Option<&Histogram> {
        Some(&self.distribution)
    }
}

struct ChainSampler<'a> {
    first: SharedStage<'a>,
    second: Corrected<'a>,
}

/// The first stage of a chain, shared between the second stage, which reads it, and the chain,
/// which queries its counters and distribution.
#[derive(Clone)]
struct SharedStage<'a>(Rc<RefCell<Corrected<'a>>>);

impl Sampler for SharedStage<'_> {
    fn domain(&self) -> u64 {
        self.0.borrow().domain()
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        self.0.borrow_mut().read(items)
    }

    fn draw(&mut self) -> Result<u64, Error> {
        self.0.borrow_mut().draw()
    }
}

impl OutputSampler for ChainSampler<'_> {
    fn draw(&mut self) -> Result<u64, Error> {
        self.second.draw()
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        self.second.read(items)
    }

    fn spent(&self) -> Spent {
        let first = self.first.0.borrow().spent();
        Spent { bits: first.bits + self.second.spent().bits, ..first }
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        self.second.law(&self.first.0.borrow().law(input)?)
    }

    fn fixed_distribution(&self) -> Option<&Histogram> {
        self.second.fixed_law()
    }
}
