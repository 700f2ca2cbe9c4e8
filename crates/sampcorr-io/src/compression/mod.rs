//! gzip and zstd compression.
//!
//! [`Input`](crate::input::Input) selects the format by the content's signature, and
//! [`Output`](crate::output::Output) by the file extension.

mod decode;
mod encode;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;

pub(crate) use encode::Encoder;

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// RFC 1952.
    Gzip,
    /// RFC 8878.
    Zstd,
}

/// The file signatures. The last is the skippable frame with which `pzstd` output starts.
const SIGNATURES: [(&[u8], Compression); 3] = [
    (b"\x1f\x8b\x08", Compression::Gzip),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    (b"\x50\x2a\x4d\x18", Compression::Zstd),
];

impl Compression {
    /// Returns the format that the extension of `path` denotes, ignoring case.
    pub fn from_extension(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Returns the file name of `path` without a compression extension, or else `path` unchanged.
    pub fn strip_extension(path: &Path) -> &Path {
        Self::from_extension(path).and(path.file_stem()).map_or(path, Path::new)
    }

    /// Returns the format whose signature starts `prefix`.
    pub(crate) fn from_signature(prefix: &[u8]) -> Option<Self> {
        SIGNATURES.iter().find(|(signature, _)| prefix.starts_with(signature)).map(|entry| entry.1)
    }

    /// Returns `true` if `prefix` is a proper prefix of a signature.
    pub(crate) fn is_signature_prefix(prefix: &[u8]) -> bool {
        SIGNATURES
            .iter()
            .any(|(signature, _)| signature.starts_with(prefix) && *signature != prefix)
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        })
    }
}
