//! Vectorized parsing of the numbers in one column of a chunk.
//!
//! The bytes of a batch of cells are gathered into 64-bit words, and branch-free loops parse every
//! plain decimal among them. The remaining cells are parsed individually.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u16x32, u32x16, u64x8};

use super::chunk::{Chunk, Span};
use super::rows::Row;
use crate::number::{Notation, trim_cell};

const BATCH_SIZE: usize = 256;

/// A 1 in each byte.
const BYTE_ONES: u64 = u64::MAX / 255;

impl Notation {
    /// Fills `values` with the number in `column` of each row of `chunk`. A cell without a number
    /// gives NaN, and its row index is listed in `nan_indices`.
    pub fn parse_column(
        self,
        chunk: &Chunk,
        column: usize,
        values: &mut Vec<f64>,
        nan_indices: &mut Vec<usize>,
    ) {
        values.resize(chunk.rows.len(), 0.0);
        nan_indices.clear();
        let (mut short_batch, mut long_batch) = (CellBatch::<1>::new(), CellBatch::<3>::new());
        for (batch_index, (rows, values)) in
            chunk.rows.chunks(BATCH_SIZE).zip(values.chunks_mut(BATCH_SIZE)).enumerate()
        {
            let is_long = |&row: &Row| {
                let cell = chunk.get_cell(row, column);
                cell.len() > 8 && trim_cell(cell).len() > 8
            };
            let is_complete = if self.temporal.is_some() {
                values.fill(f64::NAN);
                false
            } else if rows.iter().take(3).any(is_long) {
                dispatch!(Level::new(), simd => long_batch.parse_cells(simd, chunk, rows, column, self.decimal_mark, values))
            } else {
                dispatch!(Level::new(), simd => short_batch.parse_cells(simd, chunk, rows, column, self.decimal_mark, values))
            };
            if is_complete {
                continue;
            }
            for index in 0..rows.len() {
                if values[index].is_nan() {
                    match self.parse(trim_cell(chunk.get_cell(rows[index], column))) {
                        Some(value) => values[index] = value,
                        None => nan_indices.push(batch_index * BATCH_SIZE + index),
                    }
                }
            }
        }
    }
}

/// The last `WORD_COUNT` words of each cell, and the length of its digits and decimal mark, which
/// is negated for a negative number.
struct CellBatch<const WORD_COUNT: usize> {
    words: [[u64; BATCH_SIZE]; WORD_COUNT],
    signed_lengths: [i64; BATCH_SIZE],
    /// A 1 in the byte of the decimal mark. Read as digits, this is the divisor of the cell's
    /// digits.
    marks: [[u64; BATCH_SIZE]; WORD_COUNT],
}

impl<const WORD_COUNT: usize> CellBatch<WORD_COUNT> {
    fn new() -> Self {
        Self {
            words: [[0; BATCH_SIZE]; WORD_COUNT],
            signed_lengths: [0; BATCH_SIZE],
            marks: [[0; BATCH_SIZE]; WORD_COUNT],
        }
    }

    /// Parses `column` of `rows` into `values`. Returns `false` if any value is NaN.
    #[inline(always)]
    fn parse_cells<S: Simd>(
        &mut self,
        simd: S,
        chunk: &Chunk,
        rows: &[Row],
        column: usize,
        mark: u8,
        values: &mut [f64],
    ) -> bool {
        let bytes = &chunk.bytes[..];
        chunk.for_each_cell(
            rows,
            column,
            0..BATCH_SIZE,
            #[inline(always)]
            |index, cell| self.gather_cell(index, bytes, cell),
        );
        self.convert_to_floats(simd, mark, values)
    }

    #[inline(always)]
    fn gather_cell(&mut self, index: usize, bytes: &[u8], Span { mut start, mut end }: Span) {
        if bytes[start] <= b'"' && start < end {
            if bytes[start] == b' ' {
                start += 1;
            } else if bytes[start] == b'"' && bytes[end - 1] == b'"' {
                (start, end) = (start + 1, end - 1);
            }
        }
        let len = end as i64 - start as i64;
        self.signed_lengths[index] =
            std::hint::select_unpredictable(bytes[start] == b'-', 1 - len, len);
        match bytes.get(end.wrapping_sub(8 * WORD_COUNT)..end) {
            Some(tail) => {
                let (words, _) = tail.as_chunks();
                (0..WORD_COUNT)
                    .for_each(|word| self.words[word][index] = u64::from_le_bytes(words[word]));
            }
            None => self.signed_lengths[index] = 0,
        }
    }

