//! The data and metadata that a Parquet rewrite preserves.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, ListBuilder, MapBuilder, StringBuilder};
use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema};
use parquet::basic::{ColumnOrder, Compression, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{KeyValue, ParquetMetaData, SortingColumn};
use parquet::file::properties::{WriterPropertiesBuilder, WriterVersion};
use serde_json::{Value, json};

use crate::fixtures::{build_array, build_writer_properties, to_numbers};
use crate::{ACTIONS, TestDirectory, generate_heights};

const ROW_COUNT: usize = 6000;
const SPARK_METADATA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// Builds a table with a required column `x` and columns of many types, each with a field ID.
fn build_mixed_table() -> RecordBatch {
    let iter_values = || (0..ROW_COUNT).map(|row| (row % 11 != 3).then_some(row * 7919 % 6007));
    let (mut lists, mut maps) = (
        ListBuilder::new(Int32Builder::new()),
        MapBuilder::new(None, StringBuilder::new(), Int32Builder::new()),
    );
    for row in iter_values() {
        lists.append_option(
            row.map(|row| (0..row % 4).map(move |item| (item != 1).then_some(row as i32))),
        );
        maps.keys().append_value("key");
        maps.values().append_option(row.map(|row| row as i32));
        maps.append(true).unwrap();
    }
    let x: Vec<_> =
        generate_heights(ROW_COUNT).into_iter().map(|height| height.or(Some(61.0))).collect();
    let inner: ArrayRef =
        Arc::new(Int32Array::from_iter(iter_values().map(|row| Some(row? as i32 - 3000))));
    let nulls = Some((0..ROW_COUNT).map(|row| row % 5 > 0).collect());
    let field = Field::new("inner", DataType::Int32, true);
    let tags: Vec<_> = iter_values().map(|row| Some(["b", "a", "é"][row? % 3])).collect();
    let columns: [(&str, ArrayRef); 13] = [
        (
            "id",
            Arc::new(UInt64Array::from_iter_values(
                (0..ROW_COUNT as u64).map(|row| row * (u64::MAX / 6000)),
            )),
        ),
        ("list", Arc::new(lists.finish())),
        ("x", build_array(&x, &DataType::Int32)),
        ("map", Arc::new(maps.finish())),
        ("struct", Arc::new(StructArray::new(vec![field].into(), vec![inner], nulls))),
        (
            "text",
            Arc::new(StringArray::from_iter(iter_values().map(|row| Some(format!("t{}", row?))))),
        ),
        ("tag", Arc::new(DictionaryArray::<Int32Type>::from_iter(tags))),
        ("flag", Arc::new(BooleanArray::from_iter(iter_values().map(|row| Some(row? % 2 == 0))))),
        (
            "single",
            Arc::new(Float32Array::from_iter(
                iter_values().map(|row| Some(row? as f32 / -7.0 - 1.0)),
            )),
        ),
        (
            "double",
            Arc::new(Float64Array::from_iter(iter_values().map(|row| Some(row? as f64 - 2999.5)))),
        ),
        (
            "time",
            Arc::new(
                TimestampMillisecondArray::from_iter(iter_values().map(|row| Some(row? as i64)))
                    .with_timezone("Europe/Oslo"),
            ),
        ),
        ("money", build_array(&x, &DataType::Decimal128(30, 2))),
        ("none", Arc::new(UInt32Array::from(vec![None; ROW_COUNT]))),
    ];
    let build_field = |(id, (name, array)): (usize, &(&str, ArrayRef))| {
        let id = HashMap::from([("PARQUET:field_id".to_string(), id.to_string())]);
        Field::new(*name, array.data_type().clone(), array.null_count() > 0).with_metadata(id)
    };
    let schema = Schema::new(columns.iter().enumerate().map(build_field).collect::<Vec<_>>());
    RecordBatch::try_new(Arc::new(schema), columns.map(|(_, array)| array).into()).unwrap()
}

fn list_writer_configurations() -> [WriterPropertiesBuilder; 5] {
    let build_paged_properties = |compression| {
        build_writer_properties(2500)
            .set_compression(compression)
            .set_data_page_row_count_limit(700)
            .set_write_batch_size(100)
    };
    [
        build_paged_properties(Compression::SNAPPY).set_bloom_filter_max_ndv(3000),
        build_paged_properties(Compression::ZSTD(Default::default()))
            .set_dictionary_page_size_limit(3000),
        build_paged_properties(Compression::UNCOMPRESSED)
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::PLAIN)
            .set_writer_version(WriterVersion::PARQUET_2_0),
        build_paged_properties(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_writer_version(WriterVersion::PARQUET_2_0),
        build_paged_properties(Compression::GZIP(Default::default())),
    ]
}

/// Returns the path, compression, bounds and null count of each column chunk.
fn collect_statistics(file: &ParquetMetaData) -> Vec<impl PartialEq + std::fmt::Debug> {
    let chunks = file.row_groups().iter().flat_map(|group| group.columns());
    let summarize_chunk = |chunk: &'_ parquet::file::metadata::ColumnChunkMetaData| {
        let statistics = chunk.statistics().unwrap();
        let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
            .map(|bound| bound.map(<[u8]>::to_vec));
        (chunk.column_path().string(), chunk.compression(), bounds, statistics.null_count_opt())
    };
    chunks.map(summarize_chunk).collect()
}

