//! The streaming reader.

use std::io::{self, ErrorKind, Read};
use std::num::IntErrorKind::{NegOverflow, PosOverflow};
use std::ops::RangeInclusive;

use encoding_rs::{Decoder, UTF_8};
use fearless_simd::{Level, dispatch};

use super::Error;
use super::preamble::{LOOKAHEAD_BYTES, LineAction, Preamble};
use super::scan::{count_line_breaks, is_separator, parse_plain_numbers};

const READ_SIZE: usize = 1 << 16;
/// The length at which a token is rejected, so that a file without separators cannot exhaust
/// memory.
const MAX_TOKEN_BYTES: usize = 64;
/// Spreadsheet error values, which start with `#` but are not comments.
const SPREADSHEET_ERRORS: [&[u8]; 7] =
    [b"#N/A", b"#DIV/0!", b"#VALUE!", b"#REF!", b"#NUM!", b"#NAME?", b"#NULL!"];

/// Reads integers separated by spaces, tabs, commas, semicolons or line breaks.
///
/// `#` starts a comment, and a byte-order mark selects UTF-8 or UTF-16. `+7`, `"7"`, `7.0` and
/// `7.0e+00` are 7. Titles above the numbers are skipped. A table with named columns is rejected,
/// and so are lines like `1,234` or `3,0` if all can be single numbers. The reader is buffered.
pub struct Reader<R> {
    source: R,
    allowed: RangeInclusive<u64>,
    allows_negatives: bool,
    decoder: Decoder,
    raw: Vec<u8>,
    /// The decoded text. `text[position..end]` is unparsed, and parsing may proceed to
    /// `parse_limit`.
    text: Vec<u8>,
    position: usize,
    parse_limit: usize,
    end: usize,
    /// The line number at the start of `text`, and whether a CR precedes it.
    first_line: u64,
    after_cr: bool,
    in_comment: bool,
    preamble: Option<Preamble>,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    /// Creates a reader of `source` that accepts any `u64`.
    pub fn new(source: R) -> Self {
        Self {
            source,
            allowed: 0..=u64::MAX,
            allows_negatives: false,
            decoder: UTF_8.new_decoder(),
            raw: vec![0; READ_SIZE],
            // An invalid byte decodes to a three-byte replacement character.
            text: vec![0; 3 * (READ_SIZE + LOOKAHEAD_BYTES)],
            position: 0,
            parse_limit: 0,
            end: 0,
            first_line: 1,
            after_cr: false,
            in_comment: false,
            preamble: Some(Preamble::new(u64::MAX)),
            has_ended: false,
        }
    }

    /// Makes a number outside `allowed` an error that names its line.
    pub fn within(self, allowed: RangeInclusive<u64>) -> Self {
        Self { preamble: Some(Preamble::new(*allowed.end())), allowed, ..self }
    }

    /// Also accepts negative `i64` values, which are returned in two's complement.
    pub fn with_negatives(self) -> Self {
        Self { allows_negatives: true, ..self }
    }

    /// Fills the start of `numbers` with the available integers, and returns their count, or 0 at
    /// the end.
    ///
    /// It blocks only while no integer is available.
    ///
    /// # Errors
    /// If the text is invalid or the source fails. The integers before the error are returned
    /// first, and the next call returns the error.
    pub fn read(&mut self, numbers: &mut [u64]) -> Result<usize, Error> {
        let mut count = 0;
        while count < numbers.len() {
            let has_progress = self.parse(&mut numbers[count..]).and_then(|parsed_count| {
                count += parsed_count;
                if parsed_count > 0 { Ok(true) } else { self.classify_line() }
            });
            match has_progress {
                Ok(true) => {}
                _ if count > 0 => break,
                Err(error) => return Err(error),
                Ok(false) if self.has_ended => break,
                Ok(false) => self.refill()?,
            }
        }
        Ok(count)
    }

    /// Classifies the next line of the preamble. Returns `false` if there is none, or more input is
    /// needed.
    fn classify_line(&mut self) -> Result<bool, Error> {
        let Some(preamble) = &mut self.preamble else { return Ok(false) };
        match preamble.classify_line(&self.text[self.position..self.end], self.has_ended) {
            LineAction::Read(len) => self.parse_limit += len,
            LineAction::Skip(len) => {
                (self.position, self.parse_limit) = (self.position + len, self.position + len)
            }
            LineAction::NeedMoreInput => return Ok(false),
            LineAction::ReadAll => (self.preamble, self.parse_limit) = (None, self.end),
            LineAction::Reject(error, text) => return Err(error(self.get_line_number(), text)),
        }
        Ok(true)
    }

