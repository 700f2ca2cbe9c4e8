//! JSON Lines: the line parser and a rewrite, with `serde_json` as the reference.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| sampcorr_io::table::oracle::check_json_lines(data));
