//! The cost of the extractors of `uniform`, in the terms of a corrector's goal.

use sampcorr::corrector::Goal;
use serde::Serialize;

/// The fraction of the Shannon entropy that `auto` extracts from a long recording.
const AUTO_YIELD: f64 = 0.96;
/// On a larger alphabet, the yield of `auto` is limited by the length of the recording.
const MAX_AUTO_DOMAIN: u64 = 4096;
/// The fraction of the min-entropy that `toeplitz` extracts with its default block.
const TOEPLITZ_YIELD: f64 = 0.98;
/// The distance from uniform of one `toeplitz` block at the default security, 2⁻⁶⁴.
const TOEPLITZ_DISTANCE: f64 = 1.0 / (1u128 << 64) as f64;

/// The estimated cost of an extractor whose outputs are items of the goal's domain.
#[derive(Serialize)]
pub(super) struct ExtractorEstimate {
    pub name: &'static str,
    pub eps1: f64,
    pub eps2: f64,
    /// The mean number of samples per output, if it does not depend on the recording's length.
    pub queries: Option<f64>,
    /// The number of outputs from the goal's samples.
    pub outputs: Option<u64>,
}

/// Estimates the cost of each extractor on the worst input within `goal.eps` of uniform. Returns
/// none if that input is constant.
///
/// The worst input adds ε to one item, and removes it from as few others as possible. It majorizes
/// every other one, so it minimizes all the entropies.
pub(super) fn estimate_extractors(goal: &Goal) -> Vec<ExtractorEstimate> {
    let (n, eps) = (goal.n as f64, goal.eps);
    let max_probability = 1.0 / n + eps;
    if max_probability >= 1.0 {
        return Vec::new();
    }
    let item_count = (n - 1.0 - eps * n).max(0.0);
    // Pairs of a number of items and the probability of each.
    let levels =
        [(1.0, max_probability), (item_count.floor(), 1.0 / n), (1.0, item_count.fract() / n)];
    let levels = levels.into_iter().filter(|&(_, probability)| probability > 0.0);
    let entropy: f64 = levels.clone().map(|(count, p)| -count * p * p.log2()).sum();
    let collision_probability: f64 = levels.map(|(count, p)| count * p * p).sum();
    let estimate = |name, eps2, bits_per_sample: Option<f64>| {
        let queries = bits_per_sample.map(|bits| n.log2() / bits);
        let outputs =
            goal.samples.zip(queries).map(|(count, queries)| (count as f64 / queries) as u64);
        ExtractorEstimate { name, eps1: eps + eps2, eps2, queries, outputs }
    };
    vec![
        estimate("auto", 0.0, (goal.n <= MAX_AUTO_DOMAIN).then_some(AUTO_YIELD * entropy)),
        estimate("von-neumann", 0.0, Some((1.0 - collision_probability) / 2.0)),
        estimate("toeplitz", TOEPLITZ_DISTANCE, Some(-TOEPLITZ_YIELD * max_probability.log2())),
    ]
}
