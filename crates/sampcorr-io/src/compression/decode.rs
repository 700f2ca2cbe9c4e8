//! Decompression on a background thread, with descriptive errors and a limit on the output size.

use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use super::Compression;

/// An archive may expand to this many bytes, plus [`MAX_COMPRESSION_RATIO`] times its own size.
const BASE_SIZE_LIMIT: u64 = 1 << 30;

/// Tables have ratios of 3 to 30. A repeated byte has 1,000 with gzip, and more with zstd.
const MAX_COMPRESSION_RATIO: u64 = 250;

impl Compression {
    /// Returns a reader of the content of all members or frames of `archive`.
    pub(crate) fn create_decoder(
        self,
        archive: impl Read + Send + 'static,
    ) -> io::Result<impl Read + Send> {
        let compressed_bytes = Arc::default();
        let counted = CountingReader { reader: archive, count: Arc::clone(&compressed_bytes) };
        let archive = BufReader::with_capacity(1 << 16, counted);
        let content: Box<dyn Read + Send> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(archive)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(archive)?),
        };
        ReadAhead::new(Decoder { format: self, content, compressed_bytes, decompressed_bytes: 0 })
    }
}

struct Decoder {
    format: Compression,
    content: Box<dyn Read + Send>,
    compressed_bytes: Arc<AtomicU64>,
    decompressed_bytes: u64,
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let format = self.format;
        let invalid = |message| io::Error::new(ErrorKind::InvalidData, message);
        let len = self.content.read(buffer).map_err(|error| match error.kind() {
            _ if error.raw_os_error().is_some() => error,
            ErrorKind::UnexpectedEof => invalid(format!("the {format} archive is truncated")),
            _ => invalid(format!("the {format} archive is damaged ({error})")),
        })?;
        self.decompressed_bytes += len as u64;
        if self.decompressed_bytes
            > BASE_SIZE_LIMIT
                + MAX_COMPRESSION_RATIO * self.compressed_bytes.load(Ordering::Relaxed)
        {
            return Err(invalid(format!(
                "the archive expands past the limit of 1 GB plus {MAX_COMPRESSION_RATIO} times its own size; \
                 if that is intended, decompress it first with `{format} -d`"
            )));
        }
        Ok(len)
    }
}

struct CountingReader<R> {
    reader: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        self.count.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

const CHUNK_BYTES: usize = 1 << 18;
const CHUNK_COUNT: usize = 8;

/// A buffer, limited to the bytes that were read into it.
type Chunk = io::Take<Cursor<Vec<u8>>>;

/// Reads on a background thread, because decompression is sequential but can overlap other work.
/// After a drop, the thread exits when its current read returns.
struct ReadAhead {
    chunk: Chunk,
    filled: Receiver<io::Result<Chunk>>,
    recycled: Sender<Vec<u8>>,
    is_at_end: bool,
}

impl ReadAhead {
    fn new(mut reader: impl Read + Send + 'static) -> io::Result<Self> {
        let ((filled_sender, filled), (recycled, buffers)) =
            (mpsc::channel(), mpsc::channel::<Vec<u8>>());
        std::thread::Builder::new().spawn(move || {
            for mut buffer in std::iter::repeat_n(Vec::new(), CHUNK_COUNT).chain(buffers) {
                buffer.resize(CHUNK_BYTES, 0);
                let result = loop {
                    match reader.read(&mut buffer) {
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        result => break result,
                    }
                };
                let has_more = matches!(result, Ok(1..));
                let chunk = result.map(|len| Cursor::new(buffer).take(len as u64));
                if filled_sender.send(chunk).is_err() || !has_more {
                    break;
                }
            }
        })?;
        Ok(Self { chunk: Cursor::default().take(0), filled, recycled, is_at_end: false })
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.limit() == 0 && !self.is_at_end {
            let next = self
                .filled
                .recv()
                .map_err(|_| io::Error::other("the decompression thread has stopped"))??;
            self.is_at_end = next.limit() == 0;
            // The send fails if the thread has reached the end of the input.
            _ = self
                .recycled
                .send(std::mem::replace(&mut self.chunk, next).into_inner().into_inner());
        }
        self.chunk.read(buffer)
    }
}
