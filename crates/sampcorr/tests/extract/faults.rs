//! Defective sources are refused with the correct fault.

use std::assert_matches;

use sampcorr::extract::{Error, Fault, Input, Method};

use crate::sources::{
    MILLION, SourceGenerator, assert_uniform, extract_all, extract_auto, overwrite_at, pack_bits,
    repeat_cycle,
};

#[track_caller]
fn get_fault(method: Method, samples: &[u8]) -> Fault {
    match extract_all(Input::Bytes, method, samples) {
        Err(Error::Refused { fault, .. }) => fault,
        other => panic!("not refused: {:?}", other.map(|(_, report)| report)),
    }
}

#[track_caller]
fn get_auto_fault(samples: &[u8]) -> Fault {
    get_fault(Method::Auto, samples)
}

#[test]
fn stuck_runs_of_any_length_are_detected() {
    assert_eq!(get_auto_fault(&[7; 50]), Fault::Stuck { value: 7, length: 50 });
    let mut generator = SourceGenerator::new(1);
    for (index, len) in [(0, MILLION / 2), (MILLION / 2, MILLION / 2), (333_333, 300)] {
        let inputs = [
            generator.generate_bits(MILLION, 0.5),
            generator.generate_lagged_bits(MILLION, 1, 0.3),
            generator.generate_rolls(MILLION, 200),
        ];
        for samples in inputs {
            let fault = get_auto_fault(&overwrite_at(samples, index, &vec![0; len]));
            let expected_lengths = len..len + 40;
            assert!(
                matches!(fault, Fault::Stuck { value: 0, length } if expected_lengths.contains(&length)),
                "{fault}"
            );
        }
    }
}

#[test]
fn stuck_run_length_is_exact_at_every_alignment() {
    let mut generator = SourceGenerator::new(2);
    for index in 1000..1130 {
        for (samples, value, length) in [
            (generator.generate_bits(3000, 0.5), 1, 150),
            (generator.generate_rolls(3000, 20), 3, 33),
        ] {
            let run = [&[value - 1][..], &vec![value; length], &[value - 1]].concat();
            assert_eq!(
                get_auto_fault(&overwrite_at(samples, index, &run)),
                Fault::Stuck { value: value.into(), length }
            );
        }
    }
}

#[test]
fn counters_are_refused() {
    let bytes: Vec<u8> = (0..=255).collect();
    for samples in [
        repeat_cycle(&bytes, MILLION),
        repeat_cycle(&[1, 2, 3, 4, 5, 6], 100),
        repeat_cycle(&[0, 1], 64),
    ] {
        assert_matches!(get_auto_fault(&samples), Fault::Predictable { .. });
    }
    let words: Vec<u8> = (0..250_000u32).flat_map(u32::to_le_bytes).collect();
    for input in [Input::Bits, Input::Bytes] {
        assert!(extract_all(input, Method::Auto, &words).is_err());
        let burst = overwrite_at(
            SourceGenerator::new(3).generate_bytes(MILLION),
            400_000,
            &repeat_cycle(&bytes, 5000),
        );
        assert!(extract_all(input, Method::Auto, &burst).is_err());
    }
}

#[test]
fn loops_are_detected_with_their_period() {
    let mut generator = SourceGenerator::new(4);
    for period in [1001, 65_536, 600_001] {
        for samples in [
            generator.generate_bits(period, 0.5),
            generator.generate_bits(period, 0.05),
            generator.generate_bytes(period),
        ] {
            assert_eq!(
                get_auto_fault(&repeat_cycle(&samples, MILLION)),
                Fault::Loop { distance: period as u64 }
            );
        }
    }
    let duplicated = repeat_cycle(&generator.generate_rolls(2000, 6), 2600);
    assert_eq!(get_auto_fault(&duplicated), Fault::Loop { distance: 2000 });
}

#[test]
fn periodic_bias_is_detected_with_its_period() {
    let mut generator = SourceGenerator::new(5);
    for (period, amplitude) in [(2.0, 0.05), (7.3, 0.2), (50.0, 0.05), (441.0, 0.3)] {
        let fault = get_auto_fault(&generator.generate_periodic_bits(MILLION, period, amplitude));
        assert!(
            matches!(fault, Fault::Periodic { period: p } if (p / period - 1.0).abs() < 0.01),
            "{fault}"
        );
    }
    let fault = get_auto_fault(
        &generator.generate_gaussian(MILLION, 0.0, |index| 128.0 + 4.0 * (index / 10.0).sin()),
    );
    assert!(matches!(fault, Fault::Periodic { period } if (period - 62.8).abs() < 0.5), "{fault}");
}

#[test]
fn autocorrelation_is_detected_with_its_lag() {
    let mut generator = SourceGenerator::new(6);
    for (lag, fraction) in [(17, 0.1), (1000, 0.05), (30_000, 0.3)] {
        for samples in [generator.generate_bits(MILLION, 0.6), generator.generate_rolls(MILLION, 6)]
        {
            let fault = get_auto_fault(&generator.add_autocorrelation(samples, lag, fraction));
            assert!(
                matches!(fault, Fault::Autocorrelation { lag: found_lag, .. } if found_lag == lag),
                "{fault}"
            );
        }
    }
}

#[test]
fn long_memory_is_detected_without_correlation() {
    let mut bits = SourceGenerator::new(7).generate_bits(MILLION, 0.2);
    (14..MILLION).for_each(|index| bits[index] ^= bits[index - 14] ^ bits[index - 5]);
    assert_eq!(get_auto_fault(&bits), Fault::LongMemory { max_order: 12 });
    assert_uniform(&extract_all(Input::Bytes, Method::Markov { order: 14 }, &bits).unwrap().0);
}

#[test]
fn memory_above_the_assumed_order_is_refused() {
    let mut generator = SourceGenerator::new(8);
    for (order, flip_probability) in [(1, 0.49), (1, 0.8), (2, 0.45)] {
        let bits = generator.generate_lagged_bits(MILLION, order, flip_probability);
        assert_eq!(
            get_fault(Method::VonNeumann, &bits),
            Fault::Memory { found: order, assumed: 0 }
        );
    }
    let bits = generator.generate_lagged_bits(MILLION, 2, 0.3);
    assert_eq!(
        get_fault(Method::Markov { order: 1 }, &bits),
        Fault::Memory { found: 2, assumed: 1 }
    );
    assert_eq!(extract_auto(&bits).unwrap().1.order, 2);
}

/// The periodic bias is too weak for the spectral tests, but it is in phase with von Neumann's
/// pairs.
#[test]
fn output_tests_detect_a_defect_that_input_tests_miss() {
    let periodic = SourceGenerator::new(9).generate_periodic_bits(8 * MILLION, 2.0, 0.003);
    let error = extract_all(Input::Bits, Method::VonNeumann, &pack_bits(&periodic)).unwrap_err();
    assert!(matches!(error, Error::Refused { fault: Fault::NonUniformOutput, .. }), "{error}");
}

#[test]
fn sample_outside_the_alphabet_is_an_error() {
    let mut extractor =
        sampcorr::extract::Extractor::new(Input::Bytes, Method::VonNeumann).with_alphabet(0..=1);
    extractor.push(&[0, 1]).unwrap();
    assert_eq!(extractor.push(&[1, 2]).unwrap_err().to_string(), "sample 4 is 2, outside 0..1");
}
