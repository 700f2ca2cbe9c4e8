//! Writes a copy of a text file with patches applied. All other bytes are copied.

mod edits;
mod formatter;
mod splice;

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use super::Table;
use super::cells::{BatchReader, ChunkDecoder, Lookahead, ResolvedRequest};
use super::read::{Chunk, FALLBACK_DELIMITERS, has_unquoted_delimiter, to_delimiter_byte};
use crate::compression::Compression;
use crate::number::find_trimmed_range;
use crate::{Error, Hint, PatchSchema, Records, Result, Rewrite, TablePatch, TableWriter};
use edits::EditBuilder;
use splice::{OutputFormat, Splicer};

/// Bytes to insert, and their offset in the file.
type Insertion = (u64, Vec<u8>);

/// One thread's state during a rewrite.
struct RewriteState<'a> {
    reader: BatchReader,
    line_records: Vec<u64>,
    patch: TablePatch,
    edit_builder: EditBuilder<'a>,
    splicer: Splicer,
    /// The chunk's output in the file's encoding, if that is not the splicer's.
    encoded: Option<Vec<u8>>,
}

impl TableWriter for Table {
    fn write_patched(&self, rewrite: &Rewrite, output: &mut (dyn Write + Send)) -> Result<()> {
        let body = &self.layout.body;
        let request = self.resolve_request(rewrite.request, Lookahead::OnlyForDateOrder)?;
        request.guesses.iter().flatten().try_for_each(|guess| self.check_head(guess))?;
        let appended: Vec<_> = rewrite.schema.iter_appended().map(|it| it.0.source).collect();
        let delimiter = self.select_output_delimiter(!appended.is_empty());
        let writes_na = self.is_aligned() || self.layout.has_row_names;
        let format = OutputFormat::new(body.width, delimiter, appended, writes_na);

        let headings = self.build_headings(rewrite.schema, delimiter);
        self.copy_with_insertions(0..body.start.offset, headings, output)?;
        self.write_body(rewrite, &request, &format, output)?;
        let (end, len) = body.end().zip(body.source.len()).expect("the pass has reached the end");
        let totals =
            end.totals_end_offset.map(|offset| (offset, vec![delimiter; format.appended.len()]));
        self.copy_with_insertions(end.offset..len, totals.into_iter().collect(), output)?;
        body.source.check_unchanged()
    }
}

impl Table {
    fn write_body(
        &self,
        rewrite: &Rewrite,
        request: &ResolvedRequest,
        format: &OutputFormat,
        output: &mut (dyn Write + Send),
    ) -> Result<()> {
        let edit_builder = EditBuilder::new(self, request, rewrite.schema, format);
        let create_state = || RewriteState {
            reader: BatchReader::default(),
            line_records: Vec::new(),
            patch: TablePatch::default(),
            edit_builder: edit_builder.clone(),
            splicer: Splicer::default(),
            encoded: None,
        };
        let rewrite_chunk = |state: &mut RewriteState, chunk: &Chunk| {
            self.check_output_delimiter(format, chunk)?;
            let check_column = &|slot: usize, unreadable: &[usize]| match &request.guesses[slot] {
                Some(guess) => self.check_guess(guess, chunk, unreadable),
                None => Ok(()),
            };
            let decoder = ChunkDecoder { table: self, request, chunk, check_column };
            let mut batch = state.reader.read_batch(&decoder, rewrite.labels)?;
            // Under a single heading, an empty line is a missing value. It takes a record number,
            // so that the rows after it get the same draws as in other formats.
            if self.has_one_column() && self.layout.header.is_some() {
                let first_line = self.layout.body.start.line;
                state.line_records.clear();
                state.line_records.extend(chunk.iter_row_lines().map(|line| line - first_line));
                batch.records = Records::Ids(&state.line_records);
            }
            rewrite.compute_patch(&batch, &mut state.patch)?;
            state.splicer.splice(chunk, state.edit_builder.build(chunk, &state.patch), format);
            if let Cow::Owned(bytes) = self.source().encode(state.splicer.text()) {
                state.encoded = Some(bytes);
            }
            Ok(())
        };
        let mut emit = |state: &mut RewriteState| {
            let result = output.write_all(state.encoded.as_deref().unwrap_or(state.splicer.text()));
            // The reader of a pipe should not have to wait for the next chunk.
            result.and_then(|()| output.flush()).map_err(Error::Write)
        };
        self.run_data_pass(
            request,
            rewrite.progress,
            &create_state,
            &rewrite_chunk,
            Some(&mut emit),
        )
        .map(drop)
    }

