//! Lists every changed cell, in row order and in bounded memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use sampcorr::repair::Kind;
use sampcorr_io::input::Spool;
use sampcorr_io::{Error, Result, TableReader};

use super::ColumnRepair;
use crate::table::GroupedColumn;

/// The kinds, in the order of their encoded indices.
const KINDS: [Kind; 8] = {
    use Kind::*;
    [Sentinel, Outlier, Scale, Cap, Heaping, Excess, Deficit, Missing]
};

/// The bytes of changes that a log of a file holds in memory. The rest go to a temporary file.
const MEMORY_LIMIT: usize = 8 << 20;

/// The minimum number of changes in each batch but the last of [`ChangeLog::iter_batches`].
const MIN_BATCH_LEN: usize = 1 << 16;

/// The record number, the slot and kind, and the bits of the old and the new value.
type EncodedChange = [[u8; 8]; 4];

/// The cells that a repair has changed, blanked or dropped. Batches add theirs in any order.
pub struct ChangeLog {
    /// The number of the first row.
    first_row_number: i64,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    /// The column at each slot.
    columns: Vec<LoggedColumn>,
    /// By the index of their batch's first row, so that a repeated pass replaces its blocks.
    blocks: BTreeMap<u64, StoredBlock>,
    free_memory: usize,
    spool: Option<Spool>,
}

/// A value column of a repair.
#[derive(Clone)]
pub struct LoggedColumn {
    /// Its name.
    pub name: String,
    /// Whether its values are dates or timestamps, in seconds since 1970.
    pub is_temporal: bool,
}

enum StoredBlock {
    Memory(Vec<EncodedChange>),
    Spooled { offset: u64, len: usize },
}

/// The changes in one batch, before they are added to the log.
pub(super) struct LogBlock<'a> {
    log: &'a ChangeLog,
    changes: Vec<EncodedChange>,
}

/// One changed cell. An empty or dropped cell has the value NaN.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The number of its row among the data rows.
    pub row: i64,
    /// The index of its column in [`ChangeLog::list_columns`].
    pub slot: usize,
    /// Its value in the input.
    pub old: f64,
    /// Its value in the output.
    pub new: f64,
    /// The damage because of which it changed.
    pub kind: Kind,
}

impl ChangeLog {
    /// Creates the log of a file. Its rows are numbered from 1, and its memory is bounded.
    pub fn for_file() -> Self {
        Self::new(1, MEMORY_LIMIT)
    }

    /// Creates the log of a table in memory. Its rows are numbered from 0, and it uses no file.
    pub fn for_frame() -> Self {
        Self::new(0, usize::MAX)
    }

    fn new(first_row_number: i64, free_memory: usize) -> Self {
        Self { first_row_number, state: LogState { free_memory, ..LogState::default() }.into() }
    }

    /// Returns the value columns of the repair.
    pub fn list_columns(&self) -> Vec<LoggedColumn> {
        self.lock_state().columns.clone()
    }

    /// Iterates one or more batches of changes, sorted by row and then by slot. An item is an error
    /// if the temporary file cannot be read.
    pub fn iter_batches(&self) -> impl Iterator<Item = Result<Vec<Change>>> {
        let mut next_key = Some(0);
        std::iter::from_fn(move || {
            let (state, mut encoded) = (self.lock_state(), Vec::new());
            for (&key, block) in state.blocks.range(next_key.take()?..) {
                if encoded.len() >= MIN_BATCH_LEN {
                    next_key = Some(key);
                    break;
                } else if let Err(error) = state.load_block(block, &mut encoded) {
                    return Some(Err(Error::Write(error)));
                }
            }
            let mut changes = Vec::from_iter(encoded.into_iter().map(|it| self.decode_change(it)));
            changes.sort_by_key(|change| (change.row, change.slot));
            Some(Ok(changes))
        })
    }

    fn decode_change(&self, encoded: EncodedChange) -> Change {
        let [record, slot_and_kind, old, new] = encoded.map(u64::from_le_bytes);
        Change {
            row: record as i64 + self.first_row_number,
            slot: slot_and_kind as usize / KINDS.len(),
            old: f64::from_bits(old),
            new: f64::from_bits(new),
            kind: KINDS[slot_and_kind as usize % KINDS.len()],
        }
    }

