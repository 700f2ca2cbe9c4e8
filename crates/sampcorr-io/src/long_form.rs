//! The long form of a multiply imputed table, which [`PatchSchema::stacked_copy_count`] describes.
//!
//! The patches are computed once, for the wide form in a temporary file, and that is then reshaped.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::arrow::{ArrowTable, Batches, Rows, Store, get_value_type};
use crate::format::{spool_output, write_unchanged};
use crate::parquet::Parquet;
use crate::statistical::{self, Dictionary, FileType, Variable};
use crate::table::Table;
use crate::{
    Batch, ColumnKind, Error, Format, PatchColumn, PatchSchema, Result, Rewrite, TablePatch,
    TableReader,
};

/// The names of the columns that count the stacked tables, and the rows of each.
pub const INDEX_NAMES: [&str; 2] = [".imp", ".id"];

/// For each of the stacked tables, the index of each of its columns in the wide form.
pub type StackedColumns = Vec<Vec<usize>>;

/// Writes a table with a rewrite, in a format. Returns notes on what the format changes.
pub type WideWriter<'a> =
    &'a dyn Fn(&Rewrite, Format, &mut (dyn Write + Send)) -> Result<Vec<String>>;

/// Writes the long form of `table` with `rewrite` to `output` in `format`. `text` is the same
/// table if it is delimited text, and `write_wide` writes it. Returns notes on what the format changes.
pub fn write_long_form(
    table: &dyn TableReader,
    text: Option<&Table>,
    write_wide: WideWriter,
    rewrite: &Rewrite,
    format: Format,
    output: &mut (dyn Write + Send),
) -> Result<Vec<String>> {
    let (name, names) = (table.name(), table.column_names());
    if let Some(used_name) = names.iter().find(|name| INDEX_NAMES.contains(&name.as_str())) {
        return Err(table.create_error(format!(
            "has a column \"{used_name}\", which the long form adds; rename it, or append the \
             imputations instead"
        )));
    }
    let (columns, mut notes) = (list_columns(rewrite.schema, names.len()), Vec::new());
    let mut spool_wide = |rewrite: &Rewrite, format| {
        spool_output(|wide| write_wide(rewrite, format, wide).map(|it| notes = it))
    };
    if let Some(text) = text.filter(|_| format.is_text()) {
        let mut schema = rewrite.schema.clone();
        let kind = ColumnKind::AppendedFloats { suffix: INDEX_NAMES[1].into() };
        schema.columns.push(PatchColumn {
            source: rewrite.request.columns[0],
            kind,
            may_blank: false,
        });
        let patcher = &|batch: &Batch, patch: &mut TablePatch| {
            let row_ids = (0..batch.row_count).map(|index| (batch.get_record(index) + 1) as f64);
            patch.columns[rewrite.schema.columns.len()].values.extend(row_ids);
            (rewrite.patcher)(batch, patch)
        };
        let wide = spool_wide(&Rewrite { schema: &schema, patcher, ..*rewrite }, format)?;
        let input = wide.to_input(name).map_err(Error::Write)?;
        Table::new(input, &text.get_hints())?.write_long_form(&columns, output)?;
        return Ok(notes);
    }
    // A statistical format keeps the labels.
    let file_type = match format {
        Format::Stata => Some(FileType::Stata),
        Format::Spss | Format::SpssZlib => Some(FileType::Spss { is_zlib: false }),
        _ => None,
    };
    let wide =
        spool_wide(rewrite, file_type.map_or(Format::Parquet, FileType::get_default_output))?;
    let file = wide.to_input(name).and_then(|input| input.into_file()).map_err(Error::Write)?;
    let long_notes = if let Some(file_type) = file_type {
        let wide = statistical::open(name, file, file_type)?;
        let Dictionary { label, variables, .. } = &wide.store.dictionary;
        let indices = INDEX_NAMES.map(|name| Variable { name: name.into(), ..Variable::default() });
        let variables = indices.iter().chain(&variables[..names.len()]).cloned().collect();
        let dictionary = Dictionary { label: label.clone(), variables, ..Dictionary::default() };
        write_unchanged(&stack_columns(&wide, columns)?, Some(&dictionary), format, output)?
    } else {
        let wide = Parquet::open(name, file)?;
        wide.check_text_support()?;
        write_unchanged(&stack_columns(&wide, columns)?, None, format, output)?
    };
    Ok([notes, long_notes].concat())
}

