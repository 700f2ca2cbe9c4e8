//! Damaged and unsupported files give an error, and never a panic.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sampcorr_io::{Error, Format};

use super::*;

#[test]
fn mutated_files_are_rejected_or_converted_to_valid_ones() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for name in CASES {
        let (original, mut rejected_count) = (read_case(name), 0);
        // Most of a header is padding, so mutations are next to other bytes.
        let is_data = |&offset: &usize| !b" \0".contains(&original[offset]);
        let offsets = Vec::from_iter((24..original.len() - 4).filter(is_data));
        for iteration in 0..150 {
            let mut bytes = original.clone();
            for _ in 0..rng.random_range(1..4) {
                let offset =
                    offsets[rng.random_range(..offsets.len())] + rng.random_range(..4_usize);
                bytes[offset] = [0, 0x7F, 0xFF, rng.random()][rng.random_range(..4_usize)];
            }
            match convert_bytes(&bytes, [Format::Stata, Format::Spss, Format::Csv][iteration % 3]) {
                Ok(output) if iteration % 3 < 2 => drop(open_bytes(&output, Format::Same).unwrap()),
                Ok(_) => {}
                Err(Error::File { .. } | Error::Line { .. }) => rejected_count += 1,
                Err(error) => panic!("{name}, iteration {iteration}: {error:?}"),
            }
        }
        assert!(rejected_count > 0, "{name}");
    }
}

#[test]
fn truncated_files_are_rejected() {
    for name in CASES {
        let bytes = read_case(name);
        for len in (1..10).map(|tenths| bytes.len() * tenths / 10 + 1) {
            let Err(error) = open_bytes(&bytes[..len], Format::Same) else {
                panic!("{name} {len}")
            };
            assert!(error.to_string().contains("damaged"), "{name} {len}: {error}");
        }
    }
}

#[test]
fn unsupported_files_are_named() {
    let transport = read_case("version5.xpt");
    for (bytes, expected) in [
        (&[&transport, &transport[240..]].concat()[..], "several SAS datasets"),
        (b"\x1c\0\0\0\0\0\0\0ENCRYPTEDSAV\x15\0\0\0", "encrypted SPSS"),
        (b"**COMPRESSED** **COMPRESSED** ", "CPORT"),
    ] {
        let message = open_bytes(bytes, Format::Same).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
