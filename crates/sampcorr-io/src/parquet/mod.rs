//! Parquet files. A rewrite decodes only the columns that it must, one row group at a time.
//!
//! [`table_writer`] combines the patches of batches into a [`patch`], which [`rewrite`] applies.
//! Columns that the patch does not replace never pass through Arrow types: their chunks are copied,
//! or [`transcode`]d as physical values, so every logical type is preserved.

mod batches;
mod categories;
mod chunk;
mod directory;
mod encode;
mod error;
mod file;
mod footer;
mod input;
mod logical;
mod metadata;
mod patch;
mod rewrite;
mod schema;
mod table_writer;
mod transcode;
mod writer;

pub use batches::BatchWriter;
pub use directory::list_data_files;
pub use encode::{ArrayEncoder, convert_schema};
pub use error::to_write_error;
pub use file::Parquet;
pub use footer::{ENCRYPTED_MAGIC, MAGIC};
pub use writer::FileWriter;
