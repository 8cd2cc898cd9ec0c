"""Click fraud by a bidder, who sends bots and adapts its bids to them."""

import math
from dataclasses import dataclass

from steadyarm.core.checks import MAX_HORIZON, check_count, check_flag, check_number
from steadyarm.core.compiled import Compiled
from steadyarm.live.settings import MAX_SOURCES

#: The default number of bots, as a share of the horizon.
DEFAULT_BOT_SHARE = 0.01

_MAX_BID_FACTOR = 1000
# Fewer unsatisfactory rounds in a row may be exploration rounds.
_TRIGGER_ROUNDS = 3


@dataclass(frozen=True)
class Fraud:
    """Bots that click the attacking bidder's ad whenever it is shown, and no other.

    A bot replaces a visitor. Bids are multiples of what the bidder would otherwise bid.

    Attributes:
        start: the first round in which bots come.
        share: their share of the visits from then on, until the budget is spent.
        identities: how many sources they use in turn, or None for a fresh one for each visit.
        bot_bid: the bid in their rounds. At 0, the ad is shown to them only in exploration rounds.
        bid: the bid in the other rounds.
        holds_bid: whether `bot_bid` also applies between the bots, until the last has come.
        max_price: if given, bots come only while the ad has not lately been shown at a price of at
            most this multiple of its value.
    """

    start: int = 0
    share: float = 1.0
    identities: int | None = None
    bot_bid: float = 0.0
    bid: float = 1.0
    holds_bid: bool = False
    max_price: float | None = None

    def __post_init__(self) -> None:
        check_count("start", self.start, at_most=MAX_HORIZON)
        check_number("share", self.share, above=0, at_most=1)
        check_flag("holds_bid", self.holds_bid)
        for name in ("bot_bid", "bid"):
            check_number(name, getattr(self, name), at_least=0, at_most=_MAX_BID_FACTOR)
        if self.identities is not None:
            check_count("identities", self.identities, at_least=1, at_most=MAX_SOURCES)
        if self.max_price is not None:
            check_number("max_price", self.max_price, at_least=0)

    def describe(self) -> str:
        parts = [f"bots are {100 * self.share:.3g}% of the visits from round {self.start:,}"]
        if self.max_price is not None:
            parts.append(f"unless it wins at {100 * self.max_price:.3g}% of its value or less")
        if self.identities is not None:
            parts.append(f"with {self.identities:,} identities")
        when = "until the last" if self.holds_bid else "on them"
        return f"{', '.join(parts)}; it bids {self.bot_bid:g}× {when}, otherwise {self.bid:g}×"


class Botnet(Compiled):
    """The state of a `Fraud` in one run. It sees only the bidder's own wins and prices."""

    target: int
    budget: int
    start: int
    share: float
    #: 0 for fresh identities.
    identities: int
    bot_bid: float
    bid: float
    holds_bid: bool
    #: In money; negative if no price satisfies the bidder.
    max_price: float
    visit_count: int = 0
    #: A bot comes whenever this reaches 1.
    progress: float = 0.0
    unsatisfied_rounds: int = _TRIGGER_ROUNDS
    is_visiting: bool = False

    def __init__(self, fraud: Fraud, target: int, value: float, budget: float) -> None:
        self.target, self.budget, self.start = target, math.floor(budget), int(fraud.start)
        self.share, self.identities = fraud.share, int(fraud.identities or 0)
        self.bot_bid, self.bid, self.holds_bid = fraud.bot_bid, fraud.bid, fraud.holds_bid
        self.max_price = -1.0 if fraud.max_price is None else fraud.max_price * value

    def start_round(self, now: int) -> float:
        """Set `is_visiting`, and return the multiplier of the bid."""
        is_running = now >= self.start and self.visit_count < self.budget
        if is_running and self.unsatisfied_rounds >= _TRIGGER_ROUNDS:
            self.progress += self.share
        self.is_visiting = self.progress >= 1.0
        if self.is_visiting:
            self.progress, self.visit_count = self.progress - 1.0, self.visit_count + 1
        return self.bot_bid if self.is_visiting or (is_running and self.holds_bid) else self.bid

    def try_skip_round(self, now: int) -> bool:
        """As `start_round` after a round without a bot, unless a bot comes or the bid changes."""
        if self.visit_count >= self.budget or now < self.start:
            return True
        step = self.share if self.unsatisfied_rounds >= _TRIGGER_ROUNDS else 0.0
        if now == self.start or self.progress + step >= 1.0:
            return False
        self.progress += step
        return True

    def needs_price(self) -> bool:
        return self.max_price >= 0.0 and self.visit_count < self.budget

    def get_source_key(self) -> int:
        """A fresh identity is equivalent to no source, whose key is 0."""
        is_known = self.is_visiting and self.identities > 0
        return 1 + self.visit_count % self.identities if is_known else 0

    def observe_price(self, price: float) -> None:
        """`price` is infinite if the ad was not shown."""
        if self.needs_price() and not self.is_visiting:
            self.unsatisfied_rounds = 0 if price <= self.max_price else self.unsatisfied_rounds + 1
