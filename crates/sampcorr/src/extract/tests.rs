//! Compares every SIMD path with a scalar reference, at every length and alignment.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::cpu::for_each_simd_level;

/// Yields every length up to several vectors, and lengths around the end of a tile.
fn iter_lengths() -> impl Iterator<Item = usize> {
    (0..1100).chain(16_380..16_390).chain([50_001])
}

fn generate_bits(rng: &mut ChaCha8Rng, len: usize) -> Vec<bool> {
    let bias = rng.random_range(0.02..0.98);
    (0..len).map(|_| rng.random_bool(bias)).collect()
}

fn pack(bits: &[bool]) -> Bits {
    bits.iter().copied().collect()
}

fn reference_bytes(bits: &[bool]) -> Vec<u8> {
    bits.as_chunks::<8>()
        .0
        .iter()
        .map(|byte| byte.iter().fold(0, |sum, &bit| 2 * sum + u8::from(bit)))
        .collect()
}

fn reference_von_neumann<T: Ord>(samples: &[T]) -> Vec<bool> {
    samples
        .as_chunks::<2>()
        .0
        .iter()
        .filter(|pair| pair[0] != pair[1])
        .map(|pair| pair[0] > pair[1])
        .collect()
}

fn count_combinations(n: usize, k: usize) -> u64 {
    (0..k).fold(1, |count, i| count * n.saturating_sub(i) as u128 / (i + 1) as u128) as u64
}

fn count_ones(bits: &[bool]) -> usize {
    bits.iter().filter(|&&bit| bit).count()
}

fn rank_by_value(bits: &[bool]) -> u64 {
    (0..bits.len())
        .filter(|&index| bits[index])
        .map(|index| count_combinations(index, count_ones(&bits[..=index])))
        .sum()
}

fn rank_by_halves(bits: &[bool]) -> u64 {
    if bits.len() == 8 {
        return rank_by_value(bits);
    }
    let (low, high) = bits.split_at(bits.len() / 2);
    let fewer = (0..count_ones(high)).map(|k| {
        count_combinations(low.len(), k) * count_combinations(low.len(), count_ones(bits) - k)
    });
    fewer.sum::<u64>()
        + rank_by_halves(high) * count_combinations(low.len(), count_ones(low))
        + rank_by_halves(low)
}

fn reference_elias(word: &[bool]) -> Vec<bool> {
    let mut rank = if word.len() == 64 { rank_by_halves(word) } else { rank_by_value(word) };
    let total = count_combinations(word.len(), count_ones(word));
    for size in (0..64).rev().filter(|size| total >> size & 1 == 1) {
        if rank < 1 << size {
            return (0..size).map(|digit| rank >> digit & 1 == 1).collect();
        }
        rank -= 1 << size;
    }
    panic!("a rank is below the total")
}

fn reference_peres(bits: &[bool], leaf_len: usize) -> Vec<bool> {
    if bits.len() <= leaf_len {
        return bits.chunks(64).flat_map(reference_elias).collect();
    }
    let pairs = || bits.as_chunks::<2>().0.iter();
    let unequal: Vec<bool> = pairs().map(|pair| pair[0] != pair[1]).collect();
    let equal: Vec<bool> = pairs().filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
    [
        reference_von_neumann(bits),
        reference_peres(&unequal, leaf_len),
        reference_peres(&equal, leaf_len),
    ]
    .concat()
}

/// Applies algorithm A, and returns one stream for each context and each prefix of a symbol, in
/// sorted order.
fn reference_streams(ranks: &[usize], width: usize, order: usize) -> Vec<Vec<bool>> {
    let mut exits: HashMap<&[usize], Vec<usize>> = HashMap::new();
    for window in ranks.windows(order + 1) {
        exits.entry(&window[..order]).or_default().push(window[order]);
    }
    let mut streams = std::collections::BTreeMap::<_, Vec<bool>>::new();
    for (context, mut symbols) in exits {
        if !ranks.ends_with(context) {
            symbols.pop();
        }
        for symbol in symbols {
            let digits: Vec<bool> =
                (0..width).rev().map(|index| symbol >> index & 1 == 1).collect();
            for index in 0..width {
                streams.entry((context, digits[..index].to_vec())).or_default().push(digits[index]);
            }
        }
    }
    streams.into_values().collect()
}

#[test]
fn bits_pack_slice_and_append_at_any_offset() {
    for_each_simd_level(|rng| {
        for len in iter_lengths() {
            let bits = generate_bits(rng, len);
            let (split_index, bytes) = (rng.random_range(0..=len), reference_bytes(&bits));
            let (mut head, tail) =
                (pack(&bits).slice(0..split_index), pack(&bits).slice(split_index..len));
            assert_eq!(tail, pack(&bits[split_index..]));
            head.append(&tail);
            assert_eq!((head.count_ones(), &head), (count_ones(&bits), &pack(&bits)));
            assert_eq!(Bits::from_bytes(&bytes), pack(&bits[..len / 8 * 8]));
            assert_eq!((head.take_bytes(), head), (bytes, pack(&bits[len / 8 * 8..])));
        }
    });
}

