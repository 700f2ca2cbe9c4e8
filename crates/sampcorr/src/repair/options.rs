//! The user's knowledge of a column, and the settings of its repair.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::{Finding, Kind, Role, SurveyWeights, WeightedBin};
use crate::shape::Shape;

/// The kinds whose findings can be confirmed.
const DEFAULT_FIX: [Kind; 5] =
    [Kind::Sentinel, Kind::Outlier, Kind::Scale, Kind::Heaping, Kind::Excess];

/// How the corrected distribution is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Repair only the damage that noise cannot explain.
    #[default]
    Robust,
    /// The closest distribution of the shape in total variation.
    Nearest,
    /// The maximum-likelihood distribution of the shape.
    Mle,
}

/// The bases to whose multiples values may have been rounded.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Heaping {
    /// Test all the usual bases.
    #[default]
    Auto,
    /// Test no base.
    Off,
    /// These bases, all of which are accepted if any is significant.
    Bases(Vec<f64>),
}

impl FromStr for Method {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let methods = [("robust", Self::Robust), ("nearest", Self::Nearest), ("mle", Self::Mle)];
        parse_keyword("method", text, &methods)
    }
}

impl FromStr for Heaping {
    type Err = InvalidInput;

    /// Reads `auto`, `off`, or bases such as `5,10`.
    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        match text.split(',').map(|base| base.trim().parse()).collect() {
            Ok(bases) => Ok(Self::Bases(bases)),
            Err(_) => parse_keyword("heaping", text, &[("auto", Self::Auto), ("off", Self::Off)])
                .map_err(|_| {
                    let choices = "auto, off or bases such as 5,10".into();
                    InvalidInput::UnknownWord { option: "heaping", choices, word: text.into() }
                }),
        }
    }
}

pub(super) fn parse_keyword<T: Clone>(
    option: &'static str,
    text: &str,
    words: &[(&str, T)],
) -> Result<T, InvalidInput> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, value)| value.clone()).ok_or_else(|| InvalidInput::UnknownWord {
        option,
        choices: words.iter().map(|word| word.0).collect::<Vec<_>>().join(" or "),
        word: text.into(),
    })
}

/// The settings of a diagnosis and its repair. Start from [`Options::new`] to declare a shape,
/// and otherwise from [`Options::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The shape of the true distribution.
    pub shape: Shape,
    /// Whether the user vouches for `shape`. If not, a departure from it confirms no finding.
    pub is_shape_declared: bool,
    /// The role of the column, in place of the inferred one.
    pub role: Option<Role>,
    /// How the corrected distribution is chosen.
    pub method: Method,
    /// The minimum true value: those below are damage, and a cap is spread down to it.
    pub min: Option<f64>,
    /// The maximum true value: those above are damage, and a cap is spread up to it.
    pub max: Option<f64>,
    /// The resolution to work at, in place of the inferred one.
    pub step: Option<f64>,
    /// Values known to be codes, which are always imputed.
    pub sentinels: Vec<f64>,
    /// Codes of rows that have no true value, which are always blanked.
    pub not_applicable: Vec<f64>,
    /// Codes, each with the value that it stands for.
    pub recode: Vec<(f64, f64)>,
    /// Values known to be real: never changed, and left out of the fit.
    pub keep: Vec<f64>,
    /// The kinds of finding that [`Method::Robust`] repairs, if they are confirmed. Deficits and
    /// caps are never confirmed, so listing them suffices. `min` and `max` also repair a cap.
    pub fix: Vec<Kind>,
    /// The kinds in `fix` whose suspected findings are repaired too.
    pub fix_suspected: Vec<Kind>,
    /// Which heaping to look for.
    pub heaping: Heaping,
    /// The maximum fraction of the rows that the repair of excesses and deficits may change.
    pub max_change: f64,
    /// The probability of a false finding on clean data.
    pub delta: f64,
    /// The survey weights of the rows that are diagnosed. A heaping, excess or deficit must then
    /// also occur in the weighted distribution, and values are drawn from that distribution.
    pub weights: Option<SurveyWeights>,
    /// The seed of the draws.
    pub seed: u64,
}

