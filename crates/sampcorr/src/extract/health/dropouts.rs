//! Detects failed reads, which return a word of all zeros or all ones.
//!
//! Such a run is too short for the test of a stuck source. Rare ones are more frequent than the
//! model predicts. Frequent ones distort the model, but they start at multiples of their length.

use super::baseline::NullModel;
use super::{CheckBudget, compute_threshold, get_tail_range};
use crate::extract::lanes::iter_set_bits;
use crate::extract::{Fault, Symbols};

/// The values of a sample whose bits are all zeros or all ones.
const FILL_VALUES: [i64; 4] = [0, -1, 0xff, 0xffff];
/// The longest word, in samples.
const MAX_WORD_LEN: usize = 64;
/// Run lengths of a real source are not exactly geometric. Runs may be this many times as frequent
/// as the model predicts.
const TOLERATED_EXCESS: f64 = 8.0;
/// Runs may start at one offset in a word this many times as often as on average.
const TOLERATED_ALIGNMENT: f64 = 1.25;

/// Tests the end of the block or, under a thorough `budget`, all of it.
pub(super) fn check(symbols: &Symbols, model: NullModel, budget: CheckBudget) -> Result<(), Fault> {
    let is_binary = symbols.alphabet_size() == 2;
    let len = if budget.is_thorough { symbols.len() } else { 4 * budget.segment_len };
    let range = get_tail_range(symbols, len);
    let threshold = compute_threshold(2 * MAX_WORD_LEN * FILL_VALUES.len());
    let values = symbols.values().iter().enumerate();
    for (rank, &value) in values.filter(|(_, value)| is_binary || FILL_VALUES.contains(value)) {
        let fills = symbols.mark_equal(range.clone(), rank);
        let mut runs = Runs { starts: fills.words().to_vec(), len: 1 };
        let (mut context_count, mut context_runs) = (range.len() as f64, runs.clone());
        if model.order > 0 {
            context_runs.extend_to(model.order);
            context_count = context_runs.count_starts();
            context_runs.extend_to(model.order + 1);
        }
        let continuation = context_runs.count_starts() / context_count.max(1.0);
        for word_len in (if is_binary { 3 } else { 1 }..=MAX_WORD_LEN.ilog2()).map(|bits| 1 << bits)
        {
            runs.extend_to(word_len);
            let offset_counts = runs.count_maximal_by_offset(fills.words());
            let count: u64 = offset_counts.iter().sum();
            let (observed, aligned) =
                (count as f64, offset_counts.into_iter().fold(0, u64::max) as f64);
            let expected =
                context_count * libm::pow(continuation, word_len as f64 - model.order as f64);
            let is_excessive = model.window.is_none()
                && word_len > model.order
                && compute_poisson_exponent(observed, TOLERATED_EXCESS * expected) > threshold;
            let expected_aligned = TOLERATED_ALIGNMENT * observed / word_len as f64;
            if is_excessive || compute_poisson_exponent(aligned, expected_aligned) > threshold {
                return Err(Fault::Dropouts { value, length: word_len, count });
            }
            if count == 0 {
                break;
            }
        }
    }
    Ok(())
}

/// The positions at which `len` consecutive set bits start.
#[derive(Clone)]
struct Runs {
    starts: Vec<u64>,
    len: usize,
}

impl Runs {
    fn extend_to(&mut self, len: usize) {
        while self.len < len {
            let shift = self.len.min(len - self.len);
            self.starts.push(0);
            let pairs = self.starts.array_windows();
            self.starts =
                pairs.map(|[low, high]| low & (low >> shift | high << (64 - shift))).collect();
            self.len += shift;
        }
    }

    fn count_starts(&self) -> f64 {
        self.starts.iter().map(|word| u64::from(word.count_ones())).sum::<u64>() as f64
    }

    /// Counts the runs that follow a clear bit of `words`, by their position modulo `len`.
    fn count_maximal_by_offset(&self, words: &[u64]) -> Vec<u64> {
        let (mut counts, mut carry) = (vec![0; self.len], 0);
        for (starts, word) in self.starts.iter().zip(words) {
            iter_set_bits(starts & !(word << 1 | carry))
                .for_each(|bit| counts[bit & (self.len - 1)] += 1);
            carry = word >> 63;
        }
        counts
    }
}

/// Returns the Chernoff exponent of a count of `observed` or more, if its mean is `expected`.
fn compute_poisson_exponent(observed: f64, expected: f64) -> f64 {
    if observed > expected {
        observed * libm::log(observed / expected) - observed + expected
    } else {
        0.0
    }
}
