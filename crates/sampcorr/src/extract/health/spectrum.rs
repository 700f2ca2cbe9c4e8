//! Tests the residuals of a model for autocorrelation and periodicity, at every lag and frequency.

use std::ops::Range;

use super::drift::compute_scores;
use super::periodogram::compute_power_and_autocorrelation;
use super::{
    MAX_DETREND_WINDOW, compute_bernstein_bound, compute_chi_square_exponent, compute_threshold,
};
use crate::cpu::vectorized;
use crate::extract::lanes::sum_lanes;
use crate::extract::symbols::Ranks;
use crate::extract::{Fault, Symbols};

/// No real source fits a model exactly. A deviation of fewer nats per sample than this is left to
/// the output tests: a correlation of 0.02, or a periodic bias of ±0.01 on a fair bit.
const TOLERATED_DIVERGENCE: f64 = 2e-4;

/// A range of samples to test, and the window length over which their mean is subtracted.
pub(super) struct Segment {
    pub range: Range<usize>,
    pub detrend_window: usize,
    pub has_drift: bool,
}

/// A significant structure in the residuals.
pub(super) enum Anomaly {
    Autocorrelation {
        lag: usize,
    },
    /// A band of frequencies has too much power.
    ExcessPower,
    /// The model predicts every sample.
    Deterministic,
}

/// Tests `segment` for structure that a Markov chain of `order` does not explain. At least
/// `required_order` is fitted.
pub(super) fn find_anomaly(
    symbols: &Symbols,
    segment: &Segment,
    required_order: usize,
    order: usize,
) -> Option<Anomaly> {
    // With few samples per context, the fit would absorb the noise itself.
    let supported_order = (segment.range.len() / 16).max(1).ilog(symbols.alphabet_size()) as usize;
    let fitted = order.min(supported_order.max(required_order));
    compute_scores(symbols).iter().enumerate().find_map(|(index, score)| {
        let Some(spectrum) = Spectrum::new(
            compute_residuals(symbols, segment, score, fitted),
            segment.detrend_window,
            1,
        ) else {
            let covers_block = 8 * segment.range.len() >= symbols.len();
            return (index == 0 && covers_block && symbols.alphabet_size() > 2)
                .then_some(Anomaly::Deterministic);
        };
        let autocorrelation =
            spectrum.find_autocorrelation(order).map(|(lag, _)| Anomaly::Autocorrelation { lag });
        autocorrelation.or_else(|| spectrum.has_excess_power().then_some(Anomaly::ExcessPower))
    })
}

/// Classifies a fault that no order up to `max_order` explains, from the first of `ranges` in which
/// it is significant.
pub(super) fn classify_fault(
    symbols: &Symbols,
    ranges: impl IntoIterator<Item = Range<usize>>,
    max_order: usize,
) -> Fault {
    let classify = |range: &Range<usize>, score: &[f32]| {
        let spectrum = |detrend_window| {
            let segment = Segment { range: range.clone(), detrend_window, has_drift: false };
            Spectrum::new(compute_residuals(symbols, &segment, score, 0), detrend_window, 2)
        };
        let undetrended = spectrum(range.len())?;
        let (period, variance_fraction) = undetrended.find_strongest_line();
        let is_line = variance_fraction * undetrended.len > 2.0 * undetrended.threshold
            && 16.0 * period < undetrended.len;
        // A periodic component causes a correlation of about its fraction of the variance at many
        // lags.
        match spectrum(MAX_DETREND_WINDOW)?.find_autocorrelation(max_order) {
            Some((_, correlation)) if is_line && correlation.abs() < 5.0 * variance_fraction => {}
            None if is_line => {}
            Some((lag, correlation)) if lag > max_order + 1 => {
                return Some(Fault::Autocorrelation { lag, correlation });
            }
            _ => return None,
        }
        Some(Fault::Periodic { period })
    };
    let scores = compute_scores(symbols);
    let classify_range = |range| scores.iter().find_map(|score| classify(&range, score));
    ranges.into_iter().find_map(classify_range).unwrap_or(Fault::LongMemory { max_order })
}

