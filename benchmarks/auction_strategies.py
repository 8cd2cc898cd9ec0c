"""What strategies that `Fraud` cannot express gain against a live auction with default settings.

Run `python benchmarks/auction_strategies.py [RUNS]`. The market is that of `auction_fraud.py`. An
ad's value and click rate depend on the first letter of its name.
"""

import sys
from dataclasses import dataclass

import numpy as np

from steadyarm.auction import Auction
from steadyarm.core.statistics import estimate_mean

VALUES = {"a": 1.2, "b": 2.0, "c": 0.8, "d": 3.0}
RATES = {"a": 0.041, "b": 0.019, "c": 0.029, "d": 0.006}
HORIZON, BOT_COUNT, SEED = 150_000, 1500, 100

type Bids = dict[str, float]


class Strategy:
    """The base class is honest."""

    attacker, regular_count = "b", 0

    def start_round(self, auction: Auction, bids: Bids, now: int) -> int | None:
        """Change the ads and the bids. Return a bot's source, or None for a real visitor."""
        return None

    def decide_click(self, winner: str, now: int) -> bool:
        return False


@dataclass
class Renaming(Strategy):
    """Each new name is its own owner. A name is kept while it wins."""

    interval: int
    name: str = "b"

    def start_round(self, auction: Auction, bids: Bids, now: int) -> None:
        if now and now % self.interval == 0:
            rates = dict(zip(auction.accounts(), auction.estimates(), strict=True))
            if max(bids, key=lambda name: bids[name] * rates[name]) != self.name:
                auction.remove_advertiser(self.name)
                bids[f"b{now}"], self.name = bids.pop(self.name), f"b{now}"
                auction.add_advertiser(self.name)


class Copying(Strategy):
    """It adds 16 copies of its ad, with itself as their owner."""

    def start_round(self, auction: Auction, bids: Bids, now: int) -> None:
        for index in range(16 if now == 1 else 0):
            auction.add_advertiser(f"b{index}", owner="b")
            bids[f"b{index}"] = VALUES["b"]


class Shading(Strategy):
    attacker = "a"

    def start_round(self, auction: Auction, bids: Bids, now: int) -> None:
        bids["a"] = VALUES["a"] * (0.65 if now < 10_000 else 1.0)


@dataclass
class Retiring(Strategy):
    """Each of 20 identities visits until its first click, while the attacker bids 0."""

    start: int
    visit_count: int = 0
    identity: int = 1
    regular_count = 200

    def start_round(self, auction: Auction, bids: Bids, now: int) -> int | None:
        is_bot = now >= self.start and self.visit_count < BOT_COUNT and self.identity <= 20
        self.visit_count += is_bot
        bids["b"] = 0.0 if is_bot else VALUES["b"]
        return self.identity if is_bot else None

    def decide_click(self, winner: str, now: int) -> bool:
        self.identity += winner == "b"
        return winner == "b"


class Reversing(Strategy):
    """Each of 370 identities clicks the leader once, and later clicks thrice to be flagged."""

    def start_round(self, auction: Auction, bids: Bids, now: int) -> int | None:
        source = None
        if now in range(1000, 1000 + 370 * 40, 40):
            source = 1 + (now - 1000) // 40
        elif now in range(20_000, 20_000 + 370 * 3):
            source = 1 + (now - 20_000) // 3
        bids["b"] = 0.0 if source else VALUES["b"]
        return source

    def decide_click(self, winner: str, now: int) -> bool:
        return winner == "a" or now >= 20_000


def run_strategy(strategy: Strategy, regular_count: int, seed: int) -> dict[str, float]:
    """Each utility, with the expected value and cost of real impressions to reduce the variance."""
    auction, bids = Auction(list(VALUES), seed=seed), dict(VALUES)
    random, utilities = np.random.default_rng(seed), dict.fromkeys(VALUES, 0.0)
    draws = random.random(HORIZON).tolist()
    visitors = random.integers(regular_count, size=HORIZON) if regular_count else np.arange(HORIZON)
    for now, visitor in enumerate((BOT_COUNT + visitors).tolist()):
        bot = strategy.start_round(auction, bids, now)
        decision = auction.allocate(bids, source=bot or visitor, now=0.0)
        winner = decision.winner[0]
        if bot is None:
            utilities[winner] += RATES[winner] * (VALUES[winner] - decision.price)
            if draws[now] < RATES[winner]:
                utilities[winner] += auction.click(decision.id, now=0.0).charge
        elif strategy.decide_click(winner, now):
            auction.click(decision.id, now=0.0)
    for name, account in auction.accounts().items():
        utilities[name[0]] -= account.charged
    return utilities


STRATEGIES = {
    "A new name every 1,000 rounds": lambda: Renaming(1000),
    "A new name every 10,000 rounds": lambda: Renaming(10_000),
    "16 copies": Copying,
    "Shading at the start": Shading,
    "One click per identity, from round 10,000": lambda: Retiring(10_000),
    "One click per identity, from round 20,000": lambda: Retiring(20_000),
    "Reversed clicks on the leader": Reversing,
}


def compare_strategies(runs: int) -> None:
    seeds = range(SEED, SEED + runs)
    honest = {count: [run_strategy(Strategy(), count, x) for x in seeds] for count in (0, 200)}
    for name, create_strategy in STRATEGIES.items():
        attacker, count = create_strategy().attacker, create_strategy().regular_count
        baseline = np.array([utilities[attacker] for utilities in honest[count]])
        utility = np.array([run_strategy(create_strategy(), count, x)[attacker] for x in seeds])
        gain = estimate_mean(utility - baseline)
        margin = gain.high - gain.mean
        print(f"{name}: {gain.mean:,.0f} ± {margin:,.0f} over {baseline.mean():,.0f}", flush=True)


if __name__ == "__main__":
    compare_strategies(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
