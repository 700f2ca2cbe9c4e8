//! The three kinds of access to a distribution: samples, pmf values and CDF values.

pub mod convert;
mod counted;
pub mod source;

pub use counted::Counted;
pub(super) use counted::{
    CHUNK_SIZE, PROBABILITY_TOLERANCE, all_in_domain, compute_overflow_flags,
};

use super::Error;
use crate::law::Histogram;

/// Independent samples from a distribution on the items `0..domain`.
pub trait Sampler {
    /// The number of items.
    fn domain(&self) -> u64;

    /// Writes samples to the start of `items`, and returns their count.
    ///
    /// Like [`std::io::Read::read`], it may return fewer than `items.len()` instead of blocking,
    /// and returns 0 at the end of the source.
    ///
    /// # Errors
    ///
    /// Implementations report their own failures as [`Error::Source`].
    fn read(&mut self, items: &mut [u64]) -> Result<usize, Error>;

    /// Returns the next samples if they are already in memory, so that a batch need not copy them.
    /// A source that overrides this must also override [`consume`](Self::consume).
    fn buffered(&self) -> &[u64] {
        &[]
    }

    /// Discards the first `count` samples that [`buffered`](Self::buffered) returned.
    ///
    /// # Panics
    ///
    /// The default implementation panics unless `count` is 0.
    fn consume(&mut self, count: usize) {
        assert_eq!(count, 0, "a source that overrides buffered must override consume");
    }

    /// Returns one sample.
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill).
    fn draw(&mut self) -> Result<u64, Error> {
        let mut item = [0];
        self.fill(&mut item)?;
        Ok(item[0])
    }

    /// Fills all of `items` with samples.
    ///
    /// # Errors
    ///
    /// [`Error::Ended`] if the source ends first, and any error of [`read`](Self::read).
    fn fill(&mut self, mut items: &mut [u64]) -> Result<(), Error> {
        while !items.is_empty() {
            match self.read(items)? {
                0 => return Err(Error::Ended),
                count => items = &mut items[count..],
            }
        }
        Ok(())
    }

    /// Returns `count` samples.
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill).
    fn sample(&mut self, count: usize) -> Result<Vec<u64>, Error> {
        let mut items = vec![0; count];
        self.fill(&mut items)?;
        Ok(items)
    }
}

/// A type-erased sampler.
pub type Source<'a> = Box<dyn Sampler + 'a>;

/// Access to the probability mass function of a distribution on the items `0..domain`.
pub trait PmfOracle {
    /// The number of items.
    fn domain(&self) -> u64;

    /// Returns the probability of `item`.
    ///
    /// # Errors
    ///
    /// Implementations report their own failures as [`Error::Source`].
    fn query_pmf(&mut self, item: u64) -> Result<f64, Error>;
}

/// Access to the cumulative distribution function of a distribution on the items `0..domain`.
pub trait CdfOracle {
    /// The number of items.
    fn domain(&self) -> u64;

    /// Returns the probability of the items up to and including `item`.
    ///
    /// # Errors
    ///
    /// Implementations report their own failures as [`Error::Source`].
    fn query_cdf(&mut self, item: u64) -> Result<f64, Error>;
}

impl PmfOracle for &Histogram {
    fn domain(&self) -> u64 {
        Histogram::domain(self)
    }

    fn query_pmf(&mut self, item: u64) -> Result<f64, Error> {
        Ok(self.pmf(item))
    }
}

impl CdfOracle for &Histogram {
    fn domain(&self) -> u64 {
        Histogram::domain(self)
    }

    fn query_cdf(&mut self, item: u64) -> Result<f64, Error> {
        Ok(self.cdf(item))
    }
}

/// Implements the oracle traits for references and boxes, so that a caller can retain an oracle and
/// read its counters afterwards.
macro_rules! impl_oracles_for_pointers {
    ($($pointer:ty),*) => {$(
        impl<O: Sampler + ?Sized> Sampler for $pointer {
            fn domain(&self) -> u64 {
                (**self).domain()
            }
            fn read(&mut self, items: &mut [u64]) -> Result<usize, Error> {
                (**self).read(items)
            }
            fn buffered(&self) -> &[u64] {
                (**self).buffered()
            }
            fn consume(&mut self, count: usize) {
                (**self).consume(count);
            }
            fn draw(&mut self) -> Result<u64, Error> {
                (**self).draw()
            }
        }

        impl<O: PmfOracle + ?Sized> PmfOracle for $pointer {
            fn domain(&self) -> u64 {
                (**self).domain()
            }
            fn query_pmf(&mut self, item: u64) -> Result<f64, Error> {
                (**self).query_pmf(item)
            }
        }

        impl<O: CdfOracle + ?Sized> CdfOracle for $pointer {
            fn domain(&self) -> u64 {
                (**self).domain()
            }
            fn query_cdf(&mut self, item: u64) -> Result<f64, Error> {
                (**self).query_cdf(item)
            }
        }
    )*};
}

impl_oracles_for_pointers!(&mut O, Box<O>);
