//! Construction of xlsx files from XML.

use std::io::{Cursor, Write};

/// Returns the XML of the row with `row_number`. Each of `cells` is a number, or the XML that
/// follows `<c r="A1"`, or else text. A leading apostrophe forces text.
pub fn format_row(row_number: usize, cells: &[&str]) -> String {
    let format_cell = |(column, &cell): (char, &&str)| {
        let start = format!("<c r=\"{column}{row_number}\"");
        match cell {
            "" => String::new(),
            _ if cell.parse::<f64>().is_ok() => format!("{start}><v>{cell}</v></c>"),
            _ if cell.ends_with("</c>") => format!("{start}{cell}"),
            _ => format!("{start} t=\"inlineStr\"><is><t>{}</t></is></c>", cell.trim_prefix('\'')),
        }
    };
    let cells: String = ('A'..='Z').zip(cells).map(format_cell).collect();
    format!("<row r=\"{row_number}\">{cells}</row>")
}

/// Returns the XML of a worksheet with `rows`, followed by the elements in `trailer`.
pub fn format_worksheet(rows: &str, trailer: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\r\n<worksheet><sheetData>{rows}</sheetData>{trailer}</worksheet>"
    )
}

/// Returns an xlsx file with `sheets`, each a name and its XML. A sheet whose name starts with a
/// point is hidden. Styles 1 to 4 are a date, a date and time, a duration and a percentage.
///
/// Each of `replacements` is applied to the names and the content of all parts.
pub fn build_workbook(
    sheets: &[(&str, &str)],
    shared_strings: &str,
    replacements: &[(&str, &str)],
) -> Vec<u8> {
    let format_relationship = |id: &str, kind: &str, target: &str| {
        let base = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!("<Relationship Id=\"{id}\" Type=\"{base}/{kind}\" Target=\"{target}\"/>")
    };
    let mut relationships = format_relationship("a", "styles", "styles.xml")
        + &format_relationship("b", "sharedStrings", "/xl/sharedStrings.xml");
    let (mut sheet_list, mut parts) = (String::new(), Vec::new());
    for (index, (name, xml)) in sheets.iter().enumerate() {
        let state = if name.starts_with('.') { "hidden" } else { "visible" };
        sheet_list += &format!(
            "<sheet name=\"{name}\" sheetId=\"{index}\" state=\"{state}\" r:id=\"r{index}\"/>"
        );
        let target = format!("worksheets/{index}.xml");
        relationships += &format_relationship(&format!("r{index}"), "worksheet", &target);
        parts.push((format!("xl/{target}"), xml.to_string()));
    }
    let document = format_relationship("a", "officeDocument", "xl/workbook.xml");
    let styles = [0, 14, 164, 46, 10].map(|id| format!("<xf numFmtId=\"{id}\"/>")).concat();
    let formats =
        "<numFmts><numFmt numFmtId=\"164\" formatCode=\"yyyy\\-mm\\-dd hh:mm\"/></numFmts>";
    let metadata = [
        ("_rels/.rels", format!("<Relationships>{document}</Relationships>")),
        ("xl/workbook.xml", format!("<workbook><sheets>{sheet_list}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{relationships}</Relationships>")),
        ("xl/styles.xml", format!("<styleSheet>{formats}<cellXfs>{styles}</cellXfs></styleSheet>")),
        ("xl/sharedStrings.xml", format!("<sst>{shared_strings}</sst>")),
    ];
    parts.extend(metadata.map(|(name, xml)| (name.into(), xml)));
    let replace_all =
        |text| replacements.iter().fold(text, |text: String, (old, new)| text.replace(old, new));
    build_archive(parts.into_iter().map(|(name, xml)| (replace_all(name), replace_all(xml))))
}

/// Returns a zip archive of `entries`, each a name and its content.
pub fn build_archive<T: AsRef<str>>(entries: impl IntoIterator<Item = (T, T)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(3));
    for (name, content) in entries {
        archive.start_file(name.as_ref(), options).unwrap();
        archive.write_all(content.as_ref().as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
