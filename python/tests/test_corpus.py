"""The default repair of real tables, scored against their codebooks."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, skip_unless_ci

SHARED = ROOT.parent / "shared"


def find_shared_file(name):
    if not (SHARED / name).exists():
        skip_unless_ci(f"../shared/{name} is absent")
    return SHARED / name


def import_scorer(name, monkeypatch):
    monkeypatch.syspath_prepend(find_shared_file("corpus"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module(name)


def repair_survey(command, name):
    """Returns the repaired table, the old values that changed in each column, and the results."""
    path = find_shared_file(f"data/surveys/{name}.csv.gz")
    report = command.run_json("repair", path, "-o", "out.csv")
    table = pd.read_csv(command.directory / "out.csv")
    changed_values = {}
    for column in table.columns[table.columns.str.endswith("_repaired")]:
        old = table[column.removesuffix("_repaired")]
        is_changed = old.notna() & (old != table[column])
        assert not old[~is_changed].isin(old[is_changed]).any()
        changed_values[old.name] = set(old[is_changed])
    return table, changed_values, {result["column"]: result for result in report["results"]}


def list_unrepaired_intervals(result, kind):
    findings = [it for it in result["findings"] if it["kind"] == kind and not it["repaired"]]
    return [(finding["from"], finding["to"]) for finding in findings]


def test_codes_of_nhanes_are_removed_without_harm(monkeypatch):
    counts = import_scorer("score", monkeypatch).score_corpus("sampcorr", SHARED / "corpus/nhanes")
    assert counts["measurement_codes_found"] >= 0.99 * counts["measurement_codes"] > 0
    assert counts["category_codes_found"] >= 0.95 * counts["category_codes"] > 0
    harmed_count = counts["measurement_columns_harmed"] + counts["category_columns_harmed"]
    assert harmed_count <= 0.005 * (counts["measurement_columns"] + counts["category_columns"])


@pytest.mark.parametrize(("per_column", "max_fraction"), [(False, 0.01), (True, 0.03)])
def test_labelled_columns_are_not_harmed(monkeypatch, per_column, max_fraction):
    scorer = import_scorer("score_columns", monkeypatch)
    counts = scorer.score_columns("sampcorr", SHARED / "corpus/columns.csv", per_column)
    assert counts["columns_harmed"] <= max_fraction * counts["columns"]
    assert counts["code_columns_found"] == counts["code_columns"] > 0


def test_gss_loses_the_codes_of_its_label_file(command):
    table, changed_values, results = repair_survey(command, "gss")
    codes = pd.read_csv(find_shared_file("data/surveys/gss_codes.csv"))
    # The codes of `childs`, `adults` and `chldidel` from 7 to 9 adjoin their data.
    codes = codes[(codes.count_in_file > 0) & ~codes.value.isin([7, 8, 9, 89])]
    assert changed_values == {name: set(rows.value) for name, rows in codes.groupby("column")}
    for column, code in [("agewed", 0), ("speduc", 97), ("chldidel", -1)]:
        assert table.loc[table[column] == code, f"{column}_repaired"].isna().all()
    assert (results["year"]["role"], results["wtssall"]["role"]) == ("calendar", "weight")


def test_brfss_loses_its_codes_and_reports_its_metric_values(command):
    table, changed_values, results = repair_survey(command, "brfss_2008")
    assert changed_values == {
        "age": {7, 9},
        "htm3": {999},
        "wtkg2": {99999},
    } | {column: {7777, 9999} for column in ["weight2", "wtyrago", "height3"]}
    for column in ["weight2", "wtyrago"]:
        assert any(
            9000 < low < high for low, high in list_unrepaired_intervals(results[column], "outlier")
        )
        assert np.nanmax(table.loc[table[column] == 9999, f"{column}_repaired"]) < 1000
    assert results["finalwt"]["role"] == "weight"


def test_nsfg_loses_its_codes_and_reports_its_outlier(command):
    _, changed_values, results = repair_survey(command, "nsfg_2002_preg")
    expected = {column: {97, 98, 99} for column in ["birthwgt_lb", "birthwgt_oz", "hpagelb"]}
    assert changed_values == expected | {"babysex": {7, 9}}
    assert list_unrepaired_intervals(results["birthwgt_lb"], "outlier") == [(51, 51)]


def test_nhanes_loses_its_codes_and_reports_its_heaping(command):
    _, changed_values, results = repair_survey(command, "nhanes_2017_paired")
    for column in ["WHD010", "WHD020", "WHD050", "WHD110", "WHD120", "WHD140"]:
        assert changed_values[column] == {7777, 9999}
    assert set().union(*changed_values.values()) == {7, 9, 777, 999, 7777, 9999, 77777, 99999}
    assert list_unrepaired_intervals(results["WHD020"], "heaping")
    assert results["WTINT2YR"]["role"] == "weight"
