//! Cells such as `<5` and `90+`, which give only a limit of their value.

use super::{Notation, trim_cell};

/// The prefix and the suffix around the limit, whether the value is below it, and whether the value
/// may equal it. A prefix that starts with another comes before it.
const COMPARISONS: [(&str, &str, bool, bool); 7] = [
    ("<=", "", true, true),
    ("≤", "", true, true),
    ("<", "", true, false),
    (">=", "", false, true),
    ("≥", "", false, true),
    (">", "", false, false),
    ("", "+", false, true),
];

/// Returns the text of the limit in `text`, whether the value is below the limit, and whether it may
/// equal it.
pub(super) fn split_comparison(text: &[u8]) -> Option<(&[u8], bool, bool)> {
    COMPARISONS.into_iter().find_map(|(prefix, suffix, is_below, is_inclusive)| {
        let limit = text.strip_circumfix(prefix.as_bytes(), suffix.as_bytes())?;
        Some((limit.trim_ascii(), is_below, is_inclusive))
    })
}

impl Notation {
    /// Parses `cell`, which is in the row at `index`, as a censored number.
    pub fn parse_censored(self, cell: &[u8], index: usize) -> Option<crate::CensoredCell> {
        let (limit, is_below, is_inclusive) = split_comparison(trim_cell(cell))?;
        let limit = self.parse(limit).filter(|_| self.temporal.is_none())?;
        let limit = match (is_inclusive, is_below) {
            (false, _) => limit,
            (true, true) => limit.next_up(),
            (true, false) => limit.next_down(),
        };
        Some(crate::CensoredCell { index, limit, is_below })
    }
}
