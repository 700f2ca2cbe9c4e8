"""Correctors and improvers for an input within eps of uniform."""

from collections.abc import Iterable
from typing import Literal, Unpack

from sampcorr import _native
from sampcorr._arguments import to_unsigned
from sampcorr.correctors._corrector import Corrector
from sampcorr.correctors._guarantee import Goal, GoalOptions


class VonNeumann(Corrector):
    """Exactly uniform output from comparisons of pairs, with no random bits (Theorem 7.1).

    An output raises `Refused` with probability at most `delta`, which is 1e-18 by default.
    For a long recording, `sampcorr.uniform` needs far fewer samples.

    Args:
        halves: Compare only the halves of the domain that the samples fall in, as the paper does.
    """

    def __init__(
        self, n: int, eps: float, *, halves: bool = False, **options: Unpack[GoalOptions]
    ) -> None:
        self._halves = halves
        super().__init__(n, eps, **options)

    def _build_design(self, goal: Goal) -> _native.Design:
        return _native.Design("von-neumann-halves" if self._halves else "von-neumann", goal)


class _GroupCorrector(Corrector):
    def __init__(
        self,
        n: int,
        eps: float,
        *,
        group: Literal["bits"] | Iterable[int] | None = None,
        **options: Unpack[GoalOptions],
    ) -> None:
        """Adds samples modulo `n`, unless `group` is `bits` or the orders of cyclic factors."""
        if isinstance(group, str):
            if group != "bits":
                raise ValueError(f"group must be 'bits' or a list of orders, got {group!r}")
            group = [2] * (to_unsigned("n", n).bit_length() - 1)
        self._orders = None if group is None else [to_unsigned("order", order) for order in group]
        super().__init__(n, eps, **options)

    def _build_design(self, goal: Goal) -> _native.Design:
        return _native.Design(self._name, goal, self._orders)


class Convolution(_GroupCorrector):
    """Outputs the sum of k samples (Theorem 7.2).

    eps2 = (2 eps)**k / 2 and eps1 = eps + eps2, with no random bits. It needs eps below 1/2.
    """

    _name = "convolution"


class Hybrid(_GroupCorrector):
    """Outputs a sum or one sample, so that eps1 and eps2 are near eps / 2 (Theorem 7.3)."""

    _name = "hybrid"


class Bootstrap(_GroupCorrector):
    """Outputs a sum or one sample, for any eps2 and an eps1 just above eps - eps2."""

    _name = "bootstrap"


class Subgroup(Corrector):
    """As `Convolution`, for an input within eps < 1/4 of uniform on an unknown subgroup mod n."""

    _name = "subgroup"


class Mixture(Corrector):
    """The baseline: replaces some samples by uniform items, so that eps1 = eps - eps2."""

    _name = "mixture"
