"""Options, reports, models and errors."""

import base64
import pickle
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import generate_damaged_ages, generate_damaged_lengths

import sampcorr


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"sentinel": [120, 41], "keep": 40}, "--sentinel 120,41 --keep 40"),
        ({"min": 25, "max": np.int64(60), "heaping": "auto"}, "--min 25 --max 60 --heaping auto"),
        ({"heaping": (5, 10), "fix": ["heaping"]}, "--heaping 5,10 --fix heaping"),
        ({"method": "mle", "max_change": 0.5, "step": 1}, "--method mle --max-change 0.5 --step 1"),
        ({"delta": 1e-200, "seed": 2**64 - 1}, f"--delta 1e-200 --seed {2**64 - 1}"),
    ],
)
def test_options_match_the_command(options, flags, ages, command):
    np.savetxt(command.directory / "in.txt", ages, "%d")
    command("repair", "in.txt", "--shape", "unimodal", "-o", "out.txt", *flags.split())
    repaired = sampcorr.repair(ages, shape="unimodal", **options).values
    assert np.array_equal(repaired, np.loadtxt(command.directory / "out.txt"))
    assert not np.array_equal(repaired, sampcorr.repair(ages, shape="unimodal").values)


def test_shape_accepts_a_pmf():
    rolls = np.random.default_rng(0).choice([1, 2, 3], 5000, p=[0.5, 0.2, 0.3])
    assert sampcorr.check(rolls, shape={1: 0.5, 2: 0.2, 3: 0.3}).consistent
    assert not sampcorr.check(rolls, shape=pd.Series([5, 3, 2], index=[1, 2, 3])).consistent


def test_report_keys_and_text_match_the_command(ages, command):
    column = pd.Series(ages, name="age")
    column.to_csv(command.directory / "in.csv", index=False)
    report = sampcorr.check(column, shape="unimodal", sentinel=120)
    printed = command("check", "in.csv", "--shape=unimodal", "--sentinel=120").stdout.decode()
    *lines, last_line = str(report).splitlines()
    assert lines == printed.splitlines()[:-1]
    assert last_line.endswith("seed 0: sampcorr.check(data, shape='unimodal', sentinel=120)")
    for report in (report, pickle.loads(pickle.dumps(report))):  # noqa: B020
        sentinel = next(finding for finding in report.findings if finding.kind == "sentinel")
        assert sentinel.from_ == sentinel["to"] == 120
        assert (sentinel.observed, report.rows) == ((ages == 120).sum(), len(ages))
        assert report.before.mean == pytest.approx(ages.mean())
        assert "findings" in dir(report) and not hasattr(report, "rows_changed")
        assert report.to_html().startswith("<!doctype html>")


@pytest.mark.parametrize("rows", [3000, 200_000])
@pytest.mark.parametrize("generate_values", [generate_damaged_ages, generate_damaged_lengths])
@pytest.mark.parametrize("action", ["replace", "drop", "weight"])
def test_report_is_unaffected_by_later_mutation(generate_values, rows, action, command):
    values = generate_values(rows).astype(float)
    model = sampcorr.fit(values, shape="unimodal")
    model.save(command.directory / "model.json")
    values[[5, 6, rows - 7]] = np.nan, 5000, np.inf
    pd.DataFrame({"values": values}).to_parquet(command.directory / "in.parquet")
    flags = "in.parquet", "--action", action, "-o", "out.parquet"
    results = {
        ("apply", "model.json", "--seed", 1, "--force"): model.apply(
            values, action=action, seed=1, force=True
        ),
        ("repair", "--shape", "unimodal"): sampcorr.repair(values, shape="unimodal", action=action),
    }
    values[:] = 0
    for arguments, result in results.items():
        result.values[:] = 1
        assert result.report.to_dict() == command.run_json(*arguments, *flags)
        assert not result.report.consistent
        assert not pickle.loads(pickle.dumps(result.report)).consistent


def test_apply_rejects_a_column_without_numbers(ages):
    with pytest.raises(ValueError, match="not a number, nor is any other cell"):
        sampcorr.fit(ages, shape="unimodal").apply(np.array([np.inf, np.nan]))


def test_rows_changed_sums_over_groups(ages):
    result = sampcorr.repair(ages, shape="unimodal", by=np.arange(len(ages)) % 2)
    assert result.report.rows_changed == (result.values != ages).sum()
    with pytest.raises(AttributeError, match=r"use results\[i\].findings"):
        _ = result.report.findings


def test_notebook_html_escapes_column_names(ages):
    name = '<script>alert("&")</script>'
    markup = sampcorr.repair(pd.Series(ages, name=name), shape="unimodal")._repr_html_()
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(markup)
    assert tags == ["pre", "img"] and name in "".join(texts)
    assert "█" not in markup and "\nimputed " in markup and "_repaired" not in markup
    svg = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]*)', markup)[1]))
    assert name in "".join(svg.itertext())


def test_refused_exception_has_a_report(ages):
    for job in (sampcorr.repair, sampcorr.fit):
        with pytest.raises(sampcorr.Refused, match="raise max_change=") as caught:
            job(ages, shape="uniform", fix="all")
        refusal = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(refusal, ValueError) and refusal.report.refused in str(refusal)


def test_model_round_trips_through_save_and_pickle(ages, command):
    model, path = sampcorr.fit(ages, shape="unimodal"), command.directory / "model.json"
    model.save(path)
    samples = command("sample", path, "-n", 70_000, "--seed", 5).stdout.split()
    for restored in (sampcorr.load(path), pickle.loads(pickle.dumps(model))):
        assert restored.to_json() == model.to_json()
        assert restored.sample(70_000, seed=5).tolist() == list(map(float, samples))
    assert [entry.name for entry in command.directory.iterdir()] == ["model.json"]


