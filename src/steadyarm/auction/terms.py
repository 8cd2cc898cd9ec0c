"""Validation of the terms of sale, which simulated and live auctions share."""

import re
import reprlib
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from steadyarm.auction.advertisers import check_amount, check_name
from steadyarm.core.checks import check_numbers
from steadyarm.core.errors import InputError, make_unknown_error

MAX_SLOTS = 32
DEFAULT_PRICE_DECIMALS = 9

_DECIMAL_STRING = re.compile(r"-?[0-9]+(\.[0-9]+)?")

type Amount = float | Decimal


def check_mapping(parameter: str, given: object, names: Collection[str]) -> dict[str, Any]:
    """`given` as a dict whose keys are among `names`. None is an empty one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{parameter} must be a mapping by name, got {reprlib.repr(given)}.")
    known = names if isinstance(names, Mapping) or not given else set(names)
    for name in given or ():
        if name not in known:
            raise make_unknown_error(f"name in {parameter}", name, sorted(known))
    return dict(given or {})


def resolve_owners(given: object, names: Sequence[str]) -> list[str]:
    """Each advertiser's owner. An advertiser without one is its own."""
    owners = check_mapping("owners", given, names)
    return [check_name("Owner", owners.get(name, name)) for name in names]


def check_spending_caps(given: object, holders: Collection[str]) -> dict[str, Decimal]:
    """A cap covers the advertiser of its name, and the advertisers whose owner has that name."""
    caps = check_mapping("spending_caps", given, holders)
    return {name: _check_cap(name, cap) for name, cap in caps.items()}


def _check_cap(name: str, cap: object) -> Decimal:
    """A `Decimal` or a decimal string keeps all its digits, since a float could round it up."""
    if isinstance(cap, str) and _DECIMAL_STRING.fullmatch(cap):
        cap = Decimal(cap)
    amount = check_amount(f'The spending cap of "{name}"', cap)
    return cap if isinstance(cap, Decimal) else convert_to_decimal(amount)


def check_position_effects(given: object) -> tuple[float, ...]:
    effects = check_numbers("position_effects", given).tolist()
    if not 1 <= len(effects) <= MAX_SLOTS:
        raise InputError(f"position_effects must have 1 to {MAX_SLOTS} slots, got {len(effects)}.")
    if effects != sorted(effects, reverse=True) or effects[0] > 1 or effects[-1] < 1e-6:
        raise InputError(
            f"position_effects must descend, from at most 1 to at least 1e-06, got {effects}."
        )
    return tuple(effects)


def convert_to_decimal(amount: float) -> Decimal:
    """The shortest decimal that denotes this float, so that 0.1 is one tenth."""
    return Decimal(repr(amount))
