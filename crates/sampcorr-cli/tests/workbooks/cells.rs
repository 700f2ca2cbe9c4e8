//! The value and type of each kind of cell.

use arrow_array::cast::AsArray;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::builder::{build_workbook, format_row, format_worksheet};
use crate::{TestDirectory, build_single_sheet, convert_to_csv};

/// Asserts that each of `cases`, a cell and its CSV text, is converted as expected after the
/// `replacements` of [`build_workbook`]. Returns the report.
#[track_caller]
fn assert_cells_convert(cases: &[(&str, &str)], replacements: &[(&str, &str)]) -> String {
    let shared_strings = "<si><t>plain</t></si><si><r><t xml:space=\"preserve\">a &amp; </t></r>\
        <r><t>\"b\"_x000A_c</t></r><rPh><t>guide</t></rPh></si><si/>";
    let rows = cases.iter().zip(2..).map(|((cell, _), number)| format_row(number, &["5", cell]));
    let xml = format_worksheet(&(format_row(1, &["x", "cell"]) + &rows.collect::<String>()), "");
    let (csv, report) =
        convert_to_csv(&build_workbook(&[("s", &xml)], shared_strings, replacements));
    let expected: String = cases.iter().map(|(_, text)| format!("5,{text}\n")).collect();
    assert_eq!(csv, format!("x,cell\n{expected}"), "{replacements:?}");
    report
}

const CELL_CASES: [(&str, &str); 21] = [
    ("1.6999999999999999", "1.7"),
    ("1E-3", "0.001"),
    (" s=\"4\"><v>0.25</v></c>", "0.25"),
    (" s=\"1\"><v>45351</v></c>", "2024-02-29"),
    (" s=\"2\"><v>45351.75</v></c>", "2024-02-29T18:00:00"),
    (" s=\"2\"><v>0.52083333333333337</v></c>", "12:30:00"),
    (" s=\"3\"><v>1.5</v></c>", "36:00:00"),
    (" t=\"d\"><v>2024-02-29</v></c>", "2024-02-29"),
    (" t=\"b\"><v>1</v></c>", "TRUE"),
    (" t=\"e\"><f>1/0</f><v>#DIV/0!</v></c>", "#DIV/0!"),
    ("><f>1+1</f><v>2</v></c>", "2"),
    ("><f>1-1</f><v>0</v></c>", "0"),
    ("><f>1+1</f><v/></c>", ""),
    (" t=\"str\"><f>A1</f><v>a &lt; b</v></c>", "a < b"),
    (" t=\"str\"><f>\"\"</f><v/></c>", ""),
    (" t=\"s\"><v>0</v></c>", "plain"),
    (" t=\"s\"><v>1</v></c>", "\"a & \"\"b\"\"\nc\""),
    (" t=\"s\"><v>2</v></c>", ""),
    ("'007", "\"007\""),
    ("=1+1", "\"'=1+1\""),
    ("TRUE", "\"TRUE\""),
];

#[test]
fn each_cell_type_is_preserved_in_csv() {
    let report = assert_cells_convert(&CELL_CASES, &[]);
    assert!(report.contains("saved without a value (1)") && report.contains("(1) "), "{report}");
}

#[test]
fn part_names_and_extensions_do_not_change_values() {
    let alternate_style = "<mc:AlternateContent><mc:Choice Requires=\"hs\"><xf numFmtId=\"0\"/>\
        </mc:Choice><mc:Fallback><xf numFmtId=\"14\"/></mc:Fallback></mc:AlternateContent>";
    for replacement in [
        ("</c>", "<extLst><ext><t:v>99</t:v></ext></extLst></c>"),
        ("<xf numFmtId=\"14\"/>", alternate_style),
        ("Target=\"worksheets", "Target=\"./worksheets"),
        ("Target=\"worksheets", "Target=\"/XL\\Worksheets"),
        ("Target=\"styles", "Target=\"../xl/styles"),
        ("styles.xml", "formats2.xml"),
        ("sharedStrings.xml", "text/strings.xml"),
        ("workbook.xml", "book.xml"),
        ("</sheets>", "<sheet name=\"Module1\" state=\"veryHidden\" r:id=\"\"/></sheets>"),
    ] {
        assert_cells_convert(&CELL_CASES, &[replacement]);
    }
}

#[test]
fn dates_follow_the_1904_epoch() {
    let epoch = ("<sheets>", "<workbookPr date1904=\"1\"/><sheets>");
    assert_cells_convert(&[(" s=\"1\"><v>43889</v></c>", "2024-02-29")], &[epoch]);
}

#[test]
fn placeholder_results_of_uncomputed_formulas_are_missing() {
    let cases = [
        ("><f>40+1</f><v>0</v></c>", ""),
        (" s=\"1\"><f>TODAY()</f><v>0</v></c>", ""),
        ("><f t=\"array\" ref=\"B4:B5\">A4:A5</f><v>0</v></c>", ""),
        ("0", ""),
        ("0", "0"),
        ("><f>40+1</f><v>41</v></c>", "41"),
    ];
    for settings in ["fullCalcOnLoad=\"1\"", "calcId=\"124519\" calcOnSave=\"0\""] {
        let trailer = format!("</sheets><calcPr {settings}/>");
        let report = assert_cells_convert(&cases, &[("</sheets>", &trailer)]);
        assert!(report.contains("formulas that were saved without a value (4)"), "{report}");
    }
}

#[test]
fn cell_types_are_preserved_in_parquet() {
    let format_data_row = |number: usize| {
        let measure = if number == 3 { " t=\"e\"><v>#DIV/0!</v></c>" } else { "1.5" };
        let mixed = if number == 4 { "'7" } else { "7" };
        let (date, flag) = (" s=\"1\"><v>45351</v></c>", " t=\"b\"><v>0</v></c>");
        format_row(number, &["5", "'12", "=1+1", date, "2024-02-29", flag, measure, mixed])
    };
    let header = format_row(1, &["x", "code", "sum", "day", "label", "flag", "measure", "mixed"]);
    let rows = header + &(2..6).map(format_data_row).collect::<String>();
    let directory = TestDirectory::new();
    directory.write("in.xlsx", build_single_sheet(&format_worksheet(&rows, "")));
    let run = directory.run("repair in.xlsx -c x --shape unimodal --action replace -o out.parquet");
    assert_eq!(run.status, 0, "{}", run.stderr);

    let file = std::fs::File::open(directory.path("out.parquet")).unwrap();
    let table = ParquetRecordBatchReader::try_new(file, 100).unwrap().next().unwrap().unwrap();
    let types = table.columns().iter().map(|column| column.data_type().to_string());
    assert_eq!(
        Vec::from_iter(types).join(" "),
        "Int64 Utf8 Utf8 Date32 Utf8 Boolean Float64 Int64"
    );
    assert_eq!(table["sum"].as_string::<i32>().value(0), "=1+1");
    assert_eq!(table["measure"].null_count(), 1);
}
