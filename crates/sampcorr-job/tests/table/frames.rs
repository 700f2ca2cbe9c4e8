//! The passes and jobs on tables in memory.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, StringArray};
use sampcorr_io::arrow::{Frame, PatchedFrame};
use sampcorr_job::text::{OptionName, OptionValue};
use sampcorr_job::{Action, ColumnSelection, JobColumns, NO_PROGRESS, TableProblem};

use super::rewriting::create_sentinel_options;
use super::*;

fn create_frame(groups: Vec<String>, x: Vec<Option<i64>>, n: Vec<Option<i64>>) -> Frame {
    let arrays: [ArrayRef; 3] = [
        Arc::new(StringArray::from(groups)),
        Arc::new(Int64Array::from(x)),
        Arc::new(Int64Array::from(n)),
    ];
    let columns = ["g", "x", "n"].into_iter().zip(arrays);
    Frame::new("frame", columns.map(|(name, array)| (name.into(), vec![array])).collect()).unwrap()
}

/// Group `a` holds 1 and group `b` holds 2, apart from codes and nulls. `n` is the row index mod 3.
fn generate_frame(row_count: i64) -> (Frame, Vec<Option<i64>>) {
    let get_value = |row| (row % 7 != 0).then_some(if row % 5 == 0 { 99 } else { 1 + row % 2 });
    let values: Vec<_> = (0..row_count).map(get_value).collect();
    let groups = (0..row_count).map(|row| ["a", "b"][row as usize % 2].into()).collect();
    (
        create_frame(groups, values.clone(), (0..row_count).map(|row| Some(row % 3)).collect()),
        values,
    )
}

fn select_columns(columns: &[&str], by: Option<&str>, counts: Option<&str>) -> ColumnSelection {
    let columns = columns.iter().map(|&name| name.into()).collect();
    ColumnSelection {
        columns,
        by: by.map(Into::into).into_iter().collect(),
        counts: counts.map(Into::into),
        ..ColumnSelection::default()
    }
}

fn repair_frame(frame: &Frame, counts: Option<&str>, action: Action) -> PatchedFrame {
    let (selection, mut output) = (select_columns(&["x"], Some("g"), counts), None);
    let options = create_sentinel_options();
    sampcorr_job::repair(frame, &selection, &options, Some(action), NO_PROGRESS, |rewrite| {
        frame.apply_patches(rewrite).map(|patched| output = Some(patched))
    })
    .unwrap();
    output.unwrap()
}

fn to_integers(chunks: &[ArrayRef]) -> Vec<Option<i64>> {
    chunks.iter().flat_map(|chunk| chunk.as_primitive::<Int64Type>()).collect()
}

#[test]
fn histograms_count_each_group_of_each_column() {
    let (frame, _) = generate_frame(70 * 3 * 400);
    let indices = select_columns(&[], Some("g"), None).resolve_all(&frame).unwrap();
    let histograms = TableHistograms::from_table(&frame, &indices, &|_| ()).unwrap();
    let [x, n] = [0, 1].map(|slot| &histograms.columns[slot].groups[1]);
    assert_eq!((x.label.as_deref(), x.missing), (Some("b"), 6000));
    assert_eq!(list_counts(x), [(2.0, 28_800), (99.0, 7200)]);
    assert_eq!(list_counts(n), [(0.0, 14_000), (1.0, 14_000), (2.0, 14_000)]);
}

#[test]
fn each_action_patches_only_sentinel_rows() {
    let (frame, values) = generate_frame(40_000);
    let imputed = values.iter().zip(0..).map(|(value, row)| value.map(|_| 1 + row % 2));
    let replaced = repair_frame(&frame, None, Action::Replace);
    assert!(imputed.eq(to_integers(&replaced.columns[0])));
    let blanked = to_integers(&repair_frame(&frame, None, Action::Blank).columns[0]);
    assert!(values.iter().map(|value| value.filter(|&value| value != 99)).eq(blanked));
    let mask = repair_frame(&frame, None, Action::Drop).rows.to_retained_mask(values.len());
    assert!(values.iter().map(|&value| value != Some(99)).eq(mask.values()));
}

#[test]
fn blanking_frequency_table_inserts_row_without_value() {
    let [x, n] = [[1, 99, 1], [60, 40, 20]].map(|values| values.map(Some).into());
    let patched = repair_frame(&create_frame(vec!["a".into(); 3], x, n), Some("n"), Action::Blank);
    assert_eq!(to_integers(&patched.columns[0]), [60, 0, 20, 40].map(Some));
    assert_eq!(to_integers(&patched.columns[1]), [Some(1), Some(99), Some(1), None]);
    assert_eq!(patched.rows.to_input_rows().values(), &[0, 1, 2, 2]);
}

#[test]
fn errors_are_typed_and_take_option_names_from_caller() {
    let format_option = |name: OptionName, _: OptionValue| format!("<{}>", name.as_str());
    let (frame, _) = generate_frame(10);
    let (selection, options) = (select_columns(&[], None, None), create_sentinel_options());
    let error = JobColumns::for_repair(&frame, &selection, (&options).into()).err().unwrap();
    assert!(error.format_message(format_option).ends_with("choose one of x and n with <column>"));
    assert!(!error.to_string().contains('-'));

    // This error passes through the reader from a callback.
    let (labels, values) = ((0..200_001).map(|row| row.to_string()), vec![Some(1); 200_001]);
    let frame = create_frame(labels.collect(), values.clone(), values);
    let indices = select_columns(&["x"], Some("g"), None).resolve_all(&frame).unwrap();
    let error = TableHistograms::from_table(&frame, &indices, &|_| ()).unwrap_err();
    assert!(matches!(
        error,
        Error::Unsuitable { problem: TableProblem::TooManyGroups(200_000), .. }
    ));
}
