//! Tests of roles, codes and confidences, which need no shape.

use proptest::prelude::*;
use rand::RngExt;
use sampcorr::repair::{
    ColumnDescription, Diagnosis, Kind, Options, Reason, Role, ScreenedColumn, Treatment,
    screen_table,
};
use sampcorr::shape::Shape;

use crate::inputs::{build_config, build_tally, expand_rows, generate_tables};
use crate::simulate::{Family, Population, Rounding, create_rng, diagnose};

type Table = Vec<(f64, u64)>;

const HEIGHTS: Population = Population::new(Family::Normal(170.0, 10.0), Rounding::Decimals(0));
const WEIGHTS: Population = Population::new(Family::LogNormal(4.3, 0.2), Rounding::Decimals(1));

/// Returns the levels 1, 2, … with `counts`, followed by the rows of `other_values`.
fn create_levels(counts: &[u64], other_values: &[(f64, u64)]) -> Table {
    (1..).map(f64::from).zip(counts.iter().copied()).chain(other_values.iter().copied()).collect()
}

fn sample_table(population: Population, other_values: &[(f64, u64)]) -> Table {
    let values = population.sample_column(2_000, &mut create_rng(1)).into_iter();
    values.map(|value| (value, 1)).chain(other_values.iter().copied()).collect()
}

fn describe_column(name: &str) -> ColumnDescription {
    ColumnDescription { name: name.into(), ..ColumnDescription::default() }
}

/// Diagnoses the first of `columns`, with the others as evidence.
fn diagnose_first(columns: &[(ColumnDescription, Table)], options: &Options) -> Diagnosis {
    let tallies: Vec<_> = columns.iter().map(|(_, table)| build_tally(table)).collect();
    let screened = (columns.iter().zip(&tallies)).map(|((description, _), tally)| ScreenedColumn {
        description,
        tally,
        options,
    });
    let screenings = screen_table(&screened.collect::<Vec<_>>());
    Diagnosis::with_screening(&tallies[0], options, &screenings[0]).unwrap()
}

/// Lists the minimum value and the treatment of each repaired finding, in ascending order.
fn list_repairs(diagnosis: &Diagnosis) -> Vec<(f64, Treatment)> {
    let statuses = diagnosis.to_result().findings.into_iter().filter(|it| it.is_repaired);
    let mut repairs: Vec<_> = statuses.map(|it| (it.finding.from, it.treatment)).collect();
    repairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    repairs
}

fn list_default_repairs(name: &str, table: Table) -> Vec<(f64, Treatment)> {
    list_repairs(&diagnose_first(&[(describe_column(name), table)], &Options::default()))
}

#[test]
fn codes_are_imputed_in_measurements_and_blanked_in_categories() {
    use Treatment::{Blank, Impute};
    let cases = [
        (
            sample_table(HEIGHTS, &[(7777.0, 1), (9999.0, 40)]),
            vec![(7777.0, Impute), (9999.0, Impute)],
        ),
        (sample_table(WEIGHTS, &[(999.9, 1), (-9.0, 3)]), vec![(-9.0, Impute), (999.9, Impute)]),
        (sample_table(HEIGHTS, &[(999.0, 1_500)]), vec![(999.0, Blank)]),
        (sample_table(HEIGHTS, &[(888.0, 30)]), vec![(888.0, Blank)]),
        (sample_table(HEIGHTS, &[(1e6, 4)]), vec![(1e6, Impute)]),
        (create_levels(&[900, 1_100], &[(7.0, 1), (9.0, 12)]), vec![(7.0, Blank), (9.0, Blank)]),
        (create_levels(&[50, 90, 300, 200, 150], &[(9.0, 1)]), vec![(9.0, Blank)]),
    ];
    for (table, expected) in cases {
        assert_eq!(list_default_repairs("x", table), expected);
    }
}

