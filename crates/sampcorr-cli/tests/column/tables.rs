//! Repairs of several columns, their models, their changed cells and their imputations.

use std::fmt::Write;

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::*;

const ROW_COUNT: usize = 3000;

/// Creates `in.csv`. `height` has the code 999 in every tenth row, `pulse` has -999 in every
/// fifteenth, and `age` is clean.
fn create_table(row_count: usize) -> TestDirectory {
    let (mut text, mut rng) =
        ("id,site,wave,height,age,pulse\n".to_owned(), ChaCha8Rng::seed_from_u64(0));
    for row in 0..row_count {
        let mut sum_dice = |count| (0..count).map(|_| rng.random_range(1..=10)).sum::<i32>();
        let height = if row % 10 == 0 { 999 } else { 126 + sum_dice(8) };
        let pulse = if row % 15 == 0 { -999 } else { 26 + sum_dice(8) };
        let (site, wave, age) = (["a", "\"b,c\""][row / 7 % 2], row / 11 % 2, sum_dice(8));
        writeln!(text, "{row},{site},w{wave},{height},{age},{pulse}").unwrap();
    }
    let directory = TestDirectory::new();
    directory.write("in.csv", text);
    directory
}

fn run_successfully(directory: &TestDirectory, args: &str) -> Value {
    let output = directory.run(&format!("{args} --json"));
    assert_eq!(output.status, 0, "{args}: {}", output.stderr);
    output.parse_json()
}

fn read_header(directory: &TestDirectory, file: &str) -> String {
    directory.read_text(file).lines().next().unwrap().into()
}

#[test]
fn whole_table_gains_a_column_for_each_repair() {
    let directory = create_table(ROW_COUNT);
    let report = run_successfully(&directory, "repair in.csv -o out.csv");
    let header = read_header(&directory, "out.csv");
    assert_eq!(header, "id,site,wave,height,age,pulse,height_repaired,pulse_repaired");
    let counts = report["results"].as_array().unwrap().iter().map(|it| &it["rows_changed"]);
    assert!(counts.map(to_f64).eq([300.0, 0.0, 200.0]), "{report}");
    for (name, code) in [("height", 999.0), ("pulse", -999.0)] {
        let new = read_column(&directory, "out.csv", &format!("{name}_repaired"));
        let mut pairs = read_column(&directory, "in.csv", name).into_iter().zip(new);
        assert!(pairs.all(|(old, new)| if old == code {
            (30.0..210.0).contains(&new)
        } else {
            new == old
        }));
    }

    run_successfully(&directory, "repair in.csv -c age -c pulse -c 6 -o two.csv");
    assert!(read_header(&directory, "two.csv").ends_with("pulse,pulse_repaired"));
    run_successfully(&directory, "repair in.csv -c id -c age -o clean.csv");
    assert_eq!(directory.read("clean.csv"), directory.read("in.csv"));
}

#[test]
fn only_a_declared_shape_refuses_the_table() {
    let directory = create_table(ROW_COUNT);
    let args = "repair in.csv -c height -c age --min 120 -o out.csv";
    assert_eq!(directory.run(&format!("{args} --shape unimodal")).status, 1);
    assert!(!directory.path("out.csv").exists());
    let report = run_successfully(&directory, args);
    assert!(report["results"][1]["refused"].is_string(), "{report}");
    assert!(read_header(&directory, "out.csv").ends_with("pulse,height_repaired"));
    let output = directory.run("repair in.csv --shape unimodal -o out.csv");
    assert!(output.status == 2 && output.stderr.contains("several numeric columns"));
    let output = directory.run("repair in.csv --counts age -o out.csv");
    assert!(output.status == 2 && output.stderr.contains("only one column"), "{}", output.stderr);
}

#[test]
fn model_of_a_table_writes_the_bytes_of_its_repair() {
    let directory = create_table(ROW_COUNT);
    for options in ["", "--by site,wave"] {
        run_successfully(&directory, &format!("fit in.csv {options} -o model.json"));
        for action in ["append", "replace", "blank", "drop", "weight"] {
            let output = format!("--action {action} --seed 5 -o");
            run_successfully(&directory, &format!("repair in.csv {options} {output} a.csv"));
            run_successfully(&directory, &format!("apply model.json in.csv {output} b.csv"));
            assert!(directory.read("a.csv") == directory.read("b.csv"), "{options} {action}");
        }
    }
    let samples = directory.run("sample model.json -c pulse --group a,w1 -n 50").stdout_text();
    assert_eq!(samples.lines().filter(|it| (30..110).contains(&it.parse().unwrap())).count(), 50);
    assert!(directory.run("sample model.json -n 1").stderr.contains("height, age and pulse"));
    assert!(
        directory
            .run("apply model.json in.csv --by site -o b.csv")
            .stderr
            .contains("site and wave")
    );
}

#[test]
fn unchanged_column_of_a_model_may_shift_but_not_gain_a_code() {
    let directory = create_table(ROW_COUNT);
    run_successfully(&directory, "fit in.csv -c age -c pulse --recode 888=70 -o model.json");
    let pulses = read_column(&directory, "in.csv", "pulse");
    let format_table = |age: &dyn Fn(usize) -> usize| {
        let rows = pulses.iter().enumerate().map(|(row, pulse)| format!("{},{pulse}\n", age(row)));
        format!("age,pulse\n40,888\n{}", String::from_iter(rows))
    };
    directory.write("new.csv", format_table(&|row| 50 + row % 10));
    run_successfully(&directory, "apply model.json new.csv --action replace -o out.csv");
    assert_eq!(read_column(&directory, "out.csv", "pulse")[0], 70.0);
    directory.write("new.csv", format_table(&|row| if row % 50 == 0 { 9999 } else { 50 }));
    let output = directory.run("apply model.json new.csv -o out.csv");
    assert!(output.status == 1 && output.stderr.contains("9999"), "{}", output.stderr);
}

