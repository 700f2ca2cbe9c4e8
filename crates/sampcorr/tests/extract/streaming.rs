//! Extraction over many blocks: the output, and when it is released.

use std::assert_matches;

use sampcorr::extract::{Bits, Error, Extractor, Fault, Input, Method};

use crate::sources::{SourceGenerator, assert_uniform, extract_auto, pack_bits, repeat_cycle};

const BLOCK: usize = 1 << 20;

/// Pushes `chunk_len` bytes at a time. Returns the output, the number of samples it came from, and
/// any error.
fn extract_in_chunks(
    input: Input,
    method: Method,
    samples: &[u8],
    chunk_len: usize,
) -> (Bits, u64, Option<Error>) {
    let (mut extractor, mut output) = (Extractor::new(input, method), Bits::new());
    for chunk in samples.chunks(chunk_len).map(Some).chain([None]) {
        match chunk {
            Some(chunk) => extractor.push(chunk).unwrap(),
            None => extractor.end_input(),
        }
        loop {
            match extractor.next_output() {
                Ok(Some(bits)) => output.append(&bits),
                Ok(None) => break,
                Err(error) => {
                    assert_eq!(extractor.next_output(), Err(error.clone()));
                    return (output, extractor.report().symbols_in, Some(error));
                }
            }
        }
    }
    (output, extractor.report().symbols_in, None)
}

#[test]
fn output_is_independent_of_push_size_and_thread_count() {
    let mut generator = SourceGenerator::new(1);
    let samples = [
        generator.generate_bits(3 * BLOCK, 0.6),
        generator.generate_lagged_bits(3 * BLOCK + 17, 2, 0.3),
    ]
    .concat();
    let (expected, report) = extract_auto(&samples).unwrap();
    assert_eq!((report.order, report.symbols_in), (2, samples.len() as u64));
    assert_uniform(&expected);
    assert!(extract_in_chunks(Input::Bytes, Method::Auto, &samples, 4099).0 == expected);
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert!(one_thread.install(|| extract_auto(&samples).unwrap().0) == expected);
}

/// Numbers are stored as bytes until one does not fit. With an offset of 1000, none fits.
#[test]
fn output_is_independent_of_when_storage_is_widened() {
    let rolls = SourceGenerator::new(6).generate_rolls(3 * BLOCK, 6);
    for wide_index in [0, 4097, BLOCK + 5, 3 * BLOCK - 1, usize::MAX] {
        let output = |offset: i64, chunk_len| {
            let number =
                |(index, &roll)| offset + if index == wide_index { 256 } else { i64::from(roll) };
            let numbers = rolls.iter().enumerate().map(number).flat_map(i64::to_le_bytes);
            extract_in_chunks(Input::Numbers, Method::Auto, &numbers.collect::<Vec<_>>(), chunk_len)
        };
        let expected = output(1000, 8 * BLOCK);
        assert_eq!((expected.1, &expected.2), (3 * BLOCK as u64, &None));
        assert!(output(0, 40_000) == expected && output(0, usize::MAX) == expected);
    }
}

#[test]
fn no_output_comes_from_samples_after_a_fault() {
    let mut generator = SourceGenerator::new(2);
    let (healthy, bits) = (pack_bits(&generator.generate_bits(8 * 4 * BLOCK, 0.55)), 8 * 2 * BLOCK);
    let noise = generator.generate_bits(bits, 0.5);
    let faults = [
        vec![0; 2 * BLOCK],
        healthy[..2 * BLOCK].to_vec(),
        pack_bits(&repeat_cycle(&generator.generate_bits(100_003, 0.5), bits)),
        pack_bits(&generator.generate_periodic_bits(bits, 60.0, 0.15)),
        pack_bits(&generator.add_autocorrelation(noise, 5000, 0.3)),
    ];
    for (kind, fault) in faults.iter().enumerate() {
        for onset in [3 * BLOCK - 3, 3 * BLOCK + BLOCK / 2] {
            for method in [Method::Auto, Method::VonNeumann] {
                let samples = [&healthy[..onset], fault].concat();
                let (_, used_samples, error) =
                    extract_in_chunks(Input::Bits, method, &samples, 1 << 16);
                assert!(matches!(error, Some(Error::Refused { .. })), "fault {kind} at {onset}");
                assert!(
                    (1..=8 * onset as u64).contains(&used_samples),
                    "fault {kind} at {onset}: {used_samples}"
                );
            }
        }
    }
}

#[test]
fn weak_memory_in_a_late_block_stops_von_neumann() {
    let mut generator = SourceGenerator::new(3);
    let samples = [
        generator.generate_bytes(2 * BLOCK),
        pack_bits(&generator.generate_lagged_bits(8 * 2 * BLOCK, 1, 0.495)),
    ]
    .concat();
    let (_, used_samples, error) =
        extract_in_chunks(Input::Bits, Method::VonNeumann, &samples, BLOCK);
    assert_matches!(error, Some(Error::Refused { fault: Fault::Memory { .. }, .. }));
    assert_eq!(used_samples, 8 * BLOCK as u64);
}

#[test]
fn loop_is_detected_across_many_blocks() {
    let period = 40 * BLOCK + 12_345;
    let samples = repeat_cycle(&SourceGenerator::new(4).generate_bytes(period), period + 2 * BLOCK);
    let (_, used_samples, error) =
        extract_in_chunks(Input::Bits, Method::VonNeumann, &samples, BLOCK);
    let distance = 8 * period as u64;
    assert!(
        matches!(error, Some(Error::Refused { fault, .. }) if fault == Fault::Loop { distance })
    );
    assert!(used_samples <= distance);
}

#[test]
fn partial_blocks_can_be_flushed() {
    let mut generator = SourceGenerator::new(5);
    let mut extractor = Extractor::new(Input::Bytes, Method::Auto);
    extractor.push(&generator.generate_rolls(30_000, 6)).unwrap();
    assert!(!extractor.flush_partial_block());
    extractor.push(&generator.generate_rolls(10_001, 6)).unwrap();
    assert_eq!(extractor.next_output(), Ok(None));
    assert!(extractor.flush_partial_block());
    assert_uniform(&extractor.next_output().unwrap().unwrap());
    assert_eq!((extractor.next_output(), extractor.report().symbols_in), (Ok(None), 19_968));
    assert_eq!(extractor.finish().unwrap().1.symbols_in, 40_001);
}
