//! Tests findings on a table's sample, and fits conditional models to it.

use std::cmp::Reverse;

use foldhash::HashMap;
use sampcorr::repair::{
    Code, ConditionalModel, Diagnosis, Finding, FitOptions, ImputedColumn, Kind, Options, Plan,
    PredictorKind, Role, ScreenedColumn, Tally, TrainingColumn, TrainingTable, Usage, screen_table,
};

use super::sample::hash_group;
use super::{SampledColumns, TableSample};

/// The number of sampled rows in which the codes of an untested predictor are found.
const SCREENED_ROW_COUNT: usize = 1 << 13;
/// The maximum number of findings that a predictor treats as codes. The largest are chosen.
const MAX_CODE_COUNT: usize = 32;
/// A smaller finding may be the value of an individual, unless it is a confirmed code.
const MIN_CODE_ROW_COUNT: f64 = 3.0;

/// What detection has concluded about a column.
pub struct TestedColumn<'a> {
    /// Its 0-based index in the table.
    pub index: usize,
    pub options: &'a Options,
    pub role: Role,
    /// The findings of all of its groups.
    pub findings: Vec<Finding>,
}

/// A table's sample, with the roles and codes of its columns.
pub struct TrainingData {
    columns: SampledColumns,
    table: TrainingTable,
    /// The group of each sampled row.
    groups: Vec<u32>,
    group_count: usize,
    /// For each column, whether its role and codes are known.
    is_described: Vec<bool>,
}

impl TrainingData {
    /// Prepares the `sample` of `columns`. `group_labels` are in the order of the plans.
    pub fn new<'a>(
        columns: &SampledColumns,
        sample: TableSample,
        group_labels: impl Iterator<Item = Option<&'a str>>,
    ) -> Self {
        let hashes = group_labels.map(|label| hash_group(label).to_bits());
        let group_indices: HashMap<u64, u32> = hashes.zip(0..).collect();
        let (table_row_count, mut cells) = (sample.table_row_count(), sample.rows.into_columns());
        let find_group = |hash: f64| group_indices.get(&hash.to_bits()).copied().unwrap_or(0);
        let groups = cells.pop().into_iter().flatten().map(find_group).collect();
        let weights = columns.0.iter().position(|it| it.is_weight).map(|it| cells[it].clone());
        let training_columns = columns.0.iter().zip(cells).map(|(column, cells)| TrainingColumn {
            name: column.description.name.clone(),
            kind: column.kind,
            usage: column.usage,
            codes: Vec::new(),
            cells,
        });
        let mut table = TrainingTable::new(training_columns.collect(), table_row_count);
        weights.iter().for_each(|weights| table.set_weights(weights));
        Self {
            table,
            groups,
            group_count: group_indices.len(),
            is_described: columns.0.iter().map(|it| it.kind == PredictorKind::Text).collect(),
            columns: columns.clone(),
        }
    }

    /// Sets the roles and the codes of the `tested` columns. Those of the other numeric columns are
    /// found in the sample, the first time that this is called.
    pub fn describe_columns<'a>(&mut self, tested: impl Iterator<Item = TestedColumn<'a>>) {
        for TestedColumn { index, options, role, findings } in tested {
            let codes = list_codes(findings, options, self.group_count == 1);
            self.describe_column(self.columns.get_position(index), role, codes);
        }
        let positions =
            Vec::from_iter((0..self.columns.0.len()).filter(|&it| !self.is_described[it]));
        let count_cells = |&position: &usize| {
            let (cells, mut tally) = (&self.table.columns()[position].cells, Tally::new());
            tally.add_all(&cells[..cells.len().min(SCREENED_ROW_COUNT)]);
            tally
        };
        let (tallies, options) =
            (Vec::from_iter(positions.iter().map(count_cells)), &Options::default());
        let inputs = positions.iter().zip(&tallies).map(|(&position, tally)| ScreenedColumn {
            description: &self.columns.0[position].description,
            tally,
            options,
        });
        let screenings = screen_table(&Vec::from_iter(inputs));
        for (position, screening) in positions.into_iter().zip(screenings) {
            let codes = list_codes(screening.iter_findings().copied().collect(), options, true);
            self.describe_column(position, screening.role(), codes);
        }
    }

    /// Treats the table's column `index`, which detection has skipped, as an identifier.
    pub fn exclude_column(&mut self, index: usize) {
        self.describe_column(self.columns.get_position(index), Role::Identifier, Vec::new());
    }

    /// Gives the `diagnoses` of the groups of the table's column `index` the predictors' evidence.
    pub fn weigh_evidence<'a>(
        &self,
        index: usize,
        diagnoses: impl Iterator<Item = &'a mut Diagnosis>,
    ) {
        let (position, mut code_evidence) = (self.columns.get_position(index), HashMap::default());
        for (group, diagnosis) in (0..).zip(diagnoses) {
            diagnosis.weigh_predictor_evidence(|&Finding { kind, from, to, .. }| match kind {
                // A code means the same in every group.
                Kind::Sentinel => {
                    *code_evidence.entry([from, to].map(f64::to_bits)).or_insert_with(|| {
                        self.table.test_finding(position, kind, from..=to, |_| true)
                    })
                }
                _ => self
                    .table
                    .test_finding(position, kind, from..=to, |row| self.groups[row] == group),
            });
        }
    }

    /// Returns the model of each of `columns`, which are indices in the table with the plan of each
    /// group, in the order in which they are imputed.
    pub fn fit_models(
        &self,
        columns: &[(usize, Vec<&Plan>)],
        imputation_count: usize,
        seed: u64,
    ) -> Vec<Option<ConditionalModel>> {
        let columns = (columns.iter()).map(|(index, plans)| ImputedColumn {
            column: self.columns.get_position(*index),
            plans,
        });
        let options = FitOptions { groups: &self.groups, imputation_count, seed };
        self.table.fit_models(&Vec::from_iter(columns), options)
    }

    fn describe_column(&mut self, position: usize, role: Role, codes: Vec<Code>) {
        let usage = match (self.columns.0[position].usage, role) {
            (Usage::Automatic, Role::Identifier) => Usage::Excluded,
            (usage, _) => usage,
        };
        self.table.describe_column(position, usage, codes);
        self.is_described[position] = true;
    }
}

