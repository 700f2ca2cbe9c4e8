"""Validates the options of `check`, `repair`, `fit` and `apply`."""

import os
import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar, cast

from sampcorr._arguments import NativeShape, Shape, to_native_shape, to_unsigned

Action: TypeAlias = Literal["append", "replace", "blank", "drop", "weight"]
_Value = TypeVar("_Value")
# One value for every column, or a mapping from column name to value.
_PerColumn: TypeAlias = _Value | Mapping[Any, _Value] | None
# A column or None for all, an option, and its value in the command's syntax.
_Setting: TypeAlias = tuple[str | None, str, str]


class Options(TypedDict, total=False):
    """The keyword arguments of `check`, `repair` and `fit`. `repair` documents them."""

    rules: str | os.PathLike[str] | None
    role: _PerColumn[Literal["measurement", "category", "calendar", "weight", "identifier"]]
    method: Literal["robust", "nearest", "mle"]
    min: _PerColumn[float]
    max: _PerColumn[float]
    step: _PerColumn[float]
    sentinel: _PerColumn[float | Iterable[float]]
    not_applicable: _PerColumn[float | Iterable[float]]
    recode: _PerColumn[Mapping[Any, float]]
    keep: _PerColumn[float | Iterable[float]]
    fix: _PerColumn[str | Iterable[str]]
    heaping: _PerColumn[Literal["auto", "off"] | float | Iterable[float]]
    max_change: _PerColumn[float]
    delta: _PerColumn[float]
    seed: int
    threads: int | None


class NativeOptions(NamedTuple):
    """The options in the types of the native module. None selects the default."""

    shape: NativeShape | None
    method: str | None
    min: float | None
    max: float | None
    step: float | None
    sentinel: list[float]
    not_applicable: list[float]
    recode: list[tuple[float, float]]
    keep: list[float]
    fix: list[str] | None
    heaping: str | None
    max_change: float | None
    delta: float | None
    seed: int
    threads: int | None
    rules: str | None
    settings: list[_Setting]


class WriteOptions(NamedTuple):
    """How the native module writes a repair."""

    action: Action
    lists_changes: bool = False
    imputation_count: int | None = None


def resolve_options(shape: Shape | None, options: Options) -> NativeOptions:
    """Checks the names and types of `options`, and converts them and `shape`."""
    if isinstance(shape, str | None) and not options:
        return _get_default_options(shape)
    return _convert_options(shape, options)


@lru_cache(maxsize=8)
def _get_default_options(shape: str | None) -> NativeOptions:
    return _convert_options(shape, {})


def _convert_options(shape: Shape | None, options: Options) -> NativeOptions:
    if unknown_names := options.keys() - Options.__optional_keys__:
        known_names = ", ".join(Options.__annotations__)
        raise TypeError(f"there is no option {min(unknown_names)!r}; the options are {known_names}")

    options, settings = _extract_settings(options)
    rules = options.get("rules")

    def get_float(name: str) -> float | None:
        return None if (value := options.get(name)) is None else _to_float(name, value)

    def get_floats(name: str) -> list[float]:
        return [_to_float(name, value) for value in _to_list(options.get(name))]

    method, fix, heaping = options.get("method"), options.get("fix"), options.get("heaping")
    if isinstance(heaping, bool):
        heaping = "auto" if heaping else "off"
    recode: Any = {} if options.get("recode") is None else options["recode"]
    if not hasattr(recode, "items"):
        raise TypeError(f"recode takes a mapping from code to value, got {recode!r}")
    return NativeOptions(
        None if shape is None else to_native_shape(shape),
        None if method is None else str(method),
        get_float("min"),
        get_float("max"),
        get_float("step"),
        get_floats("sentinel"),
        get_floats("not_applicable"),
        [(_to_float("recode", code), _to_float("recode", new)) for code, new in recode.items()],
        get_floats("keep"),
        None if fix is None else [str(kind).strip() for kind in _to_list(fix)],
        None if heaping is None else ",".join(map(str, _to_list(heaping))) or "off",
        get_float("max_change"),
        get_float("delta"),
        to_unsigned("seed", options.get("seed", 0)),
        to_thread_count(options.get("threads")),
        None if rules is None else os.fsdecode(rules),
        settings,
    )


def _extract_settings(options: Options) -> tuple[Options, list[_Setting]]:
    """Separates `role`, and the options that map columns to values, from the other `options`."""
    remaining: dict[str, Any] = {}
    settings: list[_Setting] = []
    for key, value in options.items():
        if isinstance(value, Mapping) and (
            key != "recode" or any(isinstance(item, Mapping) for item in value.values())
        ):
            items = ((column, item) for column, item in value.items() if item is not None)
            settings += [(str(column), key, _format_setting(item)) for column, item in items]
        elif key == "role" and value is not None:
            settings.append((None, key, str(value)))
        else:
            remaining[key] = value
    return cast(Options, remaining), settings


def _format_setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{code}={new_value}" for code, new_value in value.items())
    return ",".join(map(str, _to_list(value)))


def resolve_apply_options(seed: int | None, delta: float, force: bool) -> tuple[int, float, bool]:
    """Validates the options of `apply`. Without `seed`, one below 2**53 comes from the system."""
    if not 0 < (delta := _to_float("delta", delta)) < 1:
        raise ValueError(f"delta must be above 0 and below 1, got {delta}")
    return secrets.randbits(53) if seed is None else to_unsigned("seed", seed), delta, bool(force)


def to_thread_count(threads: int | None) -> int | None:
    """Validates `threads`. None selects one thread per core."""
    return None if threads is None else to_unsigned("threads", threads, minimum=1, bits=10)


def _to_list(value: Any) -> list[Any]:
    """Converts None, a scalar, an iterable or a comma-separated string to a list."""
    if isinstance(value, str):
        return value.split(",")
    return [] if value is None else list(value) if isinstance(value, Iterable) else [value]


def _to_float(name: str, value: Any) -> float:
    try:
        # Parsing the decimal text gives a float32 the value that it has in a column.
        return float(str(value))
    except ValueError:
        raise TypeError(f"{name} takes numbers, got {value!r}") from None
