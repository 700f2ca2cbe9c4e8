//! Constructors of oracles from a closure, an iterator, a slice or a distribution.
//!
//! A `&`[`Histogram`] is already a [`PmfOracle`] and a [`CdfOracle`].

use std::borrow::Borrow;

use super::{CdfOracle, Error, PmfOracle, Sampler};
use crate::law::{Coins, Histogram};

/// Creates an infinite source on `0..n` that calls `draw` for each sample.
pub fn from_fn(n: u64, draw: impl FnMut() -> u64) -> impl Sampler {
    from_iter(n, std::iter::repeat_with(draw))
}

/// Creates a source on `0..n` that yields `samples` and then ends.
pub fn from_iter(n: u64, samples: impl IntoIterator<Item = u64>) -> impl Sampler {
    let mut samples = samples.into_iter().fuse();
    from_batches(n, move |items| {
        let written = items.iter_mut().zip(&mut samples).map(|(item, sample)| *item = sample);
        Ok::<_, !>(written.count())
    })
}

/// Creates a source on `0..n` that yields `samples`, which batches read in place, and then ends.
pub fn from_slice(n: u64, samples: &[u64]) -> impl Sampler {
    SliceSampler { n, samples }
}

/// Creates a source on `0..n` that can fail or block. `read` has the contract of [`Sampler::read`].
pub fn from_batches<E>(n: u64, mut read: impl FnMut(&mut [u64]) -> Result<usize, E>) -> impl Sampler
where
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let query = move |items: &mut [u64]| read(items).map_err(|error| Error::Source(error.into()));
    FnOracle { n, query }
}

/// Creates an infinite source that samples `distribution`, owned or borrowed, with `random_bits`.
pub fn from_law(distribution: impl Borrow<Histogram>, mut random_bits: Coins) -> impl Sampler {
    from_batches(distribution.borrow().domain(), move |items| {
        distribution.borrow().fill(items, &mut random_bits);
        Ok::<_, !>(items.len())
    })
}

/// Creates an oracle on `0..n` that calls `pmf` for the probability of an item.
pub fn from_pmf(n: u64, mut pmf: impl FnMut(u64) -> f64) -> impl PmfOracle {
    FnOracle { n, query: move |item| Ok(pmf(item)) }
}

/// Creates an oracle on `0..n` that calls `cdf` for the probability of the items up to and
/// including an item.
pub fn from_cdf(n: u64, mut cdf: impl FnMut(u64) -> f64) -> impl CdfOracle {
    FnOracle { n, query: move |item| Ok(cdf(item)) }
}

struct SliceSampler<'a> {
    n: u64,
    samples: &'a [u64],
}

impl Sampler for SliceSampler<'_> {
    fn domain(&self) -> u64 {
        self.n
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        let count = items.len().min(self.samples.len());
        items[..count].copy_from_slice(&self.samples[..count]);
        self.consume(count);
        Ok(count)
    }

    fn buffered(&self) -> &[u64] {
        self.samples
    }

    fn consume(&mut self, count: usize) {
        self.samples = &self.samples[count..];
    }
}

/// An oracle whose trait is selected by the signature of `query`.
pub(super) struct FnOracle<F> {
    pub n: u64,
    pub query: F,
}

impl<F: FnMut(&mut [u64]) -> Result<usize, Error>> Sampler for FnOracle<F> {
    fn domain(&self) -> u64 {
        self.n
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        (self.query)(items)
    }
}

impl<F: FnMut(u64) -> Result<f64, Error>> PmfOracle for FnOracle<F> {
    fn domain(&self) -> u64 {
        self.n
    }

    fn query_pmf(&mut self, item: u64) -> Result<f64, Error> {
        (self.query)(item)
    }
}

impl<F: FnMut(u64) -> Result<f64, Error>> CdfOracle for FnOracle<F> {
    fn domain(&self) -> u64 {
        self.n
    }

    fn query_cdf(&mut self, item: u64) -> Result<f64, Error> {
        (self.query)(item)
    }
}
