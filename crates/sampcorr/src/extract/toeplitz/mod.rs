//! The seeded extractor, for a source of which only a lower bound on the min-entropy is known.

#[cfg(target_arch = "x86_64")]
mod clmul;
mod product;

use product::Multiplier;

use super::health::passes_uniformity_tests;
use super::{Bits, Error};

/// The number of output words that are accumulated in registers at once.
const TILE_WORDS: usize = 32;
/// The largest block, in bits. Hashing takes superlinear time.
const MAX_BLOCK_BITS: usize = 1 << 20;
/// The default block holds this many times the entropy that hashing it loses.
const MIN_ENTROPY_TO_LOSS_RATIO: f64 = 64.0;

/// A lower bound on the min-entropy of each block of a source, given the samples before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MinEntropy {
    per_sample: f64,
    sample_bits: usize,
    security: u32,
}

impl MinEntropy {
    /// Creates a bound of `per_sample` bits for each sample of `sample_bits` bits. The output of
    /// each block will be within 2^-`security` of uniform, in total variation.
    ///
    /// # Errors
    /// [`Error::MinEntropy`] unless `0 < per_sample <= sample_bits`.
    pub fn new(per_sample: f64, sample_bits: usize, security: u32) -> Result<Self, Error> {
        if !(per_sample > 0.0 && per_sample <= sample_bits as f64) {
            return Err(Error::MinEntropy { claimed: per_sample, sample_bits });
        }
        Ok(Self { per_sample, sample_bits, security })
    }

    /// Returns the bound, in bits per sample.
    pub fn per_sample(&self) -> f64 {
        self.per_sample
    }

    /// Returns the size of a sample, in bits.
    pub fn sample_bits(&self) -> usize {
        self.sample_bits
    }

    /// Returns the output length for `sample_count` samples by the leftover hash lemma: their
    /// min-entropy less twice the security parameter.
    pub fn output_bits(&self, sample_count: usize) -> usize {
        (sample_count as f64 * self.per_sample - self.entropy_loss()) as usize
    }

    /// Returns the seed length, in bytes, for blocks of `sample_count` samples.
    pub fn seed_bytes(&self, sample_count: usize) -> usize {
        let bits = sample_count.saturating_mul(self.sample_bits);
        bits.saturating_add(self.output_bits(sample_count)).saturating_sub(1).div_ceil(8)
    }

    /// Returns the block size, in samples, at which hashing loses under 2% of the entropy.
    pub fn default_block(&self) -> usize {
        let sample_count =
            (MIN_ENTROPY_TO_LOSS_RATIO * self.entropy_loss() / self.per_sample).max(64.0);
        (sample_count.min((MAX_BLOCK_BITS / self.sample_bits) as f64 - 63.0) as usize)
            .next_multiple_of(64)
    }

    fn entropy_loss(&self) -> f64 {
        2.0 * f64::from(self.security)
    }
}

/// Multiplies each block of input by one Toeplitz matrix over GF(2).
///
/// The seed must be uniform and independent of the source. It need not be secret, and may be reused
/// for any number of blocks, whose distances from uniform add up. With n input bits and m output
/// bits, entry (i, j) of the matrix is bit (i − j) mod (n + m − 1) of the seed.
#[derive(Debug)]
pub struct Toeplitz {
    bound: MinEntropy,
    block: usize,
    multiplier: Multiplier,
}

impl Toeplitz {
    /// Creates a hash for `bound` with [`MinEntropy::default_block`], or with the largest block
    /// that `seed` is long enough for.
    ///
    /// # Errors
    /// As for [`with_block`](Self::with_block).
    pub fn new(bound: MinEntropy, seed: &[u8]) -> Result<Self, Error> {
        let blocks = || (64..=bound.default_block()).step_by(64);
        let largest_supported =
            blocks().take_while(|&block| bound.seed_bytes(block) <= seed.len()).last();
        match largest_supported.filter(|&block| bound.output_bits(block) >= 8) {
            Some(block) => Self::with_block(bound, seed, block),
            None => Self::with_block(bound, seed, bound.default_block()),
        }
    }

    /// Creates a hash for `bound` and `seed` that takes `block` samples at a time.
    ///
    /// # Errors
    /// [`Error::Block`] if `block` is not a multiple of 64, is too large, or yields no output.
    /// [`Error::ShortSeed`] or [`Error::BiasedSeed`] if `seed` is too short or is not uniform.
    pub fn with_block(bound: MinEntropy, seed: &[u8], block: usize) -> Result<Self, Error> {
        let (max_block, needed) = (MAX_BLOCK_BITS / bound.sample_bits, bound.seed_bytes(block));
        let output = bound.output_bits(block);
        if !block.is_multiple_of(64) || block > max_block || output == 0 {
            return Err(Error::Block {
                block,
                max_block,
                entropy_loss: 2 * u64::from(bound.security),
            });
        }
        let seed = seed.get(..needed).ok_or(Error::ShortSeed { found: seed.len(), needed })?;
        if !passes_uniformity_tests(seed) {
            return Err(Error::BiasedSeed);
        }
        // Diagonal d, counted from the top right corner, becomes the coefficient of z^(d + 1).
        let (seed, input) = (Bits::from_bytes(seed), block * bound.sample_bits);
        let mut diagonals = Bits::from_iter([false]);
        diagonals.append(&seed.slice(output..output + input - 1));
        diagonals.append(&seed.slice(0..output));
        Ok(Self { bound, block, multiplier: Multiplier::new(&diagonals, input / 64) })
    }

    /// Returns the bound that determines the output length.
    pub fn min_entropy(&self) -> MinEntropy {
        self.bound
    }

    /// Returns the block size, in samples.
    pub fn block(&self) -> usize {
        self.block
    }

    /// Hashes the samples packed in `bytes`. A partial last block yields a shorter output.
    pub fn hash(&self, bytes: &[u8]) -> Bits {
        let mut output = Bits::new();
        for block in bytes.chunks(self.block * self.bound.sample_bits / 8) {
            let len = self.bound.output_bits(8 * block.len() / self.bound.sample_bits);
            let words =
                self.multiplier.multiply_middle(Bits::from_bytes(block).words(), len.div_ceil(64));
            output.append(&Bits::from_words(words, len));
        }
        output
    }

    /// Like [`hash`](Self::hash), with as many output bits, but the samples of a partial block
    /// affect the output even if they have too little entropy for output of their own.
    ///
    /// The partial block is taken before the last full block, and is also XORed into it. That block
    /// keeps its min-entropy given all earlier samples, so the distance from uniform is unchanged.
    pub(super) fn hash_all_samples(&self, bytes: &[u8]) -> Bits {
        let block_bytes = self.block * self.bound.sample_bits / 8;
        let (earlier, last_block) = bytes.split_at(bytes.len().saturating_sub(block_bytes));
        let partial_block = &earlier[earlier.len() / block_bytes * block_bytes..];
        let mut last_block = last_block.to_vec();
        last_block.iter_mut().zip(partial_block).for_each(|(byte, other)| *byte ^= other);
        let mut output = self.hash(earlier);
        output.append(&self.hash(&last_block));
        output
    }
}
