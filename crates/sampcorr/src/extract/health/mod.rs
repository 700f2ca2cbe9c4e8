//! Fits a model to a block of samples, and tests for deviations from it.
//!
//! Each check has a false-positive rate of about [`FALSE_POSITIVE_RATE`], corrected for all the
//! positions, lags or frequencies that it tries. A gigabyte takes some tens of thousands of checks.

mod baseline;
mod drift;
mod dropouts;
mod markov;
mod output;
mod periodogram;
mod predictability;
mod repetition;
mod short_runs;
mod spectrum;
mod stuck;

use std::ops::Range;

use rayon::prelude::*;

pub(super) use output::{OutputMonitor, ParityBiases, passes_uniformity_tests};
pub(super) use repetition::{Fingerprints, RepetitionDetector};

use self::baseline::NullModel;
use self::drift::DriftProfile;
use self::markov::MarkovFit;
use self::spectrum::{Anomaly, Segment};
use super::exact::compute_entropy;
use super::{Fault, Symbols, Toeplitz};

const FALSE_POSITIVE_RATE: f64 = 1e-9;
/// The entropy, in bits per sample, below which a source is treated as defective.
const MIN_ENTROPY: f64 = 0.005;
/// A shorter input would fail the checks by chance too often.
const MIN_CHECKED_SAMPLES: usize = 32;
/// The longest window, in samples, whose mean is subtracted before the spectral tests.
const MAX_DETREND_WINDOW: usize = 4096;

/// A context count that exceeds the length of any block.
const ALL_CONTEXTS: usize = 1 << 24;

/// Returns the critical log-likelihood ratio, with a Bonferroni correction for `test_count` tests.
fn compute_threshold(test_count: usize) -> f64 {
    libm::log(test_count.max(1) as f64 / FALSE_POSITIVE_RATE)
}

/// Returns the Chernoff exponent of a chi-square statistic that is `ratio` times its
/// `degrees_of_freedom`.
fn compute_chi_square_exponent(ratio: f64, degrees_of_freedom: f64) -> f64 {
    if ratio > 1.0 { degrees_of_freedom / 2.0 * (ratio - 1.0 - libm::log(ratio)) } else { 0.0 }
}

/// Returns the value that a centred sum exceeds with probability at most e^-`exponent`, given its
/// `variance` and the bound `max_term` on its terms.
fn compute_bernstein_bound(variance: f64, max_term: f64, exponent: f64) -> f64 {
    let skew = max_term * exponent / 3.0;
    skew + (skew * skew + 2.0 * exponent * variance).sqrt()
}

/// The amount of a block that the expensive checks use. The other checks use all of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct CheckBudget {
    /// The approximate number of positions whose contexts are counted to estimate the order.
    pub context_count: usize,
    /// The approximate number of fingerprints for repetition detection.
    pub fingerprint_count: usize,
    /// The length, in samples, of a segment for the spectral tests.
    pub segment_len: usize,
    /// Whether to test five such segments and one four times as long, instead of only the last.
    pub is_thorough: bool,
}

/// The model fitted to a block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Model {
    /// The estimated Markov order.
    pub order: usize,
    /// If the source drifts, the window length over which it is stationary.
    pub window: Option<usize>,
    /// The Shannon entropy, in bits per sample.
    pub entropy: f64,
    /// An estimate of the min-entropy, in bits per sample.
    pub min_entropy: f64,
    /// The lowest order whose loss in fit is negligible.
    pub adequate_order: usize,
}

/// Returns the order to extract at if the estimate is `found`. The memory of real bits decays
/// gradually, so two more orders cover dependence that is too weak to detect.
pub(super) fn add_order_margin(found: usize, symbols: &Symbols) -> usize {
    let margin = if found > 0 && symbols.alphabet_size() == 2 { 2 } else { 0 };
    (found + margin).min(get_max_order(symbols))
}

/// Returns the highest order that extraction supports for the alphabet of `symbols`.
pub(super) fn get_max_order(symbols: &Symbols) -> usize {
    (1usize << 16).ilog(symbols.alphabet_size()) as usize
}

