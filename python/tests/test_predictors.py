"""Imputation from the other columns of a table, through the command and Python."""

import json
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import Command

import sampcorr

CODE = -999


def generate_survey(row_count: int = 4000, seed: int = 0) -> pd.DataFrame:
    """Returns an undamaged table, in which `height` and `weight` depend on the other columns."""
    rng = np.random.default_rng(seed)
    is_male, age = rng.random(row_count) < 0.5, rng.normal(45, 12, row_count).round()
    height = 162 + 14 * is_male - 0.2 * (age - 45) + rng.normal(0, 5, row_count)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "sex": np.where(is_male, "male", "female"),
            "age": age,
            "height": height.round(1),
            "weight": (0.9 * height - 80 + rng.normal(0, 5, row_count)).round(1),
            "is_insured": rng.random(row_count) < 0.7,
            "comment": [f"remark {index}" for index in rng.permutation(row_count)],
        }
    )


def insert_codes(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Puts `CODE` in the same rows of the columns `names`: 40% of the men and 10% of the women."""
    is_coded = np.random.default_rng(1).random(len(table)) < 0.1 + 0.3 * (table["sex"] == "male")
    return table.assign(**{name: table[name].mask(is_coded, CODE) for name in names})


def list_predictors(report: sampcorr.Report, column: str) -> list[str]:
    [result] = [it for it in report.to_dict()["results"] if it["column"] == column]
    return [predictor["column"] for predictor in result["predictors"]]


def test_default_repair_restores_means_and_correlations() -> None:
    truth = generate_survey()
    table, names = insert_codes(truth, "height", "weight"), ["age", "height", "weight"]
    repaired = sampcorr.repair(table, action="replace").values
    assert np.allclose(repaired[names].mean(), truth[names].mean(), atol=0.2)
    assert np.allclose(repaired[names].corr(), truth[names].corr(), atol=0.02)

    marginal = sampcorr.repair(table, action="replace", predictors="none").values
    assert marginal["height"].mean() < truth["height"].mean() - 1
    assert marginal["height"].equals(sampcorr.repair(table["height"]).values)


def test_report_names_the_predictors() -> None:
    table = insert_codes(generate_survey(), "height")
    names = list_predictors(sampcorr.repair(table).report, "height")
    assert set(names[:2]) == {"sex", "weight"} and not {"id", "comment"} & set(names)
    for predictors in ("sex,age", ["age", "sex"]):
        report = sampcorr.repair(table, "height", predictors=predictors).report
        assert list_predictors(report, "height") == ["sex", "age"]
    for options in ({"predictors": "none"}, {"method": "mle", "shape": "unimodal"}):
        arguments: dict[str, Any] = {"sentinel": CODE, **options}
        assert list_predictors(sampcorr.repair(table, "height", **arguments).report, "height") == []


@pytest.mark.parametrize("by", [None, "is_insured"])
def test_every_format_container_and_thread_count_agrees(command: Command, by: str | None) -> None:
    # The table is larger than the row sample.
    table = insert_codes(generate_survey(60_000), "height", "weight")
    names = ["height_repaired", "weight_repaired"]
    expected = sampcorr.repair(table, by=by, threads=1).values[names].to_numpy()
    for frame in (pl.from_pandas(table), pa.Table.from_pandas(table)):
        repaired = sampcorr.repair(frame, by=by, threads=3).values
        assert np.array_equal(np.column_stack([repaired[name] for name in names]), expected)

    table.to_csv(command.directory / "in.csv", index=False)
    table.to_parquet(command.directory / "in.parquet", row_group_size=7000)
    by_options = ["--by", by] if by else []
    command("repair", "in.csv", "-o", "1.csv", "--threads", 3, *by_options)
    command("fit", "in.parquet", "-o", "model.json", *by_options)
    command("apply", "model.json", "in.csv", "-o", "2.csv", "--seed", 0)
    for name in ("1.csv", "2.csv"):
        assert np.array_equal(pd.read_csv(command.directory / name)[names], expected)


def test_model_imputes_new_rows_and_names_a_missing_predictor(command: Command) -> None:
    model = sampcorr.fit(insert_codes(generate_survey(), "height"), "height")
    truth = generate_survey(seed=2)
    table = insert_codes(truth, "height")
    is_coded = table["height"] == CODE
    repaired = sampcorr.Model.from_json(model.to_json()).apply(table[table.columns[::-1]]).values
    assert repaired["height_repaired"][is_coded].corr(truth["height"]) > 0.7

    with pytest.raises(ValueError, match=r'no column "sex", from which .* "height".*none'):
        model.apply(table.drop(columns="sex"))
    marginal = model.apply(table, predictors="none", seed=0).values["height_repaired"]
    assert np.array_equal(model.apply(table["height"], seed=0).values, marginal)
    assert CODE not in marginal.to_numpy()

    model.save(command.directory / "model.json")
    table.drop(columns="sex").to_csv(command.directory / "new.csv", index=False)
    with pytest.raises(AssertionError, match=r'no column "sex".*--predictors none'):
        command("apply", "model.json", "new.csv", "-o", "out.csv")
    assert not (command.directory / "out.csv").exists()
    command("apply", "model.json", "new.csv", "-o", "out.csv", "--predictors", "none")


def test_model_does_not_depend_on_how_the_rows_are_split_into_files(command: Command) -> None:
    table = insert_codes(generate_survey(), "height")
    table[:1500].to_csv(command.directory / "first.csv", index=False)
    table[1500:][table.columns[::-1]].to_parquet(command.directory / "second.parquet", index=False)
    command("fit", "first.csv", "second.parquet", "-c", "height", "-o", "model.json")
    model = sampcorr.load(command.directory / "model.json")
    assert model.to_json() == sampcorr.fit(table, "height").to_json()


def test_model_holds_no_value_or_label_of_a_row() -> None:
    table = insert_codes(generate_survey(), "height")
    table["income"] = np.random.default_rng(3).lognormal(10 + table["weight"] / 20, 0.3)
    [column] = json.loads(sampcorr.fit(table, "height").to_json())["columns"]
    [income] = [it for it in column["conditional"]["predictors"] if it["column"] == "income"]
    encoding = income["encoding"]["numeric"]
    edges = encoding["center"] + encoding["scale"] * np.array(encoding["edges"])
    assert np.abs(edges[:, None] / table["income"].to_numpy() - 1).min() > 1e-8
    assert "remark" not in json.dumps(column)


def test_predictor_test_confirms_a_filled_in_value_and_protects_a_real_spike() -> None:
    truth = generate_survey()
    truth["height"] = truth["height"].round()
    is_filled = np.random.default_rng(4).random(len(truth)) < 0.08
    filled = truth.assign(height=truth["height"].mask(is_filled, 178))
    assert sampcorr.repair(filled, predictors="none").report.rows_changed == 0
    changes = sampcorr.repair(filled).changes
    assert set(changes["old"]) == {178} and len(changes) == pytest.approx(is_filled.sum(), rel=0.2)

    spiked = truth.assign(weight=truth["weight"].round().replace([79, 81], 80))
    options: dict[str, Any] = {"shape": "unimodal", "heaping": "off", "max_change": 1}
    marginal = sampcorr.repair(spiked, "weight", predictors="none", **options).changes
    assert "excess" in set(marginal["kind"])
    assert "excess" not in set(sampcorr.repair(spiked, "weight", **options).changes["kind"])


def test_code_that_another_answer_determines_is_blanked() -> None:
    table = generate_survey()
    table["weight"] = table["weight"].mask(~table["is_insured"], CODE)
    repaired = sampcorr.repair(table).values["weight_repaired"]
    assert repaired.isna().equals(~table["is_insured"])


def test_codes_of_an_untested_predictor_are_missing_values() -> None:
    truth = generate_survey()
    table = insert_codes(truth, "height")[["height", "weight"]]
    table.loc[::4, "weight"] = 9999
    repaired = sampcorr.repair(table, "height").values["height_repaired"]
    is_informed = (table["height"] == CODE) & (table["weight"] != 9999)
    assert repaired[is_informed].corr(truth["weight"]) > 0.75


def test_columns_of_any_type_are_tolerated() -> None:
    table = insert_codes(generate_survey(500), "height")
    table["lists"] = [[index] for index in range(len(table))]
    table["digits"] = table["height"].astype(str)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["age"], "D")
    table["complex"], table["empty"] = 1j, None
    repaired = sampcorr.repair(table).values
    assert list(repaired) == [*table, "height_repaired"]


def test_invalid_predictors_are_named() -> None:
    table = generate_survey(100)
    with pytest.raises(ValueError, match='no column "sxe"'):
        sampcorr.repair(table, predictors="sxe")
    with pytest.raises(ValueError, match="frequency table"):
        sampcorr.repair(table, "height", counts="id", predictors="sex")
    with pytest.raises(TypeError, match="not a data frame"):
        sampcorr.repair(table["height"], predictors="sex")
