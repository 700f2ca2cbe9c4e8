//! Renders the report of several columns or groups for a terminal.

use sampcorr::repair::{Confidence, Kind, Reason};
use textwrap::core::display_width;

use super::Report;
use super::hint::Hint;
use super::numbers::format_quantity;
use super::overview::{Overview, OverviewRow, Status};
use super::sparkline::Sparkline;
use super::text::{get_marker, select_glyph};
use crate::text::{OptionFormatter, OptionName, OptionValue, escape_control_characters};

/// The maximum number of rows in the table. If there are more, it omits all without findings.
const MAX_ROW_COUNT: usize = 80;

// Widths, in characters.
const LINE_WIDTH: usize = 100;
const MAX_NAME_WIDTH: usize = 28;
const SPARKLINE_WIDTH: usize = 12;

/// Returns the headline, the table and the statements of `report`, without its notes.
pub fn render_table(report: &Report, format_option: OptionFormatter) -> Vec<String> {
    let overview = Overview::new(report);
    let shown_count = match overview.rows.len() {
        count @ ..=MAX_ROW_COUNT => count,
        _ => overview.rows.partition_point(|row| row.status != Status::Clean).min(MAX_ROW_COUNT),
    };
    let (shown, omitted) = overview.rows.split_at(shown_count);
    let headline = format!("{}: {}", report.metadata.name, overview.format_headline());
    let mut lines = vec![headline, overview.format_totals()];
    if !shown.is_empty() {
        lines.push(String::new());
        lines.extend(format_rows(&overview, shown));
    }
    if !shown.is_empty() && !omitted.is_empty() {
        let count = format_quantity(omitted.len() as u64, &format!("more {}", overview.row_noun()));
        let [html, json] = [OptionName::Report, OptionName::Json]
            .map(|name| format_option(name, OptionValue::Unspecified));
        lines.push(format!("  and {count}: {}", Overview::summarize_rows(omitted)));
        lines.push(format!("  see {html} or {json} for these"));
    }

    let is_scoped = overview.needs_scoped_options();
    let statements: Vec<_> =
        shown.iter().map(|row| row.list_statements(is_scoped, format_option)).collect();
    // A section for each reason states it once.
    let mut reasons: Vec<(Confidence, Kind, Reason)> = Vec::new();
    for statement in statements.iter().flatten() {
        if reasons.iter().all(|&(.., reason)| reason != statement.reason) {
            reasons.push((statement.confidence, statement.kind, statement.reason));
        }
    }
    reasons.sort_by_key(|&(confidence, kind, _)| (confidence as u8, kind as u8));
    for (confidence, _, reason) in reasons {
        let paragraphs = shown.iter().zip(&statements).map(|(row, statements)| {
            let statements = statements.iter().filter(|statement| statement.reason == reason);
            let paragraphs = statements.map(|it| Paragraph {
                text: it.outcome.clone(),
                detail: it.hint.as_ref().map(Hint::to_string).or_else(|| it.predictors.clone()),
            });
            (row, paragraphs.collect())
        });
        let title = format!("{} {confidence}: {reason}", get_marker(confidence));
        push_section(&title, paragraphs, &mut lines);
    }
    let warnings = shown.iter().map(|row| {
        let warnings = row.list_warnings(report, format_option);
        (row, warnings.into_iter().map(|text| Paragraph { text, detail: None }).collect())
    });
    push_section("! warnings", warnings, &mut lines);
    lines.push(String::new());
    lines
}

