//! The findings and changes of a job, as JSON, text, SVG and HTML.

mod entry;
mod finding_set;
mod hint;
mod histogram;
mod html;
mod json;
mod messages;
mod numbers;
mod overview;
mod sparkline;
mod statistics;
mod svg;
mod text;
mod text_table;
mod value_format;

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use foldhash::HashMap;
use sampcorr::repair::{Method, Options, Role};
use serde::Serialize;

use crate::TableMetadata;
use crate::text::OptionFormatter;
pub(crate) use entry::{Entry, FindingSource, Stage};
pub(crate) use finding_set::FindingSet;
pub(crate) use hint::{Recommendation, list_fix_words};
use html::Escaper;
pub(crate) use value_format::ValueFormat;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A column that was not checked.
#[derive(Serialize)]
pub(crate) struct SkippedColumn {
    pub column: String,
    pub reason: &'static str,
}

/// What the rules of one column are written from.
pub(crate) struct ColumnFindings<'a> {
    /// The column's name, or its position if that is ambiguous.
    pub key: &'a str,
    pub role: Role,
    pub format: ValueFormat,
    pub options: Options,
    pub sets: Vec<FindingSet<'a>>,
    pub row_count: u64,
    pub group_count: usize,
}

/// The result of a job. It serializes as the JSON report.
///
/// The formats that recommend options take the caller's [`OptionFormatter`].
pub struct Report {
    metadata: TableMetadata,
    shape: String,
    method: Method,
    entries: Vec<Entry>,
    skipped: Vec<SkippedColumn>,
    /// The random seed, if any values were drawn.
    seed: Option<u64>,
    /// The command or call that ran the job.
    command: OnceLock<String>,
}

impl Report {
    pub(crate) fn new(
        metadata: TableMetadata,
        shape: &str,
        method: Method,
        mut entries: Vec<Entry>,
        skipped: Vec<SkippedColumn>,
    ) -> Self {
        let mut name_counts: HashMap<&str, usize> = HashMap::default();
        metadata.column_names.iter().for_each(|name| *name_counts.entry(name).or_default() += 1);
        for entry in entries.iter_mut().filter(|entry| name_counts[&*entry.column] > 1) {
            entry.column_key = (entry.column_index + 1).to_string();
        }
        let (shape, command) = (shape.into(), OnceLock::new());
        Self { metadata, shape, method, entries, skipped, seed: None, command }
    }

    pub(crate) fn with_seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Returns `true` if there is no finding and no column is mostly unreadable.
    pub fn is_consistent(&self) -> bool {
        self.entries.iter().all(Entry::is_consistent)
    }

    /// Returns `true` if a finding is confirmed, or a column is mostly unreadable.
    pub fn has_confirmed_damage(&self) -> bool {
        self.entries.iter().any(Entry::has_confirmed_damage)
    }

    /// Records the `command` or call that ran the job, unless one has been recorded.
    pub fn record_command(&self, command: String) {
        self.command.get_or_init(|| command);
    }

    /// If the repair or the fit was refused, returns the reason and a remedy.
    pub fn format_refusal(&self, format_option: OptionFormatter) -> Option<String> {
        let mut refused = self.entries.iter().filter(|entry| matches!(entry.stage, Stage::Refused));
        refused.find_map(|entry| {
            let (name, reason) = (entry.format_name(), entry.describe_refusal()?);
            Some(format!("{name}: {reason}; {}", entry.format_refusal_hint(format_option)))
        })
    }

    /// Renders the report for a terminal.
    pub fn to_text(&self, format_option: OptionFormatter) -> String {
        text::render_report(self, format_option, true)
    }

    /// Renders the text report without its histograms, to accompany [`to_svg`](Self::to_svg).
    pub fn to_caption(&self, format_option: OptionFormatter) -> String {
        text::render_report(self, format_option, false)
    }

    /// Renders the histograms before and after the repair as an SVG document.
    pub fn to_svg(&self) -> String {
        svg::render_report(self).expect("formatting into a string cannot fail")
    }

    /// Renders the report and its plots as a self-contained HTML page.
    pub fn to_html(&self, format_option: OptionFormatter) -> String {
        html::render_report(self, format_option).expect("formatting into a string cannot fail")
    }

    /// Renders the findings as a rules file, in which those that are left are comments.
    pub fn to_rules(&self) -> String {
        let columns = self.iter_columns().map(|entries| {
            let mut options = entries[0].source.options().cloned().unwrap_or_default();
            // Detection has divided it among the groups.
            if entries[0].source.options().is_some() {
                options.delta = numbers::round_to_digits(options.delta * entries.len() as f64, 12);
            }
            ColumnFindings {
                key: &entries[0].column_key,
                role: entries[0].detection.role,
                format: entries[0].format,
                options,
                sets: FindingSet::from_entries(entries),
                row_count: entries.iter().map(Entry::count_cells).sum(),
                group_count: entries.len(),
            }
        });
        crate::rules::write_rules(&self.get_file_name(), columns)
    }

    /// Returns the table's name without its directories, for a file that may be shared.
    fn get_file_name(&self) -> Cow<'_, str> {
        Path::new(&self.metadata.name).file_name().unwrap_or_default().to_string_lossy()
    }

    /// Iterates the entries of each column.
    fn iter_columns(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.column_index == b.column_index)
    }
}
