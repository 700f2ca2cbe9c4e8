//! Selection of the bases to test for heaping.

use super::Bases;
use crate::cpu::vectorized;
use crate::repair::Heaping;
use crate::repair::grid::Grid;
use crate::repair::grid::decimal::{count_decimal_places, decimal_exponent};
use crate::repair::sketch::ClippedCounts;

/// The significands of the default bases: units, pairs, halves, dozens, quarters and eighths.
const BASE_SIGNIFICANDS: [i64; 6] = [1, 2, 5, 12, 25, 125];
/// A quarter of an hour, half an hour and an hour, in minutes.
const MINUTE_BASES: [f64; 3] = [15.0, 30.0, 60.0];
/// The maximum number of multiples of a base in the central range.
const MAX_MULTIPLE_COUNT: f64 = 16_384.0;

/// The number of powers of ten by which the significands are multiplied.
const DECADE_COUNT: u32 = 9;
/// The number of decimal places that the significands add to the smallest base.
const EXTRA_DECIMAL_PLACES: i32 = 2;
/// The maximum magnitude of a value, in units, at which divisibility is exact.
const MAX_EXACT_UNIT_COUNT: f64 = 1e14;
/// The rounding error that is tolerated in the ratio of a base to the grid step.
const RATIO_TOLERANCE: f64 = 1e-6;
/// A column with fewer rows than this per distinct value is sparse.
const MIN_DENSE_ROWS_PER_VALUE: f64 = 3.0;
/// In a sparse column, the multiples of a base must hold this many rows,
const MIN_MULTIPLE_ROW_COUNT: f64 = 3.0;
/// and this many standard deviations more than expected.
const PREFILTER_Z_SCORE: f64 = 1.5;

/// Lists the declared or default bases that are multiples of the grid step and larger than it. A
/// default base must also be at most half as long as `central_range`. Returns `None` if none is.
pub(super) fn list_candidates(
    heaping: &Heaping,
    grid: &Grid,
    central_range: (f64, f64),
    row_count: f64,
) -> Option<Bases> {
    let span = central_range.1 - central_range.0;
    let step = grid.step().unwrap_or(0.0);
    let is_declared = matches!(heaping, Heaping::Bases(_));
    let max_multiple_count =
        if is_declared { MAX_MULTIPLE_COUNT } else { MAX_MULTIPLE_COUNT.min(row_count) };
    let min_base = (1.5 * step).max(span / max_multiple_count);
    let max_base = 0.5 * span;
    let mut bases =
        Bases { exponent: decimal_exponent(min_base) - EXTRA_DECIMAL_PLACES, sizes: Vec::new() };
    if let Heaping::Bases(declared) = heaping {
        bases.exponent = -declared.iter().filter_map(|&base| count_decimal_places(base)).max()?;
        bases.sizes = declared.iter().filter_map(|&base| bases.to_units(base)).collect();
    } else {
        let decimal_sizes = (0..DECADE_COUNT)
            .flat_map(|power| BASE_SIGNIFICANDS.map(|digits| digits * 10i64.pow(power)));
        let minute_sizes = MINUTE_BASES.iter().filter_map(|&base| bases.to_units(base));
        bases.sizes = decimal_sizes.chain(minute_sizes).collect();
    }
    let is_usable = |&size: &i64| {
        let base = bases.to_value(size);
        let is_on_grid = grid
            .step()
            .is_none_or(|step| (base / step + RATIO_TOLERANCE).fract() < 2.0 * RATIO_TOLERANCE);
        is_on_grid && base >= min_base && (base <= max_base || is_declared)
    };
    let mut sizes: Vec<i64> = bases.sizes.iter().copied().filter(is_usable).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let is_exact =
        central_range.0.abs().max(central_range.1.abs()) < MAX_EXACT_UNIT_COUNT * bases.to_value(1);
    (is_exact && !sizes.is_empty()).then_some(Bases { sizes, ..bases })
}

/// Returns the sizes of `bases` that can be the first to be selected. On a sparse column the full
/// test is slow, so only bases whose multiples hold more rows than expected pass.
pub(super) fn prefilter_sizes(clipped: &ClippedCounts, grid: &Grid, bases: &Bases) -> Vec<i64> {
    let is_sparse = clipped.total_count()
        < MIN_DENSE_ROWS_PER_VALUE * clipped.iter_bins().len() as f64
        && clipped.is_exact();
    let step = grid.step().filter(|&step| is_sparse && grid.step_at(clipped.quantile(1.0)) == step);
    let Some(step) = step else { return bases.sizes.clone() };
    let (values, counts): (Vec<f64>, Vec<i64>) =
        clipped.iter_bins().map(|bin| (bin.low, bin.weight as i64)).unzip();
    let has_excess = |size: &i64| {
        let inverse_base = 1.0 / bases.to_value(*size);
        let observed = vectorized!(_ => {
            let count_if_multiple = |(value, &count): (&f64, &i64)| {
                let quotient = value * inverse_base;
                let error = (quotient - quotient.round_ties_even()).abs();
                count * i64::from(error < 0.25 * step * inverse_base)
            };
            values.iter().zip(&counts).map(count_if_multiple).sum::<i64>()
        });
        let (observed, expected) = (observed as f64, clipped.total_count() * step * inverse_base);
        observed >= MIN_MULTIPLE_ROW_COUNT
            && observed - expected
                > PREFILTER_Z_SCORE * (expected * (1.0 - step * inverse_base)).sqrt()
    };
    bases.sizes.iter().copied().filter(has_excess).collect()
}
