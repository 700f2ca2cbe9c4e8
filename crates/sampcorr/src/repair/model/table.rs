//! The models of several columns of one table.

use super::Model;

/// The models of one or more columns, which have the same groups. A model file holds one.
#[derive(Clone, Debug)]
pub struct TableModel {
    /// Not empty.
    pub(super) columns: Vec<Model>,
}

impl TableModel {
    /// Combines the models of `columns`, whose groups are the same combinations of labels of the
    /// columns `by`. They were fitted with `seed`, to a frequency table if it has `counts`. Returns
    /// `None` if there is no column.
    pub fn new(
        mut columns: Vec<Model>,
        by: Vec<String>,
        counts: Option<String>,
        seed: u64,
    ) -> Option<Self> {
        for model in &mut columns {
            (model.by, model.counts, model.seed) = (by.clone(), counts.clone(), seed);
        }
        (!columns.is_empty()).then_some(Self { columns })
    }

    /// Records the name of the column of survey `weights` with which the model was fitted.
    pub fn with_weights(mut self, weights: Option<String>) -> Self {
        self.columns.iter_mut().for_each(|model| model.weights = weights.clone());
        self
    }

    /// The name of the column of survey weights, if it was fitted with them.
    pub fn weights(&self) -> Option<&str> {
        self.columns[0].weights.as_deref()
    }

    /// The model of each column. There is at least one.
    pub fn columns(&self) -> &[Model] {
        &self.columns
    }

    /// The names of the columns whose labels define the groups.
    pub fn by(&self) -> &[String] {
        &self.columns[0].by
    }

    /// The name of the column of counts, if it was fitted to a frequency table.
    pub fn counts(&self) -> Option<&str> {
        self.columns[0].counts.as_deref()
    }
}

impl From<Model> for TableModel {
    fn from(model: Model) -> Self {
        Self { columns: vec![model] }
    }
}
