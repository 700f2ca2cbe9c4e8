//! Conversion of bits to die rolls.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sampcorr::extract::{Bits, Die, Symbols, ranking};

use crate::sources::{SourceGenerator, assert_uniform};

fn roll_all(max_value: u64, chunks: &[Bits]) -> Vec<u64> {
    let (mut die, mut rolls) = (Die::up_to(max_value).unwrap(), Vec::new());
    chunks.iter().for_each(|bits| die.roll(bits, &mut rolls));
    die.finish(&mut rolls);
    rolls
}

/// Asserts that, for each length, all sequences of that length occur equally often.
#[track_caller]
fn assert_exactly_uniform(face_count: u64, outputs: impl Iterator<Item = Vec<u64>>) {
    let mut counts = BTreeMap::<usize, BTreeMap<Vec<u64>, u64>>::new();
    outputs
        .for_each(|rolls| *counts.entry(rolls.len()).or_default().entry(rolls).or_default() += 1);
    assert!(counts.keys().any(|&len| len > 0));
    for (len, counts) in counts {
        assert_eq!(counts.len() as u64, face_count.pow(len as u32));
        assert_eq!(counts.values().min(), counts.values().max());
    }
}

#[test]
fn rolls_are_exactly_uniform_over_all_inputs() {
    for face_count in [2, 3, 6, 7, 100, 1000] {
        let inputs = (0..1 << 14).map(|word| (0..14).map(|index| word >> index & 1 == 1).collect());
        assert_exactly_uniform(face_count, inputs.map(|bits| roll_all(face_count - 1, &[bits])));
    }
}

/// The permutations of a multiset of rolls are equally likely for any loaded die.
#[test]
fn loaded_die_yields_uniform_rolls_and_bytes() {
    let sequences = (0..6u32.pow(7))
        .map(|n| [0, 1, 2, 3, 4, 5, 6].map(|index| (1 + n / 6u32.pow(index) % 6) as u8));
    let is_permutation = |throws: &[u8; 7]| {
        let mut sorted = *throws;
        sorted.sort_unstable();
        sorted == [1, 2, 3, 4, 5, 6, 6]
    };
    let bits: Vec<Bits> = sequences
        .filter(is_permutation)
        .map(|throws| ranking(&Symbols::from_bytes(&throws), 0))
        .collect();
    assert_exactly_uniform(10, bits.iter().map(|bits| roll_all(9, std::slice::from_ref(bits))));
    assert_exactly_uniform(
        256,
        bits.iter().map(|bits| bits.to_bytes().into_iter().map(u64::from).collect()),
    );
}

#[test]
fn long_runs_are_uniform_in_every_digit() {
    let bits = Bits::from_bytes(&SourceGenerator::new(1).generate_bytes(400_000));
    // With plain modular reduction, these values would be twice as likely as the others.
    let wide = roll_all((3 << 62) - 1, std::slice::from_ref(&bits));
    let low = wide.iter().filter(|&&roll| roll < 1 << 62).count() as f64 / wide.len() as f64;
    assert!((low - 1.0 / 3.0).abs() < 0.01, "{low}");
    assert_uniform(&roll_all(5, &[bits]).iter().map(|&roll| roll >= 3).collect());
}

#[test]
fn rolls_equal_the_digits_of_a_wide_roll() {
    let bytes: Vec<u8> = (0..4000u32).map(|index| (index.wrapping_pow(3) >> 7) as u8).collect();
    let bits = Bits::from_bytes(&[&[0; 40][..], &bytes, &[0xff; 40], &bytes].concat());
    for face_count in [2u64, 3, 6, 10, 7776, u32::MAX.into()] {
        let rolls_per_word = u64::MAX.ilog(face_count);
        let (mut wide, mut narrow) = (Vec::new(), Vec::new());
        Die::up_to(face_count.pow(rolls_per_word) - 1).unwrap().roll(&bits, &mut wide);
        Die::up_to(face_count - 1).unwrap().roll(&bits, &mut narrow);
        let digits = |roll: u64| {
            (0..rolls_per_word).map(move |position| roll / face_count.pow(position) % face_count)
        };
        assert_eq!(narrow, wide.into_iter().flat_map(digits).collect::<Vec<_>>());
    }
}

#[test]
fn die_with_one_face_is_rejected() {
    assert!(Die::up_to(0).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn yield_is_near_optimal_and_independent_of_chunking(
        seed: u64,
        max_value in prop_oneof![1..100u64, 1..=u64::MAX, Just(u64::MAX)],
        split_index in 0..8000usize,
    ) {
        let bits = Bits::from_bytes(&SourceGenerator::new(seed).generate_bytes(1000));
        let split = roll_all(max_value, &[bits.slice(0..split_index), bits.slice(split_index..8000)]);
        prop_assert_eq!(&split, &roll_all(max_value, &[bits]));
        prop_assert!(split.iter().all(|&roll| roll <= max_value));
        let bits_per_roll = (max_value as f64 + 1.0).log2();
        prop_assert!((8000.0 - bits_per_roll - 16.0..=8000.01).contains(&(split.len() as f64 * bits_per_roll)));
    }
}
