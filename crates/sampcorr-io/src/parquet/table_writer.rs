//! Converts the patches of batches to those of row groups.

use std::io::Write;

use super::file::Parquet;
use super::patch::{FilePatch, NewColumn, RowGroupPatch};
use super::rewrite::write_patched;
use crate::arrow::{Rewriter, RowFilter, RowSelection, Store};
use crate::{PatchColumn, Result, Rewrite, TablePatch, TableReader, TableWriter};

impl TableWriter for Parquet {
    fn write_patched(&self, rewrite: &Rewrite, output: &mut (dyn Write + Send)) -> Result<()> {
        let rewriter = &Rewriter::new(self, rewrite)?;
        let patch_row_group = |part: usize| {
            let mut patch = TablePatch::default();
            let batches = self.store.read_batches(part, &rewriter.reader.columns);
            if !rewrite.schema.changes_rows() {
                let batches = batches.map(move |rows| {
                    let rows = rows?;
                    rewriter.compute_patch(&rows, &mut patch)?;
                    rewriter.build_columns(&rows, &mut patch, &RowFilter::Identity)
                });
                let selection = RowSelection::all(self.store.count_rows(part));
                return Ok(RowGroupPatch { selection, batches: Box::new(batches) });
            }
            // The other columns need the whole selection, so these patches cannot be lazy.
            let (mut selection, mut new_batches) = (RowSelection::default(), Vec::new());
            for rows in batches {
                let rows = rows?;
                rewriter.compute_patch(&rows, &mut patch)?;
                let offset = (rows.first_row - self.store.parts[part].first_row) as usize;
                selection.append_patch(&patch, offset..offset + rows.row_count());
                if !patch.columns.is_empty() {
                    let filter = RowFilter::new(&patch, rows.row_count());
                    new_batches.push(rewriter.build_columns(&rows, &mut patch, &filter)?);
                }
            }
            Ok(RowGroupPatch { selection, batches: Box::new(new_batches.into_iter().map(Ok)) })
        };
        let file_patch = build_file_patch(self.column_names(), rewrite);
        write_patched(self, &file_patch, patch_row_group, output, rewrite.progress)
    }
}

fn build_file_patch(names: &[String], &Rewrite { schema, request, .. }: &Rewrite) -> FilePatch {
    let to_new_column = |column: &PatchColumn| match column.suffix() {
        None => NewColumn::Replace(column.source),
        Some(suffix) => NewColumn::Append {
            name: names[column.source].clone() + suffix,
            template: (!column.is_floats()).then_some(column.source),
        },
    };
    let gains_nulls = |&index: &usize| {
        let is_set = schema.find_edited(index).is_some() || request.label_columns.contains(&index);
        schema.inserts_rows && !is_set
            || schema.columns.iter().any(|column| column.source == index && column.may_blank)
    };
    FilePatch {
        new_columns: schema.columns.iter().map(to_new_column).collect(),
        nullable_columns: (0..names.len()).filter(gains_nulls).collect(),
        inherited_columns: request.label_columns.clone(),
        selects_rows: schema.changes_rows(),
    }
}
