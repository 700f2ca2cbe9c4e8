//! Histograms, partitions and random bits.

use std::assert_matches;

use proptest::prelude::*;
use rand::SeedableRng;
use sampcorr::law::{Coins, Histogram, LawError, MAX_DOMAIN, Partition, total_variation};

use crate::support::*;

/// Computes the maximum flattening error over all uniform prefixes by brute force.
fn compute_max_prefix_error(partition: &Partition) -> f64 {
    let n = partition.domain() as usize;
    let prefix_error = |end: usize| {
        let prefix: Vec<f64> = (0..n).map(|x| f64::from(x < end) / end as f64).collect();
        compute_distance(
            &prefix,
            &build_histogram(&prefix).flatten(partition).unwrap().to_vec().unwrap(),
        )
    };
    (1..=n).map(prefix_error).fold(0.0, f64::max)
}

fn any_partition() -> impl Strategy<Value = Partition> {
    let widths = prop::collection::vec(prop_oneof![1..3u64, 1..30u64], 1..9);
    widths.prop_map(|widths| Partition::from_widths(&widths).unwrap())
}

proptest! {
    #![proptest_config(proptest_config(200))]

    #[test]
    fn flattening_error_matches_brute_force(partition in any_partition()) {
        prop_assert!((partition.flattening_error() - compute_max_prefix_error(&partition)).abs() < TOLERANCE);
    }

    #[test]
    fn greedy_minimizes_interval_count(n in 1..90u64, alpha in 0.0..0.7) {
        let is_within_alpha = |s: u64, w: u64| (1..=w).all(|j| (j * (w - j)) as f64 <= alpha * (w * (s + j)) as f64);
        let mut min_counts = vec![0];
        for end in 1..=n {
            let counts = (0..end).filter(|&s| is_within_alpha(s, end - s)).map(|s| min_counts[s as usize] + 1);
            min_counts.push(counts.min().unwrap());
        }
        let greedy = Partition::greedy(n, alpha).unwrap();
        prop_assert_eq!(greedy.count(), min_counts[n as usize]);
        prop_assert!(compute_max_prefix_error(&greedy) <= alpha + TOLERANCE);
    }

    #[test]
    fn geometric_partitions_satisfy_alpha_on_any_domain(bits in 0..64u32, offset in 0..1000u64, alpha in 0.002..1.5) {
        let n = (1u64 << bits).saturating_sub(offset).max(1);
        let (greedy, birge) = (Partition::greedy(n, alpha).unwrap(), Partition::birge(n, alpha).unwrap());
        prop_assert!(greedy.domain() == n && birge.domain() == n && greedy.count() <= birge.count());
        prop_assert!(greedy.flattening_error() <= alpha && birge.flattening_error() <= alpha);
    }

    #[test]
    fn histogram_matches_dense_pmf(
        (first, second, p) in any_partition().prop_flat_map(|first| {
            let n = first.domain();
            (Just(first), (0.0..0.5).prop_map(move |a| Partition::birge(n, a).unwrap()), any_pmf(n as usize))
        }),
    ) {
        let (a, b) = (build_histogram(&p).flatten(&first).unwrap(), build_histogram(&p).flatten(&second).unwrap());
        let (pmf, other) = (a.to_vec().unwrap(), b.to_vec().unwrap());
        assert_close(&[a.distance(&b).unwrap(), total_variation(&pmf, &other)], &[compute_distance(&pmf, &other); 2]);
        for (item, &mass) in pmf.iter().enumerate() {
            let interval = first.interval(first.find_interval_index(item as u64));
            let interval_masses = &p[interval.start as usize..interval.end as usize];
            prop_assert!(interval.contains(&(item as u64)));
            let mean = interval_masses.iter().sum::<f64>() / interval_masses.len() as f64;
            assert_close(&[mass, a.pmf(item as u64), a.cdf(item as u64)], &[mean, mean, pmf[..=item].iter().sum()]);
        }
    }
}

