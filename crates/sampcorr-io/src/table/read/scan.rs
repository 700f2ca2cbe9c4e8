//! The CSV scanner, which finds the ends of cells and rows 64 bytes at a time.
//!
//! Its rules are those of the `csv` crate. A quote opens a quoted section only at the start of a
//! cell or directly after a closing quote; any other quote is text. CR, LF and any sequence of them
//! end a row.

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x64, u32x8};

/// The delimiter of a one-column file: a line feed, which ends the row anyway.
pub const NO_DELIMITER: u8 = b'\n';

/// The delimiter of aligned text, whose cells are separated by runs of spaces. It is not ASCII, and
/// so differs from every real delimiter.
pub const ALIGNED_DELIMITER: u8 = 0xFF;

/// The number of bytes that are scanned in one step.
pub const BLOCK_BYTES: usize = 64;

#[inline]
pub fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Returns the byte that separates the cells of a table with `delimiter`.
pub fn to_delimiter_byte(delimiter: u8) -> u8 {
    if delimiter == ALIGNED_DELIMITER { b' ' } else { delimiter }
}

/// Whether `byte` is a valid delimiter.
pub fn is_valid_delimiter(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_digit() && byte != b'"' && !is_line_break(byte)
}

/// Whether `delimiter` occurs in `cell` outside its quotes, and so would split it.
pub fn has_unquoted_delimiter(mut cell: &[u8], delimiter: u8) -> bool {
    while let [b'"', quoted @ ..] = cell {
        cell = memchr::memchr(b'"', quoted).map_or(&[], |offset| &quoted[offset + 1..]);
    }
    cell.contains(&delimiter)
}

/// The state of a scan that started at the beginning of a row.
#[derive(Default)]
pub struct Scanner {
    /// The offset before the start, followed by that of the delimiter or line break after each
    /// cell.
    pub cell_ends: OffsetBuffer,
    /// The offset of the first byte that has not been scanned.
    pub scanned_end: usize,
    state: BlockState,
    delimiter: u8,
}

/// The state that is carried from one block to the next.
#[derive(Clone, Copy, Default)]
struct BlockState {
    /// All ones if the block ended inside quotes, and otherwise 0.
    in_quotes_mask: u64,
    /// 1 if a quote in the next byte would open a quoted section.
    may_open: u64,
    after_break: u64,
    after_cr: u64,
    line_count: u64,
    row_count: usize,
}

impl Scanner {
    /// Starts a new scan at the offset `start`, which begins a row, with `delimiter` between cells.
    pub fn restart(&mut self, start: usize, delimiter: u8) {
        (self.scanned_end, self.delimiter) = (start, delimiter);
        self.state = BlockState { may_open: 1, after_break: 1, ..BlockState::default() };
        self.cell_ends.len = 0;
        self.cell_ends.reserve(1);
        self.cell_ends.items[0] = (start as u32).wrapping_sub(1);
        self.cell_ends.len = 1;
    }

    pub fn is_in_quotes(&self) -> bool {
        self.state.in_quotes_mask != 0
    }

    /// The number of line endings scanned, including quoted ones. CRLF counts once, at its CR.
    pub fn line_count(&self) -> u64 {
        self.state.line_count
    }

    /// The number of entries of `cell_ends` that end a row.
    pub fn row_count(&self) -> usize {
        self.state.row_count
    }

    /// Continues the scan through the complete blocks of `bytes`.
    pub fn scan_available(&mut self, bytes: &[u8]) {
        let (blocks, _) =
            bytes.get(self.scanned_end..).unwrap_or_default().as_chunks::<BLOCK_BYTES>();
        // Reserving for one group at a time keeps the buffer proportional to the number of cells.
        for block_group in blocks.chunks(64) {
            self.cell_ends.reserve(block_group.len() * BLOCK_BYTES);
            dispatch!(Level::new(), simd => self.scan_blocks(simd, block_group));
        }
    }

    /// Reduces the first `cell_count` of `cell_ends`, from a scan of `bytes` at spaces, to those of
    /// aligned text, and returns their number. Only the first space of a run between two cells ends
    /// one, so every other space is padding of a cell.
    pub fn merge_padding(&mut self, bytes: &[u8], cell_count: usize) -> usize {
        let (ends, mut len) = (&mut self.cell_ends.items[..cell_count], 1);
        let start = ends[0].wrapping_add(1);
        for index in 1..cell_count {
            let end = ends[index];
            let previous_byte = if end == start { b'\n' } else { bytes[end as usize - 1] };
            if is_line_break(bytes[end as usize]) {
                let has_padding =
                    previous_byte == b' ' && len > 1 && bytes[ends[len - 1] as usize] == b' ';
                len -= usize::from(has_padding);
            } else if previous_byte == b' ' || is_line_break(previous_byte) {
                continue;
            }
            (ends[len], len) = (end, len + 1);
        }
        self.cell_ends.len = len;
        len
    }

