//! Model serialization, sampling, and the treatment of values absent from the fitted data.

use proptest::prelude::*;
use sampcorr::repair::{
    BatchChanges, Correction, Diagnosis, Imputer, MarginalImputer, Model, ModelError, Options,
    Plan, SelectedRow, TableModel, Tally,
};
use sampcorr::shape::Shape;

use crate::inputs::{build_config, build_tally, expand_rows, generate_options, generate_tables};
use crate::simulate::{Family, Population, Rounding, create_rng, diagnose};

/// Builds the model of `diagnosis`, and serializes and parses it. `None` if the repair is refused.
fn round_trip_model(diagnosis: &Diagnosis, options: &Options) -> Option<Model> {
    let model = Model::new("x", None, options, vec![Correction::new(None, diagnosis).ok()?]);
    let json = model.to_json();
    Some(Model::from_json(json.as_bytes()).unwrap_or_else(|error| panic!("{error}:\n{json}")))
}

fn sample_values(model: &Model, count: usize) -> Vec<f64> {
    model.sampler(None, 1).unwrap().draw(count)
}

/// Asserts that resampling `values` as a batch equals resampling each row, and obeys `plan`'s rules.
fn assert_batch_matches_single_rows(plan: &Plan, values: &[f64]) {
    let get_record = |index: usize| (index as u64).wrapping_mul(u64::MAX / 7);
    let [mut actual, mut expected, mut single] = <[BatchChanges; 3]>::default();
    actual.resample_rows(values, |_| plan, get_record, &MarginalImputer);
    for (index, &value) in values.iter().enumerate().filter(|row| row.1.is_finite()) {
        let rule = plan.get_rule(value);
        single.resample_rows(&[value], |_| plan, |_| get_record(index), &MarginalImputer);
        assert!(single.changed.is_empty() || !rule.is_fixed());
        expected.changed.extend(single.changed.iter().map(|&(_, new)| (index, new)));
        expected.unseen.extend(rule.is_unseen().then_some(index));
        single.reject_rows(&[value], |_| plan, |_| get_record(index));
        assert!(single.changed.len() == 1 || rule.contamination_probability() < 1.0);
    }
    assert_eq!(actual, expected);
}

#[test]
fn imputer_supplies_the_values_of_the_selected_rows() {
    /// Returns the largest value of the posterior in even rows, and the smallest in odd ones.
    struct ExtremeImputer;
    impl Imputer for ExtremeImputer {
        fn impute_value(&self, SelectedRow { index, posterior, .. }: SelectedRow) -> f64 {
            posterior.bins()[if index % 2 == 0 { posterior.bins().len() - 1 } else { 0 }].low
        }
    }
    let values = [66.0, 67.0, 68.0, 68.0, 69.0, 69.0, 69.0, 70.0, 70.0, 71.0, 999.0].repeat(20);
    let plan = diagnose(&values, &Options::new(Shape::Unimodal)).plan().unwrap();
    let mut changes = BatchChanges::default();
    changes.resample_rows(&values[..22], |_| &plan, |index| index as u64, &ExtremeImputer);
    assert_eq!(changes.changed, [(10, 71.0), (21, 66.0)]);
}

