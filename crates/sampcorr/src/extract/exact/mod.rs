//! Extractors whose output, given its length, is exactly uniform.
//!
//! All use the same fact: sequences with the same sufficient statistic, such as the number of ones,
//! are equally likely. So any function of that statistic may control the algorithm without biasing
//! its output.

mod elias;
mod pairs;
mod peres;
mod tree;
mod von_neumann;

pub use elias::ranking;
pub use peres::{peres, peres_bytes, peres_with_leaf_len};
pub use von_neumann::{von_neumann, von_neumann_bytes};

use super::{Bits, Symbols};

/// The largest input for ranking, in binary digits. Ranking takes quadratic time.
const MAX_RANKED_BITS: usize = 1 << 15;
/// The largest window, in samples. A longer one adds almost no yield, and its working copies exceed
/// the cache.
const MAX_WINDOW: usize = 1 << 21;

/// Extracts from `symbols` in linear time. They must be a Markov chain of at most `order`, on any
/// alphabet.
///
/// The samples are partitioned by the `order` samples before them (Zhou and Bruck's algorithm A),
/// then by their binary digits, and [`peres()`] is applied to each stream of digits. Order 0 means
/// independent samples.
pub fn peres_tree(symbols: &Symbols, order: usize) -> Bits {
    peres_in_windows(symbols, order, MAX_WINDOW)
}

/// Extracts with the highest-yield method for the length of `symbols`. It restarts after every
/// `window` samples, so that the source needs to be stationary only that long.
pub(super) fn extract(symbols: &Symbols, order: usize, window: Option<usize>) -> Bits {
    let window = window.unwrap_or(MAX_WINDOW).min(MAX_WINDOW);
    if symbols.len() * symbols.rank_bits() <= MAX_RANKED_BITS {
        elias::rank_in_windows(symbols, order, window)
    } else {
        peres_in_windows(symbols, order, window)
    }
}

fn peres_in_windows(symbols: &Symbols, order: usize, window: usize) -> Bits {
    let mut output = Bits::with_capacity(symbols.len() * symbols.rank_bits());
    let mut peres = peres::Peres::default();
    tree::for_each_stream(symbols, order, window, |stream| peres.extract(stream, &mut output));
    output
}

/// Returns the entropy, in bits, of the distribution with the histogram `counts`.
pub(super) fn compute_entropy(counts: &[u64]) -> f64 {
    let total = counts.iter().sum::<u64>() as f64;
    let probabilities =
        counts.iter().filter(|&&count| count > 0).map(|&count| count as f64 / total);
    probabilities.map(|probability| probability * libm::log2(1.0 / probability)).sum()
}
