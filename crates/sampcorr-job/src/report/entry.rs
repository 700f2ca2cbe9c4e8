//! The result for one column, or one group of a column.

use sampcorr::repair::{
    Contradiction, Correction, DetectionResult, Diagnosis, EmpiricalDistribution, Finding,
    FindingStatus, Kind, Model, Options, Plan, RepairError, Tally, Treatment,
};

use super::value_format::ValueFormat;
use crate::{Action, GroupChanges, GroupHistogram, TableMetadata};

/// The findings and changes in one column or group.
pub struct Entry {
    pub(super) column: String,
    pub(super) column_index: usize,
    /// The column in options and rules: its name, or its 1-based position if another has that name.
    pub(super) column_key: String,
    /// The column's label in a statistical file, or an empty string.
    pub(super) column_label: String,
    /// The labels that the file gives to values at which there are findings.
    pub(super) value_labels: Vec<(f64, String)>,
    pub(super) format: ValueFormat,
    pub(super) group: GroupHistogram,
    pub source: FindingSource,
    pub stage: Stage,
    /// How the rows contradict the model that was applied to them.
    pub contradiction: Option<Contradiction>,
    /// The columns that informed the draws, each with the fraction of the variance that it
    /// explains, largest first.
    pub predictors: Vec<(String, f64)>,
    /// Why the rows cannot be repaired.
    pub(super) repair_error: Option<RepairError>,
    /// The findings of `detection`, in the same order.
    pub(super) findings: Vec<Finding>,
    pub(super) detection: DetectionResult,
}

/// The source of an entry's findings.
#[allow(clippy::large_enum_variant, reason = "nearly all values are the larger variant")]
pub enum FindingSource {
    /// Detection ran on the entry's own rows.
    Diagnosed(Diagnosis),
    /// A model that was fitted to other rows was applied.
    Modelled {
        column: EmpiricalDistribution,
        /// `None` for a group that is not in the model.
        correction: Option<Correction>,
        /// The weighted distribution, once [`FindingSource::apply_weights`] has computed it.
        weighted: Option<EmpiricalDistribution>,
    },
}

/// The last stage that the job completed.
pub enum Stage {
    Checked,
    Fitted,
    /// The repair of this or another group was refused.
    Refused,
    Repaired {
        changes: Box<GroupChanges>,
        action: Action,
        /// The name of the appended column.
        added: Option<String>,
    },
}

impl FindingSource {
    pub(super) fn diagnosis(&self) -> Option<&Diagnosis> {
        match self {
            Self::Diagnosed(diagnosis) => Some(diagnosis),
            Self::Modelled { .. } => None,
        }
    }

    /// Returns `true` for a group that is not in the model.
    pub(super) fn is_unknown_group(&self) -> bool {
        matches!(self, Self::Modelled { correction: None, .. })
    }

    /// The options of the detection; `None` for a model.
    pub(super) fn options(&self) -> Option<&Options> {
        self.diagnosis().map(Diagnosis::options)
    }

    /// Computes and stores the distribution under the row weights of `model`.
    pub fn apply_weights(&mut self, model: &Model) {
        if let Self::Modelled { column, correction: Some(correction), weighted } = self {
            *weighted = Some(model.plan(correction, 0).apply_weights(column));
        }
    }

    /// Returns the plan of a diagnosis that has no repair error.
    pub(super) fn create_plan(&self) -> Option<Plan> {
        self.diagnosis()?.plan().ok()
    }

    /// Returns the fitted distribution in row counts, and the factor by which a repair scales it.
    pub(super) fn compute_fitted_distribution(&self) -> (EmpiricalDistribution, f64) {
        match self {
            Self::Diagnosed(diagnosis) => {
                (diagnosis.to_fitted_distribution(), diagnosis.compute_inlier_scale())
            }
            Self::Modelled { column, correction, .. } => {
                let fitted = correction.as_ref().map(Correction::compute_corrected_distribution);
                let fitted = fitted.unwrap_or_default();
                let scale = column.total_weight() / fitted.total_weight();
                (fitted.bins().iter().map(|bin| bin.scale_weight(scale)).collect(), 1.0)
            }
        }
    }

