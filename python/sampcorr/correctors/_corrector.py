"""The base class of the correctors, the sampler that they return, and their comparison."""

import json
from collections.abc import Callable, Iterable, Sized
from typing import Any, ClassVar, Self, SupportsIndex, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampcorr import _native
from sampcorr._arguments import Shape, resolve_seed, to_item_array, to_unsigned
from sampcorr._law import Histogram, Partition, to_native_histogram, to_native_property
from sampcorr._record import RecordWithText
from sampcorr.correctors._guarantee import (
    Goal,
    GoalOptions,
    Guarantee,
    LearnerName,
    Parameters,
    Spent,
    build_goal,
)

Source: TypeAlias = (
    Histogram
    | ArrayLike
    | Iterable[SupportsIndex | ArrayLike]
    | Callable[[], SupportsIndex | ArrayLike]
)
"""Independent samples: a distribution to sample, an array of samples, or an iterable or function
that yields one sample or one batch at a time. Batches are much faster.
"""


def to_native_source(source: Any) -> object:
    if isinstance(source, Histogram):
        return source._histogram
    if hasattr(source, "__array__") and isinstance(source, Sized):
        return to_item_array(source)  # type: ignore[arg-type]
    if isinstance(source, Iterable):
        return iter(source)
    if callable(source):
        return source
    raise TypeError(f"source must be a Histogram, an iterable or a function, got {source!r}")


class _Configured:
    """The properties that a corrector has both before and after its setup."""

    def _get_native(self) -> _native.Design | _native.Corrected:
        raise NotImplementedError

    @property
    def guarantee(self) -> Guarantee:
        """The distance bounds and costs. After the setup, they include its results."""
        return Guarantee(json.loads(self._get_native().guarantee()))

    @property
    def parameters(self) -> Parameters:
        """The configuration that the corrector selected."""
        return Parameters(self.guarantee.parameters.to_dict())

    @property
    def partition(self) -> Partition | None:
        """The partition, if there is one. An adaptive one exists only after the setup."""
        native = self._get_native().partition()
        return None if native is None else Partition._from_native(native)


class Corrected(_Configured):
    """A corrector attached to a source: an iterator of items that ends when the source does.

    Every method that produces outputs raises `Refused` if one output exceeds the query limit.
    """

    def __init__(self, sampler: _native.Corrected, stage: int = 0) -> None:
        self._sampler, self._stage = sampler, stage

    def _get_native(self) -> _native.Corrected:
        return self._sampler

    @property
    def spent(self) -> Spent:
        """The queries and random bits used. A chain counts the queries to its first source."""
        return Spent(json.loads(self._sampler.spent()))

    @property
    def fixed_law(self) -> Histogram | None:
        """The output distribution if the setup alone determines it, and otherwise `None`."""
        native = self._sampler.fixed_law()
        return None if native is None else Histogram._from_native(native)

    def draw(self) -> int:
        """Returns one output using the fewest random bits. Raises `EOFError` at end of input."""
        if (item := self._sampler.draw()) is None:
            raise EOFError("the source ended")
        return item

    def read(self, count: int) -> NDArray[np.int64]:
        """Returns `count` outputs, or fewer if the source ends first."""
        outputs = np.empty(to_unsigned("count", count), np.int64)
        return outputs[: self._sampler.read(outputs)]

    def sample(self, count: int) -> NDArray[np.int64]:
        """Returns `count` outputs. Raises `EOFError` if the source ends first."""
        outputs = np.empty(to_unsigned("count", count), np.int64)
        if (output_count := self._sampler.read(outputs)) < count:
            raise EOFError(f"the source ended after {output_count:,} of {count:,} outputs")
        return outputs

    def law(self, input: Histogram | ArrayLike) -> Histogram:
        """Returns the exact output distribution, given the setup, for the distribution `input`."""
        return Histogram._from_native(self._sampler.law(to_native_histogram(input)))

    def then(
        self, corrector: "Corrector", distance: float | None = None, seed: int | None = None
    ) -> "Corrected":
        """Attaches a second corrector and returns the chain. This object becomes unusable.

        Args:
            corrector: The second stage. Its eps must be at least this stage's eps2.
            distance: If `corrector` has a different property, the maximum distance from the first
                source to that property.
            seed: The seed of the second stage's random bits; by default from the system's entropy.

        Raises:
            ValueError: The eps of `corrector` is too small, or `distance` is required.
        """
        # Mix in the stage index, so that stages with the same seed get independent bits.
        stage = self._stage + 1
        seed = resolve_seed(seed) ^ (stage * 0xD1B54A32D192ED03 % 2**64)
        return Corrected(self._sampler.then(corrector._design, distance, seed), stage)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> int:
        if (item := self._sampler.draw()) is None:
            raise StopIteration
        return item


