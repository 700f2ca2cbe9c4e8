//! Renders the report as one HTML page with no scripts or external resources.

use std::fmt::Write;

use askama::Template;
use sampcorr::repair::{Confidence, Finding, Treatment};

use super::finding_set::FindingSet;
use super::messages::join_statistics;
use super::numbers::format_quantity;
use super::overview::{Overview, OverviewRow, Statement, Status};
use super::sparkline::Sparkline;
use super::{Entry, Report, SkippedColumn, svg};
use crate::text::OptionFormatter;

/// The maximum number of rows in the overview.
const MAX_ROW_COUNT: usize = 5000;
/// The maximum number of sections with a chart.
const MAX_CHART_COUNT: usize = 30;
/// The maximum number of findings whose counts a section lists.
const MAX_EVIDENCE_COUNT: usize = 40;

// The size of a small histogram, in the units of its `viewBox`.
const SPARKLINE_BIN_COUNT: usize = 24;
const SPARKLINE_WIDTH: usize = 96;
const SPARKLINE_HEIGHT: f64 = 20.0;
const SPARKLINE_MARGIN: usize = 12;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    file_name: String,
    overview: &'a Overview<'a>,
    rows: Vec<Row<'a>>,
    /// A summary of the rows beyond [`MAX_ROW_COUNT`].
    omitted_rows: Option<String>,
    skipped: &'a [SkippedColumn],
    notes: Vec<String>,
    has_imputations: bool,
    command: Option<&'a String>,
    version_and_seed: String,
}

struct Row<'a> {
    content: &'a OverviewRow<'a>,
    sparkline: String,
    statements: Vec<Statement>,
    warnings: Vec<String>,
    chart: Option<Chart>,
}

/// The histograms of one entry, with the figures behind them.
struct Chart {
    svg: String,
    caption: String,
    /// The kind, the location and the counts of each finding.
    evidence: Vec<[String; 3]>,
    remarks: Vec<String>,
}

/// Escapes HTML markup, and replaces control characters with escape sequences. `askama.toml` applies
/// it to every expression in a template.
#[derive(Clone, Copy)]
pub struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, writer: W, text: &str) -> std::fmt::Result {
        askama::filters::Html
            .write_escaped_str(writer, &crate::text::escape_control_characters(text))
    }
}

pub fn render_report(report: &Report, format_option: OptionFormatter) -> askama::Result<String> {
    let overview = Overview::new(report);
    let (shown, omitted) = overview.rows.split_at(overview.rows.len().min(MAX_ROW_COUNT));
    let (is_single, is_scoped) = (shown.len() == 1, overview.needs_scoped_options());
    let build_row = |(index, content): (usize, _)| -> askama::Result<Row> {
        let content: &OverviewRow = content;
        let has_chart = is_single || (index < MAX_CHART_COUNT && content.status != Status::Clean);
        let chart_entry = content.select_chart_entry().filter(|_| has_chart);
        Ok(Row {
            content,
            sparkline: draw_sparkline(&Sparkline::new(content.entries, SPARKLINE_BIN_COUNT)),
            statements: content.list_statements(is_scoped, format_option),
            warnings: content.list_warnings(report, format_option),
            chart: chart_entry.map(|entry| build_chart(content, entry, !is_single)).transpose()?,
        })
    };
    let rows = report.metadata.map_parallel_if_large(shown.iter().enumerate(), build_row);
    let has_imputations =
        |row: &OverviewRow| row.finding_sets.iter().any(|set| set.treatment == Treatment::Impute);
    let (skipped, notes) = match report.skipped.len() {
        ..=MAX_ROW_COUNT => (&report.skipped[..], Vec::new()),
        _ => (&[][..], report.describe_skipped(0)),
    };
    let page = Page {
        file_name: report.get_file_name().into(),
        overview: &overview,
        rows: rows.into_iter().collect::<Result<_, _>>()?,
        omitted_rows: (!omitted.is_empty()).then(|| {
            let noun = format!("more {}", overview.row_noun());
            let count = format_quantity(omitted.len() as u64, &noun);
            format!("{count}: {}", Overview::summarize_rows(omitted))
        }),
        skipped,
        notes: notes.into_iter().chain(report.list_notes(format_option)).collect(),
        has_imputations: overview.rows.iter().any(has_imputations),
        command: report.command.get(),
        version_and_seed: report.format_version_and_seed(),
    };
    page.render()
}

impl Row<'_> {
    fn has_section(&self) -> bool {
        self.chart.is_some() || !self.statements.is_empty() || !self.warnings.is_empty()
    }

    /// Returns the confidence and the title of each finding set.
    fn list_tags(&self) -> impl Iterator<Item = (Confidence, String)> {
        let create_tag = |set: &FindingSet| (set.confidence(), set.format_title(false));
        self.content.finding_sets.iter().map(create_tag)
    }
}

/// Builds the chart of `entry`, which is one of those of `row`.
fn build_chart(row: &OverviewRow, entry: &Entry, is_compact: bool) -> askama::Result<Chart> {
    let repaired = entry.compute_repaired_distribution();
    let statistics = entry.format_statistics(repaired.as_ref());
    let group = entry.label().filter(|_| row.entries.len() > 1);
    let group = group.map(|label| format!("group \"{label}\", which has the largest findings: "));
    let describe_finding = |finding: &Finding| {
        [
            finding.kind.to_string(),
            entry.format.format_location(finding),
            entry.describe_evidence(finding),
        ]
    };
    Ok(Chart {
        svg: svg::render_chart(entry, repaired.as_ref(), is_compact)?,
        caption: group.unwrap_or_default() + &join_statistics(&statistics, "→"),
        evidence: entry.findings.iter().take(MAX_EVIDENCE_COUNT).map(describe_finding).collect(),
        remarks: entry.list_fit_remarks(),
    })
}

/// Returns the SVG `<path>` elements of `sparkline`.
fn draw_sparkline(sparkline: &Sparkline) -> String {
    let draw_bar = |x: usize, width: usize, height: f64| {
        let height = (SPARKLINE_HEIGHT * height).ceil();
        format!("M{x} {SPARKLINE_HEIGHT}v-{height}h{width}v{height}")
    };
    let bin_width = (SPARKLINE_WIDTH / sparkline.heights.len().max(1)).min(12);
    let bars = sparkline.heights.iter().enumerate().filter(|&(_, &height)| height > 0.0);
    let bars =
        bars.map(|(index, &it)| draw_bar(SPARKLINE_MARGIN + index * bin_width, bin_width - 1, it));
    let mut paths = format!("<path d=\"{}\"/>", bars.collect::<String>());
    for (bar, x) in sparkline.overflow.iter().zip([0, SPARKLINE_WIDTH + 2 * SPARKLINE_MARGIN - 6]) {
        if let Some((height, confidence)) = bar {
            // A rare code must stay visible.
            let outline = draw_bar(x, 6, height.max(0.1));
            paths += &format!("<path class=\"{confidence}\" d=\"{outline}\"/>");
        }
    }
    paths
}
