"""Fitted repair models."""

import os
from collections.abc import Hashable, Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sampcorr import _native
from sampcorr._arguments import resolve_seed, to_native_path, to_unsigned
from sampcorr._call import record_call
from sampcorr._options import Action, resolve_apply_options, to_thread_count
from sampcorr._report import Report
from sampcorr._table import Data, Repaired, build_table, merge_column_arguments


class Model:
    """The result of `fit`. Its file format is the same as the command's.

    Attributes:
        report: The report of the fit; None for a model that was loaded or unpickled.
    """

    __module__ = "sampcorr"

    def __init__(self, model: _native.Model, report: Report | None = None) -> None:
        self._model = model
        self.report = report

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parses `text` from `to_json`. Raises `ValueError` if it is not a valid model."""
        return cls(_native.Model(text))

    def to_json(self) -> str:
        """Returns the model as versioned JSON."""
        return self._model.to_json()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON to `path` atomically. Raises `OSError` on failure."""
        self._model.save(to_native_path(path))

    @record_call
    def apply(
        self,
        data: Data,
        column: Hashable | list[Any] | None = None,
        *,
        columns: Iterable[Hashable] | None = None,
        by: Any = None,
        counts: Any = None,
        weights: Any = None,
        predictors: Literal["none"] | None = None,
        action: Action = "append",
        imputations: int | None = None,
        seed: int | None = None,
        force: bool = False,
        delta: float = 0.01,
        threads: int | None = None,
    ) -> Repaired[Data]:
        """Repairs new data and tests it against the model, in one pass.

        A value or a group that is not in the model is left unchanged, unless the fit's `min`, `max`
        or `sentinel` excludes it. A data frame's column names default to those of the fit. The
        arguments not listed here are those of `repair`.

        Args:
            weights: Survey weights for the report's statistics. The draws follow those of the fit.
            predictors: `none` ignores the model's predictors, which a data frame otherwise needs.
            seed: The random seed. By default it comes from the system, and is in `report.seed`.
            force: Repairs the data even if it contradicts the model.
            delta: The probability of refusing data from the distribution that was fitted.

        Raises:
            Refused: The data has a new code, lacks the damage that the model would undo, or has
                another distribution.
        """
        column = merge_column_arguments(column, columns)
        table = build_table(
            data, column, by, counts, weights=weights, predictors=predictors, model=self._model
        )
        options = resolve_apply_options(seed, delta, force)
        write_options = table.resolve_write_options(action, imputations)
        outcome = table.native.apply(self._model, options, write_options, to_thread_count(threads))
        return table.build_result(write_options, outcome)

    def sample(
        self,
        count: int,
        seed: int | None = None,
        *,
        column: Hashable | None = None,
        group: object = None,
    ) -> NDArray[np.float64]:
        """Samples from the distribution with every finding repaired, including deficits.

        Args:
            count: The number of samples.
            seed: The random seed. By default it comes from the system.
            column: The column to sample, if the model has several.
            group: The label of the group to sample, such as `"north,F"` for two columns. By default
                groups are weighted by row count.
        """
        values = np.empty(to_unsigned("count", count))
        name, label = (None if value is None else str(value) for value in (column, group))
        self._model.fill_samples(values, name, label, resolve_seed(seed))
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def __repr__(self) -> str:
        (column, shape), *others = self._model.list_columns()
        subject = f"{len(others) + 1} columns" if others else repr(column)
        by = ", ".join(map(repr, self._model.list_group_columns()))
        return f"<Model of {subject}{by and f' by {by}'}{f' as {shape}' if shape else ''}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Reads the model that `Model.save` or `sampcorr fit` wrote to `path`.

    Raises:
        OSError: The file cannot be read.
        ValueError: The file is not a valid model.
    """
    return Model(_native.Model.load(to_native_path(path)))