/// Fits a model to `symbols` and runs the health checks, allowing memory of at least `min_order`.
pub(super) fn fit_model(
    symbols: &Symbols,
    min_order: usize,
    budget: CheckBudget,
) -> Result<Model, Fault> {
    let profile = DriftProfile::new(symbols);
    let mut markov_fit = MarkovFit::fit(symbols, budget.context_count);
    // A small sample suffices to confirm independence, but a positive order needs more contexts.
    let refit_contexts = match markov_fit.order {
        0 if profile.suggests_memory() => ALL_CONTEXTS,
        0 => 0,
        _ => 1 << 20,
    };
    if refit_contexts > budget.context_count {
        markov_fit = MarkovFit::fit(symbols, refit_contexts);
    }
    if markov_fit.order > 0 && profile.may_drift() {
        markov_fit.adjust_for_drift(symbols);
    }
    let mut model = markov_fit.to_model();
    let Model { order, entropy, .. } = model;
    if symbols.len() < MIN_CHECKED_SAMPLES {
        return Ok(model);
    }
    stuck::check(symbols, order)?;
    if entropy < MIN_ENTROPY {
        return Err(Fault::Predictable { entropy });
    }
    let max_order = markov::get_max_fitted_order(symbols).max(min_order);
    if order > max_order {
        let ranges = [get_tail_range(symbols, 4 * budget.segment_len)]
            .into_iter()
            .chain(profile.find_most_deviant_range());
        return Err(spectrum::classify_fault(symbols, ranges, max_order));
    }
    model.window = profile.find_stationary_window(add_order_margin(order, symbols));
    loop {
        let order = add_order_margin(model.order, symbols).max(min_order);
        let segments = choose_segments(symbols, &profile, model.window, budget);
        let anomalies = segments.par_iter().map(|segment| {
            spectrum::find_anomaly(symbols, segment, model.order, order)
                .map(|anomaly| (segment, anomaly))
        });
        match anomalies.find_map_first(|anomaly| anomaly) {
            None => return Ok(model),
            // Memory can be significant, yet too weak for the code length to select its order.
            Some((_, Anomaly::Autocorrelation { lag, .. })) if lag <= max_order => {
                (model.order, model.adequate_order) = (lag, lag);
                model.window = profile.find_stationary_window(add_order_margin(lag, symbols));
            }
            // Drift that is too smooth for the profile disappears in a shorter window.
            Some((segment, Anomaly::ExcessPower))
                if segment.detrend_window / 4 >= profile.get_min_window(order) =>
            {
                model.window = Some(segment.detrend_window / 4);
            }
            Some((_, Anomaly::Deterministic)) => return Err(Fault::Predictable { entropy: 0.0 }),
            Some((segment, _)) => {
                return Err(spectrum::classify_fault(symbols, [segment.range.clone()], max_order));
            }
        }
    }
}

/// Tests that `symbols` are no more predictable than `model` allows when it is extracted from at
/// `order`.
pub(super) fn check_predictability(
    symbols: &Symbols,
    model: &Model,
    order: usize,
    budget: CheckBudget,
) -> Result<(), Fault> {
    let model = NullModel { order, window: model.window, entropy: model.entropy };
    short_runs::check(symbols, model, budget)?;
    dropouts::check(symbols, model, budget)?;
    predictability::check_codes(symbols, model, budget)?;
    predictability::find_better_predictor(symbols, model, budget)
        .map_or(Ok(()), |(fault, _)| Err(fault))
}

/// Replaces `fault` by [`Fault::Loop`] if `symbols` repeat, which also causes autocorrelation,
/// periodicity or long memory.
pub(super) fn reclassify_as_loop(fault: Fault, symbols: &Symbols, budget: CheckBudget) -> Fault {
    if matches!(fault, Fault::Stuck { .. } | Fault::Predictable { .. } | Fault::Loop { .. }) {
        return fault;
    }
    let entropy = compute_entropy(symbols.counts());
    let model = Model { order: 8, window: None, entropy, min_entropy: 0.0, adequate_order: 8 };
    RepetitionDetector::default()
        .check(&Fingerprints::new(symbols, &model, budget.fingerprint_count), 0)
        .err()
        .unwrap_or(fault)
}

