//! Elias's extractor: on a whole input with big integers, or on 64 bits at a time with tables.
//!
//! Words with equally many ones are ordered by the number of ones in their high half, then by the
//! rank of that half, and then by the rank of the low half. Bytes are ordered by value.

use std::sync::LazyLock;

use dashu_int::UBig;
use dashu_int::ops::BitTest;

use super::tree;
use crate::cpu::vectorized;
use crate::extract::bits::low_bit_mask;
use crate::extract::lanes::{TILE_WORDS, Tile, iter_set_bits};
use crate::extract::{Bits, Symbols};

/// Extracts from `symbols`, a Markov chain of at most `order`, through the rank of the input among
/// its equally likely permutations. It loses under two bits of that rank on average, and takes
/// quadratic time.
///
/// ```
/// use sampcorr::extract::{Symbols, ranking};
///
/// // Four different rolls come in 24 orders, which is a block of 16 and a block of 8.
/// let bits = ranking(&Symbols::from_bytes(&[3, 6, 1, 4]), 0);
/// assert!(matches!(bits.len(), 3 | 4));
/// ```
pub fn ranking(symbols: &Symbols, order: usize) -> Bits {
    rank_in_windows(symbols, order, usize::MAX)
}

pub(super) fn rank_in_windows(symbols: &Symbols, order: usize, window: usize) -> Bits {
    let (mut rank, mut total) = (UBig::ZERO, UBig::ONE);
    tree::for_each_stream(symbols, order, window, |stream| {
        let (stream_rank, stream_total) = rank_bit_sequence(stream);
        rank = &rank * &stream_total + stream_rank;
        total *= stream_total;
    });
    // The highest bit in which the two differ identifies the power-of-two block that holds the
    // rank.
    let uniform_bits = (&rank ^ total).bit_len() - 1;
    (0..uniform_bits).map(|digit| rank.bit(digit)).collect()
}

/// Returns the rank of `bits` among the sequences with as many ones, and the number of those.
fn rank_bit_sequence(bits: &Bits) -> (UBig, UBig) {
    let (mut rank, mut total, mut counts) = (UBig::ZERO, UBig::ONE, [0u64; 2]);
    for (bit, len) in bits.iter().zip(1u64..) {
        counts[usize::from(bit)] += 1;
        let next_total = &total * len / counts[usize::from(bit)];
        if bit {
            // Sequences that end in a zero rank first.
            rank += &next_total - total;
        }
        total = next_total;
    }
    (rank, total)
}

/// Appends to `output` the uniform bits of each word's rank among the words with as many ones.
pub(super) fn rank_words(bits: &Bits, Tile([ranks, masks]): &mut Tile, output: &mut Bits) {
    let (words, rest) = bits.words().split_at(bits.len() / 64);
    // If the compiler sees the tables, it reads them with vector gathers, which are slower.
    let (combiner, totals) = std::hint::black_box((&WORD_COMBINER, &BINOMIALS[64]));
    vectorized!(simd => {
        let mut writer = output.create_writer(bits.len());
        for words in words.chunks(TILE_WORDS) {
            rank_halves(words, ranks);
            for ((&word, rank), total) in words.iter().zip(&mut *ranks).zip(&mut *masks) {
                *rank = combiner.rank(word, *rank >> 32, *rank & low_bit_mask(32));
                *total = totals[word.count_ones() as usize];
            }
            for (mask, &rank) in masks[..words.len()].iter_mut().zip(&*ranks) {
                *mask = compute_uniform_mask(rank, *mask);
            }
            writer.push_masked(simd, &ranks[..words.len()], &masks[..words.len()], true);
        }
        if let &[word] = rest {
            let rank = rank_by_value(word);
            let uniform_bits = compute_uniform_mask(rank, BINOMIALS[bits.len() % 64][word.count_ones() as usize]);
            writer.push(rank & uniform_bits, uniform_bits.count_ones());
        }
    })
}

/// Partitions `0..total` into one block for each set bit of `total`, and returns a mask of the bits
/// of `rank` that are its offset in its block.
#[inline(always)]
fn compute_uniform_mask(rank: u64, total: u64) -> u64 {
    (1 << ((rank ^ total) | 1).ilog2()) - 1
}

/// Writes each of `words` to `ranks`, with both halves replaced by their ranks.
#[inline(always)]
fn rank_halves(words: &[u64], ranks: &mut [u64; TILE_WORDS]) {
    static QUARTER_RANKS: LazyLock<Box<[u16; 1 << 16]>> = LazyLock::new(|| {
        let rank_byte = |byte: u64| BYTE_RANKS[byte as usize & 0xff].into();
        Box::new(std::array::from_fn(|bits| {
            QUARTER_COMBINER.rank(bits as u64, rank_byte(bits as u64 >> 8), rank_byte(bits as u64))
                as u16
        }))
    });
    let table = &**QUARTER_RANKS;
    let rank_quarter = |bits: u64| table[bits as usize & 0xffff].into();
    let rank_half =
        |half: u64| HALF_COMBINER.rank(half, rank_quarter(half >> 16), rank_quarter(half));
    for (&word, rank) in words.iter().zip(ranks) {
        *rank = rank_half(word >> 32) << 32 | rank_half(word & low_bit_mask(32));
    }
}

/// Returns the rank of `word` in numerical order, which is valid for any length.
#[inline(always)]
fn rank_by_value(word: u64) -> u64 {
    iter_set_bits(word)
        .zip(1..)
        .map(|(position, count): (_, usize)| BINOMIALS[position][count])
        .sum()
}

static BINOMIALS: [[u64; 65]; 65] = {
    let (mut table, mut index) = ([[0; 65]; 65], 0);
    while index < 65 * 65 {
        let (n, k) = (index / 65, index % 65);
        if k <= n {
            table[n][k] = if k == 0 { 1 } else { table[n - 1][k - 1] + table[n - 1][k] };
        }
        index += 1;
    }
    table
};

static BYTE_RANKS: [u8; 256] = {
    let (mut table, mut counts, mut byte) = ([0; 256], [0; 9], 0usize);
    while byte < 256 {
        table[byte] = counts[byte.count_ones() as usize];
        counts[byte.count_ones() as usize] += 1;
        byte += 1;
    }
    table
};

static QUARTER_COMBINER: RankCombiner<9> = RankCombiner::new();
static HALF_COMBINER: RankCombiner<17> = RankCombiner::new();
static WORD_COMBINER: RankCombiner<33> = RankCombiner::new();

/// Combines the ranks of two halves of `N - 1` bits.
struct RankCombiner<const N: usize> {
    /// For `a` ones in the high half and `b` in the low half: the number of words with `a + b` ones
    /// that have fewer than `a` in the high half.
    offsets: [[u64; N]; N],
}

impl<const N: usize> RankCombiner<N> {
    const fn new() -> Self {
        let (mut offsets, mut index, half) = ([[0; N]; N], N, &BINOMIALS[N - 1]);
        while index < N * N {
            let (a, b) = (index / N, index % N);
            if b + 1 < N {
                offsets[a][b] = offsets[a - 1][b + 1] + half[a - 1] * half[b + 1];
            }
            index += 1;
        }
        Self { offsets }
    }

    /// Returns the rank of `bits`, whose halves have the ranks `high` and `low`.
    #[inline(always)]
    fn rank(&self, bits: u64, high: u64, low: u64) -> u64 {
        let count_ones = |half: u64| (half & low_bit_mask(N - 1)).count_ones() as usize;
        let (a, b) = (count_ones(bits >> (N - 1)), count_ones(bits));
        self.offsets[a][b] + high * BINOMIALS[N - 1][b] + low
    }
}
