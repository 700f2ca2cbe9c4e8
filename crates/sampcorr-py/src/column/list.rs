//! Converts lists of `int`, `float` and `None`, for which a loop in Python would be too slow.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrowPrimitiveType, Float64Array, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList};

use super::Column;

/// Returns `items` as a column, of integers if there is no float. `None` if they hold another type.
#[pyfunction]
pub fn read_list(items: &Bound<PyList>) -> Option<Column> {
    let (mut values, mut is_integer) = (Vec::with_capacity(items.len()), true);
    for item in items {
        values.push(if item.is_exact_instance_of::<PyInt>() {
            item.extract::<i64>().ok().filter(|integer| integer.unsigned_abs() < 1 << 53)? as f64
        } else if let Ok(float) = item.cast_exact::<PyFloat>() {
            is_integer &= float.value().is_nan();
            float.value()
        } else {
            item.is_none().then_some(f64::NAN)?
        });
    }
    let validity = BooleanBuffer::collect_bool(values.len(), |index| !values[index].is_nan());
    let nulls = Some(NullBuffer::new(validity)).filter(|nulls| nulls.null_count() > 0);
    let floats = Float64Array::new(values.into(), nulls);
    Some(match is_integer {
        true => Column::from_array(floats.unary::<_, Int64Type>(|value| value as i64)),
        false => Column::from_array(floats),
    })
}

/// Sets those of `items` in which the `new` cells differ from the `old`, the result of `read_list`.
/// An `int` remains an `int` if its new value is an integer.
#[pyfunction]
pub fn patch_list(items: &Bound<PyList>, old: &Column, new: &Column) -> PyResult<()> {
    let (old, new) = (&old.0[0], &new.0[0]);
    match new.as_primitive_opt::<Int64Type>() {
        Some(new) => patch_items(items, old.as_primitive(), new, |integer| integer as f64),
        None => {
            patch_items::<Float64Type>(items, old.as_primitive(), new.as_primitive(), |float| float)
        }
    }
}

fn patch_items<T: ArrowPrimitiveType>(
    items: &Bound<PyList>,
    old: &PrimitiveArray<T>,
    new: &PrimitiveArray<T>,
    widen: impl Fn(T::Native) -> f64,
) -> PyResult<()> {
    let get_cell =
        |cells: &PrimitiveArray<T>, index| cells.is_valid(index).then(|| cells.value(index));
    let differs = |index| get_cell(old, index) != get_cell(new, index);
    for index in BooleanBuffer::collect_bool(old.len().min(new.len()), differs).set_indices() {
        let was_integer = items.get_item(index)?.is_instance_of::<PyInt>();
        match get_cell(new, index).map(&widen) {
            Some(value) if was_integer && value as i64 as f64 == value => {
                items.set_item(index, value as i64)
            }
            value => items.set_item(index, value),
        }?;
    }
    Ok(())
}
