//! Classifies the first lines of the text, which may be titles or show that it is not a plain list.

use super::Error;

/// The preamble ends after this many lines, or at a line that `LOOKAHEAD_BYTES` do not suffice to
/// classify.
const MAX_LINES: u32 = 256;
pub(super) const LOOKAHEAD_BYTES: usize = 4096;
/// If this many further lines also look like single formatted numbers, the text is ambiguous.
const CONFIRMING_LINES: usize = 16;

pub(super) struct Preamble {
    line_count: u32,
    /// Whether a number can be large enough for a thousands separator.
    has_thousands: bool,
    has_data: bool,
    /// The last title, with its column count, if it could be the header of several columns.
    header: Option<(String, usize)>,
}

/// The action for the next line. `Read` and `Skip` hold its length in bytes.
pub(super) enum LineAction {
    Read(usize),
    Skip(usize),
    /// More text is needed to classify the line.
    NeedMoreInput,
    /// The preamble has ended, and all remaining text is data.
    ReadAll,
    Reject(fn(u64, String) -> Error, String),
}

impl Preamble {
    pub fn new(max_value: u64) -> Self {
        Self { line_count: 0, has_thousands: max_value >= 1000, has_data: false, header: None }
    }

    /// Classifies the first line of `text`. The result does not depend on how much text follows,
    /// unless it is [`LineAction::NeedMoreInput`].
    pub fn classify_line(&mut self, text: &[u8], has_ended: bool) -> LineAction {
        let (is_complete, is_lookahead_full) =
            (has_ended && text.len() < LOOKAHEAD_BYTES, text.len() >= LOOKAHEAD_BYTES);
        let undecided = if is_complete || is_lookahead_full {
            LineAction::ReadAll
        } else {
            LineAction::NeedMoreInput
        };
        let is_line_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let lines = text[..text.len().min(LOOKAHEAD_BYTES)].split_inclusive(is_line_break);
        let mut lines = lines.filter(|line| is_complete || line.last().is_some_and(is_line_break));
        let Some(raw_line) = lines.next() else { return undecided };
        let (len, line) = (raw_line.len(), strip_comment(raw_line));
        if self.line_count == MAX_LINES {
            return LineAction::ReadAll;
        }
        if split_tokens(line).next().is_none() {
            return LineAction::Read(len);
        }
        if !self.has_data && is_title(line, self.line_count == 0) {
            self.line_count += 1;
            self.header = Some((line.to_owned(), count_columns(line)))
                .filter(|(_, column_count)| *column_count > 1);
            return LineAction::Skip(len);
        }
        self.has_data = true;
        if let Some((header, column_count)) = self.header.clone()
            && column_count == split_tokens(line).count()
        {
            return LineAction::Reject(|line, header| Error::Columns { line, header }, header);
        }
        self.header = None;
        if !self.is_formatted_number(line) {
            return LineAction::ReadAll;
        }
        if split_tokens(line).count() == 1 {
            self.line_count += 1;
            return LineAction::Read(len);
        }
        let following_lines =
            lines.map(strip_comment).filter(|line| split_tokens(line).next().is_some());
        let following_lines: Vec<&str> = following_lines.take(CONFIRMING_LINES).collect();
        if !following_lines.iter().all(|line| self.is_formatted_number(line)) {
            LineAction::ReadAll
        } else if following_lines.len() == CONFIRMING_LINES || is_complete {
            LineAction::Reject(|line, text| Error::AmbiguousMark { line, text }, line.to_owned())
        } else {
            undecided
        }
    }

    /// Returns `true` if `line` could be one number with thousands separators or a decimal comma.
    fn is_formatted_number(&self, line: &str) -> bool {
        let line = line.trim_matches(['"', ';', ',', '-', '\t', ' ']);
        let integer_part = match line.rsplit_once(',') {
            Some((integer_part, zeros)) if zeros.len() != 3 && zeros.bytes().all(|b| b == b'0') => {
                integer_part
            }
            _ => line,
        };
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let mut groups = integer_part.split([',', ' ']);
        let first = groups.next().unwrap_or_default();
        is_digits(first)
            && (first.len() <= 3 || first == integer_part && integer_part != line)
            && groups.all(|group| self.has_thousands && group.len() == 3 && is_digits(group))
    }
}

/// Returns `line` without its comment and surrounding white space.
fn strip_comment(line: &[u8]) -> &str {
    let line = str::from_utf8(line).unwrap_or_default();
    line.split('#').next().unwrap_or_default().trim_ascii()
}

fn split_tokens(line: &str) -> impl Iterator<Item = &str> {
    let split_tokens = line.split([' ', '\t', ',', ';']).map(|token| token.trim_matches('"'));
    split_tokens.filter(|token| !token.is_empty())
}

/// Returns `true` if `line` starts with a word and is mostly words, unlike a mistyped row. Only the
/// first line may be half numbers, as in `Rolls 2024`; below a header, `about 4` is a cell.
fn is_title(line: &str, is_first_line: bool) -> bool {
    let is_alphabetic =
        |token: &str| token.starts_with(|c: char| c.is_alphabetic() || c == '\u{fffd}');
    // NaN and infinity count as numbers here.
    let number_count = split_tokens(line).filter(|token| token.parse::<f64>().is_ok()).count();
    split_tokens(line).next().is_some_and(is_alphabetic)
        && 2 * number_count < split_tokens(line).count() + usize::from(is_first_line)
        && !line.contains(|c: char| c.is_control() && c != '\t')
        && !["na", "n/a", "null"].iter().any(|missing| line.eq_ignore_ascii_case(missing))
}

/// Returns the number of columns that `line` would name. An unnamed first column is an index.
fn count_columns(line: &str) -> usize {
    match line.trim_end_matches([',', ';', '\t']).split([',', ';', '\t']).count() {
        1 => split_tokens(line).count(),
        fields => fields,
    }
}
