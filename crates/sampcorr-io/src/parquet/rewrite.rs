//! Writes a copy of a Parquet file with a patch applied.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow_schema::DataType;
use parquet::basic::{LogicalType, Repetition, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, SortingColumn};
use parquet::schema::types::{SchemaDescPtr, Type, TypePtr};

use super::categories::{CategoryChanges, CategoryChangesByLeaf, restore_dictionaries};
use super::chunk::Chunk;
use super::encode::{
    ArrayEncoder, build_schema, get_default_properties, get_matching_properties, has_dictionary,
};
use super::error::to_write_error;
use super::file::{Parquet, ParquetFile};
use super::metadata::MetadataEdit;
use super::patch::{FilePatch, NewBatches, NewColumn, RowGroupPatch};
use super::schema::{map_leaves, rebuild_type};
use super::transcode::Transcoder;
use super::writer::FileWriter;
use crate::arrow::{RowSelection, Store};
use crate::input::Spool;
use crate::{Error, Progress, Result, pipeline};

/// Writes `table` to `output`, with `patch` and the row group patches applied.
///
/// `patch_row_group` is called once for each part of the table, in order. A row group that loses
/// all its rows is omitted. The output bytes do not depend on the number of threads.
///
/// # Errors
///
/// The input is damaged, has changed or has an unknown logical type; `patch_row_group` fails; or
/// the output cannot be written.
pub fn write_patched<'a>(
    table: &Parquet,
    patch: &FilePatch,
    patch_row_group: impl FnMut(usize) -> Result<RowGroupPatch<'a>> + Send,
    output: impl Write + Send,
    progress: Progress,
) -> Result<()> {
    let (rewriter, file) = (FileRewriter::new(table, patch)?, &table.store);
    let mut writer = FileWriter::new(output, rewriter.schema.clone()).map_err(to_write_error)?;
    let (categorical_leaves, mut categories) =
        (rewriter.find_categorical_leaves(), CategoryChangesByLeaf::new());
    if categorical_leaves.is_empty() {
        rewriter.write_row_groups(patch_row_group, &mut writer, progress)?;
    } else {
        // Which categories remain is known only after the last row group.
        let mut spool = Spool::new().map_err(Error::Write)?;
        let mut draft_writer =
            FileWriter::new(&mut spool, rewriter.schema.clone()).map_err(to_write_error)?;
        let input_parts =
            rewriter.write_row_groups(patch_row_group, &mut draft_writer, progress)?;
        draft_writer.finish(1, None).map_err(to_write_error)?;
        let draft = spool.file().try_clone().map_err(Error::Write)?;
        let draft = ParquetFile::open("the temporary copy", draft)?;
        for (input_leaf, output_leaf) in categorical_leaves {
            let changes = CategoryChanges::from_columns(file, input_leaf, &draft, output_leaf)?;
            categories.insert(output_leaf, changes);
        }
        restore_dictionaries(file, &draft, &input_parts, &categories, &mut writer)?;
    }
    let (footer, edit) =
        (file.metadata.file_metadata(), rewriter.describe_edit(writer.row_count(), categories));
    let key_values = footer.key_value_metadata().map(|entries| file.decode(|| edit.apply(entries)));
    writer.finish(footer.version(), key_values.transpose()?).map_err(to_write_error)?;
    file.check_unchanged()
}

/// A unit of parallel work, so that even one row group can use every core.
enum Task<'a> {
    EncodeNewColumns(NewBatches<'a>),
    /// Copies or transcodes the leaf column at this index.
    RetainLeaf(usize),
}

/// The leaf indices of a [`NewColumn`].
struct NewLeaf {
    output: usize,
    template: Option<usize>,
}

/// An input leaf column has the same index in the output. Appended columns follow.
struct FileRewriter<'a> {
    table: &'a Parquet,
    patch: &'a FilePatch,
    /// The input's footer, with its page indexes.
    indexed: ParquetMetaData,
    schema: SchemaDescPtr,
    new_leaves: Vec<NewLeaf>,
    /// The input leaves that no new column replaces.
    retained_leaves: Vec<usize>,
    /// The required top-level columns that become optional.
    optional_columns: Vec<usize>,
}

