"""Attacks, one algorithm a file. Importing a class registers its name."""

from steadyarm.attacks.ace import Ace
from steadyarm.attacks.ambush import Ambush
from steadyarm.attacks.base import (
    NEVER,
    THREATS,
    Attack,
    BotAttack,
    CorruptionAttack,
    Scene,
    TamperingAttack,
)
from steadyarm.attacks.boost_others import BoostOthers
from steadyarm.attacks.contextual.base import ContextualAttack, ForgeryAttack
from steadyarm.attacks.contextual.contextual_ace import ContextualAce
from steadyarm.attacks.contextual.dilation import Dilation
from steadyarm.attacks.contextual.segment_clicks import SegmentClicks
from steadyarm.attacks.fake_clicks import FakeClicks
from steadyarm.attacks.flood import Flood
from steadyarm.attacks.jun import Jun
from steadyarm.attacks.lower_bound import LowerBound
from steadyarm.attacks.observation_free import ObservationFree
from steadyarm.attacks.observation_free_adaptive import ObservationFreeAdaptive
from steadyarm.attacks.oracle import Oracle
from steadyarm.attacks.preempt import Preempt
from steadyarm.attacks.shadow import Shadow
from steadyarm.attacks.suppress_best import SuppressBest
from steadyarm.attacks.swap import Swap
from steadyarm.attacks.triggered import Triggered
from steadyarm.attacks.whiplash import Whiplash

__all__ = [
    "NEVER",
    "THREATS",
    "Ace",
    "Ambush",
    "Attack",
    "BoostOthers",
    "BotAttack",
    "ContextualAce",
    "ContextualAttack",
    "CorruptionAttack",
    "Dilation",
    "FakeClicks",
    "Flood",
    "ForgeryAttack",
    "Jun",
    "LowerBound",
    "ObservationFree",
    "ObservationFreeAdaptive",
    "Oracle",
    "Preempt",
    "Scene",
    "SegmentClicks",
    "Shadow",
    "SuppressBest",
    "Swap",
    "TamperingAttack",
    "Triggered",
    "Whiplash",
]