/// Formats the heading of the table and a line for each of `rows`.
fn format_rows(overview: &Overview, rows: &[OverviewRow]) -> Vec<String> {
    let heading = ["", overview.row_noun(), "role", "missing", "  histogram"];
    let heading = [&heading[..], &[overview.get_change_heading(), "", "mean", ""]].concat();
    let format_cells = |row: &OverviewRow| {
        let marker = match row.status {
            Status::Failed => '!',
            _ => row.get_confidence().map_or(' ', get_marker),
        };
        let ([count, percentage], (before, after)) = (row.format_changes(), row.format_means());
        vec![
            marker.into(),
            shorten_name(&escape_control_characters(&row.name)),
            row.format_role(),
            row.format_missing_fractions().0,
            draw_sparkline(&Sparkline::new(row.entries, SPARKLINE_WIDTH)),
            count,
            percentage,
            before,
            after.map(|after| format!("-> {after}")).unwrap_or_default(),
        ]
    };
    let mut table = vec![heading.into_iter().map(String::from).collect::<Vec<_>>()];
    table.extend(rows.iter().map(format_cells));
    // For each field, the spaces before it and whether it is right-aligned.
    let layout = [0, 1, 2, 2, 1, 1, 1, 2, 1].into_iter().zip([0, 0, 0, 1, 0, 1, 1, 1, 0]);
    let mut lines = vec![String::new(); table.len()];
    for (field, (gap, alignment)) in layout.enumerate() {
        let width = table.iter().map(|cells| display_width(&cells[field])).max().unwrap_or(0);
        for (line, cells) in lines.iter_mut().zip(&table) {
            let (text, padding) = (&cells[field], width - display_width(&cells[field]));
            let (left, right) = (gap + alignment * padding, (1 - alignment) * padding);
            *line += &format!("{:left$}{text}{:right$}", "", "");
        }
    }
    lines
}

/// Replaces the middle of `name` with an ellipsis if it is longer than [`MAX_NAME_WIDTH`].
fn shorten_name(name: &str) -> String {
    let characters: Vec<char> = name.chars().collect();
    if characters.len() <= MAX_NAME_WIDTH {
        return name.into();
    }
    let suffix = &characters[characters.len() + 1 - MAX_NAME_WIDTH / 2..];
    characters[..MAX_NAME_WIDTH / 2].iter().chain(&['…']).chain(suffix).collect()
}

/// Draws `sparkline` in [`SPARKLINE_WIDTH`] characters, with two more on each side.
fn draw_sparkline(sparkline: &Sparkline) -> String {
    let draw_bar = |height: f64| select_glyph((8.0 * height).ceil() as usize);
    let bar_width = (SPARKLINE_WIDTH / sparkline.heights.len().max(1)).clamp(1, 2);
    let bars =
        sparkline.heights.iter().flat_map(|&it| std::iter::repeat_n(draw_bar(it), bar_width));
    let [below, above] = sparkline.overflow.map(|bar| bar.map(|(height, _)| draw_bar(height)));
    let below = below.map_or("  ".into(), |bar| format!("{bar}┊"));
    let above = above.map_or("  ".into(), |bar| format!("┊{bar}"));
    format!("{below}{:SPARKLINE_WIDTH$}{above}", bars.collect::<String>())
}

/// Text beside a column's name.
struct Paragraph {
    text: String,
    /// A continuation that is never wrapped, so that its options can be copied.
    detail: Option<String>,
}

/// Appends `title` and the paragraphs of each of `rows`, unless there are none.
fn push_section<'a>(
    title: &str,
    rows: impl Iterator<Item = (&'a OverviewRow<'a>, Vec<Paragraph>)>,
    lines: &mut Vec<String>,
) {
    let rows = rows.filter(|(_, paragraphs)| !paragraphs.is_empty());
    let rows: Vec<_> = rows.map(|(row, it)| (escape_control_characters(&row.name), it)).collect();
    if rows.is_empty() {
        return;
    }
    lines.extend([String::new(), title.into()]);
    let widths = rows.iter().map(|(name, _)| display_width(name));
    let name_width = widths.filter(|&width| width <= MAX_NAME_WIDTH).max().unwrap_or(0);
    let (indent, detail_indent) = (" ".repeat(name_width + 4), " ".repeat(name_width + 6));
    for (name, paragraphs) in rows {
        let mut prefix = match name_width.checked_sub(display_width(&name)) {
            Some(padding) => format!("  {name}{:padding$}  ", ""),
            None => {
                lines.push(format!("  {name}"));
                indent.clone()
            }
        };
        for Paragraph { text, detail } in paragraphs {
            let options = textwrap::Options::new(LINE_WIDTH).break_words(false);
            let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
            let options = options.initial_indent(&prefix).subsequent_indent(&detail_indent);
            let text = escape_control_characters(&text);
            lines.extend(textwrap::wrap(&text, options).into_iter().map(String::from));
            match (detail, lines.last_mut()) {
                (Some(detail), Some(line))
                    if display_width(line) + display_width(&detail) + 2 <= LINE_WIDTH =>
                {
                    *line += &format!("; {detail}");
                }
                (detail, _) => lines.extend(detail.map(|it| format!("{detail_indent}{it}"))),
            }
            prefix.clone_from(&indent);
        }
    }
}
