//! The values that codebooks and programs conventionally use as codes.

use crate::repair::grid::decimal::{decimal_exponent, scale_by_power_of_ten};

// The probability that a column has a given code, in a table with no other evidence of codes.
const COMMON_CODE_PRIOR: f64 = 1e-2;
const OCCASIONAL_CODE_PRIOR: f64 = 3e-3;
const RARE_CODE_PRIOR: f64 = 5e-4;

/// The limits of integer types, and the fill value of well logs.
const MACHINE_CODES: [f64; 9] = [
    32767.0,
    -32767.0,
    -32768.0,
    65535.0,
    2147483647.0,
    -2147483647.0,
    -2147483648.0,
    4294967295.0,
    -999.25,
];
/// The magnitudes of the fill values of netCDF, Surfer and Stata, and of the largest floats.
const FLOAT_FILL_VALUES: [f64; 5] =
    [9.96921e36, 1.70141e38, 8.98847e307, f32::MAX as f64, f64::MAX];
/// From this magnitude, a power of ten is a fill value.
const MIN_FILL_MAGNITUDE: f64 = 1e20;
/// From this many leading nines, the other digits may be noise: 999999.375 is an `f32`.
const MIN_LEADING_NINE_COUNT: i32 = 5;

/// Conventions that occur together in one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    /// 9, 97, 7777 and the like.
    Positive,
    /// −1, −9, −999 and the like.
    Negative,
    /// The limit of a number type, or a fill value.
    Machine,
}

/// What is known of a conventional code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Convention {
    pub family: Family,
    /// The probability that a column has this code, without other evidence. It is 0 for 55 and 66,
    /// which often stand for an answer such as "other".
    pub prior: f64,
    /// The place value of the code's last digit.
    pub unit: f64,
    /// Whether the code usually has a meaning, such as none or never, and so is not imputed.
    pub is_special: bool,
}

/// Returns the convention that has `value` as a code, if there is one.
pub(super) fn find_convention(value: f64) -> Option<Convention> {
    let magnitude = value.abs();
    let is_near = |other: f64, tolerance: f64| (magnitude / other - 1.0).abs() < tolerance;
    let create_machine_code =
        |prior, unit| Some(Convention { family: Family::Machine, prior, unit, is_special: false });
    if magnitude < 1.0 {
        return None;
    }
    let exponent = decimal_exponent(magnitude);
    let next_power = scale_by_power_of_ten(1.0, (exponent + 1).min(22));
    if magnitude >= MIN_FILL_MAGNITUDE {
        let is_fill = is_near(libm::exp10(libm::log10(magnitude).round()), 1e-6)
            || FLOAT_FILL_VALUES.iter().any(|&fill| is_near(fill, 1e-3));
        return create_machine_code(COMMON_CODE_PRIOR, 1e-3 * magnitude).filter(|_| is_fill);
    }
    if MACHINE_CODES.contains(&value) {
        return create_machine_code(COMMON_CODE_PRIOR, 1.0);
    }
    if value == 255.0 {
        return create_machine_code(RARE_CODE_PRIOR, 1.0);
    }
    let family = if value < 0.0 { Family::Negative } else { Family::Positive };
    let create_code =
        |prior, unit, is_special| Some(Convention { family, prior, unit, is_special });
    if magnitude.fract() != 0.0 || magnitude >= 1e15 {
        // 9.9 or 999.99, to the precision of an `f32`.
        let unit = [0.1, 0.01, 0.001].into_iter().find(|unit| is_near(next_power - unit, 1e-7));
        let has_leading_nines = exponent >= MIN_LEADING_NINE_COUNT
            && is_near(next_power, scale_by_power_of_ten(1.0, -MIN_LEADING_NINE_COUNT));
        let unit = unit.or(has_leading_nines.then_some(1e-5 * magnitude))?;
        return create_code(OCCASIONAL_CODE_PRIOR, unit, false);
    }
    // The repeated digit of 77 or 8888, and the distance of 97 or 9998 from a power of ten.
    let repeated_digit = Some(9.0 * magnitude / (next_power - 1.0)).filter(|it| it.fract() == 0.0);
    let (prior, is_special) = match (repeated_digit.map(|it| it as u8), next_power - magnitude) {
        (Some(9), _) => (COMMON_CODE_PRIOR, false),
        (Some(1), _) if value == -1.0 => (COMMON_CODE_PRIOR, false),
        (Some(7 | 8), _) if value < 0.0 => (OCCASIONAL_CODE_PRIOR, false),
        (Some(_), _) if value < 0.0 && exponent == 0 => (RARE_CODE_PRIOR, false),
        (Some(7), _) if exponent > 0 => (OCCASIONAL_CODE_PRIOR, false),
        (Some(8), _) if exponent > 0 => (OCCASIONAL_CODE_PRIOR, true),
        (Some(7), _) => (2.0 * RARE_CODE_PRIOR, false),
        (Some(8), _) => (RARE_CODE_PRIOR, false),
        (Some(5 | 6), _) if exponent == 1 => (0.0, true),
        (Some(2..=6), _) if exponent > 1 => (RARE_CODE_PRIOR, true),
        (_, 2.0..=3.0) if exponent > 0 => (OCCASIONAL_CODE_PRIOR, false),
        (_, 4.0..=5.0) if exponent > 0 => (RARE_CODE_PRIOR, true),
        (_, 6.0..=10.0) if exponent > 2 => (RARE_CODE_PRIOR, true),
        _ => return None,
    };
    create_code(prior, 1.0, is_special)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conventional_codes_are_recognized() {
        let codes = [9.0, 7.0, 97.0, 998.0, 7777.0, 999_999.0, 99.9, f64::from(99.9_f32), 9999.99];
        let fills = [-1.0, -9.0, -999.0, -99.99, 65535.0, -1e30, 9.96921e36, f64::MAX, 999_999.375];
        for code in codes.into_iter().chain(fills) {
            assert!(find_convention(code).is_some(), "{code}");
        }
        for value in [0.0, 0.99, 1.0, 6.0, 44.0, 90.0, 100.0, 199.0, 99.5, -10.0, 3e25, 1e6] {
            assert!(find_convention(value).is_none(), "{value}");
        }
    }
}
