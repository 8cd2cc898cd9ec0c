"""An auction whose state is defined by an event log."""

import json
from collections.abc import Callable
from typing import Any

from steadyarm.auction import Auction, Click, Decision
from steadyarm.auction.live.results import NO_FILL
from steadyarm.core.errors import InputError
from steadyarm.service.auctions.schemas import ExpertsConfig
from steadyarm.storage.event import Event
from steadyarm.storage.replica import Replica, transactional

#: The method that each kind of administrative event calls.
_CHANGES: dict[str, Callable[..., None]] = {
    "add": lambda auction, name, owner, paused: auction.add_advertiser(
        name, owner=owner, paused=paused
    ),
    "paused": Auction.pause_advertiser,
    "active": Auction.resume_advertiser,
    "remove": Auction.remove_advertiser,
    "cap": Auction.set_spending_cap,
    "trim": Auction.trim_ledger,
}


class StoredAuction(Replica[Auction]):
    """Each event also holds the result, as a billing record. Sources are logged as their keys."""

    kind = "auction"

    @transactional
    def allocate_slots(
        self, bids: dict[str, float], context: object, source: str | int | None
    ) -> list[Decision]:
        if context is None and "experts" in self._log.config:
            raise InputError("context is missing. An auction with experts requires it.")
        key, now = self._state.compute_source_key(source), self._clock()
        decisions = self._state.allocate_for_key(bids, context, key, now)
        answer = [decision._asdict() for decision in decisions]
        self._log_event(now, "allocation", [bids, context], answer, key)
        return decisions

    @transactional
    def allocate(
        self, bids: dict[str, float], context: object, source: str | int | None
    ) -> Decision:
        if self._state.slot_count > 1:
            raise InputError("This auction has several slots. Post to slot-allocations instead.")
        return next(iter(self.allocate_slots(bids, context, source)), NO_FILL)

    @transactional
    def record_click(self, decision_id: str) -> Click:
        result = self._state.click(decision_id, now=(now := self._clock()))
        self._log_event(now, "click", [decision_id], result._asdict())
        return result

    @transactional
    def revoke(self, source: object, fingerprint: object) -> int:
        fingerprints = self._state.resolve_fingerprints(source, fingerprint)
        count = self._state.revoke(fingerprint=fingerprints, now=(now := self._clock()))
        self._log_event(now, "revoke", fingerprints, count)
        return count

    @transactional
    def apply_change(self, kind: str, *arguments: Any) -> None:
        _CHANGES[kind](self._state, *arguments)
        self._log_event(self._clock(), kind, list(arguments), None)

    @transactional
    def query[Result](self, method: Callable[..., Result], *arguments: Any) -> Result:
        """Call a method of `Auction` that changes nothing."""
        return method(self._state, *arguments)

    def _log_event(
        self, now: float, kind: str, arguments: list[Any], answer: object, key: int = 0
    ) -> None:
        detail = json.dumps({"arguments": arguments, "answer": answer})
        self._uncommitted.append(Event(now, kind, source=key or None, detail=detail))

    def _create_state(self) -> Auction:
        return create_auction(self._log.config, self._log.secret)

    def _apply_event(self, state: Auction, event: Event) -> None:
        arguments = json.loads(str(event.detail))["arguments"]
        match event.kind:
            case "allocation":
                bids, context = arguments
                state.allocate_for_key(bids, context, event.source or 0, event.time)
            case "click":
                state.click(*arguments, now=event.time)
            case "revoke":
                state.revoke(fingerprint=arguments, now=event.time)
            case kind:
                _CHANGES[kind](state, *arguments)

    def _to_bytes(self, state: Auction) -> bytes:
        return state.to_bytes()

    def _from_bytes(self, content: bytes) -> Auction:
        return Auction.from_bytes(content)


def create_auction(config: dict[str, Any], secret: bytes | None) -> Auction:
    """A config without `price_decimals` dates from before prices were rounded."""
    if "experts" in config:
        config = config | {"experts": ExpertsConfig(**config["experts"]).create_experts()}
    config = {"price_decimals": None} | config
    return Auction(**config, secret=secret)
