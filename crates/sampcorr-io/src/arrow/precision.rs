//! Rounds new values to the precision of a column's type.

use arrow_schema::DataType::{self, Decimal32, Decimal64, Decimal128, Decimal256};
use fearless_simd::{Level, dispatch};

use super::floats::{Half, widen_half, widen_single};
use super::numbers::{get_power_of_ten, get_value_type};
use crate::batch::{MAX_EXACT_INTEGER, to_small_integer};

#[derive(Clone, Copy)]
pub enum Precision {
    Double,
    Single,
    Half,
    /// Integers divided by this power of ten.
    FixedPoint(f64),
}

impl Precision {
    pub fn from_data_type(data_type: &DataType) -> Self {
        match *get_value_type(data_type) {
            DataType::Float32 => Self::Single,
            DataType::Float16 => Self::Half,
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => {
                get_power_of_ten(scale).map_or(Self::Double, Self::FixedPoint)
            }
            ref data_type if data_type.is_integer() => Self::FixedPoint(1.0),
            _ => Self::Double,
        }
    }

    /// Rounds the values of `edits`. Returns `false` if none can have changed.
    pub fn round_values(self, edits: &mut [(usize, f64)]) -> bool {
        let is_exact = match self {
            Self::Double => true,
            Self::FixedPoint(_) => dispatch!(Level::new(), _ => {
                edits.iter().fold(true, |all, edit| all & to_small_integer(edit.1).is_some())
            }),
            _ => false,
        };
        if !is_exact {
            edits.iter_mut().for_each(|(_, value)| *value = self.round_value(*value));
        }
        !is_exact
    }

    /// Rounds `value`. One that the type cannot approximate is unchanged, and fails when stored.
    #[inline]
    pub fn round_value(self, value: f64) -> f64 {
        match self {
            Self::Single if (value as f32).is_finite() => widen_single(value as f32),
            Self::Half if Half::from_f64(value).is_finite() => widen_half(Half::from_f64(value)),
            Self::FixedPoint(scale) if to_small_integer(value).is_none() => {
                round_fixed_point(value, scale)
            }
            _ => value,
        }
    }
}

fn round_fixed_point(value: f64, scale: f64) -> f64 {
    let scaled = value * scale;
    let rounded = if scaled.abs() < MAX_EXACT_INTEGER { scaled.round() / scale } else { value };
    // A value with few digits, such as 0.5, is exact and not a draw from a continuous distribution.
    if rounded == value || format!("{value:.8e}").parse() == Ok(value) { value } else { rounded }
}
