//! Decides which conventional values of a column are codes.
//!
//! A candidate's odds are the prior probability of its code over the probability that true values
//! put that many rows on exactly that number. Codes that are confirmed elsewhere in the table raise
//! the prior.

use libm::{exp, lgamma, log};

use super::convention::{Convention, Family, find_convention};
use crate::repair::grid::decimal::decimal_exponent;
use crate::repair::{EmpiricalDistribution, Reason, WeightedBin};

/// The odds from which a code is confirmed.
const CONFIRMED_ODDS: f64 = 30.0;
/// The odds from which a code is suspected. Below them, the value is data.
const SUSPECTED_ODDS: f64 = 3.0;
/// The factor on the prior of a code whose family many other columns use.
const TABLE_PRIOR_FACTOR: f64 = 50.0;
/// The prior of a code if its column has another of the same sign and width.
const SERIES_PRIOR: f64 = 0.5;
/// The number of codes in a column, such as 77, 88 and 99, that make 66 one too.
const MIN_FULL_SERIES_LENGTH: usize = 3;
/// The false-positive rate at which the priors hold. A lower one reduces them in proportion.
const REFERENCE_DELTA: f64 = 0.01;
/// The factor on the prior of a code that has true values beyond it, or is positive and below them.
const MISPLACED_PRIOR_FACTOR: f64 = 0.02;
/// The same factor applies to a lone 7 or 8 with more than this fraction of the rows.
const MAX_LONE_DIGIT_FRACTION: f64 = 0.05;
/// The probability that a column has a true value beyond any tail that its other values support.
const FAR_VALUE_PROBABILITY: f64 = 0.02;
/// The same for a closed scale: consecutive levels, of which the last is frequent.
const CLOSED_SCALE_FAR_VALUE_PROBABILITY: f64 = 5e-4;
/// The probability that the second level of a column is a given code.
const SECOND_LEVEL_PROBABILITY: f64 = 5e-3;
/// The probability that true integers start abruptly at a given small negative value.
const NEGATIVE_START_PROBABILITY: f64 = 2e-3;
/// The probability that a tail is capped at a code near its end.
const CAP_PROBABILITY: f64 = 2e-3;
/// The maximum gap before such a cap, as a multiple of the length of a short and of a long tail.
const MAX_CAP_GAPS: [f64; 2] = [0.25, 2.0];
/// A tail is long if it ends this many interquartile ranges from the median.
const LONG_TAIL_LENGTH: f64 = 10.0;
/// The minimum distance of a code from the data, in interquartile ranges.
const MIN_CLEARANCE: f64 = 0.25;
/// The lower limit on the probability of a code's count, since true values can repeat too.
const MIN_REPETITION_PROBABILITY: f64 = 1e-3;
/// The maximum probability of the count of a code in a run such as −1, −2, −3.
const MAX_RUN_REPETITION_PROBABILITY: f64 = 0.1;
/// A value with this many rows is frequent.
const MIN_FREQUENT_COUNT: f64 = 5.0;
/// The number of values, and the minimum number of rows, from which a tail is estimated.
const TAIL_SAMPLE_SIZE: usize = 10;

/// A conventional value of a column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub bin: WeightedBin,
    pub convention: Convention,
    /// Why it is a confirmed or suspected code; `None` if it is data.
    pub reason: Option<Reason>,
}

impl Candidate {
    pub fn is_confirmed(&self) -> bool {
        matches!(self.reason, Some(Reason::ConventionalCode | Reason::SharedCode))
    }

    /// Codes of one codebook entry have the same sign and number of digits.
    fn get_series(&self) -> (bool, i32) {
        (self.bin.low < 0.0, decimal_exponent(self.bin.low))
    }
}

/// The conventional values of one column, and the rest of it.
pub(super) struct CodeSearch {
    /// In ascending order.
    pub candidates: Vec<Candidate>,
    rest: EmpiricalDistribution,
}

impl CodeSearch {
    /// Lists the conventional values of `column`, to be judged at the false-positive rate `delta`.
    pub fn new(column: &EmpiricalDistribution, delta: f64) -> Self {
        let bins = column.bins();
        let is_near_end = |index: usize| index.min(bins.len() - 1 - index) < TAIL_SAMPLE_SIZE;
        let create_candidate = |(index, &bin): (usize, &WeightedBin)| {
            let is_eligible = (bin.weight > 2.0 || is_near_end(index)) && bin.is_point();
            let mut convention = is_eligible.then(|| find_convention(bin.low))??;
            convention.prior *= (delta / REFERENCE_DELTA).min(1.0);
            Some(Candidate { bin, convention, reason: None })
        };
        let candidates: Vec<_> = bins.iter().enumerate().filter_map(create_candidate).collect();
        let values: Vec<_> = candidates.iter().map(|it| it.bin.low..=it.bin.low).collect();
        Self { candidates, rest: column.remove_ranges(&values) }
    }

