//! Bytecode compression, and the zlib blocks that hold the bytecode of a `.zsav` file.
//!
//! Bytecode has a code for each slot, in groups of eight. The slots that no code represents follow
//! their group.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;

use super::SYSTEM_MISSING;
use crate::input::{Spool, read_exact_at};
use crate::pipeline;

const PADDING: u8 = 0;
const END_OF_DATA: u8 = 252;
const LITERAL: u8 = 253;
const SPACES: u8 = 254;
const MISSING: u8 = 255;

/// The difference between a code and the number that it represents, in files that are written.
pub const BIAS: i64 = 100;

/// The amount of bytecode in a zlib block.
const BLOCK_LEN: u64 = 0x3F_F000;
/// The length of the header and of each entry of the trailer of the blocks.
pub const ZLIB_HEADER_LEN: u64 = 24;

/// Reads the slots of the bytecode in another reader.
pub struct BytecodeReader<R> {
    input: R,
    /// The slot of each code.
    slots: [[u8; 8]; 256],
    /// Bytecode that has been read and not decoded.
    bytecode: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
    is_finished: bool,
}

impl<R: Read> BytecodeReader<R> {
    /// Reads `input`, in which a code is a number plus `bias`. `encode` gives a number's slot, and
    /// `missing` is the system missing value.
    pub fn new(input: R, bias: f64, missing: f64, encode: fn(f64) -> [u8; 8]) -> Self {
        let mut slots = std::array::from_fn(|code| encode(code as f64 - bias));
        (slots[usize::from(SPACES)], slots[usize::from(MISSING)]) = ([b' '; 8], encode(missing));
        let (bytecode, decoded) = Default::default();
        Self { input, slots, bytecode, decoded, is_finished: false }
    }

    /// Replaces `decoded` with the slots of the next groups. The last group may end with any codes.
    fn decode_chunk(&mut self) -> io::Result<()> {
        self.is_finished = self.input.by_ref().take(1 << 16).read_to_end(&mut self.bytecode)? == 0;
        let mut output = std::mem::take(&mut self.decoded).into_inner();
        output.clear();
        let mut words = self.bytecode.as_chunks::<8>().0.iter();
        // A group has at most nine words.
        'groups: while (words.len() >= 9 || self.is_finished)
            && let Some(codes) = words.next()
        {
            for &code in codes {
                let slot = match code {
                    PADDING => continue,
                    END_OF_DATA => None,
                    LITERAL => words.next(),
                    _ => Some(&self.slots[usize::from(code)]),
                };
                let Some(slot) = slot else {
                    self.is_finished = true;
                    break 'groups;
                };
                output.extend_from_slice(slot);
            }
        }
        let consumed_len = self.bytecode.len() / 8 * 8 - 8 * words.len();
        self.bytecode.drain(..consumed_len);
        self.decoded = io::Cursor::new(output);
        Ok(())
    }
}

impl<R: Read> Read for BytecodeReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && !self.is_finished {
            self.decode_chunk()?;
        }
        self.decoded.read(buffer)
    }
}

/// Returns the bytecode of `rows`. `is_numeric` has an element for each slot of a row.
pub fn encode_bytecode(rows: &[u8], is_numeric: &[bool]) -> Vec<u8> {
    let slots = rows.as_chunks::<8>().0;
    let mut words = vec![[PADDING; 8]; slots.len() + slots.len().div_ceil(8)];
    let (mut word_count, mut is_numeric) = (0, is_numeric.iter().cycle());
    for group in slots.chunks(8) {
        let (mut codes, codes_index) = ([PADDING; 8], word_count);
        word_count += 1;
        for ((code, &slot), &is_numeric) in codes.iter_mut().zip(group).zip(&mut is_numeric) {
            *code = match is_numeric {
                true => encode_number(f64::from_le_bytes(slot)),
                false if slot == [b' '; 8] => SPACES,
                false => LITERAL,
            };
            words[word_count] = slot;
            word_count += usize::from(*code == LITERAL);
        }
        words[codes_index] = codes;
    }
    words.truncate(word_count);
    words.into_flattened()
}

#[inline]
fn encode_number(value: f64) -> u8 {
    let code = (value + BIAS as f64) as u8;
    let is_exact = (f64::from(code) - BIAS as f64 == value) & (1..END_OF_DATA).contains(&code);
    let other_code = if value == SYSTEM_MISSING { MISSING } else { LITERAL };
    if is_exact { code } else { other_code }
}

/// Reads the content of the consecutive zlib streams that fill another reader.
pub struct ZlibReader<R>(Option<ZlibDecoder<R>>);

impl<R: BufRead> ZlibReader<R> {
    pub fn new(mut input: R) -> io::Result<Self> {
        let has_stream = !input.fill_buf()?.is_empty();
        Ok(Self(has_stream.then(|| ZlibDecoder::new(input))))
    }
}

impl<R: BufRead> Read for ZlibReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.0.take() {
            let len = decoder.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                self.0 = Some(decoder);
                return Ok(len);
            }
            *self = Self::new(decoder.into_inner())?;
        }
        Ok(0)
    }
}

/// Writes the `bytecode` to `output`, which is at `offset`, as zlib blocks with their header and
/// trailer.
pub fn write_zlib_blocks(bytecode: &Spool, offset: u64, output: &mut dyn Write) -> io::Result<()> {
    let bytecode_len = bytecode.file().metadata()?.len();
    let compress_block = |start: u64| {
        let mut block = vec![0; BLOCK_LEN.min(bytecode_len - start) as usize];
        read_exact_at(bytecode.file(), &mut block, start)?;
        let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::new(2));
        encoder.write_all(&block)?;
        io::Result::Ok((start, block.len(), encoder.finish()?))
    };
    let block_count = bytecode_len.div_ceil(BLOCK_LEN);
    let mut trailer = Vec::from_iter([-BIAS, 0].into_iter().flat_map(i64::to_le_bytes));
    trailer.extend([BLOCK_LEN, block_count].into_iter().flat_map(|it| (it as u32).to_le_bytes()));
    let (mut blocks, mut end) = (Spool::new()?, offset + ZLIB_HEADER_LEN);
    let starts = (0..block_count).map(|block| Ok(block * BLOCK_LEN));
    let worker_count = pipeline::choose_worker_count(block_count > 1);
    pipeline::run_ordered(worker_count, 1, starts, compress_block, |(start, len, block)| {
        trailer.extend([offset + start, end].into_iter().flat_map(u64::to_le_bytes));
        trailer.extend([len, block.len()].into_iter().flat_map(|len| (len as u32).to_le_bytes()));
        end += block.len() as u64;
        blocks.write_all(&block)
    })?;
    output.write_all([offset, end, trailer.len() as u64].map(u64::to_le_bytes).as_flattened())?;
    io::copy(&mut blocks.rewind_file()?, output)?;
    output.write_all(&trailer)
}
