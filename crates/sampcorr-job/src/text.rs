//! Formats options, counts and untrusted text for display.

use std::fmt::Display;

/// Formats an option in the syntax of a front end: `--fix all` in the command, and `fix="all"` in
/// Python. A report or an error that recommends an option takes one as an argument.
pub type OptionFormatter = fn(OptionName, OptionValue) -> String;

/// An option that a message can recommend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionName {
    /// How a repair is written.
    Action,
    /// The number of symbols in a noise source.
    Alphabet,
    /// The block length of an extractor.
    Block,
    /// The column of groups.
    By,
    /// The channel of an audio file.
    Channel,
    /// The value columns.
    Column,
    /// The number of outputs.
    Count,
    /// The counts of a frequency table.
    Counts,
    /// The kinds of finding to repair.
    Fix,
    /// Applies a model to data that contradicts it.
    Force,
    /// The first row contains the column names.
    Header,
    /// The number of imputations.
    Imputations,
    /// The form of a noise source's samples.
    Input,
    /// The machine-readable report.
    Json,
    /// The true maximum.
    Max,
    /// The maximum fraction of rows in excesses and deficits.
    MaxChange,
    /// The algorithm.
    Method,
    /// The true minimum.
    Min,
    /// The declared min-entropy of a sample.
    MinEntropy,
    /// The codes that are blanked.
    NotApplicable,
    /// The order of a source's Markov model.
    Order,
    /// The encoding of random output.
    OutputFormat,
    /// The columns that inform an imputation.
    Predictors,
    /// The range of random integers.
    Range,
    /// The codes that stand for known values.
    Recode,
    /// The HTML report.
    Report,
    /// The security parameter of an extractor.
    Security,
    /// The random seed.
    Seed,
    /// The file with an extractor's seed.
    SeedFile,
    /// The values that are known to be codes.
    Sentinel,
    /// The survey weights.
    Weights,
}

impl OptionName {
    /// Returns the name in snake case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Action => "action",
            Self::Alphabet => "alphabet",
            Self::Block => "block",
            Self::By => "by",
            Self::Channel => "channel",
            Self::Column => "column",
            Self::Count => "count",
            Self::Counts => "counts",
            Self::Fix => "fix",
            Self::Force => "force",
            Self::Header => "header",
            Self::Imputations => "imputations",
            Self::Input => "input",
            Self::Json => "json",
            Self::Max => "max",
            Self::MaxChange => "max_change",
            Self::Method => "method",
            Self::Min => "min",
            Self::MinEntropy => "min_entropy",
            Self::NotApplicable => "not_applicable",
            Self::Order => "order",
            Self::OutputFormat => "output_format",
            Self::Predictors => "predictors",
            Self::Range => "range",
            Self::Recode => "recode",
            Self::Report => "report",
            Self::Security => "security",
            Self::Seed => "seed",
            Self::SeedFile => "seed_file",
            Self::Sentinel => "sentinel",
            Self::Weights => "weights",
        }
    }
}

/// The value that a message recommends for an option.
#[derive(Clone, Copy)]
pub enum OptionValue<'a> {
    /// The message names the option without a value.
    Unspecified,
    /// A boolean option is switched on.
    Enabled,
    /// An integer or a float.
    Number(&'a dyn Display),
    /// A keyword or other string.
    Text(&'a str),
    /// One or more values of a column.
    Numbers(&'a [f64]),
    /// One or more keywords.
    Words(&'a [String]),
    /// A value that applies only to the column with this name.
    ForColumn(&'a str, &'a OptionValue<'a>),
}

/// Formats `x` as a literal that the command, Python and TOML all parse as `x`.
pub fn format_exact_number(x: f64) -> String {
    if x.fract() == 0.0 && x.abs() < 1e15 { x.to_string() } else { format!("{x:?}") }
}

/// Formats `count` with thousands separators, as in 1,236.
pub fn format_count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Replaces the control and bidirectional formatting characters in `text` with escape sequences,
/// so that a terminal does not interpret them.
pub fn escape_control_characters(text: &str) -> String {
    let is_bidirectional = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || is_bidirectional(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
