"""Benchmarks on Parquet files and workbooks against Polars, which reads workbooks with fastexcel.

Polars does less work than sampcorr: it counts each value, then replaces a given sentinel with the
mode, or filters it out. It streams where it can, writes with the input's codec, and runs in this
process, so its startup is not timed.
"""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from harness import (
    DATA_DIRECTORY,
    measure_peak_megabytes,
    run_sampcorr,
    time_call,
    time_process_start,
    time_writing,
)
from jobs.files import SENTINEL, generate_survey, measure_copy
from results import Benchmark, Category, Row, Step

Codec = Literal["zstd", "snappy"]

SCHEMA_URL = "http://schemas.openxmlformats.org"
RELATIONSHIPS_URL = f"{SCHEMA_URL}/officeDocument/2006/relationships"
XMLNS = f'xmlns="{SCHEMA_URL}/spreadsheetml/2006/main"'


def format_relationships(**target_by_type: str) -> str:
    elements = (
        f'<Relationship Id="{name}" Type="{RELATIONSHIPS_URL}/{name}" Target="{target}"/>'
        for name, target in target_by_type.items()
    )
    return f"<Relationships>{''.join(elements)}</Relationships>"


def write_workbook(frame: pl.DataFrame, path: Path) -> None:
    """Writes `frame` in Excel's XML directly, because a library takes a minute at this size."""
    text_columns = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    cell_strings = {text for name in text_columns for text in frame[name].unique()}
    shared_strings = [*frame.columns, *sorted(cell_strings)]
    row_number = pl.int_range(2, pl.len() + 2)
    header, cells = "", []
    for index, (letter, name) in enumerate(zip("ABCDEFGHIJ", frame.columns, strict=True)):
        header += f'<c r="{letter}1" t="s"><v>{index}</v></c>'
        attribute, value = "", pl.col(name)
        if name in text_columns:
            attribute, value = ' t="s"', value.cast(pl.Enum(shared_strings)).to_physical()
        cells.append(
            pl.format(f'<c r="{letter}{{}}"{attribute}><v>{{}}</v></c>', row_number, value)
        )
    start_tag = pl.format('<row r="{}" spans="1:10">', row_number)
    rows = "".join(frame.select(pl.concat_str(start_tag, *cells, pl.lit("</row>"))).to_series())

    sheets = '<sheets><sheet name="data" sheetId="1" r:id="worksheet"/></sheets>'
    data = f'<dimension ref="A1:J{len(frame) + 1}"/><sheetData><row r="1">{header}</row>{rows}'
    string_items = "".join(f"<si><t>{text}</t></si>" for text in shared_strings)
    xml_by_part = {
        "_rels/.rels": format_relationships(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": format_relationships(
            worksheet="worksheets/sheet1.xml", sharedStrings="sharedStrings.xml"
        ),
        "xl/workbook.xml": f'<workbook {XMLNS} xmlns:r="{RELATIONSHIPS_URL}">{sheets}</workbook>',
        "xl/worksheets/sheet1.xml": f"<worksheet {XMLNS}>{data}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst {XMLNS}>{string_items}</sst>",
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as archive:
        for name, xml in xml_by_part.items():
            archive.writestr(name, xml)


def ensure_table(row_count: int, suffix: str, codec: Codec = "snappy") -> Path:
    """Returns the path of a ten-column table, and writes it if it does not exist.

    Polars writes a zstd Parquet file and PyArrow a snappy one, since those are their defaults.
    """
    path = DATA_DIRECTORY / f"ten-{row_count}-{codec}{suffix}"
    if not path.exists():
        rng, temp_path = np.random.default_rng(0), path.with_suffix(".tmp")
        frame = generate_survey(rng, row_count).with_columns(level=rng.normal(0, 1, row_count))
        if suffix == ".xlsx":
            write_workbook(frame, temp_path)
        elif suffix == ".csv":
            frame.write_csv(temp_path)
        else:
            frame.write_parquet(temp_path, compression=codec, use_pyarrow=codec == "snappy")
        temp_path.rename(path)
    return path


@dataclass(frozen=True)
class Case:
    """One column of a ten-column file, with 5% of its cells replaced by `SENTINEL`."""

    name: str
    path: Path
    codec: Codec = "snappy"
    column: str = "height"
    by: str | None = None
    action: str = "append"
    """The `--action` of `repair`, or "check" to run `check`."""
    output_suffix: str = ".parquet"

    @property
    def is_check(self) -> bool:
        return self.action == "check"

    @property
    def output_path(self) -> Path:
        return DATA_DIRECTORY / f"repaired{self.output_suffix}"

    @property
    def args(self) -> list[object]:
        repair_args = ["repair", "--action", self.action, "-o", str(self.output_path)]
        command_args = ["check"] if self.is_check else repair_args
        by_args = ["--by", self.by] if self.by else []
        return [*command_args, self.path, "-c", self.column, "--shape", "unimodal", *by_args]

    def run_polars(self, infer_schema_length: int | None = 100) -> None:
        keys = [self.by, self.column] if self.by else [self.column]
        if self.path.suffix == ".xlsx":
            frame = pl.read_excel(self.path, columns=keys if self.is_check else None).lazy()
        elif self.path.suffix == ".csv":
            frame = pl.scan_csv(self.path, infer_schema_length=infer_schema_length)
        else:
            frame = pl.scan_parquet(self.path)
        counts = frame.group_by(*keys).len().collect(engine="streaming")
        if self.is_check:
            return
        is_valid = pl.col(self.column) != SENTINEL
        mode = counts.filter(is_valid).top_k(1, by="len")[self.column][0]
        repaired = pl.when(is_valid).then(self.column).otherwise(mode)
        name = self.column if self.action == "replace" else f"{self.column}_repaired"
        if self.action == "drop":
            frame = frame.filter(is_valid)
        else:
            frame = frame.with_columns(repaired.alias(name))
        if self.output_suffix == ".csv":
            frame.sink_csv(self.output_path, engine="streaming")
        else:
            frame.sink_parquet(self.output_path, compression=self.codec, engine="streaming")

    def measure_step(self) -> Step:
        if self.path.stat().st_size < 1e6:
            return Step("startup", time_process_start())
        if self.path.suffix == ".parquet" and self.is_check:
            column_sum = pl.scan_parquet(self.path).select(pl.col(self.column).sum())
            seconds = time_call(lambda: column_sum.collect(engine="streaming"))
            return Step("decoding", seconds, is_shared=True)
        # Otherwise the output may be smaller than the input, so neither side needs a full copy.
        is_shared = self.path.suffix == self.output_suffix and self.action != "drop"
        return measure_copy(self.path, is_shared)


def benchmark_case(case: Case) -> Iterator[Row]:
    peak_megabytes = measure_peak_megabytes(*case.args)
    run_case = partial(run_sampcorr, *case.args, "--json")
    for result in json.loads(run_case())["results"]:
        is_found = any(finding["from"] == SENTINEL for finding in result["findings"])
        assert is_found, f"{case.args} did not find the sentinel {SENTINEL}"
    seconds = time_writing(run_case, case.output_path)
    peer_seconds = time_writing(case.run_polars, case.output_path)
    note = ""
    if case.path.suffix == ".csv":
        lossless_seconds = time_writing(partial(case.run_polars, None), case.output_path)
        note = f"{lossless_seconds / seconds:.1f}x if Polars also infers types from all rows"
    yield Row(
        f"command: {case.action}, {case.name}",
        seconds,
        "Polars",
        peer_seconds,
        case.measure_step(),
        note,
        Category.WORKBOOK if case.path.suffix == ".xlsx" else Category.DEFAULT,
        peak_megabytes=peak_megabytes,
    )


def list_cases() -> Iterator[Case]:
    row_count = 5_000_000
    case = Case(
        "5·10^6 rows of Parquet (zstd)", ensure_table(row_count, ".parquet", "zstd"), "zstd"
    )
    yield from (replace(case, action=action) for action in ("check", "append", "replace", "drop"))
    case = Case("5·10^6 rows of Parquet (snappy)", ensure_table(row_count, ".parquet"))
    yield from (replace(case, action=action) for action in ("append", "drop"))
    yield replace(case, name=f"{case.name} by 1,000 groups", column="pulse", by="site")
    yield replace(case, name="5·10^6 rows of Parquet to CSV", output_suffix=".csv")
    yield Case("5·10^6 rows of CSV to Parquet", ensure_table(row_count, ".csv"))
    yield Case("1,000 rows of Parquet", ensure_table(1000, ".parquet"))
    case = Case("200,000 rows of xlsx", ensure_table(200_000, ".xlsx"))
    yield replace(case, action="check")
    yield replace(case, name=f"{case.name} to CSV", output_suffix=".csv")
    yield replace(case, name=f"{case.name} to Parquet")
    yield Case("1,000 rows of xlsx to CSV", ensure_table(1000, ".xlsx"), output_suffix=".csv")


def list_benchmarks() -> Iterator[Benchmark]:
    return (partial(benchmark_case, case) for case in list_cases())