class Corrector(_Configured):
    """A corrector designed for a goal. It holds no source, so it can be attached repeatedly.

    Each corrector selects the cheapest configuration that satisfies every given parameter.

    Args:
        n: The number of items, up to 2**63.
        eps: The promise: the maximum distance from the input to the property.
        eps1: The maximum distance from output to input. A corrector that needs it defaults to
            3 * eps, or to 0.01 more than its infimum if that is larger.
        eps2: The maximum distance from output to property. By default the corrector selects it.
        delta: The maximum failure probability of the setup; 0.01 by default.
        alpha: The maximum flattening error of the partition; by default derived from eps1.
        partition: `greedy` (the default) or `birge`. `Flatten` and `Oblivious` also take a
            `Partition`, or its widths.
        samples: The maximum number of samples in the setup.

    Raises:
        UnmetGoal: The goal is infeasible. Its `nearest` attribute holds the nearest feasible goal.
    """

    _name: ClassVar[str]

    def __init__(self, n: int, eps: float, **options: Unpack[GoalOptions]) -> None:
        self._goal = build_goal(n, eps, **options)
        self._design = self._build_design(self._goal)

    def _build_design(self, goal: Goal) -> _native.Design:
        return _native.Design(self._name, goal)

    def _get_native(self) -> _native.Design:
        return self._design

    def attach(self, source: Source, seed: int | None = None) -> Corrected:
        """Runs the setup, if any, and returns the corrected sampler.

        Args:
            source: A `Histogram`, an array of samples, or an iterable or function that yields one
                sample or one batch at a time. Its exceptions propagate unchanged.
            seed: The seed of the random bits; by default from the system's entropy.

        Raises:
            Refused: The setup showed that the source is further than eps from the property.
            EOFError: The source ended during the setup.
        """
        return Corrected(self._design.attach(to_native_source(source), resolve_seed(seed)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_design"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._design = self._build_design(self._goal)

    def __repr__(self) -> str:
        options = (f"{k}={v!r}" for k, v in self._goal._asdict().items() if v is not None)
        return f"{type(self).__name__}({', '.join(options)})"


def plan(
    property: Shape,
    n: int,
    eps: float,
    *,
    learner: LearnerName | None = None,
    flat: bool = False,
    **options: Unpack[GoalOptions],
) -> RecordWithText:
    """Recommends a corrector, and returns each one's guarantee and cost, or why it is infeasible.

    The result prints as the report of `sampcorr plan`, and has the keys of its JSON as attributes.

    Args:
        property: `monotone`, a shape's name, or a mapping from item to probability.
        n: As for `Corrector`.
        eps: As for `Corrector`.
        learner: Lists only `LearnThenCorrect` with this learner.
        flat: As for `Oblivious`.
        options: As for `Corrector`, but every corrector gets the same goal: by default eps1 is
            3 * eps and eps2 is eps / 10. `samples` is the number of samples that you have. With it,
            the default eps1 is the smallest that learning achieves, unless `property` is `uniform`.

    Raises:
        UnmetGoal: A parameter is out of range.
    """
    goal = build_goal(n, eps, **options)
    return RecordWithText(*_native.plan(to_native_property(property), goal, learner, flat))
