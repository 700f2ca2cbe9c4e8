"""JSON objects whose keys are attributes."""

import json
import keyword
from collections.abc import Iterator, Mapping
from typing import Any


class Record(Mapping[str, Any]):
    """A read-only JSON object. A key that is a Python keyword gets a suffix, as in `from_`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, key: str) -> Any:
        return _wrap_value(self._fields[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        # Unpickling looks up private names before `_fields` is set.
        if not name.startswith("_") and (key := name.removesuffix("_")) in self._fields:
            return self[key]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(_to_attribute_name, self)]

    def __repr__(self) -> str:
        fields = (f"{_to_attribute_name(key)}={value!r}" for key, value in self.items())
        return f"({', '.join(fields)})"

    def to_dict(self) -> dict[str, Any]:
        """Returns a deep copy made of plain dictionaries and lists."""
        fields: dict[str, Any] = json.loads(self.to_json())
        return fields

    def to_json(self) -> str:
        """Returns the object as JSON."""
        return json.dumps(self._fields)


class RecordWithText(Record):
    """A record, parsed from `fields_json`, whose `repr` is `text`."""

    def __init__(self, fields_json: str, text: str) -> None:
        super().__init__(json.loads(fields_json))
        self._text = text

    def __repr__(self) -> str:
        return self._text.rstrip()


def _to_attribute_name(key: str) -> str:
    return f"{key}_" if keyword.iskeyword(key) else key


def _wrap_value(value: Any) -> Any:
    if isinstance(value, dict):
        return Record(value)
    return [_wrap_value(item) for item in value] if isinstance(value, list) else value
