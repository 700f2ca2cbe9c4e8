//! Small loops written so that they vectorize.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

/// The number of words that are processed in several passes while they are in the L1 cache.
pub(super) const TILE_WORDS: usize = 512;

/// A scratch buffer of two rows, aligned so that no vector spans two cache lines.
#[repr(align(64))]
pub(super) struct Tile(pub [[u64; TILE_WORDS]; 2]);

impl Default for Tile {
    fn default() -> Self {
        Self([[0; TILE_WORDS]; 2])
    }
}

/// Splits `items` into full groups of `N`, and a last group padded with zeros.
#[inline(always)]
pub(super) fn split_padded<T: Copy + Default, const N: usize>(items: &[T]) -> (&[[T; N]], [T; N]) {
    let ((groups, rest), mut last) = (items.as_chunks(), [T::default(); N]);
    last[..rest.len()].copy_from_slice(rest);
    (groups, last)
}

/// Calls `visit` with the index and the mask of each word for which `compute_mask` is nonzero.
#[inline(always)]
pub(super) fn for_each_nonzero_mask<S: Simd>(
    simd: S,
    words: &[u64],
    compute_mask: impl Fn(u64x8<S>) -> u64x8<S>,
    mut visit: impl FnMut(usize, u64),
) {
    // `visit` branches unpredictably, so it runs after a vectorized pass over cached words.
    for (words, start) in words.chunks(4096).zip((0..).step_by(4096)) {
        let ((groups, last), mut flags) = (split_padded::<_, 8>(words), [[0u8; 8]; 65]);
        for (flag, group) in flags.as_flattened_mut().iter_mut().zip(groups) {
            *flag = compute_mask(u64x8::from_slice(simd, group)).simd_ne(0).to_bitmask() as u8;
        }
        let valid_lanes = (1 << (words.len() % 8)) - 1;
        let flag =
            compute_mask(u64x8::from_slice(simd, &last)).simd_ne(0).to_bitmask() & valid_lanes;
        flags.as_flattened_mut()[groups.len()] = flag as u8;
        for (flags, first_index) in flags.into_iter().zip((0..).step_by(64)) {
            for index in iter_set_bits(u64::from_le_bytes(flags)).map(|index| first_index + index) {
                visit(start + index, compute_mask(u64x8::splat(simd, words[index]))[0]);
            }
        }
    }
}

/// Yields the positions of the set bits of `word`, in ascending order.
#[inline(always)]
pub(super) fn iter_set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let position = word.trailing_zeros() as usize;
        word &= word - 1;
        position
    })
}

/// Sums `term` over `items` in 16 lanes. The compiler may not reorder a float sum by itself.
#[inline(always)]
pub(super) fn sum_lanes<T: Copy>(items: &[T], term: impl Fn(T) -> f32) -> f32 {
    let (groups, rest) = items.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for group in groups {
        for lane in 0..16 {
            lanes[lane] += term(group[lane]);
        }
    }
    for stride in [8, 4, 2, 1] {
        for lane in 0..stride {
            lanes[lane] += lanes[lane + stride];
        }
    }
    rest.iter().fold(lanes[0], |sum, &item| sum + term(item))
}
