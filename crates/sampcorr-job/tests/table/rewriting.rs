//! The bytes that each action writes.

use sampcorr::repair::{Diagnosis, Kind, Options};
use sampcorr::shape::Shape;
use sampcorr_io::TableWriter;
use sampcorr_job::Action::{self, Append, Blank, Drop, Replace, Weight};
use sampcorr_job::{ColumnRepair, GroupChanges, GroupIndex, GroupRepair, TableRepair};

use super::*;

pub fn create_repair(
    table: &Table,
    roles: &str,
    options: &Options,
    action: Action,
) -> TableRepair<'static> {
    let columns = count_columns(table, roles).unwrap().columns;
    let labels = columns[0].groups.iter().map(|group| group.label.as_deref());
    let group_index = GroupIndex::new(find_indices(table, roles).unwrap().by.len(), labels);
    let plan_group = |group: &GroupHistogram| {
        GroupRepair::from_diagnosis(&Diagnosis::new(&group.tally, options).unwrap())
    };
    let repairs = columns.iter().enumerate().map(|(slot, column)| ColumnRepair {
        slot,
        groups: column.groups.iter().map(plan_group).collect(),
        is_written: true,
    });
    TableRepair::new(repairs.collect(), group_index, action)
}

pub fn write_table(table: &Table, roles: &str, repair: &mut TableRepair) -> Result<Vec<u8>, Error> {
    let (indices, mut output) = (find_indices(table, roles)?, Vec::new());
    repair.rewrite_table(table, &indices, &|_| (), |it| table.write_patched(it, &mut output))?;
    Ok(output)
}

pub fn repair_table(
    table: &Table,
    roles: &str,
    options: &Options,
    action: Action,
) -> (Vec<u8>, Vec<GroupChanges>) {
    let mut repair = create_repair(table, roles, options, action);
    let output = write_table(table, roles, &mut repair).unwrap();
    (output, repair.finish().unwrap().remove(0).changes)
}

/// Options that repair the code 99 and nothing else.
pub fn create_sentinel_options() -> Options {
    let mut options = Options::new(Shape::Unimodal);
    (options.sentinels, options.fix, options.max_change) = (vec![99.0], Vec::new(), 1.0);
    options
}

fn repair_text(content: impl AsRef<[u8]>, roles: &str, action: Action) -> Vec<u8> {
    let table = open_table(content).unwrap();
    repair_table(&table, roles, &create_sentinel_options(), action).0
}

/// Each group has one valid value, so that the draws are known.
fn assert_rewrites(roles: &str, cases: &[(&str, Action, &str)]) {
    for &(input, action, expected) in cases {
        let output = String::from_utf8(repair_text(input, roles, action)).unwrap();
        assert_eq!(output, expected, "{action:?} on {input:?}");
    }
}

#[test]
fn each_action_changes_only_its_cells() {
    let table = "a,b,x\r\n007,1.05170,3\r\n008,\"q\"\"\r\n\",99\r\n009,5\" pipe,NA";
    assert_rewrites(
        "x",
        &[
            (table, Replace, "a,b,x\r\n007,1.05170,3\r\n008,\"q\"\"\r\n\",3\r\n009,5\" pipe,NA"),
            (table, Blank, "a,b,x\r\n007,1.05170,3\r\n008,\"q\"\"\r\n\",\r\n009,5\" pipe,NA"),
            (table, Drop, "a,b,x\r\n007,1.05170,3\r\n009,5\" pipe,NA"),
            (
                table,
                Append,
                "a,b,x,x_repaired\r\n007,1.05170,3,3\r\n008,\"q\"\"\r\n\",99,3\r\n009,5\" pipe,NA,NA",
            ),
            (
                table,
                Weight,
                "a,b,x,x_weight\r\n007,1.05170,3,2\r\n008,\"q\"\"\r\n\",99,0\r\n009,5\" pipe,NA,1",
            ),
        ],
    );
}

