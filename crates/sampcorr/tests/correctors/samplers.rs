//! Checks that each sampler matches its exact distribution, stays within its cost bounds, and is
//! independent of the source's read sizes.

use sampcorr::corrector::*;
use sampcorr::law::{Coins, Histogram, MAX_DOMAIN, Partition};

use crate::support::*;

/// Returns a corrector of `kind`, and an input that satisfies its promise.
fn build_fixture(kind: &Kind) -> (Box<dyn Corrector>, Histogram) {
    let mut decreasing: Vec<f64> = (0..40).map(|x| 1.0 / f64::from(x + 5)).collect();
    decreasing[9..11].fill(0.0);
    let (goal, weights) = match (kind.name, kind.family) {
        ("oblivious", _) => (Goal::new(40, 0.07).alpha(0.25), decreasing),
        ("missing-data", _) => (Goal::new(40, 0.07).eps2(0.03), decreasing),
        (_, Family::Monotone) => (Goal::new(40, 0.07).eps1(0.3), decreasing),
        ("subgroup", _) => (Goal::new(6, 0.2).eps2(0.08), vec![50.0, 3.0, 25.0, 1.0, 20.0, 1.0]),
        ("hybrid", _) => (Goal::new(5, 0.3).eps2(0.22), vec![10.0, 5.0, 2.0, 1.0, 4.0]),
        _ => (Goal::new(5, 0.3).eps2(0.15), vec![10.0, 5.0, 2.0, 1.0, 4.0]),
    };
    (kind.design(&goal).unwrap(), build_histogram(&weights))
}

/// Checks single draws and then a batch, each on a new sampler from `create_sampler`.
pub fn assert_distribution_and_cost<'a>(
    label: &str,
    input: &Histogram,
    create_sampler: impl Fn() -> Corrected<'a>,
) {
    for (count, uses_single_draws) in [(30_000, true), (200_000, false)] {
        let mut corrected = create_sampler();
        let (cost, setup_usage) = (corrected.guarantee().cost, corrected.spent());
        assert!(
            setup_usage.queries as f64 <= cost.setup_queries * 1.02,
            "{label}: {setup_usage:?} {cost:?}"
        );
        assert!(
            setup_usage.bits as f64 <= cost.setup_bits * 1.02,
            "{label}: {setup_usage:?} {cost:?}"
        );
        let mut draw = || {
            let before = corrected.spent().queries;
            let item = corrected.draw().unwrap();
            assert!(corrected.spent().queries - before <= cost.max_queries, "{label}");
            item
        };
        let samples = if uses_single_draws {
            (0..count).map(|_| draw()).collect()
        } else {
            corrected.sample(count).unwrap()
        };
        assert_chi_squared_fit(&samples, &corrected.law(input).unwrap().to_vec().unwrap(), label);

        // The bounds are on expected values, so allow 1% of sampling error.
        let (spent, outputs) = (corrected.spent(), 1.01 * count as f64);
        let bits = if uses_single_draws { cost.bits } else { cost.batch_bits };
        assert!(
            (spent.queries - setup_usage.queries) as f64 <= outputs * cost.queries,
            "{label}: {spent:?}"
        );
        assert!(
            (spent.bits - setup_usage.bits) as f64 <= outputs * bits,
            "{label}: {spent:?} {cost:?}"
        );
    }
}

#[test]
fn every_kind_matches_its_distribution_and_cost() {
    for kind in Kind::ALL {
        let (corrector, input) = build_fixture(kind);
        assert_distribution_and_cost(kind.name, &input, || attach(&*corrector, &input, 1));
        let (planned, attached) = (corrector.guarantee().cost, attach(&*corrector, &input, 1));
        assert_eq!(attached.spent().queries as f64, planned.setup_queries);
        assert!(attached.guarantee().cost.bits <= planned.bits);
        let uses_no_random_bits =
            kind.name == "no-coins" || (kind.family == Family::Uniform && kind.name != "mixture");
        assert_eq!(planned.bits + planned.batch_bits == 0.0, uses_no_random_bits, "{}", kind.name);
    }
}

