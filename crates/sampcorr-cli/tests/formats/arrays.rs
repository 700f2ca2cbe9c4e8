//! In-memory Arrow columns, as Python and Spark pass them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, StringArray};
use arrow_schema::DataType::*;
use sampcorr::repair::Options;
use sampcorr_io::arrow::{Frame, PatchedFrame};
use sampcorr_job::{Action, ColumnSelection, NO_PROGRESS};

use crate::fixtures::{build_array, to_numbers};
use crate::generate_heights;

fn build_frame(chunks: Vec<ArrayRef>) -> Frame {
    Frame::new("the table", vec![("x".into(), chunks)]).unwrap()
}

fn build_unimodal_options() -> Options {
    Options::new("unimodal".parse().unwrap())
}

fn repair(frame: &Frame, options: &Options, action: Action) -> Result<PatchedFrame, String> {
    let (choice, mut repaired) =
        (ColumnSelection { columns: vec!["x".into()], ..ColumnSelection::default() }, None);
    sampcorr_job::repair(frame, &choice, options, Some(action), NO_PROGRESS, |rewrite| {
        frame.apply_patches(rewrite).map(|result| repaired = Some(result))
    })
    .map_err(|error| error.to_string())?;
    Ok(repaired.unwrap())
}

fn repair_cells(frame: &Frame, options: &Options) -> Vec<ArrayRef> {
    repair(frame, options, Action::Replace).unwrap().columns.remove(0)
}

#[test]
fn result_is_independent_of_chunking_and_consistent_across_actions() {
    let (values, options) = (generate_heights(300_000), build_unimodal_options());
    let array = build_array(&values, &Float32);
    let expected = to_numbers(&repair_cells(&build_frame(vec![array.clone()]), &options)[0]);
    let offsets = [0, 1, 1, 8191, 70_001, 300_000];
    let chunked = build_frame(
        offsets.windows(2).map(|range| array.slice(range[0], range[1] - range[0])).collect(),
    );
    assert!(
        repair_cells(&chunked, &options)
            .iter()
            .flat_map(|chunk| to_numbers(chunk))
            .eq(expected.clone())
    );
    assert!(!expected.contains(&Some(120.0)));
    assert!(expected.iter().zip(&values).all(|(new, old)| new.is_some() == old.is_some()));

    let kept =
        repair(&chunked, &options, Action::Drop).unwrap().rows.to_retained_mask(values.len());
    let blanked = repair(&chunked, &options, Action::Blank).unwrap().columns.remove(0);
    let weights = to_numbers(&repair(&chunked, &options, Action::Weight).unwrap().columns[0][0]);
    for (row, blanked) in blanked.iter().flat_map(|chunk| to_numbers(chunk)).enumerate() {
        let is_valid = values[row] != Some(120.0);
        assert_eq!((kept.value(row), weights[row] > Some(0.0)), (is_valid, is_valid));
        assert_eq!(blanked, values[row].filter(|_| is_valid));
    }
}

#[test]
fn unchanged_cells_are_bitwise_identical() {
    let (nan_with_payload, large_integer) = (f64::from_bits(0xFFF8_0000_0000_0123), (1 << 62) + 1);
    let floats = [Some(nan_with_payload), None, Some(f64::INFINITY)]
        .into_iter()
        .chain(generate_heights(2000));
    let floats = repair_cells(
        &build_frame(vec![Arc::new(Float64Array::from_iter(floats))]),
        &build_unimodal_options(),
    )
    .remove(0);
    let floats = floats.as_primitive::<Float64Type>();
    assert_eq!((floats.value(0).to_bits(), floats.is_valid(0)), (nan_with_payload.to_bits(), true));
    assert_eq!((floats.is_null(1), floats.value(2)), (true, f64::INFINITY));

    let integers = generate_heights(2000)
        .into_iter()
        .map(|height| Some(height? as i64))
        .chain([Some(large_integer)]);
    let mut options = build_unimodal_options();
    options.keep = vec![large_integer as f64];
    let integers =
        repair_cells(&build_frame(vec![Arc::new(Int64Array::from_iter(integers))]), &options)
            .remove(0);
    let integers = integers.as_primitive::<Int64Type>();
    assert!(
        integers.value(2000) == large_integer && !integers.iter().any(|value| value == Some(120))
    );
}

#[test]
fn imputed_value_outside_type_range_is_an_error() {
    // The values are capped at 99, and `max` allows imputed values up to 199.
    let capped: Vec<_> = (0..20_000).map(|row| Some(f64::from(row % 200).min(99.0))).collect();
    let mut options = Options::new("uniform".parse().unwrap());
    options.max = Some(199.0);
    for data_type in [Int8, Decimal128(2, 0), Dictionary(Int32.into(), Int8.into())] {
        let message =
            repair(&build_frame(vec![build_array(&capped, &data_type)]), &options, Action::Append)
                .unwrap_err();
        assert!(message.contains("cannot hold the new value 1"), "{message}");
    }
    for data_type in
        [UInt8, Dictionary(Int32.into(), Int16.into()), Dictionary(Int32.into(), Utf8.into())]
    {
        let repaired =
            repair_cells(&build_frame(vec![build_array(&capped, &data_type)]), &options).remove(0);
        assert!(to_numbers(&repaired).contains(&Some(199.0)) && *repaired.data_type() == data_type);
    }
}

#[test]
fn row_ids_make_draws_independent_of_row_order() {
    let values = generate_heights(5000);
    let repair_rows = |rows: &[usize], ids: ArrayRef| {
        let x = build_array(&Vec::from_iter(rows.iter().map(|&row| values[row])), &Int32);
        let frame = Frame::new("t", vec![("x".into(), vec![x]), ("id".into(), vec![ids])]).unwrap();
        to_numbers(&repair_cells(&frame.with_ids(1), &build_unimodal_options())[0])
    };
    let (ascending, descending) = (Vec::from_iter(0..5000), Vec::from_iter((0..5000).rev()));
    let build_ids = |rows: &[usize]| {
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| format!("r{row}"))))
    };
    assert!(
        repair_rows(&ascending, build_ids(&ascending)).iter().eq(repair_rows(
            &descending,
            build_ids(&descending)
        )
        .iter()
        .rev())
    );
    let positions = Arc::new(Int64Array::from_iter_values(0..5000));
    let without_ids = to_numbers(
        &repair_cells(&build_frame(vec![build_array(&values, &Int32)]), &build_unimodal_options())
            [0],
    );
    assert_eq!(repair_rows(&ascending, positions), without_ids);
}

#[test]
fn text_column_preserves_number_format_and_unparsable_cells() {
    let format_height = |height: Option<f64>| {
        height.map_or("n/a".into(), |value| format!("{:.2}", value / 10.0).replace('.', ","))
    };
    let texts: StringArray = generate_heights(3000)
        .into_iter()
        .map(format_height)
        .chain(["tall".into()])
        .map(Some)
        .collect();
    let repaired =
        repair_cells(&build_frame(vec![Arc::new(texts.clone())]), &build_unimodal_options())
            .remove(0);
    for (old, new) in texts.iter().flatten().zip(repaired.as_string::<i32>().iter().flatten()) {
        match old {
            "n/a" | "tall" => assert_eq!(new, old),
            _ => assert!(matches!(new.as_bytes(), [_, b',', _, b'0']), "{new}"),
        }
    }
}
