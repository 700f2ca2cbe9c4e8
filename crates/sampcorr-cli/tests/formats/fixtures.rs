//! Writes and reads test files with libraries that are independent of the code under test.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::TestDirectory;

/// Converts `values` to an array of `data_type` through their decimal representations.
pub fn build_array(values: &[Option<f64>], data_type: &DataType) -> ArrayRef {
    let texts: StringArray =
        values.iter().map(|value| value.map(|value| value.to_string())).collect();
    match data_type {
        DataType::Float16 => cast(&Float64Array::from(values.to_vec()), data_type).unwrap(),
        DataType::Dictionary(_, value_type) => {
            cast(&build_array(values, value_type), data_type).unwrap()
        }
        _ => cast(&texts, data_type).unwrap(),
    }
}

pub fn to_strings(array: &dyn Array) -> Vec<String> {
    (0..array.len()).map(|row| array_value_to_string(array, row).unwrap()).collect()
}

/// Parses the cells of `array`. `Float16` values are rounded to the tests' one decimal place.
pub fn to_numbers(array: &dyn Array) -> Vec<Option<f64>> {
    let round_value = |value: f64| match array.data_type() {
        DataType::Float16 => (value * 10.0).round() / 10.0,
        _ => value,
    };
    let texts = cast(array, &DataType::Utf8).unwrap();
    texts.as_string::<i32>().iter().map(|text| text?.parse().ok().map(round_value)).collect()
}

pub fn build_writer_properties(row_group_size: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(row_group_size))
}

impl TestDirectory {
    pub fn write_parquet(
        &self,
        name: &str,
        table: &RecordBatch,
        properties: WriterPropertiesBuilder,
    ) {
        let mut writer =
            ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties.build())).unwrap();
        writer.write(table).unwrap();
        self.write(name, writer.into_inner().unwrap());
    }

    pub fn write_csv(&self, name: &str, table: &RecordBatch) {
        let mut writer = csv::Writer::from_path(self.path(name)).unwrap();
        writer.write_record(table.schema().fields().iter().map(|field| field.name())).unwrap();
        let columns: Vec<_> = table.columns().iter().map(|column| to_strings(column)).collect();
        for row in 0..table.num_rows() {
            writer.write_record(columns.iter().map(|column| &column[row])).unwrap();
        }
    }

    /// Reads the Parquet file `name`, using its page index if it has one.
    pub fn read_parquet(&self, name: &str) -> (RecordBatch, Arc<ParquetMetaData>) {
        let file = std::fs::File::open(self.path(name)).unwrap();
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();
        let (schema, metadata) = (reader.schema().clone(), reader.metadata().clone());
        let batches: Vec<_> =
            reader.with_batch_size(1 << 20).build().unwrap().map(Result::unwrap).collect();
        (arrow_select::concat::concat_batches(&schema, &batches).unwrap(), metadata)
    }

    /// Returns the name and the parsed values of each column of the CSV or Parquet file `name`.
    pub fn read_numbers(&self, name: &str) -> Vec<(String, Vec<Option<f64>>)> {
        if name.ends_with(".parquet") {
            let (table, _) = self.read_parquet(name);
            let columns = table.schema_ref().fields().iter().zip(table.columns());
            return columns
                .map(|(field, column)| (field.name().clone(), to_numbers(column)))
                .collect();
        }
        let mut reader = csv::Reader::from_path(self.path(name)).unwrap();
        let names = reader.headers().unwrap().clone();
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        let parse_column = |index: usize| rows.iter().map(|row| row[index].parse().ok()).collect();
        names.iter().enumerate().map(|(index, name)| (name.into(), parse_column(index))).collect()
    }
}

