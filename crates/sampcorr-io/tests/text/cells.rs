//! Units, censored values, extended missing values and auxiliary columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringArray};
use sampcorr_io::arrow::Frame;

use super::*;

/// Reads the `|`-separated `cells` from a text file and from Arrow strings, which must agree.
fn read_from_both(cells: &str) -> Cells {
    let rows = cells.split('|').map(|cell| format!("a;{cell}\n"));
    let from_text = read_cells(&*open_text(format!("name;x\n{}", String::from_iter(rows))), 1);
    let array: ArrayRef = Arc::new(StringArray::from_iter_values(cells.split('|')));
    let frame = Frame::new("frame", vec![("x".into(), vec![array])]).unwrap();
    assert_eq!(from_text.unwrap(), read_cells(&frame, 0).unwrap(), "{cells}");
    read_cells(&frame, 0).unwrap()
}

#[test]
fn quantities_are_numbers_if_the_column_agrees_on_a_unit() {
    for (cells, expected) in [
        ("12%|13.5 %|-2%", &[12.0, 13.5, -2.0][..]),
        ("78 kg|80kg|81 KG|82 kgs|999", &[78.0, 80.0, 81.0, 82.0, 999.0]),
        ("40 €|41,5 €", &[40.0, 41.5]),
        ("1 day|2 days", &[1.0, 2.0]),
        ("1,5 mg/dL|2 mg/dl", &[1.5, 2.0]),
        ("21.5 °C|22°C", &[21.5, 22.0]),
        ("85 m²|1 200 m²", &[85.0, 1200.0]),
    ] {
        assert_eq!(
            read_from_both(cells).values,
            Vec::from_iter(expected.iter().copied().map(Some))
        );
    }
}

#[test]
fn different_units_and_codes_are_never_pooled() {
    for (cells, expected) in [
        ("180|175|1.8 m", &[2][..]),
        ("180|175|1,234 kg", &[2]),
        ("78 kg|170 lb|80 kg", &[0, 1, 2]),
        (&("78 kg|".repeat(10) + "170 lb"), &[10]),
        ("12A|14A|5k", &[0, 1, 2]),
        ("12 Main|3rd", &[0, 1]),
    ] {
        assert_eq!(read_from_both(cells).unreadable, expected, "{cells}");
    }
}

#[test]
fn new_values_carry_the_unit() {
    let text = "id,w\n1,78 kg\n2,999\n3,<40 kg\n4,81 kg\n5,65 kg\n";
    assert_eq!(open_text(text).find_numeric_columns(), [0, 1]);
    assert_eq!(replace_cells(text, 1, &[(1, 70.0)]), text.replace("999", "70 kg"));
    let list = "1,5 kg\n2,5 kg\n999\n3 kg\n";
    assert_eq!(replace_cells(list, 0, &[(2, 0.5)]), list.replace("999", "0,5 kg"));
}

#[test]
fn unit_is_found_after_an_empty_head() {
    let text = format!("id,w\n{}b,78 kg\n", "a,\n".repeat(30_000));
    assert_eq!(read_values(&*open_text(text), 1).last(), Some(&Some(78.0)));
}

#[test]
fn column_names_may_look_like_quantities_or_limits() {
    let table = open_text("25%,100 m,<18\n1,2,3\n4,5,7\n");
    assert_eq!(table.column_names(), ["25%", "100 m", "<18"]);
}

#[test]
fn censored_cells_have_limits_and_extended_missing_values_are_missing() {
    let cells = read_from_both("7.5|<5|> 90|<=0.5|≥8|85+|.a|.Z|<LOD");
    let limits = [
        (5.0, true),
        (90.0, false),
        (0.5_f64.next_up(), true),
        (8_f64.next_down(), false),
        (85_f64.next_down(), false),
    ];
    let expected =
        (1..).zip(limits).map(|(index, (limit, is_below))| CensoredCell { index, limit, is_below });
    assert_eq!(cells.censored, Vec::from_iter(expected));
    assert_eq!(cells.unreadable, [1, 2, 3, 4, 5, 8]);
}

#[test]
fn auxiliary_columns_are_the_same_in_text_and_in_arrow() {
    let text = open_text("x,group,day\n1,1.0,1970-01-02\n2,NA,soon\n3,TRUE,1970-01-03\n");
    let create_strings =
        |cells: [&str; 3]| vec![Arc::new(StringArray::from_iter_values(cells)) as ArrayRef];
    let columns = vec![
        ("x".into(), vec![Arc::new(Float64Array::from(vec![1.0, 2.0, 3.0])) as ArrayRef]),
        ("group".into(), create_strings(["1", "", "true"])),
        ("day".into(), create_strings(["1970-01-02", "soon", "1970-01-03"])),
    ];
    let frame = Frame::new("frame", columns).unwrap();
    let request = ReadRequest {
        columns: vec![0],
        auxiliary_columns: vec![0, 1, 2],
        ..ReadRequest::default()
    };
    let sink = |batch: &Batch| {
        let (mut values, mut labels) = (Vec::new(), Vec::new());
        batch.read_numbers_at(0, &[0, 2], &mut values);
        assert_eq!(values, [1.0, 3.0]);
        batch.read_numbers_at(2, &[1, 2], &mut values);
        assert!(values[0].is_nan() && values[1..] == [172_800.0]);
        batch.visit_labels_at(1, &[0, 1, 2], &mut |label| labels.push(label.to_owned()));
        assert_eq!(labels, ["1", "", "true"]);
        Ok(())
    };
    for table in [&*text as &dyn TableReader, &frame] {
        assert_eq!(table.scan(&request, &[], &sink, &|_| ()).unwrap(), ScanOutcome::Complete);
    }
}
