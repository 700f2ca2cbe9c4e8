//! The input as text with random access.

use std::borrow::Cow;
use std::io::{self, ErrorKind};

use super::stream::Stream;
use super::utf16::Utf16;
use crate::input::{Input, MonitoredFile};
use crate::{Error, Result};

/// Formats that are often mistaken for text: the offset of the signature, the signature and the
/// message.
const UNSUPPORTED_FORMATS: &[(usize, &[u8], &str)] = &[
    (0, b"\x1f\x8b\x08", "is compressed twice; unpack it once"),
    (0, b"\x28\xb5\x2f\xfd", "is compressed twice; unpack it once"),
    (0, b"\xfd7zXZ\0", "is compressed with xz; pipe it through `xz -dc`, and read `-`"),
    (0, b"BZh91AY", "is compressed with bzip2; pipe it through `bzip2 -dc`, and read `-`"),
    (257, b"ustar\0", "is a tar archive; unpack it"),
    (257, b"ustar  \0", "is a tar archive; unpack it"),
    (0, b"ARROW1\0", "is an Arrow file; export the table as CSV"),
    (0, b"\xff\xfe\0\0", "is UTF-32 text; save it as UTF-8"),
];

/// Text in an ASCII-compatible encoding.
pub struct TextSource {
    pub name: String,
    storage: Storage,
    is_archive: bool,
    /// The input's encoding, if it had to be decoded.
    utf16: Option<Utf16>,
}

enum Storage {
    File(MonitoredFile),
    Stream(Stream),
}

impl TextSource {
    /// Wraps `input`, decoding it if it is UTF-16.
    ///
    /// # Errors
    ///
    /// Fails if `input` cannot be read or is not text.
    pub fn new(mut input: Input) -> Result<Self> {
        let (name, is_archive) = (input.name().to_owned(), input.is_compressed());
        let to_read_error = |source| Error::Read { file: name.clone(), source };
        let prefix = input.peek(512).map_err(to_read_error)?;
        let utf16 = Utf16::detect(prefix);
        let is_binary =
            utf16.is_none() && 3 * memchr::memchr_iter(0, prefix).count() > prefix.len();
        let has_signature = |offset: usize, signature| {
            prefix.get(offset..).unwrap_or_default().starts_with(signature)
        };
        let unsupported = UNSUPPORTED_FORMATS
            .iter()
            .find(|(offset, signature, _)| has_signature(*offset, signature));
        if let Some(problem) = unsupported
            .map(|&(_, _, message)| message)
            .or(is_binary.then_some("is binary, and not a table in text"))
        {
            return Err(Error::File { file: name, problem: problem.into() });
        }
        let storage = match (utf16, input.as_file()) {
            (Some(utf16), _) => Storage::Stream(Stream::new(utf16.create_decoder(input))),
            (None, None) => Storage::Stream(Stream::new(input)),
            (None, Some(_)) => Storage::File(
                input.into_file().and_then(MonitoredFile::new).map_err(to_read_error)?,
            ),
        };
        Ok(Self { name, storage, is_archive, utf16 })
    }

    /// Converts `text`, which consists of complete characters, to the encoding of the input.
    pub fn encode<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.utf16.map_or(text.into(), |utf16| utf16.encode(text).into())
    }

    /// The length in bytes, unless this is a stream that has not ended.
    pub fn len(&self) -> Option<u64> {
        match &self.storage {
            Storage::File(file) => Some(file.size()),
            Storage::Stream(stream) => stream.len(),
        }
    }

    /// Waits for the byte at `offset` or the end of the input, and returns the number of bytes
    /// available.
    ///
    /// # Errors
    ///
    /// Fails if a stream cannot be read.
    pub fn wait_for_offset(&self, offset: u64) -> Result<u64> {
        match &self.storage {
            Storage::File(file) => Ok(file.size()),
            Storage::Stream(stream) => {
                stream.wait_for_offset(offset).map_err(|error| self.to_read_error(error))
            }
        }
    }

    /// Reads `len` bytes from `offset`, or fewer at the end of the input.
    ///
    /// # Errors
    ///
    /// Fails if the input cannot be read.
    pub fn read_bytes(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let end = offset + len as u64;
        let mut bytes = vec![0; (self.wait_for_offset(end)?.min(end) - offset) as usize];
        self.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Fills `buffer` from `offset`, with bytes that [`TextSource::wait_for_offset`] has reported.
    ///
    /// # Errors
    ///
    /// Fails if the input cannot be read or has been truncated.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let result = match &self.storage {
            Storage::File(file) => file.read_exact_at(buffer, offset),
            Storage::Stream(stream) => stream.read_exact_at(buffer, offset),
        };
        result.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.create_modified_error(),
            _ => self.to_read_error(error),
        })
    }

    /// Makes a stream keep a temporary copy, for a later pass.
    pub fn enable_spooling(&self) {
        if let Storage::Stream(stream) = &self.storage {
            stream.enable_spooling();
        }
    }

    /// Lets a stream free the bytes before `offset`.
    ///
    /// # Errors
    ///
    /// Fails if the temporary copy cannot be written.
    pub fn release_before(&self, offset: u64) -> Result<()> {
        let Storage::Stream(stream) = &self.storage else { return Ok(()) };
        stream.release_before(offset).map_err(|error| self.to_read_error(error))
    }

    /// Decompresses some more of an archive to check it. Corruption produces malformed rows long
    /// before the checksum at the end reveals it.
    ///
    /// # Errors
    ///
    /// Fails if the archive is damaged.
    pub fn check_archive(&self) -> Result<()> {
        const MAX_SEARCH_BYTES: u64 = 1 << 29;
        let mut offset = self.wait_for_offset(0)?;
        let limit = offset + MAX_SEARCH_BYTES;
        while self.is_archive && self.len().is_none() && offset < limit {
            self.release_before(offset)?;
            offset = self.wait_for_offset(offset)?;
        }
        Ok(())
    }

    /// Checks the file for modifications.
    ///
    /// # Errors
    ///
    /// Fails if it has been written to since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        let Storage::File(file) = &self.storage else { return Ok(()) };
        let has_changed = file.has_changed().map_err(|error| self.to_read_error(error))?;
        if has_changed { Err(self.create_modified_error()) } else { Ok(()) }
    }

    /// Returns the error for a file that was modified during the job.
    pub fn create_modified_error(&self) -> Error {
        Error::changed(&self.name)
    }

    /// Returns an error whose message is the file name followed by `problem`.
    pub fn create_file_error(&self, problem: impl Into<String>) -> Error {
        Error::File { file: self.name.clone(), problem: problem.into() }
    }

    /// Returns an error with the message `problem` at `line`.
    pub fn create_line_error(&self, line: u64, problem: impl Into<String>) -> Error {
        Error::Line { file: self.name.clone(), line, problem: problem.into() }
    }

    fn to_read_error(&self, source: io::Error) -> Error {
        Error::Read { file: self.name.clone(), source }
    }
}
