"""A comparison of mechanisms in one market, with and without fraud."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypedDict, Unpack

from numpy.typing import ArrayLike

from steadyarm.attacks import Attack
from steadyarm.auction.bidders import Bidders
from steadyarm.auction.delivery import ActiveRounds
from steadyarm.auction.fraud_search import BestFraud, find_best_fraud
from steadyarm.auction.market import Market, MarketReading, resolve_market
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.result import AuctionResult
from steadyarm.auction.simulation import simulate
from steadyarm.auction.terms import Amount, check_position_effects
from steadyarm.core.checks import MAX_HORIZON, check_count, check_number
from steadyarm.core.errors import InputError
from steadyarm.core.progress import show_progress
from steadyarm.core.text import format_amount, format_table, shorten_name, wrap_paragraph

MECHANISMS = (
    "calibrated-contextual",
    "calibrated",
    "contextual",
    "context-free",
    "explore-then-commit",
    "ucb",
    "perfect-information",
)
#: The limits on the bots' identities for which the most profitable fraud is searched.
IDENTITY_LIMITS = (20, None)

_DEFAULT_BUDGET_FRACTION = 0.002
_MAX_LISTED_ADVERTISERS = 12
# For the progress bar: the approximate time of a fraud search, in simulations of a scenario.
_SEARCH_COST = 4
_TRUTHFULNESS_LABELS = {"exact": "yes", "approximate": "nearly", "none": "no"}


class Terms(TypedDict, total=False):
    """The terms of sale, as keyword arguments of `simulate`."""

    reserve_price: Amount
    spending_caps: Mapping[str, Amount] | None
    position_effects: ArrayLike
    active_rounds: ActiveRounds | None


class Scenario(NamedTuple):
    """One kind of fraud, or none, and each mechanism's result under it."""

    name: str
    description: str
    results: list[AuctionResult]
    attack: Attack | str | None
    target: int


@dataclass(frozen=True, repr=False)
class Comparison:
    """The first scenario has no fraud. Print it for tables."""

    scenarios: list[Scenario]
    #: For each limit on the bots' identities, each mechanism's most profitable fraud found.
    best_frauds: dict[int | None, list[BestFraud]]

    def summary(self) -> dict[str, Any]:
        """A row for each scenario and mechanism, as JSON-serializable values."""
        config = self.scenarios[0].results[0].plan
        return {
            "advertisers": config.market.names,
            "values": config.market.values.tolist(),
            "contexts": list(map(str, config.market.contexts)),
            "shares": config.market.shares.tolist(),
            "click_rates": config.market.click_rates.tolist(),
            "experts": len(config.experts),
            "rows": [
                {"fraud": scenario.name} | result.summary()
                for scenario in self.scenarios
                for result in scenario.results
            ],
            "best_frauds": [
                {"max_identities": limit} | best.summary()
                for limit, frauds in self.best_frauds.items()
                for best in frauds
            ],
        }

    def __str__(self) -> str:
        first = self.scenarios[0].results[0]
        config, market = first.plan, first.plan.market
        parts = [
            wrap_paragraph(
                f"Advertisers: {len(market.names):,}. Contexts: {len(market.contexts):,}. "
                f"Experts: {len(config.experts):,}. Means of {config.runs:,} runs of "
                f"{config.horizon:,} rounds, seed {config.seed}. Regret is the welfare lost "
                f"against the best expert, whose welfare is {format_amount(first.best_welfare)}. "
                "The misreport gain is the most that any advertiser could gain by not bidding its "
                "value, per 1,000 rounds, averaged over the run."
            )
        ]
        for scenario in self.scenarios:
            parts.append(
                f"{wrap_paragraph(scenario.description)}\n{_format_mechanism_table(scenario)}"
            )
        parts += [_format_frauds(limit, frauds) for limit, frauds in self.best_frauds.items()]
        title = f"Each advertiser's utility under {config.mechanism.spec}, by kind of fraud:"
        parts.append(f"{title}\n{self._format_utility_table()}")
        parts += [
            wrap_paragraph(
                f"{result.plan.mechanism.spec} is not truthful. {result.truthfulness.reason}"
            )
            for result in self.scenarios[0].results
            if result.truthfulness.level == "none"
        ]
        return "\n\n".join(parts)

    __repr__ = __str__

    def _format_utility_table(self) -> str:
        market = self.scenarios[0].results[0].plan.market
        utilities = [scenario.results[0].utility.mean(axis=0) for scenario in self.scenarios]
        rows = [["Advertiser", *(scenario.name for scenario in self.scenarios)]]
        for index in market.ranking[:_MAX_LISTED_ADVERTISERS]:
            cells = [format_amount(utility[index]) for utility in utilities]
            rows.append([shorten_name(market.names[index]), *cells])
        return format_table(rows)


