//! Merges a column's similar findings, such as its codes 7 and 9, into one statement.

use sampcorr::repair::{Confidence, Finding, Kind, Reason, Treatment};

use super::numbers::{
    format_number, format_percentage, format_quantity, format_truncated_list, round_to_digits,
};
use super::value_format::ValueFormat;
use super::{Entry, Stage};
use crate::Action;

/// The maximum number of values, intervals or groups that a statement names.
const MAX_NAMED_COUNT: usize = 4;

/// Findings of one column that have the same kind, reason and treatment, in any of its groups.
pub struct FindingSet<'a> {
    pub kind: Kind,
    /// That of the largest finding in the first of `entries`.
    pub reason: Reason,
    /// [`Treatment::Leave`] if the action or an error prevents the planned repair.
    pub treatment: Treatment,
    /// Whether the plan repairs the findings, whatever the action.
    pub is_planned: bool,
    /// In ascending order. Those with the same location in several groups are summed.
    pub findings: Vec<Finding>,
    /// The entries that have any of `findings`; never empty.
    pub entries: Vec<&'a Entry>,
    /// The number of cells that a repair changes.
    pub cell_count: u64,
}

impl<'a> FindingSet<'a> {
    /// Partitions the findings of `entries`, which are one column's. Confirmed sets come first,
    /// and then larger ones.
    pub fn from_entries(entries: &'a [Entry]) -> Vec<Self> {
        let mut sets: Vec<Self> = Vec::new();
        for entry in entries {
            for status in &entry.detection.findings {
                let (finding, is_planned) = (status.finding, status.is_repaired);
                let Finding { kind, reason, factor, .. } = finding;
                let treatment = entry.get_treatment(status);
                let is_match = |set: &Self| {
                    (set.kind, generalize_reason(set.reason), set.findings[0].factor)
                        == (kind, generalize_reason(reason), factor)
                        && (set.treatment, set.is_planned) == (treatment, is_planned)
                };
                let index = sets.iter().position(is_match).unwrap_or_else(|| {
                    let (findings, entries) = (Vec::new(), Vec::new());
                    sets.push(Self {
                        kind,
                        reason,
                        treatment,
                        is_planned,
                        findings,
                        entries,
                        cell_count: 0,
                    });
                    sets.len() - 1
                });
                sets[index].findings.push(finding);
                sets[index].entries.push(entry);
            }
        }
        sets.iter_mut().for_each(Self::merge_findings);
        // A rounded value may be drawn again, so fewer cells change than were rounded.
        let repaired = sets.iter_mut().filter(|set| set.is_repaired());
        let (heaping, others): (Vec<_>, Vec<_>) = repaired.partition(|it| it.kind == Kind::Heaping);
        let change_count: u64 =
            entries.iter().map(|it| it.count_changes() - it.count_filled_cells()).sum();
        let remainder = change_count.saturating_sub(others.iter().map(|it| it.cell_count).sum());
        for set in heaping.into_iter().filter(|_| remainder > 0) {
            set.cell_count = set.cell_count.min(remainder);
        }
        sets.sort_by_key(|set| (!set.is_confirmed(), std::cmp::Reverse(set.cell_count)));
        sets
    }