/// Options or values that no diagnosis can be made from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum InvalidInput {
    /// An option lies outside its range.
    OutOfRange {
        /// The option's name, in snake case.
        option: &'static str,
        /// Its range, in words.
        requirement: &'static str,
        /// The value given.
        value: f64,
    },
    /// An option was given an unknown keyword.
    UnknownWord {
        /// The option's name, in snake case.
        option: &'static str,
        /// The keywords that it accepts.
        choices: String,
        /// The word given.
        word: String,
    },
    /// A value is declared both real and damage.
    KeptAndExcluded(f64),
    /// A code is declared with two meanings.
    ConflictingCode(f64),
    /// The values are too close together for 64-bit floats.
    Precision,
    /// The values are too far apart for 64-bit floats.
    Span,
}

impl InvalidInput {
    /// Formats the message, with `format_option` applied to the option's snake-case name.
    /// `Display` leaves the name in snake case.
    pub fn format_message(&self, format_option: fn(&str) -> String) -> String {
        match self {
            Self::OutOfRange { option, requirement, value } => {
                format!("{} must be {requirement}, but is {value}", format_option(option))
            }
            Self::UnknownWord { option, choices, word } => {
                format!("{} must be {choices}, but is {word:?}", format_option(option))
            }
            Self::KeptAndExcluded(value) => format!(
                "the value {value} is to be kept, but is also a sentinel or outside the range"
            ),
            Self::ConflictingCode(value) => format!(
                "the value {value} is listed more than once in {}, {} and {}",
                format_option("sentinel"),
                format_option("not_applicable"),
                format_option("recode")
            ),
            Self::Precision => {
                "the values differ only past 15 significant digits; shift the column first".into()
            }
            Self::Span => "the values span more than 1e150; name the extreme ones as sentinels, \
                           or scale the column"
                .into(),
        }
    }
}

impl fmt::Display for InvalidInput {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.format_message(str::to_owned))
    }
}

impl std::error::Error for InvalidInput {}

impl Default for Options {
    /// The settings for a column whose shape is unknown.
    fn default() -> Self {
        Self {
            shape: Shape::Unimodal,
            is_shape_declared: false,
            role: None,
            method: Method::Robust,
            min: None,
            max: None,
            step: None,
            sentinels: Vec::new(),
            not_applicable: Vec::new(),
            recode: Vec::new(),
            keep: Vec::new(),
            fix: DEFAULT_FIX.into(),
            fix_suspected: Vec::new(),
            heaping: Heaping::Auto,
            max_change: 0.1,
            delta: 0.01,
            weights: None,
            seed: 0,
        }
    }
}

impl Options {
    /// The words that [`set_fix`](Self::set_fix) accepts, with the kinds that they name.
    pub const FIX_WORDS: [(&str, &[Kind]); 10] = {
        use Kind::*;
        [
            ("confirmed", &[]),
            ("sentinel", &[Sentinel]),
            ("outlier", &[Outlier]),
            ("scale", &[Scale]),
            ("heaping", &[Heaping]),
            ("excess", &[Excess]),
            ("deficit", &[Deficit]),
            ("cap", &[Cap]),
            ("missing", &[Missing]),
            ("all", &[Sentinel, Outlier, Scale, Heaping, Excess, Deficit]),
        ]
    };

    /// The default settings for a column that is declared to have this `shape`.
    pub fn new(shape: Shape) -> Self {
        Self { shape, is_shape_declared: true, ..Self::default() }
    }

    /// Repairs every finding of the kinds in `words`, whatever its confidence. The confirmed
    /// findings of other kinds are repaired too if `words` include `confirmed`, or name only `cap`
    /// or `missing`.
    ///
    /// # Errors
    ///
    /// Returns [`InvalidInput::UnknownWord`] for a word that is not in [`Self::FIX_WORDS`].
    pub fn set_fix(&mut self, words: &[impl AsRef<str>]) -> Result<(), InvalidInput> {
        let parse_word = |word| parse_keyword("fix", word, &Self::FIX_WORDS);
        let lists: Vec<_> =
            words.iter().map(AsRef::as_ref).map(parse_word).collect::<Result<_, _>>()?;
        let kinds = lists.concat();
        let is_additive = |kind: &Kind| matches!(kind, Kind::Cap | Kind::Missing);
        let includes_confirmed = lists.iter().any(|list| list.is_empty())
            || (!kinds.is_empty() && kinds.iter().all(is_additive));
        self.fix =
            if includes_confirmed { [&DEFAULT_FIX, &kinds[..]].concat() } else { kinds.clone() };
        self.fix_suspected = kinds;
        Ok(())
    }

