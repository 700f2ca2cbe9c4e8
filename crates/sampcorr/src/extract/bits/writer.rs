//! Appends bit fields of variable length without branching on their lengths.
//!
//! Each field is rotated to its position in a word and XORed into a running sum. Each word first
//! holds the sum up to its end, and the XOR of adjacent sums gives the output. So no store depends
//! on the previous one.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64, u16x32, u32x16, u64x8};

use super::{Bits, low_bit_mask};
use crate::cpu::{has_pext, pext};
use crate::extract::lanes::split_padded;

/// The number of words past the end that a writer may overwrite.
pub(super) const PADDING_WORDS: usize = 8;

pub(in crate::extract) struct Writer<'a> {
    /// The words from the first one that was not full. `position` counts bits from their start.
    words: &'a mut [u64],
    position: usize,
    sum: u64,
    len: &'a mut usize,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(super) fn new(bits: &'a mut Bits) -> Self {
        let (words, position) = (&mut bits.words[bits.len / 64..], bits.len % 64);
        Self { sum: words[0] & low_bit_mask(position), words, position, len: &mut bits.len }
    }

    /// Appends the lowest `count` bits of `field`, whose other bits must be zero.
    #[inline(always)]
    pub fn push(&mut self, field: u64, count: u32) {
        self.words[self.position / 64] = self.sum ^ field << (self.position % 64);
        self.sum ^= field.rotate_left(self.position as u32);
        self.position += count as usize;
    }

    /// Appends the fields that `to_fields` returns for each of `groups`.
    #[inline(always)]
    pub fn push_groups<S: Simd, T>(
        &mut self,
        simd: S,
        mut groups: impl Iterator<Item = T>,
        to_fields: impl Fn(T) -> ByteFields<S>,
    ) {
        // Separate passes keep the dependency chains short enough for out-of-order execution.
        let mut tile = [[u64x8::splat(simd, 0); 2]; 16];
        loop {
            let mut row_count = 0;
            for (row, group) in tile.iter_mut().zip(&mut groups) {
                let [fields, counts] = to_fields(group);
                (*row, row_count) = ([fields.bitcast(), counts.bitcast()], row_count + 1);
            }
            for row in &mut tile[..row_count] {
                *row = join_bytes(simd, [row[0].bitcast(), row[1].bitcast()]);
            }
            for [fields, counts] in &tile[..row_count] {
                for lane in 0..8 {
                    self.push(fields[lane], counts[lane] as u32);
                }
            }
            if row_count < tile.len() {
                return;
            }
        }
    }

    /// Appends the bits of `words` at the positions where the bit of `masks` equals `selected`.
    #[inline(always)]
    pub fn push_masked<S: Simd>(&mut self, simd: S, words: &[u64], masks: &[u64], selected: bool) {
        let flip = if selected { 0 } else { u64::MAX };
        let ((groups, rest), (masks, rest_masks)) =
            (words.as_chunks::<8>(), masks.as_chunks::<8>());
        if has_pext(simd) {
            // Loops of a known length are unrolled.
            for (words, masks) in groups.iter().zip(masks) {
                self.push_with_pext(simd, words, masks, flip);
            }
            return self.push_with_pext(simd, rest, rest_masks, flip);
        }
        let (last, mut last_masks) = (split_padded(rest).1, [flip; 8]);
        last_masks[..rest.len()].copy_from_slice(rest_masks);
        let groups = groups.iter().zip(masks).chain([(&last, &last_masks)]);
        self.push_groups(
            simd,
            groups.take(words.len().div_ceil(8)),
            #[inline(always)]
            |(words, masks)| gather_bytes(simd, words, u64x8::from_slice(simd, masks) ^ flip),
        );
    }

    #[inline(always)]
    fn push_with_pext<S: Simd>(&mut self, simd: S, words: &[u64], masks: &[u64], flip: u64) {
        for (&word, &masks) in words.iter().zip(masks) {
            self.push(pext(simd, word, masks ^ flip), (masks ^ flip).count_ones());
        }
    }
}

