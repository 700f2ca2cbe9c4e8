//! Folding into a count: every sample affects the output. `exactness` tests its distribution.

use sampcorr::extract::{
    Bits, Die, Error, Extractor, Fold, Input, Method, MinEntropy, Report, Toeplitz,
};

use crate::sources::SourceGenerator;

fn create_extractor(method: Method, samples: &[u8]) -> Extractor {
    let mut extractor = Extractor::new(Input::Bytes, method);
    extractor.push(samples).unwrap();
    extractor
}

fn create_toeplitz() -> Method {
    let bound = MinEntropy::new(0.8, 8, 16).unwrap();
    Method::Toeplitz(
        Toeplitz::with_block(bound, &SourceGenerator::new(0).generate_bytes(1000), 128).unwrap(),
    )
}

/// The length is odd, and leaves a partial Toeplitz block that is too short to yield bits.
#[test]
fn changing_any_sample_changes_the_output() {
    let methods: [fn() -> Method; 4] =
        [|| Method::Auto, || Method::Markov { order: 1 }, || Method::VonNeumann, create_toeplitz];
    let samples = SourceGenerator::new(1).generate_rolls(3 * 128 + 5, 6);
    for create_method in methods {
        let extract = |samples: &[u8]| {
            let extractor = || create_extractor(create_method(), samples);
            let rolls = extractor().finish_rolls(Die::up_to(7775).unwrap(), 5).unwrap().0;
            (extractor().finish_bytes(8).unwrap().0, rolls)
        };
        let (original_key, original_rolls) = extract(&samples);
        for index in 0..samples.len() {
            let mut changed = samples.clone();
            changed[index] = samples[index] % 6 + 1;
            let (key, rolls) = extract(&changed);
            assert!(key != original_key && rolls != original_rolls, "sample {index}");
        }
    }
}

#[test]
fn count_may_equal_but_not_exceed_the_yield() {
    let samples = SourceGenerator::new(2).generate_rolls(1000, 6);
    let extractor = || create_extractor(Method::Auto, &samples);
    let available = extractor().finish().unwrap().0.len() as u64 / 8;
    for count in [0, 1, available] {
        assert_eq!(extractor().finish_bytes(count).unwrap().0.len() as u64, count);
    }
    let error = extractor().finish_bytes(available + 1).unwrap_err();
    assert_eq!(error, Error::TooShort { available, requested: available + 1 });
}

#[test]
fn rolls_are_summed_modulo_the_number_of_faces() {
    let bytes = SourceGenerator::new(3).generate_bytes(160_000);
    for (max_value, count) in [(1, 1), (5, 7), (u64::MAX - 1, 4097), (u64::MAX, 15_000)] {
        let (die, modulus) = (Die::up_to(max_value).unwrap(), u128::from(max_value) + 1);
        let words = bytes.as_chunks().0.iter().map(|&word| u128::from(u64::from_le_bytes(word)));
        let rolls: Vec<u64> = words.map(|word| (word % modulus) as u64).collect();
        let mut expected = vec![0; count];
        for (index, &roll) in rolls.iter().enumerate() {
            let sum = &mut expected[index % count];
            *sum = ((u128::from(*sum) + u128::from(roll)) % modulus) as u64;
        }
        for chunk_len in [1, 999, rolls.len()] {
            let mut fold = Fold::for_rolls(count as u64, &die);
            assert!(rolls.chunks(chunk_len).all(|chunk| fold.push(chunk).is_empty()));
            assert_eq!(fold.finish(&die, &Report::default()).unwrap(), expected);
        }
    }
}

#[test]
fn large_count_streams_all_but_the_last_values() {
    let (folded_count, streamed_count) = (1 << 22, 1500);
    let count = folded_count + streamed_count;
    let bytes: Vec<u8> = (0..count + 3).map(|index| (index % 251) as u8).collect();
    let mut fold = Fold::for_bytes(count as u64);
    let mut output: Vec<u8> =
        bytes.chunks(1000).flat_map(|chunk| fold.push(chunk)).copied().collect();
    assert_eq!(output.len(), streamed_count);
    output.extend(fold.finish(&Bits::new(), &Report::default()).unwrap());
    let mut expected = bytes[..count].to_vec();
    for (sum, &surplus) in expected[streamed_count..].iter_mut().zip(&bytes[count..]) {
        *sum = sum.wrapping_add(surplus);
    }
    assert!(output == expected);
}
