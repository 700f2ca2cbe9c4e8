//! Enumerates all inputs with rational probabilities to show that the output is uniform given its
//! length.

use std::collections::BTreeMap;

use dashu_ratio::RBig;
use sampcorr::extract::{
    Bits, Die, Extractor, Input, Method, Symbols, peres, peres_tree, peres_with_leaf_len, ranking,
    von_neumann,
};

use crate::sources::extract_all;

/// A Markov source whose transition probabilities are skewed and differ between contexts.
#[derive(Clone, Copy)]
struct Source {
    alphabet: usize,
    order: usize,
    len: usize,
}

impl Source {
    fn iter_inputs(self) -> impl Iterator<Item = Vec<u8>> {
        let digit =
            move |code: usize, index| (code / self.alphabet.pow(index) % self.alphabet) as u8;
        let count = self.alphabet.pow(self.len as u32);
        (0..count).map(move |code| (0..self.len as u32).map(|index| digit(code, index)).collect())
    }

    /// The first samples use the distributions of shorter contexts, so the chain is not stationary.
    fn compute_probability(self, input: &[u8]) -> RBig {
        let (mut numerator, mut denominator) = (1u128, 1u128);
        for (index, &symbol) in input.iter().enumerate() {
            let context = &input[index.saturating_sub(self.order)..index];
            let key = context.iter().fold(1, |key, &symbol| 3 * key + u128::from(symbol));
            let weight = |symbol: u128| 1 + (key + 2) * (symbol + 1) * (symbol + key) % 11;
            numerator *= weight(symbol.into());
            denominator *= (0..self.alphabet as u128).map(weight).sum::<u128>();
        }
        RBig::from_parts(numerator.into(), denominator.into())
    }

    /// Returns `true` if all outputs of each length are equally likely. Asserts that several
    /// lengths occur.
    fn is_exact_for(self, extract: impl Fn(&[u8]) -> Bits) -> bool {
        let mut distribution = BTreeMap::<usize, BTreeMap<Vec<bool>, RBig>>::new();
        for input in self.iter_inputs() {
            let output: Vec<bool> = extract(&input).iter().collect();
            *distribution.entry(output.len()).or_default().entry(output).or_default() +=
                self.compute_probability(&input);
        }
        let total =
            distribution.values().flat_map(BTreeMap::values).fold(RBig::ZERO, |sum, p| sum + p);
        assert!(total == RBig::ONE && distribution.len() > 2);
        distribution.iter().all(|(&len, outputs)| {
            outputs.len() == 1 << len
                && outputs.values().all(|p| Some(p) == outputs.values().next())
        })
    }

    /// Asserts that, over the inputs that yield enough, `fold` has `outcome_count` equally likely
    /// results.
    #[track_caller]
    fn assert_fold_is_uniform<T: Ord>(
        self,
        create_method: impl Fn() -> Method,
        outcome_count: usize,
        fold: impl Fn(Extractor) -> Option<T>,
    ) {
        let mut probabilities = BTreeMap::<T, RBig>::new();
        for input in self.iter_inputs() {
            let mut extractor = Extractor::new(Input::Bytes, create_method());
            extractor.push(&input).unwrap();
            if let Some(output) = fold(extractor) {
                *probabilities.entry(output).or_default() += self.compute_probability(&input);
            }
        }
        assert_eq!(probabilities.len(), outcome_count);
        assert_eq!(probabilities.values().min(), probabilities.values().max());
    }
}

fn to_bits(input: &[u8]) -> Bits {
    input.iter().map(|&bit| bit == 1).collect()
}

#[test]
fn extractors_are_exact_for_independent_bits() {
    for len in [7, 13, 14] {
        let source = Source { alphabet: 2, order: 0, len };
        assert!(source.is_exact_for(|input| von_neumann(&to_bits(input).into())));
        assert!(source.is_exact_for(|input| peres(&to_bits(input))));
        for leaf_len in [1, 4] {
            assert!(source.is_exact_for(|input| peres_with_leaf_len(&to_bits(input), leaf_len)));
        }
    }
}

