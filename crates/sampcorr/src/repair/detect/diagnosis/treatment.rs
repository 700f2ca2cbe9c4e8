//! Selects the findings that are repaired, and builds the target that repairs them.

use super::Diagnosis;
use crate::repair::detect::adjustment::Adjustment;
use crate::repair::screen::ScreenedFinding;
use crate::repair::step_function::point_interval;
use crate::repair::target::{IntervalWeight, Replacement, Target};
use crate::repair::{Finding, FindingStatus, Kind, Options, Reason, Treatment};

impl Diagnosis {
    /// The target with the planned findings and the deficits repaired. Models sample from it.
    pub(crate) fn build_full_target(&self) -> Target {
        self.build_target(|finding| {
            finding.is_confirmed() || finding.kind == Kind::Deficit || self.is_planned(finding)
        })
    }

    /// The target with the findings that the options select repaired.
    pub(crate) fn build_planned_target(&self) -> Target {
        self.build_target(|finding| self.is_planned(finding))
    }

    pub(super) fn has_no_findings(&self) -> bool {
        self.excluded.is_empty() && self.detected.adjustments.is_empty()
    }

    /// Whether the plan repairs `finding`; a cap, only if its tail is known.
    fn is_planned(&self, finding: &Finding) -> bool {
        matches!(finding.reason, Reason::Declared | Reason::OutOfRange)
            || finding.kind == Kind::Cap
            || self.options.fixes_finding(finding)
    }

    /// The fraction of the rows that the repair of the excesses and deficits for which `is_counted`
    /// holds would resample.
    fn compute_anomaly_fraction(&self, is_counted: impl Fn(&Finding) -> bool) -> f64 {
        let is_anomaly = |finding: &Finding| matches!(finding.kind, Kind::Excess | Kind::Deficit);
        let mut findings = self.detected.adjustments.iter().map(|it| &it.finding);
        if !findings.any(|finding| is_anomaly(finding) && is_counted(finding)) {
            return 0.0;
        }
        let mut target = Target::default();
        for ScreenedFinding { finding, .. } in &self.excluded {
            target.multipliers.set(finding.from..finding.to.next_up(), IntervalWeight::Frozen);
        }
        self.apply_adjustments(&mut target, |finding| {
            !matches!(finding.kind, Kind::Sentinel | Kind::Outlier) && is_counted(finding)
        });
        self.freeze_declared_values(&mut target);
        target.sum_resampled_weight(&self.column) / self.column.total_weight()
    }

    pub(super) fn compute_planned_anomaly_fraction(&self) -> f64 {
        self.compute_anomaly_fraction(|it| self.projected.is_some() || self.is_planned(it))
    }

    /// Makes confirmed excesses suspected where they show a wrong shape instead of false values.
    ///
    /// If the planned ones exceed `max_change`, the repair is refused, unless that would block the
    /// repair of codes. If only all excesses and deficits together do, single values stay confirmed.
    pub(super) fn demote_large_excesses(&mut self) {
        let limit = self.options.max_change;
        let exceeds_limit = self.compute_planned_anomaly_fraction() > limit;
        let is_repaired_code =
            |it: &FindingStatus| it.is_repaired && it.finding.kind == Kind::Sentinel;
        let is_demoted = match exceeds_limit {
            true => {
                !self.options.is_shape_declared || self.list_statuses().iter().any(is_repaired_code)
            }
            false => self.compute_anomaly_fraction(|_| true) > limit,
        };
        for Adjustment { finding, .. } in
            self.detected.adjustments.iter_mut().filter(|_| is_demoted)
        {
            let is_excess = finding.kind == Kind::Excess && finding.is_confirmed();
            if is_excess && (exceeds_limit || finding.from < finding.to) {
                *finding = finding.with_reason(Reason::LargeChange);
            }
        }
    }

