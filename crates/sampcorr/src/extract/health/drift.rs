//! Estimates the window over which a source is stationary, from differences between adjacent
//! segments.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u64x8};

use super::{compute_bernstein_bound, compute_chi_square_exponent};
use crate::cpu::vectorized;
use crate::extract::lanes::{split_padded, sum_lanes};
use crate::extract::symbols::{Ranks, look_up_bytes, mark_changes, mark_increases};
use crate::extract::{Bits, Symbols};

/// The length of the shortest segment, in samples.
const BASE_SEGMENT_LEN: usize = 256;
/// The critical log-likelihood ratio for drift. It is lower than for a fault, because a false
/// positive only reduces the yield.
const DRIFT_THRESHOLD: f64 = 16.0;
/// The segments that are compared to find the most deviant have this power of two times the base
/// length.
const DEVIATION_LEVEL: usize = 3;
/// The length of the range around that segment that the spectral tests examine.
const DEVIANT_RANGE_LEN: usize = 1 << 13;

/// Returns tables of a score from 0 to 1 for each rank, whose means reveal a change in the
/// distribution: the mid-rank, and its distance from the median.
pub(super) fn compute_scores(symbols: &Symbols) -> Vec<Vec<f32>> {
    if symbols.alphabet_size() == 2 {
        return vec![vec![0.0, 1.0]];
    }
    let mut cumulative_count = 0;
    let mut to_mid_rank = |&count: &u64| {
        cumulative_count += count;
        (2 * cumulative_count - count) as f32 / (2 * symbols.len()) as f32
    };
    let mid_ranks: Vec<f32> = symbols.counts().iter().map(&mut to_mid_rank).collect();
    let spreads = mid_ranks.iter().map(|mid_rank| (2.0 * mid_rank - 1.0).abs()).collect();
    vec![mid_ranks, spreads]
}

/// The variation of the scores and of the transitions between samples along a block.
pub(super) struct DriftProfile {
    len: usize,
    alphabet: usize,
    scores: Vec<Series>,
    /// The rate of changes and, for more than two values, the rate of increases.
    transitions: Vec<Series>,
}

struct Series {
    /// The mean and variance of one sample's score.
    mean: f64,
    variance: f64,
    /// One for each segment length: `BASE_SEGMENT_LEN`, twice that, and so on.
    levels: Vec<Level>,
    /// The start of the segment that is furthest from the mean, and its z-score.
    most_deviant: (usize, f64),
}

/// Statistics of the differences between the sums over the two halves of each segment.
struct Level {
    span: usize,
    count: f64,
    /// Their mean square divided by `span`, which is the variance per sample of a stationary
    /// source.
    variance: f64,
    max_difference: f64,
}

