//! Formats numbers through a cache, because a column's new values mostly repeat.

use crate::number::CellFormat;

const HASH_BITS: u32 = 12;
const MIN_ENTRY_COUNT: usize = 16;

/// The approximate number of entries that one thread's formatters have together.
const TOTAL_ENTRY_COUNT: usize = 1 << 15;

/// A number format with a direct-mapped cache of its results.
#[derive(Clone)]
pub struct CachedFormatter {
    format: CellFormat,
    entries: Vec<CacheEntry>,
    text: Vec<u8>,
}

#[derive(Clone, Copy)]
struct CacheEntry {
    value: f64,
    len: u8,
    text: [u8; 23],
}

impl CachedFormatter {
    /// Creates one of a thread's `formatter_count` formatters. The cache is minimal if the file
    /// `is_small`.
    pub fn new(format: CellFormat, is_small: bool, formatter_count: usize) -> Self {
        let max_len = if is_small { MIN_ENTRY_COUNT } else { 1 << HASH_BITS };
        let len = (TOTAL_ENTRY_COUNT / formatter_count).next_power_of_two();
        let empty = CacheEntry { value: f64::NAN, len: 0, text: [0; 23] };
        Self { format, entries: vec![empty; len.clamp(MIN_ENTRY_COUNT, max_len)], text: Vec::new() }
    }

    /// Returns the text of the finite `value`, which replaces `old_cell`.
    #[inline]
    pub fn format_number(&mut self, value: f64, old_cell: &[u8]) -> &[u8] {
        let hash = value.to_bits().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - HASH_BITS);
        let index = hash as usize & (self.entries.len() - 1);
        let entry = &mut self.entries[index];
        if entry.value != value {
            let depends_on_cell = self.format.format_value(value, old_cell, &mut self.text);
            let Some(text) = entry.text.get_mut(..self.text.len()).filter(|_| !depends_on_cell)
            else {
                return &self.text;
            };
            text.copy_from_slice(&self.text);
            (entry.value, entry.len) = (value, self.text.len() as u8);
        }
        &entry.text[..entry.len.into()]
    }
}
