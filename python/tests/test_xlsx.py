"""Writing xlsx files, checked with openpyxl as the reader."""

import datetime as dt
import itertools
import subprocess

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from conftest import generate_damaged_ages

OPTIONS = ["-c", "x", "--shape", "unimodal", "--sentinel", "120", "-o", "out.xlsx"]
TEXTS = ["=1+1", "@SUM(A1)", "007", "12", "TRUE", "#N/A", "2024-02-29", "<b>&", "http://a.b", " a "]


def read_columns(path):
    """Returns the cells of each column of the only sheet at `path`, by name."""
    (sheet,) = openpyxl.load_workbook(path)
    return {header.value: cells for header, *cells in sheet.iter_cols()}


def test_text_stays_text(command, tmp_path):
    ages = generate_damaged_ages(500)
    lines = [f'{age},"{TEXTS[row % len(TEXTS)]}"' for row, age in enumerate(ages)]
    (tmp_path / "in.csv").write_text("\n".join(["x,=A1", *lines]))
    command("repair", "in.csv", *OPTIONS)
    columns = read_columns(tmp_path / "out.xlsx")
    assert list(columns) == ["x", "=A1", "x_repaired"]
    assert [cell.value for cell in columns["x"]] == list(ages)
    assert max(cell.value for cell in columns["x_repaired"]) < 100
    cells = columns["=A1"][: len(TEXTS)]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in TEXTS]
    assert not any(cell.hyperlink for cell in cells)


def test_cells_keep_their_types(command, tmp_path):
    cases = {
        "date": (dt.date(2024, 2, 29), dt.datetime(2024, 2, 29)),
        "first date": (dt.date(1900, 1, 1), dt.datetime(1900, 1, 1)),
        "earlier date": (dt.date(1899, 12, 31), "1899-12-31"),
        "timestamp": (dt.datetime(2024, 2, 29, 12, 30, 15),) * 2,
        "time": (dt.time(6, 45),) * 2,
        "flag": (True, True),
        "fraction": (0.1, 0.1),
        "long id": (2**62 + 1, str(2**62 + 1)),
    }
    columns = {name: [value, None] * 250 for name, (value, _) in cases.items()}
    pq.write_table(pa.table({"x": generate_damaged_ages(500), **columns}), tmp_path / "in.parquet")
    command("repair", "in.parquet", *OPTIONS)
    first_output, cells = (tmp_path / "out.xlsx").read_bytes(), read_columns(tmp_path / "out.xlsx")
    for name, (_, expected) in cases.items():
        assert [cell.value for cell in cells[name][:2]] == [expected, None]
    assert cells["flag"][0].data_type == "b"
    command("repair", "in.parquet", *OPTIONS)
    assert (tmp_path / "out.xlsx").read_bytes() == first_output


def test_numbers_among_words_in_the_repaired_column_are_numbers(command, tmp_path):
    cells = ["refused", "041", "40.50", *map(str, generate_damaged_ages(500))]
    (tmp_path / "in.csv").write_text("id,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    command("repair", "in.csv", *OPTIONS)
    values = [cell.value for cell in read_columns(tmp_path / "out.xlsx")["x"]]
    assert values == ["refused", "041", 40.5, *map(int, cells[3:])]


def test_sheet_keeps_the_type_of_each_cell_and_its_title(command, tmp_path):
    others = [*TEXTS, 'a "b",\nc', "inf", 12, -1.5e-7, True, None, dt.time(6, 45)]
    others += [dt.datetime(1900, 1, 1), dt.datetime(2024, 2, 29, 12, 30), dt.timedelta(hours=36)]
    workbook = openpyxl.Workbook()
    (sheet,) = workbook
    rows = zip(generate_damaged_ages(500).tolist(), itertools.cycle(others))
    for row in [["Survey"], [], ["x", "other"], *rows, ["refused", "n/a"]]:
        sheet.append(row)
    sheet["B4"].data_type = "s"
    workbook.save(tmp_path / "in.xlsx")
    command("repair", "in.xlsx", *OPTIONS)
    before, after = (
        [[(cell.value, cell.data_type) for cell in row] for row in book.worksheets[0].iter_rows()]
        for book in (
            openpyxl.load_workbook(tmp_path / name, data_only=True)
            for name in ("in.xlsx", "out.xlsx")
        )
    )
    assert [row[:2] for row in after] == before and ("#N/A", "e") in (row[1] for row in after)
    assert after[2][2] == ("x_repaired", "s") and all(row[2][0] < 100 for row in after[3:-1])


def test_too_many_rows_are_refused(tmp_path):
    ages = np.resize(generate_damaged_ages(), 2**20).astype(np.int8)
    pq.write_table(pa.table({"x": ages}), tmp_path / "in.parquet")
    arguments = ["sampcorr", "repair", "in.parquet", *OPTIONS, "--action", "blank"]
    process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2 and "more than 1,048,575 rows" in process.stderr
    assert not (tmp_path / "out.xlsx").exists()
