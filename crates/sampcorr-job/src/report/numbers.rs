//! Formats the numbers of a report.

use crate::text::format_count;

/// Formats `x` exactly if it is short, and otherwise to about six digits.
pub fn format_number(x: f64) -> String {
    let exact = x.to_string();
    match exact.len() {
        _ if x != 0.0 && !(1e-6..1e16).contains(&x.abs()) => format!("{:e}", round_to_digits(x, 6)),
        _ if x.fract() == 0.0 => exact,
        13.. => round_to_digits(x, 6.max(exact.find('.').unwrap_or(0) + 2)).to_string(),
        _ => exact,
    }
}

/// Formats the statistic `x` with enough digits to show a change of 1% of `sd`.
pub fn format_statistic(x: f64, sd: f64) -> String {
    let digits = (3.7 + (x.abs() / sd).log10()).max(1.0 + x.abs().log10());
    format_number(round_to_digits(x, digits.clamp(3.0, 15.0).max(3.0) as usize))
}

/// Rounds `x` to `digits` significant digits.
pub fn round_to_digits(x: f64, digits: usize) -> f64 {
    format!("{x:.*e}", digits - 1).parse().unwrap_or(x)
}

/// Formats `count` with a singular or plural `noun`, as in "1 row" or "1,236 rows".
pub fn format_quantity(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", format_count(count), if count == 1 { "" } else { "s" })
}

/// Formats `part / total` as a percentage, which is 0% or 100% only if it is exactly that.
pub fn format_percentage(part: u64, total: u64) -> String {
    match 100.0 * part as f64 / total.max(1) as f64 {
        _ if part == 0 => "0%".into(),
        _ if part >= total => "100%".into(),
        ..0.05 => "<0.1%".into(),
        99.95.. => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// Lists up to `max_count` of `items`, as in "7, 8, 9 and 4 more".
pub fn format_truncated_list(items: &[impl AsRef<str>], max_count: usize) -> String {
    // "and 1 more" is no shorter than the item.
    let shown_count = if items.len() <= max_count + 1 { items.len() } else { max_count };
    let (shown, omitted) = items.split_at(shown_count);
    let rest =
        (!omitted.is_empty()).then(|| format!("{} more", format_count(omitted.len() as u64)));
    let words: Vec<&str> = shown.iter().map(AsRef::as_ref).chain(rest.as_deref()).collect();
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// Returns up to `max_ticks` round values from `min` to `max`, at least `min_spacing` apart.
pub fn compute_ticks(min: f64, max: f64, max_ticks: usize, min_spacing: f64) -> Vec<f64> {
    let min_step = ((max - min) / max_ticks as f64).max(0.99 * min_spacing);
    let power = 10f64.powf(min_step.log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
    let step = steps.into_iter().find(|&step| step >= min_step).unwrap_or(10.0 * power);
    // Adding 0.0 turns -0.0 into 0.0.
    let ticks =
        (0..=max_ticks).map(|k| round_to_digits(((min / step).ceil() + k as f64) * step, 15) + 0.0);
    ticks.filter(|&tick| tick <= max).collect()
}
