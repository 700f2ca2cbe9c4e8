//! Public data sets, whose expected findings are model-labelled from their counts.

use serde_json::Value;

use crate::common::TestDirectory;
use crate::{format_findings, read_column, to_f64};

/// The result of `repair` on one public column.
struct RepairRun {
    directory: TestDirectory,
    status: i32,
    results: Vec<Value>,
}

impl RepairRun {
    fn run(file: &str, args: &str) -> Option<Self> {
        let directory = TestDirectory::with_shared_file(&format!("data/{file}.csv"))?;
        let run = directory.run(&format!("repair {file}.csv {args} -o out.csv --json"));
        let results = run.parse_json()["results"].as_array().unwrap().clone();
        Some(Self { directory, status: run.status, results })
    }

    fn list_findings(&self) -> Vec<String> {
        format_findings(&self.results[0])
    }

    fn has_findings(&self, expected: &[&str]) -> bool {
        expected.iter().all(|expected| self.list_findings().iter().any(|actual| actual == expected))
    }

    /// Returns the original value of each changed row.
    fn list_changed_values(&self) -> Vec<f64> {
        let name = self.results[0]["column"].as_str().unwrap();
        let [old, new] = [name, &format!("{name}_repaired")]
            .map(|name| read_column(&self.directory, "out.csv", name));
        old.into_iter()
            .zip(new)
            .filter(|(old, new)| old.to_bits() != new.to_bits())
            .map(|pair| pair.0)
            .collect()
    }
}

#[test]
fn undamaged_columns_are_consistent_and_unchanged() {
    for (file, args) in [
        ("randhie_visits", "--shape decreasing"),
        ("hedenfalk_p", "--shape decreasing"),
        ("flights_dep_delay", "--shape unimodal"),
        ("babies_sentinels", "-c wt --shape unimodal"),
        ("pima", "-c pregnancies --shape unimodal"),
        ("quakes_mag", "--shape unimodal"),
        ("weldon_dice_counts", "--counts count --shape log-concave"),
    ] {
        let Some(repaired) = RepairRun::run(file, args) else { return };
        assert_eq!((repaired.status, repaired.list_findings()), (0, vec![]), "{file}");
        assert_eq!(repaired.results[0]["rows_changed"], 0);
        assert_eq!(
            repaired.results[0]["missing"],
            if file == "flights_dep_delay" { 8_255 } else { 0 }
        );
    }
}

#[test]
fn repair_changes_exactly_the_sentinel_rows() {
    for (file, name, code, rows) in [
        ("babies_sentinels", "dht", 99.0, 492),
        ("babies_sentinels", "ht", 99.0, 22),
        ("babies_sentinels", "gestation", 999.0, 13),
        ("pima", "glucose", 0.0, 5),
        ("pima", "bmi", 0.0, 11),
        ("pima", "blood_pressure", 0.0, 35),
    ] {
        let Some(repaired) = RepairRun::run(file, &format!("-c {name} --shape unimodal")) else {
            return;
        };
        assert_eq!(repaired.list_findings(), [format!("sentinel {code}")], "{name}");
        assert_eq!(repaired.list_changed_values(), vec![code; rows]);
    }
    let Some(newcomb) = RepairRun::run("newcomb", "--shape normal") else { return };
    assert_eq!(newcomb.list_changed_values(), [-44.0, -2.0]);
}

#[test]
fn heaping_and_sentinels_are_detected_together() {
    for (file, name, expected) in [
        ("babies_sentinels", "dwt", &["sentinel 999", "heaping 5", "heaping 10"][..]),
        ("babies_sentinels", "wt1", &["sentinel 999", "heaping 5", "heaping 10"]),
    ] {
        let Some(repaired) = RepairRun::run(file, &format!("-c {name} --shape unimodal")) else {
            return;
        };
        let other_count =
            repaired.list_findings().iter().filter(|actual| !actual.starts_with("heaping")).count();
        assert!(
            repaired.has_findings(expected) && other_count == 1,
            "{name}: {:?}",
            repaired.list_findings()
        );
    }
}

#[test]
fn caps_are_reported_and_unchanged() {
    let Some(ages) = RepairRun::run("adult", "-c age --shape unimodal") else { return };
    assert_eq!((ages.list_findings(), ages.list_changed_values()), (vec!["cap 90".into()], vec![]));
    let Some(houses) = RepairRun::run("california_housing", "-c 1 --shape unimodal") else {
        return;
    };
    assert_eq!(houses.list_findings()[0], "cap 500001");
    assert_eq!(
        (&houses.results[0]["findings"][0]["observed"], &houses.results[0]["step"]),
        (&965.into(), &100.into())
    );
    assert!(!houses.list_changed_values().contains(&500_001.0));
}

#[test]
fn heaping_repair_preserves_true_modes_and_zeros() {
    let Some(hours) = RepairRun::run("adult", "-c hours_per_week --shape unimodal") else { return };
    let repaired = read_column(&hours.directory, "out.csv", "hours_per_week_repaired");
    let count_rows = |value: i32| repaired.iter().filter(|&&x| x == f64::from(value)).count();
    assert!(
        hours.has_findings(&["heaping 5"])
            && (1..100).all(|value| value == 40 || 5 * count_rows(value) < count_rows(40))
    );
    let Some(kept) = RepairRun::run("adult", "-c hours_per_week --shape unimodal --keep 40") else {
        return;
    };
    assert!(kept.has_findings(&["heaping 5"]) && !kept.list_changed_values().contains(&40.0));
    let Some(cigarettes) = RepairRun::run("smoke_cigs", "--shape decreasing") else { return };
    assert!(
        cigarettes.has_findings(&["heaping 5", "heaping 10"])
            && !cigarettes.list_changed_values().contains(&0.0)
    );
}

