//! The errors of the jobs on a table.

use sampcorr::repair::InvalidInput;
use sampcorr_io::{UnreadableCell, format_list};

use crate::patch::MAX_IMPUTATION_COUNT;
use crate::text::{OptionFormatter, OptionName, OptionValue};

/// Why a job failed. Data that is too far from its shape is not an error, but a report with a
/// [refusal](crate::Report::format_refusal).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The table cannot be read or written.
    #[error(transparent)]
    Table(sampcorr_io::Error),
    /// The table does not suit the job.
    #[error("{}", problem.format_message(file, |name, _| format!("the option {}", name.as_str())))]
    Unsuitable {
        /// The table's name.
        file: String,
        /// The reason.
        problem: TableProblem,
    },
    /// A column that a rules file names does not suit the job.
    #[error("{position}: {error}")]
    InRules {
        /// The file, the line and the key.
        position: String,
        /// The reason.
        error: Box<Error>,
    },
    /// The options or the values of a column are invalid.
    #[error("{file}, column \"{column}\": {problem}")]
    Invalid {
        /// The table's name.
        file: String,
        /// The column's name.
        column: String,
        /// The reason.
        problem: InvalidInput,
    },
}

/// The result of a job.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a readable table does not suit a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableProblem {
    /// No column has the requested name or position.
    NoSuchColumn {
        /// The requested name.
        name: String,
        /// The numeric columns, or all columns if none is numeric.
        candidates: Vec<String>,
        /// Whether `candidates` are numeric.
        are_numeric: bool,
    },
    /// A column was requested by name, but the table has no header.
    NoHeader {
        /// The requested name.
        name: String,
        /// The number of columns.
        column_count: usize,
    },
    /// Several columns have the requested name.
    AmbiguousName {
        /// The requested name.
        name: String,
        /// The 0-based indices of the columns.
        indices: Vec<usize>,
    },
    /// The table lacks a column of the model, or of the first file of a fit.
    NoMatchingColumn {
        /// The column's name there.
        name: String,
        /// "model" or "first file".
        origin: &'static str,
        /// The table's columns.
        candidates: Vec<String>,
    },
    /// No column was named, and none is numeric.
    NoNumericColumn,
    /// A shape or a sample needs a named column, and these are all numeric.
    SeveralNumericColumns(Vec<String>),
    /// A frequency table is to be repaired in these columns, but has only one set of counts.
    SeveralFrequencyColumns(Vec<String>),
    /// The changed cells of a frequency table were requested.
    ChangesOfFrequencyTable,
    /// The missing values of a frequency table are to be imputed.
    MissingOfFrequencyTable,
    /// Several imputations were requested of a frequency table.
    ImputationsOfFrequencyTable,
    /// Several imputations were requested with an action that draws no values.
    ImputationsWithoutDraws,
    /// The number of imputations is 0 or exceeds the limit.
    ImputationCount(usize),
    /// Predictors were named for a frequency table.
    PredictorsOfFrequencyTable,
    /// Predictors were named for a model, whose own are fixed.
    PredictorsOfModel,
    /// The table lacks a predictor of the model.
    NoPredictor {
        /// The predictor's name.
        name: String,
        /// The column that is imputed from it.
        column: String,
    },
    /// Survey weights were given for a frequency table.
    WeightsOfFrequencyTable,
    /// A survey weight is missing or out of range.
    InvalidWeight {
        /// The name of the column of weights.
        column: String,
        /// The line or the row, such as "line 5".
        location: String,
        /// The cell.
        text: String,
    },
    /// A fit has skipped every column.
    NoColumnToFit,
    /// The model lacks a requested column.
    ColumnNotInModel {
        /// The requested name.
        name: String,
        /// The model's columns.
        candidates: Vec<String>,
    },
    /// The column with this name has two of the roles values, groups, counts and weights.
    ColumnGivenTwice(String),
    /// A column has options under this name or position, and under another.
    ColumnNamedTwice(String),
    /// The number of group columns is not that of the model, which has these.
    GroupsDifferFromModel(Vec<String>),
    /// The number of value columns exceeds this limit.
    TooManyColumns(usize),
    /// The number of groups exceeds this limit.
    TooManyGroups(usize),
    /// The counts of a frequency table add up to more than 2^53.
    CountOverflow,
    /// No cell of a value column is a number.
    NoNumbers {
        /// The column's name.
        column: String,
        /// Its first unreadable cell, and what the cell's `line` counts.
        example: Option<(UnreadableCell, &'static str)>,
    },
}

impl Error {
    /// Returns the message, with each option that it names formatted by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        match self {
            Self::Unsuitable { file, problem } => problem.format_message(file, format_option),
            Self::InRules { position, error } => {
                format!("{position}: {}", error.format_message(format_option))
            }
            _ => self.to_string(),
        }
    }
}

/// Recovers a job's error from a callback that a reader or writer has called.
impl From<sampcorr_io::Error> for Error {
    fn from(error: sampcorr_io::Error) -> Self {
        let sampcorr_io::Error::Callback(cause) = error else { return Self::Table(error) };
        let wrap = |cause| Self::Table(sampcorr_io::Error::Callback(cause));
        cause.downcast().map_or_else(wrap, |error| *error)
    }
}

impl From<Error> for sampcorr_io::Error {
    fn from(error: Error) -> Self {
        if let Error::Table(error) = error { error } else { Self::Callback(Box::new(error)) }
    }
}

impl TableProblem {
    /// Returns the error for this problem in the table named `file`.
    pub fn into_error(self, file: &str) -> Error {
        Error::Unsuitable { file: file.into(), problem: self }
    }

