//! One patch with edits to several columns, several appended columns, and dropped and inserted
//! rows gives the same table in every format.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use sampcorr_io::arrow::Frame;
use sampcorr_io::{
    Batch, ColumnBuffer, ColumnKind, Format, InsertedRow, Labels, PatchColumn, PatchSchema,
    ReadRequest, Result, Rewrite, Settings, TablePatch,
};

const ROW_COUNT: usize = 21_000;
const NAMES: [&str; 8] = ["id", "g", "a", "b", "t", "b_x", "a_w", "a_y"];
const GROUPS: [&str; 3] = ["north", "south, east", "west"];
const TAGS: [&str; 2] = ["p", "q"];

/// The output index of each column of the schema.
const PATCHED_COLUMNS: [usize; 5] = [2, 5, 6, 3, 7];
const INSERTED_VALUES: [f64; 5] = [f64::NAN, 1.25, 2.0, 3.75, 4.0];

/// Whether rows are dropped, and whether rows are inserted.
type Mode = (bool, bool);
const MODES: [Mode; 3] = [(false, false), (true, false), (true, true)];

type Rows = Vec<Vec<String>>;

/// Returns the numbers and the label indices of the input row at `index`.
fn generate_row(index: usize) -> ([f64; 3], [usize; 2]) {
    let a = if index.is_multiple_of(11) { f64::NAN } else { (100 + index % 37) as f64 };
    ([(1000 + index) as f64, a, (index % 13) as f64 + 10.25], [index % 3, index / 5 % 2])
}

/// Returns a row's new cell in each column of the schema, which depends on all its input cells.
fn compute_cells([id, a, b]: [f64; 3], [group, tag]: [usize; 2]) -> [Option<f64>; 5] {
    let is_selected = |period: f64| id % period == 0.0;
    [
        is_selected(3.0).then_some(if is_selected(7.0) { f64::NAN } else { id % 50.0 }),
        is_selected(4.0).then_some(b + group as f64),
        Some(if a.is_nan() { 0.5 } else { a + tag as f64 }),
        is_selected(5.0).then_some(b + 0.5),
        is_selected(2.0).then_some(7.0),
    ]
}

/// Returns whether the row `id` is dropped, and whether it has a new row before and after it.
fn compute_row_changes(id: f64, (drops_rows, inserts_rows): Mode) -> [bool; 3] {
    [
        drops_rows && id % 6.0 == 1.0,
        inserts_rows && id % 8.0 == 0.0,
        inserts_rows && id % 16.0 == 7.0,
    ]
}

fn format_number(value: f64) -> String {
    if value.is_nan() { String::new() } else { value.to_string() }
}

fn format_input_row(index: usize) -> Vec<String> {
    let (numbers, [group, tag]) = generate_row(index);
    let [id, a, b] = numbers.map(format_number);
    vec![id, GROUPS[group].into(), a, b, TAGS[tag].into()]
}

fn build_expected_rows(mode: Mode) -> Rows {
    let mut rows = vec![NAMES.map(String::from).to_vec()];
    for index in 0..ROW_COUNT {
        let ((numbers, labels), mut row) = (generate_row(index), format_input_row(index));
        row.extend([row[3].clone(), String::new(), row[2].clone()]);
        let mut new_row = row.clone();
        new_row[0].clear();
        for (position, cell) in compute_cells(numbers, labels).into_iter().enumerate() {
            let column = PATCHED_COLUMNS[position];
            row[column] = cell.map_or(row[column].clone(), format_number);
            new_row[column] = format_number(INSERTED_VALUES[position]);
        }
        let [is_dropped, has_before, has_after] = compute_row_changes(numbers[0], mode);
        rows.extend(has_before.then(|| new_row.clone()));
        rows.extend((!is_dropped).then_some(row));
        rows.extend(has_after.then_some(new_row));
    }
    rows
}

fn fill_patch(batch: &Batch, patch: &mut TablePatch, mode: Mode) -> Result<()> {
    let [id, a, b] = &mut <[ColumnBuffer; 3]>::default();
    let columns = [batch.read_column(0, id)?, batch.read_column(1, a)?, batch.read_column(2, b)?];
    for row in 0..batch.row_count {
        let numbers = columns.map(|column| column.values[row]);
        let cells = compute_cells(numbers, [0, 1].map(|index| batch.labels[index][row] as usize));
        for (position, cell) in cells.into_iter().enumerate() {
            match position {
                2 => patch.columns[position].values.extend(cell),
                _ => patch.columns[position].edits.extend(cell.map(|value| (row, value))),
            }
        }
        let [is_dropped, has_before, has_after] = compute_row_changes(numbers[0], mode);
        patch.dropped_rows.extend(is_dropped.then_some(row));
        for is_after in has_before.then_some(false).into_iter().chain(has_after.then_some(true)) {
            let values = INSERTED_VALUES.into();
            patch.inserted_rows.push(InsertedRow { reference_row: row, is_after, values });
        }
    }
    Ok(())
}

