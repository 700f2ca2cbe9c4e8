//! The sentences about one entry, which the text, SVG and HTML reports share.

use sampcorr::repair::{
    Contradiction, EmpiricalDistribution, Finding, FindingStatus, Kind, Method, Region,
    RepairError, Summary, Treatment,
};
use sampcorr::shape::Optimality;
use sampcorr_io::format_list;

use super::numbers::{format_number, format_percentage, format_quantity, round_to_digits};
use super::statistics::{summarize_observed, summarize_repaired};
use super::value_format::ValueFormat;
use super::{Entry, Report, Stage};
use crate::Action;
use crate::text::OptionValue::{Enabled, Number, Unspecified};
use crate::text::{OptionFormatter, OptionName, format_count};

impl Report {
    /// Names the version and the seed, as in "sampcorr 0.3.0, seed 7".
    pub(super) fn format_version_and_seed(&self) -> String {
        let seed = self.seed.or_else(|| Some(self.entries.first()?.source.options()?.seed));
        let seed = seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
        format!("sampcorr {}{seed}", super::VERSION)
    }

    /// Returns the notes on the table and, if a model was applied, the seed.
    pub(super) fn list_notes(
        &self,
        format_option: OptionFormatter,
    ) -> impl Iterator<Item = String> {
        let is_applied = |entry: &Entry| entry.unseen().is_some();
        let seed = self.seed.filter(|_| self.entries.iter().any(is_applied));
        let seed = seed.map(|seed| format_option(OptionName::Seed, Number(&seed)));
        let seed_note = seed.map(|seed| format!("{seed} reproduces these draws"));
        self.metadata.notes.iter().cloned().chain(seed_note)
    }
}

impl Entry {
    /// Returns the column's name, followed by the group's label.
    pub(super) fn format_name(&self) -> String {
        match self.label() {
            None => self.column.clone(),
            Some("") => format!("{} (no group)", self.column),
            Some(label) => format!("{} ({label})", self.column),
        }
    }

    /// Returns the name of the shape that the entry was tested against.
    pub(super) fn format_shape(&self, report: &Report) -> String {
        self.source
            .options()
            .map_or_else(|| report.shape.clone(), |options| options.shape.to_string())
    }

    /// States the entry's result in one sentence.
    pub(super) fn format_heading(&self, report: &Report) -> String {
        let (name, shape) = (self.format_name(), self.format_shape(report));
        let (is_pmf, role) = (shape == "pmf", self.detection.role);
        let shape = if is_pmf { "the given distribution" } else { &shape };
        let rows = format_quantity(self.row_count(), "row");
        let findings = format_quantity(self.findings.len() as u64, "finding");
        match self.source.options().map(|options| options.is_shape_declared) {
            _ if self.source.is_unknown_group() => format!("{name} is not in the model: {rows}"),
            _ if self.contradiction.is_some() => format!("{name} contradicts the model: {rows}"),
            _ if self.is_mostly_unreadable() => {
                let cells = format_quantity(self.group.unreadable, "unreadable cell");
                format!("{name} is mostly not numbers: {cells}, and {findings} in the other {rows}")
            }
            None => format!("{name}: {rows}, under a model with {findings}"),
            Some(false) if self.findings.is_empty() => {
                format!("{name}, {role}: no finding in {rows}")
            }
            Some(false) => format!("{name}, {role}: {findings} in {rows}"),
            _ if self.findings.is_empty() => {
                format!("{name} is consistent with {shape}: no finding in {rows}")
            }
            _ if is_pmf => format!("{name} does not follow {shape}: {findings} in {rows}"),
            _ => format!("{name} is not {shape}: {findings} in {rows}"),
        }
    }

    /// Lists the heaping bases, as in "heaping on 5 and 10", if there are any.
    pub(super) fn describe_heaping(&self) -> Option<String> {
        let mut bases: Vec<f64> = self.findings.iter().filter_map(|finding| finding.base).collect();
        bases.sort_by(f64::total_cmp);
        let bases: Vec<String> =
            bases.into_iter().map(|base| self.format.format_base(base)).collect();
        (!bases.is_empty()).then(|| format!("heaping on {}", format_list(&bases)))
    }

