"""The advertisers of a live auction. A removed one keeps its index and its statistics."""

import operator
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from steadyarm.auction.advertisers import Advertisers, Bids, is_plain
from steadyarm.auction.live.results import AdvertiserState
from steadyarm.auction.terms import resolve_owners
from steadyarm.core.checks import check_choice
from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError


class AdvertiserRegistry(Advertisers):
    """Bids are required of the active advertisers, and ignored for the others."""

    def __init__(self, names: Iterable[str], owners: object) -> None:
        super().__init__(names)
        self.owners = resolve_owners(owners, self.names)
        self.states: list[AdvertiserState] = ["active"] * len(self.names)
        self._inactive_bids: dict[str, float] = {}
        self._create_accessors()

    def __contains__(self, name: str) -> bool:
        return name in self._indices

    def append(self, name: str, owner: str) -> None:
        """Add an active advertiser, which the caller has validated."""
        self._indices[name] = len(self.names)
        self.names, self.owners = [*self.names, name], [*self.owners, owner]
        self.states.append("active")
        self._create_accessors()

    def write_bids(self, given: Bids, bids: Floats) -> None:
        """As `check_amounts`, except that the caller must test the range of the `bids`."""
        try:
            if type(given) is dict and len(given) == len(self.names) > 1:
                amounts = self._get_by_names(given)
            else:
                amounts = self._convert_to_list(given, "bid")
            if is_plain(amounts):
                self._pack_into(bids, 0, *amounts)
                return
        except KeyError, OverflowError, struct.error:
            pass
        bids[:] = self.check_amounts(given)

    def list_current(self) -> list[str]:
        """The advertisers that have not been removed."""
        return [name for name, x in zip(self.names, self.states, strict=True) if x != "removed"]

    def set_state(self, index: int, state: AdvertiserState) -> None:
        self.states[index] = check_choice("state", state, get_args(AdvertiserState.__value__))
        self._inactive_bids[self.names[index]] = 0.0
        if state == "active":
            del self._inactive_bids[self.names[index]]

    def _create_accessors(self) -> None:
        self._get_by_names = operator.itemgetter(*self.names)
        self._pack_into = struct.Struct(f"{len(self.names)}d").pack_into

    def _convert_to_list(self, given: object, kind: str) -> list[Any]:
        if not self._inactive_bids:
            return super()._convert_to_list(given, kind)
        if not isinstance(given, Mapping):
            amounts: Sequence[Any] = super()._convert_to_list(given, kind)
            if len(amounts) != len(names := self.list_current()):
                raise InputError(f"There are {len(names)} advertisers but {len(amounts)} {kind}s.")
            given = dict(zip(names, amounts, strict=True))
        return super()._convert_to_list({**self._inactive_bids, **given}, kind)
