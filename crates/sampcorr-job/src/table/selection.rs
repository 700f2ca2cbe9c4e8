//! Resolves the columns that the user names to those of a table.

use foldhash::{HashMap, HashSet};
use sampcorr::repair::{Model, TableModel};
use sampcorr_io::{ReadRequest, TableReader};
use serde::{Deserialize, Serialize};

use crate::{Result, TableProblem};

/// Columns by name, or by 1-based position.
#[derive(Clone, Debug, Default)]
pub struct ColumnSelection {
    /// The value columns. If there are none, the job selects them.
    pub columns: Vec<String>,
    /// The columns whose labels define the groups. An element that names no column may list
    /// several, with commas between them.
    pub by: Vec<String>,
    /// The counts of a frequency table.
    pub counts: Option<String>,
    /// The survey weights.
    pub weights: Option<String>,
    /// The columns that inform an imputation, listed as in `by`. By default every usable one does.
    pub predictors: Option<Vec<String>>,
    /// The indices from which the job selects its value columns, if the caller knows the columns'
    /// types. By default they are those of the columns that are mostly numbers.
    pub numeric_columns: Option<Vec<usize>>,
}

/// The 0-based indices of the columns of a [`ColumnSelection`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnIndices {
    /// The value columns. An index into this list is a *slot*.
    pub columns: Vec<usize>,
    /// The columns whose labels define the groups.
    pub by: Vec<usize>,
    /// The counts of a frequency table.
    pub counts: Option<usize>,
    /// The survey weights.
    pub weights: Option<usize>,
}

impl ColumnIndices {
    /// Returns the column that the repair of the values at `slot` changes: the counts if there are
    /// any, and else the values.
    pub fn get_target(&self, slot: usize) -> usize {
        self.counts.unwrap_or(self.columns[slot])
    }

    /// Returns the request that reads these columns, with the groups as its label columns and the
    /// weights after the value columns.
    pub fn to_request(&self) -> ReadRequest {
        let Self { mut columns, by, counts, weights } = self.clone();
        columns.extend(weights);
        ReadRequest { columns, label_columns: by, counts, ..ReadRequest::default() }
    }

    /// Iterates the columns of the groups, the counts and the weights.
    pub(crate) fn iter_design_columns(&self) -> impl Iterator<Item = usize> {
        self.by.iter().chain(&self.counts).chain(&self.weights).copied()
    }
}

impl ColumnSelection {
    /// Finds the named columns in `table`. If there are no value columns, it selects every numeric
    /// column that holds no groups, counts or weights.
    ///
    /// # Errors
    ///
    /// A column is absent, ambiguous or has two roles, or no column is numeric.
    pub fn resolve_all(&self, table: &dyn TableReader) -> Result<ColumnIndices> {
        self.resolve_including(table, [])
    }

    /// Like [`resolve_all`](Self::resolve_all), with `extra_columns` counted as numeric.
    pub(super) fn resolve_including(
        &self,
        table: &dyn TableReader,
        extra_columns: impl IntoIterator<Item = usize>,
    ) -> Result<ColumnIndices> {
        let mut indices = self.resolve_names(&ColumnFinder::new(table))?;
        if indices.columns.is_empty() {
            let is_unused = |column: &usize| !indices.iter_design_columns().any(|it| it == *column);
            let unused: Vec<usize> = (0..table.column_names().len()).filter(is_unused).collect();
            let is_number = |column: &usize| table.describe_column(*column).temporal_type.is_none();
            let find_numeric = || match &self.numeric_columns {
                Some(columns) => columns.iter().copied().filter(is_number).collect(),
                None => table.find_numeric_columns(),
            };
            let numeric = if unused.len() == 1 { unused } else { find_numeric() };
            indices.columns = numeric.into_iter().chain(extra_columns).filter(is_unused).collect();
            indices.columns.sort_unstable();
            indices.columns.dedup();
        }
        if indices.columns.is_empty() {
            return Err(TableProblem::NoNumericColumn.into_error(table.name()));
        }
        require_distinct_roles(table, indices)
    }

