//! The lines of a text, and the members of the object on a line. `serde_json` parses each key and
//! value, and this module keeps their positions.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// The non-finite numbers that Python writes, which are not JSON.
const NON_FINITE_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The offsets of one line that is not blank.
#[derive(Clone)]
pub struct Line {
    /// The line without its surrounding whitespace.
    pub content: Range<usize>,
    /// The line with its line ending.
    pub span: Range<usize>,
}

/// Iterates over the lines of `text` that are not blank. A byte-order mark is not part of a line.
pub fn iter_lines(text: &str) -> impl Iterator<Item = Line> {
    let mut offset = 0;
    let lines = std::iter::from_fn(move || {
        offset = text.len() - text[offset..].trim_prefix('\u{FEFF}').len();
        let (start, rest) = (offset, Some(&text.as_bytes()[offset..]).filter(|it| !it.is_empty())?);
        let len = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        offset += rest.len().min(len + 1 + usize::from(rest[len..].starts_with(b"\r\n")));
        let content_start = start + len - rest[..len].trim_ascii_start().len();
        let content = content_start..start + rest[..len].trim_ascii_end().len();
        Some(Line { content, span: start..offset })
    });
    lines.filter(|line| !line.content.is_empty())
}

/// A key and its value. The ranges are offsets into the text.
pub struct Member<'a> {
    pub key: Cow<'a, str>,
    pub key_span: Range<usize>,
    pub value_span: Range<usize>,
}

/// The offset at which a line stops being valid, and what should be there.
pub struct SyntaxError {
    pub offset: usize,
    pub expected: &'static str,
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// Returns the content of the JSON `value` if it is a string, and else `value` itself.
pub fn decode_value(value: &str) -> Cow<'_, str> {
    let string = value.starts_with('"').then(|| serde_json::from_str::<JsonString>(value).ok());
    string.flatten().map_or(value.into(), |string| string.0)
}

/// Calls `visit` with each member of the object on `line` of `text`.
///
/// # Errors
///
/// The line is not exactly one JSON object.
pub fn visit_members<'a>(
    text: &'a str,
    line: &Line,
    mut visit: impl FnMut(Member<'a>),
) -> Result<(), SyntaxError> {
    let mut cursor = Cursor { text: &text[..line.content.end], offset: line.content.start };
    cursor.require(b'{', "an object")?;
    let mut is_closed = cursor.skip(b'}');
    while !is_closed {
        let (JsonString(key), key_span) = cursor.parse_token("a key in double quotes")?;
        cursor.require(b':', "a colon")?;
        visit(Member { key, key_span, value_span: cursor.skip_value()? });
        is_closed = !cursor.skip(b',');
        if is_closed {
            cursor.require(b'}', "a comma or a closing brace")?;
        }
    }
    if cursor.skip_whitespace().is_empty() {
        Ok(())
    } else {
        Err(cursor.create_error("the end of the line"))
    }
}

struct Cursor<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Cursor<'a> {
    /// Skips whitespace, and returns the remaining text.
    fn skip_whitespace(&mut self) -> &'a str {
        let rest = self.text[self.offset..].trim_ascii_start();
        self.offset = self.text.len() - rest.len();
        rest
    }

    /// Skips `punctuation` if it comes next, and returns whether it does.
    fn skip(&mut self, punctuation: u8) -> bool {
        let is_next = self.skip_whitespace().as_bytes().first() == Some(&punctuation);
        self.offset += usize::from(is_next);
        is_next
    }

    fn require(&mut self, punctuation: u8, expected: &'static str) -> Result<(), SyntaxError> {
        if self.skip(punctuation) { Ok(()) } else { Err(self.create_error(expected)) }
    }

    fn parse_token<T: Deserialize<'a>>(
        &mut self,
        expected: &'static str,
    ) -> Result<(T, Range<usize>), SyntaxError> {
        let mut tokens = serde_json::Deserializer::from_str(self.skip_whitespace()).into_iter();
        let token = tokens.next().and_then(Result::ok).ok_or(self.create_error(expected))?;
        self.offset += tokens.byte_offset();
        Ok((token, self.offset - tokens.byte_offset()..self.offset))
    }

    fn skip_value(&mut self) -> Result<Range<usize>, SyntaxError> {
        self.parse_token::<IgnoredAny>("a JSON value").map(|(_, span)| span).or_else(|error| {
            let rest = self.skip_whitespace();
            let len =
                NON_FINITE_NUMBERS.iter().find(|it| rest.starts_with(*it)).ok_or(error)?.len();
            self.offset += len;
            Ok(self.offset - len..self.offset)
        })
    }

    fn create_error(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { offset: self.offset, expected }
    }
}
