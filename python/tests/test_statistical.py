"""Stata, SPSS and SAS files, with pyreadstat and pandas as the other readers and writers."""

import datetime as dt
import gzip
import struct
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import zstandard
from conftest import ROOT, generate_damaged_ages, skip_unless_ci
from pandas.testing import assert_frame_equal

CODE = 120
# More than one batch.
ROW_COUNT = 9000
ACTIONS = ["append", "replace", "blank", "drop", "weight"]
SPSS_COMPRESSIONS = {"none": {}, "bytecode": {"row_compress": True}, "zlib": {"compress": True}}
SPSS_EXTENSIONS = {7: b"$both=C 0  x w\n", 13: b"X=x\tW=w", 18: b"x:source('form'\n)"}
METADATA_FIELDS = [
    "column_names_to_labels",
    "variable_value_labels",
    "original_variable_types",
    "readstat_variable_types",
    "variable_storage_width",
    "variable_display_width",
    "variable_measure",
    "missing_ranges",
    "missing_user_values",
]


@pytest.fixture
def repair(command, tmp_path):
    """Imputes `CODE` in `column` of the file `source`, and returns the path of `output`."""

    def run(source, output, action="append", column="x"):
        options = ["-c", column, "--shape", "unimodal", "--sentinel", CODE, "--fix", "sentinel"]
        assert command("repair", source, *options, "--action", action, "-o", output).returncode == 0
        return tmp_path / output

    return run


def read_file(path):
    """Returns the cells, with user-defined missing values, and the metadata of `path`."""
    read = pyreadstat.read_dta if path.suffix == ".dta" else pyreadstat.read_sav
    return read(path, user_missing=True)


def repeat_values(*values):
    return [values[row % len(values)] for row in range(ROW_COUNT)]


def create_frame():
    return pd.DataFrame(
        {
            "x": generate_damaged_ages(ROW_COUNT).astype(float),
            "score": repeat_values(1.5, np.nan, -1e-300, 151.0, -99.0, 152.0, 2.0**60),
            "town": repeat_values("Oslo", "", "Zürich", " padded"),
            "born": repeat_values(dt.date(1899, 12, 31), None, dt.date(2024, 2, 29)),
            "seen": repeat_values(dt.datetime(2024, 2, 29, 12, 30, 15), None),
            "alarm": repeat_values(dt.time(6, 45), dt.time(23, 59, 59), None),
        }
    )


def write_spss_file(path, **options):
    frame = create_frame().assign(
        comment=repeat_values("é" * 300, "short", "x" * 255 + "y"),
        region_of_residence=repeat_values("north-western", "no reply"),
    )
    pyreadstat.write_sav(
        frame,
        path,
        file_label="Survey",
        note=["First line", "Second line"],
        column_labels={"x": "Âge " + "in years " * 20, "comment": "Free text"},
        variable_value_labels={
            "x": {CODE: "Refused"},
            "score": {1.5: "One and a half"},
            "town": {"Oslo": "Capital"},
            "region_of_residence": {"north-western": "NW"},
        },
        missing_ranges={
            "x": [CODE],
            "score": [{"lo": -100, "hi": -90}, 152],
            "town": ["Oslo"],
            "region_of_residence": ["no reply"],
        },
        variable_measure={"x": "scale", "score": "ordinal", "region_of_residence": "nominal"},
        variable_display_width={"x": 13, "region_of_residence": 21},
        variable_format={"x": "F3.0", "score": "DOLLAR12.2"},
        **options,
    )


def write_stata_file(path, version=14):
    frame = create_frame().assign(reply=pd.Series(repeat_values(1.0, "a", 2.0, "z", np.nan)))
    frame["x"] = frame["x"].astype(object).mask(frame.index % 50 == 0, "b")
    pyreadstat.write_dta(
        frame,
        path,
        version=version,
        file_label="Survey",
        column_labels={"x": "Age in years"},
        variable_value_labels={"x": {CODE: "Refused"}, "reply": {1: "Yes", "a": "Skipped"}},
        missing_user_values={"x": ["b"], "reply": ["a", "z"]},
        variable_format={"score": "%9.2f"},
    )


