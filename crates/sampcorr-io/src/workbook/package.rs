//! Validation of a workbook's zip archive, and normalization of an xlsx package for `calamine`.
//!
//! `calamine` looks for styles and shared strings under fixed names, does not resolve `.` or `..`
//! in part names, reads both branches of `mc:AlternateContent`, and rejects `extLst` in a cell.
//! It therefore reads a copy of the package that has none of these.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Write};
use std::ops::Range;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{XmlVersion, escape};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::error::{Result, WorkbookError};

pub type Archive = ZipArchive<BufReader<File>>;

/// The decompressed size may be this many times the file size, clamped to [`SIZE_LIMIT_RANGE`].
const MAX_COMPRESSION_RATIO: u128 = 200;
const SIZE_LIMIT_RANGE: Range<u128> = 64 << 20..4 << 30;

/// Size limits for the parts that `calamine` holds in memory.
const MAX_METADATA_BYTES: u64 = 64 << 20;
const MAX_SHARED_STRINGS_BYTES: u64 = 1 << 30;

/// Elements that are removed with their content: extensions, and formatting that affects no value.
const REMOVED_ELEMENTS: [&str; 7] =
    ["extLst", "Choice", "fonts", "fills", "borders", "alignment", "protection"];

/// Elements that are replaced by their content.
const UNWRAPPED_ELEMENTS: [&str; 2] = ["AlternateContent", "Fallback"];

/// Checks the decompressed size and the checksums of `archive`, a file of `file_size` bytes.
///
/// # Errors
///
/// Fails if the size exceeds the limit, or if an entry does not match its size or checksum.
pub fn validate_archive(archive: &mut Archive, file_size: u64) -> Result<()> {
    let decompressed_size = (0..archive.len()).try_fold(0, |sum, index| {
        archive.by_index_raw(index).map(|entry| sum + u128::from(entry.size()))
    })?;
    let limit = MAX_COMPRESSION_RATIO * u128::from(file_size);
    if decompressed_size > limit.clamp(SIZE_LIMIT_RANGE.start, SIZE_LIMIT_RANGE.end) {
        return Err(WorkbookError::new(format!(
            "unpacks to {} MB; the limit for a workbook is {MAX_COMPRESSION_RATIO} times its \
             size, and 4 GB",
            decompressed_size >> 20
        )));
    }
    // `zip` verifies a checksum at the end of an entry, and `calamine` stops reading before that.
    for index in 0..archive.len() {
        io::copy(&mut archive.by_index(index)?, &mut io::sink())?;
    }
    Ok(())
}

/// A reference from one part of a package to another.
struct Relationship {
    id: String,
    /// The last segment of the type URI, such as `worksheet`.
    kind: String,
    /// The index of the target in the archive, if it exists.
    entry_index: Option<usize>,
}

/// An Office Open XML package.
pub struct Package {
    archive: Archive,
    workbook_index: usize,
    relationships: Vec<Relationship>,
    /// Whether the program that wrote the file declares that it did not compute the formulas.
    pub needs_calculation: bool,
}

impl Package {
    /// Returns the index of the workbook part in `archive`, or `None` if it is no xlsx package.
    ///
    /// # Errors
    ///
    /// Fails if the package's relationships are malformed.
    pub fn find_workbook_part(archive: &mut Archive) -> Result<Option<usize>> {
        let relationships = read_relationships(archive, "")?;
        let document = relationships.iter().find(|entry| entry.kind == "officeDocument");
        let Some(index) = document.and_then(|entry| entry.entry_index) else { return Ok(None) };
        Ok(get_part_name(archive, index)?.ends_with(".xml").then_some(index))
    }

    /// Reads the metadata of the workbook part at `workbook_index` in `archive`.
    ///
    /// # Errors
    ///
    /// Fails if that part or its relationships are malformed or too large.
    pub fn new(mut archive: Archive, workbook_index: usize) -> Result<Self> {
        let workbook_name = get_part_name(&mut archive, workbook_index)?;
        let relationships = read_relationships(&mut archive, &workbook_name)?;
        let mut needs_calculation = false;
        for_each_element(&mut archive, workbook_index, "calcPr", |element| {
            let attribute = |name| get_attribute(element, name);
            // In manual calculation mode, XlsxWriter is recognizable only by its `calcId`.
            needs_calculation = matches!(&*attribute("fullCalcOnLoad")?, "1" | "true")
                || attribute("calcOnSave")? == "0" && attribute("calcId")? == "124519";
            Ok(())
        })?;
        Ok(Self { archive, workbook_index, relationships, needs_calculation })
    }