impl Drop for Writer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let mut previous = 0;
        for word in &mut self.words[..self.position / 64] {
            (*word, previous) = (*word ^ previous, *word);
        }
        self.words[self.position / 64] = self.sum ^ previous;
        *self.len = *self.len / 64 * 64 + self.position;
    }
}

/// A field of up to eight bits in each byte, and the lengths of the fields.
pub(in crate::extract) type ByteFields<S> = [u8x64<S>; 2];

/// Emulates `pext` on each byte of `words`, with the corresponding byte of `masks`.
#[inline(always)]
fn gather_bytes<S: Simd>(simd: S, words: &[u64; 8], masks: u64x8<S>) -> ByteFields<S> {
    let mut bits = u64x8::from_slice(simd, words) & masks;
    let masks: u8x64<S> = masks.bitcast();
    let (low, high) = (masks & 0x0f, masks >> 4);
    for step in [1, 2] {
        let shift_masks = splat_table(
            simd,
            const { [compute_shift_masks(1), compute_shift_masks(2)] }[step as usize - 1],
        );
        let (low, high) = (
            shift_masks.swizzle_dyn_within_blocks(low),
            (shift_masks << 4).swizzle_dyn_within_blocks(high),
        );
        let shifted_bits = bits & (low | high).bitcast::<u64x8<S>>();
        bits = (bits ^ shifted_bits) | (shifted_bits >> step);
    }

    // A multiplication replaces the variable byte shift, which most instruction sets lack.
    let popcounts = splat_table(simd, [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4]);
    let powers = splat_table(simd, [1, 2, 2, 4, 2, 4, 4, 8, 2, 4, 4, 8, 4, 8, 8, 16]);
    let bits: u8x64<S> = bits.bitcast();
    let bits = (bits & 0x0f) | ((bits >> 4) * powers.swizzle_dyn_within_blocks(low));
    let counts =
        popcounts.swizzle_dyn_within_blocks(low) + popcounts.swizzle_dyn_within_blocks(high);
    [bits, counts]
}

/// Concatenates adjacent fields until each word holds one, and returns them with their lengths.
#[inline(always)]
fn join_bytes<S: Simd>(simd: S, [bits, counts]: ByteFields<S>) -> [u64x8<S>; 2] {
    let low_masks = splat_table(simd, [0, 1, 3, 7, 15, 31, 63, 127, 255, 0, 0, 0, 0, 0, 0, 0]);
    let powers = (low_masks.swizzle_dyn_within_blocks(counts).bitcast::<u16x32<S>>() & 0xff) + 1;
    let (bits, counts): (u16x32<S>, u16x32<S>) = (bits.bitcast(), counts.bitcast());
    let (bits, counts) = ((bits & 0xff) | ((bits >> 8) * powers), counts + (counts >> 8));

    let (bits, counts): (u32x16<S>, u32x16<S>) = (bits.bitcast(), counts.bitcast());
    let (bits, counts) = ((bits & 0xffff) | (bits >> 16) << (counts & 31), counts + (counts >> 16));

    let (bits, counts): (u64x8<S>, u64x8<S>) = (bits.bitcast(), counts.bitcast());
    let bits = (bits & 0xffff_ffff) | (bits >> 32) << (counts & 63);
    [bits, (counts + (counts >> 32)) & 0xff]
}

/// Repeats a 16-byte lookup table in every block of a vector.
#[inline(always)]
pub(in crate::extract) fn splat_table<S: Simd>(simd: S, entries: [u8; 16]) -> u8x64<S> {
    u8x64::block_splat(u8x16::simd_from(simd, entries))
}

/// For each 4-bit mask, marks the bits that shift right by `step` after all smaller shifts.
const fn compute_shift_masks(step: u32) -> [u8; 16] {
    let (mut entries, mut index) = ([0; 16], 0);
    while index < 64 {
        let (mask, bit_index) = (index / 4, index % 4);
        let gap_count = (!mask & ((1u32 << bit_index) - 1)).count_ones();
        if mask >> bit_index & 1 == 1 && gap_count & step != 0 {
            entries[mask as usize] |= 1 << (bit_index - gap_count % step);
        }
        index += 1;
    }
    entries
}