def assert_rewritten(source, output, action):
    """Asserts that `output` is `source`, with `action` applied to the rows where `x` is `CODE`."""
    (before, old_metadata), (after, new_metadata) = read_file(source), read_file(output)
    is_code, others = before["x"] == CODE, before.columns.drop("x")
    name = {"append": "x_repaired", "weight": "x_weight"}.get(action, "x")
    if action == "drop":
        assert_frame_equal(after, before[~is_code].reset_index(drop=True))
    elif action == "weight":
        assert_frame_equal(after.drop(columns=name), before)
        assert (after[name][is_code] == 0).all() and name not in new_metadata.variable_value_labels
    else:
        assert_frame_equal(after[others], before[others])
        assert after[name][~is_code].equals(before["x"][~is_code])
        new_values = after[name][is_code].astype(float)
        assert (new_values.isna() if action == "blank" else new_values.between(10, 70)).all()
    for field in METADATA_FIELDS:
        old, new = getattr(old_metadata, field), dict(getattr(new_metadata, field))
        if name != "x":
            appended = new.pop(name, None)
            assert action == "weight" or appended == old.get("x"), field
        assert new == old, field
    assert (new_metadata.file_label, new_metadata.notes) == ("Survey", old_metadata.notes)


@pytest.mark.parametrize(
    ("compression", "action"),
    [*(("bytecode", action) for action in ACTIONS), ("none", "append"), ("zlib", "append")],
)
def test_spss_rewrite_keeps_cells_and_metadata(repair, tmp_path, compression, action):
    write_spss_file(tmp_path / "in.sav", **SPSS_COMPRESSIONS[compression])
    output = repair("in.sav", "out", action)
    assert output.read_bytes()[:4] == (tmp_path / "in.sav").read_bytes()[:4]
    assert_rewritten(tmp_path / "in.sav", output, action)


@pytest.mark.parametrize("action", ACTIONS)
def test_stata_rewrite_keeps_cells_and_metadata(repair, tmp_path, action):
    write_stata_file(tmp_path / "in.dta")
    assert_rewritten(tmp_path / "in.dta", repair("in.dta", "out.dta", action), action)


@pytest.mark.parametrize(
    ("version", "byteorder"), [(114, ">"), (117, "<"), (117, ">"), (118, ">"), (119, "<")]
)
def test_stata_releases_keep_types_and_long_strings(repair, tmp_path, version, byteorder):
    frame = create_frame()[["x", "town"]].assign(
        tiny=np.int8(repeat_values(-127, 100)),
        small=np.int16(repeat_values(-32767, 32740)),
        large=np.int32(repeat_values(-2147483647, 2147483620)),
        single=np.float32(repeat_values(1.7, np.nan)),
        size=pd.Categorical(repeat_values("petit", "élevé")),
    )
    options = {"version": version, "byteorder": byteorder, "write_index": False}
    if version > 114:
        frame["essay"] = repeat_values("long " * 600, "", "short")
        options["convert_strl"] = ["essay"]
    frame.to_stata(tmp_path / "in.dta", **options)
    output = repair("in.dta", "out.dta")
    assert_frame_equal(
        pd.read_stata(output).drop(columns="x_repaired"), pd.read_stata(tmp_path / "in.dta")
    )
    assert read_file(output)[0]["town"].equals(frame["town"])


def test_stata_type_is_widened_for_a_new_value(command, tmp_path):
    values = np.int8(np.where(np.arange(600) % 10 == 0, -9, np.arange(600) % 7 + 90))
    pd.DataFrame({"x": values}).to_stata(tmp_path / "in.dta", write_index=False)
    for new_value, dtype in [(100, "int8"), (101, "int16"), (0.1, "float64")]:
        options = ["-c", "x", f"--recode=-9={new_value}", "--action", "replace"]
        command("repair", "in.dta", *options, "--shape", "uniform", "-o", "out.dta")
        column = pd.read_stata(tmp_path / "out.dta")["x"]
        assert column.dtype == dtype and (column[values == -9] == new_value).all()


