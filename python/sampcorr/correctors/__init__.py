"""The correctors and improvers of Canonne, Gouleakis and Rubinfeld (2016), with their guarantees.

Design a corrector for a goal, inspect its guarantee, and attach it to a source of samples:

>>> from sampcorr import Histogram, correctors
>>> source = Histogram([40, 24, 26, 10])
>>> corrector = correctors.MonotoneLearning(n=4, eps=0.01, eps1=0.04)
>>> corrected = corrector.attach(source, seed=1)
>>> len(corrected.sample(1000))
1000
>>> corrected.law(source).distance(source) <= corrector.guarantee.eps1
True

Items are 0 to n - 1, distances are in total variation, and *monotone* means non-increasing.
"""

from sampcorr._errors import UnmetGoal
from sampcorr._law import Partition, Projection, Property
from sampcorr.correctors._corrector import Corrected, Corrector, Source, plan
from sampcorr.correctors._guarantee import Cost, Guarantee, Parameters, Spent
from sampcorr.correctors._learning import (
    Hypothesis,
    Learner,
    LearnThenCorrect,
    learn_agnostically,
    tolerant_test,
)
from sampcorr.correctors._monotone import (
    Flatten,
    GlobalCdf,
    LocalCdf,
    MissingData,
    MonotoneLearning,
    NoCoins,
    Oblivious,
)
from sampcorr.correctors._uniformity import (
    Bootstrap,
    Convolution,
    Hybrid,
    Mixture,
    Subgroup,
    VonNeumann,
)

__all__ = [
    "Bootstrap",
    "Convolution",
    "Corrected",
    "Corrector",
    "Cost",
    "Flatten",
    "GlobalCdf",
    "Guarantee",
    "Hybrid",
    "Hypothesis",
    "LearnThenCorrect",
    "Learner",
    "LocalCdf",
    "MissingData",
    "Mixture",
    "MonotoneLearning",
    "NoCoins",
    "Oblivious",
    "Parameters",
    "Partition",
    "Projection",
    "Property",
    "Source",
    "Spent",
    "Subgroup",
    "UnmetGoal",
    "VonNeumann",
    "learn_agnostically",
    "plan",
    "tolerant_test",
]