#[test]
fn deficits_are_reported_and_not_filled() {
    let Some(diamonds) = RepairRun::run("diamonds", "-c price --shape unimodal") else { return };
    assert!(
        diamonds.list_findings()[0] == "deficit 1455..1545" && diamonds.list_findings().len() <= 4
    );
    assert!((750.0..950.0).contains(&to_f64(&diamonds.results[0]["findings"][0]["expected"])));
    let prices = read_column(&diamonds.directory, "out.csv", "price_repaired");
    assert!(!prices.iter().any(|price| (1_455.0..=1_545.0).contains(price)));
    let Some(quakes) = RepairRun::run("quakes_mag", "--shape decreasing") else { return };
    assert_eq!(
        (quakes.list_findings(), quakes.list_changed_values()),
        (vec!["deficit 4..4.1".into()], vec![])
    );
}

#[test]
fn census_repair_removes_heaping_and_preserves_deficits() {
    let Some(india) = RepairRun::run("india_age_counts", "--counts count --shape unimodal") else {
        return;
    };
    assert!(india.has_findings(&["heaping 5", "heaping 10"]));
    let [ages, before, after] = ["age", "count", "count_repaired"]
        .map(|name| read_column(&india.directory, "out.csv", name));
    let compute_sum = |counts: &[f64], function: &dyn Fn(f64) -> f64| -> f64 {
        ages.iter().zip(counts).map(|(&age, count)| function(age) * count).sum()
    };
    let compute_whipple = |counts: &[f64]| {
        let adult = |age: f64| f64::from(u8::from((23.0..=62.0).contains(&age)));
        500.0 * compute_sum(counts, &|age| if age % 5.0 == 0.0 { adult(age) } else { 0.0 })
            / compute_sum(counts, &adult)
    };
    let total = compute_sum(&before, &|_| 1.0);
    assert_eq!((compute_sum(&after, &|_| 1.0), compute_whipple(&before).round()), (total, 293.0));
    assert!((95.0..=105.0).contains(&compute_whipple(&after)));
    assert!((compute_whipple(&after) - to_f64(&india.results[0]["after"]["whipple"])).abs() < 1e-6);
    assert!(
        (compute_sum(&after, &|age| age) - compute_sum(&before, &|age| age)).abs() / total < 0.25
    );

    let Some(russia) = RepairRun::run("russia2002_age_counts", "--counts count --shape unimodal")
    else {
        return;
    };
    assert!(russia.list_findings().iter().all(|actual| !actual.starts_with("heaping")));
    let is_wartime_deficit = |finding: &Value| {
        finding["kind"] == "deficit"
            && (54.0..=57.0).contains(&to_f64(&finding["from"]))
            && (60.0..=63.0).contains(&to_f64(&finding["to"]))
    };
    assert!(russia.results[0]["findings"].as_array().unwrap().iter().any(is_wartime_deficit));
}

#[test]
fn galton_heights_are_normal_except_for_heaping() {
    let Some(galton) = RepairRun::run("galton_heights", "-c height --by sex --shape normal") else {
        return;
    };
    assert_eq!(galton.results.len(), 2);
    for result in &galton.results {
        let mut actual = format_findings(result);
        actual.sort();
        assert_eq!(actual, ["heaping 0.5", "heaping 1"]);
    }
}

#[test]
fn biased_die_findings_name_its_faces() {
    let Some(die) = RepairRun::run("d20_rolls", "--shape uniform") else { return };
    assert!(die.list_findings()[0] == "excess 17" && die.has_findings(&["deficit 13"]));
}

#[test]
fn wrong_shape_is_refused_or_changes_nothing() {
    for (file, args) in [
        ("faithful", "-c eruptions --shape unimodal"),
        ("faithful", "-c eruptions --shape unimodal --method nearest"),
        ("flights_dep_delay", "--shape log-concave --heaping off"),
    ] {
        let Some(repaired) = RepairRun::run(file, args) else { return };
        match repaired.directory.path("out.csv").exists() {
            true => assert_eq!(repaired.results[0]["rows_changed"], 0, "{file}"),
            false => assert_eq!(repaired.status, 1, "{file}"),
        }
    }
}

#[test]
fn many_zeros_are_only_suspected() {
    let Some(skin) = RepairRun::run("pima", "-c skin_thickness --shape unimodal") else { return };
    assert_eq!(
        (skin.list_findings(), skin.list_changed_values()),
        (vec!["sentinel 0".into()], vec![])
    );
}

#[test]
fn heights_in_other_units_are_reported_and_not_redrawn() {
    let Some(heights) = RepairRun::run("reported_heights_dirty", "--shape unimodal") else {
        return;
    };
    assert!(heights.has_findings(&["scale 5..7", "scale 150..214"]));
    assert!(
        heights
            .list_changed_values()
            .iter()
            .all(|value| !(5.0..=7.0).contains(value) && *value < 150.0)
    );
    assert_eq!(heights.results[0]["unreadable_cells"][1]["text"], "165cm");
}