    /// Finds the named columns in `table`, and takes the omitted names from `model`. Also returns
    /// the model of each value column. The model of a single column applies to a column of any name.
    ///
    /// # Errors
    ///
    /// A column is absent, ambiguous, has two roles or is not in `model`, or the number of group
    /// columns is not that of `model`.
    pub fn resolve_for_model<'a>(
        &self,
        table: &dyn TableReader,
        model: &'a TableModel,
    ) -> Result<(ColumnIndices, Vec<&'a Model>)> {
        let finder = ColumnFinder::new(table);
        let mut indices = self.resolve_names(&finder)?;
        let models: Vec<&Model> = match (model.columns(), &indices.columns[..]) {
            (models, []) => {
                indices.columns = finder.match_all(models.iter().map(Model::column), "model")?;
                models.iter().collect()
            }
            ([model], [_]) => vec![model],
            (_, columns) => (columns.iter())
                .map(|&column| select_column_model(model, Some(&table.column_names()[column])))
                .collect::<std::result::Result<_, _>>()
                .map_err(|problem| problem.into_error(table.name()))?,
        };
        // A table without the model's counts has one row for each observation.
        let counts = model.counts().and_then(|name| finder.find_matching(name, "model").ok());
        indices.counts = indices.counts.or(counts.filter(|it| !indices.columns.contains(it)));
        // In new data, weights affect only the report.
        let weights = model.weights().and_then(|name| finder.find_matching(name, "model").ok());
        let is_usable = |it: &usize| indices.counts.is_none() && !indices.columns.contains(it);
        indices.weights = indices.weights.or(weights.filter(is_usable));
        if indices.by.is_empty() {
            indices.by = finder.match_all(model.by().iter().map(String::as_str), "model")?;
        }
        let problem = if indices.by.len() != model.by().len() {
            TableProblem::GroupsDifferFromModel(model.by().to_vec())
        } else if indices.counts.is_some() && models.len() > 1 {
            TableProblem::SeveralFrequencyColumns(get_names(table, &indices.columns))
        } else {
            return Ok((require_distinct_roles(table, indices)?, models));
        };
        Err(problem.into_error(table.name()))
    }

    fn resolve_names(&self, finder: &ColumnFinder) -> Result<ColumnIndices> {
        let mut indices = ColumnIndices {
            by: finder.find_lists(&self.by)?,
            counts: self.counts.as_ref().map(|name| finder.find(name)).transpose()?,
            weights: self.weights.as_ref().map(|name| finder.find(name)).transpose()?,
            columns: finder.find_all(self.columns.iter().map(String::as_str))?,
        };
        let mut seen = HashSet::default();
        indices.columns.retain(|&column| seen.insert(column));
        Ok(indices)
    }
}

