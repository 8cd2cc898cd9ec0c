"""The public interface of a live auction: validation, the lock, ids and names."""

import hashlib
import math
import os
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from steadyarm.auction import terms
from steadyarm.auction.advertisers import Bids, check_name
from steadyarm.auction.live import reports, saving
from steadyarm.auction.live.engine import IS_EXPLORING
from steadyarm.auction.live.registry import AdvertiserRegistry
from steadyarm.auction.live.results import (
    NO_FILL,
    Account,
    AdvertiserState,
    Click,
    Decision,
    LedgerEntry,
    Status,
)
from steadyarm.auction.live.settings import (
    LiveSettings,
    bind_experts,
    create_setting,
    resolve_mechanism,
)
from steadyarm.auction.live.state import AuctionState
from steadyarm.auction.mechanisms import Mechanism, Truthfulness
from steadyarm.auction.terms import Amount
from steadyarm.core import defaults
from steadyarm.core.checks import MAX_INTEGER, check_count, check_flag, check_number
from steadyarm.core.compiled import FloatTable
from steadyarm.core.errors import InputError, UnknownDecisionError
from steadyarm.core.signed_ids import sign_id, verify_signed_id
from steadyarm.live.settings import Settings, SourceCap
from steadyarm.live.sources import ANONYMOUS, Source, SourceHasher, format_fingerprint
from steadyarm.storage.archive import Archive, convert_load_errors, load_archive, parse_archive
from steadyarm.storage.migrations import migrate_auction_header
lazy from steadyarm.auction.live.export import write_ledger

MAX_PENDING = 100_000_000
_MIN_SECRET_LENGTH = 16
# A named tuple's own constructor is written in Python, and takes twice as long.
_new_tuple = tuple.__new__


