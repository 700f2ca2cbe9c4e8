//! Random words that depend only on a key and a counter: SplitMix64 (Steele, Lea and Flood, 2014).

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// Returns word number `counter` of the sequence that `key` selects.
#[inline]
pub fn generate_word(key: u64, counter: u64) -> u64 {
    mix_word(key.wrapping_add(counter.wrapping_mul(GOLDEN_GAMMA)))
}

/// Returns the generator's output for `state`.
#[inline]
pub fn mix_word(state: u64) -> u64 {
    let z = state.wrapping_add(GOLDEN_GAMMA);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Maps `word` to a uniform number in [0, 1).
#[inline]
pub fn to_unit_interval(word: u64) -> f64 {
    (word >> 11) as f64 / (1_u64 << 53) as f64
}

/// A probability as a bound on words, which is faster to compare than [`to_unit_interval`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold(u64);

impl Threshold {
    pub fn from_probability(probability: f64) -> Self {
        Self((probability * (1_u64 << 53) as f64).ceil() as u64)
    }

    pub fn to_probability(self) -> f64 {
        self.0 as f64 / (1_u64 << 53) as f64
    }

    /// Whether the probability is neither 0 nor 1.
    #[inline]
    pub fn is_uncertain(self) -> bool {
        (1..1 << 53).contains(&self.0)
    }

    /// Whether `to_unit_interval(word)` is below the probability.
    #[inline]
    pub fn accepts_word(self, word: u64) -> bool {
        word >> 11 < self.0
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }
}