    /// Stores the correctly rounded value of each cell that has only digits and at most one `mark`,
    /// and NaN for the others. The stages are separate loops, since the long dependency chains of a
    /// single loop would stall the processor.
    #[inline(always)]
    fn convert_to_floats<S: Simd>(&mut self, simd: S, mark: u8, values: &mut [f64]) -> bool {
        let len = values.len().min(BATCH_SIZE);
        for index in 0..len {
            self.extract_digits(index, mark);
        }
        for words in self.words.iter_mut().chain(&mut self.marks) {
            join_digits(simd, &mut words[..len.next_multiple_of(8)]);
        }
        let mut nan_count = 0;
        for (index, value) in values[..len].iter_mut().enumerate() {
            *value = self.compute_value(index);
            nan_count += u64::from(value.is_nan());
        }
        nan_count == 0
    }

    /// Converts each byte of the words of `cell` to a digit. An invalid cell gets the length 0.
    #[inline(always)]
    fn extract_digits(&mut self, cell: usize, mark: u8) {
        let len = self.signed_lengths[cell].abs();
        let (mut digits, mut marks) = ([0; WORD_COUNT], [0; WORD_COUNT]);
        let (mut invalid_bits, mut mark_count) = (0, 0);
        for index in 0..WORD_COUNT {
            // Bytes before the number become leading zeros.
            let skipped_bytes = (8 * (WORD_COUNT - index) as i64 - len).max(0) as u64;
            let cell_mask = if skipped_bytes < 8 { u64::MAX << (8 * skipped_bytes) } else { 0 };
            let word = (self.words[index][cell] ^ (BYTE_ONES * 0x30)) & cell_mask;
            marks[index] = ((word.wrapping_add(BYTE_ONES * 0x76) | word) >> 7) & BYTE_ONES;
            let non_digit_mask = (marks[index] << 8).wrapping_sub(marks[index]);
            invalid_bits |= (word ^ (BYTE_ONES * u64::from(mark ^ 0x30))) & non_digit_mask;
            invalid_bits |= marks[index] & marks[index].wrapping_sub(1);
            mark_count += i64::from(marks[index] != 0);
            digits[index] = word & !non_digit_mask;
        }
        // The integer digits shift by one byte, over the decimal mark.
        let (mut carry, mut is_integer_part) = (0, mark_count != 0);
        for index in 0..WORD_COUNT {
            let integer_mask = if is_integer_part { marks[index].wrapping_sub(1) } else { 0 };
            self.words[index][cell] =
                (digits[index] & integer_mask) << 8 | digits[index] & !integer_mask | carry;
            self.marks[index][cell] = marks[index];
            (carry, is_integer_part) =
                ((digits[index] & integer_mask) >> 56, is_integer_part & (marks[index] == 0));
        }
        let is_valid = (invalid_bits == 0)
            & (mark_count <= 1)
            & (len > mark_count)
            & (len <= 8 * WORD_COUNT as i64);
        self.signed_lengths[cell] &= -i64::from(is_valid);
    }

    #[inline(always)]
    fn compute_value(&self, cell: usize) -> f64 {
        let (mut integer, mut scale, mut is_valid) = (0_u64, 0.0, self.signed_lengths[cell] != 0);
        for index in 0..WORD_COUNT {
            let (part, mark) = (self.words[index][cell], convert_exactly(self.marks[index][cell]));
            is_valid &= index + 2 >= WORD_COUNT || part < 900;
            integer = integer.wrapping_mul(100_000_000).wrapping_add(part);
            scale = if index == 0 { mark } else { scale * 1e8 + mark };
        }
        let scale = if scale > 1.0 { scale } else { 1.0 };
        let magnitude = if WORD_COUNT == 1 {
            convert_exactly(integer) / scale
        } else {
            divide_rounded(integer, scale)
        };
        let sign = self.signed_lengths[cell] as u64 & 1 << 63;
        if is_valid { f64::from_bits(magnitude.to_bits() | sign) } else { f64::NAN }
    }
}

