//! The role of a column, which decides what counts as damage in it.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::ColumnDescription;
use super::metadata::has_label;
use super::name::NameWords;
use crate::repair::grid::decimal::{decimal_exponent, scale_by_power_of_ten};
use crate::repair::options::parse_keyword;
use crate::repair::{EmpiricalDistribution, InvalidInput, Summary};

/// Fewer distinct integers than this may be measurements that happen not to repeat.
const MIN_IDENTIFIER_COUNT: f64 = 20.0;
/// The maximum number of levels of a category that only its values reveal.
const MAX_LEVEL_COUNT: usize = 12;
/// The minimum mean number of rows on a level of such a category.
const MIN_LEVEL_ROW_COUNT: f64 = 4.0;
/// The minimum coefficient of variation of a survey weight; that of body weights is lower.
const MIN_WEIGHT_VARIATION: f64 = 0.3;
/// The maximum distance from 1 of the mean of a normalized weight.
const MAX_NORMALIZATION_ERROR: f64 = 0.05;

const IDENTIFIER_WORDS: &str = "id idn idno idnum idcode caseid userid hhid personid subjid studyid \
    key uid serial seqn subject zip zipcode postcode phone";
const CATEGORY_WORDS: &str = "code type class category cat group status state county region district \
    country city site school industry occupation occ ind fips stratum strata psu cluster zone";
const WEIGHT_WORDS: &str =
    "pweight dweight fweight aweight sampwt sampweight finalwt finalwgt fnlwgt perwt hhwt";
const WEIGHT_PHRASES: &str =
    "sample weight, sampling weight, survey weight, design weight, person weight";

/// What the numbers of a column stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A quantity. Only this role is tested against a shape that the user has not declared.
    #[default]
    Measurement,
    /// A few levels: ratings, brackets, indicators or region codes.
    Category,
    /// Years, months or days.
    Calendar,
    /// A survey weight.
    Weight,
    /// A key or a serial number. It is not searched for codes.
    Identifier,
}

const ROLE_NAMES: [(&str, Role); 5] = [
    ("measurement", Role::Measurement),
    ("category", Role::Category),
    ("calendar", Role::Calendar),
    ("weight", Role::Weight),
    ("identifier", Role::Identifier),
];

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(ROLE_NAMES[*self as usize].0)
    }
}

impl FromStr for Role {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        parse_keyword("role", text, &ROLE_NAMES)
    }
}

/// Returns the role of the column with these `inliers`, `name` and `description`.
pub(super) fn infer_role(
    inliers: &EmpiricalDistribution,
    name: &NameWords,
    description: &ColumnDescription,
) -> Role {
    let Some(range) = inliers.range() else { return Role::Category };
    let bins = inliers.bins();
    let is_integral = bins.iter().all(|bin| bin.low.fract() == 0.0 && bin.high.fract() == 0.0);
    let is_labelled = bins.iter().all(|bin| has_label(description, bin.low));
    let mean_count = inliers.total_weight() / bins.len() as f64;
    if is_labelled {
        Role::Category
    } else if is_integral && is_calendar(range, bins.len(), name) {
        Role::Calendar
    } else if is_integral && is_identifier(inliers, name) {
        Role::Identifier
    } else if range.0 >= 0.0 && is_weight(inliers, name, &description.label) {
        Role::Weight
    } else if (bins.len() <= MAX_LEVEL_COUNT && mean_count >= MIN_LEVEL_ROW_COUNT)
        || (is_integral && mean_count >= 2.0 && name.ends_with_word(CATEGORY_WORDS))
    {
        Role::Category
    } else {
        Role::Measurement
    }
}

fn is_calendar((min, max): (f64, f64), value_count: usize, name: &NameWords) -> bool {
    let is_within = |low: f64, high: f64| low <= min && max <= high;
    let is_year = name.has_affix("year yr cohort season date");
    (is_within(1000.0, 2200.0) && is_year)
        || (is_within(1850.0, 2040.0) && value_count > 1)
        || (is_within(0.0, 99.0) && name.ends_with_word("year yr"))
        || (is_within(1.0, 12.0) && name.ends_with_word("month mon mo quarter qtr"))
        || (is_within(0.0, 366.0) && name.ends_with_word("day week weekday dow doy yday hour"))
}

fn is_identifier(column: &EmpiricalDistribution, name: &NameWords) -> bool {
    let (row_count, (min, max)) = (column.total_weight(), column.range().unwrap_or_default());
    let never_repeats = column.bins().iter().all(|bin| bin.weight <= bin.high - bin.low + 1.0);
    let span = max - min + 1.0;
    let is_serial = never_repeats
        && (row_count..2.0 * row_count).contains(&span)
        && (row_count >= MIN_IDENTIFIER_COUNT || (row_count > 2.0 && span == row_count));
    is_serial || name.ends_with_word(IDENTIFIER_WORDS)
}

/// A survey weight is the result of a division, unlike the weight of a body.
fn is_weight(column: &EmpiricalDistribution, name: &NameWords, label: &str) -> bool {
    let has_weight_phrase = |words: &NameWords| words.has_phrase(WEIGHT_PHRASES);
    if name.has_word(WEIGHT_WORDS)
        || has_weight_phrase(name)
        || has_weight_phrase(&NameWords::new(label))
    {
        return true;
    }
    let has_many_digits = |probability: &f64| {
        let value = column.bins()[(probability * column.bins().len() as f64) as usize].low;
        let digits = scale_by_power_of_ten(value, (4 - decimal_exponent(value)).clamp(-22, 22));
        value.fract() != 0.0 && (digits - digits.round()).abs() > 1e-6
    };
    let summary = name.has_affix("wt wgt wght weight").then(|| column.compute_summary());
    let Some(Summary { mean, sd, .. }) = summary.flatten() else { return false };
    let is_normalized = (mean - 1.0).abs() < MAX_NORMALIZATION_ERROR;
    sd > MIN_WEIGHT_VARIATION * mean
        && (is_normalized
            || [0.1, 0.3, 0.5, 0.7, 0.9].into_iter().filter(has_many_digits).count() >= 3)
}
