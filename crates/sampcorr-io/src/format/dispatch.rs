//! Dispatches reads by the input's format, and writes by the input's and the output's.

use std::io::{BufReader, Write};
use std::sync::OnceLock;

use super::Format;
use super::convert::{spool_output, write_arrow_table, write_through_parquet};
use crate::long_form::{WideWriter, write_long_form};
use crate::parquet::Parquet;
use crate::statistical::{Dataset, Kind};
use crate::table::{JsonLines, Table, TypeOptions};
use crate::workbook::{self, FormulaEscaper};
use crate::{
    BatchSink, ColumnMetadata, Error, Labels, Progress, ReadRequest, Result, Rewrite, ScanOutcome,
    TableReader, TableWriter,
};

pub enum Content {
    Text(Table),
    Sheet(Table),
    JsonLines(JsonLines),
    Parquet(Parquet),
    Dataset(Dataset),
}

/// An open input, and the format in which it is written.
pub struct OpenTable {
    pub content: Content,
    output: Format,
    notes: Vec<String>,
    /// What a rewrite has changed or omitted because of the output's format.
    output_notes: OnceLock<Vec<String>>,
}

impl OpenTable {
    pub fn new(content: Content, output: Format, notes: Vec<String>) -> Self {
        Self { content, output, notes, output_notes: OnceLock::new() }
    }

    fn get_reader(&self) -> &dyn TableReader {
        match &self.content {
            Content::Text(table) | Content::Sheet(table) => table,
            Content::JsonLines(file) => file,
            Content::Parquet(file) => file,
            Content::Dataset(dataset) => dataset,
        }
    }

    /// Writes the text `table` to `output` in `format`, which has types, and returns notes. The
    /// types follow from the text with the patches of `rewrite`, so the values are those of a CSV
    /// output.
    fn convert_text(
        &self,
        table: &Table,
        rewrite: &Rewrite,
        format: Format,
        output: &mut (dyn Write + Send),
    ) -> Result<Vec<String>> {
        let (text, hints) =
            (spool_output(|it| table.write_patched(rewrite, it))?, table.get_hints());
        let is_sheet = matches!(self.content, Content::Sheet(_));
        if is_sheet && format == Format::Xlsx {
            let text = BufReader::new(text.rewind_file().map_err(Error::Write)?);
            workbook::write_sheet_text(table.name(), text, &hints, output)?;
            return Ok(vec![
                "the output has this sheet's values, without formulas or styles".into(),
            ]);
        }
        let Rewrite { request, schema, .. } = rewrite;
        let sources = schema.columns.iter().map(|column| column.source);
        let numeric_columns = sources.chain(request.counts).collect();
        let mut options = TypeOptions { numeric_columns, is_sheet, float_columns: Vec::new() };
        for (index, (column, _)) in (table.column_names().len()..).zip(schema.iter_appended()) {
            options.numeric_columns.push(index);
            options.float_columns.extend(column.is_floats().then_some(index));
        }
        let patched = Table::new(text.to_input(table.name()).map_err(Error::Write)?, &hints)?;
        // With another delimiter, the point in 1.234 may separate thousands.
        let has_decimal_point = hints.delimiter == Some(b',') && hints.decimal != Some(b',');
        let mut notes = write_through_parquet(
            table.name(),
            |output| patched.write_parquet(&options, output),
            if has_decimal_point { &options.numeric_columns } else { &[] },
            format,
            output,
        )?;
        if !table.notes().is_empty() {
            let file = if format == Format::Parquet { "a Parquet file" } else { "the output" };
            notes.push(format!("{file} holds only the table's rows and names"));
        }
        Ok(notes)
    }

