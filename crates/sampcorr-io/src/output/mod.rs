//! Output files that are created atomically, and output streams.

mod atomic_file;
mod permissions;

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;

use same_file::Handle;

use self::atomic_file::AtomicFile;
use self::permissions::{Access, Visibility};
use crate::compression::{Compression, Encoder};
use crate::parquet::list_data_files;

/// An error in creating or finishing an output.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The output is the same file as an input.
    #[error("{output} would overwrite the input, {input}; write to another file")]
    IsInput {
        /// The name of the output.
        output: String,
        /// The name of the input.
        input: String,
    },
    /// A system call failed.
    #[error("cannot write {output}")]
    Io {
        /// The name of the output.
        output: String,
        /// The system's error.
        source: io::Error,
    },
}

/// A buffered writer to a file or a stream.
///
/// A file is created or replaced only by [`Output::commit`]. Standard output, a device or a pipe
/// receives the data as it is written. If the path ends in `.gz` or `.zst`, the data is compressed,
/// and the compressed stream is incomplete until the output is finished.
///
/// Errors from [`Write`] name the destination and keep the system's [`ErrorKind`].
pub struct Output {
    name: String,
    is_stdout: bool,
    is_file: bool,
    writer: BufWriter<Writer>,
}

/// An output whose data is complete and, if it replaces a file, synced to disk. If it is dropped without
/// [`commit`](Self::commit), the file is not created or replaced.
#[must_use]
pub struct FinishedOutput {
    name: String,
    file: Option<AtomicFile>,
}

enum Writer {
    Plain(Destination),
    Compressed(Box<Encoder<Destination>>),
}

enum Destination {
    Stdout(io::Stdout),
    Stream(File),
    File(AtomicFile),
}

impl Output {
    /// Opens an output at `path` for data derived from `inputs`. `-` is a standard stream, and
    /// a directory stands for its data files.
    ///
    /// A new file has the default permissions, but is readable only by users who can read every
    /// regular file in `inputs`. A replaced file keeps its permissions.
    ///
    /// # Errors
    /// [`Error::IsInput`] if `path` is one of `inputs`, and [`Error::Io`] if it is not writable.
    pub fn create(path: impl AsRef<Path>, inputs: &[&Path]) -> Result<Self, Error> {
        Self::open(path.as_ref(), inputs, false)
    }

    /// Like [`create`](Self::create), but only the owner can read the file, whether it is new or
    /// replaces another.
    ///
    /// # Errors
    /// The same as for [`create`](Self::create).
    pub fn create_private(path: impl AsRef<Path>, inputs: &[&Path]) -> Result<Self, Error> {
        Self::open(path.as_ref(), inputs, true)
    }

    fn open(path: &Path, inputs: &[&Path], is_private: bool) -> Result<Self, Error> {
        let name = format_path(path, "standard output");
        let to_error = |source| Error::Io { output: name.clone(), source };
        let target = open_regular_file(path, Handle::stdout);
        let mut input_access = Vec::new();
        // A directory that cannot be listed fails when it is read.
        let members =
            inputs.iter().filter(|input| input.is_dir()).flat_map(|it| list_data_files(it));
        let members = Vec::from_iter(members.flatten());
        for input_path in inputs.iter().copied().chain(members.iter().map(AsRef::as_ref)) {
            let Some(input) = open_regular_file(input_path, Handle::stdin) else { continue };
            if target.as_ref() == Some(&input) {
                let input = format_path(input_path, "standard input");
                return Err(Error::IsInput { output: name, input });
            }
            input_access.push(Access::from_file(input.as_file()).map_err(to_error)?);
        }
        let visibility =
            if is_private { Visibility::Private } else { Visibility::LimitedBy(&input_access) };
        let destination = Destination::open(path, visibility).map_err(to_error)?;
        let is_stdout = matches!(destination, Destination::Stdout(_));
        let is_file = matches!(destination, Destination::File(_));
        let writer = match Compression::from_extension(path) {
            Some(format) => {
                Writer::Compressed(Box::new(Encoder::new(destination, format).map_err(to_error)?))
            }
            None => Writer::Plain(destination),
        };
        Ok(Self { name, is_stdout, is_file, writer: BufWriter::with_capacity(1 << 16, writer) })
    }

