"""Mechanisms, one per file. Importing a class registers its spec name."""

from steadyarm.auction.mechanisms.base import Mechanism, Setting, Truthfulness
from steadyarm.auction.mechanisms.calibrated import Calibrated
from steadyarm.auction.mechanisms.calibrated_contextual import CalibratedContextual
from steadyarm.auction.mechanisms.context_free import ContextFree
from steadyarm.auction.mechanisms.contextual import Contextual
from steadyarm.auction.mechanisms.explore_then_commit import ExploreThenCommit
from steadyarm.auction.mechanisms.perfect_information import PerfectInformation
from steadyarm.auction.mechanisms.truthfulness import assess_truthfulness
from steadyarm.auction.mechanisms.ucb import Ucb

__all__ = [
    "Calibrated",
    "CalibratedContextual",
    "ContextFree",
    "Contextual",
    "ExploreThenCommit",
    "Mechanism",
    "PerfectInformation",
    "Setting",
    "Truthfulness",
    "Ucb",
    "assess_truthfulness",
]
