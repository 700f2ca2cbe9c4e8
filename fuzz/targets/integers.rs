//! The integer reader agrees with splitting the text and parsing each token.
#![no_main]

use std::io::{self, Read};

use sampcorr_io::integers::Reader;

/// Returns at most `max_read_len` bytes per read, as a pipe may.
struct ShortReader<'a> {
    bytes: &'a [u8],
    max_read_len: usize,
}

impl Read for ShortReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.max_read_len);
        self.bytes.read(&mut buffer[..len])
    }
}

/// Returns the numbers before the first error, and its message.
fn read_all(
    bytes: &[u8],
    max_read_len: usize,
    batch_len: usize,
    max_value: u64,
) -> (Vec<u64>, Option<String>) {
    let mut reader = Reader::new(ShortReader { bytes, max_read_len }).within(0..=max_value);
    let (mut values, mut numbers) = (Vec::new(), vec![0; batch_len]);
    loop {
        match reader.read(&mut numbers) {
            Ok(0) => return (values, None),
            Ok(count) => values.extend(&numbers[..count]),
            Err(error) => return (values, Some(error.to_string())),
        }
    }
}

/// Parses plain tokens with the standard library. Returns the numbers and the line of the first
/// error.
fn parse_reference(bytes: &[u8], max_value: u64) -> (Vec<u64>, Option<usize>) {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let mut values = Vec::new();
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let tokens = line.split('#').next().unwrap().split([' ', '\t', ',', ';']);
        for token in tokens.filter(|token| !token.is_empty()) {
            let number = token.parse::<i128>().ok();
            match number
                .filter(|number| token.len() < 64 && (0..=max_value.into()).contains(number))
            {
                Some(number) => values.push(number as u64),
                None => return (values, Some(index + 1)),
            }
        }
    }
    (values, None)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [max_read_len, batch_len, bits, bytes @ ..] = data else { return };
    let max_value = u64::MAX >> (bits % 64);
    let (numbers, error) =
        read_all(bytes, 1 << (max_read_len % 12), usize::from(*batch_len) + 1, max_value);
    assert_eq!((numbers, error), read_all(bytes, usize::MAX, 4096, max_value));
    // The first line ends the preamble, and the filter removes the other notations of a number.
    let plain = bytes.iter().filter(|byte| !b"\".eE!/?".contains(byte));
    let bytes: &Vec<u8> = &b"0;0\n".iter().chain(plain).copied().collect();
    let (numbers, error) =
        read_all(bytes, 1 << (max_read_len % 12), usize::from(*batch_len) + 1, max_value);
    let (expected, line) = parse_reference(bytes, max_value);
    assert_eq!((numbers, error.is_some()), (expected, line.is_some()));
    assert!(
        error.zip(line).is_none_or(|(error, line)| error.starts_with(&format!("line {line}:")))
    );
});
