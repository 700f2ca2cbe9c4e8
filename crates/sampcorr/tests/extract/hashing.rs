//! The Toeplitz extractor.

use std::assert_matches;

use sampcorr::extract::{Error, Fault, Input, Method, MinEntropy, Toeplitz};

use crate::sources::{MILLION, SourceGenerator, assert_uniform, extract_all, pack_bits};

fn create_toeplitz(per_sample: f64, seed_bytes: usize) -> Result<Toeplitz, Error> {
    Toeplitz::new(
        MinEntropy::new(per_sample, 1, 64)?,
        &SourceGenerator::new(0).generate_bytes(seed_bytes),
    )
}

#[test]
fn output_length_follows_the_leftover_hash_lemma() {
    let hash = create_toeplitz(0.5, 10_000).unwrap();
    assert_eq!(hash.block(), 16_384);
    // Two full blocks and a partial one of 1,000 bits, each of which loses 2 × 64 bits.
    assert_eq!(hash.hash(&[1; 4096 + 125]).len(), 2 * (8192 - 128) + (500 - 128));
    assert_eq!(hash.hash(&[1; 30]).len(), 0);
}

#[test]
fn short_seed_reduces_the_block_or_is_rejected() {
    // 512 bits in and 128 out need 639 bits of seed.
    assert_eq!(create_toeplitz(0.5, 80).unwrap().block(), 512);
    assert_eq!(create_toeplitz(0.5, 32).unwrap_err(), Error::ShortSeed { found: 32, needed: 3056 });
}

#[test]
fn invalid_bounds_and_seeds_are_errors() {
    for claimed in [0.0, -1.0, 1.01, f64::NAN] {
        assert_matches!(create_toeplitz(claimed, 10_000), Err(Error::MinEntropy { .. }));
    }
    assert_matches!(create_toeplitz(1e-9, 10_000), Err(Error::Block { .. }));
    let bound = MinEntropy::new(0.5, 1, 64).unwrap();
    assert_eq!(Toeplitz::new(bound, &[0; 4096]).unwrap_err(), Error::BiasedSeed);
    let for_bits = Method::Toeplitz(create_toeplitz(0.5, 4096).unwrap());
    assert_matches!(extract_all(Input::Bytes, for_bits, &[1]), Err(Error::SampleSize { .. }));
}

#[test]
fn sources_that_satisfy_the_bound_are_accepted() {
    let mut generator = SourceGenerator::new(1);
    let noise = generator.generate_bits(MILLION, 0.5);
    let cases = [
        (1.0, noise.clone()),
        (0.51, generator.generate_bits(MILLION, 0.7)),
        (0.3, generator.generate_periodic_bits(MILLION, 50.0, 0.3)),
        (0.5, generator.add_autocorrelation(noise, 1000, 0.3)),
        (0.5, generator.generate_varying_bits(MILLION, |index| index % 2.0 / 2.0)),
    ];
    for (claim, bits) in cases {
        let method = Method::Toeplitz(create_toeplitz(claim, 10_000).unwrap());
        let (output, _) = extract_all(Input::Bits, method, &pack_bits(&bits)).unwrap();
        assert!((0.98..1.0).contains(&(output.len() as f64 / claim / 1e6)));
        assert_uniform(&output);
    }
}

#[test]
fn bound_is_tested_against_the_min_entropy_of_a_source_with_memory() {
    let mut generator = SourceGenerator::new(3);
    let hash = |claim, bits: &[u8]| {
        let method = Method::Toeplitz(create_toeplitz(claim, 100_000).unwrap());
        extract_all(Input::Bits, method, &pack_bits(bits)).map(|(_, report)| report)
    };
    // The min-entropy is -log2(0.9) = 0.152, and the Shannon entropy is 0.469.
    for (lag, flip_probability) in [(1, 0.1), (1, 0.9), (3, 0.1), (100, 0.1)] {
        let bits = generator.generate_lagged_bits(MILLION, lag, flip_probability);
        assert_matches!(hash(0.15, &bits), Ok(_));
        assert_matches!(
            hash(0.46, &bits),
            Err(Error::Refused {
                fault: Fault::InsufficientEntropy { measured: 0.152..0.3, .. },
                ..
            })
        );
    }
    let report = hash(0.15, &generator.generate_lagged_bits(MILLION, 1, 0.1)).unwrap();
    assert!((report.min_entropy_estimate - 0.152).abs() < 0.005, "{report:?}");
    let register = generator.generate_shift_register(MILLION, &[17, 22, 23, 24], 0.0);
    assert_matches!(hash(0.1, &register), Err(Error::Refused { .. }));
    // Each 32-bit word has eight uniform bits.
    let padded =
        generator.generate_varying_bits(MILLION, |index| f64::from(index % 32.0 < 8.0) / 2.0);
    assert_matches!(hash(0.25, &padded), Ok(_));
}

#[test]
fn bound_contradicted_by_the_samples_is_refused() {
    let mut generator = SourceGenerator::new(2);
    for bits in
        [generator.generate_bits(MILLION, 0.7), generator.generate_lagged_bits(MILLION, 1, 0.1)]
    {
        let method = Method::Toeplitz(create_toeplitz(0.6, 10_000).unwrap());
        let error = extract_all(Input::Bits, method, &pack_bits(&bits)).unwrap_err();
        assert_matches!(error, Error::Refused { fault: Fault::InsufficientEntropy { .. }, .. });
    }
}
