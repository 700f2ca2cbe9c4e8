//! A directory of Parquet files as one table, in which Hive partition keys are columns.
//!
//! The files' column chunks are copied into one temporary file, so every logical type is preserved.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::take::take;
use parquet::errors::ParquetError;
use parquet::schema::types::TypePtr;

use super::chunk::Chunk;
use super::encode::{ArrayEncoder, build_schema, convert_schema};
use super::error::to_write_error;
use super::file::{Parquet, ParquetFile};
use super::metadata::append_fields;
use super::writer::FileWriter;
use crate::arrow::BATCH_ROWS;
use crate::input::Spool;
use crate::{Error, Result};

/// The name of the partition in which a key is null.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The directories in which a table format logs which files are current, with its name.
const TABLE_LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

/// Returns the data files in `directory` and its subdirectories, sorted by path. A name that starts
/// with `.` or `_` is skipped, unless it is a partition.
///
/// # Errors
///
/// A directory cannot be read.
pub fn list_data_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name()));
    let (mut names, mut files) = (entries.collect::<io::Result<Vec<_>>>()?, Vec::new());
    names.sort_unstable();
    for name in names {
        let path = directory.join(&name);
        match name.as_encoded_bytes() {
            [b'.', ..] => {}
            name @ [b'_', ..] if !name.contains(&b'=') => {}
            _ if fs::metadata(&path)?.is_dir() => files.extend(list_data_files(&path)?),
            _ => files.push(path),
        }
    }
    Ok(files)
}

impl Parquet {
    /// Opens the Parquet files in `directory` as one table, which error messages call `name`.
    ///
    /// # Errors
    ///
    /// There is no file, a file is unreadable or not Parquet, or the files differ in their columns or
    /// partition keys.
    pub(crate) fn open_directory(name: &str, directory: &Path) -> Result<Self> {
        let to_error = |problem: String| Error::File { file: name.into(), problem };
        let to_read_error = |source| Error::Read { file: name.into(), source };
        if let Some((_, format)) = TABLE_LOGS.iter().find(|(log, _)| directory.join(log).exists()) {
            return Err(to_error(format!(
                "is a {format} table, whose files may hold deleted rows; export it as Parquet"
            )));
        }
        let paths = list_data_files(directory).map_err(to_read_error)?;
        let first_path =
            paths.first().ok_or_else(|| to_error("is a directory with no files".into()))?;
        let first = open_file(first_path)?;
        let mut keys = read_partition_keys(directory, &paths).map_err(to_error)?;
        keys.retain(|(field, _)| first.schema.field_with_name(field.name()).is_err());
        let (key_fields, key_values): (Vec<FieldRef>, Vec<ArrayRef>) = keys.into_iter().unzip();

        let key_schema =
            convert_schema(&Schema::new(key_fields.clone())).map_err(to_write_error)?;
        let (root, key_columns) =
            (first.get_parquet_schema().root_schema(), key_schema.root_schema().get_fields());
        let schema = build_schema(root.name(), [root.get_fields(), key_columns].concat());
        let mut spool = BufWriter::with_capacity(1 << 16, Spool::new().map_err(to_read_error)?);
        let writer = schema.and_then(|schema| FileWriter::new(&mut spool, schema));
        let mut writer = writer.map_err(to_write_error)?;
        for (index, path) in paths.iter().enumerate() {
            let file = open_file(path)?;
            check_same_columns(&file, &first, first_path)?;
            let metadata = file.read_page_indexes()?;
            for (part, location) in file.parts.iter().enumerate() {
                let leaves = 0..file.get_parquet_schema().num_columns();
                let copy =
                    |leaf| Chunk::from_input(&file.input, &metadata, location.row_group, leaf);
                let mut chunks: Vec<_> = file.decode(|| leaves.map(copy).collect())?;
                let row_count = file.count_rows(part);
                for (column, values) in key_columns.iter().zip(&key_values) {
                    let chunk = encode_constant(column, &values.slice(index, 1), row_count);
                    chunks.push(chunk.map_err(to_write_error)?);
                }
                let sorting_columns = file.get_row_group(part).sorting_columns().cloned();
                writer
                    .write_row_group(chunks, row_count, sorting_columns)
                    .map_err(to_write_error)?;
            }
            file.check_unchanged()?;
        }
        let file_metadata = first.metadata.file_metadata();
        let key_values = file_metadata.key_value_metadata().map(Vec::as_slice).unwrap_or_default();
        let key_values =
            first.decode(|| append_fields(key_values, &key_fields, writer.row_count()))?;
        writer.finish(file_metadata.version(), Some(key_values)).map_err(to_write_error)?;
        Self::open(name, spool.get_ref().file().try_clone().map_err(to_read_error)?)
    }
}

