//! The middle of a product of polynomials over GF(2), which is a Toeplitz matrix times a vector.

use std::sync::OnceLock;

use super::TILE_WORDS;
use crate::cpu::vectorized;
use crate::extract::Bits;

/// A fixed polynomial, prepared for multiplication by many others.
#[derive(Debug)]
pub(super) struct Multiplier {
    /// The coefficients, padded with zeros for the first and last tiles.
    words: Vec<u64>,
    /// The index of the word of the product at which the middle starts.
    start: usize,
    /// The product with each byte value, for processors without carry-less multiplication.
    multiples: OnceLock<Vec<Vec<u8>>>,
}

impl Multiplier {
    pub(super) fn new(coefficients: &Bits, start: usize) -> Self {
        let words = [&[0; TILE_WORDS][..], coefficients.words(), &[0; TILE_WORDS + 1]].concat();
        Self { words, start: TILE_WORDS + start, multiples: OnceLock::new() }
    }

    /// Returns `len` words from the middle of the product with `input`, which has at most `start`
    /// words.
    pub(super) fn multiply_middle(&self, input: &[u64], len: usize) -> Vec<u64> {
        #[cfg(target_arch = "x86_64")]
        if let Some(adder) = super::clmul::TileAdder::new() {
            return super::clmul::multiply_middle(adder, &self.words, self.start, input, len);
        }
        let multiples = self.multiples.get_or_init(|| self.compute_byte_multiples());
        let input: Vec<u8> = input.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut output = Vec::with_capacity(len + TILE_WORDS);
        for offset in (self.start..self.start + len).step_by(TILE_WORDS) {
            let sum = vectorized!(_ => multiply_tile_by_table(multiples, &input, 8 * offset));
            output.extend(sum.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)));
        }
        output
    }

    fn compute_byte_multiples(&self) -> Vec<Vec<u8>> {
        let mut multiples = vec![vec![0; 8 * self.words.len()]];
        for shift in 0..8 {
            let pairs = self.words.iter().zip([&0].into_iter().chain(&self.words));
            let shifted =
                pairs.map(|(word, previous)| word << shift | previous >> 1 >> (63 - shift));
            let shifted: Vec<u8> = shifted.flat_map(u64::to_le_bytes).collect();
            for lower in 0..1 << shift {
                multiples.push(multiples[lower].iter().zip(&shifted).map(|(a, b)| a ^ b).collect());
            }
        }
        multiples
    }
}

#[inline(always)]
fn multiply_tile_by_table(
    multiples: &[Vec<u8>],
    input: &[u8],
    offset: usize,
) -> [u8; 8 * TILE_WORDS] {
    let mut sum = [0; 8 * TILE_WORDS];
    for (index, &byte) in input.iter().enumerate() {
        let term = &multiples[usize::from(byte)][offset - index..][..8 * TILE_WORDS];
        sum.iter_mut().zip(term).for_each(|(sum, term)| *sum ^= term);
    }
    sum
}
