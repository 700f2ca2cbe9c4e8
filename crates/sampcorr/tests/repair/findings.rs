//! Tests of each kind of finding, on columns with known damage.

use sampcorr::repair::{
    Diagnosis, Finding, Heaping, InvalidInput, Kind, Options, RepairError, Tally,
};
use sampcorr::shape::Shape::{self, *};

use crate::simulate::Family as F;
use crate::simulate::Rounding::*;
use crate::simulate::{
    Population, compute_mean_and_sd, create_rng, detect_findings, diagnose, format_findings,
    round_some_rows, round_to_decimals,
};

const HEIGHTS: Population = Population::new(F::Normal(170.0, 10.0), Decimals(0));

fn append_repeats(mut column: Vec<f64>, repeats: &[(f64, usize)]) -> Vec<f64> {
    column.extend(repeats.iter().flat_map(|&(value, row_count)| vec![value; row_count]));
    column
}

fn list_intervals(findings: &[Finding]) -> Vec<(Kind, f64, f64)> {
    findings.iter().map(|finding| (finding.kind, finding.from, finding.to)).collect()
}

fn list_bases(findings: &[Finding]) -> Vec<f64> {
    let mut bases: Vec<f64> = findings.iter().filter_map(|finding| finding.base).collect();
    bases.sort_by(f64::total_cmp);
    bases
}

/// Rounds each value of `column` to a multiple of `base` with probability `fraction`.
fn add_heaping(column: &mut [f64], base: f64, fraction: f64) {
    round_some_rows(column, base, fraction, f64::round, &mut create_rng(base.to_bits()));
}

/// Asserts that the rows of `code` become `value` as often as the other rows have it.
fn assert_draws_value_in_proportion(old: &[f64], new: &[f64], code: f64, value: f64) {
    let count_rows = |column: &[f64], value| column.iter().filter(|&&x| x == value).count() as f64;
    let (code_count, old_count) = (count_rows(old, code), count_rows(old, value));
    let expected = code_count * old_count / (old.len() as f64 - code_count);
    assert!((count_rows(new, value) - old_count - expected).abs() < 0.3 * expected);
}

#[test]
fn codes_are_sentinels_at_any_count_and_frequency() {
    type Codes = &'static [(f64, usize)];
    let cases: [(Shape, Population, usize, Codes); 11] = [
        (Unimodal, HEIGHTS, 1_000, &[(999.0, 1)]),
        (Unimodal, HEIGHTS, 60, &[(9999.0, 1)]),
        (Unimodal, HEIGHTS, 2_000, &[(0.0, 50)]),
        (Unimodal, HEIGHTS, 2_000, &[(999.0, 300), (998.0, 40), (997.0, 7), (-1.0, 3)]),
        (Unimodal, Population::new(F::Uniform(5.0), Floor), 300, &[(9.0, 20)]),
        (Unimodal, Population::new(F::Uniform(6.0), Floor), 400, &[(9.0, 20), (8.0, 12)]),
        (
            Unimodal,
            Population::new(F::Uniform(11.0), Floor),
            400,
            &[(-7.0, 20), (-8.0, 12), (-9.0, 5)],
        ),
        (Unimodal, Population::new(F::LogNormal(10.0, 1.0), Decimals(0)), 5_000, &[(-99.0, 50)]),
        (
            Unimodal,
            Population::new(F::Normal(0.0, 1.0), Exact),
            300_000,
            &[(f64::MAX, 5), (-3.4e38, 1)],
        ),
        (
            Decreasing,
            Population::new(F::Gamma(1.0, 3.0), Floor),
            1_000,
            &[(-9.0, 30), (-9999.0, 1)],
        ),
        (Decreasing, Population::new(F::Gamma(0.1, 3.0), Floor), 1_000, &[(-99.0, 1)]),
    ];
    for (shape, population, row_count, codes) in cases {
        let column = append_repeats(population.sample_column(row_count, &mut create_rng(1)), codes);
        let diagnosis = diagnose(&column, &Options::new(shape));
        let expected: Vec<_> = codes.iter().map(|code| (Kind::Sentinel, code.0, code.0)).collect();
        assert_eq!(list_intervals(&diagnosis.findings()), expected, "{population:?}");
        let repaired = diagnosis.plan().unwrap().apply(&column);
        assert_eq!(repaired[..row_count], column[..row_count]);
        let (low, high) = diagnosis.inlier_range().unwrap();
        let is_imputed = repaired[row_count..].iter().all(|x| (low..=high).contains(x));
        assert!(is_imputed, "{:?}", diagnosis.findings());
    }
}

