//! Converts the cells of a label column to label indices.

use foldhash::HashMap;

use crate::table::read::{Chunk, Span};

/// One thread's map from the raw bytes of cells to their label indices.
#[derive(Default)]
pub struct LabelCache {
    /// Cells of under 8 bytes, packed together with their length.
    short: HashMap<u64, u32>,
    /// The same for cells of under 16 bytes.
    medium: HashMap<u128, u32>,
    long: HashMap<Box<[u8]>, u32>,
}

impl LabelCache {
    /// Fills `indices` with the label index of each row of `chunk` in `column`. `get_index` is
    /// called for the cells that are not cached.
    pub fn read_column(
        &mut self,
        get_index: impl Fn(&[u8]) -> u32,
        chunk: &Chunk,
        column: usize,
        indices: &mut [u32],
    ) {
        let bytes = &chunk.bytes[..];
        chunk.for_each_cell(
            &chunk.rows,
            column,
            indices.iter_mut(),
            #[inline(always)]
            |index, cell| {
                let cached = match cell.len() {
                    0..8 => self.short.get(&pack_short_key(bytes, &cell)),
                    8..16 => self.medium.get(&pack_medium_key(bytes, &cell)),
                    _ => self.long.get(&bytes[cell.clone()]),
                };
                *index = cached.copied().unwrap_or_else(|| self.insert(&get_index, bytes, cell));
            },
        );
    }

    #[cold]
    fn insert(&mut self, get_index: impl Fn(&[u8]) -> u32, bytes: &[u8], cell: Span) -> u32 {
        let index = get_index(&bytes[cell.clone()]);
        match cell.len() {
            0..8 => self.short.insert(pack_short_key(bytes, &cell), index),
            8..16 => self.medium.insert(pack_medium_key(bytes, &cell), index),
            _ => self.long.insert(bytes[cell].into(), index),
        };
        index
    }
}

#[inline(always)]
fn load_word(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

#[inline(always)]
fn pack_short_key(bytes: &[u8], cell: &Span) -> u64 {
    let end_bit = 1 << (8 * cell.len());
    load_word(bytes, cell.start) & (end_bit - 1) | end_bit
}

#[inline(always)]
fn pack_medium_key(bytes: &[u8], cell: &Span) -> u128 {
    u128::from(load_word(bytes, cell.start)) << 64
        | u128::from(pack_short_key(bytes, &(cell.start + 8..cell.end)))
}
