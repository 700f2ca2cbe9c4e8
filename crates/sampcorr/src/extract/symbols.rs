//! Samples over any alphabet, in the representation that extractors and health checks use.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64, u16x32};

use super::Bits;
use super::lanes::split_padded;
use crate::cpu::vectorized;

const MAX_ALPHABET_SIZE: usize = 1 << 16;

/// A sequence of samples, each stored as its rank among the distinct values.
///
/// With more than 65,536 distinct values, adjacent ones share a rank. That reduces the yield, but
/// extraction stays exact.
#[derive(Clone, Debug)]
pub struct Symbols {
    values: Vec<i64>,
    counts: Vec<u64>,
    pub(super) ranks: Ranks,
}

#[derive(Clone, Debug)]
pub(super) enum Ranks {
    Binary(Bits),
    Wide(Vec<u16>),
}

impl From<Bits> for Symbols {
    fn from(bits: Bits) -> Self {
        let ones = bits.count_ones() as u64;
        let counts = vec![bits.len() as u64 - ones, ones];
        Self { values: vec![0, 1], counts, ranks: Ranks::Binary(bits) }
    }
}

impl Symbols {
    /// Creates a sequence with one sample for each of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::from_indices(bytes, &count_bytes(bytes), |index| index as i64)
    }

    /// Creates a sequence with one sample for each of `numbers`.
    pub fn from_numbers(numbers: &[i64]) -> Self {
        Self::from_samples(numbers, |number| number)
    }

    /// Creates a sequence from `samples`, which `value` converts to integers.
    pub(super) fn from_samples<T: Copy>(samples: &[T], value: impl Fn(T) -> i64) -> Self {
        let numbers = || samples.iter().map(|&sample| value(sample));
        let (min, max) = vectorized!(_ => {
            numbers().fold((i64::MAX, i64::MIN), |(a, b), n| (a.min(n), b.max(n)))
        });
        let to_value = |offset| min + offset as i64;
        match max.abs_diff(min) {
            0..256 => {
                let offsets: Vec<u8> = numbers().map(|number| (number - min) as u8).collect();
                return Self::from_indices(&offsets, &count_bytes(&offsets), to_value);
            }
            256..65_536 => {
                let offsets: Vec<u16> = numbers().map(|number| (number - min) as u16).collect();
                let mut counts = vec![0; MAX_ALPHABET_SIZE];
                offsets.iter().for_each(|&offset| counts[usize::from(offset)] += 1);
                return Self::from_indices(&offsets, &counts, to_value);
            }
            _ => {}
        }
        let mut sorted: Vec<(i64, usize)> = numbers().zip(0..).collect();
        sorted.sort_unstable_by_key(|&(number, _)| number);
        let iter_groups = || sorted.chunk_by(|a, b| a.0 == b.0);
        let values_per_rank = iter_groups().count().div_ceil(MAX_ALPHABET_SIZE);
        let (mut values, mut counts) = (vec![0; MAX_ALPHABET_SIZE], vec![0; MAX_ALPHABET_SIZE]);
        let mut indices = vec![0; samples.len()];
        for (rank, group) in iter_groups().enumerate() {
            values[rank / values_per_rank] = group[0].0;
            counts[rank / values_per_rank] += group.len() as u64;
            group.iter().for_each(|&(_, index)| indices[index] = (rank / values_per_rank) as u16);
        }
        Self::from_indices(&indices, &counts, |index| values[index])
    }

    /// Ranks `samples`, which are indices into the histogram `counts`. `value` maps an index to its
    /// integer.
    fn from_indices<T: Copy + Into<u16>>(
        samples: &[T],
        counts: &[u64],
        value: impl Fn(usize) -> i64,
    ) -> Self {
        let present: Vec<usize> = (0..counts.len()).filter(|&index| counts[index] > 0).collect();
        let mut rank_table = vec![0; counts.len()];
        present.iter().zip(0..=u16::MAX).for_each(|(&index, rank)| rank_table[index] = rank);
        let indices = samples.iter().map(|&sample| sample.into());
        let ranks: Vec<u16> = match present[..] {
            [first, .., last] if last - first + 1 == present.len() => {
                indices.map(|index: u16| index - first as u16).collect()
            }
            _ if present.len() <= 256 => {
                let rank_table: Vec<u8> = rank_table.iter().map(|&rank| rank as u8).collect();
                look_up_bytes(samples, &rank_table).into_iter().map(u16::from).collect()
            }
            _ => indices.map(|index: u16| rank_table[usize::from(index)]).collect(),
        };
        Self {
            values: present.iter().map(|&index| value(index)).collect(),
            counts: present.iter().map(|&index| counts[index]).collect(),
            ranks: if present.len() <= 2 {
                Ranks::Binary(split_bit_planes(&ranks, 1).remove(0))
            } else {
                Ranks::Wide(ranks)
            },
        }
    }

    /// Returns the number of samples.
    pub fn len(&self) -> usize {
        match &self.ranks {
            Ranks::Binary(bits) => bits.len(),
            Ranks::Wide(ranks) => ranks.len(),
        }
    }

    /// Returns `true` if there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the value of each rank, in ascending order.
    pub fn values(&self) -> &[i64] {
        &self.values
    }

    /// Returns the number of occurrences of each of [`values`](Self::values).
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// Returns the number of ranks, or 2 if there are fewer.
    pub(super) fn alphabet_size(&self) -> usize {
        self.values.len().max(2)
    }

    /// Returns the number of bits in a rank.
    pub(super) fn rank_bits(&self) -> usize {
        self.alphabet_size().next_power_of_two().ilog2() as usize
    }

    #[inline(always)]
    pub(super) fn rank(&self, index: usize) -> usize {
        match &self.ranks {
            Ranks::Binary(bits) => (bits.words()[index / 64] >> (index % 64) & 1) as usize,
            Ranks::Wide(ranks) => ranks[index].into(),
        }
    }

    /// Returns the ranks in `range`.
    pub(super) fn to_ranks(&self, range: Range<usize>) -> Vec<u16> {
        range.map(|index| self.rank(index) as u16).collect()
    }

    /// Returns a bit for each sample in `range`, set if it has `rank`.
    pub(super) fn mark_equal(&self, range: Range<usize>, rank: usize) -> Bits {
        match &self.ranks {
            Ranks::Binary(bits) => {
                let (bits, flip) = (bits.slice(range), if rank == 0 { u64::MAX } else { 0 });
                Bits::from_words(bits.words().iter().map(|word| word ^ flip).collect(), bits.len())
            }
            Ranks::Wide(ranks) => {
                let (ranks, rank) = (&ranks[range], rank as u16);
                vectorized!(simd => {
                    compare_ranks(simd, ranks, ranks, #[inline(always)] |a, _| a.simd_eq(rank).to_bitmask())
                })
            }
        }
    }

    /// Returns the bit planes of the ranks in `range`, the most significant first.
    pub(super) fn split_bit_planes(&self, range: Range<usize>) -> Vec<Bits> {
        match &self.ranks {
            Ranks::Binary(bits) => vec![bits.slice(range)],
            Ranks::Wide(ranks) => split_bit_planes(&ranks[range], self.rank_bits()),
        }
    }
}

