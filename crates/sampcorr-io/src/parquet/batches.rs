//! Writes Arrow batches as a new Parquet file.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;

use super::encode::get_base_properties;
use super::error::to_write_error;
use crate::arrow::{ArrowTable, Store};
use crate::{Result, Rewrite, TableReader};

/// The encoded size at which a row group ends. The writer holds one in memory.
const ROW_GROUP_BYTES: usize = 1 << 26;

/// A Parquet file that is being written, one batch at a time.
pub struct BatchWriter<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
}

impl<W: Write + Send> BatchWriter<W> {
    /// Starts a file with `schema` on `output`.
    pub fn new(schema: SchemaRef, output: W) -> Result<Self> {
        let properties = get_base_properties(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(1 << 20))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(output, schema.clone(), options);
        Ok(Self { writer: writer.map_err(to_write_error)?, schema })
    }

    /// Appends the rows of `arrays`, which has an element for each field of the schema.
    pub fn write_arrays(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        let batch = RecordBatch::try_new(self.schema.clone(), arrays).map_err(Into::into);
        batch.and_then(|batch| self.writer.write(&batch)).map_err(to_write_error)
    }

    /// Writes the last row group and the footer.
    pub fn finish(self) -> Result<()> {
        self.writer.close().map(drop).map_err(to_write_error)
    }
}

impl<S: Store> ArrowTable<S> {
    /// Writes the table to `output` as Parquet, with the patches of `rewrite`. Its batches must have
    /// the types of its schema.
    pub(crate) fn write_parquet(
        &self,
        rewrite: &Rewrite,
        output: &mut (dyn Write + Send),
    ) -> Result<()> {
        let names = self.column_names();
        let get_type = |column: usize| self.schema.field(column).data_type().clone();
        let fields =
            (0..names.len()).map(|column| Field::new(&names[column], get_type(column), true));
        let appended = rewrite.schema.iter_appended().map(|(column, suffix)| {
            let data_type =
                if column.is_floats() { DataType::Float64 } else { get_type(column.source) };
            Field::new(names[column.source].clone() + suffix, data_type, true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields.chain(appended))));
        let mut writer = BatchWriter::new(schema, output)?;
        self.map_patched_batches(rewrite, Ok, |arrays| writer.write_arrays(arrays))?;
        writer.finish()
    }
}