#[test]
fn levels_of_a_coarse_scale_are_not_sentinels() {
    let cylinders = [(3.0, 4), (4.0, 200), (5.0, 3), (6.0, 85), (8.0, 110)];
    let schooling =
        [(9.0, 50), (12.0, 2_000), (14.0, 2_300), (16.0, 1_100), (17.0, 500), (20.0, 330)];
    let mean_imputed_flags =
        [(0.0, 9_000), (0.02, 60), (0.03, 50), (0.1, 70), (0.14, 90), (1.0, 1_500)];
    for levels in [&cylinders[..], &schooling, &mean_imputed_flags] {
        let findings = detect_findings(&append_repeats(Vec::new(), levels), Unimodal);
        assert!(
            findings.iter().all(|finding| finding.kind != Kind::Sentinel),
            "{}",
            format_findings(&findings)
        );
    }
}

#[test]
fn single_extreme_value_is_the_only_finding() {
    let column = append_repeats((1..=100).map(f64::from).collect(), &[(1e15, 1)]);
    assert_eq!(list_intervals(&detect_findings(&column, Unimodal)), [(Kind::Outlier, 1e15, 1e15)]);
}

#[test]
fn cap_is_imputed_only_with_bounds_or_as_declared_sentinel() {
    for (shape, population) in
        [(Unimodal, HEIGHTS), (Normal, HEIGHTS), (Unimodal, Population::new(HEIGHTS.family, Exact))]
    {
        let true_values = population.sample_column(200_000, &mut create_rng(2));
        let column: Vec<f64> = true_values.iter().map(|x| x.clamp(150.0, 185.0)).collect();
        let mut options = Options::new(shape);
        let diagnosis = diagnose(&column, &options);
        assert_eq!(
            list_intervals(&diagnosis.findings()),
            [(Kind::Cap, 185.0, 185.0), (Kind::Cap, 150.0, 150.0)]
        );
        assert_eq!(diagnosis.plan().unwrap().apply(&column), column);

        (options.min, options.max) = (Some(100.0), Some(230.0));
        let imputed = diagnose(&column, &options).plan().unwrap().apply(&column);
        for (&old, &new) in column.iter().zip(&imputed) {
            assert!(
                old == new
                    || (old == 185.0 && old < new && new <= 230.0)
                    || (old == 150.0 && 100.0 <= new && new < old)
            );
        }
        let ((mean, sd), (true_mean, true_sd)) =
            (compute_mean_and_sd(&imputed), compute_mean_and_sd(&true_values));
        assert!((mean - true_mean).abs() < 0.06 && (sd - true_sd).abs() < 0.25, "{mean} {sd}");

        (options.min, options.max, options.sentinels) = (None, None, vec![185.0]);
        let imputed_as_sentinel = diagnose(&column, &options).plan().unwrap().apply(&column);
        assert!(!imputed_as_sentinel.contains(&185.0));
        assert_draws_value_in_proportion(&column, &imputed_as_sentinel, 185.0, 150.0);
    }
}

#[test]
fn true_zeros_are_not_sentinels() {
    for rounding in [Exact, Decimals(2), Floor] {
        let spending = append_repeats(
            Population::new(F::LogNormal(6.0, 1.0), rounding)
                .sample_column(5_000, &mut create_rng(3)),
            &[(0.0, 2_000)],
        );
        assert_eq!(list_intervals(&detect_findings(&spending, Unimodal)), [(Kind::Cap, 0.0, 0.0)]);
        let visits = append_repeats(
            Population::new(F::Gamma(1.0, 6.0), rounding).sample_column(2_000, &mut create_rng(3)),
            &[(0.0, 8_000)],
        );
        assert_eq!(detect_findings(&visits, Decreasing), []);
    }
}

#[test]
fn spike_at_the_mode_is_unimodal_but_not_normal() {
    let column =
        append_repeats(HEIGHTS.sample_column(100_000, &mut create_rng(4)), &[(170.0, 5_000)]);
    assert_eq!(detect_findings(&column, Unimodal), []);
    assert_eq!(list_intervals(&detect_findings(&column, Normal)), [(Kind::Excess, 170.0, 170.0)]);
}

