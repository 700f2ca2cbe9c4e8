//! The middle product by carry-less multiplication instructions and Karatsuba's algorithm.

use std::arch::x86_64::*;
use std::mem::transmute;

use fearless_simd::Simd;

use super::TILE_WORDS;
use crate::cpu::{get_level, vectorized};

/// Returns `len` words of the product of `words` and `input`, from word `start`.
pub(super) fn multiply_middle(
    adder: TileAdder,
    words: &[u64],
    start: usize,
    input: &[u64],
    len: usize,
) -> Vec<u64> {
    let mut input = input.to_vec();
    input.resize(input.len().next_multiple_of(TILE_WORDS), 0);
    // The 128-bit sum at the position before the middle overlaps its first word.
    let mut sums = vec![TileSums::default(); len / TILE_WORDS + 1];
    vectorized!(simd => add_product(simd, adder, &words[start - input.len()..], &input, &mut sums));
    let mut words = vec![0; TILE_WORDS * sums.len() + 1];
    for (start, TileSums([even, odd])) in (0..).step_by(TILE_WORDS).zip(&sums) {
        xor_into(&mut words[start..], even);
        xor_into(&mut words[start + 1..], odd);
    }
    words[1..=len].to_vec()
}

/// Adds `input[j] * diagonals[k - j + input.len() - 1]` to sum k, for all j and k.
fn add_product<S: Simd>(
    simd: S,
    adder: TileAdder,
    diagonals: &[u64],
    input: &[u64],
    sums: &mut [TileSums],
) {
    let add = |diagonals: &[u64], input: &[u64], sums: &mut [TileSums]| {
        add_product(simd, adder, diagonals, input, sums)
    };
    let (columns, rows) = (input.len(), TILE_WORDS * sums.len());
    let side = 1 << columns.min(rows).max(TILE_WORDS).ilog2();
    if side == TILE_WORDS {
        for (index, sums) in sums.iter_mut().enumerate() {
            adder.add(&diagonals[TILE_WORDS * index..][..columns + TILE_WORDS - 1], input, sums);
        }
    } else if columns > side {
        add(&diagonals[columns - side..], &input[..side], sums);
        add(diagonals, &input[side..], sums);
    } else if rows > side {
        let (top, bottom) = sums.split_at_mut(side / TILE_WORDS);
        add(diagonals, input, top);
        add(&diagonals[side..], input, bottom);
    } else {
        // Two of the four quadrants of a Toeplitz matrix are equal, so three products suffice.
        let half = side / 2;
        let [right, main, left] = [0, half, side].map(|index| &diagonals[index..index + side - 1]);
        let (first, second) = input.split_at(half);
        let (mut shared, mut scratch) =
            (vec![TileSums::default(); half / TILE_WORDS], vec![0; side]);
        add(main, xor_slices(simd, first, second, &mut scratch), &mut shared);
        let (top, bottom) = sums.split_at_mut(half / TILE_WORDS);
        for (sums, corner, input) in [(top, right, second), (bottom, left, first)] {
            add(xor_slices(simd, corner, main, &mut scratch), input, sums);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (TileSums(sums), TileSums(terms)) in sums.iter_mut().zip(&shared) {
                        xor_into(sums.as_flattened_mut(), terms.as_flattened());
                    }
                },
            );
        }
    }
}

fn xor_slices<'a, S: Simd>(simd: S, a: &[u64], b: &[u64], sum: &'a mut [u64]) -> &'a [u64] {
    simd.vectorize(
        #[inline(always)]
        || {
            sum.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum = a ^ b);
        },
    );
    &sum[..a.len()]
}

#[inline(always)]
fn xor_into(sums: &mut [u64], terms: &[u64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, terms)| *sum ^= terms);
}

/// The 128-bit sums at the even positions of a tile, and those at the odd positions.
#[derive(Clone, Default)]
struct TileSums([[u64; TILE_WORDS]; 2]);

/// Multiplies and accumulates a tile with the widest carry-less multiplication that the processor
/// supports.
#[derive(Clone, Copy)]
pub(super) struct TileAdder(unsafe fn(&[u64], &[u64], &mut TileSums));

impl TileAdder {
    pub(super) fn new() -> Option<Self> {
        let has_vpclmulqdq = is_x86_feature_detected!("vpclmulqdq");
        match get_level() {
            simd_level if has_vpclmulqdq && simd_level.as_avx2().is_some() => {
                Some(Self(add_tile_256))
            }
            simd_level => simd_level
                .as_sse4_2()
                .and(is_x86_feature_detected!("pclmulqdq").then_some(Self(add_tile_128))),
        }
    }

    /// Adds `input[j] * diagonals[k - j + input.len() - 1]` to sum k, for all j and k.
    fn add(self, diagonals: &[u64], input: &[u64], sums: &mut TileSums) {
        // SAFETY: `new` has detected the required instructions.
        unsafe { self.0(diagonals, input, sums) }
    }
}

macro_rules! define_tile_adder {
    ($name:ident, $features:literal, $vector:ty, $multiply:ident, $xor:ident) => {
        #[target_feature(enable = $features)]
        fn $name(diagonals: &[u64], input: &[u64], TileSums(totals): &mut TileSums) {
            const LANES: usize = size_of::<$vector>() / 8;
            // SAFETY: both types are plain bits.
            let vector = |words| unsafe { transmute::<[u64; LANES], $vector>(words) };
            // SAFETY: as above.
            let words = |vector| unsafe { transmute::<$vector, [u64; LANES]>(vector) };
            // Eight vectors of sums stay in registers.
            for first in (0..TILE_WORDS).step_by(4 * LANES) {
                let mut sums = [[vector([0; LANES]); 4]; 2];
                let diagonals = &diagonals[first..][..input.len() + 4 * LANES - 1];
                for (window, &word) in diagonals.windows(4 * LANES).rev().zip(input) {
                    let word = vector([word; LANES]);
                    for (index, &diagonal) in window.as_chunks().0.iter().enumerate() {
                        sums[0][index] =
                            $xor(sums[0][index], $multiply::<0>(vector(diagonal), word));
                        sums[1][index] =
                            $xor(sums[1][index], $multiply::<1>(vector(diagonal), word));
                    }
                }
                for (totals, sums) in totals.iter_mut().zip(sums) {
                    for (total, sum) in
                        totals[first..][..4 * LANES].as_chunks_mut().0.iter_mut().zip(sums)
                    {
                        *total = words($xor(vector(*total), sum));
                    }
                }
            }
        }
    };
}

define_tile_adder!(add_tile_128, "pclmulqdq", __m128i, _mm_clmulepi64_si128, _mm_xor_si128);
define_tile_adder!(
    add_tile_256,
    "avx2,vpclmulqdq",
    __m256i,
    _mm256_clmulepi64_epi128,
    _mm256_xor_si256
);
