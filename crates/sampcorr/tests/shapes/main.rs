//! Tests of fits and projections against linear and conic solvers, brute force and the definitions.

mod construction;
mod edge_cases;
mod generators;
mod isotonic;
mod likelihood;
mod normal;
mod projection;
mod reference;