    /// Sums the findings that have the same location, and counts the cells.
    fn merge_findings(&mut self) {
        let get_location = |it: &Finding| it.base.map_or((it.from, it.to), |base| (base, base));
        self.entries.dedup_by(|a, b| std::ptr::eq(*a, *b));
        self.findings.sort_by(|a, b| {
            let (a, b) = (get_location(a), get_location(b));
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        self.findings.dedup_by(|next, kept| {
            let is_duplicate = get_location(next) == get_location(kept);
            if is_duplicate {
                kept.observed += next.observed;
                kept.expected += next.expected;
            }
            is_duplicate
        });
        let count = |it: &Finding| if self.is_count_estimated() { it.size() } else { it.observed };
        self.cell_count = self.findings.iter().map(count).sum::<f64>().round() as u64;
    }

    pub fn confidence(&self) -> Confidence {
        self.reason.confidence()
    }

    pub fn is_confirmed(&self) -> bool {
        self.confidence() == Confidence::Confirmed
    }

    pub fn is_repaired(&self) -> bool {
        self.treatment != Treatment::Leave
    }

    /// Returns the values of the findings, if each is a code at one value.
    pub fn list_codes(&self) -> Option<Vec<f64>> {
        let is_code = |it: &Finding| it.kind == Kind::Sentinel && it.from == it.to;
        self.findings.iter().map(|finding| is_code(finding).then_some(finding.from)).collect()
    }

    /// Whether only some of the rows at the findings' values are damaged.
    fn is_count_estimated(&self) -> bool {
        matches!(self.kind, Kind::Heaping | Kind::Excess | Kind::Deficit)
    }

    fn is_zero(&self) -> bool {
        self.entries[0].format == ValueFormat::Number
            && self.list_codes().is_some_and(|it| it == [0.0])
    }

    /// Lists the values, intervals or bases; with `includes_labels`, as in `9 ("Refused")`.
    fn format_locations(&self, includes_labels: bool) -> String {
        let format = self.entries[0].format;
        let format_finding = |finding: &Finding| {
            let mut labels = self.entries.iter().flat_map(|entry| &entry.value_labels);
            let label = labels.find(|(value, _)| (*value, *value) == (finding.from, finding.to));
            match (finding.base, label.filter(|_| includes_labels)) {
                (Some(base), _) => format.format_base(base),
                (_, Some((value, label))) => {
                    format!("{} (\"{label}\")", format.format_value(*value))
                }
                _ => format.format_interval(finding.from, finding.to),
            }
        };
        let locations: Vec<String> = self.findings.iter().map(format_finding).collect();
        format_truncated_list(&locations, MAX_NAMED_COUNT)
    }

    /// Names the damage, as in "codes 7 and 9" or "heaping on 5".
    pub fn format_title(&self, includes_labels: bool) -> String {
        let locations = self.format_locations(includes_labels);
        let is_one_value = matches!(self.findings[..], [only] if only.from == only.to);
        let plural = if is_one_value { "" } else { "s" };
        match self.kind {
            Kind::Sentinel if self.is_zero() && !self.is_confirmed() => "zeros".into(),
            Kind::Sentinel if self.is_confirmed() => format!("code{plural} {locations}"),
            Kind::Sentinel => format!("possible code{plural} {locations}"),
            Kind::Outlier if is_one_value => format!("outlier {locations}"),
            Kind::Outlier => format_quantity(self.cell_count, "outlier"),
            Kind::Heaping => format!("heaping on {locations}"),
            Kind::Excess if self.findings.len() > 1 => format!("{} excesses", self.findings.len()),
            kind if self.findings.len() > 1 => format!("{} {kind}s", self.findings.len()),
            Kind::Scale => format!("another scale at {locations}"),
            kind => format!("{kind} at {locations}"),
        }
    }

    /// Names the damaged cells, as in "492 cells (39.8%) of code 99", in a column that has
    /// `row_count` cells in `group_count` groups.
    pub fn describe_cells(&self, row_count: u64, group_count: usize) -> String {
        let (count, locations) = (self.cell_count, self.format_locations(true));
        let format_amount = |noun| {
            let qualifier = if self.is_count_estimated() { "about " } else { "" };
            let percentage = format_percentage(count, row_count);
            format!("{qualifier}{} ({percentage})", format_quantity(count, noun))
        };
        let (cells, heaps) =
            (format_amount("cell"), self.entries[0].format.describe_heaps(&locations));
        let description = match (self.kind, self.findings[0].factor) {
            _ if self.is_zero() && !self.is_confirmed() => format_amount("zero"),
            (Kind::Sentinel, _) => format!("{cells} of {}", self.format_title(true)),
            (Kind::Outlier, _) => format!("{} at {locations}", format_amount("outlier")),
            (Kind::Scale, Some(factor)) => {
                let (ratio, size) =
                    if factor < 1.0 { (factor.recip(), "large") } else { (factor, "small") };
                let ratio = format_number(round_to_digits(ratio, 5));
                let verb = if self.is_confirmed() { "are" } else { "may be" };
                format!("{cells} at {locations} that {verb} {ratio} times too {size}")
            }
            (Kind::Cap, _) => format!("{cells} at a cap of {locations}"),
            (Kind::Heaping, _) if self.findings.iter().all(|it| it.is_rounded_down) => {
                format!("{cells} rounded down to {heaps}")
            }
            (Kind::Heaping, _) => format!("{cells} heaped on {heaps}"),
            (Kind::Excess, _) => format!("an excess of {cells} at {locations}"),
            (Kind::Deficit, _) => format!("a deficit of {cells} at {locations}"),
            _ => format!("{cells} at {locations}"),
        };
        if self.entries.len() == group_count {
            return description;
        }
        let labels: Vec<String> =
            self.entries.iter().filter_map(|it| Some(format!("\"{}\"", it.label()?))).collect();
        let noun = if labels.len() == 1 { "group" } else { "groups" };
        format!("{description} in {noun} {}", format_truncated_list(&labels, MAX_NAMED_COUNT))
    }

    /// States what the repair did or would do with `cells`, the result of
    /// [`describe_cells`](Self::describe_cells).
    pub fn describe_treatment(&self, cells: &str) -> String {
        let entry = self.entries[0];
        let [infinitive, past] = match (self.treatment, entry.action(), self.kind) {
            (Treatment::Leave, ..) => ["leave", "left"],
            (_, Some(Action::Weight), _) => ["reweight", "reweighted"],
            (Treatment::Recode(_), ..) => ["recode", "recoded"],
            (Treatment::Rescale(_), ..) => ["convert", "converted"],
            (_, Some(Action::Drop), _) => ["drop", "dropped"],
            (Treatment::Blank, ..) | (_, Some(Action::Blank), _) => ["blank", "blanked"],
            (.., Kind::Deficit) => ["fill", "filled"],
            _ => ["impute", "imputed"],
        };
        let target = match (self.treatment, self.findings[0].tail) {
            (Treatment::Impute, Some(family)) => format!(", from a fitted {family} tail"),
            (Treatment::Recode(value), _) if past == "recoded" => {
                format!(" as {}", entry.format.format_value(value))
            }
            _ => String::new(),
        };
        match entry.stage {
            Stage::Repaired { .. } => format!("{past} {cells}{target}"),
            _ if self.is_repaired() => format!("would {infinitive} {cells}{target}"),
            _ => format!("found {cells}"),
        }
    }
}

/// Returns one reason for all confirmed conventional codes, so that 97, 98 and 99 form one set.
fn generalize_reason(reason: Reason) -> Reason {
    if reason == Reason::SharedCode { Reason::ConventionalCode } else { reason }
}
