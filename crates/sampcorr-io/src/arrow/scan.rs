//! The [`TableReader`] implementation of an [`ArrowTable`].

use super::numbers::is_number;
use super::reader::BatchReader;
use super::store::Store;
use super::table::ArrowTable;
use super::temporal::get_temporal_type;
use super::text_format::{Ambiguity, TextKind};
use crate::number::AmbiguousDateOrder;
use crate::{
    BatchSink, ColumnMetadata, Labels, Progress, ReadRequest, Result, ScanOutcome, TableReader,
    pipeline,
};

impl<S: Store> TableReader for ArrowTable<S> {
    fn name(&self) -> &str {
        &self.name
    }

    fn column_names(&self) -> &[String] {
        &self.column_names
    }

    fn find_numeric_columns(&self) -> Vec<usize> {
        let is_numeric = |&column: &usize| {
            is_number(self.schema.field(column).data_type())
                || self.get_text_kind(column) == Some(TextKind::Numbers)
        };
        (0..self.column_names.len()).filter(is_numeric).collect()
    }

    fn describe_column(&self, index: usize) -> ColumnMetadata {
        if self.get_text_kind(index) != Some(TextKind::Dates) {
            let temporal_type = get_temporal_type(self.schema.field(index).data_type());
            return ColumnMetadata { temporal_type, ..ColumnMetadata::default() };
        }
        ColumnMetadata::from_notation(match self.get_inferred_format(index) {
            Ok(Ok(format)) => Ok(format.notation.temporal),
            Ok(Err(Ambiguity::DateOrder)) => Err(AmbiguousDateOrder),
            // A scan reports any read error.
            _ => Ok(None),
        })
    }

    fn size(&self) -> Option<u64> {
        Some((0..self.store.part_count()).map(|part| self.store.get_part_size(part)).sum())
    }

    fn scan(
        &self,
        request: &ReadRequest,
        labels: &[Labels],
        sink: BatchSink,
        progress: Progress,
    ) -> Result<ScanOutcome> {
        let reader = BatchReader::new(self, request, labels)?;
        let scan_part = |part| {
            self.store
                .visit_batches(part, &reader.columns, |rows| reader.with_batch(rows, sink))?;
            progress(self.store.get_part_size(part));
            Ok(())
        };
        let part_count = self.store.part_count();
        let worker_count = self.count_workers(reader.columns.len()).min(part_count.max(1));
        pipeline::run_ordered(worker_count, 8, (0..part_count).map(Ok), scan_part, Ok)
            .map(|()| ScanOutcome::Complete)
    }
}
