//! Cells as people type them, dates, and the text formats other than CSV.

mod aligned;
mod cells;
mod dates;
mod json_lines;

use std::io::Write;
use std::sync::Mutex;

use sampcorr_io::{
    Batch, CensoredCell, ColumnBuffer, ColumnKind, PatchColumn, PatchSchema, ReadRequest, Result,
    Rewrite, ScanOutcome, Settings, TableReader, TableWriter,
};

fn open_with(content: impl AsRef<[u8]>, settings: &Settings) -> Result<Box<dyn TableWriter>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    sampcorr_io::open(file.path(), settings)
}

fn open_text(content: impl AsRef<[u8]>) -> Box<dyn TableWriter> {
    open_with(content, &Settings::default()).unwrap()
}

/// The cells of a column, with indices into the whole table.
#[derive(Debug, Default, PartialEq)]
struct Cells {
    values: Vec<Option<f64>>,
    unreadable: Vec<usize>,
    censored: Vec<CensoredCell>,
}

fn read_cells(table: &dyn TableReader, column: usize) -> Result<Cells> {
    let request = ReadRequest { columns: vec![column], ..ReadRequest::default() };
    loop {
        let cells = Mutex::new(Cells::default());
        let sink = |batch: &Batch| {
            let (mut buffer, start) = (ColumnBuffer::default(), batch.first_row as usize);
            let (column, cells) = (batch.read_column(0, &mut buffer)?, &mut cells.lock().unwrap());
            let len = cells.values.len().max(start + batch.row_count);
            cells.values.resize(len, None);
            for (cell, &value) in cells.values[start..].iter_mut().zip(column.values) {
                *cell = (!value.is_nan()).then_some(value);
            }
            cells.unreadable.extend(column.unreadable.iter().map(|index| start + index));
            let shift = |cell: &CensoredCell| CensoredCell { index: start + cell.index, ..*cell };
            cells.censored.extend(column.censored.iter().map(shift));
            Ok(())
        };
        if table.scan(&request, &[], &sink, &|_| ())? == ScanOutcome::Complete {
            return Ok(cells.into_inner().unwrap());
        }
    }
}

fn read_values(table: &dyn TableReader, column: usize) -> Vec<Option<f64>> {
    read_cells(table, column).unwrap().values
}

/// Calls `run` with a rewrite that sets the rows of `edits` in a column of `kind` based on `source`.
fn with_edits<T>(
    (source, kind): (usize, ColumnKind),
    edits: &[(usize, f64)],
    run: impl FnOnce(&Rewrite) -> T,
) -> T {
    let columns = vec![PatchColumn { source, kind, may_blank: true }];
    run(&Rewrite {
        request: &ReadRequest { columns: vec![source], ..ReadRequest::default() },
        labels: &[],
        schema: &PatchSchema { columns, ..PatchSchema::default() },
        patcher: &|batch, patch| {
            let to_batch_edit = |&(row, value): &(usize, f64)| {
                let index = row.checked_sub(batch.first_row as usize)?;
                (index < batch.row_count).then_some((index, value))
            };
            patch.columns[0].edits.extend(edits.iter().filter_map(to_batch_edit));
            Ok(())
        },
        progress: &|_| (),
    })
}

fn rewrite_text(text: &str, column: (usize, ColumnKind), edits: &[(usize, f64)]) -> String {
    let mut output = Vec::new();
    with_edits(column, edits, |rewrite| open_text(text).write_patched(rewrite, &mut output))
        .unwrap();
    String::from_utf8(output).unwrap()
}

fn replace_cells(text: &str, column: usize, edits: &[(usize, f64)]) -> String {
    rewrite_text(text, (column, ColumnKind::Edited), edits)
}
