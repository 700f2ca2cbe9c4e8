//! Finds the role and the codes of each column, with the whole table as evidence.
//!
//! Screening needs no shape. It precedes the [`Diagnosis`](super::Diagnosis) of each column, or of
//! each of its groups.

mod cluster;
mod code;
mod convention;
mod metadata;
mod name;
mod role;
mod zero;

use std::ops::RangeInclusive;

use super::{EmpiricalDistribution, Finding, Kind, Options, Reason, Tally, Treatment, calendar};
use code::{Candidate, CodeSearch};
use convention::Family;
use name::NameWords;
pub use role::Role;
use zero::ZeroEvidence;

/// The number of times that the codes are judged, each time with the evidence of the time before.
const ROUND_COUNT: usize = 3;
/// A family of codes has its full support if this fraction of the other columns use it.
const FULL_SUPPORT_FRACTION: f64 = 0.1;
/// The maximum fraction of the rows that a code may hold and still be imputed, without and with a
/// declared shape.
const MAX_IMPUTED_FRACTIONS: [f64; 2] = [1.0 / 3.0, 0.5];

/// What a table says about a column, apart from its values.
#[derive(Clone, Debug, Default)]
pub struct ColumnDescription {
    /// The column's name, which is weak evidence of its role.
    pub name: String,
    /// The variable label of a statistical file, or an empty string.
    pub label: String,
    /// Values with their labels.
    pub value_labels: Vec<(f64, String)>,
    /// The values that the file defines as missing.
    pub missing_ranges: Vec<RangeInclusive<f64>>,
    /// The number of empty cells.
    pub missing_count: u64,
    /// Whether the values are dates or timestamps, in seconds since 1970-01-01 00:00 UTC.
    pub is_temporal: bool,
}

/// One column of the input of [`screen_table`].
#[derive(Clone, Copy)]
pub struct ScreenedColumn<'a> {
    /// Its name and metadata.
    pub description: &'a ColumnDescription,
    /// Its values, pooled over any groups.
    pub tally: &'a Tally,
    /// The user's declarations for it.
    pub options: &'a Options,
}

/// The role of a column, and the values that are not part of its distribution.
#[derive(Clone, Debug, Default)]
pub struct Screening {
    role: Role,
    /// Findings on disjoint ranges.
    pub(crate) findings: Vec<ScreenedFinding>,
    /// The values that the file labels as caps.
    pub(crate) labelled_caps: Vec<f64>,
    pub(crate) is_temporal: bool,
}

/// A finding whose rows are not part of the distribution, with the treatment that would repair it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScreenedFinding {
    pub finding: Finding,
    pub treatment: Treatment,
}

impl ScreenedFinding {
    /// The rows of `column` with these `values`, which would be imputed.
    pub fn new(
        column: &EmpiricalDistribution,
        kind: Kind,
        values: RangeInclusive<f64>,
        reason: Reason,
    ) -> Self {
        let (from, to) = values.into_inner();
        let row_count = column.weight_of_bins(column.find_bins_centred_in(from..to.next_up()));
        let finding = Finding::new(kind, (from, to), row_count, 0.0).with_reason(reason);
        Self { finding, treatment: Treatment::Impute }
    }
}

impl Screening {
    /// The role of the column.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Iterates the findings, with the counts of the pooled column.
    pub fn iter_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().map(|it| &it.finding)
    }
}

/// Returns the screening of each of `columns`, which belong to one table.
pub fn screen_table(columns: &[ScreenedColumn]) -> Vec<Screening> {
    let mut screens: Vec<_> = columns.iter().map(ColumnScreen::new).collect();
    for _ in 0..ROUND_COUNT {
        let user_counts = [Family::Positive, Family::Negative, Family::Machine]
            .map(|family| screens.iter().filter(|it| it.codes.uses_family(family)).count());
        for screen in &mut screens {
            let supports = [Family::Positive, Family::Negative, Family::Machine].map(|family| {
                let own_count = usize::from(screen.codes.uses_family(family));
                compute_support(user_counts[family as usize] - own_count, columns.len() - 1)
            });
            screen.codes.judge_candidates(|family| supports[family as usize]);
        }
    }
    screens.iter_mut().for_each(ColumnScreen::accept_codes);
    let uses_zero_code = screens.iter().any(|screen| {
        screen.has_confirmed_code() && screen.judge_zeros(false) == Some(Reason::SharedCode)
    });
    screens.into_iter().map(|screen| screen.finish(uses_zero_code)).collect()
}

/// Returns the evidence, from 0 to 1, if `user_count` of `column_count` other columns use a code.
fn compute_support(user_count: usize, column_count: usize) -> f64 {
    user_count as f64
        / (FULL_SUPPORT_FRACTION * column_count as f64).max(user_count as f64).max(2.0)
}

/// The screening of one column, in progress.
struct ColumnScreen<'a> {
    description: &'a ColumnDescription,
    options: &'a Options,
    name: NameWords,
    row_count: f64,
    /// The rows that no declaration and none of `screening.findings` covers.
    inliers: EmpiricalDistribution,
    codes: CodeSearch,
    screening: Screening,
}