    /// States what keeps the rows from being examined or repaired, if anything does.
    pub(super) fn describe_problem(&self) -> Option<String> {
        match (self.describe_contradiction(), self.repair_error) {
            (Some(contradiction), _) => Some(format!("contradicts the model: {contradiction}")),
            (_, Some(error)) => Some(format!("cannot be repaired: {error}")),
            _ if self.source.is_unknown_group() => Some("not in the model".into()),
            _ => self.is_mostly_unreadable().then(|| "mostly not numbers".into()),
        }
    }

    /// Explains why a repair of these rows is, or would be, refused.
    pub(super) fn describe_refusal(&self) -> Option<String> {
        let contradiction = self.describe_contradiction().filter(|_| self.changes().is_none());
        contradiction.or_else(|| Some(self.repair_error?.to_string()))
    }

    /// Recommends the options that resolve this entry's refusal.
    pub(super) fn format_refusal_hint(&self, format_option: OptionFormatter) -> String {
        match self.repair_error {
            Some(RepairError::ChangeLimitExceeded { .. }) => {
                let max_change = format_option(OptionName::MaxChange, Unspecified);
                format!("the shape is probably wrong; if it is right, raise {max_change}")
            }
            Some(RepairError::NoInliers) => {
                let names = [OptionName::Min, OptionName::Max, OptionName::Sentinel];
                format!("check {}", format_list(names.map(|name| format_option(name, Unspecified))))
            }
            None => {
                let force = format_option(OptionName::Force, Enabled);
                format!("fit a model to this data, or apply this one anyway with {force}")
            }
        }
    }

    /// Explains how the rows contradict the model, if they do.
    pub(super) fn describe_contradiction(&self) -> Option<String> {
        let format = self.format;
        Some(match self.contradiction? {
            Contradiction::NewCode { value, row_count } => format!(
                "{}, in {}, is far outside the fitted range and looks like a code that the \
                 model lacks",
                format.format_exact(value),
                format_quantity(row_count as u64, "row")
            ),
            Contradiction::NewGroup { row_count } => {
                let rows = format_quantity(row_count as u64, "row");
                format!("the model lacks this group, which has {rows}")
            }
            Contradiction::Frequency { region, fraction, fitted_fraction } => {
                let region = match region {
                    Region::Between(min, max) if min == max => format.format_exact(min),
                    Region::Between(min, max) => {
                        format!("from {}", format.format_interval(min, max))
                    }
                    Region::Below(limit) => format!("below {}", format.format_value(limit)),
                    Region::Above(limit) => format!("above {}", format.format_value(limit)),
                    Region::Multiples(base) => format.describe_heaps(&format.format_base(base)),
                };
                let [observed, fitted] =
                    [fraction, fitted_fraction].map(|x| round_to_digits(100.0 * x, 3));
                format!("{observed}% of the values are {region}, against {fitted}% in the model")
            }
        })
    }

    /// States the observed and expected counts of `finding`.
    pub(super) fn describe_evidence(&self, finding: &Finding) -> String {
        let rows = format_quantity(finding.observed.round() as u64, "row");
        let heaps =
            if self.format == ValueFormat::Number { "its multiples" } else { "those dates" };
        let expected = match finding.expected {
            ..0.05 => "none expected".into(),
            ..9.5 => format!("{:.1} expected", finding.expected),
            expected => format!("{} expected", format_count(expected.round() as u64)),
        };
        match (finding.kind, self.detection.inlier_range) {
            (Kind::Sentinel | Kind::Outlier | Kind::Scale, Some((min, max)))
                if !(min..=max).contains(&finding.from) =>
            {
                let (min, max) = (self.format.format_value(min), self.format.format_value(max));
                format!("{rows}, {expected}; other values range from {min} to {max}")
            }
            (Kind::Heaping, _) if self.contradiction.is_some() => {
                let rounded_count = format_count(finding.size().round() as u64);
                format!("the model would move about {rounded_count} of the {rows} on {heaps}")
            }
            (Kind::Heaping, _) => {
                let rounded_count = format_count(finding.size().round() as u64);
                let verb = if finding.is_rounded_down { "rounded down" } else { "rounded" };
                format!("about {rounded_count} of the {rows} on {heaps} were {verb} to them")
            }
            _ => format!("{rows}, {expected}"),
        }
    }