    fn parse(&mut self, numbers: &mut [u64]) -> Result<usize, Error> {
        let level = Level::new();
        let mut count = 0;
        while count < numbers.len() && self.skip_to_token() {
            let (text, unfilled) =
                (&self.text[self.position..self.parse_limit], &mut numbers[count..]);
            let (consumed_bytes, parsed_count) =
                dispatch!(level, simd => parse_plain_numbers(simd, text, &self.allowed, unfilled));
            self.position += consumed_bytes;
            count += parsed_count;
            if consumed_bytes > 0 {
                continue;
            }
            let text = &text[..text.len().min(MAX_TOKEN_BYTES)];
            let length = match text[1..].iter().position(|&b| b == b'#' || is_separator(b)) {
                Some(tail_len) => 1 + tail_len,
                None if self.has_ended || text.len() == MAX_TOKEN_BYTES => text.len(),
                None => break,
            };
            if text[..length] == *b"\"\"" {
                // An empty row of a table with one column.
                self.position += length;
                continue;
            }
            match self.parse_token(&text[..length]) {
                Ok(value) => numbers[count] = value,
                Err(_) if count > 0 => break,
                Err(error) => return Err(error),
            }
            self.position += length;
            count += 1;
        }
        Ok(count)
    }

    /// Skips separators and comments, and returns `true` if a token starts at `position`.
    fn skip_to_token(&mut self) -> bool {
        for &byte in &self.text[self.position..self.parse_limit] {
            match byte {
                b'\n' | b'\r' => self.in_comment = false,
                _ if self.in_comment || is_separator(byte) => {}
                b'#' => {
                    let rest = &self.text[self.position..self.parse_limit];
                    if SPREADSHEET_ERRORS.iter().any(|error_token| rest.starts_with(error_token)) {
                        return true;
                    }
                    if !self.has_ended
                        && SPREADSHEET_ERRORS
                            .iter()
                            .any(|error_token| error_token.starts_with(rest))
                    {
                        return false;
                    }
                    self.in_comment = true;
                }
                _ => return true,
            }
            self.position += 1;
        }
        false
    }

    fn parse_token(&self, token: &[u8]) -> Result<u64, Error> {
        let text = String::from_utf8_lossy(token);
        let unquoted = text.strip_circumfix('"', '"').unwrap_or(&text);
        let Some(value) = parse_integer(unquoted).filter(|_| token.len() < MAX_TOKEN_BYTES) else {
            return Err(Error::NotANumber { line: self.get_line_number(), text: text.into() });
        };
        let could_be_thousands =
            (1..1000).contains(&value) && self.allowed.contains(&(1000 * value as u64));
        if could_be_thousands && unquoted.ends_with(".000") {
            return Err(Error::AmbiguousMark { line: self.get_line_number(), text: text.into() });
        }
        match (u64::try_from(value), i64::try_from(value)) {
            (Ok(value), _) if self.allowed.contains(&value) => Ok(value),
            (Err(_), Ok(negative)) if self.allows_negatives => Ok(negative as u64),
            _ => Err(Error::OutOfRange {
                line: self.get_line_number(),
                text: text.into(),
                allowed: self.allowed.clone(),
            }),
        }
    }

    fn get_line_number(&self) -> u64 {
        let parsed = &self.text[..self.position];
        self.first_line
            + dispatch!(Level::new(), simd => count_line_breaks(simd, parsed, self.after_cr))
    }

    /// Discards the parsed text, and appends the result of one read of the source.
    fn refill(&mut self) -> io::Result<()> {
        self.first_line = self.get_line_number();
        if let Some(&last) = self.text[..self.position].last() {
            self.after_cr = last == b'\r';
        }
        self.text.copy_within(self.position..self.end, 0);
        (self.position, self.end) = (0, self.end - self.position);
        let length = match self.source.read(&mut self.raw) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        };
        self.has_ended = length == 0;
        let (raw, unfilled) = (&self.raw[..length], &mut self.text[self.end..]);
        let (_, _, written, _) = self.decoder.decode_to_utf8(raw, unfilled, self.has_ended);
        self.end += written;
        self.parse_limit = if self.preamble.is_some() { 0 } else { self.end };
        Ok(())
    }
}

/// Parses a token that denotes an integer exactly. A value beyond 128 bits saturates to
/// `i128::MAX`.
fn parse_integer(token: &str) -> Option<i128> {
    let (mantissa, exponent) = token.split_once(['e', 'E']).unwrap_or((token, "0"));
    let (integer_part, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    // A spreadsheet may write a long number as 1.23457E+11, which has lost its last digits.
    let (shifted_digits, zeros) = decimals.split_at_checked(exponent.parse().ok()?)?;
    match [integer_part, shifted_digits].concat().parse::<i128>() {
        _ if zeros.bytes().any(|digit| digit != b'0') || integer_part.is_empty() => None,
        Err(error) if matches!(error.kind(), PosOverflow | NegOverflow) => Some(i128::MAX),
        value => value.ok(),
    }
}
