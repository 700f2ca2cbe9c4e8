//! Properties that hold for any input, with `csv`, `serde_json` and the standard library as references.
//! The fuzz targets and the property tests share them. Each check panics on a violation.

mod json_lines;
mod numbers;
mod rows;
mod tables;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Cursor, Read, SeekFrom};

pub use json_lines::check_json_lines;
pub use numbers::check_numbers;
pub use rows::check_rows;
pub use tables::check_table;

use crate::input::Input;

/// Returns a stream of `bytes` that yields at most `max_read_len` bytes per read, as a pipe may.
pub(super) fn create_short_read_input(bytes: &[u8], max_read_len: usize) -> io::Result<Input> {
    struct ShortReader(Cursor<Vec<u8>>, usize);
    impl Read for ShortReader {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(self.1 as u64).read(buffer)
        }
    }
    Input::from_reader("pipe", ShortReader(Cursor::new(bytes.into()), max_read_len))
}

type Record = Vec<Vec<u8>>;

/// Parses `text` at `delimiter` with the `csv` crate.
fn parse_with_csv_crate(text: &[u8], delimiter: u8) -> Vec<Record> {
    // Building a reader takes far longer than reading these few bytes.
    thread_local!(static READERS: RefCell<HashMap<u8, csv::Reader<Cursor<Vec<u8>>>>> = RefCell::default());
    READERS.with_borrow_mut(|readers| {
        let reader = readers.entry(delimiter).or_insert_with(|| {
            let mut builder = csv::ReaderBuilder::new();
            builder.has_headers(false).flexible(true).delimiter(delimiter);
            builder.from_reader(Cursor::default())
        });
        // The leading empty line prevents `csv` from removing a byte-order mark in `text`.
        *reader.get_mut().get_mut() = [b"\n", text].concat();
        reader.seek_raw(SeekFrom::Start(0), csv::Position::new()).unwrap();
        reader.byte_records().map(|row| row.unwrap().iter().map(Vec::from).collect()).collect()
    })
}
