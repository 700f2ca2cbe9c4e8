//! A repair that is fitted once, stored as JSON, and applied to other data.

mod anonymize;
mod conformance;
mod correction;
mod file;
mod sampler;
mod table;
mod v1;
mod v2;

use std::collections::HashSet;

use super::options::Declarations;
use super::{ConditionalModel, Kind, Method, Options, Plan, Role, Treatment};
use crate::shape::Shape;
pub use conformance::{ConformanceTest, Contradiction, Region};
pub use correction::Correction;
pub use file::ModelError;
pub use sampler::{Sampler, SamplerError};
pub use table::TableModel;

/// The corrections of one column, one for each of its groups.
///
/// On the data that it was fitted to, its plans give the rows that its diagnoses' own plans give.
/// They leave a value that the model never saw as it is, unless the options exclude it.
///
/// ```
/// use sampcorr::repair::{Correction, Diagnosis, Model, Options};
/// use sampcorr::shape::Shape;
///
/// let heights = [66.0, 67.0, 68.0, 68.0, 69.0, 69.0, 69.0, 70.0, 70.0, 71.0, 999.0].repeat(20);
/// let options = Options::new(Shape::Unimodal);
/// let diagnosis = Diagnosis::new(&heights.into_iter().collect(), &options)?;
/// let model = Model::new("height", None, &options, vec![Correction::new(None, &diagnosis)?]);
///
/// let model = Model::from_json(model.to_json().as_bytes())?;
/// let repaired = model.plan(&model.groups()[0], 0).apply(&[68.0, 999.0, 5000.0]);
/// assert!(matches!(repaired[..], [68.0, 66.0..=71.0, 5000.0]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Model {
    column: String,
    by: Vec<String>,
    counts: Option<String>,
    weights: Option<String>,
    shape: Option<String>,
    method: Method,
    /// The false-positive rate of the fit, which version 1 does not store.
    delta: Option<f64>,
    imputes_missing: bool,
    seed: u64,
    declarations: Declarations,
    groups: Vec<Correction>,
    conditional: Option<ConditionalModel>,
}

impl Model {
    /// The version of the format that [`Model::to_json`] writes. Every earlier one is read.
    pub const VERSION: u64 = 2;

    /// Creates the model of `column` from the corrections made under `options`: one in `groups`
    /// for each label of column `by`, or one for the whole column.
    pub fn new(column: &str, by: Option<&str>, options: &Options, groups: Vec<Correction>) -> Self {
        Self {
            column: column.into(),
            by: by.map(Into::into).into_iter().collect(),
            counts: None,
            weights: None,
            shape: options.is_shape_declared.then(|| options.shape.to_string()),
            method: options.method,
            delta: Some(options.delta),
            imputes_missing: options.fix.contains(&Kind::Missing),
            seed: options.seed,
            declarations: Declarations::from_options(options),
            groups,
            conditional: None,
        }
    }

    /// Returns the model with `conditional`, which was fitted for its plans.
    pub fn with_conditional(self, conditional: Option<ConditionalModel>) -> Self {
        Self { conditional, ..self }
    }

    /// The distribution of the column given its predictors, unless its draws are marginal.
    pub fn conditional(&self) -> Option<&ConditionalModel> {
        self.conditional.as_ref()
    }

    /// The name of the column that was fitted.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// The names of the columns whose labels define the groups.
    pub fn by(&self) -> &[String] {
        &self.by
    }

    /// The name of the shape, if one was declared.
    pub fn shape(&self) -> Option<&str> {
        self.shape.as_deref()
    }

    /// The role of the column.
    pub fn role(&self) -> Role {
        self.groups.first().map(|group| group.detection.role).unwrap_or_default()
    }

    /// How the corrected distribution was chosen.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The seed in the options of the fit.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The correction of each group.
    pub fn groups(&self) -> &[Correction] {
        &self.groups
    }

    /// Returns the plan for `group`, one of the model's, with draws keyed by `seed`.
    pub fn plan(&self, group: &Correction, seed: u64) -> Plan {
        let plan = group.create_plan(&self.declarations, seed);
        if self.imputes_missing { plan.with_missing_imputed() } else { plan }
    }

    /// Whether a plan may change a value of some data.
    pub fn changes_values(&self) -> bool {
        self.draws_values() || self.groups.iter().any(|it| !it.target.replacements.is_empty())
    }

    /// Whether a plan may draw a value from the fitted distribution.
    fn draws_values(&self) -> bool {
        let Declarations { min, max, sentinels, .. } = &self.declarations;
        let mut statuses = self.groups.iter().flat_map(|group| &group.detection.findings);
        self.method != Method::Robust
            || self.imputes_missing
            || min.or(*max).is_some()
            || !sentinels.is_empty()
            || statuses.any(|status| status.treatment == Treatment::Impute)
    }

    /// Checks what a file can get wrong outside its groups. The error describes the inconsistency.
    fn validate(&self) -> Result<(), String> {
        if let Some(shape) = self.shape().filter(|&shape| shape != "pmf") {
            shape.parse::<Shape>().map_err(|error| error.to_string())?;
        }
        let mut labels = HashSet::new();
        let mut group_labels = self.groups.iter().map(Correction::label);
        if self.groups.is_empty()
            || !group_labels
                .all(|label| label.is_none() == self.by.is_empty() && labels.insert(label))
        {
            return Err("it needs one unlabelled group or, with \"by\", distinct labels".into());
        }
        match self.delta.is_none_or(|delta| 0.0 < delta && delta < 1.0) {
            true => Ok(()),
            false => Err("\"delta\" must be above 0 and below 1".into()),
        }
    }
}
