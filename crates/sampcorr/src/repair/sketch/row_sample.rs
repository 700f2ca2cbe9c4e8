//! A bounded, mergeable, uniform sample of the rows of a table.

use serde::{Deserialize, Serialize};

use crate::repair::impute::mix_word;

const MIN_ROW_COUNT: usize = 1 << 9;
const MAX_ROW_COUNT: usize = 1 << 15;
/// The limit on the cells of a sample that has more than [`MIN_ROW_COUNT`] rows.
const MAX_CELL_COUNT: usize = 1 << 21;

/// The rows of a table that have the smallest keys.
///
/// A key is a hash of the row's record number, so the sample depends neither on the order in which
/// rows are added nor on how they are divided among samples that are then merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowSample {
    capacity: usize,
    /// No row with a larger key can be among the `capacity` smallest.
    max_key: u64,
    keys: Vec<u64>,
    columns: Vec<Vec<f64>>,
}

impl RowSample {
    /// Creates an empty sample of a table with `column_count` columns. A wider one gets fewer rows.
    pub fn new(column_count: usize) -> Self {
        Self {
            capacity: (MAX_CELL_COUNT / column_count.max(1)).clamp(MIN_ROW_COUNT, MAX_ROW_COUNT),
            max_key: u64::MAX,
            keys: Vec::new(),
            columns: vec![Vec::new(); column_count],
        }
    }

    /// Returns the key of the row numbered `record`. Different numbers have different keys.
    #[inline]
    pub fn get_key(record: u64) -> u64 {
        mix_word(record)
    }

    /// The largest key that can still enter the sample. Other rows need not be read.
    pub fn max_key(&self) -> u64 {
        self.max_key
    }

    /// Adds the rows with these `keys`. Each of `columns` has a cell for each key.
    ///
    /// # Panics
    ///
    /// The number of `columns`, or the length of one, is wrong.
    pub fn add_rows(&mut self, keys: &[u64], columns: &[Vec<f64>]) {
        assert_eq!(columns.len(), self.columns.len(), "wrong number of columns");
        self.keys.extend(keys);
        for (column, cells) in self.columns.iter_mut().zip(columns) {
            assert_eq!(cells.len(), keys.len(), "each column needs one cell for each key");
            column.extend(cells);
        }
        if self.keys.len() > self.capacity + self.capacity / 2 {
            self.max_key = *self.keys.clone().select_nth_unstable(self.capacity - 1).1;
            let rows = (0..self.keys.len()).filter(|&row| self.keys[row] <= self.max_key);
            self.retain_rows(&Vec::from_iter(rows));
        }
    }

    /// Adds the rows of `other`, a sample of other rows of the same table.
    pub fn merge(&mut self, other: &Self) {
        self.add_rows(&other.keys, &other.columns);
    }

    /// Replaces each cell of the column at `index` by its image under `map`.
    pub fn map_column(&mut self, index: usize, map: impl Fn(f64) -> f64) {
        self.columns[index].iter_mut().for_each(|cell| *cell = map(*cell));
    }

    /// Returns the sampled cells of each column, in ascending order of key. Any prefix of these
    /// rows is a uniform sample too.
    pub fn into_columns(mut self) -> Vec<Vec<f64>> {
        let mut rows: Vec<(u64, usize)> = self.keys.iter().copied().zip(0..).collect();
        rows.sort_unstable();
        self.retain_rows(&Vec::from_iter(rows.iter().take(self.capacity).map(|row| row.1)));
        self.columns
    }

    fn retain_rows(&mut self, rows: &[usize]) {
        self.keys = rows.iter().map(|&row| self.keys[row]).collect();
        for column in &mut self.columns {
            *column = rows.iter().map(|&row| column[row]).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_ROW_COUNT, RowSample};

    fn sample_records(records: impl Iterator<Item = u64>, batch_size: usize) -> RowSample {
        let mut sample = RowSample::new(1);
        for batch in Vec::from_iter(records).chunks(batch_size) {
            let keys = Vec::from_iter(batch.iter().copied().map(RowSample::get_key));
            sample.add_rows(&keys, &[batch.iter().map(|&record| record as f64).collect()]);
        }
        sample
    }

    #[test]
    fn sample_holds_the_smallest_keys_in_any_order_and_partition() {
        let mut expected = Vec::from_iter(0..200_000);
        expected.sort_by_key(|&record| RowSample::get_key(record));
        let expected = Vec::from_iter(expected[..MAX_ROW_COUNT].iter().map(|&it| it as f64));

        let mut merged = sample_records((70_000..200_000).rev(), 777);
        merged.merge(&sample_records(0..70_000, 4096));
        assert_eq!(merged.into_columns()[0], expected);
        assert_eq!(sample_records(0..200_000, 1000).into_columns()[0], expected);
    }
}