    /// Returns the normalized package as a zip file. Worksheets are copied without decompression
    /// unless `filter_worksheets` is set.
    ///
    /// # Errors
    ///
    /// Fails if a part is malformed or too large.
    pub fn normalize(&mut self, filter_worksheets: bool) -> Result<Cursor<Vec<u8>>> {
        let mut output = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_level(Some(1)).large_file(true);
        let mut parts = vec![(self.workbook_index, "workbook".into(), MAX_METADATA_BYTES, true)];
        // Excel lists a macro module as a sheet with an empty relationship id.
        let mut relationships = format_relationship("", "chartsheet", "");
        for Relationship { id, kind, entry_index } in &self.relationships {
            let (name, max_size, is_filtered) = match &**kind {
                "styles" => (kind.clone(), MAX_METADATA_BYTES, true),
                "sharedStrings" => (kind.clone(), MAX_SHARED_STRINGS_BYTES, false),
                "worksheet" => {
                    let suffix = entry_index.map(|index| index.to_string()).unwrap_or_default();
                    (format!("sheet{suffix}"), u64::MAX, filter_worksheets)
                }
                _ => {
                    relationships += &format_relationship(id, "chartsheet", "");
                    continue;
                }
            };
            relationships += &format_relationship(id, kind, &format!("{name}.xml"));
            parts.extend(entry_index.map(|index| (index, name, max_size, is_filtered)));
        }

        let mut written_names = HashSet::new();
        for (index, name, max_size, is_filtered) in parts {
            let path = format!("xl/{name}.xml");
            if !written_names.insert(name) {
                continue;
            }
            let part = open_part(&mut self.archive, index, max_size)?;
            if is_filtered {
                output.start_file(path, options)?;
                copy_without_extensions(part, &mut output)?;
            } else {
                drop(part);
                output.raw_copy_file_rename(self.archive.by_index_raw(index)?, path)?;
            }
        }
        for (path, elements) in [
            ("_rels/.rels", format_relationship("a", "officeDocument", "xl/workbook.xml")),
            ("xl/_rels/workbook.xml.rels", relationships),
        ] {
            output.start_file(path, options)?;
            write!(output, "<Relationships>{elements}</Relationships>")?;
        }
        Ok(output.finish()?)
    }
}

fn format_relationship(id: &str, kind: &str, target: &str) -> String {
    let id = escape::escape(id);
    format!(r#"<Relationship Id="{id}" Type="/relationships/{kind}" Target="{target}"/>"#)
}

/// Reads the relationships of the part `source_name`, or of the package if that name is empty.
fn read_relationships(archive: &mut Archive, source_name: &str) -> Result<Vec<Relationship>> {
    let (directory, file_name) = source_name.rsplit_once('/').unwrap_or(("", source_name));
    let entry_indices: foldhash::HashMap<String, usize> = (0..archive.len())
        .map(|index| Ok((get_part_name(archive, index)?, index)))
        .collect::<Result<_>>()?;
    let find_entry = |path: &str| entry_indices.get(&resolve_path(directory, path)).copied();
    let mut relationships = Vec::new();
    if let Some(index) = find_entry(&format!("_rels/{file_name}.rels")) {
        for_each_element(archive, index, "Relationship", |element| {
            let type_uri = get_attribute(element, "Type")?;
            relationships.push(Relationship {
                id: get_attribute(element, "Id")?,
                kind: type_uri.rsplit('/').next().unwrap_or_default().into(),
                entry_index: find_entry(&get_attribute(element, "Target")?),
            });
            Ok(())
        })?;
    }
    Ok(relationships)
}

/// Resolves `path` against `directory` to a canonical part name, which is in lower case.
fn resolve_path(directory: &str, path: &str) -> String {
    let base = if path.starts_with(['/', '\\']) { "" } else { directory };
    let mut segments = Vec::new();
    for segment in base.split('/').chain(path.split(['/', '\\'])) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.join("/").to_ascii_lowercase()
}

fn get_part_name(archive: &mut Archive, index: usize) -> Result<String> {
    Ok(resolve_path("", &String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw())))
}

fn open_part(
    archive: &mut Archive,
    index: usize,
    max_size: u64,
) -> Result<quick_xml::Reader<impl BufRead>> {
    let part = archive.by_index(index)?;
    if part.size() > max_size {
        let name = String::from_utf8_lossy(part.name_raw());
        return Err(WorkbookError::new(format!(
            "has a part {name} of more than {} MB, which is the limit; save the sheet as CSV",
            max_size >> 20
        )));
    }
    Ok(quick_xml::Reader::from_reader(BufReader::new(part)))
}

/// Calls `visit` with each element named `local_name` in the metadata part at `index`.
fn for_each_element(
    archive: &mut Archive,
    index: usize,
    local_name: &str,
    mut visit: impl FnMut(&BytesStart) -> Result<()>,
) -> Result<()> {
    let (mut reader, mut buffer) = (open_part(archive, index, MAX_METADATA_BYTES)?, Vec::new());
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == local_name => {
                visit(&tag)?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Returns the value of the attribute `name`, or an empty string if `element` has none.
fn get_attribute(element: &BytesStart, name: &str) -> Result<String> {
    let Some(attribute) = element.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(attribute.normalized_value(XmlVersion::Implicit1_0)?.into())
}

/// Copies XML, except for [`REMOVED_ELEMENTS`] and the tags of [`UNWRAPPED_ELEMENTS`].
fn copy_without_extensions(
    mut reader: quick_xml::Reader<impl BufRead>,
    output: impl Write,
) -> Result<()> {
    let mut writer = quick_xml::Writer::new(BufWriter::new(output));
    let (mut buffer, mut removed_content) = (Vec::new(), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) if REMOVED_ELEMENTS.contains(&tag.local_name().as_ref()) => {
                reader.read_to_end_into(tag.name(), &mut removed_content)?;
            }
            Event::Start(tag) if UNWRAPPED_ELEMENTS.contains(&tag.local_name().as_ref()) => {}
            Event::End(tag) if UNWRAPPED_ELEMENTS.contains(&tag.local_name().as_ref()) => {}
            Event::Eof => return Ok(writer.into_inner().flush()?),
            event => writer.write_event(event)?,
        }
    }
}
