//! Renders the histograms before and after a repair as SVG.

use askama::Template;
use sampcorr::repair::{Confidence, EmpiricalDistribution, Finding};

use super::histogram::{Counts, Histogram, OverflowBin};
use super::messages::join_statistics;
use super::numbers::compute_ticks;
use super::overview::Overview;
use super::value_format::ValueFormat;
use super::{Entry, Report};
use crate::text::format_count;

/// The maximum number of entries in one document.
const MAX_CHARTS: usize = 24;
/// The maximum number of labelled findings in one chart, not counting heaping.
const MAX_LABELS: usize = 6;
/// The maximum number of lines of labels above a chart.
const MAX_LABEL_LINES: usize = 2;
const BIN_COUNT: usize = 96;

// Dimensions, in pixels.
const WIDTH: f64 = 880.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 24.0;
const PANEL_HEIGHT: f64 = 150.0;
const COMPACT_PANEL_HEIGHT: f64 = 84.0;
const LINE_HEIGHT: f64 = 16.0;
const MIN_LABEL_DISTANCE: f64 = 48.0;
const CHARACTER_WIDTH: f64 = 6.8;

struct Rect {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    class: String,
}

struct Text {
    x: f64,
    y: f64,
    class: String,
    content: String,
}

/// The elements of a document, in drawing order. Charts are appended below `height`.
#[derive(Default, Template)]
#[template(path = "plot.svg", escape = "html")]
struct Canvas {
    height: f64,
    panel_height: f64,
    description: String,
    rects: Vec<Rect>,
    fit_paths: Vec<String>,
    texts: Vec<Text>,
}

/// Renders a document with a titled chart for each of the most damaged entries of `report`.
pub fn render_report(report: &Report) -> askama::Result<String> {
    let overview = Overview::new(report);
    let description = overview.format_headline();
    let mut canvas = Canvas::new(description, overview.rows.len() > 1);
    canvas.height = 8.0;
    for entry in overview.rows.iter().filter_map(|row| row.select_chart_entry()).take(MAX_CHARTS) {
        let repaired = entry.compute_repaired_distribution();
        let statistics = join_statistics(&entry.format_statistics(repaired.as_ref()), "→");
        let subtitle = match entry.describe_outcome().filter(|_| repaired.is_some()) {
            Some(outcome) => format!("{outcome}; {statistics}"),
            None => statistics,
        };
        canvas.append_line("title", &entry.format_heading(report), 26.0);
        canvas.append_line("muted", &subtitle, 20.0);
        canvas.draw_chart(entry, repaired.as_ref());
    }
    canvas.render()
}

/// Renders the untitled chart of `entry` and its `repaired` distribution, for the HTML report.
pub fn render_chart(
    entry: &Entry,
    repaired: Option<&EmpiricalDistribution>,
    is_compact: bool,
) -> askama::Result<String> {
    let description = format!("Histogram of {}", entry.format_name());
    let mut canvas = Canvas::new(description, is_compact);
    canvas.draw_chart(entry, repaired);
    canvas.render()
}

/// The horizontal positions of a histogram's bins.
struct Axis {
    start: f64,
    bin_width: f64,
    center: f64,
    overflow_centers: Vec<f64>,
}

impl Axis {
    fn new(histogram: &Histogram) -> Self {
        let measure_width =
            |bin: &OverflowBin| (bin.label.len() as f64 * CHARACTER_WIDTH + 14.0).max(60.0);
        let [below, above] =
            histogram.overflow.each_ref().map(|bins| bins.iter().map(measure_width).sum::<f64>());
        let (start, end) = (LEFT + below + 8f64.min(below), RIGHT - above - 8f64.min(above));
        let mut overflow_centers = Vec::new();
        for (mut x, bins) in [LEFT, RIGHT - above].into_iter().zip(&histogram.overflow) {
            for bin in bins {
                overflow_centers.push(x + 0.5 * measure_width(bin));
                x += measure_width(bin);
            }
        }
        let bin_count = histogram.bins.len() as f64;
        let bin_width = (end - start) / bin_count;
        Self { start, bin_width, center: start + 0.5 * bin_count * bin_width, overflow_centers }
    }

    /// Converts a fractional `bin_index` to an x coordinate.
    fn to_x(&self, bin_index: f64) -> f64 {
        self.start + bin_index * self.bin_width
    }
}

/// The label of a finding, above the chart.
struct Label {
    /// Counted upwards from the chart.
    line_index: usize,
    x: f64,
    half_width: f64,
    confidence: Confidence,
    text: String,
}

