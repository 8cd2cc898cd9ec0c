"""The endpoints of auctions."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from steadyarm.auction import Auction
from steadyarm.auction.live.export import format_ledger_lines
from steadyarm.live.stored import Store
from steadyarm.service.auctions import schemas
from steadyarm.service.auctions.stored import StoredAuction, create_auction
from steadyarm.service.batching import BatchRunner
from steadyarm.service.schemas import DecisionId

_MAX_LEDGER_ENTRIES = 100_000

type Runner = BatchRunner[StoredAuction]
Accounts = dict[str, schemas.AccountResponse]


def add_traffic_routes(router: APIRouter, runner: Runner) -> None:
    @router.post("/auctions/{name}/allocations", response_model=schemas.AllocationResponse)
    async def allocate_impression(name: str, body: schemas.AllocationRequest) -> Any:
        """Choose the advertiser to show, and its price per click."""
        arguments = body.bids, body.context, body.source
        return (await runner.run(name, lambda auction: auction.allocate(*arguments)))._asdict()

    @router.post("/auctions/{name}/slot-allocations", response_model=schemas.SlotsResponse)
    async def allocate_slots(name: str, body: schemas.AllocationRequest) -> Any:
        """Choose an advertiser and a price for each slot that can be filled."""
        arguments = body.bids, body.context, body.source
        decisions = await runner.run(name, lambda auction: auction.allocate_slots(*arguments))
        return {"decisions": [decision._asdict() for decision in decisions]}

    @router.post("/auctions/{name}/clicks", response_model=schemas.ClickResponse)
    async def record_click(name: str, body: DecisionId) -> Any:
        """Charge for a click on an impression, at most once."""
        return (await runner.run(name, lambda auction: auction.record_click(body.id)))._asdict()


def add_admin_routes(router: APIRouter, store: Store, runner: Runner) -> None:
    @router.post("/auctions", status_code=201, response_model=Accounts)
    def add_auction(body: schemas.NewAuction) -> Any:
        config = body.model_dump(exclude={"name"}, exclude_none=True)
        config |= {"price_decimals": body.price_decimals, "source_cap": body.source_cap}
        auction = create_auction(config, None)
        config |= {
            "seed": auction.seed,
            "mechanism": auction.mechanism.spec,
            "window": auction.window,
        }
        return _convert_to_dicts(
            store.add(StoredAuction, body.name, config).query(Auction.accounts)
        )

    @router.get("/auctions")
    def list_auctions() -> list[str]:
        return store.names(StoredAuction.kind)

    @router.get("/auctions/{name}", response_model=Accounts)
    async def get_accounts(name: str) -> Any:
        """Each advertiser's impressions, and its clicks and charges net of credits."""
        accounts = await runner.run(name, lambda auction: auction.query(Auction.accounts))
        return _convert_to_dicts(accounts)

    @router.get("/auctions/{name}/status", response_model=schemas.StatusResponse)
    async def get_auction_status(name: str) -> Any:
        """The advertisers with their exact totals, the caps, and the excluded sources."""
        status = await runner.run(name, lambda auction: auction.query(Auction.get_status))
        return status._asdict() | {
            "advertisers": _convert_to_dicts(status.advertisers),
            "truthfulness": status.truthfulness._asdict(),
        }

    @router.get("/auctions/{name}/ledger", response_class=Response)
    async def export_ledger(
        name: str,
        start: int = 0,
        limit: Annotated[int, Query(le=_MAX_LEDGER_ENTRIES)] = _MAX_LEDGER_ENTRIES,
    ) -> Response:
        """The billing entries from number `start`, as CSV. `Link` names the next page, if any."""
        rows = await runner.run(name, lambda x: x.query(Auction.iterate_ledger, start, limit))
        # A full page takes too long to hold the auction's lock or to block the event loop.
        entries = await asyncio.to_thread(list, rows)
        content = await asyncio.to_thread("".join, format_ledger_lines(entries))
        response = Response(content, media_type="text/csv")
        if len(entries) == limit > 0:
            query = f"start={entries[-1].number + 1}&limit={limit}"
            response.headers["Link"] = f'<ledger?{query}>; rel="next"'
        return response

    @router.post("/auctions/{name}/revocations")
    async def revoke_auction_source(
        name: str, body: schemas.AuctionRevocationRequest
    ) -> schemas.AuctionRevocationResponse:
        """Credit and unlearn the clicks of one or many sources, and ignore them from now on."""
        count = await runner.run(name, lambda x: x.revoke(body.source, body.fingerprint))
        return schemas.AuctionRevocationResponse(clicks_credited=count)

    _add_change_routes(router, runner)


def _add_change_routes(router: APIRouter, runner: Runner) -> None:
    async def apply_change(name: str, kind: str, *arguments: Any) -> None:
        await runner.run(name, lambda auction: auction.apply_change(kind, *arguments))

    @router.post("/auctions/{name}/advertisers", status_code=204)
    async def add_advertiser(name: str, body: schemas.NewAdvertiser) -> None:
        await apply_change(name, "add", body.name, body.owner, body.paused)

    @router.patch("/auctions/{name}/advertisers/{advertiser:text}", status_code=204)
    async def change_advertiser(name: str, advertiser: str, body: schemas.AdvertiserChange) -> None:
        await apply_change(name, body.state, advertiser)

    @router.delete("/auctions/{name}/advertisers/{advertiser:text}", status_code=204)
    async def remove_advertiser(name: str, advertiser: str) -> None:
        await apply_change(name, "remove", advertiser)

    @router.put("/auctions/{name}/spending-caps/{holder:text}", status_code=204)
    async def set_spending_cap(name: str, holder: str, body: schemas.SpendingCap) -> None:
        """Limit the total charges of an advertiser or an owner."""
        await apply_change(name, "cap", holder, body.amount)

    @router.delete("/auctions/{name}/spending-caps/{holder:text}", status_code=204)
    async def remove_spending_cap(name: str, holder: str) -> None:
        await apply_change(name, "cap", holder, None)

    @router.delete("/auctions/{name}/ledger", status_code=204)
    async def trim_ledger(name: str, stop: int) -> None:
        """Discard the entries before number `stop`. Their charges can no longer be credited."""
        await apply_change(name, "trim", stop)


def _convert_to_dicts(rows: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: row._asdict() for name, row in rows.items()}
