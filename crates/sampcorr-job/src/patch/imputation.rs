//! Multiple imputation: several independent repairs of the same rows, in one pass.

use sampcorr_io::{ColumnKind, PatchColumn};

use super::ColumnRepair;
use super::action::{Action, ColumnNamer};
use crate::table::GroupedColumn;

/// The maximum number of imputations.
pub const MAX_IMPUTATION_COUNT: usize = 1000;

/// The record numbers of one imputation exceed those of the previous one by this.
const RECORD_STRIDE: u64 = 1 << 48;

/// One of the repairs of a table. The first has the draws of a single imputation.
#[derive(Clone, Copy)]
pub(crate) struct Imputation {
    /// From 0.
    pub index: usize,
}

impl Imputation {
    /// Returns the number that keys this imputation's draws for the row with the number `record`.
    #[inline]
    pub fn offset_record(self, record: u64) -> u64 {
        record.wrapping_add(self.index as u64 * RECORD_STRIDE)
    }
}

impl ColumnRepair {
    /// Returns the output columns of `count` imputations of the input column `source`, which `namer`
    /// names. Under [`Action::Replace`] they follow `source` itself, whose drawn cells are emptied.
    pub(super) fn create_imputed_outputs(
        &self,
        action: Action,
        count: usize,
        source: usize,
        namer: &mut ColumnNamer,
    ) -> Vec<PatchColumn> {
        let incomplete = PatchColumn { source, kind: ColumnKind::Edited, may_blank: true };
        let may_blank = self.may_blank();
        let copies = (1..=count).map(|number| {
            let suffix = namer.reserve_suffix(source, &format!("_imp{number}"));
            PatchColumn { source, kind: ColumnKind::AppendedCopy { suffix }, may_blank }
        });
        let columns = (action == Action::Replace).then_some(incomplete).into_iter().chain(copies);
        columns.take_while(|_| self.is_written).collect()
    }

    /// Merges the `edits` of one imputation of `column` into `incomplete_edits`, which empty every
    /// cell that any imputation draws, and which recode and rescale as all of them do.
    pub(super) fn merge_incomplete_edits(
        &self,
        column: &GroupedColumn,
        edits: &[(usize, f64)],
        incomplete_edits: &mut Vec<(usize, f64)>,
    ) {
        incomplete_edits.extend(edits.iter().map(|&(index, value)| {
            let plan = self.get_plan(column.get_group(index));
            (index, plan.replace_value(column.values[index]).map_or(f64::NAN, |_| value))
        }));
        incomplete_edits.sort_by_key(|&(index, _)| index);
        incomplete_edits.dedup_by_key(|&mut (index, _)| index);
    }
}