struct Spectrum {
    len: f64,
    detrend_window: f64,
    /// The periodogram, scaled so that white noise has mean 1.
    power: Vec<f32>,
    /// The circular correlation at each lag, up to half the transform size.
    correlations: Vec<f32>,
    /// The critical value of a correlation.
    limit: f64,
    /// The critical value as a log-likelihood ratio.
    threshold: f64,
}

impl Spectrum {
    /// Returns `None` if `values` are all zero. A `padding` of 2 makes the correlation linear
    /// instead of circular, so that lags do not alias.
    fn new(values: Vec<f32>, detrend_window: usize, padding: usize) -> Option<Self> {
        let (len, size) = (values.len() as f64, padding * values.len().next_power_of_two());
        // Bursts and rare events increase the sampling variance of a correlation.
        let (mut energy, mut variance) = (0.0, 0.0);
        let max_magnitude = vectorized!(_ => {
            for chunk in values.chunks(64) {
                let local = f64::from(sum_lanes(chunk, |value| value * value));
                energy += local;
                variance += local * local / chunk.len() as f64;
            }
            f64::from(find_max_magnitude(&values))
        });
        if energy < 1e-9 * len {
            return None;
        }
        let limit = compute_bernstein_bound(
            variance,
            max_magnitude * max_magnitude,
            compute_threshold(size),
        ) / energy;

        let (mut power, mut correlations) =
            compute_power_and_autocorrelation(&values, size, (1.0 / energy) as f32);
        let (detrend_window, white_noise_scale) =
            (detrend_window as f64, 1.0 - 1.0 / detrend_window as f32);
        power.iter_mut().for_each(|power| *power *= white_noise_scale);
        // At half the transform size, each pair is counted twice.
        correlations[size / 2] /= 2.0;
        power[size / 2] /= 2.0;
        let threshold = len * limit * limit / 2.0;
        Some(Self { len, detrend_window, power, correlations, limit, threshold })
    }

    /// Returns the lag and the value of the strongest correlation at a lag above `order`, if it is
    /// significant.
    fn find_autocorrelation(&self, order: usize) -> Option<(usize, f64)> {
        let higher_lags = self.correlations.get(order + 1..)?;
        let max_magnitude = vectorized!(_ => find_max_magnitude(higher_lags));
        // Subtracting a mean makes its samples slightly negatively correlated.
        if f64::from(max_magnitude)
            <= (self.limit + 1.0 / self.detrend_window).max((2.0 * TOLERATED_DIVERGENCE).sqrt())
        {
            return None;
        }
        let index = higher_lags.iter().position(|value| value.abs() == max_magnitude)?;
        Some((order + 1 + index, higher_lags[index].into()))
    }

    /// Returns `true` if any band, from one bin to a quarter of the spectrum, has significantly too
    /// much power.
    fn has_excess_power(&self) -> bool {
        let threshold = self.threshold.max(TOLERATED_DIVERGENCE * self.len);
        // With padding, adjacent bins are not independent.
        let independent = self.len / 2.0 / (self.power.len() - 1) as f64;
        let (mut bands, mut width) = (self.power[1..].to_vec(), 1.0);
        while bands.len() >= 4 {
            let strongest = f64::from(vectorized!(_ => find_max_magnitude(&bands))) / width;
            if compute_chi_square_exponent(strongest, 2.0 * f64::max(1.0, width * independent))
                > threshold
            {
                return true;
            }
            bands = bands.as_chunks().0.iter().map(|[a, b, c, d]| (a + b) + (c + d)).collect();
            width *= 4.0;
        }
        false
    }