/// Finds the columns of a table by name.
pub(crate) struct ColumnFinder<'a> {
    table: &'a dyn TableReader,
    indices_by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> ColumnFinder<'a> {
    pub fn new(table: &'a dyn TableReader) -> Self {
        let mut indices_by_name = HashMap::<_, Vec<_>>::default();
        for (index, name) in table.column_names().iter().enumerate() {
            indices_by_name.entry(&**name).or_default().push(index);
        }
        Self { table, indices_by_name }
    }

    /// Implements [`find_column`].
    pub fn find(&self, name: &str) -> Result<usize> {
        let (table, names) = (self.table, self.table.column_names());
        let normalized = normalize_name(name);
        let indices = self.indices_by_name.get(name).cloned().unwrap_or_else(|| {
            (0..names.len()).filter(|&index| normalize_name(&names[index]) == normalized).collect()
        });
        let name = name.to_owned();
        let problem = match (&indices[..], normalized.parse::<usize>()) {
            (&[column], _) => return Ok(column),
            ([], Ok(position)) if (1..=names.len()).contains(&position) => return Ok(position - 1),
            ([], _) if !table.has_header() => {
                TableProblem::NoHeader { name, column_count: names.len() }
            }
            ([], _) => {
                let numeric = get_names(table, &table.find_numeric_columns());
                let are_numeric = !numeric.is_empty();
                let candidates = if are_numeric { numeric } else { names.to_vec() };
                TableProblem::NoSuchColumn { name, candidates, are_numeric }
            }
            _ => TableProblem::AmbiguousName { name, indices },
        };
        Err(problem.into_error(table.name()))
    }

    /// Finds the column that each of `lists` names, or else those that it separates with commas.
    pub fn find_lists(&self, lists: &[String]) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for names in lists {
            match self.find(names) {
                Ok(column) => columns.push(column),
                Err(_) => columns.extend(self.find_all(names.split(','))?),
            }
        }
        Ok(columns)
    }

    fn find_all<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<Vec<usize>> {
        names.map(|name| self.find(name)).collect()
    }

    /// Returns the column that has the `name` of a column in `origin`. A position there says
    /// nothing about this table, unless it has only one column.
    pub fn find_matching(&self, name: &str, origin: &'static str) -> Result<usize> {
        let names = self.table.column_names();
        let column = if is_bare_list(self.table) { 0 } else { self.find(name)? };
        if names.len() == 1 || normalize_name(&names[column]) == normalize_name(name) {
            return Ok(column);
        }
        Err(self.create_mismatch_error(name, origin))
    }

    /// Calls [`find_matching`](Self::find_matching) for each of `names`, and returns distinct
    /// columns. A name that occurs equally often in both tables is matched in order.
    pub fn match_all<'n>(
        &self,
        names: impl Iterator<Item = &'n str> + Clone,
        origin: &'static str,
    ) -> Result<Vec<usize>> {
        let mut name_counts = HashMap::<&str, usize>::default();
        names.clone().for_each(|name| *name_counts.entry(name).or_default() += 1);
        let mut used = HashSet::default();
        let match_name = |name: &str| {
            let column = match self.indices_by_name.get(name) {
                Some(indices) if indices.len() == name_counts[name] => {
                    indices.iter().copied().find(|index| !used.contains(index))
                }
                _ => Some(self.find_matching(name, origin)?),
            };
            let column = column.filter(|&column| used.insert(column));
            column.ok_or_else(|| self.create_mismatch_error(name, origin))
        };
        names.map(match_name).collect()
    }

    fn create_mismatch_error(&self, name: &str, origin: &'static str) -> crate::Error {
        let (name, candidates) = (name.into(), self.table.column_names().to_vec());
        TableProblem::NoMatchingColumn { name, origin, candidates }.into_error(self.table.name())
    }
}

/// Returns the index of the column of `table` with exactly this `name`; else with this name apart
/// from case and surrounding spaces; else at this 1-based position.
///
/// # Errors
///
/// No column matches, or several do.
pub fn find_column(table: &dyn TableReader, name: &str) -> Result<usize> {
    ColumnFinder::new(table).find(name)
}

/// Returns the part of `model` for the column with exactly this `name`, or else with this name
/// apart from case and surrounding spaces. Without a `name`, returns the only part.
///
/// # Errors
///
/// `model` has no such column, or has several and there is no `name`.
pub fn select_column_model<'a>(
    model: &'a TableModel,
    name: Option<&str>,
) -> std::result::Result<&'a Model, TableProblem> {
    let models = || model.columns().iter();
    let list_names = || models().map(|model| model.column().into()).collect();
    match (name, model.columns()) {
        (None, [model]) => Ok(model),
        (None, _) => Err(TableProblem::SeveralNumericColumns(list_names())),
        (Some(name), _) => (models().find(|model| model.column() == name))
            .or_else(|| models().find(|it| normalize_name(it.column()) == normalize_name(name)))
            .ok_or_else(|| TableProblem::ColumnNotInModel {
                name: name.into(),
                candidates: list_names(),
            }),
    }
}

/// Whether `table` is one column without a header.
pub fn is_bare_list(table: &dyn TableReader) -> bool {
    !table.has_header() && table.column_names().len() == 1
}

fn normalize_name(name: &str) -> String {
    name.trim().to_lowercase()
}

pub(super) fn get_names(table: &dyn TableReader, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| table.column_names()[column].clone()).collect()
}

fn require_distinct_roles(
    table: &dyn TableReader,
    indices: ColumnIndices,
) -> Result<ColumnIndices> {
    let has_two_roles = |column: &usize| {
        let design_count = indices.iter_design_columns().filter(|it| it == column).count();
        design_count > 1 || indices.columns.contains(column)
    };
    let repeated = indices.iter_design_columns().find(has_two_roles);
    let problem = match repeated {
        Some(column) => TableProblem::ColumnGivenTwice(table.column_names()[column].clone()),
        None if indices.counts.is_some() && indices.weights.is_some() => {
            TableProblem::WeightsOfFrequencyTable
        }
        None => return Ok(indices),
    };
    Err(problem.into_error(table.name()))
}