#[test]
fn appended_column_matches_file_format() {
    assert_rewrites(
        "x",
        &[
            (
                &format!("\u{FEFF}\"x\";y\n{}\"99\";b\n", "\"1,50\";a\n".repeat(5)),
                Append,
                &format!(
                    "\u{FEFF}\"x\";y;\"x_repaired\"\n{}\"99\";b;\"1,50\"\n",
                    "\"1,50\";a;\"1,50\"\n".repeat(5)
                ),
            ),
            ("x,X_repaired\n1,2\n", Append, "x,X_repaired,x_repaired_2\n1,2,1\n"),
            (
                "x,y,z\n1\n99,a,b,,\n,,\n1,a,b\n",
                Append,
                "x,y,z,x_repaired\n1,,,1\n99,a,b,1,,\n,,,\n1,a,b,1\n",
            ),
            (
                "Title\n\ny,x\na,1\nb,99\nTotal,100\n",
                Append,
                "Title\n\ny,x,x_repaired\na,1,1\nb,99,1\nTotal,100,\n",
            ),
            (
                &format!("x,y\n{}99,b\n", "\"1,5\",a\n".repeat(5)),
                Append,
                &format!("x,y,x_repaired\n{}99,b,\"1,5\"\n", "\"1,5\",a,\"1,5\"\n".repeat(5)),
            ),
            ("x,y,z\ncm,kg\n1,2,3\n", Append, "x,y,z,x_repaired\ncm,kg,,cm\n1,2,3,1\n"),
            ("x,y\ncm,kg,\n1,2,\n", Weight, "x,y,x_weight\ncm,kg,,\n1,2,1,\n"),
            (
                "x\n\"a\" b,c\n1\n1\n1\n",
                Append,
                "x;x_repaired\n\"a\" b,c;\"a\" b,c\n1;1\n1;1\n1;1\n",
            ),
            ("x,y\n1,a\n99\n1,b\n", Blank, "x,y\n1,a\n\"\"\n1,b\n"),
            (
                &format!("x\n{}99\n", "$1.50\n".repeat(5)),
                Replace,
                &format!("x\n{}", "$1.50\n".repeat(6)),
            ),
            ("x\n1\n99\n", Append, "x,x_repaired\n1,1\n99,1\n"),
            (
                &format!("x\n{}99\n", "1,5\n".repeat(5)),
                Append,
                &format!("x;x_repaired\n{}99;1,5\n", "1,5;1,5\n".repeat(5)),
            ),
            ("x\n1,5\n1,5\n99\n", Weight, "x;x_weight\n1,5;1,5\n1,5;1,5\n99;0\n"),
        ],
    );
    assert_rewrites(
        "1",
        &[
            ("1\n99\n1\n", Blank, "1\n\"\"\n1\n"),
            ("1\n99", Drop, "1\n"),
            ("1\n99", Append, "1,1\n99,1"),
        ],
    );
}

#[test]
fn list_quoting_is_independent_of_earlier_scan() {
    let list = |code| format!("x\n{}{code}\n1,5\n", "\"1,5\"\n".repeat(60_000));
    let scanned = open_table(list("99")).unwrap();
    for table in [&scanned, &open_table(list("99")).unwrap()] {
        let output = write_table(
            table,
            "x",
            &mut create_repair(&scanned, "x", &create_sentinel_options(), Replace),
        )
        .unwrap();
        assert!(output == list("\"1,5\"").into_bytes());
    }
}

#[test]
fn input_encoding_is_preserved() {
    let (input, output) = (
        "\u{FEFF}größe\tn\r\n1\t😀\r\n99\t名\r\n",
        "\u{FEFF}größe\tn\tgröße_repaired\r\n1\t😀\t1\r\n99\t名\t1\r\n",
    );
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            repair_text(encode_utf16(input, order), "größe", Append),
            encode_utf16(output, order)
        );
        assert_eq!(
            repair_text(encode_utf16(&input[3..], order), "1", Append),
            encode_utf16(&output[3..], order)
        );
    }
    assert_eq!(
        repair_text(b"\xE2ge,n\n1,\xFF\n99,\0\n", "1", Append),
        b"\xE2ge,n,\xE2ge_repaired\n1,\xFF,1\n99,\0,1\n"
    );
}

#[test]
fn each_group_uses_its_own_plan() {
    assert_rewrites(
        "x by:g",
        &[("g,x\nb,2\na,1\na,99\nb,99\n", Replace, "g,x\nb,2\na,1\na,1\nb,2\n")],
    );
}

#[test]
fn groups_of_several_columns_use_their_own_plans() {
    let input = "g,h,x\na,1,1\na,2,2\n\"a,1\",,3\na,2.0,99\na,1,99\n\"a,1\",,99\n";
    let expected = "g,h,x\na,1,1\na,2,2\n\"a,1\",,3\na,2.0,2\na,1,1\n\"a,1\",,3\n";
    assert_rewrites("x by:g by:h", &[(input, Replace, expected)]);
}

