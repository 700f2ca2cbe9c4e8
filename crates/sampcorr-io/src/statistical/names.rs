//! Variable names that are valid and unique in an output's format.

use foldhash::{HashMap, HashSet};

use super::text::{truncate_bytes, truncate_chars};
use crate::Format;

const STATA_MAX_CHARS: usize = 32;
const STATA_RESERVED: &str = "_all _b byte _coef _cons double float if in int long _n _N _pi _pred \
    _r_b _rc _r_ci _r_cri _r_crlb _r_crub _r_df _r_lb _r_p _r_se _r_ub _r_z _r_z_abs _se _skip strL \
    using with _dta";
const SPSS_MAX_BYTES: usize = 64;
const SPSS_RESERVED: &str = "ALL AND BY EQ GE GT LE LT NE NOT OR TO WITH";

/// A name that is too long keeps a last word such as `_repaired`, of at most this many bytes.
const MAX_SUFFIX_LEN: usize = 12;

/// Returns a name in `format` for each of `names`.
///
/// A name is unchanged if it is valid and no earlier one equals it. The first `trusted_count` names
/// come from a file in this format, and count as valid.
pub fn assign_names(names: &[&str], trusted_count: usize, format: Format) -> Vec<String> {
    let mut used_keys = HashSet::default();
    let mut reserve_name = |name: String| {
        let is_spss = matches!(format, Format::Spss | Format::SpssZlib);
        used_keys.insert(if is_spss { name.to_uppercase() } else { name.clone() }).then_some(name)
    };
    let reserve_unchanged = |(index, &name): (usize, &&str)| {
        let is_valid = index < trusted_count || build_name(name, "", format) == name;
        is_valid.then(|| reserve_name(name.into()))?
    };
    let unchanged = Vec::from_iter(names.iter().enumerate().map(reserve_unchanged));
    let mut last_numbers = HashMap::<String, usize>::default();
    let complete_name = |(name, &original): (Option<String>, &&str)| {
        let candidate = build_name(original, "", format);
        let mut name = name.or_else(|| reserve_name(candidate.clone()));
        let number = last_numbers.entry(candidate).or_insert(1);
        loop {
            if let Some(name) = name {
                return name;
            }
            *number += 1;
            name = reserve_name(build_name(original, &format!("_{number}"), format));
        }
    };
    unchanged.into_iter().zip(names).map(complete_name).collect()
}

/// Returns a valid name in `format` that resembles `name`, and ends with `number`.
fn build_name(name: &str, number: &str, format: Format) -> String {
    let suffix_start = name.rfind('_').filter(|&it| it > 0 && name.len() - it <= MAX_SUFFIX_LEN);
    let (stem, suffix) = name.split_at(suffix_start.unwrap_or(name.len()));
    let suffix = &*[suffix, number].concat();
    let replace_invalid = |text: &str, punctuation: &str| {
        let is_valid =
            |it: char| it.is_alphabetic() || it.is_ascii_digit() || punctuation.contains(it);
        text.replace(|character| !is_valid(character), "_")
    };
    let add_prefix = |stem: String, initials: &str| {
        let is_valid = stem.starts_with(|it: char| it.is_alphabetic() || initials.contains(it));
        if is_valid { stem } else { format!("v{stem}") }
    };
    match format {
        Format::Stata => {
            let (stem, suffix) = (replace_invalid(stem, "_"), replace_invalid(suffix, "_"));
            let max_count = STATA_MAX_CHARS.saturating_sub(suffix.chars().count());
            let name = truncate_chars(&add_prefix(stem, "_"), max_count).to_owned() + &suffix;
            let is_reserved = STATA_RESERVED.split_whitespace().any(|word| word == name)
                || name.strip_prefix("str").is_some_and(|width| width.parse::<u16>().is_ok());
            if is_reserved { name + "_" } else { name }
        }
        Format::Spss | Format::SpssZlib => {
            let (stem, suffix) = (replace_invalid(stem, "_.$#@"), replace_invalid(suffix, "_.$#@"));
            let max_len = SPSS_MAX_BYTES.saturating_sub(suffix.len());
            let name = truncate_bytes(&add_prefix(stem, "@"), max_len).to_owned() + &suffix;
            match name.strip_suffix('.') {
                Some(name) => format!("{name}_"),
                None if SPSS_RESERVED.split(' ').any(|it| it.eq_ignore_ascii_case(&name)) => {
                    name + "_"
                }
                None => name,
            }
        }
        _ => [stem, suffix].concat(),
    }
}
