//! The cells of one column in consecutive rows.

use arrow_array::LargeBinaryArray;

/// The number of extended missing values, `.a` to `.z`.
const MAX_MISSING_CODE: u8 = 26;

/// The bits of the NaN that represents the system missing value.
const MISSING_BITS: u64 = 0x7FF8_0000_00A5_0000;

/// Consecutive cells of a variable.
pub enum Cells {
    /// A missing value is a NaN, which may hold the code of [`encode_missing`].
    Numbers(Vec<f64>),
    /// UTF-8 text, or any bytes in a [`Kind::Bytes`](super::Kind::Bytes). A missing value is empty.
    Strings(LargeBinaryArray),
}

impl Cells {
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(values) => values.len(),
            Self::Strings(strings) => strings.value_offsets().len() - 1,
        }
    }
}

/// Returns the NaN for the missing value with `code`: 0 for `.`, and 1 to 26 for `.a` to `.z`. Any
/// other code is 0.
#[inline]
pub fn encode_missing(code: u64) -> f64 {
    f64::from_bits(MISSING_BITS + if code <= MAX_MISSING_CODE.into() { code } else { 0 })
}

/// The inverse of [`encode_missing`]. It returns 0 for any other `value`.
#[inline]
pub fn get_missing_code(value: f64) -> u8 {
    let code = value.to_bits().wrapping_sub(MISSING_BITS);
    if code <= MAX_MISSING_CODE.into() { code as u8 } else { 0 }
}