proptest! {
    #![proptest_config(build_config(400))]

    #[test]
    fn deserialized_model_matches_diagnosis_on_fitted_rows(
        table in generate_tables(), mut options in generate_options(), seed: u64, capacity in prop_oneof![Just(1000), 2..40_usize],
    ) {
        options.seed = seed;
        let mut tally = build_tally(&table);
        // Sentinels and bounds require a refinement pass over a binned tally, which this test omits.
        if options.sentinels.is_empty() && options.min.or(options.max).is_none() {
            tally.shrink_to(capacity);
        }
        let Ok(diagnosis) = Diagnosis::new(&tally, &options) else { return Ok(()) };
        let Some(model) = round_trip_model(&diagnosis, &options) else { return Ok(()) };
        let (direct, stored) = (diagnosis.plan().unwrap(), model.plan(&model.groups()[0], seed));
        let unsaved = Correction::new(None, &diagnosis).unwrap();
        prop_assert_eq!(model.groups()[0].detection(), unsaved.detection());
        prop_assert_eq!(stored.apply(&expand_rows(&table)), direct.apply(&expand_rows(&table)));
        let list_neighbors = |row: &(f64, u64)| [row.0, row.0.next_up(), row.0 * 1.01, -row.0, f64::NAN];
        let values = table.iter().flat_map(list_neighbors).chain([f64::NEG_INFINITY]).collect::<Vec<_>>().repeat(9);
        assert_batch_matches_single_rows(&stored, &values);
        assert_batch_matches_single_rows(&direct, &values);
        let table: Vec<_> = table.into_iter().filter(|row| row.1 > 0).collect();
        prop_assert_eq!(stored.redistribute(&table), direct.redistribute(&table));
        for &(value, _) in &table {
            let (a, b) = (stored.get_rule(value), direct.get_rule(value));
            prop_assert!(!a.is_unseen(), "{value}");
            prop_assert_eq!((a.weight(), a.contamination_probability()), (b.weight(), b.contamination_probability()));
        }
    }

    #[test]
    fn mutated_model_is_rejected_or_yields_finite_values(
        position: prop::sample::Index,
        replacement in prop::sample::select(vec!["0", "-1", "0.5", "3", "1e139", "1e308", "-1e308", "1e-320", "null", "[]"]),
    ) {
        let is_digit = |c: char| c.is_ascii_digit() || ".-".contains(c);
        let starts: Vec<usize> = (1..VERSION_1_JSON.len())
            .filter(|&i| VERSION_1_JSON[i..].starts_with(is_digit) && VERSION_1_JSON[..i].ends_with([' ', '[']))
            .collect();
        let start = *position.get(&starts);
        let suffix = VERSION_1_JSON[start..].trim_start_matches(is_digit);
        let text = [&VERSION_1_JSON[..start], replacement, suffix].concat();
        let Ok(model) = Model::from_json(text.as_bytes()) else { return Ok(()) };
        for group in model.groups() {
            let values: Vec<f64> = group.observed().bins().iter().map(|bin| bin.low).collect();
            prop_assert!(model.plan(group, 0).apply(&values.repeat(5)).iter().all(|x| x.is_finite()));
        }
        prop_assert!(sample_values(&model, 100).iter().all(|x| x.is_finite()));
    }

    #[test]
    fn tally_round_trips_through_json(table in generate_tables(), other_table in generate_tables(), capacity in 2..100_usize) {
        let mut original = build_tally(&table);
        original.shrink_to(capacity);
        let mut deserialized: Tally = serde_json::from_str(&serde_json::to_string(&original).unwrap()).unwrap();
        prop_assert_eq!(deserialized.bins(), original.bins());
        original.merge(build_tally(&other_table));
        deserialized.merge(build_tally(&other_table));
        prop_assert_eq!(deserialized.bins(), original.bins());
    }
}

/// Generates integers with mean 100, with no values from 108 to 110 and with the code 999.
fn generate_damaged_column() -> Vec<f64> {
    let mut values = Population::new(Family::Normal(100.0, 10.0), Rounding::Decimals(0))
        .sample_column(40_000, &mut create_rng(1));
    values.retain(|value| !(108.0..=110.0).contains(value));
    values.extend([999.0; 400]);
    values
}

#[test]
fn unseen_values_are_unchanged_unless_options_exclude_them() {
    let mut options = Options::new(Shape::Normal);
    (options.min, options.sentinels) = (Some(0.0), vec![777.0, 100.5]);
    // Filling the deficit resamples a fraction of the rows at every fitted value.
    options.fix.push(sampcorr::repair::Kind::Deficit);
    let model =
        round_trip_model(&diagnose(&generate_damaged_column(), &options), &options).unwrap();
    let plan = model.plan(&model.groups()[0], 0);
    for value in [0.0, 30.0, 500.0, 998.0, 9999.0, f64::MAX] {
        let rule = plan.get_rule(value);
        assert!(rule.is_unseen() && rule.weight() == 1.0 && rule.is_fixed(), "{value}");
        assert_eq!(plan.apply(&[value; 500]), [value; 500]);
        assert_eq!(plan.redistribute(&[(value, 500)]), [(value, 500)]);
    }
    for value in [999.0, 777.0, 100.5, -0.01, f64::MIN] {
        let (rule, new) = (plan.get_rule(value), plan.apply(&[value; 500]));
        assert!(
            !rule.is_unseen() && rule.weight() == 0.0 && rule.contamination_probability() == 1.0,
            "{value}"
        );
        assert!(new.iter().all(|new| (50.0..150.0).contains(new) && new.fract() == 0.0));
    }
}

