//! Piecewise constant distributions.

use std::sync::OnceLock;

use super::alias::AliasTable;
use super::error::{LawError, check_dense_domain, check_same_domain};
use super::partition::Partition;
use super::random_bits::Coins;
use super::random_source::{BitwiseSource, WordwiseSource};

/// A distribution on the items `0..n` that is constant on each interval of a [`Partition`].
///
/// The first draw builds an alias table, and later draws take constant time. Draws are the same on
/// every platform, and an interval of weight zero is never drawn.
#[derive(Clone, Debug)]
pub struct Histogram {
    partition: Partition,
    masses: Vec<f64>,
    alias: OnceLock<AliasTable>,
    /// The total mass before each interval.
    cumulative_masses: OnceLock<Vec<f64>>,
}

impl Histogram {
    /// Creates the distribution in which item `i` has probability proportional to `weights[i]`.
    ///
    /// # Errors
    ///
    /// Fails if a weight is negative or not finite, or if no weight is positive.
    pub fn new(weights: &[f64]) -> Result<Self, LawError> {
        if weights.is_empty() {
            return Err(LawError::ZeroTotalWeight);
        }
        Self::on(Partition::singletons(weights.len() as u64)?, weights)
    }

    /// Creates the distribution in which interval `j` of `partition` has mass proportional to
    /// `weights[j]`.
    ///
    /// # Errors
    ///
    /// Fails if there is not one weight per interval, if a weight is negative or not finite, or if
    /// no weight is positive.
    pub fn on(partition: Partition, weights: &[f64]) -> Result<Self, LawError> {
        let intervals = partition.count();
        if weights.len() != intervals {
            return Err(LawError::LengthMismatch { weights: weights.len(), intervals });
        }
        if let Some(index) = weights.iter().position(|w| !(0.0..f64::INFINITY).contains(w)) {
            return Err(LawError::InvalidWeight { index, weight: weights[index] });
        }
        let sum_scaled = |scale: f64| weights.iter().map(|weight| weight * scale).sum::<f64>();
        let (scale, total) = match sum_scaled(1.0) {
            0.0 => return Err(LawError::ZeroTotalWeight),
            f64::INFINITY => (f64::EPSILON, sum_scaled(f64::EPSILON)),
            total => (1.0, total),
        };
        let masses = weights.iter().map(|weight| weight * scale / total).collect();
        Ok(Self { partition, masses, alias: OnceLock::new(), cumulative_masses: OnceLock::new() })
    }

    /// Creates the uniform distribution on `n` items.
    ///
    /// # Errors
    ///
    /// [`LawError::InvalidDomainSize`] unless `n` is from 1 to 2^63.
    pub fn uniform(n: u64) -> Result<Self, LawError> {
        Self::on(Partition::from_widths(&[n]).map_err(|_| LawError::InvalidDomainSize)?, &[1.0])
    }

    /// The number of items.
    pub fn domain(&self) -> u64 {
        self.partition.domain()
    }

    /// The intervals on which the distribution is constant.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// The probability of each interval.
    pub fn masses(&self) -> &[f64] {
        &self.masses
    }

    /// Returns the probability of each item.
    ///
    /// # Errors
    ///
    /// [`LawError::TooManyItems`] if the domain exceeds
    /// [`MAX_DENSE_DOMAIN`](super::MAX_DENSE_DOMAIN).
    pub fn to_vec(&self) -> Result<Vec<f64>, LawError> {
        let mut pmf = Vec::with_capacity(check_dense_domain(self.domain())?);
        for (index, interval) in self.partition.intervals().enumerate() {
            pmf.resize(interval.end as usize, self.density(index));
        }
        Ok(pmf)
    }

    /// The probability of `item`.
    pub fn pmf(&self, item: u64) -> f64 {
        if item < self.domain() {
            self.density(self.partition.find_interval_index(item))
        } else {
            0.0
        }
    }

    /// The probability of the items up to and including `item`.
    pub fn cdf(&self, item: u64) -> f64 {
        if item >= self.domain() - 1 {
            return 1.0;
        }
        let cumulative_masses = self.cumulative_masses.get_or_init(|| {
            let accumulate = |sum: &mut f64, mass: &f64| Some(std::mem::replace(sum, *sum + mass));
            self.masses.iter().scan(0.0, accumulate).collect()
        });
        let index = self.partition.find_interval_index(item);
        let interval = self.partition.interval(index);
        let fraction = (item + 1 - interval.start) as f64 / (interval.end - interval.start) as f64;
        (cumulative_masses[index] + self.masses[index] * fraction).min(1.0)
    }

