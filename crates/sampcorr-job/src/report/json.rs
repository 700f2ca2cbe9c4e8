//! Serializes the report. The field names are the documented JSON keys.

use std::slice;

use sampcorr::repair::{Confidence, FindingStatus, Kind, Method, Reason, Role, Summary, Treatment};
use sampcorr::shape::Optimality;
use sampcorr_io::UnreadableCell;
use serde::{Serialize, Serializer};

use super::statistics::{summarize_observed, summarize_repaired};
use super::{Entry, Report, SkippedColumn, Stage};

#[derive(Serialize)]
struct JsonReport<'a> {
    results: Vec<JsonEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seed: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    skipped: &'a [SkippedColumn],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    version: &'static str,
}

#[derive(Serialize)]
struct JsonEntry<'a> {
    column: &'a str,
    group: Option<&'a str>,
    role: Role,
    shape: String,
    method: Method,
    rows: u64,
    missing: u64,
    unreadable: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unreadable_cells: &'a [UnreadableCell],
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<u64>,
    step: Number,
    resolution: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    hidden_period: Option<f64>,
    lumpiness: Number,
    consistent: Option<bool>,
    distance: f64,
    remaining_distance: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    optimality: Option<Optimality>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contradiction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_changed: Option<u64>,
    predictors: Vec<JsonPredictor<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explained_variance: Option<f64>,
    findings: Vec<JsonFinding>,
    before: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Summary>,
}

#[derive(Serialize)]
struct JsonPredictor<'a> {
    column: &'a str,
    importance: f64,
}

#[derive(Serialize)]
struct JsonFinding {
    kind: Kind,
    confidence: Confidence,
    reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    factor: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<Number>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    rounded_down: bool,
    from: Number,
    to: Number,
    observed: Number,
    expected: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    repaired: Option<bool>,
    treatment: &'static str,
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let results = self
            .metadata
            .map_parallel_if_large(self.entries.iter(), |entry| convert_entry(self, entry));
        let (skipped, notes) = (&self.skipped, &self.metadata.notes);
        JsonReport { results, seed: self.seed, skipped, notes, version: super::VERSION }
            .serialize(serializer)
    }
}

fn convert_entry<'a>(report: &'a Report, entry: &'a Entry) -> JsonEntry<'a> {
    let (group, detection) = (&entry.group, &entry.detection);
    let rows_changed = match &entry.stage {
        Stage::Checked => None,
        _ => Some(entry.count_changes()),
    };
    let convert_finding = |status @ FindingStatus { finding, .. }: &FindingStatus| JsonFinding {
        kind: finding.kind,
        confidence: finding.confidence,
        reason: finding.reason,
        factor: finding.factor.map(Number),
        tail: finding.tail.map(|family| family.to_string()),
        base: finding.base.map(Number),
        rounded_down: finding.is_rounded_down,
        from: Number(finding.from),
        to: Number(finding.to),
        observed: Number(finding.observed.round()),
        expected: Number((10.0 * finding.expected).round() / 10.0),
        repaired: rows_changed.map(|_| entry.is_repaired(status)),
        treatment: match entry.get_treatment(status) {
            Treatment::Leave => "leave",
            Treatment::Impute => "impute",
            Treatment::Blank => "blank",
            Treatment::Recode(_) => "recode",
            Treatment::Rescale(_) => "rescale",
        },
    };
    let before = summarize_observed(slice::from_ref(entry));
    JsonEntry {
        column: &entry.column,
        group: group.label.as_deref(),
        role: detection.role,
        shape: entry.format_shape(report),
        method: entry.source.options().map_or(report.method, |options| options.method),
        rows: entry.row_count(),
        missing: group.missing,
        unreadable: group.unreadable,
        unreadable_cells: &group.examples,
        unseen: entry.unseen().map(|unseen| unseen.row_count()),
        step: Number(detection.step),
        resolution: Number(detection.resolution),
        hidden_period: detection.conversion_period,
        lumpiness: Number(detection.dispersion_ratio),
        consistent: (!entry.source.is_unknown_group()).then_some(entry.is_consistent()),
        distance: detection.distance,
        remaining_distance: detection.remaining_distance,
        optimality: detection.optimality,
        refused: entry.describe_refusal(),
        contradiction: entry.describe_contradiction(),
        rows_changed,
        predictors: (entry.predictors.iter())
            .map(|(column, importance)| JsonPredictor { column, importance: *importance })
            .collect(),
        explained_variance: entry.compute_explained_variance(),
        findings: detection.findings.iter().map(convert_finding).collect(),
        before,
        after: entry.changes().and_then(|_| summarize_repaired(slice::from_ref(entry))),
    }
}

/// A float that serializes as an integer if it is one: 999 instead of 999.0.
struct Number(f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 && self.0.abs() < 9e15 {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}