    /// Writes the table with the patches of `rewrite` to `output` in `format`. Returns notes on what
    /// the format changes.
    fn write_in_format(
        &self,
        rewrite: &Rewrite,
        format: Format,
        output: &mut (dyn Write + Send),
    ) -> Result<Vec<String>> {
        Ok(match (&self.content, format) {
            (Content::Text(table) | Content::Sheet(table), format) if !format.is_text() => {
                self.convert_text(table, rewrite, format, output)?
            }
            (Content::Text(table), _) => {
                table.write_patched(rewrite, output).map(|()| Vec::new())?
            }
            (Content::Sheet(table), _) => {
                let mut escaper = FormulaEscaper::new(output);
                table.write_patched(rewrite, &mut escaper)?;
                let count = escaper.escaped_count;
                Vec::from_iter((count > 0).then(|| {
                    format!("texts that a spreadsheet would compute ({count}) now start with an apostrophe")
                }))
            }
            (Content::JsonLines(file), Format::Same | Format::JsonLines) => {
                file.write_patched(rewrite, output).map(|()| Vec::new())?
            }
            (Content::JsonLines(file), format) => {
                write_arrow_table(file, None, rewrite, format, output)?
            }
            (Content::Parquet(file), Format::Same | Format::Parquet) => {
                file.write_patched(rewrite, output).map(|()| Vec::new())?
            }
            (Content::Parquet(file), format) => {
                file.check_text_support()?;
                write_arrow_table(file, None, rewrite, format, output)?
            }
            (Content::Dataset(dataset), format) => write_arrow_table(
                dataset,
                Some(&dataset.store.dictionary),
                rewrite,
                format,
                output,
            )?,
        })
    }
}

impl TableWriter for OpenTable {
    fn write_patched(&self, rewrite: &Rewrite, output: &mut (dyn Write + Send)) -> Result<()> {
        let notes = if rewrite.schema.stacked_copy_count == 0 {
            self.write_in_format(rewrite, self.output, output)?
        } else {
            let (text, format) = match (&self.content, self.output) {
                (Content::Text(table) | Content::Sheet(table), format) => (Some(table), format),
                (Content::JsonLines(_), Format::Same) => (None, Format::JsonLines),
                (Content::Parquet(_), Format::Same) => (None, Format::Parquet),
                (_, format) => (None, format),
            };
            let write_wide: WideWriter =
                &|rewrite, format, wide| self.write_in_format(rewrite, format, wide);
            write_long_form(self, text, write_wide, rewrite, format, output)?
        };
        self.output_notes.get_or_init(|| notes);
        Ok(())
    }
}

impl TableReader for OpenTable {
    fn name(&self) -> &str {
        self.get_reader().name()
    }

    fn column_names(&self) -> &[String] {
        self.get_reader().column_names()
    }

    fn find_numeric_columns(&self) -> Vec<usize> {
        let mut columns = self.get_reader().find_numeric_columns();
        if let Content::Dataset(dataset) = &self.content {
            let variables = &dataset.store.dictionary.variables;
            columns.retain(|&column| !matches!(variables[column].kind, Kind::StataTime(_)));
        }
        columns
    }

    fn size(&self) -> Option<u64> {
        self.get_reader().size()
    }

    fn scan(
        &self,
        request: &ReadRequest,
        labels: &[Labels],
        sink: BatchSink,
        progress: Progress,
    ) -> Result<ScanOutcome> {
        self.get_reader().scan(request, labels, sink, progress)
    }

    fn describe_column(&self, index: usize) -> ColumnMetadata {
        let mut metadata = self.get_reader().describe_column(index);
        if let Content::Dataset(dataset) = &self.content {
            dataset.store.dictionary.variables[index].fill_metadata(&mut metadata);
        }
        metadata
    }

    fn has_header(&self) -> bool {
        self.get_reader().has_header()
    }

    fn row_noun(&self) -> &'static str {
        if matches!(self.content, Content::Text(_)) { "line" } else { "row" }
    }

    fn notes(&self) -> Vec<String> {
        let output_notes = self.output_notes.get().cloned().unwrap_or_default();
        [self.notes.clone(), self.get_reader().notes(), output_notes].concat()
    }
}
