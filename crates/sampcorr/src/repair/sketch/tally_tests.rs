use proptest::prelude::*;

use super::tally::{Bin, Tally};
use super::{EmpiricalDistribution, WeightedBin, to_ordered_key};
use crate::repair::impute::mix_word;

/// The first level of the binning with at most `capacity` bins.
fn compute_reference_bins(values: &[f64], capacity: usize) -> Vec<Bin> {
    let mut sorted: Vec<f64> = values.iter().map(|value| value + 0.0).collect();
    sorted.sort_by(f64::total_cmp);
    let level = |shift: u32| -> Vec<Bin> {
        let runs =
            sorted.chunk_by(|a, b| to_ordered_key(*a) >> shift == to_ordered_key(*b) >> shift);
        runs.map(|run| Bin { low: run[0], high: run[run.len() - 1], count: run.len() as u64 })
            .collect()
    };
    (0..64).map(level).find(|bins| bins.len() <= capacity).unwrap()
}

fn build_tally(values: &[f64], capacity: usize) -> Tally {
    let mut tally = Tally::new();
    tally.shrink_to(capacity);
    let (singly, batches) = values.split_at(values.len() / 4);
    tally.extend(singly.iter().copied());
    if values.len().is_multiple_of(2) {
        tally.compact();
    }
    batches
        .chunks(20)
        .for_each(|batch| tally.add_all(&[batch, &[f64::NAN][..batch.len() % 2]].concat()));
    tally
}

