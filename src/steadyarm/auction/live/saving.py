"""The header and the arrays of an auction file."""

import sys
from typing import Any

import numpy as np

from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.experts import ExtendedExperts, parse_experts, resolve_experts
from steadyarm.auction.live.state import AuctionState
from steadyarm.core.errors import InputError
from steadyarm.jit.state import Arrays, export_state, import_state, pop_array
from steadyarm.live.decisions import REVOKED_LEVEL
from steadyarm.storage.archive import Archive
from steadyarm.storage.migrations import migrate_auction_arrays

KIND, VERSION = "auction", 3

_DECISIONS, _ADVICE, _SOURCES = "state/decisions/", "state/advice/", "state/sources/"
_ROUND_COUNT, _REVOKED = "state/round_count", _SOURCES + "revoked_keys"


def create_header(state: AuctionState) -> dict[str, Any]:
    """`arguments` are those of `Auction`."""
    experts, registry = state.experts, state.registry
    setting, settings = state.setting, state.settings
    return {
        # For experts that are code, only their count.
        "experts": None if experts is None else experts.base.to_dict() or len(experts.base),
        "added_experts": [] if experts is None else experts.added.tolist(),
        "states": list(registry.states),
        "spending_caps": {name: f"{cap:f}" for name, cap in state.ledger.caps.items()},
        "arguments": {
            "advertisers": registry.names,
            "owners": dict(zip(registry.names, registry.owners, strict=True)),
            "mechanism": state.engine.mechanism.spec,
            "reserve_price": setting.reserve_price,
            "position_effects": setting.position_effects,
            "horizon": setting.horizon,
            "visible_context": setting.visible_context,
            "click_table": None if setting.click_table is None else setting.click_table.tolist(),
            "price_decimals": settings.price_decimals,
            "window": settings.window,
            "max_pending": settings.max_pending,
            "source_cap": settings.sources.source_cap,
            "max_sources": settings.sources.max_sources,
            "seed": settings.seed,
        },
    }


def restore_experts(header: dict[str, Any], given: object) -> ExtendedExperts | None:
    saved, added = header["experts"], header["added_experts"]
    if not isinstance(saved, int):
        if given is not None:
            raise InputError("The saved auction has no experts that are code. Omit experts.")
        return None if saved is None else ExtendedExperts(parse_experts(saved), added)
    experts = None if given is None else resolve_experts(given)
    if experts is None or len(experts) != saved:
        raise InputError(
            f"The saved auction has {saved:,} experts that are code, which is not saved. Pass "
            "the same ones again, in the same order, as experts=."
        )
    return ExtendedExperts(experts, added)


def restore_state(state: AuctionState, header: dict[str, Any], archive: Archive) -> None:
    """`state` has just been created from the header's arguments."""
    arrays = dict(archive.arrays)
    if archive.version < VERSION:
        arrays = migrate_auction_arrays(arrays, archive.version, export_arrays(state))
    _import_arrays(state, arrays)
    for index, each in zip(range(len(state.registry)), header["states"], strict=True):
        state.set_state(index, each)
    state.set_caps(header["spending_caps"])
    state.bind()


def export_arrays(state: AuctionState) -> Arrays:
    engine = state.sync()
    return (
        export_state(engine)
        | state.history.export_entries(_DECISIONS)
        | state.advice_history.export_entries(_ADVICE)
        | engine.learner.defence.table.export_arrays(_SOURCES)
        | state.ledger.export_arrays()
        | {
            _ROUND_COUNT: np.array(engine.auctioneer.book.round_count, np.int64),
            _REVOKED: np.array(sorted(state.revoked), np.int64),
        }
    )


def _import_arrays(state: AuctionState, arrays: Arrays) -> None:
    """Validate everything that compiled code uses as an index, since it has no bounds checks."""
    engine, history, advice = state.sync(), state.history, state.advice_history
    table, count, largest = engine.learner.defence.table, len(state.registry), sys.float_info.max
    limits: dict[str, tuple[float, float]] = {
        "times": (-largest, largest),
        "prices": (0, MAX_BID),
        "winners": (0, count - 1),
        "positions": (0, len(state.setting.position_effects) - 1),
        "rates": (0, 1e30),
        "keys": (0, np.inf),
        "sources": (-1, len(arrays[_SOURCES + "keys"]) - 1),
        "levels": (0, REVOKED_LEVEL),
        "advice_starts": (0, 2**60),
    }
    history.import_entries(arrays, _DECISIONS, history.capacity, limits)
    advice.import_entries(arrays, _ADVICE, sys.maxsize, {})
    if advice.end - advice.start != advice.width * np.count_nonzero(history.explored):
        raise InputError(f'"{_ADVICE}bits" must have {advice.width} bytes per exploring decision.')
    table.import_arrays(arrays, _SOURCES, history.end, count)
    state.ledger.import_arrays(arrays)
    state.revoked = set(pop_array(arrays, _REVOKED, np.int64, (None,)).tolist())
    engine.auctioneer.book.round_count = int(pop_array(arrays, _ROUND_COUNT, np.int64, ()))
    import_state(engine, arrays)
