//! Finds values that lie apart from the rest: clusters in another unit, and far repeated values.

use libm::{exp, log};

use super::ScreenedFinding;
use crate::repair::grid::decimal::{decimal_exponent, scale_by_power_of_ten};
use crate::repair::{EmpiricalDistribution, Kind, Reason, Treatment};

/// Misplaced decimal points and metric prefixes.
const DECIMAL_FACTORS: [f64; 4] = [10.0, 100.0, 1000.0, 1e6];
/// Pounds in a kilogram; centimetres in an inch and in a foot; feet and inches in a metre; inches
/// in a foot; ounces in a pound; and grams in an ounce and in a pound.
const UNIT_FACTORS: [f64; 9] =
    [2.204_622_6, 2.54, 30.48, 3.280_84, 39.370_08, 12.0, 16.0, 28.349_523, 453.592_37];
/// The minimum number of distinct values in a column that is searched for clusters.
const MIN_DISTINCT_COUNT: usize = 15;
/// The minimum number of distinct values in a cluster in another unit.
const MIN_CLUSTER_VALUE_COUNT: usize = 3;
/// The minimum number of rows from which the spread of a cluster is known.
const MIN_COMPARABLE_ROW_COUNT: f64 = 10.0;
/// The maximum fraction of the rows in one cluster.
const MAX_CLUSTER_FRACTION: f64 = 0.25;
/// The radius of a cluster, in standard deviations of the logarithms of the main values.
const CLUSTER_RADIUS: f64 = 4.0;
/// The minimum distance between the centres of two clusters, in the same unit.
const MIN_SEPARATION: f64 = 7.0;
/// The maximum ratio of the rows next to a cluster to those in it.
const MAX_ADJACENT_RATIO: f64 = 0.2;
/// The same for a confirmed cluster, counting all rows on its side of the main values.
const MAX_STRAY_RATIO: f64 = 0.1;
/// The maximum ratio of the spreads of two clusters that agree.
const MAX_SPREAD_RATIO: f64 = 2.0;
/// The maximum probability with which an unrelated cluster agrees under a confirmed factor.
const MAX_CONFIRMED_COINCIDENCE: f64 = 0.1;
/// The same for a suspected factor.
const MAX_SUSPECTED_COINCIDENCE: f64 = 0.3;
/// The ratio of the interquartile range of a Gaussian to its standard deviation.
const GAUSSIAN_IQR: f64 = 1.349;
/// A far repeated value is this many times further from the median than any other value.
const MIN_FAR_RATIO: f64 = 20.0;
/// An isolated extreme is this many ranges of the other values beyond them, and they lie within
/// this many interquartile ranges of their median.
const MIN_EXTREME_GAP: f64 = 2.0;
const MAX_SHORT_TAIL_LENGTH: f64 = 4.5;
/// The minimum number of rows that shows a tail to be short.
const MIN_SHORT_TAIL_ROW_COUNT: f64 = 200.0;
/// The gap before a far cluster, in units of the range of the other values.
const MIN_CLUSTER_GAP: f64 = 5.0;

/// The median and the standard deviation, from the quartiles, of the logarithms of some values.
struct LogScale {
    centre: f64,
    spread: f64,
}

impl LogScale {
    fn from_distribution(values: &EmpiricalDistribution) -> Self {
        let [lower, centre, upper] = [0.25, 0.5, 0.75].map(|it| log(values.quantile(it)));
        Self { centre, spread: (upper - lower) / GAUSSIAN_IQR }
    }
}

/// Returns the disjoint clusters of `column` that a unit factor maps onto its main values.
pub(super) fn find_rescaled_clusters(column: &EmpiricalDistribution) -> Vec<ScreenedFinding> {
    let positive = column.slice(column.find_bin_index(f64::MIN_POSITIVE)..column.bins().len());
    if positive.bins().len() < MIN_DISTINCT_COUNT || column.quantile(0.0) < 0.0 {
        return Vec::new();
    }
    // Other clusters widen the quartiles, so the main one is estimated again without them.
    let initial = LogScale::from_distribution(&positive);
    let main = select_window(&positive, initial.centre, CLUSTER_RADIUS * initial.spread);
    let main_scale = LogScale::from_distribution(&main);
    if main.bins().len() < MIN_DISTINCT_COUNT || main_scale.spread <= 0.0 {
        return Vec::new();
    }
    let factors = DECIMAL_FACTORS.into_iter().chain(UNIT_FACTORS).flat_map(|it| [it, it.recip()]);
    let mut matches: Vec<_> =
        factors.filter_map(|factor| match_factor(&positive, &main_scale, factor)).collect();
    matches.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut findings: Vec<ScreenedFinding> = Vec::new();
    for (_, next) in matches {
        let (from, to) = (next.finding.from, next.finding.to);
        match findings.iter_mut().find(|it| it.finding.from <= to && from <= it.finding.to) {
            // Two factors fit, so neither is certain.
            Some(best) if next.finding.is_confirmed() => {
                best.finding = best.finding.with_reason(Reason::PossibleUnitFactor)
            }
            Some(_) => {}
            None => findings.push(next),
        }
    }
    findings
}