    /// Whether a code of `family` is confirmed.
    pub fn uses_family(&self, family: Family) -> bool {
        self.candidates.iter().any(|it| it.is_confirmed() && it.convention.family == family)
    }

    /// Whether the values continue below −1, other than as −2 beside a code such as −9.
    fn has_negative_run(&self) -> bool {
        let has_value = |value: f64| self.candidates.iter().any(|it| it.bin.low == value);
        has_value(-2.0) && (has_value(-3.0) || self.candidates[0].bin.low == -2.0)
    }

    /// Judges each candidate. `get_support` returns, from 0 to 1, how common the codes of a family
    /// are in the table's other columns.
    pub fn judge_candidates(&mut self, get_support: impl Fn(Family) -> f64) {
        let Some((min, max)) = self.rest.range() else { return };
        let median = self.rest.quantile(0.5);
        let lower_count = self.candidates.partition_point(|it| it.bin.low < median);
        let mut reasons = vec![None; self.candidates.len()];
        let sides: [(f64, Vec<usize>); 2] = [
            (-1.0, (0..lower_count).rev().collect()),
            (1.0, (lower_count..reasons.len()).collect()),
        ];
        for (sign, indices) in sides {
            // From the centre outwards, since a candidate that is data is the next one's neighbour.
            let is_opposite_data = |it: &&Candidate| {
                it.reason.is_none()
                    && (it.bin.low < median) == (sign > 0.0)
                    && (min..max).contains(&it.bin.low)
            };
            let mut data: Vec<_> =
                self.candidates.iter().filter(is_opposite_data).map(|it| it.bin).collect();
            for index in indices {
                let candidate = &self.candidates[index];
                let side = Side::new(self, &data, candidate, sign);
                let probability = side.estimate_true_probability();
                reasons[index] = side.judge_candidate(probability, &get_support);
                data.extend((SERIES_PRIOR / probability < SUSPECTED_ODDS).then_some(candidate.bin));
            }
        }
        self.candidates.iter_mut().zip(reasons).for_each(|(it, reason)| it.reason = reason);
    }
}

/// A candidate and the data around it. Below the median, all values are negated.
struct Side<'a> {
    candidate: &'a Candidate,
    search: &'a CodeSearch,
    sign: f64,
    value: f64,
    /// The nearest data on the inner side, nearest first.
    inner: Vec<WeightedBin>,
    /// The nearest true value on the outer side.
    outer: Option<f64>,
    iqr: f64,
}

impl<'a> Side<'a> {
    /// `data` are the candidates on the inner side that are no codes.
    fn new(
        search: &'a CodeSearch,
        data: &[WeightedBin],
        candidate: &'a Candidate,
        sign: f64,
    ) -> Self {
        let orient_bin = |bin: &WeightedBin| {
            let (a, b) = (sign * bin.low, sign * bin.high);
            WeightedBin { low: a.min(b), high: a.max(b), ..*bin }
        };
        let rest = &search.rest;
        let (below, above) = rest.bins().split_at(rest.find_bin_index(candidate.bin.low));
        let below = below.iter().rev().take(TAIL_SAMPLE_SIZE).map(orient_bin).collect::<Vec<_>>();
        let above = above.iter().take(TAIL_SAMPLE_SIZE).map(orient_bin).collect::<Vec<_>>();
        let (mut inner, outer) = if sign > 0.0 { (below, above) } else { (above, below) };
        inner.extend(data.iter().map(orient_bin));
        inner.sort_by(|a, b| b.high.total_cmp(&a.high));
        inner.truncate(TAIL_SAMPLE_SIZE);
        let iqr = rest.quantile(0.75) - rest.quantile(0.25);
        let (value, outer) = (sign * candidate.bin.low, outer.first().map(|bin| bin.low));
        Self { candidate, search, sign, value, inner, outer, iqr }
    }