    /// States what the repair changed, or would change.
    pub(super) fn describe_outcome(&self) -> Option<String> {
        let format_rows = |count: u64| {
            let percentage = format_percentage(count, self.count_cells());
            format!("{} ({percentage})", format_quantity(count, "row"))
        };
        let change_count = self.count_changes();
        let rows = format_rows(change_count);
        let (changes, action, new_column) = match (&self.stage, self.repair_error) {
            (Stage::Refused, _) => return None,
            (Stage::Checked, Some(error)) => {
                return Some(format!("a repair would be refused: {error}"));
            }
            (_, Some(error)) => return Some(format!("left unchanged: {error}")),
            (Stage::Checked, _) => {
                return (change_count > 0).then(|| format!("a repair would change about {rows}"));
            }
            (Stage::Fitted, _) if change_count == 0 => {
                return Some("the model changes none of these rows".into());
            }
            (Stage::Fitted, _) => {
                return Some(format!("the model changes about {rows} of this data"));
            }
            (Stage::Repaired { changes, action, added }, _) => (changes, action, added),
        };
        let new_column = new_column.as_deref().unwrap_or("a new last column");
        let is_drawn = |status: &FindingStatus| {
            matches!(status.treatment, Treatment::Leave | Treatment::Impute)
        };
        let verb = match action {
            _ if changes.added.row_count() == 0 => "blanked",
            _ if self.detection.findings.iter().all(is_drawn) => "imputed",
            _ => "changed",
        };
        Some(match action {
            Action::Weight => format!("wrote weights to {new_column}"),
            _ if change_count == 0 => "changed no row".into(),
            Action::Append => format!("{verb} {rows} in {new_column}"),
            Action::Replace | Action::Blank => format!("{verb} {rows}"),
            Action::Drop => format!("dropped {rows}"),
        })
    }

