//! The streaming writer.

use std::io::{self, Write};

const BATCH_LEN: usize = 1 << 13;
/// Twenty digits and a line break, rounded up so that full words can be stored.
const MAX_LINE_BYTES: usize = 32;
const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const E8: u64 = 100_000_000;

/// The four digits of each number below 10,000, the first in the lowest byte.
static DIGITS: [u32; 10_000] = {
    let mut table = [0; 10_000];
    let mut n = 0;
    while n < 10_000 {
        table[n as usize] =
            (n / 1000) | ((n / 100 % 10) << 8) | ((n / 10 % 10) << 16) | ((n % 10) << 24);
        n += 1;
    }
    table
};

/// The line of each number below 10,000, with its length in the highest byte.
static LINES: [u64; 10_000] = {
    let (mut table, mut n) = ([0; 10_000], 0);
    while n < 10_000 {
        let zeros = (DIGITS[n] | 1 << 24).trailing_zeros() as u64 / 8;
        let line = (DIGITS[n] | ASCII_ZEROS as u32) as u64 | (b'\n' as u64) << 32;
        table[n] = line >> (8 * zeros) | (5 - zeros) << 56;
        n += 1;
    }
    table
};

/// Writes integers, one per line.
///
/// Each call writes all its text in large chunks, so the sink needs no buffer.
pub struct Writer<W> {
    sink: W,
    text: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Creates a writer to `sink`.
    pub fn new(sink: W) -> Self {
        Self { sink, text: Vec::new() }
    }

    /// Writes `numbers`.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn write(&mut self, numbers: &[u64]) -> io::Result<()> {
        self.write_lines(numbers, |number| (false, number))
    }

    /// Writes `numbers`, which may be negative.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn write_signed(&mut self, numbers: &[i64]) -> io::Result<()> {
        self.write_lines(numbers, |number| (number < 0, number.unsigned_abs()))
    }

    /// Flushes the sink.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }

    /// Returns a mutable reference to the sink.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.sink
    }

    /// Consumes the writer and returns the sink.
    pub fn into_inner(self) -> W {
        self.sink
    }

    #[inline(always)]
    fn write_lines<T: Copy>(
        &mut self,
        numbers: &[T],
        to_sign_and_magnitude: impl Fn(T) -> (bool, u64),
    ) -> io::Result<()> {
        self.text.resize(self.text.len().max(numbers.len().min(BATCH_LEN) * MAX_LINE_BYTES), 0);
        let text = &mut self.text[..];
        for batch in numbers.chunks(BATCH_LEN) {
            // Numbers below 10,000 take one table lookup each.
            let (mut end, mut rest) = (0, batch);
            while let [number, tail @ ..] = rest
                && let (false, magnitude @ ..10_000) = to_sign_and_magnitude(*number)
            {
                let line = LINES[magnitude as usize];
                text[end..end + 8].copy_from_slice(&line.to_le_bytes());
                (end, rest) = (end + (line >> 56) as usize, tail);
            }
            for &number in rest {
                let (is_negative, magnitude) = to_sign_and_magnitude(number);
                text[end] = b'-';
                end += usize::from(is_negative);
                end += format_line(
                    magnitude,
                    text[end..].first_chunk_mut().expect("`text` has a slot for each number"),
                );
            }
            self.sink.write_all(&text[..end])?;
        }
        Ok(())
    }
}

/// Writes the line of `number` at the start of `slot`, and returns its length.
#[inline(always)]
fn format_line(number: u64, slot: &mut [u8; MAX_LINE_BYTES]) -> usize {
    let length = if number < E8 {
        format_leading_digits(number, slot)
    } else if number < E8 * E8 {
        let head = format_leading_digits(number / E8, slot);
        format_eight_digits(number % E8, slot, head)
    } else {
        let head = format_leading_digits(number / (E8 * E8), slot);
        let middle = format_eight_digits(number / E8 % E8, slot, head);
        format_eight_digits(number % E8, slot, middle)
    };
    slot[length] = b'\n';
    length + 1
}

/// Writes up to eight digits with no leading zeros, and with no branch on their number.
#[inline(always)]
fn format_leading_digits(number: u64, slot: &mut [u8; MAX_LINE_BYTES]) -> usize {
    let digits = split_digits(number);
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    slot[..8].copy_from_slice(&((digits | ASCII_ZEROS) >> (8 * zeros)).to_le_bytes());
    8 - zeros as usize
}

#[inline(always)]
fn format_eight_digits(number: u64, slot: &mut [u8; MAX_LINE_BYTES], offset: usize) -> usize {
    slot[offset..offset + 8].copy_from_slice(&(split_digits(number) | ASCII_ZEROS).to_le_bytes());
    offset + 8
}

/// Returns the digits of a `number` below 10^8, one per byte, with the first in the lowest byte.
#[inline(always)]
fn split_digits(number: u64) -> u64 {
    let (high, low) = (number as u32 / 10_000, number as u32 % 10_000);
    u64::from(DIGITS[high as usize]) | u64::from(DIGITS[low as usize]) << 32
}
