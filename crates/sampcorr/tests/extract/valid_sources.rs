//! Valid sources are accepted, with the correct order and a high yield.

use std::f64::consts::TAU;

use rand::RngExt;
use sampcorr::extract::{Bits, Extractor, Input, Method, peres};

use crate::sources::{
    MILLION, SourceGenerator, assert_uniform, extract_all, extract_auto, pack_bits,
};

#[test]
fn independent_bits_yield_95_percent_of_their_entropy() {
    for bias in [0.5f64, 0.55, 0.6, 0.7, 0.3] {
        let bytes = pack_bits(&SourceGenerator::new(1).generate_bits(MILLION, bias));
        let entropy = -(bias * bias.log2() + (1.0 - bias) * (1.0 - bias).log2()) * 1e6;
        let (bits, report) = extract_all(Input::Bits, Method::Auto, &bytes).unwrap();
        assert!(bits.len() as f64 > 0.95 * entropy, "{bias}: {}", bits.len());
        assert!(peres(&Bits::from_bytes(&bytes)).len() as f64 > 0.95 * entropy);
        assert_eq!((report.order, report.drift_window, report.symbols_in), (0, None, 1_000_000));
        assert!((report.bias - (bias - 0.5).abs()).abs() < 0.002);
        assert!((report.entropy * 1e6 / entropy - 1.0).abs() < 0.002);
        assert_uniform(&bits);
    }
}

#[test]
fn hundred_rolls_yield_225_bits() {
    let mut generator = SourceGenerator::new(2);
    let bytes = (0..300)
        .map(|_| extract_auto(&generator.generate_rolls(100, 6)).unwrap().0.to_bytes().len());
    assert!(8 * bytes.sum::<usize>() >= 300 * 225);
}

#[test]
fn order_is_estimated_on_any_alphabet() {
    let mut generator = SourceGenerator::new(3);
    let cases = [
        (1, generator.generate_lagged_bits(MILLION, 1, 0.48)),
        (1, generator.generate_lagged_bits(MILLION, 1, 0.01)),
        (1, generator.generate_lagged_bits(MILLION, 1, 0.95)),
        (7, generator.generate_lagged_bits(MILLION, 7, 0.3)),
        (12, generator.generate_lagged_bits(MILLION, 12, 0.3)),
        (4, generator.generate_markov_chain(MILLION, 2, 4)),
        (3, generator.generate_markov_chain(MILLION, 3, 3)),
        (2, generator.generate_markov_chain(MILLION, 6, 2)),
        (1, generator.generate_markov_chain(3000, 6, 1)),
        (1, generator.generate_markov_chain(MILLION, 256, 1)),
        (0, generator.generate_bits(MILLION, 0.01)),
        (0, generator.generate_gaussian(MILLION, 0.0, |_| 128.0)),
        (1, generator.generate_gaussian(MILLION, 0.05, |_| 128.0)),
        (1, generator.generate_gaussian(MILLION, 0.8, |_| 128.0)),
    ];
    for (case, (order, samples)) in cases.into_iter().enumerate() {
        let (bits, report) = extract_auto(&samples).unwrap();
        assert_eq!((report.order, report.drift_window), (order, None), "case {case}");
        assert!(report.efficiency() > 0.85, "case {case}: {}", report.efficiency());
        assert_uniform(&bits);
    }
}

#[test]
fn drift_is_distinguished_from_memory() {
    let mut generator = SourceGenerator::new(4);
    let drifting_chain: Vec<u8> = (0..100)
        .flat_map(|i| generator.generate_lagged_bits(10_000, 1, 0.2 + 0.002 * f64::from(i)))
        .collect();
    let cases = [
        (0, generator.generate_varying_bits(MILLION, |index| 0.05 + 0.9 * index / 1e6)),
        (
            0,
            generator
                .generate_varying_bits(MILLION, |index| 0.5 + 0.3 * (TAU * index / 30_000.0).sin()),
        ),
        (
            0,
            generator
                .generate_varying_bits(MILLION, |index| if index < 987_654.0 { 0.4 } else { 0.8 }),
        ),
        (0, generator.generate_varying_bits(20_000, |index| 0.2 + index / 40_000.0)),
        (0, generator.generate_gaussian(MILLION, 0.0, |index| 100.0 + index / 20_000.0)),
        (1, drifting_chain),
    ];
    for (case, (order, samples)) in cases.into_iter().enumerate() {
        let (bits, report) = extract_auto(&samples).unwrap();
        assert_eq!((report.order, report.drift_window.is_some()), (order, true), "case {case}");
        assert!(report.efficiency() > 0.75, "case {case}: {}", report.efficiency());
        assert_uniform(&bits);
        assert_eq!(extract_all(Input::Bytes, Method::VonNeumann, &samples).is_ok(), order == 0);
    }
}

#[test]
fn integers_of_any_size_and_sign_are_accepted() {
    let mut generator = SourceGenerator::new(5);
    for (max_magnitude, min_bits_per_sample) in [(2000, 10), (i64::MAX, 13)] {
        let numbers: Vec<i64> =
            (0..200_000).map(|_| generator.0.random_range(-max_magnitude..max_magnitude)).collect();
        let mut extractor = Extractor::new(Input::Numbers, Method::Auto);
        extractor.push_numbers(&numbers).unwrap();
        let (bits, _) = extractor.finish().unwrap();
        assert!(bits.len() > min_bits_per_sample * numbers.len(), "{}", bits.len());
        assert_uniform(&bits);
    }
}

/// Counts the refusals among `run_count` sources of mixed types, with up to `max_len` samples.
fn count_refusals(run_count: u64, max_len: f64) -> usize {
    let is_refused = |&seed: &u64| {
        let mut generator = SourceGenerator::new(seed);
        let len = (100.0 * (max_len / 100.0).powf(generator.0.random())) as usize;
        let (fraction, face_count) =
            (generator.0.random_range(0.15..0.85), generator.0.random_range(3..=255));
        let samples = match seed % 8 {
            0 => generator.generate_bits(len, fraction),
            1 => generator.generate_bits(20 * len, fraction / 20.0),
            2 => generator.generate_lagged_bits(len, 1, fraction),
            3 => generator.generate_markov_chain(len, 2, 1 + u32::from(face_count) % 5),
            4 => generator.generate_rolls(len, face_count),
            5 => generator.generate_markov_chain(
                len,
                3 + usize::from(face_count) % 6,
                u32::from(face_count) % 2,
            ),
            6 => generator
                .generate_varying_bits(len, |index| 0.5 + (fraction - 0.5) * index / len as f64),
            _ => generator.generate_gaussian(len, 0.0, |_| 128.0),
        };
        extract_auto(&samples)
            .inspect_err(|error| eprintln!("seed {seed}, {len} samples: {error}"))
            .is_err()
    };
    (0..run_count).filter(is_refused).count()
}

#[test]
fn valid_sources_are_not_refused() {
    assert_eq!(count_refusals(2000, 20_000.0), 0);
}

#[test]
fn short_sequences_of_rolls_and_flips_are_not_refused() {
    let mut generator = SourceGenerator::new(6);
    for trial in 0..10_000 {
        let len = generator.0.random_range(1..300);
        let samples = match [2, 4, 6, 6, 20, 100, 0][trial % 7] {
            0 => generator.generate_bits(len, 0.7),
            face_count => generator.generate_rolls(len, face_count),
        };
        assert_eq!(extract_auto(&samples).err(), None, "{samples:?}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn false_positive_rate_is_below_one_in_1000() {
    assert!(count_refusals(20_000, 200_000.0) < 10);
}
