"""Discrete distributions on the items 0 to n - 1."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampcorr import _native
from sampcorr._arguments import (
    Shape,
    resolve_seed,
    to_float_array,
    to_item_array,
    to_native_shape,
    to_unsigned,
)


def project(
    weights: ArrayLike, shape: Shape, norm: Literal["tv", "l2", "kl"] = "tv"
) -> NDArray[np.float64]:
    """Returns the pmf with `shape` that is closest to `weights`, normalized to sum to 1.

    Args:
        weights: The counts or probabilities of evenly spaced values.
        shape: `decreasing`, `increasing`, `unimodal`, `convex`, `log-concave`, `normal`, `uniform`,
            or a mapping from index to probability.
        norm: `tv` is total variation. `l2`, for the two monotone shapes, is isotonic regression.
            `kl` gives the maximum-likelihood estimate.

    Raises:
        ValueError: A weight is negative or not finite, no weight is positive, or `shape` or `norm`
            is unsupported.
    """
    return _native.project(to_float_array("weights", weights), to_native_shape(shape), norm)


class Partition:
    """A division of the items 0 to n - 1 into consecutive intervals with the given `widths`.

    Raises:
        ValueError: A width is not positive, or their sum is not from 1 to 2**63.
    """

    def __init__(self, widths: ArrayLike) -> None:
        self._partition = _native.Partition(to_item_array(widths, "widths"))

    @classmethod
    def _from_native(cls, native: _native.Partition) -> Self:
        partition = cls.__new__(cls)
        partition._partition = native
        return partition

    @classmethod
    def birge(cls, n: int, alpha: float) -> Self:
        """Returns Birgé's partition of `n` items, with widths floor((1 + alpha)**k)."""
        return cls._from_native(_native.Partition.from_kind("birge", to_unsigned("n", n), alpha))

    @classmethod
    def greedy(cls, n: int, alpha: float) -> Self:
        """Returns the smallest partition of `n` items with flattening error at most `alpha`."""
        return cls._from_native(_native.Partition.from_kind("greedy", to_unsigned("n", n), alpha))

    @property
    def n(self) -> int:
        """The number of items."""
        return self._partition.domain()

    @property
    def widths(self) -> NDArray[np.uint64]:
        """The number of items in each interval."""
        return self._partition.widths()

    @property
    def flattening_error(self) -> float:
        """The maximum distance between a non-increasing distribution and its flattening."""
        return self._partition.flattening_error()

    def __len__(self) -> int:
        return self._partition.count()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partition) and np.array_equal(self.widths, other.widths)

    def __hash__(self) -> int:
        return hash(self.widths.tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.widths,)

    def __repr__(self) -> str:
        return f"<Partition of {self.n:,} items into {len(self):,} intervals>"


def to_partition(partition: Partition | ArrayLike) -> Partition:
    return partition if isinstance(partition, Partition) else Partition(partition)


class Histogram:
    """A distribution on the items 0 to n - 1, with constant-time sampling.

    Args:
        pmf: The probability of each item, or weights proportional to them.
        widths: If given, `pmf[j]` is the total probability of the next `widths[j]` items, which
            allows domains of up to 2**63 items.

    Raises:
        ValueError: A weight is negative or not finite, no weight is positive, or `widths` does not
            have one positive integer per weight.
    """

    def __init__(self, pmf: ArrayLike, widths: ArrayLike | None = None) -> None:
        native_widths = None if widths is None else to_item_array(widths, "widths")
        self._histogram = _native.Histogram(to_float_array("pmf", pmf), native_widths)

    @classmethod
    def _from_native(cls, native: _native.Histogram) -> Self:
        histogram = cls.__new__(cls)
        histogram._histogram = native
        return histogram

    @classmethod
    def uniform(cls, n: int) -> Self:
        """Returns the uniform distribution on `n` items."""
        return cls([1.0], np.array([to_unsigned("n", n, minimum=1)], np.uint64))

    @property
    def n(self) -> int:
        """The number of items."""
        return self._histogram.domain()

    @property
    def masses(self) -> NDArray[np.float64]:
        """The probability of each interval on which the distribution is constant."""
        return self._histogram.masses()

    @property
    def widths(self) -> NDArray[np.uint64]:
        """The number of items in each of those intervals."""
        return self._histogram.widths()

    def sample(self, count: int, seed: int | None = None) -> NDArray[np.int64]:
        """Returns `count` independent samples. `seed` defaults to the system's entropy."""
        samples = np.empty(to_unsigned("count", count), np.int64)
        self._histogram.fill(samples, resolve_seed(seed))
        return samples

    def pmf(self, item: SupportsIndex) -> float:
        """The probability of `item`."""
        return self._histogram.pmf(index) if 0 <= (index := operator.index(item)) < self.n else 0.0

    def cdf(self, item: SupportsIndex) -> float:
        """The probability of the items up to and including `item`."""
        return (
            self._histogram.cdf(min(index, self.n)) if (index := operator.index(item)) >= 0 else 0.0
        )

    def distance(self, other: "Histogram | ArrayLike") -> float:
        """Returns the total variation distance to `other`, which must have the same `n`."""
        return self._histogram.distance(to_native_histogram(other))

    def flatten(self, partition: Partition | ArrayLike) -> "Histogram":
        """Returns the mean over each interval of `partition`, which may be given as its widths."""
        return self._from_native(self._histogram.flatten(to_partition(partition)._partition))

    def project(self, shape: "Shape | Property") -> "Projection":
        """Returns the distribution with `shape` that is closest in total variation.

        For `log-concave`, `normal` and an inexact `Property`, it can be a local optimum.
        """
        native, distance, lower_bound = self._histogram.project(to_native_property(shape))
        return Projection(self._from_native(native), distance, lower_bound)

    def distance_to(self, shape: "Shape | Property") -> float:
        """Returns the distance to `shape`, or an upper bound where `project` is not exact."""
        return self.project(shape).distance

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """The probability of each item, for up to 2**24 of them."""
        return np.asarray(self._histogram.listed(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.masses, self.widths)

    def __repr__(self) -> str:
        return f"<Histogram on {self.n:,} items>"


class Projection(NamedTuple):
    """A member `law` of a property at `distance`. No member is closer than `lower_bound`."""

    law: Histogram
    distance: float
    lower_bound: float


@dataclass(frozen=True)
class Property:
    """A user-defined set of distributions.

    Attributes:
        name: A unique name, by which chains compare properties.
        project: Returns a member that is close to its argument in total variation.
        exact: Whether `project` always returns a closest member.
    """

    name: str
    project: Callable[[Histogram], Histogram | ArrayLike]
    exact: bool = False

    def _project(self, native: _native.Histogram) -> _native.Histogram:
        return to_native_histogram(self.project(Histogram._from_native(native)))


def to_native_property(shape: Shape | Property) -> object:
    return shape if isinstance(shape, Property) else to_native_shape(shape)


def to_native_histogram(distribution: Histogram | ArrayLike) -> _native.Histogram:
    return (
        distribution if isinstance(distribution, Histogram) else Histogram(distribution)
    )._histogram