fn open_file(path: &Path) -> Result<ParquetFile> {
    let name = path.display().to_string();
    let to_read_error = |source| Error::Read { file: name.clone(), source };
    // Opening a named pipe would block.
    let file = path.is_file().then(|| File::open(path)).transpose().map_err(to_read_error)?;
    let is_parquet = |file: &File| {
        let mut magic = [0; 3];
        crate::input::read_exact_at(file, &mut magic, 0).is_ok() && super::MAGIC.starts_with(&magic)
    };
    let problem = "is not a Parquet file; only a directory of Parquet files is read as a table";
    let file = file.filter(is_parquet);
    ParquetFile::open(
        &name,
        file.ok_or(Error::File { file: name.clone(), problem: problem.into() })?,
    )
}

/// Fails unless `file` has the columns of `first`, which is at `first_path`.
fn check_same_columns(file: &ParquetFile, first: &ParquetFile, first_path: &Path) -> Result<()> {
    let [columns, expected] =
        [file, first].map(|it| it.get_parquet_schema().root_schema().get_fields());
    let mut indices = 0..columns.len().max(expected.len());
    let Some(index) = indices.find(|&index| columns.get(index) != expected.get(index)) else {
        return Ok(());
    };
    Err(file.to_error(format!(
        "differs from {} in the presence, position or type of column \"{}\"; the files of a \
         directory must have the same columns",
        first_path.display(),
        expected.get(index).unwrap_or_else(|| &columns[index]).name(),
    )))
}

/// Returns each partition key of `paths` within `directory`, with its value for each path, or
/// describes why there is no such list.
fn read_partition_keys(
    directory: &Path,
    paths: &[PathBuf],
) -> Result<Vec<(FieldRef, ArrayRef)>, String> {
    let parse_path = |path: &PathBuf| -> (Vec<String>, Vec<String>) {
        let parents =
            path.strip_prefix(directory).ok().and_then(Path::parent).into_iter().flatten();
        let pairs = parents.filter_map(|name| name.to_str()?.split_once('='));
        pairs.map(|(key, value)| (decode_percent(key), decode_percent(value))).unzip()
    };
    let (names, values): (Vec<_>, Vec<_>) = paths.iter().map(parse_path).unzip();
    if let Some(index) = names.iter().position(|it| *it != names[0]) {
        let [first, other] = [0, index].map(|index| paths[index].display());
        return Err(format!(
            "has files with different partition keys, such as {first} and {other}"
        ));
    }
    let create_column = |(index, name): (usize, &String)| {
        let texts = values.iter().map(|it| Some(&it[index]).filter(|text| *text != NULL_PARTITION));
        let array = convert_key(Arc::new(StringArray::from_iter(texts)));
        (Arc::new(Field::new(name, array.data_type().clone(), true)), array)
    };
    Ok(names[0].iter().enumerate().map(create_column).collect())
}

fn decode_percent(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

/// Converts `texts` to the first type from which all of them are reproduced, so `01` stays a string.
fn convert_key(texts: ArrayRef) -> ArrayRef {
    let convert = |data_type| {
        let array = cast(&texts, &data_type).ok()?;
        (*cast(&array, &DataType::Utf8).ok()? == *texts).then_some(array)
    };
    let types = [DataType::Int64, DataType::Float64, DataType::Boolean, DataType::Date32];
    types.into_iter().find_map(convert).unwrap_or_else(|| texts.clone())
}

/// Returns a chunk of `column` that repeats the one cell of `value` for `row_count` rows.
fn encode_constant(
    column: &TypePtr,
    value: &ArrayRef,
    row_count: usize,
) -> Result<Chunk, ParquetError> {
    let batch = take(value, &UInt32Array::from_value(0, row_count.min(BATCH_ROWS)), None)?;
    let mut encoder = ArrayEncoder::with_dictionary(column);
    for start in (0..row_count).step_by(BATCH_ROWS) {
        encoder.write(batch.slice(0, BATCH_ROWS.min(row_count - start)))?;
    }
    encoder.finish()
}
