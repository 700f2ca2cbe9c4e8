"""The report of a table as a data frame, as rules, and in a notebook."""

import html
import pickle
import re
import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT

import sampcorr

SURVEY_PATH = ROOT / "examples" / "survey.csv"


@pytest.fixture
def survey():
    return pd.read_csv(SURVEY_PATH)


def list_repairs(report):
    findings = report.to_frame("pandas").query("repaired")
    return set(zip(findings["column"], findings["kind"], findings["from"], strict=True))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_to_frame_has_a_row_for_each_finding_in_the_library_of_the_data(convert, survey):
    data = convert(survey)
    report = sampcorr.repair(data).report
    for frame in (report.to_frame(), pickle.loads(pickle.dumps(report)).to_frame()):
        assert type(frame) is type(data)
        rows = pa.table(frame).to_pylist()
        findings = [(result, finding) for result in report.results for finding in result.findings]
        assert len(rows) == len(findings) > 5
        for row, (result, finding) in zip(rows, findings, strict=True):
            assert row == {key: finding.get(key, result.get(key)) for key in row}


def test_to_frame_without_findings_has_the_same_columns(survey):
    empty = sampcorr.check(np.array(survey["pulse"])).to_frame()
    assert empty.empty and list(empty) == list(sampcorr.check(survey).to_frame())


def test_rules_match_the_command_and_reproduce_the_repair(survey, command):
    path = command.directory / "python.toml"
    sampcorr.check(survey).write_rules(path)
    command("check", SURVEY_PATH, "--write-rules", "command.toml")
    rules = tomllib.loads(path.read_text())
    assert rules == tomllib.loads((command.directory / "command.toml").read_text())
    assert rules["columns"]["height"] == {"role": "measurement", "sentinel": [999]}
    assert rules["columns"]["smoker"] == {"role": "category", "not_applicable": [7, 9]}
    assert sampcorr.repair(survey, rules=path).values.equals(sampcorr.repair(survey).values)


def test_invalid_rules_raise(survey, tmp_path):
    path = tmp_path / "rules.toml"
    with pytest.raises(FileNotFoundError):
        sampcorr.check(survey, rules=path)
    path.write_text("[columns.hieght]\n")
    with pytest.raises(ValueError, match="line 1, columns.hieght: the data has no column"):
        sampcorr.fit(survey, rules=path)
    with pytest.raises(ValueError, match='column "age": min takes numbers'):
        sampcorr.repair(survey, min={"age": "young"})


def test_each_hint_is_a_keyword_argument_that_adds_one_repair(survey):
    survey = survey.rename(columns={"hours": 'paid "hours" \\ week'})
    report = sampcorr.repair(survey).report
    hints = re.findall(r" (\w+=\{.*?\}) (?:imputes|blanks)", str(report))
    assert len(hints) >= 3 and "--" not in str(report)
    for hint in hints:
        assert hint in html.unescape(report.to_html())
        repairs = list_repairs(sampcorr.repair(survey, **eval(f"dict({hint})")).report)
        added = {column for column, _, _ in repairs - list_repairs(report)}
        assert repairs > list_repairs(report) and len(added) == 1, hint


def test_options_map_columns_to_values(survey):
    options = {"recode": {"visits": {99: 0}}, "keep": {"height": 999}, "role": {"age": "category"}}
    result = sampcorr.repair(survey, **options)
    assert result.values["visits_repaired"].equals(survey["visits"].replace(99, 0))
    assert "height_repaired" not in result.values and result.report.results[0].role == "category"


def test_report_records_the_call_without_data(survey):
    report = sampcorr.repair(survey["height"], by=survey["sex"], sentinel=[999], seed=4).report
    call = "sampcorr.repair(data, by=..., sentinel=[999], seed=4)"
    assert str(report).endswith(f"sampcorr {sampcorr.__version__}, seed 4: {call}")
    assert call in report.to_html()


def test_notebook_shows_a_table_in_a_sandboxed_frame(survey):
    report = sampcorr.check(survey.rename(columns={"age": '"><script>'}))
    page = re.fullmatch('<iframe sandbox [^<]* srcdoc="([^"<]*)"></iframe>', report._repr_html_())
    assert html.unescape(page[1]) == report.to_html() and "<script" not in report.to_html()
