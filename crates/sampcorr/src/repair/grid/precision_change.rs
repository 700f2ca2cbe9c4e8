//! Inference of a value from which a column is recorded with a coarser step.

use libm::log;

use super::decimal::Lattice;
use crate::repair::sketch::ClippedCounts;

/// The possible ratios of the coarse step to the fine one, in descending order.
const STEP_RATIOS: [i64; 4] = [100, 10, 5, 2];
/// The minimum number of distinct values on the coarse lattice.
const MIN_VALUE_COUNT: usize = 5;
/// The minimum negative logarithm of the probability that they all lie on it by chance.
const MIN_EVIDENCE: f64 = 9.0;
/// The search ends after this many distinct values off the coarse lattice without an improvement.
const MAX_MISMATCH_COUNT: usize = 8;
/// The number of coarse steps below the change over which the fine values are examined.
const EXAMINED_STEP_COUNT: f64 = 4.0;
/// Less than this fraction of those rows may be rounded too. More shows heaping, which only becomes
/// complete in the tail.
const MAX_ROUNDED_FRACTION: f64 = 0.25;

/// From `threshold` upwards, a lattice has only the multiples of `step`, in its own units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PrecisionChange {
    pub threshold: f64,
    pub step: i64,
}

impl PrecisionChange {
    /// Finds the coarsest step that holds all but `off_grid_fraction` of the rows of `clipped` from
    /// some positive value upwards, if the rows just below it use all of `lattice`.
    pub(super) fn infer(
        clipped: &ClippedCounts,
        lattice: Lattice,
        off_grid_fraction: f64,
    ) -> Option<Self> {
        let test_ratio = |ratio: i64| {
            let step = lattice.step.checked_mul(ratio)?;
            let coarse = Lattice { step, ..lattice };
            let (threshold, value_count) = find_threshold(clipped, coarse, off_grid_fraction)?;
            let is_significant = value_count >= MIN_VALUE_COUNT
                && value_count as f64 * log(ratio as f64) >= MIN_EVIDENCE;
            (is_significant && is_unrounded_below(clipped, coarse, threshold, ratio))
                .then_some(Self { threshold, step })
        };
        STEP_RATIOS.into_iter().filter(|_| lattice.origin == 0).find_map(test_ratio)
    }

    pub(super) fn coarsen(self, lattice: Lattice) -> Lattice {
        Lattice { step: self.step, ..lattice }
    }
}

/// Returns the value from which the rows on `coarse` exceed 1 − `off_grid_fraction` of all rows by
/// most, and the number of distinct values on `coarse` from there.
fn find_threshold(
    clipped: &ClippedCounts,
    coarse: Lattice,
    off_grid_fraction: f64,
) -> Option<(f64, usize)> {
    let (mut surplus, mut value_count, mut mismatch_count) = (0.0, 0, 0);
    let (mut max_surplus, mut best) = (0.0, None);
    for bin in clipped.iter_bins().rev().take_while(|bin| bin.low > 0.0) {
        if bin.is_point() && coarse.contains(bin.low) {
            (surplus, value_count) = (surplus + off_grid_fraction * bin.weight, value_count + 1);
        } else {
            surplus -= (1.0 - off_grid_fraction) * bin.weight;
            mismatch_count += 1;
        }
        if surplus > max_surplus {
            (max_surplus, best, mismatch_count) = (surplus, Some((bin.low, value_count)), 0);
        } else if mismatch_count >= MAX_MISMATCH_COUNT {
            break;
        }
    }
    best
}

/// Returns `true` if the rows just below `threshold` are on `coarse` about once in `ratio`.
fn is_unrounded_below(
    clipped: &ClippedCounts,
    coarse: Lattice,
    threshold: f64,
    ratio: i64,
) -> bool {
    // The last coarse step may be partly rounded, and is skipped.
    let end = threshold - 1.5 * coarse.step();
    let examined = end - EXAMINED_STEP_COUNT * coarse.step()..end;
    let (mut on_grid_count, mut row_count) = (0.0, 0.0);
    for bin in clipped.iter_bins().filter(|bin| examined.contains(&bin.low)) {
        on_grid_count += if coarse.contains(bin.low) { bin.weight } else { 0.0 };
        row_count += bin.weight;
    }
    let chance_fraction = 1.0 / ratio as f64;
    on_grid_count < row_count * (chance_fraction + MAX_ROUNDED_FRACTION * (1.0 - chance_fraction))
}