    /// Records that the slots are the columns at `indices` of `table`.
    pub(super) fn set_columns(&self, table: &dyn TableReader, indices: &[usize]) {
        let describe_column = |&index: &usize| LoggedColumn {
            name: table.column_names()[index].clone(),
            is_temporal: table.describe_column(index).temporal_type.is_some(),
        };
        self.lock_state().columns = indices.iter().map(describe_column).collect();
    }

    pub(super) fn start_block(&self) -> LogBlock<'_> {
        LogBlock { log: self, changes: Vec::new() }
    }

    fn lock_state(&self) -> MutexGuard<'_, LogState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LogBlock<'_> {
    /// Adds the `edits` that `repair` makes in `column`, each a row index and a new value.
    pub fn add_changes(
        &mut self,
        repair: &ColumnRepair,
        column: &GroupedColumn,
        edits: &[(usize, f64)],
    ) {
        // Most consecutive changes have the same code, and so the same kind.
        let (mut last_key, mut kind_index) = (None, 0);
        self.changes.extend(edits.iter().map(|&(index, new)| {
            let (group, old) = (column.get_group(index), column.values[index]);
            if last_key.replace((group, old)) != Some((group, old)) {
                let kind = repair.get_group(group).find_kind(old);
                kind_index = KINDS.iter().position(|&it| it == kind).expect("all kinds are listed");
            }
            let slot_and_kind = (column.slot * KINDS.len() + kind_index) as u64;
            [column.batch.get_record(index), slot_and_kind, old.to_bits(), new.to_bits()]
                .map(u64::to_le_bytes)
        }));
    }

    /// Adds the block to the log, as that of the batch that starts at `first_row`.
    ///
    /// # Errors
    ///
    /// The temporary file cannot be written.
    pub fn finish(self, first_row: u64) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let state = &mut *self.log.lock_state();
        let block = state.store_block(self.changes).map_err(Error::Write)?;
        state.blocks.insert(first_row, block);
        Ok(())
    }
}

impl LogState {
    fn store_block(&mut self, changes: Vec<EncodedChange>) -> io::Result<StoredBlock> {
        if let Some(free_memory) = self.free_memory.checked_sub(size_of_val(&changes[..])) {
            self.free_memory = free_memory;
            return Ok(StoredBlock::Memory(changes));
        }
        let spool = match &mut self.spool {
            Some(spool) => spool,
            empty => empty.insert(Spool::new()?),
        };
        let offset = spool.file().seek(SeekFrom::End(0))?;
        spool.write_all(changes.as_flattened().as_flattened())?;
        Ok(StoredBlock::Spooled { offset, len: changes.len() })
    }

    /// Appends the changes of `block` to `changes`.
    fn load_block(&self, block: &StoredBlock, changes: &mut Vec<EncodedChange>) -> io::Result<()> {
        match *block {
            StoredBlock::Memory(ref stored) => changes.extend(stored),
            StoredBlock::Spooled { offset, len } => {
                let mut file: &File = self.spool.as_ref().expect("a block is spooled").file();
                let start = changes.len();
                changes.resize(start + len, EncodedChange::default());
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(changes[start..].as_flattened_mut().as_flattened_mut())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_read_in_row_order_from_memory_and_from_file() {
        const BLOCK_LEN: u64 = 30_000;
        let log = ChangeLog::new(1, 2 * BLOCK_LEN as usize * size_of::<EncodedChange>());
        for first_row in [3, 0, 4, 1, 2, 4].map(|index| index * BLOCK_LEN) {
            let records = (first_row..first_row + BLOCK_LEN).rev();
            let changes = records.map(|record| [record, 0, 0, 0].map(u64::to_le_bytes)).collect();
            LogBlock { log: &log, changes }.finish(first_row).unwrap();
        }
        let batches: Vec<_> = log.iter_batches().map(Result::unwrap).collect();
        let rows = batches.iter().flatten().map(|change| change.row);
        assert!(batches.len() == 2 && rows.eq(1..=5 * BLOCK_LEN as i64));
    }
}
