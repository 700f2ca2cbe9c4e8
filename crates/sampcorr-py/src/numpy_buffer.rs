//! Zero-copy access to NumPy arrays.

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;

/// The elements of a contiguous NumPy array, in a buffer that any thread may read and own.
pub struct NumpyBuffer<T: ArrowNativeType>(pub ScalarBuffer<T>);

impl<T: ArrowNativeType + Element> FromPyObject<'_, '_> for NumpyBuffer<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyArray1<T>>()?;
        let view = array.try_readonly()?;
        let elements = view.as_slice()?;
        let owner = Arc::new(AssertUnwindSafe(object.to_owned().unbind()));
        // SAFETY: `owner` keeps the array alive, and NumPy does not resize a referenced array.
        let bytes = unsafe {
            Buffer::from_custom_allocation(
                NonNull::from(elements).cast(),
                size_of_val(elements),
                owner,
            )
        };
        Ok(Self(bytes.into()))
    }
}
