"""Replaces the keys of erased sources in logged events."""

import json

import sqlalchemy as sql

from steadyarm.storage.event import Event
from steadyarm.storage.history import Scan, scan_events
from steadyarm.storage.logs import Log
from steadyarm.storage.schema import events

#: The fields of a decision's detail that may describe its source, and that a replay can do without.
PERSONAL_FIELDS = ("key", "context")


def scan_sources(connection: sql.Connection, log: Log, keys: list[int]) -> Scan:
    # Literals, because the number of bound parameters is limited.
    literals = sql.bindparam(None, keys, sql.BigInteger, literal_execute=True)
    return scan_events(connection, log, events.c.source.in_(literals) | (events.c.kind == "revoke"))


def erase_detail(detail: str) -> str | None:
    """The detail of an erased source's decision. Its replay is undone by the revocation."""
    fields = json.loads(detail)
    if isinstance(fields, dict):
        fields = {name: value for name, value in fields.items() if name not in PERSONAL_FIELDS}
    return json.dumps(fields, separators=(",", ":")) if fields else None


def pseudonymize_event(pseudonyms: dict[int, int], event: Event) -> Event:
    if event.source in pseudonyms:
        detail = event.detail and erase_detail(event.detail)
        return event._replace(source=pseudonyms[event.source], detail=detail)
    if event.kind == "revoke" and event.detail:
        keys = [pseudonyms.get(key, key) for key in json.loads(event.detail)]
        return event._replace(detail=json.dumps(keys))
    return event
