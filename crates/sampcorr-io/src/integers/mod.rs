//! Streaming reader and writer of integers as text, in constant memory.
//!
//! ```
//! use sampcorr_io::integers::{Reader, Writer};
//!
//! let mut reader = Reader::new("# one die\n3, 1, 6\n".as_bytes()).within(1..=6);
//! let (mut batch, mut text) = ([0; 4096], Vec::new());
//! let mut writer = Writer::new(&mut text);
//! while let count @ 1.. = reader.read(&mut batch)? {
//!     writer.write(&batch[..count])?;
//! }
//! assert_eq!(text, b"3\n1\n6\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod content;
mod digits;
mod error;
mod preamble;
mod read;
mod scan;
#[cfg(test)]
mod tests;
mod write;

pub use content::{CONTENT_PREFIX_BYTES, Content};
pub use digits::DigitDecoder;
pub use error::Error;
pub use read::Reader;
pub use write::Writer;