#[test]
fn cdf_correctors_match_their_distributions_and_costs() {
    let input =
        build_histogram(&(0..40).map(|x| f64::from(x * 7 % 11 + 40 - x)).collect::<Vec<_>>());
    let partition = Partition::greedy(40, 0.06).unwrap();
    let global = GlobalCdf::on(&partition, 0.2).unwrap();
    assert_distribution_and_cost("global", &input, || {
        global.attach(&input, Coins::seeded(1)).unwrap()
    });
    for length in [1, 3, 50] {
        let local = LocalCdf::on(&partition, length, 0.2).unwrap();
        let create_sampler = || local.attach(&input, Coins::seeded(1)).unwrap();
        assert_distribution_and_cost("local", &input, create_sampler);
        let mut corrected = create_sampler();
        let pairs: Vec<u64> = (0..10_000).flat_map(|_| corrected.sample(2).unwrap()).collect();
        assert_chi_squared_fit(
            &pairs,
            &corrected.law(&input).unwrap().to_vec().unwrap(),
            "short batches",
        );
    }
}

/// Returns all outputs of `corrector` for `samples`, in batches of `batch_size`. The source returns
/// `read_size` samples per read, or all of them if that is `None`.
fn collect_outputs(
    corrector: &dyn Corrector,
    samples: &[u64],
    read_size: Option<usize>,
    batch_size: usize,
) -> Vec<u64> {
    let n = corrector.guarantee().n;
    let mut slice_source = source::from_slice(n, samples);
    let source: Box<dyn Sampler> = match read_size {
        None => Box::new(slice_source),
        Some(read_size) => Box::new(source::from_batches(n, move |items| {
            let count = items.len().min(read_size);
            Ok::<_, !>(slice_source.read(&mut items[..count]).unwrap())
        })),
    };
    let mut corrected = corrector.attach_boxed(source, Coins::seeded(3)).unwrap();
    let (mut outputs, mut items) = (Vec::new(), vec![0; batch_size]);
    while let count @ 1.. = corrected.read(&mut items).unwrap()
        && outputs.len() < samples.len()
    {
        outputs.extend(&items[..count]);
    }
    outputs.truncate(samples.len());
    outputs
}

/// A batch of one output uses the scalar path, so this also compares each fast path with it.
fn assert_independent_of_chunking(corrector: &dyn Corrector, samples: &[u64]) {
    let expected = collect_outputs(corrector, samples, Some(1), 1);
    assert!(expected.len() > 50);
    for (read_size, batch_size) in [(None, 5_000), (None, 7), (Some(3), 100), (Some(777), 9_999)] {
        assert!(
            collect_outputs(corrector, samples, read_size, batch_size) == expected,
            "{:?}",
            corrector.guarantee()
        );
    }
}

#[test]
fn outputs_are_independent_of_read_sizes() {
    for kind in Kind::ALL {
        let (corrector, input) = build_fixture(kind);
        let count = corrector.guarantee().cost.setup_queries as usize + 20_000;
        assert_independent_of_chunking(&*corrector, &input.sample(count, &mut Coins::seeded(2)));
    }
}

#[test]
fn fast_path_matches_on_extreme_interval_widths() {
    let widths = [1 << 20, 1, 2, 1, 3, 3 << 61, MAX_DOMAIN - (3 << 61) - (1 << 20) - 7];
    let partition = Partition::from_widths(&widths).unwrap();
    let samples =
        Histogram::on(partition.clone(), &[1.0; 7]).unwrap().sample(9_000, &mut Coins::seeded(2));
    let flatten = Flatten::on(&partition, 0.0).unwrap();
    assert_independent_of_chunking(&flatten, &samples);
    assert_independent_of_chunking(&Oblivious::on(&partition, 1e-7).unwrap(), &samples);
    let flattened = collect_outputs(&flatten, &samples, None, 9_000);
    assert!(
        flattened
            .iter()
            .zip(&samples)
            .all(|(&a, &b)| partition.find_interval_index(a) == partition.find_interval_index(b))
    );
}

#[test]
fn batch_reads_no_extra_samples() {
    for kind in Kind::ALL {
        let (corrector, input) = build_fixture(kind);
        let (mut batched, mut unbatched) =
            (attach(&*corrector, &input, 4), attach(&*corrector, &input, 4));
        let expected: Vec<u64> = (0..3_000).flat_map(|_| unbatched.sample(1).unwrap()).collect();
        assert!(batched.sample(3_000).unwrap() == expected, "{}", kind.name);
        assert_eq!(batched.spent(), unbatched.spent(), "{}", kind.name);
    }
}
