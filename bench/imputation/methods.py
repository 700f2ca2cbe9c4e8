"""The imputation methods that are compared."""

import hashlib
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import sampcorr
from harness import DATA_DIRECTORY, run_command

Draws = NDArray[np.float64]
"""One row for each empty cell of the column `target`, and one column for each imputation."""

SENTINEL = -99999
MICE_METHODS = ("mice pmm", "mice cart", "mice rf")
PEERS = (*MICE_METHODS, "miceforest")


def impute_trials(
    method: str, trials: Sequence[pd.DataFrame], imputation_count: int
) -> list[Draws]:
    """Imputes each of `trials` by `method`. A peer's results are cached."""
    if method not in PEERS:
        predictors = "none" if method == "marginal" else None
        return [impute_with_sampcorr(trial, imputation_count, predictors) for trial in trials]

    table = pd.concat([trial.assign(trial=number) for number, trial in enumerate(trials, 1)])
    text = table.to_csv(index=False)
    digest = hashlib.sha256(f"{method} {imputation_count} {text}".encode()).hexdigest()
    path = DATA_DIRECTORY / "imputations" / f"{digest[:16]}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if method in MICE_METHODS:
            draws = impute_with_mice(text, method.removeprefix("mice "), imputation_count)
        else:
            draws = np.vstack([impute_with_miceforest(it, imputation_count) for it in trials])
        np.save(path, draws)
    return np.split(np.load(path), np.cumsum([it["target"].isna().sum() for it in trials])[:-1])


def impute_with_sampcorr(
    table: pd.DataFrame, imputation_count: int, predictors: str | None
) -> Draws:
    result = sampcorr.repair(
        table.fillna({"target": SENTINEL}),
        "target",
        sentinel=SENTINEL,
        action="replace",
        predictors=predictors,
        imputations=imputation_count,
    )
    is_empty = table["target"].isna()
    return np.column_stack([frame["target"][is_empty] for frame in result.imputations])


def impute_with_mice(csv_text: str, method: str, imputation_count: int) -> Draws:
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.csv"), Path(directory, "output.csv")
        input_path.write_text(csv_text)
        script = Path(__file__).with_name("mice.R")
        run_command("Rscript", script, input_path, output_path, method, imputation_count)
        return np.loadtxt(output_path, delimiter=",", ndmin=2)


def impute_with_miceforest(table: pd.DataFrame, imputation_count: int) -> Draws:
    import miceforest

    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(table, num_datasets=imputation_count, random_state=0)
        kernel.mice(1)
        completed = [kernel.complete_data(index) for index in range(imputation_count)]
    return np.column_stack([frame["target"][table["target"].isna()] for frame in completed])
