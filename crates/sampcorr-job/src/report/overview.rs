//! The content of a table's report: one row for each column, and statements of its findings.

use std::collections::BTreeMap;

use sampcorr::repair::{Confidence, Finding, Kind, Reason, Summary, Treatment};

use super::finding_set::FindingSet;
use super::hint::Hint;
use super::numbers::{format_percentage, format_quantity};
use super::statistics::{summarize_observed, summarize_repaired};
use super::{Entry, Report, Stage};
use crate::Action;
use crate::text::{OptionFormatter, format_count};

/// The maximum number of predictors that a statement names.
const MAX_NAMED_PREDICTORS: usize = 3;
/// A predictor is named if it has at least this fraction of the explained variance.
const MIN_NAMED_IMPORTANCE: f64 = 0.05;
/// The maximum number of a column's groups whose problems are stated.
const MAX_PROBLEM_GROUPS: usize = 3;

/// The state of a row, in descending order of importance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It cannot be repaired, contradicts or is absent from the model, or is mostly unreadable.
    Failed,
    /// A repair changes it.
    Changed,
    /// It has only findings that are left.
    Left,
    /// It has no finding.
    Clean,
}

/// One column with all its groups; or, in the report of a single column, one group.
pub struct OverviewRow<'a> {
    pub name: String,
    pub entries: &'a [Entry],
    pub status: Status,
    pub finding_sets: Vec<FindingSet<'a>>,
    /// The number of cells, with or without a number.
    pub row_count: u64,
    /// The number of cells that the repair changed, or is expected to change.
    pub change_count: u64,
    before: Option<Summary>,
    /// `None` if the repair changes nothing, or leaves no number.
    after: Option<Summary>,
}

/// What a report says about one [`FindingSet`].
pub struct Statement {
    pub kind: Kind,
    pub confidence: Confidence,
    /// What was done with which cells.
    pub outcome: String,
    pub reason: Reason,
    /// The options that repair the cells, if they were left.
    pub hint: Option<Hint>,
    /// The columns that informed the draws, for the column's first set of imputed cells.
    pub predictors: Option<String>,
}

/// The rows of a report, in descending order of importance.
pub struct Overview<'a> {
    report: &'a Report,
    pub rows: Vec<OverviewRow<'a>>,
    /// Whether the rows are the groups of one column.
    pub is_by_group: bool,
}