/// Tests `symbols` against the min-entropy bound of `toeplitz`.
pub(super) fn check_min_entropy(
    symbols: &Symbols,
    toeplitz: &Toeplitz,
    budget: CheckBudget,
) -> Result<Model, Fault> {
    let markov_fit = MarkovFit::fit(symbols, budget.context_count);
    let (order, claimed) = (markov_fit.order, toeplitz.min_entropy().per_sample());
    let window = DriftProfile::new(symbols).find_stationary_window(order);
    let model = Model { window, ..markov_fit.to_model() };
    let null_model = NullModel { order, window, entropy: model.entropy };
    if symbols.len() >= MIN_CHECKED_SAMPLES {
        stuck::check(symbols, order)?;
    }
    // No code is shorter than the min-entropy, whatever the source.
    let codes = predictability::find_shortest_codes(symbols, budget);
    let code_bound =
        codes.iter().map(|code| code.get_entropy_bound()).fold(markov_fit.entropy_bound, f64::min);
    // The frequency of correct predictions is a bound only if each hash block could be as
    // predictable throughout. A fixed pattern of strong and weak samples rules that out.
    let predictor = predictability::find_better_predictor(symbols, null_model, budget);
    let predictor_bound = predictor.map_or(f64::INFINITY, |(_, accuracy)| -libm::log2(accuracy));
    let is_periodic = || matches!(fit_model(symbols, 0, budget), Err(Fault::Periodic { .. }));
    let drifts_in_block = window.is_some_and(|window| 8 * window < toeplitz.block());
    let stationary_bound = match drifts_in_block {
        true => predictor_bound,
        false => markov_fit.compute_min_entropy_bound().min(predictor_bound),
    };
    if claimed > stationary_bound && !is_periodic() {
        let measured = stationary_bound.min(code_bound);
        return Err(Fault::InsufficientEntropy { claimed, measured });
    }
    if claimed > code_bound {
        return Err(Fault::InsufficientEntropy { claimed, measured: code_bound });
    }
    short_runs::check(symbols, null_model, budget).or_else(|fault| is_periodic().ok_or(fault))?;
    Ok(model)
}

fn get_tail_range(symbols: &Symbols, len: usize) -> Range<usize> {
    symbols.len().saturating_sub(len)..symbols.len()
}

/// Chooses the segments for the spectral tests. The end of the block comes first, because a
/// persistent fault is present there.
fn choose_segments(
    symbols: &Symbols,
    profile: &DriftProfile,
    window: Option<usize>,
    budget: CheckBudget,
) -> Vec<Segment> {
    let (len, size) = (symbols.len(), budget.segment_len);
    let mut ranges = vec![get_tail_range(symbols, size)];
    if budget.is_thorough && len > size {
        let starts = (0..4).map(|quarter| quarter * (len - size) / 4);
        ranges.extend(starts.map(|start| start..start + size));
        ranges.push(get_tail_range(symbols, 4 * size));
    }
    let (detrend_window, has_drift) =
        (window.unwrap_or(MAX_DETREND_WINDOW).min(MAX_DETREND_WINDOW), window.is_some());
    let regular = ranges.into_iter().map(|range| Segment { range, detrend_window, has_drift });
    // The most deviant range may be only a step in the bias, which the shortest window removes.
    regular
        .chain(profile.find_most_deviant_range().map(|range| Segment {
            range,
            detrend_window: 64,
            has_drift,
        }))
        .collect()
}

/// Returns the number of samples that the checks need to detect memory of `order` on `alphabet`
/// symbols.
pub(super) fn get_min_sample_count(alphabet: usize, order: usize) -> u64 {
    match (alphabet as u64).saturating_pow(order as u32 + 1) {
        _ if order == 0 => 2000,
        cells if cells > markov::MAX_TABLE_CELLS as u64 => u64::MAX,
        cells => 5 * cells,
    }
}
