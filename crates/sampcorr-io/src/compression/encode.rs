//! Parallel compression whose output does not depend on the thread count or the write sizes.

use std::collections::VecDeque;
use std::io::{self, Seek, SeekFrom, Write};
use std::thread::{self, JoinHandle};

use flate2::{Compress, Crc, FlushCompress};
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{self, CCtx, CParameter, InBuffer, OutBuffer};

use super::Compression;

const BLOCK_BYTES: usize = 1 << 20;

/// The fastest levels whose ratio on tables is close to that of the default level.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

/// A gzip header for deflate, with no file name, time or operating system.
const GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";

/// The length of a zstd frame header without a content size: magic number, frame header descriptor
/// and window descriptor (RFC 8878, section 3.1.1.1).
const ZSTD_HEADER_BYTES: usize = 6;
const ZSTD_DESCRIPTOR_OFFSET: usize = 4;
/// The descriptor bits that declare an 8-byte content size after the window descriptor.
const ZSTD_CONTENT_SIZE_FLAG: u8 = 0b1100_0000;

/// Writes one gzip member or one zstd frame, because some readers silently stop after the first.
/// Readers report the output as truncated until [`Encoder::finish`].
///
/// A zstd frame header holds the content size if the writer is seekable or the content fits in one
/// block. One-shot decompression functions need it.
pub struct Encoder<W> {
    writer: W,
    block: Vec<u8>,
    codec: Codec,
}

enum Codec {
    Gzip(GzipCodec),
    Zstd(ZstdCodec),
}

impl<W: Write + Seek> Encoder<W> {
    /// Creates an encoder for `writer`, which must be at offset 0 if it is seekable.
    pub fn new(mut writer: W, format: Compression) -> io::Result<Self> {
        let codec = match format {
            Compression::Gzip => Codec::Gzip(GzipCodec::default()),
            Compression::Zstd => Codec::Zstd(ZstdCodec::new(writer.stream_position().is_ok())?),
        };
        Ok(Self { writer, block: Vec::new(), codec })
    }

    /// Writes the last block and the trailer, and returns the writer.
    pub fn finish(mut self) -> io::Result<W> {
        match self.codec {
            Codec::Gzip(codec) => codec.finish(&self.block, &mut self.writer),
            Codec::Zstd(codec) => codec.finish(&self.block, &mut self.writer),
        }?;
        Ok(self.writer)
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_BYTES && !bytes.is_empty() {
            match &mut self.codec {
                Codec::Gzip(codec) => {
                    let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
                    codec.write_block(block, &mut self.writer)
                }
                Codec::Zstd(codec) => codec.write_block(&self.block, false, &mut self.writer),
            }?;
            self.block.clear();
        }
        let len = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    /// Leaves a partial block buffered, because compressing it would change the output.
    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Deflates blocks independently and joins them into one gzip member, as `pigz` does.
#[derive(Default)]
struct GzipCodec {
    /// Dedicated threads, because all of Rayon's may be blocked waiting to write.
    workers: VecDeque<JoinHandle<io::Result<DeflatedBlock>>>,
    has_header: bool,
    crc: Crc,
}

struct DeflatedBlock {
    bytes: Vec<u8>,
    crc: Crc,
}

impl GzipCodec {
    fn write_block(&mut self, block: Vec<u8>, writer: &mut impl Write) -> io::Result<()> {
        self.workers.push_back(thread::Builder::new().spawn(move || deflate_block(&block, false))?);
        // One block more than there are threads keeps them all busy while the first is written.
        let thread_count = rayon::current_num_threads();
        self.join_workers(if thread_count > 1 { thread_count } else { 0 }, writer)
    }

    fn finish(mut self, last_block: &[u8], writer: &mut impl Write) -> io::Result<()> {
        let deflated = deflate_block(last_block, true)?;
        self.join_workers(0, writer)?;
        self.write_deflated(&deflated, writer)?;
        writer.write_all([self.crc.sum(), self.crc.amount()].map(u32::to_le_bytes).as_flattened())
    }

    /// Writes the earliest blocks until at most `max_running` workers remain.
    fn join_workers(&mut self, max_running: usize, writer: &mut impl Write) -> io::Result<()> {
        while self.workers.len() > max_running
            && let Some(worker) = self.workers.pop_front()
        {
            let deflated =
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            self.write_deflated(&deflated, writer)?;
        }
        Ok(())
    }

    fn write_deflated(&mut self, block: &DeflatedBlock, writer: &mut impl Write) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            writer.write_all(GZIP_HEADER)?;
        }
        self.crc.combine(&block.crc);
        writer.write_all(&block.bytes)
    }
}

