//! Checks layout detection, a scan and a rewrite on one table.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Record, create_short_read_input, parse_with_csv_crate};
use crate::number::{Notation, trim_cell};
use crate::table::cells::Lookahead;
use crate::table::{Hints, Table};
use crate::{
    Batch, ColumnBuffer, ColumnKind, InsertedRow, PatchColumn, PatchSchema, ReadRequest, Result,
    Rewrite, ScanOutcome, TablePatch, TableReader, TableWriter,
};

/// The value whose cells are patched, and the values that replace it.
const CODE: f64 = 9.0;
const NEW_VALUES: [f64; 3] = [-7.0, 1.5, 1234.0];

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Append,
    Replace,
    Blank,
    Drop,
    Weight,
}

/// An output that records each write separately. The first is any text above the rows.
struct RecordedWrites(Vec<Vec<u8>>);

impl Write for RecordedWrites {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes.into());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Applies `action` to the cells of `request` that hold [`CODE`], and returns the writes. In a
/// frequency table, each such row is also followed by a new one.
fn rewrite_table(table: &Table, request: &ReadRequest, action: Action) -> Result<Vec<Vec<u8>>> {
    let kind = match action {
        Action::Append => ColumnKind::AppendedCopy { suffix: "_new".into() },
        Action::Weight => ColumnKind::AppendedFloats { suffix: "_weight".into() },
        _ => ColumnKind::Edited,
    };
    let column = PatchColumn { source: request.columns[0], kind, may_blank: true };
    let inserts_rows = request.counts.is_some();
    let schema = &PatchSchema {
        columns: vec![column],
        drops_rows: true,
        inserts_rows,
        ..Default::default()
    };
    let patcher = &|batch: &Batch, patch: &mut TablePatch| {
        let mut buffer = ColumnBuffer::default();
        let values = batch.read_column(0, &mut buffer)?.values;
        if action == Action::Weight {
            patch.columns[0].values.resize(batch.row_count, 1.5);
        }
        for row in (0..batch.row_count).filter(|&row| values[row] == CODE) {
            let value = NEW_VALUES[batch.get_record(row) as usize % NEW_VALUES.len()];
            match action {
                Action::Append | Action::Replace => patch.columns[0].edits.push((row, value)),
                Action::Blank => patch.columns[0].edits.push((row, f64::NAN)),
                Action::Drop => patch.dropped_rows.push(row),
                Action::Weight => {}
            }
            let new_row = InsertedRow { reference_row: row, is_after: true, values: vec![value] };
            patch.inserted_rows.extend(inserts_rows.then_some(new_row));
        }
        Ok(())
    };
    let rewrite = Rewrite { request, labels: &[], schema, patcher, progress: &|_| () };
    let mut output = RecordedWrites(Vec::new());
    table.write_patched(&rewrite, &mut output).map(|()| output.0)
}

/// Scans `request` until its notation is final, and returns the number of rows.
fn count_rows(table: &Table, request: &ReadRequest) -> Result<usize> {
    loop {
        let row_count = AtomicUsize::new(0);
        let sink = |batch: &Batch| {
            row_count.fetch_add(batch.row_count, Ordering::Relaxed);
            Ok(())
        };
        if table.scan(request, &[], &sink, &|_| ())? == ScanOutcome::Complete {
            return Ok(row_count.into_inner());
        }
    }
}

