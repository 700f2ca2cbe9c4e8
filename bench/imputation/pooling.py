"""Checks that R's mice reads the long form, and that its `pool` agrees with ours."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import sampcorr
from harness import run_command, run_sampcorr
from imputation.coverage import ROW_COUNT, generate_trial
from imputation.methods import SENTINEL


def compare_pooling(imputation_count: int) -> pd.DataFrame:
    """Returns the slope that each library pools from one output of the command."""
    trial = generate_trial("linear", np.random.default_rng(0)).fillna(SENTINEL)
    with tempfile.TemporaryDirectory() as directory:
        input_path, long_path = Path(directory, "input.csv"), Path(directory, "long.csv")
        trial.to_csv(input_path, index=False)
        options = ["-c", "target", f"--sentinel={SENTINEL}", "--action", "replace"]
        run_sampcorr(
            "repair", input_path, "-o", long_path, *options, "--imputations", imputation_count
        )
        output = run_command("Rscript", Path(__file__).with_name("pool.R"), long_path)
        frames = pd.read_csv(long_path).query("`.imp` > 0").groupby(".imp")
    fits = [stats.linregress(frame["a"], frame["target"]) for _, frame in frames]
    pooled = sampcorr.pool(
        [fit.slope for fit in fits],
        [fit.stderr**2 for fit in fits],
        degrees_of_freedom=ROW_COUNT - 2,
    )
    return pd.DataFrame(
        {
            "sampcorr": [pooled.estimate, pooled.standard_error, pooled.degrees_of_freedom],
            "mice": [float(number) for number in output.split()],
        },
        index=["slope", "standard error", "degrees of freedom"],
    )
