//! Invalid files cause an error, and never a panic or a partial output.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::DataType;
use rand::prelude::*;
use sampcorr::repair::Options;
use sampcorr_io::{Format, Settings};
use sampcorr_job::{Action, ColumnSelection, NO_PROGRESS};

use crate::fixtures::{build_array, build_sheet_xml, build_workbook, build_writer_properties};
use crate::{TestDirectory, generate_heights};

const REPAIR: &str = "repair in -c x --shape unimodal -o out.parquet";

fn build_table() -> RecordBatch {
    let build_column = |data_type| build_array(&generate_heights(300), &data_type);
    let flags: ArrayRef = Arc::new(BooleanArray::from_iter((0..300).map(|row| Some(row % 3 == 0))));
    let columns =
        [("x", build_column(DataType::Int32)), ("s", build_column(DataType::Utf8)), ("b", flags)];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn write_input(directory: &TestDirectory) -> Vec<u8> {
    directory.write_parquet("in", &build_table(), build_writer_properties(200));
    directory.read("in")
}

/// Repairs the file `in` in this process, and calls `between_passes` before the rewrite.
fn repair(
    directory: &TestDirectory,
    action: Action,
    output: Format,
    between_passes: impl FnOnce(),
) -> Result<(), String> {
    let settings = Settings { output, ..Settings::default() };
    let table =
        sampcorr_io::open(&directory.path("in"), &settings).map_err(|error| error.to_string())?;
    let choice = ColumnSelection { columns: vec!["x".into()], ..ColumnSelection::default() };
    let options = Options::new("unimodal".parse().unwrap());
    let report =
        sampcorr_job::repair(&*table, &choice, &options, Some(action), NO_PROGRESS, |rewrite| {
            between_passes();
            table.write_patched(rewrite, &mut std::io::sink())
        });
    report.map(drop).map_err(|error| error.to_string())
}

#[test]
fn truncated_and_encrypted_parquet_files_are_identified() {
    let directory = TestDirectory::new();
    let original = write_input(&directory);
    for length in [5, 100, original.len() - 1] {
        directory.write("in", &original[..length]);
        directory.assert_failure(REPAIR, "is a truncated Parquet file");
    }
    directory.write("in", b"PARE\x30\0\0\0 some ciphertext \x08\0\0\0PARE");
    directory.assert_failure(REPAIR, "is an encrypted Parquet file");
    // With a plaintext footer, only the 28-byte signature after it indicates encryption.
    let (body, tail) = original.split_at(original.len() - 8);
    let length = u32::from_le_bytes(*tail.first_chunk().unwrap()) + 28;
    directory.write("in", [body, &[0xA5; 28], &length.to_le_bytes(), b"PAR1"].concat());
    directory.assert_failure(REPAIR, "is an encrypted Parquet file");
}

#[test]
fn zeroed_page_header_is_detected_in_copied_columns() {
    let directory = TestDirectory::new();
    let original = write_input(&directory);
    for chunk in directory.read_parquet("in").1.row_group(1).columns() {
        let (mut bytes, start) = (original.clone(), chunk.data_page_offset() as usize);
        bytes[start..start + 20].fill(0);
        directory.write("in", bytes);
        directory.assert_failure(REPAIR, "is a damaged Parquet file");
    }
}

#[test]
fn mismatched_page_type_is_an_error() {
    let directory = TestDirectory::new();
    let original = write_input(&directory);
    for chunk in directory.read_parquet("in").1.row_group(0).columns() {
        let mut bytes = original.clone();
        // Sets the page type, which is the first field of the header, to `DATA_PAGE_V2`.
        bytes[chunk.data_page_offset() as usize + 1] = 6;
        directory.write("in", bytes);
        for action in ["append", "drop"] {
            directory.assert_failure(
                &format!("{REPAIR} --action {action}"),
                "is a damaged Parquet file",
            );
        }
    }
}

#[test]
fn oversized_page_is_rejected_before_allocation() {
    const BILLION_VARINT: [u8; 5] = [0x80, 0xA8, 0xD6, 0xB9, 0x07];
    let directory = TestDirectory::new();
    let original = write_input(&directory);
    for chunk in directory.read_parquet("in").1.row_group(0).columns() {
        let Some(start) = chunk.dictionary_page_offset() else { continue };
        let oversized_page = [&[0x15, 4, 0x15][..], &BILLION_VARINT, &[0x15, 8]].concat();
        let oversized_dictionary =
            [&[0x15, 4, 0x15, 8, 0x15, 8, 0x4C, 0x15][..], &BILLION_VARINT].concat();
        let with_checksum =
            [&oversized_dictionary[..6], &[0x15, 0x81, 1, 0x3C], &oversized_dictionary[7..]]
                .concat();
        for header in [oversized_page, oversized_dictionary, with_checksum] {
            let mut bytes = original.clone();
            bytes[start as usize..][..header.len()].copy_from_slice(&header);
            directory.write("in", bytes);
            for action in ["append", "drop"] {
                directory.assert_failure(
                    &format!("{REPAIR} --action {action}"),
                    "declares an impossible size",
                );
            }
        }
    }
}

#[test]
fn non_numeric_column_and_fractional_count_are_rejected() {
    let directory = TestDirectory::new();
    write_input(&directory);
    directory.assert_failure(
        "repair in -c b --shape unimodal -o out.parquet",
        "column \"b\" of type Boolean, which is no number",
    );
    let columns = [("x", [1.0, 2.0]), ("n", [3.0, 0.5])]
        .map(|(name, values)| (name, build_array(&values.map(Some), &DataType::Float64)));
    directory.write_parquet(
        "in",
        &RecordBatch::try_from_iter(columns).unwrap(),
        build_writer_properties(9),
    );
    directory.assert_failure(&format!("{REPAIR} --counts n"), "the count \"0.5\" in row 2");
    directory.write_parquet("in", &build_table().slice(0, 0), build_writer_properties(9));
    directory.assert_failure(REPAIR, "no numbers");
}

#[test]
fn input_modified_between_passes_is_an_error() {
    let directory = TestDirectory::new();
    for (action, output) in [
        (Action::Append, Format::Same),
        (Action::Drop, Format::Same),
        (Action::Append, Format::Csv),
    ] {
        write_input(&directory);
        let append_byte = || {
            std::fs::File::options()
                .append(true)
                .open(directory.path("in"))
                .unwrap()
                .write_all(b"x")
                .unwrap()
        };
        assert!(
            repair(&directory, action, output, append_byte).unwrap_err().contains("changed while")
        );
        write_input(&directory);
        assert!(
            repair(&directory, action, output, || directory.write("in", ""))
                .unwrap_err()
                .contains("changed while")
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn full_disk_is_an_error() {
    let directory = TestDirectory::new();
    write_input(&directory);
    directory.assert_failure("repair in -c x --shape unimodal -o /dev/full", "No space left");
}

/// The environment variable `FLIPS` overrides the number of mutated files.
#[test]
fn mutated_files_never_cause_a_panic() {
    let mutation_count =
        std::env::var("FLIPS").map_or(1500, |mutation_count| mutation_count.parse().unwrap());
    let (directory, mut rng) = (TestDirectory::new(), rand_chacha::ChaCha8Rng::seed_from_u64(2));
    let (parquet, xml) =
        (write_input(&directory), build_sheet_xml(&build_table().slice(0, 30)).into_bytes());
    let mut error_count = 0;
    for trial in 0..mutation_count {
        let is_parquet = trial % 5 > 0;
        let mut bytes = if is_parquet { parquet.clone() } else { xml.clone() };
        for _ in 0..rng.random_range(1..4) {
            let new = if is_parquet { rng.random() } else { *xml.choose(&mut rng).unwrap() };
            *bytes.choose_mut(&mut rng).unwrap() = new;
        }
        directory.write(
            "in",
            if is_parquet {
                bytes
            } else {
                build_workbook(&[("s", str::from_utf8(&bytes).unwrap())], "")
            },
        );
        let action = [Action::Append, Action::Drop][trial % 2];
        error_count += usize::from(
            repair(
                &directory,
                action,
                [Format::Parquet, Format::Parquet, Format::Csv][trial % 3],
                || (),
            )
            .is_err(),
        );
    }
    assert!((mutation_count / 10..mutation_count).contains(&error_count), "{error_count}");
}