class Auction:
    """A pay-per-click auction. It is safe to share between threads.

    >>> auction = Auction(["ash", "birch"], seed=1)
    >>> decision = auction.allocate({"ash": 0.40, "birch": 0.25})
    >>> auction.click(decision.id).status, auction.click(decision.id).status
    ('counted', 'duplicate')

    The same seed, secret and calls, with the same `now`, give the same decisions and ids.

    Args:
        advertisers: their names.
        experts: an `ExpertTable`, `Thresholds`, or a list of functions or fitted models.
        mechanism: a mechanism or its spec. The default is "calibrated", or with experts
            "calibrated-contextual", or "contextual" if they are pre-ordered and bidders see the
            context.
        reserve_price: the minimum price of a click. A lower bid is not shown.
        owners: the owner of some advertisers, by name. Any other advertiser is its own owner.
        spending_caps: the maximum total charges, by the name of an advertiser or an owner.
        position_effects: each slot's multiplier of the click rate, in descending order.
        price_decimals: the decimal places of a price, or None for no rounding.
        horizon: the round count that the exploration rate is tuned for. It is not a limit.
        visible_context: whether bidders see a round's context before they bid.
        click_table: the true click probabilities, for "perfect-information" only.
        window: the seconds for which a decision can be clicked.
        max_pending: a decision also expires once this many have followed it.
        source_cap, max_sources: as for `Agent`.
        seed: fixes which rounds explore, so hide it from bidders. Random by default.
        secret: 16 or more bytes that sign the ids. Random by default, independent of the seed.
    """

    def __init__(
        self,
        advertisers: Sequence[str],
        experts: object = None,
        *,
        mechanism: Mechanism | str | None = None,
        reserve_price: Amount = 0.0,
        owners: Mapping[str, str] | None = None,
        spending_caps: Mapping[str, Amount | str] | None = None,
        position_effects: ArrayLike = (1.0,),
        price_decimals: int | None = terms.DEFAULT_PRICE_DECIMALS,
        horizon: int = 1_000_000,
        visible_context: bool = False,
        click_table: ArrayLike | None = None,
        window: float = 3600.0,
        max_pending: int = 1_000_000,
        source_cap: SourceCap = defaults.SOURCE_CAP,
        max_sources: int = Settings.max_sources,
        seed: int | None = None,
        secret: bytes | None = None,
    ) -> None:
        registry = AdvertiserRegistry(advertisers, owners)
        bound = bind_experts(experts, registry)
        setting = create_setting(
            registry, bound, horizon, visible_context, click_table, reserve_price, position_effects
        )
        self.window = check_number("window", window, above=0)
        self.slot_count = len(setting.position_effects)
        self.max_pending = check_count(
            "max_pending", max_pending, at_least=self.slot_count, at_most=MAX_PENDING
        )
        self.seed = secrets.randbits(63) if seed is None else check_count("seed", seed)
        self._secret = secrets.token_bytes(32) if secret is None else secret
        if not isinstance(self._secret, bytes) or len(self._secret) < _MIN_SECRET_LENGTH:
            raise InputError(f"secret must be at least {_MIN_SECRET_LENGTH} bytes.")
        self._id_key = hashlib.blake2b(self._secret).digest()
        self._hasher = SourceHasher(hashlib.blake2b(self._secret, person=b"sources").digest())
        if price_decimals is not None:
            price_decimals = check_count("price_decimals", price_decimals, at_most=15)
        sources = Settings(source_cap=source_cap, max_sources=max_sources)
        settings = LiveSettings(self.window, self.max_pending, price_decimals, self.seed, sources)
        chosen = resolve_mechanism(mechanism, bound is not None, setting.pre_ordered)
        self._state = AuctionState(registry, bound, chosen, setting, settings)
        self._state.set_caps(spending_caps)
        self._state.bind()
        self._lock = threading.RLock()

    @property
    def advertisers(self) -> list[str]:
        """Those that have not been removed, in the order of a list of bids."""
        with self._lock:
            return self._state.registry.list_current()

    @property
    def mechanism(self) -> Mechanism:
        return self._state.engine.mechanism

    @property
    def rounds(self) -> int:
        """How many allocations have been made."""
        with self._lock:
            return int(self._state.get_method("get_round_count")())

    @property
    def truthfulness(self) -> Truthfulness:
        """The guarantee of this mechanism, with the features that are in use now."""
        with self._lock:
            return reports.get_truthfulness(self._state)

    def allocate(
        self,
        bids: Bids,
        context: Any = None,
        *,
        source: Source | None = None,
        now: float | None = None,
    ) -> Decision:
        """Allocate the only slot. An invalid argument or an error in an expert changes nothing.

        Args:
            bids: per click, for every active advertiser: by name, or a list in the order of
                `advertisers`.
            context: the input of the experts.
            source: the visitor, account or address behind the request.
            now: the time in seconds; the current time by default.
        """
        if self.slot_count > 1:
            raise InputError("This auction has several slots. Call allocate_slots instead.")
        key = ANONYMOUS if source is None else self._hasher.compute_key(source)
        decisions = self.allocate_for_key(bids, context, key, now)
        return decisions[0] if decisions else NO_FILL

    def allocate_slots(
        self,
        bids: Bids,
        context: Any = None,
        *,
        source: Source | None = None,
        now: float | None = None,
    ) -> list[Decision]:
        """As `allocate`, with a decision for each slot that is filled, from the first one."""
        return self.allocate_for_key(bids, context, self.compute_source_key(source), now)

    def compute_source_key(self, source: Source | None) -> int:
        """The keyed hash that is kept in place of a source, or 0 for None."""
        return ANONYMOUS if source is None else self._hasher.compute_key(source)

    def resolve_fingerprints(self, source: object, fingerprint: object) -> list[str]:
        """The arguments of `revoke` as fingerprints, which can be logged in place of sources."""
        return list(map(format_fingerprint, self._hasher.resolve_keys(source, fingerprint)))

    def allocate_for_key(
        self, bids: Bids, context: Any, key: int, now: float | None
    ) -> list[Decision]:
        """`allocate_slots` for a result of `compute_source_key`, as when a log is replayed."""
        now, state, decisions = _check_time(now), self._state, []
        with self._lock:
            count, choice = state.run_round(now, bids, context, key)
            expert = None if choice < 0 or state.experts is None else choice
            names, auctioneer = state.registry.names, state.engine.auctioneer
            first = state.get_end() - count
            for slot in range(count):
                decision_id = sign_id(first + slot, now, self._id_key)
                winner, price = names[auctioneer.winners.item(slot)], auctioneer.prices.item(slot)
                fields = decision_id, winner, price, choice == IS_EXPLORING, expert
                decisions.append(_new_tuple(Decision, fields))
        return decisions

    def click(self, decision_id: str | None, *, now: float | None = None) -> Click:
        """Charge for a decision, at most once. An unknown id raises `UnknownDecisionError`."""
        now, state = _check_time(now), self._state
        if decision_id is None:
            raise UnknownDecisionError("decision_id is None. A no-fill has no id and no click.")
        with self._lock:
            number = verify_signed_id(decision_id, self._id_key, state.get_end(), state.get_time)
            if number is None:
                raise UnknownDecisionError.create(decision_id)
            return state.record_click(now, number)

    def revoke(
        self,
        source: Source | Iterable[Source] | None = None,
        *,
        fingerprint: str | Iterable[str] | None = None,
        now: float | None = None,
    ) -> int:
        """Credit and unlearn the clicks of one or many sources, and ignore them from now on.

        Returns the number of clicks that are credited. `fingerprint` is an alternative to
        `source`, from `get_status` or the ledger.
        """
        keys, now = self._hasher.resolve_keys(source, fingerprint), _check_time(now)
        with self._lock:
            return self._state.revoke_sources(now, keys)

    def add_advertiser(self, name: str, *, owner: str | None = None, paused: bool = False) -> None:
        """Add an advertiser, or restore a removed one with its statistics and its owner."""
        name, paused = check_name("Advertiser", name), check_flag("paused", paused)
        with self._lock:
            self._state.add_advertiser(name, owner, "paused" if paused else "active")

    def pause_advertiser(self, name: str) -> None:
        """Stop showing an advertiser. Its pending clicks are still charged."""
        self._change_state(name, "paused")

    def resume_advertiser(self, name: str) -> None:
        self._change_state(name, "active")

    def remove_advertiser(self, name: str) -> None:
        """As `pause_advertiser`, and drop it from `advertisers`. Its account remains."""
        self._change_state(name, "removed")

    def set_spending_cap(self, name: str, amount: Amount | str | None) -> None:
        """Limit the total charges of an advertiser or an owner. None removes the cap."""
        with self._lock:
            self._state.set_cap(name, amount)

    def accounts(self) -> dict[str, Account]:
        """Each advertiser's impressions, clicks and charges so far."""
        with self._lock:
            return reports.get_accounts(self._state)

    def get_status(self) -> Status:
        """The advertisers with their exact totals, the caps, and the excluded sources."""
        with self._lock:
            return reports.get_status(self._state)

    def get_ledger(self, start: int = 0, limit: int | None = None) -> list[LedgerEntry]:
        """Up to `limit` billing entries, from number `start` or the first that is kept."""
        return list(self.iterate_ledger(start, limit))

    def iterate_ledger(self, start: int = 0, limit: int | None = None) -> Iterator[LedgerEntry]:
        """As `get_ledger`, one entry at a time. Later calls do not affect the iterator."""
        start = check_count("start", start)
        limit = MAX_INTEGER if limit is None else check_count("limit", limit)
        with self._lock:
            return reports.iterate_ledger(self._state, start, limit, self._id_key)

    def export_ledger(self, path: str | os.PathLike[str], start: int = 0) -> None:
        """Atomically write `get_ledger` as a CSV file that is safe to open in a spreadsheet."""
        write_ledger(self.iterate_ledger(start), path)

    def trim_ledger(self, stop: int) -> None:
        """Discard the entries before number `stop`. Their charges can no longer be credited."""
        with self._lock:
            self._state.ledger.discard_entries(check_count("stop", stop))

    def estimates(self) -> FloatTable:
        """The estimated click table, which `settle` takes; without experts, the click rates."""
        with self._lock:
            return self._state.sync().mechanism.get_estimates()

    def to_bytes(self) -> bytes:
        """The whole state. It holds the seed and the secret, so hide it from bidders."""
        return self._to_archive().to_bytes()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write `to_bytes` to a file that only its owner can read."""
        self._to_archive().save(path)

    @classmethod
    def from_bytes(cls, content: bytes, experts: object = None) -> Self:
        """The saved auction. Experts that are code are not saved: pass them again."""
        origin = "The content"
        archive = parse_archive(content, saving.KIND, saving.VERSION, origin)
        return cls._from_archive(archive, experts, origin)

    @classmethod
    def load(cls, path: str | os.PathLike[str], experts: object = None) -> Self:
        """As `from_bytes`, from a file."""
        archive = load_archive(path, saving.KIND, saving.VERSION)
        return cls._from_archive(archive, experts, str(path))

    def __repr__(self) -> str:
        return (
            f"<Auction {self.mechanism.spec}: {len(self.advertisers):,} advertisers, "
            f"{self.rounds:,} rounds>"
        )

    def _change_state(self, name: str, new_state: AdvertiserState) -> None:
        with self._lock:
            self._state.change_state(name, new_state)

    def _to_archive(self) -> Archive:
        with self._lock:
            header = saving.create_header(self._state) | {"secret": self._secret.hex()}
            return Archive(saving.KIND, saving.VERSION, header, saving.export_arrays(self._state))

    @classmethod
    def _from_archive(cls, archive: Archive, experts: object, origin: str) -> Self:
        with convert_load_errors(origin):
            header = migrate_auction_header(archive.header, archive.version)
            experts = saving.restore_experts(header, experts)
            secret = bytes.fromhex(header["secret"])
            auction = cls(experts=experts, secret=secret, **header["arguments"])
            saving.restore_state(auction._state, header, archive)
        return auction


def _check_time(now: float | None) -> float:
    if now is None:
        return time.time()
    return now if type(now) is float and math.isfinite(now) else check_number("now", now)
