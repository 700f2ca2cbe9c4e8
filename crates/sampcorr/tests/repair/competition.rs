//! Tests of columns that have several possible explanations, of which the right one must win.

use rand::RngExt;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use sampcorr::repair::{Diagnosis, Heaping, Kind, Method, Options};
use sampcorr::shape::Optimality;
use sampcorr::shape::Shape::*;

use crate::inputs::{build_tally, expand_rows};
use crate::simulate::Family as F;
use crate::simulate::Rounding::*;
use crate::simulate::{
    Population, compute_mean_and_sd, create_rng, detect_findings, diagnose, format_findings,
    read_case, round_some_rows, round_to_decimals,
};

const AGES: Population = Population::new(F::Normal(50.0, 12.0), Decimals(0));
const GRAMS_PER_OUNCE: f64 = 28.349_523;

#[test]
fn heaping_with_a_spike_is_not_a_unit_conversion() {
    let diagnosis = diagnose(&expand_rows(&read_case("comb")), &Options::new(Unimodal));
    let findings: Vec<_> = diagnosis.findings().iter().map(|it| (it.kind, it.base)).collect();
    assert_eq!(findings, [(Kind::Heaping, Some(5.0)), (Kind::Excess, None)]);
    assert_eq!(
        (diagnosis.findings()[1].from, diagnosis.to_result().conversion_period),
        (68.0, None)
    );
}

#[test]
fn column_partly_converted_from_ounces_has_no_findings() {
    let grams = Population::new(F::Normal(3_400.0, 500.0), Exact);
    for (row_count, fraction) in
        [(500, 0.9), (2_000, 0.6), (2_000, 0.9), (20_000, 0.3), (20_000, 0.9)]
    {
        for step in [1.0, 5.0, 10.0] {
            let rng = &mut create_rng(row_count as u64);
            let mut column = grams.sample_column(row_count, rng);
            round_some_rows(&mut column, GRAMS_PER_OUNCE, fraction, f64::round, rng);
            round_some_rows(&mut column, step, 1.0, f64::round, rng);
            let findings = format_findings(&detect_findings(&column, Unimodal));
            assert_eq!(findings, "", "{fraction} of {row_count} rows, step {step}");
        }
    }
}

#[test]
fn decreasing_staircase_with_a_far_code_has_no_excess() {
    for seed in 0..60 {
        let rng = &mut create_rng(seed);
        let (mut weights, mut level) = (Vec::new(), 1.0);
        for _ in 0..rng.random_range(3..9) {
            level *= rng.random_range(0.3..0.9);
            weights.extend(vec![level; [2, 2, 3, 4, 10][rng.random_range(0..5)]]);
        }
        let indices = WeightedIndex::new(weights).unwrap().sample_iter(rng).take(20_000);
        let column: Vec<f64> = indices.map(|index| index as f64).chain([9999.0; 600]).collect();
        let findings = format_findings(&detect_findings(&column, Decreasing));
        assert_eq!(findings, "sentinel 9999.00..9999.00 (600 for 0)", "seed {seed}");
    }
}

#[test]
fn rounding_is_undone_in_its_own_direction() {
    type RoundingFunction = fn(f64) -> f64;
    let populations = [
        AGES,
        Population::new(F::Normal(70.0, 12.0), Exact),
        Population::new(F::Gamma(4.0, 10.0), Floor),
        Population::new(F::Uniform(79.0), Floor),
    ];
    let rules: [(RoundingFunction, bool); 3] =
        [(f64::floor, true), (f64::round, false), (f64::round_ties_even, false)];
    for population in populations {
        for ((round, is_rounded_down), (base, fraction)) in
            rules.into_iter().flat_map(|rule| [(rule, (5.0, 0.3)), (rule, (10.0, 0.6))])
        {
            let rng = &mut create_rng(1);
            let true_values = population.sample_column(30_000, rng);
            let mut column = true_values.clone();
            round_some_rows(&mut column, base, fraction, round, rng);
            let diagnosis = diagnose(&column, &Options::new(Unimodal));
            let heapings = diagnosis.findings().into_iter().filter(|it| it.kind == Kind::Heaping);
            let rules: Vec<_> = heapings.map(|it| (it.base, it.is_rounded_down)).collect();
            assert_eq!(rules, [(Some(base), is_rounded_down)], "{population:?}");
            let (mean, _) = compute_mean_and_sd(&diagnosis.plan().unwrap().apply(&column));
            let error = mean - compute_mean_and_sd(&true_values).0;
            // The wrong direction gives at least 0.12 bases. A flat density does not show the rule
            // for ties, which gives up to 0.03.
            assert!(error.abs() < 0.04 * base, "{population:?} {base} {is_rounded_down}: {error}");
        }
    }
}

#[test]
fn recording_precision_is_not_heaping() {
    fn round_to_digits(x: f64, digit_count: usize) -> f64 {
        Population::new(F::Uniform(1.0), SignificantDigits(digit_count)).round_value(x)
    }
    // Each format takes a value and its row index.
    let formats: [fn(f64, usize) -> f64; 7] = [
        |x, _| round_to_digits(x, 2),
        |x, row| if row % 50 == 0 { round_to_decimals(x, 3) } else { round_to_digits(x, 3) },
        |x, row| if row % 3 == 0 { round_to_decimals(x, 2) } else { round_to_digits(x, 3) },
        |x, row| round_to_decimals(x, if row < 4_000 { 1 } else { 2 }),
        |x, row| round_to_decimals(x, if row % 40 == 0 { 1 } else { 0 }),
        |x, _| round_to_decimals(x, if x < 24.0 { 1 } else { 0 }),
        |x, _| ((100.0 * x).round() / 10.0).round_ties_even() / 10.0,
    ];
    let values =
        Population::new(F::LogNormal(3.0, 0.5), Exact).sample_column(10_000, &mut create_rng(2));
    for (index, format) in formats.into_iter().enumerate() {
        let column: Vec<f64> = values.iter().zip(0..).map(|(&x, row)| format(x, row)).collect();
        assert_eq!(format_findings(&detect_findings(&column, Unimodal)), "", "format {index}");
    }
}

