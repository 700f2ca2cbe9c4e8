//! Exact conversion of uniform bits to uniform integers.

use super::Bits;
use super::bits::low_bit_mask;

/// Converts uniform bits into exactly uniform, independent integers from 0 to a maximum.
///
/// The entropy that a draw does not use stays in a pool for the next, so a whole run loses less
/// than one roll and a few bits.
///
/// ```
/// use sampcorr::extract::{Bits, Die};
///
/// let (mut die, mut rolls) = (Die::up_to(5).unwrap(), Vec::new());
/// die.roll(&Bits::from_bytes(&[0x5b; 32]), &mut rolls);
/// die.finish(&mut rolls);
/// assert!(rolls.len() >= 98 && rolls.iter().all(|&roll| roll <= 5));
/// ```
#[derive(Clone, Debug)]
pub struct Die {
    face_count: u128,
    /// Uniform in `0..pool_size`, and independent of all previous rolls.
    pool: u128,
    pool_size: u128,
}

impl Die {
    /// Creates a die with the faces 0 to `max_value`. Returns `None` if `max_value` is 0.
    pub fn up_to(max_value: u64) -> Option<Self> {
        (max_value > 0).then(|| Self {
            face_count: u128::from(max_value) + 1,
            pool: 0,
            pool_size: 1,
        })
    }

    /// Consumes `bits` and appends to `rolls`. Up to 127 bits stay in the pool for the next call.
    pub fn roll(&mut self, bits: &Bits, rolls: &mut Vec<u64>) {
        // One 128-bit division yields as many rolls as fit in a word.
        let rolls_per_draw = u128::from(u64::MAX).ilog(self.face_count).max(1);
        let outcome_count = self.face_count.pow(rolls_per_draw);
        let (mut position, expander) =
            (0, (rolls_per_draw > 1).then(|| DigitExpander::new(self.face_count as u64)));
        loop {
            // Drawing only from a full pool makes a rejection extremely unlikely.
            while self.pool_size.leading_zeros() > 0 {
                let count =
                    (self.pool_size.leading_zeros().min(64) as usize).min(bits.len() - position);
                if count == 0 {
                    return;
                }
                let new_bits =
                    bits.read_word(position).reverse_bits() >> (64 - count) & low_bit_mask(count);
                self.pool = self.pool << count | u128::from(new_bits);
                self.pool_size <<= count;
                position += count;
            }
            match (self.draw(outcome_count), &expander) {
                (Some(number), Some(expander)) => {
                    let start = rolls.len();
                    rolls.resize(start + rolls_per_draw as usize, 0);
                    expander.expand(number, &mut rolls[start..]);
                }
                (single_roll, _) => rolls.extend(single_roll),
            }
        }
    }

    /// Like [`roll`](Self::roll), but yields the rolls in batches of bounded size.
    pub fn roll_in_batches(&mut self, bits: &Bits) -> impl Iterator<Item = Vec<u64>> {
        const BATCH_BITS: usize = 1 << 16;
        (0..bits.len()).step_by(BATCH_BITS).map(move |start| {
            let mut rolls = Vec::new();
            self.roll(&bits.slice(start..bits.len().min(start + BATCH_BITS)), &mut rolls);
            rolls
        })
    }

    /// Appends the rolls that remain in the pool to `rolls`.
    pub fn finish(&mut self, rolls: &mut Vec<u64>) {
        while self.pool_size >= self.face_count {
            rolls.extend(self.draw(self.face_count));
        }
    }

    /// Returns the largest face.
    pub(super) fn max_value(&self) -> u64 {
        (self.face_count - 1) as u64
    }

    /// Returns the unused state after [`finish`](Self::finish), which is independent of the rolls.
    pub(super) fn remainder(&self) -> u64 {
        (self.pool % self.face_count) as u64
    }

    /// Draws a uniform integer below `outcome_count`. Returns `None` if the pool value is rejected.
    fn draw(&mut self, outcome_count: u128) -> Option<u64> {
        let (cycle_count, cycle) = (self.pool_size / outcome_count, self.pool / outcome_count);
        self.pool -= cycle * outcome_count;
        if cycle == cycle_count {
            self.pool_size -= cycle_count * outcome_count;
            return None;
        }
        let value = self.pool as u64;
        (self.pool, self.pool_size) = (cycle, cycle_count);
        Some(value)
    }
}

/// Expands integers into digits of a base below 2^32, in groups that are computed independently.
struct DigitExpander {
    base: u64,
    /// The number of digits in a group.
    group_len: usize,
    /// `base` to the power `group_len`.
    group_modulus: u64,
    /// 2^64 divided by `group_modulus`, rounded up.
    reciprocal: u64,
}

impl DigitExpander {
    fn new(base: u64) -> Self {
        let digits = u64::from(u32::MAX).ilog(base);
        let group_modulus = base.pow(digits);
        Self {
            base,
            group_len: digits as usize,
            group_modulus,
            reciprocal: u64::MAX / group_modulus + 1,
        }
    }

    /// Fills `digits` with the digits of `number`, the least significant first.
    #[inline]
    fn expand(&self, mut number: u64, digits: &mut [u64]) {
        let (full_groups, rest) = digits.split_at_mut(digits.len() - digits.len() % self.group_len);
        for group in full_groups.chunks_exact_mut(self.group_len) {
            // With the group as a fixed-point fraction, each multiplication yields one digit.
            let mut fraction = number % self.group_modulus * self.reciprocal;
            number /= self.group_modulus;
            for digit in group.iter_mut().rev() {
                let product = u128::from(fraction) * u128::from(self.base);
                (*digit, fraction) = ((product >> 64) as u64, product as u64);
            }
        }
        for digit in rest {
            (*digit, number) = (number % self.base, number / self.base);
        }
    }
}
