import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from steadyarm.cli import options
from steadyarm.cli.arms import parse_filters, parse_numbers
from steadyarm.core.errors import InputError
from steadyarm.core.text import wrap_paragraph
lazy from steadyarm.auction.comparison import IDENTITY_LIMITS, compare
lazy from steadyarm.auction.reading import read_market


def _make_option(help_text: str, metavar: str = "COLUMN") -> Any:
    return Option(metavar=metavar, help=help_text)


def _parse_caps(items: list[str]) -> dict[str, float]:
    caps: dict[str, float] = {}
    for item in items:
        name, _, text = item.rpartition("=")
        try:
            cap = float(text)
        except ValueError:
            raise InputError(f'--spending-cap takes NAME=AMOUNT, not "{item}".') from None
        if name in caps:
            raise InputError(f'--spending-cap is given twice for "{name}".')
        caps[name] = cap
    return caps


def _parse_periods(items: list[str]) -> dict[str, list[tuple[int, int]]]:
    periods: dict[str, list[tuple[int, int]]] = {}
    for item in items:
        name, _, text = item.rpartition("=")
        if text.count(":") != 1:
            raise InputError(f'--active takes NAME=START:STOP, not "{item}".')
        start, stop = map(options.parse_integer, text.split(":"))
        periods.setdefault(name, []).append((start, stop))
    return periods


def run_auction(
    file: Annotated[Path, Argument(help="A row for each advertiser, or each in each context.")],
    *,
    advertiser: Annotated[str | None, _make_option("The column of advertiser names.")] = None,
    value: Annotated[str | None, _make_option("The column of values per click.")] = None,
    rate: Annotated[str | None, _make_option("The column of click rates.")] = None,
    clicks: Annotated[str | None, _make_option("With --impressions, instead of --rate.")] = None,
    impressions: Annotated[str | None, _make_option("With --clicks, instead of --rate.")] = None,
    context: Annotated[str | None, _make_option("The column of contexts.")] = None,
    share: Annotated[str | None, _make_option("The column of each context's traffic.")] = None,
    owner: Annotated[str | None, _make_option("The column of advertisers' owners.")] = None,
    where: Annotated[
        list[str] | None, _make_option("Keep these rows only.", "COLUMN=VALUE")
    ] = None,
    decimal: Annotated[str | None, _make_option("The file's decimal mark.", ".|,")] = None,
    sheet: Annotated[str | None, _make_option("The sheet of a workbook.", "NAME")] = None,
    encoding: Annotated[str | None, _make_option("The file's encoding.", "NAME")] = None,
    reserve_price: Annotated[float, Option(help="The minimum price of a click.")] = 0.0,
    position_effects: Annotated[
        str, _make_option("Each slot's multiplier of the click rate, as in 1,0.6.", "NUMBERS")
    ] = "1",
    spending_cap: Annotated[
        list[str] | None, _make_option("Of an advertiser or owner. Can be repeated.", "NAME=AMOUNT")
    ] = None,
    active: Annotated[
        list[str] | None,
        _make_option(
            "Show an advertiser in these rounds only. Can be repeated.", "NAME=START:STOP"
        ),
    ] = None,
    mechanism: Annotated[
        list[str] | None, _make_option("Can be repeated. [default: all]", "SPEC")
    ] = None,
    attack: Annotated[
        list[str] | None, _make_option("Can be repeated. [default: four kinds]", "SPEC")
    ] = None,
    target: Annotated[
        str | None, _make_option("The attacking bidder. [default: the second best]", "NAME")
    ] = None,
    budget: Annotated[
        float | None,
        Option(help="Each attack's budget. [default: 0.2% of the horizon; 1% in the search]"),
    ] = None,
    search: Annotated[
        bool, Option(help="Search for each mechanism's most profitable fraud.")
    ] = True,
    bidders: Annotated[
        str, _make_option("Also best-responding, or alpha-rational:alpha=A.", "SPEC")
    ] = "truthful",
    visible_context: Annotated[
        bool, Option("--visible-context", help="Bidders see the context before they bid.")
    ] = False,
    horizon: options.Horizon = 1_000_000,
    runs: options.Runs = 10,
    seed: options.Seed = 1,
    workers: options.Workers = None,
    plugin: options.Plugins = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare pay-per-click auctions on your advertisers, with and without click fraud."""
    options.load_plugins(plugin)
    market, notes = read_market(
        file,
        advertiser=advertiser,
        value=value,
        rate=rate,
        clicks=clicks,
        impressions=impressions,
        context=context,
        share=share,
        owner=owner,
        where=parse_filters(where),
        decimal=decimal,
        sheet=sheet,
        encoding=encoding,
    )
    print(*map(wrap_paragraph, notes), sep="\n", end="\n\n", file=sys.stderr)
    comparison = compare(
        market,
        horizon,
        mechanisms=mechanism or None,
        attacks=attack or None,
        target=target,
        budget=budget,
        identity_limits=IDENTITY_LIMITS if search else (),
        reserve_price=reserve_price,
        position_effects=parse_numbers("--position-effects", position_effects),
        spending_caps=_parse_caps(spending_cap or []),
        active_rounds=_parse_periods(active or []),
        bidders=bidders,
        visible_context=visible_context,
        runs=runs,
        seed=seed,
        workers=workers,
    )
    if as_json:
        options.print_json(comparison.summary())
    else:
        print(comparison)
