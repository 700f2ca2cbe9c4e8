//! The arguments that control the fit: the shape, known values and the method.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::builder::{
    NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser,
};
use sampcorr::repair::{Heaping, Method, Options};
use sampcorr::shape::{PmfTable, Shape, ShapeError};
use sampcorr_io::read_pmf;
use sampcorr_job::{Rules, Setting};

use crate::terminal::format_flag;

/// The value of `--shape`. A pmf file is not read until the other arguments have been validated.
#[derive(Clone)]
enum ShapeArg {
    Named(Shape),
    PmfFile(PathBuf),
}

impl std::str::FromStr for ShapeArg {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        match text.split_once(':') {
            Some((kind, file)) if kind.eq_ignore_ascii_case("pmf") => {
                Ok(Self::PmfFile(file.into()))
            }
            _ => text.parse().map(Self::Named),
        }
    }
}

impl ShapeArg {
    fn load(&self) -> anyhow::Result<Shape> {
        Ok(match self {
            Self::Named(shape) => shape.clone(),
            Self::PmfFile(file) => {
                // The flags that a hint names apply to the data, and not to this file.
                let entries = read_pmf(file).map_err(sampcorr_io::Error::without_hint)?;
                Shape::Pmf(PmfTable::new(entries).with_context(|| file.display().to_string())?)
            }
        })
    }
}

#[derive(clap::Args)]
pub struct FitArgs {
    /// The shape of the true distribution: decreasing, increasing, unimodal, convex, log-concave,
    /// normal, uniform, or pmf:FILE for a table of values and probabilities
    #[arg(long, help_heading = PRIOR_HEADING)]
    shape: Option<ShapeArg>,

    /// A TOML file of options for each column, such as `check --write-rules` writes; a column that
    /// it omits is left alone
    #[arg(long, value_name = "F.toml", help_heading = PRIOR_HEADING)]
    rules: Option<PathBuf>,

    /// measurement, category, calendar, weight or identifier [default: detected]
    #[arg(long, value_name = "[COLUMN=]ROLE", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    role: Vec<String>,

    /// The true minimum: smaller values are imputed, and a cap is spread down to it
    #[arg(long, value_name = "[COLUMN=]V", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    min: Vec<String>,

    /// The true maximum: larger values are imputed, and a cap is spread up to it
    #[arg(long, value_name = "[COLUMN=]V", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    max: Vec<String>,

    /// The resolution of the values [default: detected]
    #[arg(long, value_name = "V", allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    step: Option<f64>,

    /// Values known to be codes: always imputed
    #[arg(long, value_name = "[COLUMN=]V,...", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    sentinel: Vec<String>,

    /// Codes of rows that have no true value: always blanked, never imputed
    #[arg(long, value_name = "[COLUMN=]V,...", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    not_applicable: Vec<String>,

    /// Codes that stand for a known value, such as 88=0
    #[arg(long, value_name = "[COLUMN=]FROM=TO,...", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    recode: Vec<String>,

    /// Values known to be valid, such as a true zero: never changed, and excluded from the fit
    #[arg(long, value_name = "[COLUMN=]V,...", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = PRIOR_HEADING)]
    keep: Vec<String>,

    /// auto, off, or the bases that values were rounded to, such as 5,10
    #[arg(long, value_name = "BASES", default_value = "auto", help_heading = PRIOR_HEADING)]
    heaping: Heaping,

    /// How the target distribution is estimated
    #[arg(long, default_value = "robust", ignore_case = true, help_heading = METHOD_HEADING)]
    #[arg(value_parser = build_method_parser())]
    method: Method,

    /// Repair every finding of these kinds, suspected ones too: sentinel, outlier, scale, heaping,
    /// excess, deficit, or all of those; cap; missing; confirmed [default: confirmed]
    #[arg(long, value_name = "[COLUMN=]KIND,...", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = METHOD_HEADING)]
    fix: Vec<String>,

    /// Refuse if the repair of excesses and deficits would change more than this fraction of rows
    /// [default: 0.1]
    #[arg(long, value_name = "[COLUMN=]F", value_parser = NonEmptyStringValueParser::new())]
    #[arg(allow_hyphen_values = true, help_heading = METHOD_HEADING)]
    max_change: Vec<String>,

    /// The false-positive rate: the probability of any finding in an undamaged column
    #[arg(long, value_name = "P", default_value_t = 0.01)]
    #[arg(allow_hyphen_values = true, help_heading = METHOD_HEADING)]
    delta: f64,

    /// The random seed
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = METHOD_HEADING)]
    seed: u64,
}

const PRIOR_HEADING: &str = "Prior knowledge";
const METHOD_HEADING: &str = "Method";

impl FitArgs {
    /// Iterates the paths of the files that these arguments have read, given their `rules`.
    pub fn iter_input_paths<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a Path> {
        let pmf_path = match &self.shape {
            Some(ShapeArg::PmfFile(file)) => Some(&**file),
            _ => None,
        };
        pmf_path.into_iter().chain(rules.iter_input_paths())
    }

    /// Converts the arguments to the options of each column.
    ///
    /// # Errors
    ///
    /// Fails if the rules file or a pmf file is unreadable or invalid, or if an argument is.
    pub fn load_rules(&self) -> anyhow::Result<Rules> {
        let shape = self.shape.as_ref().map(ShapeArg::load).transpose()?;
        let mut options = shape.map(Options::new).unwrap_or_default();
        (options.method, options.heaping) = (self.method, self.heaping.clone());
        (options.step, options.delta, options.seed) = (self.step, self.delta, self.seed);
        let arguments = [
            ("role", &self.role),
            ("min", &self.min),
            ("max", &self.max),
            ("sentinel", &self.sentinel),
            ("not_applicable", &self.not_applicable),
            ("recode", &self.recode),
            ("keep", &self.keep),
            ("fix", &self.fix),
            ("max_change", &self.max_change),
        ];
        let settings = arguments.into_iter().flat_map(|(key, values)| {
            values.iter().map(move |value| Setting::from_argument(key, value))
        });
        Rules::new(options, &Vec::from_iter(settings), self.rules.as_deref())
            .map_err(|error| anyhow!(error.format_message(format_flag)))
    }
}

fn build_method_parser() -> impl TypedValueParser<Value = Method> {
    let methods = [
        ("robust", "Repair only damage that sampling noise cannot explain"),
        ("nearest", "The nearest distribution with the shape, in total variation distance"),
        ("mle", "The maximum-likelihood distribution with the shape"),
    ];
    let methods = methods.map(|(name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(methods).try_map(|name| name.parse())
}
