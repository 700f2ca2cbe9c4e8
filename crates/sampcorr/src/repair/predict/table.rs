//! The sampled rows from which conditional models are fitted.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::predictor::{Code, Predictor, PredictorKind, decode_cell};

/// Whether a column may inform the imputation of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    /// It is never a predictor.
    Excluded,
    /// It is a predictor unless it appears to be derived from the imputed column.
    Automatic,
    /// The user has named it as a predictor.
    Declared,
}

/// One column of a [`TrainingTable`].
#[derive(Clone, Debug)]
pub struct TrainingColumn {
    /// The name under which a model stores it.
    pub name: String,
    /// Whether the cells are numbers or hashes of labels.
    pub kind: PredictorKind,
    /// Whether it may be a predictor.
    pub usage: Usage,
    /// The values that are not measurements.
    pub codes: Vec<Code>,
    /// The reported value in each sampled row.
    pub cells: Vec<f64>,
}

/// A uniform sample of a table's rows in random order, such as a
/// [`RowSample`](crate::repair::RowSample) gives.
#[derive(Debug)]
pub struct TrainingTable {
    pub(super) columns: Vec<TrainingColumn>,
    /// The weight of each row. Their mean is 1.
    pub(super) weights: Vec<f32>,
    /// The number of the table's rows that one sampled row stands for.
    pub(super) expansion_factor: f64,
    encoded_columns: Vec<OnceLock<Option<EncodedColumn>>>,
}

#[derive(Debug)]
pub(super) struct EncodedColumn {
    pub predictor: Predictor,
    /// The bin of each sampled row.
    pub bins: Vec<u16>,
}

impl TrainingTable {
    /// Creates the sample with these `columns`, of a table that has `table_row_count` rows.
    ///
    /// # Panics
    ///
    /// The columns differ in length.
    pub fn new(columns: Vec<TrainingColumn>, table_row_count: u64) -> Self {
        let row_count = columns.first().map_or(0, |column| column.cells.len());
        assert!(columns.iter().all(|it| it.cells.len() == row_count), "columns differ in length");
        Self {
            encoded_columns: columns.iter().map(|_| OnceLock::new()).collect(),
            columns,
            weights: vec![1.0; row_count],
            expansion_factor: (table_row_count as f64 / row_count.max(1) as f64).max(1.0),
        }
    }

    /// Weights the rows of every fit. One of `weights` that is not a positive number counts as 0.
    ///
    /// # Panics
    ///
    /// `weights` does not have one element for each row.
    pub fn set_weights(&mut self, weights: &[f64]) {
        assert_eq!(weights.len(), self.weights.len(), "each row needs one weight");
        let valid = || weights.iter().map(|&it| if it > 0.0 && it.is_finite() { it } else { 0.0 });
        let mean = (valid().sum::<f64>() / weights.len() as f64).max(f64::MIN_POSITIVE);
        self.weights = valid().map(|weight| (weight / mean) as f32).collect();
    }

    /// The columns.
    pub fn columns(&self) -> &[TrainingColumn] {
        &self.columns
    }

    /// Replaces the `usage` and the `codes` of the column at `index`.
    pub fn describe_column(&mut self, index: usize, usage: Usage, codes: Vec<Code>) {
        let column = &mut self.columns[index];
        if column.codes != codes {
            self.encoded_columns[index].take();
        }
        (column.usage, column.codes) = (usage, codes);
    }

    pub(super) fn row_count(&self) -> usize {
        self.weights.len()
    }

    /// Returns the value of `column` in `row`, or NaN if it is empty or a code for a missing value.
    #[inline]
    pub(super) fn get_value(&self, column: usize, row: usize) -> f64 {
        let TrainingColumn { codes, cells, .. } = &self.columns[column];
        decode_cell(codes, cells[row])
    }

    /// Returns the encoding of the column at `index`, unless it cannot be a predictor.
    pub(super) fn get_encoded_column(&self, index: usize) -> Option<&EncodedColumn> {
        let TrainingColumn { name, kind, usage, codes, cells } = &self.columns[index];
        let encode = || {
            let predictor = Predictor::new(name, *kind, codes, cells)?;
            let bins = cells.iter().map(|&cell| predictor.find_bin(cell)).collect();
            Some(EncodedColumn { predictor, bins })
        };
        let cache = (*usage != Usage::Excluded).then_some(&self.encoded_columns[index])?;
        cache.get_or_init(encode).as_ref()
    }

    /// Iterates the columns that can be predictors of the one at `target`, with their indices.
    pub(super) fn iter_candidates(&self, target: usize) -> impl Iterator<Item = Candidate<'_>> {
        (0..self.columns.len()).filter(move |&column| column != target).filter_map(|column| {
            let EncodedColumn { predictor, bins } = self.get_encoded_column(column)?;
            Some(Candidate { column, predictor, bins })
        })
    }

    /// Returns the features of `rows` for these `predictors`.
    pub(super) fn build_features(&self, predictors: &[Candidate], rows: &[usize]) -> Features {
        let mut features = Features::new(rows.len());
        for Candidate { column, predictor, .. } in predictors {
            let cells = &self.columns[*column].cells;
            features.add_predictor(predictor, rows.iter().map(|&row| cells[row]));
        }
        features
    }
}

/// A column of the table that can be a predictor.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub column: usize,
    pub predictor: &'a Predictor,
    /// The bin of each sampled row.
    pub bins: &'a [u16],
}
