//! Selects the changes to one column of a table that has one row for each observation, or weights a
//! frequency table.

use std::sync::LazyLock;

use sampcorr::repair::{
    BatchChanges, Correction, Diagnosis, FindingStatus, Kind, MarginalImputer, Model, Plan,
    Treatment,
};
use sampcorr_io::{ColumnKind, PatchColumn, Records};

use super::action::{Action, ColumnNamer};
use super::changes::{ChangeKind, ColumnCounter};
use super::imputation::Imputation;
use crate::predict::BatchPredictors;
use crate::table::GroupedColumn;

/// The repair of one column.
pub struct ColumnRepair {
    /// The column's index in [`ColumnIndices::columns`](crate::ColumnIndices::columns).
    pub slot: usize,
    /// The repair of each group, by group index.
    pub groups: Vec<GroupRepair>,
    /// Whether the output has the column's repair. If not, its plans must change no value.
    pub is_written: bool,
}

/// The repair of one group of a column. The default changes nothing.
#[derive(Default)]
pub struct GroupRepair {
    plan: Plan,
    findings: Vec<FindingStatus>,
    /// Whether the plan recodes or rescales some values.
    converts_values: bool,
}

impl GroupRepair {
    /// Returns the repair that `diagnosis` plans, or the default if it has a repair error.
    pub fn from_diagnosis(diagnosis: &Diagnosis) -> Self {
        let findings = diagnosis.to_result().findings;
        let converts_values = (findings.iter())
            .any(|it| matches!(it.treatment, Treatment::Recode(_) | Treatment::Rescale(_)));
        let imputes_missing = diagnosis.options().fix.contains(&Kind::Missing);
        let create_repair = |plan: Plan| {
            let plan = if imputes_missing { plan.with_missing_imputed() } else { plan };
            Self { plan, findings, converts_values }
        };
        diagnosis.plan().map(create_repair).unwrap_or_default()
    }

    /// Returns the repair of `group` of `model`, with draws keyed by `seed`.
    pub(crate) fn from_model(model: &Model, group: &Correction, seed: u64) -> Self {
        Self {
            plan: model.plan(group, seed),
            findings: group.detection().findings.clone(),
            converts_values: group.converts_values(),
        }
    }

    /// Returns the kind of damage because of which a row with this `value` changes.
    pub(super) fn find_kind(&self, value: f64) -> Kind {
        let repaired = || self.findings.iter().filter(|it| it.is_repaired).map(|it| &it.finding);
        // A heap can also be a code or a cap, whose finding is the more specific one.
        let covering = repaired().filter(|it| it.covers(value)).min_by_key(|it| it.base.is_some());
        match covering {
            _ if value.is_nan() => Kind::Missing,
            Some(finding) => finding.kind,
            // A model's declarations also exclude values that the fitted rows lack.
            None if self.plan.get_rule(value).contamination_probability() == 1.0 => Kind::Sentinel,
            None if repaired().any(|finding| finding.kind == Kind::Deficit) => Kind::Deficit,
            None => Kind::Excess,
        }
    }
}

impl ColumnRepair {
    /// Returns the repair of `group`. That of an unknown group changes nothing.
    #[inline]
    pub(super) fn get_group(&self, group: u32) -> &GroupRepair {
        static NO_REPAIR: LazyLock<GroupRepair> = LazyLock::new(GroupRepair::default);
        self.groups.get(group as usize).unwrap_or_else(|| &NO_REPAIR)
    }

    #[inline]
    pub(super) fn get_plan(&self, group: u32) -> &Plan {
        &self.get_group(group).plan
    }

    /// Returns the plan of each group, if any of them may draw a value.
    pub(crate) fn list_drawing_plans(&self) -> Option<Vec<&Plan>> {
        let plans = Vec::from_iter(self.groups.iter().map(|group| &group.plan));
        plans.iter().any(|plan| plan.may_draw()).then_some(plans)
    }

    /// Whether a plan empties some cells.
    pub(super) fn may_blank(&self) -> bool {
        self.groups.iter().any(|group| group.plan.may_blank())
    }