def test_stata_periods_are_dates_in_other_formats(repair, tmp_path):
    formats = {"week": "%tw", "month": "%tm", "quarter": "%tq", "half": "%th", "clock": "%tC"}
    frame = create_frame()[["x"]].assign(week=3329, month=-1, quarter=257, half=129)
    frame["clock"] = (dt.date(2024, 1, 1) - dt.date(1960, 1, 1)).days * 86_400_000.0 + 27_000
    pyreadstat.write_dta(frame, tmp_path / "in.dta", variable_format=formats)
    row = pd.read_csv(repair("in.dta", "out.csv")).loc[0, list(formats)]
    expected = ["2024-01-08", "1959-12-01", "2024-04-01", "2024-07-01", "2024-01-01T00:00:00"]
    assert list(row) == expected
    rewritten = pd.read_stata(repair("in.dta", "out.dta"), convert_dates=False)
    assert_frame_equal(rewritten[list(frame)], frame, check_dtype=False)


@pytest.mark.parametrize("source", ["in.dta", "in.sav", "in.xpt"])
def test_conversion_to_parquet_and_csv_gives_dates_and_integers(repair, tmp_path, source):
    frame = create_frame().assign(score=repeat_values(1.5, np.nan, 0.0))
    writers = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}
    writers.get(source[3:], pyreadstat.write_xport)(frame, tmp_path / source)
    table = pq.read_table(repair(source, "out.parquet"))
    expected = pa.Table.from_pandas(frame.replace("", None))
    assert table.select(frame.columns).to_pydict() == expected.to_pydict()
    first_line = repair(source, "out.csv").read_text().splitlines()[1]
    age = int(frame["x"][0])
    assert first_line == f"{age},1.5,Oslo,1899-12-31,2024-02-29T12:30:15,06:45:00,{age}"


@pytest.mark.parametrize("output", ["out.dta", "out.sav", "out.zsav"])
def test_conversion_from_parquet_keeps_values(repair, tmp_path, output):
    frame = create_frame()
    extra = {"id": 2**62 + np.arange(ROW_COUNT), "flag": True, "single": np.float32(1.7)}
    frame.assign(**extra, size=pd.Categorical(repeat_values("S", "L"))).to_parquet(tmp_path / "in")
    converted, _ = read_file(repair("in", output))
    writer = pyreadstat.write_dta if output == "out.dta" else pyreadstat.write_sav
    writer(frame, tmp_path / f"expected_{output}")
    assert_frame_equal(converted[list(frame)], read_file(tmp_path / f"expected_{output}")[0])
    single = float(np.float32(1.7)) if output == "out.dta" else 1.7
    assert list(converted.loc[1, [*extra, "size"]]) == [str(2**62 + 1), 1, single, "L"]


def test_conversion_between_stata_and_spss_keeps_labels(command, repair, tmp_path):
    write_spss_file(tmp_path / "in.sav")
    old_metadata = read_file(tmp_path / "in.sav")[1]
    metadata = read_file(repair("in.sav", "out.dta"))[1]
    assert metadata.variable_value_labels["x_repaired"] == {CODE: "Refused"}
    assert metadata.column_labels[0] == old_metadata.column_labels[0][:80]
    assert metadata.original_variable_types["x"] == "%3.0f"
    process = command("repair", "in.sav", "-c", "x", "--shape", "unimodal", "-o", "out.dta")
    assert b"missing-value definitions of x, score" in process.stdout + process.stderr

    write_stata_file(tmp_path / "in.dta")
    frame, metadata = read_file(repair("in.dta", "out.sav"))
    assert metadata.variable_value_labels["reply"] == {1: "Yes"}
    assert metadata.original_variable_types["score"] == "F9.2"
    assert list(frame["reply"][:4].fillna(0)) == [1, 0, 2, 0]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "out.dta",
            ["a_b_2", "a_b", "v2020", "if_", "to", "A_B", "é" * 32, "é" * 23 + "_repaired"],
        ),
        (
            "out.sav",
            ["a_b_2", "a_b", "v2020", "if", "to_", "A_B_3", "é" * 32, "é" * 27 + "_repaired"],
        ),
    ],
)
def test_names_become_valid_and_unique(repair, tmp_path, output, expected):
    names = ["a b", "a_b", "2020", "if", "to", "A_B", "é" * 40]
    frame = pd.DataFrame(dict.fromkeys(names, generate_damaged_ages(500)))
    frame.to_csv(tmp_path / "in.csv", index=False)
    metadata = read_file(repair("in.csv", output, column=names[-1]))[1]
    assert metadata.column_names == expected
    assert metadata.column_labels[:2] == ["a b", None]


