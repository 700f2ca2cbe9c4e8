use std::assert_matches;
use std::io::{self, Read};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Error, Reader, Writer};

/// Returns at most `max_read_len` bytes per read, as a pipe may.
struct ShortReader<'a> {
    bytes: &'a [u8],
    max_read_len: usize,
}

impl Read for ShortReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.max_read_len);
        self.bytes.read(&mut buffer[..length])
    }
}

fn read_all(mut reader: Reader<impl Read>, batch_len: usize) -> (Vec<u64>, Option<Error>) {
    let (mut values, mut numbers) = (Vec::new(), vec![0; batch_len]);
    loop {
        match reader.read(&mut numbers) {
            Ok(0) => return (values, None),
            Ok(count) => values.extend(&numbers[..count]),
            Err(error) => return (values, Some(error)),
        }
    }
}

fn numbers_strategy() -> impl Strategy<Value = Vec<u64>> {
    let any_size = (any::<u64>(), 0..64u32).prop_map(|(n, shift)| n >> shift);
    prop_oneof![prop::collection::vec(any_size, 0..300), prop::collection::vec(0..10u64, 0..300)]
}

/// The separators that may follow a number, each with its number of line breaks.
const SEPARATORS: [(&str, u64); 8] = [
    ("\n", 1),
    ("\r\n", 1),
    ("\r", 1),
    (" ", 0),
    (", ", 0),
    (";\t", 0),
    ("# 12 é, 3\n", 1),
    ("\n\n\r\r\n", 4),
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_separators_give_the_numbers_and_the_error_line(
        numbers in numbers_strategy(),
        separators in prop::collection::vec(0..SEPARATORS.len(), 1..9),
        max_read_len in prop_oneof![1..200usize, Just(usize::MAX)],
        batch_len in 1..100usize,
    ) {
        let (mut text, mut line) = (String::from("\u{feff}"), 1);
        for (number, &separator) in numbers.iter().zip(separators.iter().cycle()) {
            text += &format!("{number}{}", SEPARATORS[separator].0);
            line += SEPARATORS[separator].1;
        }
        text += &format!("12x {}", "1 ".repeat(80));
        let (read, error) = read_all(Reader::new(ShortReader { bytes: text.as_bytes(), max_read_len }), batch_len);
        prop_assert_eq!(read, numbers);
        let expected = format!("line {line}: \"12x\" is not an integer");
        prop_assert!(error.unwrap().to_string().starts_with(&expected));
    }

    #[test]
    fn writer_matches_the_standard_library(mut numbers in numbers_strategy()) {
        numbers.extend((0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]));
        numbers.extend([1 << 63, u64::MAX]);
        let signed: Vec<i64> = numbers.iter().map(|&n| (n as i64).wrapping_neg()).collect();
        let mut writer = Writer::new(Vec::new());
        writer.write(&numbers).unwrap();
        writer.write_signed(&signed).unwrap();
        let lines = numbers.iter().map(u64::to_string).chain(signed.iter().map(i64::to_string));
        let expected: String = lines.map(|line| line + "\n").collect();
        prop_assert_eq!(writer.into_inner(), expected.as_bytes());
    }
}

#[test]
fn writer_formats_every_short_number() {
    let (numbers, mut writer) = (Vec::from_iter(0..10_100), Writer::new(Vec::new()));
    writer.write(&numbers).unwrap();
    let expected: String = numbers.iter().map(|number| format!("{number}\n")).collect();
    assert_eq!(writer.into_inner(), expected.as_bytes());
}

#[test]
fn out_of_range_error_has_the_line_number() {
    for invalid in ["0", "7", "-3", "18446744073709551616", &"9".repeat(50)] {
        let text = format!("{}{invalid}\n{}", "6\r\n".repeat(50_000), "1\n".repeat(100));
        let (read, error) = read_all(Reader::new(text.as_bytes()).within(1..=6), 4096);
        assert_eq!(read.len(), 50_000);
        assert_eq!(error.unwrap().to_string(), format!("line 50001: {invalid} is outside 1..6"));
    }
}

