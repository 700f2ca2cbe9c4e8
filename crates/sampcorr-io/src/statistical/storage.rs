//! Stata's numeric types, whose 27 largest values are the missing values `.` and `.a` to `.z`.

use super::cells::{encode_missing, get_missing_code};
use super::rows::{FixedRows, write_numbers};
use super::summary::Summary;

const BYTE_MISSING: i32 = i8::MAX as i32 - 26;
const INT_MISSING: i32 = i16::MAX as i32 - 26;
const LONG_MISSING: i32 = i32::MAX - 26;
/// 2^127, and the position of a missing value's code in its bits.
const FLOAT_MISSING: (f32, u32) = (f32::from_bits(0x7F00_0000), 11);
/// 2^1023, and the position of a missing value's code in its bits.
const DOUBLE_MISSING: (f64, u32) = (f64::from_bits(0x7FE0_0000_0000_0000), 40);

/// A numeric type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    #[default]
    Byte,
    Int,
    Long,
    Float,
    Double,
}

impl Storage {
    pub const ALL: [Self; 5] = [Self::Byte, Self::Int, Self::Long, Self::Float, Self::Double];

    /// The size of a value in bytes.
    pub fn width(self) -> usize {
        [1, 2, 4, 4, 8][self as usize]
    }

    /// Returns the first type from `self` on that holds the numbers of `summary` exactly. Integers
    /// are never widened to a float.
    pub fn widen(self, summary: &Summary) -> Option<Self> {
        let can_hold = |storage: &Self| {
            let (is_exact, min, limit) = match storage {
                Self::Byte => (summary.is_integer, (-i8::MAX).into(), BYTE_MISSING.into()),
                Self::Int => (summary.is_integer, (-i16::MAX).into(), INT_MISSING.into()),
                Self::Long => (summary.is_integer, (-i32::MAX).into(), LONG_MISSING.into()),
                Self::Float if self != Self::Float => return false,
                Self::Float => (summary.is_single, f32::MIN.into(), FLOAT_MISSING.0.into()),
                Self::Double => (true, f64::MIN, DOUBLE_MISSING.0),
            };
            is_exact && summary.min >= min && summary.max < limit
        };
        Self::ALL[self as usize..].iter().copied().find(can_hold)
    }

    /// Decodes the value at `offset` in each of `rows`. Without `has_extended_missing`, the only
    /// missing value of an integer type is its maximum.
    pub fn decode(self, rows: FixedRows, offset: usize, has_extended_missing: bool) -> Vec<f64> {
        let shift = if has_extended_missing { 0 } else { 26 };
        match self {
            Self::Byte => rows.read_numbers(offset, |bytes| {
                decode_integer(i8::from_le_bytes(bytes).into(), BYTE_MISSING + shift)
            }),
            Self::Int => rows.read_numbers(offset, |bytes| {
                decode_integer(i16::from_le_bytes(bytes).into(), INT_MISSING + shift)
            }),
            Self::Long => rows.read_numbers(offset, |bytes| {
                decode_integer(i32::from_le_bytes(bytes), LONG_MISSING + shift)
            }),
            Self::Float => rows.read_numbers(offset, |bytes| {
                let (value, (missing, position)) = (f32::from_le_bytes(bytes), FLOAT_MISSING);
                let code = value.to_bits().wrapping_sub(missing.to_bits()) >> position;
                if value < missing { value.into() } else { encode_missing(code.into()) }
            }),
            Self::Double => rows.read_numbers(offset, |bytes| {
                let (value, (missing, position)) = (f64::from_le_bytes(bytes), DOUBLE_MISSING);
                let code = value.to_bits().wrapping_sub(missing.to_bits()) >> position;
                if value < missing { value } else { encode_missing(code) }
            }),
        }
    }

    /// Writes each of `values`, which the type holds, to the start of the next of `cells`.
    pub fn encode<'a>(self, values: &[f64], cells: impl Iterator<Item = &'a mut [u8]>) {
        match self {
            Self::Byte => write_numbers(values, cells, |value| {
                (encode_integer(value, BYTE_MISSING) as i8).to_le_bytes()
            }),
            Self::Int => write_numbers(values, cells, |value| {
                (encode_integer(value, INT_MISSING) as i16).to_le_bytes()
            }),
            Self::Long => write_numbers(values, cells, |value| encode_long(value).to_le_bytes()),
            Self::Float => write_numbers(values, cells, |value| {
                let (missing, position) = FLOAT_MISSING;
                let missing = missing.to_bits() + (u32::from(get_missing_code(value)) << position);
                if value.is_nan() { missing } else { (value as f32).to_bits() }.to_le_bytes()
            }),
            Self::Double => write_numbers(values, cells, |value| {
                let (missing, position) = DOUBLE_MISSING;
                let missing = missing.to_bits() + (u64::from(get_missing_code(value)) << position);
                if value.is_nan() { missing } else { value.to_bits() }.to_le_bytes()
            }),
        }
    }
}

/// Decodes a [`Storage::Long`], which is also the type of the keys of value labels.
pub fn decode_long(value: i32) -> f64 {
    decode_integer(value, LONG_MISSING)
}

/// The inverse of [`decode_long`].
#[inline]
pub fn encode_long(value: f64) -> i32 {
    encode_integer(value, LONG_MISSING)
}

#[inline]
fn decode_integer(value: i32, missing: i32) -> f64 {
    if value < missing { value.into() } else { encode_missing((value - missing) as u64) }
}

#[inline]
fn encode_integer(value: f64, missing: i32) -> i32 {
    if value.is_nan() { missing + i32::from(get_missing_code(value)) } else { value as i32 }
}