    /// Returns `true` if the data goes to standard output.
    pub fn is_stdout(&self) -> bool {
        self.is_stdout
    }

    /// Returns `true` if the data goes to a file, which a failure leaves unchanged.
    pub fn is_file(&self) -> bool {
        self.is_file
    }

    /// Writes all buffered data and syncs a replacement, without giving it its name. To commit several
    /// outputs together, finish all of them first.
    ///
    /// # Errors
    /// [`Error::Io`] if a write or the sync fails.
    pub fn finish(self) -> Result<FinishedOutput, Error> {
        let finish = || match self.writer.into_inner()? {
            Writer::Plain(destination) => destination.finish(),
            Writer::Compressed(encoder) => encoder.finish()?.finish(),
        };
        match finish() {
            Ok(file) => Ok(FinishedOutput { name: self.name, file }),
            Err(source) => Err(Error::Io { output: self.name, source }),
        }
    }

    /// Finishes the output and gives a file its name.
    ///
    /// # Errors
    /// [`Error::Io`] if a write, a sync or the rename fails.
    pub fn commit(self) -> Result<(), Error> {
        self.finish()?.commit()
    }

    fn add_context(&self, source: io::Error) -> io::Error {
        io::Error::new(source.kind(), Error::Io { output: self.name.clone(), source })
    }
}

impl FinishedOutput {
    /// Gives a file its name, atomically replacing any file of that name.
    ///
    /// # Errors
    /// [`Error::Io`] if the rename or the sync of the directory fails.
    pub fn commit(self) -> Result<(), Error> {
        let result = self.file.map_or(Ok(()), AtomicFile::persist);
        result.map_err(|source| Error::Io { output: self.name, source })
    }
}

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.add_context(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.add_context(error))
    }
}

/// Formats `path` for a message, with `stream_name` for `-`.
pub fn format_path(path: &Path, stream_name: &str) -> String {
    if path == Path::new("-") { stream_name.to_owned() } else { path.display().to_string() }
}

/// Opens `path`, or the standard stream for `-`, if it is a regular file. Other types are skipped:
/// a terminal may be both input and output, and opening a named pipe would block.
fn open_regular_file(path: &Path, open_stream: fn() -> io::Result<Handle>) -> Option<Handle> {
    if path == Path::new("-") {
        let is_file = |handle: &Handle| handle.as_file().metadata().is_ok_and(|m| m.is_file());
        open_stream().ok().filter(is_file)
    } else {
        path.is_file().then(|| Handle::from_path(path).ok())?
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(destination) => destination.write(bytes),
            Self::Compressed(encoder) => encoder.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(destination) => destination.flush(),
            Self::Compressed(encoder) => encoder.flush(),
        }
    }
}

impl Destination {
    fn open(path: &Path, visibility: Visibility) -> io::Result<Self> {
        if ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name)) {
            return Ok(Self::Stdout(io::stdout()));
        }
        // Opening for appending changes nothing, and fails on a read-only file.
        let existing = match File::options().append(true).open(path) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return AtomicFile::create(path, None, visibility).map(Self::File);
            }
            Err(error) => return Err(error),
        };
        let is_descriptor = path.starts_with("/dev/fd") || path == Path::new("/dev/stderr");
        if !existing.metadata()?.is_file() || is_descriptor {
            return Ok(Self::Stream(existing));
        }
        AtomicFile::create(path, Some(&existing), visibility).map(Self::File)
    }

    /// Flushes a stream, or completes a file and returns it.
    fn finish(self) -> io::Result<Option<AtomicFile>> {
        match self {
            Self::File(mut file) => file.sync().map(|()| Some(file)),
            mut stream => stream.flush().map(|()| None),
        }
    }

    fn as_writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Stream(stream) => stream,
            Self::File(file) => file,
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.as_writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.as_writer().flush()
    }
}

impl Seek for Destination {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match self {
            Self::File(file) => file.seek(position),
            Self::Stdout(_) | Self::Stream(_) => Err(ErrorKind::NotSeekable.into()),
        }
    }
}
