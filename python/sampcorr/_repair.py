"""`check`, `repair` and `fit`."""

from collections.abc import Hashable, Iterable
from typing import Any, Unpack

from sampcorr import _native
from sampcorr._arguments import Shape
from sampcorr._call import record_call
from sampcorr._model import Model
from sampcorr._options import Action, Options, resolve_options
from sampcorr._report import Report
from sampcorr._table import (
    Data,
    Predictors,
    Repaired,
    build_table,
    merge_column_arguments,
    raise_if_refused,
)


@record_call
def check(
    data: Any,
    column: Hashable | list[Any] | None = None,
    *,
    columns: Iterable[Hashable] | None = None,
    shape: Shape | None = None,
    by: Any = None,
    counts: Any = None,
    weights: Any = None,
    predictors: Predictors = None,
    **options: Unpack[Options],
) -> Report:
    """Finds the damage in each column, and changes nothing. The arguments are those of `repair`."""
    native_options = resolve_options(shape, options)
    table = build_table(
        data,
        merge_column_arguments(column, columns),
        by,
        counts,
        weights=weights,
        predictors=predictors,
    )
    return Report(table.native.check(native_options, native_options.threads))


@record_call
def repair(
    data: Data,
    column: Hashable | list[Any] | None = None,
    *,
    columns: Iterable[Hashable] | None = None,
    shape: Shape | None = None,
    by: Any = None,
    counts: Any = None,
    weights: Any = None,
    predictors: Predictors = None,
    action: Action = "append",
    imputations: int | None = None,
    **options: Unpack[Options],
) -> Repaired[Data]:
    """Repairs the confirmed damage in a column, or in the columns of a data frame.

    An imputed value is a random draw, not that row's true value. `data` is never modified.
    The options from `role` to `delta` also take a mapping from column name to value, as in
    `sentinel={"hours": 0}`.

    Args:
        data: A list, or a column or a data frame of NumPy, pandas, Polars or Arrow.
        column, columns: The name of the column to repair in a data frame, or a list of names. By
            default every numeric column is tested, except identifiers and constants.
        shape: The shape of the true distribution, if it is known: `decreasing`, `increasing`,
            `unimodal`, `convex`, `log-concave`, `normal`, `uniform`, or a mapping from value to
            probability. If several columns are numeric, it needs named columns.
        by: The group of each row; groups are fitted separately. One or a list of column names if
            `data` is a data frame, and otherwise a column of the same length.
        counts: The counts of a frequency table, specified in the same way as `by`.
        weights: Survey weights, specified in the same way. They apply to the fit of the shape, the
            imputed values and the report's statistics.
        predictors: The names of the data frame's columns that inform an imputation, or `none`. By
            default every usable column does.
        action: `append` adds `NAME_repaired` to a data frame for each column that has a change, and
            `replace` overwrites the cells. `blank` and `drop` clear the contaminated cells or
            remove their rows. `weight` computes row weights.
        imputations: The number of independent repairs in `Repaired.imputations`, for `pool`. In a
            data frame, `append` adds `NAME_imp1` and so on, and `replace` gives the long form of
            R's mice. The report and the changes describe the first.
        rules: The path of a rules file. A column that it omits is left alone.
        role: `measurement`, `category`, `calendar`, `weight` or `identifier`, in place of the
            detected one.
        method: `robust` repairs only damage that sampling noise cannot explain. `nearest` and `mle`
            use the nearest and the maximum-likelihood distribution with the shape.
        min, max: The true range. Values outside it are imputed, and a cap is spread up to it.
        step: The resolution of the values, in place of the detected one.
        sentinel: Values known to be codes, which are always imputed.
        not_applicable: Codes of rows that have no true value, which are always blanked.
        recode: A mapping from each code to the value that it stands for, such as `{88: 0}`.
        keep: Values known to be valid, which are never changed.
        fix: The kinds of finding to repair, suspected ones too: `sentinel`, `outlier`, `scale`,
            `heaping`, `excess`, `deficit`, or `all` of those; `cap` imputes a tail, and
            `missing` the missing cells. By default, the `confirmed` findings.
        heaping: `auto`, `off`, or the bases that values were rounded to.
        max_change: The maximum fraction of rows in excesses and deficits; 0.1 by default.
        delta: The false-positive rate on undamaged data; 0.01 by default.
        seed: The random seed; 0 by default.
        threads: The thread count, which never affects the output; one per core by default.

    Raises:
        Refused: A column is too far from `shape`. The exception's `report` has the findings.
    """
    native_options = resolve_options(shape, options)
    table = build_table(
        data,
        merge_column_arguments(column, columns),
        by,
        counts,
        weights=weights,
        predictors=predictors,
    )
    write_options = table.resolve_write_options(action, imputations)
    outcome = table.native.repair(native_options, write_options, native_options.threads)
    return table.build_result(write_options, outcome)


@record_call
def fit(
    data: Any,
    column: Hashable | list[Any] | None = None,
    *,
    columns: Iterable[Hashable] | None = None,
    shape: Shape | None = None,
    by: Any = None,
    counts: Any = None,
    weights: Any = None,
    predictors: Predictors = None,
    **options: Unpack[Options],
) -> Model:
    """Fits a model of the repair, to apply to other data. The arguments are those of `repair`.

    Raises:
        Refused: `repair` would refuse the data.
    """
    native_options = resolve_options(shape, options)
    table = build_table(
        data,
        merge_column_arguments(column, columns),
        by,
        counts,
        weights=weights,
        predictors=predictors,
    )
    return build_model(*table.native.fit(native_options, native_options.threads))


def build_model(native_report: _native.Report, native_model: _native.Model | None) -> Model:
    """Wraps the result of a native fit, or raises `Refused`."""
    report = raise_if_refused(native_report)
    assert native_model is not None, "only a refused fit has no model"
    return Model(native_model, report)
