"""Reductions between correctors, learners and testers."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampcorr import _native
from sampcorr._arguments import Shape, resolve_seed, to_unsigned
from sampcorr._law import Histogram, Property, to_native_histogram, to_native_property
from sampcorr.correctors._corrector import Corrector, Source, to_native_source
from sampcorr.correctors._guarantee import Goal, GoalOptions, LearnerName, build_goal


@dataclass(frozen=True)
class Learner:
    """A user-defined learner, with the guarantee that its author has proved.

    Attributes:
        learn: Maps an array of samples to a distribution on all n items.
        samples: The number of samples that `learn` receives.
        error: The maximum distance from its result to the distribution of the samples.
        delta: The probability that the distance exceeds `error`.
        shape: The class of distributions for which that holds; by default all.
        eps: The maximum distance from `shape` at which it holds.

    Raises:
        ValueError: `samples` is negative, or `error`, `delta` or `eps` is not from 0 to 1.
    """

    learn: Callable[[NDArray[np.int64]], Histogram | ArrayLike]
    _: KW_ONLY
    samples: int
    error: float
    delta: float = 0.01
    shape: Shape | Property | None = None
    eps: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", to_unsigned("samples", self.samples))
        for name in ("error", "delta", "eps"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise ValueError(f"{name} must be from 0 to 1, got {value}")

    @property
    def _native_shape(self) -> object:
        return None if self.shape is None else to_native_property(self.shape)

    def _learn(self, samples: NDArray[np.int64]) -> _native.Histogram:
        return to_native_histogram(self.learn(samples))


def _check_learner(learner: LearnerName | Learner) -> LearnerName | Learner:
    if not isinstance(learner, str | Learner):
        raise TypeError(f"learner must be a name or a Learner, got {type(learner).__name__}")
    return learner


class LearnThenCorrect(Corrector):
    """Learns the input, and samples its projection onto any shape (Theorem 4.1).

    eps2 = 0, for any eps1 above eps. After the setup, outputs need no queries.

    Args:
        shape: A shape's name, a mapping from item to probability, or a `Property`.
        learner: `empirical` learns any distribution, with a setup proportional to n. For an eps1
            above 3 eps, `birge` learns monotone ones and `adaptive` unimodal ones, with a setup
            that grows as log n. A `Learner` gives eps1 = eps + 2 error. The default is the built-in
            learner that needs the fewest samples.
    """

    def __init__(
        self,
        n: int,
        eps: float,
        *,
        shape: Shape | Property,
        learner: LearnerName | Learner | None = None,
        **options: Unpack[GoalOptions],
    ) -> None:
        self._property = to_native_property(shape)
        self._learner = None if learner is None else _check_learner(learner)
        super().__init__(n, eps, **options)

    def _build_design(self, goal: Goal) -> _native.Design:
        return _native.Design.for_property(self._property, goal, self._learner)


class Hypothesis(NamedTuple):
    """A distribution within `distance` of the source's, except with probability `delta`."""

    law: Histogram
    distance: float
    delta: float


def learn_agnostically(
    corrector: Corrector,
    source: Source,
    *,
    error: float | None = None,
    learner: LearnerName | Learner = "birge",
    delta: float = 0.01,
    seed: int | None = None,
) -> Hypothesis:
    """Learns a source that is only close to the learner's class, by correcting it first.

    Args:
        corrector: The corrector to apply. `source` must satisfy its promise.
        source: As for `Corrector.attach`.
        error: The maximum distance that a built-in learner adds to the corrector's eps1.
        learner: As for `LearnThenCorrect`. A `Learner` has its own `error` and `delta`.
        delta: The maximum failure probability of a built-in learner.
        seed: The seed of the corrector's random bits.

    Raises:
        ValueError: The corrector's output is not guaranteed to be in the learner's class.
        TypeError: `error` is missing for a built-in learner, or is given with a `Learner`.
    """
    if isinstance(_check_learner(learner), str) == (error is None):
        raise TypeError("error is required for a built-in learner, and not allowed with a Learner")
    guarantee = corrector.guarantee
    learner_goal = build_goal(guarantee.n, guarantee.eps2, eps1=error, delta=delta)
    native, *bounds = corrector._design.learn(
        to_native_source(source), learner, learner_goal, resolve_seed(seed)
    )
    return Hypothesis(Histogram._from_native(native), *bounds)


def tolerant_test(
    corrector: Corrector,
    source: Source,
    *,
    shape: Shape | Property,
    far: float,
    delta: float = 0.01,
    seed: int | None = None,
) -> bool:
    """Returns True if `source` is within the corrector's eps of `shape`, False if `far` from it.

    The error probability is at most `delta` plus the corrector's. `seed` is the seed of the
    corrector's random bits.

    Raises:
        ValueError: `corrector` is not one for `shape` with eps2 = 0, or `far` does not exceed its
            eps1.
    """
    return corrector._design.test(
        to_native_source(source), to_native_property(shape), far, delta, resolve_seed(seed)
    )
