"""What a live auction returns."""

from decimal import Decimal
from typing import Literal, NamedTuple

from steadyarm.auction.mechanisms import Truthfulness

type ClickStatus = Literal["counted", "duplicate", "expired", "suspicious", "revoked"]
type AdvertiserState = Literal["active", "paused", "removed"]


class Decision(NamedTuple):
    """The advertiser to show and its price per click. In a no-fill, `id` and `winner` are None."""

    id: str | None
    winner: str | None
    #: The reserve price if the round `explored`.
    price: float
    explored: bool
    #: The expert that was followed, if any.
    expert: int | None


NO_FILL = Decision(None, None, 0.0, False, None)


class Click(NamedTuple):
    """The result of a click. Only a "counted" one is charged and updates the mechanism."""

    status: ClickStatus
    #: None once the decision has expired.
    advertiser: str | None
    #: The decision's price, or less if a spending cap leaves less.
    charge: float


class Account(NamedTuple):
    """`clicks` and `charged` are net of credits. `charged` is the float nearest to the total."""

    shown: int
    clicks: int
    charged: float


class AdvertiserStatus(NamedTuple):
    owner: str
    state: AdvertiserState
    #: The exact total, net of credits.
    charged: Decimal


class Status(NamedTuple):
    advertisers: dict[str, AdvertiserStatus]
    spending_caps: dict[str, Decimal]
    #: The fingerprints of the sources whose clicks are not charged.
    suspicious_sources: list[str]
    revoked_sources: list[str]
    truthfulness: Truthfulness


class LedgerEntry(NamedTuple):
    """A change of an advertiser's total. A credit repeats the decision of its charge."""

    #: Entries are numbered from 0, and never change.
    number: int
    time: float
    kind: str
    advertiser: str
    owner: str
    amount: Decimal
    decision: str | None
    #: The source's fingerprint.
    source: str | None