def compare(
    market: Market | MarketReading,
    horizon: int = 1_000_000,
    *,
    mechanisms: Sequence[Mechanism | str] | None = None,
    attacks: Sequence[Attack | str] | None = None,
    target: int | str | None = None,
    budget: float | None = None,
    identity_limits: Sequence[int | None] = IDENTITY_LIMITS,
    experts: object = None,
    bidders: Bidders = "truthful",
    visible_context: bool = False,
    runs: int = 10,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    **terms: Unpack[Terms],
) -> Comparison:
    """Simulate each mechanism without fraud and under each attack, all with the same visitors.

    Args:
        mechanisms: by default all that can fill the slots.
        attacks: by default the target inflates its own clicks, drains its best competitor,
            suppresses its competitors' clicks, and corrupts the start of the run.
        target: the advertiser that commits the fraud; the second best by default.
        budget: for each attack, in its threat model's unit; 0.2% of the horizon by default.
            In the search for the most profitable fraud it is the bots, and 1% by default.
        identity_limits: that search runs for each of these; None is no limit.
        Other arguments: as for `simulate`.
    """
    horizon = check_count("horizon", horizon, at_least=1, at_most=MAX_HORIZON)
    market, bot_count = resolve_market(market), budget
    if mechanisms is None:
        has_one_slot = len(check_position_effects(terms.get("position_effects", [1]))) == 1
        members = Mechanism.get_members()
        mechanisms = [x for x in MECHANISMS if has_one_slot or not members[x].uses_experts]
    if budget is None:
        budget = math.ceil(horizon * _DEFAULT_BUDGET_FRACTION)
    budget = check_number("budget", budget, at_least=0)
    if isinstance(mechanisms, str) or isinstance(attacks, str) or not mechanisms:
        raise InputError("mechanisms and attacks must be lists, with at least one mechanism.")
    chosen = [Mechanism.resolve(mechanism) for mechanism in mechanisms]
    attacker = market.resolve_target(target)
    scenarios = [Scenario("none", "Without fraud:", [], None, attacker)]
    if attacks is None:
        scenarios += _create_default_scenarios(market, attacker, budget, horizon)
    for attack in map(Attack.resolve, () if attacks is None else attacks):
        description = (
            f'{attack.spec}, targeting "{shorten_name(market.names[attacker])}", with a budget of '
            f"{format_amount(budget)} under {attack.threat}:"
        )
        scenarios.append(Scenario(attack.spec, description, [], attack, attacker))
    shared: dict[str, Any] = {
        "experts": market.default_experts() if experts is None else experts,
        "bidders": bidders,
        "visible_context": visible_context,
        "budget": budget,
        "runs": runs,
        "seed": secrets.randbits(32) if seed is None else seed,
        "checkpoints": 10,
        "workers": workers,
        "progress": False,
        **terms,
    }
    best_frauds: dict[int | None, list[BestFraud]] = {limit: [] for limit in identity_limits}
    simulation_count = len(scenarios) * len(chosen)
    total_cost = simulation_count + _SEARCH_COST * len(best_frauds) * len(chosen)
    with show_progress("auction", total_cost, progress) as report:

        def report_search(index: int, fraction: float) -> None:
            report(simulation_count + _SEARCH_COST * (index + fraction))

        for done, (scenario, mechanism) in enumerate(product(scenarios, chosen)):
            report(done)
            fraud: dict[str, Any] = {"attack": scenario.attack, "target": scenario.target}
            scenario.results.append(simulate(mechanism, market, horizon, **fraud, **shared))
        searches = product(best_frauds, scenarios[0].results)
        for index, (limit, honest) in enumerate(searches):
            callback = partial(report_search, index)
            best = find_best_fraud(honest, limit, bot_count, workers=workers, on_progress=callback)
            best_frauds[limit].append(best)
    return Comparison(scenarios, best_frauds)


def _create_default_scenarios(
    market: Market, attacker: int, budget: float, horizon: int
) -> list[Scenario]:
    name, size = f'"{shorten_name(market.names[attacker])}"', format_amount(budget)
    spread = f"fake-clicks:share={min(max(budget, 1) / horizon, 1.0):.3g}"
    bots = f"up to {size} bots, spread over the run, click the ad of"
    scenarios = [Scenario("inflate", f"Inflate: {bots} {name}.", [], spread, attacker)]
    for competitor in [index for index in market.ranking if index != attacker][:1]:
        drain = f'Drain: {bots} its competitor "{shorten_name(market.names[competitor])}".'
        suppress = (
            f"Suppress: a tamperer removes the first {size} clicks on the competitors of {name}. "
            "It pays per click, not per round, which the auction's guarantee does not cover."
        )
        scenarios.append(Scenario("drain", drain, [], spread, competitor))
        scenarios.append(Scenario("suppress", suppress, [], "suppress-best:scope=others", attacker))
    start = f"Start: the first {size} visitors are bots that click only the ad of {name}."
    return [*scenarios, Scenario("start", start, [], "fake-clicks", attacker)]


def _format_frauds(limit: int | None, frauds: list[BestFraud]) -> str:
    config = frauds[0].result.plan
    title = (
        f'The most profitable fraud found for "{shorten_name(config.market.names[config.target])}"'
        f", with up to {format_amount(config.budget)} bots from "
        f"{'any number of' if limit is None else f'up to {limit:,}'} identities:"
    )
    rows = [["Mechanism", "Honest\nutility", "Gain", "Margin\n(95%)"]]
    for _, gain, utility, result in frauds:
        cells = map(_format_cell, (utility, gain.mean, gain.high - gain.mean))
        rows.append([result.plan.mechanism.spec, *cells])
    descriptions = [f"{x.result.plan.mechanism.spec}: {x.fraud.describe()}." for x in frauds]
    return "\n".join(
        [wrap_paragraph(title), format_table(rows), *map(wrap_paragraph, descriptions)]
    )


def _format_cell(value: float) -> str:
    return "n/a" if math.isnan(value) else format_amount(value)


def _format_mechanism_table(scenario: Scenario) -> str:
    header = ["Regret", "Margin\n(95%)", "Revenue", "Paid for\nfakes", "Misreport\ngain"]
    rows = [["Mechanism", "Truthful", *header]]
    for result in scenario.results:
        regret, gain = result.mean_regret, 1000 * result.lying_gain_curves.mean()
        statistics = [regret.mean, regret.high - regret.mean, result.revenue.mean()]
        statistics += [result.paid_for_fakes.sum(axis=1).mean(), gain]
        label = _TRUTHFULNESS_LABELS[result.truthfulness.level]
        rows.append([result.plan.mechanism.spec, label, *map(_format_cell, statistics)])
    return format_table(rows, text_columns=2)
