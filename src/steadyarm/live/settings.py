"""The settings of a live experiment, which cannot change after its creation."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self, TypedDict, get_args

import numpy as np

from steadyarm.arms.base import check_range
from steadyarm.core import defaults
from steadyarm.core.checks import (
    MAX_HORIZON,
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_numbers,
)
from steadyarm.core.errors import InputError, make_unknown_error

Silence = Literal["zero", "worst", "ignore"]
OutOfRange = Literal["reject", "clip"]
Learning = Literal["auto", "at-once", "in-order"]
SourceCap = int | Literal["auto"] | None

MAX_DECISIONS, MAX_SOURCES = 100_000_000, 5_000_000


class Options(TypedDict, total=False):
    """`Settings`, as keyword arguments."""

    horizon: int | None
    reward_range: tuple[float, float]
    window: float
    silence: Silence
    learning: Learning
    source_cap: SourceCap
    out_of_range: OutOfRange
    max_pending: int
    max_sources: int
    history: int
    sticky: bool


@dataclass
class Settings:
    """See `Agent` for what each of these means."""

    horizon: int | None = None
    reward_range: tuple[float, float] = (0.0, 1.0)
    window: float = 86_400.0
    silence: Silence = "zero"
    learning: Learning = "auto"
    source_cap: SourceCap = defaults.SOURCE_CAP
    out_of_range: OutOfRange = "reject"
    max_pending: int = MAX_DECISIONS
    max_sources: int = 1_000_000
    history: int = 1_000_000
    sticky: bool = False

    @classmethod
    def from_options(cls, options: Options) -> Self:
        for key in options.keys() - Options.__annotations__.keys():
            raise make_unknown_error("setting", key, Options.__annotations__)
        if options.get("sticky"):
            # An evicted source can change its arm, so a sticky experiment keeps all that it can.
            options = {"max_sources": MAX_SOURCES, "history": MAX_SOURCES, **options}
        return cls(**options)

    def __post_init__(self) -> None:
        if self.horizon is not None:
            self.horizon = check_count("horizon", self.horizon, at_least=1, at_most=MAX_HORIZON)
        bounds = check_numbers("reward_range", self.reward_range)
        if len(bounds) != 2:
            raise InputError(f"reward_range must be two numbers, low and high, not {len(bounds)}.")
        self.reward_range = check_range(*bounds.tolist())
        self.window = check_number("window", self.window, above=0)
        self.silence = check_choice("silence", self.silence, get_args(Silence))
        self.learning = check_choice("learning", self.learning, get_args(Learning))
        self.out_of_range = check_choice("out_of_range", self.out_of_range, get_args(OutOfRange))
        self.source_cap = check_source_cap(self.source_cap)
        self.sticky = check_flag("sticky", self.sticky)
        for name in ("max_pending", "max_sources", "history"):
            maximum = MAX_SOURCES if name == "max_sources" else MAX_DECISIONS
            setattr(self, name, check_count(name, getattr(self, name), at_least=1, at_most=maximum))

    @property
    def span(self) -> float:
        return self.reward_range[1] - self.reward_range[0]

    @property
    def imputed_reward(self) -> float:
        """The lowest reward, or the one that is nearest to 0."""
        low, high = self.reward_range
        return low if self.silence == "worst" else min(max(0.0, low), high)

    def rescale(self, reward: float) -> float:
        """A reward as policies see it, between 0 and 1."""
        return (reward - self.reward_range[0]) / self.span

    def check_reward(self, reward: object) -> float:
        """The reward as a float within the range."""
        low, high = self.reward_range
        if self.out_of_range == "clip":
            return min(max(convert_reward(reward), low), high)
        if not low <= (value := convert_reward(reward)) <= high:
            raise InputError(
                f"reward must be at least {low:g} and at most {high:g}, not {reward}. "
                'Widen reward_range, or set out_of_range="clip".'
            )
        return value


def convert_reward(reward: object) -> float:
    """A finite float. True and False are 1 and 0."""
    is_convertible = isinstance(reward, bool | np.bool_) or (
        isinstance(reward, Decimal) and reward.is_finite()
    )
    return check_number("reward", float(reward) if is_convertible else reward)  # type: ignore[arg-type]


def check_source_cap(cap: object) -> SourceCap:
    if isinstance(cap, str):
        return check_choice("source_cap", cap, get_args(Literal["auto"]))  # type: ignore[no-any-return]
    return None if cap is None else check_count("source_cap", cap, at_least=1)


def describe_defence(cap: SourceCap) -> str:
    """What an agent does about sources, as the predicate of a sentence."""
    if cap == "auto":
        return "limits the weight of each visitor, account or address, and ignores suspicious ones"
    visits = "all visits" if cap is None else f"only the first {cap:,} visits"
    return f"learns from {visits} of each visitor, account or address"