impl<'a> Overview<'a> {
    pub fn new(report: &'a Report) -> Self {
        let is_by_group = report.entries.len() > 1 && report.iter_columns().count() == 1;
        let create_row = |entries: &'a [Entry]| {
            let name =
                if is_by_group { entries[0].format_name() } else { entries[0].column.clone() };
            OverviewRow::new(name, entries)
        };
        let mut rows = match is_by_group {
            true => report.metadata.map_parallel_if_large(report.entries.chunks(1), create_row),
            false => report.metadata.map_parallel_if_large(report.iter_columns(), create_row),
        };
        rows.sort_by(|a, b| {
            a.status.cmp(&b.status).then_with(|| b.score_effect().total_cmp(&a.score_effect()))
        });
        Self { report, rows, is_by_group }
    }

    /// "column" or "group".
    pub fn row_noun(&self) -> &'static str {
        if self.is_by_group { "group" } else { "column" }
    }

    /// Whether an option must name its column, so as to leave the others unchanged.
    pub fn needs_scoped_options(&self) -> bool {
        !self.is_by_group && self.rows.len() > 1
    }

    /// Whether the report describes a repair that has not been run.
    pub fn is_preview(&self) -> bool {
        self.report.entries.iter().any(Entry::is_preview)
    }

    /// The heading of the counts of changed cells.
    pub fn get_change_heading(&self) -> &'static str {
        if self.is_preview() { "to change" } else { "changed" }
    }

    /// States the result, as in "repaired 2 of 14 columns; 1 more has suspected damage".
    pub fn format_headline(&self) -> String {
        let count_rows = |status| self.rows.iter().filter(|row| row.status == status).count();
        let [failed, changed, left] =
            [Status::Failed, Status::Changed, Status::Left].map(count_rows);
        let total = format_quantity(self.rows.len() as u64, self.row_noun());
        let fraction = format!("{} of {total}", format_count(changed as u64));
        let mut headline = match self.report.entries.first().map(|entry| &entry.stage) {
            Some(Stage::Refused) => {
                return "the repair was refused, and no data was written".into();
            }
            _ if failed + changed + left == 0 => return format!("no damage found in {total}"),
            Some(Stage::Checked) => format!("a repair would change {fraction}"),
            Some(Stage::Fitted) => format!("the model repairs {fraction}"),
            _ => format!("repaired {fraction}"),
        };
        let is_suspected = |row: &OverviewRow| {
            row.status != Status::Left || row.get_confidence() == Some(Confidence::Suspected)
        };
        let damage =
            if self.rows.iter().all(is_suspected) { "suspected damage" } else { "findings" };
        for (count, condition) in [(left, damage), (failed, "a problem")] {
            if count > 0 {
                let more = if changed > 0 { " more" } else { "" };
                let verb = if count == 1 { "has" } else { "have" };
                headline += &format!("; {}{more} {verb} {condition}", format_count(count as u64));
            }
        }
        headline
    }

    /// States the size of the table, the number of changed cells, and where they were written.
    pub fn format_totals(&self) -> String {
        let first_column = self.report.iter_columns().next().unwrap_or_default();
        let mut totals = format_quantity(count_cells(first_column), "row");
        if first_column.len() > 1 && !self.is_by_group {
            totals += &format!(" in {}", format_quantity(first_column.len() as u64, "group"));
        }
        let change_count = self.rows.iter().map(|row| row.change_count).sum();
        let changed_row = self.rows.iter().find(|row| row.status == Status::Changed);
        let cells = format_quantity(change_count, "cell");
        totals += &match changed_row.map(|row| &row.entries[0].stage) {
            None | Some(Stage::Refused) => String::new(),
            Some(Stage::Checked | Stage::Fitted) => format!("; about {cells} to change"),
            Some(Stage::Repaired { action, added, .. }) => match (action, added) {
                (Action::Weight, _) => "; the weights are in appended columns".into(),
                (Action::Drop, _) => format!("; dropped the rows of {cells}"),
                (Action::Append, Some(name)) if self.needs_scoped_options() => {
                    format!("; changed {cells}, in appended copies such as {name}")
                }
                (Action::Append, _) => format!("; changed {cells}, in an appended copy"),
                _ => format!("; changed {cells} in place"),
            },
        };
        totals
    }

    /// Counts the `rows` by status, as in "3 with changes and 20 without findings".
    pub fn summarize_rows(rows: &[OverviewRow]) -> String {
        let describe_run = |run: &[OverviewRow]| {
            let condition = match run[0].status {
                Status::Failed => "with a problem",
                Status::Changed => "with changes",
                Status::Left => "with findings that are left",
                Status::Clean => "without findings",
            };
            format!("{} {condition}", format_count(run.len() as u64))
        };
        sampcorr_io::format_list(rows.chunk_by(|a, b| a.status == b.status).map(describe_run))
    }
}

impl Report {
    /// Returns a line for each skipped column; or if there are over `max_count`, for each reason.
    pub(super) fn describe_skipped(&self, max_count: usize) -> Vec<String> {
        let format_line = |name: &str, reason: &str| format!("skipped {name}: {reason}");
        if self.skipped.len() <= max_count {
            return self.skipped.iter().map(|it| format_line(&it.column, it.reason)).collect();
        }
        let mut names_by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for skipped in &self.skipped {
            names_by_reason.entry(skipped.reason).or_default().push(&skipped.column);
        }
        let summarize_reason = |(reason, names): (&str, Vec<&str>)| match names[..] {
            [name] => format_line(name, reason),
            _ => {
                let columns = format_quantity(names.len() as u64, "column");
                format_line(&format!("{columns}, such as {}", names[0]), reason)
            }
        };
        names_by_reason.into_iter().map(summarize_reason).collect()
    }
}

