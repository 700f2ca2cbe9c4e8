"""The goal, guarantee and resource usage of a corrector."""

from typing import Literal, NamedTuple, TypeAlias, TypedDict, Unpack

from numpy.typing import ArrayLike

from sampcorr._arguments import to_unsigned
from sampcorr._law import Partition, to_partition
from sampcorr._record import Record

LearnerName: TypeAlias = Literal["empirical", "birge", "adaptive"]


class GoalOptions(TypedDict, total=False):
    eps1: float | None
    eps2: float | None
    delta: float | None
    alpha: float | None
    partition: Literal["greedy", "birge"] | Partition | ArrayLike | None
    samples: int | None


class Goal(NamedTuple):
    n: int
    eps: float
    eps1: float | None
    eps2: float | None
    delta: float | None
    alpha: float | None
    partition: str | Partition | None = None
    samples: int | None = None


def build_goal(n: int, eps: float, **options: Unpack[GoalOptions]) -> Goal:
    if unknown := options.keys() - Goal._fields:
        expected = ", ".join(GoalOptions.__annotations__)
        raise TypeError(f"unknown option {min(unknown)!r}; expected one of {expected}")
    values = options.get("eps1"), options.get("eps2"), options.get("delta"), options.get("alpha")
    eps1, eps2, delta, alpha = (None if value is None else float(value) for value in values)
    partition, samples = options.get("partition"), options.get("samples")
    return Goal(
        to_unsigned("n", n),
        float(eps),
        eps1,
        eps2,
        delta,
        alpha,
        partition if partition is None or isinstance(partition, str) else to_partition(partition),
        None if samples is None else to_unsigned("samples", samples),
    )


class Cost(Record):
    """Upper bounds on resource usage. All but `max_queries` bound an expected value."""

    setup_queries: float
    """Queries to the input before the first output."""
    setup_bits: float
    """Random bits before the first output."""
    queries: float
    """Queries per output."""
    max_queries: int
    """Queries per output in the worst case."""
    bits: float
    """Random bits per output of `draw`."""
    batch_bits: float
    """Random bits per output of `sample`, which consumes whole words for speed."""


class Parameters(Record):
    """The configuration that a corrector selected. It has only the attributes that apply."""

    learner: LearnerName
    method: Literal["pooling", "projection"]
    interval_count: int
    """The size of the partition. For an adaptive one, an upper bound until the setup."""
    alpha: float
    """The flattening error of the partition."""
    eta: float
    """The sampling error of the learner."""
    added_mass: float
    """The weight of the oblivious corrector's fixed distribution."""
    block_length: int
    """The number of intervals that `LocalCdf` pools at a time."""
    kappa: float
    """The multiple of eps that pooling in blocks adds to eps1."""
    cdf_error: float
    """The maximum error of the empirical CDF."""
    terms: int
    """The number of samples in a sum."""
    gamma: float
    """The maximum distance from a sum to uniform."""
    pairs: int
    """The maximum number of pairs that one random variate compares."""
    keep_probability: float
    """The maximum probability that an output is an unchanged sample."""
    generator: int
    """The generator of the subgroup, which the setup identifies."""


class Guarantee(Record):
    """The distance bounds and costs of a corrector.

    If the input is within `eps` of `property`, then, except with probability `delta`, the outputs
    are independent and their distribution is within `eps1` of the input and `eps2` of `property`.
    """

    n: int
    property: str
    eps: float
    eps1: float
    eps2: float
    delta: float
    give_up: float
    """The probability that one output raises `Refused` although the promise holds."""
    assumes: list[str]
    """The further assumptions of the guarantee."""
    keeps: list[tuple[str, float]]
    """The property of each earlier stage of a chain, with the output's maximum distance from it."""
    cost: Cost
    parameters: Parameters


class Spent(Record):
    """The resources that a corrector has used, including its setup."""

    queries: int
    bits: int
