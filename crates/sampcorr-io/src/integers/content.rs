//! Recognises how samples are written, from the start of the input.

use encoding_rs::UTF_8;

use super::scan::is_separator;
use crate::input::Container;

/// The number of bytes that [`Content::detect`] examines.
pub const CONTENT_PREFIX_BYTES: usize = 1024;
/// Fewer characters of samples could be chance.
const MIN_CHARACTERS: usize = 8;
/// The number of lines above the samples that may be titles.
const MAX_TITLE_LINES: usize = 8;

/// A notation of samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// RIFF WAVE audio.
    Wav,
    /// Bytes that are not text.
    Binary,
    /// Integers between separators.
    Integers {
        /// Whether they are short and differ in length, unlike groups of digits.
        vary_in_length: bool,
    },
    /// A roll or a coin flip in each character.
    Digits {
        /// Whether the text also has other characters, apart from a final line break.
        has_other_characters: bool,
    },
}

impl Content {
    /// Returns the notation of an input that starts with `prefix`, or `None` if it is unclear.
    /// `prefix` must be the whole input, or have at least [`CONTENT_PREFIX_BYTES`].
    pub fn detect(prefix: &[u8]) -> Option<Self> {
        match Container::detect(prefix) {
            Some(Container::Wav) => return Some(Self::Wav),
            Some(Container::Npy) => return Some(Self::Binary),
            None => {}
        }
        let text = UTF_8.decode(&prefix[..prefix.len().min(CONTENT_PREFIX_BYTES)]).0;
        let is_control = |c: char| c.is_control() && !c.is_whitespace();
        let is_numeric = |token: &&str| is_flips(token) || token.parse::<f64>().is_ok();
        let lines = text.split(['\n', '\r']).map(|line| {
            let tokens = line.split(|c| u8::try_from(c).is_ok_and(is_separator));
            let tokens =
                tokens.map(|token| token.trim_matches('"')).filter(|token| !token.is_empty());
            tokens.take_while(|token| !token.starts_with('#')).collect::<Vec<_>>()
        });
        let lines = lines.filter(|tokens| !tokens.is_empty()).enumerate();
        let data =
            lines.skip_while(|(index, tokens)| *index < MAX_TITLE_LINES && !is_numeric(&tokens[0]));
        let (tokens, others): (Vec<_>, Vec<_>) = data.flat_map(|line| line.1).partition(is_numeric);
        let characters = tokens.concat();
        if text.contains(is_control)
            || characters.len() < MIN_CHARACTERS.max(10 * others.concat().len())
        {
            // Text in another encoding has invalid bytes too, but only in its titles and comments.
            let is_binary = |&c: &char| is_control(c) || c == char::REPLACEMENT_CHARACTER;
            let binary_count = text.chars().filter(is_binary).count();
            let has_few_numbers = 4 * characters.len() < text.len();
            return (has_few_numbers && 4 * binary_count > text.chars().count())
                .then_some(Self::Binary);
        }
        // The last token may be cut short.
        let full_tokens = &tokens[..(tokens.len() - 1).max(1)];
        if is_flips(&characters) || are_joined_rolls(full_tokens, &characters) {
            return Some(Self::Digits { has_other_characters: text.trim_end() != tokens[0] });
        }
        let max_len = full_tokens.iter().map(|token| token.len()).fold(0, usize::max);
        let short_count = full_tokens.iter().filter(|token| token.len() < max_len).count();
        (tokens.len() > 1)
            .then_some(Self::Integers { vary_in_length: max_len <= 3 && short_count > 1 })
    }
}

fn is_flips(text: &str) -> bool {
    text.bytes().all(|byte| b"HTht".contains(&byte))
}

/// Returns `true` if `tokens`, whose concatenation is `characters`, are too long for integers, or
/// use only the faces of a die in every position.
fn are_joined_rolls(tokens: &[&str], characters: &str) -> bool {
    let count_distinct = |digits: &mut dyn Iterator<Item = u8>| {
        digits.fold(0u16, |set, digit| set | 1 << (digit - b'0')).count_ones()
    };
    if !characters.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    let face_count = count_distinct(&mut characters.bytes());
    let chance = (f64::from(face_count) / 10.0).powi(characters.len() as i32);
    // Numbers in a narrow range also lack some digits, but they share their first one.
    let varies_at_start =
        2 * count_distinct(&mut tokens.iter().map(|token| token.as_bytes()[0])) > face_count;
    let (min, max) =
        characters.bytes().fold((b'9', b'0'), |(min, max), byte| (min.min(byte), max.max(byte)));
    let is_die = min <= b'1' && u32::from(max - min) < face_count && chance < 1e-6;
    let min_len = tokens.iter().map(|token| token.len()).fold(usize::MAX, usize::min);
    min_len > 20 || is_die && min_len >= 3 && (varies_at_start || min_len >= 10)
}

#[test]
fn notation_is_recognised() {
    let integers = |vary_in_length| Some(Content::Integers { vary_in_length });
    let digits = |has_other_characters| Some(Content::Digits { has_other_characters });
    for (text, expected) in [
        (&b"3 1 6 4 2 2 5 1 6 3\n"[..], integers(false)),
        (b"My rolls\n# a d20\n3,17,20,4,11,9,12\n", integers(true)),
        (b"1112 1114 1113 1111 1115 1112 1113 1114 1116\n", integers(false)),
        (b"2047 1983 3105 4096 1122 2650 3871 1409\n", integers(false)),
        (b"316425516234165243612543\n", digits(false)),
        (b"31642 55162 34165 24361 25436 63121 42\n", digits(true)),
        (b"6124561156\r\n6463325462\r\n3441635632\r\n", digits(true)),
        (b"HTTHHHTHTT", digits(false)),
        (b"h t t h h h t h t t", digits(true)),
        (b"\x00\x01\x01\x00\x01\x00\x00\x01", Some(Content::Binary)),
        (b"RIFF\0\0\0\0WAVE", Some(Content::Wav)),
        (b"4/5:2,71;0.3/68<9-4", None),
        (b"1 2", None),
        (b"", None),
    ] {
        assert_eq!(Content::detect(text), expected, "{}", text.escape_ascii());
    }
}
