//! Reductions between correctors, learners and testers.

mod adaptive;
mod learn_then_correct;
mod learner;
mod property;
mod reductions;

pub use adaptive::AdaptiveFrequencies;
pub use learn_then_correct::LearnThenCorrect;
pub(super) use learner::compute_flattening_bias;
pub use learner::{Accuracy, Frequencies, Learner, LearnerKind, compute_sample_count};
pub use property::Property;
pub(super) use property::{MONOTONE, project_and_check_promise};
pub use reductions::{Hypothesis, TolerantTester, learn_agnostically};
