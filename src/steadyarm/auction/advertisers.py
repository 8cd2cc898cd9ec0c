"""Advertisers' names, and validation of their bids."""

import math
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.core.checks import MAX_ARMS, check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError, make_unknown_error

#: Far above any price in any currency, and low enough that no sum of bids times clicks overflows.
MAX_BID = 1e100

_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_TYPES = frozenset([float, int, np.float64])

#: A bid for each advertiser: by name, or in the advertisers' order.
type Bids = Mapping[str, float] | ArrayLike


class Advertisers:
    """A fixed list of unique names."""

    def __init__(self, names: Iterable[str]) -> None:
        if isinstance(names, str | bytes | set | frozenset) or not isinstance(names, Iterable):
            raise InputError(f"advertisers must be a list of names, got {reprlib.repr(names)}.")
        given = list(names)
        check_advertiser_count(len(given))
        self.names = [check_name("Advertiser", name) for name in given]
        self._indices = {name: index for index, name in enumerate(self.names)}
        if len(self._indices) < len(given):
            name, count = Counter(given).most_common(1)[0]
            raise InputError(f'{count} advertisers are named "{name}". Names must be unique.')

    def __len__(self) -> int:
        return len(self.names)

    def get_index(self, advertiser: object) -> int:
        """The index of an advertiser that is given by name or by index."""
        if isinstance(advertiser, str):
            if advertiser not in self._indices:
                raise make_unknown_error("advertiser", advertiser, self.names)
            return self._indices[advertiser]
        index = int(advertiser) if isinstance(advertiser, int | np.integer) else -1
        if 0 <= index < len(self) and not isinstance(advertiser, bool):
            return index
        raise InputError(
            f"{reprlib.repr(advertiser)} is not an advertiser. Give a name, or an index from 0 to "
            f"{len(self) - 1}."
        )

    def check_amounts(self, given: Bids, kind: str = "bid") -> Floats:
        """One amount of money for each advertiser, validated and in index order."""
        amounts = self._convert_to_list(given, kind)
        if len(amounts) != len(self.names):
            raise InputError(f"There are {len(self)} advertisers but {len(amounts)} {kind}s.")
        # A NaN fails the test of the sum.
        if (
            is_plain(amounts)
            and min(amounts) >= 0
            and max(amounts) <= MAX_BID
            and sum(amounts) >= 0
        ):
            return np.array(amounts, np.float64)
        pairs = zip(self.names, amounts, strict=True)
        return np.array([check_amount(f'The {kind} of "{name}"', x) for name, x in pairs])

    def _convert_to_list(self, given: object, kind: str) -> list[Any]:
        if type(given) is list:
            return given
        if type(given) is dict or isinstance(given, Mapping):
            if given.keys() != self._indices.keys():
                for name in given:
                    if name not in self._indices:
                        raise make_unknown_error("advertiser", name, self.names)
                missing = next(name for name in self.names if name not in given)
                raise InputError(f'"{missing}" has no {kind}. Every active advertiser needs one.')
            return [given[name] for name in self.names]
        if isinstance(given, Sequence) and not isinstance(given, str | bytes):
            return list(given)
        if hasattr(given, "__array__") and (array := np.asarray(given)).ndim == 1:
            return list(array.tolist())
        raise InputError(
            f"{kind}s must be a list of numbers, or map names to them, got {reprlib.repr(given)}."
        )


def is_plain(amounts: Iterable[object]) -> bool:
    """Whether only the range of these amounts remains to be validated."""
    return _PLAIN_TYPES.issuperset(map(type, amounts))


def check_advertiser_count(count: int) -> None:
    if not 1 <= count <= MAX_ARMS:
        raise InputError(f"There must be 1 to {MAX_ARMS:,} advertisers, got {count:,}.")


def check_name(kind: str, name: object) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"{kind} name {reprlib.repr(name)} is not a non-empty string.")
    if not name.isascii() and _SURROGATE.search(name):
        raise InputError(f"{kind} name {reprlib.repr(name)} is not valid Unicode.")
    return str(name)


def check_amount(parameter: str, amount: object) -> float:
    """An amount of money. That is often a `Decimal`, which is not a `numbers.Real`."""
    if isinstance(amount, Decimal):
        amount = math.nan if amount.is_nan() else float(amount)
    return check_number(parameter, amount, at_least=0, at_most=MAX_BID)
