//! Positioned reads from a file, and detection of concurrent modification.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};

/// A regular file that any thread can read at any offset.
///
/// It stays open, so replacing its path with another file has no effect.
pub struct MonitoredFile {
    file: File,
    initial_metadata: Metadata,
}

impl MonitoredFile {
    /// Records the current metadata of `file`.
    ///
    /// # Errors
    /// If the metadata cannot be read.
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { initial_metadata: file.metadata()?, file })
    }

    /// Returns the length that the file had when it was opened.
    pub fn size(&self) -> u64 {
        self.initial_metadata.len()
    }

    /// Fills `buffer` from `offset`.
    ///
    /// # Errors
    /// [`ErrorKind::UnexpectedEof`] if the file ends first, or the system's read error.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        read_exact_at(&self.file, buffer, offset)
    }

    /// Returns `true` if the file has been modified since it was opened.
    ///
    /// # Errors
    /// If the metadata cannot be read.
    pub fn has_changed(&self) -> io::Result<bool> {
        let (current, initial) = (self.file.metadata()?, &self.initial_metadata);
        // A program can reset the modification time, but not the change time. The latter also
        // changes when a link is added or removed, which is not a modification.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let has_new_ctime =
                (current.ctime(), current.ctime_nsec()) != (initial.ctime(), initial.ctime_nsec());
            if has_new_ctime && current.nlink() == initial.nlink() {
                return Ok(true);
            }
        }
        Ok(current.len() != initial.len() || current.modified().ok() != initial.modified().ok())
    }
}

pub(crate) fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        #[cfg(unix)]
        let result = std::os::unix::fs::FileExt::read_at(file, buffer, offset);
        #[cfg(windows)]
        let result = std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
        match result {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(len) => (buffer, offset) = (&mut buffer[len..], offset + len as u64),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
