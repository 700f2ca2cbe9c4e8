//! Tests whether new data comes from the distribution that a model was fitted to.
//!
//! If it does, the fitted and the new rows are exchangeable, so the number of new rows in a region
//! is hypergeometric given the total there. Each region gets Fisher's exact test, and a union bound
//! keeps the false-positive rate below `delta` for any two sample sizes. Where a bin hides the
//! exact count, the count that agrees best with the other sample is used.

use std::ops::Range;

use libm::{lgamma, log};

use super::{Correction, Model};
use crate::repair::options::Declarations;
use crate::repair::{CalendarHeap, EmpiricalDistribution, Finding, Kind, WeightedBin};

/// The families of regions that share `delta` equally: spikes, findings, tails and quantiles.
const FAMILY_COUNT: f64 = 4.0;
/// A finding's region is the most extreme of about this many, which the union bound covers.
const FINDING_SELECTION_FACTOR: f64 = 100.0;
const QUANTILE_COUNT: usize = 32;

/// Differences below these are harmless, and are accepted however significant they are: in the
/// distribution function, as a fraction of a finding's size, and as a ratio for spikes and tails.
const CDF_TOLERANCE: f64 = 0.02;
const FINDING_TOLERANCE: f64 = 0.25;
const PARTIAL_FINDING_TOLERANCE: f64 = 0.5;
const MAX_FREQUENCY_RATIO: f64 = 2.0;

/// With fewer fitted rows, the fitted range does not show what is far from the data.
const MIN_ROW_COUNT_FOR_CODES: f64 = 30.0;
/// A code lies at least the width of the fitted range, and this many grid steps, beyond that range.
const MIN_CODE_DISTANCE_IN_STEPS: f64 = 5.0;
/// A code has more rows than all other values from this fraction of its distance up to it.
const CODE_ISOLATION_START: f64 = 0.25;
/// The rows needed to take a value for a code when it is not a conventional one such as 9999.
const MIN_UNCONVENTIONAL_CODE_ROW_COUNT: f64 = 5.0;

/// Evidence that new data does not come from the distribution that a model was fitted to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contradiction {
    /// A value far outside the fitted range looks like a code that the model does not have.
    NewCode {
        /// The code.
        value: f64,
        /// The number of new rows that hold it.
        row_count: f64,
    },
    /// A region holds a different fraction of the rows than it did in the fit.
    Frequency {
        /// The values concerned.
        region: Region,
        /// The fraction of the new rows in the region, codes apart.
        fraction: f64,
        /// The same for the fitted rows.
        fitted_fraction: f64,
    },
    /// A group that the model does not have is too large to have been missed by chance.
    NewGroup {
        /// The number of new rows in the group.
        row_count: f64,
    },
}

/// A set of values whose frequency is compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Region {
    /// The values from the first to the second, inclusive.
    Between(f64, f64),
    /// The values below this one.
    Below(f64),
    /// The values above this one.
    Above(f64),
    /// The multiples of this heaping base.
    Multiples(f64),
}

/// Compares new data with the rows that a [`Model`] was fitted to.
#[derive(Clone, Debug)]
pub struct ConformanceTest {
    declarations: Declarations,
    /// The sorted sentinels of all groups. A small group can lack one of them by chance.
    known_codes: Vec<f64>,
    fitted_row_count: f64,
    tests_frequencies: bool,
}

impl ConformanceTest {
    /// Prepares the test for `model`.
    pub fn new(model: &Model) -> Self {
        let mut known_codes: Vec<f64> = model.groups().iter().flat_map(list_codes).collect();
        known_codes.sort_by(f64::total_cmp);
        let fitted_row_count =
            model.groups().iter().map(|group| group.observed().total_weight()).sum();
        let tests_frequencies = model.shape.is_some() || model.draws_values();
        let declarations = model.declarations.clone();
        Self { declarations, known_codes, fitted_row_count, tests_frequencies }
    }

