//! Converts the cells of a label column to label indices.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{ArrowError, DataType};
use foldhash::HashMap;

use super::numbers::is_text;
use super::text::CellFormatter;
use super::text_format::for_each_string;
use crate::Labels;

const UNKNOWN_INDEX: u32 = u32::MAX;

/// One thread's map from cells to label indices, so that each label is formatted once.
#[derive(Default)]
pub struct LabelCache {
    by_bits: HashMap<u64, u32>,
    by_text: HashMap<Box<[u8]>, u32>,
    /// The latest dictionary, and the label indices of the entries that rows have used.
    by_key: Option<(ArrayRef, Vec<u32>)>,
}

impl LabelCache {
    /// Fills `indices` with the index in `labels` of each cell of `array`.
    pub fn read_array(
        &mut self,
        array: &ArrayRef,
        labels: &Labels,
        indices: &mut Vec<u32>,
    ) -> Result<(), ArrowError> {
        indices.clear();
        let null_index = if array.logical_null_count() > 0 { labels.get_or_insert("") } else { 0 };
        indices.resize(array.len(), null_index);
        let dictionary = array.as_any_dictionary_opt();
        let cells = dictionary.map_or(array, |dictionary| dictionary.values());
        let (formatter, mut text) = (CellFormatter::for_labels(cells)?, Vec::new());
        let mut look_up = |cell: usize| {
            text.clear();
            formatter.write(cell, &mut text);
            labels.get_or_insert(&String::from_utf8_lossy(&text))
        };
        let (rows, nulls) = (indices.iter_mut().enumerate(), array.nulls());
        let rows = rows.filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)));

        if let Some(dictionary) = dictionary {
            self.by_key.take_if(|(entries, _)| !Arc::ptr_eq(entries, cells));
            let (_, cached) = (self.by_key)
                .get_or_insert_with(|| (cells.clone(), vec![UNKNOWN_INDEX; cells.len()]));
            let keys = dictionary.keys();
            downcast_integer_array!(
                keys => for (row, index) in rows {
                    let key = keys.values()[row].as_usize();
                    if cached[key] == UNKNOWN_INDEX {
                        cached[key] = look_up(key);
                    }
                    *index = cached[key];
                },
                _ => {}
            );
        } else if is_text(array.data_type()) {
            for_each_string(array, |row, cell| {
                let cached = self.by_text.get(cell).copied();
                indices[row] = cached
                    .unwrap_or_else(|| *self.by_text.entry(cell.into()).or_insert(look_up(row)));
            });
        } else if let Some(bits) = to_bits(array) {
            for (row, index) in rows {
                *index = *self.by_bits.entry(bits[row]).or_insert_with(|| look_up(row));
            }
        } else {
            rows.for_each(|(row, index)| *index = look_up(row));
        }
        Ok(())
    }
}

/// Returns the bits of each cell of `array`, if its values fit in a `u64`.
fn to_bits(array: &dyn Array) -> Option<Vec<u64>> {
    fn widen<T: ArrowNativeType + Into<u64>>(array: &dyn Array) -> Vec<u64> {
        array.to_data().buffer::<T>(0)[..array.len()].iter().map(|&cell| cell.into()).collect()
    }
    if let Some(booleans) = array.as_boolean_opt() {
        return Some(booleans.values().iter().map(u64::from).collect());
    }
    // An interval has the alignment of its fields, not that of its whole width.
    let data_type = Some(array.data_type()).filter(|it| !matches!(it, DataType::Interval(_)))?;
    match data_type.primitive_width()? {
        1 => Some(widen::<u8>(array)),
        2 => Some(widen::<u16>(array)),
        4 => Some(widen::<u32>(array)),
        8 => Some(widen::<u64>(array)),
        _ => None,
    }
}
