//! Invariants of every repair plan.

use proptest::prelude::*;
use sampcorr::repair::{Diagnosis, Kind, Method, Options};
use sampcorr::shape::{Cell, Shape};

use crate::inputs::{build_config, build_tally, expand_rows, generate_options, generate_tables};
use crate::simulate::{Family, Population, Rounding, compute_correlation, create_rng, diagnose};

proptest! {
    #![proptest_config(build_config(600))]

    #[test]
    fn plan_respects_options_and_conserves_row_count(table in generate_tables(), options in generate_options()) {
        let diagnosis = Diagnosis::new(&build_tally(&table), &options).unwrap();
        let findings = diagnosis.findings();
        prop_assert!(findings.iter().all(|finding| finding.from <= finding.to && finding.observed >= 0.0 && finding.expected >= 0.0), "{findings:?}");
        prop_assert!((0.0..=1.0).contains(&diagnosis.distance()));
        let Ok(plan) = diagnosis.plan() else { return Ok(()) };

        let column = expand_rows(&table);
        let changes_only_findings = options.method == Method::Robust && !options.fix.contains(&Kind::Deficit);
        for (&old, new) in column.iter().zip(plan.apply(&column)) {
            prop_assert!((new.is_finite() || plan.may_blank()) && !options.excludes_value(new), "{old} became {new}");
            prop_assert!(old == new || !(options.keep.contains(&old) || options.keep.contains(&new)), "{old} became {new}");
            let is_in_finding = || findings.iter().any(|finding| finding.kind != Kind::Deficit && (finding.from..=finding.to).contains(&old));
            prop_assert!(old == new || !changes_only_findings || is_in_finding(), "{old} became {new}: {findings:?}");
        }
        let total_weight: f64 = table.iter().map(|&(value, count)| plan.get_rule(value).weight() * count as f64).sum();
        prop_assert!((total_weight - column.len() as f64).abs() < 1e-6 * (1.0 + total_weight), "{total_weight} {findings:?}");
        let total_count: u64 = plan.redistribute(&table).iter().map(|row| row.1).sum();
        let blanked_count = plan.apply(&column).iter().filter(|value| value.is_nan()).count();
        prop_assert_eq!(total_count, (column.len() - blanked_count) as u64);
    }

    /// The coupling is maximal: the fraction of changed rows equals the total variation distance.
    #[test]
    fn projection_attains_shape_with_minimal_changes(
        counts in prop::collection::vec(0..50u64, 2..25),
        shape in prop::sample::select(vec![Shape::Decreasing, Shape::Increasing, Shape::Unimodal, Shape::Convex]),
    ) {
        const SCALE: u64 = 1 << 34;
        let table: Vec<(f64, u64)> = (0..).zip(&counts).map(|(index, count)| (f64::from(index), (count + u64::from(index < 2)) * SCALE)).collect();
        let mut options = Options::new(shape.clone());
        (options.method, options.max_change, options.step) = (Method::Nearest, 1.0, Some(1.0));
        let diagnosis = Diagnosis::new(&build_tally(&table), &options).unwrap();
        let to_bins = |table: &[(f64, u64)]| Cell::from_counts(&table.iter().map(|row| row.1 as f64).collect::<Vec<_>>()).unwrap();
        prop_assert!((diagnosis.distance() - shape.nearest(&to_bins(&table)).distance).abs() < 1e-9);

        let repaired = diagnosis.plan().unwrap().redistribute(&table);
        prop_assert!(shape.nearest(&to_bins(&repaired)).distance < 1e-9);
        let moved_count: u64 = table.iter().zip(&repaired).map(|(old, new)| old.1.saturating_sub(new.1)).sum();
        prop_assert!((moved_count as f64 / diagnosis.column().total_weight() - diagnosis.distance()).abs() < 1e-9);
    }
}

#[test]
fn projections_of_small_tables_match_known_results() {
    let project = |counts: &[u64], method| {
        let table: Vec<(f64, u64)> = (0..).map(f64::from).zip(counts.iter().copied()).collect();
        let mut options = Options::new(Shape::Decreasing);
        options.method = method;
        let diagnosis = Diagnosis::new(&build_tally(&table), &options).unwrap();
        let repaired = diagnosis.plan().unwrap().redistribute(&table);
        (diagnosis.distance(), repaired.iter().map(|row| row.1).collect::<Vec<_>>())
    };
    assert!((project(&[5, 3, 0, 2], Method::Nearest).0 - 0.1).abs() < 1e-12);
    assert_eq!(project(&[5, 3, 0, 2], Method::Mle).1, [5, 3, 1, 1]);
    for method in [Method::Robust, Method::Nearest, Method::Mle] {
        assert_eq!(project(&[1071, 164, 5, 0], method), (0.0, vec![1071, 164, 5, 0]));
    }
}

#[test]
fn resampled_column_follows_expected_distribution() {
    let mut column = Population::new(Family::Normal(50.0, 8.0), Rounding::Decimals(0))
        .sample_column(300_000, &mut create_rng(1));
    column[..60_000].iter_mut().for_each(|x| *x = (*x / 5.0).round() * 5.0);
    column[60_000..75_000].fill(999.0);
    column[75_000..85_000].fill(63.0);
    let diagnosis = diagnose(&column, &Options::new(Shape::Unimodal));
    let plan = diagnosis.plan().unwrap();
    let edges: Vec<f64> = (30..=70).map(|index| f64::from(index) + 0.5).collect();
    let expected = plan.compute_expected_distribution(diagnosis.column()).compute_histogram(&edges);
    let resampled = diagnose(&plan.apply(&column), &Options::new(Shape::Unimodal));
    let chi_square: f64 = resampled
        .column()
        .compute_histogram(&edges)
        .iter()
        .zip(&expected)
        .map(|(observed, expected)| (observed - expected).powi(2) / expected)
        .sum();
    // Most rows are unchanged, so the variance is far below that of 40 independent counts.
    assert!(chi_square < 25.0, "{chi_square}");
    let weighted = plan.apply_weights(diagnosis.column()).compute_histogram(&edges);
    assert!(
        weighted
            .iter()
            .zip(&expected)
            .all(|(weight, expected)| (weight / expected - 1.0).abs() < 1e-6)
    );
    assert_eq!(resampled.findings(), []);
}

