"""Search and pagination, which bound the size of a page for any number of experiments or arms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from steadyarm.live.results import ArmSummary, Summary

PAGE_SIZE = 50


class _ListingQuery(BaseModel):
    search: str = ""
    page: int = 1


ListingQuery = Annotated[_ListingQuery, Query()]


@dataclass(frozen=True)
class Listing[Item]:
    """`items` is page number `page` of the `match_count` items whose name contains `search`."""

    items: list[Item]
    search: str
    match_count: int
    page: int
    page_count: int


def select_page[Item](
    items: list[Item], get_name: Callable[[Item], str], query: ListingQuery
) -> Listing[Item]:
    search = query.search.strip().casefold()
    matches = [item for item in items if search in get_name(item).casefold()]
    page_count = max(-(-len(matches) // PAGE_SIZE), 1)
    page = min(max(query.page, 1), page_count)
    selected = matches[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    return Listing(selected, query.search, len(matches), page, page_count)


def select_arms(
    summary: Summary, query: ListingQuery, first_arm: str | None
) -> Listing[tuple[int, ArmSummary]]:
    """The arms with their indices: `first_arm`, the other active ones by traffic, then the rest."""
    ranked = sorted(
        enumerate(summary.arms),
        key=lambda item: (item[1].name != first_arm, not item[1].active, -item[1].decisions),
    )
    return select_page(ranked, lambda item: item[1].name, query)