impl<'a> ColumnScreen<'a> {
    /// Removes what the user and the file declare, and lists the conventional values.
    fn new(&ScreenedColumn { description, tally, options }: &ScreenedColumn<'a>) -> Self {
        let column = EmpiricalDistribution::from(tally);
        let below = options.min.map(|min| f64::NEG_INFINITY..=min.next_down());
        let above = options.max.map(|max| max.next_up()..=f64::INFINITY);
        let declared = options.iter_codes().chain(options.keep.iter().copied());
        let declared: Vec<_> = declared.map(|it| it..=it).chain(below).chain(above).collect();
        let undeclared = column.remove_ranges(&declared);
        let mut findings = metadata::find_labelled_codes(&undeclared, description);
        let (mut inliers, is_temporal) =
            (remove_findings(&undeclared, &findings), description.is_temporal);
        if is_temporal {
            // The tests for numbers then see no rows.
            findings.extend(calendar::find_placeholders(&std::mem::take(&mut inliers)));
        }
        Self {
            description,
            options,
            name: NameWords::new(&description.name),
            row_count: column.total_weight(),
            codes: CodeSearch::new(&inliers, options.delta),
            inliers,
            screening: Screening { findings, is_temporal, ..Screening::default() },
        }
    }

    /// Infers the role, and turns the judged candidates into findings.
    fn accept_codes(&mut self) {
        let create_code = |&Candidate { bin, convention, reason }: &Candidate| {
            let is_labelled = metadata::has_label(self.description, bin.low);
            let reason = reason.map(|it| if is_labelled { Reason::LabelledAnswer } else { it })?;
            let code =
                ScreenedFinding::new(&self.inliers, Kind::Sentinel, bin.low..=bin.low, reason);
            let treatment = if convention.is_special { Treatment::Blank } else { code.treatment };
            Some(ScreenedFinding { treatment, ..code })
        };
        let mut codes: Vec<_> = self.codes.candidates.iter().filter_map(create_code).collect();
        let infer_role = || {
            role::infer_role(&remove_findings(&self.inliers, &codes), &self.name, self.description)
        };
        self.screening.role = self
            .options
            .role
            .or(self.screening.is_temporal.then_some(Role::Calendar))
            .unwrap_or_else(infer_role);
        codes.retain(|code| match self.screening.role {
            Role::Identifier => self.options.is_shape_declared,
            // Such as 9 for "Other".
            Role::Category => code.finding.reason != Reason::LabelledAnswer,
            _ => true,
        });
        self.add_findings(codes);
    }

    fn has_confirmed_code(&self) -> bool {
        self.screening.iter_findings().any(Finding::is_confirmed)
    }

    fn is_measurement(&self) -> bool {
        self.screening.role == Role::Measurement || self.options.is_shape_declared
    }

    fn judge_zeros(&self, is_code_elsewhere: bool) -> Option<Reason> {
        let evidence = ZeroEvidence {
            has_other_code: self.has_confirmed_code(),
            has_shape: self.options.is_shape_declared,
            is_code_elsewhere,
        };
        let may_be_code = (self.is_measurement() || self.screening.role == Role::Calendar)
            && !metadata::has_label(self.description, 0.0);
        may_be_code.then(|| zero::judge_zeros(&self.inliers, &self.name, evidence))?
    }

    fn add_findings(&mut self, findings: impl IntoIterator<Item = ScreenedFinding>) {
        let is_true_value =
            |finding: &Finding| self.options.keep.iter().any(|&it| finding.covers(it));
        let start = self.screening.findings.len();
        self.screening
            .findings
            .extend(findings.into_iter().filter(|it| !is_true_value(&it.finding)));
        self.inliers = remove_findings(&self.inliers, &self.screening.findings[start..]);
    }

    /// Adds the zeros and the clusters, and blanks the codes whose imputation would invent answers.
    fn finish(mut self, uses_zero_code: bool) -> Screening {
        if self.is_measurement() {
            self.add_findings(cluster::find_far_repeated_value(&self.inliers));
        }
        let create_zeros =
            |reason| ScreenedFinding::new(&self.inliers, Kind::Sentinel, 0.0..=0.0, reason);
        self.add_findings(self.judge_zeros(uses_zero_code).map(create_zeros));
        if self.is_measurement() {
            self.add_findings(cluster::find_rescaled_clusters(&self.inliers));
            self.add_findings(cluster::find_far_cluster(&self.inliers));
            // A declared shape has a tail of its own, against which the fit tests extremes.
            if !self.options.is_shape_declared {
                self.add_findings(cluster::find_isolated_extreme(&self.inliers));
            }
            self.screening.labelled_caps =
                metadata::find_labelled_caps(&self.inliers, self.description);
        }
        let max_fraction = MAX_IMPUTED_FRACTIONS[usize::from(self.options.is_shape_declared)];
        let is_measurement = self.is_measurement() || self.screening.is_temporal;
        for ScreenedFinding { finding, treatment } in &mut self.screening.findings {
            let is_large = finding.observed > max_fraction * self.row_count;
            if finding.kind == Kind::Sentinel && (is_large || !is_measurement) {
                *treatment = Treatment::Blank;
            }
        }
        self.screening
    }
}

fn remove_findings(
    column: &EmpiricalDistribution,
    findings: &[ScreenedFinding],
) -> EmpiricalDistribution {
    column.remove_ranges(&Vec::from_iter(findings.iter().map(|it| it.finding.from..=it.finding.to)))
}

impl EmpiricalDistribution {
    /// Returns the bins whose midpoints lie in none of `ranges`.
    fn remove_ranges(&self, ranges: &[RangeInclusive<f64>]) -> Self {
        if ranges.is_empty() {
            return self.clone();
        }
        let mut is_removed = vec![false; self.bins().len()];
        for range in ranges {
            is_removed[self.find_bins_centred_in(*range.start()..range.end().next_up())].fill(true);
        }
        self.bins()
            .iter()
            .zip(is_removed)
            .filter(|(_, is_removed)| !is_removed)
            .map(|it| *it.0)
            .collect()
    }
}
