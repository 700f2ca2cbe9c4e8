//! Columns sampled from known distributions, and summary statistics.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::Distribution;
use sampcorr::repair::{Diagnosis, Finding, Options, Tally, find_ranges_to_refine};
use sampcorr::shape::{PmfTable, Shape};
use statrs::distribution::{self as stats, ContinuousCDF, DiscreteCDF};

/// The default false-positive rate.
pub const DELTA: f64 = 0.01;

pub type Rng = ChaCha8Rng;

pub fn create_rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// Multiplies `default_count` by the environment variable `TRIALS`, if it is set.
pub fn scale_trial_count(default_count: usize) -> usize {
    default_count * std::env::var("TRIALS").map_or(1, |factor| factor.parse().unwrap())
}

/// Returns the count that `trial_count` trials at rate `DELTA` exceed with probability under 1e-4.
pub fn compute_count_limit(trial_count: usize) -> usize {
    stats::Binomial::new(DELTA, trial_count as u64).unwrap().inverse_cdf(0.9999) as usize
}

/// Reads the frequency table `cases/{name}.csv`.
pub fn read_case(name: &str) -> Vec<(f64, u64)> {
    let path = format!("{}/tests/repair/cases/{name}.csv", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let rows = text.lines().skip(1).map(|line| line.split_once(',').unwrap());
    rows.map(|(value, count)| (value.parse().unwrap(), count.parse().unwrap())).collect()
}

/// Rounds each value of `column` to a multiple of `base` by `round`, with probability `fraction`.
pub fn round_some_rows(
    column: &mut [f64],
    base: f64,
    fraction: f64,
    round: fn(f64) -> f64,
    rng: &mut Rng,
) {
    for x in column.iter_mut().filter(|_| rng.random_bool(fraction)) {
        *x = round_to_decimals(round(*x / base) * base, 6);
    }
}

/// A continuous distribution with its parameters.
#[derive(Clone, Copy, Debug)]
pub enum Family {
    Normal(f64, f64),
    Gamma(f64, f64),
    LogNormal(f64, f64),
    Laplace(f64, f64),
    Student(f64, f64),
    Pareto(f64),
    Uniform(f64),
    /// The density increases linearly on the interval from 0 to this value.
    Ramp(f64),
}

/// The rounding that is applied to each sampled value.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    Exact,
    Floor,
    Decimals(i32),
    SignificantDigits(usize),
    /// A unit conversion: rounds to an integer, multiplies by the factor, and rounds to the given
    /// number of decimal places.
    Converted(f64, i32),
}

/// The distribution of an undamaged column.
#[derive(Clone, Copy, Debug)]
pub struct Population {
    pub family: Family,
    pub rounding: Rounding,
}

pub fn round_to_decimals(x: f64, decimal_places: i32) -> f64 {
    (x * 10f64.powi(decimal_places)).round() / 10f64.powi(decimal_places) + 0.0
}

impl Family {
    pub fn sample_value(self, rng: &mut Rng) -> f64 {
        match self {
            Family::Normal(mean, sd) => rand_distr::Normal::new(mean, sd).unwrap().sample(rng),
            Family::Gamma(shape, scale) => {
                rand_distr::Gamma::new(shape, scale).unwrap().sample(rng)
            }
            Family::LogNormal(mu, sd) => rand_distr::LogNormal::new(mu, sd).unwrap().sample(rng),
            Family::Laplace(mean, scale) => {
                mean + scale * (rng.random::<f64>() / rng.random::<f64>()).ln()
            }
            Family::Student(degrees_of_freedom, scale) => {
                scale * rand_distr::StudentT::new(degrees_of_freedom).unwrap().sample(rng)
            }
            Family::Pareto(alpha) => (1.0 - rng.random::<f64>()).powf(-1.0 / alpha),
            Family::Uniform(max) => max * rng.random::<f64>(),
            Family::Ramp(max) => max * rng.random::<f64>().sqrt(),
        }
    }

    pub fn cdf(self, x: f64) -> f64 {
        match self {
            Family::Normal(mean, sd) => stats::Normal::new(mean, sd).unwrap().cdf(x),
            Family::Gamma(shape, scale) => stats::Gamma::new(shape, 1.0 / scale).unwrap().cdf(x),
            Family::LogNormal(mu, sd) => stats::LogNormal::new(mu, sd).unwrap().cdf(x),
            Family::Laplace(mean, scale) => stats::Laplace::new(mean, scale).unwrap().cdf(x),
            Family::Student(degrees_of_freedom, scale) => {
                stats::StudentsT::new(0.0, scale, degrees_of_freedom).unwrap().cdf(x)
            }
            Family::Pareto(alpha) => 1.0 - x.max(1.0).powf(-alpha),
            Family::Uniform(max) => (x / max).clamp(0.0, 1.0),
            Family::Ramp(max) => (x / max).clamp(0.0, 1.0).powi(2),
        }
    }

