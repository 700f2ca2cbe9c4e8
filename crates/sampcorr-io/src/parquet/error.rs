//! Conversion of the `parquet` crate's errors and panics.

use std::fmt::Display;

use parquet::errors::{ParquetError, Result};

use crate::Error;
use crate::unwind::catch_panic;

/// Phrases with which the library rejects a valid file. It has no error variant for most of them.
const UNSUPPORTED_PHRASES: [&str; 6] = [
    "nyi: ",
    "not supported",
    "cannot annotate",
    "cannot be applied to",
    "incompatible with converted type",
    "unable to convert parquet",
];

/// Describes a decoding failure, as the predicate of a sentence whose subject is the file name.
pub fn describe_read_error(error: impl Display) -> String {
    let message = error.to_string();
    let reason = message.rsplit("error: ").next().unwrap_or_default();
    let reason = reason.trim_start_matches("External: ").trim_start_matches("NYI: ");
    let lowercase = message.to_lowercase();
    if UNSUPPORTED_PHRASES.iter().any(|phrase| lowercase.contains(phrase)) {
        format!("uses an unsupported Parquet feature ({reason})")
    } else {
        format!("is a damaged Parquet file ({reason})")
    }
}

/// Converts an encoding or output failure, preserving any underlying I/O error.
pub fn to_write_error(error: ParquetError) -> Error {
    Error::Write(match error {
        ParquetError::External(cause) => {
            cause.downcast().map_or_else(std::io::Error::other, |cause| *cause)
        }
        other => std::io::Error::other(other),
    })
}

/// Runs `decode`, and returns a panic as an error, after which its state must not be reused.
pub fn catch_decoder_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(decode)
        .unwrap_or_else(|| Err(ParquetError::General("some data cannot be decoded".into())))
}
