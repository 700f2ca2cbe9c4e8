//! The generic corrector built from a learner and a projection.

use super::{
    AdaptiveFrequencies, Frequencies, Learner, LearnerKind, Property, project_and_check_promise,
};
use crate::corrector::design::select_smallest_setup;
use crate::corrector::goal::{Parameter, Violation, format_three_digits};
use crate::corrector::rule::wrap_source;
use crate::corrector::{Corrected, Corrector, Cost, Error, Goal, Guarantee, Source};
use crate::law::{Coins, check_same_domain};

/// Learns the input, projects the hypothesis onto a property, and samples the projection (Theorem
/// 4.1).
///
/// - **Promise:** the input is within ε of the property, and in the learner's class.
/// - **Guarantee:** ε₂ = 0, and ε₁ = ε + 2e for a learner with error at most e. For Birgé's
///   learner and the adaptive one, ε₁ = 3ε + 2α + 2η if their class contains the property, and
///   3ε + α + 2η if flattening preserves it.
/// - **Cost:** the learner's samples in the setup, and no queries per output.
///
/// If the projection is not exact, [`Guarantee::assumes`] records that. The setup then measures the
/// projection distance, and increases the ε₁ of the [`Corrected`] if necessary.
///
/// ```
/// use sampcorr::corrector::{Corrector, Goal, LearnThenCorrect, source};
/// use sampcorr::{law::{Coins, Histogram}, shape::Shape};
///
/// let input = Histogram::new(&[10.0, 30.0, 26.0, 28.0, 6.0])?;
/// let corrector = LearnThenCorrect::new(Shape::Unimodal, &Goal::new(5, 0.01).eps1(0.03))?;
/// let corrected = corrector.attach(source::from_law(&input, Coins::seeded(1)), Coins::seeded(2))?;
/// assert!(corrected.fixed_law().unwrap().distance(&input)? <= 0.03);
/// # Ok::<(), sampcorr::corrector::Error>(())
/// ```
pub struct LearnThenCorrect {
    property: Box<dyn Property>,
    learner: Box<dyn Learner>,
    guarantee: Guarantee,
}

impl LearnThenCorrect {
    /// Designs the corrector for `property` and `goal` with the built-in learner that needs the
    /// fewest samples. If `goal` does not set ε₁, the empirical learner is preferred, because its
    /// default ε₁ is the smallest.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible for every learner whose class contains `property`.
    pub fn new(property: impl Property + 'static, goal: &Goal) -> Result<Self, Error> {
        let (learner, guarantee) = goal.run_design(|goal| {
            let kinds = LearnerKind::ALL.into_iter().filter(|kind| kind.can_learn(&property));
            let designs = kinds.map(|kind| design_with_kind(&property, kind, goal));
            select_smallest_setup(designs, |(learner, _)| match learner.accuracy() {
                accuracy if goal.eps1.is_none() && accuracy.class.is_none() => 0,
                accuracy => accuracy.samples,
            })
        })?;
        Ok(Self { property: Box::new(property), learner, guarantee })
    }

    /// Designs the corrector for `property` and `goal` with the built-in learner `kind`, at the
    /// lowest accuracy that satisfies `goal`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible.
    pub fn with_learner_kind(
        property: impl Property + 'static,
        kind: LearnerKind,
        goal: &Goal,
    ) -> Result<Self, Error> {
        let (learner, guarantee) =
            goal.run_design(|goal| design_with_kind(&property, kind, goal))?;
        Ok(Self { property: Box::new(property), learner, guarantee })
    }

    /// Designs the corrector for `property` and `goal` with the given `learner`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible with the accuracy of `learner`.
    pub fn with_learner(
        property: impl Property + 'static,
        learner: impl Learner + 'static,
        goal: &Goal,
    ) -> Result<Self, Error> {
        let guarantee = goal.run_design(|goal| derive_guarantee(&property, &learner, goal))?;
        Ok(Self { property: Box::new(property), learner: Box::new(learner), guarantee })
    }
}

