//! The part of a model that belongs to one group.

use std::ops::Range;

use super::anonymize::Anonymizer;
use crate::repair::detect::compute_equal_width_edges;
use crate::repair::grid::Grid;
use crate::repair::impute::{Posterior, Precision};
use crate::repair::options::Declarations;
use crate::repair::target::{Replacement, Target};
use crate::repair::{
    CensoredTally, DetectionResult, Diagnosis, EmpiricalDistribution, Finding, Kind, Plan,
    RepairError, Treatment,
};

/// The limit on the magnitude of a recoded or rescaled value, as on the span of a column.
const MAX_NEW_VALUE: f64 = 1e150;

/// The fitted histogram of a column, or of one group of it, and the target of its repair.
#[derive(Clone, Debug)]
pub struct Correction {
    pub(super) label: Option<String>,
    pub(super) detection: DetectionResult,
    pub(super) grid: Grid,
    pub(super) target: Target,
    /// The target with every finding repaired, if `target` leaves some.
    pub(super) full_target: Option<Target>,
    pub(super) observed: EmpiricalDistribution,
    /// `observed` under survey weights whose mean is 1. The targets then refer to it.
    pub(super) weighted: Option<EmpiricalDistribution>,
}

impl Diagnosis {
    /// Returns the plan of the repair.
    ///
    /// # Errors
    ///
    /// Returns the error of [`find_repair_error`](Self::find_repair_error), if there is one.
    pub fn plan(&self) -> Result<Plan, RepairError> {
        if self.is_temporal {
            // The pooled bins of a model would lose weekdays, and the heaps that hold one row.
            self.find_repair_error().map_or(Ok(()), Err)?;
            let (mut column, mut target) = (self.column().clone(), self.build_planned_target());
            if let Some(weighting) = &self.weighting {
                (column, target) =
                    (weighting.weigh_column(&column), weighting.weigh_target(target));
            }
            return Ok(Plan::new(&column, &target, self.grid(), self.options().seed));
        }
        let correction = Correction::new(None, self)?;
        let Correction { target, grid, .. } = &correction;
        Ok(Plan::new(correction.get_population(), target, grid, self.options().seed))
    }
}

impl Correction {
    /// The correction that `diagnosis` leads to, for the group with this `label`. For a continuous
    /// column it holds bins in place of the values of individual rows.
    ///
    /// # Errors
    ///
    /// Returns the error of [`Diagnosis::find_repair_error`], if there is one.
    pub fn new(label: Option<&str>, diagnosis: &Diagnosis) -> Result<Self, RepairError> {
        diagnosis.find_repair_error().map_or(Ok(()), Err)?;
        let targets = [diagnosis.build_planned_target(), diagnosis.build_full_target()];
        Ok(Self::from_targets(label, diagnosis, diagnosis.to_result(), targets))
    }

    /// Like [`new`](Self::new), but the correction leaves every finding of `diagnosis`.
    pub fn without_repair(label: Option<&str>, diagnosis: &Diagnosis) -> Self {
        let mut detection = diagnosis.to_result();
        for status in &mut detection.findings {
            (status.is_repaired, status.treatment) = (false, Treatment::Leave);
        }
        Self::from_targets(label, diagnosis, detection, Default::default())
    }

    fn from_targets(
        label: Option<&str>,
        diagnosis: &Diagnosis,
        mut detection: DetectionResult,
        [mut target, mut full_target]: [Target; 2],
    ) -> Self {
        let (grid, observed) = match Anonymizer::new(diagnosis, &full_target) {
            Some(anonymizer) => {
                detection = anonymizer.anonymize_detection(detection);
                target = anonymizer.anonymize_target(&target);
                full_target = anonymizer.anonymize_target(&full_target);
                let observed = anonymizer.build_histogram(&detection, &[&target, &full_target]);
                (anonymizer.grid().clone(), observed)
            }
            None => (diagnosis.grid().clone(), diagnosis.column().clone()),
        };
        let weighted = diagnosis.weighting.as_ref().map(|it| it.weigh_column(&observed));
        if let Some(weighting) = &diagnosis.weighting {
            [target, full_target] = [target, full_target].map(|it| weighting.weigh_target(it));
        }
        let full_target = Some(full_target).filter(|full_target| *full_target != target);
        Self {
            label: label.map(Into::into),
            detection,
            grid,
            target,
            full_target,
            observed,
            weighted,
        }
    }

    /// The group's label.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The histogram of the fitted rows.
    pub fn observed(&self) -> &EmpiricalDistribution {
        &self.observed
    }

    /// The conclusions of the fit.
    pub fn detection(&self) -> &DetectionResult {
        &self.detection
    }

    /// Returns the [`detection`](Self::detection) with each finding's `observed` counted in
    /// `column`, and its `expected` scaled to that column.
    pub fn recount_findings(&self, column: &EmpiricalDistribution) -> DetectionResult {
        let mut detection = self.detection.clone();
        for finding in detection.findings.iter_mut().map(|status| &mut status.finding) {
            let [fitted, new] = [&self.observed, column].map(|it| self.count_rows(finding, it));
            finding.observed = if fitted > 0.0 { finding.observed * (new / fitted) } else { new };
            // For heaping, the model knows only the rounded fraction of the rows on the heaps.
            let (fitted, new) = match finding.base {
                Some(_) => (fitted, new),
                None => (self.observed.total_weight(), column.total_weight()),
            };
            finding.expected *= new / fitted.max(1.0);
        }
        detection
    }

