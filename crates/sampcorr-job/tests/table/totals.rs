//! Rows of totals are excluded wherever they are, and ordinary rows never are.

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use sampcorr_job::Action;

use super::rewriting::{create_sentinel_options, repair_table};
use super::*;

fn generate_heights(row_count: usize) -> Vec<i64> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    (0..row_count).map(|_| rng.random_range(150..200)).collect()
}

fn format_rows(values: &[i64]) -> String {
    values.iter().map(|value| format!("P,{value}\n")).collect()
}

fn format_total(label: &str, values: &[i64]) -> String {
    format!("{label},{}\n", values.iter().sum::<i64>())
}

/// Returns the values that are read from the column `x` of `text`, with their counts.
fn read_counts(text: &str) -> Vec<(f64, u64)> {
    list_counts(&count_columns(&open_table(text).unwrap(), "x").unwrap().columns[0].groups[0])
}

#[test]
fn totals_are_excluded_at_any_position_and_with_any_label() {
    for (row_count, group_size) in [(60, 5), (60, 20), (12_000, 30), (150_000, 50_000)] {
        let values = generate_heights(row_count);
        let rows = format_rows(&values);
        let expected = read_counts(&format!("name,x\n{rows}"));
        for label in ["Total", "Gesamt", "Kokku", ""] {
            let total = format_total(label, &values);
            let groups = || values.chunks(group_size);
            let below: String =
                groups().map(|g| format_rows(g) + &format_total(label, g)).collect();
            let above: String =
                groups().map(|g| format_total(label, g) + &format_rows(g)).collect();
            let layouts = [
                format!("{rows}{total}"),
                format!("{rows}{total}\nSource: ONS\n"),
                format!("{total}{rows}"),
                format!("{total}{rows}{total}"),
                below.clone(),
                format!("{below}{total}"),
                above.clone(),
                format!("{total}{above}"),
                format!("{above}{total}"),
            ];
            for (index, layout) in layouts.iter().enumerate() {
                let actual = read_counts(&format!("name,x\n{layout}"));
                assert!(actual == expected, "{row_count}/{group_size}, {label:?}, layout {index}");
            }
        }
    }
}

#[test]
fn leading_total_of_a_table_longer_than_the_lookahead_is_excluded() {
    let values = generate_heights(800_000);
    let rows = format_rows(&values);
    let expected = read_counts(&format!("name,x\n{rows}"));
    assert_eq!(read_counts(&format!("name,x\n{}{rows}", format_total("", &values))), expected);
    let with_sentinel = read_counts(&format!("name,x\nP,9999999999\n{rows}"));
    assert_eq!(with_sentinel.last(), Some(&(9999999999.0, 1)));
}

#[test]
fn total_may_be_rounded_or_omit_sentinels() {
    let values = generate_heights(60);
    let (rows, sum) = (format_rows(&values), values.iter().sum::<i64>());
    let expected = read_counts(&format!("name,x\n{rows}P,999\n"));
    for total in [format!(",{}", sum + 999 + 2), format!("Sum:,{sum}")] {
        assert_eq!(read_counts(&format!("name,x\n{rows}P,999\n{total}\nNote\n")), expected);
    }
}

#[test]
fn totals_are_copied_and_do_not_change_the_draws() {
    let mut values = generate_heights(120_000);
    values.iter_mut().step_by(7).for_each(|value| *value = 99);
    let repair = |rows: &str, action, thread_count| {
        let table = open_table(format!("name,x\n{rows}")).unwrap();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        let output =
            pool.install(|| repair_table(&table, "x", &create_sentinel_options(), action).0);
        (String::from_utf8(output).unwrap(), table.notes())
    };
    let groups = || values.chunks(30_000);
    let rows: String = groups().map(|g| format_rows(g) + &format_total("Kokku", g)).collect();
    for (action, line_end) in [(Action::Append, ",\n"), (Action::Replace, "\n")] {
        let (without_totals, _) = repair(&format_rows(&values), action, 1);
        let mut lines = without_totals.split_inclusive('\n');
        let mut expected = lines.next().unwrap().to_owned();
        for group in groups() {
            expected.extend(lines.by_ref().take(group.len()));
            expected += &format_total("Kokku", group).replace('\n', line_end);
        }
        for thread_count in [1, 3] {
            let (output, notes) = repair(&rows, action, thread_count);
            assert!(output == expected, "{action:?} on {thread_count} threads");
            assert!(notes[0].ends_with("(lines 30002, 60003, 90004, 120005)"), "{notes:?}");
        }
    }
}

#[test]
fn ordinary_rows_are_never_excluded() {
    let count_rows = |text: &str| read_counts(text).iter().map(|bin| bin.1).sum::<u64>();
    let assert_all_read = |values: &[i64]| {
        let row_count = count_rows(&format!("name,x\n{}", format_rows(values)));
        assert_eq!(row_count, values.len() as u64, "{values:?}");
    };
    assert_all_read(&Vec::from_iter(1..200));
    assert_all_read(&Vec::from_iter((0..40).map(|power| 1 << power)));
    assert_all_read(&Vec::from_iter((0..40).rev().map(|power| 1 << power)));
    assert_all_read(&[vec![37; 27], vec![999], vec![37; 27]].concat());

    let distributions: [fn(&mut ChaCha8Rng) -> i64; 6] = [
        |rng| rng.random_range(0..4),
        |rng| rng.random_range(-50..=50),
        |rng| (10.0 / rng.random::<f64>()) as i64,
        |rng| (rng.random::<f64>() * 9.0).exp() as i64,
        |rng| if rng.random_bool(0.1) { 999 } else { rng.random_range(50..90) },
        |rng| rng.random_range(150..200) * if rng.random_bool(0.02) { 10 } else { 1 },
    ];
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for trial in 0..3000 {
        let row_count = rng.random_range(10..200);
        let mut values = Vec::from_iter((0..row_count).map(|_| distributions[trial % 6](&mut rng)));
        if trial % 5 == 0 {
            values.sort_unstable();
        }
        assert_all_read(&values);
    }

    let rows = format_rows(&generate_heights(60));
    for row in ["Sum,171\n", "Total,199\n", "Total cholesterol,240\n"] {
        for layout in [[row, &rows].concat(), [&rows, row].concat()] {
            assert_eq!(count_rows(&format!("name,x\n{layout}")), 61, "{row}");
        }
    }
}