/// Adds `text` to `labels`, centered near `center` on the lowest line where it overlaps no other.
/// It is omitted if no line is free, or if it would overlap an identical label.
fn add_label(labels: &mut Vec<Label>, center: f64, confidence: Confidence, text: String) {
    let half_width = 0.5 * text.len() as f64 * CHARACTER_WIDTH + 4.0;
    let x = center.min(WIDTH - half_width).max(half_width);
    if labels.iter().any(|other| other.text == text && (other.x - x).abs() < 2.0 * half_width) {
        return;
    }
    let is_clear = |other: &Label| (other.x - x).abs() > other.half_width + half_width;
    let is_free =
        |&index: &usize| labels.iter().all(|other| other.line_index != index || is_clear(other));
    if let Some(line_index) = (0..MAX_LABEL_LINES).find(is_free) {
        labels.push(Label { line_index, x, half_width, confidence, text });
    }
}

/// Returns `text`, with a question mark if `finding` is only suspected.
fn format_label(finding: &Finding, text: &str) -> String {
    format!("{text}{}", if finding.is_confirmed() { "" } else { "?" })
}

impl Canvas {
    fn new(description: String, is_compact: bool) -> Self {
        let panel_height = if is_compact { COMPACT_PANEL_HEIGHT } else { PANEL_HEIGHT };
        Self { description, panel_height, ..Self::default() }
    }

    fn draw_rect(&mut self, class: impl ToString, x: f64, y: f64, width: f64, height: f64) {
        self.rects.push(Rect { x, y, width, height, class: class.to_string() });
    }

    fn draw_text(&mut self, class: impl ToString, x: f64, y: f64, content: &str) {
        self.texts.push(Text { x, y, class: class.to_string(), content: content.into() });
    }

    fn append_line(&mut self, class: &str, content: &str, line_height: f64) {
        self.height += line_height;
        self.draw_text(class, 16.0, self.height, content);
    }

    fn draw_chart(&mut self, entry: &Entry, repaired: Option<&EmpiricalDistribution>) {
        let Some(histogram) = Histogram::new(entry, repaired, BIN_COUNT) else { return };
        let axis = Axis::new(&histogram);
        self.height += 8.0;
        self.mark_findings(entry, &histogram, &axis);
        self.mark_heaping(entry, &histogram, &axis);
        self.draw_panel(&histogram, &axis, 0, if repaired.is_some() { "before" } else { "rows" });
        if repaired.is_some() {
            self.height += 22.0;
            self.draw_panel(&histogram, &axis, 1, entry.repaired_label());
        }
        self.height += 18.0;
        for tick in histogram.compute_axis_ticks(entry.format, 10) {
            let x = axis.to_x(histogram.locate_value(tick));
            self.draw_rect("axis", x, self.height - 18.0, 1.0, 4.0);
            if axis.overflow_centers.iter().all(|center| (center - x).abs() > MIN_LABEL_DISTANCE) {
                self.draw_text("middle", x, self.height, &entry.format.format_value(tick));
            }
        }
        for (bin, &x) in histogram.overflow.iter().flatten().zip(&axis.overflow_centers) {
            self.draw_text("middle", x, self.height, &bin.label);
        }
        self.height += 20.0;
        self.draw_text("middle muted", axis.center, self.height, &entry.column);
        if !histogram.fitted.is_empty() {
            self.fit_paths.push(format!("M{},{}h22", RIGHT - 138.0, self.height - 4.0));
            self.draw_text("end muted", RIGHT, self.height, "fitted distribution");
        }
        self.height += 14.0;
    }

    /// Labels the largest findings, and shades the bins of each in the first panel.
    fn mark_findings(&mut self, entry: &Entry, histogram: &Histogram, axis: &Axis) {
        let on_axis = entry.findings.iter().filter_map(|finding| {
            let bins = histogram.locate_finding(finding)?;
            let text = format!("{} {}", finding.kind, entry.format.format_location(finding));
            let (left, right) = (axis.to_x(bins.start as f64), axis.to_x(bins.end as f64));
            Some((left, right, finding.confidence, format_label(finding, &text)))
        });
        let overflow = histogram.overflow.iter().flatten().zip(&axis.overflow_centers);
        let overflow = overflow.filter_map(|(bin, &x)| {
            let finding = bin.finding.as_ref()?;
            let text = format_label(finding, &finding.kind.to_string());
            Some((x - 12.0, x + 12.0, finding.confidence, text))
        });
        let bands: Vec<_> = overflow.chain(on_axis).collect();

        let mut labels = Vec::new();
        for (left, right, confidence, text) in bands.iter().take(MAX_LABELS) {
            add_label(&mut labels, left.midpoint(*right), *confidence, text.clone());
        }
        let heaping = entry.findings.iter().find(|finding| finding.base.is_some());
        if let Some((finding, text)) = heaping.zip(entry.describe_heaping()) {
            add_label(&mut labels, axis.center, finding.confidence, format_label(finding, &text));
        }
        let line_count = labels.iter().map(|label| label.line_index + 1).max().unwrap_or(0);
        self.height += LINE_HEIGHT * line_count as f64 + 6.0;
        for Label { line_index, x, confidence, text, .. } in labels {
            let y = self.height - 6.0 - LINE_HEIGHT * line_index as f64;
            self.draw_text(format!("middle {confidence}"), x, y, &text);
        }
        for (left, right, confidence, _) in bands {
            let class = format!("band {confidence}");
            self.draw_rect(class, left, self.height, right - left, self.panel_height);
        }
    }

