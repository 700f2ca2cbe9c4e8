//! The min-entropy estimators of NIST SP 800-90B for sources that may have memory, section 6.3.

mod bit_string;
mod prediction;
mod tuples;

use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use super::predictors::PREDICTORS;
use super::{Input, Symbols};

/// The 99.5% quantile of the standard normal distribution.
const NORMAL_QUANTILE: f64 = 2.575_829_303_548_901;

/// An estimator of SP 800-90B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Estimator {
    /// The frequency of the most common value.
    MostCommonValue,
    /// The mean time until a bit repeats.
    Collision,
    /// The most probable 128 bits of a first-order Markov chain.
    Markov,
    /// The distances between equal groups of six bits.
    Compression,
    /// The frequencies of the most common tuples.
    TTuple,
    /// The collision rates of tuples up to the longest repeated substring.
    LongestRepeatedSubstring,
    /// Prediction by the most common value in a window.
    MultiMcw,
    /// Prediction by the sample at a lag of up to 128.
    Lag,
    /// Prediction by Markov models of orders up to 16.
    MultiMmc,
    /// Prediction by a dictionary of contexts.
    Lz78y,
}

impl Estimator {
    /// All estimators, in the order of the specification.
    pub const ALL: [Self; 10] = [
        Self::MostCommonValue,
        Self::Collision,
        Self::Markov,
        Self::Compression,
        Self::TTuple,
        Self::LongestRepeatedSubstring,
        Self::MultiMcw,
        Self::Lag,
        Self::MultiMmc,
        Self::Lz78y,
    ];
}

impl fmt::Display for Estimator {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::MostCommonValue => "most common value",
            Self::Collision => "collision",
            Self::Markov => "Markov",
            Self::Compression => "compression",
            Self::TTuple => "t-tuple",
            Self::LongestRepeatedSubstring => "longest repeated substring",
            Self::MultiMcw => "MultiMCW prediction",
            Self::Lag => "lag prediction",
            Self::MultiMmc => "MultiMMC prediction",
            Self::Lz78y => "LZ78Y prediction",
        })
    }
}

/// The results of one estimator. A result is `None` if the estimator does not apply, or if the
/// input is too short for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The estimator.
    pub name: Estimator,
    /// Its estimate on the samples, in bits per sample.
    pub samples: Option<f64>,
    /// Its estimate on the binary digits of samples with more than two values, in bits per digit.
    pub bit_string: Option<f64>,
}

/// The min-entropy estimates of a source. For several blocks, each is the lowest of any block.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Assessment {
    /// The lowest estimate, in bits per sample. Those on the bit string count `sample_bits` times.
    pub min_entropy: f64,
    /// The number of samples.
    pub symbols_in: u64,
    /// The number of blocks that were assessed separately.
    pub blocks: u64,
    /// The largest number of distinct values in any block.
    pub alphabet: usize,
    /// The largest number of binary digits of a sample in the bit string of any block.
    pub sample_bits: usize,
    /// The results of each of [`Estimator::ALL`].
    pub estimators: [Estimate; 10],
}

impl Assessment {
    fn from_block(symbols: &Symbols) -> Self {
        let (ranks, values) = (symbols.to_ranks(0..symbols.len()), symbols.values());
        // The specification covers samples of up to eight bits. Others are replaced by their ranks.
        let is_byte = values.iter().all(|&value| u8::try_from(value).is_ok());
        let encode = |rank: u16| if is_byte { values[usize::from(rank)] as u16 } else { rank };
        let sample_bits = match values.len() {
            ..=2 => 1,
            len => encode((len - 1) as u16).ilog2() as usize + 1,
        };
        let estimate_bit_string = || {
            let mut bits = Vec::with_capacity(sample_bits * ranks.len());
            for code in ranks.iter().map(|&rank| encode(rank)) {
                bits.extend((0..sample_bits).rev().map(|digit| code >> digit & 1));
            }
            run_estimators(&bits, 2)
        };
        let (on_samples, on_bits) = rayon::join(
            || run_estimators(&ranks, symbols.alphabet_size()),
            || if sample_bits > 1 { estimate_bit_string() } else { [None; 10] },
        );
        let scaled = on_bits.iter().flatten().map(|per_bit| per_bit * sample_bits as f64);
        Self {
            min_entropy: on_samples.into_iter().flatten().chain(scaled).fold(f64::MAX, f64::min),
            symbols_in: ranks.len() as u64,
            blocks: 1,
            alphabet: values.len(),
            sample_bits,
            estimators: std::array::from_fn(|index| Estimate {
                name: Estimator::ALL[index],
                samples: on_samples[index],
                bit_string: on_bits[index],
            }),
        }
    }