/// Checks that the `csv` crate finds the same rows in `bytes` under the detected layout, and only
/// the patched cells changed in a rewrite. A rewrite with no earlier scan must write the same
/// bytes, or fail. `choices` selects the column and the action.
pub fn check_table(bytes: &[u8], chunk_bytes: usize, choices: usize) {
    let open = |chunk_bytes| {
        let mut table =
            Table::new(create_short_read_input(bytes, chunk_bytes).ok()?, &Hints::default())
                .ok()?;
        table.layout.body.chunk_bytes = chunk_bytes;
        Some(table)
    };
    let Some(table) = open(chunk_bytes) else { return };
    let (width, action) = (
        table.names.len(),
        [Action::Append, Action::Replace, Action::Blank, Action::Drop, Action::Weight][choices % 5],
    );
    let column = choices / 10 % width;
    let counts = (choices / 5 % 2 == 1 && width > 1).then_some((column + 1) % width);
    let request = ReadRequest { columns: vec![column], counts, ..ReadRequest::default() };
    let rewrite = |table: &Table| rewrite_table(table, &request, action);
    TableReader::find_numeric_columns(&table);
    let Ok(row_count) = count_rows(&table, &request) else { return };
    let writes = match rewrite(&table) {
        // A list whose cells hold every delimiter, even the unit separator, cannot gain a column.
        Err(error) if bytes.contains(&0x1F) && error.hint().is_some() => return,
        writes => writes.unwrap(),
    };
    let output = writes.concat();
    match rewrite(&open(chunk_bytes + 7).unwrap()) {
        Ok(in_one_pass) => assert_eq!(in_one_pass.concat(), output),
        Err(error) => assert!(error.hint().is_some(), "{error}"),
    }

    let body = &table.layout.body;
    let is_plain = body.source.read_bytes(0, bytes.len() + 1).unwrap() == bytes;
    let excludes_totals = table.excluded_totals.lock().unwrap().row_count > 0;
    if !is_plain
        || table.is_aligned()
        || table.layout.has_row_names
        || excludes_totals
        || counts.is_some()
        || bytes.contains(&0x1F)
    {
        return;
    }
    let appends = matches!(action, Action::Append | Action::Weight);
    let (start, end) = (body.start.offset as usize, body.end().unwrap().offset as usize);
    let delimiter = if table.has_one_column() { 0x1F } else { body.delimiter };
    let old = parse_with_csv_crate(&bytes[start..end], delimiter);
    let nonblank_count =
        old.iter().filter(|row| row.iter().flatten().any(|&byte| byte > b' ')).count();
    assert!((nonblank_count..=old.len()).contains(&row_count));

    let start = if start == 0 { 0 } else { writes[0].len() };
    let has_totals = appends && body.end().unwrap().totals_end_offset.is_some();
    let end = output.len() - (bytes.len() - end) - usize::from(has_totals);
    if old.is_empty() {
        return;
    }
    let new = parse_with_csv_crate(
        &output[start..end],
        if appends { table.select_output_delimiter(true) } else { delimiter },
    );
    let notation = table.resolve_request(&request, Lookahead::Allowed).unwrap().columns[0].1;
    compare_rows(old, new, (column, width), notation, action);
}

fn compare_rows(
    old: Vec<Record>,
    new: Vec<Record>,
    (column, width): (usize, usize),
    notation: Notation,
    action: Action,
) {
    let value = |cell: &[u8]| notation.parse(trim_cell(cell));
    let trim_row = |mut row: Record| {
        while row.pop_if(|cell| cell.is_empty()).is_some() {}
        row
    };
    let is_code = |row: &Record| row.get(column).is_some_and(|cell| value(cell) == Some(CODE));
    if action == Action::Drop {
        let retain_rows = |rows: Vec<Record>| rows.into_iter().filter(|row| !is_code(row));
        return assert!(retain_rows(old).eq(retain_rows(new)));
    }
    assert_eq!(old.len(), new.len());
    for (mut old, mut new) in old.into_iter().zip(new) {
        let is_blank = old.iter().flatten().all(|&byte| byte <= b' ');
        old.resize(old.len().max(width), Vec::new());
        new.resize(new.len().max(width + 1), Vec::new());
        let written = match action {
            _ if is_blank => continue,
            Action::Append | Action::Weight => new.remove(width),
            _ => std::mem::replace(&mut new[column], old[column].clone()),
        };
        match action {
            Action::Weight => assert!(value(&written).is_some()),
            _ if written == old[column] => {}
            Action::Blank => assert!(is_code(&old) && written.is_empty()),
            _ => assert!(is_code(&old) && NEW_VALUES.contains(&value(&written).unwrap())),
        }
        assert_eq!(trim_row(old), trim_row(new));
    }
}
