"""Repairs the columns of a Spark DataFrame.

Executors count and sample the rows, the driver fits a model, and executors apply it. No column is
collected, and the model equals that of a file with the same rows. Every machine needs the same
version of sampcorr, and PySpark 4.1 or later.
"""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Literal, Unpack, get_args

from pyspark.sql import DataFrame

from sampcorr import _native
from sampcorr._arguments import Shape
from sampcorr._model import Model
from sampcorr._options import Action, Options, resolve_apply_options, resolve_options
from sampcorr._repair import build_model
from sampcorr._report import Report
from sampcorr._table import Predictors, build_table, merge_column_arguments, raise_if_refused
from sampcorr.spark._counting import run_pass
from sampcorr.spark._frames import build_empty_table, resolve_id_column
from sampcorr.spark._writing import TableRepair

__all__ = ["apply", "check", "fit", "repair"]


def check(
    df: DataFrame,
    column: str | list[str] | None = None,
    *,
    columns: Iterable[str] | None = None,
    shape: Shape | None = None,
    by: str | list[str] | None = None,
    counts: str | None = None,
    weights: str | None = None,
    predictors: Predictors = None,
    id: str | None = None,
    **options: Unpack[Options],
) -> Report:
    """Runs `sampcorr.check` on `df`, with the same arguments. `id` is as in `fit`."""
    column = merge_column_arguments(column, columns)
    table = build_table(
        build_empty_table(df), column, by, counts, weights=weights, predictors=predictors
    ).native
    count_rows = partial(run_pass, df, resolve_id_column(df, id))
    report, _ = _native.run_detection(table, resolve_options(shape, options), count_rows, False)
    return Report(report)


def fit(
    df: DataFrame,
    column: str | list[str] | None = None,
    *,
    columns: Iterable[str] | None = None,
    shape: Shape | None = None,
    by: str | list[str] | None = None,
    counts: str | None = None,
    weights: str | None = None,
    predictors: Predictors = None,
    id: str | None = None,
    **options: Unpack[Options],
) -> Model:
    """Runs `sampcorr.fit` on `df`, with the same arguments.

    Args:
        id: A column of distinct integers, strings or bytes, by which the rows that train the
            predictors are sampled. By default the sample depends on the partitioning.
    """
    column = merge_column_arguments(column, columns)
    table = build_table(
        build_empty_table(df), column, by, counts, weights=weights, predictors=predictors
    ).native
    count_rows = partial(run_pass, df, resolve_id_column(df, id))
    result = _native.run_detection(table, resolve_options(shape, options), count_rows, True)
    return build_model(*result)


def repair(
    df: DataFrame,
    column: str | list[str] | None = None,
    *,
    columns: Iterable[str] | None = None,
    shape: Shape | None = None,
    by: str | list[str] | None = None,
    counts: str | None = None,
    weights: str | None = None,
    predictors: Predictors = None,
    id: str | None = None,
    action: Action = "append",
    **options: Unpack[Options],
) -> DataFrame:
    """Runs `fit` eagerly and `apply` lazily. To get the report, call the two separately."""
    # Validates `action` before the fit reads any rows.
    if action not in (actions := get_args(Action)):
        raise ValueError(f"action must be {' or '.join(actions)}, but is {action!r}")
    column = merge_column_arguments(column, columns)
    model = fit(
        df,
        column,
        shape=shape,
        by=by,
        counts=counts,
        weights=weights,
        predictors=predictors,
        id=id,
        **options,
    )
    seed = options.get("seed", 0)
    return apply(model, df, counts=counts, id=id, action=action, seed=seed, force=True)


def apply(
    model: Model,
    df: DataFrame,
    column: str | list[str] | None = None,
    *,
    columns: Iterable[str] | None = None,
    by: str | list[str] | None = None,
    counts: str | None = None,
    predictors: Literal["none"] | None = None,
    id: str | None = None,
    action: Action = "append",
    seed: int | None = None,
    force: bool = False,
    delta: float = 0.01,
) -> DataFrame:
    """Runs `Model.apply` on `df`. Only the columns that it reads leave the JVM.

    The test against the model runs eagerly on all rows, since a partition is not a random sample.
    The repair is lazy, and preserves the partitions and the order of the rows.

    Args:
        predictors: `none` ignores the model's predictors, which `df` must otherwise have.
        id: A column of distinct integers, strings or bytes that keys each row's draws, so that a
            retried or repartitioned job returns the same rows. By default the draws are keyed by
            partition and row index.
        seed: The random seed. By default the driver takes one from the system, and logs it.
        force: Skips the test, which a streaming DataFrame requires.
        delta: The probability of refusing data from the distribution that was fitted.

    Raises:
        Refused: The data contradicts the model.
    """
    column, empty_table = merge_column_arguments(column, columns), build_empty_table(df)
    table = build_table(
        empty_table, column, by, counts, predictors=predictors, model=model._model
    ).native
    id_column, is_seed_given = resolve_id_column(df, id), seed is not None
    seed, delta, force = resolve_apply_options(seed, delta, force)
    repaired = TableRepair(model, action, seed, predictors).transform_frame(df, table, id_column)
    if not force:
        if df.isStreaming:
            raise ValueError("a stream cannot be tested: use foreachBatch, or pass force=True")
        totals = run_pass(df, id_column, _native.CountingPass.for_histograms(table))
        if refusal := totals.test_model(table, model._model, delta):
            raise_if_refused(refusal)
    if not is_seed_given:
        logging.getLogger(__name__).info("seed=%d reproduces these draws", seed)
    return repaired