impl<'a> FileRewriter<'a> {
    fn new(table: &'a Parquet, patch: &'a FilePatch) -> Result<Self> {
        let input = table.store.get_parquet_schema();
        let mut columns = input.root_schema().get_fields().to_vec();
        if let Some(column) = columns.iter().position(has_unknown_type) {
            let message = "of an unknown logical type, which a copy would lose";
            return Err(table.column_error(column, message.into()));
        }
        let mut optional_columns = patch.nullable_columns.clone();
        optional_columns.retain(|&column| {
            columns[column].get_basic_info().repetition() == Repetition::REQUIRED
        });
        for &index in &optional_columns {
            let column = &columns[index];
            columns[index] = rebuild_type(column, column.name(), Repetition::OPTIONAL, true, None)
                .map_err(to_write_error)?;
        }

        let mut retained_leaves = Vec::from_iter(0..input.num_columns());
        let (mut new_leaves, mut leaf_count) = (Vec::new(), input.num_columns());
        for new_column in &patch.new_columns {
            let template = new_column.get_template().and_then(|column| {
                (0..input.num_columns()).find(|&leaf| input.get_column_root_idx(leaf) == column)
            });
            let new_type = build_new_type(new_column, &columns).map_err(to_write_error)?;
            if let (&NewColumn::Replace(column), Some(output)) = (new_column, template) {
                columns[column] = new_type;
                retained_leaves.retain(|&leaf| leaf != output);
                new_leaves.push(NewLeaf { output, template });
            } else {
                columns.push(new_type);
                new_leaves.push(NewLeaf { output: leaf_count, template });
                leaf_count += 1;
            }
        }
        let schema = build_schema(input.name(), columns).map_err(to_write_error)?;
        let indexed = table.store.read_page_indexes()?;
        Ok(Self { table, patch, indexed, schema, new_leaves, retained_leaves, optional_columns })
    }

    /// Returns the input and output leaf index of each categorical column that is re-encoded.
    fn find_categorical_leaves(&self) -> Vec<(usize, usize)> {
        let mut is_dictionary = Vec::new();
        map_leaves(self.table.schema.fields(), &mut |field| {
            is_dictionary.push(matches!(field.data_type(), DataType::Dictionary(..)));
        });
        let retained = self.retained_leaves.iter().map(|&leaf| (leaf, leaf));
        let retained =
            retained.filter(|&(leaf, _)| self.patch.selects_rows || self.becomes_optional(leaf));
        let new = self.new_leaves.iter().filter_map(|leaf| Some((leaf.template?, leaf.output)));
        let is_categorical = |&(input, output): &(usize, usize)| {
            is_dictionary.get(input) == Some(&true)
                && self.schema.column(output).physical_type() == PhysicalType::BYTE_ARRAY
        };
        retained.chain(new).filter(is_categorical).collect()
    }

    /// Whether the top-level column of the input `leaf` becomes optional.
    fn becomes_optional(&self, leaf: usize) -> bool {
        self.optional_columns.contains(&self.schema.get_column_root_idx(leaf))
    }

