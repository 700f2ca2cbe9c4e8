//! Lookup of correctors by name, for callers that select one at run time.

use super::{
    Bootstrap, Convolution, Corrector, Error, Flatten, GlobalCdf, Goal, Group, Guarantee, Hybrid,
    LearnThenCorrect, LearnerKind, LocalCdf, MissingData, Mixture, MonotoneLearning, NoCoins,
    Oblivious, Subgroup, VonNeumann,
};
use crate::law::Partition;
use crate::shape::Shape;

/// A type of corrector that has sample access and is fully specified by a [`Goal`].
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// The corrector's identifier, such as `convolution`.
    pub name: &'static str,
    /// The target property.
    pub family: Family,
    /// A one-line description.
    pub summary: &'static str,
    design: fn(&Goal) -> Result<Box<dyn Corrector>, Error>,
}

/// The options that only some kinds of corrector have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variant {
    /// For `learn`: the property, if it is not monotonicity.
    pub shape: Option<Shape>,
    /// For `learn`: the learner of Theorem 4.1.
    pub learner: Option<LearnerKind>,
    /// For `convolution`, `hybrid` and `bootstrap`: the group in which they add.
    pub group: Option<Group>,
    /// For `flatten` and `oblivious`: the partition, in place of one derived from the goal.
    pub partition: Option<Partition>,
    /// For `oblivious`: whether the input is constant on each interval of `partition`.
    pub is_flat: bool,
}

/// The properties for which the paper gives specialized correctors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The probabilities are non-increasing.
    Monotone,
    /// The probabilities are equal.
    Uniform,
}

macro_rules! define_kinds {
    ($($name:literal, $family:ident, $new:path, $summary:literal;)*) => {
        &[$(Kind {
            name: $name,
            family: Family::$family,
            summary: $summary,
            design: |goal| Ok(Box::new($new(goal)?)),
        }),*]
    };
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = define_kinds! {
        "flatten", Monotone, Flatten::new, "resample each sample uniformly within its interval";
        "learn", Monotone, MonotoneLearning::new, "learn the distribution, make it monotone and sample it";
        "learn-pooling", Monotone, MonotoneLearning::pooling, "as learn, always by isotonic regression on a partition";
        "learn-projection", Monotone, MonotoneLearning::projection, "as learn, by the projection of Lemma 5.1";
        "oblivious", Monotone, Oblivious::new, "mix in a decreasing distribution that cancels any increase";
        "missing-data", Monotone, MissingData::new, "fill one deleted interval of a monotone distribution";
        "no-coins", Monotone, NoCoins::new, "as learn, with the input as its only randomness";
        "von-neumann", Uniform, VonNeumann::new, "exactly uniform, from comparisons of pairs";
        "von-neumann-halves", Uniform, VonNeumann::by_halves, "the same, comparing only halves";
        "convolution", Uniform, Convolution::new, "add a few samples modulo n";
        "hybrid", Uniform, Hybrid::new, "a sum or one sample, with eps1 and eps2 near eps / 2";
        "bootstrap", Uniform, Bootstrap::new, "a sum or one sample, for any eps2";
        "subgroup", Uniform, Subgroup::new, "near uniform on an unknown subgroup modulo n";
        "mixture", Uniform, Mixture::new, "the baseline: replace some samples by uniform items";
    };

    /// Returns the kind called `name`, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name == name)
    }

    /// Designs the corrector of this kind for `goal`.
    ///
    /// # Errors
    ///
    /// [`Error::Unmet`] if `goal` is infeasible for this kind.
    pub fn design(&self, goal: &Goal) -> Result<Box<dyn Corrector>, Error> {
        (self.design)(goal)
    }

    /// Designs the corrector of this kind for `goal`, with the options of `variant`.
    ///
    /// # Errors
    ///
    /// [`Error::UnsupportedOption`] if this kind lacks one of the options, [`Error::Mismatch`] for a
    /// flat input without a partition, and [`Error::Unmet`] if `goal` is infeasible.
    pub fn design_variant(
        &self,
        goal: &Goal,
        variant: &Variant,
    ) -> Result<Box<dyn Corrector>, Error> {
        let Variant { shape, learner, group, partition, is_flat } = variant;
        let options: [(_, _, &[_]); 5] = [
            ("shape", shape.is_some(), &["learn"]),
            ("learner", learner.is_some(), &["learn"]),
            ("group", group.is_some(), &["convolution", "hybrid", "bootstrap"]),
            ("partition with widths", partition.is_some(), &["flatten", "oblivious"]),
            ("flat", *is_flat, &["oblivious"]),
        ];
        for (option, is_set, supported) in options {
            if is_set && !supported.contains(&self.name) {
                return Err(Error::UnsupportedOption { option, supported, corrector: self.name });
            }
        }
        let shape = shape.clone().unwrap_or(Shape::Decreasing);
        Ok(match (self.name, learner, group, partition) {
            (_, Some(kind), ..) => {
                Box::new(LearnThenCorrect::with_learner_kind(shape, *kind, goal)?)
            }
            _ if shape != Shape::Decreasing => Box::new(LearnThenCorrect::new(shape, goal)?),
            ("convolution", _, Some(group), _) => Box::new(Convolution::on(group, goal)?),
            ("hybrid", _, Some(group), _) => Box::new(Hybrid::on(group, goal)?),
            ("bootstrap", _, Some(group), _) => Box::new(Bootstrap::on(group, goal)?),
            ("flatten", .., Some(partition)) => Box::new(Flatten::with_partition(partition, goal)?),
            ("oblivious", .., Some(partition)) => {
                Box::new(Oblivious::with_partition(partition, *is_flat, goal)?)
            }
            _ if *is_flat => {
                let reason = "a flat input requires the widths of its partition";
                return Err(Error::Mismatch(reason.to_owned()));
            }
            _ => self.design(goal)?,
        })
    }
}

impl Family {
    /// Returns the name of each corrector in the family, with its guarantee for `goal` or its
    /// design error. The correctors with CDF access come last.
    pub fn plan(self, goal: &Goal) -> Vec<(&'static str, Result<Guarantee, Error>)> {
        let kinds = Kind::ALL.iter().filter(|kind| kind.family == self);
        let mut guarantees: Vec<_> = kinds
            .map(|kind| {
                (kind.name, kind.design(goal).map(|corrector| corrector.guarantee().clone()))
            })
            .collect();
        if self == Self::Monotone {
            guarantees.push((
                "cdf-global",
                GlobalCdf::new(goal).map(|corrector| corrector.guarantee().clone()),
            ));
            guarantees.push((
                "cdf-local",
                LocalCdf::new(goal).map(|corrector| corrector.guarantee().clone()),
            ));
        }
        guarantees
    }
}
