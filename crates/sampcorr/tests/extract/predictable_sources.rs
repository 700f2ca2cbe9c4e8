//! Sources that look uniform, but are more predictable than a Markov model, are refused.

use std::assert_matches;

use rand::RngExt;
use sampcorr::extract::{Error, Estimator, Extractor, Fault, Input, Method};

use crate::sources::{MILLION, SourceGenerator, extract_all, pack_bits, repeat_cycle};

#[track_caller]
fn get_fault(input: Input, samples: &[u8]) -> Fault {
    match extract_all(input, Method::Auto, samples) {
        Err(Error::Refused { fault, .. }) => fault,
        other => {
            panic!("{} bytes not refused: {:?}", samples.len(), other.map(|(_, report)| report))
        }
    }
}

#[test]
fn low_byte_of_a_filtered_signal_is_refused() {
    let mut generator = SourceGenerator::new(1);
    for len in [300, 5000, MILLION] {
        let low_bytes = generator.generate_filtered_low_bytes(len);
        let fault = get_fault(Input::Bytes, &low_bytes);
        assert_matches!(fault, Fault::LinearlyPredictable { entropy } if len == 300 || entropy < 5.0);
        assert_matches!(get_fault(Input::Bits, &low_bytes), Fault::LinearlyPredictable { .. });
        let negate_odd = |(index, byte): (usize, &u8)| [*byte, byte.wrapping_neg()][index % 2];
        let high_pass: Vec<u8> = low_bytes.iter().enumerate().map(negate_odd).collect();
        assert_matches!(get_fault(Input::Bytes, &high_pass), Fault::LinearlyPredictable { .. });
    }
}

#[test]
fn cat_maps_are_refused_at_any_resolution() {
    let generate = |len, trace: u64| {
        let step = move |&(x, y): &(u64, u64)| Some((y, y.wrapping_mul(trace).wrapping_sub(x)));
        let states =
            std::iter::successors(Some((0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9)), step);
        states.map(|state| state.0).take(len)
    };
    for (len, trace) in [(200, 3), (MILLION, 3), (20_000, 51)] {
        let bytes: Vec<u8> = generate(len, trace).map(|x| (x >> 56) as u8).collect();
        assert_matches!(get_fault(Input::Bytes, &bytes), Fault::LinearlyPredictable { .. });
    }
    let mut extractor = Extractor::new(Input::Numbers, Method::Auto);
    extractor
        .push_numbers(&generate(50_000, 3).map(|x| x as i64 >> 48).collect::<Vec<_>>())
        .unwrap();
    assert_matches!(
        extractor.finish(),
        Err(Error::Refused { fault: Fault::LinearlyPredictable { .. }, .. })
    );
}

#[test]
fn shift_registers_are_refused_with_their_degree() {
    let mut generator = SourceGenerator::new(2);
    for (len, lags, noise) in [
        (200, &[17, 22, 23, 24][..], 0.0),
        (MILLION, &[17, 22, 23, 24], 0.0),
        (MILLION, &[11, 13, 14, 16], 0.03),
        (2000, &[11, 13, 14, 16], 0.03),
        (MILLION, &[1, 2, 22, 32], 0.05),
        (MILLION, &[1, 100, 333, 607], 0.0),
    ] {
        let bits = generator.generate_shift_register(len, lags, noise);
        let expected = Fault::Recurrence { degree: lags[3] };
        assert_eq!(get_fault(Input::Bytes, &bits), expected);
        assert_eq!(get_fault(Input::Bits, &pack_bits(&bits)), expected);
        if noise == 0.0 && len == MILLION {
            assert_eq!(get_fault(Input::Bytes, &pack_bits(&bits)), expected);
        }
    }
}

#[test]
fn fault_that_starts_after_the_first_block_is_refused() {
    let mut generator = SourceGenerator::new(3);
    let healthy = generator.generate_bytes(1 << 20);
    let register =
        pack_bits(&generator.generate_shift_register(3 * MILLION, &[17, 22, 23, 24], 0.0));
    for tail in [generator.generate_filtered_low_bytes(MILLION / 2), register] {
        for input in [Input::Bits, Input::Bytes] {
            let fault = get_fault(input, &[&healthy[..], &tail].concat());
            assert_matches!(fault, Fault::LinearlyPredictable { .. } | Fault::Recurrence { .. });
        }
    }
}

#[test]
fn nonlinear_second_order_dependence_is_refused() {
    let mut generator = SourceGenerator::new(4);
    let (table, mut bytes) = (generator.generate_bytes(1 << 16), generator.generate_bytes(MILLION));
    for index in (2..MILLION).filter(|_| generator.0.random_bool(0.4)) {
        bytes[index] = table[usize::from(u16::from_le_bytes([bytes[index - 2], bytes[index - 1]]))];
    }
    let fault = get_fault(Input::Bytes, &bytes);
    assert_matches!(fault, Fault::BetterPredictor { predictor: Estimator::MultiMmc, .. });
}

#[test]
fn failed_reads_are_refused_at_any_rate() {
    let mut generator = SourceGenerator::new(5);
    for (word_len, fill, rate) in
        [(4, 0, 5e-5), (4, 0, 1e-3), (4, 0, 0.05), (2, 0, 0.01), (8, 255, 1e-4)]
    {
        let mut bytes = generator.generate_bytes(MILLION);
        bytes
            .chunks_mut(word_len)
            .filter(|_| generator.0.random_bool(rate))
            .for_each(|word| word.fill(fill));
        for input in [Input::Bits, Input::Bytes] {
            let fault = get_fault(input, &bytes);
            assert!(
                rate >= 0.01 || matches!(fault, Fault::Dropouts { .. } | Fault::Stuck { .. }),
                "{fault}"
            );
        }
    }
}

#[test]
fn repeated_rolls_are_refused_with_their_distance() {
    for seed in 0..20 {
        let mut generator = SourceGenerator::new(seed);
        for (period, len) in [(50, 100), (20, 100), (25, 50), (300, 330)] {
            let rolls = repeat_cycle(&generator.generate_rolls(period, 6), len);
            let fault = get_fault(Input::Bytes, &rolls);
            assert!(period == 20 || fault == Fault::Loop { distance: period as u64 }, "{fault}");
        }
    }
}

#[test]
fn sorted_dice_are_refused() {
    for seed in 0..10 {
        let mut generator = SourceGenerator::new(seed);
        for (group_len, len) in
            [(5, 50), (5, 100), (5, 200), (5, 1000), (3, 99), (2, 200), (10, 100)]
        {
            let mut rolls = generator.generate_rolls(len, 6);
            rolls.chunks_mut(group_len).for_each(<[u8]>::sort);
            if seed % 2 == 1 {
                rolls.reverse();
            }
            let fault = get_fault(Input::Bytes, &rolls);
            assert!(len > 50 || fault == Fault::Sorted { group_len }, "{fault}");
        }
    }
}