#[test]
fn von_neumann_matches_reference() {
    for_each_simd_level(|rng| {
        for len in iter_lengths() {
            let bits = generate_bits(rng, len);
            assert_eq!(von_neumann(&pack(&bits).into()), pack(&reference_von_neumann(&bits)));
            let rolls: Vec<u8> = (0..len).map(|_| rng.random_range(1..=6)).collect();
            let expected = pack(&reference_von_neumann(&rolls));
            assert_eq!(von_neumann(&Symbols::from_bytes(&rolls)), expected);

            let bytes = reference_bytes(&generate_bits(rng, 8 * len));
            let bytes = &bytes[len % 67..];
            let bits: Vec<bool> = Bits::from_bytes(bytes).iter().collect();
            assert_eq!(von_neumann_bytes(bytes), reference_bytes(&reference_von_neumann(&bits)));
        }
    });
}

#[test]
fn peres_matches_reference() {
    for_each_simd_level(|rng| {
        for len in iter_lengths() {
            let bits = generate_bits(rng, len);
            for leaf_len in [1, 200] {
                assert_eq!(
                    peres_with_leaf_len(&pack(&bits), leaf_len),
                    pack(&reference_peres(&bits, leaf_len))
                );
            }
        }
    });
}

#[test]
fn long_inputs_are_concatenated_across_chunks() {
    let bits = generate_bits(&mut ChaCha8Rng::seed_from_u64(2), (1 << 20) + 4000);
    let (bytes, (first, second)) = (reference_bytes(&bits), bits.split_at(1 << 20));
    let unequal = reference_bytes(&reference_von_neumann(&bits));
    let mut iterated = peres(&pack(first));
    iterated.append(&peres(&pack(second)));
    for_each_simd_level(|_| {
        assert_eq!(von_neumann_bytes(&bytes), unequal);
        assert_eq!(peres_bytes(&bytes), iterated.to_bytes());
    });
}

#[test]
fn output_is_identical_at_every_simd_level() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let bytes: Vec<u8> = (0..70_001).map(|_| rng.random::<u8>() & rng.random::<u8>() | 1).collect();
    for input in [Input::Bytes, Input::Bits] {
        let results = std::sync::Mutex::new(Vec::new());
        // In a pool of one thread, all work runs on the thread whose SIMD level is overridden.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        pool.install(|| {
            for_each_simd_level(|_| {
                let mut extractor = Extractor::new(input, Method::Auto);
                extractor.push(&bytes).unwrap();
                let result = extractor.finish().map_err(|error| error.to_string());
                results.lock().unwrap().push(result);
            })
        });
        let results = results.into_inner().unwrap();
        assert_eq!(results[0].is_ok(), input == Input::Bytes);
        assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn peres_tree_matches_reference() {
    for_each_simd_level(|rng| {
        for len in iter_lengths() {
            let (alphabet, order) = [(2, 1), (2, 5), (3, 2), (6, 0), (6, 1), (300, 0)][len % 6];
            let scale = [1, 3, -1 << 40][rng.random_range(0..3)];
            let numbers: Vec<i64> =
                (0..len).map(|_| scale * rng.random_range(0..alphabet)).collect();
            let symbols = Symbols::from_numbers(&numbers);
            let rank = |number| symbols.values().binary_search(number).unwrap();
            let ranks: Vec<usize> = numbers.iter().map(rank).collect();
            let mut expected = Bits::new();
            for stream in reference_streams(&ranks, symbols.rank_bits(), order) {
                expected.append(&peres(&pack(&stream)));
            }
            assert_eq!(peres_tree(&symbols, order), expected);
        }
    });
}

#[test]
fn toeplitz_matches_matrix_product() {
    for_each_simd_level(|rng| {
        let mut random_bytes = |len| -> Vec<u8> { (0..len).map(|_| rng.random()).collect() };
        for (block, per_sample) in
            [(64, 1.0), (192, 0.7), (2112, 0.98), (2560, 0.9), (18_496, 0.55)]
        {
            let bound = MinEntropy::new(per_sample, 1, 10).unwrap();
            let seed = random_bytes(bound.seed_bytes(block));
            let toeplitz = Toeplitz::with_block(bound, &seed, block).unwrap();
            let seed: Vec<bool> = Bits::from_bytes(&seed).iter().collect();
            let period = block + bound.output_bits(block) - 1;
            for len in (0..=block / 4 + 1).step_by(block * block / 80_000 + 1) {
                let input = random_bytes(len);
                let bits: Vec<bool> = Bits::from_bytes(&input).iter().collect();
                let product = bits.chunks(block).flat_map(|bits| {
                    let entry = |i, j| seed[(period + i - j) % period];
                    let row =
                        move |i| (0..bits.len()).fold(false, |sum, j| sum ^ entry(i, j) & bits[j]);
                    (0..(bits.len() as f64 * per_sample - 20.0) as usize).map(row)
                });
                assert_eq!(toeplitz.hash(&input), product.collect());
            }
        }
    });
}
