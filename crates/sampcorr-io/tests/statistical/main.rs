//! Stata, SPSS and SAS files. The C library ReadStat wrote those in `cases`, which all hold the
//! table of [`build_expected_text`]. The Python tests compare outputs with `pyreadstat`.

mod invalid_files;
mod reading;

use std::io::{Read, Write};

use sampcorr_io::{Format, PatchSchema, ReadRequest, Result, Rewrite, Settings, TableWriter};

const CASES: [&str; 10] = [
    "release114.dta",
    "release117.dta",
    "release118.dta",
    "plain.sav",
    "bytecode.sav",
    "zlib.zsav",
    "version5.xpt",
    "version8.xpt",
    "plain32.sas7bdat",
    "compressed64.sas7bdat",
];

/// Returns the table as CSV. In Stata and SAS files, every other empty `y` is `.c`.
fn build_expected_text() -> String {
    let format_row = |row: usize| {
        let x = if row % 10 == 9 { 99 } else { row % 4 };
        let y = if matches!(row % 5, 1 | 2) { "".into() } else { (row as f64 - 10.25).to_string() };
        format!("{x},{y},2024-01-{:02},{}\n", row + 1, ["Oslo", "Zürich", ""][row % 3])
    };
    String::from("x,y,day,town\n") + &String::from_iter((0..30).map(format_row))
}

fn read_compressed_case(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/statistical/cases/{name}.gz", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn read_case(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&read_compressed_case(name)[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

fn open_bytes(bytes: &[u8], output: Format) -> Result<Box<dyn TableWriter>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    sampcorr_io::open(file.path(), &Settings { output, ..Settings::default() })
}

/// Returns the table in `bytes`, unchanged, in `format`.
fn convert_bytes(bytes: &[u8], format: Format) -> Result<Vec<u8>> {
    let rewrite = Rewrite {
        request: &ReadRequest::default(),
        labels: &[],
        schema: &PatchSchema::default(),
        patcher: &|_, _| Ok(()),
        progress: &|_| (),
    };
    let mut output = Vec::new();
    open_bytes(bytes, format)?.write_patched(&rewrite, &mut output).map(|()| output)
}

fn convert_to_text(bytes: &[u8]) -> String {
    String::from_utf8(convert_bytes(bytes, Format::Csv).unwrap()).unwrap()
}
