//! Multithreaded splitting of bytes into rows and cells.

mod body;
mod chunk;
mod footer;
mod numbers;
mod pass;
mod rows;
mod scan;
mod sequencer;
mod source;
mod stream;
mod utf16;

pub use body::{Body, CHUNK_BYTES};
pub use chunk::{Chunk, MAX_ROW_BYTES, PADDING_BYTES, ParsedColumn, Position, Span};
pub use footer::Footer;
pub use pass::{Emit, RowFilter, RowSelector};
pub use rows::Row;
pub use scan::{
    ALIGNED_DELIMITER, NO_DELIMITER, has_unquoted_delimiter, is_valid_delimiter, to_delimiter_byte,
};
pub use source::TextSource;

/// The delimiters for a column added to a file that has none, in order of preference.
pub const FALLBACK_DELIMITERS: [u8; 4] = *b",;\t|";
