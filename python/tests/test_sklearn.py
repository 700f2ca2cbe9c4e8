"""`sampcorr.sklearn.Repairer`."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import sampcorr
from sampcorr.sklearn import DriftWarning, Repairer


@pytest.fixture
def survey():
    return pd.read_csv(ROOT / "examples" / "survey.csv")


@pytest.mark.filterwarnings("ignore::sampcorr.sklearn.DriftWarning")
@estimator_checks.parametrize_with_checks([Repairer(), Repairer(action="blank")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
def test_feature_name_and_output_checks(name):
    getattr(estimator_checks, name)("Repairer", Repairer())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_transform_matches_the_fitted_model(convert, survey):
    train, test = convert(survey[:2000]), convert(survey[2000:])
    repairer = pickle.loads(pickle.dumps(Repairer(random_state=3).fit(train)))
    expected = sampcorr.fit(train, seed=3).apply(test, action="replace", seed=3).values
    repaired = repairer.transform(test)
    assert repaired.equals(expected) and repaired["height"].max() < 220 < test["height"].max()
    assert repairer.report_.results[1].column == "height"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_array_columns_are_selected_by_position(dtype, survey):
    array = survey[["height", "visits", "health"]].to_numpy(dtype)
    original = array.copy()
    repaired = Repairer([0, -1], action="blank").fit_transform(array)
    assert repaired.dtype == dtype and np.array_equal(array, original)
    np.testing.assert_array_equal(repaired, np.where(array == [999, -1, 9], np.nan, array))
    with pytest.raises(ValueError, match="columns has position 3, but X has 3 columns"):
        Repairer([3]).fit(array)


def test_set_output_keeps_the_index_and_the_text_columns(survey):
    survey.index += 100
    repaired = Repairer().set_output(transform="pandas").fit_transform(survey)
    assert repaired.index.equals(survey.index) and repaired["sex"].equals(survey["sex"])
    as_polars = Repairer().set_output(transform="polars").fit_transform(survey)
    assert as_polars["height"].to_list() == repaired["height"].tolist()


def test_pipeline_recovers_a_regression_that_codes_hide(survey):
    features, target = survey.drop(columns="weight"), survey["weight"]
    steps = make_column_transformer(("passthrough", ["height", "age"])), LinearRegression()
    raw_score = cross_val_score(make_pipeline(*steps), features, target, cv=3).mean()
    score = cross_val_score(make_pipeline(Repairer(), *steps), features, target, cv=3).mean()
    assert raw_score < 0.05 and score > 0.4


def test_contradiction_raises_only_where_the_repair_would_change_valid_values(survey):
    heights = survey[["height"]]
    unheaped = sampcorr.repair(heights, shape="unimodal", action="replace").values
    with pytest.raises(sampcorr.Refused, match="height: .* force=True"):
        Repairer(shape="unimodal").fit(heights).transform(unheaped)
    assert len(Repairer(shape="unimodal", force=True).fit(heights).transform(unheaped)) == 3000
    with pytest.warns(DriftWarning, match="height"):
        assert Repairer().fit(heights).transform(unheaped - 15).equals(unheaped - 15)


def test_scikit_learn_is_optional():
    script = "import sys, sampcorr; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
