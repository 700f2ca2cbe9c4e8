//! Sampling correctors, after Canonne, Gouleakis and Rubinfeld (2016).
//!
//! Data comes from a damaged distribution, and its owner knows a property of the true one.
//! A corrector gives samples that have the property again and stay close to the input.
//!
//! | module | job |
//! |---|---|
//! | [`repair`] | find the damage in a column of numbers, and plan its repair |
//! | [`shape`] | fit a shape to a histogram, or project onto it |
//! | [`corrector`] | the paper's correctors and improvers, each with its guarantee |
//! | [`extract`] | uniform output from a biased source |
//! | [`law`] | histogram laws, partitions, distances and sampling |
//!
//! This crate holds the mathematics only: it opens no file and writes to no terminal.

pub mod corrector;
mod cpu;
pub mod extract;
pub mod law;
mod memory;
pub mod repair;
pub mod shape;
