//! The distinct labels of a grouping or text column, and the index of each.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};

use arrow_array::temporal_conversions::timestamp_ns_to_datetime;
use arrow_cast::parse::string_to_timestamp_nanos;
use foldhash::HashMap;

use crate::batch::MAX_EXACT_INTEGER;

/// The distinct labels of a column, indexed from 0 in order of arrival. A missing label is `""`.
///
/// Formats write one value in several ways, such as `1` and `1.0`, so labels are normalized.
#[derive(Default)]
pub struct Labels {
    indices: Mutex<HashMap<Box<str>, u32>>,
    /// The indices of the initial labels by their [match key](get_match_key), where it is unique.
    indices_by_match_key: HashMap<Box<str>, Option<u32>>,
}

impl Labels {
    /// Indexes the distinct `labels` of a model or of an earlier pass, in order. `None`, for a
    /// column without groups, counts as `""`.
    pub fn from_labels<'a>(labels: impl IntoIterator<Item = Option<&'a str>>) -> Self {
        let (mut indices, mut indices_by_match_key) = (HashMap::default(), HashMap::default());
        for (index, label) in (0..).zip(labels.into_iter().map(Option::unwrap_or_default)) {
            indices.insert(label.into(), index);
            let entry = indices_by_match_key.entry(get_match_key(label).into());
            entry.and_modify(|index| *index = None).or_insert(Some(index));
        }
        Self { indices: indices.into(), indices_by_match_key }
    }

    /// The index of the group with this `label`, if there is one.
    pub fn find_index(&self, label: &str) -> Option<u32> {
        let (indices, label) = (self.lock_indices(), label.trim());
        let index = indices.get(label).or_else(|| indices.get(&*normalize_label(label)));
        index.copied().or_else(|| *self.indices_by_match_key.get(&*get_match_key(label))?)
    }

    /// The index of the group with this `label`, which is added if it is new. This takes a lock,
    /// so a reader should cache the result.
    pub fn get_or_insert(&self, label: &str) -> u32 {
        self.find_index(label).unwrap_or_else(|| {
            let mut indices = self.lock_indices();
            let next_index = indices.len() as u32;
            *indices.entry(normalize_label(label.trim()).into()).or_insert(next_index)
        })
    }

    /// Returns the number of distinct labels.
    pub fn count_labels(&self) -> usize {
        self.lock_indices().len()
    }

    /// Returns the labels in index order.
    pub fn to_vec(&self) -> Vec<String> {
        let indices = self.lock_indices();
        let mut labels = vec![String::new(); indices.len()];
        indices.iter().for_each(|(label, &index)| labels[index as usize] = label.to_string());
        labels
    }

    fn lock_indices(&self) -> MutexGuard<'_, HashMap<Box<str>, u32>> {
        self.indices.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Compares the labels `a` and `b`: numbers come first, by value, and then text.
pub fn compare_labels(a: &str, b: &str) -> Ordering {
    let get_value = |label| parse_number(label).unwrap_or(f64::INFINITY);
    get_value(a).total_cmp(&get_value(b)).then(a.cmp(b))
}

/// One spelling for an integer, a Boolean or a timestamp. Labels that may be different codes, such
/// as `01` and `1`, or `250.1` and `250.10`, stay different.
fn normalize_label(label: &str) -> Cow<'_, str> {
    if let Some(word) = ["true", "false"].into_iter().find(|word| label.eq_ignore_ascii_case(word))
    {
        return word.into();
    }
    let integer = label.split_once('.').filter(|(integer, fraction)| {
        let digits = integer.trim_prefix('-');
        // In 1.000 the point may separate thousands.
        let is_zero_fraction =
            !matches!(fraction.len(), 0 | 3) && fraction.bytes().all(|b| b == b'0');
        is_zero_fraction && !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit())
    });
    match integer {
        Some(("-0", _)) => "0".into(),
        Some((integer, _)) => integer.into(),
        None => normalize_timestamp(label).map_or(label.into(), Cow::Owned),
    }
}

/// An ISO 8601 date or timestamp, in UTC if it has an offset, and without a time of midnight.
fn normalize_timestamp(label: &str) -> Option<String> {
    // This spares most labels the parser, which allocates an error for each.
    label.as_bytes().get(4).filter(|&&byte| byte == b'-')?;
    let nanoseconds = string_to_timestamp_nanos(&label.replace(" UTC", "Z")).ok()?;
    let text = timestamp_ns_to_datetime(nanoseconds)?.to_string();
    Some(text.trim_suffix(" 00:00:00").into())
}

/// A key that is equal for labels that a change of format may turn into each other: `01` and `1`,
/// `2,5` and `2.50`, or `NA` and an empty cell. It matches new data to known groups only.
pub(crate) fn get_match_key(label: &str) -> Cow<'_, str> {
    if ["NA", "N/A", "NaN", "nan", "NULL", "null", "None"].contains(&label) {
        return "".into();
    }
    let value = match label.split_once(',') {
        Some((integer, fraction)) if fraction.len() != 3 => {
            parse_number(&format!("{integer}.{fraction}"))
        }
        _ => parse_number(label),
    };
    match value.filter(|value| value.abs() < MAX_EXACT_INTEGER) {
        Some(value) => (value + 0.0).to_string().into(),
        None => normalize_label(label),
    }
}

fn parse_number(label: &str) -> Option<f64> {
    fast_float2::parse(label).ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::Labels;

    #[test]
    fn spellings_of_one_value_share_a_group() {
        let spellings: [&[&str]; 5] = [
            &["1", "1.0", " 1.00 "],
            &["0", "-0.0"],
            &["true", "True", "TRUE"],
            &["2024-01-02", "2024-01-02 00:00:00", "2024-01-02T01:00:00.000+01:00"],
            &["2024-01-02 10:30:00", "2024-01-02T10:30:00Z", "2024-01-02 10:30:00 UTC"],
        ];
        let labels = Labels::default();
        for (index, spellings) in (0..).zip(spellings) {
            assert!(
                spellings.iter().rev().all(|label| labels.get_or_insert(label) == index),
                "{index}"
            );
        }
        assert_eq!(labels.to_vec(), spellings.map(|spellings| spellings[0]));
    }

    #[test]
    fn codes_that_differ_as_text_stay_apart() {
        let codes = ["1", "01", "1.000", "250.1", "250.10", "10E1", "100", "NA", "", "a", "A"];
        let labels = Labels::default();
        assert!(codes.map(|code| labels.get_or_insert(code)).into_iter().eq(0..codes.len() as u32));
    }

    #[test]
    fn new_labels_match_known_groups_unless_ambiguous() {
        let known = ["01", "2.50", "", "7.0", "3", "3.0", "4.1", "4.10", "9007199254740993"];
        let labels = Labels::from_labels(known.map(Some));
        let new = ["1.0", "2,5", "NA", "7", "3", "3.0", "4.100", "9007199254740992", "1,000"];
        let expected = [Some(0), Some(1), Some(2), Some(3), Some(4), Some(5), None, None, None];
        assert_eq!(new.map(|label| labels.find_index(label)), expected);
    }
}
