//! UTF-16 input, which is processed as UTF-8 and encoded again for output.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// UTF-16 in one byte order.
#[derive(Clone, Copy)]
pub struct Utf16(&'static Encoding);

impl Utf16 {
    /// Detects UTF-16 in `prefix` from its byte-order mark or else, since tables are mostly ASCII,
    /// from the positions of its zero bytes.
    pub fn detect(prefix: &[u8]) -> Option<Self> {
        if let Some((encoding, _)) = Encoding::for_bom(prefix) {
            return (encoding != UTF_8).then_some(Self(encoding));
        }
        let (units, _) = prefix.as_chunks();
        let is_mostly_ascii = |to_unit: fn([u8; 2]) -> u16| {
            let ascii = units.iter().filter(|&&unit| (9..127).contains(&to_unit(unit)));
            2 * ascii.count() > units.len() && !units.contains(&[0, 0])
        };
        let little_endian = is_mostly_ascii(u16::from_le_bytes).then_some(UTF_16LE);
        little_endian.or(is_mostly_ascii(u16::from_be_bytes).then_some(UTF_16BE)).map(Self)
    }

    /// Returns a reader of `bytes` as UTF-8. Malformed input is an error, since a replacement
    /// character could not be encoded back.
    pub fn create_decoder(self, bytes: impl Read) -> impl Read {
        DecodingReader {
            bytes: BufReader::with_capacity(1 << 17, bytes),
            decoder: Some(self.0.new_decoder_without_bom_handling()),
            text: Cursor::default(),
            line: 1,
        }
    }

    /// Encodes `text`, which consists of complete UTF-8 characters.
    pub fn encode(self, text: &[u8]) -> Vec<u8> {
        let mut units = vec![0; text.len() + 1];
        let len = encoding_rs::mem::convert_utf8_to_utf16(text, &mut units);
        let is_big_endian = self.0 == UTF_16BE;
        let to_bytes =
            |&unit: &u16| if is_big_endian { unit.to_be_bytes() } else { unit.to_le_bytes() };
        units[..len].iter().flat_map(to_bytes).collect()
    }
}

struct DecodingReader<R> {
    bytes: BufReader<R>,
    /// `None` after the end of the input.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
    line: usize,
}

impl<R: Read> Read for DecodingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (bytes, text) = (self.bytes.fill_buf()?, self.text.get_mut());
            // Two bytes decode to at most three, and the decoder may hold a partial character.
            text.resize(2 * bytes.len() + 8, 0);
            let (result, read, len) =
                decoder.decode_to_utf8_without_replacement(bytes, text, bytes.is_empty());
            text.truncate(len);
            self.line += memchr::memchr_iter(b'\n', text).count();
            if let DecoderResult::Malformed(..) = result {
                let message = format!("its UTF-16 is damaged or truncated at line {}", self.line);
                return Err(io::Error::new(ErrorKind::InvalidData, message));
            }
            if bytes.is_empty() {
                self.decoder = None;
            }
            self.bytes.consume(read);
            self.text.set_position(0);
        }
        self.text.read(buffer)
    }
}
