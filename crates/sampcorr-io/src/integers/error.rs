//! The errors of the integer reader.

use std::io;
use std::ops::RangeInclusive;

/// An error in reading integers.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A token is not an integer.
    #[error("line {line}: {text:?} is not an integer; start a comment with #")]
    NotANumber {
        /// The line number, from 1.
        line: u64,
        /// The token, truncated if it is long.
        text: String,
    },
    /// A character is neither a digit among digits nor a coin flip among coin flips.
    #[error(
        "line {line}: unexpected {character:?}; write either digits or the letters H and T, and \
         start a comment with #"
    )]
    NotADigit {
        /// The line number, from 1.
        line: u64,
        /// The character.
        character: char,
    },
    /// A number lies outside the allowed range.
    #[error("line {line}: {text} is outside {}..{}", allowed.start(), allowed.end())]
    OutOfRange {
        /// The line number, from 1.
        line: u64,
        /// The number as it was written.
        text: String,
        /// The allowed range.
        allowed: RangeInclusive<u64>,
    },
    /// The text is a table with several named columns, which may not all be samples.
    #[error(
        "line {line} starts a table with the columns {header:?}; keep only the column of samples, \
         or start the header with # to read them all"
    )]
    Columns {
        /// The number of the first data line, from 1.
        line: u64,
        /// The header line.
        header: String,
    },
    /// A comma, space or point may be either a separator or part of a number.
    #[error(
        "line {line}: {text:?} is ambiguous; write integers with no thousands \
         separator or decimal mark, one per line or separated by semicolons"
    )]
    AmbiguousMark {
        /// The line number, from 1.
        line: u64,
        /// The ambiguous text.
        text: String,
    },
    /// Reading the source failed.
    #[error("cannot read the integers")]
    Io(#[from] io::Error),
}