    /// Whether any test but that for new codes is run. Another distribution does no harm if the
    /// model declares no shape and draws no values.
    pub fn tests_frequencies(&self) -> bool {
        self.tests_frequencies
    }

    /// Tests all the new rows of one `group`, given as `column`, at the false-positive rate `delta`.
    /// The frequency of the group's codes, and of declared values, is free to change.
    pub fn test_column(
        &self,
        group: &Correction,
        column: &EmpiricalDistribution,
        delta: f64,
    ) -> Option<Contradiction> {
        if !self.tests_frequencies {
            return self.find_new_code(group, column);
        }
        let samples = self.select_samples(group, column, f64::MIN..f64::INFINITY);
        let delta = delta / FAMILY_COUNT;
        (self.find_new_code(group, column))
            .or_else(|| samples.test_findings(group, FINDING_TOLERANCE, delta))
            .or_else(|| samples.test_spikes(delta))
            .or_else(|| samples.test_tails(group.detection().inlier_range?, delta))
            .or_else(|| samples.test_quantiles(delta))
    }

    /// Tests consecutive rows of one `group`, which may come from a sorted table, for damage that
    /// the model would undo but that is absent. Only the interior of their range is compared.
    pub fn test_partial_column(
        &self,
        group: &Correction,
        column: &EmpiricalDistribution,
        delta: f64,
    ) -> Option<Contradiction> {
        let inliers = self.select_samples(group, column, f64::MIN..f64::INFINITY).new;
        let (min, max) = inliers.range()?;
        let samples = self.select_samples(group, &inliers, min.next_up()..max);
        samples.test_findings(group, PARTIAL_FINDING_TOLERANCE, delta)
    }

    /// Looks for a code that the model lacks. `column` must hold at least the new rows of `group`
    /// that lie outside the fitted range.
    pub fn find_new_code(
        &self,
        group: &Correction,
        column: &EmpiricalDistribution,
    ) -> Option<Contradiction> {
        let detection = group.detection();
        let (min, max) = detection.inlier_range?;
        if group.observed().weight_in(min..max.next_up()) < MIN_ROW_COUNT_FOR_CODES {
            return None;
        }
        let min_distance = (max - min).max(MIN_CODE_DISTANCE_IN_STEPS * detection.step);
        let is_unseen = |bin: &&WeightedBin| {
            let mut findings = detection.findings.iter().map(|status| status.finding);
            !self.declarations.overlaps_bin(bin)
                && !contains_any(bin, &self.known_codes)
                && !findings.any(|finding| (finding.from..=finding.to).contains(&bin.low))
        };
        let get_distance = |bin: &WeightedBin| (bin.high - max).max(min - bin.low);
        let find_code = |outward: &mut dyn Iterator<Item = &WeightedBin>| {
            let bins: Vec<&WeightedBin> = outward.filter(is_unseen).collect();
            let (mut window_start, mut window_row_count) = (0, 0.0);
            bins.iter().find_map(|bin| {
                let distance = get_distance(bin);
                while get_distance(bins[window_start]) < CODE_ISOLATION_START * distance {
                    window_row_count -= bins[window_start].weight;
                    window_start += 1;
                }
                let is_code = bin.is_point()
                    && distance > min_distance
                    && bin.weight > window_row_count
                    && (bin.weight >= MIN_UNCONVENTIONAL_CODE_ROW_COUNT
                        || is_conventional(bin.low));
                window_row_count += bin.weight;
                is_code.then_some(Contradiction::NewCode { value: bin.low, row_count: bin.weight })
            })
        };
        let (bins, inliers) = (column.bins(), column.find_bins_centred_in(min..max.next_up()));
        find_code(&mut bins[inliers.end..].iter())
            .or_else(|| find_code(&mut bins[..inliers.start].iter().rev()))
    }

    /// Tests a group that the model lacks, which holds `row_count` of `total_row_count` new rows.
    pub fn test_new_group(
        &self,
        row_count: f64,
        total_row_count: f64,
        delta: f64,
    ) -> Option<Contradiction> {
        let log_p_value =
            get_log_p_value((row_count, total_row_count), (0.0, self.fitted_row_count));
        (self.tests_frequencies && log_p_value < log(delta))
            .then_some(Contradiction::NewGroup { row_count })
    }