def test_apply_leaves_unseen_values_unchanged(ages):
    model = sampcorr.fit(ages, shape="unimodal")
    result = model.apply([120, 5000, None], force=True)
    assert result.values[0] < 80 and result.values[1:] == [5000, None]
    assert result.report.unseen == 1
    assert len(model.apply(ages[:0]).values) == 0


def test_grouped_model_samples_by_group_and_requires_by(ages):
    by = np.arange(len(ages)) % 2
    model = sampcorr.fit(ages + 100 * by, shape="unimodal", by=by)
    assert model.sample(100, group=1).min() > 100 > model.sample(100, group=0).max()
    with pytest.raises(TypeError, match="needs by="):
        model.apply(ages)
    with pytest.raises(ValueError, match="no group"):
        model.sample(1, group="2")


def test_missing_and_invalid_model_files_raise(ages, tmp_path):
    with pytest.raises(FileNotFoundError):
        sampcorr.load(tmp_path / "absent.json")
    with pytest.raises(FileNotFoundError):
        sampcorr.fit(ages, shape="unimodal").save(tmp_path / "absent" / "model.json")
    (tmp_path / "other.json").write_text("[1, 2]")
    with pytest.raises(ValueError, match="not a sampcorr model"):
        sampcorr.load(tmp_path / "other.json")


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ([], {}, ValueError, "no numbers"),
        ([None, np.nan], {}, ValueError, "no numbers"),
        ([-1e308, 1e308], {}, ValueError, "span"),
        ([[1, 2]], {}, ValueError, "one dimension"),
        (np.ones((2, 2)), {}, ValueError, "one dimension"),
        (np.ones(2, complex), {}, TypeError, "real numbers"),
        (np.ones(2, bool), {}, ValueError, "no number"),
        ("survey.csv", {}, TypeError, "not of type str"),
        (iter([1]), {}, TypeError, "not of type list_iterator"),
        ([1], {"column": "x"}, TypeError, "for a data frame"),
        ([1], {"by": [1, 2]}, ValueError, "differ in length"),
        ([1], {"counts": [0.5]}, ValueError, "not a whole number"),
        (pd.Series([1, 2]), {"by": pd.Series([1, 2], [1, 0])}, ValueError, "different indices"),
        ([1], {"shape": "round"}, ValueError, "no shape"),
        ([1], {"sentinels": [9]}, TypeError, "no option 'sentinels'"),
        ([1], {"min": "low"}, TypeError, "min takes numbers"),
        ([1], {"min": 2, "max": 1}, ValueError, "max must be"),
        ([1], {"max_change": 2}, ValueError, "^max_change must be from 0 to 1"),
        ([1], {"method": "best"}, ValueError, "method must be"),
        ([1], {"action": "unknown"}, ValueError, "action must be"),
        ([1], {"fix": "unknown"}, ValueError, "fix must be"),
        ([1], {"seed": -1}, ValueError, "seed must be"),
        ([1], {"threads": 0}, ValueError, "threads must be"),
    ],
)
def test_invalid_arguments_raise(data, options, error, message):
    with pytest.raises(error, match=message):
        sampcorr.repair(data, **{"shape": "unimodal", **options})


def test_apply_refuses_contradicting_data_unless_forced(ages):
    model = sampcorr.fit(ages, shape="unimodal")
    unheaped = np.rint(np.random.default_rng(1).normal(40, 7, 3000))
    with pytest.raises(sampcorr.Refused, match=r"multiples of 5.*force=True") as raised:
        model.apply(unheaped)
    assert raised.value.report.rows_changed == 0
    forced = model.apply(unheaped, force=True).report
    assert forced.rows_changed > 0 and forced.contradiction == raised.value.report.refused
    with pytest.raises(ValueError, match="delta must be"):
        model.apply(ages, delta=0)


def test_apply_takes_a_seed_from_the_system_and_reports_it(ages):
    model = sampcorr.fit(ages, shape="unimodal", seed=5)
    first, second = model.apply(ages), model.apply(ages)
    assert (first.values != second.values).any()
    assert (model.apply(ages, seed=first.report.seed).values == first.values).all()


def test_group_labels_match_across_containers_and_files(ages, command):
    days = pd.to_datetime("2024-03-01") + pd.to_timedelta(np.arange(len(ages)) % 2 * 36, "h")
    is_odd = np.arange(len(ages)) % 2 == 1
    for labels, others in [
        (is_odd.astype(int), [is_odd.astype(float), np.where(is_odd, "1.0", "0.0")]),
        (is_odd, [np.where(is_odd, "TRUE", "FALSE")]),
        (days, [days.as_unit("s"), days.tz_localize("UTC").tz_convert("Asia/Tokyo")]),
    ]:
        model = sampcorr.fit(pd.DataFrame({"x": ages, "g": labels}), "x", shape="unimodal", by="g")
        model.save(command.directory / "model.json")
        for other in [labels, *others]:
            frame = pd.DataFrame({"x": ages, "g": other})
            for container in (frame, pl.from_pandas(frame), pa.table(frame)):
                assert sampcorr.fit(container, "x", shape="unimodal", by="g").to_json() == (
                    model.to_json()
                )
            frame.to_csv(command.directory / "in.csv", index=False)
            results = command.run_json("apply", "model.json", "in.csv", "-o", "out.csv")["results"]
            assert [result["unseen"] for result in results] == [0, 0]
