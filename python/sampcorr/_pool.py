"""Rubin's rules, which combine the analyses of multiply imputed data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sampcorr import _native


@dataclass(frozen=True, eq=False)
class Pooled:
    """The result of `pool`. Each value is a float, or an array with one for each parameter.

    Attributes:
        estimate: The mean of the estimates.
        standard_error: The root of the total variance, within and between the imputations.
        interval: The lower and the upper bound of the confidence interval.
        degrees_of_freedom: Those of the t distribution on which the interval is based.
        missing_information: The fraction of the information on the parameter that is missing.
    """

    __module__ = "sampcorr"

    estimate: Any
    standard_error: Any
    interval: tuple[Any, Any]
    degrees_of_freedom: Any
    missing_information: Any


def pool(
    estimates: ArrayLike,
    variances: ArrayLike,
    *,
    confidence: float = 0.95,
    degrees_of_freedom: float | None = None,
) -> Pooled:
    """Combines the results of one analysis of each of `Repaired.imputations`, as R's mice does.

    Args:
        estimates: The estimate from each imputation: a number, or a vector of parameters.
        variances: Their squared standard errors, in the same shape.
        confidence: The coverage probability of the interval.
        degrees_of_freedom: The residual degrees of freedom of the analysis of complete data, such
            as the number of rows minus that of parameters. They select the small-sample correction
            of Barnard and Rubin; by default they are infinite.

    Raises:
        ValueError: The shapes differ, there are fewer than two imputations, or a number is out of
            range.
    """
    estimates, variances = np.asarray(estimates, np.float64), np.asarray(variances, np.float64)
    if estimates.shape != variances.shape:
        shapes = f"{estimates.shape} and {variances.shape}"
        raise ValueError(f"estimates and variances must have the same shape, got {shapes}")
    if estimates.ndim == 0 or len(estimates) < 2:
        raise ValueError("estimates must have an element for each of two or more imputations")
    complete_degrees = np.inf if degrees_of_freedom is None else degrees_of_freedom
    parameters = zip(
        *(x.reshape(len(x), -1).T.tolist() for x in (estimates, variances)), strict=True
    )
    rows = [_native.pool_estimates(e, v, confidence, complete_degrees) for e, v in parameters]
    fields = np.reshape(rows, (-1, 6)).T.reshape(6, *estimates.shape[1:])
    estimate, error, low, high, degrees, missing = fields.tolist() if fields.ndim == 1 else fields
    return Pooled(estimate, error, (low, high), degrees, missing)
