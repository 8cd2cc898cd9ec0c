"""A market from a user's table: a row for each advertiser, or for each in each context."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from steadyarm.auction.advertisers import MAX_BID
from steadyarm.auction.market import Market, MarketReading, check_market_size
from steadyarm.core.compiled import Floats
from steadyarm.tables import Role, Source, Table, open_table
from steadyarm.tables.messages import format_list, format_number, format_row_numbers, quote_text

_DEFAULT_COLUMN_NAMES = {
    "advertiser": ("advertiser, advertiser name, bidder", "ad, ad name, campaign, name, arm"),
    "value": ("value, value per click, click value", "bid, max cpc, max bid"),
    "rate": ("click rate, ctr, click-through rate, click probability, rate",),
    "clicks": ("clicks",),
    "impressions": ("impressions, impr, views",),
    "context": ("context", "segment, audience, device, placement"),
    "share": ("share, context share, traffic share, share of traffic, traffic, visits, weight",),
    "owner": ("owner",),
}


def read_market(
    source: Source,
    *,
    advertiser: str | None = None,
    value: str | None = None,
    rate: str | None = None,
    clicks: str | None = None,
    impressions: str | None = None,
    context: str | None = None,
    share: str | None = None,
    owner: str | None = None,
    where: Mapping[str, object] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MarketReading:
    """Read a file or frame. A column that is not named here is found by its default names.

    Args:
        advertiser, value: the columns of names and of values per click.
        rate: the column of click rates; without one, `clicks` over `impressions`.
        context: the column of contexts, if there are any.
        share: the column of each context's traffic, in any unit; equal without one.
        owner: the column of owners, if advertisers share one.
        where, decimal, sheet, encoding: as for `steadyarm.read_arms`.
    """
    given = (advertiser, value, rate, clicks, impressions, context, share, owner)
    roles = {
        key: Role(key, defaults, name, varies=key in ("advertiser", "context"))
        for (key, defaults), name in zip(_DEFAULT_COLUMN_NAMES.items(), given, strict=True)
    }
    table = open_table(
        source, list(roles.values()), where=where, decimal=decimal, sheet=sheet, encoding=encoding
    )
    columns = _find_columns(table, roles)
    rows = _read_rows(table, columns)
    names = rows["advertiser"].unique(maintain_order=True).to_list()
    contexts = rows["context"].unique(maintain_order=True).to_list()
    check_market_size(len(contexts), len(names))
    market = Market(
        _get_unique_values(table, rows, "advertiser", "value", columns["value"]),
        _tabulate_rates(table, rows, names, contexts),
        names=names,
        contexts=contexts,
        shares=_get_shares(table, rows, columns),
        owners=_get_owners(table, rows, columns),
    )
    used = format_list(f"{quote_text(column)} as the {key}" for key, column in columns.items())
    return MarketReading(market, [f"Read {used}.", *table.notes])


def _find_columns(table: Table, roles: dict[str, Role]) -> dict[str, str]:
    has_counts = roles["clicks"].given or roles["impressions"].given
    if has_counts and roles["rate"].given:
        raise table.make_error("give --rate, or --clicks and --impressions, but not both.")
    if not has_counts and table.find_column(roles["rate"]) is None:
        has_counts = table.find_column(roles["clicks"])
    required = ["advertiser", "value", *(["clicks", "impressions"] if has_counts else ["rate"])]
    columns = {key: table.require(roles[key]) for key in required}
    for key in ("context", "share"):
        if (column := table.find_column(roles[key])) is None:
            break
        columns[key] = column
    if (column := table.find_column(roles["owner"])) is not None:
        columns["owner"] = column
    if roles["share"].given and "share" not in columns:
        raise table.make_error("--share requires contexts. Select their column with --context.")
    return columns


def _read_rows(table: Table, columns: dict[str, str]) -> pl.DataFrame:
    """The rows that describe an advertiser, each with a context and a rate."""

    def select_columns(*keys: str) -> dict[str, str]:
        return {key: columns[key] for key in keys if key in columns}

    rows = table.read(
        names=select_columns("advertiser", "context", "owner"),
        counts=select_columns("clicks", "impressions"),
        numbers=select_columns("value", "rate", "share"),
    )
    if totals := rows.filter("says_total")["row"].to_list():
        table.notes.append(f"Skipped {format_row_numbers(totals)}: labelled as a total.")
    rows = rows.filter(~pl.col("says_total"))
    # A value, share or owner is often written once, in the first of the rows that it applies to.
    for key in (key for key in columns if key not in ("value", "share", "owner")):
        for row in rows.filter(pl.col(key).is_null())["row"].head(1):
            column = quote_text(columns[key])
            raise table.make_error(f"{column} is empty. Fill it in, or drop the row.", row)
    for key, column in select_columns("value", "rate", "clicks", "impressions", "share").items():
        maximum = 1 if key == "rate" else MAX_BID
        invalid = rows.filter(~pl.col(key).is_between(0, maximum))
        for row, number in invalid["row", key].head(1).rows():
            hint = ' Write a percentage with its sign, as in "2.5%".' if key == "rate" else ""
            problem = f"{quote_text(column)} is {format_number(number)}"
            raise table.make_error(f"{problem}, but must lie between 0 and {maximum:g}.{hint}", row)
    if "clicks" in columns:
        rows = rows.with_columns(rate=pl.col("clicks") / pl.col("impressions"))
        for row, *counts in rows.filter(pl.col("rate") > 1)["row", "clicks", "impressions"].rows():
            problem = "{} clicks in {} impressions give no click rate. Fix the row."
            raise table.make_error(problem.format(*map(format_number, counts)), row)
    return rows if "context" in columns else rows.with_columns(context=pl.lit("all"))


def _get_unique_values(
    table: Table, rows: pl.DataFrame, group: str, key: str, column: str
) -> Floats:
    """Each group's number in the column `key`, on which all of its rows must agree."""
    rows = rows.with_columns(first=pl.col(key).drop_nulls().first().over(group))
    for row, name in rows.filter(pl.col("first").is_null())["row", group].head(1).rows():
        raise table.make_error(f"{quote_text(name)} has no {quote_text(column)}. Fill it in.", row)
    differing = rows.filter(pl.col(key) != pl.col("first"))["row", group, key, "first"]
    for row, name, number, first in differing.head(1).rows():
        raise table.make_error(
            f"{quote_text(column)} of {quote_text(name)} is {format_number(number)} here and "
            f"{format_number(first)} above. Give each {group} one {key}.",
            row,
        )
    return rows.unique(group, keep="first", maintain_order=True)["first"].to_numpy()


