//! Delimited text: the scanner, layout detection, a scan and a rewrite, with `csv` as the
//! reference.
#![no_main]

use sampcorr_io::table::oracle::{check_rows, check_table};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [chunk_size, choices, text @ ..] = data else { return };
    let chunk_bytes = usize::from(*chunk_size) + 1;
    match choices {
        200.. => check_rows(text, chunk_bytes),
        _ => check_table(text, chunk_bytes, (*choices).into()),
    }
});
