//! Input from a file or a pipe, with transparent decompression.

mod container;
mod monitored_file;
mod spool;

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, Write};
use std::path::Path;

use crate::compression::Compression;
use crate::output::format_path;
pub use container::{Container, ContainerDecoder, ContainerError, SampleType};
pub use monitored_file::MonitoredFile;
pub(crate) use monitored_file::read_exact_at;
pub use spool::Spool;

/// A reader of a file or a stream. gzip and zstd are detected by their signatures.
pub struct Input {
    name: String,
    /// Bytes that [`peek`](Self::peek) has fetched, and that are still to be read.
    peeked: Cursor<Vec<u8>>,
    source: Source,
    is_compressed: bool,
}

enum Source {
    /// An uncompressed regular file.
    File(File),
    Stream(Box<dyn Read + Send>),
}

impl Input {
    /// Opens `path`, where `-` is standard input. On a pipe, this blocks until the first bytes
    /// arrive.
    ///
    /// # Errors
    /// If `path` is a directory, or cannot be opened or read.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_raw(path)?.decompress_if_needed()
    }

    /// Like [`open`](Self::open), but never decompresses.
    ///
    /// # Errors
    /// If `path` is a directory, or cannot be opened.
    pub fn open_raw(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let file = match path.to_str() {
            Some("-") => same_file::Handle::stdin()?.as_file().try_clone()?,
            _ => File::open(path)?,
        };
        Self::from_raw_file(&format_path(path, "standard input"), file)
    }

    /// Reads `file` from its current position. Messages call it `name`.
    ///
    /// # Errors
    /// If `file` is a directory, or cannot be read.
    pub fn from_file(name: &str, file: File) -> io::Result<Self> {
        Self::from_raw_file(name, file)?.decompress_if_needed()
    }

    fn from_raw_file(name: &str, mut file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        // A shell may have consumed part of standard input, and files in /proc report a length of
        // 0.
        let is_unread_file =
            metadata.is_file() && metadata.len() > 0 && file.stream_position()? == 0;
        let source =
            if is_unread_file { Source::File(file) } else { Source::Stream(Box::new(file)) };
        Ok(Self::new(name, source))
    }

    /// Reads from `reader`. Messages call it `name`.
    ///
    /// # Errors
    /// If the first bytes cannot be read.
    pub fn from_reader(name: &str, reader: impl Read + Send + 'static) -> io::Result<Self> {
        Self::new(name, Source::Stream(Box::new(reader))).decompress_if_needed()
    }

    fn new(name: &str, source: Source) -> Self {
        Self { name: name.into(), peeked: Cursor::default(), source, is_compressed: false }
    }

    fn decompress_if_needed(mut self) -> io::Result<Self> {
        // Peek one byte at a time, so that a short interactive line does not block.
        let mut len = 1;
        while self.peek(len)?.len() == len && Compression::is_signature_prefix(self.peek(len)?) {
            len += 1;
        }
        let Some(format) = Compression::from_signature(self.peek(len)?) else { return Ok(self) };
        let name = self.name.clone();
        let source = Source::Stream(Box::new(format.create_decoder(self)?));
        Ok(Self { is_compressed: true, ..Self::new(&name, source) })
    }

    /// Returns the name of the input, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// Returns the next `len` bytes without consuming them, or fewer at the end of the input.
    ///
    /// # Errors
    /// If reading fails.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let (position, peeked) = (self.peeked.position() as usize, self.peeked.get_mut());
        let missing_len = (position + len).saturating_sub(peeked.len());
        self.source.as_reader().take(missing_len as u64).read_to_end(peeked)?;
        Ok(&peeked[position..peeked.len().min(position + len)])
    }

    /// Returns the underlying file if it is regular and uncompressed. Its position is unspecified.
    pub fn as_file(&self) -> Option<&File> {
        match &self.source {
            Source::File(file) => Some(file),
            Source::Stream(_) => None,
        }
    }

    /// Converts an unread input to a file positioned at its start. A pipe or compressed content is
    /// copied to a private temporary file.
    ///
    /// # Errors
    /// If reading or copying fails.
    pub fn into_file(mut self) -> io::Result<File> {
        let mut file = match self.source {
            Source::File(file) => file,
            Source::Stream(_) => {
                let mut copy = io::BufWriter::with_capacity(1 << 18, Spool::new()?);
                io::copy(&mut self, &mut copy)?;
                copy.flush()?;
                copy.get_ref().file().try_clone()?
            }
        };
        file.rewind()?;
        Ok(file)
    }
}

impl Source {
    fn as_reader(&mut self) -> &mut dyn Read {
        match self {
            Self::File(file) => file,
            Self::Stream(stream) => stream,
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.peeked.read(buffer)? {
            0 => self.source.as_reader().read(buffer),
            len => Ok(len),
        }
    }
}