#[test]
fn each_action_applies_to_several_columns() {
    let table = "x,y\n1,99\n99,99\n99,2\n1,2\n";
    assert_rewrites(
        "x y",
        &[
            (table, Replace, "x,y\n1,2\n1,2\n1,2\n1,2\n"),
            (table, Blank, "x,y\n1,\n,\n,2\n1,2\n"),
            (table, Drop, "x,y\n1,2\n"),
            (table, Append, "x,y,x_repaired,y_repaired\n1,99,1,2\n99,99,1,2\n99,2,1,2\n1,2,1,2\n"),
            (table, Weight, "x,y,x_weight,y_weight\n1,99,2,0\n99,99,0,0\n99,2,0,2\n1,2,2,2\n"),
        ],
    );
    assert_rewrites("1 2", &[("x,X\n1,2\n", Append, "x,X,x_repaired,X_repaired_2\n1,2,1,2\n")]);
}

#[test]
fn each_action_recodes_and_blanks_declared_codes() {
    let mut options = create_sentinel_options();
    (options.not_applicable, options.recode) = (vec![77.0], vec![(88.0, 1.0)]);
    let (rows, counts) = ("g,x\na,1\nb,77\nc,88\nd,99\n", "x,n\n1,5\n77,3\n88,2\n99,4\n");
    for (input, roles, action, expected) in [
        (rows, "x", Replace, "g,x\na,1\nb,\nc,1\nd,1\n"),
        (rows, "x", Blank, "g,x\na,1\nb,\nc,1\nd,\n"),
        (rows, "x", Drop, "g,x\na,1\nc,1\n"),
        (rows, "x", Append, "g,x,x_repaired\na,1,1\nb,77,\nc,88,1\nd,99,1\n"),
        (counts, "x counts:n", Replace, "x,n\n1,11\n77,0\n88,0\n99,0\n,3\n"),
        (counts, "x counts:n", Blank, "x,n\n1,7\n77,0\n88,0\n99,0\n,7\n"),
        (counts, "x counts:n", Drop, "x,n\n1,7\n"),
    ] {
        let (output, changes) = repair_table(&open_table(input).unwrap(), roles, &options, action);
        assert_eq!(String::from_utf8(output).unwrap(), expected, "{action:?} on {input:?}");
        assert_eq!(changes[0].blanked.row_count() == 0, action == Drop, "{action:?} on {input:?}");
    }
}

#[test]
fn frequency_table_repair_changes_counts() {
    let table = "x,n\n1,6000000000\n99,4000000000\n1,2000000000\nNA,5\n";
    assert_rewrites(
        "x counts:n",
        &[
            (table, Replace, "x,n\n1,9000000000\n99,0\n1,3000000000\nNA,5\n"),
            (
                table,
                Append,
                "x,n,n_repaired\n1,6000000000,9000000000\n99,4000000000,0\n1,2000000000,3000000000\nNA,5,5\n",
            ),
            (table, Drop, "x,n\n1,6000000000\n1,2000000000\nNA,5\n"),
            (table, Blank, "x,n\n1,6000000000\n99,0\n1,2000000000\n,4000000000\nNA,5\n"),
            (
                table,
                Weight,
                "x,n,n_weight\n1,6000000000,1.5\n99,4000000000,0\n1,2000000000,1.5\nNA,5,1\n",
            ),
        ],
    );
    assert_rewrites(
        "x counts:n by:g",
        &[("g,x,n\na,1,2\nb,2,2\nb,99,5\n", Replace, "g,x,n\na,1,2\nb,2,7\nb,99,0\n")],
    );
}

#[test]
fn new_value_is_inserted_in_sort_order() {
    let mut options = Options::new(Shape::Decreasing);
    options.fix = vec![Kind::Deficit];
    for values in [(0..30).collect::<Vec<u64>>(), (0..30).rev().collect()] {
        let listed = values.iter().filter(|&&value| value != 12 && value != 13);
        let rows: String =
            listed.map(|value| format!("\r\na,{value},{},z", 5000 - 100 * value)).collect();
        let table = open_table(format!("g,x,n,note{rows}")).unwrap();
        let (output, changes) = repair_table(&table, "x counts:n by:g", &options, Append);
        let output = String::from_utf8(output).unwrap();
        let rows: Vec<Vec<&str>> =
            output.split("\r\n").skip(1).map(|row| row.split(',').collect()).collect();
        let column = |index: usize| rows.iter().map(move |row| row[index].parse::<u64>().unwrap());
        assert_eq!(column(1).collect::<Vec<_>>(), values);
        assert_eq!(column(4).sum::<u64>(), column(2).sum::<u64>());
        assert!(output.contains("\r\na,12,0,,3"), "{output}");
        assert_eq!(changes[0].row_count(), changes[0].added.row_count());
    }
}
