//! Properties: sets of distributions with a projection.

use std::hash::{DefaultHasher, Hasher};
use std::ops::RangeInclusive;

use crate::corrector::oracle::PROBABILITY_TOLERANCE;
use crate::corrector::{Error, Guarantee};
use crate::law::{Histogram, MAX_DENSE_DOMAIN, MAX_DOMAIN, Partition};
use crate::shape::{Cell, Optimality, Shape};

/// The name of the property of non-increasing distributions.
pub(in crate::corrector) const MONOTONE: &str = "monotone";
/// The name of the property of unimodal distributions.
pub(super) const UNIMODAL: &str = "unimodal";

/// A set of distributions. Every [`Shape`] implements it, with the items as its values.
pub trait Property {
    /// Returns a unique name, by which chains and learners compare properties.
    fn name(&self) -> String;

    /// Returns the closest member to `distribution` that the algorithm finds, and its optimality.
    ///
    /// # Errors
    ///
    /// Implementations may fail, for example on a domain above [`max_domain`](Self::max_domain).
    fn project(&self, distribution: &Histogram) -> Result<(Histogram, Optimality), Error>;

    /// Returns whether [`project`](Self::project) always finds a closest member.
    fn is_exact(&self) -> bool;

    /// Returns the maximum domain size that [`project`](Self::project) supports.
    fn max_domain(&self) -> u64 {
        MAX_DOMAIN
    }

    /// Returns whether every member is known to have the property called `class`.
    fn is_subset_of(&self, class: &str) -> bool {
        self.name() == class
    }

    /// Returns whether flattening a member on any partition is known to give a member, so that a
    /// histogram has a closest member on its own partition. It is false for log-concavity.
    fn is_closed_under_flattening(&self) -> bool {
        false
    }
}

impl Histogram {
    /// Returns a lower and an upper bound on the total variation distance to `property`. They are
    /// equal if its projection is exact.
    ///
    /// ```
    /// use sampcorr::{law::Histogram, shape::Shape};
    ///
    /// let bounds = Histogram::new(&[5.0, 3.0, 0.0, 2.0])?.bound_distance_to(&Shape::Decreasing)?;
    /// assert!(bounds.start() == bounds.end() && (bounds.end() - 0.1).abs() < 1e-12);
    /// # Ok::<(), sampcorr::corrector::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Property::project`].
    pub fn bound_distance_to(&self, property: &dyn Property) -> Result<RangeInclusive<f64>, Error> {
        Ok(self.project_onto(property)?.1)
    }

    /// Returns the closest member of `property` that its projection finds, and the bounds of
    /// [`bound_distance_to`](Self::bound_distance_to), of which the upper is that member's distance.
    ///
    /// # Errors
    ///
    /// As for [`Property::project`].
    pub fn project_onto(
        &self,
        property: &dyn Property,
    ) -> Result<(Self, RangeInclusive<f64>), Error> {
        let (member, optimality) = property.project(self)?;
        let distance = self.distance(&member)?;
        let lower_bound = match optimality {
            Optimality::Exact => distance,
            Optimality::Within(slack) => (distance - slack).max(0.0),
            Optimality::Local => 0.0,
        };
        Ok((member, lower_bound..=distance))
    }
}

impl Property for Shape {
    fn name(&self) -> String {
        match self {
            Shape::Decreasing => MONOTONE.to_owned(),
            Shape::Pmf(table) => {
                let mut hasher = DefaultHasher::new();
                let numbers = table.entries().iter().flat_map(|&(value, mass)| [value, mass]);
                numbers.for_each(|number| hasher.write_u64(number.to_bits()));
                format!("the pmf {:016x}", hasher.finish())
            }
            shape => shape.to_string(),
        }
    }

    fn project(&self, distribution: &Histogram) -> Result<(Histogram, Optimality), Error> {
        let dense;
        let distribution =
            if self.is_closed_under_flattening() || distribution.partition().is_singletons() {
                distribution
            } else {
                dense = distribution.flatten(&Partition::singletons(distribution.domain())?)?;
                &dense
            };
        let to_bin = |(items, &count): (std::ops::Range<u64>, &f64)| {
            let width = (items.end - items.start) as f64;
            Cell { centre: items.start as f64 + (width - 1.0) / 2.0, width, count }
        };
        let bins: Vec<Cell> =
            distribution.partition().intervals().zip(distribution.masses()).map(to_bin).collect();
        let nearest = self.nearest(&bins);
        Ok((Histogram::on(distribution.partition().clone(), &nearest.mass)?, nearest.optimality))
    }

    fn is_exact(&self) -> bool {
        self.is_closed_under_flattening() || matches!(self, Shape::Pmf(_))
    }

    fn max_domain(&self) -> u64 {
        if self.is_closed_under_flattening() { MAX_DOMAIN } else { MAX_DENSE_DOMAIN }
    }

    fn is_subset_of(&self, class: &str) -> bool {
        match class {
            MONOTONE => matches!(self, Shape::Decreasing | Shape::Convex | Shape::Uniform),
            UNIMODAL => !matches!(self, Shape::Pmf(_)),
            _ => Property::name(self) == class,
        }
    }

    fn is_closed_under_flattening(&self) -> bool {
        matches!(self, Shape::Decreasing | Shape::Increasing | Shape::Unimodal | Shape::Uniform)
    }
}

/// Projects `hypothesis` onto `property`, and returns the member and its distance. The promise
/// implies a distance of at most ε + `error`, so a provably larger one is [`Error::BrokenPromise`].
pub(in crate::corrector) fn project_and_check_promise(
    property: &dyn Property,
    hypothesis: &Histogram,
    error: f64,
    guarantee: &Guarantee,
) -> Result<(Histogram, f64), Error> {
    let (member, bounds) = hypothesis.project_onto(property)?;
    let lower_bound = bounds.start() - error;
    if lower_bound > guarantee.eps + PROBABILITY_TOLERANCE {
        let property = property.name();
        return Err(Error::BrokenPromise { property, distance: lower_bound, eps: guarantee.eps });
    }
    Ok((member, *bounds.end()))
}
