//! The statistics of an extraction.

use serde::Serialize;

use super::block::Block;
use crate::extract::health::get_min_sample_count;

/// Statistics of the source, over the blocks whose output has been returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The number of samples that the output came from.
    pub symbols_in: u64,
    /// The number of uniform bits extracted from them.
    pub bits_extracted: u64,
    /// The highest Markov order found in any block.
    pub order: usize,
    /// The largest number of distinct values in any block.
    pub alphabet: usize,
    /// The total variation between a sample and the uniform distribution on those values.
    pub bias: f64,
    /// The Shannon entropy under the fitted model, in bits per sample.
    pub entropy: f64,
    /// An estimate of the min-entropy under the fitted model, in bits per sample, from the
    /// probability that its best prediction is correct. It is the lowest of any block.
    pub min_entropy_estimate: f64,
    /// If the source drifts, the shortest window, in samples, over which it was treated as
    /// stationary.
    pub drift_window: Option<usize>,
    /// The sum of the blocks' histogram digests, which is independent of the extracted bits.
    #[serde(skip)]
    pub(in crate::extract) histogram_digest: u64,
}

impl Report {
    /// Returns the number of extracted bits as a fraction of the entropy.
    pub fn efficiency(&self) -> f64 {
        let available = self.entropy * self.symbols_in as f64;
        if available > 0.0 { self.bits_extracted as f64 / available } else { 0.0 }
    }

    /// Returns `true` if the samples are enough for the checks to detect memory above `order`.
    pub fn can_detect_higher_order(&self) -> bool {
        self.symbols_in >= get_min_sample_count(self.alphabet, 0)
            && self.symbols_in >= get_min_sample_count(self.alphabet, self.order + 1)
    }

    /// Describes the defects that the source could have although every check passed.
    pub fn list_unchecked_assumptions(&self) -> Vec<&'static str> {
        let is_too_short = |order| self.symbols_in < get_min_sample_count(self.alphabet, order);
        let assumptions = [
            (
                is_too_short(0),
                "memory, drift, periodicity and autocorrelation: the input is too short to show them",
            ),
            (
                !is_too_short(0) && is_too_short(self.order + 1),
                "longer memory, unless it shows as a correlation: there are too many contexts",
            ),
            (self.bits_extracted < 20_000, "the output: it is too short to test"),
            (
                true,
                "unpredictability: no test distinguishes noise from a good pseudo-random generator",
            ),
        ];
        assumptions
            .into_iter()
            .filter_map(|(applies, assumption)| applies.then_some(assumption))
            .collect()
    }

    pub(super) fn add_block(&mut self, block: &Block) {
        let (counts, len) = (block.symbols.counts(), block.symbols.len() as f64);
        if self.symbols_in == 0 || block.model.min_entropy < self.min_entropy_estimate {
            self.min_entropy_estimate = block.model.min_entropy;
        }
        self.symbols_in += block.symbols.len() as u64;
        self.bits_extracted += block.output.len() as u64;
        self.histogram_digest = self.histogram_digest.wrapping_add(block.histogram_digest);
        self.alphabet = self.alphabet.max(counts.len());
        self.drift_window = self.drift_window.into_iter().chain(block.model.window).min();
        let uniform_probability = 1.0 / counts.len() as f64;
        let bias = counts
            .iter()
            .map(|&count| (count as f64 / len - uniform_probability).abs())
            .sum::<f64>()
            / 2.0;
        let weight = len / self.symbols_in as f64;
        self.bias += weight * (bias - self.bias);
        self.entropy += weight * (block.model.entropy - self.entropy);
    }
}
