//! Uniformity tests on the output, for defects that the other checks miss.

use super::{compute_chi_square_exponent, compute_threshold};
use crate::cpu::vectorized;
use crate::extract::lanes::sum_lanes;
use crate::extract::symbols::count_bytes;
use crate::extract::{Bits, Fault};

/// A short fault is diluted in a block, so each chunk of this many words is tested too.
const CHUNK_WORDS: usize = 1 << 11;
/// A weak fault is detectable only over many blocks, so they are also tested in groups of these
/// sizes.
const GROUP_SIZES: [u64; 4] = [1, 16, 256, u64::MAX];

/// For each 8-bit mask, the number of bytes with even parity under it, less the number with odd
/// parity.
#[derive(Clone)]
pub(in crate::extract) struct ParityBiases([i64; 256]);

impl ParityBiases {
    const EMPTY: Self = Self([0; 256]);

    /// Computes the biases of `bits`, and tests each chunk of them.
    pub fn new(bits: &Bits) -> Result<Self, Fault> {
        let mut total_biases = Self::EMPTY;
        let chunks = bits.words()[..bits.len() / 64].chunks(CHUNK_WORDS);
        let test_count = chunks.len();
        for chunk in chunks {
            // The tests do not depend on the order of the bits in a byte.
            let chunk = Self::from_bytes(bytemuck::cast_slice(chunk));
            chunk.check(test_count)?;
            total_biases.add(&chunk);
        }
        Ok(total_biases)
    }

    /// Computes the Walsh transform of the histogram of `bytes`.
    fn from_bytes(bytes: &[u8]) -> Self {
        let mut biases = count_bytes(bytes).map(|count| count as i64);
        for _ in 0..8 {
            let previous = biases;
            for (index, [a, b]) in previous.as_chunks().0.iter().enumerate() {
                (biases[index], biases[128 + index]) = (a + b, a - b);
            }
        }
        Self(biases)
    }

    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(bias, other_bias)| *bias += other_bias);
    }

    /// Tests the biases as one of `test_count` tests. Their sum of squares is Pearson's chi-square
    /// statistic. Masks that are shifts of each other are also pooled, which tests the frequency of
    /// ones and the correlation at each lag.
    fn check(&self, test_count: usize) -> Result<(), Fault> {
        let total = self.0[0] as f64;
        let (max_statistic, squares) = vectorized!(_ => {
            let (mut pooled, mut max_statistic) = (self.0, 0.0);
            for shifts in 1..=8 {
                let masks = 256 >> shifts..512 >> shifts;
                if shifts > 1 {
                    masks.clone().for_each(|mask| pooled[mask] += pooled[2 * mask]);
                }
                let max_bias = (masks.start | 1..masks.end).step_by(2).map(|mask| pooled[mask].abs());
                let max_bias = max_bias.fold(0, i64::max) as f64;
                max_statistic = f64::max(max_statistic, max_bias * max_bias / f64::from(shifts));
            }
            (max_statistic, sum_lanes(&self.0[1..], |bias| bias as f32 * bias as f32))
        });
        // With few bytes per cell, the tails are heavier than the asymptotic ones.
        let correction = 1.0 + 512.0 / total;
        let fails = max_statistic / total / 2.0 > correction * compute_threshold(256 * test_count)
            || compute_chi_square_exponent(f64::from(squares) / total / 255.0, 255.0)
                > correction * compute_threshold(test_count);
        if fails { Err(Fault::NonUniformOutput) } else { Ok(()) }
    }
}

/// Returns `true` if `bytes` pass the uniformity tests.
pub(in crate::extract) fn passes_uniformity_tests(bytes: &[u8]) -> bool {
    ParityBiases::from_bytes(bytes).check(1).is_ok()
}

/// Tests the output of groups of blocks, and of the entire input.
pub(in crate::extract) struct OutputMonitor {
    block_count: u64,
    groups: [ParityBiases; GROUP_SIZES.len()],
}

impl Default for OutputMonitor {
    fn default() -> Self {
        Self { block_count: 0, groups: [ParityBiases::EMPTY; GROUP_SIZES.len()] }
    }
}

impl OutputMonitor {
    /// Adds and tests the biases of the next `block`.
    pub fn check(&mut self, block: &ParityBiases) -> Result<(), Fault> {
        for (group, size) in self.groups.iter_mut().zip(GROUP_SIZES) {
            if self.block_count.is_multiple_of(size) {
                *group = ParityBiases::EMPTY;
            }
            group.add(block);
            group.check(1)?;
        }
        self.block_count += 1;
        Ok(())
    }
}

#[test]
fn parity_biases_match_definition() {
    use rand::{RngExt, SeedableRng};
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for len in (0..70).chain([16_383, 16_384]) {
        let bytes: Vec<u8> = (0..len).map(|_| rng.random::<u8>() & rng.random::<u8>()).collect();
        let sign = |bits: u8| 1 - 2 * i64::from(bits.count_ones() % 2);
        let expected = |mask: usize| bytes.iter().map(|byte| sign(byte & mask as u8)).sum::<i64>();
        assert_eq!(ParityBiases::from_bytes(&bytes).0, std::array::from_fn(expected));
    }
}