impl<'a> OverviewRow<'a> {
    fn new(name: String, entries: &'a [Entry]) -> Self {
        let finding_sets = FindingSet::from_entries(entries);
        let change_count = entries.iter().map(Entry::count_changes).sum();
        let status = if entries.iter().any(|entry| entry.describe_problem().is_some()) {
            Status::Failed
        } else if change_count > 0 || finding_sets.iter().any(FindingSet::is_repaired) {
            Status::Changed
        } else if finding_sets.is_empty() {
            Status::Clean
        } else {
            Status::Left
        };
        let is_changed = change_count > 0 || status == Status::Changed;
        Self {
            name,
            entries,
            status,
            finding_sets,
            row_count: count_cells(entries),
            change_count,
            before: summarize_observed(entries),
            after: is_changed.then(|| summarize_repaired(entries)).flatten(),
        }
    }

    /// Returns the fraction of the cells that change, plus a term below 1 that grows with the shift
    /// of the mean in standard deviations. Without changes, the fraction in findings.
    fn score_effect(&self) -> f64 {
        let cell_count = match self.status {
            Status::Changed => self.change_count,
            _ => self.finding_sets.iter().map(|set| set.cell_count).sum(),
        };
        let shift = self.before.zip(self.after).map_or(0.0, |(before, after)| {
            ((before.mean - after.mean).abs() / after.sd.max(f64::MIN_POSITIVE)).min(f64::MAX)
        });
        cell_count as f64 / self.row_count.max(1) as f64 + shift / (1.0 + shift)
    }

    /// The highest confidence of any finding.
    pub fn get_confidence(&self) -> Option<Confidence> {
        self.finding_sets.first().map(FindingSet::confidence)
    }

