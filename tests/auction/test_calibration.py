"""What registration and reversed clicks can do to the calibrated estimates."""

import numpy as np
import pytest

from steadyarm.auction import Auction

# By the first letter of a name. At equal bids, "b" is worse than "a" and "g" is better.
RATES = {"a": 0.2, "b": 0.1, "g": 0.4}


def serve_visitors(auction, random, count):
    """The first letters of the winners of the rounds that do not explore."""
    bids, winners = [1.0] * len(auction.advertisers), ""
    for draw in random.random(count).tolist():
        decision = auction.allocate(bids, 0, now=0.0)
        winners += "" if decision.explored else decision.winner[0]
        if draw < RATES[decision.winner[0]]:
            auction.click(decision.id, now=0.0)
    return winners


@pytest.mark.parametrize("experts", [None, [["a"], ["b"]]])
@pytest.mark.parametrize("method", ["same owner", "own owner", "same name", "pause"])
def test_registering_again_wins_few_rounds(method, experts):
    auction, random = Auction(["a", "b"], experts, seed=1), np.random.default_rng(1)
    serve_visitors(auction, random, 2000)
    name, winners = "b", ""
    for number in range(40):
        if method == "pause":
            auction.pause_advertiser(name)
            serve_visitors(auction, random, 200)
            auction.resume_advertiser(name)
        else:
            auction.remove_advertiser(name)
            name = name if method == "same name" else f"b{number}"
            auction.add_advertiser(name, owner=name if method == "own owner" else "b")
        winners += serve_visitors(auction, random, 200)
    assert winners.count("b") < 0.1 * len(winners)


def test_a_paused_advertiser_gains_no_allowance():
    auction, random = Auction(["a", "b"], seed=1), np.random.default_rng(1)
    serve_visitors(auction, random, 5)
    auction.pause_advertiser("b")
    serve_visitors(auction, random, 30_000)
    auction.resume_advertiser("b")
    assert serve_visitors(auction, random, 2000).count("b") < 400


def test_removed_advertisers_do_not_raise_the_exploration_rate():
    auction = Auction(["a", "b"], horizon=2000, seed=1)
    for number in range(30):
        auction.add_advertiser(f"b{number}")
        auction.remove_advertiser(f"b{number}")
    exploited_count = len(serve_visitors(auction, np.random.default_rng(1), 4000))
    assert exploited_count == pytest.approx(0.8 * 4000, abs=100)


@pytest.mark.parametrize("experts", [None, [["a"], ["b"]]])
def test_a_better_new_advertiser_takes_the_lead(experts):
    auction, random = Auction(["a", "b"], experts, seed=1), np.random.default_rng(1)
    serve_visitors(auction, random, 5000)
    auction.add_advertiser("g")
    winners = serve_visitors(auction, random, 10_000)
    assert winners.count("g") > 0.8 * len(winners)


def test_advertisers_that_are_added_before_the_first_round_are_initial():
    listed, added = Auction(["a", "b"], seed=1), Auction(["a"], seed=1)
    added.add_advertiser("b")
    first, second = (serve_visitors(x, np.random.default_rng(1), 1000) for x in (listed, added))
    assert first == second


def test_revoked_clicks_do_not_suppress_the_advertiser_that_they_clicked():
    auction, random = Auction(["a", "b"], seed=1), np.random.default_rng(1)
    serve_visitors(auction, random, 3000)
    for bot in range(1000):
        auction.click(auction.allocate([1, 0], source=bot, now=0.0).id, now=0.0)
        serve_visitors(auction, random, 3)
    assert auction.estimates()[0] > 1.5 * RATES["a"]
    auction.revoke(range(1000), now=0.0)
    assert auction.estimates()[0] < 1.5 * RATES["a"]
    winners = serve_visitors(auction, random, 3000)
    assert winners.count("a") > 0.9 * len(winners)
