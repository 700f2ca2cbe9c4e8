"""Records in a report the call that produced it."""

import os
from collections.abc import Callable
from functools import wraps
from numbers import Number
from typing import Any, ParamSpec, TypeVar

from sampcorr._containers.tables import find_library
from sampcorr._report import Report

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# A longer collection is probably data, which a report must not disclose.
_MAX_ITEM_COUNT = 50


def record_call(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorates a job, whose first argument is `data` and whose result is or has a report."""
    is_method = "." in function.__qualname__
    name = f"{'model' if is_method else 'sampcorr'}.{function.__name__}"

    @wraps(function)
    def run_job(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        result: Any = function(*args, **kwargs)
        positional = args[is_method:]
        data = positional[0] if positional else kwargs["data"]
        arguments = ["data", *map(_format_argument, positional[1:])]
        arguments += [
            f"{key}={_format_argument(it)}" for key, it in kwargs.items() if key != "data"
        ]
        report = result if isinstance(result, Report) else result.report
        report._record_call(f"{name}({', '.join(arguments)})", find_library(data))
        return result  # type: ignore[no-any-return]

    return run_job


def _format_argument(value: Any) -> str:
    """Returns `value` as a literal, with `...` for data and only the file name of a full path."""
    if isinstance(value, str | os.PathLike):
        text = os.fsdecode(value)
        return repr(os.path.basename(text) if os.path.isabs(text) else text)
    if value is None or isinstance(value, Number):
        return str(value)
    if not isinstance(value, list | tuple | dict) or len(value) > _MAX_ITEM_COUNT:
        return "..."
    if isinstance(value, dict):
        items = (": ".join(map(_format_argument, item)) for item in value.items())
        return f"{{{', '.join(items)}}}"
    text = ", ".join(map(_format_argument, value))
    return f"[{text}]" if isinstance(value, list) else f"({text}{',' * (len(value) == 1)})"