/// Replaces each word by the number whose digits are its bytes, the lowest byte first.
#[inline(always)]
fn join_digits<S: Simd>(simd: S, words: &mut [u64]) {
    for words in words.as_chunks_mut::<8>().0 {
        let pairs = (u64x8::from_slice(simd, words).bitcast::<u16x32<S>>() * (10 << 8 | 1)) >> 8;
        let quads = (pairs.bitcast::<u32x16<S>>() * (100 << 16 | 1)) >> 16;
        let quads = quads.bitcast::<u64x8<S>>();
        ((quads & 0xFFFF) * 10_000 + (quads >> 32)).store_slice(words);
    }
}

/// Converts `number`, which is below 2^52, to a float. A cast would not vectorize without AVX-512.
#[inline(always)]
fn convert_exactly(number: u64) -> f64 {
    const SHIFT: f64 = (1_u64 << 52) as f64;
    f64::from_bits(number | SHIFT.to_bits()) - SHIFT
}

/// Returns `integer / scale` correctly rounded, or NaN if it is too close to a rounding boundary.
///
/// The integer is split into two exact floats, and a fused multiply-add gives the exact remainder
/// of the first one's quotient. The error of the correction is then far below `MARGIN`.
#[inline(always)]
fn divide_rounded(integer: u64, scale: f64) -> f64 {
    const MARGIN: f64 = 1.0 / (1_u64 << 40) as f64;
    let (upper, lower) =
        (convert_exactly(integer >> 32) * 4_294_967_296.0, convert_exactly(integer & 0xFFFF_FFFF));
    let high = upper + lower;
    let low = upper - high + lower;
    let estimate = high / scale;
    let correction = ((-estimate).mul_add(scale, high) + low) / scale;
    let (lower_bound, upper_bound) =
        (estimate + correction * (1.0 - MARGIN), estimate + correction * (1.0 + MARGIN));
    // Larger powers of ten are not exact.
    if (lower_bound == upper_bound) & (scale <= 1e22) { lower_bound } else { f64::NAN }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn parse_in_batch<const WORD_COUNT: usize>(text: &[u8]) -> Option<f64> {
        let bytes = [b"123456789.123456789.1234,", text, b",5"].concat();
        let mut batch = CellBatch::<WORD_COUNT>::new();
        batch.gather_cell(0, &bytes, 25..25 + text.len());
        let mut value = [0.0];
        dispatch!(Level::new(), simd => batch.convert_to_floats(simd, b'.', &mut value))
            .then_some(value[0])
    }

    fn parse_with_std(text: &[u8]) -> Option<f64> {
        str::from_utf8(text).ok()?.parse().ok()
    }

    #[test]
    fn short_cells_match_the_standard_library() {
        let alphabet = b"-.079/:\xBA";
        for len in 0..=8_u32 {
            for code in (0..8_usize.pow(len)).step_by(if len > 5 { 101 } else { 1 }) {
                let text: Vec<u8> =
                    (0..len).map(|index| alphabet[code >> (3 * index) & 7]).collect();
                assert_eq!(
                    [parse_in_batch::<1>(&text), parse_in_batch::<3>(&text)],
                    [parse_with_std(&text); 2],
                    "{text:?}"
                );
            }
        }
    }

    #[test]
    fn long_cells_are_parsed_exactly_or_deferred() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..200_000 {
            let float = (rng.random::<f64>() - 0.5) * 10_f64.powi(rng.random_range(0..12));
            if float.abs() > 1e-4 {
                assert_eq!(parse_in_batch::<3>(float.to_string().as_bytes()), Some(float));
            }
            // Random digits, and halfway cases between floats.
            let digits = match rng.random_range(0..3) {
                0 => (rng.random_range(1_u64 << 53..1 << 54) | 1).to_string(),
                1 => format!("{}.5", rng.random_range(1_u64 << 52..1 << 53)),
                _ => format!(
                    "{:0>1$}",
                    rng.random::<u128>() >> rng.random_range(50..128),
                    rng.random_range(0..26)
                ),
            };
            let mut text = digits.into_bytes();
            (0..rng.random_range(0..3))
                .for_each(|_| text.insert(rng.random_range(0..=text.len()), b'.'));
            for value in [parse_in_batch::<1>(&text), parse_in_batch::<3>(&text)] {
                assert!(value.is_none() || value == parse_with_std(&text), "{text:?}");
            }
        }
    }
}
