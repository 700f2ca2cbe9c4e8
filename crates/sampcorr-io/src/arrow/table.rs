//! A table whose columns are Arrow arrays.

use std::sync::OnceLock;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::concat::concat;

use super::numbers::{is_number, is_text};
use super::store::Store;
use super::temporal::get_temporal_type;
use super::text_format::{Ambiguity, TextFormat, TextFormatEvidence, TextKind};
use crate::{DateOrder, Error, Hint, Result, pipeline};

/// Fewer cells than this take less time than starting threads.
const MIN_PARALLEL_CELLS: u64 = 100_000;

/// A [`TableReader`](crate::TableReader) whose columns are Arrow arrays.
pub struct ArrowTable<S> {
    pub(crate) store: S,
    pub(crate) schema: SchemaRef,
    pub(super) name: String,
    pub(super) column_names: Vec<String>,
    /// The column that keys the random draws, instead of the row index.
    pub(super) id_column: Option<usize>,
    /// The decimal mark of numbers in string columns, if the user specified it.
    pub(crate) decimal_mark: Option<u8>,
    /// The order of the day and the month in string columns, if the user specified it.
    pub(crate) date_order: Option<DateOrder>,
    text_formats: Vec<OnceLock<Result<TextFormat, Ambiguity>>>,
    /// An element for each column, which is `None` unless it has strings that are not missing.
    text_kinds: OnceLock<Vec<Option<TextKind>>>,
}

impl<S: Store> ArrowTable<S> {
    /// Creates a table with `schema` over `store`. Error messages call it `name`.
    pub(crate) fn from_store(store: S, name: &str, schema: SchemaRef) -> Self {
        let names = schema.fields().iter().zip(1..).map(|(field, position): (_, usize)| {
            if field.name().is_empty() { position.to_string() } else { field.name().clone() }
        });
        let (column_names, text_formats) = names.map(|name| (name, OnceLock::new())).unzip();
        let name = name.into();
        Self {
            store,
            schema,
            name,
            column_names,
            id_column: None,
            decimal_mark: None,
            date_order: None,
            text_formats,
            text_kinds: OnceLock::new(),
        }
    }

    /// Reads dates such as `01/02/2024` in string columns in `date_order`, unless it is `None`.
    pub fn with_date_order(mut self, date_order: Option<DateOrder>) -> Self {
        self.date_order = date_order;
        self
    }

    /// Returns the number of threads for a pass over `column_count` columns.
    pub(crate) fn count_workers(&self, column_count: usize) -> usize {
        let cell_count = self.store.row_count().saturating_mul(column_count as u64);
        pipeline::choose_worker_count(cell_count > MIN_PARALLEL_CELLS)
    }

    /// Returns the kind of a string `column`. The first call reads the first cells of all of them.
    pub(super) fn get_text_kind(&self, column: usize) -> Option<TextKind> {
        let has_text = |&column: &usize| is_text(self.schema.field(column).data_type());
        let classify_columns = || {
            let mut kinds = vec![None; self.column_names.len()];
            let columns = Vec::from_iter((0..kinds.len()).filter(has_text));
            let parts = 0..self.store.part_count();
            // A scan reports any read error.
            for rows in
                parts.flat_map(|part| self.store.read_batches(part, &columns)).map_while(Result::ok)
            {
                for (&column, array) in columns.iter().zip(&rows.arrays) {
                    kinds[column] = kinds[column].or_else(|| TextKind::from_array(array));
                }
                if columns.iter().all(|&column| kinds[column].is_some()) {
                    break;
                }
            }
            kinds
        };
        has_text(&column).then(|| self.text_kinds.get_or_init(classify_columns)[column])?
    }

    /// Returns the format of a string `column`, or `None` for a numeric or temporal one.
    ///
    /// The first call for a string column reads all of it.
    ///
    /// # Errors
    ///
    /// The column has another type, or its decimal mark or its order of day and month is ambiguous.
    pub(crate) fn get_text_format(&self, column: usize) -> Result<Option<&TextFormat>> {
        let data_type = self.schema.field(column).data_type();
        if is_number(data_type)
            || get_temporal_type(data_type).is_some()
            || *data_type == DataType::Null
        {
            return Ok(None);
        }
        if !is_text(data_type) {
            let message = format!("of type {data_type}, which is no number");
            return Err(self.column_error(column, message));
        }
        let (message, hint) = match self.get_inferred_format(column)? {
            Ok(format) => return Ok(Some(format)),
            Err(Ambiguity::DecimalMark) => (
                "of text such as 1,234 or 1.234, whose mark may be a decimal mark or separate thousands",
                Hint::SetDecimalMark,
            ),
            Err(Ambiguity::DateOrder) => (
                "of dates such as 01/02/2024, which may have their day or their month first",
                Hint::SetDateOrder,
            ),
        };
        Err(self.column_error(column, message.into()).with_hint(hint))
    }

    /// Returns the cached result of inferring the format of the string `column`.
    pub(super) fn get_inferred_format(
        &self,
        column: usize,
    ) -> Result<&Result<TextFormat, Ambiguity>> {
        let cache = &self.text_formats[column];
        if let Some(format) = cache.get() {
            return Ok(format);
        }
        let evidence = self.collect_text_evidence(column)?;
        Ok(cache.get_or_init(|| evidence.infer_format(self.decimal_mark, self.date_order)))
    }

    fn collect_text_evidence(&self, column: usize) -> Result<TextFormatEvidence> {
        let read_part = |part| {
            let mut evidence = TextFormatEvidence::default();
            self.store.visit_batches(part, &[column], |rows| {
                (evidence.add_array(&rows.arrays[0], rows.first_row))
                    .map_err(|error| self.array_error(column, error))
            })?;
            Ok(evidence)
        };
        let (mut evidence, parts) = (TextFormatEvidence::default(), 0..self.store.part_count());
        pipeline::run_ordered(
            self.count_workers(1),
            2,
            parts.map(Ok),
            read_part,
            |part_evidence| {
                evidence.merge(part_evidence);
                Result::<()>::Ok(())
            },
        )?;
        Ok(evidence)
    }

    /// Reads each of the ascending `columns` into one array.
    pub(super) fn read_columns(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let parts = 0..self.store.part_count();
        let batches = parts.flat_map(|part| self.store.read_batches(part, columns));
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let concatenate = |&column: &usize| match batches.len() {
            0 => Ok(new_empty_array(self.schema.field(column).data_type())),
            _ => concat(&Vec::from_iter(batches.iter().map(|rows| &**rows.get_column(column))))
                .map_err(|error| self.array_error(column, error)),
        };
        columns.iter().map(concatenate).collect()
    }

    /// Returns the error "TABLE has a column NAME `message`".
    pub(crate) fn column_error(&self, column: usize, message: String) -> Error {
        self.table_error(format!("has a column \"{}\" {message}", self.column_names[column]))
    }

    /// Returns the error "TABLE `problem`".
    pub(super) fn table_error(&self, problem: String) -> Error {
        Error::File { file: self.name.clone(), problem }
    }

    /// Converts the `error` of an Arrow operation on `column`.
    pub(super) fn array_error(&self, column: usize, error: arrow_schema::ArrowError) -> Error {
        self.column_error(column, format!("that cannot be used ({error})"))
    }
}