/// Returns the columns of the stacked tables of `schema`, whose input has `input_width` columns.
fn list_columns(schema: &PatchSchema, input_width: usize) -> StackedColumns {
    let mut tables = vec![Vec::from_iter(0..input_width); schema.stacked_copy_count + 1];
    for (outputs, indices) in (schema.columns.chunks(tables.len()))
        .zip(schema.get_output_indices(input_width).chunks(tables.len()))
    {
        tables.iter_mut().zip(indices).for_each(|(table, &index)| table[outputs[0].source] = index);
    }
    tables
}

fn stack_columns<S: Store>(
    wide: &ArrowTable<S>,
    columns: StackedColumns,
) -> Result<ArrowTable<StackedStore<'_, S>>> {
    // The arrays may be dictionaries or strings where the schema declares another type.
    let all_columns = Vec::from_iter(0..wide.column_names().len());
    let parts = 0..wide.store.part_count();
    let first_rows =
        parts.flat_map(|it| wide.store.read_batches(it, &all_columns)).next().transpose()?;
    let get_type = |column: usize| match &first_rows {
        Some(rows) => get_value_type(rows.arrays[column].data_type()),
        None => wide.schema.field(column).data_type(),
    };
    // The types of a converted text file are inferred, and so may differ between the imputations.
    let create_field = |position: usize| {
        let mut types = columns.iter().map(|table| get_type(table[position]));
        let data_type = match types.clone().all(|it| it == get_type(position)) {
            true => get_type(position).clone(),
            false if types.all(DataType::is_numeric) => DataType::Float64,
            false => DataType::Utf8,
        };
        Field::new(&wide.column_names()[position], data_type, true)
    };
    let indices = INDEX_NAMES.map(|name| Field::new(name, DataType::Int64, false));
    let fields = indices.into_iter().chain((0..columns[0].len()).map(create_field));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let mut sorted_columns = columns.clone();
    sorted_columns.iter_mut().for_each(|columns| columns.sort_unstable());
    let store = StackedStore { wide: &wide.store, columns, sorted_columns, schema: schema.clone() };
    Ok(ArrowTable::from_store(store, wide.name(), schema))
}

/// The parts of `wide`, once for each of the stacked tables.
struct StackedStore<'a, S> {
    wide: &'a S,
    columns: StackedColumns,
    /// The same in ascending order, in which `wide` reads them.
    sorted_columns: StackedColumns,
    schema: SchemaRef,
}

impl<S: Store> Store for StackedStore<'_, S> {
    fn row_count(&self) -> u64 {
        self.wide.row_count() * self.columns.len() as u64
    }

    fn part_count(&self) -> usize {
        self.wide.part_count() * self.columns.len()
    }

    fn get_part_size(&self, part: usize) -> u64 {
        self.wide.get_part_size(part % self.wide.part_count())
    }

    fn read_batches<'a>(&'a self, part: usize, columns: &'a [usize]) -> Batches<'a> {
        let (table_index, part) = (part / self.wide.part_count(), part % self.wide.part_count());
        let sources = &self.columns[table_index];
        let convert_rows = move |rows: Rows| {
            let row_ids = (1..=rows.row_count() as i64).map(|id| rows.first_row as i64 + id);
            let select_column = |&column: &usize| -> ArrayRef {
                match column {
                    0 => Arc::new(Int64Array::from_value(table_index as i64, rows.row_count())),
                    1 => Arc::new(Int64Array::from_iter_values(row_ids.clone())),
                    _ => {
                        let array = rows.get_column(sources[column - INDEX_NAMES.len()]);
                        cast(array, self.schema.field(column).data_type()).expect(
                            "a dictionary can be unpacked, and a number widened or formatted",
                        )
                    }
                }
            };
            let first_row = table_index as u64 * self.wide.row_count() + rows.first_row;
            Rows { first_row, columns, arrays: columns.iter().map(select_column).collect() }
        };
        let batches = self.wide.read_batches(part, &self.sorted_columns[table_index]);
        Box::new(batches.map(move |rows| rows.map(convert_rows)))
    }
}