def test_legacy_spss_encoding_is_kept(repair, tmp_path):
    frame = create_frame()[["x"]].assign(town="Z_rich")
    pyreadstat.write_sav(frame, tmp_path / "in.sav", column_labels={"x": "_ge"})
    content = (tmp_path / "in.sav").read_bytes()
    content = content.replace(b"Z_rich", b"Z\xfcrich").replace(b"_ge", b"\xc2ge")
    content = content.replace((65001).to_bytes(4, "little"), (1252).to_bytes(4, "little"), 1)
    content = content.replace(b"\x05\0\0\0UTF-8", b"\x06\0\0\0cp1252")
    (tmp_path / "in.sav").write_bytes(content)
    for output, encoding in [("out.sav", "windows-1252"), ("out.dta", "UTF-8")]:
        frame, metadata = read_file(repair("in.sav", output))
        assert (frame["town"][0], metadata.column_labels[0]) == ("Zürich", "Âge")
        assert metadata.file_encoding in (encoding, None)


def build_big_endian_spss_file(ages):
    """Returns a file of unknown length, weighted by `w`, with an attribute and a response set."""

    def pack_integers(*values):
        return struct.pack(f">{len(values)}i", *values)

    header = b"$FL2@(#) SPSS DATA FILE".ljust(64) + pack_integers(2, 2, 1, 2, -1)
    records = [header, struct.pack(">d", 100), b"01 Jan 9912:00:00".ljust(84)]
    for name in (b"X", b"W"):
        records += [pack_integers(2, 0, 0, 0, 0x050802, 0x050802), name.ljust(8)]
    for subtype, text in SPSS_EXTENSIONS.items():
        records += [pack_integers(7, subtype, 1, len(text)), text]
    records.append(pack_integers(999, 0))
    # Each row has a group of codes: one for the age, and one that refers to the weight.
    records += [bytes([100 + age, 253, 0, 0, 0, 0, 0, 0]) + struct.pack(">d", 0.25) for age in ages]
    return b"".join(records)


def test_big_endian_spss_file_keeps_weight_and_extensions(repair, tmp_path):
    (tmp_path / "in.sav").write_bytes(build_big_endian_spss_file(generate_damaged_ages(500)))
    output = repair("in.sav", "out.sav")
    (before, old_metadata), (after, metadata) = read_file(tmp_path / "in.sav"), read_file(output)
    assert_frame_equal(after.drop(columns="x_repaired"), before)
    assert len(before) == 500 and metadata.mr_sets == old_metadata.mr_sets != {}
    assert all(text in output.read_bytes() for text in SPSS_EXTENSIONS.values())
    assert struct.unpack_from("<i", output.read_bytes(), 76) == (2,)


@pytest.mark.parametrize("name", ["in.sav", "in.dta"])
def test_metadata_is_evidence(command, tmp_path, name):
    rng, rows = np.random.default_rng(0), np.arange(3000)
    frame = pd.DataFrame(
        {
            "pulse": np.where(rows % 20 == 0, 30, rng.normal(72, 6, len(rows)).round()),
            "hours": np.where(rows % 10 == 1, 0, rng.normal(40, 7, len(rows)).round()),
            "age": np.minimum(rng.normal(65, 15, len(rows)).round(), 89),
            "health": rng.choice([1.0, 2, 3, 4], len(rows), p=[0.4, 0.1, 0.45, 0.05]),
        }
    )
    labels = {
        "hours": {0: "Not applicable"},
        "age": {89: "89 or older"},
        "health": {1: "Good", 2: "Fair", 3: "Poor", 4: "Don't know"},
    }
    if name == "in.sav":
        options = {"variable_value_labels": labels, "missing_ranges": {"pulse": [30]}}
        pyreadstat.write_sav(frame, tmp_path / name, **options)
    else:
        labels["pulse"] = {30: "Refused"}
        pyreadstat.write_dta(frame, tmp_path / name, variable_value_labels=labels)
    report = command.run_json("repair", name, "--action", "replace", "-o", f"out_{name}")
    results = {result["column"]: result for result in report["results"]}
    repaired = read_file(tmp_path / f"out_{name}")[0]
    assert repaired["pulse"].between(45, 100).all()
    assert repaired["hours"].equals(frame["hours"].mask(frame["hours"] == 0))
    assert repaired["health"].equals(frame["health"].mask(frame["health"] == 4))
    assert repaired["age"].equals(frame["age"])
    assert results["health"]["role"] == "category"
    assert [(it["kind"], it["from"]) for it in results["age"]["findings"]] == [("cap", 89)]


