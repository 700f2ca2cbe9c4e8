"""A scikit-learn transformer. Only this module imports scikit-learn."""

import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sampcorr._arguments import Shape
from sampcorr._containers.for_numpy import Matrix
from sampcorr._errors import Refused
from sampcorr._model import Model
from sampcorr._repair import check, fit
from sampcorr._report import Report

__all__ = ["DriftWarning", "Repairer"]

# A search transforms hundreds of folds, so each test against the model has a low error rate.
_TRANSFORM_DELTA = 1e-5


class DriftWarning(UserWarning):
    """The transformed data contradicts the fit, in columns where only codes are repaired."""


class Repairer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns the repair of a table from training data, and applies it to any data.

    A data frame with named columns stays one, and may include text. Other input becomes an array of
    floats, whose columns are named `x0`, `x1` and so on. A blanked cell is missing in the output.
    The draws of a row depend on `random_state` and on its position.

    Args:
        columns: The names or 0-based positions of the columns to repair; by default, all.
        action: `replace` imputes the damaged cells, and `blank` makes them missing.
        force: Whether `transform` continues where it would raise `Refused`.
        random_state: An integer seed, a `RandomState`, or None for NumPy's global state.

    The other arguments are those of `sampcorr.repair`, in which a column may be a position.

    Attributes:
        model_: The fitted `Model`; None if every column is constant, an identifier or text.
        report_: The findings in the training data.
    """

    def __init__(
        self,
        columns: Iterable[Hashable] | None = None,
        *,
        action: Literal["replace", "blank"] = "replace",
        rules: str | os.PathLike[str] | None = None,
        by: Any = None,
        weights: Hashable | None = None,
        predictors: Any = None,
        role: Any = None,
        shape: Shape | None = None,
        min: Any = None,
        max: Any = None,
        step: Any = None,
        sentinel: Any = None,
        not_applicable: Any = None,
        recode: Mapping[Any, Any] | None = None,
        keep: Any = None,
        heaping: Any = None,
        method: Any = None,
        fix: Any = None,
        max_change: Any = None,
        delta: Any = None,
        force: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        threads: int | None = None,
    ) -> None:
        self.columns = columns
        self.action = action
        self.rules = rules
        self.by = by
        self.weights = weights
        self.predictors = predictors
        self.role = role
        self.shape = shape
        self.min = min
        self.max = max
        self.step = step
        self.sentinel = sentinel
        self.not_applicable = not_applicable
        self.recode = recode
        self.keep = keep
        self.heaping = heaping
        self.method = method
        self.fix = fix
        self.max_change = max_change
        self.delta = delta
        self.force = force
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the damage in `X`. `y` is ignored, so that it cannot leak into the features.

        Raises:
            Refused: A column is too far from a declared shape.
        """
        if self.action not in ("replace", "blank"):
            raise ValueError(f'action must be "replace" or "blank", got {self.action!r}')
        table, seed = self._validate_table(X, reset=True), self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(np.iinfo(np.int32).max)
        options = self.get_params() | {
            "columns": self._resolve_names("columns", self.columns),
            "by": self._resolve_names("by", self.by),
            "seed": int(seed),
        }
        if weight_names := self._resolve_names("weights", self.weights):
            options["weights"] = weight_names[0]
        if not isinstance(self.predictors, str):
            options["predictors"] = self._resolve_names("predictors", self.predictors)
        for name in ("action", "force", "random_state"):
            del options[name]
        model: Model | None
        try:
            model = fit(table, **options)
            report = model.report
        except ValueError:
            model, report = None, check(table, **options)
            if report.results:
                raise
        self.model_, self.report_, self._seed = model, report, int(seed)
        return self

    def transform(self, X: Any) -> Any:
        """Returns a repaired copy of `X`.

        Raises:
            Refused: `X` contradicts the fit in a column whose repair depends on its distribution,
                such as one with heaping. Any other contradiction gives a `DriftWarning`.
        """
        check_is_fitted(self)
        table = self._validate_table(X, reset=False)
        if self.model_ is None:
            return table.data.copy() if isinstance(table, Matrix) else table
        result = self.model_.apply(
            table,
            action=self.action,
            seed=self._seed,
            force=True,
            delta=_TRANSFORM_DELTA,
            threads=self.threads,
        )
        if not self.force:
            _check_contradictions(result.report)
        return result.values

    def _validate_table(self, X: Any, reset: bool) -> Any:
        """Checks the columns of `X` against the fit, or records them if `reset`."""
        labels = getattr(X, "column_names", None) or getattr(X, "columns", None)
        has_names = labels is not None and all(isinstance(label, str) for label in labels)
        if has_names and (reset or hasattr(self, "feature_names_in_")):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        dtypes = [np.float64, np.float32]
        array = validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite="allow-nan")
        return Matrix(array, list(self.get_feature_names_out()))

    def _resolve_names(self, parameter: str, labels: Any) -> list[str] | None:
        """Converts the names and positions in `labels`, the value of `parameter`, to names."""
        if labels is None:
            return None
        names = self.get_feature_names_out()

        def resolve_name(label: Any) -> str:
            if not isinstance(label, int | np.integer):
                return str(label)
            if not -len(names) <= label < len(names):
                raise ValueError(
                    f"{parameter} has position {label}, but X has {len(names)} columns"
                )
            return str(names[label])

        is_list = isinstance(labels, Iterable) and not isinstance(labels, str)
        return [resolve_name(label) for label in (labels if is_list else [labels])]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_contradictions(report: Report) -> None:
    """Raises `Refused` or warns if the data of `report` contradicts its model."""
    messages = []
    for result in report.results:
        if "contradiction" not in result:
            continue
        messages.append(f"{result.column}: {result.contradiction}")
        # A code is false in any distribution, but other repairs would change valid values.
        repaired_kinds = {finding.kind for finding in result.findings if finding.repaired}
        if repaired_kinds - {"sentinel"} or result.method != "robust":
            raise Refused(f"{messages[-1]}; fit on this data, or pass force=True", report)
    if messages:
        warnings.warn(f"X contradicts the fit: {'; '.join(messages)}", DriftWarning, stacklevel=4)
