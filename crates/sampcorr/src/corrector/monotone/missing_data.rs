//! The monotonicity improver for an input with one deleted interval.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::MONOTONE;
use crate::corrector::design::MAX_STORED_VALUES;
use crate::corrector::goal::Parameter;
use crate::corrector::rule::{Input, SampleReader, SamplingRule, StepError, wrap_source};
use crate::corrector::{Corrected, Corrector, Cost, Error, Goal, Guarantee, Parameters, Source};
use crate::law::random_source::RandomSource;
use crate::law::{Coins, Histogram, Partition};

/// Finds the maximum gap between the empirical CDF and its least concave majorant, and flattens the
/// input on the majorant's segment there.
///
/// - **Promise:** the input is a monotone distribution with one interval of mass at most ε deleted.
/// - **Guarantee:** any ε₂ above 0, with ε₁ = ε + ⅔ε₂. By default ε₂ = ε / 10, and at least 0.01.
/// - **Cost:** a setup of 18 ln(2/δ) / ε₂² samples, independent of n; one query and at most one
///   uniform variate per output.
///
/// The flattened interval usually extends beyond the deleted one, so it is not an estimate of it.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, MissingData, source};
/// use sampcorr::law::{Coins, Histogram};
///
/// let input = Histogram::new(&[9.0, 8.0, 0.0, 0.0, 6.0, 5.0, 2.0, 1.0])?;
/// let corrector = MissingData::new(&Goal::new(8, 0.3).eps2(0.05))?;
/// let corrected = corrector.attach(source::from_law(&input, Coins::seeded(1)), Coins::seeded(2))?;
/// assert!((corrected.law(&input)?.pmf(2) - 11.0 / 124.0).abs() < 1e-12);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MissingData {
    sample_count: u64,
    guarantee: Guarantee,
}

impl MissingData {
    /// Designs the improver with the smallest setup that satisfies `goal`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| {
            // γ bounds the error of the empirical CDF.
            let gamma_for_eps2 = goal.eps2.unwrap_or((goal.eps / 10.0).max(0.01)) / 6.0;
            let gamma_for_eps1 =
                if goal.eps1.is_some() { goal.compute_slack(1.0)? / 4.0 } else { 1.0 };
            let gamma = gamma_for_eps2.min(gamma_for_eps1);
            let parameter =
                if gamma_for_eps2 <= gamma_for_eps1 { Parameter::Eps2 } else { Parameter::Eps1 };
            if gamma == 0.0 {
                return Err(parameter
                    .violate("the output need not be exactly monotone, so eps2 must be positive"));
            }
            let delta = goal.get_setup_delta()?;
            let sample_count =
                goal.check_setup_size(libm::log(2.0 / delta) / (2.0 * gamma * gamma), parameter)?;
            if sample_count.min(goal.n) > MAX_STORED_VALUES {
                let reason = format!(
                    "the setup would store {sample_count} samples; the limit is {MAX_STORED_VALUES}"
                );
                return Err(parameter.violate(reason));
            }
            let cost = Cost::from_queries(1).with_uniform_variate(goal.n).with_setup(sample_count);
            let parameters = Parameters { cdf_error: Some(gamma), ..Parameters::default() };
            let mut guarantee = goal.build_guarantee(
                MONOTONE,
                goal.eps + 4.0 * gamma,
                6.0 * gamma,
                cost,
                parameters,
            )?;
            guarantee.delta = delta;
            let assumption = "the input is monotone with one interval of mass at most eps deleted";
            guarantee.assumes.push(assumption.to_owned());
            Ok(Self { sample_count, guarantee })
        })
    }

    /// Reads the setup samples and returns the interval to flatten. Counts them in an array or by
    /// sorting, whichever uses less memory.
    fn find_fill_interval(&self, input: &mut Input) -> Result<Range<u64>, Error> {
        let n = self.guarantee.n;
        let mut values: Vec<u64> = Vec::new();
        if n <= self.sample_count {
            values.resize(n as usize, 0);
            input.for_each_chunk(self.sample_count, |chunk| {
                chunk.iter().for_each(|&item| values[item as usize] += 1)
            })?;
            return Ok(find_max_gap_interval(n, (0..).zip(values.iter().copied())));
        }
        input.for_each_chunk(self.sample_count, |chunk| values.extend(chunk))?;
        values.sort_unstable();
        Ok(find_max_gap_interval(n, values.chunk_by(u64::eq).map(|run| (run[0], run.len() as u64))))
    }
}