    pub(super) fn list_statuses(&self) -> Vec<FindingStatus> {
        let get_treatment = |Adjustment { finding, transport, .. }: &Adjustment| {
            let is_repaired = self.projected.is_some()
                || (self.is_planned(finding) && (finding.kind != Kind::Cap || transport.is_some()));
            (*finding, if is_repaired { Treatment::Impute } else { Treatment::Leave })
        };
        let excluded = self.excluded.iter().map(|&ScreenedFinding { finding, treatment }| {
            (finding, if self.is_planned(&finding) { treatment } else { Treatment::Leave })
        });
        let mut statuses: Vec<_> = (self.detected.adjustments.iter().map(get_treatment))
            .chain(excluded)
            .map(|(finding, treatment)| FindingStatus {
                finding,
                is_repaired: treatment != Treatment::Leave,
                treatment,
            })
            .collect();
        statuses.sort_by(|a, b| b.finding.size().total_cmp(&a.finding.size()));
        statuses
    }

    pub(super) fn sum_changed_weight(&self, target: &Target) -> f64 {
        let replaced_weights = target.replacements.iter().map(|(interval, _)| {
            self.column.weight_of_bins(self.column.find_bins_centred_in(interval.clone()))
        });
        replaced_weights.fold(target.sum_transported_weight(), |sum, weight| sum + weight)
            + target.sum_resampled_weight(&target.remove_replaced(&self.column))
    }

    /// The method's target. The robust method repairs the findings for which `is_fixed` holds.
    pub(super) fn build_target(&self, is_fixed: impl Fn(&Finding) -> bool) -> Target {
        let mut target = self.projected.as_ref().map(|it| it.target.clone()).unwrap_or_default();
        if self.projected.is_none() {
            self.apply_adjustments(&mut target, &is_fixed);
        }
        for &ScreenedFinding { finding, treatment } in &self.excluded {
            let interval = finding.from..finding.to.next_up();
            let replacement = match treatment {
                _ if !is_fixed(&finding) => {
                    leave_finding(&finding, &mut target);
                    continue;
                }
                Treatment::Leave => continue,
                Treatment::Impute => {
                    target.multipliers.set(interval, IntervalWeight::Scaled(0.0));
                    continue;
                }
                Treatment::Blank => Replacement::Blank,
                Treatment::Recode(value) => Replacement::Constant(value),
                Treatment::Rescale(factor) => Replacement::Scale(factor),
            };
            target.replacements.push((interval, replacement));
        }
        self.freeze_declared_values(&mut target);
        target
    }

    /// Applies to `target` the adjustment of each fitted finding for which `is_fixed` holds.
    fn apply_adjustments(&self, target: &mut Target, is_fixed: impl Fn(&Finding) -> bool) {
        for adjustment in &self.detected.adjustments {
            let Adjustment { finding, transport, .. } = adjustment;
            if is_fixed(finding) && (finding.kind != Kind::Cap || transport.is_some()) {
                adjustment.apply_to(target);
            } else {
                leave_finding(finding, target);
            }
        }
    }

    /// Freezes the kept values and the absent sentinels, and replaces the other absent codes in any
    /// later data.
    fn freeze_declared_values(&self, target: &mut Target) {
        let Options { keep, sentinels, not_applicable, recode, .. } = &self.options;
        let is_absent = |code: &f64| self.column.weight_at(*code) == Some(0.0);
        for &value in keep.iter().chain(sentinels.iter().filter(|code| is_absent(code))) {
            target.multipliers.set(point_interval(value), IntervalWeight::Frozen);
        }
        let blanks = not_applicable.iter().map(|&code| (code, Replacement::Blank));
        let constants = recode.iter().map(|&(code, value)| (code, Replacement::Constant(value)));
        let absent = blanks.chain(constants).filter(|(code, _)| is_absent(code));
        target.replacements.extend(absent.map(|(code, it)| (point_interval(code), it)));
    }
}

/// Keeps the values of the unrepaired `finding` from being drawn if they are probably false. Those
/// that are probably true are drawn like any other, so that the finding does not distort the draws.
fn leave_finding(finding: &Finding, target: &mut Target) {
    let is_probably_false = match finding.kind {
        Kind::Sentinel => finding.reason != Reason::PossibleTrueZero,
        Kind::Outlier | Kind::Scale => true,
        Kind::Excess => finding.is_confirmed(),
        _ => false,
    };
    if is_probably_false {
        target.multipliers.set(finding.from..finding.to.next_up(), IntervalWeight::Frozen);
    }
}
