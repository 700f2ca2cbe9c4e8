//! Rules files, and options that name their column.

use crate::common::TestDirectory;
use crate::report::list_repaired_findings;
use crate::{copy_example, read_column};

/// Asserts that the rules that `check` writes with `check_arguments` repair `file` as those
/// arguments do. `shared_arguments` are passed to every command.
fn assert_rules_round_trip(
    directory: &TestDirectory,
    file: &str,
    check_arguments: &str,
    shared_arguments: &str,
) {
    let arguments = format!("{file} {shared_arguments}");
    directory.run(&format!("check {arguments} {check_arguments} --write-rules rules.toml"));
    for options in
        [format!("{check_arguments} -o direct.csv"), "--rules rules.toml -o ruled.csv".into()]
    {
        let run = directory.run(&format!("repair {arguments} {options}"));
        assert_eq!(run.status, 0, "{arguments} {options}: {}", run.stderr);
    }
    let is_equal = directory.read("direct.csv") == directory.read("ruled.csv");
    assert!(is_equal, "{arguments} {check_arguments}:\n{}", directory.read_text("rules.toml"));
}

#[test]
fn written_rules_reproduce_the_repair() {
    let directory = copy_example();
    directory.write("pmf.csv", "value,p\n1,0.2\n2,0.8\n");
    for (check_arguments, shared_arguments) in [
        ("", ""),
        ("", "--seed 5 --by sex"),
        ("--fix all", ""),
        ("--max age=100 --keep hours=0 --recode smoker=7=2 --role visits=category", ""),
        ("-c height -c visits --shape unimodal --heaping 5 --delta 0.05", "--by region"),
        ("-c visits --shape decreasing --method nearest --sentinel 99 --max-change 0.5", ""),
        ("-c smoker --shape pmf:pmf.csv", ""),
    ] {
        assert_rules_round_trip(&directory, "survey.csv", check_arguments, shared_arguments);
    }
}

#[test]
fn written_rules_reproduce_the_repair_of_real_surveys() {
    for file in ["nsfg_2002_preg.csv.gz", "nhanes_2017_paired.csv.gz", "gss.csv.gz"] {
        let Some(directory) = TestDirectory::with_shared_file(&format!("data/surveys/{file}"))
        else {
            return;
        };
        assert_rules_round_trip(&directory, file, "", "");
    }
}

#[test]
fn column_names_of_any_spelling_round_trip() {
    let directory = TestDirectory::new();
    let names = [
        "a.b",
        "\"say \"\"x\"\"\"",
        "\"two\nlines\"",
        "größe # [cm]",
        "X",
        "x",
        "twin",
        "twin",
        "it's \\ \u{1b}",
        "columns",
    ];
    let to_row = |row: usize| {
        let to_cell = |column: usize| {
            if (row + column).is_multiple_of(30) { 9999 } else { 50 + row * 7 % 13 + row * 11 % 17 }
        };
        Vec::from_iter((0..names.len()).map(|column| to_cell(column).to_string())).join(",") + "\n"
    };
    directory.write("in.csv", names.join(",") + "\n" + &(0..600).map(to_row).collect::<String>());
    assert_rules_round_trip(&directory, "in.csv", "", "");
    assert_eq!(directory.read_text("rules.toml").matches("sentinel = [9999]").count(), names.len());
}

#[test]
fn uncommenting_a_rule_adds_its_repair_and_deleting_one_removes_it() {
    let directory = copy_example();
    directory.run("check survey.csv --write-rules rules.toml");
    let rules = directory.read_text("rules.toml");
    let list_repairs = |rules: &str| {
        directory.write("edited.toml", rules);
        let run = directory.run("repair survey.csv --rules edited.toml -o out.csv --json");
        list_repaired_findings(&run.parse_json())
    };
    let default_repairs = list_repairs(&rules);
    let suspected: Vec<&str> = rules.lines().filter(|line| line.contains("# suspected")).collect();
    assert!(suspected.len() >= 3, "{rules}");
    for line in suspected {
        let repairs = list_repairs(&rules.replacen(line, &line.replacen("# ", "", 1), 1));
        assert!(repairs.is_superset(&default_repairs) && repairs != default_repairs, "{line}");
    }
    for line in rules.lines().filter(|line| line.contains("# confirmed")) {
        let repairs = list_repairs(&rules.replacen(line, "", 1));
        assert!(repairs.is_subset(&default_repairs) && repairs != default_repairs, "{line}");
    }
}