/// Returns the cluster of `column` that `factor` maps onto the `main` values, with the distance
/// between their centres afterwards.
fn match_factor(
    column: &EmpiricalDistribution,
    main: &LogScale,
    factor: f64,
) -> Option<(f64, ScreenedFinding)> {
    let (distance, centre) = (log(factor).abs(), main.centre - log(factor));
    let radius = (CLUSTER_RADIUS * main.spread).min(0.5 * distance);
    let cluster = select_window(column, centre, radius);
    let row_count = cluster.total_weight();
    if distance < MIN_SEPARATION * main.spread
        || cluster.bins().len() < MIN_CLUSTER_VALUE_COUNT
        || row_count > MAX_CLUSTER_FRACTION * column.total_weight()
    {
        return None;
    }
    let scale = LogScale::from_distribution(&cluster);
    // The median's standard error is 1.25 σ / √n, and rows in another unit may differ a little.
    let tolerance = main.spread * (0.3 + 2.5 / (cluster.bins().len() as f64).sqrt());
    let offset = (scale.centre - centre).abs();
    let core_count = select_window(column, centre, 0.5 * radius).total_weight();
    if offset > tolerance + main.spread || core_count < 0.7 * row_count {
        return None;
    }
    let outer_radius = (2.0 * radius).min(distance - CLUSTER_RADIUS * main.spread).max(radius);
    let adjacent_count = select_window(column, centre, outer_radius).total_weight()
        - select_window(column, centre, 0.75 * radius).total_weight();
    if adjacent_count > MAX_ADJACENT_RATIO * row_count {
        return None;
    }
    let is_decimal = DECIMAL_FACTORS.iter().any(|it| (log(*it) - distance).abs() < 1e-9);
    // The fraction of all ratios that some factor of the same list would match as closely.
    let coincidence_probability = 2.0 * tolerance * if is_decimal { 0.1 } else { 2.0 };
    let spread_ratio = (scale.spread / main.spread).max(main.spread / scale.spread);
    if coincidence_probability > MAX_SUSPECTED_COINCIDENCE
        || (spread_ratio > MAX_SPREAD_RATIO && row_count >= MIN_COMPARABLE_ROW_COUNT)
    {
        return None;
    }
    let main_end = exp(main.centre - (CLUSTER_RADIUS * main.spread).copysign(log(factor)));
    let side_count =
        column.weight_in(if factor > 1.0 { 0.0..main_end } else { main_end..f64::MAX });
    let is_confirmed = offset <= tolerance
        && side_count <= (1.0 + MAX_STRAY_RATIO) * row_count
        && coincidence_probability <= MAX_CONFIRMED_COINCIDENCE;
    if !is_confirmed && row_count < MIN_COMPARABLE_ROW_COUNT {
        return None;
    }
    let reason = if is_confirmed { Reason::UnitFactor } else { Reason::PossibleUnitFactor };
    let (from, to) = cluster.range()?;
    let mut screened = ScreenedFinding::new(column, Kind::Scale, from..=to, reason);
    (screened.finding.factor, screened.treatment) = (Some(factor), Treatment::Rescale(factor));
    Some((offset, screened))
}

/// Returns the values of `column` whose logarithm is within `radius` of `centre`.
fn select_window(
    column: &EmpiricalDistribution,
    centre: f64,
    radius: f64,
) -> EmpiricalDistribution {
    column.slice(column.find_bins_centred_in(exp(centre - radius)..exp(centre + radius).next_up()))
}

/// Returns the round value at an end of `column` that repeats far beyond all the others.
pub(super) fn find_far_repeated_value(column: &EmpiricalDistribution) -> Option<ScreenedFinding> {
    let bins = column.bins();
    let last = bins.len().checked_sub(1).filter(|&last| last >= MIN_DISTINCT_COUNT)?;
    [(bins[last], 0..last), (bins[0], 1..last + 1)].into_iter().find_map(|(end, others)| {
        let others = column.slice(others);
        let ((min, max), median) = (others.range()?, others.quantile(0.5));
        let is_far = (end.low - median).abs() > MIN_FAR_RATIO * (max - median).max(median - min);
        let digits = scale_by_power_of_ten(end.low, (1 - decimal_exponent(end.low)).clamp(-22, 22));
        let is_code =
            end.is_point() && end.weight >= 2.0 && end.low != 0.0 && digits.fract() == 0.0;
        let reason = Reason::FarRepeatedValue;
        (is_far && is_code)
            .then(|| ScreenedFinding::new(column, Kind::Sentinel, end.low..=end.low, reason))
    })
}

/// Returns the single row of `column` that lies far above other rows with a short tail.
pub(super) fn find_isolated_extreme(column: &EmpiricalDistribution) -> Option<ScreenedFinding> {
    let (extreme, others) = column.bins().split_last().filter(|it| it.0.is_singleton())?;
    let others = column.slice(0..others.len());
    let ((min, max), [lower, median, upper]) =
        (others.range()?, [0.25, 0.5, 0.75].map(|it| others.quantile(it)));
    let is_isolated = others.total_weight() >= MIN_SHORT_TAIL_ROW_COUNT
        && max - median <= MAX_SHORT_TAIL_LENGTH * (upper - lower)
        && extreme.low - max > MIN_EXTREME_GAP * (max - min);
    let values = extreme.low..=extreme.low;
    is_isolated
        .then(|| ScreenedFinding::new(column, Kind::Outlier, values, Reason::PossibleExtreme))
}

/// Returns the many distinct values, in a minority of the rows, beyond a wide gap in `column`.
pub(super) fn find_far_cluster(column: &EmpiricalDistribution) -> Option<ScreenedFinding> {
    let (bins, (min, max)) = (column.bins(), column.range()?);
    let first = column.find_bin_index(column.quantile(1.0 - MAX_CLUSTER_FRACTION));
    let indices = first.max(MIN_DISTINCT_COUNT)..bins.len().saturating_sub(MIN_DISTINCT_COUNT / 2);
    let is_gap =
        |&i: &usize| bins[i].low - bins[i - 1].high > MIN_CLUSTER_GAP * (bins[i - 1].high - min);
    let start = bins[indices.into_iter().find(is_gap)?].low;
    Some(ScreenedFinding::new(column, Kind::Outlier, start..=max, Reason::SeparatedValue))
}
