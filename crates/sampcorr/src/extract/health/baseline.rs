//! The predictability that the fitted model allows.
//!
//! Under the model, all sequences with the same transition counts are equally likely, and an exact
//! extractor outputs up to the logarithm of their number. Any other code is `k` bits shorter than
//! that with probability at most 2^-`k`.

use std::ops::Range;

use foldhash::HashMap;

use crate::extract::Symbols;

/// The model under which a block is extracted from.
#[derive(Clone, Copy)]
pub(in crate::extract) struct NullModel {
    pub order: usize,
    /// If the source drifts, the length of the windows that are modelled separately.
    pub window: Option<usize>,
    /// The Shannon entropy, in bits per sample.
    pub entropy: f64,
}

pub(super) struct Baseline {
    /// The information in each sample, in bits, if samples are drawn without replacement from those
    /// with the same context.
    pub surprisals: Vec<f64>,
    /// The fraction of the samples that are the most frequent value after their context.
    pub accuracy: f64,
}

impl Baseline {
    /// Computes the baseline of `model` for the samples of `symbols` in `range`.
    pub fn new(symbols: &Symbols, range: Range<usize>, model: NullModel) -> Self {
        let (alphabet_size, order) = (symbols.alphabet_size(), model.order);
        // Sparse counts understate the information, so adjacent samples are counted too.
        let counted_len = match model.window {
            None => (16 * alphabet_size.pow(order as u32 + 1)).clamp(range.len(), 64 * range.len()),
            Some(_) => range.len(),
        };
        let start = range.end.saturating_sub(counted_len);
        let ranks = symbols.to_ranks(start..symbols.len().min(start + counted_len));
        let (window, end) = (model.window.unwrap_or(symbols.len()), start + ranks.len());
        let (mut surprisals, mut error_count) = (vec![0.0; range.len()], 0);
        for window_start in (start / window * window..end).step_by(window) {
            let indices = window_start.max(start) + order..end.min(window_start + window);
            let (mut counts, mut contexts) = (HashMap::default(), HashMap::default());
            let outside = indices.clone().filter(|index| !range.contains(index));
            for index in outside.chain(indices.rev().filter(|index| range.contains(index))) {
                let earlier = ranks[index - start - order..index - start].iter();
                let context = earlier.fold(0, |sum, &rank| sum * alphabet_size + usize::from(rank));
                let count =
                    counts.entry(context << 16 | usize::from(ranks[index - start])).or_insert(0);
                let (total, max_count) = contexts.entry(context).or_insert((0u32, 0));
                *count += 1;
                (*total, *max_count) = (*total + 1, u32::max(*max_count, *count));
                if range.contains(&index) {
                    surprisals[index - range.start] =
                        libm::log2(f64::from(*total) / f64::from(*count));
                }
            }
            error_count +=
                contexts.values().map(|(total, max_count)| total - max_count).sum::<u32>();
        }
        Self { surprisals, accuracy: 1.0 - f64::from(error_count) / ranks.len() as f64 }
    }
}
