//! Reads text with one roll or coin flip in each character.

use encoding_rs::{Decoder, UTF_8};

use super::Error;
use super::scan::is_separator;

/// An incremental decoder of text such as `31642` or `HTTH`.
///
/// `H` is 1 and `T` is 0, in either case. Separators are skipped, `#` starts a comment, and a
/// byte-order mark selects UTF-8 or UTF-16.
pub struct DigitDecoder {
    decoder: Decoder,
    line: u64,
    after_cr: bool,
    in_comment: bool,
    /// Whether the samples are letters. It is `None` before the first sample.
    has_letters: Option<bool>,
}

impl Default for DigitDecoder {
    fn default() -> Self {
        let decoder = UTF_8.new_decoder();
        Self { decoder, line: 1, after_cr: false, in_comment: false, has_letters: None }
    }
}

impl DigitDecoder {
    /// Consumes the next `chunk` of the text, and returns its samples.
    ///
    /// # Errors
    /// [`Error::NotADigit`] for any other character, and if digits and letters are mixed.
    pub fn decode(&mut self, chunk: &[u8]) -> Result<Vec<u8>, Error> {
        let capacity = self.decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default();
        let (mut text, mut samples) = (String::with_capacity(capacity), Vec::new());
        // The capacity suffices, and an invalid byte becomes a character that is rejected.
        let _ = self.decoder.decode_to_string(chunk, &mut text, false);
        for character in text.chars() {
            let after_cr = std::mem::replace(&mut self.after_cr, character == '\r');
            match character {
                '\n' | '\r' => {
                    self.line += u64::from(!after_cr || character == '\r');
                    self.in_comment = false;
                }
                '#' => self.in_comment = true,
                _ if self.in_comment || u8::try_from(character).is_ok_and(is_separator) => {}
                _ => samples.push(self.parse_sample(character)?),
            }
        }
        Ok(samples)
    }

    fn parse_sample(&mut self, character: char) -> Result<u8, Error> {
        let is_letter = !character.is_ascii_digit();
        match (character, *self.has_letters.get_or_insert(is_letter)) {
            ('0'..='9', false) => Ok(character as u8 - b'0'),
            ('H' | 'h', true) => Ok(1),
            ('T' | 't', true) => Ok(0),
            _ => Err(Error::NotADigit { line: self.line, character }),
        }
    }
}
