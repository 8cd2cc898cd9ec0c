"""The keys of visitors, accounts and addresses. Only these keyed hashes are kept."""

import hashlib
import numbers
import re
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from uuid import UUID

from steadyarm.core.errors import InputError
from steadyarm.core.text import shorten_name

type Source = (
    str
    | bytes
    | int
    | Decimal
    | UUID
    | IPv4Address
    | IPv6Address
    | IPv4Network
    | IPv6Network
    | Enum
)

#: The key of a decision that has no source.
ANONYMOUS = 0
#: The bytes of the digest from which a key is taken.
KEY_SIZE = 8

#: A source of these types is hashed as its string.
TEXT_TYPES = (UUID, IPv4Address, IPv6Address, IPv4Network, IPv6Network)
_from_bytes = int.from_bytes


class SourceHasher:
    def __init__(self, secret: bytes) -> None:
        self._create_hash = hashlib.blake2b(key=secret, digest_size=KEY_SIZE).copy

    def compute_key(self, source: object, parameter: str = "source") -> int:
        """A 63-bit key that is never `ANONYMOUS`. 17 and "17" are one source."""
        digest = self._create_hash()
        if type(source) is str and source and source.isascii():
            digest.update(source.encode())
        else:
            digest.update(encode_source(source, parameter))
        return _from_bytes(digest.digest()) >> 1 or 1

    def resolve_keys(self, sources: object, fingerprints: object) -> list[int]:
        """Each argument is None, one value or an iterable of values."""
        if (sources is None) == (fingerprints is None):
            raise InputError("Pass exactly one of source and fingerprint.")
        given = fingerprints if sources is None else sources
        is_single = isinstance(given, (str, bytes, bytearray, Enum, *TEXT_TYPES))
        values = given if isinstance(given, Iterable) and not is_single else [given]
        return list(map(_parse_fingerprint if sources is None else self.compute_key, values))


def format_fingerprint(key: int) -> str:
    return f"{key:016x}"


def _parse_fingerprint(fingerprint: object) -> int:
    if isinstance(fingerprint, str) and re.fullmatch("(?!0{16})[0-7][0-9a-f]{15}", fingerprint):
        return int(fingerprint, 16)
    raise InputError(
        f"fingerprint {shorten_name(repr(fingerprint))} is not one from an agent's summary, or "
        "from an auction's status or ledger. Those have 16 hexadecimal digits."
    )


def encode_source(source: object, parameter: str = "source") -> bytes:
    if type(source) is int:
        return b"%d" % source
    match source:
        case str() if source:
            return source.encode(errors="surrogatepass")
        case bytes() | bytearray() if source:
            return bytes(source)
        case Enum():
            return encode_source(source.value, parameter)
        case numbers.Integral() if not isinstance(source, bool):
            return b"%d" % int(source)
        case Decimal() if source.is_finite() and source == source.to_integral_value():
            return format(source.to_integral_value(), "f").encode()
        case _ if isinstance(source, TEXT_TYPES):
            return str(source).encode()
    raise InputError(
        f"{parameter} must be a non-empty string, bytes, an integer, a UUID, an IP address or "
        f"network, or an enum member, not {shorten_name(repr(source))}. "
        "Omit it if it is unknown."
    )
