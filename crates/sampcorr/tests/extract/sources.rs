//! Seeded generators of test sources, with one sample per byte, and helpers to extract from them.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use sampcorr::extract::{Bits, Error, Extractor, Input, Method, Report};

pub const MILLION: usize = 1_000_000;

pub struct SourceGenerator(pub ChaCha8Rng);

impl SourceGenerator {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// Generates bits whose probability of being 1 is `bias` of their index.
    pub fn generate_varying_bits(&mut self, len: usize, bias: impl Fn(f64) -> f64) -> Vec<u8> {
        (0..len).map(|index| self.0.random_bool(bias(index as f64)).into()).collect()
    }

    pub fn generate_bits(&mut self, len: usize, bias: f64) -> Vec<u8> {
        self.generate_varying_bits(len, |_| bias)
    }

    pub fn generate_periodic_bits(&mut self, len: usize, period: f64, amplitude: f64) -> Vec<u8> {
        self.generate_varying_bits(len, |index| 0.5 + amplitude * (TAU * index / period).cos())
    }

    pub fn generate_rolls(&mut self, len: usize, face_count: u8) -> Vec<u8> {
        (0..len).map(|_| self.0.random_range(1..=face_count)).collect()
    }

    pub fn generate_bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.0.random()).collect()
    }

    /// Generates bits that differ from the one `lag` earlier with `flip_probability`.
    pub fn generate_lagged_bits(
        &mut self,
        len: usize,
        lag: usize,
        flip_probability: f64,
    ) -> Vec<u8> {
        let mut bits = self.generate_bits(len, flip_probability);
        (lag..len).for_each(|index| bits[index] ^= bits[index - lag]);
        bits
    }

    /// Generates a Markov chain in which each context has its own most likely symbol.
    pub fn generate_markov_chain(&mut self, len: usize, alphabet: usize, order: u32) -> Vec<u8> {
        let contexts = alphabet.pow(order);
        let modes: Vec<(usize, f64)> = (0..contexts)
            .map(|_| (self.0.random_range(0..alphabet), self.0.random_range(0.0..0.7)))
            .collect();
        let mut context = 0;
        let mut next = |_| {
            let (mode, mode_probability) = modes[context];
            let symbol = if self.0.random_bool(mode_probability) {
                mode
            } else {
                self.0.random_range(0..alphabet)
            };
            context = (context * alphabet + symbol) % contexts;
            symbol as u8
        };
        (0..len).map(&mut next).collect()
    }

    /// Generates quantized Gaussian noise with `correlation` at lag 1 and a time-varying `mean`.
    pub fn generate_gaussian(
        &mut self,
        len: usize,
        correlation: f64,
        mean: impl Fn(f64) -> f64,
    ) -> Vec<u8> {
        let mut noise = 0.0;
        let mut next = |index| {
            noise = correlation * noise + self.0.sample::<f64, _>(StandardNormal);
            (mean(index as f64) + 15.0 * noise) as u8
        };
        (0..len).map(&mut next).collect()
    }

    /// Generates the low byte of Gaussian noise, of RMS 4,000, after a sixth-order all-pole
    /// low-pass filter at 0.08 of the Nyquist frequency.
    pub fn generate_filtered_low_bytes(&mut self, len: usize) -> Vec<u8> {
        let mut signal: Vec<f64> = (0..len + 2000).map(|_| self.0.sample(StandardNormal)).collect();
        for section in [1.0, 3.0, 5.0] {
            let (damping, frequency) = (TAU * section / 24.0).sin_cos();
            let (radius, angle) = ((-0.04 * TAU * damping).exp(), 0.04 * TAU * frequency);
            for index in 2..signal.len() {
                signal[index] +=
                    radius * (2.0 * angle.cos() * signal[index - 1] - radius * signal[index - 2]);
            }
        }
        let rms =
            (signal.iter().map(|value| value * value).sum::<f64>() / signal.len() as f64).sqrt();
        signal[2000..].iter().map(|value| (4000.0 * value / rms).round() as i64 as u8).collect()
    }

    /// Generates bits that are the XOR of those at the ascending `lags`, except with probability
    /// `noise`.
    pub fn generate_shift_register(&mut self, len: usize, lags: &[usize], noise: f64) -> Vec<u8> {
        let mut bits = self.generate_bits(lags[lags.len() - 1], 0.5);
        for index in bits.len()..len {
            let error = u8::from(self.0.random_bool(noise));
            bits.push(lags.iter().fold(error, |sum, lag| sum ^ bits[index - lag]));
        }
        bits
    }

    /// Replaces a `fraction` of `samples` by the sample `lag` earlier.
    pub fn add_autocorrelation(
        &mut self,
        mut samples: Vec<u8>,
        lag: usize,
        fraction: f64,
    ) -> Vec<u8> {
        for index in lag..samples.len() {
            if self.0.random_bool(fraction) {
                samples[index] = samples[index - lag];
            }
        }
        samples
    }
}

pub fn repeat_cycle(cycle: &[u8], len: usize) -> Vec<u8> {
    cycle.iter().copied().cycle().take(len).collect()
}

pub fn overwrite_at(mut samples: Vec<u8>, index: usize, fault: &[u8]) -> Vec<u8> {
    samples[index..index + fault.len()].copy_from_slice(fault);
    samples
}

pub fn pack_bits(bits: &[u8]) -> Vec<u8> {
    bits.as_chunks::<8>()
        .0
        .iter()
        .map(|byte| byte.iter().fold(0, |sum, bit| 2 * sum + bit))
        .collect()
}

pub fn extract_all(input: Input, method: Method, samples: &[u8]) -> Result<(Bits, Report), Error> {
    let mut extractor = Extractor::new(input, method);
    extractor.push(samples)?;
    extractor.finish()
}

pub fn extract_auto(samples: &[u8]) -> Result<(Bits, Report), Error> {
    extract_all(Input::Bytes, Method::Auto, samples)
}

/// Runs Pearson's test on bytes and tests the correlation of bits at 64 lags, each at a level of
/// about 10^-6.
#[track_caller]
pub fn assert_uniform(bits: &Bits) {
    let (bytes, mut counts) = (bits.to_bytes(), [0.0; 256]);
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1.0);
    let expected = bytes.len() as f64 / 256.0;
    let chi_square: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    assert!((160.0..380.0).contains(&chi_square), "chi-square {chi_square}");
    let words: Vec<u128> = bytes.as_chunks().0.iter().map(|&b| u128::from_be_bytes(b)).collect();
    for lag in 1..=64 {
        let unequal: u32 =
            words.iter().map(|word| ((word ^ word >> lag) as u64).count_ones()).sum();
        let pairs = 64.0 * words.len() as f64;
        let z_score = (2.0 * f64::from(unequal) - pairs) / pairs.sqrt();
        assert!(z_score.abs() < 5.5, "z-score {z_score} at lag {lag}");
    }
}