#[test]
fn spike_on_a_steep_slope_is_an_excess_without_a_deficit() {
    let visits =
        Population::new(F::Gamma(1.0, 3.5), Floor).sample_column(950_000, &mut create_rng(16));
    assert_eq!(
        list_intervals(&detect_findings(&append_repeats(visits, &[(2.0, 52_000)]), Decreasing)),
        [(Kind::Excess, 2.0, 2.0)]
    );
    // The spike at 14 does not violate unimodality; it is detected only because of the one at 28.
    let counts = Population::new(F::Normal(20.0, 4.5), Decimals(0))
        .sample_column(100_000, &mut create_rng(16));
    let findings =
        detect_findings(&append_repeats(counts, &[(28.0, 3_000), (14.0, 1_000)]), Unimodal);
    assert_eq!(list_intervals(&findings), [(Kind::Excess, 28.0, 28.0), (Kind::Excess, 14.0, 14.0)]);
}

#[test]
fn repeated_value_in_continuous_column_is_an_excess() {
    for (row_count, repeat_count) in [(1_000, 12), (400_000, 150)] {
        let column = append_repeats(
            Population::new(F::Normal(0.0, 1.0), Exact)
                .sample_column(row_count, &mut create_rng(5)),
            &[(1.234_567, repeat_count)],
        );
        let diagnosis = diagnose(&column, &Options::new(Unimodal));
        assert_eq!(list_intervals(&diagnosis.findings()), [(Kind::Excess, 1.234_567, 1.234_567)]);
        let repaired = diagnosis.plan().unwrap().apply(&column);
        assert_eq!(repaired[..row_count], column[..row_count]);
        assert!(!repaired.contains(&1.234_567));
    }
}

#[test]
fn imputed_mean_does_not_determine_the_grid() {
    let column = append_repeats(
        Population::new(F::Gamma(2.0, 10.0), Floor).sample_column(5_000, &mut create_rng(6)),
        &[(19.4782, 400)],
    );
    let diagnosis = diagnose(&column, &Options::new(Unimodal));
    assert_eq!(diagnosis.to_result().step, 1.0);
    assert_eq!(list_intervals(&diagnosis.findings()), [(Kind::Excess, 19.4782, 19.4782)]);
    assert!(diagnosis.plan().unwrap().apply(&column).iter().all(|x| x.fract() == 0.0));
}

#[test]
fn deficit_has_exact_endpoints_and_is_filled_only_on_request() {
    let mut column =
        Population::new(F::Gamma(3.0, 1_000.0), Floor).sample_column(100_000, &mut create_rng(7));
    column.retain(|x| !(1_455.0..=1_545.0).contains(x));
    let mut options = Options::new(Unimodal);
    let diagnosis = diagnose(&column, &options);
    assert_eq!(list_intervals(&diagnosis.findings()), [(Kind::Deficit, 1_455.0, 1_545.0)]);
    assert_eq!(diagnosis.plan().unwrap().apply(&column), column);
    options.fix.push(Kind::Deficit);
    let filled = diagnose(&column, &options).plan().unwrap().apply(&column);
    assert!(
        column
            .iter()
            .zip(&filled)
            .all(|(old, new)| old == new || (1_455.0..=1_545.0).contains(new))
    );
    assert_eq!(detect_findings(&filled, Unimodal), []);
}

#[test]
fn point_mass_does_not_inflate_expected_count_of_adjacent_deficit() {
    let mut column = append_repeats(
        Population::new(F::Gamma(1.0, 20.0), Floor).sample_column(50_000, &mut create_rng(17)),
        &[(0.0, 50_000)],
    );
    let removed_count = column.iter().filter(|&&x| x == 1.0 || x == 2.0).count() as f64;
    column.retain(|&x| x != 1.0 && x != 2.0);
    let findings = detect_findings(&column, Decreasing);
    assert_eq!(list_intervals(&findings), [(Kind::Deficit, 1.0, 2.0)]);
    assert!((findings[0].expected / removed_count - 1.0).abs() < 0.15, "{}", findings[0].expected);
}