    /// Returns why the candidate is a code, given its `probability` as a true value and the earlier
    /// judgement of the other candidates.
    fn judge_candidate(
        &self,
        probability: f64,
        get_support: impl Fn(Family) -> f64,
    ) -> Option<Reason> {
        let Candidate { bin, convention, .. } = *self.candidate;
        let mut others =
            self.search.candidates.iter().filter(|it| it.is_confirmed() && it.bin.low != bin.low);
        let has_series = others.clone().any(|it| it.get_series() == self.candidate.get_series());
        let has_wider_code = bin.low > 0.0 && others.any(|it| it.bin.low > 5.0 * bin.low);
        // Alone, a frequent 7 or 8 is usually a level, as in 0, 1, 8.
        let is_frequent_digit = [7.0, 8.0].contains(&bin.low)
            && bin.weight > MAX_LONE_DIGIT_FRACTION * self.search.rest.total_weight();
        let is_misplaced = !has_series
            && (is_frequent_digit
                || self.outer.is_some()
                || has_wider_code
                || (self.sign < 0.0) != (bin.low < 0.0));
        if convention.prior == 0.0
            && self.search.candidates.iter().filter(|it| it.is_confirmed()).count()
                < MIN_FULL_SERIES_LENGTH
        {
            return None;
        }
        if self.outer.is_some() && bin.weight < 3.0 {
            return None;
        }
        let prior = convention.prior * if is_misplaced { MISPLACED_PRIOR_FACTOR } else { 1.0 };
        let support = match bin.low {
            // −1 accompanies the codes of every family.
            -1.0 => get_support(Family::Negative).max(get_support(Family::Positive)),
            _ => get_support(convention.family),
        };
        let shared_prior = prior * (TABLE_PRIOR_FACTOR * support).max(1.0);
        let odds =
            if has_series { SERIES_PRIOR } else { shared_prior.min(SERIES_PRIOR) } / probability;
        if prior / probability >= CONFIRMED_ODDS {
            Some(Reason::ConventionalCode)
        } else if odds >= CONFIRMED_ODDS {
            Some(if has_series { Reason::ConventionalCode } else { Reason::SharedCode })
        } else {
            // In a long tail, some single row often lands on a conventional number.
            let has_more_evidence = bin.weight > 2.0 || has_series || support > 0.0;
            (odds >= SUSPECTED_ODDS && has_more_evidence).then_some(Reason::PossibleCode)
        }
    }

    /// Estimates the probability that true values put the candidate's rows on exactly its value.
    fn estimate_true_probability(&self) -> f64 {
        let Candidate { bin, convention, .. } = *self.candidate;
        let Some(nearest) = self.inner.first() else { return 1.0 };
        let gap = self.value - nearest.high;
        if self.inner.len() == 1 {
            let is_far_minority = bin.weight < nearest.weight && gap > 4.0 * convention.unit;
            return if is_far_minority { SECOND_LEVEL_PROBABILITY } else { 1.0 };
        }
        let typical_count = self.inner[..2]
            .iter()
            .filter(|it| it.is_point())
            .fold(1.0, |max, it| it.weight.max(max));
        let repetition_probability =
            (typical_count / bin.weight).powi(2).clamp(MIN_REPETITION_PROBABILITY, 1.0);
        let spacing = self.estimate_spacing();
        let min_gap = (MIN_CLEARANCE * self.iqr).max(1.5 * spacing);
        let outer_gap = self.outer.map_or(f64::INFINITY, |outer| outer - self.value);
        let mut probability = 1.0;
        if gap.min(outer_gap) >= min_gap {
            let density = self.estimate_tail_density(spacing).max(outer_gap.recip());
            probability = density * self.estimate_exact_width() * repetition_probability;
            let tail_length = nearest.high - self.sign * self.search.rest.quantile(0.5);
            let is_long_tail = tail_length > LONG_TAIL_LENGTH * self.iqr.max(spacing);
            let max_cap_gap = MAX_CAP_GAPS[usize::from(is_long_tail)] * tail_length;
            if gap < max_cap_gap && !self.is_closed_scale(spacing) {
                probability = probability.max(CAP_PROBABILITY);
            }
        }
        // A run of negative integers may be a tail, unless its counts exceed those of the data.
        let has_negative_tail = self.search.has_negative_run()
            && repetition_probability > MAX_RUN_REPETITION_PROBABILITY;
        if self.starts_non_negative_data() && !has_negative_tail {
            let frequency_probability = (MIN_FREQUENT_COUNT / bin.weight).min(1.0).powi(4);
            probability = probability.min(
                NEGATIVE_START_PROBABILITY.max(frequency_probability) * repetition_probability,
            );
        }
        probability
    }

