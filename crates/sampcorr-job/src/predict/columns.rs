//! Chooses the columns whose rows are sampled.

use foldhash::{HashMap, HashSet};
use sampcorr::repair::{ColumnDescription, PredictorKind, Usage};
use sampcorr_io::TableReader;
use serde::{Deserialize, Serialize};

use crate::table::{ColumnFinder, describe_column};
use crate::{ColumnIndices, Result, TableProblem};

/// A value column or a predictor. Serialization omits `description`, which sampling does not need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampledColumn {
    /// Its 0-based index in the table.
    pub index: usize,
    pub(super) kind: PredictorKind,
    pub(super) usage: Usage,
    /// Whether it holds the survey weights.
    pub(super) is_weight: bool,
    #[serde(skip)]
    pub(super) description: ColumnDescription,
}

/// The columns of a job's row sample, in the order of the table. There are none if it needs none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SampledColumns(pub Vec<SampledColumn>);

impl SampledColumns {
    /// Lists the value columns at `indices` of `table`, and the `predictors` of a
    /// [`ColumnSelection`](crate::ColumnSelection). Without predictors there is a sample only if
    /// `is_bootstrapped`, for the uncertainty of several imputations.
    ///
    /// # Errors
    ///
    /// One of `predictors` is absent or ambiguous, or the table is a frequency table and has some.
    pub fn new(
        table: &dyn TableReader,
        indices: &ColumnIndices,
        predictors: Option<&[String]>,
        is_bootstrapped: bool,
    ) -> Result<Self> {
        let names = table.column_names();
        let declared = ColumnFinder::new(table).find_lists(predictors.unwrap_or_default())?;
        let declared = HashSet::from_iter(declared);
        if indices.counts.is_some() && !declared.is_empty() {
            return Err(TableProblem::PredictorsOfFrequencyTable.into_error(table.name()));
        }
        let lone_width = 1 + indices.iter_design_columns().count();
        let has_predictors = predictors.map_or(names.len() > lone_width, |names| !names.is_empty());
        if indices.counts.is_some() || !(has_predictors || is_bootstrapped) {
            return Ok(Self::default());
        }

        let mut name_counts = HashMap::<&str, usize>::default();
        names.iter().for_each(|name| *name_counts.entry(name).or_default() += 1);
        let value_columns =
            HashSet::from_iter(indices.columns.iter().copied().chain(indices.weights));
        let numeric_columns = HashSet::from_iter(table.find_numeric_columns());
        let create_column = |index: usize| {
            let usage = match predictors {
                // A model finds its predictors by name.
                _ if name_counts[&*names[index]] > 1 => Usage::Excluded,
                None => Usage::Automatic,
                Some(_) if declared.contains(&index) => Usage::Declared,
                Some(_) => Usage::Excluded,
            };
            let is_value = value_columns.contains(&index);
            (is_value || usage != Usage::Excluded).then(|| {
                let is_number = || {
                    numeric_columns.contains(&index)
                        || table.describe_column(index).temporal_type.is_some()
                };
                let is_numeric = is_value || (!indices.by.contains(&index) && is_number());
                let kind = if is_numeric { PredictorKind::Numeric } else { PredictorKind::Text };
                SampledColumn {
                    index,
                    kind,
                    usage,
                    is_weight: indices.weights == Some(index),
                    description: describe_column(table, index),
                }
            })
        };
        Ok(Self((0..names.len()).filter_map(create_column).collect()))
    }

    /// Returns the index of each column in the table.
    pub fn list_indices(&self) -> Vec<Option<usize>> {
        self.0.iter().map(|column| Some(column.index)).collect()
    }

    /// Returns the index of each column in another `part` of the table, or `None` if `part` lacks
    /// it. `values` pairs the indices of the value columns in the first part and in `part`.
    ///
    /// # Errors
    ///
    /// `part` lacks a declared predictor.
    pub fn match_columns(
        &self,
        part: &dyn TableReader,
        values: impl Iterator<Item = (usize, usize)>,
    ) -> Result<Vec<Option<usize>>> {
        let (finder, values) = (ColumnFinder::new(part), HashMap::from_iter(values));
        let match_column = |column: &SampledColumn| {
            let find = || finder.find_matching(&column.description.name, "first file");
            match (values.get(&column.index), column.usage) {
                (Some(&index), _) => Ok(Some(index)),
                (None, Usage::Declared) => find().map(Some),
                (None, _) => Ok(find().ok().filter(|_| part.column_names().len() > 1)),
            }
        };
        self.0.iter().map(match_column).collect()
    }

    /// Returns the position of the table's column `index`, which must be sampled.
    pub(super) fn get_position(&self, index: usize) -> usize {
        self.0.partition_point(|column| column.index < index)
    }
}
