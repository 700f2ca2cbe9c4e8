//! Dates in text and in Arrow arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, TimeUnit};
use sampcorr_io::arrow::Frame;
use sampcorr_io::table::Hints;
use sampcorr_io::{DateOrder, Hint, TemporalType};

use super::*;

const DAY: f64 = 86_400.0;

fn create_frame(cells: &[Option<&str>], data_type: &DataType) -> (Frame, ArrayRef) {
    let array = arrow_cast::cast(&StringArray::from(cells.to_vec()), data_type).unwrap();
    (Frame::new("frame", vec![("x".into(), vec![array.clone()])]).unwrap(), array)
}

#[test]
fn every_arrow_type_has_the_same_scale_and_keeps_its_type() {
    let units =
        [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
    let timestamps = units.map(|unit| DataType::Timestamp(unit, Some(Arc::from("+00:00"))));
    for data_type in [DataType::Date32, DataType::Date64, DataType::Utf8].iter().chain(&timestamps)
    {
        let (frame, _) = create_frame(&[Some("1969-12-30"), None, Some("1970-02-01")], data_type);
        assert_eq!(read_values(&frame, 0), [Some(-2.0 * DAY), None, Some(31.0 * DAY)]);
        let is_timestamp = matches!(data_type, DataType::Timestamp(..));
        let expected = if is_timestamp { TemporalType::Timestamp } else { TemporalType::Date };
        assert_eq!(frame.describe_column(0).temporal_type, Some(expected));
        assert!(frame.find_numeric_columns().is_empty());

        let edits = [(0, f64::NAN), (1, -365.0 * DAY)];
        let patched = with_edits((0, ColumnKind::Edited), &edits, |it| frame.apply_patches(it));
        let (_, expected) =
            create_frame(&[None, Some("1969-01-01"), Some("1970-02-01")], data_type);
        assert_eq!(&patched.unwrap().columns[0][0], &expected);
    }
}

#[test]
fn text_dates_keep_their_format_and_are_not_totals() {
    let text = "id,seen\n1,31/12/9999\n2,02/01/1970\n3,03/01/1970\n4,04/01/1970\n5,unknown\n";
    let table = open_text(text);
    assert_eq!(table.describe_column(1).temporal_type, Some(TemporalType::Date));
    assert_eq!(table.describe_column(0).temporal_type, None);
    assert_eq!(read_values(&*table, 1)[1..], [Some(DAY), Some(2.0 * DAY), Some(3.0 * DAY), None]);
    assert_eq!(
        replace_cells(text, 1, &[(0, 32.0 * DAY)]),
        text.replace("31/12/9999", "02/02/1970")
    );
}

#[test]
fn list_of_timestamps_is_one_column() {
    for text in ["1970-01-01 00:01:00\n1970-01-01 00:02:00\n", "1 Jan 1970 0:01\n1 Jan 1970 0:02\n"]
    {
        assert_eq!(read_values(&*open_text(text), 0), [Some(60.0), Some(120.0)], "{text}");
    }
}

#[test]
fn ambiguous_order_is_an_error_unless_it_is_given() {
    let text = "id,seen\n1,01/01/1970\n2,01/02/1970\n";
    let (frame, _) = create_frame(&[Some("01/01/1970"), Some("01/02/1970")], &DataType::Utf8);
    for (table, column) in [(&*open_text(text) as &dyn TableReader, 1), (&frame, 0)] {
        assert!(table.describe_column(column).has_ambiguous_dates);
        assert_eq!(read_cells(table, column).unwrap_err().hint(), Some(&Hint::SetDateOrder));
    }
    let message = read_cells(&*open_text(text), 1).unwrap_err().to_string();
    assert!(message.contains("line 3: 01/02/1970 in column \"seen\""), "{message}");
    for (order, days) in [(DateOrder::DayFirst, 31.0), (DateOrder::MonthFirst, 1.0)] {
        let hints = Hints { date_order: Some(order), ..Hints::default() };
        let table = open_with(text, &Settings { hints, ..Settings::default() }).unwrap();
        assert_eq!(read_values(&*table, 1), [Some(0.0), Some(days * DAY)]);
    }
}

#[test]
fn rows_after_the_head_decide_the_order_and_the_type() {
    for first_cell in ["01/02/1970", "01/01/1970", ""] {
        let head = format!("a,{first_cell}\n").repeat(30_000);
        let table =
            open_text(format!("id,seen\n{head}{}a,01/03/1970\n", "a,01/13/1970\n".repeat(2000)));
        assert_eq!(read_values(&*table, 1).last(), Some(&Some(2.0 * DAY)));
        assert_eq!(table.describe_column(1).temporal_type, Some(TemporalType::Date));
    }
}
