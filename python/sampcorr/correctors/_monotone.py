"""Correctors for an input within eps of monotone."""

from collections.abc import Callable
from typing import Literal, Unpack

from sampcorr import _native
from sampcorr._arguments import resolve_seed
from sampcorr._law import Histogram
from sampcorr.correctors._corrector import Corrected, Corrector
from sampcorr.correctors._guarantee import Goal, GoalOptions


class Flatten(Corrector):
    """Resamples each sample uniformly within its interval (Corollary 2.5).

    eps1 = 2 eps + alpha and eps2 = eps, with one query and one uniform variate per output.
    """

    _name = "flatten"

    def __init__(self, n: int, eps: float = 0.0, **options: Unpack[GoalOptions]) -> None:
        super().__init__(n, eps, **options)


class MonotoneLearning(Corrector):
    """Learns the input, makes the histogram monotone, and samples the result (Lemma 5.1).

    eps2 = 0, for any eps1 above eps. After the setup, outputs need no queries.

    Args:
        method: `pooling` achieves any eps1 above 2 eps, and `projection` any above 3 eps, with a
            setup of O(log n) samples. `auto` also considers one bin per item.
    """

    _name = "learn"

    def __init__(
        self,
        n: int,
        eps: float,
        *,
        method: Literal["auto", "pooling", "projection"] = "auto",
        **options: Unpack[GoalOptions],
    ) -> None:
        if method not in ("auto", "pooling", "projection"):
            raise ValueError(f"method must be auto, pooling or projection, got {method!r}")
        self._method = method
        super().__init__(n, eps, **options)

    def _build_design(self, goal: Goal) -> _native.Design:
        return _native.Design(
            self._name if self._method == "auto" else f"learn-{self._method}", goal
        )


class Oblivious(Corrector):
    """Mixes in a decreasing distribution that cancels any increase in the input (Lemma 5.2).

    eps2 = delta = 0, with no setup and at most one query. It needs eps of about eps1**3 / ln n.

    Args:
        flat: The input is constant on each interval of `partition`, so flattening adds nothing to
            eps1. The partition must have explicit widths.
    """

    _name = "oblivious"

    def __init__(
        self, n: int, eps: float, *, flat: bool = False, **options: Unpack[GoalOptions]
    ) -> None:
        self._is_flat = flat
        super().__init__(n, eps, **options)

    def _build_design(self, goal: Goal) -> _native.Design:
        return _native.Design(self._name, goal, is_flat=self._is_flat)


class MissingData(Corrector):
    """Fills one interval of mass at most eps that was deleted from a monotone distribution.

    eps1 = eps + 2/3 eps2, for any eps2 above 0. The setup does not grow with n.
    """

    _name = "missing-data"


class NoCoins(Corrector):
    """Like `MonotoneLearning`, with the input as its only randomness. Requires eps < 1/2."""

    _name = "no-coins"


class _CdfCorrector(Corrector):
    def attach(  # type: ignore[override]
        self, cdf: Histogram | Callable[[int], float], seed: int | None = None
    ) -> Corrected:
        """Runs the setup, if any, and returns the corrected sampler.

        Args:
            cdf: A `Histogram`, or a function from an item to the probability of the items up to and
                including it.
            seed: The seed of the random bits; by default from the system's entropy.

        Raises:
            TypeError: `cdf` is neither a `Histogram` nor callable.
            Refused: The setup showed that `cdf` is further than eps from monotone.
        """
        if not callable(cdf) and not isinstance(cdf, Histogram):
            raise TypeError(f"cdf must be a function or a Histogram, got {type(cdf).__name__}")
        oracle = cdf if callable(cdf) else cdf._histogram
        return Corrected(self._design.attach(oracle, resolve_seed(seed)))


class GlobalCdf(_CdfCorrector):
    """Queries the CDF at the end of each interval, pools the histogram, and samples the result.

    eps1 = 2 eps + alpha and eps2 = delta = 0. After the setup, outputs need no queries.
    """

    _name = "cdf-global"


class LocalCdf(_CdfCorrector):
    """Searches the CDF for each output, with no setup. The output is monotone for every input."""

    _name = "cdf-local"