#[test]
fn conventional_values_among_the_data_are_not_codes() {
    let prices = [19.0, 29.0, 49.0, 79.0, 99.0, 149.0, 199.0, 249.0, 399.0, 499.0, 999.0];
    let tables = [
        create_levels(&[100; 9], &[]),
        create_levels(&[40; 99], &[]),
        create_levels(&[900, 300, 90, 20, 6, 2, 1], &[(9.0, 1)]),
        [1.0, 3.0, 5.0, 7.0, 9.0].map(|level| (level, 200)).into(),
        (-6..6).map(|level| (f64::from(level), 150)).collect(),
        vec![(-1.0, 300), (0.0, 500), (1.0, 320)],
        prices.map(|price| (price, 30)).into(),
    ];
    let coded = (describe_column("other"), sample_table(HEIGHTS, &[(999.0, 9), (-9.0, 9)]));
    for table in tables {
        let columns = [(describe_column("x"), table), coded.clone(), coded.clone()];
        assert_eq!(
            list_repairs(&diagnose_first(&columns, &Options::default())),
            [],
            "{:?}",
            columns[0].1
        );
    }
}

#[test]
fn other_columns_confirm_an_ambiguous_code() {
    let siblings = create_levels(&[900, 800, 500, 300, 100, 50, 20, 9], &[(0.0, 400), (-1.0, 150)]);
    let mut columns = vec![(describe_column("siblings"), siblings)];
    let alone = diagnose_first(&columns, &Options::default());
    assert_eq!((list_repairs(&alone), alone.findings()[0].reason), (vec![], Reason::PossibleCode));
    columns.extend(vec![(describe_column("other"), sample_table(HEIGHTS, &[(999.0, 9)])); 2]);
    assert_eq!(
        diagnose_first(&columns, &Options::default()).findings()[0].reason,
        Reason::SharedCode
    );
}

#[test]
fn zeros_are_codes_only_if_few_and_impossible() {
    let repairs = list_default_repairs("glucose", sample_table(HEIGHTS, &[(0.0, 20)]));
    assert_eq!(repairs, [(0.0, Treatment::Impute)]);
    assert_eq!(list_default_repairs("x", sample_table(HEIGHTS, &[(0.0, 900)])), []);
    assert_eq!(list_default_repairs("hours", sample_table(HEIGHTS, &[(0.0, 20)])), []);
}

#[test]
fn true_zeros_are_drawn_in_proportion_and_do_not_block_a_code() {
    let column = expand_rows(&sample_table(HEIGHTS, &[(0.0, 2_000), (9999.0, 1_000)]));
    for options in [Options::default(), Options::new(Shape::Unimodal)] {
        let repaired = diagnose(&column, &options).plan().unwrap().apply(&column);
        assert_eq!(repaired[..4_000], column[..4_000]);
        let zero_count = repaired[4_000..].iter().filter(|&&value| value == 0.0).count();
        assert!((440..560).contains(&zero_count), "{zero_count}");
    }
}

#[test]
fn declared_code_is_repaired_under_a_wrong_shape() {
    let skewed = Population::new(Family::LogNormal(0.0, 1.0), Rounding::Decimals(2));
    let column = expand_rows(&sample_table(skewed, &[(500.0, 30)]));
    let mut options = Options::new(Shape::Increasing);
    options.sentinels = vec![500.0];
    let repaired = diagnose(&column, &options).plan().unwrap().apply(&column);
    assert!(!repaired.contains(&500.0));
}

#[test]
fn decimal_slips_are_converted_back() {
    let mut rng = create_rng(2);
    let true_values = WEIGHTS.sample_column(5_000, &mut rng);
    let add_slip =
        |&value: &f64| if rng.random_bool(0.02) { (value * 10.0).round() } else { value };
    let column: Vec<f64> = true_values.iter().map(add_slip).collect();
    let diagnosis = diagnose(&column, &Options::default());
    assert_eq!(diagnosis.findings()[0].factor, Some(0.1));
    assert_eq!(diagnosis.plan().unwrap().apply(&column), true_values);
}