@pytest.mark.parametrize("name", ["in.sav", "in.dta"])
def test_placeholder_date_is_repaired(command, tmp_path, name):
    offsets = np.random.default_rng(0).normal(0, 2000, 2000).round()
    dates = [dt.date(1975, 6, 1) + dt.timedelta(offset) for offset in offsets]
    dates[::20] = [dt.date(1900, 1, 1)] * 100
    write = pyreadstat.write_sav if name == "in.sav" else pyreadstat.write_dta
    write(pd.DataFrame({"born": dates}), tmp_path / name)
    command("repair", name, "-c", "born", "-o", f"out_{name}")
    repaired = list(read_file(tmp_path / f"out_{name}")[0]["born_repaired"])
    assert repaired[1::20] == dates[1::20] and min(repaired) > dt.date(1940, 1, 1)


def test_transport_file_keeps_rows_of_zeros(repair, tmp_path):
    values = np.array([0, 0, 1, 2, 0, 3, 1] * 31 + [CODE, 0, 0], float)
    pyreadstat.write_xport(pd.DataFrame({"x": values}), tmp_path / "in.xpt")
    assert list(pd.read_csv(repair("in.xpt", "out"))["x"]) == list(values)


def test_compressed_input_and_output(repair, tmp_path):
    write_stata_file(tmp_path / "in.dta")
    (tmp_path / "in.zst").write_bytes(zstandard.compress((tmp_path / "in.dta").read_bytes()))
    expected = repair("in.dta", "out.dta").read_bytes()
    assert gzip.decompress(repair("in.zst", "out.dta.gz").read_bytes()) == expected


@pytest.mark.parametrize(
    ("output", "cell", "message"),
    [
        ("out.dta", np.inf, "an infinite value"),
        ("out.sav", "x" * 40_000, "a text of 40000 bytes"),
        ("out.sav", [1], "lists or structs"),
    ],
    ids=["infinity", "long text", "list"],
)
def test_unrepresentable_cell_is_an_error(tmp_path, output, cell, message):
    table = pa.table({"x": generate_damaged_ages(200), "other": [cell] * 200})
    pq.write_table(table, tmp_path / "in.parquet")
    arguments = ["sampcorr", "repair", "in.parquet", "-c", "x", "--shape", "unimodal", "-o", output]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2 and message in process.stderr and '"other"' in process.stderr
    assert not (tmp_path / output).exists()


@pytest.mark.parametrize("extension", ["sav", "xpt"])
def test_public_survey_is_read_as_by_pyreadstat(command, tmp_path, extension):
    path = ROOT.parent / "shared" / "data" / "surveys" / f"WHQ_J.{extension}.gz"
    if not path.exists():
        skip_unless_ci(f"{path} is absent")
    (tmp_path / "in").write_bytes(gzip.decompress(path.read_bytes()))
    if extension == "sav":
        expected, metadata = pyreadstat.read_sav(tmp_path / "in", user_missing=True)
    else:
        expected, metadata = pyreadstat.read_xport(tmp_path / "in")
    command("repair", path, "-c", "WHD010", "--shape", "unimodal", "-o", "out.sav")
    frame, new_metadata = read_file(tmp_path / "out.sav")
    assert_frame_equal(frame.drop(columns="WHD010_repaired"), expected)
    assert new_metadata.column_labels[:-1] == metadata.column_labels
    assert expected["WHD010"].max() == 9999 and frame["WHD010_repaired"].max() < 100
