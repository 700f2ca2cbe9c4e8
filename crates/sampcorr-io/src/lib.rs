//! Reads and writes tables and streams of integers. This crate contains no statistics.
//!
//! A [`TableReader`] passes [`Batch`]es of rows to a callback. A [`TableWriter`] does the same, and
//! writes a copy of the table with the [`TablePatch`] that the callback returns for each batch.
//! [`open`] returns both for a file, and [`arrow::Frame`] holds a table in memory.

pub mod arrow;
mod batch;
pub mod compression;
mod error;
mod format;
mod hint;
pub mod input;
pub mod integers;
mod labels;
mod long_form;
mod number;
pub mod output;
mod parquet;
mod patch;
mod pipeline;
mod reader;
mod statistical;
pub mod table;
mod unwind;
mod workbook;
mod writer;

pub use batch::{Batch, CensoredCell, ColumnBuffer, NumericColumn, Records, UnreadableCell};
pub use error::{Error, Result, format_list};
pub use format::{Format, Settings, open, read_pmf, write_batches};
pub use hint::Hint;
pub use labels::{Labels, compare_labels};
pub use number::{DateOrder, TemporalType, format_timestamp, parse_timestamp};
pub use patch::{ColumnKind, ColumnPatch, InsertedRow, PatchColumn, PatchSchema, TablePatch};
pub use reader::{BatchSink, ColumnMetadata, Progress, ReadRequest, ScanOutcome, TableReader};
pub use workbook::is_formula;
pub use writer::{Patcher, Rewrite, TableWriter};
