"""The report of `check`, `repair`, `fit` and `apply`."""

import base64
import html
import json
import os
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

import numpy as np

from sampcorr import _native
from sampcorr._arguments import to_native_path
from sampcorr._containers.tables import build_table
from sampcorr._record import Record

_FORMAT_NAMES = ("json", "text", "caption", "svg", "html", "rules")
# The columns of `Report.to_frame`, with their types.
_FINDING_FIELDS: dict[str, type] = {
    **dict.fromkeys(["column", "group", "role", "kind", "confidence", "reason"], object),
    **dict.fromkeys(["from", "to", "observed", "expected", "base", "factor"], float),
    "treatment": object,
    "repaired": bool,
}


class _RenderedReport(NamedTuple):
    """A report rendered in every format. It replaces the native report in a pickle."""

    renderings: dict[str, str]
    consistent: bool

    def is_consistent(self) -> bool:
        return self.consistent

    def render(self, format_name: str) -> str:
        return self.renderings[format_name]


class Report(Record):
    """The command's report. It prints as text, and displays its plot in a notebook.

    The keys of its JSON are attributes: `results` has an entry for each column or group. If there
    is only one entry, its keys are also attributes, as in `report.findings[0].kind`.
    """

    __module__ = "sampcorr"
    _parsed_json: dict[str, Any] | None = None
    _library = "numpy"

    def __init__(self, report: _native.Report) -> None:
        self._report: _native.Report | _RenderedReport = report

    @property
    def _fields(self) -> dict[str, Any]:  # type: ignore[override]
        # On Python 3.11 `functools.cached_property` holds a lock, which a forked child inherits.
        if self._parsed_json is None:
            self._parsed_json = json.loads(self._report.render("json"))
        return self._parsed_json

    @property
    def results(self) -> list[Record]:
        """An entry for each column or group."""
        return [Record(result) for result in self._fields["results"]]

    @property
    def consistent(self) -> bool:
        """Whether no column or group has a finding, or is mostly unreadable."""
        return self._report.is_consistent()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("skipped", "notes"):
            return self.get(name, [])
        if name in self._fields:
            return self[name]
        results = self.results
        if len(results) == 1 and name in results[0]:
            return results[0][name]
        if not results or any(name not in result for result in results):
            raise AttributeError(f"the report has no attribute {name!r}")
        if name == "rows_changed":
            return sum(result[name] for result in results)
        raise AttributeError(f"the report has {len(results)} results; use results[i].{name}")

    def __dir__(self) -> list[str]:
        results = self.results
        return [*super().__dir__(), *(results[0] if len(results) == 1 else ())]

    def to_frame(self, library: Literal["pandas", "polars", "pyarrow"] | None = None) -> Any:
        """Returns a table with one row for each finding, and the keys of the JSON as its columns.

        By default `library` is that of the data. For other data it is pandas, if that is installed,
        and otherwise the table is a NumPy record array.
        """
        if library not in (None, "pandas", "polars", "pyarrow"):
            raise ValueError(f"library must be pandas, polars or pyarrow, got {library!r}")
        results = self._fields["results"]
        rows = [result | finding for result in results for finding in result["findings"]]
        columns: dict[str, Any] = {
            name: np.array([row.get(name) for row in rows], dtype)
            for name, dtype in _FINDING_FIELDS.items()
        }
        default = "pandas" if self._library == "numpy" and find_spec("pandas") else self._library
        return build_table(columns, library or default)

    def write_rules(self, path: str | os.PathLike[str]) -> None:
        """Writes the findings to `path` atomically, as a file for `rules=`.

        Those that are left, such as the suspected ones, are comments. Raises `OSError` on failure.
        """
        _native.write_text(to_native_path(path), self._report.render("rules"))

    def _record_call(self, call: str, library: str) -> None:
        """Records the `call` that ran the job, and the `library` of its data."""
        assert isinstance(self._report, _native.Report), "a new report has not been pickled"
        self._report.record_command(call)
        self._library = library

    def to_svg(self) -> str:
        """Returns the histograms before and after the repair, with the findings marked."""
        return self._report.render("svg")

    def to_html(self) -> str:
        """Returns the report and its plots as a self-contained HTML page."""
        return self._report.render("html")

    def __repr__(self) -> str:
        return self._report.render("text").rstrip()

    def _repr_html_(self) -> str:
        if len(self._fields["results"]) > 1:
            # A sandboxed frame isolates the page's styles from the notebook's.
            return (
                '<iframe sandbox title="sampcorr report" style="width: 100%; height: 36em; '
                f'border: 0; resize: vertical" srcdoc="{html.escape(self.to_html())}"></iframe>'
            )
        # An <img> isolates the plot's styles and ids from the notebook's.
        encoded_svg = base64.b64encode(self.to_svg().encode()).decode()
        text, source = (
            self._report.render("caption").rstrip(),
            f"data:image/svg+xml;base64,{encoded_svg}",
        )
        return (
            f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'
            f'<img alt="histograms" style="max-width: 100%" src="{source}">'
        )

    def __getstate__(self) -> dict[str, Any]:
        renderings = {name: self._report.render(name) for name in _FORMAT_NAMES}
        return {"_report": _RenderedReport(renderings, self.consistent), "_library": self._library}
