//! The character encodings of names, labels and strings.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};

/// From fewer non-ASCII bytes than this, the detector confuses the Latin code pages.
const MIN_DETECTION_BYTES: usize = 50;

/// Converts the text of one file to UTF-8.
#[derive(Clone, Copy)]
pub enum TextDecoder {
    /// The file declares this encoding, which is not UTF-8.
    Declared(&'static Encoding),
    /// Text is UTF-8, or else in this encoding.
    Fallback(&'static Encoding),
}

impl TextDecoder {
    /// Creates the decoder for a file with the `declared` encoding. Text that is not in it is
    /// decoded in the encoding that `labels` appear to have.
    pub fn new(
        declared: Option<&'static Encoding>,
        labels: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Self {
        if let Some(encoding) = declared.filter(|&it| it != UTF_8 && it.is_ascii_compatible()) {
            return Self::Declared(encoding);
        }
        let (mut detector, mut non_ascii_count) =
            (EncodingDetector::new(Iso2022JpDetection::Deny), 0);
        for label in labels.into_iter().filter(|label| decode_utf8(label.as_ref()).is_none()) {
            non_ascii_count += label.as_ref().iter().filter(|byte| !byte.is_ascii()).count();
            detector.feed(label.as_ref(), false);
            detector.feed(b"\n", false);
        }
        Self::Fallback(match non_ascii_count {
            ..MIN_DETECTION_BYTES => WINDOWS_1252,
            _ => detector.guess(None, Utf8Detection::Deny),
        })
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        let (Self::Declared(encoding) | Self::Fallback(encoding)) = self;
        match decode_utf8(bytes) {
            Some(text) if matches!(self, Self::Fallback(_)) => text.into(),
            _ => encoding.decode_without_bom_handling(bytes).0.into(),
        }
    }

    /// Decodes `text` that a library has read in the encoding [`RAW`].
    pub fn decode_raw(self, text: &str) -> String {
        self.decode(&restore_bytes(text))
    }
}

/// An encoding with a character for every byte. A library that reads with it rejects no text.
pub static RAW: &Encoding = X_USER_DEFINED;

/// Returns the bytes that [`RAW`] decodes as `text`.
pub fn restore_bytes(text: &str) -> Vec<u8> {
    RAW.encode(text).0.into()
}

/// Returns `bytes` if they are UTF-8, without a last character that a field's width has truncated.
fn decode_utf8(bytes: &[u8]) -> Option<&str> {
    match str::from_utf8(bytes) {
        Ok(text) => Some(text),
        Err(error) if error.error_len().is_none() => {
            str::from_utf8(&bytes[..error.valid_up_to()]).ok().filter(|text| !text.is_ascii())
        }
        Err(_) => None,
    }
}

/// Returns `bytes` without trailing spaces and null bytes.
#[inline]
pub fn trim_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != b' ' && byte != 0).map_or(0, |last| last + 1)]
}

/// Returns the first `max_count` characters of `text`.
pub fn truncate_chars(text: &str, max_count: usize) -> &str {
    text.char_indices().nth(max_count).map_or(text, |(end, _)| &text[..end])
}

/// Returns the longest prefix of `text` that has at most `max_len` bytes.
pub fn truncate_bytes(text: &str, max_len: usize) -> &str {
    &text[..text.floor_char_boundary(max_len)]
}
