//! The suffix array of a sequence, for the statistics of its repeated substrings.

use std::ops::Range;

use super::Bits;

/// Tied suffixes are compared by their symbols up to this many bits, and then by prefix doubling.
const MAX_COMPARED_BITS: usize = 192;

/// The suffixes of a sequence in lexicographic order.
pub(super) struct SuffixArray {
    /// The index at which each suffix starts.
    pub starts: Vec<u32>,
    /// The length of the prefix that each suffix shares with the previous one, or 0 for the first.
    pub common_lengths: Vec<u32>,
}

impl SuffixArray {
    /// Sorts the suffixes of `ranks`, which must have fewer than 2^31 elements, each below
    /// `alphabet_size`.
    pub fn new(ranks: &[u16], alphabet_size: usize) -> Self {
        let rank_bits = alphabet_size.next_power_of_two().ilog2() as usize;
        let packed = Bits::from_fields(ranks.iter().copied(), rank_bits);
        let (starts, inverse) = sort_suffixes(&packed, rank_bits);
        let count_common = |index: usize, known_len: usize| {
            let Some(previous_index) = index.checked_sub(1) else { return 0 };
            let (a, b) = (starts[previous_index] as usize, starts[index] as usize);
            let (mut equal_bits, max_len) = (rank_bits * known_len, ranks.len() - a.max(b));
            loop {
                let read_word = |start| packed.read_word(rank_bits * start + equal_bits);
                let difference = read_word(a) ^ read_word(b);
                equal_bits += difference.trailing_zeros() as usize;
                if difference != 0 || equal_bits >= rank_bits * max_len {
                    return (equal_bits / rank_bits).min(max_len);
                }
            }
        };
        let mut common_lengths = vec![0; ranks.len()];
        if let Some(inverse) = inverse {
            // Kasai's algorithm: dropping the first symbol shortens a common prefix by at most one.
            let mut common_len = 0usize;
            for index in inverse.into_iter().map(|index| index as usize) {
                common_len = count_common(index, common_len.saturating_sub(1));
                common_lengths[index] = common_len as u32;
            }
        } else {
            (common_lengths.iter_mut().enumerate())
                .for_each(|(index, len)| *len = count_common(index, 0) as u32);
        }
        Self { starts, common_lengths }
    }
}

/// Returns the suffix array of the `rank_bits`-bit symbols in `packed`. Also returns its inverse if
/// two suffixes share more than [`MAX_COMPARED_BITS`], which is rare in noise.
fn sort_suffixes(packed: &Bits, rank_bits: usize) -> (Vec<u32>, Option<Vec<u32>>) {
    // An entry holds a key for the symbols after the first `depth`, above the start of its suffix.
    let len = packed.len() / rank_bits;
    let start_bits = len.next_power_of_two().ilog2().max(1) as usize;
    let get_start = |entry: u64| (entry & ((1 << start_bits) - 1)) as usize;
    let (key_len, mut depth) = ((64 - start_bits) / rank_bits, 0);
    let mut entries: Vec<u64> = (0..len as u64).collect();
    let mut tied_groups: Vec<Range<usize>> = std::iter::once(0..len).collect();
    let mut inverse: Option<Vec<u32>> = None;
    while !tied_groups.is_empty() {
        if rank_bits * depth > MAX_COMPARED_BITS {
            let inverse = inverse.get_or_insert_with(|| {
                let mut inverse = vec![0; len];
                entries
                    .iter()
                    .zip(0..)
                    .for_each(|(&entry, index)| inverse[get_start(entry)] = index);
                inverse
            });
            for group in &tied_groups {
                let starts = entries[group.clone()].iter().map(|&entry| get_start(entry));
                starts.for_each(|start| inverse[start] = group.start as u32);
            }
        }
        for group in &tied_groups {
            for entry in &mut entries[group.clone()] {
                let (start, next) = (get_start(*entry), get_start(*entry) + depth);
                let key = match &inverse {
                    None => {
                        packed.read_word(rank_bits * next).reverse_bits()
                            >> (64 - rank_bits * key_len)
                    }
                    // A suffix that ends within `depth` is a prefix of the longer tied ones.
                    Some(inverse) => {
                        inverse.get(next).map_or(len - 1 - start, |&i| len + i as usize) as u64
                    }
                };
                *entry = key << start_bits | start as u64;
            }
        }
        for group in std::mem::take(&mut tied_groups) {
            let mut index = group.start;
            let group = &mut entries[group];
            group.sort_unstable();
            for tied in group.chunk_by(|a, b| a >> start_bits == b >> start_bits) {
                match (tied, &mut inverse) {
                    (&[entry], Some(inverse)) => inverse[get_start(entry)] = index as u32,
                    ([_], None) => {}
                    _ => tied_groups.push(index..index + tied.len()),
                }
                index += tied.len();
            }
        }
        depth += if inverse.is_some() { depth } else { key_len };
        if inverse.is_none() {
            // Suffixes that have ended would stay tied on their padding. The shorter come first.
            let has_ended = |entry| get_start(entry) + depth >= len;
            let ended = tied_groups.extract_if(.., |group| has_ended(entries[group.start + 1]));
            ended.collect::<Vec<_>>().into_iter().for_each(|group| entries[group].reverse());
        }
    }
    (entries.iter().map(|&entry| get_start(entry) as u32).collect(), inverse)
}

#[test]
fn common_lengths_match_sorted_slices() {
    use rand::{RngExt, SeedableRng};
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for len in (0..700).step_by(23) {
        for (alphabet_size, period, zero_fraction) in
            [(2, 999, 0.0), (2, 999, 0.97), (2, 1, 1.0), (4, 17, 0.5), (65_536, 40, 0.5)]
        {
            let mut draw = || {
                rng.random_range(0..alphabet_size) * usize::from(!rng.random_bool(zero_fraction))
            };
            let cycle: Vec<u16> = (0..period).map(|_| draw() as u16).collect();
            let ranks: Vec<u16> = cycle.into_iter().cycle().take(len).collect();
            let mut suffixes: Vec<&[u16]> = (0..len).map(|start| &ranks[start..]).collect();
            suffixes.sort();
            let count_common = |pair: &[&[u16]]| {
                pair[0].iter().zip(pair[1]).take_while(|(a, b)| a == b).count() as u32
            };
            let mut expected: Vec<u32> = suffixes.windows(2).map(count_common).collect();
            expected.extend((len > 0).then_some(0));
            // The order of the symbols is arbitrary, and does not change the multiset of lengths.
            let mut actual = SuffixArray::new(&ranks, alphabet_size).common_lengths;
            expected.sort();
            actual.sort();
            assert_eq!(actual, expected, "{ranks:?}");
        }
    }
}
