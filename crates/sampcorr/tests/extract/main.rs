//! Tests of the public interface of the extractors.

mod die;
mod entropy;
mod exactness;
mod faults;
mod folding;
mod hashing;
mod predictable_sources;
mod sources;
mod streaming;
mod valid_sources;
