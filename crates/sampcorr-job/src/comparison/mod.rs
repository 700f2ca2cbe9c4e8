//! Comparison of the correctors' guarantees and costs for one goal.

mod extractors;
mod text;

use sampcorr::corrector::{
    Error, Family, Goal, Guarantee, Kind, LearnerKind, Property, Variant, format_three_digits,
};
use sampcorr::shape::Shape;
use serde::Serialize;

use self::extractors::{ExtractorEstimate, estimate_extractors};
use crate::text::format_count;

/// The number of outputs for which the recommendation compares the total samples.
const REFERENCE_OUTPUT_COUNT: f64 = 1e6;

/// The design results of all correctors for a property. Its serialization is the JSON report of
/// `plan`.
#[derive(Serialize)]
pub struct Comparison {
    property: String,
    #[serde(flatten)]
    goal: Goal,
    recommended: Option<Recommendation>,
    correctors: Vec<Entry>,
    extractors: Vec<ExtractorEstimate>,
}

/// The best corrector that needs only samples and the promise.
#[derive(Serialize)]
pub struct Recommendation {
    /// The name of its [`Kind`].
    pub name: &'static str,
    /// Its learner, if it is the corrector of Theorem 4.1.
    pub learner: Option<LearnerKind>,
    reason: &'static str,
    /// Its guarantee, which the report has in its entry.
    #[serde(skip)]
    pub guarantee: Guarantee,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    learner: Option<LearnerKind>,
    feasible: bool,
    /// A lower bound on the expected number of outputs from the goal's samples, if they limit it.
    outputs: Option<u64>,
    #[serde(flatten)]
    result: DesignResult,
}

#[derive(Serialize)]
#[serde(untagged)]
enum DesignResult {
    Feasible(Box<Guarantee>),
    Infeasible { reason: String, nearest: Option<Goal> },
}