fn generate_values() -> impl Strategy<Value = Vec<f64>> {
    let value = prop_oneof![
        (-20..20).prop_map(f64::from),
        -3.0..3.0,
        proptest::num::f64::NORMAL | proptest::num::f64::SUBNORMAL | proptest::num::f64::ZERO,
        Just(f64::MIN),
    ];
    proptest::collection::vec(value, 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn depends_only_on_the_multiset(
        parts in [generate_values(), generate_values(), generate_values()],
        capacity in 2..400_usize,
        slack in 0..100_usize,
    ) {
        let expected = compute_reference_bins(&parts.concat(), capacity);
        prop_assert_eq!(&build_tally(&parts.concat(), capacity).bins(), &expected);
        for [a, b, c] in [[0, 1, 2], [2, 0, 1], [1, 2, 0]] {
            let mut inner = build_tally(&parts[b], capacity + slack);
            inner.merge(build_tally(&parts[c], Tally::CAPACITY));
            inner.compact();
            let mut outer = build_tally(&parts[a], capacity);
            outer.merge(inner);
            prop_assert_eq!(&outer.bins(), &expected);
        }
    }
}

#[test]
fn large_inputs_match_reference() {
    let odd_nan = f64::from_bits(u64::MAX);
    for distinct in [3, 70, 500, 40_000, 200_000] {
        let value =
            |i: u32| f64::from(i.wrapping_mul(2_654_435_761) % distinct.min(i / 2 + 1)) / 8.0;
        let values: Vec<f64> = (0..600_000).map(value).collect();
        let mut tally = Tally::new();
        for part in values.chunks(70_000) {
            let mut other = Tally::new();
            other.add_all(&[part, &[odd_nan, f64::INFINITY]].concat());
            tally.merge(other);
        }
        let capacity = if distinct as usize > Tally::CAPACITY { 1 << 15 } else { Tally::CAPACITY };
        assert!(
            tally.bins() == compute_reference_bins(&values, capacity)
                && tally.row_count() == 600_000
        );
    }
}

#[test]
fn add_within_matches_reference_at_every_simd_level() {
    crate::cpu::for_each_simd_level(|_| assert_add_within_matches_reference());
}

fn assert_add_within_matches_reference() {
    let noise = |i: u64| (mix_word(i) >> 11) as f64 / 2f64.powi(53);
    let columns: [&dyn Fn(u64) -> f64; 6] = [
        &|i| (90.0 * noise(i)).round() - 40.0,
        &|i| (400.0 * noise(i).powi(5)).round() + 1e14,
        &|i| [(9.0 * noise(i)).round(), -0.0, 3.0, 1e-300, 4.0, 999.0, 2.0][i as usize % 7],
        &|i| noise(i) - noise(!i),
        &|i| if i % 5 == 0 { -999.0 } else { 1e9 * noise(i) },
        &|i| i as f64,
    ];
    let sizes =
        [(1500, 100), (1500, 1400), (5003, 5000), (70_001, 4000), (170_000, Tally::CAPACITY)];
    for (column, (rows, capacity)) in columns.iter().flat_map(|c| sizes.map(|size| (c, size))) {
        let non_finite = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let value = |i: u64| if i % 50 == 49 { non_finite[i as usize % 3] } else { column(i) };
        let values: Vec<f64> = (0..rows).map(value).collect();
        for range in [f64::NEG_INFINITY..=f64::INFINITY, -0.5..=1e14 + 3.0] {
            let mut tally = Tally::new();
            tally.shrink_to(capacity);
            let (first, second) = values.split_at(values.len() / 30);
            [first, second].iter().for_each(|part| tally.add_within(part, &range));
            let mut within = values.clone();
            within.retain(|value| value.is_finite() && range.contains(value));
            let exact = compute_reference_bins(&within, capacity);
            let are_exact = exact.iter().all(|bin| bin.low == bin.high);
            let bins = if are_exact {
                exact
            } else {
                compute_reference_bins(&within, capacity.min(1 << 15))
            };
            assert!(
                tally.bins() == bins && tally.row_count() == within.len() as u64,
                "{rows} {range:?}"
            );
        }
    }
}

#[test]
fn add_table_matches_expanded_rows() {
    for capacity in [50, 5000] {
        let value = |i: u64| if i == 2000 { f64::NAN } else { (i * i % 701) as f64 / 4.0 };
        let (values, counts): (Vec<f64>, Vec<u64>) =
            (0..9000).map(|i| (value(i), 1 + i % 3)).unzip();
        let mut tally = Tally::new();
        tally.shrink_to(capacity);
        tally.add_table(&values, &counts);
        let rows =
            values.iter().zip(counts).flat_map(|(&value, count)| vec![value; count as usize]);
        let rows: Vec<f64> = rows.filter(|value| value.is_finite()).collect();
        assert!(
            tally.bins() == compute_reference_bins(&rows, capacity)
                && tally.row_count() == rows.len() as u64
        );
    }
}

#[test]
fn few_values_are_exact() {
    let mut tally: Tally = [0.1, -0.0, 1e15, 0.0, f64::NAN, -7.0].into_iter().collect();
    tally.add_many(3.0, 0);
    tally.add_many(0.1, 1 << 40);
    let counts = [(-7.0, 1), (0.0, 2), (0.1, (1 << 40) + 1), (3.0, 0), (1e15, 1)];
    assert_eq!(tally.bins(), counts.map(|(value, count)| Bin { low: value, high: value, count }));
    assert_eq!((tally.row_count(), tally.distinct_count()), ((1 << 40) + 5, Some(5)));
}

#[test]
fn refine_splits_only_completely_recounted_bins() {
    let values: Vec<f64> = (16..32).map(f64::from).collect();
    let mut coarse = build_tally(&values, 4);
    coarse.refine(&build_tally(&values[4..10], 100).bins());
    let lows: Vec<f64> = coarse.bins().iter().map(|bin| bin.low).collect();
    assert_eq!(lows, [16.0, 20.0, 21.0, 22.0, 23.0, 24.0, 28.0]);
    coarse.add(16.0);
    assert_eq!(coarse.bins().len(), 4);
}

#[test]
fn mostly_distinct_values_match_reference_as_tally_and_distribution() {
    let noise = |i: u64| (mix_word(i) >> 11) as f64 / 2f64.powi(53);
    let value =
        |i: u64| if i.is_multiple_of(29) { 0.5 } else { noise(i - u64::from(i % 500 == 1)) };
    let values: Vec<f64> = (2..9000).map(value).collect();
    let count_values = |values: &[f64], capacity| {
        let mut tally = Tally::new();
        tally.shrink_to(capacity);
        tally.add_all(values);
        tally
    };
    for capacity in [2500, 8000, 20_000] {
        let (first, second) = values.split_at(3000);
        let [mut merged, mut added, mut singly] = [(); 3].map(|()| count_values(first, capacity));
        merged.merge(count_values(second, capacity));
        added.add_all(second);
        singly.extend(second.iter().copied());
        let expected = compute_reference_bins(&values, capacity);
        for tally in [count_values(&values, capacity), merged, added, singly] {
            let distribution = EmpiricalDistribution::from(&tally);
            let bin =
                |&WeightedBin { low, high, weight: rows }| Bin { low, high, count: rows as u64 };
            assert!(
                tally.bins() == expected && distribution.bins().iter().map(bin).eq(tally.bins())
            );
            let repeated = (0..expected.len()).filter(|&index| expected[index].count > 1);
            assert!(distribution.iter_repeated_bins().map(|bin| bin.0).eq(repeated));
            if tally.distinct_count().is_some() {
                let edges = [0.1, 0.1001, 0.5, 0.93];
                let rows = |edges: &[f64]| {
                    values.iter().filter(|x| (edges[0]..edges[1]).contains(x)).count()
                };
                assert!(
                    edges
                        .windows(2)
                        .map(|edges| rows(edges) as f64)
                        .eq(distribution.compute_histogram(&edges))
                );
            }
        }
    }
}
