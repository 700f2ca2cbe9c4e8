//! Converts the wide form of a multiply imputed text table to its long form.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::Table;
use super::read::Chunk;
use crate::input::Spool;
use crate::long_form::{INDEX_NAMES, StackedColumns};
use crate::{Error, Result};

impl Table {
    /// Writes the long form of the `columns` of this table to `output`, without any title, units or
    /// totals. The table's last column has each data row's number, and is empty in other rows.
    pub(crate) fn write_long_form(
        &self,
        columns: &StackedColumns,
        output: &mut dyn Write,
    ) -> Result<()> {
        let (delimiter, line_ending) = (self.layout.body.delimiter, self.layout.line_ending);
        if let Some(header) = &self.layout.header {
            let names = columns[0].iter().map(|&column| &header.cells[column][..]);
            let names = Vec::from_iter(INDEX_NAMES.map(str::as_bytes).into_iter().chain(names));
            let line = [&names.join(&delimiter), line_ending].concat();
            output.write_all(&line).map_err(Error::Write)?;
        }
        let id_column = self.names.len() - 1;
        let format_chunk = |blocks: &mut Vec<Vec<u8>>, chunk: &Chunk| {
            for (index, (block, columns)) in blocks.iter_mut().zip(columns).enumerate() {
                let index = index.to_string();
                block.clear();
                for &row in
                    chunk.rows.iter().filter(|&&row| !chunk.get_cell(row, id_column).is_empty())
                {
                    block.extend(index.as_bytes());
                    for &column in [id_column].iter().chain(columns) {
                        block.push(delimiter);
                        block.extend(chunk.get_cell(row, column));
                    }
                    block.extend(line_ending);
                }
            }
            Ok(())
        };
        // One pass formats all tables, and a temporary file puts their blocks in order.
        let mut spool = Spool::new().map_err(Error::Write)?;
        let (mut spool_len, mut block_ranges) = (0, vec![Vec::new(); columns.len()]);
        let mut store_blocks = |blocks: &mut Vec<Vec<u8>>| {
            for (block, ranges) in blocks.iter().zip(&mut block_ranges) {
                spool.write_all(block).map_err(Error::Write)?;
                ranges.push(spool_len..spool_len + block.len() as u64);
                spool_len += block.len() as u64;
            }
            Ok(())
        };
        let create_blocks = || vec![Vec::new(); columns.len()];
        self.layout.body.run_pass(
            &|_| (),
            &create_blocks,
            &format_chunk,
            Some(&mut store_blocks),
        )?;
        let copy_block = |Range { start, end }| {
            let mut file = spool.file();
            file.seek(SeekFrom::Start(start))?;
            io::copy(&mut file.take(end - start), output).map(drop)
        };
        block_ranges.into_iter().flatten().try_for_each(copy_block).map_err(Error::Write)
    }
}
