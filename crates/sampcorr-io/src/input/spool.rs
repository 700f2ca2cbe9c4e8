//! A private temporary copy of a stream that must be read twice.

use std::fs::File;
use std::io::{self, Write};

/// The number of bytes written between two checks of the free disk space.
const SPACE_CHECK_INTERVAL: u64 = 1 << 26;

/// An unnamed temporary file, which the system deletes when the process exits.
pub struct Spool {
    file: File,
    len: u64,
}

impl Spool {
    /// Creates an empty file that only the user can read.
    ///
    /// # Errors
    ///
    /// The temporary directory is not writable.
    pub fn new() -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(add_context)?;
        // An unnamed file gets the default mode. A file system without modes has nothing to set.
        #[cfg(unix)]
        let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
        Ok(Self { file, len: 0 })
    }

    /// The file, for reading.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Returns the file, positioned at its start. Nothing more may be written to it.
    pub(crate) fn rewind_file(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        io::Seek::rewind(&mut file).map(|()| file)
    }

    /// Returns the written bytes as an input that messages call `name`.
    pub(crate) fn to_input(&self, name: &str) -> io::Result<super::Input> {
        super::Input::from_file(name, self.rewind_file()?)
    }

    /// Fails if the disk is nearly full, so that an endless pipe cannot exhaust it.
    fn check_free_space(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if let Ok(disk) = rustix::fs::fstatvfs(&self.file)
            && disk.f_blocks > 0
            && disk.f_bavail.saturating_mul(disk.f_frsize) < 2 * SPACE_CHECK_INTERVAL
        {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is nearly full"));
        }
        Ok(())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.len + bytes.len() as u64) / SPACE_CHECK_INTERVAL > self.len / SPACE_CHECK_INTERVAL
        {
            self.check_free_space().map_err(add_context)?;
        }
        // On Windows, a positioned read moves the file cursor.
        #[cfg(windows)]
        io::Seek::seek(&mut self.file, io::SeekFrom::End(0))?;
        let len = self.file.write(bytes).map_err(add_context)?;
        self.len += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn add_context(error: io::Error) -> io::Error {
    let temp_directory = std::env::temp_dir();
    let message = format!(
        "copying it to {} failed: {error}; set TMPDIR to use another directory",
        temp_directory.display()
    );
    io::Error::new(error.kind(), message)
}