#[test]
fn extractors_are_exact_for_any_alphabet_and_order() {
    let cases = [
        (2, 0, 12),
        (2, 1, 14),
        (2, 2, 14),
        (2, 3, 14),
        (3, 0, 8),
        (3, 1, 9),
        (3, 2, 10),
        (6, 0, 5),
        (5, 1, 7),
    ];
    for (alphabet, order, len) in cases {
        let source = Source { alphabet, order, len };
        assert!(source.is_exact_for(|input| peres_tree(&Symbols::from_bytes(input), order)));
        assert!(source.is_exact_for(|input| ranking(&Symbols::from_bytes(input), order)));
    }
    let die = Source { alphabet: 4, order: 0, len: 6 };
    assert!(die.is_exact_for(|input| von_neumann(&Symbols::from_bytes(input))));
}

#[test]
fn peres_tree_is_exact_above_the_true_order() {
    let source = Source { alphabet: 2, order: 1, len: 14 };
    assert!(source.is_exact_for(|input| peres_tree(&Symbols::from_bytes(input), 3)));
}

#[test]
fn checked_extractor_is_exact_on_short_inputs() {
    let create_extract_fn = |method| {
        move |input: &[u8]| {
            let method = if method == 0 { Method::Auto } else { Method::Markov { order: method } };
            extract_all(Input::Bytes, method, input).unwrap().0
        }
    };
    assert!(Source { alphabet: 3, order: 0, len: 6 }.is_exact_for(create_extract_fn(0)));
    assert!(Source { alphabet: 2, order: 1, len: 10 }.is_exact_for(create_extract_fn(1)));
}

#[test]
fn folded_bytes_and_rolls_are_exactly_uniform() {
    let cases: [(Source, fn() -> Method); 3] = [
        (Source { alphabet: 3, order: 0, len: 7 }, || Method::Markov { order: 0 }),
        (Source { alphabet: 2, order: 1, len: 12 }, || Method::Markov { order: 1 }),
        (Source { alphabet: 2, order: 0, len: 11 }, || Method::VonNeumann),
    ];
    for (source, create_method) in cases {
        for (face_count, count) in [(2, 1), (2, 3), (3, 2), (6, 1), (13, 1)] {
            let die = Die::up_to(face_count - 1).unwrap();
            let fold = |extractor: Extractor| extractor.finish_rolls(die.clone(), count).ok();
            let outcome_count = face_count.pow(count as u32) as usize;
            source.assert_fold_is_uniform(create_method, outcome_count, |e| Some(fold(e)?.0));
        }
    }
    let source = Source { alphabet: 2, order: 0, len: 13 };
    let fold = |extractor: Extractor| Some(extractor.finish_bytes(1).ok()?.0);
    source.assert_fold_is_uniform(|| Method::Markov { order: 0 }, 256, fold);
}

#[test]
fn ignoring_memory_or_keeping_last_exits_is_not_exact() {
    let source = Source { alphabet: 2, order: 1, len: 14 };
    assert!(!source.is_exact_for(|input| von_neumann(&to_bits(input).into())));
    assert!(!source.is_exact_for(|input| {
        let exits =
            |from| input.windows(2).filter(move |pair| pair[0] == from).map(|pair| pair[1] == 1);
        let mut output = peres(&exits(0).collect());
        output.append(&peres(&exits(1).collect()));
        output
    }));
}

/// Passes every word with three ones, or three zeros, through the 64-bit ranking tables.
#[test]
fn word_ranking_is_injective() {
    for flip in [false, true] {
        let mut counts = BTreeMap::<Vec<bool>, usize>::new();
        let triples =
            (0..64).flat_map(|a| (0..a).flat_map(move |b| (0..b).map(move |c| [a, b, c])));
        for ones in triples {
            let word = (0..64).map(|index| ones.contains(&index) != flip).collect();
            *counts.entry(peres(&word).iter().collect()).or_default() += 1;
        }
        // 41,664 = 2^15 + 2^13 + 2^9 + 2^7 + 2^6, so no output may occur twice.
        assert_eq!(counts.len(), 41_664);
        assert!(counts.keys().all(|output| [15, 13, 9, 7, 6].contains(&output.len())));
    }
}
