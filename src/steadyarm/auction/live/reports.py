"""Read-only views of a live auction's state. The caller holds the lock."""

from collections.abc import Iterator
from dataclasses import replace

from steadyarm.auction.live.ledger import KINDS, OPENING_BALANCE
from steadyarm.auction.live.results import Account, AdvertiserStatus, LedgerEntry, Status
from steadyarm.auction.live.state import AuctionState
from steadyarm.auction.mechanisms import Truthfulness, assess_truthfulness
from steadyarm.auction.terms import convert_to_decimal
from steadyarm.core.signed_ids import sign_id
from steadyarm.live.sources import format_fingerprint


def get_truthfulness(state: AuctionState) -> Truthfulness:
    defence = state.sync().learner.defence
    setting = replace(
        state.setting,
        has_spending_caps=bool(state.ledger.caps),
        weights_sources=defence.is_adaptive and defence.table.count > 0,
    )
    return assess_truthfulness(state.engine.mechanism, setting)


def get_accounts(state: AuctionState) -> dict[str, Account]:
    impressions, charges = state.engine.impressions.tolist(), state.ledger.balances.charges.tolist()
    accounts = map(Account, impressions, state.ledger.click_counts, charges, strict=True)
    return dict(zip(state.registry.names, accounts, strict=True))


def get_status(state: AuctionState) -> Status:
    registry = state.registry
    rows = map(AdvertiserStatus, registry.owners, registry.states, state.ledger.totals, strict=True)
    return Status(
        dict(zip(registry.names, rows, strict=True)),
        dict(state.ledger.caps),
        sorted(map(format_fingerprint, state.list_suspicious_keys())),
        sorted(map(format_fingerprint, state.revoked)),
        get_truthfulness(state),
    )


def iterate_ledger(
    state: AuctionState, start: int, limit: int, id_key: bytes
) -> Iterator[LedgerEntry]:
    """The rows are copied now, so the caller may iterate without the lock."""
    names, owners = state.registry.names, state.registry.owners
    rows = state.ledger.get_rows(start, limit)
    return (
        LedgerEntry(
            number,
            time,
            KINDS[kind],
            names[index],
            owners[index],
            convert_to_decimal(amount),
            None if kind == OPENING_BALANCE else sign_id(decision, decision_time, id_key),
            format_fingerprint(key) if key else None,
        )
        for number, time, kind, index, amount, decision, decision_time, key in rows
    )