#[test]
fn rules_match_the_options_and_leave_other_columns_alone() {
    let directory = copy_example();
    directory.run(
        "repair survey.csv -c visits --shape decreasing --recode 99=0,1.5=2 --min 0 -o direct.csv",
    );
    for recode in
        ["[\"99=0\", \"1.5=2\"]", "{ 99 = 0, 1.5 = 2 }", "[[0x63, 0], [1.5, +2]]", "\"99=0,1.5=2\""]
    {
        let rules =
            format!("min = 0\n[columns.visits]\nshape = \"decreasing\"\nrecode = {recode}\n");
        directory.write("rules.toml", rules);
        let run = directory.run("repair survey.csv --rules rules.toml -o ruled.csv");
        assert!(
            directory.read("direct.csv") == directory.read("ruled.csv"),
            "{recode}: {}",
            run.stderr
        );
    }
    directory.run("fit survey.csv --rules rules.toml --sentinel hours=0 -o model.json");
    directory.run("apply model.json survey.csv --action replace --seed 0 -o applied.csv");
    for (column, code, is_left) in
        [("visits", 99.0, false), ("hours", 0.0, false), ("height", 999.0, true)]
    {
        assert_eq!(
            read_column(&directory, "applied.csv", column).contains(&code),
            is_left,
            "{column}"
        );
    }
}

#[test]
fn invalid_rules_name_the_file_the_line_and_the_key() {
    let directory = copy_example();
    for (rules, expected) in [
        (
            "[columns.age]\n\nsentinal = [9]",
            "line 3, columns.age.sentinal: \"sentinal\" is no option",
        ),
        (
            "[columns.age]\nsentinel = [9, \"x\"]",
            "line 2, columns.age.sentinel: sentinel takes numbers",
        ),
        ("[columns.age]\nmin = true", "line 2, columns.age.min: expected a number"),
        (
            "[columns.age]\nmin = 5\nmax = 1",
            "line 3, columns.age.max: max must be finite and no less",
        ),
        (
            "[columns.age]\nkeep = 9\nsentinel = 9",
            "line 2, columns.age.keep: the value 9 is to be kept",
        ),
        ("[columns.age]\nfix = [\"typos\"]", "line 2, columns.age.fix: fix must be"),
        ("[columns.age]\nshape = \"bell\"", "line 2, columns.age.shape: "),
        ("[columns.age]\nmin = 1\nmin = 2", "line 3: invalid TOML at `min`: duplicate key"),
        (
            "\n[columns.\"my age\"]",
            "line 2, columns.\"my age\": survey.csv has no column \"my age\"",
        ),
        ("[column.age]\nmin = 1", "line 1, column: "),
        ("columns = 3", "line 1, columns: expected a table"),
    ] {
        directory.write("rules.toml", rules);
        let run = directory.run("repair survey.csv --rules rules.toml -o out.csv");
        let expected = format!("error: rules.toml, {expected}");
        assert!(run.status == 2 && run.stderr.starts_with(&expected), "{rules}: {}", run.stderr);
        assert!(!directory.path("out.csv").exists());
    }
}

#[test]
fn invalid_paths_and_scoped_options_are_errors() {
    let directory = copy_example();
    directory.write("rules.toml", "[columns.age]\n");
    for (arguments, expected) in [
        ("--rules absent.toml", "absent.toml: cannot be read"),
        ("--rules rules.toml --write-rules rules.toml", "would overwrite"),
        ("--write-rules survey.csv", "would overwrite"),
        ("--sentinel hieght=999", "has no column \"hieght\""),
        ("--sentinel height=tall", "column \"height\": --sentinel takes numbers"),
        ("--recode 88", "--recode takes pairs such as 88=0"),
        ("--sentinel age=75 --min AGE=20", "given twice"),
    ] {
        let run = directory.run(&format!("check survey.csv {arguments}"));
        assert!(run.status == 2 && run.stderr.contains(expected), "{arguments}: {}", run.stderr);
    }
}
