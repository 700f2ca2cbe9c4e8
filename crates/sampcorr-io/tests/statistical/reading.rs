//! The cells and the metadata of valid files.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use sampcorr_io::{ColumnMetadata, Format};

use super::*;

const BINARY_FORMATS: [Format; 5] =
    [Format::Stata, Format::Spss, Format::SpssZlib, Format::Xlsx, Format::Parquet];

#[test]
fn every_case_has_the_same_cells() {
    for name in CASES {
        assert_eq!(convert_to_text(&read_case(name)), build_expected_text(), "{name}");
        assert_eq!(convert_to_text(&read_compressed_case(name)), build_expected_text(), "{name}");
    }
}

#[test]
fn conversions_keep_the_cells() {
    for (name, format) in CASES.into_iter().flat_map(|name| BINARY_FORMATS.map(|it| (name, it))) {
        let output = convert_bytes(&read_case(name), format).unwrap();
        let text = convert_to_text(&output).replace(".0,", ",");
        assert_eq!(text, build_expected_text(), "{name} {format:?}");
    }
}

#[test]
fn rewrites_keep_the_metadata_and_are_idempotent() {
    for name in &CASES[..6] {
        let (input, is_spss) = (read_case(name), name.ends_with("sav"));
        let expected = ColumnMetadata {
            label: Some("Visits".into()),
            value_labels: vec![(0.0, "None".into()), (99.0, "Refused".into())],
            missing_ranges: if is_spss { vec![90.0..=f64::INFINITY, -1.0..=-1.0] } else { vec![] },
            ..ColumnMetadata::default()
        };
        let output = convert_bytes(&input, Format::Same).unwrap();
        for bytes in [&input, &output] {
            assert_eq!(open_bytes(bytes, Format::Same).unwrap().describe_column(0), expected);
        }
        assert!(convert_bytes(&output, Format::Same).unwrap() == output, "{name}");
    }
}

#[test]
fn extended_missing_values_reach_a_stata_file() {
    let missing_c = 0x7FE0_0300_0000_0000_u64.to_le_bytes();
    for name in CASES.iter().filter(|name| !name.ends_with("sav")) {
        let output = convert_bytes(&read_case(name), Format::Stata).unwrap();
        assert_eq!(output.windows(8).filter(|&bytes| bytes == missing_c).count(), 6, "{name}");
    }
}

#[test]
fn batches_are_written_in_every_format() {
    let columns: [(_, ArrayRef); 2] = [
        ("x", Arc::new(Float64Array::from(vec![Some(1.5), None]))),
        ("town", Arc::new(StringArray::from(vec!["Oslo", "Lima"]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    for format in BINARY_FORMATS.into_iter().chain([Format::Same]) {
        for batch_count in [0, 2] {
            let batches = (0..batch_count).map(|_| Ok(batch.clone()));
            let mut output = Vec::new();
            sampcorr_io::write_batches(batch.schema(), batches, format, &mut output).unwrap();
            let expected = String::from("x,town\n") + &"1.5,Oslo\n,Lima\n".repeat(batch_count);
            assert_eq!(convert_to_text(&output), expected, "{format:?}");
        }
    }
}

#[test]
fn text_that_starts_like_a_signature_is_text() {
    for header in ["$FL2,x", "rate,x", "HEADER RECORD,x"] {
        let text = format!("{header}\n{}", "1,2\n".repeat(40));
        assert_eq!(convert_to_text(text.as_bytes()), text);
    }
}