#[test]
fn samples_follow_true_distribution_including_deficit() {
    let options = Options::new(Shape::Normal);
    let diagnosis = diagnose(&generate_damaged_column(), &options);
    let values = sample_values(&round_trip_model(&diagnosis, &options).unwrap(), 1_000_000);
    let compute_pmf = |values: &[f64]| {
        let mut pmf = vec![0.0; 1000];
        values.iter().for_each(|&value| pmf[value as usize] += 1.0 / values.len() as f64);
        pmf
    };
    let compute_total_variation =
        |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0;
    let cdf = |x: f64| Family::Normal(100.0, 10.0).cdf(x);
    let expected: Vec<f64> =
        (0..1000).map(f64::from).map(|x| cdf(x + 0.5) - cdf(x - 0.5)).collect();
    // An undamaged sample of 40,000 rows has a total variation distance of about 0.014.
    assert!(compute_total_variation(&compute_pmf(&values), &expected) < 0.02);
    assert!(
        (compute_total_variation(&compute_pmf(&values), &compute_pmf(&generate_damaged_column()))
            - diagnosis.distance())
        .abs()
            < 0.003
    );
}

#[test]
fn imputed_values_have_the_precision_of_the_column() {
    for digit_count in [4, 9, 13, 14, 15] {
        let population =
            Population::new(Family::Normal(3.0, 1.0), Rounding::SignificantDigits(digit_count));
        let mut values = population.sample_column(3000, &mut create_rng(2));
        values.extend([999.0; 300]);
        let repaired =
            diagnose(&values, &Options::new(Shape::Unimodal)).plan().unwrap().apply(&values);
        assert!(
            repaired.iter().all(|&new| new < 999.0 && population.round_value(new) == new),
            "{digit_count}"
        );
    }
}

#[test]
fn spike_is_recounted_in_binned_new_data() {
    let generate_column = |row_count: usize, repeat_count: usize| {
        let mut values = Population::new(Family::Normal(0.0, 1.0), Rounding::Exact)
            .sample_column(row_count, &mut create_rng(3));
        values.extend(vec![1.2345; repeat_count]);
        values
    };
    let options = Options::new(Shape::Unimodal);
    let model =
        round_trip_model(&diagnose(&generate_column(20_000, 500), &options), &options).unwrap();
    let new: Tally = generate_column(400_000, 3000).into_iter().collect();
    assert_eq!(new.distinct_count(), None);
    let finding = model.groups()[0].recount_findings(&(&new).into()).findings[0].finding;
    assert!(finding.from == 1.2345 && (finding.observed - 3000.0).abs() < 60.0, "{finding:?}");
}

/// A version 1 model file. Every release must read it, so it must not be edited.
const VERSION_1_JSON: &str = include_str!("model-v1.json");

#[test]
fn version_1_model_reproduces_its_draws_before_and_after_saving() {
    let model = Model::from_json(VERSION_1_JSON.as_bytes()).unwrap();
    assert_version_1_draws(&model);
    assert_version_1_draws(&Model::from_json(model.to_json().as_bytes()).unwrap());
}

fn assert_version_1_draws(model: &Model) {
    let names = (model.column(), model.by(), model.shape(), model.seed());
    assert_eq!(names, ("x", &["g".to_owned()][..], Some("unimodal"), 7));
    let repair_values = |(group, values): (usize, [f64; 4])| {
        model.plan(&model.groups()[group], model.seed()).apply(&values)
    };
    let inputs = [
        (0, [999.0; 4]),
        (1, [999.0; 4]),
        (2, [999.0, 0.0, 777.0, 5000.0]),
        (3, [50.0, 50.0, 55.0, 60.0]),
        (4, [999.0; 4]),
    ];
    let expected = [
        [168.0, 155.0, 173.0, 170.0],
        [11.4, 13.0, 30.4, 21.5],
        [28.0, 0.0, 35.0, 5000.0],
        [50.0, 51.0, 55.0, 60.0],
        [9.203851210316836, 8.772330886142926, 11.002306902853343, 9.26206227768993],
    ];
    assert_eq!(inputs.map(repair_values), expected);
}

/// A version 2 model file, with weights and predictors. It must not be edited either.
const VERSION_2_JSON: &str = include_str!("model-v2.json");

#[test]
fn version_2_model_round_trips_and_reproduces_its_draws() {
    let model = TableModel::from_json(VERSION_2_JSON.as_bytes()).unwrap();
    assert!(model.to_json() == VERSION_2_JSON);
    assert_eq!((model.by().join(" "), model.weights()), ("g h".into(), Some("w")));
    let repair_values = |slot: usize, values: &[f64]| {
        let column = &model.columns()[slot];
        column.plan(&column.groups()[0], column.seed()).apply(values)
    };
    let imputed = repair_values(0, &[999.0, 999.0, f64::NAN, 999.0, 25.0]);
    assert_eq!(imputed, [26.0, 27.0, 24.0, 28.0, 25.0]);
    assert!(
        matches!(repair_values(1, &[77.0, 88.0, 5.0])[..], [blank, 3.0, 5.0] if blank.is_nan())
    );
    let error = Model::from_json(VERSION_2_JSON.as_bytes()).unwrap_err();
    assert_eq!(error, ModelError::SeveralColumns(2));
}

