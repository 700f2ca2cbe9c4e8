//! Comparison of the scanner with the `csv` crate.

use super::{Record, create_short_read_input, parse_with_csv_crate};
use crate::table::read::{Body, Chunk, Footer, Position, TextSource};

/// Checks that the rows, cells and line numbers of `text`, read in chunks of `chunk_bytes`, equal
/// those of the `csv` crate, both as a stream and as a file.
///
/// # Panics
///
/// Panics if they differ.
pub fn check_rows(text: &[u8], chunk_bytes: usize) {
    let Ok(Ok(source)) = create_short_read_input(text, chunk_bytes).map(TextSource::new) else {
        return;
    };
    let start = Position { offset: 0, line: 1, record: 0 };
    let footer = Footer::default();
    let body = Body { source, delimiter: b',', width: usize::MAX, start, footer, chunk_bytes };
    body.source.enable_spooling();
    // The first pass splits the stream sequentially, and the second one at fixed offsets.
    let passes = [(); 2].map(|()| run_pass(&body));
    let is_unencoded = body.source.read_bytes(0, text.len() + 1).is_ok_and(|bytes| bytes == text);
    let Some(end) = body.wait_for_offset(text.len() as u64).ok().filter(|_| is_unencoded) else {
        return;
    };
    let text = &text[..end as usize];
    // A line after an unclosed quote does not become a row of its own.
    let is_closed =
        parse_with_csv_crate(&[text, b"\nend"].concat(), b',').last().unwrap() == &[b"end"];
    for pass in passes {
        match pass {
            Ok((rows, lines, concatenated)) => {
                assert_eq!(
                    (is_closed, rows, &concatenated[..]),
                    (true, parse_with_csv_crate(text, b','), text)
                );
                lines
                    .into_iter()
                    .for_each(|(offset, line)| assert_eq!(line, find_line_at(text, offset)));
            }
            Err(error) => assert!(!is_closed && error.to_string().contains("never closed")),
        }
    }
}

/// The rows, the offset and line of each, and the concatenated bytes of the chunks.
type PassOutput = (Vec<Record>, Vec<(usize, u64)>, Vec<u8>);

fn run_pass(body: &Body) -> crate::Result<PassOutput> {
    let visit_chunk = |(rows, lines, bytes): &mut PassOutput, chunk: &Chunk| {
        *bytes = chunk.bytes[chunk.span.clone()].to_vec();
        assert!(chunk.iter_row_lines().eq(chunk.rows.iter().map(|&row| chunk.find_line(row))));
        let mut all_rows: Vec<_> = chunk.rows.iter().chain(&chunk.rows.blank).copied().collect();
        all_rows.sort_by_key(|&row| chunk.get_row_span(row).start);
        for row in all_rows {
            let offset =
                chunk.start.offset as usize + chunk.get_row_span(row).start - chunk.span.start;
            lines.push((offset, chunk.find_line(row)));
            rows.push(chunk.iter_cells(row).map(Vec::from).collect());
        }
        Ok(())
    };
    let mut output = PassOutput::default();
    let mut emit = |(rows, lines, bytes): &mut PassOutput| {
        output.0.append(rows);
        output.1.append(lines);
        output.2.append(bytes);
        Ok(())
    };
    body.run_pass(&|_| (), &PassOutput::default, &visit_chunk, Some(&mut emit))?;

    // Each raw cell must also be a single cell for `csv`, which removes its quotes.
    let lines = output.0.iter().flatten().flat_map(|cell| [cell, &b",x\n"[..]]).collect::<Vec<_>>();
    let mut cells = parse_with_csv_crate(&lines.concat(), b',').into_iter();
    for cell in output.0.iter_mut().flatten() {
        [*cell, _] = cells.next().unwrap().try_into().unwrap();
    }
    Ok(output)
}

fn find_line_at(text: &[u8], offset: usize) -> u64 {
    let ends_line = |&offset: &usize| {
        text[offset] == b'\n' || text[offset] == b'\r' && text[offset + 1] != b'\n'
    };
    1 + (0..offset).filter(ends_line).count() as u64
}
