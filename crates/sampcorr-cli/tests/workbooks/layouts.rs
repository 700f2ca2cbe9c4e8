//! Sheet selection, and the position of a table within its sheet.

use crate::builder::{build_archive, build_workbook, format_row, format_worksheet};
use crate::*;

#[test]
fn layout_and_xml_syntax_do_not_change_results() {
    let table = generate_table(3000);
    let expected = check_file(format_rows(&table, |_, cells| cells.join(",") + "\n"), "");
    let plain = format_plain_rows(&table);
    let offset = format_rows(&table, |index, cells| {
        format_row(index + index / 900 + 4, &[&["", ""], cells].concat())
    });
    let as_text = format_rows(&table, |index, cells| {
        format_row(index + 1, &[cells[0], &format!("'{}", cells[1])])
    });
    let without_references = format_rows(&table, |_, cells| match cells[1].parse::<f64>() {
        Ok(height) => format!("<row><c/><c><v>{height}</v></c></row>"),
        Err(_) => format!(
            "<row><c t=\"str\"><v>{}</v></c><c t=\"str\"><v>{}</v></c></row>",
            cells[0], cells[1]
        ),
    });
    let sum: f64 = table.iter().filter_map(|[_, height]| height.parse::<f64>().ok()).sum();
    let total = format!("><f>SUM(D5:D3999)</f><v>{sum}</v></c>");
    let title = format_row(1, &["", "", "Heights, wave 2"]);
    let merged_title = "<mergeCells><mergeCell ref=\"C1:D2\"/></mergeCells>";
    let cases = [
        (plain.clone(), ""),
        (title + &offset + &format_row(4000, &["", "", "Total", &total]), merged_title),
        (plain.clone() + &format_row(4000, &["", &total]), ""),
        (as_text, ""),
        (without_references, ""),
        (
            (plain.replace("<v>", "<f t=\"shared\" si=\"0\"/><v>"))
                .replace("</v>", ".0000000000000001</v>"),
            "",
        ),
        (plain.replace('"', "'").replace("<c ", "\n  <c  ").replace("<v>", "<!-- c --><v> "), ""),
        (plain.replace("</", "\0").replace('<', "<x:").replace('\0', "</x:"), ""),
    ];
    for (index, (rows, trailer)) in cases.iter().enumerate() {
        let workbook = build_single_sheet(&format_worksheet(rows, trailer));
        assert_eq!(check_file(workbook, ""), expected, "case {index}");
    }
}

#[test]
fn merged_cell_is_repeated_in_each_row() {
    let cells = [
        ["region", "x"],
        ["North, upper", "1"],
        ["", "2"],
        ["", "3"],
        ["", "2"],
        ["South", "2"],
        ["", "1"],
    ];
    let rows: String = cells.iter().zip(1..).map(|(row, number)| format_row(number, row)).collect();
    let merges = "<mergeCells><mergeCell ref=\"A6:A7\"/><mergeCell ref=\"A2:A4\"/></mergeCells>";
    let north = "\"North, upper\"";
    let expected = format!("region,x\n{north},1\n{north},2\n{north},3\n,2\nSouth,2\nSouth,1\n");
    assert_eq!(convert_to_csv(&build_single_sheet(&format_worksheet(&rows, merges))).0, expected);
}

#[test]
fn sheet_is_selected_by_option_or_as_only_nonempty_one() {
    let data = format_worksheet(&format_plain_rows(&generate_table(300)), "");
    let empty = format_worksheet("<row r=\"1\"><c r=\"A1\" s=\"1\"/></row>", "");
    let other = format_worksheet(&(format_row(1, &["z"]) + &format_row(2, &["1"])), "");
    let one = build_workbook(&[("Empty", &empty), (".lists", &other), ("Data", &data)], "", &[]);
    let two = build_workbook(&[("Other", &other), ("Data", &data)], "", &[]);
    for (workbook, options) in
        [(&one, ""), (&two, "--sheet Data"), (&two, "--sheet data"), (&two, "--sheet 2")]
    {
        assert_eq!(check_file(workbook, options)[0]["column"], "height");
    }
    assert_rejected(&two, "", "choose one of \"Other\" and \"Data\" with --sheet");
    assert_rejected(&two, "--sheet 3", "has no sheet \"3\"; it has \"Other\" and \"Data\"");
    assert_rejected(&one, "--sheet 1", "has nothing in its sheet \"Empty\"");
}

#[test]
fn distant_cell_is_tolerated_or_named_in_the_error() {
    let distant = "<row r=\"1048576\"><c r=\"XFD1048576\" t=\"str\"><v>oops</v></c></row>";
    let build = |table: &[[String; 2]]| {
        build_single_sheet(&format_worksheet(&(format_plain_rows(table) + distant), ""))
    };
    let table = generate_table(300);
    let value_count = table[1..].iter().filter(|[_, height]| !height.is_empty()).count();
    assert_eq!(check_file(build(&table), "-c height")[0]["rows"], value_count);
    assert_rejected(&build(&generate_table(20_000)), "", "if XFD1048576 is a stray cell");
}

#[test]
fn opendocument_gives_same_results_as_xlsx() {
    let format_cell = |text: &&str| match text.parse::<f64>() {
        Ok(_) => format!("<table:table-cell office:value-type=\"float\" office:value=\"{text}\"/>"),
        Err(_) => format!(
            "<table:table-cell office:value-type=\"string\"><text:p>{text}</text:p></table:table-cell>"
        ),
    };
    let table = generate_table(3000);
    let rows = format_rows(&table, |_, cells| {
        let cells: String = cells.iter().map(format_cell).collect();
        format!("<table:table-row>{cells}</table:table-row>")
    });
    let content = format!(
        "<office:spreadsheet><table:table table:name=\"s\">{rows}</table:table></office:spreadsheet>"
    );
    let ods = build_archive([
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:manifest/>"),
        ("content.xml", &content),
    ]);
    let xlsx = build_single_sheet(&format_worksheet(&format_plain_rows(&table), ""));
    assert_eq!(check_file(ods, ""), check_file(xlsx, ""));
}
