//! The four predictors of NIST SP 800-90B, sections 6.3.7 to 6.3.10.
//!
//! Each predicts every sample from the earlier ones. Results are bit masks, with one word for 64
//! samples and a set bit for a correct prediction.

mod dictionary;
mod window;

use std::hint::select_unpredictable;

use super::Estimator;

/// The accuracy of a predictor on a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Accuracy {
    pub prediction_count: usize,
    pub correct_count: usize,
    /// The largest number of consecutive correct predictions.
    pub longest_run: usize,
}

/// Returns the accuracy of a predictor on `ranks`, each of which is below `alphabet_size`.
pub(super) type Predictor = fn(ranks: &[u16], alphabet_size: usize) -> Accuracy;

pub(super) const PREDICTORS: [(Estimator, Predictor); 4] = [
    (Estimator::MultiMcw, window::predict_most_common),
    (Estimator::Lag, window::predict_by_lag),
    (Estimator::MultiMmc, dictionary::predict_by_markov_models),
    (Estimator::Lz78y, dictionary::predict_by_lz78y),
];

impl Accuracy {
    /// Counts the set bits of `masks`, which cover `prediction_count` predictions.
    fn from_masks(masks: impl IntoIterator<Item = u64>, prediction_count: usize) -> Self {
        let (mut correct_count, mut run, mut longest_run) = (0, 0, 0);
        for mask in masks {
            correct_count += mask.count_ones() as usize;
            run += mask.trailing_ones() as usize;
            // Each step shortens every run of ones by one bit.
            let shortened = std::iter::successors(Some(mask), |mask| Some(mask & mask >> 1));
            longest_run = longest_run.max(run).max(shortened.take_while(|&mask| mask != 0).count());
            if mask != u64::MAX {
                run = mask.leading_ones() as usize;
            }
        }
        Self { prediction_count, correct_count, longest_run }
    }
}

/// Follows the one of `N` subpredictors that has been correct most often.
struct Scoreboard<const N: usize> {
    scores: [u32; N],
    winner: usize,
    contenders: Vec<usize>,
}

impl<const N: usize> Scoreboard<N> {
    fn new() -> Self {
        Self { scores: [0; N], winner: 0, contenders: Vec::with_capacity(N) }
    }

    /// Takes the subpredictors' `masks` for the next 64 samples, and returns the winners' mask.
    #[inline(always)]
    fn update(&mut self, masks: &[u64; N]) -> u64 {
        let (mut winner, mut best_score) = (self.winner, self.scores[self.winner]);
        // Only a subpredictor that can reach `best_score` is followed sample by sample.
        self.contenders.clear();
        for (index, (score, mask)) in self.scores.iter_mut().zip(masks).enumerate() {
            if *score + mask.count_ones() >= best_score {
                self.contenders.push(index);
            } else {
                *score += mask.count_ones();
            }
        }
        if self.contenders.len() == 1 {
            self.scores[winner] += masks[winner].count_ones();
            return masks[winner];
        }
        let mut winner_mask = 0;
        for bit in 0..64 {
            winner_mask |= masks[winner] & 1 << bit;
            for &index in &self.contenders {
                let is_correct = masks[index] >> bit & 1 == 1;
                self.scores[index] += u32::from(is_correct);
                let wins = is_correct & (self.scores[index] >= best_score);
                winner = select_unpredictable(wins, index, winner);
                best_score = best_score.max(self.scores[index]);
            }
        }
        self.winner = winner;
        winner_mask
    }
}

#[cfg(test)]
mod tests;
