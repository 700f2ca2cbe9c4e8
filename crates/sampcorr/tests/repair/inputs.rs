//! Generators of irregular frequency tables and of options, for property tests.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sampcorr::repair::{Kind, Method, Options, Tally};
use sampcorr::shape::{PmfTable, Shape};

use crate::simulate::scale_trial_count;

pub fn build_config(case_count: usize) -> Config {
    Config {
        cases: scale_trial_count(case_count) as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Generates frequency tables with overdispersed counts, zero counts, outliers and various scales.
pub fn generate_tables() -> impl Strategy<Value = Vec<(f64, u64)>> {
    let count = prop_oneof![0..3u64, 0..40u64, 100..130u64, 0..2_000u64];
    let outlier = prop_oneof![-300.0..300.0, Just(-9999.0), Just(1e15), Just(0.0), Just(1e-300)];
    let scale = prop::sample::select(vec![1.0, 5.0, 0.1, 1.0 / 3.0, 2.54, 1e-9, 1e12]);
    (
        prop::collection::vec(count, 1..70),
        prop::collection::vec((outlier, 1..60u64), 0..4),
        -40..40,
        scale,
        0..3u64,
    )
        .prop_map(|(counts, outliers, start, scale, heaping_level)| {
            let entry = |(index, count): (i32, u64)| {
                (
                    f64::from(index) * scale + 0.0,
                    count + u64::from(index % 5 == 0) * heaping_level * 900,
                )
            };
            let mut table: Vec<(f64, u64)> =
                (start..).zip(counts).map(entry).chain(outliers).collect();
            table.sort_by(|a, b| a.0.total_cmp(&b.0));
            table.dedup_by_key(|entry| entry.0);
            table
        })
}

pub fn generate_options() -> impl Strategy<Value = Options> {
    let table = Shape::Pmf(
        PmfTable::new((0..12).map(|index| (f64::from(index), 1.0 + f64::from(index % 3)))).unwrap(),
    );
    let shape = prop::sample::select([&Shape::NAMED[..], &[table]].concat());
    let method =
        prop::sample::select(vec![Method::Robust, Method::Robust, Method::Nearest, Method::Mle]);
    let optional = |values: Vec<f64>| prop::option::weighted(0.25, prop::sample::select(values));
    let bounds = (
        optional(vec![-1e6, -20.5, 0.0]),
        optional(vec![10.0, 35.0, 1e9]),
        optional(vec![0.5, 1.0, 7.0, 1e-12]),
    );
    (shape, method, bounds, optional(vec![0.0, 5.0]), optional(vec![1.0, 10.0]), any::<bool>())
        .prop_map(|(shape, method, (min, max, step), keep, sentinel, fills_deficits)| {
            let mut options = Options::new(shape);
            (options.method, options.min, options.max, options.step) = (method, min, max, step);
            (options.keep, options.sentinels) = (Vec::from_iter(keep), Vec::from_iter(sentinel));
            options.fix.extend(fills_deficits.then_some(Kind::Deficit));
            options.max_change = 1.0;
            options
        })
}

pub fn build_tally(table: &[(f64, u64)]) -> Tally {
    let mut tally = Tally::new();
    table.iter().for_each(|&(value, count)| tally.add_many(value, count));
    tally
}

pub fn expand_rows(table: &[(f64, u64)]) -> Vec<f64> {
    table.iter().flat_map(|&(value, count)| vec![value; count as usize]).collect()
}
