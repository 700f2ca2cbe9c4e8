//! The groups that the labels of zero, one or several columns define.

use std::ops::Deref;
use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;
use sampcorr_io::{Batch, Labels};

/// Separates the labels of several columns in the label of their group.
pub(crate) const LABEL_SEPARATOR: char = ',';

/// Marks a row whose combination of labels has no index yet.
const NO_GROUP: u32 = u32::MAX;

/// Gives each group an index, in order of arrival. Without columns there is one group, with no
/// label. With several, a group's label lists theirs as a row of CSV does: `north,F`.
pub struct GroupIndex {
    column_labels: Vec<Labels>,
    /// Empty unless there are several columns.
    combinations: RwLock<Combinations>,
}

/// The distinct tuples of label indices.
#[derive(Default)]
struct Combinations {
    keys: Vec<Box<[u32]>>,
    indices: HashMap<Box<[u32]>, u32>,
}

impl GroupIndex {
    /// Creates an index of the groups of `column_count` columns, which starts with those of `labels`.
    pub fn new<'a>(column_count: usize, labels: impl IntoIterator<Item = Option<&'a str>>) -> Self {
        let mut combinations = Combinations::default();
        let column_labels = match column_count {
            0 => Vec::new(),
            1 => vec![Labels::from_labels(labels)],
            _ => {
                let mut columns = vec![(Vec::new(), HashMap::default()); column_count];
                for label in labels {
                    let mut parts = split_label(label.unwrap_or_default()).into_iter();
                    let index_part = |(distinct, indices): &mut (Vec<String>, HashMap<_, u32>)| {
                        *indices.entry(parts.next().unwrap_or_default()).or_insert_with_key(
                            |part| {
                                distinct.push(String::clone(part));
                                distinct.len() as u32 - 1
                            },
                        )
                    };
                    combinations.push_key(&Vec::from_iter(columns.iter_mut().map(index_part)));
                }
                let columns = columns.iter().map(|(distinct, _)| distinct.iter());
                columns.map(|parts| Labels::from_labels(parts.map(|part| Some(&**part)))).collect()
            }
        };
        Self { column_labels, combinations: combinations.into() }
    }

    /// The labels of each column, for a scan or a rewrite.
    pub fn column_labels(&self) -> &[Labels] {
        &self.column_labels
    }

    /// Returns the number of groups so far.
    pub fn count_groups(&self) -> usize {
        match &self.column_labels[..] {
            [] => 1,
            [labels] => labels.count_labels(),
            _ => self.read_combinations().keys.len(),
        }
    }

    /// Returns the label of each group, in index order.
    pub fn list_labels(&self) -> Vec<Option<String>> {
        let mut columns: Vec<Vec<String>> = self.column_labels.iter().map(Labels::to_vec).collect();
        match columns.len() {
            0 => vec![None],
            1 => columns.remove(0).into_iter().map(Some).collect(),
            _ => (self.read_combinations().keys.iter())
                .map(|key| key.iter().zip(&columns).map(|(&index, parts)| &*parts[index as usize]))
                .map(|parts| Some(join_labels(parts)))
                .collect(),
        }
    }

    /// Returns the index of the group with this `label`, if there is one.
    pub fn find_index(&self, label: &str) -> Option<u32> {
        match &self.column_labels[..] {
            [] => Some(0),
            [labels] => labels.find_index(label),
            columns => {
                let parts = Some(split_label(label)).filter(|it| it.len() == columns.len())?;
                let key = columns.iter().zip(&parts).map(|(labels, part)| labels.find_index(part));
                self.read_combinations().indices.get(&*key.collect::<Option<Vec<_>>>()?).copied()
            }
        }
    }

    /// Returns the group of each row of `batch`, or an empty slice if there are no columns. The
    /// batch's first label columns must be this index's. `buffer` may hold the result.
    pub fn index_rows<'a>(&self, batch: &'a Batch, buffer: &'a mut Vec<u32>) -> &'a [u32] {
        let columns = match &batch.labels[..self.column_labels.len()] {
            [] => return &[],
            [labels] => return labels,
            columns => columns,
        };
        let mut key = vec![0; columns.len()];
        let mut find_group = |row: usize, find: &mut dyn FnMut(&[u32]) -> u32| {
            key.iter_mut().zip(columns).for_each(|(index, labels)| *index = labels[row]);
            find(&key)
        };
        let known = self.read_combinations();
        let find_known = &mut |key: &[u32]| known.indices.get(key).copied().unwrap_or(NO_GROUP);
        buffer.clear();
        buffer.extend((0..batch.row_count).map(|row| find_group(row, find_known)));
        drop(known);
        if buffer.contains(&NO_GROUP) {
            let mut all = self.combinations.write().unwrap_or_else(PoisonError::into_inner);
            let find_or_push = &mut |key: &[u32]| {
                all.indices.get(key).copied().unwrap_or_else(|| all.push_key(key))
            };
            for (row, group) in buffer.iter_mut().enumerate().filter(|it| *it.1 == NO_GROUP) {
                *group = find_group(row, find_or_push);
            }
        }
        buffer
    }

    fn read_combinations(&self) -> impl Deref<Target = Combinations> {
        self.combinations.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Combinations {
    fn push_key(&mut self, key: &[u32]) -> u32 {
        let index = self.keys.len() as u32;
        self.keys.push(key.into());
        self.indices.insert(key.into(), index);
        index
    }
}

/// Joins `parts`, with quotes around each one that contains the separator or a quote.
fn join_labels<'a>(parts: impl Iterator<Item = &'a str>) -> String {
    let quote_part = |part: &str| match part.contains([LABEL_SEPARATOR, '"']) {
        true => format!("\"{}\"", part.replace('"', "\"\"")),
        false => part.into(),
    };
    parts.map(quote_part).collect::<Vec<_>>().join(&LABEL_SEPARATOR.to_string())
}

/// The inverse of [`join_labels`].
fn split_label(label: &str) -> Vec<String> {
    let mut is_quoted = false;
    let parts = label.split(move |character| {
        is_quoted ^= character == '"';
        character == LABEL_SEPARATOR && !is_quoted
    });
    let unquote_part = |part: &str| match part.strip_circumfix('"', '"') {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => part.into(),
    };
    parts.map(unquote_part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_labels_are_distinct_and_found_again() {
        let keys = [["a,b", "c"], ["a", "b,c"], ["\"", ""], ["", "5\" x, y"], ["1", "c"]];
        let labels = keys.map(|parts| join_labels(parts.into_iter()));
        assert!(labels.iter().zip(keys).all(|(label, parts)| split_label(label) == parts));
        let index = GroupIndex::new(2, labels.iter().map(|label| Some(&**label)));
        assert_eq!(index.list_labels(), labels.clone().map(Some));
        assert!((0..).zip(&labels).all(|(group, label)| index.find_index(label) == Some(group)));
        assert_eq!(
            ["1.0,c", "1,", "1"].map(|label| index.find_index(label)),
            [Some(4), None, None]
        );
    }
}