    /// The fitted and the new rows within `range`, without codes and declared values.
    fn select_samples(
        &self,
        group: &Correction,
        column: &EmpiricalDistribution,
        range: Range<f64>,
    ) -> Samples {
        let mut codes: Vec<f64> = list_codes(group).collect();
        codes.sort_by(f64::total_cmp);
        let is_code = |bin: &WeightedBin| contains_any(bin, &codes);
        let (excluded, new): (Vec<WeightedBin>, Vec<WeightedBin>) = (column.bins().iter())
            .filter(|bin| range.contains(&bin.midpoint()))
            .partition(|bin| is_code(bin) || self.declarations.overlaps_bin(bin));
        // A bin of new rows that hides a code is excluded whole, so the fit loses its interval too.
        let is_in_excluded_bin = |bin: &WeightedBin| {
            let next = excluded.get(excluded.partition_point(|other| other.high < bin.midpoint()));
            next.is_some_and(|other| !other.is_point() && other.low <= bin.midpoint())
        };
        // A sentinel in one row may be a true extreme, and then counts as part of the tail.
        let fitted = group.observed().bins().iter().filter(|bin| {
            range.contains(&bin.midpoint())
                && !(is_code(bin) && bin.weight > 1.0)
                && !self.declarations.overlaps_bin(bin)
                && !is_in_excluded_bin(bin)
        });
        Samples { fitted: fitted.copied().collect(), new: new.into() }
    }
}

struct Samples {
    fitted: EmpiricalDistribution,
    new: EmpiricalDistribution,
}

impl Samples {
    /// Tests the region of each finding that the model repairs, other than sentinels.
    fn test_findings(
        &self,
        group: &Correction,
        tolerance: f64,
        delta: f64,
    ) -> Option<Contradiction> {
        let repaired = group.detection().findings.iter().filter(|status| status.is_repaired);
        let mut findings =
            repaired.map(|status| status.finding).filter(|f| f.kind != Kind::Sentinel);
        let delta = delta / (FINDING_SELECTION_FACTOR * findings.clone().count() as f64);
        findings.find_map(|finding @ Finding { from, to, observed, base, .. }| {
            let region = base.map_or(Region::Between(from, to), Region::Multiples);
            let is_material = |fraction: f64, fitted_fraction: f64| {
                let fraction_per_row = match observed > 0.0 {
                    true => fitted_fraction / observed,
                    false => 1.0 / group.observed().total_weight(),
                };
                (fraction - fitted_fraction).abs() > tolerance * finding.size() * fraction_per_row
            };
            self.test_region(region, is_material, delta)
        })
    }