    /// Whether the candidate is a small negative number, and the data is not negative and extends
    /// much further from zero.
    fn starts_non_negative_data(&self) -> bool {
        let (code, (_, max)) =
            (self.candidate.bin.low, self.search.rest.range().unwrap_or_default());
        code < 0.0
            && self.outer.is_none()
            && self.inner[0].high <= 0.0
            && self.search.rest.bins().len() >= 5
            && max >= -4.0 * code
    }

    fn is_regular(&self, spacing: f64) -> bool {
        self.inner.array_windows().all(|[a, b]| a.high - b.high == spacing)
    }

    /// Whether the inner values are `spacing` apart, and end abruptly.
    fn is_closed_scale(&self, spacing: f64) -> bool {
        self.is_regular(spacing) && self.inner[0].weight >= MIN_FREQUENT_COUNT
    }

    /// The median distance between the inner values.
    fn estimate_spacing(&self) -> f64 {
        let mut gaps: Vec<f64> = self.inner.array_windows().map(|[a, b]| a.high - b.high).collect();
        gaps.sort_by(f64::total_cmp);
        gaps[gaps.len() / 2]
    }

    /// The width of the interval of true values that would be written as the candidate.
    fn estimate_exact_width(&self) -> f64 {
        let (code, unit) = (self.candidate.bin.low.abs(), self.candidate.convention.unit);
        let compute_fraction = |predicate: &dyn Fn(f64) -> bool| {
            let count = self.inner.iter().filter(|bin| predicate(bin.high.abs() / unit)).count();
            (count as f64 + 1.0) / (self.inner.len() as f64 + 1.0)
        };
        let is_integer = |x: f64| (x - x.round()).abs() < 1e-4;
        // Prices prefer the endings 9 and 95, and so reach 999 or 9.99 far more often.
        let has_price_ending =
            |x: f64| is_integer((x + 1.0) / 10.0) || is_integer((x + 5.0) / 100.0);
        match compute_fraction(&has_price_ending) > 0.5 && self.inner.len() > 3 {
            true => code,
            false => unit * compute_fraction(&is_integer),
        }
    }

    /// Estimates the density of true values at the candidate: that of a tail which is fitted to the
    /// inner rows (geometric for a closed scale, and otherwise Pareto), plus that of a far value on a logarithmic scale.
    fn estimate_tail_density(&self, spacing: f64) -> f64 {
        let (top, gap) = (self.inner[0].high, self.value - self.inner[0].high);
        let origin = (self.sign * self.search.rest.quantile(0.5)).min(top) - self.iqr.max(spacing);
        let is_closed_scale = self.is_closed_scale(spacing);
        let count_steps = |x: f64| match is_closed_scale {
            true => (x - top) / spacing,
            false => (top - origin) / spacing * log((x - origin) / (top - origin)),
        };
        let (mut row_count, mut step_total, mut threshold) = (0.0, 0.0, 0.0);
        for bin in self.inner.iter().take_while(|bin| bin.low > origin) {
            if row_count >= TAIL_SAMPLE_SIZE as f64 {
                break;
            }
            step_total += row_count * (threshold - count_steps(bin.low));
            (row_count, threshold) = (row_count + bin.weight, count_steps(bin.low));
        }
        // The predictive distribution of geometric steps above the threshold, under a uniform prior.
        let step_count = count_steps(self.value) - threshold;
        let log_beta = |a: f64, b: f64| lgamma(a) + lgamma(b) - lgamma(a + b);
        let log_probability = log_beta(step_total + step_count + 1.0, row_count + 2.0)
            - log_beta(step_total + 1.0, row_count + 1.0);
        let steps_per_unit = (top - origin) / spacing / (self.value - origin);
        let tail_density = row_count * exp(log_probability) * steps_per_unit;

        let far_value_probability = match self.is_regular(spacing) {
            true if is_closed_scale => CLOSED_SCALE_FAR_VALUE_PROBABILITY,
            true => FAR_VALUE_PROBABILITY,
            // Irregular levels, such as doses or brackets, often widen towards their end.
            false => FAR_VALUE_PROBABILITY
                .max(((top - self.inner[1].high).max(spacing) / gap).min(1.0).powi(2)),
        };
        tail_density + far_value_probability / gap
    }
}
