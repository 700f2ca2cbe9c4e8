//! Compares the predictors with direct transcriptions of the steps in the specification.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rand::RngExt;

use super::{Accuracy, PREDICTORS};

type Dictionary<'a> = HashMap<&'a [u16], BTreeMap<u16, u32>>;

fn count_correct(results: Vec<bool>) -> Accuracy {
    let runs = || results.split(|is_correct| !is_correct).map(<[bool]>::len);
    let (correct_count, longest_run) = (runs().sum(), runs().max().unwrap());
    Accuracy { prediction_count: results.len(), correct_count, longest_run }
}

fn run_scoreboard(
    ranks: &[u16],
    first_index: usize,
    mut subpredict: impl FnMut(usize) -> Vec<Option<u16>>,
) -> Accuracy {
    let (mut scores, mut winner, mut results) = ([0; 128], 0, Vec::new());
    for (index, &rank) in ranks.iter().enumerate().skip(first_index) {
        let predictions = subpredict(index);
        results.push(predictions[winner] == Some(rank));
        for subpredictor in (0..predictions.len()).filter(|&i| predictions[i] == Some(rank)) {
            scores[subpredictor] += 1;
            if scores[subpredictor] >= scores[winner] {
                winner = subpredictor;
            }
        }
    }
    count_correct(results)
}

fn run_multi_mcw(ranks: &[u16], alphabet_size: usize) -> Accuracy {
    run_scoreboard(ranks, 63, |index| {
        let find_mode = |len| {
            let (window, mut counts) =
                (&ranks[index.checked_sub(len)?..index], vec![0; alphabet_size]);
            window.iter().for_each(|&rank| counts[usize::from(rank)] += 1);
            window.iter().copied().max_by_key(|&rank| counts[usize::from(rank)])
        };
        [63, 255, 1023, 4095].map(find_mode).to_vec()
    })
}

fn run_lag(ranks: &[u16]) -> Accuracy {
    run_scoreboard(ranks, 1, |index| {
        (1..=128).map(|lag| Some(ranks[index.checked_sub(lag)?])).collect()
    })
}

fn find_mode(dictionary: &Dictionary, context: &[u16]) -> Option<(u32, u16)> {
    dictionary.get(context)?.iter().map(|(&rank, &count)| (count, rank)).max()
}

fn run_multi_mmc(ranks: &[u16]) -> Accuracy {
    let (mut dictionary, mut entry_counts) = (Dictionary::default(), [0; 17]);
    run_scoreboard(ranks, 2, |index| {
        let subpredict = |order: usize| {
            let counts =
                dictionary.entry(&ranks[index.checked_sub(order + 1)?..index - 1]).or_default();
            if let Some(count) = counts.get_mut(&ranks[index - 1]) {
                *count += 1;
            } else if entry_counts[order] < 100_000 {
                counts.insert(ranks[index - 1], 1);
                entry_counts[order] += 1;
            }
            Some(find_mode(&dictionary, &ranks[index - order..index])?.1)
        };
        (1..=16).map(subpredict).collect()
    })
}

fn run_lz78y(ranks: &[u16]) -> Accuracy {
    let mut dictionary = Dictionary::default();
    let predict = |index: usize| {
        for context in (1..=16).rev().map(|order| &ranks[index - 1 - order..index - 1]) {
            if dictionary.len() < 65_536 || dictionary.contains_key(context) {
                *dictionary.entry(context).or_default().entry(ranks[index - 1]).or_default() += 1;
            }
        }
        let modes =
            (1..=16).filter_map(|order| find_mode(&dictionary, &ranks[index - order..index]));
        modes.max_by_key(|mode| mode.0).is_some_and(|mode| mode.1 == ranks[index])
    };
    count_correct((17..ranks.len()).map(predict).collect())
}

#[test]
fn predictors_match_the_specification() {
    use rand::SeedableRng;
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for (len, alphabet_size, lag, copy_fraction) in [
        (0, 2, 1, 0.0),
        (70, 2, 1, 1.0),
        (5000, 2, 1, 0.0),
        (5000, 2, 3, 0.95),
        (5000, 6, 100, 0.3),
        (9000, 300, 7, 0.7),
        (9000, 5000, 19, 0.9),
    ] {
        let mut ranks: Vec<u16> = (0..len).map(|_| rng.random_range(0..alphabet_size)).collect();
        for index in (lag..len).filter(|_| rng.random_bool(copy_fraction)) {
            ranks[index] = ranks[index - lag];
        }
        let alphabet_size = alphabet_size.into();
        let expected = [
            run_multi_mcw(&ranks, alphabet_size),
            run_lag(&ranks),
            run_multi_mmc(&ranks),
            run_lz78y(&ranks),
        ];
        crate::cpu::for_each_simd_level(|_| {
            assert_eq!(PREDICTORS.map(|(_, predict)| predict(&ranks, alphabet_size)), expected);
        });
    }
}