    /// Tests each repeated new value for being far more frequent than it was.
    fn test_spikes(&self, delta: f64) -> Option<Contradiction> {
        let delta = delta / (self.fitted.total_weight() + self.new.bins().len() as f64);
        let bins = self.new.bins();
        // A spike must at least exceed the frequency of one fitted row.
        let candidates = self.new.iter_repeated_bins().filter(|(index, bin)| {
            let is_bounded = bin.is_point() || (1..bins.len() - 1).contains(index);
            is_bounded && bin.weight * self.fitted.total_weight() > self.new.total_weight()
        });
        let spikes = candidates.filter_map(|(index, bin)| {
            let (min, max) = get_extent(bins, index);
            Some((bin.weight, self.test_region(Region::Between(min, max), is_surge, delta)?))
        });
        spikes.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, contradiction)| contradiction)
    }

    fn test_tails(&self, (min, max): (f64, f64), delta: f64) -> Option<Contradiction> {
        let tails = [Region::Below(min), Region::Above(max)];
        tails.into_iter().find_map(|tail| self.test_region(tail, is_surge, delta / 2.0))
    }

    /// Compares the distribution functions at the fitted quantiles, the most central first.
    fn test_quantiles(&self, delta: f64) -> Option<Contradiction> {
        let (bins, row_count) = (self.fitted.bins(), self.fitted.total_weight());
        let mut indices: Vec<usize> = (1..QUANTILE_COUNT).collect();
        indices.sort_by_key(|index| index.abs_diff(QUANTILE_COUNT / 2));
        let is_material = |a: f64, b: f64| (a - b).abs() > CDF_TOLERANCE + 1.0 / row_count;
        // Each bin has two edges, and each test two sides.
        let delta = delta / (4 * QUANTILE_COUNT) as f64;
        indices.into_iter().find_map(|index| {
            let rank = row_count * index as f64 / QUANTILE_COUNT as f64;
            let bin = bins.get(self.fitted.find_bin_at_rank(rank, 0..bins.len()))?;
            let regions = [Region::Below(bin.low), Region::Above(bin.high)];
            regions.into_iter().find_map(|region| self.test_region(region, is_material, delta))
        })
    }

    /// Returns a contradiction if the fractions in `region` differ significantly at the one-sided
    /// level `delta`, and `is_material` holds for the new and the fitted fraction.
    fn test_region(
        &self,
        region: Region,
        is_material: impl Fn(f64, f64) -> bool,
        delta: f64,
    ) -> Option<Contradiction> {
        let (new_total, fitted_total) = (self.new.total_weight(), self.fitted.total_weight());
        let (new, fitted) = (bound_count(&self.new, region), bound_count(&self.fitted, region));
        let (new, fitted, is_increase) = if new.start * fitted_total > fitted.end * new_total {
            (new.start, fitted.end, true)
        } else if new.end * fitted_total < fitted.start * new_total {
            (new.end, fitted.start, false)
        } else {
            return None;
        };
        let (fraction, fitted_fraction) = (new / new_total, fitted / fitted_total);
        let log_p_value = || match is_increase {
            true => get_log_p_value((new, new_total), (fitted, fitted_total)),
            false => get_log_p_value((fitted, fitted_total), (new, new_total)),
        };
        (is_material(fraction, fitted_fraction) && log_p_value() < log(delta))
            .then_some(Contradiction::Frequency { region, fraction, fitted_fraction })
    }
}

fn is_surge(fraction: f64, fitted_fraction: f64) -> bool {
    fraction > MAX_FREQUENCY_RATIO * fitted_fraction
}

/// The single values that the fit of `group` found to be sentinels.
fn list_codes(group: &Correction) -> impl Iterator<Item = f64> {
    let findings = group.detection().findings.iter().map(|status| status.finding);
    let found = findings.filter(|f| f.kind == Kind::Sentinel && f.from == f.to).map(|f| f.from);
    let replaced = group.target.replacements.iter().map(|(interval, _)| interval);
    found.chain(replaced.filter(|it| it.end == it.start.next_up()).map(|interval| interval.start))
}

fn contains_any(bin: &WeightedBin, sorted_values: &[f64]) -> bool {
    let index = sorted_values.partition_point(|&value| value < bin.low);
    sorted_values.get(index).is_some_and(|&value| value <= bin.high)
}

/// Whether `value` is written like a missing-value code: 99, -999, 7777, 9998, 999.9 and so on.
fn is_conventional(value: f64) -> bool {
    let digits = value.abs().to_string().replace('.', "");
    match digits.as_bytes() {
        b"9" => value < 0.0,
        b"99" => true,
        [b'9', b'9', middle @ .., b'7'..=b'9'] => middle.iter().all(|&digit| digit == b'9'),
        [first @ (b'7' | b'8'), rest @ ..] => rest.len() > 1 && rest.iter().all(|d| d == first),
        _ => false,
    }
}

/// The least and greatest value that the rows of `bins[index]` may have. An anonymized bin does
/// not cover all its rows, so a bin extends to its neighbours.
fn get_extent(bins: &[WeightedBin], index: usize) -> (f64, f64) {
    if bins[index].is_point() {
        return (bins[index].low, bins[index].high);
    }
    let min = index.checked_sub(1).map_or(f64::MIN, |previous| bins[previous].high.next_up());
    (min, bins.get(index + 1).map_or(f64::MAX, |next| next.low.next_down()))
}