fn deflate_block(block: &[u8], is_last: bool) -> io::Result<DeflatedBlock> {
    let mut crc = Crc::new();
    crc.update(block);
    // Deflate uses at most nine bits for a byte, so one call compresses the whole block.
    let mut bytes = Vec::with_capacity(block.len() + block.len() / 4 + 64);
    let flush = if is_last { FlushCompress::Finish } else { FlushCompress::Sync };
    let mut compressor = Compress::new(flate2::Compression::new(GZIP_LEVEL), false);
    compressor.compress_vec(block, &mut bytes, flush)?;
    assert!(bytes.len() < bytes.capacity(), "the deflate output buffer is too small");
    Ok(DeflatedBlock { bytes, crc })
}

/// Compresses into one frame with libzstd's workers, whose count does not affect the output.
struct ZstdCodec {
    context: CCtx<'static>,
    buffer: Vec<u8>,
    content_size: u64,
    is_seekable: bool,
    has_header: bool,
}

impl ZstdCodec {
    fn new(is_seekable: bool) -> io::Result<Self> {
        let mut context = CCtx::create();
        // At least 1: libzstd's single-threaded mode, 0, produces different bytes.
        let worker_count = rayon::current_num_threads() as u32;
        for parameter in [
            CParameter::CompressionLevel(ZSTD_LEVEL),
            CParameter::ChecksumFlag(true),
            CParameter::NbWorkers(worker_count),
        ] {
            context.set_parameter(parameter).map_err(convert_zstd_error)?;
        }
        let buffer = Vec::with_capacity(BLOCK_BYTES);
        Ok(Self { context, buffer, content_size: 0, is_seekable, has_header: false })
    }

    /// libzstd writes the content size itself only if the first block is also the last.
    fn needs_size_field(&self) -> bool {
        self.is_seekable && self.content_size > BLOCK_BYTES as u64
    }

    fn write_block(
        &mut self,
        block: &[u8],
        is_last: bool,
        writer: &mut impl Write,
    ) -> io::Result<()> {
        self.content_size += block.len() as u64;
        let reserves_size_field = self.needs_size_field() || self.is_seekable && !is_last;
        let directive = match is_last {
            true => ZSTD_EndDirective::ZSTD_e_end,
            false => ZSTD_EndDirective::ZSTD_e_continue,
        };
        let mut input = InBuffer::around(block);
        loop {
            self.buffer.clear();
            let output = &mut OutBuffer::around(&mut self.buffer);
            let result = self.context.compress_stream2(output, &mut input, directive);
            let unflushed_bytes = result.map_err(convert_zstd_error)?;
            if !self.has_header && !self.buffer.is_empty() && reserves_size_field {
                // `finish` overwrites the placeholder.
                self.buffer[ZSTD_DESCRIPTOR_OFFSET] |= ZSTD_CONTENT_SIZE_FLAG;
                self.buffer.splice(ZSTD_HEADER_BYTES..ZSTD_HEADER_BYTES, [0; 8]);
            }
            self.has_header |= !self.buffer.is_empty();
            writer.write_all(&self.buffer)?;
            if input.pos() == block.len() && (!is_last || unflushed_bytes == 0) {
                return Ok(());
            }
        }
    }

    fn finish(mut self, last_block: &[u8], writer: &mut (impl Write + Seek)) -> io::Result<()> {
        self.write_block(last_block, true, writer)?;
        if self.needs_size_field() {
            writer.seek(SeekFrom::Start(ZSTD_HEADER_BYTES as u64))?;
            writer.write_all(&self.content_size.to_le_bytes())?;
        }
        Ok(())
    }
}

fn convert_zstd_error(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
