//! Version 2 of the model file, described in docs/model.md, and its conversion to a [`TableModel`].
//!
//! It shares with version 1 the parts whose format has not changed.

use serde::{Deserialize, Serialize};

use super::v1::{self, Bin, Declared, Flow, Group, Method, Multiplier, deserialize_multipliers};
use super::{Correction, Model, TableModel};
use crate::repair::options::Declarations;
use crate::repair::{self, FindingStatus, Reason, target};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFile {
    format: String,
    version: u64,
    by: Vec<String>,
    counts: Option<String>,
    weights: Option<String>,
    seed: u64,
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    column: String,
    #[serde(with = "Role")]
    role: repair::Role,
    shape: Option<String>,
    #[serde(with = "Method")]
    method: repair::Method,
    delta: Option<f64>,
    imputes_missing: bool,
    #[serde(with = "Declared")]
    declared: Declarations,
    groups: Vec<Group<Finding, Target>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conditional: Option<repair::ConditionalModel>,
}

// Each `remote` type fixes the format of a working type, and stops compiling if that type changes.

#[derive(Serialize, Deserialize)]
#[serde(remote = "repair::Role", rename_all = "lowercase")]
enum Role {
    Measurement,
    Category,
    Calendar,
    Weight,
    Identifier,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Finding {
    #[serde(with = "Kind")]
    kind: repair::Kind,
    from: f64,
    to: f64,
    observed: f64,
    expected: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_rounded_down: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    factor: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tail: Option<repair::TailFamily>,
    #[serde(with = "Confidence")]
    confidence: repair::Confidence,
    #[serde(with = "reason_name")]
    reason: Reason,
    repaired: bool,
    #[serde(with = "Treatment")]
    treatment: repair::Treatment,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "repair::Kind", rename_all = "lowercase")]
enum Kind {
    Sentinel,
    Outlier,
    Scale,
    Cap,
    Heaping,
    Excess,
    Deficit,
    Missing,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "repair::Confidence", rename_all = "lowercase")]
enum Confidence {
    Confirmed,
    Suspected,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "repair::Treatment", rename_all = "lowercase")]
enum Treatment {
    Leave,
    Impute,
    Blank,
    Recode(f64),
    Rescale(f64),
}

mod reason_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Reason;

    pub fn serialize<S: Serializer>(reason: &Reason, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(reason.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Reason, D::Error> {
        let name = String::deserialize(deserializer)?;
        Reason::from_name(&name).ok_or_else(|| D::Error::custom(format!("unknown reason {name:?}")))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    replacements: Vec<ReplacedInterval>,
    flows: Vec<Flow>,
    #[serde(deserialize_with = "deserialize_multipliers")]
    worth: Vec<Multiplier>,
    fills: Vec<Bin>,
}

/// An interval with both bounds included, and the change of its rows.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplacedInterval {
    from: f64,
    to: f64,
    #[serde(with = "Replacement")]
    treatment: target::Replacement,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "target::Replacement")]
enum Replacement {
    #[serde(rename = "blank")]
    Blank,
    #[serde(rename = "recode")]
    Constant(f64),
    #[serde(rename = "rescale")]
    Scale(f64),
}

impl ModelFile {
    /// Converts `models`, which are the columns of one table. `format` names the file type.
    pub fn from_models(models: &[Model], format: &str) -> Self {
        let store_column = |model: &Model| Column {
            column: model.column.clone(),
            role: model.role(),
            shape: model.shape.clone(),
            method: model.method,
            delta: model.delta,
            imputes_missing: model.imputes_missing,
            declared: model.declarations.clone(),
            groups: model.groups.iter().cloned().map(Group::from).collect(),
            conditional: model.conditional.clone(),
        };
        let Model { by, counts, weights, seed, .. } = &models[0];
        Self {
            format: format.into(),
            version: 2,
            by: by.clone(),
            counts: counts.clone(),
            weights: weights.clone(),
            seed: *seed,
            columns: models.iter().map(store_column).collect(),
        }
    }

    /// Validates the file. The error describes the first inconsistency.
    pub fn into_model(self) -> Result<TableModel, String> {
        let Self { by, counts, weights, seed, columns, .. } = self;
        let load_column = |Column {
                               column,
                               role,
                               shape,
                               method,
                               delta,
                               imputes_missing,
                               declared,
                               groups,
                               conditional,
                           }| {
            let mut model = Model {
                column,
                by: by.clone(),
                weights: weights.clone(),
                counts: counts.clone(),
                shape,
                method,
                delta,
                imputes_missing,
                seed,
                declarations: declared,
                groups: groups.into_iter().map(Group::into_correction).collect::<Result<_, _>>()?,
                conditional,
            };
            model.groups.iter_mut().for_each(|group| group.detection.role = role);
            model.validate()?;
            Ok(model)
        };
        let load_named_column = |column: Column| {
            let prefix = format!("in column \"{}\", ", column.column);
            load_column(column).map_err(|message: String| prefix + &message)
        };
        let columns: Vec<Model> =
            columns.into_iter().map(load_named_column).collect::<Result<_, _>>()?;
        let has_same_groups = |[a, b]: &[Model; 2]| {
            a.groups.iter().map(Correction::label).eq(b.groups.iter().map(Correction::label))
        };
        if columns.is_empty() || !columns.array_windows().all(has_same_groups) {
            return Err("it needs one or more \"columns\", all with the same groups".into());
        }
        Ok(TableModel { columns })
    }
}

impl From<FindingStatus> for Finding {
    fn from(FindingStatus { finding, is_repaired: repaired, treatment }: FindingStatus) -> Self {
        let repair::Finding {
            kind,
            from,
            to,
            observed,
            expected,
            base,
            is_rounded_down,
            factor,
            tail,
            confidence,
            reason,
        } = finding;
        Self {
            kind,
            from,
            to,
            observed,
            expected,
            base,
            is_rounded_down,
            factor,
            tail,
            confidence,
            reason,
            repaired,
            treatment,
        }
    }
}

impl From<Finding> for FindingStatus {
    fn from(stored: Finding) -> Self {
        let Finding {
            kind,
            from,
            to,
            observed,
            expected,
            base,
            is_rounded_down,
            factor,
            tail,
            confidence,
            reason,
            ..
        } = stored;
        let finding = repair::Finding {
            kind,
            from,
            to,
            observed,
            expected,
            base,
            is_rounded_down,
            factor,
            tail,
            confidence,
            reason,
        };
        Self { finding, is_repaired: stored.repaired, treatment: stored.treatment }
    }
}

impl From<target::Target> for Target {
    fn from(target: target::Target) -> Self {
        let replacements = (target.replacements.iter())
            .map(|(interval, treatment)| ReplacedInterval {
                from: interval.start.max(f64::MIN),
                to: interval.end.next_down(),
                treatment: *treatment,
            })
            .collect();
        let v1::Target { flows, worth, fills } = target.into();
        Self { replacements, flows, worth, fills }
    }
}

impl From<Target> for target::Target {
    fn from(Target { replacements, flows, worth, fills }: Target) -> Self {
        let load_replacement =
            |ReplacedInterval { from, to, treatment }| (from..to.next_up(), treatment);
        let replacements = replacements.into_iter().map(load_replacement).collect();
        Self { replacements, ..v1::Target { flows, worth, fills }.into() }
    }
}
