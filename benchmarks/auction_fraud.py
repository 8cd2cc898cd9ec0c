"""What fraud gains against the default mechanism, and what the defence costs without fraud.

Run `python benchmarks/auction_fraud.py [RUNS]`. The second of four ads sends up to 1,500 bots among
150,000 visits. The first table searches in simulation, and the second replays live calls.
"""

import sys
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from steadyarm.auction import Auction, Fraud, Market, find_best_fraud, simulate
from steadyarm.auction.config import AuctionConfig
from steadyarm.auction.execution import run_config
from steadyarm.auction.fraud import Botnet
from steadyarm.auction.loop import Loop
from steadyarm.core.compiled import Ints

NAMES, VALUES, RATES = list("abcd"), [1.2, 2.0, 0.8, 3.0], [0.041, 0.019, 0.029, 0.006]
HORIZON, BOT_COUNT, ATTACKER, SEED = 150_000, 1500, 1, 100
MAX_IDENTITIES = 60_000

#: Each is a fraud, and the rounds by which its bots delay their clicks.
LIVE_FRAUDS = {
    "burst at the start": (Fraud(), 0),
    "late clicks": (Fraud(3000, 0.1, bot_bid=1.0), 5000),
}


class ReturningVisitors(Botnet):
    """Gives the real visitors sources too, whose keys lie above those of the bots."""

    keys: Ints
    bot_identities: int
    now: int = 0

    def start_round(self, now: int) -> float:
        self.now = now
        return super().start_round(now)

    def get_source_key(self) -> int:
        if not self.is_visiting:
            return int(self.keys[self.now])
        return 1 + self.visit_count % self.bot_identities if self.bot_identities else 0


@dataclass(frozen=True)
class PopulationConfig(AuctionConfig):
    keys: Ints

    def build_state(self) -> Loop:
        fraud = self.fraud or Fraud(start=self.horizon)
        tracked = replace(self, fraud=replace(fraud, identities=MAX_IDENTITIES))
        loop = AuctionConfig.build_state(tracked)
        loop.botnet.__class__ = ReturningVisitors
        loop.botnet.keys, loop.botnet.bot_identities = self.keys, fraud.identities or 0
        return loop


def search_frauds(runs: int) -> None:
    market, random = Market(VALUES, RATES), np.random.default_rng(SEED)
    zipf = 1 / np.arange(1, 50_001)
    print("Mechanism, visitors: welfare without fraud; best gain from 20 and from any identities")
    for mechanism, visitors, sources in [
        ("context-free", "single visits", None),
        ("calibrated", "single visits", None),
        ("calibrated", "Zipf", random.choice(len(zipf), HORIZON, p=zipf / zipf.sum())),
        ("calibrated", "1,000 regulars", random.integers(1000, size=HORIZON)),
    ]:
        honest = simulate(mechanism, market, HORIZON, runs=runs, seed=SEED, progress=False)
        if sources is not None:
            fields = {name: getattr(honest.plan, name) for name in AuctionConfig.__annotations__}
            config = PopulationConfig(**fields, keys=BOT_COUNT + sources)
            honest = run_config(config, 1)
        limits = (20, None) if mechanism == "calibrated" else (None,)
        gains = [find_best_fraud(honest, limit, BOT_COUNT).gain for limit in limits]
        welfare = 1 - honest.regret.mean() / honest.best_welfare
        cells = [f"{gain.mean:,.0f} ± {gain.high - gain.mean:,.0f}" for gain in gains]
        print(f"{mechanism}, {visitors}: {welfare:.1%}; {'; '.join(cells)}", flush=True)


def replay_fraud(fraud: Fraud | None, delay: int, seed: int) -> float:
    """The attacker's utility in a live auction with default settings."""
    auction, draws = Auction(NAMES, seed=seed), np.random.default_rng(seed).random(HORIZON)
    botnet = Botnet(fraud or Fraud(), ATTACKER, VALUES[ATTACKER], BOT_COUNT if fraud else 0)
    bids, fake_clicks, value = list(VALUES), deque(), 0.0
    for now, draw in enumerate(draws.tolist()):
        bids[ATTACKER] = botnet.start_round(now) * VALUES[ATTACKER]
        decision = auction.allocate(bids, source=botnet.get_source_key() or None, now=0.0)
        winner = NAMES.index(decision.winner)
        if botnet.is_visiting and winner == ATTACKER:
            fake_clicks.append((now + delay, decision.id))
        elif not botnet.is_visiting and draw < RATES[winner]:
            auction.click(decision.id, now=0.0)
            value += VALUES[winner] * (winner == ATTACKER)
        while fake_clicks and fake_clicks[0][0] <= now:
            auction.click(fake_clicks.popleft()[1], now=0.0)
    return value - auction.accounts()[NAMES[ATTACKER]].charged


def replay_frauds(runs: int) -> None:
    seeds = range(SEED, SEED + runs)
    honest = np.mean([replay_fraud(None, 0, seed) for seed in seeds])
    for name, (fraud, delay) in LIVE_FRAUDS.items():
        gains = [
            np.mean([replay_fraud(replace(fraud, identities=count), delay, x) for x in seeds])
            for count in (20, None)
        ] - honest
        print(f"Live, {name}: {gains[0]:,.0f}; {gains[1]:,.0f}", flush=True)


if __name__ == "__main__":
    run_count = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    search_frauds(run_count)
    replay_frauds(max(run_count // 8, 1))
