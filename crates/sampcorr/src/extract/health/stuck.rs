//! Detects a run of one value that is significantly too long.

use std::collections::BTreeMap;
use std::ops::Range;

use super::compute_threshold;
use crate::cpu::vectorized;
use crate::extract::lanes::for_each_nonzero_mask;
use crate::extract::symbols::{Ranks, mark_changes};
use crate::extract::{Bits, Fault, Symbols};

/// A prior against long runs: the number of pseudo-observations in which a run ends at once.
const PRIOR_RUN_ENDS: usize = 12;

/// Tests the longest run of each value.
///
/// A run must be improbable given the adjacent samples, which excludes drift, and also given what
/// follows `order` equal samples over a wide range, which excludes a Markov source with long runs.
pub(super) fn check(symbols: &Symbols, order: usize) -> Result<(), Fault> {
    let threshold = compute_threshold(symbols.len());
    for (rank, run) in find_longest_runs(symbols) {
        let is_significant = |window_factor: usize, order: usize, prior_ends: usize| {
            let before = run.start.saturating_sub(window_factor * run.len())..run.start;
            let after = run.end..symbols.len().min(run.end + window_factor * run.len());
            // The run may be near an end of the block, so a much shorter side is ignored.
            let min_len = before.len().max(after.len()) / 4;
            let mut sides = [before, after].into_iter().filter(|side| side.len() >= min_len);
            sides.all(|side| compute_surprisal(symbols, side, &run, order, prior_ends) > threshold)
        };
        if run.len() == symbols.len()
            || is_significant(4, 0, 1) && is_significant(1024, order, PRIOR_RUN_ENDS)
        {
            return Err(Fault::Stuck { value: symbols.values()[rank], length: run.len() });
        }
    }
    Ok(())
}

/// Returns the longest run of each rank. Runs of under 32 samples, or 63 bits, are never
/// significant and may be omitted.
fn find_longest_runs(symbols: &Symbols) -> BTreeMap<usize, Range<usize>> {
    let mut longest = BTreeMap::new();
    let mut record = |run: Range<usize>| {
        let current: &mut Range<usize> = longest.entry(symbols.rank(run.start)).or_default();
        if run.len() > current.len() {
            *current = run;
        }
    };
    match &symbols.ranks {
        Ranks::Binary(bits) => for_each_run::<32>(bits, true, record),
        Ranks::Wide(ranks) => {
            for_each_run::<16>(&mark_changes(ranks), false, |run| record(run.start..run.end + 1))
        }
    }
    longest
}

/// Visits each run of zeros, and of ones if `includes_ones`, that covers an aligned group of `LANE`
/// bits.
fn for_each_run<const LANE: usize>(
    bits: &Bits,
    includes_ones: bool,
    mut visit: impl FnMut(Range<usize>),
) {
    let lowest = u64::MAX / (u64::MAX >> (64 - LANE));
    let (highest, ones_mask) = (lowest << (LANE - 1), if includes_ones { u64::MAX } else { 0 });
    let mut end = 0;
    vectorized!(simd => for_each_nonzero_mask(simd, bits.words(), #[inline(always)] |words| {
        ((words - lowest) & !words | (!words - lowest) & words & ones_mask) & highest
    }, |index, _| {
        for lane in (64 * index..bits.len().min(64 * index + 64)).step_by(LANE) {
            let fill = (bits.read_word(lane) & u64::from(includes_ones)).wrapping_neg();
            let count_equal_from = |position| (bits.read_word(position) ^ fill).trailing_zeros() as usize;
            if lane < end || count_equal_from(lane) < LANE {
                continue;
            }
            let before = lane.checked_sub(LANE).map(|position| (bits.read_word(position) ^ fill) << (64 - LANE));
            let start = lane - before.map_or(0, |word| word.leading_zeros() as usize);
            let last_word = (lane..bits.len()).step_by(64).find(|&position| count_equal_from(position) < 64);
            end = last_word.map_or(bits.len(), |position| bits.len().min(position + count_equal_from(position)));
            visit(start..end);
        }
    }));
}

/// Returns the negative log-probability of `run` by Laplace's rule of succession, estimated from
/// what follows `order` such samples in `side`.
fn compute_surprisal(
    symbols: &Symbols,
    side: Range<usize>,
    run: &Range<usize>,
    order: usize,
    prior_ends: usize,
) -> f64 {
    let (rank, length) = (symbols.rank(run.start), run.len());
    let (mut trial_count, mut repeat_count, mut current_len) = (1 + prior_ends, 1, 0);
    for position in side {
        let (has_context, is_equal) = (current_len >= order, symbols.rank(position) == rank);
        trial_count += usize::from(has_context);
        repeat_count += usize::from(has_context & is_equal);
        current_len = (current_len + 1) * usize::from(is_equal);
    }
    let ln_rising_factorial = |base: usize| {
        libm::lgamma((base + length.saturating_sub(order)) as f64) - libm::lgamma(base as f64)
    };
    ln_rising_factorial(trial_count) - ln_rising_factorial(repeat_count)
}
