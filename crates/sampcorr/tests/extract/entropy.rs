//! The estimators of SP 800-90B.

use std::path::Path;

use sampcorr::extract::{Assessment, Assessor, Input};

use crate::sources::{MILLION, SourceGenerator, pack_bits};

fn assess(input: Input, samples: &[u8]) -> Assessment {
    let mut assessor = Assessor::new(input);
    assessor.push(samples);
    assessor.finish().unwrap()
}

fn assess_shared_file(name: &str) -> Option<Assessment> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/noise").join(name);
    let Ok(samples) = std::fs::read(path) else {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "../shared/noise/{name} is absent");
        eprintln!("skipped: ../shared/noise/{name} is absent");
        return None;
    };
    Some(assess(Input::Bytes, &samples))
}

/// Compares `actual` with `expected`, in which NaN stands for `None`.
#[track_caller]
fn assert_estimates(actual: [Option<f64>; 10], expected: [f64; 10]) {
    let is_close = |(actual, expected): (&Option<f64>, f64)| {
        actual.map_or(expected.is_nan(), |actual| (actual - expected).abs() < 2e-6)
    };
    assert!(actual.iter().zip(expected).all(is_close), "{actual:?}");
}

/// The expected values are the published results of NIST's reference tool.
#[test]
fn every_estimator_matches_the_reference_tool() {
    let Some(bits) = assess_shared_file("ringOsc-nist.bin") else { return };
    assert_estimates(
        bits.estimators.map(|estimate| estimate.samples),
        [
            0.993514, 0.126446, 0.257979, 0.159323, 0.201709, 0.365799, 0.290519, 0.251067,
            0.251069, 0.251073,
        ],
    );
    assert_eq!(bits.estimators.map(|estimate| estimate.bit_string), [None; 10]);
    let (Some(bytes), none) = (assess_shared_file("normal.bin"), f64::NAN) else { return };
    assert_estimates(
        bytes.estimators.map(|estimate| estimate.samples),
        [5.622155, none, none, none, 5.529118, 6.105039, 5.668174, 6.106223, 5.675758, 5.679164],
    );
    assert_estimates(
        bytes.estimators.map(|estimate| estimate.bit_string),
        [0.996315, 1.0, 0.993793, 0.512512, 0.772906, 0.828399, 1.0, 0.997707, 0.676758, 0.992461],
    );
    assert!((bytes.min_entropy - 4.100096).abs() < 2e-6);
}

#[test]
fn min_entropy_matches_the_reference_tool() {
    for (name, expected) in [("biased-random-bits.bin", 0.017767), ("truerand_8bit.bin", 7.233861)]
    {
        let Some(assessment) = assess_shared_file(name) else { return };
        assert!((assessment.min_entropy - expected).abs() < 2e-6, "{assessment:?}");
    }
}

#[test]
fn packed_and_unpacked_bits_have_the_same_estimates() {
    let bits = SourceGenerator::new(1).generate_lagged_bits(80_000, 1, 0.1);
    let assessment = assess(Input::Bytes, &bits);
    assert_eq!(assessment, assess(Input::Bits, &pack_bits(&bits)));
    let markov_estimate = assessment.estimators[2].samples.unwrap();
    assert!((markov_estimate + f64::log2(0.9)).abs() < 0.015, "{markov_estimate}");
    assert!(assessment.min_entropy < -f64::log2(0.9));
}

#[test]
fn short_and_constant_inputs_have_finite_estimates() {
    assert_eq!(Assessor::new(Input::Bytes).finish(), None);
    let mut generator = SourceGenerator::new(2);
    for len in (1..70).chain([6005, 6012]) {
        assert_eq!(assess(Input::Bytes, &vec![7; len]).min_entropy.to_bits(), 0);
        for samples in [generator.generate_bits(len, 0.5), generator.generate_bytes(len)] {
            for estimate in assess(Input::Bytes, &samples).estimators {
                assert!(estimate.samples.is_none_or(|bits| (0.0..=8.0).contains(&bits)));
                assert!(estimate.bit_string.is_none_or(|bits| (0.0..=1.0).contains(&bits)));
            }
        }
    }
}

#[test]
fn long_input_gets_the_estimate_of_its_weakest_block() {
    let mut generator = SourceGenerator::new(3);
    let weak_block = generator.generate_bits(1 << 20, 0.7);
    let samples = [generator.generate_bits(1 << 20, 0.5), weak_block.clone()].concat();
    let assessment = assess(Input::Bytes, &samples);
    assert_eq!((assessment.blocks, assessment.symbols_in), (2, 1 << 21));
    assert_eq!(assessment.min_entropy, assess(Input::Bytes, &weak_block).min_entropy);
    assert_eq!(assess(Input::Bytes, &samples[..MILLION / 10]).blocks, 1);
}