/// Formats a row as XML. Each of `cells` is a number, the XML that follows `<c r="A1"`, or text.
fn format_row(row_number: usize, cells: &[&str]) -> String {
    let format_cell = |(letter, &cell): (char, &&str)| match cell {
        "" => String::new(),
        _ if cell.parse::<f64>().is_ok() => {
            format!("<c r=\"{letter}{row_number}\"><v>{cell}</v></c>")
        }
        _ if cell.ends_with("</c>") => format!("<c r=\"{letter}{row_number}\"{cell}"),
        _ => {
            let text = cell.trim_prefix('\'');
            format!("<c r=\"{letter}{row_number}\" t=\"inlineStr\"><is><t>{text}</t></is></c>")
        }
    };
    format!(
        "<row r=\"{row_number}\">{}</row>",
        ('A'..='Z').zip(cells).map(format_cell).collect::<String>()
    )
}

fn format_sheet(rows: &str) -> String {
    format!("<?xml version=\"1.0\"?>\r\n<worksheet><sheetData>{rows}</sheetData></worksheet>")
}

/// Formats `table` as worksheet XML with a header row.
pub fn build_sheet_xml(table: &RecordBatch) -> String {
    let names: Vec<_> = table.schema_ref().fields().iter().map(|field| &**field.name()).collect();
    let columns: Vec<_> = table.columns().iter().map(|column| to_strings(column)).collect();
    let format_data_row = |index: usize| {
        format_row(index + 2, &Vec::from_iter(columns.iter().map(|column| &*column[index])))
    };
    format_sheet(
        &[format_row(1, &names)]
            .into_iter()
            .chain((0..table.num_rows()).map(format_data_row))
            .collect::<String>(),
    )
}

/// Builds an xlsx file whose styles 1 to 4 are a date, a timestamp, a duration and a percentage.
/// `sheets` holds each sheet's name and XML. A sheet whose name starts with `.` is hidden.
pub fn build_workbook(sheets: &[(&str, &str)], shared_strings_xml: &str) -> Vec<u8> {
    let format_relationship = |id: &str, relationship_type: &str, target: &str| {
        let namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(
            "<Relationship Id=\"{id}\" Type=\"{namespace}/{relationship_type}\" Target=\"{target}\"/>"
        )
    };
    let wrap_relationships = |xml: String| format!("<Relationships>{xml}</Relationships>");
    let mut workbook_relationships = format_relationship("a", "styles", "styles.xml")
        + &format_relationship("b", "sharedStrings", "/xl/sharedStrings.xml");
    let (mut sheet_elements, mut parts) = (String::new(), Vec::new());
    for (index, (name, xml)) in sheets.iter().enumerate() {
        let state = if name.starts_with('.') { "hidden" } else { "visible" };
        sheet_elements += &format!(
            "<sheet name=\"{name}\" sheetId=\"{index}\" state=\"{state}\" r:id=\"r{index}\"/>"
        );
        workbook_relationships += &format_relationship(
            &format!("r{index}"),
            "worksheet",
            &format!("worksheets/{index}.xml"),
        );
        parts.push((format!("xl/worksheets/{index}.xml"), xml.to_string()));
    }
    let styles = [0, 14, 164, 46, 10].map(|id| format!("<xf numFmtId=\"{id}\"/>")).concat();
    let formats =
        "<numFmts><numFmt numFmtId=\"164\" formatCode=\"yyyy\\-mm\\-dd hh:mm\"/></numFmts>";
    let common_parts = [
        (
            "_rels/.rels",
            wrap_relationships(format_relationship("a", "officeDocument", "xl/workbook.xml")),
        ),
        ("xl/workbook.xml", format!("<workbook><sheets>{sheet_elements}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels", wrap_relationships(workbook_relationships)),
        ("xl/styles.xml", format!("<styleSheet>{formats}<cellXfs>{styles}</cellXfs></styleSheet>")),
        ("xl/sharedStrings.xml", format!("<sst>{shared_strings_xml}</sst>")),
    ];
    parts.extend(common_parts.map(|(name, xml)| (name.into(), xml)));
    build_zip(&parts)
}

fn build_zip(parts: &[(String, String)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in parts {
        zip.start_file(name, zip::write::SimpleFileOptions::default().compression_level(Some(3)))
            .unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