#[test]
fn other_notations_and_encodings_are_read() {
    let text = "\u{feff}+4 5.00 \"007\" -2 1.2000e+01";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let (read, error) = read_all(Reader::new(bytes).with_negatives(), 8);
        assert_eq!((read, error.is_none()), (vec![4, 5, 7, -2i64 as u64, 12], true));
    }
}

/// Returns the numbers or the error message, and asserts that the read size does not affect them.
fn read_with_short_reads(text: &[u8], max_value: u64) -> Result<Vec<u64>, String> {
    let [first, others @ ..] = [usize::MAX, 1, 7].map(|max_read_len| {
        match read_all(
            Reader::new(ShortReader { bytes: text, max_read_len }).within(0..=max_value),
            64,
        ) {
            (numbers, None) => Ok(numbers),
            (_, Some(error)) => Err(error.to_string()),
        }
    });
    assert!(others.iter().all(|other| *other == first));
    first
}

#[test]
fn titles_are_skipped() {
    for text in [
        &b"roll\n3\n1\n6"[..],
        b"Rolls 2024\n\"\"\nroll\n3\n\"\"\n1\n6\n#N",
        b"sep=;\r\nDice of 3 March 2024;;\r\n;;\r\n\"roll\"\r\n3;;\r\n1\r\n6\r\n",
        b"# a comment\n\nW\xfcrfel, rot\n3 1 6\n",
    ] {
        assert_eq!(read_with_short_reads(text, 6), Ok(vec![3, 1, 6]));
    }
}

#[test]
fn ambiguous_text_is_rejected() {
    for (text, message) in [
        ("try,roll\n1,3\n2,5\n", "line 2 starts a table"),
        (",roll\n0,3\n1,5\n", "line 2 starts a table"),
        ("try roll\n1 3\n2 5\n", "line 2 starts a table"),
        ("17\n1,234\n12\n", "line 2: \"1,234\" is ambiguous"),
        ("1 234\n999\n", "line 1: \"1 234\" is ambiguous"),
        ("3,0\n1,0\n", "line 1: \"3,0\" is ambiguous"),
        ("2.000\n", "line 1: \"2.000\" is ambiguous"),
        ("1.23457E+11\n", "line 1: \"1.23457E+11\" is not"),
        ("l 3 4 5\n", "line 1: \"l\" is not"),
        ("roll\nabout 4\n3\n", "line 2: \"about\" is not"),
        ("roll\ninf\n3\n", "line 2: \"inf\" is not"),
        ("3 1\n#DIV/0!\n3\n", "line 2: \"#DIV/0!\" is not"),
        ("NA\n3\n", "line 1: \"NA\" is not"),
        ("3\ntotal\n", "line 2: \"total\" is not"),
    ] {
        let error = read_with_short_reads(text.as_bytes(), u64::MAX).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
    assert_eq!(read_with_short_reads(b"1,234\n12,5\n", u64::MAX), Ok(vec![1, 234, 12, 5]));
    assert_eq!(read_with_short_reads(b"1,234\n", 255), Ok(vec![1, 234]));
}

#[test]
fn unbounded_token_is_rejected_early() {
    for byte in [b'0', 0, 0xff] {
        let (_, error) = read_all(Reader::new(io::repeat(byte)), 64);
        assert_matches!(error, Some(Error::NotANumber { line: 1, .. }));
    }
}

#[test]
fn available_number_is_returned_without_another_read() {
    struct BlockingReader;
    impl Read for BlockingReader {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("a pipe would block here")
        }
    }
    let mut numbers = [0; 64];
    assert_eq!(Reader::new(b"5\n".chain(BlockingReader)).read(&mut numbers).unwrap(), 1);
    assert_eq!(numbers[0], 5);
}
