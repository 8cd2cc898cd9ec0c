"""The fast path against the general loop, on the same random draws."""

import numpy as np
import pytest

from steadyarm.auction import Fraud, Market, Mechanism, loop, simulate
from steadyarm.auction.fast_path import NoFastPath
from steadyarm.auction.visitors import Visitors
from steadyarm.live.settings import Settings

RATES = [[0.3, 0.1, 0.2], [0.05, 0.2, 0.1], [0.1, 0.1, 0.3]]
MARKET = Market([1.0, 1.2, 0.8], RATES, shares=[5, 2, 1], names=list("abc"), owners={"c": "a"})
TERMS = {
    "reserve_price": 0.3,
    "spending_caps": {"b": 40},
    "active_rounds": {"a": [(0, 900), (1500, 5000)], "c": [(0, 1200)]},
    "bidders": "best-responding",
}
CASES = [
    {"attack": "fake-clicks:share=0.05", "budget": 100},
    {"attack": "suppress-best:scope=others", "budget": 200},
    {"fraud": Fraud(700, 0.3, holds_bid=True, bid=0.8), "budget": 300},
    {"fraud": Fraud(300, 0.5, max_price=0.9), "budget": 300},
    {"fraud": Fraud(100, 0.05, identities=30, bot_bid=10), "budget": 200},
    {"fraud": Fraud(100, 0.1, identities=3, bot_bid=10), "budget": 200, **TERMS},
]


@pytest.mark.parametrize("mechanism", Mechanism.get_members())
def test_fast_path_gives_the_results_of_the_general_loop(mechanism, monkeypatch):
    def run_cases():
        options = {"runs": 2, "seed": 1, "target": "b", "checkpoints": 3, "workers": 1}
        return [simulate(mechanism, MARKET, 6000, **options, **case) for case in CASES]

    # A short history makes placeholders wrap around and evict.
    monkeypatch.setattr(Settings, "history", 2500)
    fast_results = run_cases()
    assert not isinstance(fast_results[0].plan.build_state().fast_path, NoFastPath)
    monkeypatch.setattr(loop, "SingleSlotFastPath", lambda *_: NoFastPath())
    for fast, general in zip(fast_results, run_cases(), strict=True):
        for field in vars(fast).keys() - {"plan"}:
            np.testing.assert_array_equal(getattr(fast, field), getattr(general, field), field)


def test_guide_table_draws_the_context_that_covers_the_draw():
    shares = np.random.default_rng(1).random(9000) ** 8 * (np.arange(9000) % 3 > 0)
    market = Market([1], np.ones((9000, 1)), shares=shares)
    visitors, reference = Visitors(market), Visitors(market)
    for _ in range(2000):
        visitors.draw_context()
        draw = reference.random.uniform()
        assert visitors.context == reference.cumulative_shares.searchsorted(draw, "right")
