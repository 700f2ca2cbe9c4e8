//! Writes a table of Arrow arrays in any format.

use std::io::{BufWriter, Write};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::Format;
use crate::arrow::{ArrowTable, Store};
use crate::input::Spool;
use crate::parquet::{BatchWriter, Parquet};
use crate::statistical::{self, Dictionary, Variable, spss, stata};
use crate::{Error, PatchSchema, ReadRequest, Result, Rewrite, TableReader, workbook};

/// Writes `batches`, which have `schema`, to `output` in `format`. [`Format::Same`] is CSV.
///
/// # Errors
///
/// `batches` or `output` fails, or the format cannot hold the table.
pub fn write_batches(
    schema: SchemaRef,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    format: Format,
    output: &mut (dyn Write + Send),
) -> Result<()> {
    let write_parquet = |output: &mut (dyn Write + Send)| {
        let mut writer = BatchWriter::new(schema, output)?;
        batches.try_for_each(|batch| writer.write_arrays(batch?.columns().to_vec()))?;
        writer.finish()
    };
    write_through_parquet("the table", write_parquet, &[], format, output).map(drop)
}

/// Writes the table `name`, which `write_parquet` encodes, to `output` in `format`. Returns notes on
/// what the format changes. Any strings in `numeric_columns` are numbers mixed with words.
pub fn write_through_parquet(
    name: &str,
    write_parquet: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    numeric_columns: &[usize],
    format: Format,
    output: &mut (dyn Write + Send),
) -> Result<Vec<String>> {
    if format == Format::Parquet {
        return write_parquet(output).map(|()| Vec::new());
    }
    let spool = spool_output(write_parquet)?;
    let table = Parquet::open(name, spool.rewind_file().map_err(Error::Write)?)?;
    if format != Format::Xlsx {
        return write_unchanged(&table, None, format, output);
    }
    let mut dictionary = statistical::describe_arrays(&table)?;
    for &column in numeric_columns {
        dictionary.variables[column].has_numeric_text = true;
    }
    write_unchanged(&table, Some(&dictionary), format, output)
}

/// Returns a temporary file with the bytes that `write` produces.
pub fn spool_output(write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<Spool> {
    let mut spool = BufWriter::with_capacity(1 << 16, Spool::new().map_err(Error::Write)?);
    write(&mut spool)?;
    spool.into_inner().map_err(|error| Error::Write(error.into_error()))
}

/// Writes `table` to `output` in `format`, with the patches of `rewrite` and the metadata in
/// `dictionary`, if it has one. Returns notes on what the format changes or omits.
pub fn write_arrow_table<S: Store>(
    table: &ArrowTable<S>,
    dictionary: Option<&Dictionary>,
    rewrite: &Rewrite,
    format: Format,
    output: &mut (dyn Write + Send),
) -> Result<Vec<String>> {
    let dictionary = match (dictionary, format) {
        (Some(dictionary), _) => dictionary,
        (None, Format::Stata | Format::Spss | Format::SpssZlib | Format::Xlsx) => {
            &statistical::describe_arrays(table)?
        }
        (None, Format::Parquet) => {
            return table.write_parquet(rewrite, output).map(|()| Vec::new());
        }
        (None, Format::JsonLines) => {
            return table.write_json_lines(rewrite, output).map(|()| Vec::new());
        }
        (None, Format::Same | Format::Csv | Format::Tsv) => {
            let delimiter = if format == Format::Tsv { b'\t' } else { b',' };
            return table.write_text(rewrite, delimiter, output).map(|()| Vec::new());
        }
    };
    let (store, notes) = statistical::collect_output(table, dictionary, rewrite, format)?;
    let name = table.name();
    match format {
        Format::Stata => stata::write_file(name, &store, output)?,
        Format::Spss => spss::write_file(name, &store, false, output)?,
        Format::SpssZlib => spss::write_file(name, &store, true, output)?,
        Format::Xlsx => workbook::write_columns(name, &store, output)?,
        _ => {
            _ = write_unchanged(
                &store.into_table(name, Variable::get_output_type),
                None,
                format,
                output,
            )?
        }
    }
    Ok(notes)
}

/// Calls [`write_arrow_table`] with no patches.
pub fn write_unchanged<S: Store>(
    table: &ArrowTable<S>,
    dictionary: Option<&Dictionary>,
    format: Format,
    output: &mut (dyn Write + Send),
) -> Result<Vec<String>> {
    let rewrite = Rewrite {
        request: &ReadRequest::default(),
        labels: &[],
        schema: &PatchSchema::default(),
        patcher: &|_, _| Ok(()),
        progress: &|_| (),
    };
    write_arrow_table(table, dictionary, &rewrite, format, output)
}
