//! The interface through which every format is written.

use std::io::Write;

use crate::{Batch, Labels, PatchSchema, Progress, ReadRequest, Result, TablePatch, TableReader};

/// Fills in the empty patch of a batch. It is called from any thread and in any order, so its
/// result must depend only on the batch's rows. An error ends the rewrite.
pub type Patcher<'a> = &'a (dyn Fn(&Batch, &mut TablePatch) -> Result<()> + Sync);

/// The parameters of a pass that reads a table and writes a patched copy.
#[derive(Clone, Copy)]
pub struct Rewrite<'a> {
    /// The columns that `patcher` can read.
    pub request: &'a ReadRequest,
    /// The labels of each of [`ReadRequest::label_columns`].
    pub labels: &'a [Labels],
    /// The changes that the patches may contain.
    pub schema: &'a PatchSchema,
    /// Computes the patch of each batch.
    pub patcher: Patcher<'a>,
    /// Receives the progress of the pass.
    pub progress: Progress<'a>,
}

impl Rewrite<'_> {
    /// Replaces the contents of `patch` with the patch of `batch`.
    pub(crate) fn compute_patch(&self, batch: &Batch, patch: &mut TablePatch) -> Result<()> {
        patch.reset(self.schema);
        (self.patcher)(batch, patch)?;
        debug_assert!(patch.is_valid(self.schema, batch.row_count), "the patch is invalid");
        Ok(())
    }
}

/// A table that can be written to a file with patches applied.
pub trait TableWriter: TableReader {
    /// Writes the table to `output` with the patches of `rewrite`, in one parallel pass that needs
    /// no earlier scan. The bytes do not depend on the number of threads.
    ///
    /// # Errors
    ///
    /// A scan would fail; a column's type cannot hold a new value; [`Rewrite::patcher`] fails; or
    /// `output` cannot be written. `output` may then have received part of the table.
    fn write_patched(&self, rewrite: &Rewrite, output: &mut (dyn Write + Send)) -> Result<()>;
}