/// The range from the number of rows certainly in `region` to the number possibly in it.
fn bound_count(column: &EmpiricalDistribution, region: Region) -> Range<f64> {
    let bins = column.bins();
    let (min, max) = match region {
        Region::Between(min, max) => (min, max),
        Region::Below(limit) => (f64::MIN, limit.next_down()),
        Region::Above(limit) => (limit.next_up(), f64::MAX),
        Region::Multiples(base) => {
            let has_multiple = |index: &usize| {
                let (low, high) = get_extent(bins, *index);
                match CalendarHeap::from_base(base) {
                    Some(heap) => heap.occurs_between(low, high),
                    None => (low / base - 1e-9).ceil() <= high / base + 1e-9,
                }
            };
            let candidates = (0..bins.len()).filter(has_multiple).map(|index| bins[index]);
            return candidates.fold(0.0..0.0, |Range { start, end }, bin| {
                start + if bin.is_point() { bin.weight } else { 0.0 }..end + bin.weight
            });
        }
    };
    // Only the two bins around each end of the interval can lie partly inside it.
    let first = column.find_bin_index(min).saturating_sub(1);
    let end = (bins.partition_point(|bin| bin.low <= max) + 1).min(bins.len()).max(first);
    let count_rows = |is_counted: &dyn Fn((f64, f64)) -> bool| {
        let is_counted = |index: &usize| is_counted(get_extent(bins, *index));
        let ends = (first..end).find(is_counted).zip((first..end).rfind(is_counted));
        ends.map_or(0.0, |(first, last)| column.weight_of_bins(first..last + 1))
    };
    count_rows(&|(low, high)| min <= low && high <= max)..count_rows(&|(low, high)| {
        low <= max && min <= high
    })
}

/// An upper bound on the logarithm of the one-sided p-value of Fisher's exact test, for a first
/// sample with `count` of `total` rows in a region, and a second with a smaller fraction there.
fn get_log_p_value((count, total): (f64, f64), (other_count, other_total): (f64, f64)) -> f64 {
    let log_binomial = |n: f64, k: f64| lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0);
    let log_probability = log_binomial(total, count) + log_binomial(other_total, other_count)
        - log_binomial(total + other_total, count + other_count);
    // The distribution is log-concave, so its tail is below the geometric series with this ratio.
    let ratio = (total - count) * other_count / ((count + 1.0) * (other_total - other_count + 1.0));
    if ratio < 1.0 { log_probability - log(1.0 - ratio) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{DiscreteCDF, Hypergeometric};

    use super::*;

    #[test]
    fn log_p_value_bounds_the_exact_hypergeometric_tail() {
        for (total, other_total) in [(1, 400), (30, 30), (400, 7), (200, 150)] {
            for (count, other_count) in (1..=total).flat_map(|a| (0..7).map(move |b| (a, b))) {
                let (population, successes) = (total + other_total, count + other_count);
                let exact =
                    Hypergeometric::new(population, successes, total).unwrap().sf(count - 1);
                let [count, total, other_count, other_total] =
                    [count, total, other_count, other_total].map(|number| number as f64);
                let bound = get_log_p_value((count, total), (other_count, other_total)).exp();
                assert!(bound >= exact * (1.0 - 1e-9), "{count} of {total}: {bound} < {exact}");
                assert!(exact > 1e-3 || bound <= 1.1 * exact, "{count} of {total}: {bound}");
            }
        }
    }

    #[test]
    fn conventional_codes_are_recognised() {
        let codes = [99.0, -9.0, -999.0, 7777.0, 888.0, 9998.0, 997.0, 999.9, 99_999_999.0];
        assert!(codes.into_iter().all(is_conventional));
        assert!(![9.0, 77.0, 98.0, 990.0, 9899.0, 1000.0, 0.99].into_iter().any(is_conventional));
    }
}