#[test]
fn unrelated_cluster_and_single_extreme_are_left() {
    let larger = Population::new(Family::Normal(420.0, 8.0), Rounding::Decimals(1));
    let cluster: Table = sample_table(larger, &[]).into_iter().take(100).collect();
    assert_eq!(list_default_repairs("x", sample_table(WEIGHTS, &cluster)), []);
    let extreme =
        diagnose(&expand_rows(&sample_table(WEIGHTS, &[(23_456.7, 1)])), &Options::default());
    assert_eq!((extreme.findings()[0].kind, list_repairs(&extreme)), (Kind::Outlier, vec![]));
}

#[test]
fn declarations_override_the_screening() {
    let table = create_levels(&[60; 30], &[(77.0, 20), (88.0, 1_800), (97.0, 5), (99.0, 400)]);
    let mut options = Options::default();
    (options.recode, options.not_applicable, options.keep) =
        (vec![(88.0, 0.0)], vec![77.0], vec![97.0]);
    let column = expand_rows(&table);
    let repaired = diagnose(&column, &options).plan().unwrap().apply(&column);
    let select_rows =
        |code| column.iter().zip(&repaired).filter(move |it| *it.0 == code).map(|it| *it.1);
    assert!(select_rows(88.0).all(|value| value == 0.0) && select_rows(77.0).all(f64::is_nan));
    assert!(
        select_rows(97.0).all(|value| value == 97.0)
            && select_rows(99.0).all(|value| value <= 30.0)
    );
    assert!((160..240).contains(&select_rows(99.0).filter(|&value| value == 0.0).count()));
}

#[test]
fn value_labels_are_evidence() {
    let labels =
        [(30.0, "30 or more"), (31.0, "Don't know"), (32.0, "NOT APPLICABLE"), (99.0, "Never")];
    let description = ColumnDescription {
        value_labels: labels.map(|(value, label)| (value, label.into())).into(),
        missing_ranges: vec![33.0..=40.0],
        ..describe_column("days")
    };
    let table = create_levels(&[50; 34], &[(99.0, 10)]);
    let diagnosis = diagnose_first(&[(description, table)], &Options::default());
    use Treatment::{Blank, Impute};
    assert_eq!(
        list_repairs(&diagnosis),
        [(31.0, Impute), (32.0, Blank), (33.0, Impute), (34.0, Impute)]
    );
    assert!(
        diagnosis.findings().iter().any(|it| (it.from, it.reason) == (30.0, Reason::LabelledCap))
    );
}

#[test]
fn roles_follow_values_and_names() {
    let weights = Population::new(Family::LogNormal(0.0, 0.6), Rounding::Decimals(6));
    let cases = [
        ("x", create_levels(&[1; 500], &[]), Role::Identifier),
        ("customerId", sample_table(HEIGHTS, &[]), Role::Identifier),
        ("paid", sample_table(HEIGHTS, &[]), Role::Measurement),
        ("weight", sample_table(WEIGHTS, &[]), Role::Measurement),
        ("final_weight", sample_table(weights, &[]), Role::Weight),
        ("rating", create_levels(&[90; 5], &[(9.0, 4)]), Role::Category),
        ("x", (1990..2020).map(|year| (f64::from(year), 1)).collect(), Role::Calendar),
    ];
    for (name, table, expected) in cases {
        let role = diagnose_first(&[(describe_column(name), table)], &Options::default()).role();
        assert_eq!(role, expected, "{name}");
    }
}

proptest! {
    #![proptest_config(build_config(200))]

    #[test]
    fn default_repair_is_never_refused_and_changes_only_confirmed_values(table in generate_tables()) {
        let diagnosis = Diagnosis::new(&build_tally(&table), &Options::default()).unwrap();
        let (column, findings) = (expand_rows(&table), diagnosis.findings());
        for (&old, new) in column.iter().zip(diagnosis.plan().unwrap().apply(&column)) {
            let is_confirmed = findings.iter().any(|it| it.is_confirmed() && it.covers(old));
            prop_assert_eq!(old != new, is_confirmed, "{} became {}", old, new);
        }
    }
}