    /// Returns the names and units of the columns that `schema` appends.
    fn build_headings(&self, schema: &PatchSchema, delimiter: u8) -> Vec<Insertion> {
        if schema.iter_appended().next().is_none() {
            return Vec::new();
        }
        let names = self.layout.header.iter().map(|header| {
            let mut text = Vec::new();
            for (column, suffix) in schema.iter_appended() {
                let cell = &header.cells[column.source];
                let name = find_trimmed_range(cell);
                let position = if name.is_empty() { &*self.names[column.source] } else { "" };
                let (before, after) = cell.split_at(name.end);
                let parts = [&[delimiter], before, position.as_bytes(), suffix.as_bytes(), after];
                text.extend(parts.concat());
            }
            (header.end, text)
        });
        let units = self.layout.unit_rows.iter().map(|units| {
            let mut text = vec![delimiter; self.names.len().saturating_sub(units.cells.len())];
            for (column, _) in schema.iter_appended() {
                let unit = units.cells.get(column.source).filter(|_| !column.is_floats());
                text.push(delimiter);
                text.extend(unit.into_iter().flatten());
            }
            (units.end, text)
        });
        names.chain(units).collect()
    }

    /// Returns the file's delimiter or, if it has none, one that splits no cell.
    ///
    /// Unless the rewrite `appends` columns, it only determines quoting. It then depends on the head
    /// alone, so that the output is the same with and without an earlier scan.
    pub(super) fn select_output_delimiter(&self, appends: bool) -> u8 {
        const UNIT_SEPARATOR: u8 = 0x1F;
        if !self.has_one_column() {
            return to_delimiter_byte(self.layout.body.delimiter);
        }
        let (layout, formats) = (&self.layout, self.lock_inferred_formats());
        let iter_headings =
            || layout.header.iter().chain(&layout.unit_rows).map(|row| &row.cells[0]);
        let is_unused = |&delimiter: &u8| {
            !(appends && formats.used_delimiters.contains(&delimiter))
                && self.find_row_split_by(delimiter, &layout.head).is_none()
                && !iter_headings().any(|cell| has_unquoted_delimiter(cell, delimiter))
        };
        let extension = Compression::strip_extension(Path::new(&self.source().name)).extension();
        let tab = extension.filter(|it| it.eq_ignore_ascii_case("tsv")).map(|_| b'\t');
        tab.into_iter().chain(FALLBACK_DELIMITERS).find(is_unused).unwrap_or(UNIT_SEPARATOR)
    }

    /// Fails if the delimiter that a one-column file gains occurs in `chunk`. Without an earlier
    /// scan, it was selected from the head alone.
    fn check_output_delimiter(&self, format: &OutputFormat, chunk: &Chunk) -> Result<()> {
        let appends = !format.appended.is_empty();
        let Some(Some(row)) = appends.then(|| self.find_row_split_by(format.delimiter, chunk))
        else {
            return Ok(());
        };
        let problem = format!(
            "the cell holds {:?}, which is to separate the added column",
            char::from(format.delimiter)
        );
        Err(self
            .source()
            .create_line_error(chunk.find_line(row), problem)
            .with_hint(Hint::SetDelimiterOrReplace))
    }

    /// Copies the byte `range` above or below the body, with `insertions` at ascending offsets.
    fn copy_with_insertions(
        &self,
        range: Range<u64>,
        insertions: Vec<Insertion>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let mut text = self.source().read_bytes(range.start, (range.end - range.start) as usize)?;
        for (offset, bytes) in insertions.into_iter().rev() {
            let index = (offset - range.start) as usize;
            text.splice(index..index, bytes);
        }
        output.write_all(&self.source().encode(&text)).map_err(Error::Write)
    }
}
