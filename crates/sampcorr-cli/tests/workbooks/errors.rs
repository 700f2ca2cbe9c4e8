//! Damaged and oversized workbooks give an error, and never a panic or a partial output.

use crate::builder::{build_archive, format_row, format_worksheet};
use crate::*;

const DAMAGED: &str = "is a damaged workbook";

#[test]
fn damaged_workbook_is_reported() {
    let xml = format_worksheet(&format_plain_rows(&generate_table(300)), "");
    let intact = build_single_sheet(&xml);
    let mut corrupted = intact.clone();
    corrupted[500] ^= 1;
    assert_rejected(&corrupted, "", DAMAGED);
    assert_rejected(&intact[..intact.len() / 2], "", DAMAGED);

    let absent_string = format_worksheet(&format_row(1, &[" t=\"s\"><v>9</v></c>"]), "");
    let unordered = format_worksheet(&(format_row(2, &["1"]) + &format_row(1, &["x"])), "");
    for xml in [&xml[..xml.rfind("<row").unwrap()], &absent_string, &unordered] {
        assert_rejected(&build_single_sheet(xml), "", DAMAGED);
    }
    let archive = build_archive([("data.csv", "x\n1\n")]);
    assert_rejected(&archive, "", "is a zip archive, and no workbook");
}

#[test]
fn decompression_limit_holds_for_any_declared_size() {
    let xml = format_worksheet(&" ".repeat(70 << 20), "");
    let mut workbook = build_single_sheet(&xml);
    assert_rejected(&workbook, "", "unpacks to 70 MB; the limit");
    let size = (xml.len() as u32).to_le_bytes();
    while let Some(offset) = workbook.windows(4).position(|bytes| bytes == size) {
        workbook[offset..offset + 4].copy_from_slice(&1000_u32.to_le_bytes());
    }
    assert_rejected(&workbook, "", DAMAGED);
}

#[test]
fn corrupted_xml_never_panics() {
    const TRIAL_COUNT: usize = 500;
    let (directory, mut rng) = (TestDirectory::new(), rand_chacha::ChaCha8Rng::seed_from_u64(2));
    let xml = format_worksheet(&format_plain_rows(&generate_table(30)), "").into_bytes();
    let is_rejected = |_: &usize| {
        let mut corrupted = xml.clone();
        for _ in 0..rng.random_range(1..4) {
            *corrupted.choose_mut(&mut rng).unwrap() = *xml.choose(&mut rng).unwrap();
        }
        directory.write("input", build_single_sheet(str::from_utf8(&corrupted).unwrap()));
        sampcorr_io::open(&directory.path("input"), &Default::default()).is_err()
    };
    let error_count = (0..TRIAL_COUNT).filter(is_rejected).count();
    assert!((TRIAL_COUNT / 10..TRIAL_COUNT).contains(&error_count), "{error_count}");
}
