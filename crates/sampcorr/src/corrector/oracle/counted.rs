//! Query counting and result validation for oracles.

use super::{CdfOracle, Error, PmfOracle, Sampler};
use crate::cpu::vectorized;

/// The absolute rounding error tolerated in a probability.
pub(crate) const PROBABILITY_TOLERANCE: f64 = 1e-9;

/// The number of samples processed at once, chosen to fit the L1 cache.
pub(crate) const CHUNK_SIZE: usize = 2048;

/// An oracle wrapper that counts queries, and returns an error for an item outside the domain or a
/// probability outside [0, 1].
///
/// Every corrector reads its input through one.
#[derive(Clone, Debug)]
pub struct Counted<O> {
    oracle: O,
    queries: u64,
}

impl<O> Counted<O> {
    /// Wraps `oracle`, with a query count of 0.
    pub fn new(oracle: O) -> Self {
        Self { oracle, queries: 0 }
    }

    /// The number of samples or probabilities returned so far.
    pub fn queries(&self) -> u64 {
        self.queries
    }

    fn query_probability(
        &mut self,
        item: u64,
        domain: u64,
        query: impl FnOnce(&mut O) -> Result<f64, Error>,
    ) -> Result<f64, Error> {
        check_in_domain(item, domain)?;
        self.queries += 1;
        match query(&mut self.oracle)? {
            value if (-PROBABILITY_TOLERANCE..=1.0 + PROBABILITY_TOLERANCE).contains(&value) => {
                Ok(value.clamp(0.0, 1.0))
            }
            value => Err(Error::InvalidProbability { item, value }),
        }
    }
}

impl<O: Sampler> Counted<O> {
    /// Returns whether the source has samples in memory.
    pub(crate) fn has_buffered(&self) -> bool {
        !self.oracle.buffered().is_empty()
    }

    /// Passes up to `count` buffered samples to `visit`, which returns how many it consumed, and
    /// repeats until that is 0. The samples are unchecked: `visit` must not consume one outside the
    /// domain.
    pub(crate) fn consume_buffered(
        &mut self,
        mut count: usize,
        mut visit: impl FnMut(&[u64]) -> usize,
    ) {
        while let buffered = self.oracle.buffered()
            && let consumed_count @ 1.. = visit(&buffered[..count.min(buffered.len())])
        {
            self.oracle.consume(consumed_count);
            self.queries += consumed_count as u64;
            count -= consumed_count;
        }
    }

    /// Reads `count` samples, and passes them to `visit` in chunks.
    pub(crate) fn for_each_chunk(
        &mut self,
        count: u64,
        mut visit: impl FnMut(&[u64]),
    ) -> Result<(), Error> {
        let (mut chunk, mut remaining) = ([0; CHUNK_SIZE], count);
        while remaining > 0 {
            let chunk = &mut chunk[..remaining.min(CHUNK_SIZE as u64) as usize];
            self.fill(chunk)?;
            visit(chunk);
            remaining -= chunk.len() as u64;
        }
        Ok(())
    }
}

impl<O: Sampler> Sampler for Counted<O> {
    fn domain(&self) -> u64 {
        self.oracle.domain()
    }

    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
        let (count, domain) = (self.oracle.read(items)?, self.domain());
        self.queries += count as u64;
        if !all_in_domain(&items[..count], domain) {
            items[..count].iter().try_for_each(|&item| check_in_domain(item, domain).map(drop))?;
        }
        Ok(count)
    }

    fn draw(&mut self) -> Result<u64, Error> {
        let item = self.oracle.draw()?;
        self.queries += 1;
        check_in_domain(item, self.domain())
    }
}

impl<O: PmfOracle> PmfOracle for Counted<O> {
    fn domain(&self) -> u64 {
        self.oracle.domain()
    }

    fn query_pmf(&mut self, item: u64) -> Result<f64, Error> {
        self.query_probability(item, self.oracle.domain(), |oracle| oracle.query_pmf(item))
    }
}

impl<O: CdfOracle> CdfOracle for Counted<O> {
    fn domain(&self) -> u64 {
        self.oracle.domain()
    }

    fn query_cdf(&mut self, item: u64) -> Result<f64, Error> {
        self.query_probability(item, self.oracle.domain(), |oracle| oracle.query_cdf(item))
    }
}

pub(crate) fn all_in_domain(items: &[u64], domain: u64) -> bool {
    vectorized!(_ => compute_overflow_flags(items, domain)) >> 63 == 0
}

/// Returns a word whose top bit is set if any of `items` is outside `0..domain`. Unlike a
/// comparison, this vectorizes on every processor.
#[inline(always)]
pub(crate) fn compute_overflow_flags(items: &[u64], domain: u64) -> u64 {
    items.iter().fold(0, |flags, &item| flags | item | domain.wrapping_sub(1).wrapping_sub(item))
}

fn check_in_domain(item: u64, domain: u64) -> Result<u64, Error> {
    if item < domain { Ok(item) } else { Err(Error::OutOfDomain { item, domain }) }
}
