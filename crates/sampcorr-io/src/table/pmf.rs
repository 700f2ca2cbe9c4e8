//! Reading a probability mass function from a table of values and probabilities.

use super::Table;
use super::read::Chunk;
use crate::number::trim_cell;
use crate::{Error, Result};

impl Table {
    /// Returns the entries of [`crate::read_pmf`].
    ///
    /// # Errors
    ///
    /// Fails unless the table has two numeric columns, with non-negative probabilities whose sum is
    /// positive and finite.
    pub(crate) fn read_pmf(&self) -> Result<Vec<(f64, f64)>> {
        let (source, body, columns) = (self.source(), &self.layout.body, self.find_pmf_columns()?);
        let infer_notation = |column| {
            self.infer_head_notation(column).map_err(|error| match error.without_hint() {
                Error::Line { file, line, problem } => {
                    Error::Line { file, line, problem: problem + "; write 1234, or 1.2340" }
                }
                error => error,
            })
        };
        let (value_notation, mass_notation) =
            (infer_notation(columns[0])?, infer_notation(columns[1])?);
        let parse_mass = |text: &[u8]| {
            let parse = |text| mass_notation.parse(trim_cell(text));
            match text.iter().position(|&byte| byte == b'/') {
                Some(slash) => Some(parse(&text[..slash])? / parse(&text[slash + 1..])?),
                None => {
                    text.strip_suffix(b"%").map_or(parse(text), |text| Some(parse(text)? / 100.0))
                }
            }
        };
        let read_entries = |entries: &mut Vec<(f64, f64)>, chunk: &Chunk| {
            for &row in chunk.rows.iter() {
                let [value, mass] = columns.map(|column| trim_cell(chunk.get_cell(row, column)));
                let message = match (value_notation.parse(value), parse_mass(mass)) {
                    (Some(value), Some(mass)) if (0.0..f64::INFINITY).contains(&mass) => {
                        entries.push((value + 0.0, mass));
                        continue;
                    }
                    (None, _) => {
                        format!("the value \"{}\" is not a number", self.format_excerpt(value))
                    }
                    _ => format!(
                        "the probability of {} is \"{}\"; it must be a number, 0 or more",
                        self.format_excerpt(value),
                        self.format_excerpt(mass)
                    ),
                };
                return Err(source.create_line_error(chunk.find_line(row), message));
            }
            Ok(())
        };
        let mut entries = body.run_pass(&|_| (), &Vec::new, &read_entries, None)?.concat();
        entries.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let sum_masses = |entries: &[(f64, f64)]| entries.iter().map(|entry| entry.1).sum::<f64>();
        let total = sum_masses(&entries);
        if !total.is_normal() {
            return Err(
                source.create_file_error("must have probabilities with a positive, finite sum")
            );
        }
        Ok(entries
            .chunk_by(|a, b| a.0 == b.0)
            .map(|run| (run[0].0, sum_masses(run) / total))
            .collect())
    }

    /// Returns the value column and the probability column, which are in that order unless their
    /// names indicate the reverse.
    fn find_pmf_columns(&self) -> Result<[usize; 2]> {
        let (header, width) = (self.layout.header.as_ref(), self.layout.body.width);
        // pandas and R write their row numbers in an unnamed first column.
        let has_index =
            width > 2 && header.is_some_and(|header| trim_cell(&header.cells[0]).is_empty());
        let [first, second] = [0, 1].map(|column| column + usize::from(has_index));
        if width < 2 || self.find_numeric_columns().iter().any(|&column| column > second) {
            return Err(self
                .source()
                .create_file_error("must have two columns: value and probability"));
        }
        let is_named =
            |column: usize, names: &[&str]| names.contains(&&*self.names[column].to_lowercase());
        let is_reversed = is_named(first, &["prob", "probability", "pmf"])
            || is_named(first, &["p", "weight", "count", "n", "frequency"])
                && is_named(second, &["value", "x"]);
        Ok(if is_reversed { [second, first] } else { [first, second] })
    }
}
