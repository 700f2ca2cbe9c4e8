//! The adapter for a property: a built-in shape, or one defined in Python.

use pyo3::prelude::*;
use sampcorr::corrector::{self, Error};
use sampcorr::law::{self, MAX_DOMAIN};
use sampcorr::shape::Optimality;

use crate::error::wrap_exception;
use crate::law::Histogram;
use crate::shape::Shape;

pub enum Property {
    Shape(Shape),
    Custom(Custom),
}

#[derive(FromPyObject)]
pub struct Custom {
    name: String,
    exact: bool,
    #[pyo3(attribute("_project"))]
    project: Py<PyAny>,
}

impl FromPyObject<'_, '_> for Property {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.hasattr("_project")? {
            object.extract().map(Self::Custom)
        } else if object.extract::<&str>().is_ok_and(|name| name.eq_ignore_ascii_case("monotone")) {
            Ok(Self::Shape(Shape(sampcorr::shape::Shape::Decreasing)))
        } else {
            object.extract().map(Self::Shape)
        }
    }
}

impl corrector::Property for Property {
    fn name(&self) -> String {
        match self {
            Self::Shape(shape) => corrector::Property::name(&shape.0),
            Self::Custom(custom) => custom.name.clone(),
        }
    }

    fn project(&self, histogram: &law::Histogram) -> Result<(law::Histogram, Optimality), Error> {
        let custom = match self {
            Self::Shape(shape) => return shape.0.project(histogram),
            Self::Custom(custom) => custom,
        };
        let member = Python::attach(|py| {
            let member = custom.project.bind(py).call1((Histogram::from(histogram.clone()),))?;
            Ok(law::Histogram::clone(&member.cast::<Histogram>()?.get().0))
        });
        let optimality = if custom.exact { Optimality::Exact } else { Optimality::Local };
        Ok((member.map_err(wrap_exception)?, optimality))
    }

    fn is_exact(&self) -> bool {
        match self {
            Self::Shape(shape) => shape.0.is_exact(),
            Self::Custom(custom) => custom.exact,
        }
    }

    fn max_domain(&self) -> u64 {
        match self {
            Self::Shape(shape) => shape.0.max_domain(),
            Self::Custom(_) => MAX_DOMAIN,
        }
    }

    fn is_subset_of(&self, class: &str) -> bool {
        match self {
            Self::Shape(shape) => shape.0.is_subset_of(class),
            Self::Custom(custom) => custom.name == class,
        }
    }

    fn is_closed_under_flattening(&self) -> bool {
        matches!(self, Self::Shape(shape) if shape.0.is_closed_under_flattening())
    }
}