impl DriftProfile {
    pub(super) fn new(symbols: &Symbols) -> Self {
        let (scores, transitions) = match &symbols.ranks {
            Ranks::Binary(bits) => {
                // Only the 63 transitions within each word are counted.
                let [ones, changes] = vectorized!(simd => {
                    Series::from_bits(simd, bits, #[inline(always)] |word| [word, (word ^ word << 1) >> 1])
                });
                (vec![ones], vec![changes])
            }
            Ranks::Wide(ranks) => {
                let from_score =
                    |score: &Vec<f32>| Series::from_scores(ranks, symbols.counts(), score);
                let from_transitions = |transitions: Bits| vectorized!(simd => Series::from_bits(simd, &transitions, #[inline(always)] |word| [word]));
                let transitions = [mark_changes(ranks), mark_increases(ranks)]
                    .into_iter()
                    .flat_map(from_transitions);
                (compute_scores(symbols).iter().map(from_score).collect(), transitions.collect())
            }
        };
        Self { len: symbols.len(), alphabet: symbols.alphabet_size(), scores, transitions }
    }

    /// Returns `true` for stationary bits whose rate of changes differs from that of independent
    /// bits.
    pub(super) fn suggests_memory(&self) -> bool {
        let (variance, changes) = (self.scores[0].variance, self.transitions[0].mean * 64.0 / 63.0);
        let correlation = 1.0 - changes / (2.0 * variance);
        self.alphabet == 2
            && correlation.abs() * (self.len as f64).sqrt() > 5.0
            && self.find_stationary_window(0).is_none()
    }

    /// Returns `true` if a source with apparent memory drifts, or is too short to test for drift.
    pub(super) fn may_drift(&self) -> bool {
        self.len < 1 << 17 || self.find_stationary_window(1).is_some()
    }

    /// Returns the window length over which a source of `order` is stationary, or `None` if it does
    /// not drift.
    pub(super) fn find_stationary_window(&self, order: usize) -> Option<usize> {
        let drift_span = if order == 0 {
            let find_first = |series: &Series| series.find_drift_span(0, series.variance, 1.0);
            self.scores.iter().filter_map(find_first).min()
        } else {
            self.iter_series().filter_map(Series::find_drift_span_with_memory).min()
        };
        drift_span.map(|span| self.get_min_window(order).max(span / 8))
    }

    /// Returns the shortest window in which each context of `order` has enough samples to yield
    /// output.
    pub(super) fn get_min_window(&self, order: usize) -> usize {
        match order {
            0 if self.alphabet == 2 => 64,
            0 => BASE_SEGMENT_LEN,
            _ => {
                (16 * self.alphabet.pow(order as u32)).next_power_of_two().max(2 * BASE_SEGMENT_LEN)
            }
        }
    }

    /// Returns the range that deviates most from the rest of the block, if the deviation is
    /// significant.
    pub(super) fn find_most_deviant_range(&self) -> Option<Range<usize>> {
        let (start, z_score) = self
            .iter_series()
            .map(|series| series.most_deviant)
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        let last_start = self.len.checked_sub(DEVIANT_RANGE_LEN)?;
        let start = (start + (BASE_SEGMENT_LEN << DEVIATION_LEVEL) / 2)
            .saturating_sub(DEVIANT_RANGE_LEN / 2)
            .min(last_start);
        (z_score > 5.0).then_some(start..start + DEVIANT_RANGE_LEN)
    }

    fn iter_series(&self) -> impl Iterator<Item = &Series> {
        self.scores.iter().chain(&self.transitions)
    }
}

impl Series {
    /// Creates a series for each of the masks that `compute_masks` returns for the words of `bits`.
    #[inline(always)]
    fn from_bits<S: Simd, const N: usize>(
        simd: S,
        bits: &Bits,
        compute_masks: impl Fn(u64x8<S>) -> [u64x8<S>; N],
    ) -> [Self; N] {
        let segment_count = bits.len() / BASE_SEGMENT_LEN;
        let (tiles, last) =
            split_padded::<_, 64>(&bits.words()[..segment_count * BASE_SEGMENT_LEN / 64]);
        let mut sums_by_series = [(); N].map(|()| Vec::with_capacity(tiles.len() + 1));
        for tile in tiles.iter().chain([&last]) {
            for (series_index, sums) in sums_by_series.iter_mut().enumerate() {
                let mut ones = [u64x8::splat(simd, 0); 8];
                for (ones, words) in ones.iter_mut().zip(tile.as_chunks::<8>().0) {
                    *ones =
                        compute_masks(u64x8::from_slice(simd, words))[series_index].count_ones();
                }
                let [a, b, c, d, e, f, g, h] = ones;
                let low = a.relaxed_narrow(b).relaxed_narrow(c.relaxed_narrow(d));
                let high = e.relaxed_narrow(f).relaxed_narrow(g.relaxed_narrow(h));
                let ones: u8x64<S> = low.relaxed_narrow(high);
                sums.push(ones.pairwise_widening_add().pairwise_widening_add().to_array());
            }
        }
        sums_by_series.map(|sums| {
            let sums = &sums.as_flattened()[..segment_count];
            let (total, sums) = vectorized!(_ => {
                (sums.iter().sum::<u32>(), sums.iter().map(|&sum| sum as f32).collect())
            });
            let fraction = f64::from(total) / (BASE_SEGMENT_LEN * segment_count.max(1)) as f64;
            Self::new(sums, fraction, fraction * (1.0 - fraction))
        })
    }

    /// The test is valid for any score, so scores are rounded to bytes.
    fn from_scores(ranks: &[u16], counts: &[u64], score: &[f32]) -> Self {
        let score: Vec<u8> = score.iter().map(|score| (255.0 * score).round() as u8).collect();
        let moment = |power| -> f64 {
            let term = |(&n, &s): (&u64, &u8)| n as f64 * (f64::from(s) / 255.0).powi(power);
            counts.iter().zip(&score).map(term).sum::<f64>() / ranks.len() as f64
        };
        let scores = look_up_bytes(ranks, &score);
        let mut sums = vec![0.0; ranks.len() / BASE_SEGMENT_LEN];
        vectorized!(_ => for (sum, segment) in sums.iter_mut().zip(scores.as_chunks::<BASE_SEGMENT_LEN>().0) {
            *sum = f32::from(segment.iter().map(|&score| u16::from(score)).sum::<u16>()) / 255.0;
        });
        Self::new(sums, moment(1), moment(2) - moment(1).powi(2))
    }

    fn new(mut sums: Vec<f32>, mean: f64, variance: f64) -> Self {
        let (mut levels, mut most_deviant) = (Vec::<Level>::new(), (0, 0.0));
        while let (pairs @ [_, ..], _) = sums.as_chunks::<2>() {
            let (half, count) = (BASE_SEGMENT_LEN << levels.len(), pairs.len() as f64);
            let (squares, max_difference, pair_sums) = vectorized!(_ => {
                let square = |[a, b]: [f32; 2]| (a - b) * (a - b);
                // Non-negative floats are ordered like their bit patterns.
                let max_difference = pairs.iter().map(|&[a, b]| (a - b).abs().to_bits()).fold(0, u32::max);
                let mut pair_sums = vec![0.0; pairs.len()];
                pair_sums.iter_mut().zip(pairs).for_each(|(sum, [a, b])| *sum = a + b);
                (sum_lanes(pairs, square), max_difference, pair_sums)
            });
            let variance = f64::from(squares) / count / (2 * half) as f64;
            if levels.len() == DEVIATION_LEVEL && variance > 0.0 {
                let mean = (mean * half as f64) as f32;
                let abs_deviation_bits = |sum: &f32| (sum - mean).abs().to_bits();
                let distance =
                    vectorized!(_ => sums.iter().map(abs_deviation_bits).fold(0, u32::max));
                let index =
                    sums.iter().rposition(|sum| abs_deviation_bits(sum) == distance).unwrap_or(0);
                let deviation = (variance * half as f64).sqrt();
                most_deviant = (index * half, f64::from(f32::from_bits(distance)) / deviation);
            }
            let max_difference = f32::from_bits(max_difference).into();
            levels.push(Level { span: 2 * half, count, variance, max_difference });
            sums = pair_sums;
        }
        Self { mean, variance, levels, most_deviant }
    }

    /// Returns the shortest span, from `start_level` on, whose halves differ more than `variance`
    /// allows. One event changes a sum by at most `max_term`.
    fn find_drift_span(&self, start_level: usize, variance: f64, max_term: f64) -> Option<usize> {
        let has_drift = |level: &&Level| {
            let expected = variance * level.span as f64;
            // Sums of a few rare events have heavier tails than normal ones.
            let degrees_of_freedom = level.count / (1.0 + max_term * max_term / expected);
            compute_chi_square_exponent(level.variance / variance, degrees_of_freedom)
                > DRIFT_THRESHOLD
                || level.max_difference
                    > compute_bernstein_bound(
                        expected,
                        max_term,
                        DRIFT_THRESHOLD + libm::log(level.count),
                    )
        };
        // A constant score varies only by rounding error.
        self.levels[start_level..]
            .iter()
            .find(has_drift)
            .map(|level| level.span)
            .filter(|_| variance > 1e-7)
    }

    /// Like `find_drift_span`, but starts above the correlation length, below which memory also
    /// changes the variance of sums.
    fn find_drift_span_with_memory(&self) -> Option<usize> {
        let correlation_length = |level: &Level| (level.variance / self.variance).max(1.0);
        let base_level = self
            .levels
            .iter()
            .position(|level| level.span as f64 >= 64.0 * correlation_length(level))?;
        let base = &self.levels[base_level];
        let variance = base.variance * (1.1 + 4.0 * (2.0 / base.count).sqrt());
        (base.count >= 32.0)
            .then(|| self.find_drift_span(base_level + 1, variance, correlation_length(base)))?
    }
}