    /// Draws a tick above each multiple of each heaping base.
    fn mark_heaping(&mut self, entry: &Entry, histogram: &Histogram, axis: &Axis) {
        let (min, max) = (histogram.edges[0], histogram.edges[histogram.bins.len()]);
        for finding in &entry.findings {
            let Some(base) = finding.base.filter(|_| entry.format == ValueFormat::Number) else {
                continue;
            };
            let (first, last) = ((finding.from.max(min) / base).ceil(), finding.to.min(max) / base);
            // Ticks less than about two bins apart would be illegible.
            if last - first < 0.55 * histogram.bins.len() as f64 {
                for k in 0..=(last - first + 1e-6) as usize {
                    let x = axis.to_x(histogram.locate_value((first + k as f64) * base));
                    self.draw_rect(finding.confidence, x - 0.75, self.height, 1.5, 5.0);
                }
            }
        }
    }

    /// Draws the bars and the fitted curve before (`panel` 0) or after (1) the repair.
    fn draw_panel(&mut self, histogram: &Histogram, axis: &Axis, panel: usize, title: &str) {
        let panel_height = self.panel_height;
        let (baseline, max_count) = (self.height + panel_height, 1.06 * histogram.max_count);
        let to_y = |count: f64| baseline - panel_height * (count / max_count).min(1.0);
        for tick in compute_ticks(0.0, max_count, 4, 1.0) {
            let class = if tick == 0.0 { "axis" } else { "grid" };
            self.draw_rect(class, LEFT, to_y(tick), RIGHT - LEFT, 1.0);
            self.draw_text("end muted", LEFT - 6.0, to_y(tick) + 4.0, &abbreviate_count(tick));
        }
        self.draw_text("upright", -(baseline - 0.5 * panel_height), 20.0, title);
        let class = ["before", "after"][panel];
        let mut draw_bar = |center: f64, width: f64, counts: Counts, is_labelled: bool| {
            let (count, top_label_y) = (counts[panel], to_y(max_count) + 12.0);
            if count >= 0.5 {
                let height = (baseline - to_y(count)).max(1.0);
                self.draw_rect(class, center - 0.5 * width, baseline - height, width, height);
            }
            let label = format_count(count.round() as u64);
            if count > max_count {
                let (x, anchor) = if center > RIGHT - 90.0 {
                    (center - 0.5 * width - 4.0, "end")
                } else {
                    (center + 0.5 * width + 4.0, "start")
                };
                self.draw_text(anchor, x, top_label_y, &format!("↑ {label}"));
            } else if is_labelled {
                self.draw_text("middle", center, (to_y(count) - 5.0).max(top_label_y), &label);
            }
        };
        let bar_width = axis.bin_width - (0.12 * axis.bin_width).min(3.0);
        for (index, &counts) in histogram.bins.iter().enumerate() {
            draw_bar(axis.to_x(index as f64 + 0.5), bar_width, counts, false);
        }
        for (bin, &x) in histogram.overflow.iter().flatten().zip(&axis.overflow_centers) {
            draw_bar(x, 12.0, bin.counts, true);
        }
        let format_point = |(index, counts): (usize, &Counts)| {
            format!("{:.1},{:.1}", axis.to_x(index as f64 + 0.5), to_y(counts[panel]))
        };
        let points: Vec<String> = histogram.fitted.iter().enumerate().map(format_point).collect();
        self.fit_paths.extend((!points.is_empty()).then(|| format!("M{}", points.join(" "))));
        self.height = baseline;
    }
}

/// Formats `count` with an SI suffix, as in 500, 20k or 1.5M.
fn abbreviate_count(count: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let unit = units.into_iter().find(|&(factor, _)| count >= factor);
    unit.map_or(count.to_string(), |(factor, suffix)| format!("{}{suffix}", count / factor))
}