#[test]
fn misspecified_shape_exceeds_the_change_limit() {
    let rng = &mut create_rng(8);
    let bimodal = [
        HEIGHTS.sample_column(3_000, rng),
        Population::new(F::Normal(225.0, 10.0), Decimals(0)).sample_column(2_000, rng),
    ]
    .concat();
    let skewed = Population::new(F::LogNormal(0.0, 1.0), Exact).sample_column(20_000, rng);
    let uniform = Population::new(F::Uniform(100.0), Floor).sample_column(5_000, rng);
    let folded: Vec<f64> =
        HEIGHTS.sample_column(5_000, rng).iter().map(|x| (x - 170.5).abs()).collect();
    let cases = [
        (&bimodal, Unimodal),
        (&bimodal, LogConcave),
        (&bimodal, Normal),
        (&skewed, Normal),
        (&uniform, Normal),
        (&folded, Normal),
        (&skewed, Uniform),
        (&skewed, Increasing),
    ];
    for (column, shape) in cases {
        let mut options = Options::new(shape);
        if let Ok(plan) = diagnose(column, &options).plan() {
            assert_eq!(&plan.apply(column), column, "{}", options.shape);
        }
        options.set_fix(&["all"]).unwrap();
        let error = diagnose(column, &options).find_repair_error();
        assert!(
            matches!(error, Some(RepairError::ChangeLimitExceeded { .. })),
            "{}",
            options.shape
        );
        options.max_change = 1.0;
        assert!(diagnose(column, &options).plan().is_ok());
    }
}

#[test]
fn heaping_bases_are_identified() {
    let cases: [(Population, usize, &[f64]); 7] = [
        (Population::new(F::Normal(170.0, 15.0), Decimals(0)), 600, &[5.0]),
        (HEIGHTS, 20_000, &[10.0]),
        (HEIGHTS, 20_000, &[2.0, 5.0]),
        (Population::new(F::Gamma(4.0, 15.0), Floor), 20_000, &[12.0]),
        (Population::new(F::Normal(7.0, 1.5), Decimals(2)), 20_000, &[0.25, 1.0]),
        (Population::new(F::Normal(70.0, 12.0), Exact), 400_000, &[1.0, 5.0]),
        (Population::new(F::LogNormal(10.5, 0.6), Decimals(0)), 20_000, &[1_000.0, 5_000.0]),
    ];
    for (population, row_count, true_bases) in cases {
        let mut column = population.sample_column(row_count, &mut create_rng(9));
        true_bases.iter().for_each(|&base| add_heaping(&mut column, base, 0.3));
        let diagnosis = diagnose(&column, &Options::new(Unimodal));
        let findings = diagnosis.findings();
        assert_eq!(
            (list_bases(&findings), findings.len()),
            (true_bases.to_vec(), true_bases.len()),
            "{}",
            format_findings(&findings)
        );
        let is_multiple = |x: f64| true_bases.iter().any(|base| (x / base).fract() == 0.0);
        for (&old, new) in column.iter().zip(diagnosis.plan().unwrap().apply(&column)) {
            assert!(
                old == new
                    || (is_multiple(old) && (old - new).abs() <= true_bases[true_bases.len() - 1]),
                "{old} {new}"
            );
        }
    }
}

#[test]
fn heaping_sentinel_cap_and_spike_are_distinguished() {
    let mut column =
        Population::new(F::Gamma(6.0, 7.0), Floor).sample_column(100_000, &mut create_rng(10));
    add_heaping(&mut column, 5.0, 0.3);
    column.iter_mut().for_each(|x| *x = x.min(80.0));
    let column = append_repeats(column, &[(999.0, 4_000), (60.0, 3_000)]);
    let diagnosis = diagnose(&column, &Options::new(Unimodal));
    let findings = diagnosis.findings();
    assert_eq!(list_bases(&findings), [5.0]);
    assert_eq!(
        list_intervals(&findings[1..]),
        [(Kind::Sentinel, 999.0, 999.0), (Kind::Excess, 60.0, 60.0), (Kind::Cap, 80.0, 80.0)]
    );
    let repaired = diagnosis.plan().unwrap().apply(&column);
    assert!(column.iter().zip(&repaired).all(|(&old, &new)| old != 80.0 || new == 80.0));
}