def _get_shares(table: Table, rows: pl.DataFrame, columns: dict[str, str]) -> Floats | None:
    if "share" in columns:
        return _get_unique_values(table, rows, "context", "share", columns["share"])
    if "context" in columns:
        table.notes.append("Contexts are equally frequent. Select a traffic column with --share.")
    return None


def _get_owners(table: Table, rows: pl.DataFrame, columns: dict[str, str]) -> dict[str, str]:
    owners: dict[str, str] = {}
    if "owner" in columns:
        for row, name, owner in rows["row", "advertiser", "owner"].drop_nulls().rows():
            if owners.setdefault(name, owner) != owner:
                raise table.make_error(
                    f"The owner of {quote_text(name)} is {quote_text(owner)} here and "
                    f"{quote_text(owners[name])} above. Give each advertiser one owner.",
                    row,
                )
    return owners


def _tabulate_rates(
    table: Table, rows: pl.DataFrame, names: list[str], contexts: list[str]
) -> Floats:
    duplicates = rows.filter(~pl.struct("advertiser", "context").is_first_distinct())
    for row, name in duplicates["row", "advertiser"].head(1).rows():
        raise table.make_error(
            f"{quote_text(name)} is duplicated. Keep one row for each advertiser and context, and "
            "select the context column with --context or filter the rows with --where.",
            row,
        )
    rates = np.full((len(contexts), len(names)), np.nan)
    indices = (
        rows[key].cast(pl.Enum(labels)).to_physical().to_numpy()
        for key, labels in (("context", contexts), ("advertiser", names))
    )
    rates[tuple(indices)] = rows["rate"].to_numpy()
    for context, advertiser in np.argwhere(np.isnan(rates))[:1]:
        raise table.make_error(
            f"{quote_text(names[advertiser])} has no row for {quote_text(contexts[context])}. "
            "Add one, even with a rate of 0."
        )
    return rates