#[test]
fn changes_list_every_changed_cell_in_row_order() {
    let directory = create_table(60_000);
    directory.write("in.csv", directory.read_text("in.csv").replacen("pulse", "=1+1", 1));
    let args = "repair in.csv --action replace --not-applicable -999 -o out.csv --changes";
    run_successfully(&directory, &format!("{args} changes.csv"));
    let [old, new] = ["in.csv", "out.csv"]
        .map(|file| ["height", "=1+1"].map(|name| read_column(&directory, file, name)));
    let mut expected = "row,column,old,new,kind\n".to_owned();
    for (row, slot) in (0..60_000).flat_map(|row| [(row, 0), (row, 1)]) {
        let (name, old, new) = (["height", "'=1+1"][slot], old[slot][row], new[slot][row]);
        if old != new {
            let new = if new.is_nan() { String::new() } else { new.to_string() };
            writeln!(expected, "{},{name},{old},{new},sentinel", row + 1).unwrap();
        }
    }
    assert!(directory.read_text("changes.csv") == expected);

    run_successfully(&directory, &format!("{args} changes.parquet --threads 1"));
    run_successfully(&directory, "repair changes.parquet -c row -o converted.csv");
    for name in ["row", "old"] {
        let [a, b] = ["changes.csv", "converted.csv"].map(|it| read_column(&directory, it, name));
        assert!(a == b, "{name}");
    }
    let output =
        directory.run("repair in.csv -c age --min 120 --shape normal -o o --changes none.csv");
    assert!(output.status == 1 && !directory.path("none.csv").exists());
}

#[test]
fn missing_cells_are_imputed_on_request_and_text_is_left() {
    let directory = TestDirectory::new();
    let rows = "a,7\n".repeat(5);
    directory.write("in.csv", format!("g,x\n{rows}b,\nc,NA\nd,refused\ne,77\n"));
    let options = "--fix missing --not-applicable 77";
    run_successfully(&directory, &format!("fit in.csv {options} -o model.json"));
    for job in [&format!("repair in.csv {options}"), "apply model.json in.csv"] {
        let args = format!("{job} --action replace -o out.csv --changes changes.tsv");
        assert_eq!(run_successfully(&directory, &args)["results"][0]["rows_changed"], 3);
        assert_eq!(directory.read_text("out.csv"), format!("g,x\n{rows}b,7\nc,7\nd,refused\ne,\n"));
        let changes = "row,column,old,new,kind\n6,x,,7,missing\n7,x,,7,missing\n9,x,77,,sentinel\n";
        assert_eq!(directory.read_text("changes.tsv"), changes.replace(',', "\t"));
    }
}

#[test]
fn long_form_stacks_the_wide_form_in_every_format() {
    let directory = create_table(ROW_COUNT);
    run_successfully(&directory, "repair in.csv --imputations 3 -o wide.csv");
    run_successfully(&directory, "repair in.csv -c id -o in.parquet");
    let mut expected = read_column(&directory, "in.csv", "height");
    expected.iter_mut().filter(|value| **value == 999.0).for_each(|value| *value = f64::NAN);
    for number in 1..=3 {
        expected.extend(read_column(&directory, "wide.csv", &format!("height_imp{number}")));
    }
    let indices = (0..4).flat_map(|index| (1..=ROW_COUNT).map(move |id| (index as f64, id as f64)));
    for (input, format, [imp, id]) in [
        ("csv", "csv", [".imp", ".id"]),
        ("csv", "parquet", [".imp", ".id"]),
        ("parquet", "csv", [".imp", ".id"]),
        ("parquet", "xlsx", [".imp", ".id"]),
        ("csv", "jsonl", [".imp", ".id"]),
        ("csv", "dta", ["_imp", "_id"]),
        ("parquet", "sav", ["v.imp", "v.id"]),
    ] {
        let args = format!("repair in.{input} --imputations 3 --action replace -o long.{format}");
        run_successfully(&directory, &args);
        run_successfully(&directory, &format!("repair long.{format} -c age -o copy.csv"));
        let header = format!("{imp},{id},id,site,wave,height,age,pulse");
        assert_eq!(read_header(&directory, "copy.csv").replace('"', ""), header);
        let [heights, imps, ids] =
            ["height", imp, id].map(|it| read_column(&directory, "copy.csv", it));
        assert!(
            heights.iter().map(|it| it.to_bits()).eq(expected.iter().map(|it| it.to_bits())),
            "{args}"
        );
        assert!(imps.into_iter().zip(ids).eq(indices.clone()), "{args}");
    }
}

#[test]
fn long_form_of_text_has_only_data_rows() {
    let directory = TestDirectory::new();
    let rows = "a;1,5\r\n".repeat(5);
    directory
        .write("in.csv", format!("Title\r\n\r\nname;x\r\n{rows}\"b;c\";99\r\nTotal;106,5\r\n"));
    let args = "repair in.csv --sentinel 99 --imputations 1 --action replace -o out.csv";
    run_successfully(&directory, args);
    let format_table = |index, value| {
        let rows = String::from_iter((1..=5).map(|id| format!("{index};{id};a;1,5\r\n")));
        format!("{rows}{index};6;\"b;c\";{value}\r\n")
    };
    let expected = format!(".imp;.id;name;x\r\n{}{}", format_table(0, ""), format_table(1, "1,5"));
    assert_eq!(directory.read_text("out.csv"), expected);
}
