//! Combines the declarations, the screening and the shape's fit of one column into its findings.

mod treatment;

use super::adjustment::Adjustment;
use super::confidence::{classify_adjustments, is_isolated_spike, judge_spike};
use super::declared::list_declared_findings;
use super::design::retain_weighted_findings;
use super::engine::{Findings, detect_findings};
use super::filtered_column::FilteredColumn;
use super::histogram::compute_equal_width_edges;
use super::projection::{ProjectedTarget, project_column};
use super::tail::extrapolate_caps;
use crate::repair::grid::Grid;
use crate::repair::screen::ScreenedFinding;
use crate::repair::sketch::ClippedCounts;
use crate::repair::weighting::Weighting;
use crate::repair::{
    CensoredTally, ColumnDescription, DetectionResult, EmpiricalDistribution, Finding,
    InvalidInput, Kind, Method, Options, PredictorEvidence, Reason, Role, ScreenedColumn,
    Screening, Tally, Treatment, calendar, screen_table,
};

/// Why a column cannot be repaired.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum RepairError {
    /// The repair would change so many rows that the shape is probably wrong.
    #[error(
        "repairing its excesses and deficits would change {:.1}% of the rows, over the limit of {}%",
        100.0 * fraction, 100.0 * *limit as f32
    )]
    ChangeLimitExceeded {
        /// The fraction of the rows that would change.
        fraction: f64,
        /// [`Options::max_change`].
        limit: f64,
    },
    /// Every row is contaminated.
    #[error("every row is flagged as damaged, so there is no valid row to impute from")]
    NoInliers,
}

/// The findings in a column, and its distance from its shape.
pub struct Diagnosis {
    options: Options,
    role: Role,
    /// Whether the values are dates or timestamps.
    pub(crate) is_temporal: bool,
    column: EmpiricalDistribution,
    /// The findings of the declarations and the screening, whose rows are excluded from the fit.
    excluded: Vec<ScreenedFinding>,
    detected: Findings,
    pub(crate) weighting: Option<Weighting>,
    /// `None` under [`Method::Robust`].
    projected: Option<ProjectedTarget>,
}

impl Diagnosis {
    /// Tests the column that `tally` counts with `options`. If the tally is past its capacity, see
    /// [`find_ranges_to_refine`](super::find_ranges_to_refine) first.
    ///
    /// # Errors
    ///
    /// Fails if `options` are invalid, or if the values are too close together or too far apart.
    pub fn new(tally: &Tally, options: &Options) -> Result<Self, InvalidInput> {
        options.validate()?;
        let column = ScreenedColumn { description: &ColumnDescription::default(), tally, options };
        Self::with_screening(tally, options, &screen_table(&[column])[0])
    }

    /// Like [`new`](Self::new), for a column with this `screening`, or for one group of it.
    ///
    /// # Errors
    ///
    /// Those of [`new`](Self::new).
    pub fn with_screening(
        tally: &Tally,
        options: &Options,
        screening: &Screening,
    ) -> Result<Self, InvalidInput> {
        options.validate()?;
        let screened: Vec<Finding> = screening.iter_findings().copied().collect();
        let (filtered, column) = FilteredColumn::new(tally, options, &screened);
        let role = screening.role();
        let weighting = options.weights.as_ref().and_then(|it| Weighting::new(&column, it));
        let (mut detected, mut projected) = (Findings::default(), None);
        let has_inliers = filtered.column.total_weight() > 0.0;
        let is_projected = options.method != Method::Robust;
        if has_inliers && screening.is_temporal && !is_projected {
            detected.grid = calendar::infer_grid(&filtered.column);
            detected.inlier_range = Some(filtered.value_range);
            for (finding, transport) in
                calendar::detect_heaping(&filtered.column, &detected.grid, options)
            {
                let adjustment =
                    Adjustment::new(finding.kind, (finding.from, finding.to), 0.0, 0.0);
                detected.adjustments.push(Adjustment {
                    finding,
                    transport: Some(transport),
                    ..adjustment
                });
            }
        } else if has_inliers
            && (role == Role::Measurement || options.is_shape_declared || is_projected)
        {
            detected = detect_findings(&filtered)?;
            if let Some(weighting) = &weighting {
                retain_weighted_findings(&mut detected.adjustments, &filtered, weighting)?;
            }
            let inlier_range = detected.inlier_range.unwrap_or(filtered.value_range);
            classify_adjustments(&mut detected.adjustments, &filtered, role, inlier_range);
            if is_projected {
                // A projection treats every undeclared value alike.
                let (mut undeclared, _) = FilteredColumn::new(tally, options, &[]);
                if let Some(weighting) = &weighting {
                    undeclared.column = weighting.weigh_column(&undeclared.column);
                }
                projected = Some(project_column(&undeclared, &detected.grid)?);
            }
        } else if has_inliers {
            let clipped = ClippedCounts::from_distribution(&filtered.column);
            detected.grid = Grid::infer(&clipped, options.step);
            detected.inlier_range = Some(filtered.value_range);
        }

        for &value in &screening.labelled_caps {
            add_labelled_cap(&mut detected.adjustments, &column, value);
        }
        if options.fix.contains(&Kind::Cap) {
            let (min, max) = detected.inlier_range.unwrap_or_default();
            let inliers =
                filtered.column.slice(filtered.column.find_bins_centred_in(min..max.next_up()));
            extrapolate_caps(&mut detected.adjustments, &inliers, &detected.grid, options);
        }

        let mut excluded = list_declared_findings(&column, options);
        for &ScreenedFinding { finding, mut treatment } in &screening.findings {
            let bin_range = column.find_bins_centred_in(finding.from..finding.to.next_up());
            let observed = column.weight_of_bins(bin_range);
            if treatment == Treatment::Impute && !has_inliers {
                treatment = Treatment::Blank;
            }
            let finding = Finding { observed, ..finding };
            if observed > 0.0 && projected.is_some() {
                let adjustment =
                    Adjustment::new(finding.kind, (finding.from, finding.to), observed, 0.0);
                detected.adjustments.push(Adjustment { finding, ..adjustment });
            } else if observed > 0.0 {
                excluded.push(ScreenedFinding { finding, treatment });
            }
        }
        let options = options.clone();
        let mut diagnosis = Self {
            options,
            role,
            is_temporal: screening.is_temporal,
            column,
            excluded,
            detected,
            weighting,
            projected,
        };
        diagnosis.demote_large_excesses();
        Ok(diagnosis)
    }

