//! Options for single columns: rules files, and settings that name their column.

mod read;
mod setting;
mod write;

use std::path::{Path, PathBuf};

use sampcorr::repair::Options;

use crate::{Error, TableOptions, TableProblem};
pub use setting::Setting;
use setting::{OptionsBuilder, Problem};
pub(crate) use write::write_rules;

/// The options of every column of a job.
#[derive(Clone, Debug)]
pub struct Rules {
    default: Options,
    overrides: Vec<(String, Options)>,
    /// The name of the rules file, with the line of each of its columns. They are the first of
    /// `overrides`.
    file: Option<(String, Vec<usize>)>,
    input_paths: Vec<PathBuf>,
}

/// An invalid setting or rules file.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.format_message(str::to_owned))]
pub struct RuleError {
    origin: Origin,
    problem: Problem,
}

/// The source of a setting.
#[derive(Clone, Debug)]
enum Origin {
    /// An argument, for this column or for all.
    Argument(Option<String>),
    /// A position in a rules file, such as `rules.toml, line 7, columns.age.min`.
    File(String),
}

impl RuleError {
    /// Returns the message, with `format_name` applied to the snake-case name of each argument.
    pub fn format_message(&self, format_name: fn(&str) -> String) -> String {
        match &self.origin {
            Origin::Argument(None) => self.problem.format_message(format_name),
            Origin::Argument(Some(column)) => {
                format!("column \"{column}\": {}", self.problem.format_message(format_name))
            }
            Origin::File(position) => {
                format!("{position}: {}", self.problem.format_message(str::to_owned))
            }
        }
    }

    /// Returns the cause if it is that the rules file cannot be read, and otherwise `Err(self)`.
    pub fn into_io_error(self) -> Result<std::io::Error, Self> {
        if let Problem::Unreadable(error) = self.problem { Ok(error) } else { Err(self) }
    }
}

impl Rules {
    /// Applies `settings` and the rules file at `path` to `default`. With a file, a column that
    /// neither names is skipped.
    ///
    /// Each of these adds to the lists of the one before, and replaces its other values: the
    /// settings without a column; the file's table of a column, completed by the file's top-level
    /// keys; and the settings of that column.
    ///
    /// # Errors
    ///
    /// The file is unreadable or malformed, a key is unknown, or a value is invalid.
    pub fn new(
        default: Options,
        settings: &[Setting],
        path: Option<&Path>,
    ) -> Result<Self, RuleError> {
        let mut shared = OptionsBuilder::new(default);
        for setting in settings.iter().filter(|setting| setting.column.is_none()) {
            shared.apply_setting(setting, Origin::Argument(None))?;
        }
        let file = path.map(read::read_rules_file).transpose()?;
        let default = shared.clone().build(Origin::Argument(None))?;

        let mut columns: Vec<(String, OptionsBuilder, Origin)> = Vec::new();
        for table in file.iter().flat_map(|file| &file.tables) {
            let mut builder = shared.clone();
            for (setting, origin) in &table.rules {
                builder.apply_setting(setting, origin.clone())?;
            }
            columns.push((table.column.clone(), builder, table.origin.clone()));
        }
        for setting in settings {
            let Some(column) = &setting.column else { continue };
            let origin = Origin::Argument(Some(column.clone()));
            let index = columns.iter().position(|(name, ..)| name == column).unwrap_or_else(|| {
                columns.push((column.clone(), shared.clone(), origin.clone()));
                columns.len() - 1
            });
            columns[index].1.apply_setting(setting, origin)?;
        }

        let pmf_paths = columns.iter().map(|(_, builder, _)| builder).chain([&shared]);
        let pmf_paths = pmf_paths.filter_map(|builder| builder.pmf_path.as_deref());
        let mut input_paths: Vec<_> = path.into_iter().chain(pmf_paths).map(Into::into).collect();
        input_paths.dedup();
        let build_override =
            |(name, builder, origin): (_, OptionsBuilder, _)| Ok((name, builder.build(origin)?));
        let overrides = columns.into_iter().map(build_override).collect::<Result<_, _>>()?;
        let file = file.map(|file| (file.name, file.tables.iter().map(|it| it.line).collect()));
        Ok(Self { default, overrides, file, input_paths })
    }

    /// The options of a column that has no rules.
    pub fn default_options(&self) -> &Options {
        &self.default
    }

    /// Iterates the paths of the rules file and of any pmf files.
    pub fn iter_input_paths(&self) -> impl Iterator<Item = &Path> {
        self.input_paths.iter().map(PathBuf::as_path)
    }

    /// If a job's `error` concerns a column name in the rules file, adds its position there.
    pub fn locate_error(&self, error: Error) -> Error {
        let (Error::Unsuitable { problem, .. }, Some((file, lines))) = (&error, &self.file) else {
            return error;
        };
        let (TableProblem::NoSuchColumn { name, .. }
        | TableProblem::NoHeader { name, .. }
        | TableProblem::ColumnNamedTwice(name)
        | TableProblem::AmbiguousName { name, .. }) = problem
        else {
            return error;
        };
        match self.overrides.iter().zip(lines).find(|((column, _), _)| column == name) {
            Some((_, &line)) => {
                let position = read::format_position(file, line, &["columns", name]);
                Error::InRules { position, error: error.into() }
            }
            None => error,
        }
    }
}

impl<'a> From<&'a Rules> for TableOptions<'a> {
    fn from(Rules { default, overrides, file, .. }: &'a Rules) -> Self {
        Self { default, overrides, skips_unlisted: file.is_some() }
    }
}
