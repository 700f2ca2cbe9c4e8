//! SPSS system files: `.sav`, with or without bytecode compression, and `.zsav`.
//!
//! A row consists of 8-byte slots. A number has one. A string wider than 255 bytes is split into
//! segments, each of which is a variable record of its own.

mod compression;
mod read;
mod records;
mod write;

use std::sync::Arc;

use encoding_rs::Encoding;

pub use read::read_file;
pub use write::write_file;

/// The system missing value.
const SYSTEM_MISSING: f64 = f64::MIN;
/// The open ends of a range of missing values, `LOWEST` and `HIGHEST`.
const LOWEST: f64 = f64::MIN.next_up();
const HIGHEST: f64 = f64::MAX;

const MAX_SEGMENT_WIDTH: usize = 255;
const MAX_STRING_WIDTH: usize = 32_767;

/// The types of the records that precede the rows.
mod record_type {
    pub const VARIABLE: i32 = 2;
    pub const VALUE_LABELS: i32 = 3;
    pub const LABELLED_VARIABLES: i32 = 4;
    pub const DOCUMENT: i32 = 6;
    pub const EXTENSION: i32 = 7;
    pub const END: i32 = 999;
}

/// The subtypes of the extension records that are interpreted.
mod subtype {
    pub const INTEGER_INFO: i32 = 3;
    pub const FLOAT_INFO: i32 = 4;
    pub const DISPLAY: i32 = 11;
    pub const LONG_NAMES: i32 = 13;
    pub const STRING_WIDTHS: i32 = 14;
    pub const ROW_COUNT: i32 = 16;
    pub const ENCODING: i32 = 20;
    pub const STRING_LABELS: i32 = 21;
    pub const MISSING_STRINGS: i32 = 22;

    /// Those that are copied: variable sets, multiple-response sets, product information, and file
    /// and variable attributes.
    pub const COPIED: [i32; 6] = [5, 7, 10, 17, 18, 19];
}

/// The metadata of a file that only SPSS has.
#[derive(Clone)]
pub struct FileDetails {
    pub encoding: &'static Encoding,
    /// The creation date and time, in the format's notation.
    timestamp: [u8; 17],
    /// The index of the variable that weights the rows.
    weight: Option<usize>,
    /// Lines of 80 bytes, in `encoding`.
    document: Vec<u8>,
    /// The subtype and the content of each record of [`subtype::COPIED`].
    extensions: Vec<(i32, Vec<u8>)>,
}

/// The metadata of a variable that only SPSS has.
#[derive(Clone, Default)]
pub struct VariableDetails {
    /// The name of up to 8 bytes, by which multiple-response sets refer to the variable.
    short_name: Vec<u8>,
    /// The print and the write format.
    formats: [DisplayFormat; 2],
    /// The measurement level, the column width and the alignment.
    display: Option<[i32; 3]>,
    pub string_labels: Arc<[(String, String)]>,
    pub missing_strings: Vec<String>,
}

/// A format such as `F8.2`.
#[derive(Clone, Copy, Default)]
struct DisplayFormat {
    code: u8,
    width: u8,
    decimal_places: u8,
}

impl DisplayFormat {
    const STRING: u8 = 1;
    const FIXED: u8 = 5;
    const DATE: u8 = 20;
    const TIME: u8 = 21;
    const DATETIME: u8 = 22;

    fn from_bits(bits: i32) -> Self {
        let [decimal_places, width, code, _] = bits.to_le_bytes();
        Self { code, width, decimal_places }
    }

    fn to_bits(self) -> i32 {
        i32::from_le_bytes([self.decimal_places, self.width, self.code, 0])
    }
}

/// Iterates over the widths of the segments of a variable of `width`, which is 0 for a number.
fn iter_segment_widths(width: usize) -> impl Iterator<Item = usize> {
    /// The format allocates a segment for this many bytes, although each holds 255.
    const NOMINAL_WIDTH: usize = 252;
    let full_count = if width > MAX_SEGMENT_WIDTH { (width - 1) / NOMINAL_WIDTH } else { 0 };
    std::iter::repeat_n(MAX_SEGMENT_WIDTH, full_count).chain([width - full_count * NOMINAL_WIDTH])
}

/// Returns the number of slots of a segment of `width`.
fn count_segment_slots(width: usize) -> usize {
    width.div_ceil(8).max(1)
}

/// Returns the number of slots of all the segments of a variable of `width`.
fn count_slots(width: usize) -> usize {
    iter_segment_widths(width).map(count_segment_slots).sum()
}