    /// Like [`with_screening`](Self::with_screening), for a column that also has `censored` rows.
    /// Estimates of their values join the [`column`](Self::column), from which rows are imputed.
    ///
    /// # Errors
    ///
    /// Those of [`new`](Self::new).
    pub fn with_censored(
        tally: &Tally,
        censored: &CensoredTally,
        options: &Options,
        screening: &Screening,
    ) -> Result<Self, InvalidInput> {
        let mut diagnosis = Self::with_screening(tally, options, screening)?;
        if censored.row_count() == 0 {
            return Ok(diagnosis);
        }
        let estimates = censored.estimate_values(&diagnosis);
        if options.shape == crate::shape::Shape::Normal {
            // The absent tail would contradict this shape.
            let mut tally = tally.clone();
            estimates.iter().for_each(|bin| tally.add_many(bin.midpoint(), bin.weight as u64));
            return Self::with_screening(&tally, options, screening);
        }
        if let Some((min, max)) = &mut diagnosis.detected.inlier_range {
            estimates.iter().for_each(|bin| (*min, *max) = (min.min(bin.low), max.max(bin.high)));
        }
        diagnosis.column = diagnosis.column.bins().iter().copied().chain(estimates).collect();
        Ok(diagnosis)
    }

    /// Revises the findings by what the other columns say about their rows. `test_finding` is called
    /// for each excess at one value, which it may confirm or refute, and for each code that would be
    /// imputed, which is blanked if it marks a skip pattern.
    pub fn weigh_predictor_evidence(
        &mut self,
        mut test_finding: impl FnMut(&Finding) -> Option<PredictorEvidence>,
    ) {
        let ((min, max), findings) = (self.inlier_range().unwrap_or_default(), self.findings());
        for Adjustment { finding, .. } in &mut self.detected.adjustments {
            if finding.kind == Kind::Excess && finding.from == finding.to {
                // The predictors also separate a true extreme from the other rows.
                let may_confirm = ![0.0, min, max].contains(&finding.from)
                    && is_isolated_spike(finding, &findings, &self.column);
                let is_tested = may_confirm || finding.is_confirmed();
                let evidence = is_tested.then(|| test_finding(finding)).flatten();
                let reason = evidence.as_ref().and_then(judge_spike);
                let reason = reason.filter(|&it| may_confirm || it == Reason::RelatedToPredictors);
                *finding = reason.map_or(*finding, |reason| finding.with_reason(reason));
            }
        }
        if !self.options.is_shape_declared && self.options.fix_suspected.is_empty() {
            // A true spike contradicts nothing that the user has declared.
            self.detected
                .adjustments
                .retain(|Adjustment { finding, .. }| finding.reason != Reason::RelatedToPredictors);
        }
        for ScreenedFinding { finding, treatment } in &mut self.excluded {
            let is_imputed_code = finding.kind == Kind::Sentinel
                && *treatment == Treatment::Impute
                && !self.options.excludes_value(finding.from)
                && self.options.fixes_finding(finding);
            if is_imputed_code && test_finding(finding).is_some_and(|it| it.is_skip_pattern) {
                *treatment = Treatment::Blank;
            }
        }
        self.demote_large_excesses();
    }