#[test]
fn columns_damaged_in_the_same_rows_get_independent_draws() {
    const DAMAGED_ROW_COUNT: usize = 20_000;
    let impute_values = |population: Population, seed| {
        let mut column = population.sample_column(100_000, &mut create_rng(2));
        column[..DAMAGED_ROW_COUNT].fill(9999.0);
        let mut options = Options::new(Shape::Unimodal);
        options.seed = seed;
        diagnose(&column, &options).plan().unwrap().apply(&column)[..DAMAGED_ROW_COUNT].to_vec()
    };
    let [heights, total_weight] = [(170.0, 10.0), (70.0, 10.1)]
        .map(|(mean, sd)| Population::new(Family::Normal(mean, sd), Rounding::Decimals(0)));
    let limit = 4.0 / (DAMAGED_ROW_COUNT as f64).sqrt();
    assert!(
        compute_correlation(&impute_values(heights, 0), &impute_values(total_weight, 0)).abs()
            < limit
    );
    assert!(
        compute_correlation(&impute_values(heights, 0), &impute_values(heights, 1)).abs() < limit
    );
    assert_eq!(impute_values(heights, 0), impute_values(heights, 0));
}

#[test]
fn wide_tail_bin_is_not_subdivided_under_pmf_shape() {
    let mut tally =
        build_tally(&[(0.0, 50), (1.0, 50), (1e12, 9), (1.5e12, 9), (2.1e12, 9), (-1e12, 9)]);
    (0..40).for_each(|index| tally.add(-2e12 + 1e10 * f64::from(index)));
    tally.shrink_to(4);
    let shape = Shape::Pmf(sampcorr::shape::PmfTable::new([(0.0, 1.0), (1.0, 1.0)]).unwrap());
    let diagnosis = Diagnosis::new(&tally, &Options::new(shape)).unwrap();
    assert!(
        !diagnosis.findings().is_empty() && diagnosis.to_fitted_distribution().bins().len() < 20
    );
}

#[test]
fn summary_does_not_overflow_on_extreme_codes() {
    let column = sampcorr::repair::EmpiricalDistribution::from(&build_tally(&[
        (-1e308, 1),
        (1.0, 97),
        (1e308, 2),
    ]));
    let summary = column.compute_summary().unwrap();
    assert!((summary.mean / 1e306 - 1.0).abs() < 1e-12 && summary.median == 1.0);
    assert!((summary.sd / 1e307 - (299.0_f64 / 99.0).sqrt()).abs() < 1e-12);
}

#[test]
fn redistribute_merges_duplicate_values_and_signed_zeros() {
    let table = [(1.0, 10), (-0.0, 20), (-1.0, 30), (99.0, 50), (1.0, 20), (0.0, 20)];
    let diagnosis = Diagnosis::new(&build_tally(&table), &Options::new(Shape::Unimodal)).unwrap();
    let repaired = diagnosis.plan().unwrap().redistribute(&table);
    assert_eq!(repaired, [(-1.0, 45), (0.0, 60), (1.0, 45), (99.0, 0)]);
}

#[test]
fn declared_sentinel_between_singletons_is_never_imputed() {
    let singletons = (1..200).step_by(2).chain((2..40).step_by(2)).map(f64::from);
    let column: Vec<f64> = singletons.chain([999.0; 5000]).collect();
    let mut options = Options::new(Shape::Unimodal);
    options.sentinels = vec![100.0, 999.0];
    let repaired = diagnose(&column, &options).plan().unwrap().apply(&column);
    assert!(repaired.contains(&104.0) && !repaired.contains(&100.0));
}

#[test]
fn imputed_continuous_values_follow_empirical_distribution_and_avoid_deficit() {
    let mut inliers = Population::new(Family::Normal(0.0, 1.0), Rounding::Exact)
        .sample_column(60_000, &mut create_rng(3));
    inliers.retain(|value| !(0.5..0.6).contains(value));
    let column = [&inliers[..], &[-999.0; 200_000]].concat();
    let mut options = Options::new(Shape::Unimodal);
    options.sentinels = vec![-999.0];
    let mut resampled =
        diagnose(&column, &options).plan().unwrap().apply(&column).split_off(inliers.len());
    assert!(resampled.iter().all(|value| !(0.501..0.599).contains(value)));
    inliers.sort_by(f64::total_cmp);
    resampled.sort_by(f64::total_cmp);
    let empirical_cdf = |values: &[f64], x: f64| {
        values.partition_point(|&value| value < x) as f64 / values.len() as f64
    };
    let distance = inliers
        .iter()
        .map(|&x| (empirical_cdf(&inliers, x) - empirical_cdf(&resampled, x)).abs())
        .fold(0.0, f64::max);
    // The Kolmogorov-Smirnov critical value at significance level 0.001.
    assert!(distance < 1.95 / (resampled.len() as f64).sqrt(), "{distance}");
    resampled.dedup();
    assert!(resampled.len() > 199_900);
}
