//! Parses the value of one option, in the syntax that the command and rules files share.

use std::path::{Path, PathBuf};

use sampcorr::repair::{InvalidInput, Options};
use sampcorr::shape::{PmfTable, Shape};
use sampcorr_io::{parse_timestamp, read_pmf};

use super::{Origin, RuleError};
use crate::report::list_fix_words;

/// The options that a column can have of its own, in snake case.
pub(super) const KEYS: [&str; 14] = [
    "role",
    "shape",
    "min",
    "max",
    "step",
    "sentinel",
    "not_applicable",
    "recode",
    "keep",
    "heaping",
    "method",
    "fix",
    "max_change",
    "delta",
];

/// The value of one option, for one column or for all.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The column's name or 1-based position.
    pub column: Option<String>,
    /// The option's name, in snake case.
    pub key: String,
    /// One value, or a comma-separated list.
    pub value: String,
}

impl Setting {
    /// Parses `argument`, a value of the option `key` with an optional prefix `COLUMN=`.
    pub fn from_argument(key: &str, argument: &str) -> Self {
        // A name may contain any character, so the length of the value is found from its syntax.
        let separator = match key {
            "recode" if parse_pairs(key, argument).is_ok() => None,
            "recode" => (argument.match_indices('=').map(|(index, _)| index))
                .find(|index| parse_pairs(key, &argument[index + 1..]).is_ok()),
            _ => argument.rfind('='),
        };
        let column = separator.map(|index| argument[..index].into());
        let value = argument[separator.map_or(0, |index| index + 1)..].into();
        Self { column, key: key.into(), value }
    }
}

/// Why a setting or a rules file is invalid.
#[derive(Debug)]
pub(super) enum Problem {
    Invalid(InvalidInput),
    /// An item of the option `key` is not in the `expected` form.
    Malformed {
        key: String,
        expected: &'static str,
        item: String,
    },
    UnknownKey(String),
    Unreadable(std::io::Error),
    /// A message that names no option.
    Other(String),
}

impl From<InvalidInput> for Problem {
    fn from(error: InvalidInput) -> Self {
        Self::Invalid(error)
    }
}

impl Problem {
    pub fn format_message(&self, format_name: fn(&str) -> String) -> String {
        match self {
            Self::Invalid(error) => error.format_message(format_name),
            Self::Malformed { key, expected, item } => {
                format!("{} takes {expected}, but got {item:?}", format_name(key))
            }
            Self::UnknownKey(key) => {
                format!("{key:?} is no option of a column; those are {}", KEYS.join(", "))
            }
            Self::Unreadable(error) => format!("cannot be read: {error}"),
            Self::Other(message) => message.clone(),
        }
    }
}

/// Accumulates the settings of one column.
#[derive(Clone)]
pub(super) struct OptionsBuilder {
    options: Options,
    /// `None` while `fix` has its default.
    fix_words: Option<Vec<String>>,
    /// The key and the origin of each setting, for the errors of `build`.
    origins: Vec<(String, Origin)>,
    pub pmf_path: Option<PathBuf>,
}

impl OptionsBuilder {
    pub fn new(options: Options) -> Self {
        let has_default_fix = options.fix == Options::default().fix;
        let fix_words = (!has_default_fix || !options.fix_suspected.is_empty())
            .then(|| list_fix_words(&options));
        Self { options, fix_words, origins: Vec::new(), pmf_path: None }
    }

    /// Appends the items of `setting` to its list, or replaces its single value.
    pub fn apply_setting(&mut self, setting: &Setting, origin: Origin) -> Result<(), RuleError> {
        self.origins.push((setting.key.clone(), origin.clone()));
        self.set_option(&setting.key, &setting.value)
            .map_err(|problem| RuleError { origin, problem })
    }