    fn format_message(&self, file: &str, format_option: OptionFormatter) -> String {
        let [column_option, by_option, counts_option, imputations_option] =
            [OptionName::Column, OptionName::By, OptionName::Counts, OptionName::Imputations]
                .map(|name| format_option(name, OptionValue::Unspecified));
        let weights_option = format_option(OptionName::Weights, OptionValue::Unspecified);
        let predicate = match self {
            Self::NoSuchColumn { name, candidates, are_numeric } => format!(
                "has no column \"{name}\"; its {}{} {}",
                if *are_numeric { "numeric " } else { "" },
                if candidates.len() == 1 { "column is" } else { "columns are" },
                format_list(candidates)
            ),
            Self::NoHeader { name, column_count } => format!(
                "has no column \"{name}\": no header was found, so give a position from 1 to \
                 {column_count}, or {}",
                format_option(OptionName::Header, OptionValue::Enabled)
            ),
            Self::AmbiguousName { name, indices } => format!(
                "has {} columns named \"{name}\"; choose one by its position: {}",
                indices.len(),
                format_list(indices.iter().map(|index| index + 1))
            ),
            Self::NoMatchingColumn { name, origin, candidates } => format!(
                "has no column \"{name}\", which is the {origin}'s; its columns are {}",
                format_list(candidates)
            ),
            Self::NoNumericColumn => "has no column that is mostly numbers".into(),
            Self::SeveralNumericColumns(names) => format!(
                "has several numeric columns; choose one of {} with {column_option}",
                format_list(names)
            ),
            Self::ColumnNamedTwice(name) => format!(
                "has one column whose options are given twice, as \"{name}\" and under another \
                 name or position; use one spelling"
            ),
            Self::ColumnGivenTwice(name) => format!(
                "needs different columns for the values, {by_option}, {counts_option} and \
                 {weights_option}, but \"{name}\" is given twice"
            ),
            Self::SeveralFrequencyColumns(names) => format!(
                "is a frequency table, whose counts can follow the repair of only one column; \
                 choose one of {} with {column_option}",
                format_list(names)
            ),
            Self::ChangesOfFrequencyTable => format!(
                "is a frequency table, whose repair moves counts between rows; it has no list of \
                 changed cells, but {} keeps the old counts beside the new ones",
                format_option(OptionName::Action, OptionValue::Text("append"))
            ),
            Self::ImputationsOfFrequencyTable => format!(
                "is a frequency table, whose repair draws no values; {imputations_option} needs one \
                 row for each observation"
            ),
            Self::MissingOfFrequencyTable => format!(
                "is a frequency table; {} needs one row for each observation",
                format_option(OptionName::Fix, OptionValue::Text("missing"))
            ),
            Self::ImputationsWithoutDraws => {
                let [append, replace] = ["append", "replace"]
                    .map(|action| format_option(OptionName::Action, OptionValue::Text(action)));
                return format!(
                    "{imputations_option} needs {append} or {replace}, which draw values"
                );
            }
            Self::ImputationCount(count) => {
                return format!(
                    "{imputations_option} must be from 1 to {MAX_IMPUTATION_COUNT}, but is {count}"
                );
            }
            Self::PredictorsOfFrequencyTable => format!(
                "is a frequency table, whose repair draws no values; {} needs one row for each \
                 observation",
                format_option(OptionName::Predictors, OptionValue::Unspecified)
            ),
            Self::PredictorsOfModel => {
                return format!(
                    "a model's predictors are chosen when it is fitted; only {} can be applied",
                    format_option(OptionName::Predictors, OptionValue::Text("none"))
                );
            }
            Self::NoPredictor { name, column } => format!(
                "has no column \"{name}\", from which the model imputes \"{column}\"; add it, or \
                 ignore all predictors with {}",
                format_option(OptionName::Predictors, OptionValue::Text("none"))
            ),
            Self::WeightsOfFrequencyTable => {
                format!("cannot have both {counts_option} and {weights_option}")
            }
            Self::InvalidWeight { column, location, text } => {
                return format!(
                    "{file}, {location}: the weight \"{text}\" in column \"{column}\" must be 0, \
                     or a number from 1e-15 to 1e15"
                );
            }
            Self::NoColumnToFit => format!(
                "has no column to fit, apart from identifiers and constants; name one with \
                 {column_option}"
            ),
            Self::ColumnNotInModel { name, candidates } => format!(
                "has no fitted column \"{name}\"; the model is of {}",
                format_list(candidates)
            ),
            Self::GroupsDifferFromModel(names) if !names.is_empty() => format!(
                "needs as many columns in {by_option} as the model has, which are {}",
                format_list(names)
            ),
            Self::GroupsDifferFromModel(_) => {
                format!("cannot be repaired by groups: the model was fitted without {by_option}")
            }
            Self::TooManyColumns(limit) => {
                format!("has more than {limit} columns to check; choose some with {column_option}")
            }
            Self::TooManyGroups(limit) => {
                format!("has more than {limit} groups; {by_option} needs a column of categories")
            }
            Self::CountOverflow => "has counts that add up to more than 2^53".into(),
            Self::NoNumbers { column, example: None } => {
                format!("has no numbers in column \"{column}\"")
            }
            Self::NoNumbers {
                column,
                example: Some((UnreadableCell { line, text }, row_noun)),
            } => {
                return format!(
                    "{file}, {row_noun} {line}: \"{text}\" is not a number, nor is any other cell \
                     of column \"{column}\""
                );
            }
        };
        format!("{file} {predicate}")
    }
}