    /// Returns the output column that receives the new cells of the input column `source` under
    /// `action`, if there is one. `namer` names an appended column.
    pub(super) fn create_output(
        &self,
        action: Action,
        source: usize,
        namer: &mut ColumnNamer,
    ) -> Option<PatchColumn> {
        let (kind, may_blank) = match action {
            _ if !self.is_written => return None,
            Action::Append => {
                let suffix = namer.reserve_suffix(source, "_repaired");
                (ColumnKind::AppendedCopy { suffix }, self.may_blank())
            }
            Action::Replace => (ColumnKind::Edited, self.may_blank()),
            Action::Blank => (ColumnKind::Edited, true),
            Action::Drop if self.groups.iter().any(|group| group.converts_values) => {
                (ColumnKind::Edited, false)
            }
            Action::Drop => return None,
            Action::Weight => (
                ColumnKind::AppendedFloats { suffix: namer.reserve_suffix(source, "_weight") },
                false,
            ),
        };
        Some(PatchColumn { source, kind, may_blank })
    }

    /// Replaces `selected` with the changes to `column` under `action` in one `imputation`. A cell
    /// that is blanked or dropped has the new value NaN.
    pub(super) fn select_changes(
        &self,
        action: Action,
        imputation: Imputation,
        column: &GroupedColumn,
        predictors: Option<BatchPredictors>,
        selected: &mut BatchChanges,
    ) {
        let GroupedColumn { batch, values, .. } = *column;
        let predictors = predictors.map(|predictors| (predictors, imputation));
        match (column.groups, batch.records) {
            // Constant closures let the common case compile to a tighter loop.
            ([], Records::From(first)) => {
                let (plan, first) = (self.get_plan(0), imputation.offset_record(first));
                let get_record = move |index| first.wrapping_add(index as u64);
                select_rows(action, values, move |_| plan, get_record, predictors, selected);
            }
            _ => {
                let get_plan = |index| self.get_plan(column.get_group(index));
                let get_record = |index| imputation.offset_record(batch.get_record(index));
                select_rows(action, values, get_plan, get_record, predictors, selected);
            }
        }
        if !column.unreadable.is_empty() {
            // Text that is no number is not a missing value.
            selected.changed.retain(|(index, _)| column.unreadable.binary_search(index).is_err());
        }
        if batch.round_values(column.slot, &mut selected.changed) {
            selected.changed.retain(|&(index, value)| value != values[index]);
        }
    }

    /// Replaces `weights` with those of the rows of `column`, and `selected` with its unseen rows.
    /// Those of a frequency table are added to `counter` instead.
    pub(super) fn compute_weights(
        &self,
        column: &GroupedColumn,
        selected: &mut BatchChanges,
        counter: ColumnCounter,
        weights: &mut Vec<f64>,
    ) {
        selected.changed.clear();
        selected.unseen.clear();
        weights.clear();
        weights.extend(column.values.iter().enumerate().map(|(index, &value)| {
            let (group, is_number) = (column.get_group(index), value.is_finite());
            let rule = self.get_plan(group).get_rule(value);
            if rule.is_unseen() & is_number {
                match column.batch.counts.get(index) {
                    Some(&count) => counter.add_count(group, ChangeKind::Unseen, value, count),
                    None => selected.unseen.push(index),
                }
            }
            if is_number { rule.weight() } else { 1.0 }
        }));
    }
}

fn select_rows<'a>(
    action: Action,
    values: &[f64],
    get_plan: impl Fn(usize) -> &'a Plan + Copy,
    get_record: impl Fn(usize) -> u64 + Copy,
    predictors: Option<(BatchPredictors, Imputation)>,
    selected: &mut BatchChanges,
) {
    match (action, predictors) {
        (Action::Blank | Action::Drop, _) => selected.reject_rows(values, get_plan, get_record),
        (_, Some((predictors, imputation))) => {
            let imputer = predictors.create_imputer(imputation.index, values, get_plan);
            selected.resample_rows(values, get_plan, get_record, &imputer);
        }
        (_, None) => selected.resample_rows(values, get_plan, get_record, &MarginalImputer),
    }
}