#[test]
fn rewrite_preserves_other_columns_and_recomputes_statistics() {
    let (directory, table) = (TestDirectory::new(), build_mixed_table());
    let is_valid: BooleanArray =
        to_numbers(&table["x"]).iter().map(|&x| Some(x != Some(120.0))).collect();
    for (properties, action) in list_writer_configurations()
        .iter()
        .flat_map(|properties| ACTIONS.map(|action| (properties, action)))
    {
        directory.write_parquet("in.parquet", &table, properties.clone());
        directory.run_successfully(&format!(
            "repair in.parquet -c x --shape unimodal --action {action} -o out.parquet"
        ));
        let (output, metadata) = directory.read_parquet("out.parquet");
        let expected = match action {
            "drop" => arrow_select::filter::filter_record_batch(&table, &is_valid).unwrap(),
            _ => table.clone(),
        };
        let unchanged_indices: Vec<_> = (0..13)
            .filter(|&index| index != 2 || !["replace", "blank"].contains(&action))
            .collect();
        assert!(
            output.project(&unchanged_indices).unwrap()
                == expected.project(&unchanged_indices).unwrap(),
            "{action}"
        );
        assert_eq!(output.schema().field(2).metadata(), table.schema().field(2).metadata());
        assert_eq!(metadata.num_row_groups(), 3);
        // Many readers support no other column order.
        let orders = metadata.file_metadata().column_orders().unwrap();
        assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));

        // `ArrowWriter` must compute the same statistics for the same row groups.
        let options = properties.clone().build();
        let mut writer =
            parquet::arrow::ArrowWriter::try_new(Vec::new(), output.schema(), Some(options))
                .unwrap();
        metadata.row_groups().iter().fold(0, |start, group| {
            writer.write(&output.slice(start, group.num_rows() as usize)).unwrap();
            writer.flush().unwrap();
            start + group.num_rows() as usize
        });
        for (actual, expected) in
            collect_statistics(&metadata).iter().zip(&collect_statistics(&writer.close().unwrap()))
        {
            assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{action}");
        }
    }
}

#[test]
fn bloom_filters_and_sort_orders_remain_valid() {
    let directory = TestDirectory::new();
    let build_sort_key =
        |column_idx| SortingColumn { column_idx, descending: false, nulls_first: false };
    let properties = build_writer_properties(ROW_COUNT)
        .set_bloom_filter_max_ndv(6000)
        .set_sorting_columns(Some(vec![build_sort_key(0), build_sort_key(2)]));
    directory.write_parquet("in.parquet", &build_mixed_table(), properties);
    for (action, sort_key_count) in [("append", 2), ("drop", 2), ("replace", 1)] {
        directory.run_successfully(&format!(
            "repair in.parquet -c x --shape unimodal --action {action} -o out.parquet"
        ));
        let (output, metadata) = directory.read_parquet("out.parquet");
        assert_eq!(metadata.row_group(0).sorting_columns().unwrap().len(), sort_key_count);
        let file = std::fs::File::open(directory.path("out.parquet")).unwrap();
        let filter =
            Sbbf::read_from_column_chunk(metadata.row_group(0).column(2), &file).unwrap().unwrap();
        assert!(to_numbers(&output["x"]).iter().all(|x| filter.check(&(x.unwrap() as i32))));
        assert!(!filter.check(&-1_i32));
    }
}