fn with_rewrite<T>(mode: Mode, run: impl FnOnce(&Rewrite) -> T) -> T {
    let columns = [
        (2, ColumnKind::Edited, true),
        (3, ColumnKind::AppendedCopy { suffix: "_x".into() }, false),
        (2, ColumnKind::AppendedFloats { suffix: "_w".into() }, false),
        (3, ColumnKind::Edited, false),
        (2, ColumnKind::AppendedCopy { suffix: "_y".into() }, false),
    ];
    let columns = columns.map(|(source, kind, may_blank)| PatchColumn { source, kind, may_blank });
    run(&Rewrite {
        request: &ReadRequest {
            columns: vec![0, 2, 3],
            label_columns: vec![1, 4],
            ..ReadRequest::default()
        },
        labels: &[Labels::from_labels(GROUPS.map(Some)), Labels::from_labels(TAGS.map(Some))],
        schema: &PatchSchema {
            columns: columns.into(),
            drops_rows: mode.0,
            inserts_rows: mode.1,
            ..Default::default()
        },
        patcher: &|batch, patch| fill_patch(batch, patch, mode),
        progress: &|_| (),
    })
}

fn build_arrays() -> [ArrayRef; 5] {
    let rows = || (0..ROW_COUNT).map(generate_row);
    let integers = |slot: usize| {
        Int32Array::from_iter(
            rows().map(|row| row.0[slot].is_finite().then_some(row.0[slot] as i32)),
        )
    };
    [
        Arc::new(integers(0)),
        Arc::new(StringArray::from_iter_values(rows().map(|row| GROUPS[row.1[0]]))),
        Arc::new(integers(1)),
        Arc::new(Float64Array::from_iter_values(rows().map(|row| row.0[2]))),
        Arc::new(StringArray::from_iter_values(rows().map(|row| TAGS[row.1[1]]))),
    ]
}

fn encode_parquet() -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(NAMES.into_iter().zip(build_arrays())).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(9000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn iter_input_rows() -> impl Iterator<Item = Vec<String>> {
    let header = NAMES[..5].iter().map(|&name| name.into()).collect();
    [header].into_iter().chain((0..ROW_COUNT).map(format_input_row))
}

fn encode_csv() -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    iter_input_rows().for_each(|row| writer.write_record(row).unwrap());
    writer.into_inner().unwrap()
}

fn encode_workbook() -> Vec<u8> {
    let format_cell = |cell: &String| match cell.parse::<f64>() {
        Ok(_) => format!("<c><v>{cell}</v></c>"),
        _ if cell.is_empty() => "<c/>".into(),
        _ => format!("<c t=\"inlineStr\"><is><t>{cell}</t></is></c>"),
    };
    let format_row =
        |row: Vec<_>| format!("<row>{}</row>", String::from_iter(row.iter().map(format_cell)));
    let sheet = String::from_iter(iter_input_rows().map(format_row));
    let format_relationship = |kind: &str, target: &str| {
        format!(
            "<Relationships><Relationship Id=\"r1\" Target=\"{target}\" Type=\"http://schemas.\
             openxmlformats.org/officeDocument/2006/relationships/{kind}\"/></Relationships>"
        )
    };
    let workbook =
        "<workbook xmlns:r=\"r\"><sheets><sheet name=\"s\" r:id=\"r1\"/></sheets></workbook>";
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", format_relationship("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", workbook.into()),
        ("xl/_rels/workbook.xml.rels", format_relationship("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/worksheets/sheet1.xml",
            format!("<worksheet><sheetData>{sheet}</sheetData></worksheet>"),
        ),
    ] {
        let options = zip::write::SimpleFileOptions::default();
        archive
            .start_file(name, options.compression_method(zip::CompressionMethod::Stored))
            .unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn write_table(input: &[u8], output: Format, mode: Mode, thread_count: usize) -> Vec<u8> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let table =
        sampcorr_io::open(file.path(), &Settings { output, ..Settings::default() }).unwrap();
    let (table, mut bytes) = (&*table, Vec::new());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
    pool.install(|| with_rewrite(mode, |rewrite| table.write_patched(rewrite, &mut bytes)))
        .unwrap();
    bytes
}

fn normalize_cell(cell: &str) -> String {
    cell.parse().map_or(cell.into(), format_number)
}

fn format_array(array: &ArrayRef) -> impl Iterator<Item = String> {
    (0..array.len()).map(|row| normalize_cell(&array_value_to_string(array, row).unwrap()))
}

fn decode_table(bytes: Vec<u8>, format: Format) -> Rows {
    if format == Format::Csv {
        let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&bytes[..]);
        return reader
            .into_records()
            .map(|row| row.unwrap().iter().map(normalize_cell).collect())
            .collect();
    }
    let builder = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes)).unwrap();
    let mut rows: Rows =
        vec![builder.schema().fields().iter().map(|it| it.name().clone()).collect()];
    for batch in builder.build().unwrap().map(std::result::Result::unwrap) {
        let mut columns: Vec<_> = batch.columns().iter().map(format_array).collect();
        rows.extend(
            (0..batch.num_rows()).map(|_| columns.iter_mut().flat_map(Iterator::next).collect()),
        );
    }
    rows
}