    /// Returns the period of the strongest frequency, and its fraction of the variance.
    fn find_strongest_line(&self) -> (f64, f64) {
        let size = 2.0 * (self.power.len() - 1) as f64;
        let bins = 1..self.power.len();
        let peak = bins.max_by(|&a, &b| self.power[a].total_cmp(&self.power[b])).unwrap_or(1);
        let peak_power = self.power[peak - 1..].iter().take(3).sum::<f32>();
        (size / peak as f64, 2.0 * f64::from(peak_power) / size)
    }
}

/// Returns each sample's score, less the mean score in its context of `order` samples and less the
/// local mean.
fn compute_residuals(
    symbols: &Symbols,
    segment: &Segment,
    score: &[f32],
    order: usize,
) -> Vec<f32> {
    let range = segment.range.clone();
    let mut values: Vec<f32> = match &symbols.ranks {
        Ranks::Wide(ranks) => ranks[range.clone()].iter().map(|&r| score[usize::from(r)]).collect(),
        Ranks::Binary(bits) => {
            let mut values = vec![[0.0; 32]; range.len().div_ceil(32)];
            vectorized!(_ => for (index, values) in values.iter_mut().enumerate() {
                let word = bits.read_word(range.start + 32 * index) as u32;
                *values = std::array::from_fn(|bit| (word >> bit & 1) as f32);
            });
            values.into_flattened()
        }
    };
    values.truncate(range.len());
    let detrend = |values: &mut [f32]| {
        vectorized!(_ => for chunk in values.chunks_mut(segment.detrend_window) {
            let mean = sum_lanes(chunk, |value| value) / chunk.len() as f32;
            chunk.iter_mut().for_each(|value| *value -= mean);
        })
    };
    if order > 0 {
        let contexts = compute_contexts(symbols, range, order);
        // Under drift the two means are confounded, so they are subtracted alternately.
        for _ in 0..if segment.has_drift { 6 } else { 1 } {
            values[..order].fill(0.0);
            subtract_context_means(
                &mut values[order..],
                &contexts,
                symbols.alphabet_size().pow(order as u32),
            );
            detrend(&mut values);
        }
    } else {
        detrend(&mut values);
    }
    values
}

/// Subtracts from each of `values` the mean of those with the same one of `count` contexts.
fn subtract_context_means(values: &mut [f32], contexts: &[u16], count: usize) {
    let mut totals = vec![[0.0; 2]; count];
    for (&value, &context) in values.iter().zip(contexts) {
        let [sum, count] = &mut totals[usize::from(context)];
        (*sum, *count) = (*sum + f64::from(value), *count + 1.0);
    }
    let means: Vec<f32> = totals.iter().map(|[sum, count]| (sum / count) as f32).collect();
    values.iter_mut().zip(contexts).for_each(|(value, &index)| *value -= means[usize::from(index)]);
}

/// Returns the context index of each sample in `range` after the first `order`, followed by
/// padding.
fn compute_contexts(symbols: &Symbols, range: Range<usize>, order: usize) -> Vec<u16> {
    let starts = range.start..range.end - order;
    match &symbols.ranks {
        Ranks::Binary(bits) => {
            let (mut contexts, mask) = (vec![[0; 16]; starts.len().div_ceil(16)], (1 << order) - 1);
            vectorized!(_ => for (contexts, index) in contexts.iter_mut().zip(starts.clone().step_by(16)) {
                let word = bits.read_word(index) as u32;
                *contexts = std::array::from_fn(|step| (word >> step & mask) as u16);
            });
            contexts.into_flattened()
        }
        Ranks::Wide(ranks) => {
            let (mut contexts, alphabet) =
                (vec![0u16; starts.len()], symbols.alphabet_size() as u16);
            for lag in 0..order {
                let digits = contexts.iter_mut().zip(&ranks[range.start + lag..]);
                digits.for_each(|(context, rank)| *context = *context * alphabet + rank);
            }
            contexts
        }
    }
}

#[inline(always)]
fn find_max_magnitude(values: &[f32]) -> f32 {
    // Non-negative floats are ordered like their bit patterns.
    f32::from_bits(values.iter().map(|value| value.abs().to_bits()).fold(0, u32::max))
}
