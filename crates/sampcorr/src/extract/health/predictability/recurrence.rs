//! Codes bits by a linear recurrence over GF(2), which may have exceptions.
//!
//! The Berlekamp–Massey algorithm finds the recurrence of a shift register from twice as many bits
//! as its degree. With noise in the feedback, some of many short windows are still free of errors.

use std::ops::Range;

use super::compute_adaptive_length;
use crate::extract::Bits;
use crate::extract::bits::low_bit_mask;

/// The number of words in a short window, and in the one long window of a thorough check.
const SHORT_WINDOW_WORDS: usize = 2;
const LONG_WINDOW_WORDS: usize = 32;
/// A recurrence is a candidate if it predicts this many consecutive bits.
const MIN_PREDICTED_BITS: usize = 12;
/// The number of bits on which the candidates are compared.
const SCREENING_BITS: usize = 512;

/// Returns the length of a code for `values` that treats each binary digit separately, and the
/// degree of a recurrence that it uses.
pub(super) fn encode_bit_planes(values: &[i64], is_thorough: bool) -> (f64, Option<usize>) {
    let span =
        values.iter().min().zip(values.iter().max()).map_or(0, |(min, &max)| min.abs_diff(max));
    let codes = (0..span.bit_width()).map(|digit| {
        let plane = Bits::from_fields(values.iter().map(|value| (value >> digit & 1) as u16), 1);
        encode_bits(&plane, is_thorough)
    });
    // The low digits determine a value, given the minimum.
    codes.fold((f64::from(span.bit_width()), None), |sum, code| (sum.0 + code.0, sum.1.or(code.1)))
}

/// Returns the length of a code for `bits`, and the degree of its recurrence if it uses one.
pub(super) fn encode_bits(bits: &Bits, is_thorough: bool) -> (f64, Option<usize>) {
    let mut candidates = Vec::new();
    let starts = (0..bits.len()).step_by(64 * SHORT_WINDOW_WORDS);
    for start in starts.take(if is_thorough { 128 } else { 2 }) {
        find_recurrences::<SHORT_WINDOW_WORDS>(bits, start, &mut candidates);
    }
    if is_thorough {
        find_recurrences::<LONG_WINDOW_WORDS>(bits, 0, &mut candidates);
    }
    let screen = |lags: &Vec<usize>| {
        let degree = lags[lags.len() - 1];
        let range = degree..bits.len().min(degree + SCREENING_BITS);
        (SCREENING_BITS * count_exceptions(bits, lags, range.clone()) / range.len(), degree)
    };
    let compute_length = |lags: &[usize]| {
        let degree = lags[lags.len() - 1];
        let exception_count = count_exceptions(bits, lags, degree..bits.len());
        let counts =
            [exception_count, bits.len() - degree - exception_count].map(|count| count as u64);
        // The parameters are the degree, the coefficients and the initial state.
        2.0 * (libm::log2(degree as f64 + 2.0) + degree as f64) + compute_adaptive_length(&counts)
    };
    let best = candidates.into_iter().min_by_key(screen);
    let plain_length = compute_length(&[0]);
    match best.map(|lags| (compute_length(&lags), lags.last().copied())) {
        Some(code) if code.0 < plain_length => code,
        _ => (plain_length, None),
    }
}

/// Counts the indices in `range` for which the bits at `lags` have odd parity.
fn count_exceptions(bits: &Bits, lags: &[usize], range: Range<usize>) -> usize {
    let count_in_word = |start: usize| {
        let parities = lags.iter().fold(0, |parities, lag| parities ^ bits.read_word(start - lag));
        (parities & low_bit_mask(range.end - start)).count_ones() as usize
    };
    range.clone().step_by(64).map(count_in_word).sum()
}

/// Runs the Berlekamp–Massey algorithm on `WORDS` words of `bits` from `start`. Appends the lags of
/// each intermediate recurrence that is a candidate, in ascending order from 0, to `candidates`.
fn find_recurrences<const WORDS: usize>(
    bits: &Bits,
    start: usize,
    candidates: &mut Vec<Vec<usize>>,
) {
    let shift_in = |words: &mut [u64; WORDS], bit: u64| {
        *words = std::array::from_fn(|i| {
            words[i] << 1 | i.checked_sub(1).map_or(bit, |i| words[i] >> 63)
        });
    };
    let (mut history, mut polynomial) = ([0; WORDS], [0; WORDS]);
    polynomial[0] = 1;
    let (mut correction, mut complexity, mut predicted_count) = (polynomial, 0, 0);
    for step in 0..(bits.len() - start).min(64 * WORDS) {
        shift_in(&mut history, bits.read_word(start + step) & 1);
        shift_in(&mut correction, 0);
        let products = history.iter().zip(&polynomial).fold(0, |sum, (a, b)| sum ^ a & b);
        if products.count_ones() % 2 == 0 {
            predicted_count += 1;
            if predicted_count == MIN_PREDICTED_BITS {
                let lags =
                    (0..=complexity).filter(|lag| polynomial[lag / 64] >> (lag % 64) & 1 == 1);
                candidates.push(lags.collect());
            }
            continue;
        }
        let previous = polynomial;
        polynomial.iter_mut().zip(&correction).for_each(|(word, other)| *word ^= other);
        if 2 * complexity <= step {
            (complexity, correction) = (step + 1 - complexity, previous);
        }
        predicted_count = 0;
    }
}
