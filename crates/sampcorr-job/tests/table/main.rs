//! The passes on text tables and on frames.

mod frames;
mod large;
mod reading;
mod rewriting;
mod totals;

use std::io::Write;

use sampcorr_io::TableReader;
use sampcorr_io::table::{Hints, Table};
use sampcorr_job::{ColumnIndices, Error, GroupHistogram, TableHistograms, find_column};
use tempfile::NamedTempFile;

fn create_file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn open_table(content: impl AsRef<[u8]>) -> Result<Table, Error> {
    Ok(Table::open(create_file(content).path(), &Hints::default())?)
}

/// The columns that `roles` names, as in `"height by:site counts:n"`.
fn find_indices(table: &Table, roles: &str) -> Result<ColumnIndices, Error> {
    let mut indices = ColumnIndices::default();
    for role in roles.split(' ') {
        match role.split_once(':') {
            Some(("by", name)) => indices.by.push(find_column(table, name)?),
            Some((_, name)) => indices.counts = Some(find_column(table, name)?),
            None => indices.columns.push(find_column(table, role)?),
        }
    }
    Ok(indices)
}

fn count_columns(table: &Table, roles: &str) -> Result<TableHistograms, Error> {
    TableHistograms::from_table(table, &find_indices(table, roles)?, &|_| ())
}

fn list_counts(group: &GroupHistogram) -> Vec<(f64, u64)> {
    group.tally.bins().iter().map(|bin| (bin.low, bin.count)).collect()
}

fn encode_utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}
