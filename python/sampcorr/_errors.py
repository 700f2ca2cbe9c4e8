"""Exceptions with attributes."""

import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sampcorr._report import Report


class Refused(ValueError):
    """The arguments are valid, but the data violates the declared shape or model.

    Attributes:
        report: The report on the refused column, or None if the data was not a column.
    """

    __module__ = "sampcorr"

    def __init__(self, reason: str, report: "Report | None" = None) -> None:
        super().__init__(reason)
        self.report = report


class UnmetGoal(ValueError):
    """A corrector cannot achieve the requested parameters.

    Attributes:
        nearest: The nearest achievable parameters as keyword arguments, or None.
    """

    __module__ = "sampcorr.correctors"

    def __init__(self, reason: str, nearest: str | None = None) -> None:
        super().__init__(reason)
        self.nearest: dict[str, float | None] | None = json.loads(nearest or "null")