    /// Whether `fix` and `fix_suspected` select `finding` for repair.
    pub(crate) fn fixes_finding(&self, finding: &Finding) -> bool {
        let Finding { kind, .. } = finding;
        self.fix.contains(kind)
            && (finding.is_confirmed()
                || self.fix_suspected.contains(kind)
                || !DEFAULT_FIX.contains(kind))
    }

    /// Checks the options, as [`Diagnosis::new`](super::Diagnosis::new) does.
    ///
    /// # Errors
    ///
    /// Fails if an option is out of range, or if a value is declared with two meanings.
    pub fn validate(&self) -> Result<(), InvalidInput> {
        let require =
            |option, requirement, values: &[f64], is_valid: &dyn Fn(f64) -> bool| match values
                .iter()
                .find(|&&value| !(value.is_finite() && is_valid(value)))
            {
                Some(&value) => Err(InvalidInput::OutOfRange { option, requirement, value }),
                None => Ok(()),
            };
        require("min", "finite", self.min.as_slice(), &|_| true)?;
        let above_min = |max| self.min.is_none_or(|min| min <= max);
        require("max", "finite and no less than min", self.max.as_slice(), &above_min)?;
        require("step", "above 0", self.step.as_slice(), &|step| step > 0.0)?;
        require("sentinel", "finite", &self.sentinels, &|_| true)?;
        require("not_applicable", "finite", &self.not_applicable, &|_| true)?;
        for &(code, value) in &self.recode {
            require("recode", "finite", &[code, value], &|_| true)?;
        }
        require("keep", "finite", &self.keep, &|_| true)?;
        require("max_change", "from 0 to 1", &[self.max_change], &|f| (0.0..=1.0).contains(&f))?;
        require("delta", "above 0 and below 1", &[self.delta], &|p| 0.0 < p && p < 1.0)?;
        if let Heaping::Bases(bases) = &self.heaping {
            require("heaping", "bases above 0", bases, &|base| base > 0.0)?;
        }
        let count_meanings = |code: &f64| {
            let recodings = self.recode.iter().filter(|(other, _)| other == code).count();
            let lists = [&self.sentinels, &self.not_applicable];
            recodings + lists.into_iter().filter(|list| list.contains(code)).count()
        };
        if let Some(code) = self.iter_codes().find(|code| count_meanings(code) > 1) {
            return Err(InvalidInput::ConflictingCode(code));
        }
        match self.keep.iter().find(|&&value| self.excludes_value(value)) {
            Some(&value) => Err(InvalidInput::KeptAndExcluded(value)),
            None => Ok(()),
        }
    }

    /// Whether the user has declared that no true row has this `value`.
    pub fn excludes_value(&self, value: f64) -> bool {
        self.min.is_some_and(|min| value < min)
            || self.max.is_some_and(|max| value > max)
            || self.iter_codes().any(|code| code == value)
    }

    /// Iterates the values in `sentinels`, `not_applicable` and `recode`.
    pub(crate) fn iter_codes(&self) -> impl Iterator<Item = f64> {
        let recoded = self.recode.iter().map(|(code, _)| code);
        self.sentinels.iter().chain(&self.not_applicable).chain(recoded).copied()
    }
}

/// The options that constrain single values, and so hold for any data.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub sentinels: Vec<f64>,
    pub keep: Vec<f64>,
}

impl Declarations {
    pub fn from_options(Options { min, max, sentinels, keep, .. }: &Options) -> Self {
        Self { min: *min, max: *max, sentinels: sentinels.clone(), keep: keep.clone() }
    }

    /// Whether `bin` may hold a declared sentinel, a kept value, or a value outside the range.
    pub fn overlaps_bin(&self, bin: &WeightedBin) -> bool {
        self.min.is_some_and(|min| bin.low < min)
            || self.max.is_some_and(|max| bin.high > max)
            || self.sentinels.iter().chain(&self.keep).any(|x| (bin.low..=bin.high).contains(x))
    }
}
