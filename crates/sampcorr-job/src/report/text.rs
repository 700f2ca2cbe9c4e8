//! Renders the report for a terminal.

use sampcorr::repair::Confidence;

use super::finding_set::FindingSet;
use super::histogram::{Histogram, OverflowBin};
use super::messages::join_statistics;
use super::numbers::format_quantity;
use super::overview::describe_predictors;
use super::{Entry, Report, text_table};
use crate::text::{OptionFormatter, OptionName, OptionValue, escape_control_characters};

/// The maximum number of skipped columns that have a line each.
const MAX_SKIPPED_COUNT: usize = 20;
/// The maximum number of findings that are listed for one [`FindingSet`].
const MAX_FINDINGS: usize = 8;

/// The size of a histogram, in characters.
const WIDTH: usize = 64;
const HEIGHT: usize = 5;

pub fn render_report(
    report: &Report,
    format_option: OptionFormatter,
    include_histograms: bool,
) -> String {
    let mut lines = Vec::new();
    if let [entry] = &report.entries[..] {
        lines.push(entry.format_heading(report));
        lines.extend(entry.describe_outcome());
        lines.extend(describe_predictors(entry));
        push_findings(entry, format_option, &mut lines);
        push_distributions(entry, include_histograms, &mut lines);
        lines.extend(entry.list_remarks(report));
    } else {
        lines = text_table::render_table(report, format_option);
    }
    lines.extend(report.describe_skipped(MAX_SKIPPED_COUNT));
    lines.extend(report.list_notes(format_option).map(|note| format!("note: {note}")));
    let command = report.command.get().map(|command| format!(": {command}"));
    lines.push(report.format_version_and_seed() + &command.unwrap_or_default());
    lines.iter().map(|line| escape_control_characters(line.trim_end()) + "\n").collect()
}

/// Returns the symbol of the findings with this `confidence`.
pub fn get_marker(confidence: Confidence) -> char {
    if confidence == Confidence::Confirmed { '●' } else { '○' }
}

/// Appends a line for each of the largest findings of `entry`, with their reasons and hints.
fn push_findings(entry: &Entry, format_option: OptionFormatter, lines: &mut Vec<String>) {
    let mut sets = FindingSet::from_entries(std::slice::from_ref(entry));
    sets.iter_mut().for_each(|set| set.findings.sort_by(|a, b| b.size().total_cmp(&a.size())));
    let shown = sets.iter().flat_map(|set| set.findings.iter().take(MAX_FINDINGS));
    let width = shown.map(|finding| entry.format.format_location(finding).len()).max().unwrap_or(0);
    for set in &sets {
        let confidence = set.confidence();
        for finding in set.findings.iter().take(MAX_FINDINGS) {
            let (location, evidence) =
                (entry.format.format_location(finding), entry.describe_evidence(finding));
            let (marker, kind) = (get_marker(confidence), finding.kind);
            lines.push(format!("{marker} {kind:8}  {location:width$}  {evidence}"));
        }
        let omitted = set.findings.len().checked_sub(MAX_FINDINGS).filter(|&count| count > 0);
        let json = format_option(OptionName::Json, OptionValue::Enabled);
        let details = [
            omitted.map(|count| format!("and {count} smaller; {json} lists them all")),
            Some(format!("{confidence}: {}", set.reason)),
            set.format_hint(false, format_option).map(|hint| format!("not repaired; {hint}")),
        ];
        lines.extend(details.iter().flatten().map(|detail| format!("{:12}{detail}", "")));
    }
}

/// Appends the histograms and the summary statistics of `entry`.
fn push_distributions(entry: &Entry, include_histograms: bool, lines: &mut Vec<String>) {
    let repaired = entry.compute_repaired_distribution();
    let repaired = repaired.as_ref();
    if include_histograms && let Some(histogram) = Histogram::new(entry, repaired, WIDTH * 4 / 5) {
        let titles =
            if repaired.is_some() { &["before", entry.repaired_label()][..] } else { &[""] };
        lines.push(String::new());
        push_histograms(entry, &histogram, titles, lines);
        lines.push(String::new());
    }
    let prefix = if repaired.is_some() && entry.is_preview() { "if repaired: " } else { "" };
    lines.push(format!("{prefix}{}", join_statistics(&entry.format_statistics(repaired), "->")));
}

/// Appends one panel for each of `titles`, over a common axis, with `^` under each finding.
fn push_histograms(entry: &Entry, histogram: &Histogram, titles: &[&str], lines: &mut Vec<String>) {
    let bar_width = (WIDTH / histogram.bins.len()).clamp(1, 6);
    let axis_width = bar_width * histogram.bins.len();
    // Formats a line: a cell for each overflow bin, with `axis_text` between the two sides.
    let format_line = |format_cell: &dyn Fn(&OverflowBin) -> String, axis_text: String| {
        let pad_cell =
            |bin: &OverflowBin| format!("{:^1$} ", format_cell(bin), bin.label.len().max(2));
        let [below, above] =
            histogram.overflow.each_ref().map(|bins| bins.iter().map(pad_cell).collect::<String>());
        let [left, right] = [&below, &above].map(|side| if side.is_empty() { "" } else { "┊ " });
        format!("  {below}{left}{axis_text:axis_width$} {right}{above}")
    };
    let scale = format_quantity(histogram.max_count.round() as u64, "row");
    for (panel, title) in titles.iter().enumerate() {
        lines.push(match (panel, title) {
            (0, &"") => format!("  (full height is {scale})"),
            (0, _) => format!("  {title} (full height is {scale})"),
            _ => format!("  {title}"),
        });
        for row in (0..HEIGHT).rev() {
            let draw_bar = |count: f64| draw_bar_row(count, histogram.max_count, row).to_string();
            let bars =
                histogram.bins.iter().map(|counts| draw_bar(counts[panel]).repeat(bar_width));
            lines.push(format_line(&|bin| draw_bar(bin.counts[panel]), bars.collect()));
        }
        if panel == 0 && entry.findings.iter().any(|finding| finding.base.is_none()) {
            let mut markers = vec![' '; axis_width];
            for bins in
                entry.findings.iter().filter_map(|finding| histogram.locate_finding(finding))
            {
                markers[bins.start * bar_width..bins.end * bar_width].fill('^');
            }
            lines.push(format_line(
                &|bin| if bin.finding.is_some() { "^" } else { "" }.into(),
                markers.into_iter().collect(),
            ));
        }
    }
    let mut tick_labels = String::new();
    for tick in histogram.compute_axis_ticks(entry.format, (axis_width / 6).max(2)) {
        let label = entry.format.format_value(tick);
        let center = (histogram.locate_value(tick) * bar_width as f64) as usize;
        let start = center.saturating_sub(label.len() / 2);
        if (tick_labels.is_empty() || start > tick_labels.len())
            && start + label.len() <= axis_width.max(label.len())
        {
            tick_labels = format!("{tick_labels:start$}{label}");
        }
    }
    lines.push(format_line(&|bin| bin.label.clone(), tick_labels));
}

/// Returns the character in `row`, counted from the bottom, of a bar of height `count / max_count`.
fn draw_bar_row(count: f64, max_count: f64, row: usize) -> char {
    if count > 1.001 * max_count && row == HEIGHT - 1 {
        return '▲';
    }
    let eighths =
        ((count / max_count * (8 * HEIGHT) as f64).round() as usize).max(usize::from(count >= 0.5));
    select_glyph(eighths.saturating_sub(8 * row))
}

/// Returns the block character that is `eighths` of a line high, up to a full line.
pub fn select_glyph(eighths: usize) -> char {
    [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][eighths.min(8)]
}
