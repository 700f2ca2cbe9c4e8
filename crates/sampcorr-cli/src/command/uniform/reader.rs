//! Reads the samples. Pipes, devices, compressed files and text are read on a background thread.

use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::RangeInclusive;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{mem, thread};

use anyhow::Context;
use bytemuck::{cast_slice, cast_slice_mut};
use sampcorr_io::compression::Compression;
use sampcorr_io::input::Input;
use sampcorr_io::integers::{self, CONTENT_PREFIX_BYTES};
use sampcorr_job::uniform::{InputFormat, check_text_format};

use super::SourceArgs;
use crate::terminal::Progress;

const BUFFER_WORDS: usize = 1 << 15;
const BUFFER_COUNT: usize = 4;
/// The time without input after which [`SampleReader::read`] returns [`ReadEvent::Timeout`].
const READ_TIMEOUT: Duration = Duration::from_millis(20);

/// Fills the start of a buffer with the available samples, and returns their length in bytes.
type FillBuffer = Box<dyn FnMut(&mut [u64]) -> anyhow::Result<usize> + Send>;

pub struct SampleReader {
    mode: ReadMode,
    buffer: Vec<u64>,
    /// Owned here, so that the bar is cleared on drop even if the background thread is blocked.
    _progress: Arc<Progress>,
}

enum ReadMode {
    Inline(FillBuffer),
    Background { filled: Receiver<anyhow::Result<(Vec<u64>, usize)>>, recycled: Sender<Vec<u64>> },
}

pub enum ReadEvent<'a> {
    /// Samples in the format of `Extraction::push`.
    Samples(&'a [u8]),
    Timeout,
    End,
}

impl SampleReader {
    /// Opens `source`, with a progress bar titled `label`. In text, a value outside `alphabet` is
    /// an error.
    pub fn open(
        source: &SourceArgs,
        label: &'static str,
        alphabet: Option<RangeInclusive<i64>>,
    ) -> anyhow::Result<Self> {
        let (path, name, format) = (&source.file, source.format_name(), source.get_format());
        let context = format!("cannot read {name}");
        // Noise may start with a gzip or zstd signature, so only the extension is trusted for it.
        let decompresses = matches!(format, InputFormat::Text | InputFormat::Digits)
            || Compression::from_extension(path).is_some();
        let input = if decompresses { Input::open(path) } else { Input::open_raw(path) };
        let input = input.context(context.clone())?;
        let size = input.as_file().and_then(|file| file.metadata().ok()).map(|file| file.len());
        let progress = Arc::new(Progress::new(label, size));
        let mut source = ProgressReader { input, progress: Arc::downgrade(&progress) };
        let fill: FillBuffer = match format {
            InputFormat::Text => {
                let mut prefix = Vec::new();
                (&mut source)
                    .take(CONTENT_PREFIX_BYTES as u64)
                    .read_to_end(&mut prefix)
                    .context(context)?;
                check_text_format(&name, &prefix, alphabet.as_ref())?;
                // A terminal can be read again after the end of its input.
                let remaining_bytes =
                    if prefix.len() < CONTENT_PREFIX_BYTES { 0 } else { u64::MAX };
                create_text_parser(
                    Cursor::new(prefix).chain(source.take(remaining_bytes)),
                    alphabet,
                    name,
                )
            }
            _ => Box::new(move |buffer| {
                source.read(cast_slice_mut(buffer)).with_context(|| context.clone())
            }),
        };
        let is_inline = size.is_some() && !decompresses;
        let mode = if is_inline { ReadMode::Inline(fill) } else { spawn_reader(fill) };
        Ok(Self { mode, buffer: vec![0; BUFFER_WORDS], _progress: progress })
    }

    pub fn read(&mut self) -> anyhow::Result<ReadEvent<'_>> {
        let byte_count = match &mut self.mode {
            ReadMode::Inline(fill) => fill(&mut self.buffer)?,
            ReadMode::Background { filled, recycled } => {
                let (buffer, byte_count) = match filled.recv_timeout(READ_TIMEOUT) {
                    Err(RecvTimeoutError::Timeout) => return Ok(ReadEvent::Timeout),
                    message => message??,
                };
                // The send fails once the thread has reached the end of the input.
                let _ = recycled.send(mem::replace(&mut self.buffer, buffer));
                byte_count
            }
        };
        Ok(match byte_count {
            0 => ReadEvent::End,
            _ => ReadEvent::Samples(&cast_slice(&self.buffer)[..byte_count]),
        })
    }
}

fn spawn_reader(mut fill: FillBuffer) -> ReadMode {
    let ((filled_sender, filled), (recycled, recycled_receiver)) =
        (mpsc::channel(), mpsc::channel());
    // The thread is not joined, because it may be blocked on a device that is no longer needed.
    thread::spawn(move || {
        let buffers = (0..BUFFER_COUNT).map(|_| vec![0; BUFFER_WORDS]).chain(recycled_receiver);
        for mut buffer in buffers {
            let result = fill(&mut buffer);
            let is_last = !matches!(result, Ok(1..));
            if filled_sender.send(result.map(|len| (buffer, len))).is_err() || is_last {
                break;
            }
        }
    });
    ReadMode::Background { filled, recycled }
}

fn create_text_parser(
    source: impl Read + Send + 'static,
    alphabet: Option<RangeInclusive<i64>>,
    name: String,
) -> FillBuffer {
    let reader = integers::Reader::new(source);
    let mut reader = match alphabet.map(RangeInclusive::into_inner) {
        Some((start @ 0.., end)) => reader.within(start as u64..=end as u64),
        _ => reader.with_negatives(),
    };
    Box::new(move |numbers| {
        let count = reader.read(numbers).with_context(|| name.clone())?;
        numbers[..count].iter_mut().for_each(|number| *number = number.to_le());
        Ok(8 * count)
    })
}

/// Advances the progress bar, and retries a read that a signal interrupts.
struct ProgressReader {
    input: Input,
    progress: Weak<Progress>,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.input.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => self.read(buffer),
            result => result.inspect(|&len| {
                self.progress.upgrade().inspect(|progress| progress.advance(len as u64));
            }),
        }
    }
}
