//! Uniform and Bernoulli sampling from individual random bits or from whole words.

use std::ops::Range;

use super::random_bits::Coins;

/// A strategy for consuming random bits. Each sampler is generic over it.
pub(crate) trait RandomSource {
    /// Samples uniformly from `0..upper_bound`, where `upper_bound` is from 1 to 2^63.
    fn sample_below(&mut self, upper_bound: u64) -> u64;

    /// Returns whether `uniform` is less than `threshold / 2^64`, generating its digits as needed.
    fn is_below(&mut self, uniform: &mut LazyUniform, threshold: u64) -> bool;

    /// Samples uniformly from the non-empty `range`.
    #[inline(always)]
    fn sample_in_range(&mut self, range: Range<u64>) -> u64 {
        range.start + self.sample_below(range.end - range.start)
    }
}

/// A uniform variate in [0, 1) whose binary digits are generated when a comparison needs them.
#[derive(Default)]
pub(crate) struct LazyUniform {
    digits: u64,
    known_bit_count: u32,
}

impl LazyUniform {
    /// Converts `probability` to a threshold for [`RandomSource::is_below`], rounding down.
    pub fn to_threshold(probability: f64) -> u64 {
        (probability * 2f64.powi(64)) as u64
    }
}

/// Consumes one bit at a time, to minimize the number of bits used.
pub(crate) struct BitwiseSource<'a>(pub &'a mut Coins);

impl RandomSource for BitwiseSource<'_> {
    fn sample_below(&mut self, upper_bound: u64) -> u64 {
        let Ok(value) = sample_below_from_bits::<!>(upper_bound, || Ok((true, self.0.next_bit())));
        value
    }

    fn is_below(&mut self, uniform: &mut LazyUniform, threshold: u64) -> bool {
        loop {
            let unknown_mask = u64::MAX.unbounded_shr(uniform.known_bit_count);
            if uniform.digits >= threshold || uniform.digits | unknown_mask < threshold {
                return uniform.digits < threshold;
            }
            uniform.known_bit_count += 1;
            uniform.digits |= u64::from(self.0.next_bit()) << (64 - uniform.known_bit_count);
        }
    }
}

/// Consumes one word per variate, plus one per rejection, to maximize speed.
pub(crate) struct WordwiseSource<'a>(pub &'a mut Coins);

/// Maps `word` to `0..upper_bound` by Lemire's exact multiply-and-reject method. Returns the value,
/// and `true` if it is accepted without the full rejection test.
#[inline(always)]
pub(crate) fn map_word_to_range(word: u64, upper_bound: u64) -> (u64, bool) {
    let product = u128::from(word) * u128::from(upper_bound);
    ((product >> 64) as u64, product as u64 >= upper_bound)
}

impl RandomSource for WordwiseSource<'_> {
    #[inline(always)]
    fn sample_below(&mut self, upper_bound: u64) -> u64 {
        loop {
            let word = self.0.next_word();
            let (value, is_accepted) = map_word_to_range(word, upper_bound);
            if is_accepted
                || word.wrapping_mul(upper_bound) >= upper_bound.wrapping_neg() % upper_bound
            {
                return value;
            }
        }
    }

    #[inline(always)]
    fn is_below(&mut self, uniform: &mut LazyUniform, threshold: u64) -> bool {
        if uniform.known_bit_count == 0 {
            *uniform = LazyUniform { digits: self.0.next_word(), known_bit_count: 64 };
        }
        uniform.digits < threshold
    }
}

/// Samples exactly uniformly from `0..upper_bound`, using fewer than lg `upper_bound` + 2 random
/// bits on average (the Fast Dice Roller algorithm).
///
/// `try_next_bit` returns whether it produced a bit, and that bit or `false`. The flag is applied
/// without a branch.
#[inline(always)]
pub(crate) fn sample_below_from_bits<E>(
    upper_bound: u64,
    mut try_next_bit: impl FnMut() -> Result<(bool, bool), E>,
) -> Result<u64, E> {
    let (mut value, mut range) = (0u64, 1u64);
    loop {
        while range < upper_bound {
            let (has_bit, bit) = try_next_bit()?;
            value = value << u32::from(has_bit) | u64::from(bit);
            range <<= u32::from(has_bit);
        }
        if value < upper_bound {
            return Ok(value);
        }
        value -= upper_bound;
        range -= upper_bound;
    }
}
