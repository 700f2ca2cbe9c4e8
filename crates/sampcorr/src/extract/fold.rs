//! Reduces any number of uniform values to a fixed count, so that all of them affect the result.

use super::{Bits, Die, Report};

/// The maximum number of values that are held in memory.
const MAX_FOLDED_COUNT: u64 = 1 << 22;
/// The minimum length of the buffer of sums, which lets the additions be vectorized.
const MIN_BUFFER_LEN: usize = 1 << 12;

/// Folds uniform bytes or die rolls into `count` values by modular addition.
///
/// Input value `i` is added to output value `i % count`, modulo the number of possible values. The
/// first `count` inputs are uniform and independent of everything that is added to them, so the
/// sums are exactly as uniform as the inputs. If `count` exceeds 2^22, only the last 2^22 outputs
/// are sums, and [`push`](Self::push) returns the earlier ones unchanged.
///
/// [`Extractor::finish_bytes`](super::Extractor::finish_bytes) and
/// [`finish_rolls`](super::Extractor::finish_rolls) use it on an input that is in memory.
#[derive(Clone, Debug)]
pub struct Fold<T> {
    max_value: T,
    count: u64,
    /// The number of values pushed so far.
    input_count: u64,
    /// The number of outputs that are sums.
    folded_count: usize,
    /// Partial sums. The buffer wraps around at a multiple of `folded_count`.
    sums: Vec<T>,
    next_index: usize,
}

/// A type that [`Fold`] can add: `u8` for bytes, or `u64` for rolls.
pub trait Residue: Copy + Into<u128> + TryFrom<u128> {
    /// Returns `self + other` modulo `max_value + 1`. Neither operand may exceed `max_value`.
    fn add_modulo(self, other: Self, max_value: Self) -> Self;
}

impl Residue for u8 {
    #[inline]
    fn add_modulo(self, other: Self, _: Self) -> Self {
        self.wrapping_add(other)
    }
}

impl Residue for u64 {
    #[inline]
    fn add_modulo(self, other: Self, max_value: Self) -> Self {
        let modulus = if other > max_value - self { max_value.wrapping_add(1) } else { 0 };
        self.wrapping_add(other).wrapping_sub(modulus)
    }
}

impl Fold<u8> {
    /// Creates a fold into `count` bytes.
    pub fn for_bytes(count: u64) -> Self {
        Self::new(count, u8::MAX)
    }

    /// Returns the bytes that [`push`](Self::push) has not returned, or `None` if fewer than
    /// `count` were pushed. `remainder` holds the last bits, which did not fill a byte, and
    /// `report` is that of the extractor.
    pub fn finish(self, remainder: &Bits, report: &Report) -> Option<Vec<u8>> {
        self.finish_with(remainder.read_word(0) as u8, report)
    }
}

impl Fold<u64> {
    /// Creates a fold into `count` rolls of `die`.
    pub fn for_rolls(count: u64, die: &Die) -> Self {
        Self::new(count, die.max_value())
    }

    /// Returns the rolls that [`push`](Self::push) has not returned, or `None` if fewer than
    /// `count` were pushed. The rolls of [`Die::finish`] must have been pushed, and `report` is
    /// that of the extractor.
    pub fn finish(self, die: &Die, report: &Report) -> Option<Vec<u64>> {
        self.finish_with(die.remainder(), report)
    }
}

impl<T: Residue> Fold<T> {
    fn new(count: u64, max_value: T) -> Self {
        let folded_count = count.min(MAX_FOLDED_COUNT) as usize;
        Self { max_value, count, input_count: 0, folded_count, sums: Vec::new(), next_index: 0 }
    }

    /// Adds `values`, and returns those at their start that are final outputs.
    pub fn push<'a>(&mut self, values: &'a [T]) -> &'a [T] {
        let unfolded_count =
            (self.count - self.folded_count as u64).saturating_sub(self.input_count);
        let (unfolded, mut rest) =
            values.split_at(unfolded_count.min(values.len() as u64) as usize);
        self.input_count += values.len() as u64;
        while !rest.is_empty() && self.folded_count > 0 {
            let buffer_len = MIN_BUFFER_LEN.next_multiple_of(self.folded_count);
            let chunk = rest.split_off(..rest.len().min(buffer_len - self.next_index));
            let (chunk, max_value) = (chunk.unwrap_or_default(), self.max_value);
            if self.sums.len() < buffer_len {
                self.sums.extend_from_slice(chunk);
            } else {
                for (sum, &value) in self.sums[self.next_index..].iter_mut().zip(chunk) {
                    *sum = sum.add_modulo(value, max_value);
                }
            }
            self.next_index = (self.next_index + chunk.len()) % buffer_len;
        }
        unfolded
    }

    /// Adds `remainder` and the digits of the report's histogram digest. Neither is uniform, but
    /// both are independent of the pushed values.
    fn finish_with(mut self, remainder: T, report: &Report) -> Option<Vec<T>> {
        if self.input_count < self.count {
            return None;
        }
        let (base, mut digest) = (self.max_value.into() + 1, u128::from(report.histogram_digest));
        self.push(&[remainder]);
        while digest > 0 {
            self.push(&[T::try_from(digest % base).ok().expect("a digit is at most max_value")]);
            digest /= base;
        }
        let repetitions = self.sums.split_off(self.folded_count);
        for (index, value) in (0..self.folded_count).cycle().zip(repetitions) {
            self.sums[index] = self.sums[index].add_modulo(value, self.max_value);
        }
        Some(self.sums)
    }
}
