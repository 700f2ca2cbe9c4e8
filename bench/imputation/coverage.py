"""Simulates how often pooled 95% intervals cover the true mean and slope."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from imputation.methods import Draws, impute_trials
from imputation.tables import draw_mask

ROW_COUNT = 1000
# In both models the mean is 0, and the slope of the regression of the target on `a` alone is 0.6.
TRUE_VALUES = {"mean": 0.0, "slope": 0.6}
MODELS = ("linear", "nonlinear")


def generate_trial(model: str, rng: np.random.Generator) -> pd.DataFrame:
    """Returns a table whose target is more often empty where `a` is large."""
    a, b, c, noise = rng.normal(size=(4, ROW_COUNT))
    signal = 0.4 * b if model == "linear" else 0.4 * (b**2 - 1) + 0.4 * a * c
    target = np.where(draw_mask(a, rng), np.nan, 0.6 * a + signal + 0.7 * noise)
    return pd.DataFrame({"target": target, "a": a, "b": b, "c": c})


def is_covered(
    influences: NDArray[np.float64], estimates: NDArray[np.float64], truth: float
) -> bool:
    """Applies Rubin's rules to `estimates`, whose variances follow from the rows' `influences`."""
    count = len(estimates)
    within = (influences**2).sum(axis=0).mean()
    between = (1 + 1 / count) * estimates.var(ddof=1)
    quantile = stats.t.ppf(0.975, (count - 1) * (1 + within / between) ** 2)
    return bool(abs(estimates.mean() - truth) < quantile * np.sqrt(within + between))


def check_coverage(trial: pd.DataFrame, draws: Draws) -> dict[str, bool]:
    completed = np.repeat(trial[["target"]].to_numpy(), draws.shape[1], axis=1)
    completed[trial["target"].isna()] = draws
    means, a = completed.mean(axis=0), trial[["a"]].to_numpy() - trial["a"].mean()
    slopes = (a * completed).sum(axis=0) / (a**2).sum()
    residuals = completed - means - slopes * a
    return {
        "mean": is_covered((completed - means) / ROW_COUNT, means, TRUE_VALUES["mean"]),
        "slope": is_covered(a * residuals / (a**2).sum(), slopes, TRUE_VALUES["slope"]),
    }


def simulate_coverage(
    methods: Sequence[str], trial_count: int, imputation_count: int
) -> pd.DataFrame:
    """Returns the fraction of the trials of each model in which each of `methods` covers."""
    coverages = {}
    for model in MODELS:
        rng = np.random.default_rng(0)
        trials = [generate_trial(model, rng) for _ in range(trial_count)]
        for method in methods:
            draws = impute_trials(method, trials, imputation_count)
            coverages[model, method] = pd.DataFrame(map(check_coverage, trials, draws)).mean()
    return pd.DataFrame(coverages).T
