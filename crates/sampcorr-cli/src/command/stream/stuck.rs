//! Detects a stuck input: a run of one value that the corrector's promise makes implausible.

use sampcorr::corrector::Guarantee;

use crate::terminal::format_count;

/// The bound on the probability of a false alarm at each sample of an input that keeps the promise.
const FALSE_ALARM_PER_SAMPLE: f64 = 1e-18;
/// The same bound for the test of a constant input, which is run only once.
const FALSE_ALARM_PER_INPUT: f64 = 1e-9;

/// The repetition count test, with a cutoff derived from the promise.
pub struct StuckDetector {
    guarantee: Guarantee,
    /// A lower bound on the cutoff for any value.
    min_cutoff: u64,
    sample_count: u64,
    run_value: u64,
    run_length: u64,
}

/// A run that failed the test.
#[derive(Debug)]
pub struct StuckInput {
    value: u64,
    length: u64,
    /// The position of the run's first sample, from 1.
    start: u64,
    property: String,
}

impl StuckDetector {
    /// Creates a detector for an input within `guarantee.eps` of `guarantee.property`.
    pub fn new(guarantee: Guarantee) -> Self {
        let min_probability = 1.0 / guarantee.n as f64 + guarantee.eps;
        let min_cutoff = compute_cutoff(min_probability, FALSE_ALARM_PER_SAMPLE);
        Self { guarantee, min_cutoff, sample_count: 0, run_value: 0, run_length: 0 }
    }

    /// Tests the next `values`, which are from 1 to n. An empty slice marks the end of the input.
    pub fn check(&mut self, values: &[u64]) -> Result<(), StuckInput> {
        for &value in values {
            self.run_length = if value == self.run_value { self.run_length + 1 } else { 1 };
            (self.run_value, self.sample_count) = (value, self.sample_count + 1);
            if self.run_length >= self.min_cutoff {
                self.check_run(FALSE_ALARM_PER_SAMPLE)?;
            }
        }
        if values.is_empty() && self.run_length == self.sample_count {
            self.check_run(FALSE_ALARM_PER_INPUT)?;
        }
        Ok(())
    }

    fn check_run(&self, false_alarm: f64) -> Result<(), StuckInput> {
        let (value, Guarantee { n, eps, property, .. }) = (self.run_value, &self.guarantee);
        // A distribution with the property gives at least this many values the mass of `value`.
        let min_support = match property.as_str() {
            "uniform" => *n,
            "monotone" => value,
            "increasing" => n + 1 - value,
            "uniform on a subgroup" => value.min(2),
            _ => 1,
        };
        let length = self.run_length;
        if length < compute_cutoff(1.0 / min_support as f64 + eps, false_alarm) {
            return Ok(());
        }
        let start = self.sample_count - length + 1;
        Err(StuckInput { value, length, start, property: property.clone() })
    }
}

/// Returns the shortest run length whose repeats, each of at most `probability`, together have a
/// probability of at most `false_alarm`.
fn compute_cutoff(probability: f64, false_alarm: f64) -> u64 {
    if probability < 1.0 { (1.0 + false_alarm.log(probability)).ceil() as u64 } else { u64::MAX }
}

impl std::fmt::Display for StuckInput {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { value, length, start, property } = self;
        write!(
            formatter,
            "the input is stuck: from sample {}, it has the value {value} at least {} times in a \
             row, which is implausible within --eps of {property}",
            format_count(*start),
            format_count(*length)
        )
    }
}

impl std::error::Error for StuckInput {}