/// A point of the empirical CDF: `sample_count` samples are among the first `item_count` items.
#[derive(Clone, Copy, Default)]
struct CdfPoint {
    item_count: u64,
    sample_count: u64,
}

impl CdfPoint {
    /// Returns the vertical gap from the point up to the chord from `left` to `right`, times the
    /// chord's width.
    fn compute_scaled_gap(self, left: Self, right: Self) -> i128 {
        let product = |a: u64, b: u64| i128::from(a) * i128::from(b);
        product(right.sample_count - left.sample_count, self.item_count - left.item_count)
            - product(self.sample_count - left.sample_count, right.item_count - left.item_count)
    }
}

/// Returns the interval of the first segment of the least concave majorant with the maximum gap to
/// the empirical CDF, or an empty range if the CDF is concave. `counts` yields items in ascending
/// order with their sample counts.
fn find_max_gap_interval(n: u64, counts: impl Iterator<Item = (u64, u64)> + Clone) -> Range<u64> {
    // The CDF is constant between sampled items, so only the two ends of each step matter.
    let steps = counts.chain([(n - 1, 0)]).scan(0, |sample_count, (item, count)| {
        let step_start = CdfPoint { item_count: item, sample_count: *sample_count };
        *sample_count += count;
        Some((step_start, CdfPoint { item_count: item + 1, sample_count: *sample_count }))
    });
    let mut hull = vec![CdfPoint::default()];
    for (_, step_end) in steps.clone() {
        while matches!(hull[..], [.., left, middle] if middle.compute_scaled_gap(left, step_end) >= 0)
        {
            hull.pop();
        }
        hull.push(step_end);
    }
    let (mut edge, mut interval, mut max_gap) = (&hull[..], 0..0, (0, 0, 1));
    for (step_start, _) in steps {
        while edge[1].item_count <= step_start.item_count {
            edge = &edge[1..];
        }
        // Compare the gaps as quotient and remainder, because cross-multiplying them would
        // overflow.
        let (scaled_gap, width) = (
            step_start.compute_scaled_gap(edge[0], edge[1]),
            i128::from(edge[1].item_count - edge[0].item_count),
        );
        let (quotient, remainder) = (scaled_gap / width, scaled_gap % width);
        if (quotient, remainder * max_gap.2) > (max_gap.0, max_gap.1 * width) {
            (max_gap, interval) =
                ((quotient, remainder, width), edge[0].item_count..edge[1].item_count);
        }
    }
    interval
}

impl Corrector for MissingData {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let mut input = wrap_source(&self.guarantee, source)?;
        Ok(FillRule(self.find_fill_interval(&mut input)?).into_corrected(
            &self.guarantee,
            input,
            random_bits,
        ))
    }
}

/// Resamples uniformly the samples that are in the interval.
struct FillRule(Range<u64>);

impl SamplingRule for FillRule {
    const USES_RANDOM_BITS: bool = true;

    #[inline(always)]
    fn generate_output(
        &self,
        reader: &mut impl SampleReader,
        rng: &mut impl RandomSource,
    ) -> Result<u64, StepError> {
        let (sample, Range { start, end }) = (reader.read_sample()?, self.0.clone());
        let is_inside = sample.wrapping_sub(start) < end - start;
        Ok(rng.sample_in_range(select_unpredictable(is_inside, start..end, sample..sample + 1)))
    }

    fn compute_distribution(&self, input: &Histogram) -> Result<Histogram, Error> {
        let ends = input.partition().intervals().map(|range| range.end);
        let mut ends: Vec<u64> = ends.filter(|end| !self.0.contains(end)).collect();
        ends.extend([0, self.0.start, self.0.end]);
        ends.sort_unstable();
        ends.dedup();
        let widths: Vec<u64> = ends.array_windows().map(|[start, end]| end - start).collect();
        Ok(input.flatten(&Partition::from_widths(&widths)?)?)
    }
}
