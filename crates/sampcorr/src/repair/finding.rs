//! The results of detection.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::{CalendarHeap, Role};
use crate::shape::Optimality;

/// A kind of damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A code that stands for an unknown value.
    Sentinel,
    /// An extreme value that is no code.
    Outlier,
    /// A cluster of values in another unit, or with a misplaced decimal point.
    Scale,
    /// A point mass at the minimum or the maximum, with data adjacent to it.
    Cap,
    /// A periodic excess at round values.
    Heaping,
    /// More rows in an interval than the shape allows.
    Excess,
    /// Fewer rows in an interval than the shape allows.
    Deficit,
    /// Empty cells. They are never a finding, but [`Options::fix`](super::Options::fix) may list
    /// them.
    Missing,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Kind::Sentinel => "sentinel",
            Kind::Outlier => "outlier",
            Kind::Scale => "scale",
            Kind::Cap => "cap",
            Kind::Heaping => "heaping",
            Kind::Excess => "excess",
            Kind::Deficit => "deficit",
            Kind::Missing => "missing",
        })
    }
}

/// Whether the evidence shows that the values of a finding are false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// They are false, and are repaired by default.
    Confirmed,
    /// They may be true, and are only reported by default.
    Suspected,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Confirmed { "confirmed" } else { "suspected" })
    }
}

/// Defines [`Reason`], with the confidence and the text of each variant.
macro_rules! define_reasons {
    ($($name:ident, $confidence:ident, $text:literal;)*) => {
        /// The evidence that determines the [`Confidence`] of a finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = $text] $name,)*
        }

        impl Reason {
            /// The confidence that this evidence gives.
            pub fn confidence(self) -> Confidence {
                match self { $(Self::$name => Confidence::$confidence,)* }
            }

            /// The name of the variant, which model files store.
            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            /// Returns the reason with this [`name`](Self::name).
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $(stringify!($name) => Some(Self::$name),)* _ => None }
            }
        }

        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$name => $text,)* })
            }
        }
    };
}

define_reasons! {
    Declared, Confirmed, "declared in the options";
    DeclaredBase, Confirmed, "the options declare this base";
    OutOfRange, Confirmed, "outside the declared range";
    DeclaredInFile, Confirmed, "the file defines it as a missing value";
    Labelled, Confirmed, "its label says that it is no answer";
    ConventionalCode, Confirmed, "a conventional code, clear of the other values";
    SharedCode, Confirmed, "a conventional code that other columns use too";
    FarRepeatedValue, Confirmed, "a repeated value far beyond any plausible tail";
    ImpossibleZero, Confirmed, "a few zeros far below a strictly positive measurement";
    BeyondDeclaredTail, Confirmed, "beyond the tail of the declared shape";
    UnitFactor, Confirmed, "a separate cluster that one factor maps onto the other values";
    ContradictsShape, Confirmed, "it contradicts the declared shape";
    UnrelatedToPredictors, Confirmed, "the other columns show that these rows were filled in";
    PlaceholderDate, Confirmed, "a placeholder date, clear of the other dates";
    OpenEndedDate, Confirmed, "a placeholder date that means no end";
    PossiblePlaceholder, Suspected, "a placeholder date, but a true date could lie there";
    PossibleCode, Suspected, "a conventional code, but a true value could lie there";
    LabelledAnswer, Suspected, "apart from the other values, but its label gives it a meaning";
    SeparatedValue, Suspected, "apart from the other values, but no conventional code";
    PossibleTrueZero, Suspected, "zeros are usually true";
    PossibleExtreme, Suspected, "a true value can be this extreme";
    PossibleUnitFactor, Suspected, "one factor maps it onto the other values, but it may be true";
    NoDeclaredShape, Suspected, "true values can cluster too, and no shape is declared";
    DiscreteValues, Suspected, "the column has too few distinct values to tell";
    RelatedToPredictors, Suspected, "the other columns show that these values are true";
    LargeChange, Suspected, "a repair would change so many rows that the shape is probably wrong";
    Censored, Suspected, "the true values lie at or beyond the cap";
    LabelledCap, Suspected, "its label says that it includes all values beyond it";
    AbsentRows, Suspected, "rows are absent, but no value is false";
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A family of distributions for the tail beyond a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TailFamily {
    /// The lightest tail.
    Normal,
    /// A tail from lighter to heavier than an exponential one.
    Weibull,
    /// The usual tail of incomes and concentrations.
    LogNormal,
    /// A power law.
    LogLogistic,
}

impl fmt::Display for TailFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["normal", "Weibull", "log-normal", "log-logistic"][*self as usize])
    }
}