#[test]
fn invalid_version_2_model_is_rejected_with_its_cause() {
    for (from, to, expected_cause) in [
        ("\"Declared\"", "\"Guessed\"", "unknown reason \"Guessed\""),
        ("\"group\": \"a,1\"", "\"group\": \"b,1\"", "the same groups"),
        ("\"delta\": 0.01", "\"delta\": 1", "in column \"x\", \"delta\" must be"),
        ("\"to\": 77.0,\n                \"treatment\"", "\"to\": 99.0, \"treatment\"", "disjoint"),
    ] {
        assert!(VERSION_2_JSON.contains(from), "{from}");
        let json = VERSION_2_JSON.replacen(from, to, 1);
        let message = TableModel::from_json(json.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(expected_cause), "{message}");
    }
}

#[test]
fn invalid_model_is_rejected_with_its_cause() {
    let parse_error = |text: &str| Model::from_json(text.as_bytes()).unwrap_err();
    for text in ["", "id,x\n1,2\n", "[1]", "{\"results\": []}"] {
        assert_eq!(parse_error(text), ModelError::Foreign);
    }
    let newer = "{\"format\": \"sampcorr model\", \"version\": 3, \"parts\": 5}";
    assert_eq!(parse_error(newer), ModelError::Newer(3));
    for (from, to, expected_cause) in [
        ("\"version\": 1", "\"version\": 0", "no \"version\""),
        ("\"seed\": 7,", "", "missing field `seed`"),
        ("\"fills\"", "\"fils\"", "unknown field `fils`"),
        ("\"unimodal\"", "\"bimodal\"", "no shape \"bimodal\""),
        ("\"group\": \"gap\"", "\"group\": \"heaps\"", "distinct labels"),
        ("[999, 999, 0]", "[999, 999, -1]", "multipliers non-negative at line"),
        ("[999, 20]", "[999, -20]", "0 or more rows at line"),
        ("[999, 20]", "[999, 21]", "add up to \"rows\""),
        ("\"step\": 1\n", "\"step\": 0\n", "the grid's steps"),
    ] {
        assert!(VERSION_1_JSON.contains(from), "{from}");
        let message = parse_error(&VERSION_1_JSON.replacen(from, to, 1)).to_string();
        assert!(
            message.starts_with("is a damaged model") && message.contains(expected_cause),
            "{message}"
        );
    }
    assert!(
        parse_error(&VERSION_1_JSON[..VERSION_1_JSON.len() / 2])
            .to_string()
            .contains("EOF while parsing")
    );
}

#[test]
fn batch_repair_of_continuous_column_matches_single_rows() {
    use rand::RngExt;

    let mut rng = create_rng(1);
    let mut generate_value = |row: u32| match row % 40 {
        0 => -999.0,
        1 => 1.4321,
        _ => rng.random::<f64>() + rng.random::<f64>(),
    };
    let mut values: Vec<f64> = (0..40_000).map(&mut generate_value).collect();
    let options = Options::new(Shape::Unimodal);
    let diagnosis = Diagnosis::new(&values.iter().copied().collect(), &options).unwrap();
    let model = round_trip_model(&diagnosis, &options).unwrap();
    let (low, high) = diagnosis.inlier_range().unwrap();
    let edges = [low, high, 1.4321, -999.0].map(|x: f64| [x.next_down(), x, x.next_up()]);
    values.splice(300..300, edges.into_iter().flatten().chain([f64::NAN, f64::INFINITY, 7.0]));
    for seed in [0, 1, 0] {
        let plan = model.plan(&model.groups()[0], seed);
        assert_batch_matches_single_rows(&plan, &values);
        let fresh = round_trip_model(&diagnosis, &options).unwrap();
        assert_eq!(
            fresh.plan(&fresh.groups()[0], seed).apply(&values[..300]),
            plan.apply(&values[..300])
        );
    }
    assert_batch_matches_single_rows(&diagnosis.plan().unwrap(), &values);
}

#[test]
fn imputed_values_keep_full_precision_where_bin_edges_need_many_digits() {
    let population = Population::new(Family::Normal(1e7, 1.0), Rounding::Exact);
    let mut values = population.sample_column(3000, &mut create_rng(2));
    values.extend([-999.0; 300]);
    let repaired = diagnose(&values, &Options::new(Shape::Unimodal)).plan().unwrap().apply(&values);
    let has_few_digits = |value: &&f64| format!("{value:.14e}").parse() == Ok(**value);
    assert!(repaired[3000..].iter().filter(has_few_digits).count() < 30);
}
