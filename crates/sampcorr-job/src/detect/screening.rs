//! Finds the role and the codes of every column, and the columns that are not to be tested.

use std::borrow::Cow;

use sampcorr::repair::{ColumnDescription, Role, ScreenedColumn, Screening, Tally, screen_table};

use crate::table::ColumnRequest;
use crate::{ColumnHistograms, JobColumns, TableHistograms, TableMetadata};

/// A column's screening, or the reason not to test it.
pub type ScreeningResult = Result<Screening, &'static str>;

/// Screens the `histograms` of `columns` together, with the groups of each column pooled.
pub fn screen_columns(
    metadata: &TableMetadata,
    histograms: &TableHistograms,
    columns: &JobColumns,
) -> Vec<ScreeningResult> {
    let tallies = metadata.map_parallel_if_large(&histograms.columns, pool_groups);
    let describe_column = |(slot, column): (usize, &ColumnHistograms)| ColumnDescription {
        missing_count: column.groups.iter().map(|group| group.missing).sum(),
        ..metadata.descriptions[slot].clone()
    };
    let descriptions: Vec<_> = histograms.columns.iter().enumerate().map(describe_column).collect();
    let inputs: Vec<ScreenedColumn> = (descriptions.iter().zip(&tallies).enumerate())
        .map(|(slot, (description, tally))| ScreenedColumn {
            description,
            tally,
            options: columns.get_options(slot),
        })
        .collect();
    let screenings = screen_table(&inputs).into_iter().zip(&inputs).zip(&columns.requests);
    let select_screening = |((screening, input), request)| {
        find_skip_reason(request, input, &screening).map_or(Ok(screening), Err)
    };
    screenings.map(select_screening).collect()
}

fn pool_groups(column: &ColumnHistograms) -> Cow<'_, Tally> {
    if let [group] = &column.groups[..] {
        return Cow::Borrowed(&group.tally);
    }
    let mut pooled = Tally::new();
    column.groups.iter().for_each(|group| pooled.merge(group.tally.clone()));
    pooled.compact();
    Cow::Owned(pooled)
}

fn find_skip_reason(
    request: &ColumnRequest,
    ScreenedColumn { tally, options, .. }: &ScreenedColumn,
    screening: &Screening,
) -> Option<&'static str> {
    let is_valid_constant = || {
        tally.distinct_count() == Some(1)
            && !options.excludes_value(tally.bins()[0].low)
            && screening.iter_findings().next().is_none()
    };
    match request {
        ColumnRequest::Required(_) => None,
        ColumnRequest::Omitted => Some("the rules omit it"),
        ColumnRequest::Optional if tally.row_count() == 0 => Some("it holds no numbers"),
        ColumnRequest::Optional if is_valid_constant() => Some("it is constant"),
        ColumnRequest::Optional => {
            (screening.role() == Role::Identifier).then_some("it looks like an identifier")
        }
    }
}