/// Returns a bit for each rank but the last, set if it differs from the next.
pub(super) fn mark_changes(ranks: &[u16]) -> Bits {
    vectorized!(simd => {
        compare_ranks(simd, ranks, &ranks[1..], #[inline(always)] |a, b| a.simd_ne(b).to_bitmask())
    })
}

/// Returns a bit for each rank but the last, set if it is below the next.
pub(super) fn mark_increases(ranks: &[u16]) -> Bits {
    vectorized!(simd => {
        compare_ranks(simd, ranks, &ranks[1..], #[inline(always)] |a, b| a.simd_lt(b).to_bitmask())
    })
}

/// Returns the lowest `width` bit planes of `ranks`, the most significant first.
fn split_bit_planes(ranks: &[u16], width: usize) -> Vec<Bits> {
    let mut planes = vec![vec![0; ranks.len() / 64 + 1]; width];
    let (groups, last) = split_padded::<_, 64>(ranks);
    vectorized!(simd => for (index, ranks) in groups.iter().chain([&last]).enumerate() {
        let low = u16x32::from_slice(simd, &ranks[..32]);
        let high = u16x32::from_slice(simd, &ranks[32..]);
        for (digit, plane) in planes.iter_mut().rev().enumerate() {
            let (low, high) = ((low & 1u16 << digit).simd_ne(0), (high & 1u16 << digit).simd_ne(0));
            plane[index] = low.to_bitmask() | high.to_bitmask() << 32;
        }
    });
    planes.into_iter().map(|words| Bits::from_words(words, ranks.len())).collect()
}

/// Returns the least significant bit of each of `bytes`.
pub(super) fn mark_odd(bytes: &[u8]) -> Bits {
    let (groups, last) = split_padded::<_, 64>(bytes);
    let mut words = vec![0; groups.len() + 1];
    vectorized!(simd => for (word, bytes) in words.iter_mut().zip(groups.iter().chain([&last])) {
        *word = (u8x64::from_slice(simd, bytes) & 1).simd_ne(0).to_bitmask();
    });
    Bits::from_words(words, bytes.len())
}

/// Returns the entry of `table` at each of `indices`.
pub(super) fn look_up_bytes<T: Copy + Into<u16>>(indices: &[T], table: &[u8]) -> Vec<u8> {
    if table.len() > 256 {
        return indices.iter().map(|&index| table[usize::from(index.into())]).collect();
    }
    let mut entries = [0; 256];
    entries[..table.len()].copy_from_slice(table);
    let narrowed = indices.iter().map(|&index| index.into() as u8);
    if table.len() > 16 {
        return narrowed.map(|index| entries[usize::from(index)]).collect();
    }
    let mut bytes = Vec::with_capacity(indices.len().next_multiple_of(64));
    vectorized!(simd => {
        bytes.extend(narrowed);
        bytes.resize(indices.len().next_multiple_of(64), 0);
        let entries = u8x64::block_splat(u8x16::from_slice(simd, &entries[..16]));
        for bytes in bytes.as_chunks_mut::<64>().0 {
            *bytes = entries.swizzle_dyn_within_blocks(u8x64::from_slice(simd, bytes)).to_array();
        }
    });
    bytes.truncate(indices.len());
    bytes
}

/// Returns a bit for each element of `right`: the result of `test` on the corresponding element of
/// `left` and it.
#[inline(always)]
fn compare_ranks<S: Simd>(
    simd: S,
    left: &[u16],
    right: &[u16],
    test: impl Fn(u16x32<S>, u16x32<S>) -> u64,
) -> Bits {
    let ((left, left_last), (groups, last)) =
        (split_padded::<_, 64>(&left[..right.len()]), split_padded::<_, 64>(right));
    let mut words = vec![0; groups.len() + 1];
    for (word, (a, b)) in words.iter_mut().zip(left.iter().zip(groups).chain([(&left_last, &last)]))
    {
        let low = test(u16x32::from_slice(simd, &a[..32]), u16x32::from_slice(simd, &b[..32]));
        let high = test(u16x32::from_slice(simd, &a[32..]), u16x32::from_slice(simd, &b[32..]));
        *word = low | high << 32;
    }
    Bits::from_words(words, right.len())
}

/// Returns the histogram of `bytes`.
pub(super) fn count_bytes(bytes: &[u8]) -> [u64; 256] {
    let mut counts = [0; 256];
    for chunk in bytes.chunks(u32::MAX as usize) {
        // Separate tables avoid a dependency between the increments for adjacent equal bytes.
        let mut tables = [[0u32; 256]; 4];
        let (groups, rest) = chunk.as_chunks::<8>();
        for group in groups {
            (0..8).for_each(|lane| tables[lane % 4][usize::from(group[lane])] += 1);
        }
        rest.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);
        for (byte, count) in counts.iter_mut().enumerate() {
            *count += u64::from(tables.iter().map(|table| table[byte]).sum::<u32>());
        }
    }
    counts
}

#[test]
fn look_up_bytes_matches_indexing_for_every_table_size() {
    use rand::RngExt;
    crate::cpu::for_each_simd_level(|rng| {
        for size in [1, 6, 16, 17, 129, 256, 257] {
            let table: Vec<u8> = (0..size).map(|_| rng.random()).collect();
            let indices: Vec<u16> = (0..1001).map(|_| rng.random_range(0..size)).collect();
            let expected: Vec<u8> =
                indices.iter().map(|&index| table[usize::from(index)]).collect();
            assert_eq!(look_up_bytes(&indices, &table), expected);
        }
    });
}
