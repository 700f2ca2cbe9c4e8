//! Splits bits into disjoint pairs, 64 pairs to a word.

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u64x8};

use crate::cpu::prefetch;
use crate::extract::bits::{ByteFields, low_bit_mask, splat_table};
use crate::extract::lanes::{TILE_WORDS, Tile, split_padded};

/// 64 bits, in the layout of [`Bits`](crate::extract::Bits) or of a file.
pub(super) trait Word: Copy + Default {
    /// Whether the first bit of each byte is the most significant.
    const IS_MSB_FIRST: bool;

    fn to_bytes(self) -> [u8; 8];
}

impl Word for u64 {
    const IS_MSB_FIRST: bool = false;

    #[inline(always)]
    fn to_bytes(self) -> [u8; 8] {
        self.to_le_bytes()
    }
}

impl Word for [u8; 8] {
    const IS_MSB_FIRST: bool = true;

    #[inline(always)]
    fn to_bytes(self) -> [u8; 8] {
        self
    }
}

/// Calls `visit` for each tile of the first `pair_count` pairs in `words`, with the first bit of
/// each pair and a bit that is set if the second differs. The latter are padded with zeros.
#[inline(always)]
pub(super) fn for_each_tile<S: Simd, W: Word>(
    simd: S,
    words: &[W],
    pair_count: usize,
    Tile([firsts, differs]): &mut Tile,
    mut visit: impl FnMut(&[u64], &[u64]),
) {
    let (firsts, differs) = (firsts.as_chunks_mut::<8>().0, differs.as_chunks_mut::<8>().0);
    for (words, done_count) in
        words.chunks(2 * TILE_WORDS).zip((0..pair_count).step_by(64 * TILE_WORDS))
    {
        let (groups, rest) = words.as_chunks();
        for ((group, firsts), differs) in groups.iter().zip(&mut *firsts).zip(&mut *differs) {
            // The hardware prefetcher stops while `visit` runs.
            prefetch(simd, group.as_ptr().wrapping_add(TILE_WORDS));
            prefetch(simd, group.as_ptr().wrapping_add(TILE_WORDS + 8));
            [*firsts, *differs] = unzip_pairs(simd, group);
        }
        if !rest.is_empty() {
            [firsts[groups.len()], differs[groups.len()]] =
                unzip_pairs(simd, &split_padded(rest).1);
        }
        let len = (pair_count - done_count).div_ceil(64).min(TILE_WORDS);
        let differs = &mut differs.as_flattened_mut()[..len];
        differs[len - 1] &= low_bit_mask(pair_count - done_count - 64 * (len - 1));
        visit(&firsts.as_flattened()[..len], differs);
    }
}

/// For each two bytes of `words`, returns the first bits of their unequal pairs. Without `pext`,
/// this is a third faster than unzipping and gathering.
#[inline(always)]
pub(super) fn extract_unequal_pairs<S: Simd, W: Word>(simd: S, words: &[W; 16]) -> ByteFields<S> {
    const FIRSTS: [u8; 16] = [0, 1, 0, 0, 1, 3, 2, 1, 0, 1, 0, 0, 0, 1, 0, 0];
    const COUNTS: [u8; 16] = [0, 1, 1, 0, 1, 2, 2, 1, 1, 2, 2, 1, 0, 1, 1, 0];
    let firsts = splat_table(simd, const { reorder_table::<W>(FIRSTS) });
    let counts = splat_table(simd, const { reorder_table::<W>(COUNTS) });
    // Entry 4b + c is b << c.
    let shifted = splat_table(simd, [0, 0, 0, 0, 1, 2, 4, 0, 2, 4, 8, 0, 3, 6, 12, 0]);
    let mut fields = deinterleave_bytes(simd, words);
    let mut lengths = fields;
    for (field, length) in fields.iter_mut().zip(&mut lengths) {
        let (first_nibbles, second_nibbles) = split_nibbles::<S, W>(*field);
        let first_count = counts.swizzle_dyn_within_blocks(first_nibbles);
        let shift_index = (firsts << 2).swizzle_dyn_within_blocks(second_nibbles) | first_count;
        *field = firsts.swizzle_dyn_within_blocks(first_nibbles)
            | shifted.swizzle_dyn_within_blocks(shift_index);
        *length = first_count + counts.swizzle_dyn_within_blocks(second_nibbles);
    }
    let powers = splat_table(simd, [1, 2, 4, 8, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    let bits = fields[0] | (fields[1] * powers.swizzle_dyn_within_blocks(lengths[0]));
    [bits, lengths[0] + lengths[1]]
}

/// Returns the first bit of each pair in `words`, and whether the second differs.
#[inline(always)]
fn unzip_pairs<S: Simd, W: Word>(simd: S, words: &[W; 16]) -> [[u64; 8]; 2] {
    /// Maps a nibble to its two first bits in the low half of a byte, and their two differences in
    /// the high half.
    const SORTED: [u8; 16] = [0, 17, 16, 1, 34, 51, 50, 35, 32, 49, 48, 33, 2, 19, 18, 3];
    let mut bytes = deinterleave_bytes(simd, words);
    let sorted = splat_table(simd, const { reorder_table::<W>(SORTED) });
    for bytes in &mut bytes {
        let (first_nibbles, second_nibbles) = split_nibbles::<S, W>(*bytes);
        *bytes = sorted.swizzle_dyn_within_blocks(first_nibbles)
            | (sorted << 2).swizzle_dyn_within_blocks(second_nibbles);
    }
    let (even, odd): (u64x8<S>, u64x8<S>) = (bytes[0].bitcast(), bytes[1].bitcast());
    let swapped = ((even >> 4) ^ odd) & 0x0f0f_0f0f_0f0f_0f0f;
    let (firsts, differs) = (even ^ (swapped << 4), odd ^ swapped);
    [firsts.to_array().map(u64::from_le), differs.to_array().map(u64::from_le)]
}

#[inline(always)]
fn deinterleave_bytes<S: Simd, W: Word>(simd: S, words: &[W; 16]) -> [u8x64<S>; 2] {
    let mut bytes = [[0; 8]; 16];
    bytes.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_bytes());
    let (low, high) = bytes.as_flattened().split_at(64);
    u8x64::from_slice(simd, low).deinterleave(u8x64::from_slice(simd, high)).into()
}

/// Returns the first four bits and the last four bits of each of `bytes`.
#[inline(always)]
fn split_nibbles<S: Simd, W: Word>(bytes: u8x64<S>) -> (u8x64<S>, u8x64<S>) {
    if W::IS_MSB_FIRST { (bytes >> 4, bytes & 0x0f) } else { (bytes & 0x0f, bytes >> 4) }
}

/// Converts `entries`, which are indexed by a nibble with the first bit lowest, to the bit order of
/// `W`.
const fn reorder_table<W: Word>(entries: [u8; 16]) -> [u8; 16] {
    let (mut reordered, mut bits) = (entries, 0u8);
    while W::IS_MSB_FIRST && bits < 16 {
        reordered[bits as usize] = entries[bits.reverse_bits() as usize >> 4];
        bits += 1;
    }
    reordered
}
