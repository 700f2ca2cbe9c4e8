//! Valid Parquet files that PyArrow and Polars cannot write, built with the low-level writer.

use std::sync::Arc;

use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int32Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::{ACTIONS, TestDirectory, generate_heights};

const ROW_COUNT: usize = 600;
const REPAIR: &str = "repair in -c x --shape unimodal";

/// Returns a file with a column `x` followed by `fields`, which `write_fields` fills.
fn build_file(
    fields: &str,
    has_dictionary: bool,
    write_fields: impl FnOnce(&mut SerializedRowGroupWriter<Vec<u8>>),
) -> (Vec<u8>, ParquetMetaData) {
    let schema = parse_message_type(&format!("message m {{ required int32 x; {fields} }}"));
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(has_dictionary)
        .set_statistics_enabled(parquet::file::properties::EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let (schema, properties) = (Arc::new(schema.unwrap()), Arc::new(properties.build()));
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    let mut row_group = writer.next_row_group().unwrap();
    let x: Vec<_> =
        generate_heights(ROW_COUNT).iter().map(|height| height.unwrap_or(61.0) as i32).collect();
    write_column::<Int32Type>(&mut row_group, &x, None);
    write_fields(&mut row_group);
    row_group.close().unwrap();
    let metadata = writer.finish().unwrap();
    (std::mem::take(writer.inner_mut()), metadata)
}

/// `levels` has the definition and repetition levels.
fn write_column<T: parquet::data_type::DataType>(
    row_group: &mut SerializedRowGroupWriter<Vec<u8>>,
    values: &[T::T],
    levels: Option<(&[i16], &[i16])>,
) {
    let (mut column, (definitions, repetitions)) =
        (row_group.next_column().unwrap().unwrap(), levels.unzip());
    column.typed::<T>().write_batch(values, definitions, repetitions).unwrap();
    column.close().unwrap();
}

/// Appends a footer to `bytes`, which supersedes the original one.
fn append_footer(mut bytes: Vec<u8>, metadata: &ParquetMetaData) -> Vec<u8> {
    ParquetMetaDataWriter::new(&mut bytes, metadata).finish().unwrap();
    bytes
}

/// Asserts that every action gives the same rows for the files `actual` and `expected`.
fn assert_same_output(actual: &[u8], expected: &[u8]) {
    let directory = TestDirectory::new();
    for action in ACTIONS {
        let [actual, expected] = [actual, expected].map(|bytes| {
            directory.write("in", bytes);
            directory.run_successfully(&format!("{REPAIR} --action {action} -o out.parquet"));
            directory.run_successfully(&format!("{REPAIR} --action {action} -o out.csv"));
            (directory.read_parquet("out.parquet").0, directory.read_text("out.csv"))
        });
        assert!(actual == expected && actual.0.num_rows() > ROW_COUNT / 2, "{action}");
    }
}

#[test]
fn dictionary_page_offset_of_zero_means_unset() {
    for has_dictionary in [false, true] {
        let (bytes, metadata) = build_file("required int32 y;", has_dictionary, |row_group| {
            write_column::<Int32Type>(row_group, &[1552; ROW_COUNT], None);
        });
        let mut row_groups = metadata.row_groups().to_vec();
        for chunk in row_groups[0].columns_mut() {
            let builder = chunk.clone().into_builder().set_dictionary_page_offset(Some(0));
            *chunk = builder.set_data_page_offset(chunk.byte_range().0 as i64).build().unwrap();
        }
        let metadata = ParquetMetaData::new(metadata.file_metadata().clone(), row_groups);
        assert_same_output(&append_footer(bytes.clone(), &metadata), &bytes);
    }
}

#[test]
fn row_groups_override_a_file_row_count_of_zero() {
    let fields = "optional group phones { repeated group phone { required int32 number; } }";
    let (bytes, _) = build_file(fields, true, |row_group| {
        let levels = ([0, 1, 2, 2].repeat(ROW_COUNT / 3), [0, 0, 0, 1].repeat(ROW_COUNT / 3));
        let numbers = Vec::from_iter(0..2 * ROW_COUNT as i32 / 3);
        write_column::<Int32Type>(row_group, &numbers, Some((&levels.0, &levels.1)));
    });
    // The file's row count of 600 is the zigzag varint before the list of one row group.
    let position = bytes.windows(5).rposition(|field| field == [0x16, 0xB0, 0x09, 0x19, 0x1C]);
    let replace_count = |varint: [u8; 2]| {
        let mut bytes = bytes.clone();
        bytes[position.unwrap() + 1..][..2].copy_from_slice(&varint);
        bytes
    };
    assert_same_output(&replace_count([0x80, 0]), &bytes);

    let directory = TestDirectory::new();
    directory.write("in", replace_count([0xB2, 0x09]));
    directory.assert_failure(&format!("{REPAIR} -o out.parquet"), "found 600 of 601 rows");
}

#[test]
fn inapplicable_logical_type_is_named_as_unsupported() {
    let (mut bytes, _) =
        build_file("required fixed_len_byte_array(16) id (UUID);", false, |group| {
            write_column::<FixedLenByteArrayType>(
                group,
                &vec![vec![0; 16].into(); ROW_COUNT],
                None,
            );
        });
    // The schema element starts with the physical type 7 and the length 16. INT32 is type 1.
    let position = bytes.windows(5).rposition(|field| field == [0x15, 14, 0x15, 32, 0x15]);
    bytes[position.unwrap() + 1] = 2;
    let directory = TestDirectory::new();
    directory.write("in", bytes);
    let expected = "unsupported Parquet feature (Cannot annotate Uuid from INT32 for field 'id')";
    directory.assert_failure(&format!("{REPAIR} -o out.parquet"), expected);
}

#[test]
fn interval_and_enum_values_are_preserved() {
    let fields = "required fixed_len_byte_array(12) term (INTERVAL); required binary kind (ENUM);";
    let (bytes, metadata) = build_file(fields, true, |row_group| {
        let interval = [12_u32, 3, 1500].map(u32::to_le_bytes).concat();
        write_column::<FixedLenByteArrayType>(row_group, &vec![interval.into(); ROW_COUNT], None);
        write_column::<ByteArrayType>(row_group, &vec!["loan".into(); ROW_COUNT], None);
    });
    let directory = TestDirectory::new();
    directory.write("in", bytes);
    directory.run_successfully(&format!("{REPAIR} --action drop -o out.parquet"));
    let output = directory.read_parquet("out.parquet").1;
    assert_eq!(output.file_metadata().schema(), metadata.file_metadata().schema());
    directory
        .run_successfully("repair out.parquet -c x --shape unimodal --action replace -o out.csv");
    let text = directory.read_text("out.csv");
    assert!(text.lines().skip(1).all(|line| line.ends_with(",P12M3DT1.5S,loan")), "{text}");
}