#[test]
fn heaping_repair_preserves_point_masses_at_zero_and_at_the_mode() {
    let mut column =
        Population::new(F::Gamma(1.0, 20.0), Floor).sample_column(50_000, &mut create_rng(11));
    add_heaping(&mut column, 5.0, 0.3);
    let column = append_repeats(column, &[(0.0, 20_000)]);
    let diagnosis = diagnose(&column, &Options::new(Decreasing));
    assert_eq!(format_findings(&diagnosis.findings()), "heaping on 5");
    let repaired = diagnosis.plan().unwrap().apply(&column);
    assert!(column.iter().zip(&repaired).all(|(&old, &new)| old != 0.0 || new == 0.0));

    let mut column = Population::new(F::Normal(40.0, 12.0), Decimals(0))
        .sample_column(50_000, &mut create_rng(11));
    add_heaping(&mut column, 5.0, 0.3);
    let column = append_repeats(column, &[(40.0, 20_000)]);
    let repaired = diagnose(&column, &Options::new(Unimodal)).plan().unwrap().apply(&column);
    assert!(repaired.iter().filter(|&&x| x == 40.0).count() > 21_000);
}

#[test]
fn heaping_option_sets_bases_or_disables_detection() {
    let mut column = HEIGHTS.sample_column(20_000, &mut create_rng(12));
    add_heaping(&mut column, 7.0, 0.1);
    let mut options = Options::new(Unimodal);
    options.heaping = Heaping::Bases(vec![7.0]);
    assert_eq!(list_bases(&diagnose(&column, &options).findings()), [7.0]);
    options.heaping = Heaping::Off;
    let findings = diagnose(&column, &options).findings();
    assert!(
        findings.len() > 3
            && findings
                .iter()
                .all(|finding| finding.kind == Kind::Excess && finding.from % 7.0 == 0.0)
    );
}

#[test]
fn converted_column_is_diagnosed_and_imputed_on_its_latent_grid() {
    let population = Population::new(F::Normal(67.0, 3.5), Converted(0.0254, 2));
    let clean = population.sample_column(20_000, &mut create_rng(13));
    let column = append_repeats(clean.clone(), &[(9.99, 500), (1.85, 700)]);
    let diagnosis = diagnose(&column, &Options::new(Unimodal));
    assert!((diagnosis.to_result().conversion_period.unwrap() - 0.0254).abs() < 2e-4);
    assert_eq!(
        list_intervals(&diagnosis.findings()),
        [(Kind::Excess, 1.85, 1.85), (Kind::Sentinel, 9.99, 9.99)]
    );
    assert!(diagnosis.plan().unwrap().apply(&column).iter().all(|x| clean.contains(x)));
}

#[test]
fn log_transformed_counts_have_no_findings() {
    let counts =
        Population::new(F::Gamma(20.0, 1.0), Floor).sample_column(100_000, &mut create_rng(15));
    for decimal_places in [2, 3, 15] {
        let column: Vec<f64> =
            counts.iter().map(|x| round_to_decimals(x.ln_1p(), decimal_places)).collect();
        assert_eq!(
            format_findings(&detect_findings(&column, Unimodal)),
            "",
            "{decimal_places} decimal places"
        );
    }
}

#[test]
fn partly_converted_column_has_no_findings() {
    for row_count in [1_000, 10_000, 200_000] {
        let rng = &mut create_rng(14);
        let inches =
            Population::new(F::Normal(67.0, 3.5), Converted(2.54, 0)).sample_column(row_count, rng);
        let column = [
            inches,
            Population::new(F::Normal(170.18, 8.89), Decimals(0)).sample_column(row_count, rng),
        ]
        .concat();
        assert_eq!(format_findings(&detect_findings(&column, Unimodal)), "", "{row_count} rows");
    }
}

#[test]
fn step_option_sets_bin_edges_at_its_multiples() {
    let column: Vec<f64> = (0..100).map(|k| f64::from(k) / 100.0).collect();
    let mut options = Options::new(Uniform);
    options.step = Some(0.1);
    let fitted = diagnose(&column, &options).to_fitted_distribution().bins().to_vec();
    assert_eq!(fitted.len(), 10);
    assert!(fitted.iter().all(|bin| (bin.weight - 10.0).abs() < 1e-5));
}

#[test]
fn values_beyond_float_precision_are_rejected() {
    let tally: Tally = (0..1_000).map(|k| 1e17 + f64::from(k % 100)).collect();
    assert_eq!(
        Diagnosis::new(&tally, &Options::new(Unimodal)).err(),
        Some(InvalidInput::Precision)
    );
}