#[test]
fn pandas_and_spark_metadata_match_output_columns() {
    let x = json!({"name": "x", "field_name": "x", "pandas_type": "int32", "numpy_type": "Int32", "metadata": null});
    let pandas = json!({"index_columns": [{"kind": "range", "start": 0, "stop": ROW_COUNT, "step": 1}], "columns": [x]});
    let spark = json!({"type": "struct", "fields": [{"name": "x", "type": "integer", "nullable": false, "metadata": {}}]});
    let pairs = [
        ("pandas", pandas.to_string()),
        (SPARK_METADATA_KEY, spark.to_string()),
        ("owner", "\"lab\"".into()),
    ];
    let pairs = pairs.map(|(key, value)| KeyValue::new(key.into(), value));
    let directory = TestDirectory::new();
    directory.write_parquet(
        "in.parquet",
        &build_mixed_table(),
        build_writer_properties(ROW_COUNT).set_key_value_metadata(Some(pairs.into())),
    );
    let repair_and_read_metadata = |action| {
        directory.run_successfully(&format!(
            "repair in.parquet -c x --shape unimodal --action {action} -o out.parquet"
        ));
        let (table, _) = directory.read_parquet("out.parquet");
        let parse_entry =
            |key| serde_json::from_str::<Value>(&table.schema().metadata()[key]).unwrap();
        assert_eq!(parse_entry("owner"), "lab");
        (parse_entry("pandas"), parse_entry(SPARK_METADATA_KEY)["fields"].clone(), table.num_rows())
    };
    let (pandas, spark, _) = repair_and_read_metadata("append");
    assert_eq!(
        [&pandas["columns"][1]["field_name"], &pandas["columns"][1]["numpy_type"]],
        ["x_repaired", "Int32"]
    );
    assert_eq!([&spark[1]["name"], &spark[1]["type"]], ["x_repaired", "integer"]);
    assert_eq!(repair_and_read_metadata("weight").1[1]["type"], "double");
    assert_eq!(repair_and_read_metadata("blank").1[0]["nullable"], true);
    let (pandas, _, row_count) = repair_and_read_metadata("drop");
    assert!(row_count < ROW_COUNT && pandas["index_columns"][0]["stop"] == row_count);
}

#[test]
fn output_is_independent_of_pipes_and_thread_count() {
    let directory = TestDirectory::new();
    let table = arrow_select::concat::concat_batches(
        &build_mixed_table().schema(),
        &vec![build_mixed_table(); 20],
    )
    .unwrap();
    directory.write_parquet("data.bin", &table, build_writer_properties(25_000));
    for action in ["append", "drop"] {
        let options = format!("-c x --shape unimodal --max-change 1 --action {action}");
        directory
            .run_successfully(&format!("repair data.bin {options} --threads 1 -o out.parquet"));
        let run = directory.run_with_stdin(
            &format!("repair - {options} --threads 5 -o -"),
            &directory.read("data.bin"),
        );
        assert!(run.stdout == directory.read("out.parquet"), "{}", run.stderr);
    }
}

#[test]
fn drop_rebuilds_bloom_filters() {
    let (directory, table) = (TestDirectory::new(), build_mixed_table());
    let properties = build_writer_properties(ROW_COUNT).set_bloom_filter_max_ndv(6000);
    directory.write_parquet("in.parquet", &table, properties);
    directory
        .run_successfully("repair in.parquet -c x --shape unimodal --action drop -o out.parquet");
    let (_, metadata) = directory.read_parquet("out.parquet");
    let file = std::fs::File::open(directory.path("out.parquet")).unwrap();
    let filter = Sbbf::read_from_column_chunk(metadata.row_group(0).column(0), &file);
    let filter = filter.unwrap().unwrap();
    let ids = table["id"].as_any().downcast_ref::<UInt64Array>().unwrap().values();
    let (dropped, retained): (Vec<_>, Vec<_>) =
        ids.iter().zip(to_numbers(&table["x"])).partition(|&(_, x)| x == Some(120.0));
    assert!(retained.iter().all(|&(id, _)| filter.check(id)));
    // The filter's false-positive rate is at most 5%.
    let match_count = dropped.iter().filter(|&&(id, _)| filter.check(id)).count();
    assert!(match_count < dropped.len() / 8, "{match_count} of {}", dropped.len());
}