    /// Returns the distribution that has the same mass on each interval of `partition` and is
    /// constant within it.
    ///
    /// # Errors
    ///
    /// Fails if the domain sizes differ, or if `partition` consists of more than
    /// [`MAX_DENSE_DOMAIN`](super::MAX_DENSE_DOMAIN) singletons.
    pub fn flatten(&self, partition: &Partition) -> Result<Self, LawError> {
        check_same_domain(self.domain(), partition.domain())?;
        if partition.is_singletons() {
            return Self::new(&self.to_vec()?);
        }
        let mut masses = vec![0.0; partition.count()];
        for (self_index, other_index, width) in self.partition.iter_overlaps(partition) {
            masses[other_index] += self.density(self_index) * width as f64;
        }
        Self::on(partition.clone(), &masses)
    }

    /// Returns the total variation distance to `other`.
    ///
    /// # Errors
    ///
    /// [`LawError::DomainMismatch`] if the domain sizes differ.
    pub fn distance(&self, other: &Self) -> Result<f64, LawError> {
        let overlaps = self.zip_densities(other)?;
        Ok(overlaps.map(|(width, p, q)| width as f64 * (p - q).abs()).sum::<f64>() / 2.0)
    }

    /// Returns the mixture `(1 - weight) * self + weight * other`.
    pub(crate) fn mix(&self, other: &Self, weight: f64) -> Result<Self, LawError> {
        let mix_overlap = |(width, p, q)| (width, width as f64 * ((1.0 - weight) * p + weight * q));
        let (widths, masses): (Vec<u64>, Vec<f64>) =
            self.zip_densities(other)?.map(mix_overlap).unzip();
        Self::on(Partition::from_widths(&widths)?, &masses)
    }

    /// Maps `word`, whose 64 bits must all be uniform, to a random interval index. For a
    /// distribution created by [`new`](Self::new), the index is the item.
    #[inline]
    pub fn sample_index_from_word(&self, word: u64) -> usize {
        self.get_alias_table().sample_from_word(word)
    }

    /// Draws one item, consuming as few of `random_bits` as possible.
    pub fn draw(&self, random_bits: &mut Coins) -> u64 {
        let rng = &mut BitwiseSource(random_bits);
        self.partition.sample_in_interval(self.get_alias_table().sample_bitwise(rng), rng)
    }

    /// Fills `items` with independent draws, consuming whole words of `random_bits` for speed.
    pub fn fill(&self, mut items: &mut [u64], random_bits: &mut Coins) {
        let alias = self.get_alias_table();
        if !self.partition.is_singletons() {
            let rng = &mut WordwiseSource(random_bits);
            return items.fill_with(|| {
                self.partition.sample_in_interval(alias.sample_from_word(rng.0.next_word()), rng)
            });
        }
        while !items.is_empty() {
            let pairs = items.iter_mut().zip(random_bits.peek_words());
            let count = pairs.len();
            pairs.for_each(|(item, &word)| *item = alias.sample_from_word(word) as u64);
            random_bits.consume_words(count);
            items = &mut items[count..];
        }
    }

    /// Returns `count` independent draws, generated as by [`fill`](Self::fill).
    pub fn sample(&self, count: usize, random_bits: &mut Coins) -> Vec<u64> {
        let mut items = vec![0; count];
        self.fill(&mut items, random_bits);
        items
    }

    /// The probability of each item of the interval at `index`.
    pub(crate) fn density(&self, index: usize) -> f64 {
        let interval = self.partition.interval(index);
        self.masses[index] / (interval.end - interval.start) as f64
    }

    /// Iterates over the intervals on which both distributions are constant. Yields the width, the
    /// density of `self` and the density of `other`.
    fn zip_densities<'a>(
        &'a self,
        other: &'a Self,
    ) -> Result<impl Iterator<Item = (u64, f64, f64)> + 'a, LawError> {
        check_same_domain(self.domain(), other.domain())?;
        let overlaps = self.partition.iter_overlaps(&other.partition);
        Ok(overlaps.map(|(self_index, other_index, width)| {
            (width, self.density(self_index), other.density(other_index))
        }))
    }

    #[inline]
    fn get_alias_table(&self) -> &AliasTable {
        self.alias.get_or_init(|| AliasTable::new(&self.masses))
    }
}
