//! Draws from a model's corrected distribution.

use super::{Correction, Model};
use crate::law::Histogram;
use crate::repair::impute::{Posterior, generate_word, mix_word};

/// Draws from the fully corrected distributions of some groups, weighted by their row counts.
///
/// A draw depends only on the seed and its index, so draws can be made in any order.
#[derive(Clone, Debug)]
pub struct Sampler {
    distributions: Vec<Posterior>,
    group_weights: Histogram,
    key: u64,
}

/// Why a model cannot be sampled.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SamplerError {
    /// The model lacks the requested group.
    #[error("the model has no group {label:?}{}", example.as_ref().map_or(String::new(), |example| format!("; one of its groups is {example:?}")))]
    UnknownGroup {
        /// The requested label.
        label: String,
        /// One of the model's labels, if it has groups.
        example: Option<String>,
    },
    /// The fitted column had no numbers.
    #[error("the group had no rows to fit")]
    NoRows,
}

impl Model {
    /// Returns a sampler keyed by `seed` for the group with this `label`, or else for all groups.
    ///
    /// # Errors
    ///
    /// Fails if the model lacks that group, or if it was fitted to no rows.
    pub fn sampler(&self, label: Option<&str>, seed: u64) -> Result<Sampler, SamplerError> {
        let mut groups =
            self.groups.iter().filter(|it| label.is_none() || it.label() == label).peekable();
        if let (Some(label), None) = (label, groups.peek()) {
            let example = self.groups.iter().find_map(Correction::label).map(Into::into);
            return Err(SamplerError::UnknownGroup { label: label.into(), example });
        }
        let (distributions, weights): (Vec<_>, Vec<_>) = groups
            .map(|group| (group.build_sampling_distribution(), group.observed().total_weight()))
            .filter(|(distribution, _)| !distribution.is_empty())
            .unzip();
        let group_weights = Histogram::new(&weights).map_err(|_| SamplerError::NoRows)?;
        Ok(Sampler { distributions, group_weights, key: mix_word(seed) })
    }
}

impl Sampler {
    /// Returns the first `count` draws.
    pub fn draw(&self, count: usize) -> Vec<f64> {
        let mut values = crate::memory::zeros(count);
        self.fill(0, &mut values);
        values
    }

    /// Fills `values` with the draws from index `start` on.
    pub fn fill(&self, start: u64, values: &mut [f64]) {
        let words = (0..).map(|offset| generate_word(self.key, start.wrapping_add(offset)));
        for (value, word) in values.iter_mut().zip(words) {
            *value = match &self.distributions[..] {
                [distribution] => distribution.sample(word),
                all => all[self.group_weights.sample_index_from_word(word)].sample(mix_word(word)),
            };
        }
    }
}
