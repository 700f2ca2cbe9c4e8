//! Converts delimited text to Parquet. One pass infers the column types, and the next encodes.

mod arrays;
mod cell;
mod infer;

use std::io::Write;
use std::ops::Range;

use arrow_schema::{Field, Schema};

use super::read::{CHUNK_BYTES, Chunk, NO_DELIMITER};
use super::{Hints, Table};
use crate::parquet::{ArrayEncoder, FileWriter, convert_schema, to_write_error};
use crate::{Result, pipeline};
pub use infer::TypeOptions;

/// The bounds on the text of one row group. A short file has several, so that all cores have work.
const ROW_GROUP_BYTES: Range<u64> = 4 << 20..32 << 20;

impl Table {
    /// Returns the hints with which a rewritten copy of this table is read the same way.
    pub(crate) fn get_hints(&self) -> Hints {
        Hints {
            delimiter: Some(self.layout.body.delimiter).filter(|&byte| byte != NO_DELIMITER),
            decimal: self.decimal,
            date_order: self.date_order,
            header: Some(self.layout.header.is_some()),
        }
    }

    /// Writes the data rows, without any title or totals, to `output`.
    pub(crate) fn write_parquet(
        &self,
        options: &TypeOptions,
        output: impl Write + Send,
    ) -> Result<()> {
        let (types, chunk_ranges) = infer::infer_types(self, options)?;
        let columns = deduplicate_names(&self.names).into_iter().zip(&types);
        let fields = columns.map(|(name, kind)| Field::new(name, kind.to_data_type(), true));
        let schema =
            convert_schema(&Schema::new(Vec::from_iter(fields))).map_err(to_write_error)?;
        let mut writer = FileWriter::new(output, schema.clone()).map_err(to_write_error)?;

        let encode_row_group = |range: Range<u64>| {
            let (mut chunk, mut offset, mut row_count) = (Chunk::default(), range.start, 0);
            let columns = schema.root_schema().get_fields().iter();
            let mut encoders: Vec<_> = columns.map(ArrayEncoder::with_defaults).collect();
            while offset < range.end {
                chunk.read_bytes(self.source(), offset, CHUNK_BYTES, range.end)?;
                chunk.split_rows(self.source(), self.layout.body.delimiter, 0, CHUNK_BYTES)?;
                for (column, encoder) in encoders.iter_mut().enumerate() {
                    let array = types[column].build_array(self, &chunk, column);
                    encoder.write(array).map_err(to_write_error)?;
                }
                offset += chunk.span.end as u64;
                row_count += chunk.rows.len();
            }
            let chunks: Result<_, _> = encoders.into_iter().map(ArrayEncoder::finish).collect();
            Ok((chunks.map_err(to_write_error)?, row_count))
        };
        let row_groups = merge_into_row_groups(chunk_ranges);
        let worker_count = pipeline::choose_worker_count(row_groups.len() > 1);
        let row_groups = row_groups.into_iter().map(Ok);
        pipeline::run_ordered(
            worker_count,
            1,
            row_groups,
            encode_row_group,
            |(chunks, row_count)| {
                writer.write_row_group(chunks, row_count, None).map_err(to_write_error)
            },
        )?;
        writer.finish(1, None).map_err(to_write_error)
    }
}

/// Merges the sorted byte `ranges` of chunks into those of row groups.
fn merge_into_row_groups(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let total_bytes = ranges.last().map_or(0, |last| last.end);
    let target_bytes = (total_bytes / 8).clamp(ROW_GROUP_BYTES.start, ROW_GROUP_BYTES.end);
    ranges.dedup_by(|next, row_group| {
        let has_capacity = row_group.end - row_group.start < target_bytes;
        if has_capacity {
            row_group.end = next.end;
        }
        has_capacity
    });
    ranges
}

/// Adds a numeric suffix to each repeated name, because readers reject duplicates.
fn deduplicate_names(names: &[String]) -> Vec<String> {
    let mut used_names: foldhash::HashSet<String> = names.iter().cloned().collect();
    let mut last_suffixes = foldhash::HashMap::<&str, usize>::default();
    let mut unique_names = Vec::new();
    for name in names {
        let suffix = last_suffixes.entry(name).or_default();
        unique_names.push(loop {
            *suffix += 1;
            if *suffix == 1 {
                break name.clone();
            }
            let candidate = format!("{name}_{suffix}");
            if used_names.insert(candidate.clone()) {
                break candidate;
            }
        });
    }
    unique_names
}
