"""Reward distributions: the environment of a simulated policy."""

from numpy.typing import ArrayLike

from steadyarm.arms.base import Arms
from steadyarm.arms.bernoulli import Bernoulli
from steadyarm.arms.beta import Beta
from steadyarm.arms.contextual.base import Contextual
from steadyarm.arms.contextual.labelled import Labelled
from steadyarm.arms.contextual.parametric import Linear, Logistic
from steadyarm.arms.contextual.table import ContextTable
from steadyarm.arms.drifting import Decaying, Piecewise, Seasonal
from steadyarm.arms.empirical import Empirical
from steadyarm.arms.gaussian import Gaussian

__all__ = [
    "Arms",
    "Bernoulli",
    "Beta",
    "ContextTable",
    "Contextual",
    "Decaying",
    "Empirical",
    "Gaussian",
    "Labelled",
    "Linear",
    "Logistic",
    "Piecewise",
    "Seasonal",
    "as_arms",
]


def as_arms(arms: Arms | ArrayLike) -> Arms:
    """An arms object as it is, or Bernoulli arms from a list of means."""
    return arms if isinstance(arms, Arms) else Bernoulli(arms)
