//! The errors of reading and writing tables, and the formatting of their messages.

use std::io;

use crate::Hint;

/// Why a table cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not supply the bytes.
    #[error("cannot read {file}")]
    Read {
        /// The file's name.
        file: String,
        /// The system's reason.
        source: io::Error,
    },
    /// The output could not be written.
    #[error(transparent)]
    Write(io::Error),
    /// The file as a whole does not suit the request.
    #[error("{file} {problem}")]
    File {
        /// The file's name.
        file: String,
        /// The rest of a sentence about the file.
        problem: String,
    },
    /// The caller asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
    /// A callback failed with an error of the caller's own type.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
    /// One line cannot be parsed.
    #[error("{file}, line {line}: {problem}")]
    Line {
        /// The file's name.
        file: String,
        /// The line, counted from 1 as an editor does.
        line: u64,
        /// What is wrong there, and what to do.
        problem: String,
    },
    /// Another error, which a change of settings may avoid. The message omits the hint.
    #[error("{error}")]
    Hinted {
        /// The error.
        error: Box<Error>,
        /// The change of settings.
        hint: Hint,
    },
}

impl Error {
    /// The error for a file that two passes found different.
    pub fn changed(file: &str) -> Self {
        let problem = "changed while it was being read; try again once it is complete".into();
        Self::File { file: file.into(), problem }
    }
}

/// The result of reading or writing a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Joins `items` as "a, b and c". After 30 items, only the number of remaining ones is given.
pub fn format_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MAX_ITEM_COUNT: usize = 30;
    let mut items = items.into_iter();
    let mut texts =
        Vec::from_iter(items.by_ref().take(MAX_ITEM_COUNT).map(|item| item.to_string()));
    texts.extend(
        Some(items.count()).filter(|&count| count > 0).map(|count| format!("{count} more")),
    );
    match texts.split_last() {
        Some((last, leading @ [_, ..])) => format!("{} and {last}", leading.join(", ")),
        _ => texts.concat(),
    }
}

/// Truncates the `text` of a cell to the length that a message quotes.
pub(crate) fn truncate_text(text: &str) -> String {
    text.char_indices().nth(60).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
