//! Numbers: the vectorized and scalar parsers, and formatting a new value like its column.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(([flags, value @ ..], text)) = data.split_first_chunk::<9>() else { return };
    sampcorr_io::table::oracle::check_numbers(text, *flags, f64::from_le_bytes(*value));
});