    fn merge(mut self, other: Self) -> Self {
        let min = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::min);
        for (estimate, other) in self.estimators.iter_mut().zip(other.estimators) {
            estimate.samples = min(estimate.samples, other.samples);
            estimate.bit_string = min(estimate.bit_string, other.bit_string);
        }
        Self {
            min_entropy: self.min_entropy.min(other.min_entropy),
            symbols_in: self.symbols_in + other.symbols_in,
            blocks: self.blocks + other.blocks,
            alphabet: self.alphabet.max(other.alphabet),
            sample_bits: self.sample_bits.max(other.sample_bits),
            ..self
        }
    }
}

/// Estimates the min-entropy of a stream of samples, in bounded memory.
///
/// The stream is assessed in blocks of [`Input::block_len`] samples. The last block takes the
/// remainder, so an input of under twice that length is assessed as a whole.
///
/// # Examples
/// ```
/// use rand::{RngExt, SeedableRng};
/// use sampcorr::extract::{Assessor, Input};
///
/// let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
/// let flips: Vec<u8> = (0..100_000).map(|_| rng.random_bool(0.7).into()).collect();
///
/// let mut assessor = Assessor::new(Input::Bytes);
/// assessor.push(&flips);
/// let assessment = assessor.finish().expect("there are samples");
/// assert!((0.25..-f64::log2(0.7)).contains(&assessment.min_entropy));
/// ```
pub struct Assessor {
    input: Input,
    buffer: Vec<u8>,
    assessment: Option<Assessment>,
}

impl Assessor {
    /// Creates an assessor of samples in the format `input`.
    pub fn new(input: Input) -> Self {
        Self { input, buffer: Vec::new(), assessment: None }
    }

    /// Consumes `bytes`, which are samples in the assessor's [`Input`] format.
    pub fn push(&mut self, bytes: &[u8]) {
        let block_bytes = self.input.block_bytes();
        for chunk in bytes.chunks(block_bytes) {
            self.buffer.extend_from_slice(chunk);
            if self.buffer.len() >= 2 * block_bytes {
                self.assess_block(block_bytes);
            }
        }
    }

    /// Ends the input, and returns the estimates, or `None` if there were no samples.
    pub fn finish(mut self) -> Option<Assessment> {
        if self.input.count_samples(&self.buffer) > 0 {
            self.assess_block(self.buffer.len());
        }
        self.assessment
    }

    fn assess_block(&mut self, byte_count: usize) {
        let block = Assessment::from_block(&self.input.to_symbols(&self.buffer[..byte_count]));
        self.buffer.drain(..byte_count);
        self.assessment =
            self.assessment.take().into_iter().chain([block]).reduce(Assessment::merge);
    }
}

/// Returns the result of each of [`Estimator::ALL`] on `ranks`, which are below `alphabet_size`.
fn run_estimators(ranks: &[u16], alphabet_size: usize) -> [Option<f64>; 10] {
    let mut counts = vec![0; alphabet_size];
    ranks.iter().for_each(|&rank| counts[usize::from(rank)] += 1);
    let (len, max_count) = (ranks.len() as f64, counts.into_iter().fold(0, u32::max));
    let run_on_bits =
        |estimate: fn(&[u16]) -> Option<f64>| (alphabet_size == 2).then(|| estimate(ranks))?;
    let ([t_tuple, longest_repeat], predictions): (_, Vec<_>) = rayon::join(
        || tuples::estimate_from_tuples(ranks, alphabet_size),
        || {
            let accuracies =
                PREDICTORS.par_iter().map(|(_, predict)| predict(ranks, alphabet_size));
            accuracies
                .map(|accuracy| prediction::estimate_from_accuracy(accuracy, alphabet_size))
                .collect()
        },
    );
    [
        Some(estimate_from_frequency(f64::from(max_count) / len, len)),
        run_on_bits(bit_string::estimate_from_collisions),
        run_on_bits(bit_string::estimate_from_transitions),
        run_on_bits(bit_string::estimate_from_compression),
        t_tuple,
        longest_repeat,
        predictions[0],
        predictions[1],
        predictions[2],
        predictions[3],
    ]
}

/// Returns the min-entropy at the upper 99% confidence limit of a probability that has `frequency`
/// in `trial_count` trials.
pub(super) fn estimate_from_frequency(frequency: f64, trial_count: f64) -> f64 {
    let variance = frequency * (1.0 - frequency) / (trial_count - 1.0).max(1.0);
    to_min_entropy(frequency + NORMAL_QUANTILE * variance.sqrt())
}

fn to_min_entropy(probability: f64) -> f64 {
    libm::log2(1.0 / probability.min(1.0))
}

/// Returns the probability between `low` and 1 at which the decreasing `function` equals `target`,
/// or the nearer end of that interval.
fn solve_decreasing(mut low: f64, target: f64, function: impl Fn(f64) -> f64) -> f64 {
    let mut high = 1.0;
    while high - low > 1e-10 * high {
        let middle = low.midpoint(high);
        if function(middle) > target { low = middle } else { high = middle }
    }
    if high == 1.0 { high } else { low }
}