/// A corrector's name, its learner, and its guarantee or design error.
type Design = (&'static str, Option<LearnerKind>, Result<Guarantee, Error>);

impl Comparison {
    /// Designs each corrector for `shape` that has the options of `variant`, all for the same goal.
    ///
    /// If `goal` leaves them unset, ε₂ is ε / 10, and ε₁ is 3ε or the smallest that learning from
    /// `goal.samples` achieves. `format_error` describes a failed design with the parameter names of
    /// the caller's interface.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if a parameter of `goal` is out of range, and the error of
    /// [`Kind::design_variant`] if no corrector has the options of `variant`.
    pub fn new(
        shape: &Shape,
        goal: Goal,
        variant: &Variant,
        format_error: impl Fn(&Error) -> String,
    ) -> Result<Self, Error> {
        goal.validate()?;
        let family = match (shape, variant.learner) {
            (Shape::Decreasing, None) => Some(Family::Monotone),
            (Shape::Uniform, None) => Some(Family::Uniform),
            _ => None,
        };
        let learn_variant = Variant { shape: Some(shape.clone()), ..variant.clone() };
        let minimizes_eps1 = goal.eps1.is_none()
            && goal.samples.is_some()
            && family != Some(Family::Uniform)
            && variant.partition.is_none();
        let eps1 = match goal.eps1 {
            None if minimizes_eps1 => find_min_eps1(&goal, &learn_variant),
            eps1 => eps1.unwrap_or(round_decimal(3.0 * goal.eps).min(1.0)),
        };
        let goal = goal.eps1(eps1).eps2(goal.eps2.unwrap_or(round_decimal(goal.eps / 10.0)));
        let designs = match family {
            Some(family) => design_family(family, &goal, variant),
            None => design_learners(shape, &goal, learn_variant),
        };
        let correctors: Vec<Entry> = discard_unsupported(designs)?
            .into_iter()
            .map(|design| Entry::new(design, goal.samples, &format_error))
            .collect();
        Ok(Self {
            property: Property::name(shape),
            goal,
            recommended: recommend_corrector(&correctors, minimizes_eps1),
            correctors,
            extractors: if *shape == Shape::Uniform {
                estimate_extractors(&goal)
            } else {
                Vec::new()
            },
        })
    }

    /// The goal of every design, with ε₁ and ε₂ set.
    pub fn goal(&self) -> &Goal {
        &self.goal
    }

    /// The recommended corrector, if any is feasible.
    pub fn recommendation(&self) -> Option<&Recommendation> {
        self.recommended.as_ref()
    }
}

impl Entry {
    fn new(
        (name, learner, design): Design,
        sample_count: Option<u64>,
        format_error: impl Fn(&Error) -> String,
    ) -> Self {
        let cost = design.as_ref().ok().map(|guarantee| guarantee.cost);
        let outputs =
            sample_count.zip(cost.filter(|cost| cost.queries > 0.0)).map(|(sample_count, cost)| {
                ((sample_count as f64 - cost.setup_queries) / cost.queries) as u64
            });
        let result = match design {
            Ok(Guarantee { cost, .. }) if outputs == Some(0) => DesignResult::Infeasible {
                reason: format!(
                    "the setup and the first output can need {} samples",
                    format_count((cost.setup_queries + cost.queries).ceil() as u64)
                ),
                nearest: None,
            },
            Ok(guarantee) => DesignResult::Feasible(Box::new(guarantee)),
            Err(error) => DesignResult::Infeasible {
                reason: format_error(&error),
                nearest: if let Error::Unmet(goal) = error { goal.nearest } else { None },
            },
        };
        Self {
            name,
            learner,
            feasible: matches!(result, DesignResult::Feasible(_)),
            outputs,
            result,
        }
    }

    fn guarantee(&self) -> Option<&Guarantee> {
        match &self.result {
            DesignResult::Feasible(guarantee) => Some(guarantee),
            DesignResult::Infeasible { .. } => None,
        }
    }
}

/// Rounds `value` to 15 significant digits, so that 3 × 0.1 is reported as 0.3.
fn round_decimal(value: f64) -> f64 {
    format!("{value:.14e}").parse().expect("a formatted float parses")
}

fn design_kind(kind: Kind, goal: &Goal, variant: &Variant) -> Design {
    let design = kind.design_variant(goal, variant);
    (kind.name, variant.learner, design.map(|corrector| corrector.guarantee().clone()))
}

fn design_learn(goal: &Goal, variant: &Variant) -> Design {
    design_kind(Kind::named("learn").expect("learn is a kind"), goal, variant)
}

/// Designs the correctors of `family`. Those with CDF access are included unless `goal` has a number
/// of samples, or `variant` has an option.
fn design_family(family: Family, goal: &Goal, variant: &Variant) -> Vec<Design> {
    if goal.samples.is_none() && *variant == Variant::default() {
        return family.plan(goal).into_iter().map(|(name, design)| (name, None, design)).collect();
    }
    let kinds = Kind::ALL.iter().filter(|kind| kind.family == family);
    kinds.map(|&kind| design_kind(kind, goal, variant)).collect()
}

/// Designs Theorem 4.1 with the learner of `variant`, or else with each one that can learn `shape`.
fn design_learners(shape: &Shape, goal: &Goal, variant: Variant) -> Vec<Design> {
    let is_selected = |kind: &LearnerKind| {
        variant.learner.map_or(kind.can_learn(shape), |selected| selected == *kind)
    };
    let design = |kind| design_learn(goal, &Variant { learner: Some(kind), ..variant.clone() });
    LearnerKind::ALL.into_iter().filter(is_selected).map(design).collect()
}

/// Removes the `designs` that lack a requested option, or returns an error if that is all of them.
fn discard_unsupported(designs: Vec<Design>) -> Result<Vec<Design>, Error> {
    let (supported, mut unsupported): (Vec<_>, Vec<_>) =
        designs.into_iter().partition(|design| matches!(design.2, Ok(_) | Err(Error::Unmet(_))));
    match unsupported.pop() {
        Some((.., Err(error))) if supported.is_empty() => Err(error),
        _ => Ok(supported),
    }
}

/// Returns the smallest ε₁ that `learn` achieves with the rest of `goal`, or 1 if there is none.
fn find_min_eps1(goal: &Goal, variant: &Variant) -> f64 {
    let Err(Error::Unmet(infeasible)) = design_learn(&goal.eps1(0.0), variant).2 else {
        return 1.0;
    };
    let nearest = infeasible.nearest.filter(|nearest| *nearest == goal.eps1(nearest.eps1));
    nearest.and_then(|nearest| nearest.eps1).unwrap_or(1.0)
}

/// Selects the feasible entry that reads the fewest samples, among those with the smallest ε₁ if
/// `minimizes_eps1`.
///
/// The correctors with CDF access and `missing-data` need more than the goal states. `mixture` is
/// the last choice, because it needs the uniform random bits that the others replace.
fn recommend_corrector(entries: &[Entry], minimizes_eps1: bool) -> Option<Recommendation> {
    let candidates = entries
        .iter()
        .filter(|entry| Kind::named(entry.name).is_some() && entry.name != "missing-data")
        .filter_map(|entry| Some((entry, entry.guarantee()?)));
    let (entry, guarantee) = candidates.min_by_key(|(entry, Guarantee { eps1, cost, .. })| {
        // The bits of non-negative floats have the order of their values.
        let displayed_eps1 = format_three_digits(*eps1).parse().map_or(0, f64::to_bits);
        let sample_count = cost.setup_queries + REFERENCE_OUTPUT_COUNT * cost.queries;
        (entry.name == "mixture", minimizes_eps1.then_some(displayed_eps1), sample_count as u64)
    })?;
    let reason = match entry.name {
        "mixture" => "no corrector without random bits satisfies the goal",
        _ if minimizes_eps1 => "it has the smallest eps1 for these samples",
        _ if guarantee.property == "uniform" && guarantee.cost.bits == 0.0 => {
            "it reads the fewest samples for a million outputs, and needs no random bits"
        }
        _ => "it reads the fewest samples for a million outputs",
    };
    let (name, learner) = (entry.name, entry.learner);
    Some(Recommendation { name, learner, reason, guarantee: guarantee.clone() })
}
