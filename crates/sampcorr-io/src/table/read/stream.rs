//! Random access to a pipe or an archive while its bytes arrive.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::input::{Spool, read_exact_at};

/// The minimum number of bytes that are released at once. A shorter stream is never written to
/// disk.
const MIN_RELEASE_BYTES: usize = 1 << 19;

/// A sliding window over a stream. Released bytes are discarded unless spooling is enabled.
pub struct Stream {
    window: Mutex<Window>,
    /// The bytes before the window.
    spool_file: OnceLock<File>,
    len: OnceLock<u64>,
}

struct Window {
    reader: Box<dyn Read + Send>,
    /// The first `data_len` elements are the bytes of the stream from `base_offset`.
    bytes: Vec<u8>,
    base_offset: u64,
    data_len: usize,
    is_spooled: bool,
    spool: Option<Spool>,
    /// The first error, which is saved because a failed reader may then report the end of the
    /// stream.
    saved_error: Option<(ErrorKind, String)>,
}

impl Stream {
    pub fn new(reader: impl Read + Send + 'static) -> Self {
        let window = Window {
            reader: Box::new(reader),
            bytes: Vec::new(),
            base_offset: 0,
            data_len: 0,
            is_spooled: false,
            spool: None,
            saved_error: None,
        };
        Self { window: window.into(), spool_file: OnceLock::new(), len: OnceLock::new() }
    }

    /// The length in bytes, once the stream has ended.
    pub fn len(&self) -> Option<u64> {
        self.len.get().copied()
    }

    /// Waits for the byte at `offset` or the end of the stream, and returns the number of bytes
    /// read.
    ///
    /// # Errors
    ///
    /// Returns the reader's error.
    pub fn wait_for_offset(&self, offset: u64) -> io::Result<u64> {
        let mut window = self.lock_window();
        while self.len().is_none() && window.end_offset() <= offset {
            if window.run_unless_failed(Window::read_more)? == 0 {
                self.len.get_or_init(|| window.end_offset());
            }
        }
        Ok(window.end_offset())
    }

    /// Fills `buffer` from `offset`, with bytes that have already been read.
    ///
    /// # Errors
    ///
    /// Fails if those bytes have been discarded, or the temporary file cannot be read.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let window = self.lock_window();
        let released_len = window.base_offset.saturating_sub(offset).min(buffer.len() as u64);
        let (from_spool, from_window) = buffer.split_at_mut(released_len as usize);
        let window_start = offset.saturating_sub(window.base_offset) as usize;
        from_window.copy_from_slice(
            &window.bytes[..window.data_len][window_start..window_start + from_window.len()],
        );
        drop(window);
        match self.spool_file.get() {
            _ if from_spool.is_empty() => Ok(()),
            Some(spool_file) => read_exact_at(spool_file, from_spool, offset),
            None => Err(io::Error::other("it is a stream that has already been read")),
        }
    }

    /// Writes released bytes to a temporary file. It has no effect once bytes have been discarded.
    pub fn enable_spooling(&self) {
        let mut window = self.lock_window();
        window.is_spooled |= window.base_offset == 0;
    }

    /// Allows the bytes before `offset` to be freed.
    ///
    /// # Errors
    ///
    /// Fails if the temporary file cannot be written.
    pub fn release_before(&self, offset: u64) -> io::Result<()> {
        let mut window = self.lock_window();
        let len = offset.saturating_sub(window.base_offset) as usize;
        if len < MIN_RELEASE_BYTES {
            return Ok(());
        }
        if window.is_spooled {
            window.run_unless_failed(|Window { spool, bytes, .. }| {
                if spool.is_none() {
                    let file = spool.insert(Spool::new()?).file().try_clone()?;
                    self.spool_file.get_or_init(|| file);
                }
                spool.iter_mut().try_for_each(|spool| spool.write_all(&bytes[..len]))
            })?;
        }
        let Window { bytes, base_offset, data_len, .. } = &mut *window;
        bytes.copy_within(len..*data_len, 0);
        (*base_offset, *data_len) = (offset, *data_len - len);
        Ok(())
    }

    fn lock_window(&self) -> MutexGuard<'_, Window> {
        self.window.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Window {
    fn end_offset(&self) -> u64 {
        self.base_offset + self.data_len as u64
    }

    /// Runs `operation`, or returns the saved error of an earlier one.
    fn run_unless_failed<T>(
        &mut self,
        operation: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some((kind, message)) = &self.saved_error {
            return Err(io::Error::new(*kind, message.clone()));
        }
        operation(self)
            .inspect_err(|error| self.saved_error = Some((error.kind(), error.to_string())))
    }

    fn read_more(&mut self) -> io::Result<usize> {
        let buffer_end = self.data_len + self.end_offset().clamp(1 << 14, 1 << 18) as usize;
        self.bytes.resize(buffer_end.max(self.bytes.len()), 0);
        loop {
            match self.reader.read(&mut self.bytes[self.data_len..buffer_end]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => return read.inspect(|len| self.data_len += len),
            }
        }
    }
}
