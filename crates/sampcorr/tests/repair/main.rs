//! Tests of column repair against simulated data with known distributions.
//!
//! `-- --nocapture` prints the measurements, and `TRIALS=10` multiplies the trial counts by 10.

mod anonymity;
mod calendar;
mod censored;
mod competition;
mod conformance;
mod correlation;
mod false_positives;
mod findings;
mod idempotence;
mod inputs;
mod model;
mod plan;
mod recovery;
mod screening;
mod simulate;
mod tails;
