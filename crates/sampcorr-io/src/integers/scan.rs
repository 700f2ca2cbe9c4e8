//! The SIMD paths of the reader: parsing plain digits between separators, and counting line breaks.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

const BLOCK: usize = 64;
/// A block, and the 8-byte load that may start at its end.
const WINDOW: usize = BLOCK + 8;
const SEPARATORS: [u8; 6] = *b"\n\r \t,;";

pub(super) fn is_separator(byte: u8) -> bool {
    SEPARATORS.contains(&byte)
}

/// Parses the start of `text` into `numbers` while it holds only separators and plain integers in
/// `allowed`. Returns the bytes consumed and the integers parsed. It never stops inside a number.
#[inline(always)]
pub(super) fn parse_plain_numbers<S: Simd>(
    simd: S,
    text: &[u8],
    allowed: &RangeInclusive<u64>,
    numbers: &mut [u64],
) -> (usize, usize) {
    let (min, span) = (*allowed.start(), allowed.end().wrapping_sub(*allowed.start()));
    let (mut consumed_bytes, mut parsed_count) = (0, 0);
    while let Some(window) = text[consumed_bytes..].first_chunk::<WINDOW>()
        && let Some(slots) = numbers[parsed_count..].first_chunk_mut::<{ BLOCK / 2 }>()
    {
        let block = u8x64::from_slice(simd, &window[..BLOCK]);
        let digits = (block - b'0').simd_lt(10).to_bitmask();
        let mut separators = 0;
        for separator in SEPARATORS {
            separators |= block.simd_eq(separator).to_bitmask();
        }
        let other = !(digits | separators);
        separators &= other.wrapping_sub(1) & !other;
        if separators == 0 {
            break;
        }
        let mut starts = digits & !(digits << 1);
        let mut ends = separators & (digits << 1);
        let count = ends.count_ones() as usize;
        let mut is_out_of_range = false;
        if digits & digits << 1 == 0 {
            // Single digits, such as die rolls, only need to be compacted.
            let values = (block - b'0').compress((block - b'0').simd_lt(10)).to_array();
            for (index, (slot, value)) in slots.iter_mut().zip(values).enumerate() {
                *slot = value.into();
                is_out_of_range |= (index < count) & (slot.wrapping_sub(min) > span);
            }
        } else {
            for slot in &mut slots[..count] {
                let start = starts.trailing_zeros() as usize % BLOCK;
                let length = ends.trailing_zeros() as usize - start;
                *slot = match length {
                    ..=8 => parse_short_number(window, start, length),
                    9..=19 => parse_long_number(window, start, length),
                    _ => return (consumed_bytes, parsed_count),
                };
                is_out_of_range |= slot.wrapping_sub(min) > span;
                starts &= starts.wrapping_sub(1);
                ends &= ends - 1;
            }
        }
        if is_out_of_range {
            break;
        }
        consumed_bytes += BLOCK - separators.leading_zeros() as usize;
        parsed_count += count;
    }
    (consumed_bytes, parsed_count)
}

/// Parses up to eight digits by combining them into groups of 2, 4 and 8, with one multiplication
/// for each step.
#[inline(always)]
fn parse_short_number(window: &[u8; WINDOW], start: usize, length: usize) -> u64 {
    let word = u64::from_le_bytes(window[start..start + 8].try_into().expect("eight bytes"));
    let digits = (word << (64 - 8 * length)) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (digits.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul((10_000 << 32) + 1) >> 32
}

#[inline(always)]
fn parse_long_number(window: &[u8; WINDOW], start: usize, length: usize) -> u64 {
    let head_len = (length - 1) % 8 + 1;
    let mut value = parse_short_number(window, start, head_len);
    for offset in (start + head_len..start + length).step_by(8) {
        value = value * 100_000_000 + parse_short_number(window, offset, 8);
    }
    value
}

/// Counts LF, CR and CRLF once each. `after_cr` tells whether a CR precedes `text`.
#[inline(always)]
pub(super) fn count_line_breaks<S: Simd>(simd: S, text: &[u8], after_cr: bool) -> u64 {
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let (mut count, mut carry) = (0, u64::from(after_cr));
    for block in blocks.iter().chain([&last]) {
        let block = u8x64::from_slice(simd, block);
        let (cr, lf) = (block.simd_eq(b'\r').to_bitmask(), block.simd_eq(b'\n').to_bitmask());
        count += u64::from((cr | (lf & !(cr << 1 | carry))).count_ones());
        carry = cr >> 63;
    }
    count
}
