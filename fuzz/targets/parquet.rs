//! Drops rows from a Parquet file, which decodes every column. The output must contain exactly
//! the retained rows.
#![no_main]

use std::io::Write;
use std::sync::Mutex;

use sampcorr_io::{ColumnBuffer, PatchSchema, ReadRequest, Rewrite, TableWriter};

const DROPPED_VALUE: f64 = 99.0;

/// Opens `bytes` as a table, and returns it with the bits of the values of its first column.
fn open_table(bytes: &[u8], request: &ReadRequest) -> Option<(Box<dyn TableWriter>, Vec<u64>)> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let table = sampcorr_io::open(file.path(), &Default::default()).ok()?;
    table.column_names().first()?;
    let batches = Mutex::new(std::collections::BTreeMap::new());
    let sink = |batch: &sampcorr_io::Batch| {
        let values = batch.read_column(0, &mut ColumnBuffer::default())?.values.to_vec();
        batches.lock().unwrap().insert(batch.first_row, values);
        Ok(())
    };
    let _ = table.scan(request, &[], &sink, &|_| ()).ok()?;
    Some((table, batches.into_inner().unwrap().into_values().flatten().map(f64::to_bits).collect()))
}

fn check_drop(bytes: &[u8]) -> Option<()> {
    let request = &ReadRequest { columns: vec![0], ..ReadRequest::default() };
    let (table, mut expected) = open_table(bytes, request)?;
    let rewrite = Rewrite {
        request,
        labels: &[],
        schema: &PatchSchema { drops_rows: true, ..PatchSchema::default() },
        patcher: &|batch, patch| {
            let mut buffer = ColumnBuffer::default();
            let values = batch.read_column(0, &mut buffer)?.values;
            patch
                .dropped_rows
                .extend((0..values.len()).filter(|&row| values[row] == DROPPED_VALUE));
            Ok(())
        },
        progress: &|_| (),
    };
    let mut output = Vec::new();
    table.write_patched(&rewrite, &mut output).ok()?;

    expected.retain(|&bits| bits != DROPPED_VALUE.to_bits());
    assert_eq!(open_table(&output, request)?.1, expected);
    Some(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"PAR1\x15") {
        check_drop(bytes);
    }
});