    fn set_option(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        let options = &mut self.options;
        let parse_values =
            || split_items(value).map(|item| parse_value(key, item)).collect::<Result<Vec<_>, _>>();
        match key {
            "role" => options.role = Some(value.parse()?),
            "shape" => {
                self.pmf_path = parse_pmf_path(value).map(Into::into);
                (options.shape, options.is_shape_declared) = (parse_shape(value)?, true);
            }
            "min" => options.min = Some(parse_value(key, value)?),
            "max" => options.max = Some(parse_value(key, value)?),
            "step" => options.step = Some(parse_number(key, value)?),
            "sentinel" => options.sentinels.extend(parse_values()?),
            "not_applicable" => options.not_applicable.extend(parse_values()?),
            "recode" => {
                let mut pairs = parse_pairs(key, value)?;
                pairs.retain(|pair| !options.recode.contains(pair));
                options.recode.extend(pairs);
            }
            "keep" => options.keep.extend(parse_values()?),
            "heaping" => options.heaping = if value.is_empty() { "off" } else { value }.parse()?,
            "method" => options.method = value.parse()?,
            "fix" => {
                let words = self.fix_words.get_or_insert_default();
                words.extend(split_items(value).map(String::from));
                options.set_fix(words)?;
            }
            "max_change" => options.max_change = parse_number(key, value)?,
            "delta" => options.delta = parse_number(key, value)?,
            _ => return Err(Problem::UnknownKey(key.into())),
        }
        Ok(())
    }

    /// Validates the options. An error that concerns no single setting has `column_origin`.
    pub fn build(self, column_origin: Origin) -> Result<Options, RuleError> {
        let Err(error) = self.options.validate() else { return Ok(self.options) };
        let keys: &[&str] = match &error {
            InvalidInput::OutOfRange { option, .. } => &[option],
            InvalidInput::KeptAndExcluded(_) => &["keep"],
            _ => &["sentinel", "not_applicable", "recode"],
        };
        let origin = self.origins.iter().rev().find(|(key, _)| keys.contains(&&**key));
        let origin = origin.map_or(column_origin, |(_, origin)| origin.clone());
        Err(RuleError { origin, problem: error.into() })
    }
}

fn split_items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(move |_| !value.is_empty())
}

fn parse_number(key: &str, item: &str) -> Result<f64, Problem> {
    let to_problem =
        |_| Problem::Malformed { key: key.into(), expected: "numbers", item: item.into() };
    item.trim().parse().map_err(to_problem)
}

/// Parses `item` as a value of a column: a number, a date or a timestamp.
fn parse_value(key: &str, item: &str) -> Result<f64, Problem> {
    parse_number(key, item).or_else(|problem| parse_timestamp(item.trim()).ok_or(problem))
}

/// Parses a list such as `88=0,555=0`.
fn parse_pairs(key: &str, value: &str) -> Result<Vec<(f64, f64)>, Problem> {
    let parse_pair = |item: &str| {
        let (from, to) = item.split_once('=')?;
        parse_value(key, from).ok().zip(parse_value(key, to).ok())
    };
    let expected = "pairs such as 88=0";
    let to_problem =
        |item: &str| Problem::Malformed { key: key.into(), expected, item: item.into() };
    split_items(value).map(|item| parse_pair(item).ok_or_else(|| to_problem(item))).collect()
}

/// Returns the path in a shape such as `pmf:dice.csv`.
pub(super) fn parse_pmf_path(value: &str) -> Option<&Path> {
    let (kind, path) = value.split_once(':')?;
    kind.eq_ignore_ascii_case("pmf").then_some(Path::new(path))
}

/// Parses the name of a shape, `pmf:FILE`, or values with their probabilities.
fn parse_shape(value: &str) -> Result<Shape, Problem> {
    let (entries, prefix) = match parse_pmf_path(value) {
        Some(path) => (
            read_pmf(path).map_err(|error| Problem::Other(error.to_string()))?,
            format!("{}: ", path.display()),
        ),
        None if value.contains('=') => (parse_pairs("shape", value)?, String::new()),
        None => return value.parse::<Shape>().map_err(|error| Problem::Other(error.to_string())),
    };
    PmfTable::new(entries)
        .map(Shape::Pmf)
        .map_err(|error| Problem::Other(format!("{prefix}{error}")))
}