/// Returns the values that a column with these `findings` and `options` does not have as a predictor.
/// An excess counts only if `is_pooled`, since its value is valid in the other groups.
fn list_codes(mut findings: Vec<Finding>, options: &Options, is_pooled: bool) -> Vec<Code> {
    let create_code = |from, to| Code { from, to, value: None };
    let recoded = options
        .recode
        .iter()
        .map(|&(code, value)| Code { value: Some(value), ..create_code(code, code) });
    let declared = options.sentinels.iter().chain(&options.not_applicable);
    let mut codes = Vec::from_iter(recoded.chain(declared.map(|&code| create_code(code, code))));
    codes.extend(options.min.map(|min| create_code(f64::MIN, min.next_down())));
    codes.extend(options.max.map(|max| create_code(max.next_up(), f64::MAX)));

    let is_code = |finding: &Finding| {
        let is_repeated = finding.observed >= MIN_CODE_ROW_COUNT;
        let is_fixed = finding.is_confirmed() || options.fix_suspected.contains(&finding.kind);
        !options.excludes_value(finding.from)
            && match finding.kind {
                Kind::Sentinel => is_fixed || (is_repeated && finding.from != 0.0),
                Kind::Scale => is_repeated,
                Kind::Excess => {
                    is_pooled && finding.is_confirmed() && finding.observed > 2.0 * finding.expected
                }
                _ => false,
            }
    };
    findings.retain(is_code);
    findings.sort_by_key(|finding| Reverse(finding.observed.to_bits()));
    let max_count = codes.len() + MAX_CODE_COUNT;
    for Finding { from, to, .. } in findings {
        let code = match from == to {
            true => create_code(from, to),
            false => create_code(round_outwards(from, -1.0), round_outwards(to, 1.0)),
        };
        if codes.len() < max_count && !codes.contains(&code) {
            codes.push(code);
        }
    }
    codes
}

/// Moves `bound` in the direction of `sign` to a number of four significant digits, so that a model
/// does not store the value of a row.
fn round_outwards(bound: f64, sign: f64) -> f64 {
    let rounded = format!("{:.3e}", bound + sign * 1e-3 * bound.abs()).parse().unwrap_or(bound);
    rounded.clamp(f64::MIN, f64::MAX)
}