    /// Writes all row groups, and returns the input part of each.
    fn write_row_groups<'b>(
        &self,
        mut patch_row_group: impl FnMut(usize) -> Result<RowGroupPatch<'b>> + Send,
        writer: &mut FileWriter<impl Write + Send>,
        progress: Progress,
    ) -> Result<Vec<usize>> {
        let (file, leaf_count) = (&self.table.store, self.schema.num_columns());
        let tasks = (0..file.part_count()).flat_map(|part| match patch_row_group(part) {
            Err(error) => vec![Err(error)],
            Ok(patch) if patch.selection.runs().is_empty() => {
                progress(file.get_part_size(part));
                Vec::new()
            }
            Ok(RowGroupPatch { selection, batches }) => {
                let selection = Arc::new(selection);
                let encode =
                    (!self.new_leaves.is_empty()).then_some(Task::EncodeNewColumns(batches));
                let retain = self.retained_leaves.iter().map(|&leaf| Task::RetainLeaf(leaf));
                let tasks = encode.into_iter().chain(retain);
                tasks.map(|task| Ok((part, selection.clone(), task))).collect()
            }
        });
        let work = |(part, selection, task): (usize, Arc<RowSelection>, Task)| {
            let chunks = match task {
                Task::EncodeNewColumns(batches) => self.encode_new_columns(part, batches)?,
                Task::RetainLeaf(leaf) => vec![(leaf, self.retain_leaf(part, leaf, &selection)?)],
            };
            Ok((part, selection, chunks))
        };
        // A copied chunk holds no pages in memory, so whole row groups can be in flight.
        let (encoded_leaf_count, tasks_per_worker) = match self.patch.selects_rows {
            true => (leaf_count, leaf_count.clamp(2, 16)),
            false => (self.new_leaves.len(), 2 * leaf_count),
        };
        let worker_count = self.table.count_workers(encoded_leaf_count);
        let (mut pending, mut input_parts) = (BTreeMap::new(), Vec::new());
        pipeline::run_ordered(
            worker_count,
            tasks_per_worker,
            tasks,
            work,
            |(part, selection, chunks)| {
                pending.extend(chunks);
                if pending.len() == leaf_count {
                    let chunks = std::mem::take(&mut pending).into_values().collect();
                    let sorting_columns = self.get_sorting_columns(part, &selection);
                    // A copy fails on the input side only if the file has changed.
                    (writer.write_row_group(chunks, selection.count_rows(), sorting_columns))
                        .or_else(|error| file.check_unchanged().and(Err(to_write_error(error))))?;
                    input_parts.push(part);
                    progress(file.get_part_size(part));
                }
                Ok(())
            },
        )?;
        Ok(input_parts)
    }

    /// Encodes `batches`, and returns each chunk with its output leaf index.
    fn encode_new_columns(&self, part: usize, batches: NewBatches) -> Result<Vec<(usize, Chunk)>> {
        let row_group = self.table.store.get_row_group(part);
        let create_encoder = |leaf: &NewLeaf| {
            let column = self.schema.column(leaf.output).self_type_ptr();
            let template = row_group.column(leaf.template.unwrap_or(0));
            let properties = match leaf.template.is_some()
                && template.column_type() == column.get_physical_type()
            {
                true => get_matching_properties(template),
                false => get_default_properties(&column, template.compression()),
            };
            ArrayEncoder::new(&column, properties)
        };
        let mut encoders: Vec<_> = self.new_leaves.iter().map(create_encoder).collect();
        for arrays in batches {
            for (encoder, array) in encoders.iter_mut().zip(arrays?) {
                encoder.write(array).map_err(to_write_error)?;
            }
        }
        let finish = |(leaf, encoder): (&NewLeaf, ArrayEncoder)| {
            Ok((leaf.output, encoder.finish().map_err(to_write_error)?))
        };
        self.new_leaves.iter().zip(encoders).map(finish).collect()
    }

    fn retain_leaf(&self, part: usize, leaf: usize, selection: &RowSelection) -> Result<Chunk> {
        let file = &self.table.store;
        let (source, row_count) = (file.get_row_group(part).column(leaf), file.count_rows(part));
        // A writer may repeat one dictionary in all row groups, with the values of dropped rows.
        let may_share_dictionary = self.patch.selects_rows
            && source.column_type() == PhysicalType::BYTE_ARRAY
            && has_dictionary(source);
        let is_unchanged =
            *selection == RowSelection::all(row_count) && !self.becomes_optional(leaf);
        if is_unchanged && !may_share_dictionary {
            let row_group = file.parts[part].row_group;
            return file.decode(|| Chunk::from_input(&file.input, &self.indexed, row_group, leaf));
        }
        let column = self.schema.get_column_root_idx(leaf);
        let transcoder = Transcoder {
            input: &file.input,
            source,
            row_count,
            descriptor: self.schema.column(leaf),
            selection,
            is_inherited: self.patch.inherited_columns.contains(&column),
        };
        file.decode(|| transcoder.transcode())
    }

    /// Returns the sort keys that still hold: those before the first replaced column.
    fn get_sorting_columns(
        &self,
        part: usize,
        selection: &RowSelection,
    ) -> Option<Vec<SortingColumn>> {
        let keys = self.table.store.get_row_group(part).sorting_columns()?;
        let is_retained =
            |key: &&SortingColumn| self.retained_leaves.contains(&(key.column_idx as usize));
        let keys: Vec<_> = keys.iter().take_while(is_retained).cloned().collect();
        let has_inserted_rows = selection.runs().iter().any(|run| run.is_inserted);
        (!keys.is_empty() && !has_inserted_rows).then_some(keys)
    }

    fn describe_edit(&self, row_count: i64, categories: CategoryChangesByLeaf) -> MetadataEdit<'_> {
        let get_name = |column: usize| self.table.schema.field(column).name().as_str();
        let appended_columns = self.patch.new_columns.iter().filter_map(|column| match column {
            NewColumn::Append { name, template } => Some((name.as_str(), template.map(get_name))),
            NewColumn::Replace(_) => None,
        });
        MetadataEdit {
            appended_columns: appended_columns.collect(),
            nullable_columns: self.optional_columns.iter().copied().map(get_name).collect(),
            row_count: (row_count as u64 != self.table.store.row_count()).then_some(row_count),
            categories,
        }
    }
}

/// Whether `column` has a logical type that the library can read but not write.
fn has_unknown_type(column: &TypePtr) -> bool {
    matches!(column.get_basic_info().logical_type_ref(), Some(LogicalType::_Unknown { .. }))
        || column.is_group() && column.get_fields().iter().any(has_unknown_type)
}

/// Returns the Parquet type of `new_column`, given the top-level `columns`.
fn build_new_type(new_column: &NewColumn, columns: &[TypePtr]) -> Result<TypePtr, ParquetError> {
    let (name, template, keeps_id) = match *new_column {
        NewColumn::Replace(column) => (columns[column].name(), &columns[column], true),
        NewColumn::Append { ref name, template: Some(column) } => {
            (&**name, &columns[column], false)
        }
        NewColumn::Append { ref name, template: None } => {
            let builder = Type::primitive_type_builder(name, PhysicalType::DOUBLE);
            return Ok(Arc::new(builder.with_repetition(Repetition::REQUIRED).build()?));
        }
    };
    let Type::PrimitiveType { physical_type, precision, ref basic_info, .. } = **template else {
        return Err(ParquetError::General(format!("column {name} is not primitive")));
    };
    // The library writes a binary decimal in one width only: the minimum that holds its digits.
    let is_binary =
        matches!(physical_type, PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY);
    let decimal_bits = f64::from(precision) * std::f64::consts::LOG2_10 + 1.0;
    let fixed_len = (is_binary && precision > 0).then(|| (decimal_bits / 8.0).ceil() as i32);
    rebuild_type(template, name, basic_info.repetition(), keeps_id, fixed_len)
}