#[test]
fn max_domain_needs_few_intervals() {
    assert_eq!(Partition::greedy(1_000_000, 0.01).unwrap().count(), 303);
    assert_eq!(Partition::birge(1_000_000, 0.01).unwrap().count(), 925);
    assert!(Partition::greedy(MAX_DOMAIN, 0.01).unwrap().count() < 1_100);
    assert_matches!(Partition::greedy(MAX_DOMAIN, 0.0), Err(LawError::TooManyIntervals { .. }));
    assert_matches!(
        Histogram::uniform(MAX_DOMAIN).unwrap().to_vec(),
        Err(LawError::TooManyItems { .. })
    );
}

#[test]
fn invalid_weights_and_domains_return_errors() {
    for invalid in [f64::NAN, -1.0, f64::INFINITY] {
        assert_matches!(
            Histogram::new(&[1.0, invalid]),
            Err(LawError::InvalidWeight { index: 1, .. })
        );
        assert_matches!(Partition::greedy(9, invalid), Err(LawError::InvalidAlpha { .. }));
    }
    assert_eq!(Histogram::new(&[]).unwrap_err(), LawError::ZeroTotalWeight);
    assert_eq!(Histogram::new(&[0.0]).unwrap_err(), LawError::ZeroTotalWeight);
    assert_eq!(Partition::from_widths(&[2, 0]), Err(LawError::EmptyInterval { index: 1 }));
    for widths in [&[][..], &[MAX_DOMAIN, 1], &[u64::MAX, 5]] {
        assert_eq!(Partition::from_widths(widths), Err(LawError::InvalidDomainSize));
    }
    assert!(build_histogram(&[1.0]).distance(&build_histogram(&[1.0, 1.0])).is_err());
}

#[test]
fn weights_are_normalized_at_any_scale() {
    for weight in [0.333, f64::MAX, 5e-324] {
        assert_close(build_histogram(&[weight; 3]).masses(), &[1.0 / 3.0; 3]);
    }
}

#[test]
fn draws_fit_weights_and_exclude_zero_weights() {
    let mut tenths = vec![0.1; 10];
    tenths.push(0.0);
    let wide = Histogram::on(Partition::from_widths(&[1, 3, 7, 2]).unwrap(), &[1.0, 5.0, 2.0, 0.0]);
    for distribution in [
        build_histogram(&[10.0, 10.0, 1.0, 1.0]),
        build_histogram(&tenths),
        build_histogram(&[0.0, 1.0]),
        build_histogram(&[1.0]),
        wide.unwrap(),
    ] {
        let pmf = distribution.to_vec().unwrap();
        let mut random_bits = Coins::from_rng(rand_chacha::ChaCha8Rng::seed_from_u64(1));
        assert_chi_squared_fit(
            &distribution.sample(200_000, &mut Coins::seeded(1)),
            &pmf,
            "a batch",
        );
        assert_chi_squared_fit(
            &(0..50_000).map(|_| distribution.draw(&mut random_bits)).collect::<Vec<_>>(),
            &pmf,
            "a draw",
        );
        for word in (0..64).flat_map(|slot| [slot, u64::MAX - slot]) {
            assert!(distribution.masses()[distribution.sample_index_from_word(word)] > 0.0);
        }
    }
}

#[test]
fn range_near_word_size_is_uniform() {
    // Without rejection, one residue modulo 3 would get two words where the others get three.
    let (distribution, random_bits) = (Histogram::uniform(3 << 61).unwrap(), &mut Coins::seeded(1));
    let residues: Vec<u64> =
        distribution.sample(30_000, random_bits).iter().map(|item| item % 3).collect();
    assert_chi_squared_fit(&residues, &[1.0 / 3.0; 3], "a wide range");
}

#[test]
fn seeded_draws_and_bit_counts_are_stable() {
    let (distribution, random_bits) = (build_histogram(&[5.0, 3.0, 2.0]), &mut Coins::seeded(0));
    assert_eq!(random_bits.spent(), 0);
    assert_eq!(distribution.sample(12, random_bits), [0, 0, 2, 0, 2, 1, 1, 0, 1, 2, 0, 1]);
    assert_eq!(random_bits.spent(), 12 * 64);
    Histogram::uniform(8).unwrap().draw(random_bits);
    assert_eq!(random_bits.spent(), 12 * 64 + 3);
}
