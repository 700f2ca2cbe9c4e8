//! Escaping text that a spreadsheet would evaluate as a formula when it opens the CSV output.

use std::io::{self, Write};

use crate::number::{CellKind, classify_cell};

/// A writer of delimited text that puts an apostrophe before each cell that would be evaluated.
///
/// It inspects only quoted cells, since a sheet's text is quoted unless it starts with a letter.
pub struct FormulaEscaper<W> {
    output: W,
    /// The bytes since the last opening quote, or `None` outside quotes.
    quoted_text: Option<Vec<u8>>,
    /// Whether the previous byte was a closing quote.
    is_after_closing_quote: bool,
    /// Whether `quoted_text` follows a doubled quote, and so does not start its cell.
    is_continuation: bool,
    /// The number of cells that have been escaped.
    pub escaped_count: u64,
}

impl<W: Write> FormulaEscaper<W> {
    pub fn new(output: W) -> Self {
        Self {
            output,
            quoted_text: None,
            is_after_closing_quote: false,
            is_continuation: false,
            escaped_count: 0,
        }
    }
}

impl<W: Write> Write for FormulaEscaper<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let quote_index = memchr::memchr(b'"', bytes);
        let segment = &bytes[..quote_index.map_or(bytes.len(), |index| index + 1)];
        match (&mut self.quoted_text, quote_index) {
            (Some(text), None) => text.extend(segment),
            (Some(text), Some(_)) => {
                text.extend(segment);
                if !self.is_continuation && is_formula(&text[..text.len() - 1]) {
                    self.escaped_count += 1;
                    self.output.write_all(b"'")?;
                }
                self.output.write_all(text)?;
                (self.quoted_text, self.is_after_closing_quote) = (None, true);
            }
            (None, _) => {
                self.output.write_all(segment)?;
                self.is_continuation = self.is_after_closing_quote && quote_index == Some(0);
                self.quoted_text = quote_index.map(|_| Vec::new());
                self.is_after_closing_quote &= segment.is_empty();
            }
        }
        Ok(segment.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// Whether a spreadsheet would evaluate a cell that starts with `text`. It does not evaluate
/// numbers, signs on their own, or phrases such as `-10 to 0`.
pub fn is_formula(text: &[u8]) -> bool {
    let is_phrase = |rest: &[u8]| {
        let is_operator = |byte: &u8| b"(|!+-*/&=^:".contains(byte);
        !rest.iter().any(is_operator) && rest.trim_ascii().contains(&b' ')
    };
    match text.trim_ascii_start() {
        [b'=', ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => {
            rest.iter().any(u8::is_ascii_alphanumeric)
                && classify_cell(text) != CellKind::Number
                && !is_phrase(rest)
        }
        _ => false,
    }
}

#[test]
fn formulas_are_escaped_for_any_write_size() {
    let text = r#"a,"=1+1","-5","-10 to 0","-","@SUM(A1)","say ""=x""","=""a""",-3,"+A1""#;
    let expected = r#"a,"'=1+1","-5","-10 to 0","-","'@SUM(A1)","say ""=x""","'=""a""",-3,"'+A1""#;
    for write_size in 1..text.len() {
        let mut guard = FormulaEscaper::new(Vec::new());
        text.as_bytes().chunks(write_size).for_each(|bytes| guard.write_all(bytes).unwrap());
        assert_eq!((str::from_utf8(&guard.output), guard.escaped_count), (Ok(expected), 4));
    }
}
