//! Tests whether a segment is more predictable than its model allows.

mod linear;
mod recurrence;

use std::f64::consts::LN_2;
use std::ops::Range;

use super::baseline::{Baseline, NullModel};
use super::{CheckBudget, compute_bernstein_bound, compute_threshold, get_tail_range};
use crate::extract::predictors::PREDICTORS;
use crate::extract::symbols::Ranks;
use crate::extract::{Fault, Symbols};

/// No real source fits a model exactly. A code or a predictor may beat it by this fraction.
const TOLERATED_GAIN: f64 = 0.02;
/// An upper bound on the number of codes that are tried on a block, apart from fitted parameters.
const CODE_COUNT: usize = 512;

/// A lossless code for a segment.
pub(super) struct Code {
    range: Range<usize>,
    /// The length in bits, with the parameters and a margin for chance.
    length: f64,
    /// The structure that the code exploits.
    fault: Fault,
}

impl Code {
    /// Returns an upper confidence bound on the entropy of the segment, in bits per sample.
    pub fn get_entropy_bound(&self) -> f64 {
        self.length / self.range.len() as f64
    }
}

/// Returns the shortest code for the end of the block and, under a thorough `budget`, for its
/// start.
pub(super) fn find_shortest_codes(symbols: &Symbols, budget: CheckBudget) -> Vec<Code> {
    let is_binary = symbols.alphabet_size() == 2;
    let len = budget.segment_len / if budget.is_thorough { 8 } else { 64 };
    let len = if is_binary { 8 * len } else { len };
    let head = (budget.is_thorough && symbols.len() >= 2 * len).then_some(0..len);
    let find_shortest = |range: Range<usize>| {
        let (values, recurrence) = match &symbols.ranks {
            // The bits may be the digits of bytes.
            Ranks::Binary(bits) => {
                let bits = bits.slice(range.clone());
                let values = bits.to_bytes().into_iter().map(i64::from).collect();
                (values, recurrence::encode_bits(&bits, budget.is_thorough))
            }
            Ranks::Wide(ranks) => {
                let get_value = |&rank: &u16| symbols.values()[usize::from(rank)];
                let values: Vec<i64> = ranks[range.clone()].iter().map(get_value).collect();
                let recurrence = recurrence::encode_bit_planes(&values, budget.is_thorough);
                (values, recurrence)
            }
        };
        let unpacked_bits = if is_binary { range.len() % 8 } else { 0 };
        let linear_len = linear::compute_code_length(&values) + unpacked_bits as f64;
        let (length, fault) = match recurrence {
            (length, Some(degree)) if length < linear_len => (length, Fault::Recurrence { degree }),
            _ => (
                linear_len,
                Fault::LinearlyPredictable { entropy: linear_len / range.len() as f64 },
            ),
        };
        Code { range, length: length + compute_threshold(CODE_COUNT) / LN_2, fault }
    };
    // The tail starts at a multiple of eight, like a byte of packed bits.
    let tail = get_tail_range(symbols, len).start / 8 * 8..symbols.len();
    [tail].into_iter().chain(head).map(find_shortest).collect()
}

/// Tests that no code is shorter than `model` allows.
pub(super) fn check_codes(
    symbols: &Symbols,
    model: NullModel,
    budget: CheckBudget,
) -> Result<(), Fault> {
    let beats_model = |code: &Code| {
        let beats = |length: f64| code.length < (1.0 - TOLERATED_GAIN) * length;
        beats(model.entropy * code.range.len() as f64)
            && beats(Baseline::new(symbols, code.range.clone(), model).surprisals.iter().sum())
    };
    find_shortest_codes(symbols, budget)
        .into_iter()
        .find(beats_model)
        .map_or(Ok(()), |code| Err(code.fault))
}

/// Under a thorough `budget`, runs the predictors of SP 800-90B on the end of the block. If the
/// best one beats `model`, returns the fault and a lower confidence bound on its accuracy.
pub(super) fn find_better_predictor(
    symbols: &Symbols,
    model: NullModel,
    budget: CheckBudget,
) -> Option<(Fault, f64)> {
    let alphabet_size = symbols.alphabet_size();
    let len = budget
        .is_thorough
        .then_some(budget.segment_len / if alphabet_size == 2 { 2 } else { 4 })?;
    let range = get_tail_range(symbols, len);
    let (ranks, len) = (symbols.to_ranks(range.clone()), range.len() as f64);
    let results =
        PREDICTORS.map(|(name, predict)| (predict(&ranks, alphabet_size).correct_count, name));
    let (correct_count, predictor) = results.into_iter().max()?;
    let (accuracy, expected) =
        (correct_count as f64 / len, Baseline::new(symbols, range, model).accuracy);
    // Both accuracies are estimates, so their variances add.
    let margin =
        compute_bernstein_bound(2.0 * expected * len, 1.0, compute_threshold(PREDICTORS.len()));
    let lower_bound = accuracy - margin / len;
    (lower_bound > (1.0 + TOLERATED_GAIN) * expected)
        .then_some((Fault::BetterPredictor { predictor, accuracy, expected }, lower_bound))
}

/// Returns the length in bits of an adaptive code for a sequence with the histogram `counts`.
fn compute_adaptive_length(counts: &[u64]) -> f64 {
    let total = counts.iter().sum::<u64>() as f64;
    let used_count = counts.iter().filter(|&&count| count > 0).count() as f64;
    // One bit tells whether each bin is used, and the last term bounds the cost of learning.
    total * crate::extract::exact::compute_entropy(counts)
        + counts.len() as f64
        + (used_count - 1.0).max(0.0) * (libm::log2(total + 1.0) / 2.0 + 1.0)
}