    /// Returns new rows in a form that is comparable with the fitted ones: `column`, with its `censored`
    /// rows distributed like the fitted inliers beyond their limits.
    pub fn complete_column(
        &self,
        column: EmpiricalDistribution,
        censored: &CensoredTally,
    ) -> EmpiricalDistribution {
        if censored.row_count() == 0 {
            return column;
        }
        let (min, max) = self.detection.inlier_range.unwrap_or_default();
        let findings = self.detection.findings.iter().map(|status| status.finding);
        let codes = Vec::from_iter(findings.filter(|finding| finding.kind == Kind::Sentinel));
        let bins = self.observed.get_overlapping_bins(min..max.next_up()).iter().copied();
        let inliers = bins.filter(|bin| !codes.iter().any(|code| code.covers(bin.midpoint())));
        column.bins().iter().copied().chain(censored.distribute_like(&inliers.collect())).collect()
    }

    /// Returns the distribution with every finding repaired, in rows.
    pub fn compute_corrected_distribution(&self) -> EmpiricalDistribution {
        let target = self.full_target.as_ref().unwrap_or(&self.target);
        let column = self.get_population();
        Plan::new(column, target, &self.grid, 0).compute_expected_distribution(column)
    }

    /// Returns the edges of about `bin_count` equal bins over `range`, which split no grid point.
    pub fn compute_histogram_edges(&self, range: (f64, f64), bin_count: usize) -> Vec<f64> {
        compute_equal_width_edges(&self.grid, range, bin_count)
    }

    /// Whether the repair recodes or rescales some values.
    pub fn converts_values(&self) -> bool {
        self.target.replacements.iter().any(|(_, replacement)| *replacement != Replacement::Blank)
    }

    /// Whether the intervals of the replacements are disjoint, and their new values are finite.
    pub(super) fn has_valid_replacements(&self) -> bool {
        self.full_target.iter().chain([&self.target]).all(|target| {
            let mut sorted = Vec::from_iter(&target.replacements);
            sorted.sort_by(|a, b| a.0.start.total_cmp(&b.0.start));
            let is_bounded = |(interval, replacement): &&(Range<f64>, _)| match *replacement {
                Replacement::Blank => true,
                Replacement::Constant(value) => value.abs() < MAX_NEW_VALUE,
                Replacement::Scale(factor) => [interval.start, interval.end]
                    .iter()
                    .all(|x| (x * factor).abs() < MAX_NEW_VALUE),
            };
            sorted.iter().all(|entry| !entry.0.is_empty() && is_bounded(entry))
                && sorted.array_windows().all(|[a, b]| a.0.end <= b.0.start)
        })
    }

    /// The distribution to which the targets refer.
    fn get_population(&self) -> &EmpiricalDistribution {
        self.weighted.as_ref().unwrap_or(&self.observed)
    }

    /// The corrected distribution, ready for sampling.
    pub(super) fn build_sampling_distribution(&self) -> Posterior {
        let precision = Precision::infer(&self.grid, &self.observed).into();
        Posterior::new(self.compute_corrected_distribution().bins().to_vec(), &precision)
    }

    /// The plan for any rows, which leaves unseen values unless `declarations` exclude them.
    pub(super) fn create_plan(&self, declarations: &Declarations, seed: u64) -> Plan {
        let known_intervals = self.iter_known_ranges().map(|(from, to)| from..to.next_up());
        let mut plan = Plan::new(self.get_population(), &self.target, &self.grid, seed);
        plan.restrict_to_support(
            known_intervals.collect(),
            declarations,
            self.get_population(),
            &self.target,
        );
        plan
    }

    /// Iterates the inclusive bounds of the inliers and of each finding.
    pub(super) fn iter_known_ranges(&self) -> impl Iterator<Item = (f64, f64)> {
        let findings = self.detection.findings.iter().map(|it| (it.finding.from, it.finding.to));
        self.detection.inlier_range.into_iter().chain(findings)
    }

    /// The rows of `column` in the interval of `finding`; for heaping, those on the fitted heaps.
    fn count_rows(&self, finding: &Finding, column: &EmpiricalDistribution) -> f64 {
        let interval = finding.from..finding.to.next_up();
        match finding.base {
            None if finding.from == finding.to => estimate_weight_at(finding.from, column),
            None => column.weight_in(interval),
            Some(_) => {
                let bins = self.observed.get_overlapping_bins(interval).iter();
                let heaps = bins.filter(|bin| bin.is_point() && finding.covers(bin.low));
                heaps.map(|heap| estimate_weight_at(heap.low, column)).sum()
            }
        }
    }
}

/// The weight on `value`. If a wider bin contains it, that bin's excess over its neighbours.
fn estimate_weight_at(value: f64, column: &EmpiricalDistribution) -> f64 {
    column.weight_at(value).unwrap_or_else(|| {
        let index = column.find_bin_index(value);
        let get_weight = |index: usize| column.bins().get(index).map_or(0.0, |bin| bin.weight);
        (get_weight(index) - get_weight(index.wrapping_sub(1)).midpoint(get_weight(index + 1)))
            .max(0.0)
    })
}
