//! The monotonicity corrector that reads the CDF once, in its setup.

use std::ops::Range;

use super::{MONOTONE, compute_pooling_bias, pool_violators};
use crate::corrector::convert::compute_cdf_increment;
use crate::corrector::goal::Violation;
use crate::corrector::learning::project_and_check_promise;
use crate::corrector::{CdfOracle, Corrected, Cost, Counted, Error, Goal, Guarantee, Parameters};
use crate::law::{Coins, Histogram, Partition, check_dense_domain, check_same_domain};
use crate::shape::Shape;

/// Queries the CDF at the end of each interval, pools adjacent violators, and samples the result.
///
/// - **Promise:** the input is within ε of monotone.
/// - **Guarantee:** ε₂ = δ = 0 and ε₁ = 2ε + α.
/// - **Cost:** a setup of one CDF query for each interval but the last, and no queries per output.
///
/// ```
/// use sampcorr::corrector::{GlobalCdf, Goal, source};
/// use sampcorr::law::Coins;
///
/// let n = 1 << 40;
/// let cdf = source::from_cdf(n, |item| ((item + 1) as f64 / n as f64).sqrt());
/// let corrected = GlobalCdf::new(&Goal::new(n, 0.01))?.attach(cdf, Coins::seeded(1))?;
/// assert!(corrected.spent().queries < 700);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GlobalCdf {
    partition: Partition,
    guarantee: Guarantee,
}

impl GlobalCdf {
    /// Designs the corrector on a partition for `goal.alpha`, or for α = ε₁ − 2ε if unset.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn new(goal: &Goal) -> Result<Self, Error> {
        goal.run_design(|goal| Self::design(goal.build_partition(goal.compute_slack(2.0)?)?, goal))
    }

    /// Designs the corrector on `partition`, for an input within `eps` of monotone.
    ///
    /// # Errors
    ///
    /// Fails if `eps` is outside [0, 1], or if `partition` has more than 2^24 intervals.
    pub fn on(partition: &Partition, eps: f64) -> Result<Self, Error> {
        check_dense_domain(partition.count() as u64)?;
        Goal::new(partition.domain(), eps).run_design(|goal| Self::design(partition.clone(), goal))
    }

    fn design(partition: Partition, goal: &Goal) -> Result<Self, Violation> {
        let cost = Cost::from_histogram_draw(&partition).with_setup(partition.count() as u64 - 1);
        let (eps1, parameters) =
            (compute_pooling_bias(&partition, goal.eps), Parameters::from_partition(&partition));
        let guarantee = goal.build_guarantee(MONOTONE, eps1, 0.0, cost, parameters)?;
        Ok(Self { partition, guarantee })
    }

    /// The corrector's distance bounds and costs.
    pub fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    /// Runs the setup on `cdf` and returns the corrected sampler, which uses `random_bits`.
    ///
    /// # Errors
    ///
    /// Fails if `cdf` has another domain size, fails or returns an invalid value, or with
    /// [`Error::BrokenPromise`] if it is further than ε from monotone.
    pub fn attach(
        &self,
        cdf: impl CdfOracle,
        random_bits: Coins,
    ) -> Result<Corrected<'static>, Error> {
        check_same_domain(self.guarantee.n, cdf.domain())?;
        let mut cdf = Counted::new(cdf);
        let (_, masses) =
            read_interval_masses(&mut cdf, &self.partition, 0..self.partition.count())?;
        let flattened = Histogram::on(self.partition.clone(), &masses)?;
        project_and_check_promise(&Shape::Decreasing, &flattened, 0.0, &self.guarantee)?;
        Ok(Corrected::from_distribution(
            self.guarantee.clone(),
            pool_violators(&flattened)?,
            cdf.queries(),
            random_bits,
        ))
    }
}

/// Returns the mass before the intervals at `indices`, and the mass of each. The CDF is not queried
/// at the ends of the domain, where it is 0 and 1.
pub(super) fn read_interval_masses(
    cdf: &mut impl CdfOracle,
    partition: &Partition,
    indices: Range<usize>,
) -> Result<(f64, Vec<f64>), Error> {
    let mut prefix_mass = |item_count: u64| match item_count {
        0 => Ok(0.0),
        _ if item_count == partition.domain() => Ok(1.0),
        _ => cdf.query_cdf(item_count - 1),
    };
    let mass_before = prefix_mass(partition.interval(indices.start).start)?;
    let mut previous = mass_before;
    let masses = indices.map(|index| {
        let end = partition.interval(index).end;
        let value = prefix_mass(end)?;
        compute_cdf_increment(std::mem::replace(&mut previous, value), value, end - 1)
    });
    Ok((mass_before, masses.collect::<Result<_, _>>()?))
}
