//! The counting source of random bits, and its default generator.

use std::fmt;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::cpu::vectorized;

const BLOCK_WORDS: usize = 512;
type Block = [u64; BLOCK_WORDS];

/// A source of uniform random bits that counts the bits consumed.
///
/// A single draw consumes bits one at a time, until its result is determined. A batch consumes a
/// 64-bit word for each uniform or categorical variate, which is many times faster. Both sample the
/// same distribution.
pub struct Coins {
    fill_block: Box<dyn FnMut(&mut Block) + Send>,
    block: Box<Block>,
    /// The number of words consumed from `block`.
    consumed_words: usize,
    /// The number of words generated in all blocks so far.
    generated_words: u64,
    /// The lowest `buffered_bit_count` bits are the unread part of a word that is consumed bitwise.
    bit_buffer: u64,
    buffered_bit_count: u32,
}

impl Coins {
    /// Creates a xoshiro256++ source from `seed`. Its output is the same on every platform, and is
    /// not cryptographically secure.
    pub fn seeded(seed: u64) -> Self {
        let mut generator = Xoshiro8::new(seed);
        Self::new(move |block| generator.fill(block))
    }

    /// Creates a source that reads `rng`, 512 words at a time.
    pub fn from_rng(mut rng: impl Rng + Send + 'static) -> Self {
        Self::new(move |block| block.fill_with(|| rng.next_u64()))
    }

    fn new(fill_block: impl FnMut(&mut Block) + Send + 'static) -> Self {
        let (fill_block, block) = (Box::new(fill_block), Box::new([0; BLOCK_WORDS]));
        Self {
            fill_block,
            block,
            consumed_words: BLOCK_WORDS,
            generated_words: 0,
            bit_buffer: 0,
            buffered_bit_count: 0,
        }
    }

    /// Returns the number of bits consumed so far.
    pub fn spent(&self) -> u64 {
        64 * (self.generated_words - (BLOCK_WORDS - self.consumed_words) as u64)
            - u64::from(self.buffered_bit_count)
    }

    /// Returns at least one buffered word, without consuming any.
    #[inline]
    pub(crate) fn peek_words(&mut self) -> &[u64] {
        if self.consumed_words >= BLOCK_WORDS {
            (self.fill_block)(&mut self.block);
            (self.consumed_words, self.generated_words) =
                (0, self.generated_words + BLOCK_WORDS as u64);
        }
        &self.block[self.consumed_words..]
    }

    /// Consumes the first `word_count` words that [`peek_words`](Self::peek_words) returned.
    #[inline]
    pub(crate) fn consume_words(&mut self, word_count: usize) {
        self.consumed_words += word_count;
    }

    #[inline]
    pub(super) fn next_word(&mut self) -> u64 {
        let word = self.peek_words()[0];
        self.consume_words(1);
        word
    }

    pub(super) fn next_bit(&mut self) -> bool {
        if self.buffered_bit_count == 0 {
            (self.bit_buffer, self.buffered_bit_count) = (self.next_word(), 64);
        }
        self.buffered_bit_count -= 1;
        self.bit_buffer >> self.buffered_bit_count & 1 == 1
    }
}

impl fmt::Debug for Coins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coins").field("spent", &self.spent()).finish_non_exhaustive()
    }
}

const LANES: usize = 8;

/// Eight interleaved xoshiro256++ generators, one in each SIMD lane.
struct Xoshiro8 {
    /// The four state words of each lane.
    state: [[u64; LANES]; 4],
}

impl Xoshiro8 {
    fn new(seed: u64) -> Self {
        let mut seeder = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { state: [(); 4].map(|()| [(); LANES].map(|()| seeder.next_u64())) }
    }

    /// Fills `words` from the lanes in round-robin order. Its length must be a multiple of `LANES`.
    fn fill(&mut self, words: &mut [u64]) {
        vectorized!(simd => self.fill_simd(simd, words));
    }

    #[inline(always)]
    fn fill_simd<S: Simd>(&mut self, simd: S, words: &mut [u64]) {
        let [a, b, c, d] = &self.state;
        let (mut a, mut b) = (u64x8::from_slice(simd, a), u64x8::from_slice(simd, b));
        let (mut c, mut d) = (u64x8::from_slice(simd, c), u64x8::from_slice(simd, d));
        for row in words.as_chunks_mut::<LANES>().0 {
            *row = (rotate_left(a + d, 23) + a).into();
            let shifted = b << 17;
            c ^= a;
            d ^= b;
            b ^= c;
            a ^= d;
            c ^= shifted;
            d = rotate_left(d, 45);
        }
        self.state = [a.into(), b.into(), c.into(), d.into()];
    }
}

#[inline(always)]
fn rotate_left<S: Simd>(words: u64x8<S>, bits: u32) -> u64x8<S> {
    (words << bits) | (words >> (64 - bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_matches_reference_generator() {
        let mut generator = Xoshiro8::new(7);
        let mut references: [_; LANES] = std::array::from_fn(|lane| {
            let seed = generator.state.map(|words| words[lane].to_le_bytes());
            Xoshiro256PlusPlus::from_seed(seed.as_flattened().try_into().unwrap())
        });
        for _ in 0..3 {
            let mut words = [0; 5 * LANES];
            generator.fill(&mut words);
            assert_eq!(words, std::array::from_fn(|index| references[index % LANES].next_u64()));
        }
    }
}