    /// Returns the edges of about `bin_count` bins over `range`; `None` for an unknown group.
    pub(super) fn compute_edges(&self, range: (f64, f64), bin_count: usize) -> Option<Vec<f64>> {
        Some(match self {
            Self::Diagnosed(diagnosis) => diagnosis.compute_histogram_edges(range, bin_count),
            Self::Modelled { correction, .. } => {
                correction.as_ref()?.compute_histogram_edges(range, bin_count)
            }
        })
    }

    fn to_detection_result(&self) -> DetectionResult {
        match self {
            Self::Diagnosed(diagnosis) => diagnosis.to_result(),
            Self::Modelled { column, correction, .. } => correction
                .as_ref()
                .map(|correction| correction.recount_findings(column))
                .unwrap_or_default(),
        }
    }

    fn compute_weighted_distribution(&self) -> Option<EmpiricalDistribution> {
        match self {
            Self::Diagnosed(diagnosis) => {
                Some(diagnosis.plan().ok()?.apply_weights(diagnosis.column()))
            }
            Self::Modelled { weighted, .. } => weighted.clone(),
        }
    }
}

impl Entry {
    /// Creates the entry of `group`, in the value column at `slot` of `metadata`.
    pub fn new(
        metadata: &TableMetadata,
        slot: usize,
        group: GroupHistogram,
        source: FindingSource,
        stage: Stage,
    ) -> Self {
        let detection = source.to_detection_result();
        let description = &metadata.descriptions[slot];
        let has_finding = |(value, _): &&(f64, String)| {
            detection.findings.iter().any(|it| (it.finding.from, it.finding.to) == (*value, *value))
        };
        Self {
            column: metadata.get_column_name(slot).into(),
            column_index: metadata.indices.columns[slot],
            column_key: metadata.get_column_name(slot).into(),
            column_label: description.label.clone(),
            value_labels: description.value_labels.iter().filter(has_finding).cloned().collect(),
            format: ValueFormat::new(description.is_temporal, detection.step),
            group,
            stage,
            contradiction: None,
            predictors: Vec::new(),
            repair_error: source.diagnosis().and_then(Diagnosis::find_repair_error),
            findings: detection.findings.iter().map(|status| status.finding).collect(),
            source,
            detection,
        }
    }

    pub fn label(&self) -> Option<&str> {
        self.group.label.as_deref()
    }

    /// Returns `true` if the column has at least as many unreadable cells as numbers.
    pub(super) fn is_mostly_unreadable(&self) -> bool {
        self.group.unreadable >= self.row_count().max(1)
    }

    pub(super) fn is_consistent(&self) -> bool {
        self.findings.is_empty() && !self.has_confirmed_damage()
    }

    pub(super) fn has_confirmed_damage(&self) -> bool {
        self.findings.iter().any(Finding::is_confirmed)
            || self.contradiction.is_some()
            || self.is_mostly_unreadable()
    }

    /// Returns the fraction of the variance that the predictors explain, if there are any.
    pub(super) fn compute_explained_variance(&self) -> Option<f64> {
        self.predictors.iter().map(|&(_, importance)| importance).reduce(|a, b| a + b)
    }

    pub(super) fn row_count(&self) -> u64 {
        self.observed().total_weight() as u64
    }

    /// Returns the number of cells, with or without a number.
    pub(super) fn count_cells(&self) -> u64 {
        self.row_count() + self.group.missing + self.group.unreadable
    }

    /// Returns the number of missing cells that the repair imputed, or is expected to impute.
    pub(super) fn count_filled_cells(&self) -> u64 {
        let fills_cells = |options: &Options| options.fix.contains(&Kind::Missing);
        match self.changes() {
            Some(changes) => changes.filled.row_count(),
            None if self.is_preview() && self.source.options().is_some_and(fills_cells) => {
                self.group.missing
            }
            None => 0,
        }
    }

