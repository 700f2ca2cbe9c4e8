//! Converts a column from and to NumPy buffers and Arrow's PyCapsule interface.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, DictionaryArray, Int64Array, LargeStringArray, RecordBatch,
    RecordBatchIterator, make_array, new_empty_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema};
use numpy::PyArray1;
use numpy::ndarray::ArrayView1;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::to_value_error;
use crate::numpy_buffer::NumpyBuffer;
use crate::run::catch_panic;

const STREAM_CAPSULE_NAME: &std::ffi::CStr = c"arrow_array_stream";

/// One or more chunks of the same type.
#[pyclass(frozen, module = "sampcorr._native")]
pub struct Column(pub Vec<ArrayRef>);

impl Column {
    pub fn from_array(array: impl Array + 'static) -> Self {
        Self(vec![Arc::new(array)])
    }
}

/// Owns the memory that a NumPy array borrows.
#[pyclass(frozen)]
struct BufferOwner(Buffer);

/// Returns a bit for each of `flags`, which is set where its truth value equals `set`.
fn pack_flags(flags: &[u8], set: bool) -> BooleanBuffer {
    BooleanBuffer::collect_bool(flags.len(), |index| (flags[index] != 0) == set)
}

/// The inverse of `pack_flags`.
fn unpack_flags<'py>(py: Python<'py>, bits: &BooleanBuffer, set: bool) -> Bound<'py, PyArray1<u8>> {
    // Few cells are missing or dropped, so only those are visited.
    let mut flags = vec![u8::from(set); bits.len()];
    (!bits).set_indices().for_each(|index| flags[index] = u8::from(!set));
    PyArray1::from_vec(py, flags)
}

#[pymethods]
impl Column {
    /// Wraps `bytes`, which hold values of the Arrow type named `kind`, with the `missing` flags.
    #[staticmethod]
    fn from_numpy(
        bytes: NumpyBuffer<u8>,
        kind: &str,
        missing: Option<NumpyBuffer<u8>>,
    ) -> PyResult<Self> {
        let kind: DataType = kind.parse().map_err(to_value_error)?;
        let nulls = missing.map(|missing| NullBuffer::new(pack_flags(&missing.0, false)));
        let Some(width) = kind.primitive_width() else {
            return catch_panic(|| {
                Ok(Self::from_array(BooleanArray::new(pack_flags(&bytes.0, true), nulls)))
            });
        };
        let data = ArrayData::builder(kind).len(bytes.0.len() / width).nulls(nulls);
        let data = data.add_buffer(bytes.0.into_inner()).align_buffers(true);
        Ok(Self(vec![make_array(data.build().map_err(to_value_error)?)]))
    }

    #[staticmethod]
    fn from_texts(texts: Vec<Option<String>>) -> Self {
        Self::from_array(LargeStringArray::from(texts))
    }

    /// Creates a dictionary array with the keys `codes` and the values `labels`. A negative code is a missing cell.
    #[staticmethod]
    fn from_codes(codes: NumpyBuffer<i64>, labels: &Self) -> PyResult<Self> {
        let validity = BooleanBuffer::collect_bool(codes.0.len(), |index| codes.0[index] >= 0);
        let keys = Int64Array::new(codes.0, Some(validity.into()));
        let cells = DictionaryArray::<Int64Type>::try_new(keys, labels.0[0].clone());
        cells.map(Self::from_array).map_err(to_value_error)
    }

    #[staticmethod]
    fn from_stream(capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(STREAM_CAPSULE_NAME))?.cast().as_ptr();
        catch_panic(|| {
            // SAFETY: a capsule of this name holds an Arrow stream, which the consumer may move out.
            let reader = unsafe { ArrayStreamReader::from_raw(stream) }.map_err(to_value_error)?;
            let empty = new_empty_array(arrow_array::ArrayReader::field(&reader).data_type());
            let chunks = reader.collect::<Result<Vec<_>, _>>().map_err(to_value_error)?;
            Ok(Self(if chunks.is_empty() { vec![empty] } else { chunks }))
        })
    }

    /// The first chunk's bytes, and a flag for each missing cell if there is one.
    #[allow(clippy::type_complexity, reason = "it is a plain pair in Python")]
    fn to_numpy<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyArray1<u8>>, Option<Bound<'py, PyArray1<u8>>>)> {
        let array = &self.0[0];
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let missing = nulls.map(|nulls| unpack_flags(py, nulls.inner(), false));
        if let Some(booleans) = array.as_boolean_opt() {
            return Ok((unpack_flags(py, booleans.values(), true), missing));
        }
        let (data, width) = (array.to_data(), array.data_type().primitive_width());
        let width = width.ok_or_else(|| to_value_error("the cells have no fixed width"))?;
        let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        let owner = Bound::new(py, BufferOwner(bytes))?;
        let view = ArrayView1::from(owner.get().0.as_slice());
        // SAFETY: the array keeps a reference to `owner`, whose buffer is never moved.
        Ok((unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) }, missing))
    }

    /// The cells of a column that came from `from_texts`.
    fn to_texts(&self) -> Vec<Option<&str>> {
        self.0.iter().filter_map(|array| array.as_string_opt::<i64>()).flatten().collect()
    }

    /// Exports a table with this one column.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let field = Field::new("cells", self.0[0].data_type().clone(), true);
        let schema = Arc::new(Schema::new([Arc::new(field)]));
        let batch = |array: &ArrayRef| RecordBatch::try_new(schema.clone(), vec![array.clone()]);
        let batches: Vec<_> = self.0.iter().map(batch).collect();
        let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
        PyCapsule::new_with_value(py, stream, STREAM_CAPSULE_NAME)
    }
}