fn design_with_kind(
    property: &dyn Property,
    kind: LearnerKind,
    goal: &Goal,
) -> Result<(Box<dyn Learner>, Guarantee), Violation> {
    // On a partition, ε₁ = `eps_multiple` · ε + `alpha_multiple` · α + 2η.
    let (eps_multiple, alpha_multiple) =
        match (property.is_closed_under_flattening(), kind.can_learn(property)) {
            (true, _) => (3.0, 1.0),
            (false, true) => (3.0, 2.0),
            (false, false) => (5.0, 2.0),
        };
    // The default ε₁ allows for the goal's α as often as it counts.
    let slack = goal
        .alpha(goal.alpha.map(|alpha| alpha_multiple * alpha))
        .compute_slack(eps_multiple)
        .map(|slack| slack / alpha_multiple);
    let eta = |remaining: f64| remaining * alpha_multiple / 2.0;
    let learner: Box<dyn Learner> = match kind {
        LearnerKind::Empirical => {
            Box::new(Frequencies::from_items(goal, goal.compute_slack(1.0)? / 2.0)?)
        }
        LearnerKind::Birge => Box::new(Frequencies::from_intervals(goal, slack?, eta)?),
        LearnerKind::Adaptive => Box::new(AdaptiveFrequencies::design(goal, slack?, eta)?),
    };
    let guarantee = derive_guarantee(property, &*learner, goal)?;
    Ok((learner, guarantee))
}

fn derive_guarantee(
    property: &dyn Property,
    learner: &dyn Learner,
    goal: &Goal,
) -> Result<Guarantee, Violation> {
    let (name, limit, accuracy) = (property.name(), property.max_domain(), learner.accuracy());
    goal.require_domain(accuracy.n, "the learner")?;
    if goal.n > limit {
        return Err(
            Parameter::N.violate(format!("{name} requires n <= {limit}, got n = {}", goal.n))
        );
    }
    if goal.delta.is_some_and(|delta| delta < accuracy.delta) {
        let reason =
            format!("the learner fails with probability {}", format_three_digits(accuracy.delta));
        return Err(Parameter::Delta.violate(reason));
    }
    let cost = Cost::default()
        .with_alias_draw(goal.n)
        .with_uniform_variate(goal.n)
        .with_setup(goal.check_setup_size(accuracy.samples as f64, Parameter::Eps1)?);
    // The projection is within ε + the projection error of the hypothesis.
    let eps1 = accuracy.distance() + goal.eps + learner.bound_projection_error(property);
    let mut guarantee = goal.build_guarantee(&name, eps1, 0.0, cost, learner.parameters())?;
    guarantee.delta = accuracy.delta;
    if let Some((class, eps)) = &accuracy.class
        && (!property.is_subset_of(class) || *eps < goal.eps)
    {
        guarantee
            .assumes
            .push(format!("the input is within {} of {class}", format_three_digits(*eps)));
    }
    if !property.is_exact() {
        let assumption = "the projection is optimal; otherwise the setup increases eps1";
        guarantee.assumes.push(assumption.to_owned());
    }
    Ok(guarantee)
}

impl Corrector for LearnThenCorrect {
    fn guarantee(&self) -> &Guarantee {
        &self.guarantee
    }

    fn attach_boxed<'a>(
        &self,
        source: Source<'a>,
        random_bits: Coins,
    ) -> Result<Corrected<'a>, Error> {
        let mut input = wrap_source(&self.guarantee, source)?;
        let (hypothesis, error) =
            (self.learner.learn(&mut input)?, self.learner.accuracy().distance());
        check_same_domain(self.guarantee.n, hypothesis.domain())?;
        let projection_error = self.learner.bound_projection_error(&*self.property);
        let (distribution, projection_distance) = project_and_check_promise(
            &*self.property,
            &hypothesis,
            projection_error,
            &self.guarantee,
        )?;
        let mut guarantee = self.guarantee.clone();
        guarantee.parameters = guarantee.parameters.with_partition(hypothesis.partition());
        guarantee.eps1 = guarantee.eps1.max(error + projection_distance).min(1.0);
        if !self.property.is_exact() {
            // The measured distance replaces the assumption about the projection.
            guarantee.assumes.pop();
        }
        Ok(Corrected::from_distribution(guarantee, distribution, input.queries(), random_bits))
    }
}
