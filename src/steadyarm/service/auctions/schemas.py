"""The request and response bodies of auctions."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer

from steadyarm.auction import ExpertTable, Thresholds
from steadyarm.auction.live.results import AdvertiserState, ClickStatus
from steadyarm.auction.terms import DEFAULT_PRICE_DECIMALS
from steadyarm.core import defaults
from steadyarm.core.errors import InputError
from steadyarm.live.settings import SourceCap
from steadyarm.service.schemas import RequestBody, Source

# At this limit, a snapshot still fits in one database field.
_MAX_PENDING = 5_000_000

#: A string, because JSON parsers round numbers.
type ExactAmount = Annotated[Decimal, PlainSerializer(lambda x: f"{x:f}", return_type=str)]


class ExpertsConfig(RequestBody):
    """A row of advertisers for each expert: by context, or between the `cuts` of a number.

    With `cuts`, all experts may share one row, and each may have a single cut instead of a list.
    """

    winners: list[list[str]] | list[str]
    contexts: list[str | int] | None = None
    cuts: list[list[float]] | list[float] | None = None

    def create_experts(self) -> ExpertTable | Thresholds:
        if self.cuts is None:
            return ExpertTable(self.winners, self.contexts)
        if self.contexts is not None:
            raise InputError("Give experts either contexts or cuts, not both.")
        return Thresholds(self.cuts, self.winners)


class NewAuction(RequestBody):
    """An omitted field has the default of `steadyarm.auction.Auction`."""

    name: str
    advertisers: list[str]
    experts: ExpertsConfig | None = None
    mechanism: str | None = None
    reserve_price: float | None = None
    owners: dict[str, str] | None = None
    spending_caps: dict[str, float | str] | None = None
    position_effects: list[float] | None = None
    price_decimals: int | None = DEFAULT_PRICE_DECIMALS
    horizon: int | None = None
    visible_context: bool | None = None
    window: float | None = None
    max_pending: int | None = Field(None, le=_MAX_PENDING)
    source_cap: SourceCap = defaults.SOURCE_CAP
    max_sources: int | None = None
    seed: int | None = None


class AllocationRequest(RequestBody):
    bids: dict[str, float]
    context: str | int | float | None = None
    source: Source = Field(None, description="The visitor, account or address behind the request.")


class AllocationResponse(BaseModel):
    """In a no-fill, `id` and `winner` are null."""

    id: str | None
    winner: str | None
    price: float
    explored: bool
    expert: int | None


class SlotsResponse(BaseModel):
    decisions: list[AllocationResponse]


class ClickResponse(BaseModel):
    status: ClickStatus
    advertiser: str | None
    charge: float


class AccountResponse(BaseModel):
    shown: int
    clicks: int
    charged: float


class AdvertiserResponse(BaseModel):
    owner: str
    state: AdvertiserState
    charged: ExactAmount


class StatusResponse(BaseModel):
    advertisers: dict[str, AdvertiserResponse]
    spending_caps: dict[str, ExactAmount]
    suspicious_sources: list[str]
    revoked_sources: list[str]
    truthfulness: dict[Literal["level", "reason"], str]


class NewAdvertiser(RequestBody):
    name: str
    owner: str | None = None
    paused: bool = False


class AdvertiserChange(RequestBody):
    state: Literal["active", "paused"]


class SpendingCap(RequestBody):
    amount: float | str = Field(description="A number, or an exact decimal string.")


class AuctionRevocationRequest(RequestBody):
    source: Source | list[Source] = None
    fingerprint: str | list[str] | None = None


class AuctionRevocationResponse(BaseModel):
    clicks_credited: int
