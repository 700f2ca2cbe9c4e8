//! The parameters that a corrector selects for its goal.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::LearnerKind;
use super::goal::format_three_digits;
use crate::law::Partition;

/// The configuration that a corrector selected. A parameter that it does not have is `None`, and is
/// not serialized.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Parameters {
    /// The built-in learner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learner: Option<LearnerKind>,
    /// The method that makes a histogram monotone: `pooling` or `projection`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'static str>,
    /// The partition of the items. An adaptive one is known only after the setup.
    #[serde(skip)]
    pub partition: Option<Partition>,
    /// ℓ, the number of intervals. For an adaptive partition, it is an upper bound until the setup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_count: Option<u64>,
    /// α, the flattening error of the partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
    /// η, the sampling error of the learner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eta: Option<f64>,
    /// A, the weight of the oblivious corrector's fixed distribution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_mass: Option<f64>,
    /// L, the number of intervals that the local CDF corrector pools at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_length: Option<u64>,
    /// κ, the multiple of ε that pooling in blocks adds to ε₁.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kappa: Option<f64>,
    /// The maximum error of the empirical CDF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdf_error: Option<f64>,
    /// k, the number of samples in a sum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<u32>,
    /// γ, the maximum distance from a sum to uniform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// T, the maximum number of pairs that one random variate compares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairs: Option<u64>,
    /// θ, the maximum probability that an output is an unchanged sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_probability: Option<f64>,
    /// The generator of the subgroup, which the setup identifies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generator: Option<u64>,
}

impl Parameters {
    pub(super) fn from_partition(partition: &Partition) -> Self {
        Self { alpha: Some(partition.flattening_error()), ..Self::default() }
            .with_partition(partition)
    }

    pub(super) fn with_partition(self, partition: &Partition) -> Self {
        let interval_count = Some(partition.count() as u64);
        Self { partition: Some(partition.clone()), interval_count, ..self }
    }
}

impl fmt::Display for Parameters {
    /// Writes the serialized parameters as `name = value`, separated by commas.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return Err(fmt::Error) };
        let format_field = |(name, value): (String, Value)| match (&value, value.as_f64()) {
            (Value::String(text), _) => format!("{name} = {text}"),
            (_, Some(number)) if value.is_f64() => {
                format!("{name} = {}", format_three_digits(number))
            }
            _ => format!("{name} = {value}"),
        };
        f.write_str(&fields.into_iter().map(format_field).collect::<Vec<_>>().join(", "))
    }
}