    pub fn quantile(self, probability: f64) -> f64 {
        let bisect = |(low, high): (f64, f64), _| {
            let middle = low.midpoint(high);
            if self.cdf(middle) < probability { (middle, high) } else { (low, middle) }
        };
        (0..80).fold((-1e9, 1e9), bisect).0
    }
}

impl Population {
    pub const fn new(family: Family, rounding: Rounding) -> Self {
        Self { family, rounding }
    }

    pub fn round_value(self, x: f64) -> f64 {
        match self.rounding {
            Rounding::Exact => x,
            Rounding::Floor => x.floor(),
            Rounding::Decimals(decimal_places) => round_to_decimals(x, decimal_places),
            Rounding::SignificantDigits(digit_count) => {
                format!("{x:.*e}", digit_count - 1).parse().unwrap()
            }
            Rounding::Converted(factor, decimal_places) => {
                round_to_decimals(x.round() * factor, decimal_places)
            }
        }
    }

    pub fn sample_value(self, rng: &mut Rng) -> f64 {
        self.round_value(self.family.sample_value(rng))
    }

    pub fn sample_column(self, row_count: usize, rng: &mut Rng) -> Vec<f64> {
        (0..row_count).map(|_| self.sample_value(rng)).collect()
    }

    /// Returns the probability mass function under `Rounding::Floor`, as a shape.
    pub fn to_pmf_shape(self) -> Shape {
        let values =
            self.family.quantile(1e-12).floor() as i64..=self.family.quantile(1.0 - 1e-12) as i64;
        let to_entry = |value: i64| {
            (value as f64, self.family.cdf(value as f64 + 1.0) - self.family.cdf(value as f64))
        };
        Shape::Pmf(PmfTable::new(values.map(to_entry)).unwrap())
    }

    /// Returns the total variation distance between the distribution and the histogram of `column`.
    /// The bins are the rounding grid for `Floor` and `Decimals`, and otherwise 100 of equal width.
    pub fn compute_total_variation(self, column: &[f64]) -> f64 {
        let (low, high) = (self.family.quantile(1e-4), self.family.quantile(1.0 - 1e-4));
        let (start, width) = match self.rounding {
            Rounding::Floor => (low.floor(), 1.0),
            Rounding::Decimals(decimal_places) => {
                let step = 0.1f64.powi(decimal_places);
                (round_to_decimals(low, decimal_places) - 0.5 * step, step)
            }
            _ => (low, (high - low) / 100.0),
        };
        let bin_count = ((high - start) / width).ceil() as usize;
        let mut counts = vec![0.0; bin_count + 2];
        for x in column {
            counts[(((x - start) / width + 1.0).max(0.0) as usize).min(bin_count + 1)] += 1.0;
        }
        let cdf_at_edge = |index: usize| match index {
            0 => 0.0,
            _ if index == bin_count + 2 => 1.0,
            _ => self.family.cdf(start + (index - 1) as f64 * width),
        };
        let absolute_error = |(index, count): (usize, &f64)| {
            (count / column.len() as f64 - (cdf_at_edge(index + 1) - cdf_at_edge(index))).abs()
        };
        0.5 * counts.iter().enumerate().map(absolute_error).sum::<f64>()
    }
}

/// Diagnoses `column` as the command does, including the pass that refines suspect bins.
pub fn diagnose(column: &[f64], options: &Options) -> Diagnosis {
    let mut tally: Tally = column.iter().copied().collect();
    let ranges = find_ranges_to_refine(&tally, options);
    if !ranges.is_empty() {
        let is_suspect = |x: &f64| {
            ranges.get(ranges.partition_point(|r| r.end() < x)).is_some_and(|r| r.contains(x))
        };
        tally.refine(&column.iter().copied().filter(is_suspect).collect::<Tally>().bins());
    }
    Diagnosis::new(&tally, options).unwrap()
}

pub fn detect_findings(column: &[f64], shape: Shape) -> Vec<Finding> {
    diagnose(column, &Options::new(shape)).findings()
}

/// Formats the first 5 `findings` on one line.
pub fn format_findings(findings: &[Finding]) -> String {
    let format_finding = |finding: &Finding| match finding.base {
        Some(base) => format!("heaping on {base}"),
        None => format!(
            "{} {:.2}..{:.2} ({:.0} for {:.0})",
            finding.kind, finding.from, finding.to, finding.observed, finding.expected
        ),
    };
    findings.iter().take(5).map(format_finding).collect::<Vec<_>>().join(", ")
}

pub fn compute_mean_and_sd(column: &[f64]) -> (f64, f64) {
    let mean = column.iter().sum::<f64>() / column.len() as f64;
    (mean, (column.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / column.len() as f64).sqrt())
}

pub fn compute_correlation(a: &[f64], b: &[f64]) -> f64 {
    let ((mean_a, sd_a), (mean_b, sd_b)) = (compute_mean_and_sd(a), compute_mean_and_sd(b));
    a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>()
        / (a.len() as f64 * sd_a * sd_b)
}