    /// The distribution before the repair.
    pub(super) fn observed(&self) -> &EmpiricalDistribution {
        match &self.source {
            FindingSource::Diagnosed(diagnosis) => diagnosis.column(),
            FindingSource::Modelled { column, .. } => column,
        }
    }

    pub(super) fn changes(&self) -> Option<&GroupChanges> {
        if let Stage::Repaired { changes, .. } = &self.stage { Some(changes) } else { None }
    }

    pub(super) fn action(&self) -> Option<Action> {
        if let Stage::Repaired { action, .. } = self.stage { Some(action) } else { None }
    }

    /// The values left unchanged because they are not in the model; `None` without a model.
    pub(super) fn unseen(&self) -> Option<&Tally> {
        Some(&self.changes().filter(|_| self.source.diagnosis().is_none())?.unseen)
    }

    /// Returns the expected number of rows that a repair changes; `None` without a diagnosis.
    fn estimate_change_count(&self) -> Option<u64> {
        Some(self.source.diagnosis()?.compute_expected_change_count().round() as u64)
    }

    /// Returns the number of rows that the repair changed, or is expected to change.
    pub(super) fn count_changes(&self) -> u64 {
        match &self.stage {
            Stage::Repaired { changes, .. } => changes.row_count(),
            Stage::Checked | Stage::Fitted if self.is_change_planned() => {
                self.estimate_change_count().unwrap_or(0) + self.count_filled_cells()
            }
            _ => self.count_filled_cells(),
        }
    }

    fn is_change_planned(&self) -> bool {
        self.repair_error.is_none()
            && self.source.diagnosis().is_some_and(Diagnosis::changes_values)
    }

    /// Returns `true` if the entry describes a repair that has not been run.
    pub(super) fn is_preview(&self) -> bool {
        matches!(self.stage, Stage::Checked | Stage::Fitted)
    }

    /// Returns the actual or expected distribution after the repair; `None` if it is unchanged.
    pub(super) fn compute_repaired_distribution(&self) -> Option<EmpiricalDistribution> {
        let observed = self.observed();
        let repaired = match &self.stage {
            Stage::Refused => return None,
            Stage::Repaired { action: Action::Weight, .. } => {
                self.source.compute_weighted_distribution()?
            }
            Stage::Repaired { changes, .. } if changes.row_count() == 0 => return None,
            Stage::Repaired { changes, .. } => {
                observed.apply_changes(&changes.removed, &changes.added)
            }
            _ if !self.is_change_planned() => return None,
            _ => self.source.diagnosis()?.plan().ok()?.compute_expected_distribution(observed),
        };
        (repaired.bins() != observed.bins()).then_some(repaired)
    }

    /// Returns `true` if the action removes contaminated values without replacing them.
    pub(super) fn is_removal(&self) -> bool {
        matches!(self.action(), Some(Action::Blank | Action::Drop))
    }

    /// Returns `true` if both the plan and the action repair the finding of `status`.
    pub(super) fn is_repaired(&self, status: &FindingStatus) -> bool {
        self.get_treatment(status) != Treatment::Leave
    }

    /// Returns the treatment in `status`, unless the action or an error prevents it.
    pub(super) fn get_treatment(&self, status: &FindingStatus) -> Treatment {
        let Finding { kind, observed, .. } = status.finding;
        let is_supported = match self.action() {
            Some(Action::Blank | Action::Drop) => {
                matches!(kind, Kind::Sentinel | Kind::Outlier | Kind::Scale | Kind::Excess)
            }
            Some(Action::Weight) => kind != Kind::Cap && (kind != Kind::Deficit || observed > 0.0),
            _ => !matches!(self.stage, Stage::Refused),
        };
        if is_supported && self.repair_error.is_none() {
            status.treatment
        } else {
            Treatment::Leave
        }
    }
}
