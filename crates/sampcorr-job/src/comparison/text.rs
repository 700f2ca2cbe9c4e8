//! The plain-text report of `plan`.

use sampcorr::corrector::{Goal, Guarantee, LearnerKind, format_three_digits};

use super::extractors::ExtractorEstimate;
use super::{Comparison, DesignResult, Entry, Recommendation};
use crate::text::format_count;

const CORRECTOR_LEGEND: &str = "\
    eps1 is the distance from the input and eps2 from the property. The setup's queries are\n\
    made once; the other costs are for each output, and bits are random bits.\n";

const EXTRACTOR_LEGEND: &str = "\
    The extractors of `sampcorr uniform` work on a long recording, a block at a time, and\n\
    toeplitz needs a seed. Their costs are estimates for the worst input within eps.\n";

impl Comparison {
    /// Formats the report as plain text.
    pub fn format_text(&self) -> String {
        let failures = self.correctors.iter().filter_map(|entry| match &entry.result {
            DesignResult::Feasible(_) => None,
            DesignResult::Infeasible { reason, .. } => Some(format!(
                "{} is infeasible: {reason}\n",
                format_label(entry.name, entry.learner)
            )),
        });
        let mut sections = vec![
            self.format_summary(),
            self.format_correctors(),
            self.format_extractors(),
            failures.collect(),
        ];
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    fn format_summary(&self) -> String {
        let Goal { eps1, eps2, delta, samples, .. } = self.goal;
        let mut text = format!(
            "{} of {} correctors satisfy this goal: eps1 = {}, eps2 = {}, delta = {}",
            self.correctors.iter().filter(|entry| entry.feasible).count(),
            self.correctors.len(),
            format_three_digits(eps1.unwrap_or(1.0)),
            format_three_digits(eps2.unwrap_or(1.0)),
            format_three_digits(delta.unwrap_or(Goal::DEFAULT_DELTA)),
        );
        text.extend(samples.map(|count| format!(", {} samples", format_count(count))));
        if let Some(Recommendation { name, learner, reason, guarantee }) = &self.recommended {
            text += &format!("\nrecommended: {}, because {reason}", format_label(name, *learner));
            text += &format!("\nits parameters: {}", guarantee.parameters);
        }
        text + "\n"
    }

    fn format_correctors(&self) -> String {
        let (mut rows, mut notes) = (Vec::new(), String::new());
        for entry @ Entry { name, learner, outputs, .. } in &self.correctors {
            let Some(Guarantee { eps1, eps2, delta, cost, assumes, .. }) = entry.guarantee() else {
                continue;
            };
            let label = format_label(name, *learner);
            notes.extend(assumes.iter().map(|text| format!("{label} assumes that {text}\n")));
            rows.push([
                label,
                format_three_digits(*eps1),
                format_three_digits(*eps2),
                format_three_digits(*delta),
                format_mean(cost.setup_queries),
                format_mean(cost.queries),
                format_count(cost.max_queries),
                format_mean(cost.bits),
                format_mean(cost.batch_bits),
                outputs.map_or("unlimited".to_owned(), format_count),
            ]);
        }
        let header = [
            "corrector",
            "eps1",
            "eps2",
            "delta",
            "setup",
            "queries",
            "at most",
            "bits",
            "in batch",
            "outputs",
        ];
        self.format_table(header, rows, CORRECTOR_LEGEND) + &notes
    }

    fn format_extractors(&self) -> String {
        let format_row = |ExtractorEstimate { name, eps1, eps2, queries, outputs }: &_| {
            [
                (*name).to_owned(),
                format_three_digits(*eps1),
                format_three_digits(*eps2),
                queries.map_or("varies".to_owned(), format_mean),
                outputs.map_or("varies".to_owned(), format_count),
            ]
        };
        let rows = self.extractors.iter().map(format_row).collect();
        self.format_table(
            ["extractor", "eps1", "eps2", "queries", "outputs"],
            rows,
            EXTRACTOR_LEGEND,
        )
    }

    /// Formats `rows`, if there are any, with the first column left-aligned and the others
    /// right-aligned. The last column, the outputs, is shown only for a goal with samples.
    fn format_table<const N: usize>(
        &self,
        header: [&str; N],
        mut rows: Vec<[String; N]>,
        legend: &str,
    ) -> String {
        if rows.is_empty() {
            return String::new();
        }
        rows.insert(0, header.map(String::from));
        let column_count = N - usize::from(self.goal.samples.is_none());
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].len()).fold(0, usize::max)
        });
        let format_line = |row: &[String; N]| {
            let cells = row[..column_count].iter().zip(widths).skip(1);
            let values: String = cells.map(|(cell, width)| format!("  {cell:>width$}")).collect();
            format!("{:<width$}{values}\n", row[0], width = widths[0])
        };
        format!("{}\n{legend}", rows.iter().map(format_line).collect::<String>())
    }
}

fn format_label(name: &str, learner: Option<LearnerKind>) -> String {
    learner.map_or(name.to_owned(), |learner| format!("{name} ({learner})"))
}

fn format_mean(value: f64) -> String {
    if value < 1000.0 { format_three_digits(value) } else { format_count(value.ceil() as u64) }
}
