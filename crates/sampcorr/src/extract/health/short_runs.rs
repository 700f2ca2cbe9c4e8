//! Exact tests for repeated and sorted runs in a short input, such as dice rolls.
//!
//! Each statistic is the information, in bits, in an event that is conditional on the histogram. It
//! is compared with a threshold that allows for every position at which the event could occur.

use super::CheckBudget;
use super::baseline::{Baseline, NullModel};
use crate::extract::suffixes::SuffixArray;
use crate::extract::{Fault, Symbols};

/// In a longer input, such runs are left to the spectral tests and the repetition detector.
const MAX_SAMPLES: usize = 1 << 14;
/// The negative logarithm of each test's false-positive rate. It runs once for an input, so the
/// rate can be 10^-6.
const SIGNIFICANCE_BITS: f64 = 20.0;
/// An input that consists of this many copies of its start is a loop under any model.
const MIN_PERIOD_COUNT: usize = 2;
/// The largest number of dice that are thrown together.
const MAX_GROUP_LEN: usize = 20;

/// Tests `symbols`, if they are few and `budget` is thorough, against `model`.
pub(super) fn check(symbols: &Symbols, model: NullModel, budget: CheckBudget) -> Result<(), Fault> {
    if !budget.is_thorough || symbols.len() > MAX_SAMPLES {
        return Ok(());
    }
    let ranks = symbols.to_ranks(0..symbols.len());
    let surprisals = Baseline::new(symbols, 0..ranks.len(), model).surprisals;
    check_repeats(&ranks, symbols.alphabet_size(), &surprisals)?;
    // A Markov chain can memorize a short loop of rolls, and then finds little information in it.
    let is_period = |&period: &usize| ranks[period..] == ranks[..ranks.len() - period];
    if model.order > 0
        && symbols.alphabet_size() > 2
        && let Some(period) = (1..=ranks.len() / MIN_PERIOD_COUNT).find(is_period)
    {
        return Err(Fault::Loop { distance: period as u64 });
    }
    check_sorted_groups(&ranks, model.order, |a, b| a <= b)?;
    check_sorted_groups(&ranks, model.order, |a, b| a >= b)
}

/// Tests the information in each run that is a copy of an earlier one.
fn check_repeats(ranks: &[u16], alphabet_size: usize, surprisals: &[f64]) -> Result<(), Fault> {
    let mut sums = vec![0.0];
    surprisals.iter().for_each(|surprisal| sums.push(sums[sums.len() - 1] + surprisal));
    let SuffixArray { starts, common_lengths } = SuffixArray::new(ranks, alphabet_size);
    let repeats =
        starts.array_windows().zip(common_lengths.iter().skip(1)).map(|(&[a, b], &len)| {
            let copy_start = a.max(b) as usize;
            (sums[copy_start + len as usize] - sums[copy_start], a.abs_diff(b))
        });
    let threshold = SIGNIFICANCE_BITS + libm::log2((ranks.len() * ranks.len()) as f64 / 2.0);
    match repeats.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((information, distance)) if information > threshold => {
            Err(Fault::Loop { distance: distance.into() })
        }
        _ => Ok(()),
    }
}

/// Tests for consecutive groups of equal length, within each of which adjacent `ranks` satisfy
/// `is_ordered`. Without memory, all arrangements of a group are equally likely.
fn check_sorted_groups(
    ranks: &[u16],
    order: usize,
    is_ordered: impl Fn(u16, u16) -> bool,
) -> Result<(), Fault> {
    let log_factorials: [f64; MAX_GROUP_LEN + 1] =
        std::array::from_fn(|count| libm::lgamma(count as f64 + 1.0) / std::f64::consts::LN_2);
    let mut sorted_lengths = vec![1; ranks.len()];
    for index in (1..ranks.len()).rev().filter(|&index| is_ordered(ranks[index - 1], ranks[index]))
    {
        sorted_lengths[index - 1] += sorted_lengths[index];
    }
    let threshold = SIGNIFICANCE_BITS + libm::log2((2 * MAX_GROUP_LEN * ranks.len()) as f64);
    for group_len in (2..=MAX_GROUP_LEN).rev() {
        // A Markov chain can have long sorted runs, but they do not end at regular intervals.
        if order > 0 {
            let break_count = sorted_lengths.iter().filter(|&&len| len == 1).count() - 1;
            let is_sorted = |group: &[u16]| group.is_sorted_by(|&a, &b| is_ordered(a, b));
            if !ranks.chunks(group_len).all(is_sorted)
                || break_count as f64 * libm::log2(group_len as f64) < SIGNIFICANCE_BITS
            {
                continue;
            }
        }
        // The information in the consecutive sorted groups that end at each index.
        let mut information = vec![0.0; ranks.len() + 1];
        for start in (0..ranks.len()).filter(|&start| sorted_lengths[start] >= group_len) {
            let ties = ranks[start..start + group_len].chunk_by(u16::eq);
            let tie_bits: f64 = ties.map(|tie| log_factorials[tie.len()]).sum();
            information[start + group_len] =
                information[start] + log_factorials[group_len] - tie_bits;
            if information[start + group_len] > threshold {
                return Err(Fault::Sorted { group_len });
            }
        }
    }
    Ok(())
}