    /// The label of the repaired histogram and statistics.
    pub(super) fn repaired_label(&self) -> &'static str {
        if self.is_preview() { "if repaired" } else { "after" }
    }

    /// Returns remarks on unused cells and on the fit.
    pub(super) fn list_remarks(&self, report: &Report) -> Vec<String> {
        let mut remarks = Vec::from_iter(self.changes().and(self.describe_contradiction()));
        if self.group.missing > 0 {
            let state = match (self.count_filled_cells(), self.is_preview()) {
                (0, _) => "left unchanged",
                (_, true) => "to impute",
                _ => "imputed",
            };
            remarks
                .push(format!("{} {state}", format_quantity(self.group.missing, "missing cell")));
        }
        if let count @ 1.. = self.group.censored.row_count() {
            let cells = format_quantity(count, "censored cell");
            remarks.push(format!("{cells} left unchanged, and counted beyond their limits"));
        }
        remarks.extend(self.describe_unused_cells(report));
        remarks.extend(self.list_fit_remarks());
        remarks
    }

    /// Describes the cells that were left because they are unreadable or not in the model.
    pub(super) fn describe_unused_cells(&self, report: &Report) -> Vec<String> {
        let (group, mut remarks) = (&self.group, Vec::new());
        if group.unreadable > 0 {
            let row_noun = report.metadata.row_noun;
            let examples = group.examples.iter();
            let examples =
                examples.map(|cell| format!("\"{}\" ({row_noun} {})", cell.text, cell.line));
            let cells = format_quantity(group.unreadable, "unreadable cell");
            remarks.push(format!("{cells} left unchanged, such as {}", format_list(examples)));
        }
        if let Some(unseen) = self.unseen().filter(|unseen| unseen.row_count() > 0) {
            let mut bins = unseen.bins();
            bins.sort_by_key(|bin| std::cmp::Reverse(bin.count));
            let examples =
                format_list(bins.iter().take(3).map(|bin| self.format.format_value(bin.low)));
            let rows = format_quantity(unseen.row_count(), "row");
            remarks.push(format!("{rows} outside the model left unchanged, such as {examples}"));
        }
        remarks
    }

    /// Returns remarks on the fit; none for a model, whose fit describes other rows.
    pub(super) fn list_fit_remarks(&self) -> Vec<String> {
        let (detection, mut remarks) = (&self.detection, Vec::new());
        let Some(method) = self.source.options().map(|options| options.method) else {
            return remarks;
        };
        if let Some(period) = detection.conversion_period {
            let period = format_number(round_to_digits(period, 3));
            remarks.push(format!(
                "the counts vary with period {period}, which indicates a unit conversion, not damage"
            ));
        }
        if detection.dispersion_ratio > 1.0 {
            let ratio = round_to_digits(detection.dispersion_ratio, 2);
            remarks.push(format!(
                "the counts are overdispersed, with {ratio} times the Poisson standard deviation; \
                 the tests allow for that"
            ));
        }
        let distance = round_to_digits(detection.distance, 3);
        let target = match (method, detection.optimality) {
            (Method::Robust, _) if distance == 0.0 || detection.remaining_distance == 0.0 => {
                return remarks;
            }
            (Method::Robust, _) => format!(
                "the fully repaired distribution, which sampling noise leaves {} from the fitted one",
                round_to_digits(detection.remaining_distance, 2)
            ),
            (_, None) => "the maximum-likelihood distribution".into(),
            (_, Some(Optimality::Exact)) => "the nearest distribution".into(),
            (_, Some(Optimality::Within(gap))) => {
                format!("a distribution within {} of the nearest", round_to_digits(gap, 2))
            }
            (_, Some(Optimality::Local)) => "a locally nearest distribution".into(),
        };
        remarks.push(format!("distance {distance} to {target}"));
        remarks
    }

    /// Formats the summary statistics of the observed and the `repaired` distribution.
    pub(super) fn format_statistics(
        &self,
        repaired: Option<&EmpiricalDistribution>,
    ) -> Vec<Statistic> {
        let Some(before) = summarize_observed(std::slice::from_ref(self)) else {
            return Vec::new();
        };
        let after = repaired.and_then(|_| summarize_repaired(std::slice::from_ref(self)));
        let sd = after.map_or(before.sd, |after| after.sd.min(before.sd));
        let build_statistic = |name, format_field: &dyn Fn(&Summary) -> String| Statistic {
            name,
            before: format_field(&before),
            after: after.as_ref().map(format_field),
        };
        let mut statistics = vec![
            build_statistic("mean", &|summary| self.format.format_average(summary.mean, sd)),
            build_statistic("median", &|summary| self.format.format_average(summary.median, sd)),
            build_statistic("sd", &|summary| self.format.format_spread(summary.sd, sd)),
        ];
        let has_heaping = self.findings.iter().any(|finding| finding.base.is_some());
        if let Some(index) = before.whipple.filter(|_| has_heaping) {
            statistics.push(Statistic {
                name: "Whipple's index",
                before: format!("{index:.0}"),
                after: after.and_then(|after| after.whipple).map(|index| format!("{index:.0}")),
            });
        }
        statistics
    }
}

/// A formatted summary statistic, before and after the repair.
pub struct Statistic {
    pub name: &'static str,
    pub before: String,
    pub after: Option<String>,
}

/// Joins `statistics` into one line, as in "mean 81.7 -> 70.2, sd 14 -> 2.9" for the `arrow` "->".
pub fn join_statistics(statistics: &[Statistic], arrow: &str) -> String {
    let format_change = |Statistic { name, before, after }: &Statistic| match after {
        Some(after) => format!("{name} {before} {arrow} {after}"),
        None => format!("{name} {before}"),
    };
    statistics.iter().map(format_change).collect::<Vec<_>>().join(", ")
}
