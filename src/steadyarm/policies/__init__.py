"""Policies, one algorithm a file. Importing a class registers its name."""

from steadyarm.policies.active_elimination import ActiveElimination
from steadyarm.policies.barbar import Barbar
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.contextual.base import ContextualPolicy
from steadyarm.policies.contextual.cw_oful import CwOful
from steadyarm.policies.contextual.lin_thompson import LinThompson
from steadyarm.policies.contextual.lin_ucb import LinUcb
from steadyarm.policies.contextual.square_cb import SquareCb
from steadyarm.policies.contextual.steady_linear import SteadyLinear
from steadyarm.policies.corral import Corral
from steadyarm.policies.distribution import DistributionPolicy
from steadyarm.policies.epsilon_greedy import EpsilonGreedy
from steadyarm.policies.estimators import (
    DiscountedMean,
    Estimator,
    ImportanceWeighted,
    SampleMean,
    SlidingWindow,
    SteadyEstimator,
)
from steadyarm.policies.exp3 import Exp3
from steadyarm.policies.exp3p import Exp3P
from steadyarm.policies.explore_then_commit import ExploreThenCommit
from steadyarm.policies.gaussian_thompson import GaussianThompson
from steadyarm.policies.importance_weighted_ucb import ImportanceWeightedUcb
from steadyarm.policies.index import IndexMaker
from steadyarm.policies.kl_ucb import KlUcb
from steadyarm.policies.maker import PolicyMaker
from steadyarm.policies.ms_se_wr import MsSeWr
from steadyarm.policies.multi_layer_elimination import MultiLayerElimination
from steadyarm.policies.pe_wr import PeWr
from steadyarm.policies.robust_thompson import RobustThompson
from steadyarm.policies.samba import Samba
from steadyarm.policies.se_wr import SeWr
from steadyarm.policies.se_wr_stop import SeWrStop
from steadyarm.policies.steady import Steady
from steadyarm.policies.thompson import Thompson
from steadyarm.policies.tsallis_inf import TsallisInf
from steadyarm.policies.ucb import Ucb
from steadyarm.policies.ucb1 import Ucb1
from steadyarm.policies.ucb_wr import UcbWr
from steadyarm.policies.uniform import Uniform

__all__ = [
    "ActiveElimination",
    "Barbar",
    "ContextualPolicy",
    "Corral",
    "CwOful",
    "DiscountedMean",
    "DistributionPolicy",
    "EpsilonGreedy",
    "Estimator",
    "Exp3",
    "Exp3P",
    "ExploreThenCommit",
    "Game",
    "GaussianThompson",
    "ImportanceWeighted",
    "ImportanceWeightedUcb",
    "IndexMaker",
    "KlUcb",
    "LinThompson",
    "LinUcb",
    "MsSeWr",
    "MultiLayerElimination",
    "PeWr",
    "Policy",
    "PolicyMaker",
    "Receipt",
    "RobustThompson",
    "Samba",
    "SampleMean",
    "SeWr",
    "SeWrStop",
    "SlidingWindow",
    "SquareCb",
    "Steady",
    "SteadyEstimator",
    "SteadyLinear",
    "Thompson",
    "TsallisInf",
    "Ucb",
    "Ucb1",
    "UcbWr",
    "Uniform",
]
