"""Repair samples from a damaged distribution whose true shape you know.

>>> import sampcorr
>>> sampcorr.project([5, 3, 0, 2], shape="decreasing", norm="l2")
array([0.5, 0.3, 0.1, 0.1])

`check`, `repair` and `fit` take a column or a data frame. `uniform` turns biased noise into uniform
output. `sampcorr.correctors` holds the paper's constructions, and `sampcorr.spark` repairs a column
on a cluster.
"""

from sampcorr._native import __version__

# Names are imported lazily, so that the command starts without NumPy or `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from sampcorr import correctors as correctors
    from sampcorr import spark as spark
    from sampcorr._errors import Refused
    from sampcorr._law import Histogram, project
    from sampcorr._model import Model, load
    from sampcorr._pool import Pooled, pool
    from sampcorr._repair import check, fit, repair
    from sampcorr._report import Report
    from sampcorr._table import Repaired
    from sampcorr._uniform import Extraction, entropy, extract, uniform

_DEFINING_MODULES = {
    "Extraction": "_uniform",
    "Histogram": "_law",
    "Model": "_model",
    "Pooled": "_pool",
    "Refused": "_errors",
    "Repaired": "_table",
    "Report": "_report",
    "check": "_repair",
    "entropy": "_uniform",
    "extract": "_uniform",
    "fit": "_repair",
    "load": "_model",
    "pool": "_pool",
    "project": "_law",
    "repair": "_repair",
    "uniform": "_uniform",
}

__all__ = [
    "Extraction",
    "Histogram",
    "Model",
    "Pooled",
    "Refused",
    "Repaired",
    "Report",
    "__version__",
    "check",
    "entropy",
    "extract",
    "fit",
    "load",
    "pool",
    "project",
    "repair",
    "uniform",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in ("correctors", "spark"):
            return import_module(f"sampcorr.{name}")
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module 'sampcorr' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"sampcorr.{_DEFINING_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "correctors"]