    /// The observed column.
    pub fn column(&self) -> &EmpiricalDistribution {
        &self.column
    }

    /// The role of the column.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The findings, largest first. They are the same under every method.
    pub fn findings(&self) -> Vec<Finding> {
        self.list_statuses().into_iter().map(|status| status.finding).collect()
    }

    /// Whether the [`plan`](Self::plan) may change a value.
    pub fn changes_values(&self) -> bool {
        self.projected.is_some() || self.list_statuses().iter().any(|status| status.is_repaired)
    }

    /// Returns the findings together with the statistics of the fit.
    pub fn to_result(&self) -> DetectionResult {
        let Self { options, column, detected, projected, .. } = self;
        let resolution = match projected.as_ref().map_or(detected.resolution, |it| it.resolution) {
            width if width > 0.0 => width,
            _ => detected.grid.spacing_at(column.quantile(0.5)).max(0.0),
        };
        DetectionResult {
            role: self.role,
            findings: self.list_statuses(),
            inlier_range: self.inlier_range(),
            step: options.step.or(detected.grid.step()).unwrap_or(resolution),
            resolution,
            conversion_period: detected.grid.conversion_period,
            dispersion_ratio: detected.dispersion.max(1.0).sqrt(),
            distance: self.distance(),
            remaining_distance: if projected.is_some() { 0.0 } else { detected.residual_distance },
            optimality: projected.as_ref().and_then(|projected| projected.optimality),
        }
    }

    /// The minimum and maximum value that is neither a sentinel nor kept, if there is one.
    pub fn inlier_range(&self) -> Option<(f64, f64)> {
        self.detected.inlier_range
    }

    /// Returns the edges of about `bin_count` equal bins over `range`, which split no grid point.
    pub fn compute_histogram_edges(&self, range: (f64, f64), bin_count: usize) -> Vec<f64> {
        compute_equal_width_edges(self.grid(), range, bin_count)
    }

    /// Returns the fitted distribution of the shape, in rows. It is empty if no shape was fitted.
    pub fn to_fitted_distribution(&self) -> EmpiricalDistribution {
        let fit = self.projected.as_ref().map_or(&self.detected.fit, |projected| &projected.fit);
        fit.to_distribution(self.grid())
    }

    /// The total variation between the column and the method's fully corrected distribution: under
    /// [`Method::Robust`], the one with every finding repaired.
    pub fn distance(&self) -> f64 {
        if self.has_no_findings() && self.projected.is_none() {
            return 0.0;
        }
        let target = self.build_target(|_| true);
        (self.sum_changed_weight(&target) / self.column.total_weight()).min(1.0)
    }

    /// Returns the expected number of rows that the [`plan`](Self::plan) changes.
    pub fn compute_expected_change_count(&self) -> f64 {
        self.sum_changed_weight(&self.build_planned_target()).min(self.column.total_weight())
    }

    /// Returns the factor by which the repair multiplies the number of inliers at each value.
    pub fn compute_inlier_scale(&self) -> f64 {
        let target = self.build_planned_target();
        target.compute_inlier_scale(&target.remove_replaced(&self.column)).unwrap_or(1.0)
    }

    /// Returns why the column cannot be repaired, if it cannot.
    pub fn find_repair_error(&self) -> Option<RepairError> {
        if self.has_no_findings() {
            return None;
        }
        let (fraction, limit) = (self.compute_planned_anomaly_fraction(), self.options.max_change);
        if fraction > limit {
            return Some(RepairError::ChangeLimitExceeded { fraction, limit });
        }
        let target = self.build_planned_target();
        let scale = target.compute_inlier_scale(&target.remove_replaced(&self.column));
        scale.is_none().then_some(RepairError::NoInliers)
    }

    /// The options of the diagnosis.
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn grid(&self) -> &Grid {
        &self.detected.grid
    }
}

/// Makes `value`, whose label says that it is a cap, one of the `adjustments` of `column`.
fn add_labelled_cap(adjustments: &mut Vec<Adjustment>, column: &EmpiricalDistribution, value: f64) {
    let Some(row_count) = column.weight_at(value).filter(|&count| count > 0.0) else { return };
    let is_at_value = |it: &Adjustment| (it.finding.from, it.finding.to) == (value, value);
    let existing =
        adjustments.extract_if(.., |it| is_at_value(it)).find(|it| it.finding.kind == Kind::Cap);
    let mut cap =
        existing.unwrap_or_else(|| Adjustment::new(Kind::Cap, (value, value), row_count, 1.0));
    cap.finding = cap.finding.with_reason(Reason::LabelledCap);
    adjustments.push(cap);
}
