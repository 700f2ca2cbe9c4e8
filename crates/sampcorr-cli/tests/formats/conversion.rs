//! Conversion between formats, selected by the extension of the output.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray, TimestampSecondArray};
use arrow_schema::DataType;

use crate::fixtures::{
    build_array, build_sheet_xml, build_workbook, build_writer_properties, to_strings,
};
use crate::{TestDirectory, generate_heights};

/// Converts the CSV `text` to Parquet, and returns each column's name, type and last two cells.
fn convert_to_parquet(text: &[u8]) -> Vec<String> {
    let directory = TestDirectory::new();
    directory.write("in.csv", text);
    directory
        .run_successfully("repair in.csv -c x --shape unimodal --action replace -o out.parquet");
    let (table, _) = directory.read_parquet("out.parquet");
    let columns = table.schema_ref().fields().iter().zip(table.columns());
    let format_last_cells =
        |array: &ArrayRef| to_strings(&array.slice(array.len() - 2, 2)).join("|");
    columns
        .map(|(field, array)| {
            format!("{} {} {}", field.name(), field.data_type(), format_last_cells(array))
        })
        .collect()
}

#[test]
fn csv_columns_are_converted_to_lossless_types() {
    let text = "x,zip,long,phone,whole,flag,day,time,land,odd,x,none\n\
        1,007,12345678901234567,+4712345678,1.0,true,2024-02-29,2024-02-29,NA,\"1,5\",inf,\n\
        NA,130,1,+1,2.0,FALSE,,2024-02-29 12:30:00.5,\" a \"\"b\"\"\",five,2,\n";
    let expected = [
        "x Int64 1|",
        "zip Utf8 007|130",
        "long Utf8 12345678901234567|1",
        "phone Utf8 +4712345678|+1",
        "whole Float64 1.0|2.0",
        "flag Boolean true|false",
        "day Date32 2024-02-29|",
        "time Timestamp(µs) 2024-02-29T00:00:00|2024-02-29T12:30:00.500",
        "land Utf8 NA| a \"b\"",
        "odd Utf8 1,5|five",
        "x_2 Float64 inf|2.0",
        "none Utf8 |",
    ];
    assert_eq!(convert_to_parquet(text.replacen(",x,", ",x_2,", 1).as_bytes()), expected);
    assert_eq!(convert_to_parquet(b"x,a,a\n1,2,3\n1,2,3\n")[1..], ["a Int64 2|2", "a_2 Int64 3|3"]);
}

#[test]
fn conversion_uses_number_format_and_encoding_of_input() {
    let text =
        b"Umfrage\r\n\r\nx;Gr\xF6\xDFe;Ort\r\n1,5;1.234;K\xF6ln\r\n2;1.234,5;Bonn\r\nTotal;;\r\n";
    assert_eq!(
        convert_to_parquet(text),
        ["x Float64 1.5|2.0", "Größe Float64 1234.0|1234.5", "Ort Utf8 Köln|Bonn"]
    );
    // A column with ambiguous commas remains text.
    assert_eq!(convert_to_parquet(b"x,y\n1,\"1,234\"\n1,\"2,345\"\n")[1], "y Utf8 1,234|2,345");
}

#[test]
fn type_inference_includes_last_row() {
    let rows = "1;2;3;4\n".repeat(700_000);
    let columns = convert_to_parquet(format!("x;a;b;c\n{rows}1;2,5;03;four\n").as_bytes());
    assert_eq!(columns, ["x Int64 1|1", "a Float64 2.0|2.5", "b Utf8 3|03", "c Utf8 4|four"]);
}

#[test]
fn parquet_converted_to_text_round_trips() {
    let columns: [(&str, ArrayRef); 3] = [
        ("x", Arc::new(Float32Array::from(vec![Some(1.7), None, Some(f32::NAN)]))),
        ("a,b", Arc::new(StringArray::from(vec![Some("say \"no\",\nthen"), Some(""), None]))),
        ("t", Arc::new(TimestampSecondArray::from(vec![0, 1, 2]).with_timezone("Asia/Tokyo"))),
    ];
    let directory = TestDirectory::new();
    directory.write_parquet(
        "in.parquet",
        &RecordBatch::try_from_iter(columns).unwrap(),
        build_writer_properties(2),
    );
    for output in ["out.csv", "out.TSV", "out.csv.gz"] {
        directory.run_successfully(&format!(
            "repair in.parquet -c x --shape unimodal --action replace -o {output}"
        ));
    }
    let time = "1970-01-01T00:00:0";
    let expected = format!(
        "x,\"a,b\",t\n1.7,\"say \"\"no\"\",\nthen\",{time}0Z\n,\"\",{time}1Z\nNaN,,{time}2Z\n"
    );
    assert_eq!(directory.read_text("out.csv"), expected);
    assert!(directory.read_text("out.TSV").starts_with("x\ta,b\tt\n1.7\t"));
    assert_eq!(
        directory
            .run_successfully("repair out.csv.gz -c x --shape unimodal --action replace -o -")
            .stdout_text(),
        expected
    );
}

#[test]
fn unsupported_output_extension_is_rejected_before_reading() {
    let directory = TestDirectory::new();
    let extensions = "xlsx.gz XLS ods json feather arrow orc csv.bz2 csv.xz zip por xpt csv.parquet.gz json.zst gz.gz";
    for extension in extensions.split(' ') {
        directory.assert_failure(
            &format!("repair absent.csv --shape unimodal -o out.{extension}"),
            "cannot be written",
        );
        directory.assert_failure(
            &format!("apply absent.json absent.csv -o out.{extension}"),
            "cannot be written",
        );
    }
    let text = "PAR1;x\r\na;1\r\nb;2\r\n";
    directory.write("in.parquet", text);
    for output in ["out.csv", "out.tsv", "out.v2", "out"] {
        directory.run_successfully(&format!(
            "repair in.parquet --shape unimodal --action replace -o {output}"
        ));
        assert_eq!(directory.read_text(output), text);
    }
}

#[test]
fn pmf_is_read_from_every_format() {
    let values: Vec<_> = (30..=90).map(|value| Some(f64::from(value))).collect();
    let weights: Vec<_> = values
        .iter()
        .map(|value| Some((1e4 * (-((*value)? - 60.0).powi(2) / 72.0).exp()).ceil()))
        .collect();
    let columns = [
        ("value", build_array(&values, &DataType::Int32)),
        ("p", build_array(&weights, &DataType::Float32)),
    ];
    let (directory, pmf) = (TestDirectory::new(), RecordBatch::try_from_iter(columns).unwrap());
    directory.write_csv("pmf.csv", &pmf);
    directory.write_parquet("pmf.parquet", &pmf, build_writer_properties(20));
    directory.write("pmf.xlsx", build_workbook(&[("s", &build_sheet_xml(&pmf))], ""));
    directory.write(
        "in.txt",
        generate_heights(2000).iter().flatten().map(|item| format!("{item}\n")).collect::<String>(),
    );
    let repaired = ["csv", "parquet", "xlsx"].map(|item| {
        directory
            .run_successfully(&format!("repair in.txt --shape pmf:pmf.{item} -o -"))
            .stdout_text()
    });
    assert!(
        repaired[0] == repaired[1] && repaired[0] == repaired[2] && !repaired[0].contains("120")
    );
}