    /// Returns the entry to draw: among those with rows, the one with the largest findings.
    pub fn select_chart_entry(&self) -> Option<&'a Entry> {
        let sum_sizes = |entry: &Entry| entry.findings.iter().map(Finding::size).sum::<f64>();
        let entries = self.entries.iter().filter(|entry| entry.row_count() > 0);
        entries.max_by(|a, b| sum_sizes(a).total_cmp(&sum_sizes(b)))
    }

    pub fn format_role(&self) -> String {
        let known_entry = self.entries.iter().find(|entry| !entry.source.is_unknown_group());
        known_entry.map(|entry| entry.detection.role.to_string()).unwrap_or_default()
    }

    /// Formats the fraction of the cells without a number: in the input, and if the repair has
    /// changed it, in the output.
    pub fn format_missing_fractions(&self) -> (String, Option<String>) {
        let before = self.row_count - self.entries.iter().map(Entry::row_count).sum::<u64>();
        let after = self.entries.iter().fold(before, |count, entry| {
            let blanked_count = entry.changes().map_or(0, |changes| changes.blanked.row_count());
            (count + blanked_count).saturating_sub(entry.count_filled_cells())
        });
        let [before, after] = [before, after].map(|count| format_percentage(count, self.row_count));
        (before.clone(), Some(after).filter(|after| *after != before))
    }

    /// Formats the number of changed cells and their percentage, or two empty strings.
    pub fn format_changes(&self) -> [String; 2] {
        match self.change_count {
            0 => Default::default(),
            count => [format_count(count), format_percentage(count, self.row_count)],
        }
    }

    /// Formats the mean before the repair and, if a repair changes the column, after it.
    pub fn format_means(&self) -> (String, Option<String>) {
        let Some(before) = self.before else { return Default::default() };
        let sd = self.after.map_or(before.sd, |after| after.sd.min(before.sd));
        let sd = if sd > 0.0 { sd } else { before.sd };
        let format_mean =
            |summary: Summary| self.entries[0].format.format_average(summary.mean, sd);
        (format_mean(before), self.after.map(format_mean))
    }

    /// Describes each of the row's finding sets. `is_scoped` is as in [`FindingSet::format_hint`].
    pub fn list_statements(
        &self,
        is_scoped: bool,
        format_option: OptionFormatter,
    ) -> Vec<Statement> {
        let mut predictors = self.entries.iter().find_map(describe_predictors);
        let create_statement = |set: &FindingSet| Statement {
            kind: set.kind,
            confidence: set.confidence(),
            outcome: set
                .describe_treatment(&set.describe_cells(self.row_count, self.entries.len())),
            reason: set.reason,
            hint: set.format_hint(is_scoped, format_option),
            predictors: predictors.take_if(|_| set.treatment == Treatment::Impute),
        };
        let mut statements: Vec<_> = self.finding_sets.iter().map(create_statement).collect();
        if let count @ 1.. = self.entries.iter().map(Entry::count_filled_cells).sum() {
            let verb = if self.entries[0].is_preview() { "would impute" } else { "imputed" };
            let (cells, reason) = (format_quantity(count, "missing cell"), Reason::Declared);
            let outcome = format!("{verb} {cells} ({})", format_percentage(count, self.row_count));
            let (kind, confidence) = (Kind::Missing, reason.confidence());
            statements.push(Statement {
                kind,
                confidence,
                outcome,
                reason,
                hint: None,
                predictors,
            });
        }
        statements
    }

    /// States the row's problems, and the cells that were not examined.
    pub fn list_warnings(&self, report: &Report, format_option: OptionFormatter) -> Vec<String> {
        let list_entry_warnings = |entry: &Entry| {
            let hint = entry.repair_error.map(|_| entry.format_refusal_hint(format_option));
            let problem = entry.describe_problem().map(|problem| match hint {
                Some(hint) => format!("{problem}; {hint}"),
                None => problem,
            });
            let warnings = problem.into_iter().chain(entry.describe_unused_cells(report));
            let prefix = entry.label().filter(|_| self.entries.len() > 1);
            let prefix = prefix.map(|label| format!("group \"{label}\": ")).unwrap_or_default();
            warnings.map(|warning| format!("{prefix}{warning}")).collect::<Vec<_>>()
        };
        let mut groups = self.entries.iter().map(list_entry_warnings).filter(|it| !it.is_empty());
        let mut warnings: Vec<String> =
            groups.by_ref().take(MAX_PROBLEM_GROUPS).flatten().collect();
        if let count @ 1.. = groups.count() {
            warnings
                .push(format!("and warnings in {}", format_quantity(count as u64, "more group")));
        }
        warnings
    }
}

/// Names the main predictors of the imputed values of `entry`, if it has any.
pub fn describe_predictors(entry: &Entry) -> Option<String> {
    let explained = entry.compute_explained_variance()?;
    let is_main = |&(index, (_, importance)): &(usize, &(String, f64))| {
        index == 0 || *importance >= MIN_NAMED_IMPORTANCE * explained
    };
    let names = entry.predictors.iter().enumerate().filter(is_main).take(MAX_NAMED_PREDICTORS);
    let mut names: Vec<String> = names.map(|(_, (name, _))| name.clone()).collect();
    if let count @ 1.. = entry.predictors.len() - names.len() {
        names.push(format_quantity(count as u64, "other column"));
    }
    let verb = if entry.predictors.len() == 1 { "explains" } else { "explain" };
    let (names, percent) = (sampcorr_io::format_list(names), (100.0 * explained).max(1.0));
    Some(format!("drawn given {names}, which {verb} {percent:.0}% of its variance"))
}

/// Returns the number of cells in `entries`, with or without a number.
fn count_cells(entries: &[Entry]) -> u64 {
    entries.iter().map(Entry::count_cells).sum()
}