#[test]
fn imputed_values_have_the_precision_of_nearly_all_rows() {
    let rng = &mut create_rng(3);
    let mut column = Population::new(AGES.family, Decimals(2)).sample_column(20_000, rng);
    round_some_rows(&mut column, 1.0, 0.98, f64::round, rng);
    round_some_rows(&mut column, 5.0, 0.3, f64::round, rng);
    let diagnosis = diagnose(&column, &Options::new(Unimodal));
    assert_eq!(format_findings(&diagnosis.findings()), "heaping on 5");
    let repaired = diagnosis.plan().unwrap().apply(&column);
    assert!(column.iter().zip(repaired).all(|(&old, new)| old == new || new.fract() == 0.0));
}

#[test]
fn declared_base_overrides_an_inferred_grid_or_precision() {
    let rng = &mut create_rng(4);
    for (rounding, base, fraction) in [(Decimals(1), 1.0, 0.97), (Decimals(2), 0.1, 0.4)] {
        let mut column = Population::new(AGES.family, rounding).sample_column(20_000, rng);
        round_some_rows(&mut column, base, fraction, f64::round, rng);
        let mut options = Options::new(Unimodal);
        assert_eq!(diagnose(&column, &options).findings(), []);
        options.heaping = Heaping::Bases(vec![base]);
        let findings = format_findings(&diagnose(&column, &options).findings());
        assert_eq!(findings, format!("heaping on {base}"));
    }
}

#[test]
fn nearest_is_monotone_on_a_declared_step() {
    let table = read_case("uneven_counts");
    let mut options = Options::new(Decreasing);
    (options.method, options.step, options.max_change) = (Method::Nearest, Some(1.0), 1.0);
    let diagnosis = Diagnosis::new(&build_tally(&table), &options).unwrap();
    assert!((diagnosis.distance() - 0.40135).abs() < 1e-5, "{}", diagnosis.distance());
    assert_eq!(diagnosis.to_result().optimality, Some(Optimality::Exact));
    // Whole rows differ from the fractional optimum by up to 1.
    let repaired = diagnosis.plan().unwrap().redistribute(&table);
    assert!(repaired.array_windows().all(|[a, b]| b.1 <= a.1 + 1), "{repaired:?}");
}

#[test]
fn nearest_on_a_hidden_grid_is_not_labelled_exact() {
    let column = Population::new(F::Normal(170.0, 25.0), Converted(0.453_592_37, 0))
        .sample_column(50_000, &mut create_rng(5));
    let mut options = Options::new(Unimodal);
    options.method = Method::Nearest;
    let result = diagnose(&column, &options).to_result();
    assert!(result.conversion_period.is_some());
    assert_eq!(result.optimality, Some(Optimality::Local));
}

#[test]
fn point_mass_at_a_limit_is_a_cap_and_not_the_mode() {
    let concentrations = Population::new(F::LogNormal(-1.0, 1.5), Decimals(1))
        .sample_column(3_000, &mut create_rng(6));
    // Each pair is a detection limit and the value that is reported below it.
    for (limit, reported) in [(0.2, 0.14), (0.5, 0.25), (1.0, 0.71), (0.8, 0.8)] {
        let column: Vec<f64> =
            concentrations.iter().map(|&x| if x < limit { reported } else { x }).collect();
        for shape in [Unimodal, Decreasing] {
            let findings = detect_findings(&column, shape);
            let findings: Vec<_> = findings.iter().map(|it| (it.kind, it.from)).collect();
            assert_eq!(findings, [(Kind::Cap, reported)], "limit {limit}");
        }
    }
    let top_coded: Vec<f64> =
        AGES.sample_column(3_000, &mut create_rng(6)).iter().map(|age| age.min(45.0)).collect();
    let findings = detect_findings(&top_coded, Unimodal);
    assert_eq!(Vec::from_iter(findings.iter().map(|it| (it.kind, it.from))), [(Kind::Cap, 45.0)]);
}

#[test]
fn point_mass_at_the_origin_of_a_count_is_its_mode() {
    let counts =
        Population::new(F::Gamma(1.0, 6.0), Floor).sample_column(2_000, &mut create_rng(7));
    for origin in [0.0, 1.0] {
        let column: Vec<f64> = counts.iter().chain(&[0.0; 8_000]).map(|x| x + origin).collect();
        assert_eq!(detect_findings(&column, Unimodal), []);
    }
}

#[test]
fn half_of_a_detection_limit_is_spread_up_to_the_limit() {
    let column = expand_rows(&read_case("half_lod_narrow"));
    let mut options = Options::new(Unimodal);
    options.min = Some(0.0);
    let repaired = diagnose(&column, &options).plan().unwrap().apply(&column);
    let censored_count = column.iter().filter(|&&x| x == 1.0).count();
    let (imputed, uncensored) = repaired.split_at(censored_count);
    assert_eq!(uncensored, &column[censored_count..]);
    assert!(imputed.iter().all(|&x| (0.0..2.0).contains(&x) && x == round_to_decimals(x, 2)));
    // The density increases towards the limit.
    let (mean, sd) = compute_mean_and_sd(imputed);
    assert!(mean > 1.2 && sd > 0.3, "{mean} {sd}");
}
