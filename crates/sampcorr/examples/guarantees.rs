//! Plots the achieved distance against the promised one, and queries against n.
//!
//! `cargo run --release --example guarantees > docs/correctors.svg`

use std::error::Error;
use std::fmt::Write;

use sampcorr::corrector::{Family, Goal, Kind, source};
use sampcorr::law::{Coins, Histogram};

const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"];

type Series = (&'static str, Vec<(f64, f64)>);

/// Builds a distribution on `n` items that is exactly `eps` from uniform and within `eps` of
/// monotone. Its probabilities alternate, so flattening changes it and makes it nearly uniform.
fn build_alternating_input(n: u64, eps: f64) -> Result<Histogram, Box<dyn Error>> {
    let weight = |item| if item % 2 == 0 { 1.0 - 2.0 * eps } else { 1.0 + 2.0 * eps };
    Ok(Histogram::new(&(0..n).map(weight).collect::<Vec<_>>())?)
}

/// Returns ε₁ and the exact input-output distance of the corrector `name`, for several values of ε.
fn measure_distances(name: &'static str) -> Result<Series, Box<dyn Error>> {
    let (kind, mut points) = (Kind::named(name).ok_or("no such corrector")?, Vec::new());
    for eps in [0.003, 0.01, 0.03, 0.1] {
        let input = build_alternating_input(1_000, eps)?;
        let corrector = kind.design(&Goal::new(1_000, eps))?;
        let samples = Box::new(source::from_law(&input, Coins::seeded(1)));
        let corrected = corrector.attach_boxed(samples, Coins::seeded(2))?;
        points.push((corrected.guarantee().eps1, corrected.law(&input)?.distance(&input)?));
    }
    Ok((name, points))
}

/// Returns the query bound of the corrector `name` for its setup and one output, for increasing n.
fn compute_query_counts(name: &'static str, family: Family) -> Result<Series, Box<dyn Error>> {
    let mut points = Vec::new();
    for n in (2..=18).map(|exponent| 10u64.pow(exponent)) {
        let plan = family.plan(&Goal::new(n, 0.05)).into_iter().find(|entry| entry.0 == name);
        let cost = plan.ok_or("no such corrector")?.1?.cost;
        points.push((n as f64, cost.setup_queries + cost.queries));
    }
    Ok((name, points))
}

/// A logarithmic axis from 10^`min_exponent` to 10^`max_exponent`.
struct Axis {
    label: &'static str,
    min_exponent: i32,
    max_exponent: i32,
    tick_step: usize,
}

impl Axis {
    const LENGTH: f64 = 280.0;

    fn to_pixels(&self, value: f64) -> f64 {
        Self::LENGTH * (value.log10() - f64::from(self.min_exponent))
            / f64::from(self.max_exponent - self.min_exponent)
    }

    fn iter_ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let label = |exponent| format!(r#"10<tspan dy="-5" font-size="9">{exponent}</tspan>"#);
        (self.min_exponent..=self.max_exponent)
            .step_by(self.tick_step)
            .map(move |exponent| (self.to_pixels(10f64.powi(exponent)), label(exponent)))
    }
}

/// Renders one panel as SVG, with its origin at the lower left corner.
fn render_panel(
    title: &str,
    x: &Axis,
    y: &Axis,
    series: &[Series],
) -> Result<String, std::fmt::Error> {
    let (mut svg, size, half) = (String::new(), Axis::LENGTH, Axis::LENGTH / 2.0);
    writeln!(svg, r#"<text y="{}" font-weight="bold">{title}</text>"#, -size - 18.0)?;
    writeln!(svg, r#"<text x="{half}" y="40" text-anchor="middle">{}</text>"#, x.label)?;
    writeln!(
        svg,
        r#"<text transform="rotate(-90)" x="{half}" y="-44" text-anchor="middle">{}</text>"#,
        y.label
    )?;
    for (offset, label) in x.iter_ticks() {
        writeln!(svg, r##"<path d="M{offset:.1} 0v-{size}" stroke="#ddd"/>"##)?;
        writeln!(svg, r#"<text x="{:.1}" y="20">{label}</text>"#, offset - 10.0)?;
    }
    for (offset, label) in y.iter_ticks() {
        writeln!(svg, r##"<path d="M0 {:.1}h{size}" stroke="#ddd"/>"##, -offset)?;
        writeln!(svg, r#"<text x="-32" y="{:.1}">{label}</text>"#, 4.0 - offset)?;
    }
    for (row, ((name, points), colour)) in series.iter().zip(COLOURS).enumerate() {
        let coordinates = points.iter().map(|point| (x.to_pixels(point.0), -y.to_pixels(point.1)));
        let line: Vec<String> =
            coordinates.clone().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        writeln!(svg, r#"<polyline points="{}" fill="none" stroke="{colour}"/>"#, line.join(" "))?;
        for (x, y) in coordinates {
            writeln!(svg, r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5" fill="{colour}"/>"#)?;
        }
        let (x, y) = (size + 10.0, 18.0 * row as f64 + 10.0 - size);
        writeln!(svg, r#"<text x="{x}" y="{y}" fill="{colour}">● {name}</text>"#)?;
    }
    Ok(svg)
}

fn main() -> Result<(), Box<dyn Error>> {
    let names = ["learn", "flatten", "oblivious", "convolution", "hybrid", "bootstrap"];
    let distances = names.into_iter().map(measure_distances).collect::<Result<Vec<_>, _>>()?;
    let (promised, achieved) = (
        Axis { label: "promised distance ε₁", min_exponent: -3, max_exponent: 0, tick_step: 1 },
        Axis { label: "achieved distance", min_exponent: -3, max_exponent: 0, tick_step: 1 },
    );
    let left =
        render_panel("Distance from the input, on 1,000 items", &promised, &achieved, &distances)?;

    let monotone = ["learn", "cdf-global", "cdf-local"]
        .map(|name| compute_query_counts(name, Family::Monotone));
    let uniform = ["convolution", "von-neumann", "bootstrap"]
        .map(|name| compute_query_counts(name, Family::Uniform));
    let costs = monotone.into_iter().chain(uniform).collect::<Result<Vec<_>, _>>()?;
    let (items, cost) = (
        Axis { label: "items n", min_exponent: 2, max_exponent: 18, tick_step: 4 },
        Axis { label: "queries", min_exponent: 0, max_exponent: 6, tick_step: 1 },
    );
    let right =
        render_panel("Queries up to the first output, for ε = 0.05", &items, &cost, &costs)?;

    let size = Axis::LENGTH;
    println!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 370" font-family="sans-serif" font-size="12">
<rect width="920" height="370" fill="white"/>
<g transform="translate(65 318)">
<path d="M0 0L{size} -{size}" stroke="#999" stroke-dasharray="4"/>
{left}</g>
<g transform="translate(525 318)">
{right}</g>
</svg>"##
    );
    Ok(())
}
