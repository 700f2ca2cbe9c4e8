//! The options of each column of a job.

use foldhash::HashMap;
use sampcorr::repair::{Kind, Method, Options};
use sampcorr_io::TableReader;

use super::selection::{ColumnFinder, get_names};
use super::{ColumnIndices, ColumnSelection};
use crate::predict::SampledColumns;
use crate::{Result, TableProblem};

/// The options of a job on a table.
#[derive(Clone, Copy, Debug)]
pub struct TableOptions<'a> {
    /// The options of each column without an override. Its seed is that of all columns.
    pub default: &'a Options,
    /// Column names with their options.
    pub overrides: &'a [(String, Options)],
    /// Whether a column that neither `overrides` nor the [`ColumnSelection`] names is skipped.
    pub skips_unlisted: bool,
}

impl<'a> From<&'a Options> for TableOptions<'a> {
    fn from(default: &'a Options) -> Self {
        Self { default, overrides: &[], skips_unlisted: false }
    }
}

/// The columns that a job reads, and the options of each.
pub struct JobColumns<'a> {
    /// The columns.
    pub indices: ColumnIndices,
    pub(crate) default: &'a Options,
    /// An element for each of [`ColumnIndices::columns`].
    pub(crate) requests: Vec<ColumnRequest<'a>>,
    /// Whether the report lists the columns that were not tested.
    pub(crate) lists_skipped: bool,
    /// Those of the [`ColumnSelection`].
    pub(crate) predictors: Option<Vec<String>>,
    /// The columns of dates that a job on the whole table does not read, each with the reason.
    pub(crate) skipped_dates: Vec<(usize, &'static str)>,
}

/// Why a job reads a column.
#[derive(Clone, Copy)]
pub(crate) enum ColumnRequest<'a> {
    /// The user has named it, or it is the only numeric one. It is tested with these options.
    Required(&'a Options),
    /// It is numeric. It is tested with the default options, unless it is no sample.
    Optional,
    /// The overrides omit it, so it is only evidence about the other columns.
    Omitted,
}

impl<'a> JobColumns<'a> {
    /// Resolves `selection` and `options` for a check of `table`. If `selection` names no value
    /// column, the job reads every numeric one.
    ///
    /// # Errors
    ///
    /// A column is absent, ambiguous or has two roles, or no column is numeric.
    pub fn for_check(
        table: &dyn TableReader,
        selection: &ColumnSelection,
        TableOptions { default, overrides, skips_unlisted }: TableOptions<'a>,
    ) -> Result<Self> {
        let (finder, is_whole_table) = (ColumnFinder::new(table), selection.columns.is_empty());
        let mut listed: HashMap<usize, &Options> = HashMap::default();
        for (name, options) in overrides {
            if listed.insert(finder.find(name)?, options).is_some() {
                return Err(TableProblem::ColumnNamedTwice(name.clone()).into_error(table.name()));
            }
        }
        let (dates, mut skipped_dates) = if is_whole_table {
            find_date_columns(table, selection, default)
        } else {
            Default::default()
        };
        let indices = selection.resolve_including(table, listed.keys().copied().chain(dates))?;
        skipped_dates.retain(|(column, _)| !indices.iter_design_columns().any(|it| it == *column));
        let create_request = |column| match listed.get(column) {
            Some(options) => ColumnRequest::Required(options),
            None if is_whole_table && skips_unlisted => ColumnRequest::Omitted,
            None if is_whole_table && indices.columns.len() > 1 => ColumnRequest::Optional,
            None => ColumnRequest::Required(default),
        };
        let requests = indices.columns.iter().map(create_request).collect();
        let predictors = selection.predictors.clone();
        Ok(Self {
            indices,
            default,
            requests,
            lists_skipped: is_whole_table,
            predictors,
            skipped_dates,
        })
    }

    /// Like [`for_check`](Self::for_check), for a repair or a fit.
    ///
    /// # Errors
    ///
    /// `for_check` fails; the default options declare a shape for several columns that the user has
    /// not named; or a frequency table has several value columns, or is to have missing values imputed.
    pub fn for_repair(
        table: &dyn TableReader,
        selection: &ColumnSelection,
        options: TableOptions<'a>,
    ) -> Result<Self> {
        let mut columns = Self::for_check(table, selection, options)?;
        let Self { indices, default, requests, .. } = &columns;
        let has_optional = requests.iter().any(|it| matches!(it, ColumnRequest::Optional));
        let is_tested =
            |(_, request): &(_, &ColumnRequest)| !matches!(request, ColumnRequest::Omitted);
        let tested: Vec<usize> =
            indices.columns.iter().zip(requests).filter(is_tested).map(|it| *it.0).collect();
        let imputes_missing = |slot| columns.get_options(slot).fix.contains(&Kind::Missing);
        let problem = if has_optional && default.is_shape_declared {
            TableProblem::SeveralNumericColumns(get_names(table, &tested))
        } else if indices.counts.is_some() && tested.len() > 1 {
            TableProblem::SeveralFrequencyColumns(get_names(table, &tested))
        } else if indices.counts.is_some() && (0..requests.len()).any(imputes_missing) {
            TableProblem::MissingOfFrequencyTable
        } else {
            columns.lists_skipped &= !default.is_shape_declared;
            return Ok(columns);
        };
        Err(problem.into_error(table.name()))
    }

    /// Returns the columns of `table` whose rows the job samples for `imputation_count` imputations.
    ///
    /// # Errors
    ///
    /// [`SampledColumns::new`] fails.
    pub fn list_sampled_columns(
        &self,
        table: &dyn TableReader,
        imputation_count: usize,
    ) -> Result<SampledColumns> {
        let columns = SampledColumns::new(
            table,
            &self.indices,
            self.predictors.as_deref(),
            imputation_count > 1,
        )?;
        let is_robust = |slot| self.get_options(slot).method == Method::Robust;
        Ok(if (0..self.requests.len()).any(is_robust) {
            columns
        } else {
            SampledColumns::default()
        })
    }

    /// Returns the options of the column at `slot`.
    pub(crate) fn get_options(&self, slot: usize) -> &'a Options {
        match self.requests[slot] {
            ColumnRequest::Required(options) => options,
            ColumnRequest::Optional | ColumnRequest::Omitted => self.default,
        }
    }
}

/// Returns the columns of dates in `table` that a job with `selection` and the `default` options reads
/// although they are not named, and the others with the reason to skip each.
fn find_date_columns(
    table: &dyn TableReader,
    selection: &ColumnSelection,
    default: &Options,
) -> (Vec<usize>, Vec<(usize, &'static str)>) {
    let Options { min, max, step, sentinels, not_applicable, recode, .. } = default;
    let describes_numbers = default.is_shape_declared
        || default.method != Method::Robust
        || selection.counts.is_some()
        || min.or(*max).or(*step).is_some()
        || sentinels.len() + not_applicable.len() + recode.len() > 0;
    let (mut columns, mut skipped) = (Vec::new(), Vec::new());
    let list_all = || Vec::from_iter(0..table.column_names().len());
    for column in selection.numeric_columns.clone().unwrap_or_else(list_all) {
        let metadata = table.describe_column(column);
        if metadata.has_ambiguous_dates {
            skipped.push((column, "its dates may have the day or the month first"));
        } else if metadata.temporal_type.is_some() && describes_numbers {
            skipped
                .push((column, "it holds dates, which these options apply to only if it is named"));
        } else if metadata.temporal_type.is_some() {
            columns.push(column);
        }
    }
    (columns, skipped)
}