    #[inline(always)]
    fn scan_blocks<S: Simd>(&mut self, simd: S, blocks: &[[u8; BLOCK_BYTES]]) {
        let (mut state, mut offset, delimiter) = (self.state, self.scanned_end, self.delimiter);
        let (cell_ends, mut cell_count) = (&mut self.cell_ends.items[..], self.cell_ends.len);
        for block in blocks {
            let bytes = u8x64::load_array_ref(simd, block);
            let carriage_returns = bytes.simd_eq(b'\r').to_bitmask();
            let line_feeds = bytes.simd_eq(b'\n').to_bitmask();
            let line_breaks = carriage_returns | line_feeds;
            let delimiters = bytes.simd_eq(delimiter).to_bitmask() & !line_breaks;
            let quoted = state
                .compute_quoted_mask(bytes.simd_eq(b'"').to_bitmask(), delimiters | line_breaks);

            let row_ends = line_breaks & !quoted & !(line_breaks << 1 | state.after_break);
            let cell_end_mask = delimiters & !quoted | row_ends;
            state.line_count += u64::from(
                (carriage_returns | line_feeds & !(carriage_returns << 1 | state.after_cr))
                    .count_ones(),
            );
            (state.after_break, state.after_cr) = (line_breaks >> 63, carriage_returns >> 63);
            state.row_count += row_ends.count_ones() as usize;
            cell_count +=
                write_bit_positions(simd, cell_end_mask, offset, &mut cell_ends[cell_count..]);
            offset += BLOCK_BYTES;
        }
        (self.state, self.scanned_end) = (state, offset);
        self.cell_ends.len = cell_count;
    }
}

impl BlockState {
    /// Returns the mask of the bytes inside quotes, given the masks of `quotes` and `separators`.
    #[inline(always)]
    fn compute_quoted_mask(&mut self, mut quotes: u64, separators: u64) -> u64 {
        let mut in_quotes_mask = self.in_quotes_mask;
        while quotes != 0 {
            let parity =
                [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift);
            let literal_quotes =
                quotes & (parity ^ in_quotes_mask) & !((separators | quotes) << 1 | self.may_open);
            if literal_quotes == 0 {
                in_quotes_mask ^= parity;
                break;
            }
            // Only the first one is certainly literal, since it invalidates the parity after it.
            quotes ^= literal_quotes.isolate_lowest_one();
        }
        self.in_quotes_mask = (in_quotes_mask as i64 >> 63) as u64;
        self.may_open = (separators | quotes) >> 63;
        in_quotes_mask
    }
}

/// Writes `base` plus the index of each set bit of `bits` to `output`, and returns their number. It
/// may overwrite any of the first [`BLOCK_BYTES`] elements.
#[inline(always)]
fn write_bit_positions<S: Simd>(simd: S, bits: u64, base: usize, output: &mut [u32]) -> usize {
    let (count, base, output) =
        (bits.count_ones() as usize, base as u32, &mut output[..BLOCK_BYTES]);
    // Only AVX-512 has an instruction that compresses a vector.
    if S::u8s::LEN < BLOCK_BYTES {
        let (mut base, mut written_count) = (u32x8::splat(simd, base), 0);
        for byte in bits.to_le_bytes().map(usize::from) {
            let bit_indices = u32x8::load_array_ref(simd, &BIT_INDICES[byte]);
            (base + bit_indices).store_slice(&mut output[written_count..written_count + 8]);
            (base, written_count) = (base + 8, written_count + byte.count_ones() as usize);
        }
        return count;
    }
    let indices = u8x64::from_fn(simd, |lane| lane as u8);
    let (low, high) = indices.compress(mask8x64::from_bitmask(simd, bits)).widen();
    (low.widen().0 + base).store_slice(&mut output[..16]);
    if count > 16 {
        (low.widen().1 + base).store_slice(&mut output[16..32]);
        if count > 32 {
            (high.widen().0 + base).store_slice(&mut output[32..48]);
            (high.widen().1 + base).store_slice(&mut output[48..]);
        }
    }
    count
}

/// For each byte value, the indices of its set bits, followed by arbitrary values.
static BIT_INDICES: [[u32; 8]; 256] = {
    let (mut table, mut index) = ([[0; 8]; 256], 0_usize);
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        table[byte][(byte % (1 << bit)).count_ones() as usize] = bit as u32;
        index += 1;
    }
    table
};

/// A vector of offsets with initialized spare capacity, into which SIMD vectors can be stored.
#[derive(Default)]
pub struct OffsetBuffer {
    items: Vec<u32>,
    len: usize,
}

impl OffsetBuffer {
    fn reserve(&mut self, additional: usize) {
        if self.items.len() < self.len + additional {
            self.items.resize(self.len + additional, 0);
        }
    }
}

impl std::ops::Deref for OffsetBuffer {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        &self.items[..self.len]
    }
}