/// One instance of damage, in the column's units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// The kind of damage.
    pub kind: Kind,
    /// The minimum affected value.
    pub from: f64,
    /// The maximum affected value.
    pub to: f64,
    /// The number of rows from `from` to `to`; for heaping, of those on multiples of `base`.
    pub observed: f64,
    /// The number of those rows that the rest of the column predicts.
    pub expected: f64,
    /// For heaping, the number to whose multiples values were rounded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<f64>,
    /// For heaping, whether values were rounded down, instead of to the nearest multiple.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rounded_down: bool,
    /// For a scale finding, the ratio of the true to the reported values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<f64>,
    /// For a cap, the family from which the tail beyond it is extrapolated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tail: Option<TailFamily>,
    /// Whether the values are known to be false.
    pub confidence: Confidence,
    /// The evidence for `confidence`.
    pub reason: Reason,
}

impl Finding {
    /// Creates a finding on the values `from..=to`, whose only evidence is a declared shape.
    pub(crate) fn new(kind: Kind, (from, to): (f64, f64), observed: f64, expected: f64) -> Self {
        let reason = match kind {
            Kind::Cap => Reason::Censored,
            Kind::Deficit => Reason::AbsentRows,
            _ => Reason::ContradictsShape,
        };
        let confidence = reason.confidence();
        Self {
            kind,
            from,
            to,
            observed,
            expected,
            base: None,
            is_rounded_down: false,
            factor: None,
            tail: None,
            confidence,
            reason,
        }
    }

    /// Returns the finding with this `reason`, and the confidence that it gives.
    pub(crate) fn with_reason(self, reason: Reason) -> Self {
        Self { reason, confidence: reason.confidence(), ..self }
    }

    /// The absolute difference between the observed and the expected number of rows.
    pub fn size(&self) -> f64 {
        (self.observed - self.expected).abs()
    }

    /// Whether the confidence is [`Confidence::Confirmed`].
    pub fn is_confirmed(&self) -> bool {
        self.confidence == Confidence::Confirmed
    }

    /// Whether rows with this reported `value` are among those of the finding.
    pub fn covers(&self, value: f64) -> bool {
        let is_multiple = |base: f64| match CalendarHeap::from_base(base) {
            Some(heap) => heap.contains(value),
            None => (value / base - (value / base).round()).abs() < 1e-6,
        };
        (self.from..=self.to).contains(&value) && self.base.is_none_or(is_multiple)
    }
}

/// What a repair does with the rows of a finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// They keep their values.
    Leave,
    /// They get drawn values.
    Impute,
    /// They become empty, since a drawn value would invent an answer.
    Blank,
    /// They get this value.
    Recode(f64),
    /// They are multiplied by this factor.
    Rescale(f64),
}

/// A finding, and how it is repaired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FindingStatus {
    /// The damage.
    pub finding: Finding,
    /// Whether the plan repairs it.
    pub is_repaired: bool,
    /// What the plan does with its rows: [`Treatment::Leave`] unless `is_repaired`.
    pub treatment: Treatment,
}

/// What the other columns say about the rows of a finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PredictorEvidence {
    /// A confidence interval for the fraction of the rows that resemble the whole table, instead of
    /// the rows with neighbouring values.
    pub filled_fraction: (f64, f64),
    /// Whether the other columns determine which rows have the value.
    pub is_skip_pattern: bool,
}

/// The conclusions of a [`Diagnosis`](super::Diagnosis).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DetectionResult {
    /// The role of the column.
    pub role: Role,
    /// The findings, largest first.
    pub findings: Vec<FindingStatus>,
    /// The minimum and maximum value that is neither a sentinel nor kept, if there is one.
    pub inlier_range: Option<(f64, f64)>,
    /// The step of the column's grid, the one in the options, or else the `resolution`.
    pub step: f64,
    /// The width of the central bins of the histogram that was fitted.
    pub resolution: f64,
    /// The period of the pattern that a unit conversion left in the counts, if there is one.
    pub conversion_period: Option<f64>,
    /// The ratio of the observed to the Poisson standard deviation of adjacent bin counts. It is at
    /// least 1, and the scores of findings are scaled by it.
    pub dispersion_ratio: f64,
    /// The total variation between the column and its fully corrected distribution.
    pub distance: f64,
    /// The total variation between the fitted distribution and the inliers, which
    /// [`Method::Robust`](super::Method::Robust) leaves. It is 0 under the other methods.
    pub remaining_distance: f64,
    /// Under [`Method::Nearest`](super::Method::Nearest), the bound on the fit's suboptimality.
    pub optimality: Option<Optimality>,
}