fn assert_patches_apply(input: &[u8], modes: &[Mode]) {
    for &mode in modes {
        let expected = build_expected_rows(mode);
        for format in [Format::Csv, Format::Parquet] {
            let output = write_table(input, format, mode, 3);
            assert!(output == write_table(input, format, mode, 1), "{format:?} {mode:?}");
            let rows = decode_table(output, format);
            let difference = rows.iter().zip(&expected).find(|(row, expected)| row != expected);
            assert_eq!((difference, rows.len()), (None, expected.len()), "{format:?} {mode:?}");
        }
    }
}

#[test]
fn patches_apply_to_text() {
    assert_patches_apply(&encode_csv(), &MODES);
}

#[test]
fn patches_apply_to_parquet() {
    assert_patches_apply(&encode_parquet(), &MODES);
}

#[test]
fn patches_apply_to_workbook() {
    assert_patches_apply(&encode_workbook(), &MODES[2..]);
}

#[test]
fn patches_apply_to_statistical_files() {
    let batch = RecordBatch::try_from_iter(NAMES.into_iter().zip(build_arrays())).unwrap();
    for (format, mode) in [(Format::Stata, MODES[2]), (Format::SpssZlib, MODES[1])] {
        let mut input = Vec::new();
        let batches = std::iter::once(Ok(batch.clone()));
        sampcorr_io::write_batches(batch.schema(), batches, format, &mut input).unwrap();
        assert_patches_apply(&input, &[mode]);
        assert!(write_table(&input, format, mode, 3) == write_table(&input, format, mode, 1));
    }
}

#[test]
fn unpatched_parquet_chunks_are_copied() {
    let input = encode_parquet();
    let [before, after] =
        [input.clone(), write_table(&input, Format::Same, MODES[0], 1)].map(|file| {
            let file = Bytes::from(file);
            let builder = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
            let chunks = builder
                .metadata()
                .row_groups()
                .iter()
                .flat_map(|it| [0, 1, 4].map(|leaf| it.column(leaf)));
            let ranges = chunks.map(|chunk| chunk.byte_range());
            Vec::from_iter(
                ranges.map(|(start, len)| file.slice(start as usize..(start + len) as usize)),
            )
        });
    assert!(before == after);
}

#[test]
fn patches_apply_to_frame() {
    let split = |array: ArrayRef| vec![array.slice(0, 5), array.slice(5, ROW_COUNT - 5)];
    let columns = NAMES.into_iter().map(String::from).zip(build_arrays().map(split));
    let frame = Frame::new("frame", columns.collect()).unwrap();
    for mode in MODES {
        let patched = with_rewrite(mode, |rewrite| frame.apply_patches(rewrite)).unwrap();
        let expected = &build_expected_rows(mode)[1..];
        for (chunks, column) in patched.columns.iter().zip(PATCHED_COLUMNS) {
            let cells = chunks.iter().flat_map(format_array);
            assert!(cells.eq(expected.iter().map(|row| row[column].clone())), "{column} {mode:?}");
        }
        let (rows, is_inserted) = (patched.rows.to_input_rows(), patched.rows.to_inserted_mask());
        let ids = rows.values().iter().zip(is_inserted.values()).map(|(&row, is_inserted)| {
            if is_inserted { String::new() } else { format_input_row(row as usize).remove(0) }
        });
        assert!(ids.eq(expected.iter().map(|row| row[0].clone())), "{mode:?}");
    }
}
