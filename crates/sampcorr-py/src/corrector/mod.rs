//! Bindings of the paper's correctors.

mod classes;
mod learner;
mod oracle;
mod property;

pub use classes::{Corrected, Design};
pub use property::Property;
use pyo3::prelude::*;
use sampcorr::corrector::{self, Variant};
use sampcorr_job::comparison::Comparison;

use crate::error::{from_corrector, to_value_error};
use crate::law::Partition;
use crate::{run, to_json};

/// The fields of the Python `Goal` tuple.
#[derive(FromPyObject)]
pub struct Goal {
    n: u64,
    eps: f64,
    eps1: Option<f64>,
    eps2: Option<f64>,
    delta: Option<f64>,
    alpha: Option<f64>,
    partition: Option<PartitionArgument>,
    samples: Option<u64>,
}

#[derive(FromPyObject)]
enum PartitionArgument {
    Kind(String),
    Widths {
        #[pyo3(attribute("_partition"))]
        partition: Py<Partition>,
    },
}

impl Goal {
    /// Converts to the library's goal, and a variant with the partition if that has explicit widths.
    fn into_goal_and_variant(self) -> PyResult<(corrector::Goal, Variant)> {
        let Self { n, eps, eps1, eps2, delta, alpha, partition, samples } = self;
        let goal = corrector::Goal::new(n, eps).eps1(eps1).eps2(eps2).delta(delta).alpha(alpha);
        let (mut goal, mut variant) = (goal.samples(samples), Variant::default());
        match partition {
            Some(PartitionArgument::Kind(name)) => {
                goal.partition = Some(name.parse().map_err(from_corrector)?)
            }
            Some(PartitionArgument::Widths { partition }) => {
                variant.partition = Some(partition.get().0.clone())
            }
            None => {}
        }
        Ok((goal, variant))
    }

    /// Converts to the library's goal, for a corrector that selects its own widths.
    fn into_goal(self) -> PyResult<corrector::Goal> {
        match self.into_goal_and_variant()? {
            (goal, Variant { partition: None, .. }) => Ok(goal),
            _ => Err(to_value_error("partition with widths is for Flatten or Oblivious")),
        }
    }
}

/// Compares the correctors for `property` on `goal`, and returns the report as JSON and as text.
#[pyfunction]
pub fn plan(
    py: Python,
    property: Property,
    goal: Goal,
    learner: Option<&str>,
    is_flat: bool,
) -> PyResult<(String, String)> {
    let Property::Shape(shape) = property else {
        return Err(to_value_error("property must be a shape's name or a mapping"));
    };
    let (goal, variant) = goal.into_goal_and_variant()?;
    let learner = learner.map(str::parse).transpose().map_err(from_corrector)?;
    let variant = Variant { learner, is_flat, ..variant };
    run::run_without_gil(py, || {
        let comparison = Comparison::new(&shape.0, goal, &variant, ToString::to_string)
            .map_err(from_corrector)?;
        Ok((to_json(&comparison)?, comparison.format_text()))
    })
}
