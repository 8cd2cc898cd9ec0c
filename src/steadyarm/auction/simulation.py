import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyarm.attacks import Attack
from steadyarm.auction import terms
from steadyarm.auction.advertisers import check_amount
from steadyarm.auction.bidders import Bidders, Shading, Truthful, resolve_bidders
from steadyarm.auction.config import AuctionConfig
from steadyarm.auction.delivery import ActiveRounds, check_active_rounds
from steadyarm.auction.execution import AuctionExecution, run_config
from steadyarm.auction.experts import resolve_experts
from steadyarm.auction.fraud import DEFAULT_BOT_SHARE, Fraud
from steadyarm.auction.market import Market, MarketReading, resolve_market
from steadyarm.auction.mechanisms import Mechanism
from steadyarm.auction.result import AuctionResult
from steadyarm.auction.visitors import Visitors
from steadyarm.core.checks import MAX_HORIZON, check_count, check_flag
from steadyarm.core.errors import InputError
from steadyarm.simulation.config import SimulationConfig
from steadyarm.simulation.executor import resolve_worker_count

_DEFAULT_REBID_COUNT = 200


def simulate(
    mechanism: Mechanism | str,
    market: Market | MarketReading,
    horizon: int = 100_000,
    *,
    experts: object = None,
    bidders: Bidders = "truthful",
    visible_context: bool = False,
    rebid_every: int | None = None,
    reserve_price: terms.Amount = 0.0,
    spending_caps: Mapping[str, terms.Amount] | None = None,
    position_effects: ArrayLike = (1.0,),
    active_rounds: ActiveRounds | None = None,
    attack: Attack | str | None = None,
    fraud: Fraud | None = None,
    target: int | str | None = None,
    budget: float | None = None,
    runs: int = 20,
    seed: int | None = None,
    checkpoints: int | Sequence[int] = 20,
    workers: int | None = None,
    compiled: bool = True,
    progress: bool | None = None,
) -> AuctionResult:
    """Simulate a mechanism in a market, optionally with strategic bidders and click fraud.

    >>> market = Market(values=[2.0, 1.0], click_rates=[0.1, 0.05])
    >>> simulate("perfect-information", market, 1000, runs=2, seed=1).regret.tolist()
    [0.0, 0.0]

    Args:
        mechanism: a mechanism or its spec, such as "contextual:epsilon=0.05".
        market: the advertisers' values, click rates and owners.
        horizon: the rounds in a run.
        experts: what contextual mechanisms choose among, and whose best is every mechanism's
            benchmark; `market.default_experts()` by default.
        bidders: a bidder or its spec for all, a list with one each, or some by name.
        visible_context: whether bidders see a round's context before they bid.
        rebid_every: the interval between bid revisions; a 200th of the horizon by default.
        reserve_price, spending_caps, position_effects: as for `Auction`.
        active_rounds: for the advertisers that are added, paused or removed, by name, a list of
            the (start, stop) of the rounds in which they are active.
        attack: any attack on bandits, or its spec. The advertisers are its arms.
        fraud: instead of an attack, bots to which `target` adapts its bids.
        target: the advertiser that the attack promotes, or that draining fake clicks target; the
            second best by default.
        budget: the attacker's maximum spending, in its threat model's unit; None for no limit.
            For a fraud it is the number of bots, and 1% of the horizon by default.
        runs, seed, checkpoints, workers, compiled, progress: as for `steadyarm.simulate`.
    """
    market = resolve_market(market)
    if fraud is not None and (attack is not None or not isinstance(fraud, Fraud)):
        raise InputError(
            f"fraud must be a Fraud and excludes attack, got {fraud!r} and {attack!r}."
        )
    # To an attack the advertisers are a bandit's arms, so these inputs get a bandit's checks.
    common = SimulationConfig.create(
        "uniform",
        Visitors(market),
        horizon=horizon,
        runs=runs,
        seed=seed,
        attack=attack,
        target=market.resolve_target(target),
        budget=budget,
        checkpoints=checkpoints,
    )
    if rebid_every is None:
        rebid_every = math.ceil(common.horizon / _DEFAULT_REBID_COUNT)
    chosen = market.default_experts() if experts is None else resolve_experts(experts)
    chosen = chosen.bind(market.advertisers)
    advice = chosen.tabulate_advice(market.contexts)
    config = AuctionConfig(
        mechanism=Mechanism.resolve(mechanism),
        market=market,
        experts=chosen,
        bidders=resolve_bidders(bidders, market.advertisers),
        horizon=common.horizon,
        runs=common.runs,
        seed=common.seed,
        visible_context=check_flag("visible_context", visible_context),
        rebid_every=check_count("rebid_every", rebid_every, at_least=1, at_most=MAX_HORIZON),
        attack=common.attack,
        target=common.target,
        budget=DEFAULT_BOT_SHARE * common.horizon if fraud and budget is None else common.budget,
        checkpoints=common.checkpoints,
        fraud=fraud,
        reserve_price=check_amount("reserve_price", reserve_price),
        position_effects=terms.check_position_effects(position_effects),
        spending_caps=terms.check_spending_caps(spending_caps, market.names + market.owners),
        active_rounds=check_active_rounds(active_rounds, market.names),
        expert_advice=advice,
        expert_click_table=market.compute_click_table(advice),
    )
    execution = AuctionExecution(config, resolve_worker_count(workers), compiled=compiled)
    return execution.run(config.mechanism.name, progress)


def shading_gains(
    result: AuctionResult,
    advertiser: int | str,
    factors: Sequence[float] = (0.5, 0.7, 0.9, 1.1, 1.5),
    *,
    workers: int | None = None,
) -> NDArray[np.float64]:
    """(factors, runs, checkpoints): the cumulative gain from bidding a multiple of the value.

    The runs of `result` are repeated with the same visitors, with the advertiser truthful and
    then at each factor. Unlike `lying_gains`, this includes the effect on later rounds.
    """
    config, workers = result.plan, resolve_worker_count(workers)
    index, bidders = config.market.advertisers.get_index(advertiser), list(config.bidders)
    utilities = []
    for bidder in [Truthful(), *map(Shading, factors)]:
        bidders[index] = bidder
        rerun = run_config(replace(config, bidders=bidders), workers)
        utilities.append(rerun.utility_curves[:, :, index].copy())
    curves = np.array(utilities)
    return np.asarray(curves[1:] - curves[0])
