//! Tests of the distributions and correctors. Exact output distributions are compared with test
//! vectors, a linear program and exhaustive enumeration.

mod adaptive;
mod chains;
mod counterexamples;
mod distributions;
mod enumeration;
mod infeasible_goals;
mod learning;
mod monotone;
mod oracles;
mod samplers;
mod support;
mod uniformity;
mod variants;
mod vectors;
